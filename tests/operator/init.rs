use std::os::unix::fs::PermissionsExt;

use leine_testkit::{Database, Engine, PASSPHRASE, Project};
use serde_json::json;

use super::{PASSWORD, login, url_as};

super::on_servers!(a_typed_password_lands_in_a_private_file, the_printed_role_passes_check);

fn shop(engine: Engine) -> Database {
    let db = Database::new(engine);
    db.execute(
        "CREATE TABLE kunden (id integer PRIMARY KEY, email varchar(80), geburtsdatum date);
         CREATE TABLE orders (id integer PRIMARY KEY, total integer);
         INSERT INTO kunden VALUES (1, 'a@example.com', '1990-01-01')",
    );
    db
}

fn guard_toml(project: &Project) -> String {
    std::fs::read_to_string(project.folder().join("guard.toml")).unwrap()
}

fn a_typed_password_lands_in_a_private_file(engine: Engine) {
    let db = shop(engine);
    let url = login(&db, "reader", &["SELECT ON kunden"]);
    for is_in_url in [true, false] {
        let project = crate::project();
        let typed =
            if is_in_url { url.replacen('@', &format!(":{PASSWORD}@"), 1) } else { url.clone() };
        let mut terminal = project.terminal(&["init", &typed]);
        if !is_in_url {
            terminal.expect("Password of");
            terminal.type_secret(PASSWORD);
        }
        terminal.confirm(PASSPHRASE).ok().lacks(PASSWORD);
        let (text, secret) = (guard_toml(&project), project.home().join("secrets").join(db.name()));
        assert!(!text.contains(PASSWORD) && text.contains("read = [\"kunden\"]"), "{text}");
        assert_eq!(secret.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let rows = project.serve().query("SELECT * FROM kunden").rows();
        assert_eq!(rows, json!([[1, "[masked]", "[masked]"]]));
    }
}

fn the_printed_role_passes_check(engine: Engine) {
    let (db, mut project) = (shop(engine), crate::project());
    let role = format!("least_{}", db.name());
    let printed = project.run(&["init", db.url()]).ok().stdout.replace("leine_reader", &role);
    printed
        .lines()
        .filter(|line| line.ends_with(';') && !line.starts_with("--"))
        .for_each(|sql| db.execute(sql));
    db.execute(&match engine {
        Engine::Postgres => format!("ALTER ROLE {role} PASSWORD '{PASSWORD}'"),
        _ => format!("ALTER USER {role} IDENTIFIED BY '{PASSWORD}' ACCOUNT UNLOCK"),
    });
    let least = format!("{}\"\nsecret = {{ env = \"SECRET\" }}", url_as(&db, &role));
    project.env("SECRET", PASSWORD).edit(&format!("{}\"", db.url()), &least);
    project.run(&["check"]).ok().has("0 errors, 0 warnings");
    project.serve().query("SELECT total FROM orders").ok();
}

#[test]
fn an_existing_file_is_neither_replaced_nor_used() {
    let (db, project) = (shop(Engine::Postgres), crate::project());
    project.configure("").set_passphrase();
    project
        .configure(&db.connection("old", "read = ['*']\nsecret = { command = ['touch', 'ran'] }"));
    let before = guard_toml(&project);
    project.confirm(&["init", db.url()]).fails().has("exists already");
    assert!(guard_toml(&project) == before && !project.folder().join("ran").exists());
}

#[test]
fn once_there_is_a_passphrase_a_new_file_needs_it() {
    let (db, project) = (shop(Engine::Sqlite), crate::project());
    project.confirm(&["passphrase"]).ok();
    project.terminal(&["init", db.url()]).confirm("not the passphrase").fails().has("not in force");
    project.serve().query("SELECT total FROM orders").refused("not-accepted");
    std::fs::remove_file(project.folder().join("guard.toml")).unwrap();
    project.confirm(&["init", db.url()]).ok().has("may read kunden, orders");
    project.serve().query("SELECT total FROM orders").ok();
}

#[test]
fn a_failed_login_leaves_nothing_behind() {
    let (db, project) = (shop(Engine::Postgres), crate::project());
    project
        .run(&["init", &url_as(&db, "stranger:hunter22")])
        .fails()
        .has("cannot log in")
        .lacks("hunter22");
    project.run(&["init", "sqlite:typo.db"]).fails().has("typo.db");
    assert!(leine_testkit::files(&project.folder()).is_empty());
    project.assert_home_lacks("hunter22");
}

#[test]
fn a_relative_path_keeps_its_meaning_in_another_folder() {
    let project = crate::project();
    let file = project.write("my data.db", "");
    leine_testkit::Session::open(&format!("sqlite:{}", file.display()))
        .execute("CREATE TABLE t (n integer)");
    project.run(&["init", "my data.db", "--config", "sub/guard.toml"]).ok();
    project.run(&["check", "--config", "sub/guard.toml"]).ok().has("tables to read: 1");
}

/// An application whose private values are not where their names say.
fn forum(engine: Engine) -> Database {
    let (db, json) = (Database::new(engine), engine.pick("text", "jsonb", "json"));
    db.execute(&format!(
        r#"CREATE TABLE members (id integer PRIMARY KEY, first_name varchar(40), last_name varchar(40), contact varchar(80) UNIQUE,
            ticket varchar(40), finder varchar(80), prefs {json}, num_addresses integer, email_format varchar(9));
        CREATE TABLE visits (id integer PRIMARY KEY, guest varchar(80), about text, FOREIGN KEY (guest) REFERENCES members (contact));
        CREATE TABLE settings (setting_name varchar(40), setting_value text);
        CREATE VIEW reachable AS SELECT id FROM members WHERE contact LIKE '%@%';
        INSERT INTO members VALUES (1, 'Ada', 'Hidden', 'hidden@example.org', 'x7Hidden9Qp2Lm4Zr8', 'Ada Hidden, Leeds',
            '{{"theme": "dark", "nick": "hidden@example.org"}}', 2, 'html');
        INSERT INTO visits VALUES (1, NULL, 'A long day, ask hidden@example.org about it');
        INSERT INTO settings VALUES ('title', 'Forum'), ('smtp_pass', 'hidden')"#
    ));
    db
}

#[test]
fn private_values_are_found_by_their_content_and_relations() {
    for engine in [Engine::Sqlite, Engine::Postgres, Engine::MariaDb] {
        let (db, project) = (forum(engine), crate::project());
        let said = project.run(&["init", "--lookup", db.url()]).ok().text();
        let (client, file) = (project.serve(), guard_toml(&project));
        let answers = ["members", "visits", "settings"]
            .map(|it| client.query(&format!("SELECT * FROM {it}")).ok().to_owned());
        assert!(
            !(answers.concat() + &said + &file).to_lowercase().contains("hidden"),
            "{answers:?}\n{file}"
        );
        project.assert_home_lacks("hidden@");
        let open = ["dark", r#"2,"html""#, "ask [email] about", "Forum"];
        assert!(open.iter().all(|it| answers.concat().contains(it)), "{answers:?}\n{file}");
        assert!(
            file.contains(r#""visits.guest", # refers to a masked column"#)
                && file.contains("# Left out: reachable"),
            "{file}"
        );
        assert_eq!(
            client.query("SELECT id FROM members WHERE contact = 'hidden@example.org'").rows(),
            json!([[1]])
        );
        project.run(&["check"]).lacks("unmasked").lacks("may hold");
    }
}

#[test]
fn check_names_what_init_would_protect() {
    let (db, project) = (forum(Engine::Sqlite), crate::project());
    project.configure(&db.connection("forum", "read = ['*']\nclear = ['visits.about']"));
    project
        .run(&["check"])
        .has("members.ticket")
        .has("settings.setting_value")
        .lacks("visits.about");
}

#[test]
fn an_update_adds_what_is_new_and_keeps_every_edit() {
    let (db, project) = (forum(Engine::Sqlite), crate::project());
    project.run(&["init", db.url()]).ok();
    project.edit(r#""members.finder", # repeats private values"#, "# the finder is public");
    project.run(&["init", "--update"]).ok().has("up to date");
    db.execute(
        "ALTER TABLE members RENAME ticket TO stub; ALTER TABLE visits ADD mood text DEFAULT 'fine';
         CREATE TABLE calls (id integer PRIMARY KEY, phone text)",
    );
    project.run(&["init", "--update"]).ok().has("may read calls").has("members.stub");
    assert!(guard_toml(&project).contains("# the finder is public"));
    let row = project.serve().query(
        "SELECT stub, finder, upper(mood), (SELECT count(phone) FROM calls) FROM members, visits",
    );
    assert_eq!(row.rows(), json!([["[masked]", "Ada Hidden, Leeds", "FINE", 0]]));
}

#[test]
fn an_update_judges_what_was_empty_and_grants_nothing_that_was_taken_out() {
    let (db, project) = (forum(Engine::MariaDb), crate::project());
    db.execute("CREATE TABLE drafts (target text)");
    project.run(&["init", db.url()]).ok();
    project.edit(r#", "visits"]"#, "]");
    db.execute(
        "INSERT INTO drafts VALUES ('hidden@example.org'); RENAME TABLE visits TO calls;
         CREATE TABLE resets (token varchar(40) PRIMARY KEY)",
    );
    project.run(&["init", "--update"]).ok().lacks("may read");
    assert_eq!(project.serve().query("SELECT * FROM drafts").rows(), json!([["[masked]"]]));
}

#[test]
fn keys_are_found_under_harmless_names() {
    let (db, project) = (Database::new(Engine::Sqlite), crate::project());
    db.execute(
        r#"CREATE TABLE sessions (id text PRIMARY KEY); INSERT INTO sessions VALUES ('0f8bf257-0123-4567-8901-23456789abcd');
        CREATE TABLE carts (masked_id text, args text); INSERT INTO carts VALUES ('x7Qp2Lm4Zr8Hidden9Kd3Ws6Tb1', '["138 Hidden Street"]');
        CREATE TABLE users (name text, lowered text, extra text); INSERT INTO users VALUES ('Hidden', 'hidden', '{"wifi": "Hidden24!", "4155550199": 1}')"#,
    );
    project.run(&["init", db.url()]).ok();
    project.serve().query("SELECT * FROM sessions, carts, users").lacks("0f8b").lacks("idden").ok();
    assert!(!guard_toml(&project).contains("41555"));
}

#[test]
fn what_a_trigger_copies_is_masked_while_its_table_is_empty() {
    for engine in [Engine::Sqlite, Engine::Postgres, Engine::MariaDb] {
        let (db, project) = (forum(engine), crate::project());
        db.execute("CREATE TABLE trail (member integer, was varchar(80), step varchar(9))");
        let copy = "INSERT INTO trail VALUES (OLD.id, lower(OLD.contact), 'update')";
        db.execute(&crate::sql::shop::trigger(engine, "noting", "AFTER UPDATE ON members", copy));
        project.run(&["init", db.url()]).ok();
        db.execute("UPDATE members SET num_addresses = 3");
        assert_eq!(
            project.serve().query("SELECT * FROM trail").rows(),
            json!([[1, "[masked]", "update"]])
        );
    }
}
