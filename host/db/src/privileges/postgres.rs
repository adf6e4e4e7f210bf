//! A PostgreSQL login's privileges.

use leine_policy::sql::Name;

use super::Privileges;

/// `$1` has the names of the relations. Powers count for every role that the login can switch to.
pub const QUERY: &str = r"
    SELECT 'power', '', power FROM pg_roles r, LATERAL (VALUES
        (r.rolsuper, 'SUPERUSER'), (r.rolcreaterole, 'CREATEROLE'), (r.rolcreatedb, 'CREATEDB'),
        (r.rolreplication, 'REPLICATION'), (r.rolbypassrls, 'BYPASSRLS'),
        (r.rolname LIKE 'pg\_%\_server\_%' OR r.rolname = 'pg_signal_backend', r.rolname::text)
    ) p (is_held, power) WHERE is_held AND pg_has_role(r.oid, 'MEMBER')
    UNION ALL
    SELECT 'power', '', 'CREATE in schema ' || nspname FROM pg_namespace
    WHERE nspname !~ '^pg_|^information_schema$' AND has_schema_privilege(oid, 'CREATE')
    UNION ALL
    SELECT kind, n.nspname::text, c.relname::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL (VALUES
        (has_any_column_privilege(c.oid, 'SELECT'), 'read'),
        (has_any_column_privilege(c.oid, 'INSERT, UPDATE')
            OR has_table_privilege(c.oid, 'DELETE, TRUNCATE'), 'write')
    ) p (is_held, kind)
    WHERE c.relname = ANY ($1::name[]) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
        AND is_held AND has_schema_privilege(n.oid, 'USAGE')";

pub fn from_rows(rows: Vec<Vec<Option<String>>>) -> Privileges {
    let mut privileges = Privileges::default();
    for row in rows {
        let Ok([Some(kind), Some(schema), Some(name)]) = <[_; 3]>::try_from(row) else { continue };
        match kind.as_str() {
            "power" => privileges.powers.insert(name),
            "read" => privileges.readable.insert(Name { schema, name }),
            _ => privileges.writable.insert(Name { schema, name }),
        };
    }
    if privileges.powers.contains("SUPERUSER") {
        privileges.powers.retain(|power| power == "SUPERUSER");
    }
    privileges
}
