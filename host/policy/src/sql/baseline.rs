//! The columns that each table had when Leine first met it, so that later ones do not start out readable.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Column, Family, Relation};
use super::partial::Open;
use super::protection::{ColumnPattern, Cover, Protection};
use crate::config::Connection;
use crate::private::looks_private;

/// By schema and table, in the table's order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Baseline(BTreeMap<String, BTreeMap<String, Vec<String>>>);

/// Views follow their tables, and partitions their parent.
fn is_own(table: &Relation) -> bool {
    !(table.is_view() || table.is_partition || table.system || table.columns.is_empty())
}

impl Baseline {
    fn columns(&self, table: &Relation) -> Option<&[String]> {
        Some(self.0.get(&table.schema)?.get(&table.name)?)
    }

    pub fn knows(&self, table: &Relation) -> bool {
        self.columns(table).is_some()
    }

    pub fn covers(&self, catalog: &Catalog) -> bool {
        catalog.all().all(|table| !is_own(table) || self.knows(table))
    }

    /// Adds the tables that it does not know yet.
    pub fn add(&mut self, catalog: &Catalog) {
        for table in catalog.all().filter(|table| is_own(table)) {
            let columns = || table.columns.iter().map(|it| it.name.clone()).collect();
            self.0
                .entry(table.schema.clone())
                .or_default()
                .entry(table.name.clone())
                .or_insert_with(columns);
        }
    }

    pub fn is_late(&self, table: &Relation, column: &str) -> bool {
        self.columns(table).is_some_and(|known| !known.iter().any(|it| it == column))
    }

    /// Whether `table` has lost a column of the pattern, and gained none that could be it under another name.
    pub fn has_dropped(&self, table: &Relation, pattern: &ColumnPattern) -> bool {
        let mut known = self.columns(table).unwrap_or_default().iter();
        known.clone().any(|name| pattern.names_column(name))
            && table.columns.iter().all(|column| known.any(|it| *it == column.name))
    }
}

/// How a column is protected that was added to one of `family` later, and that guard.toml does not name.
pub(super) fn by_default(
    column: &Column,
    family: &[&Relation],
    catalog: &Catalog,
    connection: &Connection,
) -> Option<Protection> {
    let table = family.iter().find(|table| {
        catalog.baseline.is_late(table, &column.name)
            && table.columns.iter().any(|it| it.name == column.name)
    })?;
    if ColumnPattern::is_clear(connection, table, &column.name) {
        return None;
    }
    let (of, type_name) = (&column.value_type, column.type_name.to_lowercase());
    let is_text = [Family::Text, Family::Caseless].contains(&of.family)
        || ["json", "xml", "hstore", "text[", "varying", "tsvector"]
            .iter()
            .any(|it| type_name.contains(it))
        || type_name.is_empty();
    let open = match looks_private(&table.name, &column.name, &type_name) {
        true => None,
        false if is_text && column.values.is_empty() && column.generated.is_none() => {
            Some(Open::Text.into())
        }
        false => return None,
    };
    Some(Protection {
        cover: Cover::Masked,
        lookup: false,
        origin: format!("{}.{}", table.label(), column.name).into(),
        open,
    })
}
