//! Moving an embedded ledger into PostgreSQL.

use leine_policy::proposal::State;
use leine_policy::{Result, Rule};
use serde_json::json;

use crate::budgets::{SpentRow, spent_params};
use crate::keys::KEY_DOCUMENT;
use crate::record::Record;
use crate::store::{Param, Row, Transaction, decode};
use crate::vault::{VaultRow, vault_params};
use crate::{Ledger, Verified, tokens};

const PAGE: i64 = 1000;

/// The rows of one page of SQLite's row ids, or none past the last page.
async fn page<T: Row>(
    from: &mut Transaction<'_>,
    columns: &str,
    table: &str,
    page: i64,
) -> Result<Option<Vec<T>>> {
    let sql = format!("SELECT coalesce(max(rowid), 0) FROM {table}");
    let last = from.connection.fetch::<(i64,)>(&sql, &[]).await?.pop();
    if last.is_none_or(|(last,)| last <= page * PAGE) {
        return Ok(None);
    }
    let sql = format!("SELECT {columns} FROM {table} WHERE rowid > $1 AND rowid <= $2");
    from.connection.fetch(&sql, params![page * PAGE, (page + 1) * PAGE]).await.map(Some)
}

async fn copy_table<T: Row + Sync, const WIDTH: usize>(
    from: &mut Transaction<'_>,
    to: &mut Transaction<'_>,
    table: &str,
    params: fn(&T) -> [Param<'_>; WIDTH],
) -> Result<()> {
    for number in 0.. {
        let Some(rows) = page(from, "*", table, number).await? else { break };
        let values: Vec<_> = rows.iter().flat_map(params).collect();
        to.connection.insert(table, WIDTH, &values).await?;
    }
    Ok(())
}

async fn copy(from: &mut Transaction<'_>, to: &mut Transaction<'_>) -> Result<()> {
    let mut copied = 0;
    loop {
        let records = Record::page(&mut from.connection, copied).await?;
        let Some(last) = records.last() else { break };
        copied = last.seq;
        let values: Vec<_> = records.iter().flat_map(Record::params).collect();
        to.connection.insert("audit", Record::WIDTH, &values).await?;
    }
    let sql = "UPDATE head SET seq = $1, hash = $2";
    to.connection.execute(sql, params![from.head.seq, &from.head.hash]).await?;
    for number in 0.. {
        let Some(rows) = page::<(String,)>(from, "body", "proposals", number).await? else {
            break;
        };
        for (body,) in rows {
            to.save_proposal(&decode(&body)?).await?;
        }
    }
    copy_table(from, to, "documents", document_params).await?;
    copy_table::<SpentRow, 4>(from, to, "spent", spent_params).await?;
    copy_table::<VaultRow, 4>(from, to, "vault", vault_params).await?;
    to.restamp().await
}

fn document_params(row: &(String, String)) -> [Param<'_>; 2] {
    [(&row.0).into(), (&row.1).into()]
}

impl Ledger {
    /// Copies this embedded ledger, with its key, into an empty shared one and verifies the copy.
    ///
    /// Pending proposals are withdrawn here, so that they cannot be committed from both. Tokens
    /// end here, so that one revoked over there does not come back.
    pub async fn move_to(&self, other: &Ledger) -> Result<Verified> {
        if self.is_shared() || !other.is_shared() {
            return Err(Rule::Config.refuse(
                "only an embedded ledger can move, and only into PostgreSQL",
                "name the new ledger in `[ledger]` of guard.toml",
            ));
        }
        self.verify().await?;
        let key = self.store.master_key().await?;
        transaction!(self.store, PowerLoss, |from| {
            if let Some(busy) = from.proposals_in(State::Committing).await?.first() {
                return Err(Rule::Ledger.refuse(
                    format!("proposal `{}` is being committed", busy.id),
                    "move the ledger once `leine proposals` shows how that ended",
                ));
            }
            from.append(Record::decision("move", None, json!({}))).await?;
            transaction!(other.store, PowerLoss, |to| {
                let has_key = to.document::<Option<[u8; 32]>>(KEY_DOCUMENT).await?.is_some();
                if to.head.seq > 0 || has_key {
                    return Err(Rule::Ledger.refuse(
                        "the shared ledger is already in use",
                        "move into an empty database, before any server uses it",
                    ));
                }
                copy(&mut from, &mut to).await?;
                to.save(KEY_DOCUMENT, key).await
            })?;
            for mut proposal in from.proposals_in(State::Pending).await? {
                proposal.end(State::Withdrawn, Some("it moved to the shared ledger"), from.now);
                from.record_state(&proposal, "withdraw", None).await?;
            }
            from.save(tokens::DOCUMENT, &json!([])).await
        })?;
        other.verify().await
    }
}
