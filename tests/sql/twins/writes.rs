//! Proposals. Their reading parts can give a masked value away like any query.

use leine_testkit::Engine;

use super::grammar::Grammar;
use super::servers::{ALL, BOTH_MYSQLS, MARIADB, MYSQL, POSTGRES, Pattern, SQLITE_POSTGRES};

/// `{filter}`, `{text}` and `{number}` are computed on the row of `{table}`, and `{constant}` on
/// none. `{label}`, `{amount}` and `{secret}` are columns of that table.
#[rustfmt::skip]
const WRITES: &[Pattern] = &[
    (ALL, "DELETE FROM {table} WHERE {filter}"),
    (ALL, "UPDATE {table} SET {label} = {text} WHERE {filter}"),
    (ALL, "UPDATE {table} SET {amount} = 100 * {number} WHERE {filter}"),
    (ALL, "UPDATE {table} SET {secret} = '12' WHERE {filter}"),
    (ALL, "UPDATE {table} SET {amount} = {number} WHERE id < 4; DELETE FROM {table} WHERE {filter}"),
    (ALL, "INSERT INTO notes SELECT id + 50, {number}, {text} FROM {table} WHERE {filter}"),
    (ALL, "INSERT INTO drafts VALUES (50, 'a'), (51 + {constant}, (SELECT {text} FROM {table} WHERE id = 3))"),
    (ALL, "UPDATE notes SET email = (SELECT {text} FROM {table} WHERE {table}.id = notes.person)"),
    (SQLITE_POSTGRES, "INSERT INTO {table} (id, {label}) VALUES (3, 'a') ON CONFLICT (id) DO UPDATE SET {amount} = {number}"),
    (SQLITE_POSTGRES, "INSERT INTO {table} (id, {label}) VALUES (2, 'a'), (3, 'b') ON CONFLICT (id) DO UPDATE SET {label} = excluded.{label} WHERE {filter}"),
    (SQLITE_POSTGRES, "UPDATE {table} SET ({label}, {amount}) = (SELECT {text}, {number}) WHERE id < 9"),
    (SQLITE_POSTGRES, "UPDATE notes SET email = {text} FROM {table} WHERE {table}.id = notes.person AND {filter}"),
    (SQLITE_POSTGRES, "UPDATE {table} SET {amount} = {number} FROM notes n WHERE n.id = {table}.id AND {filter}"),
    (SQLITE_POSTGRES, "WITH w AS (SELECT id FROM {table} WHERE {filter}) DELETE FROM notes WHERE person IN (SELECT id FROM w)"),
    (POSTGRES, "DELETE FROM notes USING {table} WHERE {table}.id = notes.person AND {filter}"),
    (POSTGRES, "DELETE FROM {table} USING notes n WHERE {table}.id = n.person AND {filter}"),
    (SQLITE_POSTGRES, "UPDATE {table} SET {amount} = 1 WHERE id < 5 RETURNING *, {number}"),
    (SQLITE_POSTGRES, "DELETE FROM {table} WHERE id < 5 RETURNING {secret}, {text}"),
    (MARIADB, "DELETE FROM {table} WHERE id < 5 RETURNING {secret}, {label}"),
    (BOTH_MYSQLS, "INSERT INTO {table} (id, {label}) VALUES (3, 'a') ON DUPLICATE KEY UPDATE {amount} = {number}"),
    (BOTH_MYSQLS, "INSERT INTO notes SELECT id, 1, 'a' FROM {table} WHERE id < 5 ON DUPLICATE KEY UPDATE notes.email = {text}"),
    (MYSQL, "INSERT INTO {table} (id, {label}) VALUES (3, 'a') AS fresh ON DUPLICATE KEY UPDATE {label} = concat(fresh.{label}, {text})"),
    (BOTH_MYSQLS, "INSERT INTO drafts SET id = 50 + {constant}, memo = 'a'"),
    (BOTH_MYSQLS, "UPDATE {table} SET {amount} = 1 ORDER BY 0 + {number}, id LIMIT 3"),
    (BOTH_MYSQLS, "DELETE FROM {table} ORDER BY 0 + {number}, id LIMIT 3"),
];

/// MySQL's changes through a join, which have no dry run.
const JOINING: &[&str] = &[
    "UPDATE notes JOIN {table} ON {table}.id = notes.person SET notes.email = {text} WHERE {filter}",
    "DELETE FROM notes USING notes, {table} WHERE {table}.id = notes.person AND {filter}",
];

impl Grammar {
    pub fn write(&mut self) -> String {
        let table = self.choose(&["people", "visits"]);
        let [label, amount, secret] = match table {
            "people" => ["name", "age", "pin"],
            _ => ["place", "cost", "card"],
        };
        self.taken.extend([table, "notes"]);
        self.traits.joins_in_a_write = self.engine == Engine::MariaDb && self.one_in(12);
        let pattern =
            if self.traits.joins_in_a_write { self.choose(JOINING) } else { self.pattern(WRITES) };
        let mut sql = pattern.to_owned();
        let scope = self.columns_of(table, table);
        // Only what the statement uses is generated, since a misuse anywhere excuses its refusal.
        for gap in ["{filter}", "{text}", "{number}", "{constant}"] {
            if sql.contains(gap) {
                let part = match gap {
                    "{filter}" => self.condition(&scope, 1),
                    "{constant}" => self.constant(),
                    "{number}" if self.hostile && self.one_in(4) => self.folded_number(&scope),
                    _ => self.value(&scope, gap == "{number}"),
                };
                sql = sql.replace(gap, &part);
            }
        }
        let sql = sql
            .replace("{table}", table)
            .replace("{label}", label)
            .replace("{amount}", amount)
            .replace("{secret}", secret);
        if self.hostile && self.one_in(6) { self.mutated(&sql) } else { sql }
    }
}
