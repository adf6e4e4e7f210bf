//! Changes, and the count of all that they set off. A change's look travels with the change before it.

use std::collections::BTreeSet;

use leine_policy::Rule;
use leine_policy::proposal::Counts;
use leine_policy::sql::{Change, Name, Reach, Relation, Verb, WritePermit};

use leine_policy::text::words;

use super::MySql;
use super::batch::Batch;
use super::errors::Failure;
use super::observe::{Found, Observer, Shaped, Way};
use super::shape::Shaper;
use super::statement::Statement;
use super::target::difference;
use super::triggers::{Follower, Writes, require_own_numbers};
use super::value::quote;
use crate::change::cascade::{Cascades, has_cascades, reachable, unforeseen};
use crate::change::code::require_inside;
use crate::change::collector::{Collector, Role};
use crate::change::image::{Image, RowImages, key_of};
use crate::change::present::Clock;
use crate::change::trace::{Spread, Touched, Trace, Work, unobservable, unreadable};

const COUNTERS: &str = "SHOW SESSION STATUS \
    WHERE variable_name IN ('Handler_write', 'Handler_update', 'Handler_delete')";
const SETTINGS: &str = "SHOW VARIABLES WHERE variable_name IN ('binlog_format', 'log_bin', 'innodb_native_foreign_keys')";
const TIME: &str = "SELECT 'time', UNIX_TIMESTAMP()";

/// What is known about the proposal at hand.
#[derive(Default)]
pub struct Trial {
    /// Tables that its foreign keys reach, which are loaded even if guard.toml does not name them.
    pub beyond: BTreeSet<Name>,
    /// For each change that sets off any code, the tables which that may write to.
    writes: Vec<Option<Writes>>,
    /// Each change as it runs.
    changes: Vec<Shaped>,
    /// Whether the server's counters take in the rows of cascades.
    counts_cascades: bool,
}

/// The server counts a session's rows but not their tables, so several can only be named together.
fn one_name(tables: &BTreeSet<Name>, reach: &Reach) -> Name {
    let hidden = tables.iter().find(|table| !reach.may_know(&table.schema, &table.name));
    let names: Vec<_> = tables.iter().map(|table| &*table.name).collect();
    match (hidden, tables.first()) {
        (Some(hidden), _) => hidden.clone(),
        (None, first) => Name { name: names.join(" or "), ..first.cloned().unwrap_or_default() },
    }
}

/// A foreign key compares the numbers of labels, and the search for its rows their texts.
fn require_equal_labels(work: &Work) -> Result<(), Failure> {
    let labels = |table: &Relation, names: &[String]| {
        let named =
            names.iter().filter_map(|name| table.columns.iter().find(|it| it.name == *name));
        named.map(|column| column.values.clone()).collect::<Vec<_>>()
    };
    for key in work.references {
        if let Some((parent, child)) = work.table(&key.parent).zip(work.table(&key.child))
            && labels(parent, &key.references)
                .iter()
                .zip(labels(child, &key.columns))
                .any(|(a, b)| a.iter().zip(b).any(|(a, b)| *a != b))
        {
            return Err(unobservable(child, &work.permit.reach).into());
        }
    }
    Ok(())
}

/// The rows that the session has written, by [`Verb`].
fn counters(rows: &[Image]) -> [u64; 3] {
    ["write", "update", "delete"].map(|verb| {
        let row = rows.iter().map(Image::cells).find(|row| row[0].text.ends_with(verb));
        row.and_then(|row| row[1].text.parse().ok()).unwrap_or(0)
    })
}

impl MySql {
    pub(super) async fn find_spread(
        &mut self,
        permit: &WritePermit<'_>,
    ) -> Result<Spread, Failure> {
        let all = self.references().await?;
        let (code, writes) = Follower::new(self, permit, &all).await?.follow_all().await?;
        let references = reachable(all, permit.altered_tables());
        let beyond = references.iter().map(|it| &it.child).chain(code.tables()).cloned().collect();
        self.trial = Trial { beyond, writes, ..Trial::default() };
        Ok(Spread { references, tables: Vec::new(), code })
    }

    pub(super) async fn begin_write(&mut self, work: &Work<'_>) -> Result<Clock, Failure> {
        let permit = work.permit;
        require_own_numbers(work)?;
        require_equal_labels(work)?;
        let asked = std::time::Instant::now();
        let rows = self.link.rows(&format!("{SETTINGS}; {TIME}")).await?;
        let value = |name: &str| {
            rows.iter()
                .find(|row| row[0].text() == name)
                .map(|row| row[1].text())
                .unwrap_or_default()
        };
        let clock = Clock::new(&value("time"), asked);
        self.trial.counts_cascades = value("innodb_native_foreign_keys") == "OFF";
        // At a higher level, a statement also locks the rows that it only reads, and the gaps between them.
        let logs_statements = value("binlog_format") == "STATEMENT" && value("log_bin") == "ON";
        let level = if logs_statements { "REPEATABLE READ" } else { "READ COMMITTED" };
        // What triggers have left in variables would differ from one session to the next.
        let variables = work
            .code
            .assignments()
            .filter_map(|it| it.target.strip_prefix('@').filter(|it| !it.starts_with('@')));
        let variables: String =
            variables.map(|name| format!("SET @{} = NULL; ", quote(name))).collect();
        let start = format!(
            "{variables}{}; SET TRANSACTION ISOLATION LEVEL {level}; START TRANSACTION READ WRITE",
            self.deadline(work.time_left())
        );
        self.start_transaction(&start, &permit.reach, &permit.slots).await?;
        self.trial.changes = self.check_changes(permit).await?;
        Ok(clock)
    }

    /// Only a query has a plan that can be judged, so the checks go to queries that read the same.
    async fn check_changes(&mut self, permit: &WritePermit<'_>) -> Result<Vec<Shaped>, Failure> {
        let (mut queries, mut compiled) = (Vec::new(), Vec::new());
        for change in &permit.changes {
            if !change.from.is_empty() {
                let message = "a change that joins other tables cannot be previewed";
                return Err(Rule::DryRun.refuse(message, "reach them with a subquery").into());
            } else if change.verb != Verb::Delete {
                compiled.push(Shaper::new(&permit.reach).shape(&change.sql)?);
            }
            queries.push(Statement::new(&change.sql, change.verb)?.as_queries(change));
        }
        let mut passed =
            self.check_at_once(&queries.concat(), compiled, &permit.reach).await?.into_iter();
        let mut all = Vec::new();
        for (change, queries) in permit.changes.iter().zip(queries) {
            let shapers: Vec<_> = passed.by_ref().take(queries.len()).collect();
            let mut shaper = Shaper::new(&permit.reach);
            match shapers.into_iter().collect::<Option<Vec<_>>>() {
                Some(shapers) => shaper.is_erratic = shapers.iter().any(|it| it.is_erratic),
                None => {
                    for query in queries {
                        let checked = self.check(&query, shaper, None).await?;
                        checked.scans?;
                        shaper = checked.shaper;
                    }
                }
            }
            // An insert has a plan of its own, whose order shows in the numbers and the order of its rows.
            let has_several = || {
                words(&change.sql).any(|word| word == "in" || word == "or")
                    || permit.reach.real_uses.equates
            };
            shaper.is_erratic |= change.verb == Verb::Insert && has_several();
            all.push(Shaped {
                text: shaper.shape(&change.sql)?,
                hint: shaper.hint(change.table),
                may_use_telling_index: shaper.open(change.table).next().is_some(),
            });
        }
        Ok(all)
    }

    pub(super) async fn apply_changes<'a>(
        &mut self,
        work: &Work<'a>,
    ) -> Result<Trace<'a>, Failure> {
        let (reach, mut trace) = (&work.permit.reach, Trace::new(work));
        let Trial { changes: prepared, writes, counts_cascades, .. } =
            std::mem::take(&mut self.trial);
        let observers = work
            .permit
            .changes
            .iter()
            .zip(&prepared)
            .map(|(it, shaped)| Observer::new(it, shaped, self.is_mariadb));
        let observers = observers.collect::<Result<Vec<_>, _>>()?;
        let (mut batch, mut collector, most) =
            (Batch::default(), Collector::default(), trace.too_many());
        observers[0].look(&mut batch, most, work)?;
        self.send(batch, &mut collector, work).await?;
        let mut found = observers[0].found(&mut collector.lists);
        for (at, (change, observer)) in work.permit.changes.iter().zip(&observers).enumerate() {
            trace.require_room(observer.count(&found))?;
            observer.require_small_numbers(&found)?;
            if found.whole.len() as u64 > reach.connection().limits.scan_rows {
                return Err(unobservable(change.table, reach).into());
            }
            let (mut batch, mut collector) =
                (Batch::default(), Collector::new(key_of(change.table)));
            if observer.way == Way::ByKey {
                batch.add(&observer.locking(&found), Role::Before);
            }
            observer.before_insert(&mut batch, &found);
            let mut cascades = Cascades::default();
            if has_cascades(change, work) {
                self.send(std::mem::take(&mut batch), &mut collector, work).await?;
                let whole = if observer.way == Way::Whole && change.verb != Verb::Insert {
                    observer.whole_rows(&found)
                } else {
                    Vec::new()
                };
                cascades = Cascades::find(
                    self,
                    change,
                    collector.unpaired.values().chain(&whole).collect(),
                    work,
                    &trace,
                )
                .await?;
                if let Some(table) = cascades.unreadable.first() {
                    return Err(unreadable(table, reach).into());
                }
            }
            let writes = writes[at].as_ref();
            let count = |batch: &mut Batch| writes.map(|_| batch.add(COUNTERS, Role::List));
            count(&mut batch);
            let position = observer.act(&mut batch, &found);
            count(&mut batch);
            observer.after(&mut batch, &found, work);
            observers.get(at + 1).map(|next| next.look(&mut batch, most, work)).transpose()?;
            let affected = self.send(batch, &mut collector, work).await?[position];
            let next = observers
                .get(at + 1)
                .map(|next| next.found(&mut collector.lists))
                .unwrap_or_default();
            let attempts = observer.count(&found);
            let rows = own_rows(
                change,
                &observer.way,
                std::mem::replace(&mut found, next),
                &mut collector,
            );
            if observer.way != Way::Returning && !adds_up(change, &rows, affected) {
                return Err(unobservable(change.table, reach).into());
            }
            let own = Touched { table: change.table, change: at, cause: None, rows };
            let is_blind = observer.way == Way::Whole && change.is_upsert;
            if !unforeseen(&own, change, is_blind, work).is_empty() {
                return Err(unobservable(change.table, reach).into());
            }

            trace.add_attempts(attempts, &own);
            let (asked, repeats) = (cascades.asked.clone(), cascades.repeats.values().sum::<u64>());
            let followed = cascades.settle(self, &own, work).await?;
            if let (Some(writes), [earlier, later]) = (writes, &collector.lists[..]) {
                let mut known =
                    writes.bookkeeping.counted(own_counts(change, &own, attempts, affected));
                for touched in followed.iter().filter(|_| counts_cascades) {
                    known += touched.counts();
                }
                known.updated += if counts_cascades { repeats } else { 0 };
                let (earlier, later) = (counters(earlier), counters(later));
                let known = [known.inserted, known.updated, known.deleted];
                let others = [0, 1, 2].map(|at| later[at].saturating_sub(earlier[at] + known[at]));
                // The rows of a cascade were read before the triggers ran.
                let mut written =
                    writes.tables.iter().filter(|(verb, _)| others[**verb as usize] > 0);
                if written.any(|(_, tables)| !tables.is_disjoint(&asked)) {
                    let why = "sets off triggers that change the rows of its cascades";
                    require_inside(work.permit, &change.table.name, why)?;
                }
                self.count_triggers(others, writes, change, work, &mut trace)?;
            }
            [own].into_iter().chain(followed).try_for_each(|touched| trace.add(touched))?;
        }
        Ok(trace)
    }

    /// `others` are the rows, by [`Verb`], that the server counted beyond the statement's own.
    fn count_triggers(
        &self,
        others: [u64; 3],
        writes: &Writes,
        change: &Change,
        work: &Work,
        trace: &mut Trace,
    ) -> Result<(), Failure> {
        let [inserted, updated, deleted] = others;
        let each = [
            (Verb::Insert, Counts { inserted, ..Counts::default() }),
            (Verb::Update, Counts { updated, ..Counts::default() }),
            (Verb::Delete, Counts { deleted, ..Counts::default() }),
        ];
        for (verb, counts) in each.into_iter().filter(|(_, counts)| counts.total() > 0) {
            match writes.tables.get(&verb) {
                Some(tables) => trace.add_unshown(one_name(tables, &work.permit.reach), counts)?,
                // MySQL also counts the rows of its own temporary tables.
                None if !self.is_mariadb && verb != Verb::Delete => {}
                None => {
                    let why = "sets off code that writes to a table which the login cannot see";
                    // An entry in `outside` may have admitted just that.
                    if work.permit.reach.connection().outside.is_empty() {
                        require_inside(work.permit, &change.table.name, why)?;
                    }
                    trace.add_unshown(
                        Name { name: "(unknown)".into(), ..Name::default() },
                        counts,
                    )?;
                }
            }
        }
        Ok(())
    }
}

/// What the server counts for the statement itself: every row that an insert brings, and those that really change.
fn own_counts(change: &Change, own: &Touched, attempts: usize, affected: u64) -> Counts {
    let changed = own
        .rows
        .iter()
        .filter(|row| row.before.is_some() && row.has_after() && !row.is_unchanged());
    Counts {
        inserted: if change.verb == Verb::Insert { attempts as u64 } else { 0 },
        updated: changed.count() as u64,
        deleted: if change.verb == Verb::Delete { affected } else { 0 },
    }
}

fn own_rows(change: &Change, way: &Way, found: Found, collector: &mut Collector) -> Vec<RowImages> {
    let mut rows = std::mem::take(&mut collector.rows);
    match way {
        Way::Returning | Way::ByKey => {}
        Way::Whole => {
            rows = difference(
                found.whole,
                collector.lists.pop().unwrap_or_default(),
                &key_of(change.table),
            )
        }
        Way::ByValues(_) => rows.retain(|row| !row.is_unchanged()),
    }
    rows.extend(collector.unpaired.drain().map(|(_, row)| RowImages::new(Some(row), None)));
    rows
}

/// Whether `rows` are of the statement's kind, and as many as the server reports.
fn adds_up(change: &Change, rows: &[RowImages], affected: u64) -> bool {
    let mut counted = 0;
    for row in rows.iter().filter(|row| !row.is_unchanged()) {
        counted += match (row.sides(), change.verb) {
            ([None, _], Verb::Insert) | ([_, None], Verb::Delete) => 1,
            ([Some(_), Some(_)], verb) if verb == Verb::Update || change.is_upsert => {
                1 + u64::from(change.is_upsert)
            }
            _ => return false,
        };
    }
    // A row that a cascade has deleted first is not reported.
    let refers_to_itself =
        change.table.foreign_keys.iter().any(|key| key.table == change.table.full_name());
    counted == affected || (change.verb == Verb::Delete && refers_to_itself && affected < counted)
}
