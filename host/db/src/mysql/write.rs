//! Changes, and the count of all that they set off.

use leine_policy::Rule;
use leine_policy::proposal::{RowChange, SideEffect};
use leine_policy::sql::{Change, Name, Reach, Verb, WritePermit};

use super::MySql;
use super::cascades::Cascade;
use super::catalog::name_of;
use super::errors::Failure;
use super::observe::{Pair, Shaped, unobservable};
use super::shape::Shaper;
use super::statement::Statement;
use super::triggers::Writes;
use super::value::{Datum, Row};
use crate::session::{Tally, Triggers};

const COUNTERS: &str = "SHOW SESSION STATUS \
    WHERE variable_name IN ('Handler_write', 'Handler_update', 'Handler_delete')";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Inserted,
    Updated,
    Deleted,
}

/// What is known about the open transaction.
#[derive(Default)]
pub struct Trial {
    pub cascades: Vec<Cascade>,
    pub tallies: Vec<Tally>,
    /// The changes that have not run yet, the last one first.
    waiting: Vec<(Shaped, Writes)>,
}

impl Trial {
    pub fn count(&mut self, table: &Name, effect: Effect, rows: u64) {
        let of = |counted| if effect == counted { rows } else { 0 };
        let counts = SideEffect {
            table: String::new(),
            inserted: of(Effect::Inserted),
            updated: of(Effect::Updated),
            deleted: of(Effect::Deleted),
        };
        self.tallies.push(Tally { table: table.clone(), root: table.clone(), counts });
    }
}

fn effect_of(pair: &Pair) -> Effect {
    match pair {
        (None, _) => Effect::Inserted,
        (_, None) => Effect::Deleted,
        _ => Effect::Updated,
    }
}

/// The server counts a session's rows but not their tables, so several can only be named together.
fn one_name(tables: &std::collections::BTreeSet<Name>, reach: &Reach) -> Name {
    let hidden = tables.iter().find(|table| !reach.may_know(&table.schema, &table.name));
    let names: Vec<_> = tables.iter().map(|table| &*table.name).collect();
    match (hidden, tables.first()) {
        (Some(hidden), _) => hidden.clone(),
        (None, first) => Name { name: names.join(" or "), ..first.cloned().unwrap_or_default() },
    }
}

impl MySql {
    pub(super) async fn begin_write(
        &mut self,
        permit: &WritePermit<'_>,
    ) -> Result<Triggers, Failure> {
        self.trial = Trial::default();
        self.start_transaction("WITH CONSISTENT SNAPSHOT, READ WRITE", &permit.slots).await?;
        self.trial.cascades = self.load_cascades().await?;
        let mut triggers = Triggers::default();
        for change in permit.changes.iter().rev() {
            let shaped = self.check_change(change, permit).await?;
            let writes = self.follow_triggers(permit, change, &mut triggers).await?;
            self.trial.waiting.push((shaped, writes));
        }
        Ok(triggers)
    }

    /// Only a query has a plan that can be judged, so the checks go to queries that read the same.
    async fn check_change(
        &mut self,
        change: &Change<'_>,
        permit: &WritePermit<'_>,
    ) -> Result<Shaped, Failure> {
        if !change.from.is_empty() {
            let message = "a change that joins other tables cannot be previewed";
            return Err(Rule::DryRun.refuse(message, "reach them with a subquery").into());
        }
        let text = &change.sql;
        let mut shaper = Shaper::new(&permit.reach);
        if change.verb != Verb::Delete {
            self.link.compile(&shaper.shape(text)?).await?;
        }
        for query in Statement::new(text, change.verb)?.as_queries(change) {
            let checked = self.check(&query, shaper, None).await?;
            checked.scans?;
            shaper = checked.shaper;
        }
        Ok(Shaped {
            text: shaper.shape(text)?,
            hint: shaper.hint(change.table),
            may_use_telling_index: shaper.open(change.table).next().is_some(),
        })
    }

    /// The rows that the session has written, by [`Effect`].
    async fn counters(&mut self) -> Result<[u64; 3], Failure> {
        let rows = self.link.rows(COUNTERS).await?;
        Ok(["write", "update", "delete"].map(|verb| {
            let row = rows.iter().find(|row| row[0].text().ends_with(verb));
            row.and_then(|row| row[1].number()).unwrap_or(0)
        }))
    }

    pub(super) async fn apply_change(
        &mut self,
        permit: &WritePermit<'_>,
        change: &Change<'_>,
        most: u64,
    ) -> Result<Vec<RowChange>, Failure> {
        let (shaped, writes) = self.trial.waiting.pop().ok_or_else(|| unobservable(change))?;
        let earlier = if writes.is_empty() { [0; 3] } else { self.counters().await? };
        let pairs = self.observe(change, &shaped, most).await?;
        let later = if writes.is_empty() { [0; 3] } else { self.counters().await? };
        for pair in &pairs {
            self.trial.count(&name_of(change.table), effect_of(pair), 1);
        }
        for (effect, tables) in &writes {
            // An upsert tries to insert each row, and an update skips one that stays the same.
            let is_own = |pair: &&Pair| match effect {
                Effect::Inserted => change.verb == Verb::Insert,
                _ => effect_of(pair) == *effect && pair.0 != pair.1,
            };
            let all = later[*effect as usize].saturating_sub(earlier[*effect as usize]);
            let others = all.saturating_sub(pairs.iter().filter(is_own).count() as u64);
            self.trial.count(&one_name(tables, &permit.reach), *effect, others);
        }
        let values = |row: Option<Row>| row.map(|row| row.iter().map(Datum::to_value).collect());
        let changes = pairs
            .into_iter()
            .map(|(before, after)| RowChange { before: values(before), after: values(after) });
        Ok(changes.collect())
    }
}
