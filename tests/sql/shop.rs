//! The database, project and server that most tests start from.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::os::unix::fs::DirBuilderExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock};

use leine_testkit::{Answer, Client, Database, Engine, Project, Relay, files, same_rows};
use serde_json::{Value, json};

/// Part of every masked value, and of nothing else.
pub const SECRET: &str = "s3cr3t";
pub const ADA_EMAIL: &str = "zoe.s3cr3t@example.com";
pub const MASKED: &str = "[masked]";

const SCHEMA: &str = "
    CREATE TABLE customers (
        id integer PRIMARY KEY, name varchar(80) NOT NULL, email varchar(80),
        plan varchar(10) DEFAULT 'free');
    CREATE TABLE orders (
        id integer PRIMARY KEY, customer_id integer NOT NULL, total integer NOT NULL,
        note varchar(200), CONSTRAINT total_positive CHECK (total >= 0),
        FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE);
    CREATE INDEX orders_by_customer ON orders (customer_id);
    CREATE TABLE salaries (id integer PRIMARY KEY, amount integer);
    INSERT INTO customers VALUES
        (1, 'Ada', 'zoe.s3cr3t@example.com', 'pro'), (2, 'Bo', 'max.s3cr3t@example.com', 'free'),
        (3, 'Cy', NULL, 'free'), (4, 'Di', 'abe.s3cr3t@example.com', 'pro');
    INSERT INTO orders VALUES
        (1, 1, 30, 'gift'), (2, 1, 45, NULL), (3, 2, 10, NULL), (4, 4, 99, 'rush'), (5, 1, 5, NULL);
    INSERT INTO salaries VALUES (1, 987654);";

const RIGHTS: &str = r#"
    plugin = "database"
    why = "Support looks up orders"
    expires = "never"
    read = ["*"]
    mask = ["customers.email"]
    limits.time = "60s""#;

/// It dereferences to a client, whose server starts at first use. When it is dropped, it checks
/// that no masked value reached stdout, stderr or the home, so every test is also a leak test.
pub struct Shop {
    client: OnceLock<Client>,
    pub project: Project,
    pub db: Database,
    keys: BTreeMap<String, String>,
}

impl Shop {
    pub fn new(engine: Engine) -> Self {
        Self::on(Database::new(engine))
    }

    pub fn on(db: Database) -> Self {
        db.execute(SCHEMA);
        Self::without_tables(db)
    }

    pub fn without_tables(db: Database) -> Self {
        let logins = db.logins();
        let shop =
            Self { client: OnceLock::new(), project: crate::project(), db, keys: BTreeMap::new() };
        share_compiled_plugin(&shop.project);
        shop.with(RIGHTS).with(&logins)
    }

    /// Runs `sql` directly.
    #[track_caller]
    pub fn after(self, sql: &str) -> Self {
        self.db.execute(sql);
        self
    }

    pub fn with(mut self, lines: &str) -> Self {
        self.set(lines);
        self
    }

    /// Adds or replaces `key = value` lines of the connection `shop`.
    pub fn set(&mut self, lines: &str) {
        let pairs = lines.lines().filter_map(|line| line.trim().split_once(" = "));
        self.keys.extend(pairs.map(|(key, value)| (key.into(), value.into())));
        self.project.configure(&self.toml());
    }

    pub fn toml(&self) -> String {
        let lines = self.keys.iter().map(|(key, value)| format!("{key} = {value}\n"));
        format!("[connections.shop]\n{}", lines.collect::<String>())
    }

    /// Takes proposals, by default for every table. Later edits need `accept`.
    pub fn writable(mut self) -> Self {
        for (key, value) in [("propose", r#"["*"]"#), ("limits.proposals_per_hour", "1_000_000")] {
            self.keys.entry(key.into()).or_insert(value.into());
        }
        self.project.configure(&self.toml()).set_passphrase();
        self
    }

    /// Leads the login that writes through a relay.
    pub fn relayed(mut self) -> (Self, Relay) {
        let relay = Relay::to(self.db.port());
        let key = if self.keys.contains_key("writer") { "writer" } else { "url" };
        let [direct, relayed] = [self.db.port(), relay.port()].map(|port| format!(":{port}/"));
        self.set(&format!("{key} = {}", self.keys[key].replace(&direct, &relayed)));
        (self, relay)
    }

    /// Asserts that `db_query` and a direct run give the same rows, in any order.
    #[track_caller]
    pub fn assert_reads(&self, queries: &[&str]) {
        check_each(queries, |sql| {
            let (answer, direct) = (self.query(sql), self.db.rows(sql));
            assert!(same_rows(&answer.rows(), &direct), "{answer}\ndirectly: {direct}");
        });
    }

    /// Like [`Self::assert_emails_do_not_matter`], for queries that must be valid on this engine.
    #[track_caller]
    pub fn assert_hides(&self, queries: &[&str]) {
        check_each(queries, |sql| drop(self.db.query(sql)));
        self.assert_emails_do_not_matter(queries);
    }

    /// Asserts that no answer shows an email, or changes in more than its tokens when the emails
    /// do. It leaves other emails behind.
    #[track_caller]
    pub fn assert_emails_do_not_matter(&self, queries: &[&str]) {
        let emails = [
            "CASE id WHEN 1 THEN 'abe.s3cr3t@example.com' WHEN 2 THEN 'b.s3cr3t' ELSE 'z.s3cr3t' END",
            "'nina.s3cr3t@example.org'",
        ];
        let [first, second] = emails.map(|email| {
            self.db
                .execute(&format!("UPDATE customers SET email = {email} WHERE email IS NOT NULL"));
            queries.iter().map(|sql| self.query(sql)).collect::<Vec<_>>()
        });
        check_each(first.iter().zip(&second), |(first, second)| {
            first.lacks(SECRET).lacks(&SECRET.to_uppercase());
            let is_same = without_tokens(&first.text) == without_tokens(&second.text);
            assert!(is_same, "{first}\nwith other emails: {}", second.text);
        });
    }

    /// Another project, which `leine init` has set up for this database and its reader.
    #[track_caller]
    pub fn initialised(&self) -> Project {
        let project = crate::project();
        share_compiled_plugin(&project);
        project.run(&["init", &self.db.reader_url()]).ok();
        project
    }

    /// Asserts that `db_query` refuses each query by one of `rules`.
    #[track_caller]
    pub fn assert_refuses(&self, rules: &[&str], queries: &[&str]) {
        for sql in queries {
            self.query(sql).refused_by_any(rules);
        }
    }

    pub fn tables(&self) -> Answer {
        self.call("db_tables", json!({}))
    }

    pub fn describe(&self, table: &str) -> Answer {
        self.call("db_describe", json!({"table": table}))
    }

    pub fn explain(&self, sql: &str) -> Answer {
        self.call("db_explain", json!({"sql": sql}))
    }

    /// Proposes and approves.
    #[track_caller]
    pub fn commit(&self, sql: &str) -> String {
        let id = self.propose(sql).proposal();
        self.project.approve(&id).ok();
        self.assert_state(&id, "committed");
        id
    }

    #[track_caller]
    pub fn assert_state(&self, proposal: &str, state: &str) {
        let status = self.status(proposal);
        assert_eq!(status["state"], state, "{status}");
    }

    /// An order's total, read directly.
    pub fn total(&self, order: u32) -> Value {
        self.db.value(&format!("SELECT total FROM orders WHERE id = {order}"))
    }

    /// How far the numbering of a table's `id` has come.
    pub fn counter(&self, table: &str) -> u64 {
        let sql = self.db.engine.pick(
            format!("SELECT seq FROM sqlite_sequence WHERE name = '{table}'"),
            format!("SELECT last_value FROM {table}_id_seq"),
            // MySQL's catalog would answer from a cache.
            format!("SHOW CREATE TABLE {table}"),
        );
        let text = self.db.rows(&sql).to_string();
        let digits =
            text.rsplit("AUTO_INCREMENT=").next().unwrap().split(|c: char| !c.is_ascii_digit());
        digits.filter_map(|number| number.parse().ok()).next().unwrap()
    }

    /// Every customer and order, read directly.
    pub fn data(&self) -> [Value; 2] {
        ["customers", "orders"]
            .map(|name| self.db.rows(&format!("SELECT * FROM {name} ORDER BY 1")))
    }

    pub fn audit(&self, filters: &[&str]) -> Vec<Value> {
        self.project.records(&[&["audit", "--limit", "100000"], filters].concat())
    }

    /// The whole audit log as JSON text.
    pub fn audit_text(&self) -> String {
        Value::from(self.audit(&[])).to_string()
    }

    #[track_caller]
    pub fn assert_chain_holds(&self) {
        self.project.run(&["audit", "verify"]).ok();
    }

    /// Brings the planner's statistics up to date.
    pub fn analyze(&self, table: &str) {
        let verb = self.db.engine.pick("ANALYZE", "VACUUM ANALYZE", "ANALYZE TABLE");
        self.db.execute(&format!("{verb} {table}"));
    }
}

impl Deref for Shop {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.client.get_or_init(|| self.project.serve())
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        if let Some(client) = self.client.get().filter(|_| !std::thread::panicking()) {
            client.kill();
            let written = (client.stdout() + &client.stderr()).to_lowercase();
            let leak = written.lines().find(|line| line.contains(SECRET));
            assert_eq!(leak, None, "a masked value came out");
            self.project.assert_home_lacks(SECRET);
        }
    }
}

/// Goes on after a case has failed, so that one run reports them all.
#[track_caller]
pub fn check_each<T>(cases: impl IntoIterator<Item = T>, check: impl Fn(T)) {
    let mut failed = Vec::new();
    for (index, case) in cases.into_iter().enumerate() {
        if catch_unwind(AssertUnwindSafe(|| check(case))).is_err() {
            failed.push(index);
        }
    }
    assert!(failed.is_empty(), "the cases at {failed:?} failed, as shown above");
}

fn without_tokens(text: &str) -> String {
    let mut pieces = text.split("[tok_");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        text + "[tok_" + piece.trim_start_matches(|c: char| c.is_ascii_hexdigit())
    })
}

/// A debug build takes longer to compile the plugin than most tests take to run, so one home
/// compiles it and the others start with its cache, whose files are named by a SHA-256.
fn share_compiled_plugin(project: &Project) {
    static CACHE: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
        let (first, db) = (crate::project(), Database::new(Engine::Sqlite));
        first.configure(&db.connection("first", r#"read = ["*"]"#)).serve().query("SELECT 1").ok();
        let is_cached = |file: &PathBuf| file.file_prefix().is_some_and(|name| name.len() == 64);
        let entry = |file: PathBuf| {
            (file.strip_prefix(first.home()).unwrap().into(), std::fs::read(&file).unwrap())
        };
        files(&first.home()).into_iter().filter(is_cached).map(entry).collect()
    });
    for (name, content) in &*CACHE {
        let file = project.home().join(name);
        let folder = file.parent().unwrap();
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).unwrap();
        std::fs::write(file, content).unwrap();
    }
}

/// A derived table `n` whose column `i` counts from 1 to `count`, in any engine's SQL.
pub fn numbers(count: u32) -> String {
    let digits = (0..10).map(|digit| format!("SELECT {digit} AS d")).collect::<Vec<_>>();
    let digits = digits.join(" UNION ALL ");
    let places = 0..=(count - 1).max(1).ilog10();
    let sum: String = places.clone().map(|at| format!(" + {} * p{at}.d", 10_u32.pow(at))).collect();
    let from = places.map(|at| format!("({digits}) p{at}")).collect::<Vec<_>>().join(", ");
    format!("(SELECT 1{sum} AS i FROM {from} WHERE 1{sum} <= {count} ORDER BY 1) n")
}

/// A row trigger on any engine. `when` reads like `AFTER UPDATE ON orders`.
pub fn trigger(engine: Engine, name: &str, when: &str, statement: &str) -> String {
    let head = format!("CREATE TRIGGER {name} {when} FOR EACH ROW");
    match engine {
        Engine::Postgres => format!(
            "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN {statement}; RETURN NEW; END $$; {head} EXECUTE FUNCTION {name}()"
        ),
        _ => format!("{head} BEGIN {statement}; END"),
    }
}

/// The entry for a column in an answer of `db_describe`.
#[track_caller]
pub fn column(description: &Answer, name: &str) -> Value {
    let json = description.json();
    let found = json["columns"].as_array().unwrap().iter().find(|column| column["name"] == name);
    found.unwrap_or_else(|| panic!("no column `{name}`: {description}")).clone()
}
