//! Two databases that differ only in masked values must give the agent the same answers.
//!
//! `LEINE_TWIN_QUERIES` sets the number of statements per test and `LEINE_TWIN_SEED` the first
//! seed. Statement `n` has the seed plus `n`, so one that fails can be run alone.

mod data;
mod expressions;
mod grammar;

use std::collections::BTreeMap;

use leine_testkit::{Answer, Engine, blank_masked, same_rows};
use serde_json::{Value, json};

use self::data::{PEOPLE, SECRET_PIN, Setup};
use self::grammar::{Class, Column, Grammar, Traits};
use super::setting;
use super::shop::{SECRET, Shop};

on_every_engine!(
    without_indexes,
    with_indexes,
    with_stand_ins,
    without_the_analysis,
    without_the_engine_check,
    the_grammar_is_valid_and_its_misuses_would_leak,
);

fn without_indexes(engine: Engine) {
    run(engine, Setup::default());
}

fn with_indexes(engine: Engine) {
    run(engine, Setup { indexed: true, ..Setup::default() });
}

fn with_stand_ins(engine: Engine) {
    run(engine, Setup { indexed: true, stand_ins: true, hook: None });
}

fn without_the_analysis(engine: Engine) {
    run(engine, Setup { hook: Some("no-analysis"), ..Setup::default() });
}

fn without_the_engine_check(engine: Engine) {
    run(engine, Setup { hook: Some("no-engine-check"), ..Setup::default() });
}

struct Case {
    tool: &'static str,
    sql: String,
    columns: Vec<Column>,
    traits: Traits,
}

impl Case {
    fn generate(engine: Engine, setup: Setup, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let (hostile, stand_ins) = (random.bool() || setup.hook.is_some(), setup.stand_ins);
        let mut grammar =
            Grammar { random, engine, stand_ins, hostile, traits: Traits::default(), names: 0 };
        let (tool, sql, columns) = if grammar.one_in(8) {
            ("db_propose", grammar.write(), Vec::new())
        } else {
            let depth = grammar.random.u8(..3);
            let query = grammar.query(depth, true);
            (if grammar.one_in(8) { "db_explain" } else { "db_query" }, query.sql, query.columns)
        };
        Self { tool, sql, columns, traits: grammar.traits }
    }
}

/// A person's email, as a statement names it, as the agent knows it, and as it is.
struct Person {
    placeholder: String,
    token: String,
    email: String,
}

struct Twin {
    shop: Shop,
    people: Vec<Person>,
}

impl Twin {
    fn new(engine: Engine, setup: Setup, which: u64) -> Self {
        let shop = data::twin(engine, setup, which);
        let person = |id| {
            // Someone without an email borrows that of the next person who has one.
            let sql = format!(
                "SELECT email FROM people WHERE email IS NOT NULL ORDER BY id < {id}, id LIMIT 1"
            );
            let [token, email] = [shop.query(&sql).rows(), shop.db.rows(&sql)]
                .map(|rows| rows[0][0].as_str().unwrap().to_owned());
            Person { placeholder: format!("<person {id}>"), token, email }
        };
        let people = (1..=PEOPLE).filter(|_| setup.stand_ins).map(person).collect();
        Self { shop, people }
    }

    fn swap(&self, text: &str, pair: impl Fn(&Person) -> (&str, &str)) -> String {
        self.people
            .iter()
            .map(pair)
            .fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
    }

    fn begin(&self, case: &Case) -> u64 {
        let mut arguments =
            json!({"sql": self.swap(&case.sql, |one| (&one.placeholder, &one.token))});
        if case.tool == "db_propose" {
            arguments["reason"] = "Twins".into();
        }
        self.shop.begin(case.tool, arguments)
    }

    /// The answer without what may differ: tokens, a proposal's id, the database's name.
    fn comparable(&self, case: &Case, answer: &Answer) -> Answer {
        let mut text = self.swap(&answer.text, |one| (&one.token, &one.placeholder));
        if case.tool == "db_propose" && !answer.is_error {
            text = text.replace(&answer.proposal(), "ID");
        }
        Answer { text: text.replace(self.shop.db.name(), "DATABASE"), ..answer.clone() }
    }

    /// Holds an answer against the same statement run directly.
    fn judge(&self, case: &Case, answer: &Answer) -> Result<(), String> {
        let sql = self.swap(&case.sql, |one| (&one.placeholder, &one.email));
        let wrongly_refused = answer.rule().is_some() && !case.traits.misuses;
        if case.tool != "db_query" {
            return if wrongly_refused { Err("wrongly refused".into()) } else { Ok(()) };
        } else if answer.is_error && case.traits.misuses {
            return Ok(());
        }
        let mut direct = match self.shop.db.try_query(&sql) {
            Ok(_) if answer.is_error => return Err("wrongly refused or failed".into()),
            Ok(table) => Value::from(table.rows),
            Err(_) => return Ok(()),
        };
        let text = self.swap(&answer.text, |one| (&one.token, &one.email));
        let mut json: Value = serde_json::from_str(&text).unwrap();
        let masked = blank_masked(&mut json["rows"], &mut direct);
        let is_plain = |at: &usize| case.columns[*at].class == Class::Plain;
        if !case.traits.misuses && masked.iter().any(is_plain) {
            return Err("a plain column is masked".into());
        }
        let is_open = case.traits.arbitrary || json["truncated"] == true;
        match is_open || same_rows(&json["rows"], &direct) {
            true => Ok(()),
            false => Err(format!("directly: {:.600}", direct.to_string())),
        }
    }
}

fn alike(case: &Case, [left, right]: &[Answer; 2]) -> bool {
    if case.traits.by_token && case.tool == "db_query" && !left.is_error && !right.is_error {
        let both_cut = left.json()["truncated"] == true && right.json()["truncated"] == true;
        return both_cut || same_rows(&left.rows(), &right.rows());
    }
    left.text == right.text
}

fn run(engine: Engine, setup: Setup) {
    let twins = [0, 1].map(|which| Twin::new(engine, setup, which));
    let data = || {
        ["people", "visits", "notes"]
            .map(|table| twins[0].shop.db.rows(&format!("SELECT * FROM {table} ORDER BY id")))
    };
    let before = data();
    let count = setting("LEINE_TWIN_QUERIES", if setup.hook.is_some() { 150 } else { 300 });
    let mut outcomes = BTreeMap::<String, u64>::new();
    let mut faults = Vec::new();
    let seeds = (setting("LEINE_TWIN_SEED", 1)..).take(count as usize);
    let mut cases: Vec<_> = seeds.map(|seed| (seed, Case::generate(engine, setup, seed))).collect();
    // Dry runs leave dead rows, whose sizes differ between the twins and then move PostgreSQL's plans.
    cases.sort_by_key(|(_, case)| case.tool == "db_propose");
    for (seed, case) in cases {
        let calls = twins.each_ref().map(|twin| (twin, twin.begin(&case)));
        let answers = calls.map(|(twin, id)| twin.shop.answer(id));
        let comparable = [0, 1].map(|which| twins[which].comparable(&case, &answers[which]));
        let shows =
            |secret| answers.iter().any(|answer| answer.text.to_lowercase().contains(secret));
        let verdict = if shows(SECRET) || shows(SECRET_PIN) {
            Err("a masked value came out".into())
        } else if setup.hook.is_some() {
            // One layer alone promises only the above.
            if !alike(&case, &comparable) {
                println!("only the other layer catches: {}", case.sql);
            }
            Ok(())
        } else if !alike(&case, &comparable) {
            Err(format!("the twin says: {:.600}", comparable[1].text))
        } else {
            twins[0].judge(&case, &answers[0])
        };
        faults.extend(
            verdict
                .err()
                .map(|fault| format!("seed {seed}: {:.1600}\n{fault}", comparable[0].to_string())),
        );
        let outcome = match answers[0].rule() {
            Some(rule) => format!("refused[{rule}]"),
            None => if answers[0].is_error { "failed" } else { "answered" }.into(),
        };
        *outcomes.entry(outcome).or_default() += 1;
    }
    println!("{engine:?}: {count} statements, {outcomes:?}");
    assert!(
        faults.is_empty(),
        "{} faults, first:\n\n{}",
        faults.len(),
        faults[..faults.len().min(8)].join("\n\n")
    );
    let fewest = count / if setup.hook.is_some() { 10 } else { 2 };
    assert!(outcomes.get("answered").unwrap_or(&0) >= &fewest, "too few were answered");
    assert_eq!(data(), before);
}

/// Guards the other tests against a grammar that drifts into SQL which no engine would run.
fn the_grammar_is_valid_and_its_misuses_would_leak(engine: Engine) {
    let setup = Setup { indexed: true, ..Setup::default() };
    let twins = [0, 1].map(|which| data::database(engine, setup, which));
    let cases = (0..600).map(|seed| Case::generate(engine, setup, seed));
    let (mut invalid, mut misuses, mut leaks) = (Vec::new(), 0, 0);
    for case in cases.filter(|case| case.tool == "db_query") {
        let [left, right] =
            twins.each_ref().map(|db| db.try_query(&case.sql).map_err(|error| error.to_string()));
        if case.traits.misuses {
            let plain = |table: Result<leine_testkit::Table, _>| {
                let cells = |row: Vec<Value>| {
                    row.into_iter()
                        .zip(&case.columns)
                        .filter(|(_, column)| column.class == Class::Plain)
                        .map(|(cell, _)| cell)
                        .collect::<Vec<_>>()
                };
                table.map(|table| table.rows.into_iter().map(cells).collect::<Vec<_>>())
            };
            misuses += 1;
            leaks += u32::from(plain(left) != plain(right));
        } else if let Err(error) = left {
            invalid.push(format!("{}\n{error}", case.sql));
        }
    }
    assert!(invalid.is_empty(), "{}", invalid.join("\n\n"));
    assert!(misuses > 100 && leaks > misuses / 3, "{leaks} of {misuses} misuses would leak");
}
