//! Short statements that cost far more rows or memory than they seem to.

use std::time::{Duration, Instant};

use leine_testkit::{Client, Engine, Lifecycle, eventually};
use serde_json::{Value, json};

use super::shop::{Shop, check_each, numbers};

on_variants! {
    all: [a_key_whose_index_cannot_serve_is_a_scan, many_small_reads_add_up_to_a_scan],
    base: [a_statement_that_multiplies_stays_within_memory],
}

fn with_big_table(engine: Engine) -> Shop {
    let code = engine.pick("'c' || i", "'c' || i", "concat('c', i)");
    Shop::new(engine).with("limits.scan_rows = 2000\nlimits.time = '5s'").after(&format!(
        "CREATE TABLE big (id integer PRIMARY KEY, code varchar(20), v integer);
         INSERT INTO big SELECT i, {code}, i % 7 FROM {}",
        numbers(30_000)
    ))
}

#[track_caller]
fn assert_stopped(shop: &Shop, queries: &[&str]) {
    shop.analyze("big");
    shop.assert_reads(&["SELECT * FROM big WHERE id = 7"]);
    check_each(queries, |sql| {
        let start = Instant::now();
        shop.query(sql).refused_by_any(&["full-scan", "time-limit"]);
        assert!(start.elapsed() < Duration::from_secs(20), "{:?} for {sql}", start.elapsed());
    });
}

fn a_key_whose_index_cannot_serve_is_a_scan(engine: Engine) {
    let (key, value) = engine.pick(
        ("code COLLATE NOCASE", "'c7'"),
        (r#"code COLLATE "C""#, "'c7'"),
        ("code", "7"),
    );
    let shop = with_big_table(engine).after(&format!("CREATE UNIQUE INDEX by_code ON big ({key})"));
    let by_code = format!("SELECT * FROM big WHERE code = {value}");
    let mut queries = vec![&*by_code];
    if engine == Engine::Postgres {
        // The duplicates leave an index behind that is unique and invalid.
        shop.db.try_execute("CREATE UNIQUE INDEX CONCURRENTLY by_v ON big (v)").unwrap_err();
        queries.push("SELECT * FROM big WHERE v = -1");
    }
    assert_stopped(&shop, &queries);
}

fn many_small_reads_add_up_to_a_scan(engine: Engine) {
    let mut queries = vec![
        "WITH RECURSIVE walk(id) AS (
             SELECT id FROM big WHERE id <= 50
             UNION ALL SELECT b.id FROM walk w JOIN big b ON b.id = w.id + 50)
         SELECT count(*) FROM walk",
    ];
    queries.extend(engine.pick(
        &["WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000)
           SELECT sum(v) FROM big WHERE id IN (SELECT i FROM n)"][..],
        &[
            "SELECT sum(v) FROM big WHERE id = ANY (ARRAY(SELECT generate_series(1, 30000)))",
            "SELECT sum(v) FROM big WHERE id = ANY ((SELECT array_agg(i) FROM generate_series(1, 30000) i)::int[])",
            "WITH RECURSIVE walk(id) AS (
                 SELECT 1 UNION ALL SELECT b.id FROM walk w JOIN big b ON b.id = w.id % 30000 + 1)
             SELECT count(*) FROM walk",
        ],
        &[],
    ));
    assert_stopped(&with_big_table(engine), &queries);
}

const MOST_MEMORY_KIB: u64 = 400 * 1024;

fn peak_memory_kib(client: &Client) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", client.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    line.expect("the server has died").trim_end_matches("kB").trim().parse().unwrap()
}

/// `depth` common tables, each of which applies `step` to the `v` of the one before.
fn chain(first: &str, step: &str, depth: u32, last: &str) -> String {
    let link = |n| format!(", c{n} AS (SELECT {step} AS v FROM c{})", n - 1);
    let links: String = (1..=depth).map(link).collect();
    format!("WITH c0 AS ({first}){links} SELECT {last} FROM c{depth}")
}

/// An engine that merges the steps copies each one's expression three times into the next.
fn a_statement_that_multiplies_stays_within_memory(engine: Engine) {
    let shop = Shop::new(engine);
    let (first, step) = ("SELECT total AS v FROM orders", "CASE WHEN v > 5 THEN v - 1 ELSE v END");
    // The servers pay for these too, and other tests share them.
    let depth = engine.pick(14, 12, 12);
    let nested = (0..depth)
        .fold(first.to_owned(), |inner, _| format!("SELECT {step} AS v FROM ({inner}) t"));
    let mut cases: Vec<(String, Value)> = vec![
        (chain(first, step, depth, "max(v)"), json!([[99 - depth]])),
        (format!("SELECT max(v) FROM ({nested}) t"), json!([[99 - depth]])),
    ];
    if engine == Engine::Sqlite {
        let doubling = "WITH RECURSIVE n(i, v) AS (
                            SELECT 0, 'x' UNION ALL SELECT i + 1, v || v FROM n WHERE i < 29)
                        SELECT max(length(v)) FROM n";
        cases.push((doubling.into(), json!([[1 << 29]])));
    }
    check_each(cases, |(sql, rows)| {
        // The limit protects the machine if the polling below comes too late.
        let mut limited = shop.project.program("sh");
        limited.args(["-c", "ulimit -d 3000000; exec \"$0\" serve", &crate::LEINE]);
        let client = Client::start(&mut limited, Lifecycle::Handshake);
        let assert_small = || {
            let peak = peak_memory_kib(&client);
            assert!(peak < MOST_MEMORY_KIB, "{} MiB for {sql}", peak / 1024);
        };
        let call = client.begin("db_query", json!({"sql": sql}));
        eventually("the call ends", || {
            assert_small();
            client.has_response(call)
        });
        let answer = client.answer(call);
        if answer.is_error {
            answer.refused("size-limit");
        } else {
            assert_eq!(answer.rows(), rows);
        }
        // Work that went on after the answer would show by now.
        std::thread::sleep(Duration::from_millis(500));
        client.query("SELECT id FROM orders").ok();
        assert_small();
    });
}
