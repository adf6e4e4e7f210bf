//! Exports: a query's unmasked result in a file for the person.

use std::fs::File;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use leine_db::{Exported, Job};
use leine_policy::proposal::{Outcome, Preview};
use leine_policy::{Error, Result, Rule};
use serde_json::{Map, json};

use super::effect::{Staged, Tried};
use super::{read, unnamed};
use crate::allowance;
use crate::allowance::{ANY_ROWS, scanning};
use crate::entry::Entry;

/// A complete export in a file that has no name yet, and so vanishes with the process.
pub struct Written {
    file: File,
    path: PathBuf,
    rows: u64,
}

fn folder(entry: &Entry) -> Result<&Path> {
    let connection = &entry.link.connection;
    connection.export.as_deref().ok_or_else(|| {
        Rule::NotGranted.refuse(
            "this connection has no export folder",
            format!("have `connections.{}.export` set", connection.name),
        )
    })
}

fn evidence(sql: &str, exported: &Exported, folder: &Path) -> String {
    json!([sql, exported.columns, exported.rows, folder]).to_string()
}

/// That of an export whose rows are not counted before it is approved, as that would be the scan.
fn evidence_of_scan(sql: &str, folder: &Path) -> String {
    json!([sql, "a large scan", folder]).to_string()
}

pub async fn try_out(entry: &Entry, sql: &str) -> Result<Tried> {
    let (folder, parsed) = (folder(entry)?, entry.parse(sql).await?);
    let mut notes = vec!["the file will hold the real values of masked columns".to_owned()];
    let (own, parsed) = (&entry.link.connection, &parsed);
    let count = |scan_rows: u64| async move {
        let connection = allowance::scanning(own, scan_rows.min(own.limits.scan_rows));
        let job = Job { access: &parsed.access.under(&connection, false), ..parsed.job() };
        entry.link.reader(&parsed.access).await?.export(job, None).await
    };
    let counted = match entry.is_for_person {
        true => count(own.limits.scan_rows).await,
        false => allowance::within_budget(entry, parsed, count, |_| true).await,
    };
    let (mut details, evidence, used) = match counted {
        Err(error) if matches!(error.rule(), Some(Rule::FullScan | Rule::RateLimit)) => {
            let mut weight = read::weigh(entry, sql, false).await?;
            if error.rule() == Some(Rule::FullScan) {
                // The attempt has disproved a lower estimate.
                weight.rows = weight.rows.map(|rows| rows.max(own.limits.scan_rows));
            }
            notes.push("it passes a limit on reads, which approving it allows".into());
            (Map::from_iter([read::cost(&weight)]), evidence_of_scan(sql, folder), weight.used)
        }
        counted => {
            let exported = counted?;
            let details = [
                ("columns".into(), json!(exported.columns)),
                ("rows".into(), json!(exported.rows)),
            ];
            (Map::from_iter(details), evidence(sql, &exported, folder), exported.used)
        }
    };
    details.insert("folder".into(), json!(folder));
    let preview =
        Preview { statements: vec![sql.to_owned()], details, notes, ..Preview::default() };
    Ok(Tried { preview, evidence: Some(evidence), used, ..Tried::default() })
}

pub async fn stage(entry: &Entry, sql: &str, id: &str) -> Result<(Staged, String)> {
    let (folder, parsed) = (folder(entry)?, entry.parse(sql).await?);
    let unwritable =
        |error| Error::failed(format!("cannot write to `{}`: {error}", folder.display()));
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unwritable)?;
    let file = unnamed::create(folder).map_err(unwritable)?;
    let database = entry.link.reader(&parsed.access).await?;
    let (exported, evidence) = match database.export(parsed.job(), Some(&file)).await {
        Err(error) if error.rule() == Some(Rule::FullScan) => {
            let connection = scanning(&entry.link.connection, ANY_ROWS);
            let job = Job { access: &parsed.access.under(&connection, false), ..parsed.job() };
            (database.export(job, Some(&file)).await?, evidence_of_scan(sql, folder))
        }
        written => written.map(|exported| (exported.clone(), evidence(sql, &exported, folder)))?,
    };
    file.sync_all().map_err(unwritable)?;
    let path = folder.join(format!("{}-{id}.csv", entry.link.connection.name));
    Ok((Staged::Export(Written { file, path, rows: exported.rows }), evidence))
}

impl Written {
    pub fn publish(self) -> Outcome {
        match unnamed::give_name(&self.file, &self.path) {
            Ok(()) => Outcome::Committed(json!({ "rows": self.rows, "file": self.path })),
            Err(error) => {
                Outcome::Failed(format!("cannot create `{}`: {error}", self.path.display()))
            }
        }
    }
}
