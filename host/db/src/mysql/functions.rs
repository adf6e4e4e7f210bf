//! Stored and loadable functions. Every other name is the server's own.

use std::collections::BTreeSet;

use leine_policy::sql::{Function, Origin};

use super::MySql;
use super::catalog::names_sql;
use super::errors::{Failure, UNKNOWN_COLUMN};
use super::value::quote;

/// A keyword, or a function of the server's that takes no named argument.
const BUILT_IN: &[u16] = &[1064, 1582, 1583, 4161];
/// The server looked for a stored function.
const NOT_LOADED: &[u16] = &[1046, 1305, 1584, 1630];
/// MariaDB reads these as constructors of types, before it looks for a loadable function.
const CONSTRUCTORS: &[&str] = &[
    "geometrycollection",
    "linestring",
    "multilinestring",
    "multipoint",
    "multipolygon",
    "point",
    "polygon",
];

impl MySql {
    /// A loadable function has no schema.
    pub(super) async fn load_functions(
        &mut self,
        names: &BTreeSet<String>,
    ) -> Result<Vec<Function>, Failure> {
        let function = |schema: String, name: String, visible| Function {
            schema,
            name,
            visible,
            origin: Origin::User,
            ..Function::default()
        };
        let mut found = Vec::new();
        for name in names {
            if self.is_loadable(name).await? {
                found.push(function(String::new(), name.clone(), true));
            }
        }
        // A stored function can take a built-in one's name only when it is qualified, which then fails.
        let unknown: Vec<_> = names.iter().filter(|name| !self.built_in.contains(*name)).collect();
        if unknown.is_empty() {
            return Ok(found);
        }
        let stored = format!(
            "SELECT routine_schema, routine_name FROM information_schema.routines \
             WHERE routine_type = 'FUNCTION' AND routine_name IN ({})",
            names_sql(unknown)
        );
        for row in self.link.rows(&stored).await? {
            let (schema, name) = (row[0].text(), row[1].text().to_lowercase());
            if names.contains(&name) {
                let visible = schema == self.database;
                found.push(function(schema, name, visible));
            }
        }
        Ok(found)
    }

    /// Whether [`Self::is_loadable`] has found it to be the server's own.
    pub(super) fn is_built_in(&self, name: &str) -> bool {
        self.built_in.contains(name) || CONSTRUCTORS.contains(&name)
    }

    /// Their list takes a privilege to read. But only they accept a named argument, which any login can try.
    pub(super) async fn is_loadable(&mut self, name: &str) -> Result<bool, Failure> {
        if self.is_built_in(name) {
            return Ok(false);
        }
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        let written = if is_plain { name.to_owned() } else { quote(name) };
        let tried = self.link.compile(&format!("SELECT {written}(leine_none AS leine_name)")).await;
        let Err(failure) = tried else { return Ok(true) };
        match failure.number() {
            Some(number) if BUILT_IN.contains(&number) => {
                self.built_in.extend(is_plain.then_some(written));
                Ok(false)
            }
            Some(number) if NOT_LOADED.contains(&number) => Ok(false),
            Some(UNKNOWN_COLUMN) => Ok(true),
            _ => Err(failure),
        }
    }
}
