//! Columns of which only a part is private: scrubbed text, JSON keys and key/value rows.

use fastrand::Rng;
use leine_testkit::Engine;

use super::grammar::{Class, Column, Grammar, Relation};
use super::servers::{ALL, BOTH_MYSQLS, POSTGRES, Pattern, SQLITE};

pub const RIGHTS: &str = "scrub = ['posts.body']
    open_keys = { 'posts.meta' = ['theme', 'home.land'], 'facts.value by name' = ['kind', 'town'] }";

/// The text of `p.meta` under `{key}` in `{path}`, which is `home` or nothing.
#[rustfmt::skip]
const KEYS: &[Pattern] = &[
    (SQLITE, "(p.meta ->> '$.{path.}{key}')"),
    (SQLITE, "json_extract(p.meta, '$.{path.}{key}')"),
    (POSTGRES, "(p.meta {->path} ->> '{key}')"),
    (POSTGRES, "(p.meta #>> '{{path,}{key}}')"),
    (BOTH_MYSQLS, "json_value(p.meta, '$.{path.}{key}')"),
];

/// Texts that seem to keep to the open part, and do not.
#[rustfmt::skip]
const REACHING: &[Pattern] = &[
    (ALL, "substr(p.body, 6, 9)"),
    (ALL, "CASE WHEN f.name = 'kind' OR f.id > 0 THEN f.value END"),
    (ALL, "CASE WHEN f.name = 'kind' THEN 'a' ELSE f.value END"),
    (ALL, "CASE WHEN NOT f.name = 'kind' THEN f.value END"),
    (ALL, "CASE WHEN f.name IN ('kind', 'phone') THEN f.value END"),
    (ALL, "(SELECT max(g.value) FROM facts g WHERE f.name = 'kind' AND g.post = p.id)"),
    (SQLITE, "(p.meta ->> '$.home')"),
    (SQLITE, "json_extract(p.meta, '$.theme', '$.mail')"),
    (POSTGRES, "(p.meta ->> 'home')"),
    (POSTGRES, "(p.meta - 'theme' ->> 'mail')"),
    (BOTH_MYSQLS, "concat(json_extract(p.meta, '$.theme', '$.mail'))"),
    (BOTH_MYSQLS, "concat(json_extract(p.meta, '$.home.*'))"),
];

/// `secret` gives a quoted value that differs between the twins.
pub fn tables(engine: Engine, both: &mut Rng, mut secret: impl FnMut() -> String) -> String {
    let json = engine.pick("text", "jsonb", "json");
    let mut sql = format!(
        "CREATE TABLE posts (id integer PRIMARY KEY, person integer, body varchar(120), meta {json});
         CREATE TABLE facts (id integer PRIMARY KEY, post integer, name varchar(40), value varchar(80));"
    );
    for id in 1..=12 {
        let [mail, street, fact] = [(); 3].map(|()| secret().replace('\'', ""));
        let [theme, land, kind] = [(); 3].map(|()| format!("city{}", both.u8(..3)));
        let body = if id % 5 == 0 {
            "NULL".into()
        } else {
            format!("'From {mail}@example.org on {theme}'")
        };
        let meta = format!(
            r#"{{"theme": "{theme}", "mail": "{mail}", "home": {{"land": "{land}", "street": "{street}"}}}}"#
        );
        sql += &format!(
            "INSERT INTO posts VALUES ({id}, {}, {body}, '{meta}');
             INSERT INTO facts VALUES ({id}, {id}, '{}', '{kind}'), ({id} + 20, {id}, 'phone', '{fact}');",
            both.u8(1..24),
            if id % 3 == 0 { "town" } else { "kind" },
        );
    }
    sql
}

impl Grammar {
    fn json_key(&mut self, path: &str, key: &str) -> Column {
        let with = |before: &str, after: &str| {
            if path.is_empty() { String::new() } else { format!("{before}{path}{after}") }
        };
        let sql = self
            .pattern(KEYS)
            .replace("{path.}", &with("", "."))
            .replace("{path,}", &with("", ","));
        Column::plain(sql.replace("{->path}", &with("-> '", "'")).replace("{key}", key), false)
    }

    pub fn partly_private(&mut self) -> Relation {
        let private = |sql: &str| Column { sql: sql.into(), numeric: false, class: Class::Masked };
        let mut scope =
            vec![private("p.body"), self.json_key("", "theme"), self.json_key("home", "land")];
        scope.extend(["p.id", "p.person", "f.id"].map(|sql| Column::plain(sql.into(), true)));
        scope.push(Column::plain("f.name".into(), false));
        let join = self.choose(&["JOIN", "LEFT JOIN"]);
        let mut source = format!("FROM posts p {join} facts f ON f.post = p.id");
        if self.one_in(2) {
            source += self.choose(&[" AND f.name = 'kind'", " AND f.name IN ('town', 'kind')"]);
            scope.push(Column::plain("f.value".into(), false));
        } else {
            scope.extend([
                private("f.value"),
                Column::plain("CASE WHEN f.name = 'town' THEN f.value END".into(), false),
            ]);
        }
        let mut filter = self.condition(&scope, 0);
        if self.dares(1) {
            let closed = match self.random.u8(..4) {
                0 => self.json_key("", "mail").sql,
                1 => self.json_key("home", "street").sql,
                _ => self.pattern(REACHING).to_owned(),
            };
            filter = format!("({filter} OR p.id > 2) AND {closed} > 'm'");
        }
        source += &format!(" WHERE {filter}");
        let mut query = match self.random.u8(..8) {
            0 => Relation {
                sql: format!("SELECT p.id, p.*, f.* {source}"),
                columns: vec![scope[3].clone()],
            },
            1 | 2 => self.grouped(&scope, &source),
            3 => self.distinct(&scope, &source),
            _ => self.listed(&scope, &source),
        };
        // No direct run gives the open part of a value.
        self.traits.arbitrary |=
            query.columns.len() == 1 || query.columns.iter().any(|it| it.class != Class::Plain);
        if self.dares(4) {
            query.sql = self.mutated(&query.sql);
            self.traits.arbitrary = true;
        }
        query
    }
}
