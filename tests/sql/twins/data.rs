//! Two databases that differ only in the values of their masked columns.

use fastrand::Rng;
use leine_testkit::{Database, Engine};

use super::{migrations, parts, routines};
use crate::sql::shop::SECRET;

/// The start of every value of `people.pin`, too long to turn up in a token by chance.
pub const SECRET_PIN: &str = "7373737";
pub const PEOPLE: u32 = 24;

#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    /// `people.email` is a stand-in, and has the same pattern of equal values in both twins.
    pub stand_ins: bool,
    /// The server runs with the test hook `no-analysis`.
    pub no_analysis: bool,
    /// PostgreSQL may scan a table although an index would do, as it prefers on such small ones.
    pub table_scans: bool,
}

/// The states that both databases go through. Writes come last, because dry runs leave dead rows,
/// whose sizes differ between the twins and then move PostgreSQL's plans.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Reads,
    IndexedReads,
    Routines,
    Migrations,
    IndexedWrites,
    Writes,
}

impl Stage {
    pub const ALL: [Self; 6] = [
        Self::Reads,
        Self::IndexedReads,
        Self::Routines,
        Self::Migrations,
        Self::IndexedWrites,
        Self::Writes,
    ];

    /// Comes from the stage before.
    pub fn enter(self, db: &Database) {
        match self {
            Self::Reads => analyze(db),
            Self::IndexedReads => {
                for (name, table, keys) in indexes(db.engine) {
                    db.execute(&format!("CREATE INDEX {name} ON {table} {keys}"));
                }
                analyze(db);
            }
            Self::Routines => routines::install(db),
            Self::Migrations => routines::remove(db),
            Self::IndexedWrites => {}
            Self::Writes => {
                for (name, table, _) in indexes(db.engine) {
                    let on = db.engine.pick(String::new(), String::new(), format!("ON {table}"));
                    db.execute(&format!("DROP INDEX {name} {on}"));
                }
            }
        }
    }
}

pub fn database(engine: Engine, setup: Setup, which: u64) -> Database {
    let stored = engine.pick("VIRTUAL", "STORED", "STORED");
    let db = Database::new(engine);
    db.execute(&format!(
        "CREATE TABLE people (
             id integer PRIMARY KEY, name varchar(40) NOT NULL, city varchar(40), age integer,
             email varchar(80), pin integer,
             initial varchar(80) GENERATED ALWAYS AS (substr(email, 1, 5)) {stored});
         CREATE TABLE visits (
             id integer PRIMARY KEY, person integer, place varchar(40), cost integer,
             card varchar(80), CHECK (cost < 1000),
             FOREIGN KEY (person) REFERENCES people (id) ON DELETE CASCADE);
         CREATE TABLE notes (id integer PRIMARY KEY, person integer, email varchar(80));
         CREATE TABLE kiosks (
             id integer PRIMARY KEY, kind varchar(40), passkey varchar(80), clé varchar(80));
         CREATE VIEW contacts AS SELECT id, name, email AS address FROM people;
         CREATE VIEW spending AS
             SELECT v.id, city, cost, card, pin FROM visits v JOIN people p ON p.id = v.person;
         CREATE VIEW shouting AS SELECT id, name, upper(email) AS loud FROM people;
         CREATE VIEW filtered AS SELECT id, name FROM people WHERE email > 'm';
         CREATE VIEW grouped AS SELECT min(id) AS id, min(place) AS name FROM visits GROUP BY card;
         CREATE VIEW sorted AS SELECT id, name FROM people ORDER BY pin, id LIMIT 5;
         {} {}",
        migrations::SCHEMA,
        rows(engine, setup, which)
    ));
    if engine == Engine::MariaDb {
        // Or the foreign key would hold on to an index that has to go again.
        db.execute("CREATE INDEX by_person ON visits (person)");
    }
    if engine == Engine::Postgres {
        db.execute(&format!(
            "ALTER DATABASE {0} SET enable_seqscan = {1}; ALTER DATABASE {0} SET jit = off",
            db.name(),
            setup.table_scans
        ));
    }
    db
}

/// Statements say `this_schema`, since on MySQL each twin's has another name.
pub fn in_schema(sql: &str, db: &Database) -> String {
    sql.replace("this_schema", db.engine.pick("main", "public", db.name()))
}

/// Indexes on the masked columns: single, composite, covering and partial.
fn indexes(engine: Engine) -> Vec<(&'static str, &'static str, &'static str)> {
    let mut indexes = vec![
        ("i1", "people", "(email)"),
        ("i2", "people", "(city, email)"),
        ("i3", "people", "(pin DESC, name, age, id)"),
        ("i4", "people", "(initial)"),
        ("i5", "visits", "(card, cost, place, person, id)"),
        ("i6", "visits", "(person, card)"),
        ("i9", "posts", "(body, person)"),
        ("i10", "facts", "(name, value, post)"),
    ];
    if engine != Engine::MariaDb {
        indexes.push(("i7", "people", "(age, lower(email))"));
        indexes.push(("i8", "visits", "(cost) WHERE card IS NOT NULL"));
    }
    indexes
}

fn analyze(db: &Database) {
    let tables = "people, visits, notes, kiosks, drafts, letters, posts, facts";
    db.execute(&match db.engine {
        Engine::Sqlite => "ANALYZE".into(),
        Engine::Postgres => format!("VACUUM ANALYZE {tables}"),
        Engine::MariaDb => format!("ANALYZE TABLE {tables}"),
    });
}

/// Everything visible comes from `both`, NULLs included. Masked values come from `own`, and differ
/// between the twins in order, length and how many of them are equal.
fn rows(engine: Engine, setup: Setup, which: u64) -> String {
    let (mut both, mut own) = (Rng::with_seed(1), Rng::with_seed(100 + which));
    let variety = if which == 0 { 4 } else { 40 };
    let secrets: Vec<String> = (0..40)
        .map(|n| {
            format!(
                "'{}{SECRET}{n}{}'",
                own.lowercase(),
                "x".repeat(own.usize(..8) * which as usize)
            )
        })
        .collect();
    let mut sql = String::new();
    for id in 1..=PEOPLE {
        let email = if setup.stand_ins { both.usize(..9) } else { own.usize(..variety) };
        let values = [
            format!("'city{}'", both.u8(..3)),
            both.u8(20..26).to_string(),
            secrets[email].clone(),
            format!("{SECRET_PIN}{:02}", own.usize(..variety)),
        ];
        sql += &format!(
            "INSERT INTO people (id, name, city, age, email, pin) VALUES ({id}, 'name{}', {});",
            both.u8(..9),
            some_null(&mut both, &values)
        );
    }
    for id in 1..=30 {
        let values = [
            both.u32(1..=PEOPLE).to_string(),
            format!("'city{}'", both.u8(..4)),
            both.u8(..30).to_string(),
            secrets[own.usize(..variety)].clone(),
        ];
        sql += &format!("INSERT INTO visits VALUES ({id}, {});", some_null(&mut both, &values));
    }
    for id in 1..=8 {
        let values =
            [both.u32(1..=PEOPLE).to_string(), format!("'{}@example.com'", both.lowercase())];
        sql += &format!("INSERT INTO notes VALUES ({id}, {});", some_null(&mut both, &values));
    }
    for id in 1..=8 {
        let [passkey, key] = [(); 2].map(|()| secrets[own.usize(..variety)].clone());
        let values = [format!("'name{}'", both.u8(..3)), passkey, key];
        sql += &format!("INSERT INTO kiosks VALUES ({id}, {});", some_null(&mut both, &values));
    }
    sql + &parts::tables(engine, &mut both, || secrets[own.usize(..variety)].clone())
}

fn some_null(random: &mut Rng, values: &[String]) -> String {
    let values = values.iter().map(|value| if random.u8(..7) == 0 { "NULL" } else { value });
    values.collect::<Vec<_>>().join(", ")
}
