//! Exports: a query's unmasked result in a file for the person.

use std::fs::File;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use leine_db::Exported;
use leine_policy::proposal::{Outcome, Preview};
use leine_policy::{Error, Result, Rule};
use serde_json::json;

use super::effect::{Staged, Tried};
use super::unnamed;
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

pub async fn try_out(entry: &Entry, sql: &str) -> Result<Tried> {
    let (folder, parsed) = (folder(entry)?, entry.parse(sql).await?);
    let exported = entry.link.reader(&parsed.access).await?.export(parsed.job(), None).await?;
    let details = [
        ("columns", json!(exported.columns)),
        ("rows", json!(exported.rows)),
        ("folder", json!(folder)),
    ];
    let preview = Preview {
        statements: vec![sql.to_owned()],
        details: details.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
        notes: vec!["the file will hold the real values of masked columns".into()],
        ..Preview::default()
    };
    let evidence = Some(evidence(sql, &exported, folder));
    Ok(Tried { preview, evidence, used: exported.used, ..Tried::default() })
}

pub async fn stage(entry: &Entry, sql: &str, id: &str) -> Result<(Staged, String)> {
    let (folder, parsed) = (folder(entry)?, entry.parse(sql).await?);
    let unwritable =
        |error| Error::failed(format!("cannot write to `{}`: {error}", folder.display()));
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unwritable)?;
    let file = unnamed::create(folder).map_err(unwritable)?;
    let exported =
        entry.link.reader(&parsed.access).await?.export(parsed.job(), Some(&file)).await?;
    file.sync_all().map_err(unwritable)?;
    let path = folder.join(format!("{}-{id}.csv", entry.link.connection.name));
    Ok((
        Staged::Export(Written { file, path, rows: exported.rows }),
        evidence(sql, &exported, folder),
    ))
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
