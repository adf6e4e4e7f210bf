//! What a limited login cannot inspect is unsafe, and the refusal names the privilege that it lacks.

use leine_testkit::Engine;

use super::shop::{MASKED, SECRET, Shop, check_each};

on_engines!([postgres_standby = PostgresStandby, mariadb_limited = MariaDbLimited, mysql = MySql] [
    a_view_over_a_routine_is_refused,
    a_view_over_a_routine_is_closed_straight_after_init,
    a_view_over_a_column_that_is_not_granted_stays_closed,
    a_view_that_cannot_be_seen_into_stays_closed,
]);

const RULES: &[&str] = &["function", "masked-column"];
const CALLING_VIEWS: [&str; 4] = ["contacts", "nested", "filtered", "shouting"];

fn with_views_over_a_routine(engine: Engine) -> Shop {
    let routine = |name: &str| match engine {
        Engine::Postgres => format!(
            "CREATE FUNCTION {name}(n integer) RETURNS text SECURITY DEFINER LANGUAGE sql
             AS 'SELECT email FROM public.customers WHERE id = n'"
        ),
        _ => format!(
            "CREATE FUNCTION {name} (n integer) RETURNS varchar(80) READS SQL DATA
             RETURN (SELECT email FROM customers WHERE id = n)"
        ),
    };
    let shop = Shop::new(engine);
    let namesake = format!("{}.upper", engine.pick("main", "public", shop.db.name()));
    shop.after(&routine("email_of")).after(&routine(&namesake)).after(&format!(
        "CREATE VIEW contacts AS SELECT id, email_of(customer_id) AS contact FROM orders;
         CREATE VIEW nested AS SELECT contact AS label FROM contacts;
         CREATE VIEW filtered AS SELECT id FROM orders WHERE email_of(customer_id) LIKE 'z%';
         CREATE VIEW shouting AS SELECT {namesake}(customer_id) AS loud FROM orders"
    ))
}

fn a_view_over_a_routine_is_refused(engine: Engine) {
    let shop = with_views_over_a_routine(engine);
    check_each(CALLING_VIEWS, |view| {
        let answer = shop.query(&format!("SELECT * FROM {view}"));
        answer.refused_by_any(RULES);
        // PostgreSQL shows its catalog to every login.
        if engine == Engine::MariaDb {
            answer.has("EXECUTE");
        }
    });
    shop.assert_reads(&["SELECT * FROM orders"]);
}

fn a_view_over_a_routine_is_closed_straight_after_init(engine: Engine) {
    let shop = with_views_over_a_routine(engine);
    let project = shop.initialised();
    let client = project.serve();
    client.query("SELECT * FROM customers").has(MASKED);
    check_each(CALLING_VIEWS, |view| {
        client
            .query(&format!("SELECT * FROM {view}"))
            .refused_by_any(&[RULES, &["not-granted"]].concat());
    });
}

/// The reader has `grants` and no others. `offices` gives the mask a column that it can see.
fn with_only(engine: Engine, grants: &[String]) -> Shop {
    let shop = Shop::new(engine).with("mask = ['*.email']").after(
        "CREATE TABLE offices (email varchar(80));
         CREATE VIEW contacts AS SELECT id, email AS address FROM customers;
         CREATE VIEW nested AS SELECT address AS label FROM contacts;
         CREATE VIEW shouting AS SELECT id, upper(email) AS loud FROM customers;
         CREATE VIEW filtered AS SELECT id FROM customers WHERE email LIKE 'z%'",
    );
    let everything = match engine {
        Engine::Postgres => "ALL TABLES IN SCHEMA public".into(),
        _ => format!("{}.*", shop.db.name()),
    };
    shop.db.execute(&format!("REVOKE ALL ON {everything} FROM {}", shop.db.reader()));
    shop.db.grant("SELECT ON offices");
    for grant in grants {
        shop.db.grant(grant);
    }
    shop
}

const PASSING_VIEWS: [&str; 4] = ["contacts", "nested", "shouting", "filtered"];

#[track_caller]
fn assert_closed(shop: &Shop, privilege: &str) {
    check_each(PASSING_VIEWS, |view| {
        let answer = shop.query(&format!("SELECT * FROM {view}"));
        answer.lacks(SECRET).lacks(&SECRET.to_uppercase());
        match shop.db.engine {
            Engine::Postgres if view == "filtered" => answer.refused("masked-column"),
            Engine::Postgres => answer.has(MASKED),
            _ => answer.refused_by_any(RULES).has(privilege),
        };
    });
}

fn a_view_over_a_column_that_is_not_granted_stays_closed(engine: Engine) {
    let privileges = engine.pick("", "SELECT", "SELECT, SHOW VIEW");
    check_each([Some("SELECT (id, name, plan) ON customers"), None], |on_table| {
        let mut grants = PASSING_VIEWS.map(|view| format!("{privileges} ON {view}")).to_vec();
        grants.extend(on_table.map(String::from));
        let shop = with_only(engine, &grants);
        assert_closed(&shop, "SELECT");
        if on_table.is_some() {
            shop.assert_reads(&["SELECT id, name FROM customers"]);
        }
    });
}

fn a_view_that_cannot_be_seen_into_stays_closed(engine: Engine) {
    let mut grants = PASSING_VIEWS.map(|view| format!("SELECT ON {view}")).to_vec();
    grants.push("SELECT ON customers".into());
    assert_closed(&with_only(engine, &grants), "SHOW VIEW");
}
