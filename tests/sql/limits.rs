//! Rows, bytes and calls per minute.

use leine_testkit::{Answer, Engine};
use serde_json::json;

use super::shop::{Shop, numbers};

on_variants! {
    all: [
        rows_are_capped_in_every_shape,
        bytes_are_capped,
        a_huge_cell_is_cut,
        an_endless_result_stops_at_the_cap,
    ],
    base: [
        processes_share_the_call_limit,
    ],
}

fn size(answer: &Answer) -> (usize, bool) {
    (answer.rows().as_array().unwrap().len(), answer.json()["truncated"] == true)
}

fn with_items(engine: Engine) -> Shop {
    Shop::new(engine).after(&format!("CREATE TABLE items AS SELECT i FROM {}", numbers(1000)))
}

fn rows_are_capped_in_every_shape(engine: Engine) {
    let shop = with_items(engine).with("limits.rows = 10");
    assert_eq!(size(&shop.query("SELECT i FROM items WHERE i <= 10")), (10, false));
    for sql in [
        "SELECT i FROM items WHERE i <= 11",
        "SELECT i FROM items LIMIT 500",
        "SELECT i FROM items -- LIMIT 1",
        "/* why */ WITH o AS (SELECT * FROM items) SELECT * FROM o",
        "SELECT i FROM items UNION ALL SELECT i FROM items;",
    ] {
        assert_eq!(size(&shop.query(sql)), (10, true), "{sql}");
    }
    assert_eq!(shop.query("SELECT i FROM items ORDER BY i DESC").rows()[0], json!([1000]));
    shop.assert_reads(&["SELECT count(*) FROM (SELECT i FROM items) whole"]);
}

fn bytes_are_capped(engine: Engine) {
    let shop = with_items(engine).with("limits.bytes = \"2KB\"");
    // The last two grow when they are escaped.
    for text in ["plain text", "ü🙂ü🙂ü🙂", "\u{200b}\u{200b}\u{200b}\u{200b}", "\"\"\"\"\"\"\"\""]
    {
        let answer = shop.query(&format!("SELECT i, '{text}' AS t FROM items ORDER BY i"));
        assert!((1000..=2048).contains(&answer.text.len()) && size(&answer).1, "{answer}");
        assert_eq!(answer.rows()[0], json!([1, text]));
    }
}

fn a_huge_cell_is_cut(engine: Engine) {
    let shop = Shop::new(engine);
    let text =
        engine.pick("hex(zeroblob(1000000))", "repeat('ü', 2000000)", "repeat('ü', 2000000)");
    let blob =
        engine.pick("zeroblob(2000000)", "repeat('a', 2000000)::bytea", "repeat(x'00', 2000000)");
    for cell in [text, blob] {
        let answer = shop.query(&format!("SELECT 7, {cell}"));
        assert!(answer.text.len() <= 48 * 1024 && size(&answer) == (1, true), "{answer}");
        assert_eq!(answer.rows()[0][0], 7);
    }
    shop.query(&format!("SELECT {blob} AS b")).has("2000000");
    shop.assert_reads(&["SELECT id FROM orders"]);
}

fn an_endless_result_stops_at_the_cap(engine: Engine) {
    let shop = with_items(engine).with("limits.scan_rows = 1_000_000_000_000_000");
    let answer = shop.query("SELECT a.i FROM items a, items b, items c, items d");
    assert_eq!(size(&answer), (1000, true));
    shop.assert_reads(&["SELECT id FROM orders"]);
}

fn processes_share_the_call_limit(engine: Engine) {
    let shop = Shop::new(engine).with("limits.calls_per_minute = 6");
    let other = shop.project.serve();
    for client in [&*shop, &other].repeat(3) {
        client.query("SELECT 1").ok();
    }
    for client in [&*shop, &other, &shop.project.serve()] {
        client.query("SELECT 1").refused("rate-limit").has("calls_per_minute");
    }
}
