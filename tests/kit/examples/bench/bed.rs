//! The database, the guard.toml and the statements that all sections share.

use std::cell::Cell;

use leine_testkit::{Database, Engine, Project, free_port};
use serde_json::json;

use crate::server::{Reply, Server};
use crate::{Options, median};

const ROWS: u32 = 200_000;

/// Every guard is on, and `scan_rows` keeps its default, which the table exceeds.
pub const RIGHTS: &str = r#"read = ["*"]
mask = ["people.email"]
limits.bytes = "1MB"
limits.calls_per_minute = 100_000_000"#;

pub struct Bed {
    pub options: Options,
    pub db: Database,
    serial: Cell<u32>,
}

/// A statement, and a text that only a right answer holds.
pub struct Query {
    pub sql: String,
    pub proof: String,
}

impl Query {
    pub fn run(&self, server: &mut Server, tool: &str) -> Reply {
        server.call(tool, json!({"sql": self.sql})).holding(&self.proof)
    }
}

pub fn people(rows: u32) -> Database {
    let db = Database::new(Engine::Postgres);
    db.execute(&format!(
        "CREATE TABLE people (id integer PRIMARY KEY, name text, email text, city text,
             balance numeric(10,2), visits integer, active boolean, joined timestamp);
         INSERT INTO people
         SELECT i, 'Person ' || i || '.', 'p' || i || '@example.com', 'City ' || i % 97,
             i % 100000 / 100.0, i % 500, i % 3 = 0, timestamp '2020-01-01' + i * interval '7 min'
         FROM generate_series(1, {rows}) i"
    ));
    db.execute("VACUUM ANALYZE");
    db
}

impl Bed {
    pub fn new(options: Options) -> Self {
        Self { options, db: people(ROWS), serial: Cell::new(0) }
    }

    pub fn description(&self) -> String {
        let info = std::fs::read_to_string("/proc/cpuinfo").unwrap();
        let model = info.lines().find_map(|line| line.strip_prefix("model name\t: "));
        format!(
            "{} cores ({}), PostgreSQL {} on loopback, {ROWS} rows of 8 columns. Medians of {} rounds.",
            std::thread::available_parallelism().unwrap(),
            model.unwrap_or(std::env::consts::ARCH),
            self.db.value("SHOW server_version").as_str().unwrap(),
            self.options.rounds
        )
    }

    /// A project with an empty home, `db` and every other connector, none of which is called.
    pub fn project(&self, db: &Database, rights: &str) -> Project {
        let mut toml = db.connection("shop", rights);
        for (plugin, rights) in [
            (
                "jenkins",
                "user = 'agent'\nread = ['jobs', 'builds', 'logs', 'tests']\npropose = ['build', 'stop']",
            ),
            ("slack", "read = ['channels', 'history']\npropose = ['message']"),
            ("matrix", "read = ['channels', 'history']\npropose = ['message']"),
            ("teams", "propose = ['message']"),
            ("whatsapp", "propose = ['message']\nsettings = { phone_number_id = '1' }"),
        ] {
            toml += &format!(
                "[connections.{plugin}]\nplugin = '{plugin}'\nwhy = 'Benchmark'\nexpires = 'never'\n\
                 url = 'http://127.0.0.1:{}'\nsecret = {{ env = 'UNUSED' }}\n{rights}\n",
                free_port()
            );
        }
        let project = Project::new(&self.options.leine);
        project.configure(&toml);
        project
    }

    /// A server that has answered one lookup.
    pub fn warm_server(&self, project: &Project) -> Server {
        let mut server = Server::start(project.command(&["serve"]));
        self.lookup().run(&mut server, "db_query");
        server
    }

    /// Walks all keys but the last 1,000 in a scattered order, so no literal comes twice in a row.
    fn next_key(&self) -> u32 {
        self.serial.set(self.serial.get() + 1);
        (u64::from(self.serial.get()) * 7919 % u64::from(ROWS - 1000)) as u32 + 1
    }

    pub fn lookup(&self) -> Query {
        let key = self.next_key();
        Query {
            sql: format!("SELECT * FROM people WHERE id = {key}"),
            proof: format!("Person {key}."),
        }
    }

    /// A lookup with its own choice and order of columns, and an alias never used before.
    pub fn novel_lookup(&self) -> Query {
        let (key, serial) = (self.next_key(), self.serial.get());
        let mut columns = ["id", "email", "city", "balance", "visits", "active", "joined"];
        fastrand::Rng::with_seed(serial.into()).shuffle(&mut columns);
        let columns = columns[..4 + serial as usize % 4].join(", ");
        let sql = format!("SELECT {columns}, name AS name_{serial} FROM people WHERE id = {key}");
        Query { sql, proof: format!("Person {key}.") }
    }

    pub fn thousand_rows(&self) -> Query {
        let (first, span) = (self.next_key(), 999);
        let sql = format!("SELECT * FROM people WHERE id BETWEEN {first} AND {}", first + span);
        Query { sql, proof: format!("Person {}.", first + span) }
    }

    /// The median time and size of `count` queries, after a tenth as many to warm up.
    pub fn time(
        &self,
        server: &mut Server,
        tool: &str,
        count: u32,
        query: fn(&Self) -> Query,
    ) -> [f64; 2] {
        let replies = (0..count + count / 10).map(|_| query(self).run(server, tool));
        let samples: Vec<_> =
            replies.map(|reply| [reply.millis, reply.line.len() as f64]).collect();
        [0, 1].map(|part| median(samples[count as usize / 10..].iter().map(|sample| sample[part])))
    }
}
