//! SQLite, on a thread of its own for each step, through a read-only handle unless it changes rows.

mod authorizer;
mod capture;
mod catalog;
mod collations;
mod functions;
mod handle;
mod inquiry;
mod read;
mod shape;
mod write;

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;

use async_trait::async_trait;
use leine_policy::Result;
use leine_policy::config::{DatabaseUrl, Dialect, Limits};
use leine_policy::proposal::Outcome;
use leine_policy::sql::inquiry::{Granted, Inquiry};
use leine_policy::sql::{
    Catalog, ColumnPattern, Link, Name, Names, ReadPermit, Relation, WritePermit,
};

use crate::catalog::{Entries, Stamp};
use crate::change::present::Clock;
use crate::change::trace::{Spread, Trace, Work};
use crate::rows::Sink;
use crate::session::Session;
use handle::Handle;

const SCHEMA: &str = "main";

pub struct Sqlite {
    path: String,
    /// A file that was replaced needs a new handle.
    inode: u64,
    limits: Limits,
    /// The read-only handle, or during a change the writable one.
    handle: Handle,
    /// The read-only handle during a change.
    parked: Option<Handle>,
    /// Whether each table is above `scan_rows`, and the data version and limit for which that holds.
    large: (HashMap<String, bool>, (i64, u64)),
    /// What the changes of the proposal at hand set off.
    effects: write::Effects,
}

fn inode(path: &str) -> std::io::Result<u64> {
    std::fs::metadata(path).map(|file| file.ino())
}

impl Sqlite {
    pub async fn open(url: &DatabaseUrl) -> Result<Self> {
        let path = url.name.clone();
        let inode = inode(&path).map_err(|error| {
            leine_policy::Error::failed(format!("cannot open `{path}`: {error}"))
        })?;
        let handle = Handle::open(&path, false).await?;
        Ok(Self {
            path,
            inode,
            limits: Limits::default(),
            handle,
            parked: None,
            large: Default::default(),
            effects: write::Effects::default(),
        })
    }

    /// The stamp of every name: any change to the schema changes it.
    fn stamp_of(&self, schema_version: i64) -> i64 {
        schema_version + ((self.inode % (1 << 20)) << 24) as i64
    }

    fn is_stamp(&self, stamp: &Stamp, schema_version: i64) -> bool {
        stamp.sum == self.stamp_of(schema_version) * stamp.names.relations.len() as i64
    }
}

#[async_trait]
impl Session for Sqlite {
    fn is_usable(&self) -> bool {
        self.handle.is_idle()
            && self.parked.is_none()
            && inode(&self.path).is_ok_and(|inode| inode == self.inode)
    }

    fn limit(&mut self, limits: &Limits) {
        self.limits = *limits;
    }

    fn empty_catalog(&self) -> Catalog {
        Catalog { default_schema: SCHEMA.into(), ..Catalog::new(Dialect::Sqlite, false) }
    }

    async fn load(&mut self, names: &Names) -> Result<Entries> {
        let names = names.relations.clone();
        let (version, mut relations) = self.handle.run(move |db| catalog::load(db, names)).await?;
        relations.values_mut().for_each(|entry| entry.stamp = self.stamp_of(version));
        Ok(Entries { relations, ..Entries::default() })
    }

    async fn is_current(&mut self, stamp: &Stamp) -> Result<bool> {
        let version = self.handle.run(|db| catalog::schema_version(db)).await?;
        Ok(self.is_stamp(stamp, version))
    }

    async fn list(&mut self) -> Result<Vec<Relation>> {
        self.handle.run(|db| catalog::list(db)).await
    }

    async fn columns(&mut self) -> Result<Vec<(Name, String)>> {
        self.handle.run(|db| catalog::columns(db)).await
    }

    async fn foreign_keys(&mut self) -> Result<Vec<Link>> {
        self.handle.run(|db| catalog::all_foreign_keys(db)).await
    }

    async fn triggers(&mut self) -> Result<Vec<(Name, String)>> {
        self.handle.run(|db| catalog::triggers(db)).await
    }

    async fn find_column(&mut self, pattern: ColumnPattern<'_>) -> Result<Option<String>> {
        let operands = crate::database::like_operands(pattern);
        self.handle.run(move |db| catalog::find_column(db, operands)).await
    }

    async fn estimate_rows(&mut self, _: &Catalog, relation: &Relation) -> Result<Option<u64>> {
        let (relation, most) = (relation.clone(), self.limits.scan_rows);
        self.handle.run(move |db| catalog::estimate_rows(db, &relation, most)).await
    }

    async fn read(&mut self, permit: &ReadPermit<'_>, stamp: &Stamp, sink: Sink) -> Result<Sink> {
        let read = self.read_rows(permit, stamp, sink).await;
        self.end_read().await.and(read)
    }

    async fn explain(&mut self, permit: &ReadPermit<'_>, stamp: &Stamp) -> Result<Vec<String>> {
        let plan = self.read_plan(permit, stamp).await;
        self.end_read().await.and(plan)
    }

    async fn inquire(
        &mut self,
        inquiry: &Inquiry<'_>,
        granted: &Granted<'_>,
        sink: Sink,
    ) -> Result<Sink> {
        self.answer_inquiry(inquiry, granted, sink).await
    }

    async fn spread(&mut self, permit: &WritePermit<'_>) -> Result<Spread> {
        self.find_spread(permit).await
    }

    async fn begin(&mut self, work: &Work<'_>) -> Result<Clock> {
        self.begin_write(work).await
    }

    async fn apply<'a>(&mut self, work: &Work<'a>) -> Result<Trace<'a>> {
        self.apply_changes(work).await
    }

    async fn roll_back(&mut self) -> Result<()> {
        let Some(reader) = self.parked.take() else { return Ok(()) };
        std::mem::replace(&mut self.handle, reader).run(write::try_commit_and_roll_back).await
    }

    async fn commit(&mut self, told: serde_json::Value) -> Outcome {
        let committed = self
            .handle
            .run(|db| Ok(db.execute_batch("COMMIT").map_err(|error| (error, db.is_autocommit()))))
            .await;
        match committed {
            Ok(Ok(())) => Outcome::Committed(told),
            // The transaction is still open, and ends with the handle.
            Ok(Err((error, false))) => {
                Outcome::Failed(format!("the database refused the commit: {error}"))
            }
            _ => Outcome::Unknown("the database failed during the commit".into()),
        }
    }
}
