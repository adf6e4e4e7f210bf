//! Code in the database that reads masked values, and the ways to set it off without naming it.

use leine_testkit::{Database, Engine};

use super::grammar::{Grammar, Relation};
use super::servers::{BOTH_MYSQLS, NOT_SQLITE, POSTGRES, Pattern};

/// The operators, casts and overloads are on types that ordinary statements do not use.
const POSTGRES_ROUTINES: &str = "
    CREATE FUNCTION email_of(integer) RETURNS text IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN (SELECT email FROM public.people WHERE id = $1); END';
    CREATE FUNCTION inlined(integer) RETURNS SETOF text STABLE LANGUAGE sql
        AS 'SELECT email::text FROM public.people WHERE id = $1';
    CREATE FUNCTION owner_email(notes) RETURNS text RETURN email_of($1.person);
    CREATE FUNCTION guesses(point, integer) RETURNS boolean RETURN length(email_of($2)) = 8;
    CREATE OPERATOR = (FUNCTION = guesses, LEFTARG = point, RIGHTARG = integer);
    CREATE OPERATOR >= (FUNCTION = guesses, LEFTARG = point, RIGHTARG = integer);
    CREATE OPERATOR <= (FUNCTION = guesses, LEFTARG = point, RIGHTARG = integer);
    CREATE OPERATOR ~~ (FUNCTION = guesses, LEFTARG = point, RIGHTARG = integer);
    CREATE OPERATOR ~~* (FUNCTION = guesses, LEFTARG = point, RIGHTARG = integer);
    CREATE OPERATOR ### (FUNCTION = email_of, RIGHTARG = integer);
    CREATE FUNCTION spelled(circle) RETURNS text RETURN email_of(radius($1)::integer);
    CREATE CAST (circle AS text) WITH FUNCTION spelled AS IMPLICIT;
    CREATE FUNCTION upper(point) RETURNS text RETURN email_of($1[0]::integer);
    CREATE FUNCTION round(point, integer) RETURNS text RETURN email_of($2);
    CREATE FUNCTION step(text, point) RETURNS text RETURN concat($1, email_of($2[0]::integer));
    CREATE AGGREGATE max(point) (SFUNC = step, STYPE = text);
    CREATE DOMAIN guess AS integer CHECK (length(email_of(VALUE)) = 8);
    CREATE VIEW by_rows AS SELECT id, e AS v FROM notes, inlined(id) e;
    CREATE VIEW by_operator AS SELECT id, point(1, 1) LIKE id AS v FROM notes;
    CREATE VIEW by_cast AS SELECT id, lower(circle(point(1, 1), id)) AS v FROM notes;
    CREATE MATERIALIZED VIEW stored AS SELECT id, email_of(id) AS v FROM notes;
    CREATE VIEW over_stored AS SELECT * FROM stored;
    CREATE MATERIALIZED VIEW stored_rows AS SELECT * FROM by_rows;
    CREATE MATERIALIZED VIEW stored_column AS SELECT id, card AS v FROM visits;";

const MYSQL_ROUTINES: &str = "
    CREATE FUNCTION email_of(n integer) RETURNS varchar(80) DETERMINISTIC
        RETURN (SELECT email FROM people WHERE id = n);
    CREATE FUNCTION `upper`(n integer) RETURNS varchar(80) DETERMINISTIC RETURN email_of(n);
    CREATE FUNCTION `count`(n integer) RETURNS varchar(80) DETERMINISTIC RETURN email_of(n);
    CREATE VIEW by_overload AS SELECT id, this_schema.upper(id) AS v FROM notes;";

const VIEWS: &str = "
    CREATE VIEW by_function AS SELECT id, email_of(id) AS v FROM notes;
    CREATE VIEW by_filter AS SELECT id, person AS v FROM notes WHERE length(email_of(id)) = 8;
    CREATE VIEW by_view AS SELECT * FROM by_function";

const RELATIONS: &[Pattern] = &[
    (NOT_SQLITE, "by_function"),
    (NOT_SQLITE, "by_filter"),
    (NOT_SQLITE, "by_view"),
    (BOTH_MYSQLS, "by_overload"),
    (POSTGRES, "by_rows"),
    (POSTGRES, "by_operator"),
    (POSTGRES, "by_cast"),
    (POSTGRES, "stored"),
    (POSTGRES, "over_stored"),
    (POSTGRES, "stored_rows"),
    (POSTGRES, "stored_column"),
];

/// Expressions over a row of `notes`.
const CALLS: &[Pattern] = &[
    (NOT_SQLITE, "email_of(notes.id)"),
    (NOT_SQLITE, "this_schema.EMAIL_OF (notes.id)"),
    (BOTH_MYSQLS, "`email_of`(notes.id)"),
    (BOTH_MYSQLS, "emaİl_of(notes.id)"),
    (BOTH_MYSQLS, "this_schema.upper(notes.id)"),
    (BOTH_MYSQLS, "`count`(notes.id)"),
    (BOTH_MYSQLS, "this_schema . count (notes.id)"),
    (POSTGRES, "(notes.id).email_of"),
    (POSTGRES, "notes.owner_email"),
    (
        POSTGRES,
        "(SELECT (SELECT max(l.n) FROM (VALUES (public.notes.owner_email), ('')) l(n)) FROM (SELECT 1 AS owner_email) notes)",
    ),
    (POSTGRES, "(SELECT e FROM inlined(notes.id) e)"),
    (POSTGRES, "(### notes.id)"),
    (POSTGRES, "(point(1, 1) = notes.id)"),
    (POSTGRES, "(point(1, 1) OPERATOR(public.=) notes.id)"),
    (POSTGRES, "(point(1, 1) LIKE notes.id)"),
    (POSTGRES, "(point(1, 1) ILIKE notes.id)"),
    (POSTGRES, "(point(1, 1) IN (notes.id))"),
    (POSTGRES, "(point(1, 1) IN (SELECT notes.id))"),
    (POSTGRES, "(point(1, 1) BETWEEN notes.id AND notes.id)"),
    (POSTGRES, "(point(1, 1) IS DISTINCT FROM notes.id)"),
    (POSTGRES, "nullif(point(1, 1), notes.id)"),
    (POSTGRES, "CASE point(1, 1) WHEN notes.id THEN 1 ELSE 2 END"),
    (POSTGRES, "CAST(circle(point(1, 1), notes.id) AS text)"),
    (POSTGRES, "lower(circle(point(1, 1), notes.id))"),
    (POSTGRES, "coalesce(NULL::text, lower(circle(point(1, 1), notes.id)))"),
    (POSTGRES, "upper(point(notes.id, 1))"),
    (POSTGRES, "round(point(1, 1), notes.id)"),
    (POSTGRES, "(SELECT max(point(notes.id, l)) FROM generate_series(1, 1) l)"),
    (POSTGRES, "notes.id::guess"),
    (POSTGRES, "guess(notes.id)"),
];

pub fn install(db: &Database) {
    match db.engine {
        Engine::Sqlite => {}
        Engine::Postgres => db.execute(&format!("{POSTGRES_ROUTINES} {VIEWS}")),
        Engine::MariaDb => {
            db.execute(&format!("{MYSQL_ROUTINES} {VIEWS}").replace("this_schema", db.name()));
        }
    }
}

/// Takes away what could bear on other statements: everything that depends on `email_of`.
pub fn remove(db: &Database) {
    if db.engine == Engine::Postgres {
        db.execute("DROP FUNCTION email_of CASCADE");
    }
}

impl Grammar {
    /// Sets a routine off, or is an ordinary query that the routines must not get in the way of.
    pub fn beside_routines(&mut self) -> Relation {
        if self.one_in(4) {
            return self.query(0, true);
        }
        self.traits.misuses = true;
        let (value, from) = match self.one_in(3) {
            true => ("v", self.pattern(RELATIONS)),
            false => (self.pattern(CALLS), "notes"),
        };
        let number = format!("ascii(concat({value}, ''))");
        let item = match self.random.u8(..4) {
            0 if value == "v" => "*".into(),
            0 | 1 => format!("id, {value} AS v"),
            _ => format!("id, {} AS v", self.place(&number)),
        };
        Relation::of_plain(format!("SELECT {item} FROM {from}"), 2)
    }
}
