//! How much a read may scan: within the budget as a rule, and more where a person has allowed it.

use std::time::{Duration, Instant};

use leine_db::{Answer, Job};
use leine_ledger::{Dedupe, Scanned};
use leine_policy::config::Connection;
use leine_policy::sql::Purpose;
use leine_policy::{Result, Rule};
use parking_lot::Mutex;

use crate::desk::Effect;
use crate::desk::read::weigh;
use crate::entry::{Entry, Parsed};

/// A read of fewer rows costs no budget, and works when none is left.
const CHEAP_ROWS: u64 = 10_000;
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
    let result = within_budget(entry, parsed, purpose).await;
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

pub async fn spend(entry: &Entry, rows: u64) -> Result<()> {
    if rows >= CHEAP_ROWS && entry.link.connection.limits.scanned_rows_per_hour.is_some() {
        entry.ledger.spend_rows(&entry.link.scope, rows).await?;
        *entry.link.recent_scans.0.lock() = None;
    }
    Ok(())
}

async fn within_budget(entry: &Entry, parsed: &Parsed<'_>, purpose: Purpose) -> Result<Answer> {
    let limits = entry.link.connection.limits;
    if parsed.access.may_scan_freely() {
        return run(entry, parsed, purpose, ANY_ROWS, false).await;
    }
    let Some(per_hour) = limits.scanned_rows_per_hour else {
        return run(entry, parsed, purpose, limits.scan_rows, false).await;
    };
    let scanned = scanned(entry).await?;
    let allowed = per_hour.saturating_sub(scanned.rows()).max(CHEAP_ROWS).min(limits.scan_rows);
    let result = run(entry, parsed, purpose, allowed, false).await;
    let (noted, rule) =
        (parsed.access.take_scanned(), result.as_ref().err().and_then(|error| error.rule()));
    // A statement that ran out of time has worn the database, whatever its plan said.
    let rows = if rule == Some(Rule::TimeLimit) { noted.max(allowed) } else { noted };
    // Trying again must not put off the end of the wait.
    let is_retry = allowed == CHEAP_ROWS && rule == Some(Rule::FullScan);
    if !is_retry && result.as_ref().ok().is_none_or(|answer| !answer.is_only_planned) {
        spend(entry, rows).await?;
    }
    match rule {
        Some(Rule::FullScan) if allowed < limits.scan_rows && scanned.rows() > 0 => {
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
