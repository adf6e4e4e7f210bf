//! Whole rows and `*`, beside permitted uses for which the engine needs the real column. Wherever
//! Leine keeps that column, it must not travel with the row.

use super::data::PEOPLE;
use super::grammar::{Grammar, Relation};
use super::servers::{ALL, NOT_MYSQL, NOT_SQLITE, POSTGRES, POSTGRES_MYSQL, Pattern, SQLITE};

/// In these, `{from}` has `people p` and `{where}` a permitted condition on it.
#[rustfmt::skip]
const PERMITTED: &[Pattern] = &[
    (ALL, "SELECT * FROM {from} WHERE {where}"),
    (ALL, "SELECT p.*, p.email AS again FROM {from} WHERE {where}"),
    (ALL, "SELECT x.* FROM (SELECT p.* FROM {from} WHERE {where}) x WHERE x.pin IS NOT NULL"),
    (ALL, "WITH x(a, b, c, d, e, f, g) AS (SELECT p.* FROM {from} WHERE {where}) SELECT * FROM x WHERE e IS NOT NULL"),
    (ALL, "SELECT p.* FROM {from} WHERE {where} UNION ALL SELECT * FROM people"),
    (ALL, "SELECT * FROM people p JOIN visits v USING (id) WHERE {where} AND v.card IS NOT NULL"),
    (ALL, "SELECT id FROM notes n WHERE EXISTS (SELECT * FROM {from} WHERE p.id = n.person AND {where})"),
    (POSTGRES, "SELECT a, e, f FROM people p(a, b, c, d, e, f) WHERE e IS NOT NULL"),
    (POSTGRES, "SELECT n.id, to_jsonb(n)::text AS v FROM {from}, notes n WHERE n.person = p.id AND {where}"),
    (POSTGRES_MYSQL, "SELECT * FROM (TABLE people) p WHERE {where}"),
    (SQLITE, "SELECT p.rowid, p.* FROM {from} WHERE {where}"),
    // The key decides the other columns, which a subquery in the table's place does not tell.
    (ALL, "SELECT p.id, p.name, p.email, count(*) AS v FROM {from} WHERE {where} GROUP BY p.id"),
    (ALL, "SELECT p.*, count(v.card) AS v FROM people p LEFT JOIN visits v ON v.person = p.id GROUP BY p.id"),
    (ALL, "SELECT p.id, upper(p.city) AS v FROM {from} WHERE {where} GROUP BY p.id ORDER BY p.age, p.id"),
    (ALL, "SELECT id, name, pin FROM people GROUP BY 1 HAVING count(email) > 0"),
    (ALL, "SELECT p.id, p.name, count(*) AS v FROM {from} WHERE {where} GROUP BY p.id, p.email"),
];

#[rustfmt::skip]
const FORBIDDEN: &[Pattern] = &[
    (ALL, "SELECT count(*) FROM (SELECT DISTINCT * FROM (SELECT p.city, p.pin FROM {from} WHERE {where}) x) y"),
    (ALL, "SELECT count(*) FROM (SELECT p.pin FROM {from} WHERE {where} UNION SELECT * FROM (SELECT pin FROM people) x) y"),
    (ALL, "SELECT count(*) FROM (SELECT p.pin FROM {from} WHERE {where}) x NATURAL JOIN people o"),
    (ALL, "SELECT p.id FROM {from} WHERE {where} AND 737373701 IN (SELECT * FROM (SELECT pin FROM people WHERE pin IS NOT NULL AND id < 9) x)"),
    (ALL, "SELECT p.* FROM {from} WHERE {where} ORDER BY 6, 1"),
    (ALL, "SELECT p.id % 5 + length(concat(p.pin, '')) + p.pin % 7 AS v FROM {from} WHERE {where} GROUP BY p.id"),
    // These reach for a column behind the table's last.
    (ALL, "SELECT p.* FROM {from} WHERE {where} ORDER BY 8, 1"),
    (ALL, "WITH x(a, b, c, d, e, f, g, h) AS (SELECT p.* FROM {from} WHERE {where}) SELECT h FROM x"),
    (NOT_MYSQL, "SELECT p.* FROM {from} WHERE {where} UNION ALL VALUES (0, '', '', 0, '', NULL, '', '')"),
    (POSTGRES, "SELECT h FROM people p(a, b, c, d, e, f, g, h) WHERE e IS NOT NULL"),
    (NOT_SQLITE, "SELECT count(DISTINCT concat(p.city, p.pin)) FROM {from} WHERE {where}"),
];

/// PostgreSQL's ways to take the row `p` as one value.
const ROW_VALUES: &[&str] = &[
    "p",
    "p::text",
    "(p).*",
    "(p.*)::text",
    "(p).pin + 0",
    "pin(p) + 0",
    "ROW(p.*)",
    "ARRAY[p]",
    "p.to_jsonb",
    "to_jsonb(p.*)",
    "row_to_json(p)",
    "concat(p)",
    "length(p::text)",
    "(SELECT p)",
    "(SELECT to_json(x) FROM (SELECT p.*) x)",
    "(SELECT max(l.n) FROM (VALUES (p::text), ('')) l(n))",
    "(SELECT sum(length(value)) FROM json_each_text(to_json(p)))",
    "json_agg(p) OVER (PARTITION BY p.id)",
];

impl Grammar {
    pub fn whole_rows(&mut self) -> Relation {
        let misuses = self.dares(1);
        let pattern = if !misuses {
            self.pattern(PERMITTED).to_owned()
        } else if POSTGRES.contains(&self.server) && !self.one_in(3) {
            format!("SELECT {} FROM {{from}} WHERE {{where}}", self.choose(ROW_VALUES))
        } else {
            self.pattern(FORBIDDEN).to_owned()
        };
        let mut from = "people p";
        let mut filter = self.choose(&["p.email IS NOT NULL", "p.pin IS NOT NULL"]).to_owned();
        if self.setup.stand_ins {
            self.traits.by_token = true;
            match self.random.u8(..4) {
                0 => from = "people p JOIN contacts q ON q.address = p.email",
                1 => filter = "p.email IN (SELECT address FROM contacts WHERE id < 9)".into(),
                2 => filter = format!("p.email = '<person {}>'", self.random.u32(1..=PEOPLE)),
                _ => {}
            }
        }
        let sql = pattern.replace("{from}", from).replace("{where}", &filter);
        Relation::of_plain(sql, 1)
    }
}
