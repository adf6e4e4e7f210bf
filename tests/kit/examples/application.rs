//! Sets an application's database up with `leine init --lookup`, and looks for leaks and wrong answers.

#![allow(clippy::unwrap_used, reason = "a panic here is how a test fails")]

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use leine_testkit::{Answer, Client, Database, Engine, Project, same_rows};
use serde_json::{Value, json};

/// Exits 1 if a private value reaches the agent, or a query is answered wrongly.
#[derive(Parser)]
struct Options {
    /// Holds schema.sql, data.sql and app.json, which has `engine`, `private` (each with `sql` and
    /// the `hidden` text) and `queries` (each with `sql`, `check` and the `clear` columns).
    folder: PathBuf,
    /// A database that is loaded already.
    #[arg(long)]
    url: Option<String>,
    #[arg(long, default_value = "target/debug/leine")]
    leine: PathBuf,
}

/// An answer may hide what it does not have to show in clear.
fn is_right(answer: &Answer, query: &Value, direct: Vec<Vec<Value>>) -> bool {
    let clear: Vec<usize> = serde_json::from_value(query["clear"].clone()).unwrap_or_default();
    let pick = |row: &[Value]| Value::from_iter(clear.iter().map(|at| row[*at].clone()));
    let rows = answer.rows();
    let ours =
        Value::from_iter(rows.as_array().unwrap().iter().map(|row| pick(row.as_array().unwrap())));
    answer.json()["truncated"] == true
        || same_rows(&ours, &direct.iter().map(|row| pick(row)).collect())
}

fn leaks(client: &Client, private: &[Value]) -> usize {
    let tables = client.call("db_tables", json!({})).json()["tables"].take();
    let all = tables
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("SELECT * FROM {} LIMIT 50", it.as_str().unwrap()));
    let asked = private.iter().map(|it| it["sql"].as_str().unwrap().to_owned());
    let answers: Vec<_> = all.chain(asked).map(|sql| (client.query(&sql).text, sql)).collect();
    let is_leaked = |entry: &&Value| {
        let found =
            answers.iter().find(|(text, _)| text.contains(entry["hidden"].as_str().unwrap()));
        found.inspect(|(_, sql)| println!("leaked: {} in {sql}", entry["what"])).is_some()
    };
    private.iter().filter(is_leaked).count()
}

fn main() -> ExitCode {
    let options = Options::parse();
    let read = |name: &str| std::fs::read_to_string(options.folder.join(name)).unwrap();
    let app: Value = read("app.json").parse().unwrap();
    let loaded = options.url.is_none().then(|| {
        let db = Database::new(match app["engine"].as_str().unwrap() {
            "sqlite" => Engine::Sqlite,
            "postgres" => Engine::Postgres,
            _ => Engine::MariaDb,
        });
        ["schema.sql", "data.sql"].iter().for_each(|file| db.session().execute(&read(file)));
        db
    });
    let url = options.url.as_deref().or(loaded.as_ref().map(Database::url)).unwrap();
    let project = Project::new(&options.leine);
    project.run(&["init", "--lookup", url]).ok();
    project.set_passphrase();
    let (client, direct) = (project.serve(), leine_testkit::Session::open(url));
    let private = app["private"].as_array().unwrap();
    let (leaked, mut outcomes) = (leaks(&client, private), BTreeMap::<_, usize>::new());
    for query in app["queries"].as_array().unwrap() {
        let sql = query["sql"].as_str().unwrap();
        let mut answer = client.query(sql);
        if query["needs"] == "person" {
            assert!(answer.is_error, "it needs a person, and was answered: {sql}");
            let proposal = client.call("db_propose_read", json!({"sql": sql, "reason": "Asked"}));
            project.approve(&proposal.proposal()).ok();
            answer = client.query(sql);
        }
        let outcome = match answer.rule() {
            Some(rule) => rule.to_owned(),
            None if answer.is_error => "failed".into(),
            None if !answer.text.contains(query["contains"].as_str().unwrap_or_default()) => {
                "wrong".into()
            }
            None if query["check"] != "equal"
                || is_right(&answer, query, direct.query(sql).rows) =>
            {
                "answered".into()
            }
            None => "wrong".into(),
        };
        if outcome != "answered" {
            println!("{outcome}: {sql:.120}\n  {:.200}", answer.text.lines().next().unwrap());
        }
        *outcomes.entry(outcome).or_default() += 1;
    }
    println!("{leaked} of {} private values leaked; queries: {outcomes:?}", private.len());
    if leaked == 0 && !outcomes.contains_key("wrong") {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
