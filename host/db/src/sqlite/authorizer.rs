//! What the engine asks leave to do while it compiles a statement, which shows the tables it reads.

use std::sync::Arc;

use leine_policy::config::Dialect;
use leine_policy::sql::{Reach, lex_own};
use leine_policy::{Result, Rule};
use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use super::handle::Failure;

pub struct Request {
    pub action: Action,
    /// The view, trigger or common table on whose behalf it asks.
    pub accessor: Option<String>,
}

pub enum Action {
    /// An empty column means that only the table's rows are counted.
    Read {
        table: String,
        column: String,
    },
    Write {
        table: String,
    },
    Other,
}

/// Compiles `sql`, without running it, and returns what that took.
pub fn record(db: &mut Connection, sql: &str) -> Result<Vec<Request>, Failure> {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let recorded = requests.clone();
    db.authorizer(Some(move |context: AuthContext<'_>| {
        let action = match context.action {
            AuthAction::Select | AuthAction::Recursive | AuthAction::Function { .. } => {
                return Authorization::Allow;
            }
            AuthAction::Read { table_name, column_name } => {
                Action::Read { table: table_name.into(), column: column_name.into() }
            }
            AuthAction::Insert { table_name }
            | AuthAction::Update { table_name, .. }
            | AuthAction::Delete { table_name } => Action::Write { table: table_name.into() },
            _ => Action::Other,
        };
        recorded
            .lock()
            .push(Request { action, accessor: context.accessor.map(str::to_ascii_lowercase) });
        Authorization::Allow
    }))?;
    let compiled = db.prepare(sql).map(drop);
    db.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
    compiled?;
    Ok(std::mem::take(&mut *requests.lock()))
}

/// Compiles twice: the first use of a virtual table asks for things on that table's own behalf.
pub fn record_own(db: &mut Connection, sql: &str) -> Result<Vec<Request>, Failure> {
    let requests = record(db, sql)?;
    let only_reads = requests.iter().all(|request| matches!(request.action, Action::Read { .. }));
    if only_reads { Ok(requests) } else { record(db, sql) }
}

/// Refuses what the statement itself, as opposed to a view or trigger, may not do.
pub fn judge(requests: &[Request], sql: &str, reach: &Reach, may_write: bool) -> Result<()> {
    // A common table may take the name of a view, but must not pass for it.
    let tokens = lex_own(sql, Dialect::Sqlite)?;
    let declares = |at: usize| {
        let after =
            tokens.get(at + 1).filter(|next| next.is("(")).map_or(at + 1, |list| list.partner + 1);
        matches!(tokens.get(after..), Some([keyword, next, ..]) if keyword.is("as") && next.is_any(&["(", "not", "materialized"]))
    };
    let own: Vec<_> = (0..tokens.len())
        .filter(|at| declares(*at))
        .map(|at| tokens[at].unquoted().to_ascii_lowercase())
        .collect();
    // For the column that `FULL JOIN … USING` makes of two, it names a subquery by its alias.
    let merges = tokens.iter().any(|it| it.is_any(&["full", "right"]))
        && tokens.iter().any(|it| it.is_any(&["using", "natural"]));
    let is_alias = |name: &str| {
        let follows_subquery =
            |at: usize| tokens[..at].iter().rfind(|it| !it.is("as")).is_some_and(|it| it.is(")"));
        merges
            && (own.contains(&name.to_ascii_lowercase())
                || (0..tokens.len())
                    .any(|at| tokens[at].unquoted() == name && follows_subquery(at)))
    };
    for Request { action, accessor } in requests {
        let is_own = accessor.as_ref().is_none_or(|accessor| own.contains(accessor));
        match action {
            Action::Read { table, .. }
                if Dialect::Sqlite.rules().calls.plain_tables.contains(&&**table) => {}
            Action::Read { table, .. }
                if reach.catalog.find(None, table).is_none() && is_alias(table) => {}
            Action::Read { table, column }
                if column.is_empty() && own.contains(&table.to_ascii_lowercase()) => {}
            Action::Read { table, column } if is_own && !column.is_empty() => {
                check_read(table, reach)?
            }
            Action::Read { table, column } if !may_write => {
                // A view's own common tables are counted too, and are in no catalog.
                let is_stored =
                    reach.catalog.find(None, table).is_some() || table.starts_with("sqlite_");
                if !column.is_empty()
                    || is_stored
                    || !reach.relations.iter().any(|relation| relation.is_view())
                {
                    reach.refuse_if_blocked(reach.admitted(None, table)?)?;
                }
            }
            Action::Read { .. } => {}
            Action::Write { .. } if may_write && !is_own => {}
            Action::Write { table } if may_write => drop(reach.admitted(None, table)?),
            _ => {
                return Err(Rule::ReadOnly.refuse(
                    "the database reports that the statement does more than read",
                    "send one SELECT",
                ));
            }
        }
    }
    Ok(())
}

/// The statement itself may read only what it names, and not what lies beneath a view.
fn check_read(table: &str, reach: &Reach) -> Result<()> {
    let relation = reach.admitted(None, table)?;
    if !reach.named.iter().any(|named| named.is(relation)) {
        reach.admitted(None, "")?;
    }
    reach.refuse_if_blocked(relation)
}
