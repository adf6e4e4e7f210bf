//! The SQL for a login that can read, or also change, the listed tables and do nothing else.

use std::collections::BTreeSet;

use leine_policy::config::{DatabaseUrl, Dialect};
use leine_policy::text::visible_line;

use super::Table;

const CHANGING: &str = "SELECT, INSERT, UPDATE, DELETE";

/// None for SQLite, which has no logins. The login cannot be used until it is given a password.
pub fn role_sql(
    database: &DatabaseUrl,
    role: &str,
    tables: &[Table],
    writes: bool,
) -> Option<String> {
    let tables: Vec<_> =
        tables.iter().filter(|it| it.can_be_listed() && !(writes && it.is_view)).collect();
    let lines = match database.dialect {
        Dialect::Sqlite => return None,
        Dialect::Postgres => postgres(&database.name, role, &tables, writes),
        Dialect::MySql => mysql(&database.name, role, &tables, writes),
    };
    Some(lines.join("\n") + "\n")
}

fn postgres(database: &str, role: &str, tables: &[&Table], writes: bool) -> Vec<String> {
    let quote = |name: &str| quoted(name, "\"");
    let role = quote(role);
    let schema = |table: &Table| quote(table.schema.as_deref().unwrap_or("public"));
    let schemas: BTreeSet<_> = tables.iter().map(|table| schema(table)).collect();
    let mut lines = vec![
        format!("CREATE ROLE {role} LOGIN;"),
        format!("GRANT CONNECT ON DATABASE {} TO {role};", quote(database)),
    ];
    if !writes {
        lines.push(format!("ALTER ROLE {role} SET default_transaction_read_only = on;"));
        lines.push(format!("GRANT pg_read_all_stats TO {role}; -- for diagnostics"));
    }
    for schema in &schemas {
        lines.push(format!("GRANT USAGE ON SCHEMA {schema} TO {role};"));
        lines.extend(
            writes.then(|| format!("GRANT USAGE ON ALL SEQUENCES IN SCHEMA {schema} TO {role};")),
        );
    }
    let (rights, commands) = if writes { (CHANGING, "ALL") } else { ("SELECT", "SELECT") };
    for table in tables {
        let name = format!("{}.{}", schema(table), quote(&table.name));
        lines.push(format!("GRANT {rights} ON {name} TO {role};"));
        // Without one, the table would read as empty.
        let policy =
            format!("CREATE POLICY {role} ON {name} FOR {commands} TO {role} USING (true);");
        lines.extend(table.has_row_security.then_some(policy));
    }
    lines.push(format!("-- Then give it a password, in psql: \\password {role}"));
    lines
}

fn mysql(database: &str, role: &str, tables: &[&Table], writes: bool) -> Vec<String> {
    let quote = |name: &str| quoted(name, "`");
    let account = format!("{}@`%`", quote(role));
    let mut lines = vec![format!("CREATE USER {account} ACCOUNT LOCK;")];
    // Without SHOW VIEW, a query on a view cannot be explained.
    lines.extend(tables.iter().map(|table| {
        let schema = quote(table.schema.as_deref().unwrap_or(database));
        format!(
            "GRANT {}, SHOW VIEW ON {schema}.{} TO {account};",
            if writes { CHANGING } else { "SELECT" },
            quote(&table.name)
        )
    }));
    lines.push(match writes {
        true => format!("GRANT TRIGGER ON {}.* TO {account};", quote(database)),
        false => format!("GRANT PROCESS ON *.* TO {account}; -- for diagnostics"),
    });
    let diagnostic = ["SELECT ON performance_schema.*", "SELECT, EXECUTE ON sys.*"];
    lines.extend(
        diagnostic
            .iter()
            .filter(|_| !writes)
            .map(|it| format!("GRANT {it} TO {account}; -- likewise")),
    );
    lines.push(format!(
        "-- Then give it a password: ALTER USER {account} IDENTIFIED BY '…' ACCOUNT UNLOCK;"
    ));
    lines
}

fn quoted(name: &str, quote: &str) -> String {
    format!("{quote}{}{quote}", visible_line(name).replace(quote, &quote.repeat(2)))
}

#[cfg(test)]
mod tests {
    use super::super::tests::table;
    use super::*;

    fn sql(url: &str) -> Option<String> {
        let tables = [
            table(None, "a\"; DROP `b", &[]),
            table(Some("hr"), "Pay", &[]),
            table(None, "x\ny", &[]),
        ];
        role_sql(&DatabaseUrl::parse(url, &crate::test_place()).unwrap(), "leine", &tables, false)
    }

    #[test]
    fn names_stay_names() {
        let postgres = sql("postgres://admin@localhost/shop").unwrap();
        assert!(postgres.contains(r#"GRANT SELECT ON "public"."a""; DROP `b" TO "leine";"#));
        assert!(postgres.contains(r#"GRANT USAGE ON SCHEMA "hr" TO "leine";"#));
        let mysql = sql("mysql://admin@localhost/shop").unwrap();
        assert!(mysql.contains("ON `shop`.`a\"; DROP ``b` TO `leine`@`%`;"));
        assert_eq!(mysql.matches("SHOW VIEW").count(), 2);
        assert_eq!(sql("sqlite:shop.db"), None);
    }
}
