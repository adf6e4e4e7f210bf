//! MariaDB and MySQL.

use std::borrow::Cow;

use super::{
    Calls, Catalogs, Grammar, Hiding, Naming, Planning, Rules, SharedColumns, Text, lower_ascii,
};
use crate::sql::MASKED;
use crate::sql::catalog::{Family, ValueType};
use crate::sql::stand_ins::MOST_DIGITS;
use crate::stand_in::DIGITS;

pub const RULES: Rules = Rules {
    text: Text {
        name_quotes: b"`",
        string_quotes: b"'\"",
        backslash_escapes: true,
        extended_strings: false,
        bit_strings: true,
        digit_separators: false,
        digits_start_names: true,
        strings_as_names: false,
        placeholders: b"?",
        variables: true,
        subscripts_and_casts: false,
        operator_symbols: b"/<>=~!%^&|",
        single_symbols: b"*+-",
        mysql_comments: true,
        nested_comments: false,
        line_ends: b"\n",
    },
    grammar: Grammar {
        implicit_recursion: false,
        select_options: &[
            "high_priority",
            "sql_big_result",
            "sql_buffer_result",
            "sql_cache",
            "sql_calc_found_rows",
            "sql_no_cache",
            "sql_small_result",
            "straight_join",
        ],
        limit_words: &["limit", "fetch"],
        side_effects: &[
            (&["lock"], "`LOCK IN SHARE MODE` locks rows"),
            (&["procedure"], "`PROCEDURE` runs code of its own"),
            (&["next", "value", "for"], "`NEXT VALUE FOR` advances a sequence"),
            (&["previous", "value", "for"], "`PREVIOUS VALUE FOR` reads a sequence"),
        ],
        lateral: true,
        inheritance: false,
        dual: true,
        unit_arguments: true,
        in_table: false,
        string_aliases: true,
        mysql_writes: true,
    },
    names: Naming {
        fold,
        lowers_words: false,
        longest: usize::MAX,
        server_folds_tables: true,
        results_named_by_text: true,
        rows_are_values: false,
        flat_joins: false,
        truth_is_a_name: false,
        shared_columns: SharedColumns::FirstAsStored,
        aliases_come_first: true,
        implicit_columns: &["_rowid", "row_start", "row_end"],
        row_ids: &[],
        key_alias: Some("_rowid"),
        inserts_skip_generated: false,
    },
    calls: Calls {
        prying: PRYING,
        waiting: &["sleep", "benchmark"],
        overloading: false,
        callable_tables: false,
        plain_tables: &[],
        quotes_stored_functions: true,
        row_pickers: &[],
    },
    planning: Planning {
        copies_expressions: false,
        copies_common_tables: true,
        unordered_index_reads: false,
        // It is also true of a zero date.
        exact_null_tests: false,
        sorts_lists: false,
        keys_determine_tables_only: false,
        unique_keys_determine: true,
        numbers_take_column_type: false,
        checks_operators_late: false,
        json_table_needs_expression: true,
        rollup_needs_barrier: true,
        barrier: "LIMIT 18446744073709551615",
        copies_joined_subqueries: false,
        inlines_views: true,
        counts_through_expressions: false,
        key_lookups: false,
        unordered_equality: None,
    },
    hiding: Hiding {
        placeholder,
        beside_placeholder: None,
        json_part: Some(|document, paths| {
            let part = paths
                .iter()
                .fold(document.to_owned(), |outer, path| format!("JSON_EXTRACT({outer}, {path})"));
            format!("CASE WHEN JSON_VALID({document}) THEN {part} END")
        }),
        only_if: super::case_when,
        slot: |_, number| format!("@leine_{number}"),
        typed,
        text,
        token,
        carrier,
    },
    catalogs: Catalogs {
        commands: &["desc", "describe", "show"],
        schemas: &["information_schema", "mysql", "performance_schema", "sys"],
        prefixes: &[],
        extensions: &[],
        has_ids: false,
    },
};

const PRYING: &[&str] = &[
    "load_file",
    "get_lock",
    "release_*",
    "is_free_lock",
    "is_used_lock",
    "benchmark",
    "nextval",
    "setval",
    "lastval",
    "master_*_wait",
    "source_pos_wait",
    "wait_*",
    "binlog_gtid_pos",
    "sys_eval",
    "sys_exec",
    "sys_get",
    "sys_set",
    "ps_*",
    "statement_digest*",
    "des_*crypt",
    "name_const",
    "group_replication_*",
    "asynchronous_connection_*",
    "wsrep_*",
];

/// The server maps each character to one other, so that `İ` becomes `i`.
fn fold(name: &str) -> Cow<'_, str> {
    if name.is_ascii() {
        return lower_ascii(name);
    }
    name.chars().map(|c| c.to_lowercase().next().unwrap_or(c)).collect::<String>().into()
}

/// With the column's own collation, it mixes with other columns as the column would.
fn placeholder(value: &str, of: &ValueType) -> String {
    match of.collation {
        Some(_) => format!("CONCAT(LEFT({value}, 0), '{MASKED}')"),
        None if of.family == Family::Binary => {
            format!("IF(ISNULL({value}), NULL, _ascii'{MASKED}')")
        }
        None => format!("CONCAT(CONVERT(LEFT({value}, 0) USING ascii), '{MASKED}')"),
    }
}

fn typed(text: &str, of: &ValueType) -> String {
    let text = format!("CONVERT({text} USING utf8mb4)");
    match (of.family, &of.collation) {
        (_, Some(collation)) => {
            let charset = collation.split('_').next().unwrap_or_default();
            let converted = format!("CONVERT({text} USING {charset})");
            // A character that the set lacks would become `?`.
            let is_whole = format!("HEX(CONVERT({converted} USING utf8mb4)) = HEX({text})");
            match charset {
                "utf8mb4" => format!("({converted} COLLATE {collation})"),
                _ => format!("(IF({is_whole}, {converted}, NULL) COLLATE {collation})"),
            }
        }
        // Against a text, the server would compare numbers as floats.
        (Family::Integer, _) => format!("CAST(NULLIF({text}, '') AS DECIMAL(20))"),
        (Family::Decimal, _) => {
            let scale = of.scale.unwrap_or_default();
            format!("CAST(NULLIF({text}, '') AS DECIMAL({MOST_DIGITS}, {scale}))")
        }
        (Family::Binary, _) => format!("UNHEX(SUBSTR(NULLIF({text}, ''), 3))"),
        // MySQL would read the result of `NULLIF` as a number of seconds.
        _ if of.name.split('(').next() == Some("time") => {
            format!("CAST(IF({text} = '', NULL, {text}) AS TIME(6))")
        }
        _ => format!("NULLIF({text}, '')"),
    }
}

fn text(value: &str, of: &ValueType) -> String {
    match (of.family, &of.collation) {
        (_, Some(_)) => value.to_owned(),
        (Family::Binary, _) => format!("CONCAT('\\\\x', LOWER(HEX({value})))"),
        (Family::Integer, _) => format!("CONVERT({value} + 0 USING utf8mb4)"),
        // A `FLOAT` is printed with six digits, which several values can share.
        (Family::Float, _) if of.ungroupable => {
            let short = format!("CONVERT({value} USING utf8mb4)");
            format!(
                "IF(CAST(CONCAT({value}, '') AS FLOAT) = {value}, {short}, CONVERT(CAST({value} AS DOUBLE) USING utf8mb4))"
            )
        }
        _ => format!("CONVERT({value} USING utf8mb4)"),
    }
}

/// Beside ASCII, the value's own collation prevails.
fn carrier([mark, token, value]: [&str; 3], _: &ValueType) -> String {
    format!("CONCAT(CONVERT({mark} USING ascii), CONVERT({token} USING ascii), {value})")
}

fn token(key: &str, value: &str, of: &ValueType) -> String {
    let canonical = match (of.family, &of.collation) {
        (_, Some(_)) => {
            let unpadded = format!("IF({value} = RTRIM({value}), RTRIM({value}), CONCAT({value}))");
            // Where spaces pad, so does whatever else weighs as one.
            let space = format!("CONCAT(LEFT({value}, 0), ' ')");
            let padding = format!("IF({space} = '', WEIGHT_STRING({space}), '')");
            format!("TRIM(TRAILING {padding} FROM WEIGHT_STRING({unpadded}))")
        }
        (Family::Decimal, _) => {
            let digits = text(&format!("({value} + 0)"), of);
            match of.scale {
                Some(0) => digits,
                _ => format!("TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {digits}))"),
            }
        }
        (Family::Float, _) => format!("IF({value} = 0, '0', {})", text(value, of)),
        _ => text(value, of),
    };
    let kind = of.collation.as_deref().unwrap_or_default();
    let hash =
        format!("SHA2(CONCAT('{kind}', CAST({key} AS BINARY), CAST({canonical} AS BINARY)), 256)");
    format!("CONCAT('[tok_', LEFT({hash}, {DIGITS}), ']')")
}
