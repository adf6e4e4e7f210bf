//! Moving the oldest records of the audit log into files, where they still verify.

use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use leine_policy::{Error, Result};
use serde_json::json;

use crate::clock;
use crate::record::{Head, Record, kind};
use crate::store::{Connection, decode, encode};
use crate::verify::{Chain, broken};
use crate::{Approver, Ledger};

const PRUNE: &str = "prune";

fn failure(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::failed(format!("`{}`: {error}", path.display()))
}

/// The last record that was moved out. The decision that says so is itself part of the chain.
pub(crate) async fn start_of_log(connection: &mut Connection) -> Result<Head> {
    let sql = "SELECT detail FROM audit WHERE kind = $1 AND tool = $2 ORDER BY seq DESC LIMIT 1";
    let found = connection.fetch::<(String,)>(sql, params![kind::DECISION, PRUNE]).await?.pop();
    found.map_or(Ok(Head::default()), |(detail,)| decode(&detail))
}

impl Chain {
    /// Follows archives, in any order, from the first record of all to the `last`.
    pub(crate) fn follow_archives(&mut self, paths: &[PathBuf], last: i64) -> Result<()> {
        let mut archives = Vec::new();
        for path in paths {
            let lines = BufReader::new(File::open(path).map_err(failure(path))?).lines();
            let records = lines.map(|line| {
                let not_one =
                    |_| Error::failed(format!("`{}` has a line that is no record", path.display()));
                serde_json::from_str::<Record>(&line.map_err(failure(path))?).map_err(not_one)
            });
            let mut records = records.peekable();
            archives.push((records.peek().and_then(|it| Some(it.as_ref().ok()?.seq)), records));
        }
        archives.sort_by_key(|(first, _)| *first);
        for record in archives.into_iter().flat_map(|(_, records)| records) {
            let record = record?;
            // A pruning that failed has left a file whose records the next one holds again.
            if record.seq > self.head.seq && self.head.seq < last {
                self.follow(record)?;
            }
        }
        Ok(())
    }
}

impl Ledger {
    /// Moves the records from before a time into a new file. Returns how many it moved.
    pub async fn prune(&self, before: Timestamp, path: &Path, by: &Approver) -> Result<u64> {
        let mut connection = self.store.location.open().await?;
        let start = start_of_log(&mut connection).await?;
        let before = before.as_microsecond().min(clock::now());
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
        let mut file = BufWriter::new(file.map_err(failure(path))?);
        let mut chain = Chain { head: start.clone(), anchor: None };
        let copied = async {
            loop {
                let page = Record::page(&mut connection, chain.head.seq).await?;
                let last = chain.head.seq;
                for record in page.into_iter().take_while(|it| it.at < before) {
                    writeln!(file, "{}", encode(&record)?).map_err(failure(path))?;
                    chain.follow(record)?;
                }
                if chain.head.seq == last {
                    break;
                }
            }
            let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
            let mut save = || {
                file.flush()?;
                file.get_ref().sync_all()?;
                File::open(folder)?.sync_all()
            };
            save().map_err(failure(path))
        };
        let copied = copied.await;
        let records = (chain.head.seq - start.seq) as u64;
        if copied.is_err() || records == 0 {
            std::fs::remove_file(path).map_err(failure(path))?;
            return copied.map(|()| 0);
        }
        transaction!(self.store, PowerLoss, |tx| {
            if start_of_log(&mut tx.connection).await? != start {
                return Err(broken(start.seq + 1, "was moved by another pruning meanwhile"));
            }
            tx.append(Record::decision(PRUNE, Some(by.name()), json!(chain.head))).await.map(drop)
        })?;
        // In parts, so that calls go on. What an interruption leaves behind is ignored, and goes next time.
        let sql = "DELETE FROM audit WHERE seq IN (SELECT seq FROM audit WHERE seq <= $1 ORDER BY seq LIMIT 5000)";
        while transaction!(self.store, Kill, |tx| tx
            .connection
            .execute(sql, params![chain.head.seq])
            .await)?
            > 0
        {}
        Ok(records)
    }
}
