//! What an engine needs to run a proposal's changes, and all that it saw them do.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use leine_policy::proposal::{Cause, Counts};
use leine_policy::sql::{Change, Name, Reach, Relation, Verb, WritePermit};
use leine_policy::{Error, Result, Rule};

use super::cascade::{Action, Reference};
use super::code::Code;
use super::image::{RowImages, positions};

/// Where a proposal's changes can spread.
#[derive(Default)]
pub struct Spread {
    /// The foreign keys that refer to a table whose rows may change.
    pub references: Vec<Reference>,
    /// The tables that triggers read and write, where the engine can show their rows.
    pub tables: Vec<Name>,
    pub code: Code,
}

pub struct Work<'a> {
    pub permit: &'a WritePermit<'a>,
    pub references: &'a [Reference],
    /// Has the tables of the [`Spread`], unless the permit has them all.
    pub related: Option<&'a Reach<'a>>,
    pub code: &'a Code,
    /// Whether the rows that triggers write are among those that the engine shows.
    pub shows_triggers: bool,
    pub deadline: Instant,
    /// Whether the changes have had a dry run before.
    pub is_repeat: bool,
}

impl<'a> Work<'a> {
    pub fn table(&self, name: &Name) -> Option<&'a Relation> {
        self.permit
            .reach
            .catalog
            .get(name)
            .filter(|it| self.is_in_permit(it))
            .or_else(|| self.related?.catalog.get(name))
    }

    /// Every table that is loaded.
    pub fn tables(&self) -> impl Iterator<Item = &'a Relation> {
        let related = self.related.into_iter().flat_map(|it| &it.relations);
        self.permit.reach.relations.iter().chain(related).copied()
    }

    /// Whether code could mean `table` by `name`, which may lack a schema.
    pub fn is_called(&self, table: &Relation, name: &Name) -> bool {
        let key = |name: &str| self.permit.reach.catalog.key(name).into_owned();
        key(&table.name) == key(&name.name)
            && (name.schema.is_empty() || key(&table.schema) == key(&name.schema))
    }

    /// The names of a table, its partitions and its parents, whose triggers its rows can meet.
    pub fn family<'t>(&self, table: &'t Relation) -> BTreeSet<&'t str>
    where
        'a: 't,
    {
        let catalog = self.reach_of(table).catalog;
        let parts = catalog.reach([table], |table| table.children.iter());
        parts.into_iter().chain(catalog.with_ancestors(table)).map(|it| &*it.name).collect()
    }

    pub fn has_triggers(&self, table: &Relation, verb: Verb) -> bool {
        !self.code.parts.is_empty() && !self.code.triggers(&self.family(table), &[verb]).is_empty()
    }

    fn is_in_permit(&self, table: &Relation) -> bool {
        self.permit.reach.relations.iter().any(|it| it.is(table))
    }

    /// What knows how `table` is protected.
    pub fn reach_of(&self, table: &Relation) -> &'a Reach<'a> {
        self.related.filter(|_| !self.is_in_permit(table)).unwrap_or(&self.permit.reach)
    }

    pub fn is_protected(&self, table: &Relation, column: usize) -> bool {
        self.reach_of(table).shield(table).is_some_and(|shield| shield.columns[column].is_some())
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1))
    }

    /// The foreign keys that notice if rows of `table` are deleted, or `changed` in these columns.
    pub fn references_to(
        &self,
        table: &Relation,
        changed: Option<&[usize]>,
    ) -> Vec<(&'a Reference, Action)> {
        let own = self.references.iter().filter(|it| it.parent == table.full_name());
        let noticing = own.filter_map(|reference| match changed {
            None => Some((reference, reference.on_delete)),
            Some(changed) => {
                let key = positions(table, &reference.references)?;
                key.iter()
                    .any(|at| changed.contains(at))
                    .then_some((reference, reference.on_update))
            }
        });
        noticing.collect()
    }
}

/// The columns that a change or its triggers may alter in rows that are there. None if it deletes them.
pub fn changed_columns(change: &Change, work: &Work) -> Option<Vec<usize>> {
    let mut set = Vec::new();
    if work.has_triggers(change.table, Verb::Update)
        && (change.verb == Verb::Update || change.is_upsert)
    {
        let triggers = work.code.triggers(&work.family(change.table), &[Verb::Update]);
        set.extend(
            triggers
                .into_iter()
                .flat_map(|it| &it.assignments)
                .filter_map(|it| it.target.strip_prefix("new.")),
        );
    }
    let is_changed = |at: &usize| {
        change.flows.updated[*at] || set.contains(&&*change.table.columns[*at].name.to_lowercase())
    };
    (change.verb != Verb::Delete)
        .then(|| (0..change.table.columns.len()).filter(is_changed).collect())
}

/// The rows of one table that one statement changed.
pub struct Touched<'a> {
    pub table: &'a Relation,
    /// The statement's position.
    pub change: usize,
    /// None for the statement's own rows.
    pub cause: Option<Cause>,
    pub rows: Vec<RowImages>,
}

impl Touched<'_> {
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        self.rows.iter().for_each(|row| counts.add_row(row.before.is_some(), row.has_after()));
        counts
    }
}

pub struct Trace<'a> {
    /// In the order of the statements, each one's own rows first.
    pub touched: Vec<Touched<'a>>,
    /// What the server counted beyond those.
    pub unshown: Vec<(Name, Counts)>,
    pub caveats: Vec<String>,
    pub rows: u64,
    /// The rows that inserts brought in vain. They used up numbers and took locks all the same.
    spent: u64,
    limit: u64,
}

impl<'a> Trace<'a> {
    pub fn new(work: &Work) -> Self {
        let limit = work.permit.reach.connection().limits.write_rows;
        Self {
            touched: Vec::new(),
            unshown: Vec::new(),
            caveats: Vec::new(),
            rows: 0,
            spent: 0,
            limit,
        }
    }

    /// One more than the rows that may still change, so that a query for this many shows an excess.
    pub fn too_many(&self) -> u64 {
        (self.limit - self.rows).saturating_add(1).min(i64::MAX as u64)
    }

    pub fn require_room(&self, rows: usize) -> Result<()> {
        within((self.rows + self.spent).saturating_add(rows as u64), self.limit)
    }

    pub fn add_attempts(&mut self, brought: usize, own: &Touched) {
        self.spent += brought.saturating_sub(own.rows.len()) as u64;
    }

    pub fn add(&mut self, touched: Touched<'a>) -> Result<()> {
        self.require_room(touched.rows.len())?;
        self.rows += touched.rows.len() as u64;
        if touched.cause.is_none() || !touched.rows.is_empty() {
            self.touched.push(touched);
        }
        Ok(())
    }

    pub fn add_unshown(&mut self, table: Name, counts: Counts) -> Result<()> {
        self.require_room(counts.total() as usize)?;
        self.rows += counts.total();
        self.unshown.extend((counts.total() > 0).then_some((table, counts)));
        Ok(())
    }
}

pub fn within(rows: u64, limit: u64) -> Result<()> {
    if rows <= limit {
        return Ok(());
    }
    Err(Rule::WriteLimit.refuse(
        format!("the proposal would write more than {limit} rows, cascades and triggers included"),
        "narrow it or split it up, or have `limits.write_rows` raised in guard.toml; \
         an insert counts every row that it brings, also one that would conflict",
    ))
}

/// The refusal for rows that do not add up to what the server reports.
pub fn unobservable(table: &Relation, reach: &Reach) -> Error {
    let table = reach
        .public_label(table)
        .map_or("a table that is not granted".into(), |it| format!("`{it}`"));
    Rule::DryRun.refuse(
        format!("the rows that this changes in {table} cannot be told apart, so there is no preview"),
        "give each row's primary key as a plain value and change each row once; a large table needs a primary key",
    )
}

/// The refusal for a cascade into a table that the login cannot read.
pub fn unreadable(table: &Name, reach: &Reach) -> Error {
    let table = match reach.may_know(&table.schema, &table.name) {
        true => format!("`{}`", table.name),
        false => "a table that is not granted".into(),
    };
    Rule::DryRun.refuse(
        format!("a foreign key changes rows of {table} that the login cannot see, so there is no preview"),
        "a person can grant the `writer` login SELECT on each table that a cascade reaches",
    )
}
