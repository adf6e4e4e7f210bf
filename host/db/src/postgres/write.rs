//! Changes on PostgreSQL. Each first looks for its rows, and runs only if they are few enough.
//!
//! The transaction reads one snapshot, and fails if somebody else changes one of its rows. So what
//! a look finds is what the change meets. A look travels with the change before it.

use async_trait::async_trait;
use leine_policy::config::Dialect;
use leine_policy::sql::{Change, Freshness, Relation, Slots, Verb, literal, mentions, quote};
use leine_policy::{Result, Rule};

use super::counters::Counters;
use super::{Postgres, array, record, scalar};
use crate::change::cascade::{Action, Ask, Cascades, RowSource, has_cascades, unforeseen};

use crate::change::code::Owner;
use crate::change::collector::{Collector, Role};
use crate::change::image::{Image, key_of, positions};
use crate::change::present::Clock;
use crate::change::trace::{Touched, Trace, Work, unobservable, unreadable};
use crate::rows::Sink;

/// With it the server ends the transaction by itself, `$1` milliseconds from now or soon after.
const DEADLINE: &str = "SELECT set_config('statement_timeout', $1, true), \
    set_config('idle_in_transaction_session_timeout', $2, true), set_config('tcp_user_timeout', $2, true)";
/// How much longer than its statements the server waits for the host.
const IDLE_GRACE_MS: u128 = 2000;
/// Each dry run leaves dead rows, which the planner takes for growth. Those of this many runs are allowed for.
const MOST_REPEATS: u64 = 20;
/// Gives the time, if the server counts rows. A stricter choice of the database's stays, such as waiting for a standby.
const SETTINGS: &str = "SELECT CASE current_setting('track_counts') WHEN 'on' THEN extract(epoch FROM now()) END, \
    set_config('lock_timeout', '2s', true), \
    CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END";

fn name(name: &str) -> String {
    quote(name, Dialect::Postgres)
}

fn stored(table: &Relation) -> String {
    format!("{}.{}", name(&table.schema), name(&table.name))
}

/// Whether other tables inherit from it, whose rows its keys say nothing about.
fn has_heirs(table: &Relation, work: &Work) -> bool {
    let catalog = work.reach_of(table).catalog;
    table.children.iter().take(1).any(|child| catalog.get(child).is_some_and(|it| !it.is_partition))
}

/// One statement as it runs.
struct Step {
    /// A query for the rows that it will meet, without its limit. None if they need no counting.
    look: Option<String>,
    sql: String,
    /// Whether its new rows are paired with those of the look by their keys.
    pairs_by_key: bool,
}

impl Step {
    fn new(change: &Change, work: &Work, most: u64) -> Self {
        let Change { table, qualifier, with, target, assignments, .. } = change;
        let key = key_of(table);
        let pairs_by_key = change.verb == Verb::Update
            && !key.is_empty()
            && key
                .iter()
                .all(|at| !change.flows.updated[*at] && table.columns[*at].generated.is_none())
            && !has_heirs(table, work);
        let from =
            if change.from.is_empty() { String::new() } else { format!(", {}", change.from) };
        let filter = if change.filter.is_empty() { "true" } else { &change.filter };
        let address = format!("{qualifier}.tableoid, {qualifier}.ctid");
        let old = "pg_catalog.record_out(leine__old)::pg_catalog.text";
        let look = match &change.source {
            Some(source) => source
                .rows
                .is_none()
                .then(|| format!("{with} SELECT FROM ({}) AS leine__new", source.query)),
            None => {
                // The server works out the new values for each row of the join, and so draws as many numbers.
                let draws = change
                    .flows
                    .on_update
                    .iter()
                    .any(|it| it.source == Freshness::Unforeseen && !it.by_chance);
                let once = if from.is_empty() || draws {
                    String::new()
                } else {
                    format!("DISTINCT ON ({address})")
                };
                let list = if pairs_by_key || has_cascades(change, work) {
                    format!("{qualifier}.*")
                } else {
                    "1".into()
                };
                Some(format!("{with} SELECT {once} {list} FROM {target}{from} WHERE {filter}"))
            }
        };
        let sql = match &change.source {
            // The table joined to itself by address still shows each row as it was.
            None if change.verb == Verb::Update && !pairs_by_key => format!(
                "{with} UPDATE {target} SET {assignments} FROM (SELECT tableoid AS leine__table, ctid AS leine__row, \
                 {old} AS leine__was FROM {} AS leine__old) AS leine__old{from} \
                 WHERE ({filter}) AND (leine__table, leine__row) = ({address}) RETURNING {qualifier}.*, leine__was",
                stored(table)
            ),
            None => format!("{} RETURNING {qualifier}.*", change.sql),
            Some(source) => {
                // Its second run could bring more rows than were counted.
                let sql = match source.takes_limit {
                    true => {
                        format!("{} ({}) LIMIT {most} {}", source.head, source.query, source.tail)
                    }
                    false => change.sql.clone(),
                };
                // A subquery sees the table as it was before the statement.
                let was = format!(
                    ", (SELECT {old} FROM {} AS leine__old WHERE {} LIMIT 1)",
                    stored(table),
                    same_row(change)
                );
                format!("{sql} RETURNING {qualifier}.*{}", if change.is_upsert { &was } else { "" })
            }
        };
        Self { look: look.map(|query| format!("{query} LIMIT")), sql, pairs_by_key }
    }

    fn role(&self, change: &Change) -> Role {
        match change.verb {
            Verb::Delete => Role::Deleted,
            Verb::Insert if !change.is_upsert => Role::After,
            Verb::Update if self.pairs_by_key => Role::After,
            Verb::Insert | Verb::Update => Role::WithOld(record::reader(change.table)),
        }
    }
}

/// The condition that `leine__old` has a unique key in common with the upsert's row.
fn same_row(change: &Change) -> String {
    let Change { table, qualifier, .. } = change;
    let keys = table.indexes.iter().filter(|it| {
        it.unique && it.predicate.is_none() && positions(table, &it.columns).is_some()
    });
    // A value that the statement changes may have been another row's.
    let is_steady = |name: &String| {
        change.conflict_columns.contains(name)
            || positions(table, std::slice::from_ref(name))
                .is_some_and(|at| !change.flows.updated[at[0]])
    };
    let (steady, others): (Vec<_>, Vec<_>) =
        keys.partition(|key| key.columns.iter().all(is_steady));
    let keys = if steady.is_empty() { others } else { steady };
    let same_key = keys.into_iter().map(|key| {
        let equal = key
            .columns
            .iter()
            .map(|column| format!("leine__old.{0} = {qualifier}.{0}", name(column)));
        format!("({})", equal.collect::<Vec<_>>().join(" AND "))
    });
    same_key.chain(["false".to_owned()]).collect::<Vec<_>>().join(" OR ")
}

/// The columns that an upsert conflicts on keep their values.
fn may_cascade(upsert: &Change, work: &Work) -> bool {
    let columns = upsert.table.columns.iter().enumerate();
    let set = columns.filter(|(at, column)| {
        upsert.flows.updated[*at] && !upsert.conflict_columns.contains(&column.name)
    });
    let references =
        work.references_to(upsert.table, Some(&set.map(|it| it.0).collect::<Vec<_>>()));
    references.iter().any(|(_, action)| *action != Action::Nothing)
}

fn steps(work: &Work) -> Vec<Step> {
    let most = Trace::new(work).too_many();
    work.permit.changes.iter().map(|change| Step::new(change, work, most)).collect()
}

/// The look would run such a function once more, and a commit would keep what that wrote.
fn refuse_writing_calls(change: &Change, work: &Work) -> Result<()> {
    let mut writing = work.code.parts.iter().filter(|part| !part.routine.writes.is_empty());
    let looked = change.source.as_ref().map_or(&change.filter, |source| &source.query);
    match writing.find(|part| {
        matches!(part.owner, Owner::Function(_))
            && mentions(looked, &part.culprit, Dialect::Postgres)
    }) {
        Some(part) => Err(Rule::DryRun.refuse(
            format!("`{}` writes, and would run a second time to count the rows", part.culprit),
            "call it in VALUES or SET",
        )),
        None => Ok(()),
    }
}

impl Postgres {
    pub(super) fn queue_deadline(&mut self, left: std::time::Duration) {
        let [statement, idle] = [0, IDLE_GRACE_MS]
            .map(|more| (left.as_millis() + more).clamp(1, i32::MAX as u128).to_string());
        self.wire.rerun(DEADLINE, &[&statement, &idle]);
    }

    pub(super) async fn begin_write(&mut self, work: &Work<'_>) -> Result<Clock> {
        let permit = work.permit;
        self.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ WRITE");
        self.fill(&permit.slots);
        self.queue_deadline(work.time_left());
        self.wire.rerun(SETTINGS, &[]);
        let asked = std::time::Instant::now();
        let Some(time) = scalar(self.last_rows(false).await?) else {
            return Err(Rule::DryRun.refuse(
                "the server does not count changed rows, so cascades cannot be seen",
                "have `track_counts` turned on, as it is by default",
            ));
        };
        let written: Vec<_> = permit.changes.iter().map(|change| &*change.sql).collect();
        self.check_calls(&written, &permit.reach).await?;
        let most = Trace::new(work).too_many();
        let steps = steps(work);
        for (change, _) in permit.changes.iter().zip(&steps).filter(|(_, step)| step.look.is_some())
        {
            refuse_writing_calls(change, work)?;
        }
        let texts = steps
            .into_iter()
            .flat_map(|step| [Some(step.sql), step.look.map(|look| format!("{look} {most}"))]);
        let dead_rows = if work.is_repeat { most.saturating_mul(MOST_REPEATS) } else { 0 };
        self.check_all(&texts.flatten().collect::<Vec<_>>(), &permit.reach, dead_rows).await?;
        Ok(Clock::new(&time, asked))
    }

    /// Runs queries, whose rows go to `collector` by their roles.
    async fn collect(
        &mut self,
        queries: Vec<(String, Role)>,
        mut collector: Collector,
        work: &Work<'_>,
    ) -> Result<Collector> {
        self.queue_deadline(work.time_left());
        let (texts, roles): (Vec<_>, Vec<_>) = queries.into_iter().unzip();
        for sql in texts {
            self.wire.bind("", &sql, &[], false);
            self.wire.fetch("", u64::MAX);
        }
        collector.expect(roles);
        let mut sink = Sink::Images(Box::new(collector));
        let fetched = self.wire.exchange(Some(&mut sink), false).await;
        fetched.map_err(self.explain_failure(Some(&work.permit.reach)))?;
        Ok(sink.into_collector())
    }

    pub(super) async fn apply_changes<'a>(&mut self, work: &Work<'a>) -> Result<Trace<'a>> {
        let (mut trace, steps) = (Trace::new(work), steps(work));
        let most = trace.too_many();
        let look =
            |at: usize| Some((format!("{} {most}", steps.get(at)?.look.as_ref()?), Role::List));
        let mut counters = Counters::start(self).await?;
        let mut found = self
            .collect(look(0).into_iter().collect(), Collector::default(), work)
            .await?
            .lists
            .pop();
        for (at, (change, step)) in work.permit.changes.iter().zip(&steps).enumerate() {
            let rows = found.take().unwrap_or_default();
            let expected =
                change.source.as_ref().and_then(|source| source.rows).unwrap_or(rows.len());
            trace.require_room(expected)?;
            let mut cascades = Cascades::default();
            if change.source.is_none() && has_cascades(change, work) {
                cascades =
                    Cascades::find(self, change, rows.iter().collect(), work, &trace).await?;
            }
            if let Some(table) = cascades.unreadable.first() {
                return Err(unreadable(table, &work.permit.reach));
            } else if change.is_upsert && may_cascade(change, work) {
                let message = "an upsert that sets a key with cascades cannot be previewed";
                return Err(Rule::DryRun.refuse(
                    message,
                    "leave that column out of DO UPDATE, or change it with UPDATE",
                ));
            }
            let mut collector = Collector::new(key_of(change.table));
            rows.into_iter()
                .filter(|_| step.pairs_by_key)
                .for_each(|row| collector.add_before(row));
            let queries = [Some((step.sql.clone(), step.role(change))), look(at + 1)];
            let Collector { rows, mut lists, .. } =
                self.collect(queries.into_iter().flatten().collect(), collector, work).await?;
            found = lists.pop();
            if rows.len() > expected
                || (step.pairs_by_key && rows.iter().any(|row| row.before.is_none()))
            {
                return Err(unobservable(change.table, &work.permit.reach));
            }
            let own = Touched { table: change.table, change: at, cause: None, rows };
            trace.add_attempts(expected, &own);
            counters.note(&cascades, unforeseen(&own, change, change.is_upsert, work));
            let followed = cascades.settle(self, &own, work).await?;
            [own].into_iter().chain(followed).try_for_each(|touched| trace.add(touched))?;
        }
        counters.compare(self, &mut trace, work).await?;
        Ok(trace)
    }

    /// The condition that a row has one of the values of `ask`.
    fn one_of(&mut self, ask: &Ask, slots: &mut Slots) -> String {
        let rows: Vec<_> = ask.values.iter().map(Image::cells).collect();
        let columns: Vec<_> = ask.columns.iter().map(|at| &ask.table.columns[*at]).collect();
        let mut lists = columns.iter().enumerate().map(|(at, column)| {
            let list = array(rows.iter().map(|row| row[at].text));
            let list = if ask.is_secret {
                slots.add(list, Dialect::Postgres)
            } else {
                literal(&list, Dialect::Postgres)
            };
            // A parent's number may be too large for the type of its child.
            let is_integer = column.value_type.family == leine_policy::sql::Family::Integer;
            let widest = if rows.iter().any(|row| row[at].text.contains('.')) {
                "numeric"
            } else {
                "bigint"
            };
            format!("{list}::{}[]", if is_integer { widest } else { &column.value_type.name })
        });
        let names: Vec<_> = columns.iter().map(|column| name(&column.name)).collect();
        match &names[..] {
            [only] => format!("{only} = ANY ({})", lists.next().unwrap_or_default()),
            _ => format!(
                "({}) IN (SELECT * FROM unnest({}))",
                names.join(", "),
                lists.collect::<Vec<_>>().join(", ")
            ),
        }
    }
}

#[async_trait]
impl RowSource for Postgres {
    async fn rows_where(
        &mut self,
        asks: &[Ask<'_>],
        most: u64,
        work: &Work<'_>,
    ) -> Result<Vec<Vec<Image>>> {
        let mut slots = Slots::for_host();
        let queries = asks.iter().map(|ask| {
            let only = if has_heirs(ask.table, work) { "ONLY" } else { "" };
            let condition = self.one_of(ask, &mut slots);
            (
                format!(
                    "SELECT * FROM {only} {} WHERE {condition} LIMIT {most}",
                    stored(ask.table)
                ),
                Role::List,
            )
        });
        let queries = queries.collect();
        self.fill(&slots);
        Ok(self.collect(queries, Collector::default(), work).await?.lists)
    }
}
