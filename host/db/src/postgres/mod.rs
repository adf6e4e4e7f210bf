//! PostgreSQL, directly or behind a pooler in transaction mode.

mod calls;
mod catalog;
mod counters;
mod errors;
mod fate;
mod inquiry;
mod lookup;
mod meter;
mod offered;
mod outside;
mod read;
mod record;
mod references;
mod startup;
mod wire;
mod write;

use async_trait::async_trait;
use leine_policy::Result;
use leine_policy::config::{DatabaseUrl, Dialect, Limits};
use leine_policy::proposal::Outcome;
use leine_policy::sql::inquiry::{Granted, Inquiry};
use leine_policy::sql::{
    Catalog, ColumnPattern, Habits, Link, Name, Names, Reach, ReadPermit, Relation, Slots,
    WritePermit,
};

use crate::catalog::{Entries, Stamp};
use crate::change::present::Clock;
use crate::change::trace::{Spread, Trace, Work};
use crate::privileges::{self, Privileges};
use crate::rows::Sink;
use crate::session::Session;
use wire::{Failure, Texts, Wire};

/// `$1` is the time limit, and `$2` whether the settings end with the transaction.
///
/// Parallel workers would spread one call over the server, and blur the plan's row counts. Only the
/// host's statements and key lookups have parameters, and planning them anew costs more than they do.
const SETTINGS: &str = "SELECT set_config('statement_timeout', $1, $2), \
    set_config('lock_timeout', ($1::bigint * 4 / 5 + 1)::text, $2), \
    set_config('idle_in_transaction_session_timeout', '60s', $2), \
    set_config('max_parallel_workers_per_gather', '0', $2), set_config('jit', 'off', $2), \
    set_config('standard_conforming_strings', 'on', $2), set_config('bytea_output', 'hex', $2), \
    set_config('extra_float_digits', '1', $2), set_config('synchronize_seqscans', 'off', $2), \
    set_config('application_name', 'leine', $2), set_config('default_transaction_read_only', 'on', $2), \
    set_config('default_transaction_isolation', 'read committed', $2), \
    set_config('plan_cache_mode', 'force_generic_plan', $2)";
/// The id of `set_config`.
const SET_CONFIG: u32 = 2078;

pub struct Postgres {
    wire: Wire,
    limits: Limits,
    /// The time limit for which a connection of our own has its settings.
    settled: Option<std::time::Duration>,
    default_schema: String,
    habits: Habits,
    can_memoize: bool,
    /// The shapes of earlier key lookups. One is prepared when it comes a second time.
    shapes: std::collections::HashSet<String>,
}

impl Postgres {
    pub async fn connect(url: &DatabaseUrl, password: Option<&str>) -> Result<Self> {
        let mut session = Self {
            wire: startup::connect(url, password).await?,
            limits: Limits::default(),
            settled: None,
            default_schema: String::new(),
            habits: Habits::default(),
            can_memoize: false,
            shapes: Default::default(),
        };
        session.wire.run("SELECT pg_backend_pid(), current_schema(), current_setting('standard_conforming_strings'), \
 current_setting('enable_memoize', true)", &[]);
        let row = session.last_rows(false).await?.pop().unwrap_or_default();
        // A pooler makes up the process id that it announces.
        if row.first().cloned().flatten() == Some(session.wire.key.0.to_string()) {
            session.wire.prepared = Some(Default::default());
        }
        session.default_schema = row.get(1).cloned().flatten().unwrap_or_default();
        session.habits.odd_backslashes = row.get(2).cloned().flatten().as_deref() == Some("off");
        session.can_memoize = row.get(3).is_some_and(Option::is_some);
        Ok(session)
    }

    /// Queues the start of a transaction. Behind a pooler, no setting outlasts it.
    fn begin_with(&mut self, begin: &str) {
        let timeout = self.limits.time.as_millis().max(1).to_string();
        self.wire.rerun(begin, &[]);
        if self.wire.prepared.is_none() {
            self.wire.run(SETTINGS, &[&timeout, "true"]);
        } else if self.settled.replace(self.limits.time) != Some(self.limits.time) {
            self.wire.run(SETTINGS, &[&timeout, "false"]);
            self.wire.run("COMMIT", &[]);
            self.wire.run(begin, &[]);
        }
    }

    /// At a higher level of isolation, the catalog would be seen as it was before a wait for a lock.
    fn begin_read(&mut self) {
        self.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY");
    }

    /// Makes each slot a setting of the open transaction. The server logs the parameters of a
    /// statement, but not the arguments of a direct call.
    fn fill(&mut self, slots: &Slots) {
        for (number, text) in slots.texts.iter().enumerate() {
            self.wire.call(SET_CONFIG, &[&format!("{}_{number}", slots.name), text, "true"]);
        }
    }

    fn explain_failure(&self, reach: Option<&Reach>) -> impl Fn(Failure) -> leine_policy::Error {
        let limits = self.limits;
        move |failure| failure.explain(&limits, reach)
    }

    /// Sends what is queued, and returns the rows of the last statement.
    async fn last_rows(&mut self, then_roll_back: bool) -> Result<Texts> {
        let results = self.wire.exchange(None, then_roll_back).await;
        Ok(results.map_err(self.explain_failure(None))?.pop().unwrap_or_default())
    }

    /// One query of the host's own, in a transaction of its own.
    async fn ask(&mut self, sql: &str, parameters: &[&str]) -> Result<Texts> {
        self.begin_read();
        self.wire.rerun(sql, parameters);
        self.last_rows(true).await
    }
}

/// The one value of a result.
fn scalar(rows: Texts) -> Option<String> {
    rows.into_iter().next()?.into_iter().next()?
}

/// Texts as a literal of an array.
fn array(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted = texts
        .into_iter()
        .map(|text| format!("\"{}\"", text.as_ref().replace('\\', "\\\\").replace('"', "\\\"")));
    format!("{{{}}}", quoted.collect::<Vec<_>>().join(","))
}

#[async_trait]
impl Session for Postgres {
    fn is_usable(&self) -> bool {
        self.wire.is_usable()
    }

    fn limit(&mut self, limits: &Limits) {
        self.limits = *limits;
    }

    fn empty_catalog(&self) -> Catalog {
        Catalog {
            default_schema: self.default_schema.clone(),
            habits: self.habits,
            ..Catalog::new(Dialect::Postgres, true)
        }
    }

    async fn load(&mut self, names: &Names) -> Result<Entries> {
        self.load_entries(names).await
    }

    async fn is_current(&mut self, stamp: &Stamp) -> Result<bool> {
        self.holds(stamp).await
    }

    async fn list(&mut self) -> Result<Vec<Relation>> {
        self.list_relations().await
    }

    async fn columns(&mut self) -> Result<Vec<(Name, String)>> {
        self.by_table(catalog::COLUMNS).await
    }

    async fn foreign_keys(&mut self) -> Result<Vec<Link>> {
        let keys = self.by_table(catalog::FOREIGN_KEYS).await?.into_iter();
        Ok(keys
            .filter_map(|(table, key)| Some((table, serde_json::from_str(&key).ok()?)))
            .collect())
    }

    async fn triggers(&mut self) -> Result<Vec<(Name, String)>> {
        self.by_table(catalog::TRIGGERS).await
    }

    async fn find_column(&mut self, pattern: ColumnPattern<'_>) -> Result<Option<String>> {
        let [schema, table, column] = crate::database::like_operands(pattern);
        self.ask(catalog::FIND_COLUMN, &[&schema, &table, &column]).await.map(scalar)
    }

    async fn estimate_rows(
        &mut self,
        catalog: &Catalog,
        relation: &Relation,
    ) -> Result<Option<u64>> {
        self.begin_read();
        self.queue_sizes(&catalog.reach([relation], |table| table.children.iter()));
        let sizes = catalog::sizes(self.last_rows(true).await?);
        Ok((!sizes.is_empty())
            .then(|| sizes.values().map(|size| size.rows).sum::<f64>().round() as u64))
    }

    async fn read(&mut self, permit: &ReadPermit<'_>, stamp: &Stamp, sink: Sink) -> Result<Sink> {
        self.read_rows(permit, stamp, sink).await
    }

    async fn explain(&mut self, permit: &ReadPermit<'_>, stamp: &Stamp) -> Result<Vec<String>> {
        self.read_plan(permit, stamp).await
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
        let (references, code) =
            (self.references(permit).await?, self.follow_triggers(permit).await?);
        Ok(Spread { references, tables: Vec::new(), code })
    }

    async fn begin(&mut self, work: &Work<'_>) -> Result<Clock> {
        self.begin_write(work).await
    }

    async fn apply<'a>(&mut self, work: &Work<'a>) -> Result<Trace<'a>> {
        self.apply_changes(work).await
    }

    async fn roll_back(&mut self) -> Result<()> {
        self.wire.run("ROLLBACK", &[]);
        self.last_rows(false).await.map(drop)
    }

    async fn marker(&mut self) -> Result<Option<String>> {
        self.mark().await
    }

    async fn commit(&mut self, told: serde_json::Value) -> Outcome {
        self.commit_marked(told).await
    }

    async fn privileges(&mut self, catalog: &Catalog) -> Result<Option<Privileges>> {
        let rows =
            self.ask(privileges::postgres::QUERY, &[&array(catalog.relations.keys())]).await?;
        Ok(Some(privileges::postgres::from_rows(rows)))
    }

    async fn fate(&mut self, marker: &str) -> Result<Option<bool>> {
        self.fate_of(marker).await
    }
}
