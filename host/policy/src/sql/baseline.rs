//! The columns that a database had when Leine first met it, so that later ones do not start out readable.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Column, Family, Name, Relation};
use super::partial::Open;
use super::protection::{ColumnPattern, Cover, Protection};
use crate::config::Connection;
use crate::private::{Hint, hint, may_hold_anything};

/// By schema and table, in the table's order.
type Columns = BTreeMap<String, BTreeMap<String, Vec<String>>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    first: Columns,
    /// The tables that `init --update` has found since.
    later: Columns,
    /// The entries that `init` has written, so that it does not write again what a person has taken out.
    pub written: BTreeSet<String>,
}

fn of<'c>(columns: &'c Columns, table: &Relation) -> Option<&'c Vec<String>> {
    columns.get(&table.schema)?.get(&table.name)
}

impl Baseline {
    pub fn new(columns: impl IntoIterator<Item = (Name, String)>) -> Self {
        let mut first = Columns::new();
        for (table, column) in columns {
            first.entry(table.schema).or_default().entry(table.name).or_default().push(column);
        }
        Self { first, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }

    /// Adds the tables of a later look that are not known yet.
    pub fn add(&mut self, now: &Self) {
        if self.is_empty() {
            self.first.clone_from(&now.first);
        }
        self.written.extend(now.written.iter().cloned());
        for (schema, tables) in &now.first {
            let is_first =
                |name: &String| self.first.get(schema).is_some_and(|it| it.contains_key(name));
            for (name, columns) in tables.iter().filter(|(name, _)| !is_first(name)) {
                let later = self.later.entry(schema.clone()).or_default();
                later.entry(name.clone()).or_insert_with(|| columns.clone());
            }
        }
    }

    fn columns(&self, table: &Relation) -> Option<&Vec<String>> {
        of(&self.first, table).or(of(&self.later, table))
    }

    pub fn knows(&self, table: &Relation) -> bool {
        self.columns(table).is_some()
    }

    pub fn is_late(&self, table: &Relation, column: &str) -> bool {
        self.columns(table).is_some_and(|known| !known.iter().any(|it| it == column))
    }

    /// Whether `table` has lost a column of the pattern, and gained none that could be it under another name.
    pub fn has_dropped(&self, table: &Relation, pattern: &ColumnPattern) -> bool {
        let mut known = self.columns(table).into_iter().flatten();
        known.clone().any(|name| pattern.names_column(name))
            && table.columns.iter().all(|column| known.any(|it| *it == column.name))
    }

    /// The column in whose old place a late one stands. That may be its old name, taken by another since.
    pub fn displaced(&self, table: &Relation, column: &str) -> Option<&str> {
        let known = self.columns(table).filter(|_| self.is_late(table, column))?;
        let before: Vec<_> =
            table.columns.iter().map(|it| &it.name).take_while(|it| *it != column).collect();
        let place = known.iter().rposition(|it| before.contains(&it)).map_or(0, |at| at + 1);
        known[place..]
            .iter()
            .find(|name| table.columns.iter().any(|it| it.name == **name))
            .map(String::as_str)
    }

    /// The known tables all of whose columns a new one has, which may be their copy or their new name.
    pub fn likenesses(&self, table: &Relation) -> Vec<Name> {
        if of(&self.first, table).is_some() || table.is_view() || table.is_partition {
            return Vec::new();
        }
        let all = self
            .first
            .iter()
            .chain(&self.later)
            .flat_map(|(schema, tables)| tables.iter().map(move |it| (schema, it)));
        let same = all.filter(|(_, (_, columns))| {
            columns.iter().all(|name| table.columns.iter().any(|it| it.name == *name))
        });
        same.map(|(schema, (name, _))| Name { schema: schema.clone(), name: name.clone() })
            .collect()
    }

    /// That of a column which guard.toml does not name.
    pub fn protection(&self, table: &Relation, column: &Column) -> Option<Protection> {
        // Views follow their tables, and partitions their parent.
        let is_in_new_table =
            !self.is_empty() && of(&self.first, table).is_none() && !table.is_partition;
        let is_late = self.is_late(table, &column.name);
        if table.is_view() || table.system || !(is_late || is_in_new_table) {
            return None;
        }
        let declared = column.type_name.to_lowercase();
        let is_short = declared.starts_with("binary(") || declared.starts_with("bit");
        let is_bytes = (column.value_type.family == Family::Binary && !is_short)
            || ["bytea[]", "tsvector"].contains(&&*declared);
        let may_hold_anything =
            is_late || may_hold_anything(&column.name) || declared.contains("json");
        let open = if hint(&table.name, &column.name, &column.type_name) > Hint::Harmless
            || (may_hold_anything && is_bytes)
        {
            None
        } else if may_hold_anything && column.holds_text() && column.generated.is_none() {
            Some(Open::Text.into())
        } else {
            return None;
        };
        Some(for_being_new(table, column, open))
    }
}

fn for_being_new(table: &Relation, column: &Column, open: Option<Arc<Open>>) -> Protection {
    let origin = format!("{}.{}", table.label(), column.name).into();
    Protection { cover: Cover::Masked, lookup: false, origin, open, is_new: true }
}

/// Whether a column could be a protected one whose name, or whose table's, another has taken.
pub fn may_be_renamed(
    table: &Relation,
    column: &str,
    catalog: &Catalog,
    connection: &Connection,
) -> bool {
    let is_protected = |table: &Name, column: &str| {
        ColumnPattern::is_named(connection, &table.schema, &table.name, column)
    };
    let displaced = catalog.baseline.displaced(table, column).filter(|_| !table.is_view());
    displaced.is_some_and(|old| is_protected(&table.full_name(), old))
        || catalog.baseline.likenesses(table).iter().any(|old| is_protected(old, column))
}

/// How a column is protected that was added to one of `family` later, and that guard.toml does not name.
pub(super) fn by_default(
    column: &Column,
    family: &[&Relation],
    catalog: &Catalog,
    connection: &Connection,
) -> Option<Protection> {
    let has_it = |table: &Relation| table.columns.iter().any(|it| it.name == column.name);
    let is_inherited =
        |table: &Relation| table.parents.iter().filter_map(|it| catalog.get(it)).any(has_it);
    let mut holders = family.iter().filter(|table| has_it(table) && !is_inherited(table));
    let protection = holders.find_map(|table| {
        if may_be_renamed(table, &column.name, catalog, connection) {
            return Some(for_being_new(table, column, None));
        }
        catalog.baseline.protection(table, column)
    })?;
    let is_clear =
        family.iter().any(|table| ColumnPattern::is_clear(connection, table, &column.name));
    (!is_clear).then_some(protection)
}
