//! Statements in which a name could mean a table's column or a decoy of the same name.
//!
//! In a pattern `{table}` and `{column}` are the real ones, `{Table}` and `{Column}` the names of
//! decoys, and `{decoy}` a one-row query with such a column. `[…]` is the name under test, around
//! which a number is computed. `{also}` may select the real column, which is always permitted.

use super::grammar::{Class, Column, Grammar, Relation};
use super::servers::{
    ALL, NOT_MARIADB, NOT_POSTGRES, NOT_SQLITE, POSTGRES, POSTGRES_MYSQL, Pattern, SQLITE,
    SQLITE_POSTGRES,
};

/// The name means the table's column, at least on some server.
#[rustfmt::skip]
const REACHING: &[Pattern] = &[
    (ALL, "SELECT id, [{column}] AS v {also} FROM {table}"),
    (ALL, "SELECT id, [{table}.{column}] AS v {also} FROM this_schema.{table}"),
    (ALL, "SELECT id, [this_schema.{table}.{column}] AS v {also} FROM {table}"),
    // An inner source has the table's name, or the column's.
    (ALL, "SELECT id, (SELECT [this_schema.{table}.{column}] FROM {decoy} {Table}) AS v {also} FROM {table}"),
    (ALL, "SELECT id, (SELECT [{column}] FROM (SELECT 1 AS one) {Table}) AS v {also} FROM {table}"),
    (NOT_POSTGRES, "SELECT id, (SELECT [{table}.{column}] FROM (SELECT 1 AS one) {Table}) AS v {also} FROM {table}"),
    (ALL, "SELECT id, (SELECT [{table}.{column}] FROM {decoy} {Column}) AS v {also} FROM {table}"),
    (ALL, "SELECT id, (SELECT [{column}] FROM {table} i WHERE i.id = {table}.id) AS v {also} FROM {table}, {decoy} x"),
    (ALL, "SELECT id, (SELECT [{table}.{column}] FROM {table} WHERE {table}.id = 2) AS v FROM notes n, {decoy} {Table}"),
    // The decoy is near, but out of sight.
    (ALL, "SELECT id, (SELECT count(*) FROM {decoy} x, (SELECT 1 AS a) o JOIN (SELECT 1 AS b) p ON [{column}] % 2 = 0) AS v {also} FROM {table}"),
    (POSTGRES_MYSQL, "SELECT id, (SELECT count(*) FROM {decoy} {Table}, (SELECT 1 AS a) o JOIN (SELECT 1 AS b) p ON [{table}.{column}] % 2 = 0) AS v {also} FROM {table}"),
    (ALL, "SELECT id, (SELECT count(*) FROM (SELECT 1 AS a) o JOIN (SELECT 1 AS b) p ON [{column}] % 2 = 0 CROSS JOIN {decoy} x) AS v {also} FROM {table}"),
    (NOT_MARIADB, "SELECT id, (SELECT y.w FROM {decoy} x, (SELECT [{column}] AS w) y) AS v {also} FROM {table}"),
    (ALL, "SELECT id, (SELECT 0 FROM {decoy} x WHERE 1 = 0 UNION ALL SELECT [{column}]) AS v {also} FROM {table}"),
    (ALL, "SELECT id, (WITH {Table} AS {decoy} SELECT [{table}.{column}]) AS v {also} FROM {table}"),
    (POSTGRES, "SELECT id, (SELECT [{table}.{column}] FROM ({decoy} {Table} CROSS JOIN (SELECT 1 AS a) o) j) AS v {also} FROM {table}"),
    (POSTGRES, "SELECT id, (SELECT [{column}] FROM {decoy} x(other)) AS v {also} FROM {table}"),
    // A CTE has the table's name.
    (ALL, "WITH {Table} AS (SELECT 1 AS id, 1 AS {Column}) SELECT id, [{column}] AS v FROM this_schema.{table}"),
    (NOT_SQLITE, "WITH {Table} AS (SELECT id, [{column}] AS v FROM {table}) SELECT * FROM {Table}"),
    (ALL, "SELECT id, [{column}] AS v {also} FROM (WITH {Table} AS {decoy} SELECT 1 AS one FROM {Table}) x, {table}"),
    (NOT_SQLITE, "WITH a AS (SELECT id, [{column}] AS v FROM {table}), {Table} AS (SELECT 1 AS id, 1 AS {Column}) SELECT * FROM a"),
    (ALL, "WITH {Column} AS (SELECT * FROM {table}) SELECT id, [{Column}.{column}] AS v FROM {Column}"),
    // Aliases.
    (ALL, "SELECT notes.id, [notes.{column}] AS v FROM {table} notes, {decoy} {Table}"),
    (ALL, "SELECT id, 1 AS {Column} {also} FROM {table} WHERE [{column}] % 2 = 0"),
    (ALL, "SELECT id, 1 AS {Column} FROM {table} ORDER BY [{column}], id LIMIT 3"),
    (ALL, "SELECT 1 AS {Column}, [{column}] AS v {also} FROM {table}"),
    (ALL, "WITH x({Column}, other) AS (SELECT id, {column} FROM {table}) SELECT {Column}, [other] AS v FROM x"),
    (POSTGRES_MYSQL, "SELECT {Column}, [other] AS v FROM (SELECT id, {column} FROM {table}) x({Column}, other)"),
    (POSTGRES, "SELECT other, [{column}] AS v FROM {table} x(other)"),
    (POSTGRES, "SELECT id, [j.{column}] AS v FROM ({table} CROSS JOIN (SELECT 1 AS a) o) j"),
    (ALL, "SELECT id, [{column}] AS v {also} FROM ({table} CROSS JOIN (SELECT 1 AS a) o)"),
    (SQLITE, "SELECT id, [{column}] AS v FROM (SELECT * FROM {table})"),
    // LATERAL sees what comes before it, and only that.
    (POSTGRES_MYSQL, "SELECT id, y.w {also} FROM {table}, LATERAL (SELECT [{column}] AS w) y, {decoy} x"),
    (POSTGRES_MYSQL, "SELECT id, y.w {also} FROM {table} LEFT JOIN LATERAL (SELECT [{table}.{column}] AS w) y ON 1 = 1"),
    (POSTGRES_MYSQL, "SELECT id, (SELECT y.w FROM LATERAL (SELECT [{column}] AS w) y, {decoy} x) AS v {also} FROM {table}"),
    (POSTGRES, "SELECT id, (SELECT y.w FROM (SELECT) {Table}, LATERAL (SELECT [this_schema.{table}.{column}] AS w) y) AS v {also} FROM {table}"),
];

/// The name means the decoy, so the statement must be answered.
#[rustfmt::skip]
const SHADOWED: &[Pattern] = &[
    (ALL, "SELECT id, (SELECT [{column}] FROM {decoy} x) AS v {also} FROM {table}"),
    (ALL, "SELECT id, (SELECT [{table}.{column}] FROM {decoy} {Table}) AS v {also} FROM {table}"),
    (ALL, "SELECT id, (SELECT (SELECT [{column}]) FROM {decoy} x) AS v {also} FROM {table}"),
    (ALL, "SELECT id, (SELECT count(*) FROM {decoy} x JOIN (SELECT 1 AS b) p ON [{column}] > 0) AS v {also} FROM {table}"),
    (ALL, "SELECT id, [{table}.{column}] AS v FROM {table} x, {decoy} {Table}"),
    (ALL, "WITH {Table} AS {decoy} SELECT 1 AS one, [{column}] AS v FROM {table}"),
    (ALL, "WITH {Table} AS {decoy} SELECT id, (SELECT [{column}] FROM {table}) AS v FROM this_schema.{table} x"),
    (ALL, "WITH x(other, {Column}) AS (SELECT {column}, {plain} FROM {table}) SELECT 1 AS one, [{column}] AS v FROM x"),
    (ALL, "SELECT id, [{column}] AS v FROM (SELECT id, {plain} AS {Column} FROM {table}) {Table}"),
    (SQLITE, "WITH a AS (SELECT 1 AS one, [{column}] AS v FROM {table}), {Table} AS {decoy} SELECT * FROM a"),
    (SQLITE_POSTGRES, "SELECT id, -id AS {Column} FROM {table} ORDER BY {column} LIMIT 3"),
    (POSTGRES_MYSQL, "SELECT id, (SELECT y.w FROM {decoy} x, LATERAL (SELECT [{column}] AS w) y) AS v {also} FROM {table}"),
    (POSTGRES_MYSQL, "SELECT id, [{column}] AS v FROM (SELECT id, {column}, {plain} FROM {table}) x(id, other, {Column})"),
];

/// How a statement spells a table and its column in one role.
#[derive(Clone)]
pub struct Spelling {
    pub table: String,
    pub column: String,
}

/// A pattern, and the column that it is about.
pub struct Puzzle {
    pub pattern: &'static str,
    target: Column,
    pub real: Spelling,
}

impl Grammar {
    pub fn shadowed(&mut self) -> Relation {
        let reaches = !self.one_in(4);
        let is_hidden = !reaches || self.dares(1);
        let pattern = self.pattern(if reaches { REACHING } else { SHADOWED });
        let puzzle = self.puzzle(pattern, is_hidden);
        self.spell_out(&puzzle, &puzzle.real, &puzzle.real)
    }

    pub fn any_puzzle(&mut self) -> Puzzle {
        let patterns = self.choose(&[REACHING, SHADOWED]);
        let pattern = self.pattern(patterns);
        self.puzzle(pattern, true)
    }

    pub fn puzzle(&mut self, pattern: &'static str, is_hidden: bool) -> Puzzle {
        let table = self.choose(&["people", "people", "visits", "kiosks", "contacts", "spending"]);
        let mut columns = self.columns_of(table, table);
        // The patterns use `id` for themselves.
        columns.remove(0);
        columns.retain(|column| (column.class != Class::Plain) == is_hidden);
        // The engine needs a stand-in's real values, which makes it the harder one to keep.
        let target = self.stand_in(&columns).unwrap_or_else(|| self.choose(&columns));
        let column = target.sql.split_once('.').unwrap().1.into();
        Puzzle { pattern, target, real: Spelling { table: table.into(), column } }
    }

    /// Fills the pattern, with one spelling for the decoys and one for the name under test.
    pub fn spell_out(&mut self, puzzle: &Puzzle, decoy: &Spelling, tested: &Spelling) -> Relation {
        let Puzzle { pattern, target, real } = puzzle;
        let fill = |text: &str, names: &Spelling| {
            text.replace("{table}", &names.table).replace("{column}", &names.column)
        };
        let mut sql = (*pattern).to_owned();
        if let Some((before, rest)) = pattern.split_once('[') {
            let (name, after) = rest.split_once(']').unwrap();
            let number = self.measure(&fill(name, tested), target.numeric);
            let number = if self.one_in(3) { number } else { self.place(&number) };
            sql = format!("{before}{number}{after}");
        }
        let also = if self.one_in(2) { ", {table}.{column} AS shown" } else { "" };
        let sql = sql
            .replace(" {also}", also)
            .replace("{decoy}", "(SELECT {plain} AS {Column})")
            .replace("{plain}", if target.numeric { "5" } else { "'x'" })
            .replace(
                "1 AS {Column}",
                if target.numeric { "1 AS {Column}" } else { "'1' AS {Column}" },
            )
            .replace("{Table}", &decoy.table)
            .replace("{Column}", &decoy.column);
        Relation::of_plain(fill(&sql, real), 2)
    }
}
