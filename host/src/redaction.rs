//! Keeps the values that an agent compares with protected columns out of the ledger's clear text.
//!
//! A call is on record before the catalog is read, and a view may show a protected column under any
//! name. So the first record hides every value that could be one. The record of the call's outcome
//! gives the arguments again, with only those hidden that were.

use std::collections::HashMap;
use std::sync::Arc;

use leine_ledger::Ledger;
use leine_policy::Result;
use leine_policy::config::{Connection, Dialect};
use leine_policy::rights::Access;
use leine_policy::sql::{
    Catalog, ColumnPattern, Reach, Relation, Script, compared_literals, could_be, tables_by_tokens,
};
use parking_lot::Mutex;
use serde_json::{Map, Value};

use crate::entry::keyed;
use crate::link::Link;

/// Names come from the agent, so their number needs a bound.
const MOST_TABLES: usize = 20_000;
/// A shorter value would be found in any text by chance.
const SHORTEST_SOUGHT: usize = 4;
/// The arguments of the built-in database tools that are no SQL.
const PROSE: &[&str] = &["after", "connection", "dedupe_key", "reason", "search", "table"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    BeforeCall,
    AfterCall,
}

/// What earlier calls have shown of each table's protected columns, by the table's name in lower case.
#[derive(Default)]
pub struct ProtectedNames(Mutex<HashMap<String, Seen>>);

struct Seen {
    relations: Option<Arc<[Relation]>>,
    columns: Vec<String>,
}

impl ProtectedNames {
    pub fn note(&self, script: &Script, catalog: &Catalog, access: &Access) {
        if !protects_any(access.connection()) {
            return;
        }
        let mut known = self.0.lock();
        if known.len() > MOST_TABLES {
            known.clear();
        }
        for name in script.table_names() {
            let relations = catalog.relations.get(&*catalog.key(&name));
            let is_same = |seen: &Seen| {
                seen.relations.as_ref().map(Arc::as_ptr) == relations.map(Arc::as_ptr)
            };
            if known.get(&name.to_lowercase()).is_some_and(is_same) {
                continue;
            }
            let named: Vec<_> = relations.into_iter().flat_map(|all| all.iter()).collect();
            let Ok(reach) = Reach::new(catalog, access, named.clone()) else { continue };
            let columns = named.iter().flat_map(|relation| reach.possibly_protected(relation));
            let columns = columns.map(str::to_owned).collect();
            known.insert(name.to_lowercase(), Seen { relations: relations.cloned(), columns });
        }
    }

    /// The protected columns of `tables`, unless some could have others.
    fn of(
        &self,
        tables: &[String],
        connection: &Connection,
        moment: Moment,
    ) -> Option<Vec<String>> {
        let (known, mut columns) = (self.0.lock(), Vec::new());
        for table in tables {
            let is_listed = || {
                ColumnPattern::all(connection)
                    .any(|pattern| pattern.table.eq_ignore_ascii_case(table))
            };
            match known.get(&table.to_lowercase()) {
                Some(seen) => {
                    let mut relations = seen.relations.iter().flat_map(|all| all.iter());
                    // It may have been replaced since.
                    if moment == Moment::BeforeCall && relations.any(Relation::is_view) {
                        return None;
                    }
                    columns.extend(seen.columns.iter().cloned());
                }
                None if moment == Moment::AfterCall && is_listed() => {}
                None => return None,
            }
        }
        Some(columns)
    }
}

pub fn protects_any(connection: &Connection) -> bool {
    connection.database.is_some() && connection.protects_columns()
}

/// Replaces values by keyed hashes, and remembers them to find them in other texts too.
pub struct Redactor<'a> {
    /// None for a call that reached no connection.
    link: Option<&'a Link>,
    moment: Moment,
    key: [u8; 32],
    values: Vec<String>,
}

impl<'a> Redactor<'a> {
    pub async fn new(ledger: &Ledger, link: Option<&'a Link>, moment: Moment) -> Result<Self> {
        Ok(Self { link, moment, key: ledger.key("lookups").await?, values: Vec::new() })
    }

    pub fn has_found_any(&self) -> bool {
        !self.values.is_empty()
    }

    fn hash(&self, value: &str) -> String {
        format!("#{}", keyed(&self.key, value).unwrap_or_default())
    }

    /// `sql` with a hash in place of each value that it compares with a protected column.
    pub fn sql(&mut self, sql: &str) -> String {
        let dialect = self.link.and_then(|link| link.dialect().ok()).unwrap_or(Dialect::Postgres);
        let tables = match Script::parse(sql, dialect) {
            Ok(script) => script.table_names().collect(),
            Err(_) => tables_by_tokens(sql, dialect),
        };
        let known = self.link.and_then(|link| {
            let columns = link.protected_names.of(&tables, &link.connection, self.moment)?;
            let applies = |pattern: &ColumnPattern| {
                tables.iter().any(|table| pattern.names_table(pattern.schema, table))
            };
            Some((
                columns,
                ColumnPattern::all(&link.connection).filter(applies).collect::<Vec<_>>(),
            ))
        });
        let is_protected = known.map(|(columns, patterns)| {
            move |name: &str| {
                columns.iter().any(|column| could_be(column, name))
                    || patterns.iter().any(|pattern| pattern.names_column(name))
            }
        });
        let is_protected = is_protected.as_ref().map(|it| it as &dyn Fn(&str) -> bool);
        let literals = compared_literals(sql, dialect, is_protected).unwrap_or_else(|| {
            // Where its strings end is unknown, so all from the first is hidden.
            let start = sql.find(|c: char| "'\"$".contains(c) || c.is_ascii_digit());
            start.map(|start| (start..sql.len(), sql[start..].to_owned())).into_iter().collect()
        });
        let (mut shown, mut copied) = (String::new(), 0);
        self.values.extend(literals.iter().map(|(_, value)| value.clone()));
        for (bytes, value) in &literals {
            shown += &format!("{}'{}'", self.comments(&sql[copied..bytes.start]), self.hash(value));
            copied = bytes.end;
        }
        shown + &self.comments(&sql[copied..])
    }

    /// A comment may repeat a value.
    fn comments(&self, sql: &str) -> String {
        if ["--", "/*", "#"].iter().any(|start| sql.contains(start)) {
            self.prose(sql)
        } else {
            sql.to_owned()
        }
    }

    /// `text` without the values found so far, which a plugin may also have made from it.
    pub fn prose(&self, text: &str) -> String {
        let lower = text.trim().to_ascii_lowercase();
        let mut shown = text.to_owned();
        for value in &self.values {
            let sought = value.trim_matches(['%', ' ']).to_ascii_lowercase();
            if sought == lower || (lower.len() >= SHORTEST_SOUGHT && sought.contains(&lower)) {
                return self.hash(text);
            }
            if sought.len() >= SHORTEST_SOUGHT && lower.contains(&sought) {
                let found: Vec<_> =
                    shown.to_ascii_lowercase().match_indices(&sought).map(|(at, _)| at).collect();
                for at in found.into_iter().rev() {
                    shown.replace_range(at..at + sought.len(), &self.hash(value));
                }
            }
        }
        shown
    }

    /// A call's arguments as the ledger may keep them. `sent` is the SQL that its plugin has sent.
    pub fn arguments(
        &mut self,
        arguments: &Map<String, Value>,
        sent: &[String],
    ) -> Map<String, Value> {
        let is_built_in = self.link.is_none_or(|link| link.connection.plugin_sha256.is_none());
        let mut shown = arguments.clone();
        let mut statements = HashMap::new();
        for sql in sent {
            statements.insert(sql.clone(), self.sql(sql));
        }
        for (_, value) in
            shown.iter_mut().filter(|(name, _)| is_built_in && !PROSE.contains(&name.as_str()))
        {
            each_text(value, &mut |text| {
                statements.get(text).cloned().unwrap_or_else(|| self.sql(text))
            });
        }
        for (name, value) in shown.iter_mut().filter(|(name, _)| *name != "connection") {
            if is_built_in && !PROSE.contains(&name.as_str()) {
                continue;
            }
            each_text(value, &mut |text| match statements.get(text) {
                Some(sql) => sql.clone(),
                // What another plugin does with an argument is unknown until it has sent its SQL.
                None if !is_built_in && sent.is_empty() => self.hash(text),
                None => self.prose(text),
            });
        }
        shown
    }
}

/// Replaces each string and number in `value`, unless `change` leaves it as it is.
fn each_text(value: &mut Value, change: &mut dyn FnMut(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Number(number) => {
            let changed = change(&number.to_string());
            if changed != number.to_string() {
                *value = changed.into();
            }
        }
        Value::Array(values) => values.iter_mut().for_each(|value| each_text(value, change)),
        Value::Object(members) => members.values_mut().for_each(|value| each_text(value, change)),
        Value::Null | Value::Bool(_) => {}
    }
}
