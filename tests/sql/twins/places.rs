//! Every place where an expression may stand. In a pattern, `$` is a number that may be NULL.

use leine_testkit::Engine;

use super::grammar::{Class, Grammar, Relation};
use super::servers::{
    ALL, BOTH_MYSQLS, MYSQL, NOT_MARIADB, NOT_SQLITE, POSTGRES, POSTGRES_MYSQL, Pattern, SQLITE,
    SQLITE_POSTGRES,
};

/// Numbers that depend on `$`. They name no table, whose columns could capture a name in it.
#[rustfmt::skip]
const EXPRESSIONS: &[Pattern] = &[
    (ALL, "(SELECT $)"),
    (ALL, "CASE $ % 2 WHEN 0 THEN 1 ELSE 2 END"),
    (ALL, "CASE 0 WHEN $ % 2 THEN 1 ELSE 2 END"),
    (ALL, "CASE WHEN 0 IN (7, $ % 2) THEN 1 ELSE 2 END"),
    (ALL, "CASE WHEN 1 BETWEEN $ % 3 AND 5 THEN 1 ELSE 2 END"),
    (ALL, "CASE WHEN (1, $ % 2) = (1, 0) THEN 1 ELSE 2 END"),
    (SQLITE_POSTGRES, "(SELECT count(*) FROM (SELECT 0 AS n) l HAVING count(*) > $ % 2)"),
    (NOT_SQLITE, "length(substring('abcdefghij' FROM 1 FOR CAST($ % 9 AS INTEGER_TYPE)))"),
    (NOT_SQLITE, "position(concat($ % 9, '') IN '0123456789')"),
    (SQLITE_POSTGRES, "CASE WHEN $ % 2 IS DISTINCT FROM 0 THEN 1 ELSE 2 END"),
    (SQLITE_POSTGRES, "(VALUES ($))"),
    (SQLITE_POSTGRES, "(SELECT max(column1) FROM (VALUES (0), ($)) l)"),
    (SQLITE_POSTGRES, "CASE WHEN 0 IN (VALUES (7), ($ % 2)) THEN 1 ELSE 2 END"),
    (SQLITE_POSTGRES, "(SELECT count(*) FILTER (WHERE l.n < $ % 3) FROM (SELECT 0 AS n UNION ALL SELECT 1) l)"),
    (NOT_MARIADB, "(WITH l(n) AS (SELECT $) SELECT l.n FROM l)"),
    (NOT_MARIADB, "(WITH RECURSIVE l(n) AS (SELECT 0 UNION ALL SELECT l.n + 1 FROM l WHERE l.n < $ % 5) SELECT max(l.n) FROM l)"),
    (NOT_MARIADB, "(SELECT sum(l.n + $) OVER () FROM (SELECT 0 AS n) l)"),
    (SQLITE, "(SELECT l.value FROM json_each(json_array($)) l)"),
    (SQLITE, "(json_array(4, 5, 6) ->> ($ % 3))"),
    // Unless it is named outside `VALUES` too, MySQL may read the outer column before its row.
    (MYSQL, "(SELECT max(l.n) + 0 * coalesce($, 0) FROM (VALUES ROW($), ROW(0)) l(n))"),
    (BOTH_MYSQLS, "dayofmonth(DATE '2020-01-10' + INTERVAL ($ % 9) DAY)"),
    (POSTGRES, "(SELECT max(l.n) FROM (VALUES ($), (0)) l(n))"),
    (POSTGRES, "(SELECT count(*) FROM (SELECT FROM generate_series(1, 9) LIMIT abs($) % 9) l)"),
    (POSTGRES, "(SELECT count(*) FROM (SELECT FROM generate_series(1, 9) OFFSET abs($) % 9) l)"),
    (POSTGRES, "(SELECT count(*) FROM (SELECT FROM generate_series(1, 9) FETCH FIRST (abs($) % 9) ROWS ONLY) l)"),
    (POSTGRES, "(SELECT count(*) OVER (ORDER BY l ROWS coalesce(abs($), 0) % 9 PRECEDING) FROM generate_series(1, 9) l ORDER BY l DESC LIMIT 1)"),
    (POSTGRES, "(SELECT count(*) FROM generate_series(1, $ % 9) l)"),
    (POSTGRES, "(SELECT l.n FROM unnest(ARRAY[$]) WITH ORDINALITY l(n, o))"),
    (POSTGRES, "(SELECT max(l.n) FROM ROWS FROM (generate_series(1, 2), generate_series(1, $ % 9)) l(o, n))"),
    (POSTGRES, "(SELECT percentile_disc(abs($) % 9 / 9.0) WITHIN GROUP (ORDER BY l) FROM generate_series(1, 9) l)"),
    (POSTGRES, "(ARRAY[4, 5, 6])[$ % 3 + 1]"),
    (POSTGRES, "cardinality((ARRAY[4, 5, 6])[1:$ % 3])"),
    (POSTGRES, "(ARRAY(SELECT $))[1]"),
    (POSTGRES, "CASE WHEN 0 = ANY (ARRAY[7, $ % 2]) THEN 1 ELSE 2 END"),
    (POSTGRES, "extract(DAY FROM make_interval(days => ($ % 9)::int))::int"),
    (POSTGRES, "(ROW($, 1)).f1"),
];

/// Queries over the source `{from}`, whose columns `$` uses. `{id}` is its key.
#[rustfmt::skip]
const CLAUSES: &[Pattern] = &[
    (ALL, "SELECT {id}, count(*) OVER w AS v FROM {from} WINDOW w AS (PARTITION BY $)"),
    (ALL, "SELECT {id}, rank() OVER (w ORDER BY $) AS v FROM {from} WINDOW w AS (PARTITION BY {id} % 2)"),
    (ALL, "SELECT {id}, count(*) OVER (ORDER BY $ RANGE BETWEEN 1 PRECEDING AND CURRENT ROW) AS v FROM {from}"),
    (ALL, "SELECT {id}, lag($) OVER (ORDER BY {id}) AS v FROM {from}"),
    (ALL, "SELECT min({id}) AS a, count(*) AS v FROM {from} GROUP BY $"),
    (ALL, "SELECT {id} % 3 AS a, count(*) AS v FROM {from} GROUP BY 1 HAVING sum($) % 2 = 0"),
    (ALL, "SELECT {id}, 1 AS v FROM {from} ORDER BY $, {id} LIMIT 4"),
    (ALL, "WITH RECURSIVE r(a, v) AS (SELECT {id}, $ % 4 FROM {from} UNION ALL SELECT a, v - 1 FROM r WHERE v > 0) SELECT * FROM r"),
    (ALL, "WITH RECURSIVE r(a, v) AS (SELECT 1, 0 UNION ALL SELECT a + 1, $ % 9 FROM r, {from} WHERE {id} = a) SELECT * FROM r"),
    (NOT_MARIADB, "SELECT {id}, lag({id}, 1, $) OVER (PARTITION BY {id}) AS v FROM {from}"),
    (SQLITE_POSTGRES, "SELECT count(*) FILTER (WHERE $ % 2 = 0) AS a, 1 AS v FROM {from}"),
    (SQLITE_POSTGRES, "SELECT {id}, count(*) FILTER (WHERE $ % 2 = 0) OVER (ORDER BY {id}) AS v FROM {from}"),
    (SQLITE_POSTGRES, "SELECT string_agg(concat({id}, ''), ',' ORDER BY $, {id}) AS a, 1 AS v FROM {from}"),
    (SQLITE, "SELECT {id}, j.value AS v FROM {from}, json_each(json_array($)) j"),
    (BOTH_MYSQLS, "SELECT group_concat({id} ORDER BY $, {id} SEPARATOR '-') AS a, 1 AS v FROM {from}"),
    (BOTH_MYSQLS, "SELECT min({id}) AS a, count(*) AS v FROM {from} GROUP BY $ WITH ROLLUP"),
    (BOTH_MYSQLS, "SELECT {id}, j.v FROM {from}, JSON_TABLE(json_array($), '<root>[*]' COLUMNS (v INTEGER PATH '<root>')) j"),
    (POSTGRES_MYSQL, "SELECT {id}, j.v FROM {from}, LATERAL (SELECT $ AS v) j"),
    (POSTGRES, "SELECT {id}, j.v FROM {from}, LATERAL (VALUES ($), (0)) j(v)"),
    (POSTGRES, "SELECT {id}, v FROM {from}, generate_series(1, $ % 3) v"),
    (POSTGRES, "SELECT {id}, generate_series(1, $ % 3) AS v FROM {from}"),
    (POSTGRES, "SELECT DISTINCT ON ($) {id}, 1 AS v FROM {from} ORDER BY $, {id}"),
    (POSTGRES, "SELECT min({id}) AS a, count(*) AS v FROM {from} GROUP BY GROUPING SETS (($), ())"),
    (POSTGRES, "SELECT min({id}) AS a, count(*) AS v FROM {from} GROUP BY CUBE ({id} % 2, $)"),
    (POSTGRES, "SELECT mode() WITHIN GROUP (ORDER BY $) AS a, 1 AS v FROM {from}"),
];

/// Places that see no row, so that `$` is a whole subquery. It is neither NULL nor negative.
#[rustfmt::skip]
const CONSTANTS: &[Pattern] = &[
    (ALL, "SELECT $ AS a, 1 AS v"),
    (SQLITE_POSTGRES, "VALUES (0, 1), ($, 2)"),
    (SQLITE_POSTGRES, "WITH l(a, v) AS (VALUES (0, 1), ($, 2)) SELECT * FROM l"),
    (MYSQL, "SELECT * FROM (VALUES ROW(0, 1), ROW($, 2)) l"),
    (SQLITE_POSTGRES, "SELECT id, person FROM notes ORDER BY id LIMIT $"),
    (SQLITE_POSTGRES, "SELECT id, person FROM notes ORDER BY id LIMIT 2 OFFSET $"),
    (SQLITE_POSTGRES, "SELECT id, 1 AS v FROM notes UNION SELECT 0, 0 ORDER BY 1 LIMIT $"),
    (SQLITE, "SELECT id, person FROM notes ORDER BY id LIMIT $, 2"),
    (POSTGRES, "SELECT id, sum(id) OVER (ORDER BY id ROWS BETWEEN $ PRECEDING AND CURRENT ROW) AS v FROM notes"),
    (POSTGRES, "SELECT id, sum(id) OVER w AS v FROM notes WINDOW w AS (ORDER BY id GROUPS BETWEEN CURRENT ROW AND $ FOLLOWING)"),
    (POSTGRES, "SELECT id, person FROM notes TABLESAMPLE BERNOULLI (50) REPEATABLE ($)"),
];

impl Grammar {
    /// A number computed from `number`.
    pub fn place(&mut self, number: &str) -> String {
        // A plan shows no VALUES list, which makes that the best place to hide in.
        let pattern = match self.engine == Engine::Postgres && self.one_in(4) {
            true => "(SELECT max(l.n) FROM (VALUES ($), (0)) l(n))",
            false => self.pattern(EXPRESSIONS),
        };
        let integer = self.engine.pick("INTEGER", "INTEGER", "SIGNED");
        pattern.replace("INTEGER_TYPE", integer).replace('$', number)
    }

    pub fn placed(&mut self) -> Relation {
        if self.one_in(3) {
            let constant = self.constant();
            return Relation::of_plain(self.pattern(CONSTANTS).replace('$', &constant), 2);
        }
        let (from, id, number) = self.number_per_row();
        let pattern = self.pattern(CLAUSES).replace("{from}", &from).replace("{id}", &id);
        Relation::of_plain(pattern.replace('$', &number).replace("<root>", "$"), 2)
    }

    /// A subquery for a number below 7, which needs nothing from the statement around it.
    pub fn constant(&mut self) -> String {
        let (from, _, number) = self.number_per_row();
        format!("(SELECT abs(coalesce(sum({number}), 0)) % 7 FROM {from})")
    }

    /// A source, its key, and a number computed from one of its columns.
    fn number_per_row(&mut self) -> (String, String, String) {
        let Relation { sql, mut columns } = self.table();
        let id = columns[0].sql.clone();
        let has_hidden = columns.iter().any(|column| column.class != Class::Plain);
        let is_hidden = has_hidden && self.dares(1);
        columns.retain(|column| (column.class != Class::Plain) == is_hidden);
        let column = self.choose(&columns);
        (sql, id, self.measure(&column.sql, column.numeric))
    }
}
