//! Two databases that differ only in the values of their masked columns.

use fastrand::Rng;
use leine_testkit::{Database, Engine};

use crate::sql::shop::{SECRET, Shop};

/// The start of every value of `people.pin`, too long to turn up in a token by chance.
pub const SECRET_PIN: &str = "7373737";
pub const PEOPLE: u32 = 24;

#[derive(Clone, Copy, Default)]
pub struct Setup {
    /// Indexes on the masked columns: single, composite, covering and partial.
    pub indexed: bool,
    /// `people.email` is a stand-in, and has the same pattern of equal values in both twins.
    pub stand_ins: bool,
    pub hook: Option<&'static str>,
}

pub fn database(engine: Engine, setup: Setup, which: u64) -> Database {
    let stored = engine.pick("VIRTUAL", "STORED", "STORED");
    let db = Database::new(engine);
    db.execute(&format!(
        "CREATE TABLE people (
             id integer PRIMARY KEY, name varchar(40) NOT NULL, city varchar(40), age integer,
             email varchar(80), pin integer,
             initial varchar(80) GENERATED ALWAYS AS (substr(email, 1, 9)) {stored});
         CREATE TABLE visits (
             id integer PRIMARY KEY, person integer, place varchar(40), cost integer,
             card varchar(80), CHECK (cost < 1000),
             FOREIGN KEY (person) REFERENCES people (id) ON DELETE CASCADE);
         CREATE TABLE notes (id integer PRIMARY KEY, person integer, email varchar(80));
         CREATE VIEW contacts AS SELECT id, name, email AS address FROM people;
         CREATE VIEW spending AS
             SELECT v.id, city, cost, card, pin FROM visits v JOIN people p ON p.id = v.person;
         CREATE VIEW shouting AS SELECT id, name, upper(email) AS loud FROM people;
         CREATE VIEW filtered AS SELECT id, name FROM people WHERE email > 'm';
         CREATE VIEW grouped AS SELECT min(id) AS id, min(place) AS name FROM visits GROUP BY card;
         CREATE VIEW sorted AS SELECT id, name FROM people ORDER BY pin, id LIMIT 5;
         {}",
        rows(setup, which)
    ));
    if setup.indexed {
        add_indexes(&db);
    }
    db
}

pub fn twin(engine: Engine, setup: Setup, which: u64) -> Shop {
    let (mask, stand_in) =
        if setup.stand_ins { ("", "'people.email'") } else { ("'people.email'", "") };
    let mut shop = Shop::without_tables(database(engine, setup, which))
        .with(&format!("mask = ['people.pin', '*.card', {mask}]\nstand_in = [{stand_in}]"))
        .with("limits.calls_per_minute = 100_000_000\nlimits.proposals_per_hour = 100_000_000")
        .with("limits.write_rows = 10_000\nlimits.rows = 200\nlimits.bytes = \"1MB\"")
        .with("limits.scan_rows = 1_000_000_000_000")
        .writable();
    shop.project.env("LEINE_TEST_HOOKS", setup.hook.unwrap_or_default());
    for table in ["people", "visits", "notes"] {
        shop.analyze(table);
    }
    shop
}

fn add_indexes(db: &Database) {
    db.execute(
        "CREATE INDEX i1 ON people (email); CREATE INDEX i2 ON people (city, email);
         CREATE INDEX i3 ON people (pin DESC, name, age, id); CREATE INDEX i4 ON people (initial);
         CREATE INDEX i5 ON visits (card, cost, place, person, id);
         CREATE INDEX i6 ON visits (person, card)",
    );
    if db.engine != Engine::MariaDb {
        db.execute(
            "CREATE INDEX i7 ON people (age, lower(email));
             CREATE INDEX i8 ON visits (cost) WHERE card IS NOT NULL",
        );
    }
    if db.engine == Engine::Postgres {
        // The tables are too small for the planner to take an index by choice.
        db.execute(&format!(
            "ALTER DATABASE {0} SET enable_seqscan = off; ALTER DATABASE {0} SET jit = off",
            db.name()
        ));
    }
}

/// Everything visible comes from `both`, NULLs included. Masked values come from `own`, and differ
/// between the twins in order, length and how many of them are equal.
fn rows(setup: Setup, which: u64) -> String {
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
    sql
}

fn some_null(random: &mut Rng, values: &[String]) -> String {
    let values = values.iter().map(|value| if random.u8(..7) == 0 { "NULL" } else { value });
    values.collect::<Vec<_>>().join(", ")
}
