//! Which columns guard.toml protects.

use std::sync::Arc;

use super::baseline::by_default;
use super::catalog::{Catalog, Column, Family, Relation};
use super::lexer::{Token, fold, lex_own};
use super::partial::Open;
use crate::config::{Connection, Dialect, split_by};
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
    /// What a mask leaves open.
    pub open: Option<Arc<Open>>,
    /// Whether it is protected only because it was added later.
    pub is_new: bool,
}

impl Protection {
    pub(super) fn derived(self) -> Self {
        Self { cover: Cover::Derived, lookup: false, open: None, is_new: false, ..self }
    }
}

/// One reading of an entry that protects columns.
#[derive(Clone, Copy, Debug)]
pub struct ColumnPattern<'a> {
    pub entry: &'a str,
    pub schema: &'a str,
    pub table: &'a str,
    pub column: &'a str,
}

impl Connection {
    pub fn protects_columns(&self) -> bool {
        ColumnPattern::entries(self).next().is_some()
    }
}

impl<'a> ColumnPattern<'a> {
    pub fn new(entry: &'a str) -> Self {
        let mut parts = entry.rsplitn(3, '.');
        let mut next = || parts.next().unwrap_or("*");
        Self { entry, column: next(), table: next(), schema: next() }
    }

    /// A dot may also be part of a name, so an entry with several can be read in several ways.
    pub fn readings(entry: &'a str) -> Vec<Self> {
        let mut readings = vec![Self::new(entry)];
        let dots = || entry.match_indices('.').map(|(at, _)| at);
        let is_ambiguous = dots().count() > 1;
        for last in dots().filter(|_| is_ambiguous) {
            let (table, column) = (&entry[..last], &entry[last + 1..]);
            // As the start of a name with a dot, `*.users` would be no pattern that anyone meant.
            if !entry.contains('*') || (table.contains('.') && !table.contains('*')) {
                readings.push(Self { entry, schema: "*", table, column });
            }
            for first in dots().filter(|first| *first < last) {
                let (schema, table) = (&entry[..first], &entry[first + 1..last]);
                readings.push(Self { entry, schema, table, column });
            }
        }
        readings
    }

    pub fn entries(connection: &'a Connection) -> impl Iterator<Item = &'a str> {
        let lists = connection.mask.iter().chain(&connection.stand_in).chain(&connection.lookup);
        let keyed = connection.open_keys.keys().map(|entry| split_by(entry).0);
        lists.chain(&connection.scrub).map(String::as_str).chain(keyed)
    }

    pub fn all(connection: &'a Connection) -> impl Iterator<Item = Self> {
        Self::entries(connection).flat_map(Self::readings)
    }

    /// The entries that name no column of the catalog, however they are read.
    pub fn unmatched(connection: &'a Connection, catalog: &Catalog) -> Vec<&'a str> {
        let holds = |entry: &str| ColumnPattern::readings(entry).iter().any(|it| it.holds(catalog));
        Self::entries(connection).filter(|entry| !holds(entry)).collect()
    }

    /// Whether the entry names no column, also if that closes nothing.
    pub fn is_lost(entry: &str, catalog: &Catalog) -> bool {
        let names = |pattern: &ColumnPattern, table: &Relation| {
            pattern.names_table(&table.schema, &table.name)
                && (table.fault.is_some()
                    || table.columns.iter().any(|it| pattern.names_column(&it.name)))
        };
        !ColumnPattern::readings(entry).iter().any(|it| catalog.all().any(|table| names(it, table)))
    }

    pub fn is_named(connection: &Connection, schema: &str, table: &str, column: &str) -> bool {
        ColumnPattern::all(connection).any(|it| it.names(schema, table, column))
    }

    pub fn is_clear(connection: &Connection, table: &Relation, column: &str) -> bool {
        let mut patterns = connection.clear.iter().flat_map(|entry| ColumnPattern::readings(entry));
        patterns.any(|it| it.names(&table.schema, &table.name, column))
    }

    /// Case never matters here: masking one column too many is the safe mistake.
    pub fn names_table(&self, schema: &str, table: &str) -> bool {
        matches(self.table, table) && matches(self.schema, schema)
    }

    pub fn names_table_anywhere(&self, table: &str) -> bool {
        matches(self.table, table)
    }

    pub fn names_column(&self, column: &str) -> bool {
        matches(self.column, column)
    }

    pub fn names(&self, schema: &str, table: &str, column: &str) -> bool {
        self.names_table(schema, table) && self.names_column(column)
    }

    /// Whether the entry names a column, given by its label, which has no schema if that is the default.
    pub fn covers(&self, column: ColumnPattern) -> bool {
        let schema = if column.schema == "*" { self.schema } else { column.schema };
        self.names(schema, column.table, column.column)
    }

    /// Whether the catalog has a column that the entry names.
    ///
    /// A namesake in another schema must not vouch for a column that the main table has lost.
    fn holds(&self, catalog: &Catalog) -> bool {
        let tables = || {
            catalog
                .all()
                .filter(|table| !table.system && self.names_table(&table.schema, &table.name))
        };
        let has_column = |table: &Relation| {
            // Nothing can be read from a broken one, so it exposes nothing either.
            (table.fault.is_some() && !self.table.contains('*'))
                || table.columns.iter().any(|column| self.names_column(&column.name))
                || catalog.baseline.has_dropped(table, self)
        };
        let main = tables().find(|table| table.in_default_schema && !self.table.contains('*'));
        main.map_or_else(|| tables().any(has_column), has_column)
    }

    pub fn names_nothing(entry: &str, connection: &Connection) -> Error {
        Rule::Config.refuse(
            format!("`{entry}` in guard.toml names no existing column, so `{}` is closed", connection.name),
            "ask a person to correct the entry, or to run `leine init --update`; the column may have been renamed. \
             MySQL shows a column only to a login that has SELECT on it",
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
                .flat_map(|entry| ColumnPattern::readings(entry))
                .filter(applies)
                .collect::<Vec<_>>()
        });
    // What one child allows must not open its siblings through their parent.
    let line = catalog.with_ancestors(relation);
    let is_own = |pattern: &&ColumnPattern| {
        line.iter().any(|table| pattern.names_table(&table.schema, &table.name))
    };
    let partial = partial_entries(connection, &applies);
    let protect = |described: &Column| {
        let column = &*described.name;
        let listed = |patterns: &[ColumnPattern]| {
            patterns.iter().any(|pattern| pattern.names_column(column))
        };
        let masked_by_name =
            mask.iter().any(|pattern| pattern.names_column(column) && !pattern.entry.contains('*'));
        let mut openings =
            partial.iter().filter(|(pattern, _)| pattern.names_column(column)).map(|it| &it.1);
        let (cover, open) = match (listed(&stand_in), listed(&mask) || listed(&lookup)) {
            (true, _) if !masked_by_name => (Cover::StandIn, None),
            (false, false) => {
                let Some(first) = openings.next() else {
                    return by_default(described, &family, catalog, connection);
                };
                (
                    Cover::Masked,
                    Some(first).filter(|it| {
                        openings.all(|other| other == *it) && fits(it, described, relation)
                    }),
                )
            }
            _ => (Cover::Masked, None),
        };
        Some(Protection {
            cover,
            lookup: lookup.iter().filter(is_own).any(|pattern| pattern.names_column(column)),
            origin: format!("{}.{column}", relation.label()).into(),
            open: open.cloned(),
            is_new: false,
        })
    };
    let mut columns: Vec<_> = relation.columns.iter().map(protect).collect();
    // Which rows are open would tell their keys.
    let keys: Vec<_> = relation
        .columns
        .iter()
        .zip(&columns)
        .filter(|it| it.1.is_some())
        .map(|it| &it.0.name)
        .collect();
    for protection in columns.iter_mut().flatten() {
        protection
            .open
            .take_if(|open| matches!(&**open, Open::Rows { by, .. } if keys.contains(&by)));
    }
    columns
}

/// The entries of `scrub` and `open_keys` that apply.
fn partial_entries<'a>(
    connection: &'a Connection,
    applies: &dyn Fn(&ColumnPattern) -> bool,
) -> Vec<(ColumnPattern<'a>, Arc<Open>)> {
    let scrubbed = connection.scrub.iter().map(|entry| (&**entry, None));
    let keyed = connection
        .open_keys
        .iter()
        .map(|(entry, keys)| (split_by(entry).0, Some((split_by(entry).1, keys))));
    let mut found = Vec::new();
    for (entry, keys) in scrubbed.chain(keyed) {
        let open = || match keys {
            None => Open::Text,
            Some((None, keys)) => Open::Keys(keys.iter().cloned().collect()),
            Some((Some(by), keys)) => {
                Open::Rows { by: by.into(), keys: keys.iter().cloned().collect() }
            }
        };
        found.extend(
            ColumnPattern::readings(entry)
                .into_iter()
                .filter(applies)
                .map(|it| (it, open().into())),
        );
    }
    found
}

/// Where it does not, the column is masked as a whole.
fn fits(open: &Open, column: &Column, relation: &Relation) -> bool {
    let family = column.value_type.family;
    match open {
        Open::Rows { by, keys } => {
            // Beside a number, a text could count as 0.
            let takes_keys = |it: &Column| {
                it.value_type.family != Family::Integer
                    || keys.iter().all(|key| key.parse::<i64>().is_ok())
            };
            ([Family::Text, Family::Mixed].contains(&family)
                || column.type_name.starts_with("json"))
                && relation
                    .columns
                    .iter()
                    .any(|it| it.name == *by && it.generated.is_none() && takes_keys(it))
        }
        Open::Text | Open::Keys(_) => {
            [Family::Text, Family::Caseless, Family::Mixed, Family::Other].contains(&family)
        }
    }
}

/// Whether `text`, a column's name or an expression from the catalog, involves `column`.
pub fn mentions(text: &str, column: &str, dialect: Dialect) -> bool {
    let column = fold(column, dialect);
    fold(text, dialect) == column
        || lex_own(text, dialect).map_or_else(
            |_| text.to_lowercase().contains(&column.to_lowercase()),
            |tokens| {
                let takes_row = |run: &[Token]| run[0].is(".") && run[1].is("*");
                tokens.iter().any(|token| token.is_name() && token.name == column)
                    || (dialect.rules().names.rows_are_values && tokens.windows(2).any(takes_row))
            },
        )
}
