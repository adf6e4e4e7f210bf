use super::Effect::{Narrows, Neither, Widens};
use super::*;
use crate::test_config;

const DATABASE: &str =
    "plugin = 'database'; expires = 'never'; url = 'postgres://reader@localhost/shop'";
const CHAT: &str = "plugin = 'slack'; expires = 'never'";

/// `keys` are separated by `; ` and replace those of `base`.
fn config(base: &str, keys: &str) -> Config {
    let lines: BTreeMap<_, _> = base
        .split("; ")
        .chain(keys.split("; "))
        .filter_map(|line| line.split_once(" = "))
        .collect();
    let lines: String = lines.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
    test_config(&format!("version = 1\n[connections.shop]\n{lines}"))
}

fn effects(old: &Config, new: &Config) -> Vec<Effect> {
    Diff::new(old, new).changes.iter().map(|change| change.effect).collect()
}

#[test]
fn each_key_widens_one_way_and_narrows_the_other() {
    let cases = [
        (DATABASE, "", "read = ['a']"),
        (DATABASE, "", "ask = ['a']"),
        (DATABASE, "", "propose = ['a']"),
        (DATABASE, "read = ['*']; ask = ['hr.pay']", "read = ['*']"),
        (DATABASE, "mask = ['*.iban']", ""),
        (DATABASE, "stand_in = ['c.email']", ""),
        (DATABASE, "mask = ['*.email']", "mask = ['*.email']; stand_in = ['c.email']"),
        (DATABASE, "mask = ['c.email']", "mask = ['c.email']; lookup = ['c.email']"),
        (DATABASE, "", "functions = ['f']"),
        (DATABASE, "", "outside = ['t']"),
        (DATABASE, "", "export = 'out'"),
        (DATABASE, "", "secret = { command = ['pass'] }"),
        (DATABASE, "expires = 2027-01-01", "expires = 2027-01-02"),
        (DATABASE, "expires = 2027-01-01", ""),
        (DATABASE, "", "limits.time = '11s'"),
        (DATABASE, "limits.bytes = '1KB'", ""),
        (CHAT, "", "resolve = ['db.c.phone']"),
        (CHAT, "only.to = ['a']", ""),
        (CHAT, "only.to = ['a']", "only.to = ['a', 'A']"),
        (CHAT, "redact = ['x+']", ""),
        (CHAT, "", "allow_http = true"),
    ];
    for (base, narrow_keys, wide_keys) in cases {
        let (narrow, wide) = (config(base, narrow_keys), config(base, wide_keys));
        assert_eq!(effects(&narrow, &wide), [Widens], "{narrow_keys} to {wide_keys}");
        assert_eq!(effects(&wide, &narrow), [Narrows], "{wide_keys} to {narrow_keys}");
    }
}

#[test]
fn another_target_login_or_plugin_always_widens() {
    let cases = [
        (DATABASE, "url = 'postgres://admin@localhost/shop'"),
        (DATABASE, "url = 'postgres://reader@localhost/shop?sslmode=disable'"),
        (DATABASE, "writer.url = 'postgres://writer@localhost/shop'"),
        (CHAT, "url = 'https://chat.example.com'"),
        (CHAT, "plugin = 'matrix'"),
        (CHAT, "user = 'admin'"),
        (CHAT, "settings.sender = '1'"),
        (CHAT, "ca_file = 'ca.pem'"),
    ];
    for (base, keys) in cases {
        let (plain, other) = (config(base, ""), config(base, keys));
        assert_eq!(
            [effects(&plain, &other), effects(&other, &plain)],
            [[Widens], [Widens]],
            "{keys}"
        );
    }
}

#[test]
fn entries_are_judged_by_what_they_cover() {
    let between = |old, new| effects(&config(DATABASE, old), &config(DATABASE, new));
    assert_eq!(between("read = ['a', 'b']", "read = ['b', 'a']"), []);
    assert_eq!(between("read = ['*']", "read = ['a']"), [Neither, Narrows]);
    assert_eq!(between("mask = ['c.iban']", "mask = ['*.iban']"), [Narrows, Neither]);
    assert_eq!(between("read = ['a']; ask = ['public.a']", "read = ['a']"), [Widens]);
    let by_name = "mask = ['c.x', '*.x']; stand_in = ['c.x']";
    assert_eq!(between(by_name, "mask = ['*.x']; stand_in = ['c.x']"), [Widens]);
    assert_eq!(between("", "why = 'reports'"), [Neither]);
}

#[test]
fn changes_outside_the_connections_are_told() {
    let base = format!(
        "version = 1\n[connections.shop]\n{}\nread = ['a', 'b']\n",
        DATABASE.replace("; ", "\n")
    );
    let told = |old: &str, new: &str| {
        Diff::new(&test_config(&format!("{base}{old}")), &test_config(&format!("{base}{new}")))
            .terminal()
    };
    let intern = "[agents.intern]\nrights.shop.read = ['a']";
    assert!(
        told(intern, "").starts_with("Widens\n  agents: every caller now has every connection")
    );
    assert!(
        told(intern, "[agents.intern]\nconnections = ['shop']")
            .starts_with("Widens\n  agent intern on shop: may read b\n")
    );
    assert!(
        told("", "[ledger]\nurl = 'postgres://l@localhost/l'").starts_with("Widens\n  ledger: ")
    );
    assert!(
        told("", &format!("[plugins.x]\nsha256 = '{}'", "a".repeat(64)))
            .starts_with("Widens\n  plugin x: ")
    );
    assert!(
        told("", "[limits]\nrows = 5")
            .contains("default limits: the limit rows goes from 1000 to 5")
    );
    assert_eq!(told(intern, intern), "No right changes.\n");
}

#[test]
fn a_new_connection_is_told_in_full() {
    let new = config(
        DATABASE,
        "read = ['a', 'b']; mask = ['a.x']; lookup = ['a.x']; why = \"x\\nNarrows\"",
    );
    let diff = Diff::new(&Config::default(), &new);
    let expected = "Widens
  shop: is new, and expires never
  shop: runs the plugin database
  shop: reaches postgres://localhost:5432/shop as reader
  shop: may read a, b
  shop: may look up exact values, which confirms guesses, up to 10 an hour, in a.x

Narrows
  shop: masks a.x

Also changes
  shop: is there for: x\\u000aNarrows
";
    assert_eq!(diff.terminal(), expected);
    assert!(diff.widens() && diff.markdown().starts_with("## Widens\n\n- shop: is new"));
    assert_eq!(effects(&new, &Config::default()), [Narrows]);
}

#[test]
fn an_agent_that_may_newly_ask_is_widened() {
    let base = format!(
        "version = 1\n[connections.shop]\n{}\nread = ['*']\nask = ['pay']\n",
        DATABASE.replace("; ", "\n")
    );
    let old = format!("{base}[agents.intern.rights.shop]\nread = ['*']\n");
    assert_eq!(
        effects(&test_config(&old), &test_config(&format!("{old}ask = ['pay']"))),
        [Neither, Widens]
    );
}
