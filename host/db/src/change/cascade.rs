//! The rows that foreign keys change, on engines that do not report them.
//!
//! They are read before the statement, level by level, and those that stay are read again after it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use async_trait::async_trait;
use leine_policy::Result;
use leine_policy::proposal::Cause;
use leine_policy::sql::{Change, Name, Relation, Verb};

use super::image::{Image, RowImages, key_of, positions};
use super::trace::{Touched, Trace, Work, changed_columns, unobservable};
use crate::rows::Cell;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Action {
    #[default]
    Nothing,
    Cascade,
    SetNull,
    SetDefault,
}

impl Action {
    pub fn named(rule: &str) -> Self {
        match rule {
            "CASCADE" => Self::Cascade,
            "SET NULL" => Self::SetNull,
            "SET DEFAULT" => Self::SetDefault,
            _ => Self::Nothing,
        }
    }

    pub fn deletes(self, is_parent_deleted: bool) -> bool {
        self == Self::Cascade && is_parent_deleted
    }
}

/// A foreign key, seen from the table that it refers to.
#[derive(Clone, Default)]
pub struct Reference {
    pub parent: Name,
    pub references: Vec<String>,
    pub child: Name,
    pub columns: Vec<String>,
    pub on_delete: Action,
    pub on_update: Action,
}

/// The foreign keys among `all` that refer to `tables`, or to where those cascade.
pub fn reachable(mut all: Vec<Reference>, mut tables: Vec<Name>) -> Vec<Reference> {
    let mut found = Vec::new();
    while let Some(table) = tables.pop() {
        for reference in all.extract_if(.., |it| it.parent == table) {
            let spreads = [reference.on_delete, reference.on_update] != [Action::Nothing; 2];
            tables.extend(spreads.then(|| reference.child.clone()));
            found.push(reference);
        }
    }
    found
}

/// A request for the rows of a table that have one of `values` in `columns`.
pub struct Ask<'a> {
    pub table: &'a Relation,
    pub columns: Vec<usize>,
    pub values: Vec<Image>,
    /// Whether the values are protected, and so must stay out of the statement's text.
    pub is_secret: bool,
}

#[async_trait]
pub trait RowSource: Send {
    /// Up to `most` rows for each request, in one round trip.
    async fn rows_where(
        &mut self,
        asks: &[Ask<'_>],
        most: u64,
        work: &Work<'_>,
    ) -> Result<Vec<Vec<Image>>>;
}

struct Reached<'a> {
    table: &'a Relation,
    before: Image,
    is_deleted: bool,
    /// The foreign keys that update it.
    updates: Vec<(&'a Reference, Action)>,
}

/// Rows of one table that are deleted, or `changed` in some columns.
struct Wave<'a> {
    table: &'a Relation,
    changed: Option<Vec<usize>>,
    /// For each foreign key that follows, the values that it refers to.
    values: Vec<(&'a Reference, Action, HashSet<Image>)>,
}

impl<'a> Wave<'a> {
    fn new(table: &'a Relation, changed: Option<Vec<usize>>, work: &Work<'a>) -> Self {
        let acting = work
            .references_to(table, changed.as_deref())
            .into_iter()
            .filter(|it| it.1 != Action::Nothing);
        Self {
            table,
            changed,
            values: acting.map(|(it, action)| (it, action, HashSet::new())).collect(),
        }
    }

    fn add(&mut self, row: &Image) {
        for (reference, _, values) in &mut self.values {
            let value = positions(self.table, &reference.references).map(|key| row.pick(&key));
            values.extend(value.filter(|value| !value.has_null()));
        }
    }
}

/// The rows that one statement's cascades reach.
#[derive(Default)]
pub struct Cascades<'a> {
    reached: Vec<Reached<'a>>,
    /// The tables that a cascade may reach.
    pub asked: BTreeSet<Name>,
    /// By table, how often a row is updated again, or before it is deleted. The server counts that too.
    pub repeats: BTreeMap<Name, u64>,
    /// Tables that a cascade may reach, but that the login cannot read.
    pub unreadable: Vec<Name>,
}

pub fn has_cascades(change: &Change, work: &Work) -> bool {
    let references = work.references_to(change.table, changed_columns(change, work).as_deref());
    references.iter().any(|(_, action)| *action != Action::Nothing)
}

/// Whether the statement assigns a column the very literal that it holds.
fn seems_kept(change: &Change, column: usize, value: Cell) -> bool {
    let flow = &change.flows.on_update[column];
    flow.names.is_empty() && flow.literals.contains(value.text)
}

/// The tables to which `own` rows cascade by a key that the statement seemed to leave as it was.
/// Those rows cannot be read beforehand. Nor can any for an upsert that `is_blind`.
pub fn unforeseen(own: &Touched, change: &Change, is_blind: bool, work: &Work) -> Vec<Name> {
    let (mut changed, foreseen) =
        (BTreeSet::new(), changed_columns(change, work).unwrap_or_default());
    for [before, after] in own.rows.iter().map(RowImages::sides) {
        let Some((before, after)) = before.zip(after) else { continue };
        let seemed_kept = |at: usize| seems_kept(change, at, before[at]);
        let is_unforeseen = |at: &usize| is_blind || !foreseen.contains(at) || seemed_kept(*at);
        changed
            .extend((0..before.len()).filter(|at| before[*at] != after[*at]).filter(is_unforeseen));
    }

    let references = work.references_to(own.table, Some(&Vec::from_iter(changed)));
    references.iter().filter(|it| it.1 != Action::Nothing).map(|it| it.0.child.clone()).collect()
}

fn identity(table: &Relation, key: &[usize], row: &Image) -> (usize, Image) {
    (std::ptr::from_ref(table).addr(), if key.is_empty() { row.clone() } else { row.pick(key) })
}

impl<'a> Cascades<'a> {
    /// Finds the rows that will follow `parents`, the statement's own.
    pub async fn find(
        source: &mut dyn RowSource,
        change: &Change<'a>,
        parents: Vec<&Image>,
        work: &Work<'a>,
        trace: &Trace<'_>,
    ) -> Result<Self> {
        let mut first = Wave::new(change.table, changed_columns(change, work), work);
        let changed = first.changed.clone().unwrap_or_default();
        let references =
            first.values.iter().filter_map(|it| positions(change.table, &it.0.references));
        let assigned: Vec<_> = references.flatten().filter(|at| changed.contains(at)).collect();
        // Some programs assign every column, also a key that stays as it is.
        let keeps_keys = |row: &Image| {
            let is_kept = |at: &usize| seems_kept(change, *at, row.cells()[*at]);
            !assigned.is_empty() && assigned.iter().all(is_kept)
        };
        parents.iter().filter(|row| !keeps_keys(row)).for_each(|row| first.add(row));

        let key = key_of(change.table);
        let deleted = parents.iter().filter(|_| first.changed.is_none());
        let own: HashSet<_> = deleted.map(|row| identity(change.table, &key, row)).collect();
        // Equal rows of a table without a key share an identity, and each of them counts.
        let mut seen = HashMap::<_, Vec<usize>>::new();
        let (mut found, mut waves) = (Self::default(), vec![first]);
        while !waves.is_empty() {
            let (asks, causes) = found.asks(std::mem::take(&mut waves), work);
            if asks.is_empty() {
                break;
            }
            let most = trace.too_many().saturating_add(own.len() as u64);
            let answers = source.rows_where(&asks, most, work).await?;
            for ((ask, (reference, action, deletes)), rows) in
                asks.into_iter().zip(causes).zip(answers)
            {
                let (table, key) = (ask.table, key_of(ask.table));
                let mut wave = Wave::new(table, (!deletes).then_some(ask.columns), work);
                let mut taken = HashMap::<_, usize>::new();
                for before in rows {
                    let identity = identity(table, &key, &before);
                    let copy =
                        *taken.entry(identity.clone()).and_modify(|it| *it += 1).or_default();
                    if own.contains(&identity) {
                        *found.repeats.entry(table.full_name()).or_default() += u64::from(!deletes);
                        continue;
                    }
                    let copies = seen.entry(identity).or_default();
                    if copy == copies.len() {
                        copies.push(found.reached.len());
                        found.reached.push(Reached {
                            table,
                            before,
                            is_deleted: false,
                            updates: Vec::new(),
                        });
                    }
                    let row = &mut found.reached[copies[copy]];
                    let is_new = !row.is_deleted
                        && !row.updates.iter().any(|it| std::ptr::eq(it.0, reference));
                    let is_repeat = if deletes {
                        is_new && !row.updates.is_empty()
                    } else {
                        row.is_deleted || !row.updates.is_empty()
                    };
                    *found.repeats.entry(table.full_name()).or_default() += u64::from(is_repeat);
                    if is_new || (deletes && !row.is_deleted) {
                        row.is_deleted |= deletes;
                        row.updates.push((reference, action));
                        wave.add(&row.before);
                    }
                }
                trace.require_room(parents.len() + found.reached.len())?;
                waves.push(wave);
            }
        }
        Ok(found)
    }

    /// What to read for `waves`, and for each request its foreign key, its action, and whether that deletes.
    fn asks(
        &mut self,
        waves: Vec<Wave<'a>>,
        work: &Work<'a>,
    ) -> (Vec<Ask<'a>>, Vec<(&'a Reference, Action, bool)>) {
        let (mut asks, mut causes) = (Vec::new(), Vec::new());
        for Wave { table: parent, changed, values } in waves {
            for (reference, action, values) in values.into_iter().filter(|it| !it.2.is_empty()) {
                let child = work
                    .table(&reference.child)
                    .filter(|it| it.columns.iter().all(|it| !it.forbidden));
                let Some((table, columns)) =
                    child.and_then(|it| Some((it, positions(it, &reference.columns)?)))
                else {
                    self.unreadable.push(reference.child.clone());
                    continue;
                };
                let key = positions(parent, &reference.references).unwrap_or_default();
                let is_secret = key.iter().any(|at| work.is_protected(parent, *at))
                    || columns.iter().any(|at| work.is_protected(table, *at));
                self.asked.insert(reference.child.clone());
                asks.push(Ask { table, columns, values: values.into_iter().collect(), is_secret });
                causes.push((reference, action, action.deletes(changed.is_none())));
            }
        }
        (asks, causes)
    }

    /// After the statement, whose own rows are `own`: each reached row before and after.
    pub async fn settle(
        self,
        source: &mut dyn RowSource,
        own: &Touched<'a>,
        work: &Work<'a>,
    ) -> Result<Vec<Touched<'a>>> {
        let mut tables: Vec<Touched> = Vec::new();
        let mut renamed = Renamed::default();
        own.rows.iter().for_each(|row| renamed.note(own.table, row, work));
        for Reached { table, before, is_deleted, updates } in self.reached {
            let row = match is_deleted {
                true => RowImages::new(Some(before), None),
                false => {
                    let after = renamed
                        .predict(table, &before, &updates)
                        .filter(|_| is_predictable(table, &updates, work));
                    let after = after.ok_or_else(|| unobservable(table, work.reach_of(table)))?;
                    RowImages::new(Some(before), Some(&after.cells()))
                }
            };
            renamed.note(table, &row, work);
            match tables.iter_mut().find(|it| it.table.is(table)) {
                Some(touched) => touched.rows.push(row),
                None => tables.push(Touched {
                    table,
                    change: own.change,
                    cause: Some(Cause::Cascade),
                    rows: vec![row],
                }),
            }
        }
        read_again(source, &mut tables, work).await?;
        tables.iter_mut().for_each(|touched| touched.rows.retain(|row| !row.is_unchanged()));
        Ok(tables)
    }
}

/// For each foreign key, the new value in place of an old one that it refers to.
#[derive(Default)]
struct Renamed(HashMap<(usize, Image), Image>);

impl Renamed {
    fn note(&mut self, table: &Relation, row: &RowImages, work: &Work) {
        let [Some(before), Some(after)] = row.sides() else { return };
        for reference in work.references.iter().filter(|it| it.parent == table.full_name()) {
            let Some(key) = positions(table, &reference.references) else { continue };
            let [old, new] = [&before, &after].map(|cells| Image::of_columns(cells, &key));
            self.0.insert((std::ptr::from_ref(reference).addr(), old), new);
        }
    }

    /// A row after its updates, at least as far as its key. None if that cannot be told.
    fn predict(
        &self,
        table: &Relation,
        before: &Image,
        updates: &[(&Reference, Action)],
    ) -> Option<Image> {
        let (mut cells, key) = (before.cells(), key_of(table));
        for (reference, action) in updates {
            let columns = positions(table, &reference.columns)?;
            let new = self.0.get(&(std::ptr::from_ref(*reference).addr(), before.pick(&columns)));
            match (action, new) {
                (Action::Cascade, Some(new)) => {
                    columns.iter().zip(new.cells()).for_each(|(at, cell)| cells[*at] = cell)
                }
                (Action::SetNull, _) => columns
                    .iter()
                    .filter(|at| !key.contains(at))
                    .for_each(|at| cells[*at] = Cell::NULL),
                _ if key.is_empty() || columns.iter().any(|at| key.contains(at)) => return None,
                _ => {}
            }
        }
        Some(Image::new(cells))
    }
}

/// A row without a key cannot be read again, so nothing but the foreign key may change it.
fn is_predictable(table: &Relation, updates: &[(&Reference, Action)], work: &Work) -> bool {
    // PostgreSQL can set only some of its columns to NULL.
    let is_partial =
        |(key, action): &(&Reference, Action)| *action == Action::SetNull && key.columns.len() > 1;
    !key_of(table).is_empty()
        || !(updates.iter().any(is_partial)
            || table.columns.iter().any(|column| column.generated.is_some())
            || work.has_triggers(table, Verb::Update))
}

/// Replaces each prediction by the row that now has its key, which triggers may have changed further, or kept from being deleted.
async fn read_again(
    source: &mut dyn RowSource,
    tables: &mut [Touched<'_>],
    work: &Work<'_>,
) -> Result<()> {
    let may_stay = work.permit.changes.iter().any(|it| work.has_triggers(it.table, Verb::Delete));
    let new_key = |row: &RowImages, key: &[usize]| {
        let [before, after] = row.sides();
        after.or(before.filter(|_| may_stay)).map(|cells| Image::of_columns(&cells, key))
    };
    let ask = |touched: &Touched<'_>| {
        let columns = key_of(touched.table);
        let values: Vec<_> = touched.rows.iter().filter_map(|row| new_key(row, &columns)).collect();
        let is_secret = columns.iter().any(|at| work.is_protected(touched.table, *at));
        (!columns.is_empty() && !values.is_empty()).then_some((columns, values, is_secret))
    };
    let (mut asks, mut asked) = (Vec::new(), Vec::new());
    for touched in tables {
        if let Some((columns, values, is_secret)) = ask(touched) {
            asks.push(Ask { table: touched.table, columns, values, is_secret });
            asked.push(touched);
        }
    }
    if asks.is_empty() {
        return Ok(());
    }
    let answers = source.rows_where(&asks, i64::MAX as u64, work).await?;
    for ((touched, ask), rows) in asked.into_iter().zip(asks).zip(answers) {
        let now: HashMap<_, _> =
            rows.into_iter().map(|row| (row.pick(&ask.columns), row)).collect();
        for row in &mut touched.rows {
            let Some(key) = new_key(row, &ask.columns) else { continue };
            match now.get(&key) {
                Some(after) => *row = RowImages::new(row.before.take(), Some(&after.cells())),
                None if row.has_after() => {
                    return Err(unobservable(ask.table, work.reach_of(ask.table)));
                }
                None => {}
            }
        }
    }
    Ok(())
}
