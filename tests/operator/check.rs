use leine_testkit::{Database, Engine};

use super::{PASSWORD, login};
use crate::sql::shop::Shop;

super::on_servers!(a_superuser_is_reported, logins_are_compared_with_the_rights);

fn a_superuser_is_reported(engine: Engine) {
    let shop = Shop::new(engine);
    let run = shop.project.run(&["check"]);
    run.ok()
        .has(engine.pick("", "has SUPERUSER", "has ALL PRIVILEGES on *.*"))
        .has("the reader can write to customers, orders, salaries");
}

fn logins_are_compared_with_the_rights(engine: Engine) {
    let mut shop = Shop::new(engine);
    let reader = login(&shop.db, "reader", &["SELECT ON customers", "SELECT, DELETE ON salaries"]);
    let writer =
        login(&shop.db, "writer", &["SELECT ON orders", "SELECT, UPDATE (plan) ON customers"]);
    shop.project.env("SECRET", PASSWORD);
    shop.set(&format!(
        "url = '{reader}'\nsecret = {{ env = 'SECRET' }}\nread = ['customers', 'orders']\n\
         propose = ['orders']\nwriter = {{ url = '{writer}', secret = {{ env = 'SECRET' }} }}"
    ));
    let run = shop.project.run(&["check"]);
    run.fails().lacks(PASSWORD).lacks("the reader has").has("could read variable SECRET");
    run.has("the reader can also read salaries;").has("the reader can write to salaries;");
    run.has("the writer cannot write to orders;").has("the writer can write to customers;");
    assert_eq!(run.stdout.contains("cannot see triggers"), engine == Engine::MariaDb);
    // MySQL hides a table from a login that has no privilege on it.
    run.has(engine.pick(
        "",
        "the reader cannot read orders;",
        "`orders` in `read` matches no table",
    ));
}

#[test]
fn names_expiry_and_unmasked_columns_are_reported() {
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(48);
    let mut shop = Shop::new(Engine::Sqlite)
        .after("ALTER TABLE customers ADD iban text; CREATE VIEW contacts AS SELECT email FROM customers")
        .with(&format!("read = ['customers', 'contacts', 'order']\nexpires = '{soon}'"));
    let run = shop.project.run(&["check"]);
    run.ok()
        .has("did you mean `orders`?")
        .has("expires soon")
        .has("customers.iban")
        .lacks(".email");
    assert_eq!(shop.project.records(&["audit", "--tool", "check"]).len(), 1);
    shop.set("mask = ['customers.emial']");
    shop.project
        .run(&["check"])
        .fails()
        .has("`customers.emial` in guard.toml names no existing column");
    shop.set("expires = 2020-01-01");
    let run = shop.project.run(&["check", "--offline", "--json"]);
    let findings: serde_json::Value = serde_json::from_str(&run.fails().stdout).unwrap();
    assert!(findings[0]["connection"] == "shop" && findings[0]["level"] == "error", "{findings}");
}

#[test]
fn offline_touches_no_secret_and_one_dead_backend_hides_no_other() {
    let (db, project) = (Database::new(Engine::Sqlite), crate::project());
    let dead = format!(
        "[connections.dead]\nplugin = 'database'\nexpires = 'never'\nread = ['*']\n\
         url = 'postgres://reader@127.0.0.1:{}/shop'\nsecret = {{ command = ['sh', '-c', 'touch ran; echo x'] }}\n",
        leine_testkit::free_port()
    );
    project.configure(&(dead + &db.connection("live", "read = ['*']")));
    project.run(&["check", "--offline"]).ok();
    assert!(!project.folder().join("ran").exists());
    project.run(&["check"]).fails().has("1 error,").has("main.db answers");
    assert!(project.folder().join("ran").exists());
}

#[test]
fn a_secret_file_in_the_project_or_open_to_others_is_reported() {
    use std::os::unix::fs::PermissionsExt;
    let shop = Shop::new(Engine::Postgres).with("secret = { file = 'password' }");
    let file = shop.project.write("password", "unused");
    std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o644)).unwrap();
    shop.project.run(&["check"]).ok().has("lies in the project").has("mode 600");
}
