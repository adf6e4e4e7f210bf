//! SQLite. The backend supplies the functions whose names start with `leine_`.

use super::{
    Calls, Catalogs, Grammar, Hiding, Naming, Planning, Rules, SharedColumns, Text, lower_ascii,
    null_or_placeholder,
};
use crate::sql::catalog::{Family, ValueType};
use crate::stand_in::DIGITS;

pub const RULES: Rules = Rules {
    text: Text {
        // A name in double quotes that matches nothing silently becomes a string.
        name_quotes: b"`\"[",
        string_quotes: b"'",
        backslash_escapes: false,
        extended_strings: false,
        bit_strings: false,
        digit_separators: true,
        digits_start_names: false,
        strings_as_names: true,
        placeholders: b"?:@$#",
        variables: false,
        subscripts_and_casts: false,
        operator_symbols: b"/<>=~!%^&|",
        single_symbols: b"*+-",
        mysql_comments: false,
        nested_comments: false,
        line_ends: b"\n",
    },
    grammar: Grammar {
        implicit_recursion: true,
        select_options: &[],
        limit_words: &["limit"],
        side_effects: &[],
        lateral: false,
        inheritance: false,
        dual: false,
        unit_arguments: false,
        in_table: true,
        string_aliases: true,
        mysql_writes: false,
    },
    names: Naming {
        fold: lower_ascii,
        lowers_words: false,
        longest: usize::MAX,
        server_folds_tables: false,
        results_named_by_text: true,
        rows_are_values: false,
        flat_joins: true,
        truth_is_a_name: true,
        shared_columns: SharedColumns::InPlace,
        aliases_come_first: false,
        implicit_columns: ROW_IDS,
        row_ids: ROW_IDS,
        key_alias: None,
        inserts_skip_generated: true,
    },
    calls: Calls {
        prying: PRYING,
        waiting: &[],
        overloading: false,
        callable_tables: true,
        plain_tables: &["json_each", "json_tree", "jsonb_each", "jsonb_tree"],
        quotes_stored_functions: false,
        row_pickers: &["min", "max"],
    },
    planning: Planning {
        copies_expressions: true,
        copies_common_tables: true,
        unordered_index_reads: false,
        exact_null_tests: true,
        sorts_lists: true,
        keys_determine_tables_only: false,
        unique_keys_determine: false,
        numbers_take_column_type: true,
        checks_operators_late: false,
        json_table_needs_expression: false,
        rollup_needs_barrier: false,
        barrier: "LIMIT -1 OFFSET 0",
        copies_joined_subqueries: true,
        inlines_views: false,
        counts_through_expressions: false,
        key_lookups: false,
        unordered_equality: None,
    },
    hiding: Hiding {
        placeholder: null_or_placeholder,
        beside_placeholder: None,
        json_part: Some(|document, paths| {
            format!(
                "CASE WHEN json_valid({document}, 6) THEN {document} -> {} END",
                paths.join(" -> ")
            )
        }),
        // `CASE` would lose the column's affinity.
        only_if: |test, column, of| {
            format!(
                "(SELECT {column} WHERE {test}) COLLATE {}",
                of.collation.as_deref().unwrap_or("BINARY")
            )
        },
        slot: |_, number| format!("leine_slot({number})"),
        typed,
        text: |value, _| format!("leine_text({value})"),
        token,
        carrier,
    },
    catalogs: Catalogs {
        commands: &["pragma"],
        schemas: &[],
        prefixes: &["pragma_*", "sqlite_*"],
        extensions: &[],
        has_ids: false,
    },
};

const ROW_IDS: &[&str] = &["rowid", "oid", "_rowid_"];

const PRYING: &[&str] = &[
    "load_extension",
    "fts3_tokenizer",
    "pragma_*",
    "dbstat",
    "sqlite_dbpage",
    "sqlite_offset",
    "sqlite_log",
    "bytecode",
    "tables_used",
    "rtreecheck",
    "optimize",
    "leine_*",
];

fn typed(text: &str, of: &ValueType) -> String {
    match of.family {
        Family::Text => text.to_owned(),
        _ => format!("leine_typed({text})"),
    }
}

fn token(key: &str, value: &str, of: &ValueType) -> String {
    let text = format!("leine_text({value})");
    let canonical = match of.collation.as_deref() {
        Some("NOCASE") => format!("lower({text})"),
        Some("RTRIM") => format!("rtrim({text}, ' ')"),
        _ => text,
    };

    // `1` and `'1'` read alike, but are not equal. Even a column for text can hold bytes.
    let others = if of.family == Family::Mixed { "<> 'text'" } else { "= 'blob'" };
    let kind = format!(
        "'{}' || iif(typeof({value}) = 'text' AND typeof(leine_typed({value})) {others}, 'text', '')",
        of.collation.as_deref().unwrap_or_default()
    );
    format!("('[tok_' || substr(leine_sha256({kind} || {key} || {canonical}), 1, {DIGITS}) || ']')")
}

fn carrier(parts: [&str; 3], of: &ValueType) -> String {
    format!("({}) COLLATE {}", parts.join(" || "), of.collation.as_deref().unwrap_or("BINARY"))
}
