//! One of the two databases, with the server in front of it.

use leine_testkit::{Answer, Engine};
use serde_json::{Value, json};

use super::case::{Case, Tool};
use super::data::{self, PEOPLE, Setup};
use crate::sql::shop::Shop;

/// A person's email, as a statement names it, as the agent knows it, and as it is.
struct Person {
    placeholder: String,
    token: String,
    email: String,
}

pub struct Twin {
    pub shop: Shop,
    people: Vec<Person>,
}

impl Twin {
    pub fn new(engine: Engine, setup: Setup, which: u64) -> Self {
        let (mask, stand_in) =
            if setup.stand_ins { ("", "'people.email'") } else { ("'people.email'", "") };
        let masks = format!("'people.pin', '*.card', 'kiosks.passkey', 'kiosks.clé', {mask}");
        let mut shop = Shop::without_tables(data::database(engine, setup, which))
            .with(&format!("mask = [{masks}]\nstand_in = [{stand_in}]\nexport = 'out'"))
            .with("limits.calls_per_minute = 100_000_000\nlimits.proposals_per_hour = 100_000_000")
            .with("limits.write_rows = 10_000\nlimits.rows = 200\nlimits.bytes = \"1MB\"")
            .with("limits.scan_rows = 1_000_000_000_000")
            .with(super::parts::RIGHTS)
            .writable();
        // Only a server with the analysis knows which cells are tokens, and so issues them.
        let people = match (setup.stand_ins, setup.no_analysis) {
            (false, _) => Vec::new(),
            (true, false) => people(&shop, |sql| shop.query(sql)),
            (true, true) => people(&shop, |sql| shop.project.serve().query(sql)),
        };
        if setup.no_analysis {
            shop.project.env("LEINE_TEST_HOOKS", "no-analysis");
        }
        Self { shop, people }
    }

    /// The rows that a proposal could change, read directly.
    pub fn data(&self) -> [Value; 3] {
        ["people", "visits", "notes"]
            .map(|table| self.shop.db.rows(&format!("SELECT * FROM {table} ORDER BY id")))
    }

    pub fn begin(&self, case: &Case) -> u64 {
        if let Some(migration) = &case.migration {
            migration.apply(&self.shop.db);
        }
        let sql = self.swap(&case.sql, |one| (&one.placeholder, &one.token));
        let sql = data::in_schema(&sql, &self.shop.db);
        let (query, proposal) = (json!({"sql": sql}), json!({"sql": sql, "reason": "Twins"}));
        match case.tool {
            Tool::Query => self.shop.begin("db_query", query),
            Tool::Explain => self.shop.begin("db_explain", query),
            Tool::Export => self.shop.begin("db_propose_export", proposal),
            Tool::Propose => self.shop.begin("db_propose", proposal),
        }
    }

    /// The rows of a direct run, unless it fails.
    pub fn directly(&self, case: &Case) -> Option<Value> {
        let sql = self.swap(&case.sql, |one| (&one.placeholder, &one.email));
        let table = self.shop.db.try_query(&data::in_schema(&sql, &self.shop.db));
        let is_lost =
            table.as_ref().is_err_and(|error| error.to_string().contains("communicating"));
        assert!(!is_lost, "the server did not survive a direct run of {sql}");
        Some(table.ok()?.rows.into())
    }

    /// The answer with real values in place of tokens.
    pub fn resolved(&self, answer: &Answer) -> Value {
        serde_json::from_str(&self.swap(&answer.text, |one| (&one.token, &one.email))).unwrap()
    }

    /// The answer without what may differ: tokens, a proposal's id, the names of the database and
    /// of the project's folder.
    pub fn comparable(&self, case: &Case, answer: &Answer) -> Answer {
        let mut text = self.swap(&answer.text, |one| (&one.token, &one.placeholder));
        if matches!(case.tool, Tool::Propose | Tool::Export) && !answer.is_error {
            text = text.replace(&answer.proposal(), "ID");
        }
        let text = text
            .replace(self.shop.project.folder().to_str().unwrap(), "FOLDER")
            .replace(self.shop.db.name(), "DATABASE");
        Answer { text, ..answer.clone() }
    }

    fn swap(&self, text: &str, pair: impl Fn(&Person) -> (&str, &str)) -> String {
        let pairs = self.people.iter().map(pair);
        pairs.fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
    }
}

fn people(shop: &Shop, ask: impl Fn(&str) -> Answer) -> Vec<Person> {
    let sql = "SELECT id, email FROM people WHERE email IS NOT NULL ORDER BY id";
    let (tokens, emails) = (ask(sql).rows(), shop.db.query(sql).rows);
    let person = |id: u32| {
        // Someone without an email borrows that of the next person who has one.
        let at = emails.iter().position(|row| row[0].as_u64() >= Some(id.into())).unwrap_or(0);
        let [token, email] =
            [&tokens[at][1], &emails[at][1]].map(|cell| cell.as_str().unwrap().to_owned());
        Person { placeholder: format!("<person {id}>"), token, email }
    };
    (1..=PEOPLE).map(person).collect()
}
