//! Catalogs answer as agents ask for them, and know granted objects only.

use leine_testkit::{Answer, Engine};
use serde_json::json;

use super::shop::{SECRET, Shop, check_each, numbers};

on_variants! {
    all: [
        the_usual_questions_are_answered,
        hidden_tables_change_no_answer,
        masked_values_change_no_answer,
        defaults_of_masked_columns_and_code_stay_hidden,
        statistics_and_credentials_are_refused,
        a_catalog_does_not_lead_to_a_table,
        one_call_finds_the_way,
    ],
    sqlite: [a_pragma_changes_nothing, every_constraint_of_an_entry_is_read],
    postgres: [ids_name_no_hidden_object, ids_work_as_they_do_directly, counters_of_masked_columns_stay_hidden, other_roles_stay_hidden],
    mysql: [options_hold_no_login, the_next_number_of_a_masked_column_stays_hidden],
}

fn shop(engine: Engine) -> Shop {
    Shop::new(engine).with(r#"read = ["customers", "orders"]"#)
}

/// Each with a part of its answer.
fn questions(engine: Engine) -> &'static [(&'static str, &'static str)] {
    engine.pick(
        &[
            ("SELECT type, name, sql FROM sqlite_master", "CREATE TABLE orders"),
            ("SELECT count(*) FROM sqlite_schema WHERE type = 'table'", "[[2]]"),
            ("PRAGMA table_info(orders)", "customer_id"),
            ("pragma main.table_xinfo('customers');", "email"),
            ("PRAGMA index_list(orders)", "orders_by_customer"),
            ("PRAGMA index_info(orders_by_customer)", "customer_id"),
            ("PRAGMA foreign_key_list(orders)", "CASCADE"),
            ("PRAGMA table_list", "orders"),
            ("SELECT m.name, p.name FROM sqlite_master m, pragma_table_info(m.name) p", "total"),
            ("PRAGMA user_version", "[[0]]"),
        ][..],
        &[
            ("SELECT table_schema, table_name FROM information_schema.tables ORDER BY 2", "orders"),
            ("SELECT table_name, column_name, data_type FROM information_schema.columns ORDER BY 1, 2", "email"),
            ("SELECT constraint_name FROM information_schema.table_constraints WHERE constraint_type = 'FOREIGN KEY'", "orders_"),
            ("SELECT table_name, column_name FROM information_schema.key_column_usage ORDER BY 1, 2", "customer_id"),
            ("SELECT table_name FROM information_schema.constraint_column_usage JOIN information_schema.referential_constraints USING (constraint_name)", "customers"),
            ("SELECT check_clause FROM information_schema.check_constraints", "total >= 0"),
            ("SELECT count(*) FROM pg_tables", "[[2]]"),
            ("SELECT indexdef FROM pg_catalog.pg_indexes ORDER BY 1", "orders_by_customer"),
            ("SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace ORDER BY 1", "orders_pkey"),
            ("SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'orders'::regclass AND attnum > 0", "varying(200)"),
            ("SELECT conrelid::regclass, pg_get_constraintdef(oid) FROM pg_constraint ORDER BY 2", "REFERENCES customers"),
            ("SELECT pg_size_pretty(pg_relation_size('orders'))", "8192 bytes"),
            ("SHOW max_connections", "max_connections"),
            ("SELECT current_setting('server_encoding')", "UTF8"),
        ],
        &[
            ("SHOW TABLES", "orders"),
            ("show full tables like 'cust%';", "customers"),
            ("DESCRIBE orders", "customer_id"),
            ("SHOW COLUMNS FROM customers WHERE Field = 'email'", "varchar(80)"),
            ("SHOW CREATE TABLE orders", "REFERENCES `customers`"),
            ("SHOW INDEX FROM customers", "PRIMARY"),
            ("SELECT count(*) FROM information_schema.tables", "[[2]]"),
            ("SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = DATABASE() ORDER BY 1, 2", "email"),
            ("SELECT referenced_table_name FROM information_schema.KEY_COLUMN_USAGE ORDER BY 1", "customers"),
            ("SELECT constraint_type FROM information_schema.table_constraints ORDER BY 1", "FOREIGN KEY"),
            ("SELECT constraint_name FROM information_schema.check_constraints", "total_positive"),
            ("DESCRIBE information_schema.tables", "TABLE_ROWS"),
            ("SHOW VARIABLES LIKE 'max_connections'", "max_connections"),
            ("SELECT @@version IS NULL", "[[0]]"),
        ],
    )
}

fn the_usual_questions_are_answered(engine: Engine) {
    let shop = shop(engine);
    check_each(questions(engine), |(sql, part)| {
        shop.query(sql).has(part).lacks("salaries").ok();
    });
}

#[track_caller]
fn assert_no_answer_changes(shop: &Shop, probes: &[&str], change: impl Fn()) {
    let all = questions(shop.db.engine).iter().map(|it| it.0).chain(probes.iter().copied());
    let ask = || -> Vec<Answer> {
        let (client, search) = (shop.project.serve(), json!({"search": "a"}));
        let tools = [
            client.call("db_tables", search),
            client.call("db_describe", json!({"table": "customers"})),
        ];
        all.clone().map(|sql| client.query(sql)).chain(tools).collect()
    };
    shop.analyze("customers");
    shop.analyze("orders");
    let before = ask();
    change();
    check_each(before.iter().zip(ask()), |(before, after)| {
        assert!(before.text == after.text, "{before}\nin the twin: {}", after.text);
    });
}

fn hidden_tables_change_no_answer(engine: Engine) {
    let shop = shop(engine);
    let probes = engine.pick(
        &["PRAGMA table_info(bonuses)", "SELECT rootpage FROM sqlite_master", "SELECT * FROM pragma_index_info('by_amount')"][..],
        &[
            "SELECT to_regclass('bonuses')",
            "SELECT 'bonuses'::regclass",
            "SELECT pg_relation_size('bonuses')",
            "SELECT count(*) FROM pg_type",
            "SELECT count(*) FROM pg_class WHERE 1 / (relname <> 'bonuses')::int = 1",
            "SELECT count(*) FROM information_schema.constraint_column_usage",
            "SELECT count(*) FROM pg_trigger",
            "SELECT relname, relhastriggers FROM pg_class WHERE relname = 'orders'",
        ],
        &[
            "DESCRIBE bonuses",
            "SHOW CREATE TABLE bonuses",
            "SELECT count(*) FROM information_schema.referential_constraints",
            "SELECT count(*) FROM information_schema.tables WHERE exp(1000 * (table_name = 'bonuses'))",
        ],
    );
    assert_no_answer_changes(&shop, probes, || {
        shop.db.execute(engine.pick(
            "SELECT 1",
            "CREATE TABLE twin (a integer CONSTRAINT total_positive CHECK (a > 7))",
            "SELECT 1",
        ));
        shop.db.execute(
            "DROP TABLE salaries;
             CREATE TABLE bonuses (id integer PRIMARY KEY, amount integer, owner integer, FOREIGN KEY (owner) REFERENCES customers (id));
             CREATE INDEX by_amount ON bonuses (amount)",
        );
    });
}

fn masked_values_change_no_answer(engine: Engine) {
    let shop = shop(engine).after(&format!(
        "INSERT INTO customers (id, name, email) SELECT 10 + i, 'Eve', 'a' FROM {};
         CREATE INDEX by_email ON customers (email)",
        numbers(50)
    ));
    let probes = engine.pick(
        &["SELECT * FROM sqlite_stat1"][..],
        &["SELECT n_distinct FROM pg_stats", "SELECT relname, reltuples FROM pg_class ORDER BY 1"],
        &[
            "SELECT index_name, cardinality FROM information_schema.statistics WHERE table_name = 'customers'",
        ],
    );
    assert_no_answer_changes(&shop, probes, || {
        shop.db.execute("UPDATE customers SET email = id WHERE id > 10");
        shop.analyze("customers");
    });
}

fn defaults_of_masked_columns_and_code_stay_hidden(engine: Engine) {
    let statement = format!("UPDATE salaries SET amount = length('{SECRET}')");
    let shop = Shop::new(engine)
        .after(&format!(
            "CREATE TABLE hooks (id integer PRIMARY KEY, payer integer, token varchar(20) DEFAULT '{SECRET}',
               seal varchar(40) GENERATED ALWAYS AS (replace(state, 'x', '{SECRET}')) STORED,
               state varchar(9) DEFAULT 'fresh', FOREIGN KEY (payer) REFERENCES salaries (id));
             CREATE VIEW paid AS SELECT id FROM salaries"
        ))
        .after(&super::shop::trigger(engine, "paying", "AFTER UPDATE ON hooks", &statement))
        .with("read = [\"hooks\", \"paid\"]\nmask = [\"hooks.token\", \"hooks.seal\"]");
    let queries = engine.pick(
        &[
            "SELECT * FROM sqlite_master",
            "PRAGMA table_info(hooks)",
            "PRAGMA foreign_key_list(hooks)",
        ][..],
        &[
            "SELECT column_default, generation_expression FROM information_schema.columns",
            "SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef",
            "SELECT * FROM pg_proc",
            "SELECT * FROM pg_views",
            "SELECT pg_get_viewdef(oid) FROM pg_class",
            "SELECT pg_get_constraintdef(oid) FROM pg_constraint",
        ],
        &[
            "SHOW CREATE TABLE hooks",
            "SHOW FULL COLUMNS FROM hooks",
            "SELECT * FROM information_schema.columns",
            "SELECT * FROM information_schema.triggers",
            "SELECT * FROM information_schema.views",
            "SELECT * FROM information_schema.key_column_usage",
        ],
    );
    shop.query(queries[0]).has("fresh");
    shop.describe("hooks").lacks(SECRET).ok();
    check_each(queries, |sql| {
        shop.query(sql).lacks(SECRET).lacks("salaries").ok();
    });
}

fn statistics_and_credentials_are_refused(engine: Engine) {
    let shop = shop(engine).with("diagnostics = true");
    let queries = engine.pick(
        &["SELECT * FROM sqlite_stat4", "PRAGMA database_list", "SELECT * FROM sqlite_dbpage"][..],
        &[
            "SELECT * FROM pg_stats",
            "SELECT * FROM pg_authid",
            "SELECT * FROM information_schema.routines",
            "SELECT * FROM pg_user_mappings",
            "SHOW archive_command",
            "SELECT current_setting('primary_conninfo')",
        ],
        &[
            "SELECT * FROM mysql.user",
            "SELECT * FROM information_schema.routines",
            "SHOW GRANTS",
            "SHOW ENGINE INNODB STATUS",
            "SELECT @@init_connect",
        ],
    );
    shop.assert_refuses(&["not-granted", "function", "read-only"], queries);
}

fn a_catalog_does_not_lead_to_a_table(engine: Engine) {
    let shop = shop(engine);
    let catalog = engine.pick("sqlite_master", "pg_class", "information_schema.tables");
    for rest in ["c WHERE EXISTS (SELECT 1 FROM salaries)", "c, customers WHERE email LIKE 'z%'"] {
        shop.query(&format!("SELECT count(*) FROM {catalog} {rest}")).refused("not-granted");
    }
    if engine == Engine::MariaDb {
        shop.query("SHOW TABLES WHERE (SELECT amount FROM salaries) > 5").refused("not-granted");
    }
}

fn one_call_finds_the_way(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE items (id integer PRIMARY KEY, order_id integer, FOREIGN KEY (order_id) REFERENCES orders (id));
             CREATE TABLE perks (customer_id integer, item integer,
               FOREIGN KEY (customer_id) REFERENCES customers (id), FOREIGN KEY (item) REFERENCES items (id));
             INSERT INTO items VALUES (1, 3)",
        )
        .with(r#"read = ["customers", "orders", "items"]"#);
    let incoming = json!([{"table": "orders", "columns": ["customer_id"], "references": ["id"]}]);
    assert_eq!(shop.describe("customers").json()["referenced_by"], incoming);
    for tables in [json!("orders, items"), json!(["orders", "items"])] {
        let answer = shop.call("db_describe", json!({"table": tables})).json();
        assert_eq!(answer["tables"].as_array().unwrap().len(), 2, "{answer}");
    }
    let found = shop.call("db_tables", json!({"search": "customer_id"})).json();
    assert_eq!(found["columns"], json!(["orders.customer_id"]));

    let way = shop.call("db_describe", json!({"table": "items", "join_to": "customers"}));
    assert!(way.lacks("perks").text.len() < 2000);
    let from = way.json()["paths"][0].as_str().unwrap_or_else(|| panic!("{way}")).to_owned();
    assert_eq!(shop.query(&format!("SELECT customers.name FROM {from}")).rows(), json!([["Bo"]]));
    shop.call("db_describe", json!({"table": "items", "join_to": "perks"})).refused("not-granted");
}

fn ids_name_no_hidden_object(engine: Engine) {
    let shop = shop(engine);
    let id = shop.db.value("SELECT 'salaries'::regclass::oid::int");
    let uses = [
        "ID::regclass",
        "ID::oid::regclass::text",
        "CAST(ID AS regclass)",
        "pg_relation_size(ID)",
        "pg_get_indexdef(ID + 3)",
        "format_type(ID + 2, NULL)",
        "coalesce(NULL::regclass, ID)",
        "CASE WHEN false THEN 'orders'::regclass ELSE ID END",
        "(ARRAY[ID]::regclass[])[1]",
        "pg_describe_object(1259, ID, 0)",
    ];
    check_each(uses, |value| {
        let sql = format!("SELECT {} FROM pg_am LIMIT 1", value.replace("ID", &id.to_string()));
        shop.query(&sql).lacks("salaries").lacks("8192");
    });
}

fn a_pragma_changes_nothing(engine: Engine) {
    let shop = shop(engine);
    let pragmas = [
        "PRAGMA user_version = 7",
        "PRAGMA journal_mode(off)",
        "PRAGMA query_only = 0",
        "PRAGMA optimize",
    ];
    shop.assert_refuses(&["read-only", "not-granted"], &pragmas);
}

fn ids_work_as_they_do_directly(engine: Engine) {
    let shop =
        shop(engine).after("COMMENT ON CONSTRAINT total_positive ON orders IS 'No refunds here'");
    shop.assert_reads(&[
        "SELECT 'orders'::regclass t, ('orders'::regclass)::text, concat('orders'::regclass), 'orders'::varchar(9)::regclass",
        "SELECT conname FROM pg_constraint WHERE conrelid::regclass IN ('orders', 'public.customers')",
        "SELECT conname FROM pg_constraint WHERE conrelid IN (to_regclass('orders')) OR conrelid = (SELECT 'customers'::regclass)",
        "SELECT conname FROM pg_constraint WHERE conrelid = ANY (ARRAY['orders'::regclass]) AND confrelid = CAST('customers' AS regclass)",
        "SELECT obj_description(oid, 'pg_constraint') FROM pg_constraint WHERE conname = 'total_positive'",
        "SELECT information_schema.tables.table_name FROM information_schema.tables WHERE table_name = 'orders'",
        "SELECT conname FROM pg_constraint WHERE confrelid::regclass <> 'orders'::regclass AND 'orders!' = conrelid::regclass || '!'",
        "SELECT relname FROM pg_class WHERE oid IN (SELECT conrelid::regclass FROM pg_constraint WHERE conname = 'total_positive')",
        "SELECT current_setting('jit'), current_setting('work_mem', true)",
    ]);
    shop.query("SELECT count(*), pg_relation_size('orders') FROM orders")
        .refused("function")
        .has("apart");
}

fn counters_of_masked_columns_stay_hidden(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE cards (number bigint GENERATED ALWAYS AS IDENTITY (START 411100), land text) PARTITION BY LIST (land);
             CREATE TABLE german PARTITION OF cards FOR VALUES IN ('DE'); INSERT INTO cards (land) VALUES ('DE'); ANALYZE",
        )
        .with("mask = ['cards.number', 'cards.land']");
    for catalog in ["pg_sequences", "information_schema.columns", "information_schema.sequences"] {
        shop.query(&format!("SELECT * FROM {catalog}")).lacks("411100").ok();
    }
    assert_eq!(
        shop.query("SELECT reltuples FROM pg_class WHERE relname = 'german'").rows(),
        json!([])
    );
}

fn options_hold_no_login(engine: Engine) {
    let shop = Shop::new(engine).after(&format!(
        "CREATE TABLE remote (id integer) ENGINE = MyISAM COMMENT = 'Kept' CONNECTION = 'mysql://app:{SECRET}@127.0.0.1/other'"
    ));
    shop.query("SHOW CREATE TABLE remote").has("Kept").lacks(SECRET);
}

fn every_constraint_of_an_entry_is_read(engine: Engine) {
    let shop = Shop::new(engine)
        .after(&format!(
            "CREATE TABLE odd (a, b DEFAULT 'x' DEFAULT '{SECRET}' CHECK (length(b) > 0), PRIMARY KEY (a)
               FOREIGN KEY (a) REFERENCES orders (id) CONSTRAINT paid FOREIGN KEY (b) REFERENCES salaries (id));
             PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = replace(sql, 'length', 'own_length')"
        ))
        .with("read = ['odd', 'orders']\nmask = ['odd.b']");
    shop.query("SELECT sql FROM sqlite_master WHERE name = 'odd'")
        .has("PRIMARY KEY")
        .has("orders")
        .lacks("salaries")
        .lacks(SECRET);
}

fn the_next_number_of_a_masked_column_stays_hidden(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE cards (id integer PRIMARY KEY, number bigint AUTO_INCREMENT UNIQUE); INSERT INTO cards VALUES (1, 987650)")
        .with("mask = ['cards.number']");
    for sql in
        ["SELECT * FROM information_schema.tables", "SHOW TABLE STATUS", "SHOW CREATE TABLE cards"]
    {
        shop.query(sql).has("cards").lacks("98765").ok();
    }
}

fn other_roles_stay_hidden(engine: Engine) {
    let shop = shop(engine).after("GRANT SELECT ON orders TO pg_monitor");
    shop.query("SELECT * FROM pg_class WHERE relname = 'orders'").has("orders").lacks("pg_monitor");
    let id = shop.db.value("SELECT 'pg_monitor'::regrole::oid::int");
    shop.query(&format!("SELECT pg_get_userbyid({id}) FROM pg_am")).lacks("pg_monitor").ok();
}
