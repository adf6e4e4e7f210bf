//! The catalogs and statistics views that an inquiry may read, and what it sees of each.

/// In its SQL, `KNOWN` is the object of `known.sql`, and `STATEMENTS` has each statement without its
/// values, by the hash of its text.
pub struct Offered {
    /// With spaces between them.
    pub names: &'static str,
    pub rows: &'static str,
    /// Columns, with spaces between them, and what stands in their place. There `COLUMN` is each of them.
    pub replaced: &'static [(&'static str, &'static str)],
}

pub const STATEMENT: &str = "coalesce(STATEMENTS ->> encode(sha256(convert_to(COLUMN, 'UTF8')), 'hex'), CASE WHEN COLUMN IS NOT NULL THEN '…' END)";
const NOTHING: &str = "NULL::text";

const IS_TABLE: &str = "KNOWN ? format('r%I.%I', table_schema, table_name)";
const IS_LISTED: &str = "KNOWN ? format('r%I.%I', schemaname, tablename)";
const IS_CONSTRAINT: &str = "KNOWN ? format('k%I.%I', constraint_schema, constraint_name)";
const IN_THIS_DATABASE: &str = "datname = current_database()";

const fn rows(names: &'static str, rows: &'static str) -> Offered {
    Offered { names, rows, replaced: &[] }
}

pub const INFORMATION_SCHEMA: &[Offered] = &[
    rows("tables", IS_TABLE),
    Offered {
        names: "columns",
        rows: IS_TABLE,
        replaced: &[
            (
                "column_default generation_expression",
                "CASE WHEN KNOWN ? concat('d', table_schema, '.', table_name, '.', column_name) AND COLUMN IS NOT NULL THEN '[masked]' ELSE COLUMN END",
            ),
            (
                "identity_start identity_minimum identity_maximum",
                "CASE WHEN NOT KNOWN ? concat('d', table_schema, '.', table_name, '.', column_name) THEN COLUMN END",
            ),
        ],
    },
    Offered {
        names: "views",
        rows: IS_TABLE,
        replaced: &[(
            "view_definition",
            "CASE WHEN KNOWN ? format('v%I.%I', table_schema, table_name) THEN COLUMN END",
        )],
    },
    rows(
        "table_constraints key_column_usage constraint_column_usage constraint_table_usage",
        "KNOWN ? format('r%I.%I', table_schema, table_name) \
         AND (KNOWN ? format('k%I.%I', constraint_schema, constraint_name) OR constraint_name LIKE '%\\_not\\_null')",
    ),
    rows("referential_constraints", IS_CONSTRAINT),
    // The name that it makes up for NOT NULL holds the id of the table.
    rows(
        "check_constraints",
        "KNOWN ? format('k%I.%I', constraint_schema, constraint_name) \
         OR KNOWN ? ('r' || substring(constraint_name FROM '^[0-9]+_([0-9]+)_[0-9]+_not_null$'))",
    ),
    rows("schemata", "KNOWN ? ('n' || quote_ident(schema_name))"),
    rows("sequences", "KNOWN ? format('r%I.%I', sequence_schema, sequence_name)"),
    Offered {
        names: "triggers",
        rows: "KNOWN ? format('r%I.%I', event_object_schema, event_object_table)",
        replaced: &[("action_statement", "regexp_replace(COLUMN, '\\(.+', '(…)')")],
    },
];

pub const CATALOGS: &[Offered] = &[
    rows("pg_am pg_collation pg_extension pg_opclass", "true"),
    rows(
        "pg_attrdef",
        "KNOWN ? ('r' || adrelid) AND NOT KNOWN ? (SELECT concat('d', nspname, '.', relname, '.', attname) \
               FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace \
               WHERE attrelid = adrelid AND attnum = adnum)",
    ),
    Offered {
        names: "pg_attribute",
        rows: "KNOWN ? ('r' || attrelid)",
        replaced: &[("attmissingval attfdwoptions", NOTHING)],
    },
    Offered {
        names: "pg_class",
        rows: "KNOWN ? ('r' || oid)",
        // The rows of a partial index count the values that pass its condition.
        replaced: &[(
            "relpages reltuples",
            "CASE WHEN oid IN (SELECT indexrelid FROM pg_index WHERE indpred IS NOT NULL) THEN -1 ELSE COLUMN END",
        )],
    },
    rows("pg_constraint", "KNOWN ? ('k' || oid)"),
    rows("pg_database", IN_THIS_DATABASE),
    rows(
        "pg_description",
        "KNOWN ? (CASE classoid WHEN 'pg_class'::regclass THEN 'r' WHEN 'pg_constraint'::regclass THEN 'k' \
         WHEN 'pg_namespace'::regclass THEN 'n' WHEN 'pg_type'::regclass THEN 't' END || objoid)",
    ),
    rows("pg_enum", "KNOWN ? ('t' || enumtypid)"),
    rows("pg_index", "KNOWN ? ('r' || indrelid)"),
    rows("pg_indexes pg_tables", IS_LISTED),
    rows("pg_inherits", "KNOWN ? ('r' || inhrelid) AND KNOWN ? ('r' || inhparent)"),
    Offered {
        names: "pg_matviews",
        rows: "KNOWN ? format('r%I.%I', schemaname, matviewname)",
        replaced: &[(
            "definition",
            "CASE WHEN KNOWN ? format('v%I.%I', schemaname, matviewname) THEN COLUMN END",
        )],
    },
    rows("pg_namespace", "KNOWN ? ('n' || oid)"),
    rows("pg_partitioned_table", "KNOWN ? ('r' || partrelid)"),
    Offered {
        names: "pg_policies",
        rows: IS_LISTED,
        replaced: &[(
            "qual with_check",
            "CASE WHEN NOT EXISTS (SELECT FROM pg_policy p JOIN pg_depend ON classid = 'pg_policy'::regclass AND objid = p.oid \
             WHERE polrelid = format('%I.%I', schemaname, tablename)::regclass AND polname = policyname \
               AND NOT KNOWN ? (CASE refclassid WHEN 'pg_class'::regclass THEN 'r' WHEN 'pg_type'::regclass THEN 't' END || refobjid)) THEN COLUMN END",
        )],
    },
    Offered {
        names: "pg_proc",
        rows: "KNOWN ? ('p' || oid)",
        replaced: &[("prosrc probin prosqlbody proargdefaults proconfig", NOTHING)],
    },
    rows("pg_sequences", "KNOWN ? format('r%I.%I', schemaname, sequencename)"),
    Offered {
        names: "pg_settings",
        rows: "KNOWN ? ('s' || lower(name))",
        // Leine's own settings would say nothing about the application's sessions.
        replaced: &[
            ("setting", "CASE source WHEN 'session' THEN reset_val ELSE COLUMN END"),
            (
                "source",
                "CASE WHEN source <> 'session' THEN source WHEN reset_val = boot_val THEN 'default' ELSE 'configuration' END",
            ),
            ("sourcefile", NOTHING),
        ],
    },
    Offered {
        names: "pg_trigger",
        rows: "KNOWN ? ('r' || tgrelid) AND NOT tgisinternal",
        replaced: &[("tgargs", NOTHING)],
    },
    Offered {
        names: "pg_type",
        rows: "KNOWN ? ('t' || oid)",
        replaced: &[("typdefault typdefaultbin", NOTHING)],
    },
    Offered {
        names: "pg_views",
        rows: "KNOWN ? format('r%I.%I', schemaname, viewname)",
        replaced: &[(
            "definition",
            "CASE WHEN KNOWN ? format('v%I.%I', schemaname, viewname) THEN COLUMN END",
        )],
    },
];

/// The id of a statement such as `ALTER ROLE` or `SELECT INTO` is a hash of its whole text.
const QUERY_ID: &str = "CASE WHEN STATEMENTS ->> encode(sha256(convert_to(query, 'UTF8')), 'hex') ~* '^(select|with|insert|update|delete)\\M[^;…]*;?$' \
     AND STATEMENTS ->> encode(sha256(convert_to(query, 'UTF8')), 'hex') !~* '^(select|with)\\M.*\\minto\\M' THEN COLUMN END";

pub const DIAGNOSTICS: &[Offered] = &[
    Offered {
        names: "pg_locks",
        rows: "database IS NULL OR database IN (SELECT oid FROM pg_database WHERE datname = current_database())",
        // An application may lock by the hash of any value.
        replaced: &[
            ("classid objid", "CASE WHEN locktype <> 'advisory' THEN COLUMN END"),
            ("page tuple", "NULL::integer"),
        ],
    },
    Offered {
        names: "pg_stat_activity",
        rows: "datname IS NULL OR datname = current_database()",
        replaced: &[
            ("query", STATEMENT),
            ("query_id", QUERY_ID),
            ("client_addr client_hostname", NOTHING),
        ],
    },
    rows(
        "pg_stat_archiver pg_stat_bgwriter pg_stat_checkpointer pg_stat_io pg_stat_wal pg_replication_slots",
        "true",
    ),
    rows("pg_stat_database pg_stat_database_conflicts", IN_THIS_DATABASE),
    rows(
        "pg_stat_progress_analyze pg_stat_progress_create_index pg_stat_progress_vacuum",
        "datname = current_database() AND KNOWN ? ('r' || relid)",
    ),
    Offered {
        names: "pg_stat_replication",
        rows: "true",
        replaced: &[("client_addr client_hostname", NOTHING)],
    },
    Offered {
        names: "pg_stat_statements",
        // What is not at the top level is a part of a function. Older versions lack that column.
        rows: "dbid IN (SELECT oid FROM pg_database WHERE datname = current_database()) \
               AND to_jsonb(pg_stat_statements) ->> 'toplevel' IS DISTINCT FROM 'false'",
        replaced: &[("query", STATEMENT), ("queryid", QUERY_ID)],
    },
    Offered {
        names: "pg_stat_all_indexes pg_stat_all_tables pg_stat_user_indexes pg_stat_user_tables \
            pg_statio_all_indexes pg_statio_all_tables pg_statio_user_indexes pg_statio_user_tables",
        rows: "KNOWN ? ('r' || relid)",
        // As for `reltuples`. Only the views of indexes have this column.
        replaced: &[(
            "idx_tup_read",
            "CASE WHEN indexrelid NOT IN (SELECT indexrelid FROM pg_index WHERE indpred IS NOT NULL) THEN COLUMN END",
        )],
    },
];
