use jiff::tz::TimeZone;

use super::*;

const GUARD: &str = r#"version = 1
[connections.ci]
plugin = "jenkins"
why = "a | <b>\n\u001b[2J"
expires = 2026-01-01
url = "https://ci.example.com"
read = ["logs"]
only = { job = ["shop/**"] }
[connections.shop]
plugin = "database"
why = "Support"
expires = "never"
url = "postgres://reader@localhost/shop"
secret = { env = "SHOP" }
read = ["orders", "billing.*"]
ask = ["hr.salaries"]
propose = ["orders"]
mask = ["customers.email"]
lookup = ["customers.email"]
[agents.intern]
rights.shop.read = ["orders"]
"#;

fn report() -> Report {
    let config = crate::test_config(GUARD);
    let at = |hour: u8| format!("2027-01-02T{hour:02}:00:00Z").parse().unwrap();
    let grant = |scope: &str, until| Grant {
        scope: scope.into(),
        name: "hr.salaries".into(),
        agent: None,
        until: at(until),
    };
    let used = |name: &str, proposed, hour| Use {
        connection: "shop".into(),
        name: name.into(),
        proposed,
        at: at(hour),
    };
    let scope = config.connections["shop"].scope();
    let routes = [
        (("logs".into(), false), vec!["GET /a".into(), "GET /b".into()]),
        (("stop".into(), true), vec!["POST /c".into()]),
    ];
    let facts = Facts {
        offers: [(
            "ci".into(),
            Offer { tools: vec!["jenkins_log".into()], routes: routes.into(), closed: None },
        )]
        .into(),
        grants: vec![grant(&scope, 13), grant(&scope, 11), grant("shop elsewhere", 14)],
        uses: vec![
            used("billing.a", false, 9),
            used("billing.b", false, 10),
            used("orders", true, 8),
        ],
        now: at(12),
    };
    Report::new(&config, &facts)
}

#[test]
fn the_terminal_shows_rights_their_last_use_live_grants_and_agents() {
    let text = report().terminal(&TimeZone::UTC);
    let expected = "
  Right    On           Last used
  read     orders       never
  read     billing.*    2027-01-02 10:00
  ask      hr.salaries  never
  propose  orders       2027-01-02 08:00

  Key     Effect                                                   Applies to
  mask    never shown                                              customers.email
  lookup  exact matches, which confirms guesses, up to 10 an hour  customers.email

  Granted now  To           Until
  hr.salaries  every agent  2027-01-02 13:00

Agents
  Agent   Connection  Read
  intern  shop        orders
";
    assert!(text.ends_with(expected), "{text}");
    assert!(
        text.contains("Expired  2026-01-01")
            && text.contains("GET /b")
            && !text.contains("POST /c")
    );
    assert!(!text.contains('\u{1b}'));
}

#[test]
fn markdown_keeps_text_as_text() {
    let text = report().markdown(&TimeZone::UTC);
    assert!(text.contains(r"- Why: a \| \<b\>\\u000a\\u001b\[2J"), "{text}");
    assert!(text.contains("| Right | On | Last used |\n|---|---|---|\n| read | orders | never |"));
}

#[test]
fn json_holds_the_same_report() {
    let json = serde_json::to_value(report()).unwrap();
    assert_eq!(json["connections"][0]["tools"][0], "jenkins_log");
    assert_eq!(json["connections"][1]["rights"][1]["last_used"], "2027-01-02T10:00:00Z");
    assert_eq!(json["agents"][0]["propose"], serde_json::json!([]));
}
