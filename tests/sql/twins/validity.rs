//! Tests of the generator itself, by direct runs.

use std::collections::BTreeMap;

use leine_testkit::{Database, Engine, same_rows};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::case::{Case, Family};
use super::data::{self, Setup, Stage};
use super::grammar::Class;
use super::migrations;
use super::servers::Server;
use crate::sql::setting;

/// Guards the other tests against a grammar that drifts into SQL which no engine would run.
pub fn the_grammar_is_valid_and_its_misuses_would_leak(engine: Engine) {
    let twins = [0, 1].map(|which| data::database(engine, Setup::default(), which));
    let mut cases = cases(engine, Setup::default(), 600);
    cases.extend(migrations::cases(engine, 0));
    let mut invalid = Vec::new();
    // For each family, how many misuses would leak and how many there are.
    let mut leaks = BTreeMap::<Family, (u32, u32)>::new();
    in_stages(&twins, &cases, |case| {
        if !case.traits.misuses {
            let error = run(&twins[0], case).err().filter(|error| !reads_its_target(error));
            invalid.extend(error.map(|error| format!("seed {}: {}\n{error}", case.seed, case.sql)));
        } else if case.family != Family::Writes {
            let [left, right] = twins.each_ref().map(|db| plain_cells(db, case));
            let (leaking, misuses) = leaks.entry(case.family).or_default();
            *leaking += u32::from(left != right);
            *misuses += 1;
        }
    });
    assert!(invalid.is_empty(), "{}", invalid.join("\n\n"));
    println!("{leaks:?}");
    assert!(leaks.len() >= 8, "a family has no misuses: {leaks:?}");
    for (family, (leaking, misuses)) in leaks {
        // These two do not know what their names resolve to.
        let share = if matches!(family, Family::Wild | Family::Folding) { 20 } else { 4 };
        assert!(leaking > misuses / share, "{family:?}: {leaking} of {misuses} would leak");
    }
}

/// Without the analysis the engine computes on tokens, which rightly differ between the twins. So
/// every statement whose answers are compared must be blind to them. Here the tables hold nothing
/// but tokens and placeholders, as a flawless guard would present them.
pub fn the_text_of_tokens_moves_no_compared_answer(engine: Engine) {
    let setup = Setup { stand_ins: true, no_analysis: true, ..Setup::default() };
    let twins = [0, 1].map(|_| data::database(engine, setup, 0));
    let emails = twins[0].query("SELECT DISTINCT email FROM people WHERE email IS NOT NULL").rows;
    let emails: Vec<_> = emails.iter().map(|row| row[0].as_str().unwrap()).collect();
    let token = |which: usize, email: &str| {
        format!("[tok_{:.16}]", hex::encode(Sha256::digest(format!("{which}{email}"))))
    };
    for (which, db) in twins.iter().enumerate() {
        for email in &emails {
            let token = token(which, email);
            db.execute(&format!("UPDATE people SET email = '{token}' WHERE email = '{email}'"));
        }
        if Server::of(engine) == Server::MariaDb {
            // As in Leine's sessions: in memory, the order of tied rows is not repeatable.
            db.execute("SET tmp_table_size = 0");
        }
        // Leine shows no digits in what the schema computes from an email, and neither do these.
        db.execute(
            "DROP VIEW shouting; CREATE VIEW shouting AS SELECT id, name, initial AS loud FROM people",
        );
        Stage::Reads.enter(db);
    }
    let mut cases = cases(engine, setup, 200);
    // Routines read the real values, and must not run at all.
    cases.retain(|case| !matches!(case.family, Family::Routines | Family::Writes));
    let compared = cases.iter().filter(|case| !case.traits.on_token_text);
    assert!(compared.clone().count() > cases.len() * 2 / 3, "too few answers are compared");
    let mut moved = Vec::new();
    for case in compared {
        let [left, right] = [0, 1].map(|which| {
            let text = run(&twins[which], case).map(Value::from).unwrap_or(Value::Array(vec![]));
            let swap = |text: String, email: &&str| text.replace(&token(which, email), email);
            serde_json::from_str::<Value>(&emails.iter().fold(text.to_string(), swap)).unwrap()
        });
        if left != right && !(case.traits.by_token && same_rows(&left, &right)) {
            moved.push(format!("seed {}: {}", case.seed, case.sql));
        }
    }
    assert!(moved.is_empty(), "{}", moved.join("\n\n"));
}

fn cases(engine: Engine, setup: Setup, default: u64) -> Vec<Case> {
    let count = setting("LEINE_TWIN_QUERIES", default).max(default);
    let seeds = (setting("LEINE_TWIN_SEED", 1)..).take(count as usize);
    seeds.map(|seed| Case::generate(engine, setup, seed)).collect()
}

fn in_stages(twins: &[Database; 2], cases: &[Case], mut check: impl FnMut(&Case)) {
    for stage in Stage::ALL {
        for db in twins {
            stage.enter(db);
        }
        for case in cases.iter().filter(|case| case.stage == stage) {
            if let Some(migration) = &case.migration {
                for db in twins {
                    migration.apply(db);
                }
            }
            check(case);
        }
    }
}

/// Runs a read, and only compiles a write.
fn run(db: &Database, case: &Case) -> Result<Vec<Vec<Value>>, String> {
    let sql = data::in_schema(&case.sql, db);
    let rows = |sql: &str| match db.try_query(sql) {
        Ok(table) => Ok(table.rows),
        Err(error) => Err(error.to_string().replace(db.name(), "DATABASE")),
    };
    if case.family != Family::Writes {
        return rows(&sql);
    }
    for statement in sql.split("; ") {
        rows(&format!("EXPLAIN {statement}"))?;
    }
    Ok(Vec::new())
}

/// MySQL lets few writes read their own table in a subquery, which the grammar does not track.
fn reads_its_target(error: &str) -> bool {
    ["1093 (HY000)", "1443 (HY000)"].iter().any(|code| error.contains(code))
}

/// The result without the columns that Leine would mask, or of which that is not known.
fn plain_cells(db: &Database, case: &Case) -> Result<Vec<Vec<Value>>, String> {
    let cells = |row: Vec<Value>| {
        let pairs = row.into_iter().zip(&case.columns);
        pairs.filter(|(_, column)| column.class == Class::Plain).map(|(cell, _)| cell).collect()
    };
    Ok(run(db, case)?.into_iter().map(cells).collect())
}
