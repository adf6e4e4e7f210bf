//! The variables of MariaDB and MySQL that hold no path, address or credential.

use crate::sql::functions::listed;

const HARMLESS: &[&str] = &[
    "*_cache",
    "*_format",
    "*_instances",
    "*_isolation",
    "*_limit",
    "*_size",
    "*_threads",
    "*_timeout",
    "*time_zone",
    "*read_only",
    "auto_increment_*",
    "autocommit",
    "binlog_row_image",
    "character_set_client",
    "character_set_connection",
    "character_set_database",
    "character_set_results",
    "character_set_server",
    "collation_*",
    "default_storage_engine",
    "event_scheduler",
    "foreign_key_checks",
    "general_log",
    "innodb_file_per_table",
    "innodb_flush_*",
    "innodb_io_capacity*",
    "log_bin",
    "log_output",
    "log_queries_not_using_indexes",
    "long_query_time",
    "lower_case_*",
    "max_*",
    "optimizer_s*",
    "performance_schema",
    "query_cache_*",
    "slow_query_log",
    "sql_mode",
    "sync_binlog",
    "version",
    "version_comment",
];

/// Leine sets these in its own sessions, so that only their global values say anything.
const OWN: &[&str] = &[
    "*_isolation",
    "*lock_wait_timeout",
    "autocommit",
    "foreign_key_checks",
    "idle_transaction_timeout",
    "max_error_count",
    "max_execution_time",
    "max_join_size",
    "max_statement_time",
    "optimizer_switch",
    "sql_mode",
    "sql_select_limit",
];

/// Whether a statement may read it as `name`, which starts with `@@`.
pub fn is_session_variable(name: &str) -> bool {
    is_harmless_variable(name)
        && (name.to_lowercase().starts_with("@@global.")
            || !listed(OWN, name.to_lowercase().rsplit(['@', '.']).next().unwrap_or_default()))
}

/// `name` may start with `@@` and a scope.
pub fn is_harmless_variable(name: &str) -> bool {
    let name = name.trim_start_matches("@@").to_lowercase();
    let bare =
        ["global.", "session."].iter().find_map(|scope| name.strip_prefix(scope)).unwrap_or(&name);
    bare.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') && listed(HARMLESS, bare)
}
