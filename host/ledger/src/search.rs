//! Reading the audit log.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use leine_policy::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::record::{Columns, Record, kind};
use crate::store::{Connection, Param, decode, placeholders, storable};
use crate::{Ledger, clock};

const DEFAULT_LIMIT: usize = 50;
const USAGE_DOCUMENT: &str = "usage";

/// Every part that is set must match.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub connection: Option<String>,
    pub tool: Option<String>,
    /// `ok`, `refused`, `failed`, `cancelled`, or for a commit `unknown`.
    pub outcome: Option<String>,
    pub agent: Option<String>,
    /// Part of the arguments or the operation, in any case of ASCII letters.
    pub text: Option<String>,
    /// 50 if unset.
    pub limit: Option<usize>,
}

/// A call with its outcome, a person's decision, or another change of state.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    pub seq: i64,
    pub at: Timestamp,
    /// `call`, `decision` or `event`.
    pub kind: &'static str,
    /// The tool of a call, or else what was done, such as `grant`.
    pub tool: String,
    pub connection: Option<String>,
    pub scope: Option<String>,
    pub agent: Option<String>,
    pub client: Option<String>,
    /// The approver behind a decision.
    pub by: Option<String>,
    /// A call's arguments, or what a decision or event was about. Cut arguments are a string.
    pub arguments: Value,
    pub operation: Option<String>,
    pub rule: Option<String>,
    /// None while a call runs, or if its process died.
    pub outcome: Option<String>,
    pub duration_ms: Option<f64>,
    pub used: Vec<String>,
}

impl Entry {
    fn new(record: Record, ending: Option<Record>) -> Self {
        let some = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let kind = [kind::DECISION, kind::EVENT].into_iter().find(|kind| *kind == record.kind);
        let is_call = kind.is_none();
        let end = ending.as_ref().unwrap_or(&record);
        let later = ending.as_ref().map(|end| &end.operation).filter(|text| !text.is_empty());
        let arguments = later.unwrap_or(&record.detail);
        Self {
            seq: record.seq,
            at: clock::timestamp(record.at),
            kind: kind.unwrap_or(kind::CALL),
            tool: record.tool.clone(),
            connection: some(&record.connection),
            scope: some(&record.scope),
            agent: some(&record.agent),
            client: some(&record.actor).filter(|_| is_call),
            by: some(&record.actor).filter(|_| !is_call),
            arguments: decode(arguments).unwrap_or_else(|_| arguments.as_str().into()),
            operation: some(&record.operation),
            rule: some(&end.rule).or_else(|| some(&record.rule)),
            outcome: some(&end.outcome),
            duration_ms: (is_call && !end.outcome.is_empty()).then_some(end.micros as f64 / 1e3),
            used: ending.as_ref().and_then(|end| decode(&end.detail).ok()).unwrap_or_default(),
        }
    }
}

/// How far the log has been read, and when each right of each scope was last used.
#[derive(Default, Serialize, Deserialize)]
struct Usage {
    read_to: i64,
    scopes: BTreeMap<String, BTreeMap<String, Timestamp>>,
}

async fn find(connection: &mut Connection, filter: &Filter) -> Result<Vec<Record>> {
    let like = connection.pick("LIKE", "ILIKE");
    let mentions = format!(
        r"(c.detail {like} ? ESCAPE '\' OR c.operation {like} ? ESCAPE '\'
           OR c.seq IN (SELECT call FROM audit WHERE call > 0 AND operation {like} ? ESCAPE '\'))"
    );
    let pattern = filter.text.as_ref().map(|text| {
        let text = storable(text).replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
        format!("%{text}%")
    });
    let time = |at: Timestamp| Param::from(at.as_microsecond());
    let conditions = [
        ("c.at >= ?", filter.since.map(time)),
        ("c.at <= ?", filter.until.map(time)),
        ("c.connection = ?", filter.connection.as_ref().map(Param::from)),
        ("c.tool = ?", filter.tool.as_ref().map(Param::from)),
        ("c.agent = ?", filter.agent.as_ref().map(Param::from)),
        ("e.outcome = ?", filter.outcome.as_ref().map(Param::from)),
        ("c.call = ?", Some(0.into())),
        (&mentions, pattern.as_ref().map(Param::from)),
    ];
    // An outcome leads to its call by key, while the other way round would need an index.
    let (mut sql, order) = match filter.outcome {
        Some(_) => (
            "SELECT c.* FROM audit e CROSS JOIN audit c \
             WHERE c.seq = CASE e.call WHEN 0 THEN e.seq ELSE e.call END"
                .to_owned(),
            "e.seq",
        ),
        None => ("SELECT c.* FROM audit c WHERE TRUE".to_owned(), "c.seq"),
    };
    let mut params = Vec::new();
    for (condition, param) in conditions {
        let Some(param) = param else { continue };
        params.push(param);
        sql += &format!(" AND {}", condition.replace('?', &format!("${}", params.len())));
    }
    let limit = filter.limit.unwrap_or(DEFAULT_LIMIT).min(i64::MAX as usize);
    sql += &format!(" ORDER BY {order} DESC LIMIT {limit}");
    let rows: Vec<Columns> = connection.scan(&sql, &params).await?;
    Ok(rows.into_iter().map(Record::from).collect())
}

/// The outcomes of `calls`, which ascend. Each lies after its call, and mostly right after it.
async fn endings(connection: &mut Connection, calls: &[i64]) -> Result<HashMap<i64, Record>> {
    let mut endings = HashMap::new();
    for batch in calls.chunks(1000) {
        let sql = format!(
            "SELECT * FROM audit WHERE seq > $1 AND call IN ({}) ORDER BY seq LIMIT {}",
            placeholders(1, batch.len()),
            batch.len()
        );
        let params: Vec<_> = batch.iter().copied().map(Param::from).collect();
        let rows: Vec<Columns> = connection.scan(&sql, &params).await?;
        endings.extend(rows.into_iter().map(Record::from).map(|record| (record.call, record)));
    }
    Ok(endings)
}

impl Ledger {
    /// The latest entries that match, newest first.
    pub async fn search(&self, filter: &Filter) -> Result<Vec<Entry>> {
        let mut connection = self.store.location.open().await?;
        // Mapping the file spares a long scan one system call per page.
        connection
            .script(connection.pick("PRAGMA mmap_size = 2000000000", "SET jit = off"))
            .await?;
        let mut records = find(&mut connection, filter).await?;
        records.sort_by_key(|record| record.seq);
        let open = records.iter().filter(|record| record.outcome.is_empty());
        let open: Vec<_> = open.map(|record| record.seq).collect();
        let mut endings = endings(&mut connection, &open).await?;
        let join = |record: Record| {
            let ending = endings.remove(&record.seq);
            Entry::new(record, ending)
        };
        Ok(records.into_iter().rev().map(join).collect())
    }

    /// When each right of `scope` was last used. Only records since the last call are read.
    pub async fn last_used(&self, scope: &str) -> Result<BTreeMap<String, Timestamp>> {
        let mut usage: Usage = self.store.document(USAGE_DOCUMENT).await?;
        let head = self.store.fetch::<(i64,)>("SELECT seq FROM head", &[]).await?.pop();
        if let Some((head,)) = head.filter(|(head,)| *head > usage.read_to) {
            let sql = "SELECT c.scope, e.detail, max(e.at) FROM audit e CROSS JOIN audit c \
                WHERE e.seq > $1 AND e.seq <= $2 AND e.call > 0 AND c.seq = e.call GROUP BY 1, 2";
            let mut connection = self.store.location.open().await?;
            let uses: Vec<(String, String, i64)> =
                connection.scan(sql, params![usage.read_to, head]).await?;
            for (scope, rights, at) in uses {
                let last = usage.scopes.entry(scope).or_default();
                for right in decode::<Vec<String>>(&rights)? {
                    let last = last.entry(right).or_default();
                    *last = clock::timestamp(at).max(*last);
                }
            }
            usage.read_to = head;
            transaction!(self.store, Kill, |tx| tx.save(USAGE_DOCUMENT, &usage).await)?;
        }
        Ok(usage.scopes.remove(scope).unwrap_or_default())
    }
}
