//! The text that the host puts in place of protected columns.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::syntax::{Script, Span};
use crate::config::Dialect;
use crate::stand_in::{DIGITS, token};

pub const MASKED: &str = "[masked]";

/// A statement as it runs, and as the engine's own check sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sql {
    pub text: String,
    /// Without the host's splices, so any protected column left in it is one that analysis missed.
    pub probe: String,
    /// With real values where `text` has placeholders and tokens, for an export.
    pub(super) unmasked: String,
}

impl Sql {
    pub(super) fn same(text: String) -> Self {
        Self { probe: text.clone(), unmasked: text.clone(), text }
    }

    pub(super) fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.probe.push_str(text);
        self.unmasked.push_str(text);
    }

    pub(super) fn append(&mut self, other: &Sql) {
        self.text.push_str(&other.text);
        self.probe.push_str(&other.probe);
        self.unmasked.push_str(&other.unmasked);
    }
}

/// The key behind a connection's tokens, and the values of those that the SQL holds.
#[derive(Clone, Default)]
pub struct StandIns {
    key: String,
    pub(super) values: BTreeMap<String, String>,
    carries_values: bool,
}

impl StandIns {
    pub fn new(key: &[u8; 32], values: BTreeMap<String, String>) -> Self {
        Self { key: hex::encode(key), values, carries_values: false }
    }

    /// For a run whose result the agent never sees: each token is followed by its value.
    pub fn carrying_values(&self) -> Self {
        Self { carries_values: true, ..self.clone() }
    }

    /// An expression for the token of `value`. Grouping and sorting then follow the token.
    pub(super) fn wrap(&self, value: &str, dialect: Dialect) -> String {
        let key = &self.key;
        let (text, hash) = match dialect {
            Dialect::Postgres => {
                let text = format!("({value})::text");
                let hash =
                    format!("pg_catalog.sha256(pg_catalog.convert_to('{key}' || {text}, 'UTF8'))");
                (text, format!("pg_catalog.left(pg_catalog.encode({hash}, 'hex'), {DIGITS})"))
            }
            Dialect::Sqlite => {
                (value.to_owned(), format!("substr(leine_sha256('{key}' || {value}), 1, {DIGITS})"))
            }
            Dialect::MySql => {
                let text = format!("CONVERT({value} USING utf8mb4)");
                let hash = format!("LEFT(SHA2(CONCAT('{key}', {text}), 256), {DIGITS})");
                (text, hash)
            }
        };
        let parts = ["'[tok_'", &hash, "']'", &text];
        let parts = &parts[..if self.carries_values { 4 } else { 3 }];
        match dialect {
            Dialect::MySql => format!("CONCAT({})", parts.join(", ")),
            Dialect::Postgres | Dialect::Sqlite => format!("({})", parts.join(" || ")),
        }
    }

    /// The token that the database would make of `value`.
    pub fn token_of(&self, value: &str) -> String {
        token(
            &hex::encode(Sha256::new().chain_update(&self.key).chain_update(value).finalize())
                [..DIGITS],
        )
    }

    /// The token and the value in a cell that carries both. Without the key, none can be forged.
    pub fn unwrap<'c>(&self, cell: &'c str) -> Option<(&'c str, &'c str)> {
        let (token, value) = cell.split_at(cell.strip_prefix("[tok_")?.find(']')? + "[tok_]".len());
        (!self.key.is_empty() && self.token_of(value) == token).then_some((token, value))
    }

    /// Whether the SQL holds tokens, for which its spliced text holds real values.
    pub fn resolves_any(&self) -> bool {
        !self.values.is_empty()
    }

    /// Whether `text` quotes the expression that makes a token.
    pub fn shows_in(&self, text: &str) -> bool {
        (0..self.key.len()).step_by(8).any(|at| text.contains(&self.key[at..at + 8]))
    }
}

pub fn quote(name: &str, dialect: Dialect) -> String {
    // In SQLite a double-quoted name that matches nothing silently becomes a string.
    match dialect {
        Dialect::Postgres => format!("\"{}\"", name.replace('"', "\"\"")),
        Dialect::Sqlite | Dialect::MySql => format!("`{}`", name.replace('`', "``")),
    }
}

pub fn literal(value: &str, dialect: Dialect) -> String {
    let doubled = value.replace('\'', "''");
    match dialect {
        Dialect::MySql => format!("'{}'", doubled.replace('\\', "\\\\").replace('\0', "\\0")),
        Dialect::Postgres | Dialect::Sqlite => format!("'{doubled}'"),
    }
}

/// Stands for a protected column in a probe. PostgreSQL must not be able to fold it away.
pub(super) fn opaque(dialect: Dialect) -> &'static str {
    if dialect == Dialect::Postgres { "(pg_catalog.current_database()::text)" } else { "(NULL)" }
}

#[derive(Default)]
pub(super) struct Splices(BTreeMap<(usize, usize), Sql>);

impl Splices {
    /// An empty span inserts.
    pub fn replace(&mut self, span: Span, sql: Sql) {
        self.0.insert((span.start, span.end), sql);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn covers(&self, at: usize) -> bool {
        self.0.range(..=(at, usize::MAX)).next_back().is_some_and(|((_, end), _)| at < *end)
    }

    /// The source of `span` without comments and with the splices in place.
    pub fn render(&self, script: &Script, span: Span) -> Sql {
        let mut sql = Sql::default();
        let mut at = span.start;
        for (&(start, end), splice) in
            self.0.range((span.start, span.start + 1)..(span.end, span.end + 1))
        {
            sql.push(&script.source(at..start));
            if start > span.start {
                sql.push(" ");
            }
            sql.append(splice);
            sql.push(" ");
            at = end;
        }
        sql.push(&script.source(at..span.end));
        sql
    }
}
