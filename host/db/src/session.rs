//! What an engine must supply.

use std::collections::BTreeSet;

use async_trait::async_trait;
use leine_policy::config::{Connection, Dialect, Limits, Login};
use leine_policy::proposal::{Outcome, RowChange, SideEffect};
use leine_policy::sql::{
    Catalog, Change, ColumnPattern, Name, Names, ReadPermit, Relation, WritePermit, is_varying_word,
};
use leine_policy::{Error, Result};

use crate::catalog::{Entries, Stamp};
use crate::privileges::Privileges;
use crate::rows::Sink;

/// One connection. Dropping it, also in the middle of a call, stops its work inside the database.
///
/// Calls that take a [`Stamp`] fail unless it is still current once the tables are locked.
#[async_trait]
pub trait Session: Send {
    /// Whether another call could use it: no statement is running and no error has broken it.
    fn is_usable(&self) -> bool;

    /// Applies the limits of the calls that follow.
    fn limit(&mut self, limits: &Limits);

    /// Tells an engine whose login spans databases which of them the calls that follow concern.
    fn scope(&mut self, _connection: &Connection) {}

    /// An empty catalog that knows how this database compares names.
    fn empty_catalog(&self) -> Catalog;

    async fn load(&mut self, names: &Names) -> Result<Entries>;

    async fn is_current(&mut self, stamp: &Stamp) -> Result<bool>;

    /// Every relation, with its comment and parents but without columns.
    async fn list(&mut self) -> Result<Vec<Relation>>;

    /// The name of some relation that has a column of this pattern.
    async fn find_column(&mut self, pattern: ColumnPattern<'_>) -> Result<Option<String>>;

    async fn estimate_rows(
        &mut self,
        catalog: &Catalog,
        relation: &Relation,
    ) -> Result<Option<u64>>;

    /// What the login may do to the relations of `catalog`; none on an engine without logins.
    async fn privileges(&mut self, _catalog: &Catalog) -> Result<Option<Privileges>> {
        Ok(None)
    }

    /// Fills the permit's slots, checks its tables, calls, scans and row order, and runs it.
    async fn read(&mut self, permit: &ReadPermit<'_>, stamp: &Stamp, sink: Sink) -> Result<Sink>;

    /// The plan that `read` would use. A full scan is no refusal here, unless the plan is to be measured.
    async fn explain(&mut self, permit: &ReadPermit<'_>, stamp: &Stamp) -> Result<Vec<String>>;

    /// Opens a transaction and checks every change as `read` would, but runs none.
    async fn begin(&mut self, permit: &WritePermit<'_>) -> Result<Triggers>;

    /// Runs one change and returns its rows with all columns of the table; it may stop after `most`.
    async fn apply(
        &mut self,
        permit: &WritePermit<'_>,
        change: &Change<'_>,
        most: u64,
    ) -> Result<Vec<RowChange>>;

    /// Everything that the transaction has changed, the rows of `apply` included.
    async fn tally(&mut self, permit: &WritePermit<'_>) -> Result<Vec<Tally>>;

    /// Fails if a commit would have broken a deferred constraint.
    async fn roll_back(&mut self) -> Result<()>;

    /// What [`Session::fate`] can later find the transaction by, if the engine has such a thing.
    async fn marker(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// `told` is the result if it commits.
    async fn commit(&mut self, told: serde_json::Value) -> Outcome;

    /// Whether a transaction committed; none while it is open or once it is forgotten.
    async fn fate(&mut self, _marker: &str) -> Result<Option<bool>> {
        Ok(None)
    }
}

/// What runs besides the statements themselves.
#[derive(Default)]
pub struct Triggers {
    /// Every name in the triggers that may fire, in lower case.
    pub words: BTreeSet<String>,
    /// The names that they set from the clock or by chance.
    pub stamped: BTreeSet<String>,
}

impl Triggers {
    pub fn add(&mut self, source: &str) {
        self.words.extend(words(source));
        for statement in source.split(';') {
            let sides: Vec<_> = statement.split('=').collect();
            let stamps =
                sides.windows(2).filter(|sides| words(sides[1]).any(|word| is_varying_word(&word)));
            self.stamped.extend(stamps.filter_map(|sides| words(sides[0]).last()));
        }
    }
}

/// A trigger's body may be in any language and may hold SQL in strings, so it is not parsed.
pub fn words(source: &str) -> impl Iterator<Item = String> {
    source
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

pub struct Tally {
    /// The table that holds the rows, and the one that it is a partition of, or itself again.
    pub table: Name,
    pub root: Name,
    pub counts: SideEffect,
}

pub async fn connect(login: &Login, password: Option<&str>) -> Result<Box<dyn Session>> {
    Ok(match login.database.dialect {
        Dialect::Postgres => {
            Box::new(crate::postgres::Postgres::connect(&login.database, password).await?)
        }
        Dialect::Sqlite => Box::new(crate::sqlite::Sqlite::open(&login.database).await?),
        Dialect::MySql => Box::new(crate::mysql::MySql::connect(&login.database, password).await?),
    })
}

pub fn schema_changed() -> Error {
    Error::failed("the database's schema changed during the call; try again")
}
