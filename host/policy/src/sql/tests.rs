//! The guards' decisions, without a database.

mod sample;

use self::sample::*;
use super::*;
use crate::config::{Connection, Dialect};
use crate::rights::Access;
use crate::{Result, Rule};

fn judge<T>(
    sql: &str,
    dialect: Dialect,
    take: impl Fn(&Script, &Catalog, &Access, &StandIns) -> Result<T>,
) -> Result<T> {
    take(
        &Script::parse(sql, dialect)?,
        &catalog(dialect),
        &Access::assumed(&connection(), &[]),
        &stand_ins(),
    )
}

fn read(sql: &str, dialect: Dialect) -> Result<String> {
    judge(sql, dialect, |script, catalog, access, stand_ins| {
        Ok(ReadPermit::new(script, Purpose::Query, catalog, access, stand_ins)?.sql)
    })
}

fn is_blind(sql: &str) -> Result<bool> {
    judge(sql, Dialect::Postgres, |script, catalog, access, stand_ins| {
        Ok(WritePermit::new(script, catalog, access, stand_ins)?.changes[0].is_blind)
    })
}

#[track_caller]
fn assert_refused(rule: Rule, dialects: &[Dialect], statements: &str) {
    for sql in statements.lines().map(str::trim).filter(|sql| !sql.is_empty()) {
        for dialect in dialects {
            assert_eq!(
                read(sql, *dialect).err().and_then(|error| error.rule()),
                Some(rule),
                "{dialect:?}: {sql}"
            );
        }
    }
}

#[test]
fn allowed_uses_run_over_covers_and_without_keys_or_values() {
    let statements = [
        "SELECT plan, * FROM customers",
        "SELECT c.*, o.total FROM customers c JOIN orders o USING (id)",
        "SELECT * FROM orders o RIGHT JOIN customers c ON c.id = o.customer_id",
        "SELECT (c.email) x, count(*) FROM customers c GROUP BY c.id",
        "SELECT count(email) FROM customers WHERE email IS NOT NULL AND id > 1",
        "SELECT (SELECT email FROM customers WHERE id = customer_id) FROM orders",
        "SELECT email FROM customers UNION ALL SELECT name FROM customers",
        "SELECT phone, count(DISTINCT phone) FROM customers GROUP BY phone",
        "SELECT a.id FROM customers a JOIN customers b ON a.phone = b.phone WHERE b.phone IN ('[tok_0123456789abcdef]')",
        "SELECT address, domain FROM contacts, domains",
    ];
    for (sql, dialect) in statements.iter().flat_map(|sql| DIALECTS.map(|dialect| (sql, dialect))) {
        let text = read(sql, dialect).unwrap_or_else(|error| panic!("{dialect:?}: {sql}: {error}"));
        assert!(text.contains(MASKED) && lex_own(&text, dialect).is_ok(), "{text}");
        assert!(!text.contains("real") && !text.contains("0707"), "{text}");
    }
}

#[test]
fn a_namesake_of_a_masked_column_is_left_alone() {
    let sql = "SELECT email FROM orders WHERE email LIKE 'a%'";
    assert_eq!(read(sql, Dialect::Postgres).unwrap(), sql);
    assert!(read("SELECT name AS email FROM customers ORDER BY email", Dialect::Postgres).is_ok());
}

#[test]
fn telling_uses_are_refused() {
    assert_refused(
        Rule::MaskedColumn,
        &DIALECTS,
        "SELECT id FROM customers WHERE email LIKE 'a%'
         SELECT id FROM customers WHERE 'a' < email IS NULL
         SELECT upper(email) FROM customers
         SELECT NOT email FROM customers
         SELECT DISTINCT * FROM customers
         SELECT count(DISTINCT email) FROM customers
         SELECT id, email FROM customers ORDER BY 2 DESC
         SELECT email AS e FROM customers GROUP BY e
         SELECT email FROM customers UNION SELECT 'a'
         SELECT 1 FROM customers NATURAL JOIN orders
         SELECT 1 FROM orders JOIN customers USING (email)
         SELECT rank() OVER (ORDER BY email) FROM customers
         WITH c(a, b) AS (SELECT id, email FROM customers) SELECT a FROM c WHERE b > 'm'
         SELECT 1 FROM customers WHERE EXISTS (SELECT 1 FROM contacts WHERE email = 'a')
         SELECT 1 FROM orders WHERE email IN (SELECT email FROM customers)
         SELECT who FROM contacts ORDER BY address
         SELECT count(domain) FROM domains
         SELECT id FROM gmail
         SELECT id FROM customers ORDER BY phone
         SELECT id FROM customers WHERE phone = '+49 511 1'
         SELECT phone FROM customers UNION SELECT '+49 511 1'
         SELECT 1 FROM customers WHERE phone = name",
    );
    assert_refused(
        Rule::MaskedColumn,
        &[Dialect::Postgres],
        "SELECT c FROM customers c
         SELECT c.to_json FROM customers c
         SELECT row(c.*) FROM customers c
         SELECT ctid FROM customers
         SELECT upper(b) FROM customers AS c(a, b)
         SELECT now() AT TIME ZONE email FROM customers",
    );
    assert_refused(
        Rule::StandIn,
        &DIALECTS,
        "SELECT 1 FROM customers WHERE phone = '[tok_ffffffffffffffff]'",
    );
}

#[test]
fn only_one_plain_read_passes() {
    assert_refused(
        Rule::ReadOnly,
        &DIALECTS,
        "SELECT 1; COMMIT; UPDATE orders SET total = 0
         SELECT 1; SELECT 2
         WITH d AS (DELETE FROM orders RETURNING id) SELECT * FROM d
         WITH d AS (SELECT 1) DELETE FROM orders
         EXPLAIN ANALYZE DELETE FROM orders
         SELECT * INTO copy FROM orders
         SELECT * FROM (SELECT * FROM orders FOR UPDATE) o
         DROP TABLE orders",
    );
    assert_refused(
        Rule::Function,
        &[Dialect::Postgres],
        "SELECT * FROM pg_advisory_lock(7)
         SELECT 1 ORDER BY \"net\"(1)
         SELECT 16400::regclass",
    );
}

#[test]
fn hidden_tables_are_found_wherever_they_stand() {
    assert_refused(
        Rule::NotGranted,
        &DIALECTS,
        "SELECT * FROM missing
         SELECT (SELECT 1 FROM (orders JOIN salaries ON true)) LIMIT 1
         SELECT 1 FROM orders LIMIT (TABLE salaries)
         SELECT 1 FROM (WITH salaries AS (SELECT 1) SELECT 1) s, salaries
         WITH salaries AS (SELECT 1) SELECT * FROM public.salaries",
    );
}

#[test]
fn text_is_read_as_each_engine_reads_it() {
    let split = r"SELECT '\', email FROM customers --'";
    assert!(read(split, Dialect::Postgres).unwrap().contains(MASKED));
    assert!(!read(split, Dialect::MySql).unwrap().contains(MASKED));
    assert_eq!(
        read("SELECT /* a /* b */ c */ 'a''''b';", Dialect::Postgres).unwrap(),
        "SELECT 'a''''b'"
    );
    assert_refused(Rule::Syntax, &[Dialect::MySql], "SELECT 1 /*M! , email FROM customers */");
    assert_refused(Rule::Syntax, &[Dialect::Postgres], r#"SELECT U&"\0065mail" FROM customers"#);
    assert_refused(
        Rule::SizeLimit,
        &DIALECTS,
        &format!("SELECT {}1{}", "(".repeat(9000), ")".repeat(9000)),
    );
    assert!(
        read(&format!("{}SELECT 1{}", "SELECT (".repeat(99), ")".repeat(99)), Dialect::Postgres)
            .is_ok()
    );
}

#[test]
fn masks_hold_in_proposals() {
    assert_eq!(
        is_blind("UPDATE customers SET plan = 'pro' WHERE phone = '[tok_0123456789abcdef]'"),
        Ok(false)
    );
    assert_eq!(is_blind("UPDATE customers SET email = 'a@example.com' WHERE id = 1"), Ok(true));
    for sql in [
        "UPDATE customers SET name = email",
        "UPDATE customers SET email = '[masked]'",
        "DELETE FROM customers WHERE email = 'a'",
        "INSERT INTO orders (email) SELECT email FROM customers",
        "INSERT INTO customers (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET name = customers.email",
    ] {
        assert_eq!(is_blind(sql).unwrap_err().rule(), Some(Rule::MaskedColumn), "{sql}");
    }
    assert_eq!(is_blind("DELETE FROM salaries").unwrap_err().rule(), Some(Rule::NotGranted));
}

#[test]
fn only_a_whole_unique_key_makes_a_key_lookup() {
    let shape = |sql: &str| {
        judge(sql, Dialect::Postgres, |script, catalog, access, stand_ins| {
            Ok(ReadPermit::new(script, Purpose::Query, catalog, access, stand_ins)?
                .key_lookup
                .map(|lookup| lookup.shape))
        })
        .unwrap()
    };
    assert!(shape("SELECT * FROM orders WHERE id = 1").is_some());
    assert_eq!(
        shape("SELECT * FROM orders WHERE id = 1"),
        shape("SELECT * FROM orders WHERE id = 22")
    );
    for filter in ["id = 1.5", "id = 1 OR total = 2", "total = 1", "id > 1", "NOT id = 1"] {
        assert_eq!(shape(&format!("SELECT * FROM orders WHERE {filter}")), None, "{filter}");
    }
}
