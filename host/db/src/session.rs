//! What an engine must supply.

use async_trait::async_trait;
use leine_policy::config::{Connection, Dialect, Limits, Login};
use leine_policy::proposal::Outcome;
use leine_policy::sql::inquiry::{Granted, Inquiry};
use leine_policy::sql::{
    Catalog, ColumnPattern, Link, Name, Names, ReadPermit, Relation, WritePermit,
};
use leine_policy::{Error, Result};

use crate::catalog::{Entries, Stamp};
use crate::change::present::Clock;
use crate::change::trace::{Spread, Trace, Work};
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

    /// The name of every column of every table and view, in its order.
    async fn columns(&mut self) -> Result<Vec<(Name, String)>>;

    async fn foreign_keys(&mut self) -> Result<Vec<Link>>;

    /// The table and the source of every trigger that the login can see.
    async fn triggers(&mut self) -> Result<Vec<(Name, String)>>;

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

    /// Puts a form that knows granted objects only in place of each source, or refuses it, and runs that.
    async fn inquire(
        &mut self,
        inquiry: &Inquiry<'_>,
        granted: &Granted<'_>,
        sink: Sink,
    ) -> Result<Sink>;

    /// Where the changes can spread. No transaction is open yet.
    async fn spread(&mut self, permit: &WritePermit<'_>) -> Result<Spread>;

    /// Opens a transaction and checks every change as `read` would, but runs none.
    async fn begin(&mut self, work: &Work<'_>) -> Result<Clock>;

    /// Runs the changes. It writes no rows that it knows to be past the limit, and what it returns
    /// adds up to the server's own counts.
    async fn apply<'a>(&mut self, work: &Work<'a>) -> Result<Trace<'a>>;

    /// Fails if a commit would have broken a deferred constraint.
    async fn roll_back(&mut self) -> Result<()>;

    /// What [`Session::fate`] can later find the transaction by, if the engine has such a thing.
    async fn marker(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// `told` is the result if it commits.
    async fn commit(&mut self, told: serde_json::Value) -> Outcome;

    /// Whether a transaction committed; none unless that is certain.
    async fn fate(&mut self, _marker: &str) -> Result<Option<bool>> {
        Ok(None)
    }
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
