//! A value that the agent compares with a protected column may be a real one, so the audit log keeps
//! it only as a keyed hash. The rest of the call stays readable.

use std::sync::LazyLock;

use leine_sandbox::{Sandbox, sha256};
use leine_testkit::{Engine, build_guest};
use serde_json::json;

use super::shop::{ADA_EMAIL, SECRET, Shop, check_each};

on_variants! {
    base: [a_refused_guess_is_not_kept, a_lookup_hides_only_its_own_values],
}

#[track_caller]
fn assert_only_the_guess_is_gone(shop: &Shop) {
    let audit = shop.audit_text();
    assert!(!audit.contains(SECRET), "the guess is kept: {audit}");
    shop.project.assert_home_lacks(SECRET);
    assert!(audit.contains("name <> 'Readable'"), "more than the guess is gone: {audit}");
    shop.assert_chain_holds();
}

fn a_refused_guess_is_not_kept(engine: Engine) {
    let calls = [
        ("db_query", "SELECT id FROM customers WHERE email = GUESS"),
        ("db_query", "SELECT id FROM customers c WHERE GUESS <> c.email"),
        ("db_query", "SELECT id FROM customers WHERE email IN ('a', GUESS)"),
        ("db_query", "SELECT id FROM customers WHERE lower(email) LIKE GUESS"),
        ("db_query", "SELECT id FROM contacts WHERE address = GUESS"),
        ("db_explain", "SELECT id FROM customers WHERE email = GUESS"),
        ("db_propose", "DELETE FROM customers WHERE email = GUESS"),
    ];
    check_each(
        ["mask = ['customers.email']", "mask = []\nstand_in = ['customers.email']"],
        |keys| {
            let shop = Shop::new(engine)
                .after("CREATE VIEW contacts AS SELECT id, name, email AS address FROM customers")
                .with(keys)
                .writable();
            for (tool, sql) in calls {
                let sql =
                    sql.replace("GUESS", &format!("'{ADA_EMAIL}'")) + " AND name <> 'Readable'";
                let mut arguments = json!({"sql": sql});
                if tool == "db_propose" {
                    arguments["reason"] = "She asked".into();
                }
                // Not the shop's own client, since a refusal may quote the guess back to its author.
                shop.project
                    .serve()
                    .call(tool, arguments)
                    .refused_by_any(&["masked-column", "stand-in"]);
            }
            assert_eq!(shop.audit(&["--outcome", "refused"]).len(), calls.len());
            assert_only_the_guess_is_gone(&shop);
        },
    );
}

fn a_lookup_hides_only_its_own_values(engine: Engine) {
    let shop = Shop::new(engine).with("lookup = ['customers.email']");
    let filter = format!("WHERE email = '{ADA_EMAIL}' AND name <> 'Readable'");
    assert_eq!(shop.query(&format!("SELECT id FROM customers {filter}")).rows(), json!([[1]]));
    shop.query(&format!("SELECT typo FROM customers {filter}")).error();
    shop.query(&format!("SELECT id FROM customers {filter} ORDER BY email"))
        .refused("masked-column");
    assert_only_the_guess_is_gone(&shop);
}

fn behind_another_plugin(keys: &str) -> Shop {
    static PLUGIN: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let sandbox = Sandbox::new(concat!(env!("CARGO_TARGET_TMPDIR"), "/plugin-cache"));
        sandbox.pack("rogue", &build_guest("build-guest", "tests/guests/rogue")).unwrap()
    });
    let shop = Shop::new(Engine::Sqlite).with("plugin = 'rogue'").with(keys);
    shop.project.write("plugins/rogue.wasm", &*PLUGIN);
    let pin = format!("[plugins.rogue]\nsha256 = '{}'\n", sha256(&PLUGIN));
    shop.project.configure(&(pin + &shop.toml())).set_passphrase();
    shop
}

#[test]
fn a_plugins_argument_may_have_any_name_on_sqlite() {
    let sql =
        format!("SELECT id FROM customers WHERE email = '{ADA_EMAIL}' AND name <> 'Readable'");
    check_each(
        [("lookup = ['customers.email']", None), ("", Some("masked-column"))],
        |(keys, rule)| {
            let shop = behind_another_plugin(keys);
            let answer = shop.call("rogue_run", json!({"statement": sql}));
            assert_eq!((answer.rule(), answer.is_error), (rule, rule.is_some()), "{answer}");
            assert_only_the_guess_is_gone(&shop);
        },
    );
}

#[test]
fn a_plugin_may_build_the_lookup_itself_on_sqlite() {
    let shop = behind_another_plugin("lookup = ['customers.email']");
    let answer = shop.call("rogue_find", json!({"address": ADA_EMAIL, "note": "Readable"}));
    assert_eq!(answer.rows(), json!([[1]]));
    shop.project.assert_home_lacks(SECRET);
    assert!(shop.audit_text().contains("Readable"), "{}", shop.audit_text());
}
