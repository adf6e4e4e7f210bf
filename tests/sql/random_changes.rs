//! For random changes: a dry run leaves the database as it was, and a commit does what was shown.

use std::collections::BTreeMap;

use fastrand::Rng;
use leine_testkit::Engine;
use serde_json::{Value, json};

use super::setting;
use super::shop::{Shop, trigger};

on_every_engine!(a_commit_differs_by_exactly_what_was_shown);

const TABLES: [&str; 5] = ["teams", "members", "badges", "trail", "totals"];
const FRESH: &str = "[set at commit]";

type Row = BTreeMap<String, Value>;
type Data = BTreeMap<&'static str, Vec<Row>>;

fn shop(engine: Engine) -> Shop {
    let serial = engine.pick(
        "integer PRIMARY KEY AUTOINCREMENT",
        "serial PRIMARY KEY",
        "integer AUTO_INCREMENT PRIMARY KEY",
    );
    Shop::new(engine)
        .after(&format!(
            "CREATE TABLE teams (id {serial}, code integer UNIQUE, n integer, label varchar(20));
             CREATE TABLE members (id {serial}, team integer, boss integer, n integer,
                 FOREIGN KEY (team) REFERENCES teams (code) ON DELETE CASCADE ON UPDATE CASCADE,
                 FOREIGN KEY (boss) REFERENCES members (id) ON DELETE SET NULL);
             CREATE TABLE badges (member integer, n integer,
                 FOREIGN KEY (member) REFERENCES members (id) ON DELETE CASCADE);
             CREATE TABLE trail (id {serial}, n integer);
             CREATE TABLE totals (id integer PRIMARY KEY, n integer);
             INSERT INTO totals VALUES (1, 0)"
        ))
        .after(&trigger(
            engine,
            "trace",
            "AFTER UPDATE ON teams",
            "INSERT INTO trail (n) VALUES (NEW.n)",
        ))
        .after(&trigger(engine, "tally", "AFTER INSERT ON members", "UPDATE totals SET n = n + 1"))
        .with("limits.calls_per_minute = 1_000_000")
        .with("limits.bytes = 1_000_000")
        .writable()
}

const REFILL: &str = "
    DELETE FROM badges; UPDATE members SET boss = NULL; DELETE FROM members; DELETE FROM teams;
    INSERT INTO teams (code, n, label) VALUES (1, 0, 'a'), (2, 1, NULL), (3, 2, 'it''s');
    INSERT INTO members (team, n) VALUES (1, 0), (1, 1), (2, 2), (3, 1), (NULL, 0);
    UPDATE members SET boss = (SELECT id FROM (SELECT min(id) AS id FROM members) AS first) WHERE n = 1;
    INSERT INTO badges SELECT id, n FROM members WHERE n > 0;
    INSERT INTO badges SELECT id, n FROM members WHERE n = 2";

fn statement(random: &mut Rng, engine: Engine) -> String {
    let (a, b) = (random.u8(0..4), random.u8(1..6));
    let filter = [
        format!("n = {a}"),
        format!("n <> {a}"),
        format!("n < {a} OR n IS NULL"),
        format!("n IN (SELECT n % 3 FROM totals WHERE id = 1) OR n = {a}"),
    ];
    let filter = random.choice(filter).unwrap();
    let table = random.choice(["teams", "members", "badges"]).unwrap();
    let on_conflict = "ON CONFLICT (code) DO UPDATE SET n = teams.n + 1";
    let on_conflict = engine.pick(on_conflict, on_conflict, "ON DUPLICATE KEY UPDATE n = n + 1");
    match random.u8(0..9) {
        0 | 1 => format!("DELETE FROM {table} WHERE {filter}"),
        2 => format!("UPDATE {table} SET n = n + {a} WHERE {filter}"),
        3 => format!("UPDATE teams SET code = code + {b}0, label = 'x{a}' WHERE {filter}"),
        4 => format!("UPDATE members SET team = {b} WHERE {filter}"),
        5 => format!("INSERT INTO teams (code, n) VALUES ({b}, {a}), (1{b}, NULL) {on_conflict}"),
        6 => format!("INSERT INTO members (team, n) SELECT code, {a} FROM teams WHERE {filter}"),
        7 => format!("INSERT INTO teams (code, n, label) VALUES ({b}, {a}, '')"),
        _ => format!("INSERT INTO badges SELECT id, {a} FROM members WHERE n = {a} AND id < 0"),
    }
}

fn data(shop: &Shop) -> Data {
    let rows = |table| {
        let all = shop.db.query(&format!("SELECT * FROM {table}"));
        let named = |row: Vec<Value>| all.columns.iter().cloned().zip(row).collect();
        let mut rows: Vec<Row> = all.rows.clone().into_iter().map(named).collect();
        rows.sort_by_key(|row| json!(row).to_string());
        rows
    };
    TABLES.into_iter().map(|table| (table, rows(table))).collect()
}

fn fits(shown: &Row, row: &Row) -> bool {
    shown.iter().all(|(name, value)| value == FRESH || row[name] == *value || row[name] == FRESH)
}

/// Applies the rows that `tables` show. They do not say in which order the statements met them.
fn apply(tables: &[&Value], rows: &mut Vec<Row>) -> Result<(), String> {
    let mut waiting = Vec::new();
    for table in tables {
        let names: Vec<String> = serde_json::from_value(table["columns"].clone()).unwrap();
        let side = |cells: &Value| -> Option<Row> {
            Some(names.iter().cloned().zip(cells.as_array()?.iter().cloned()).collect())
        };
        let shown = table["rows"].as_array().unwrap().iter();
        waiting.extend(shown.map(|row| (side(&row["before"]), side(&row["after"]))));
    }
    // A row is changed before it is deleted.
    waiting.sort_by_key(|(before, after)| (after.is_none(), before.is_some()));
    while !waiting.is_empty() {
        let place = |before: &Option<Row>| match before {
            None => Some(rows.len()),
            Some(before) => {
                let is_equal = |row: &Row| before.iter().all(|(name, value)| row[name] == *value);
                rows.iter().position(is_equal)
            }
        };
        let next = waiting.iter().enumerate().find_map(|(at, it)| Some((at, place(&it.0)?)));
        let (next, at) = next.ok_or(format!("these rows were not there: {waiting:?}"))?;
        match waiting.remove(next) {
            (None, after) => rows.extend(after),
            (_, Some(after)) => rows[at].extend(after),
            (_, None) => drop(rows.remove(at)),
        }
    }
    Ok(())
}

fn compare(preview: &Value, before: &Data, after: &Data) -> Result<(), String> {
    let all = ["changes", "indirect"].map(|part| preview[part].as_array().into_iter().flatten());
    let all: Vec<_> = all.into_iter().flatten().collect();
    for table in TABLES {
        let own = all.iter().copied().filter(|it| it["table"] == table);
        let (counted, shown): (Vec<_>, Vec<_>) = own.partition(|it| it["counts"].is_object());
        let (mut expected, mut found) = (before[table].clone(), after[table].clone());
        apply(&shown, &mut expected)?;
        if let [counted] = counted[..] {
            // Each update of `totals` adds one.
            let growth = match table {
                "totals" => found[0]["n"].as_u64().unwrap() - expected[0]["n"].as_u64().unwrap(),
                _ => (found.len() - expected.len()) as u64,
            };
            let kind = if table == "totals" { "updated" } else { "inserted" };
            if counted["counts"][kind] != growth || preview["caveats"].is_null() {
                return Err(format!("{growth} rows were {kind} in {table}"));
            }
            continue;
        }
        // A row with a fresh value could take the place of one without.
        expected.sort_by_key(|row| row.values().any(|value| value == FRESH));
        for row in expected {
            let at = found.iter().position(|it| fits(&row, it));
            found.remove(at.ok_or(format!("{table} lacks {row:?}"))?);
        }
        if !found.is_empty() {
            return Err(format!("{table} also has {found:?}"));
        }
    }
    Ok(())
}

/// `LEINE_CHANGES` proposals, from the seed `LEINE_CHANGE_SEED` on.
fn a_commit_differs_by_exactly_what_was_shown(engine: Engine) {
    let shop = shop(engine);
    let (first, mut committed) = (setting("LEINE_CHANGE_SEED", 0), 0);
    for seed in first..first + setting("LEINE_CHANGES", 20) {
        let mut random = Rng::with_seed(seed);
        let statements: Vec<_> =
            (0..random.u8(1..3)).map(|_| statement(&mut random, engine)).collect();
        let sql = statements.join("; ");
        shop.db.execute(REFILL);
        shop.db.execute("BEGIN");
        let direct = shop.db.try_execute(&sql);
        shop.db.execute("ROLLBACK");

        let (before, counter) = (data(&shop), shop.counter("teams"));
        let arguments = json!({"sql": sql, "reason": "Chance", "dedupe_key": seed.to_string()});
        let answer = shop.call("db_propose", arguments);
        assert_eq!(data(&shop), before, "seed {seed}: {answer}");
        assert!(shop.counter("teams") <= counter + 4, "seed {seed}: {answer}");
        if direct.is_err() {
            answer.failed();
            continue;
        }
        let id = answer.proposal();
        let listed = shop.project.records(&["proposals"]);
        let preview = &listed.iter().find(|it| it["id"] == id).unwrap()["preview"];
        shop.project.approve(&id).ok();
        let verdict = compare(preview, &before, &data(&shop));
        assert_eq!(verdict, Ok(()), "seed {seed}: {preview}");
        committed += 1;
    }
    assert!(committed > 10);
}
