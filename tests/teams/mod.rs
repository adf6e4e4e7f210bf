//! Agents, HTTP with tokens, several approvers and the shared ledger.

mod agents;
mod approvers;
mod conformance;
mod fleet;
mod http;
mod ledger;
mod tokens;

use leine_testkit::{Database, Engine, HttpHost, Project};
use serde_json::Value;

const ORDER: &str = "SELECT state FROM orders WHERE id = 1";
const CUSTOMER: &str = "SELECT name FROM customers WHERE id = 1";
const CHANGE: &str = "UPDATE orders SET state = 'paid' WHERE id = 1";

const RIGHTS: &str = r#"read = ["orders", "customers"]
ask = ["salaries"]
propose = ["orders"]"#;

const AGENTS: &str = r#"
[agents.support]
connections = ["shop", "books"]
[agents.intern]
rights.shop = { read = ["orders"] }
[agents.night]
connections = ["shop"]
"#;

struct Team {
    project: Project,
    shop: Database,
}

impl Team {
    /// Without a passphrase yet. `more` ends guard.toml.
    fn new(engine: Engine, more: &str) -> Self {
        let (project, shop) = (crate::project(), Database::new(engine));
        shop.execute(
            "CREATE TABLE orders (id integer PRIMARY KEY, state text);
             CREATE TABLE customers (id integer PRIMARY KEY, name text);
             CREATE TABLE salaries (id integer PRIMARY KEY, amount integer);
             INSERT INTO orders VALUES (1, 'open');
             INSERT INTO customers VALUES (1, 'first');
             INSERT INTO salaries VALUES (1, 100)",
        );
        let books = shop.connection("books", "read = []\nask = ['salaries']");
        project.configure(&format!("{}{books}{AGENTS}{more}", shop.connection("shop", RIGHTS)));
        Self { project, shop }
    }

    fn accepted(engine: Engine, more: &str) -> Self {
        let team = Self::new(engine, more);
        team.project.set_passphrase();
        team
    }

    fn serve(&self, agent: &str) -> leine_testkit::Client {
        let mut command = self.project.command(&["serve", "--agent", agent]);
        leine_testkit::Client::start(&mut command, leine_testkit::Lifecycle::Handshake)
    }

    fn host(&self) -> HttpHost {
        HttpHost::start(self.project.command(&["serve"]))
    }

    fn token(&self, agent: &str) -> String {
        self.project.token(agent, "1h")
    }

    /// Revokes the oldest live token.
    fn revoke(&self) {
        let tokens = self.project.records(&["token", "list"]);
        self.project.run(&["token", "revoke", tokens[0]["id"].as_str().unwrap()]).ok();
    }

    fn audit(&self, filter: &[&str]) -> Vec<Value> {
        self.project.records(&[&["audit", "--limit", "1000000"], filter].concat())
    }
}

fn ledger_in(database: &Database) -> String {
    format!("[ledger]\nurl = '{}'\n", database.url())
}
