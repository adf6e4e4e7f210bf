//! Which columns guard.toml protects.

use std::sync::Arc;

use super::catalog::{Catalog, Relation};
use super::lexer::{fold, lex};
use crate::config::{Connection, Dialect};
use crate::text::wildcard;
use crate::{Error, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cover {
    StandIn,
    Masked,
    /// Computed from a protected column, so that even being NULL says something about that.
    Derived,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Protection {
    pub cover: Cover,
    /// Whether `lookup` allows exact matches against a literal.
    pub lookup: bool,
    /// `table.column`.
    pub origin: Arc<str>,
}

/// An entry of `mask`, `stand_in` or `lookup`.
#[derive(Clone, Copy, Debug)]
pub struct ColumnPattern<'a> {
    pub entry: &'a str,
    pub schema: &'a str,
    pub table: &'a str,
    pub column: &'a str,
}

impl<'a> ColumnPattern<'a> {
    pub fn new(entry: &'a str) -> Self {
        let mut parts = entry.rsplitn(3, '.');
        let mut next = || parts.next().unwrap_or("*");
        Self { entry, column: next(), table: next(), schema: next() }
    }

    pub fn all(connection: &'a Connection) -> impl Iterator<Item = Self> {
        connection
            .mask
            .iter()
            .chain(&connection.stand_in)
            .chain(&connection.lookup)
            .map(|entry| Self::new(entry))
    }

    /// Case never matters here: masking one column too many is the safe mistake.
    pub fn names_table(&self, schema: &str, table: &str) -> bool {
        matches(self.table, table) && matches(self.schema, schema)
    }

    pub fn names_column(&self, column: &str) -> bool {
        matches(self.column, column)
    }

    /// Whether the entry names a column, given by its label, which has no schema if that is the default.
    pub fn covers(&self, column: ColumnPattern) -> bool {
        let schema = if column.schema == "*" { self.schema } else { column.schema };
        self.names_table(schema, column.table) && self.names_column(column.column)
    }

    /// Whether the catalog has a column that the entry names.
    ///
    /// A namesake in another schema must not vouch for a column that the main table has lost.
    pub fn holds(&self, catalog: &Catalog) -> bool {
        let tables = || {
            catalog
                .all()
                .filter(|table| !table.system && self.names_table(&table.schema, &table.name))
        };
        let has_column =
            |table: &Relation| table.columns.iter().any(|column| self.names_column(&column.name));
        let main = tables().find(|table| table.in_default_schema && !self.table.contains('*'));
        main.map_or_else(|| tables().any(has_column), has_column)
    }

    pub fn names_nothing(&self, connection: &Connection) -> Error {
        Rule::Config.refuse(
            format!("`{}` in guard.toml names no existing column, so `{}` is closed", self.entry, connection.name),
            "ask a person to correct the entry; if the column was renamed, it is unprotected until then",
        )
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    if pattern.is_ascii() && name.is_ascii() && !pattern.contains('*') {
        return pattern.eq_ignore_ascii_case(name);
    }
    pattern == "*" || wildcard(&pattern.to_lowercase(), &name.to_lowercase())
}

/// What guard.toml itself says about each column of a relation.
///
/// A parent shows its children's rows, so entries spread both ways along inheritance.
pub(super) fn listed(
    catalog: &Catalog,
    connection: &Connection,
    relation: &Relation,
) -> Vec<Option<Protection>> {
    let descendants = catalog.reach([relation], |relation| relation.children.iter());
    let family = catalog.reach(descendants, |relation| relation.parents.iter());
    let applies = |pattern: &ColumnPattern| {
        family.iter().any(|table| pattern.names_table(&table.schema, &table.name))
    };
    let [mask, stand_in, lookup] = [&connection.mask, &connection.stand_in, &connection.lookup]
        .map(|entries| {
            entries
                .iter()
                .map(|entry| ColumnPattern::new(entry))
                .filter(applies)
                .collect::<Vec<_>>()
        });
    let protect = |column: &str| {
        let listed = |patterns: &[ColumnPattern]| {
            patterns.iter().any(|pattern| pattern.names_column(column))
        };
        let masked_by_name =
            mask.iter().any(|pattern| pattern.names_column(column) && !pattern.entry.contains('*'));
        let cover = match (listed(&stand_in), listed(&mask) || listed(&lookup)) {
            (true, _) if !masked_by_name => Cover::StandIn,
            (false, false) => return None,
            _ => Cover::Masked,
        };
        Some(Protection {
            cover,
            lookup: listed(&lookup),
            origin: format!("{}.{column}", relation.label()).into(),
        })
    };
    relation.columns.iter().map(|column| protect(&column.name)).collect()
}

/// Whether `text`, a column's name or an expression from the catalog, involves `column`.
pub fn mentions(text: &str, column: &str, dialect: Dialect) -> bool {
    let column = fold(column, dialect);
    fold(text, dialect) == column
        || lex(text, dialect).map_or_else(
            |_| text.to_lowercase().contains(&column.to_lowercase()),
            |tokens| tokens.iter().any(|token| token.is_name() && token.name == column),
        )
}
