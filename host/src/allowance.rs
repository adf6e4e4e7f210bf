//! How much a read may scan: within the budget as a rule, and more where a person has allowed it.

use std::time::{Duration, Instant};

use leine_db::{Answer, Job};
use leine_ledger::{Dedupe, Scanned};
use leine_policy::config::{CHEAP_ROWS, Connection};
use leine_policy::sql::Purpose;
use leine_policy::{Result, Rule};
use parking_lot::Mutex;

use crate::desk::Effect;
use crate::desk::read::weigh;
use crate::entry::{Entry, Parsed};

/// More than any table has, and small enough for every engine to count with.
pub const ANY_ROWS: u64 = 1 << 50;
/// For this long, the scans of other processes may go unnoticed.
const STALE_AFTER: Duration = Duration::from_secs(1);

/// What the ledger last said of a connection's scans.
#[derive(Default)]
pub struct RecentScans(Mutex<Option<(Instant, Scanned)>>);

/// `connection` with another limit on scans.
pub fn scanning(connection: &Connection, rows: u64) -> Connection {
    let mut connection = connection.clone();
    connection.limits.scan_rows = rows;
    connection
}

async fn scanned(entry: &Entry) -> Result<Scanned> {
    let kept = entry.link.recent_scans.0.lock().clone();
    if let Some((_, scanned)) = kept.filter(|(at, _)| at.elapsed() < STALE_AFTER) {
        return Ok(scanned);
    }
    let scanned = entry.ledger.scanned(&entry.link.scope).await?;
    *entry.link.recent_scans.0.lock() = Some((Instant::now(), scanned.clone()));
    Ok(scanned)
}

pub async fn read(
    entry: &Entry,
    parsed: &Parsed<'_>,
    sql: &str,
    purpose: Purpose,
) -> Result<Answer> {
    let is_free = purpose == Purpose::Explain
        && !leine_policy::text::words(sql).any(|it| it.starts_with("analy"));
    let read = |scan_rows| run(entry, parsed, purpose, scan_rows, false);
    let result = match is_free && !parsed.access.may_scan_freely() {
        true => read(entry.link.connection.limits.scan_rows).await,
        false => within_budget(entry, parsed, read, |answer| !answer.is_only_planned).await,
    };
    let rule = result.as_ref().err().and_then(|error| error.rule());
    if purpose != Purpose::Answer
        || !matches!(rule, Some(Rule::FullScan | Rule::MaskedColumn | Rule::RateLimit))
    {
        return result;
    }
    let Ok(payload) = Effect::Read { sql: sql.into() }.payload(entry).await else { return result };
    let (link, digest) = (&entry.link, &entry.keyed("payloads", &payload).await?);
    let operation = Dedupe { scope: &link.scope, agent: link.agent.as_deref(), digest, key: None };
    let matches = async { Ok(weigh(entry, sql, true).await?.matched) };
    match Box::pin(entry.ledger.use_pass(operation, matches)).await? {
        true => run(entry, parsed, purpose, ANY_ROWS, true).await,
        false => result,
    }
}

/// Does `work` under the most rows that it may scan now, and charges what it read if it `has_run`.
pub async fn within_budget<T, F: Future<Output = Result<T>>>(
    entry: &Entry,
    parsed: &Parsed<'_>,
    work: impl FnOnce(u64) -> F,
    has_run: fn(&T) -> bool,
) -> Result<T> {
    let limits = entry.link.connection.limits;
    let per_hour = limits.scanned_rows_per_hour;
    let Some(per_hour) = per_hour.filter(|_| !parsed.access.may_scan_freely()) else {
        return work(if parsed.access.may_scan_freely() { ANY_ROWS } else { limits.scan_rows })
            .await;
    };
    let scanned = scanned(entry).await?;
    let left = if scanned.rows() == 0 { u64::MAX } else { per_hour.saturating_sub(scanned.rows()) };
    let allowed = left.max(CHEAP_ROWS).min(limits.scan_rows);
    let result = work(allowed).await;
    let (noted, rule) =
        (parsed.access.take_scanned(), result.as_ref().err().and_then(|error| error.rule()));
    // A statement that ran out of time has worn the database, whatever its plan said.
    let rows = if rule == Some(Rule::TimeLimit) { noted.max(allowed) } else { noted };
    // An attempt that was stopped in time must not put off the end of the wait.
    let is_retry = allowed == CHEAP_ROWS && rule == Some(Rule::FullScan) && rows < 2 * CHEAP_ROWS;
    if rows >= CHEAP_ROWS && !is_retry && result.as_ref().ok().is_none_or(has_run) {
        entry.ledger.spend_rows(&entry.link.scope, rows).await?;
        *entry.link.recent_scans.0.lock() = None;
    }
    match rule {
        Some(Rule::FullScan) if allowed < limits.scan_rows => {
            Err(scanned.refusal(limits.scan_rows, per_hour))
        }
        _ => result,
    }
}

async fn run(
    entry: &Entry,
    parsed: &Parsed<'_>,
    purpose: Purpose,
    scan_rows: u64,
    matches_any: bool,
) -> Result<Answer> {
    let (database, own) = (entry.link.reader(&parsed.access).await?, &entry.link.connection);
    if scan_rows == own.limits.scan_rows && !matches_any {
        return database.read(parsed.job(), purpose).await;
    }
    let connection = scanning(own, scan_rows);
    Box::pin(database.read(
        Job { access: &parsed.access.under(&connection, matches_any), ..parsed.job() },
        purpose,
    ))
    .await
}
