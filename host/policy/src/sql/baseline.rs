//! The columns that a database had when Leine first met it, so that later ones do not start out readable.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Column, Family, Name, Relation};
use super::partial::Open;
use super::protection::{ColumnPattern, Cover, Protection};
use crate::config::Connection;
use crate::private::{Hint, hint, is_free_text};

/// By schema and table, in the table's order.
type Columns = BTreeMap<String, BTreeMap<String, Vec<String>>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Baseline {
    first: Columns,
    /// The tables that `init --update` has found since.
    later: Columns,
    /// Whether `init` has judged the first columns.
    pub is_judged: bool,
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
        self.is_judged |= now.is_judged;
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

    /// That of a column which guard.toml does not name.
    pub fn protection(&self, table: &Relation, column: &Column) -> Option<Protection> {
        // Views follow their tables, and partitions their parent.
        let is_in_new_table =
            !self.is_empty() && of(&self.first, table).is_none() && table.parents.is_empty();
        let is_late = self.is_late(table, &column.name);
        if table.is_view() || table.system || !(is_late || is_in_new_table) {
            return None;
        }
        let is_bytes =
            column.value_type.family == Family::Binary && !column.type_name.contains('(');
        let may_hold_anything = is_late
            || is_free_text(&column.name)
            || column.type_name.to_lowercase().contains("json");
        let open = if hint(&table.name, &column.name, &column.type_name) > Hint::Harmless
            || (is_late && is_bytes)
        {
            None
        } else if may_hold_anything && column.holds_text() && column.generated.is_none() {
            Some(Open::Text.into())
        } else {
            return None;
        };
        let origin = format!("{}.{}", table.label(), column.name).into();
        Some(Protection { cover: Cover::Masked, lookup: false, origin, open, is_new: true })
    }
}

/// How a column is protected that was added to one of `family` later, and that guard.toml does not name.
pub(super) fn by_default(
    column: &Column,
    family: &[&Relation],
    catalog: &Catalog,
    connection: &Connection,
) -> Option<Protection> {
    let mut holders =
        family.iter().filter(|table| table.columns.iter().any(|it| it.name == column.name));
    let protection = holders.find_map(|table| catalog.baseline.protection(table, column))?;
    let is_clear =
        family.iter().any(|table| ColumnPattern::is_clear(connection, table, &column.name));
    (!is_clear).then_some(protection)
}
