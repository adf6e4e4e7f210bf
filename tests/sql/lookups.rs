//! Exact matches on a masked column, within a budget.

use leine_testkit::{Answer, Client, Engine};
use serde_json::json;

use super::shop::{ADA_EMAIL, MASKED, Shop, column};

on_every_engine!(only_an_exact_match_works, every_value_counts_against_the_budget);

fn shop(engine: Engine) -> Shop {
    Shop::new(engine).with(r#"lookup = ["customers.email"]"#)
}

fn find(client: &Client, condition: &str) -> Answer {
    client.query(&format!("SELECT name, email FROM customers WHERE {condition}"))
}

/// The value that the agent typed must not reach the ledger either, which dropping the shop checks.
fn only_an_exact_match_works(engine: Engine) {
    let shop = shop(engine);
    assert_eq!(find(&shop, &format!("email = '{ADA_EMAIL}'")).rows(), json!([["Ada", MASKED]]));
    assert_eq!(find(&shop, "email = 'nobody@example.com'").rows(), json!([]));
    assert_eq!(column(&shop.describe("customers"), "email")["lookup"], true);
    for condition in [
        "email LIKE 'z%'",
        "email > 'm'",
        "email = name",
        "email = lower('A')",
        "upper(email) = 'A'",
        "email IN (SELECT note FROM orders)",
    ] {
        find(&shop, condition).refused("masked-column");
    }
    // As a number, MySQL would find 0 in every address.
    find(&shop, "email = 0").lacks("Ada");
    shop.project.run(&["rights"]).ok().has("customers.email").has("guess");
}

fn every_value_counts_against_the_budget(engine: Engine) {
    let shop = shop(engine).with("limits.lookups_per_hour = 4");
    find(&shop, "email IN ('a', 'b')").ok();
    find(&shop, "email = 'c' OR email = 'd' OR email = 'e'").refused("rate-limit");
    find(&shop, "email = 'c' OR email = 'd'").ok();
    find(&shop.project.serve(), "email = 'f'").refused("rate-limit").has("lookups_per_hour");
    find(&shop, "id = 1").ok();
}
