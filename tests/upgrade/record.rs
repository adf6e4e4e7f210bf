//! Makes the fixtures with a released binary. tests/fixtures/released/README.md has the commands.

use super::*;

const GUARD: &str = r#"
[limits]
rows = 500

[plugins.tickets]
sha256 = "PIN"

[connections.shop]
plugin = "database"
why = "Support corrects orders"
expires = "never"
url = "sqlite:shop.db"
read = ["customers", "orders"]
ask = ["salaries"]
propose = ["orders"]
mask = ["customers.ssn"]
lookup = ["customers.ssn"]
stand_in = ["customers.email"]
export = "out"

[connections.ops]
plugin = "teams"
why = "Tell the team"
expires = 9000-01-01
secret = { env = "TEAMS_URL" }
propose = ["message"]
resolve = ["shop.customers.email"]

[connections.desk]
plugin = "tickets"
why = "Answer tickets"
expires = "never"
url = "DESK_URL"
secret = { env = "DESK_TOKEN" }
read = ["tickets"]
propose = ["comment"]

[agents.support]
connections = ["shop", "ops", "desk"]

[agents.intern]
rights.shop = { read = ["orders"], ask = ["salaries"] }
"#;

/// Grants and tokens also go by the system's clock, so they have to outlast the tests.
const FOR_AGES: &str = "1000000d";

#[test]
#[ignore = "it replaces the fixtures"]
fn the_fixtures() {
    let variable = |name| std::env::var(name).expect(name);
    let mut project = Project::new(variable("LEINE_RELEASED_BINARY"));
    let _turn = Turn::take(&project);
    let (_teams, url) = chat::teams();
    project.env("TEAMS_URL", &url).env("DESK_TOKEN", SECRET);
    set_up(&project, &variable("LEINE_RELEASED_PLUGIN"));
    let recorded = use_it(&project);

    // This moves the write-ahead log into ledger.db, and changes no row.
    let ledger = rusqlite::Connection::open(project.home().join("ledger.db")).unwrap();
    ledger.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    ledger.close().unwrap();

    let fixtures = Path::new(FIXTURES);
    copy(&project.folder(), &fixtures.join("project"));
    fs::create_dir_all(fixtures.join("home")).unwrap();
    for name in ["ledger.db", "ledger.key"] {
        fs::copy(project.home().join(name), fixtures.join("home").join(name)).unwrap();
    }
    let json = serde_json::to_string_pretty(&recorded).unwrap();
    fs::write(fixtures.join("recorded.json"), json + "\n").unwrap();
}

fn set_up(project: &Project, plugin: &str) {
    project.write("shop.db", "");
    shop().execute(&format!(
        "CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, email TEXT, ssn TEXT);
         CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, state TEXT);
         CREATE TABLE salaries (id INTEGER PRIMARY KEY, amount INTEGER);
         INSERT INTO customers VALUES
             (1, 'Ada', '{ADA_EMAIL}', '{ADA_SSN}'), (2, 'Bo', 'bo@shop.example', NULL);
         INSERT INTO orders VALUES (1, 1, 'open'), (2, 2, 'open'), (3, 2, 'open');
         INSERT INTO salaries VALUES (1, 100)"
    ));
    project.configure("").run(&["plugin", "add", plugin]).ok();
    let packed = fs::read(project.folder().join("plugins/tickets.wasm")).unwrap();
    let guard = GUARD.replace("PIN", &leine_sandbox::sha256(&packed)).replace("DESK_URL", DESK_URL);
    project.configure(&guard).set_passphrase();
    project.confirm(&["grant", "shop", "salaries", "--for", FOR_AGES, "--agent", "support"]).ok();
}

fn use_it(project: &Project) -> Recorded {
    let client = serve(project, "support");
    let propose = |tool: &str, mut arguments: Value| {
        arguments["reason"] = "A customer asked".into();
        Proposed {
            id: client.call(tool, arguments.clone()).proposal(),
            tool: tool.into(),
            arguments,
        }
    };
    let rows = client.query("SELECT email FROM customers WHERE id = 1").rows();
    let stand_in = rows[0][0].as_str().unwrap().to_owned();

    let sql = "UPDATE orders SET state = 'shipped' WHERE id = 3";
    let committed = propose("db_propose", json!({ "sql": sql }));
    project.approve(&committed.id).ok();
    let sql = "UPDATE orders SET state = 'refunded' WHERE id = 2";
    let change = propose("db_propose", json!({ "sql": sql, "dedupe_key": "refund-2" }));
    let sql = format!(
        "UPDATE orders SET state = 'held' \
         WHERE customer_id IN (SELECT id FROM customers WHERE ssn = '{ADA_SSN}')"
    );
    let sealed = propose("db_propose", json!({ "sql": sql }));
    let sql = "SELECT name, email FROM customers ORDER BY id";
    let export = propose("db_propose_export", json!({ "sql": sql }));
    let text = format!("Please write to {stand_in}");
    let message = propose("teams_propose_message", json!({ "text": text, "after": change.id }));
    let comment = propose("tickets_propose_comment", json!({ "ticket": 7, "text": "Refunded" }));
    assert!(client.close().success());

    Recorded {
        agent_token: project.token("support", FOR_AGES),
        audit_records: audit_records(project),
        made: Timestamp::now(),
        stand_in,
        committed,
        change,
        sealed,
        export,
        message,
        comment,
    }
}
