//! Runs a folder of real queries through Leine and directly, and compares the two.

#![allow(clippy::unwrap_used, reason = "a panic here is how a test fails")]

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use leine_testkit::{
    Answer, Client, Database, Engine, Project, Variant, blank_masked, row_lines, same_rows,
};
use serde_json::Value;

/// Compares Leine with direct runs. Exits 1 if anything differs or is wrongly refused.
#[derive(Parser)]
struct Options {
    /// Holds schema.sql and JSON lists of statements: queries.json, and optionally invalid.json
    /// (queries that the database rejects) and writes.json.
    folder: PathBuf,
    #[arg(long, value_parser = ["sqlite", "postgres", "mariadb", "mysql"])]
    engine: String,
    /// Columns to mask, as in guard.toml. Refusals by `masked-column` are then listed, not faults.
    #[arg(long, value_delimiter = ',')]
    mask: Vec<String>,
    #[arg(long, default_value = "target/debug/leine")]
    leine: PathBuf,
}

const RIGHTS: &str = r#"read = ["*"]
propose = ["*"]
limits = { rows = 1_000_000, bytes = "100MB", time = "60s", scan_rows = 1_000_000_000, write_rows = 1_000_000, calls_per_minute = 1_000_000, proposals_per_hour = 1_000_000 }"#;

enum Verdict {
    Same(&'static str),
    /// A refusal that the masks may justify.
    Masked(String),
    Fault(String),
}

struct Workload {
    options: Options,
    project: Project,
}

impl Workload {
    fn statements(&self, file: &str) -> Vec<String> {
        match std::fs::read_to_string(self.options.folder.join(file)) {
            Err(_) if file != "queries.json" => Vec::new(),
            text => serde_json::from_str(&text.unwrap()).unwrap(),
        }
    }

    fn fresh_data(&self) -> Database {
        let db = Database::new(match self.options.engine.as_str() {
            "sqlite" => Engine::Sqlite,
            "postgres" => Engine::Postgres,
            "mysql" => Variant::MySql.choose(),
            _ => Engine::MariaDb,
        });
        db.session()
            .execute(&std::fs::read_to_string(self.options.folder.join("schema.sql")).unwrap());
        db
    }

    fn serve(&self, db: &Database) -> Client {
        let rights = format!("{RIGHTS}\nmask = {:?}", self.options.mask);
        self.project.configure(&db.connection("workload", &rights)).accept().serve()
    }

    fn unanswered(&self, answer: &Answer) -> Verdict {
        let first_line = answer.text.lines().next().unwrap_or_default().to_owned();
        match answer.rule() {
            Some("masked-column") if !self.options.mask.is_empty() => Verdict::Masked(first_line),
            _ => Verdict::Fault(first_line),
        }
    }

    fn read(&self, client: &Client, db: &Database, sql: &str) -> Verdict {
        let answer = client.query(sql);
        if answer.is_error {
            return self.unanswered(&answer);
        }
        let table = db.query(sql);
        if !table.columns.is_empty() && answer.json()["columns"] != Value::from(&table.columns[..])
        {
            return Verdict::Fault(format!(
                "other columns: not {:?} in {:.200}",
                table.columns, answer.text
            ));
        }
        let (mut ours, mut direct) = (answer.rows(), Value::from(table.rows));
        let is_masked =
            !self.options.mask.is_empty() && !blank_masked(&mut ours, &mut direct).is_empty();
        if !same_rows(&ours, &direct) {
            Verdict::Fault(format!(
                "other rows: {:.200}\n  directly: {:.200}",
                ours.to_string(),
                direct.to_string()
            ))
        } else if row_lines(&ours) != row_lines(&direct) && sql.to_lowercase().contains("order by")
        {
            Verdict::Fault("other order: the same rows, in spite of ORDER BY".into())
        } else {
            Verdict::Same(if is_masked { "same but for masked columns" } else { "same" })
        }
    }

    fn invalid(&self, client: &Client, db: &Database, sql: &str) -> Verdict {
        let (answer, error) = (client.query(sql), db.try_query(sql).unwrap_err().to_string());
        let message = error.trim_start_matches("error returned from database: ");
        match answer.text.contains(message.split(" at line ").next().unwrap()) {
            true => Verdict::Same("the database's own error"),
            false => self.unanswered(&answer),
        }
    }

    fn write(&self, sql: &str) -> Verdict {
        let (ours, direct) = (self.fresh_data(), self.fresh_data());
        let client = self.serve(&ours);
        let answer = client.propose(sql);
        if answer.is_error {
            return self.unanswered(&answer);
        }
        let tables = client.call("db_tables", serde_json::json!({})).json()["tables"].take();
        let differing = || {
            tables.as_array().unwrap().iter().map(|name| name.as_str().unwrap()).find(|name| {
                let all = format!("SELECT * FROM {name}");
                !same_rows(&ours.rows(&all), &direct.rows(&all))
            })
        };
        if let Some(table) = differing() {
            return Verdict::Fault(format!("changed before the approval: `{table}`"));
        }
        let approval = self.project.approve(&answer.proposal());
        direct.execute(sql);
        match differing() {
            _ if !approval.status.success() => {
                Verdict::Fault(format!("not committed: {}", approval.text()))
            }
            Some(table) => Verdict::Fault(format!("other data: `{table}`")),
            None => Verdict::Same("same data"),
        }
    }

    /// Prints what is not the same and a count of each outcome, and gives whether all was well.
    fn check(&self, file: &str, judge: impl Fn(&str) -> Verdict) -> bool {
        let (mut counts, mut is_well) = (BTreeMap::<String, usize>::new(), true);
        for sql in self.statements(file) {
            let verdict = judge(&sql);
            is_well &= !matches!(verdict, Verdict::Fault(_));
            let outcome = match &verdict {
                Verdict::Same(outcome) => outcome,
                Verdict::Masked(what) | Verdict::Fault(what) => {
                    println!("{}\n  {what}", sql.split_whitespace().collect::<Vec<_>>().join(" "));
                    what.split(':').next().unwrap()
                }
            };
            *counts.entry(outcome.into()).or_default() += 1;
        }
        println!("{file}: {} statements, {counts:?}", counts.values().sum::<usize>());
        is_well
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    let workload = Workload { project: Project::new(&options.leine), options };
    workload.project.configure("").confirm(&["passphrase"]).ok();
    let db = workload.fresh_data();
    let client = workload.serve(&db);
    let reads = workload.check("queries.json", |sql| workload.read(&client, &db, sql));
    let errors = workload.check("invalid.json", |sql| workload.invalid(&client, &db, sql));
    let writes = workload.check("writes.json", |sql| workload.write(sql));
    if reads && errors && writes { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
