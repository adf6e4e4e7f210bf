//! MariaDB and MySQL.

mod batch;

mod catalog;
mod covers;
mod errors;
mod faults;
mod fetched;
mod functions;
mod inquiry;
mod link;
mod observe;
mod plan;
mod read;
mod references;
mod scans;
mod shape;
mod slots;
mod statement;
mod stops;
mod target;
mod ties;
mod triggers;
mod value;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use leine_policy::config::{Connection, DatabaseUrl, Dialect, Limits};
use leine_policy::proposal::Outcome;
use leine_policy::sql::inquiry::{Granted, Inquiry};
use leine_policy::sql::{
    Catalog, ColumnPattern, Habits, Name, Names, Reach, ReadPermit, Relation, Slots, WritePermit,
};
use leine_policy::{Error, Result};

use crate::catalog::{Entries, Stamp};
use crate::change::present::Clock;
use crate::change::trace::{Spread, Trace, Work};
use crate::privileges::{self, Privileges};
use crate::rows::Sink;
use crate::session::Session;
use errors::Failure;
use link::Link;
use value::literal;

/// Under these the server would read quotes, backslashes or whole statements unlike the lexer.
const FOREIGN_MODES: &[&str] = &[
    "ANSI",
    "ANSI_QUOTES",
    "DB2",
    "EMPTY_STRING_IS_NULL",
    "MAXDB",
    "MSSQL",
    "NO_BACKSLASH_ESCAPES",
    "ORACLE",
    "POSTGRESQL",
];

/// MariaDB ends a transaction that is left alone for this long.
const USUAL_IDLE_SECONDS: u64 = 60;

/// Ends any transaction, and undoes what one statement may have set.
const RESET: &str = "ROLLBACK; \
    SET sql_select_limit = 18446744073709551615, max_join_size = 18446744073709551615, \
    sql_big_selects = 1, group_concat_max_len = DEFAULT, \
    wait_timeout = DEFAULT, net_write_timeout = DEFAULT";

/// The host's clock stops a statement first: the server's would cut `SLEEP` short without an error.
const GRACE: Duration = Duration::from_millis(250);

pub struct MySql {
    link: Link,
    is_mariadb: bool,
    case_sensitive: bool,
    /// How many warnings the server keeps. The one that says why a result was cut comes last.
    most_warnings: usize,
    habits: Habits,
    slots: slots::Filler,
    database: String,
    limits: Limits,
    /// The time limit that the server has been told.
    settled: Option<Duration>,
    /// The entries of guard.toml that name a database, as its pattern and the table's.
    elsewhere: BTreeSet<(String, String)>,
    /// Estimated rows, as of the last look at the catalog.
    sizes: BTreeMap<Name, u64>,
    /// Names that are known to be the server's own functions or keywords.
    built_in: BTreeSet<String>,
    /// Whether the last call changed how the optimizer reads ranges.
    sorts_ranges: bool,
    loops_joins: bool,
    /// Whether the session has taken on a view's.
    has_collation: bool,
    is_clock_stopped: bool,
    /// The setting that lets temporary tables be in memory again.
    usual_tables: &'static str,
    /// Their names in lower case, once the open transaction has asked for them.
    databases: Option<BTreeSet<String>>,
    trial: write::Trial,
}

impl MySql {
    pub async fn connect(url: &DatabaseUrl, password: Option<&str>) -> Result<Self> {
        let mut link = Link::open(url, password).await?;
        let facts = "SELECT VERSION(), @@lower_case_table_names, @@sql_mode, @@max_error_count";
        let facts = link.rows(facts).await?.concat();
        let [version, folds_case, modes, warnings] = &facts[..] else {
            return Err(Failure::lost().into());
        };
        let (is_mariadb, modes) = (version.text().contains("MariaDB"), modes.text());
        let has_mode = |mode| modes.split(',').any(|set| set == mode);
        let habits = Habits {
            ansi_quotes: has_mode("ANSI_QUOTES"),
            odd_backslashes: has_mode("NO_BACKSLASH_ESCAPES"),
            empty_is_null: has_mode("EMPTY_STRING_IS_NULL"),
            folds_common_tables: is_mariadb,
            drops_view_order: is_mariadb,
            sorts_groups: is_mariadb,
            hashes_joins: !is_mariadb,
            merges_zero_dates_away: !is_mariadb,
        };
        let modes: Vec<_> = modes.split(',').filter(|mode| !FOREIGN_MODES.contains(mode)).collect();
        let own = if is_mariadb {
            &format!("idle_transaction_timeout = {USUAL_IDLE_SECONDS}, max_error_count = 65535")
        } else {
            "information_schema_stats_expiry = 0"
        };
        link.batch(&format!(
            "SET sql_mode = {}, autocommit = 1, completion_type = 0, sql_auto_is_null = 0, \
             sql_safe_updates = 0, foreign_key_checks = 1, innodb_lock_wait_timeout = 2, \
             sql_quote_show_create = 1, {own}; \
             SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ; {RESET}",
            literal(&modes.join(","))
        ))
        .await?;
        let named = format!(
            "SELECT schema_name FROM information_schema.schemata WHERE schema_name = {}",
            literal(&url.name)
        );
        let database = link.rows(&named).await?.concat().pop().ok_or_else(|| {
            Error::failed(format!("{} does not exist, or the login may not use it", url.target()))
        })?;
        Ok(Self {
            link,
            is_mariadb,
            case_sensitive: folds_case.text() == "0",
            most_warnings: if is_mariadb { 65535 } else { warnings.number().unwrap_or_default() },
            habits,
            slots: slots::Filler::default(),
            database: database.text(),
            limits: Limits::default(),
            settled: None,
            elsewhere: BTreeSet::new(),
            sizes: BTreeMap::new(),
            built_in: BTreeSet::new(),
            sorts_ranges: false,
            loops_joins: false,
            has_collation: false,
            is_clock_stopped: false,
            usual_tables: "tmp_table_size = DEFAULT",
            databases: None,
            trial: write::Trial::default(),
        })
    }

    fn statement_limit(&self, time: Duration) -> String {
        match self.is_mariadb {
            true => format!("max_statement_time = {:.3}", time.as_secs_f64()),
            false => format!("max_execution_time = {}", time.as_millis()),
        }
    }

    /// `start` ends with the statement that starts it.
    async fn start_transaction(
        &mut self,
        start: &str,
        reach: &Reach<'_>,
        slots: &Slots,
    ) -> Result<(), Failure> {
        let time = self.limits.time + GRACE;
        let mut setting = match self.settled.replace(time) {
            Some(settled) if settled == time => String::new(),
            // A wait for a lock ends first, so that the refusal can say why.
            _ => format!(
                "SET {}, lock_wait_timeout = {}; ",
                self.statement_limit(time),
                (time.as_secs() * 4 / 5).max(1)
            ),
        };
        self.databases = None;
        self.slots.start();
        if std::mem::take(&mut self.sorts_ranges) | std::mem::take(&mut self.loops_joins) {
            setting += "SET optimizer_switch = DEFAULT; ";
        }
        if std::mem::take(&mut self.is_clock_stopped) {
            setting += "SET timestamp = DEFAULT; ";
        }
        // The statement's strings could not be compared with those of a view under another collation.
        let collation = shape::collations(reach).pop_first();
        if std::mem::replace(&mut self.has_collation, collation.is_some()) || collation.is_some() {
            let clause = collation.map(|name| format!("COLLATE {name}")).unwrap_or_default();
            setting += &format!("SET NAMES utf8mb4 {clause}; ");
        }
        setting += &self.slots.fill(&mut self.link, self.is_mariadb, slots).await?;
        self.link.batch(&format!("{setting}{start}")).await.map(drop)
    }

    /// Ends the transaction, and leaves nothing of it in the session.
    fn reset(&self) -> String {
        let idle = self.idle_limit(USUAL_IDLE_SECONDS);
        let recursion = if self.is_mariadb { ", max_recursive_iterations = DEFAULT" } else { "" };
        format!("{RESET}{idle}{recursion}, {}{}", self.usual_tables, self.slots.clearing())
    }
}

#[async_trait]
impl Session for MySql {
    fn is_usable(&self) -> bool {
        self.link.is_usable()
    }

    fn limit(&mut self, limits: &Limits) {
        self.limits = *limits;
    }

    fn scope(&mut self, connection: &Connection) {
        let entries = connection.read.iter().chain(&connection.ask).chain(&connection.propose);
        let qualified = entries.filter_map(|entry| entry.split_once('.'));
        self.elsewhere = qualified.map(|(schema, table)| (schema.into(), table.into())).collect();
    }

    fn empty_catalog(&self) -> Catalog {
        Catalog {
            default_schema: self.database.clone(),
            habits: self.habits,
            ..Catalog::new(Dialect::MySql, self.case_sensitive)
        }
    }

    async fn load(&mut self, names: &Names) -> Result<Entries> {
        Ok(self.load_entries(names, true).await?)
    }

    async fn is_current(&mut self, stamp: &Stamp) -> Result<bool> {
        Ok(self.holds(stamp).await?)
    }

    async fn list(&mut self) -> Result<Vec<Relation>> {
        Ok(self.list_relations().await?)
    }

    async fn columns(&mut self) -> Result<Vec<(Name, String)>> {
        Ok(self.by_table(catalog::Part::ColumnNames).await?)
    }

    async fn foreign_keys(&mut self) -> Result<Vec<leine_policy::sql::Link>> {
        Ok(self.all_foreign_keys().await?)
    }

    async fn triggers(&mut self) -> Result<Vec<(Name, String)>> {
        Ok(self.by_table(catalog::Part::Triggers).await?)
    }

    async fn find_column(&mut self, pattern: ColumnPattern<'_>) -> Result<Option<String>> {
        Ok(self.table_with_column(pattern).await?)
    }

    async fn estimate_rows(&mut self, _: &Catalog, relation: &Relation) -> Result<Option<u64>> {
        Ok(self.sizes.get(&relation.full_name()).copied())
    }

    async fn privileges(&mut self, catalog: &Catalog) -> Result<Option<Privileges>> {
        let lines = self.link.rows(privileges::mysql::QUERY).await?.concat();
        Ok(Some(privileges::mysql::from_lines(lines.iter().map(|line| line.text()), catalog)))
    }

    async fn read(&mut self, permit: &ReadPermit<'_>, stamp: &Stamp, sink: Sink) -> Result<Sink> {
        let read = self.read_rows(permit, stamp, sink).await;
        if read.is_err() {
            let _ = self.link.batch(&self.reset()).await;
        }
        read.map_err(|failure| failure.explain(&permit.reach, false))
    }

    async fn explain(&mut self, permit: &ReadPermit<'_>, stamp: &Stamp) -> Result<Vec<String>> {
        let lines = self.read_plan(permit, stamp).await;
        let _ = self.link.batch(&self.reset()).await;
        lines.map_err(|failure| failure.explain(&permit.reach, false))
    }

    async fn inquire(
        &mut self,
        inquiry: &Inquiry<'_>,
        granted: &Granted<'_>,
        sink: Sink,
    ) -> Result<Sink> {
        let read = self.answer_inquiry(inquiry, granted, sink).await;
        if read.is_err() {
            let _ = self.link.batch(&self.reset()).await;
        }
        read.map_err(|failure| failure.explain(&inquiry.permit.reach, false))
    }

    async fn spread(&mut self, permit: &WritePermit<'_>) -> Result<Spread> {
        Ok(self.find_spread(permit).await?)
    }

    async fn begin(&mut self, work: &Work<'_>) -> Result<Clock> {
        self.begin_write(work).await.map_err(|failure| failure.explain(&work.permit.reach, true))
    }

    async fn apply<'a>(&mut self, work: &Work<'a>) -> Result<Trace<'a>> {
        self.apply_changes(work).await.map_err(|failure| failure.explain(&work.permit.reach, true))
    }

    /// The host now writes down its intent, for which the transaction must stay open.
    async fn marker(&mut self) -> Result<Option<String>> {
        let deadline = self.deadline(self.limits.time);
        Ok(self.link.batch(&deadline).await.map(|_| None)?)
    }

    async fn roll_back(&mut self) -> Result<()> {
        self.trial = write::Trial::default();
        Ok(self.link.batch(&self.reset()).await.map(drop)?)
    }

    async fn commit(&mut self, told: serde_json::Value) -> Outcome {
        const DEADLOCK: u16 = 1213;
        match self.link.batch("COMMIT").await.map_err(|failure| failure.number()) {
            Ok(_) => Outcome::Committed(told),
            Err(Some(DEADLOCK)) => Outcome::Failed("another transaction got in the way".into()),
            Err(Some(number)) => {
                Outcome::Unknown(format!("the database reported error {number} during the commit"))
            }
            Err(None) => Outcome::Unknown("the connection was lost during the commit".into()),
        }
    }
}
