//! PostgreSQL.

use super::{
    Calls, Catalogs, Grammar, Hiding, Naming, Planning, Rules, SharedColumns, Text,
    null_or_placeholder,
};
use crate::sql::catalog::{Family, ValueType};
use crate::stand_in::DIGITS;

pub const RULES: Rules = Rules {
    text: Text {
        name_quotes: b"\"",
        string_quotes: b"'",
        backslash_escapes: false,
        extended_strings: true,
        bit_strings: true,
        digit_separators: true,
        digits_start_names: false,
        strings_as_names: false,
        placeholders: b"",
        variables: false,
        subscripts_and_casts: true,
        operator_symbols: b"+-*/<>=~!@#%^&|`?",
        single_symbols: b":",
        mysql_comments: false,
        nested_comments: true,
        line_ends: b"\n\r",
    },
    grammar: Grammar {
        implicit_recursion: false,
        select_options: &[],
        limit_words: &["limit", "fetch", "offset"],
        side_effects: &[],
        lateral: true,
        inheritance: true,
        dual: false,
        unit_arguments: false,
        in_table: false,
        string_aliases: false,
        mysql_writes: false,
    },
    names: Naming {
        fold: |name| name.into(),
        lowers_words: true,
        longest: 63,
        server_folds_tables: false,
        results_named_by_text: false,
        rows_are_values: true,
        flat_joins: false,
        truth_is_a_name: false,
        shared_columns: SharedColumns::FirstAsListed,
        aliases_come_first: false,
        implicit_columns: &["tableoid", "xmin", "xmax", "cmin", "cmax"],
        row_ids: &[],
        key_alias: None,
        inserts_skip_generated: false,
    },
    calls: Calls {
        prying: PRYING,
        waiting: &["pg_sleep*"],
        overloading: true,
        callable_tables: false,
        plain_tables: &[],
        quotes_stored_functions: false,
        row_pickers: &[],
    },
    planning: Planning {
        copies_expressions: true,
        copies_common_tables: false,
        unordered_index_reads: true,
        exact_null_tests: true,
        sorts_lists: false,
        keys_determine_tables_only: true,
        unique_keys_determine: false,
        numbers_take_column_type: false,
        checks_operators_late: true,
        json_table_needs_expression: false,
        rollup_needs_barrier: false,
        barrier: "OFFSET 0",
        copies_joined_subqueries: false,
        inlines_views: false,
        counts_through_expressions: true,
        key_lookups: true,
        unordered_equality: Some(|a, b| {
            format!("{a} = ANY (ARRAY[{b}]) AND {b} = ANY (ARRAY[{a}])")
        }),
    },
    hiding: Hiding {
        placeholder,
        beside_placeholder: Some(beside_placeholder),
        json_part: None,
        only_if: super::case_when,
        slot: |name, number| format!("pg_catalog.current_setting('{name}_{number}')"),
        typed,
        text,
        token,
        carrier,
    },
    catalogs: Catalogs {
        commands: &["show"],
        schemas: &["information_schema", "pg_catalog"],
        prefixes: &["pg_*"],
        extensions: &["pg_stat_statements"],
        has_ids: true,
    },
};

/// Stable by declaration, but they run SQL or read catalogs, settings and other sessions.
const PRYING: &[&str] = &[
    "pg_*",
    "_pg_*",
    "*_to_xml*",
    "crosstab*",
    "connectby",
    "xpath_table",
    "dblink*",
    "postgres_fdw_*",
    "ts_stat",
    "ts_rewrite",
    "current_query",
    "current_setting",
    "has_*_privilege",
    "*_description",
    "to_reg*",
    "reg*in",
    "reg*out",
    "regclass",
    "regtype",
    "format_type",
    "oidvectortypes",
    "row_security_active",
    "txid_*",
    "age_xid",
    "binary_upgrade_*",
    "satisfies_hash_partition",
    "st_estimatedextent",
    "_postgis_*",
    "http*",
];

/// Spelled out, so that no operator of a user's can take its place.
const JOIN: &str = " OPERATOR(pg_catalog.||) ";

fn typed(text: &str, of: &ValueType) -> String {
    match (of.family, &of.collation) {
        (_, Some(collation)) => format!("({text}::{} COLLATE {collation})", of.name),
        (Family::Text | Family::Caseless, None) => format!("{text}::{}", of.name),
        _ => format!("(CASE WHEN pg_catalog.length({text})::boolean THEN {text} END)::{}", of.name),
    }
}

fn placeholder(value: &str, of: &ValueType) -> String {
    // `IS NULL` would look at each field of a row.
    if of.odd_null_test {
        null_or_placeholder(&text(value, of), of)
    } else {
        null_or_placeholder(value, of)
    }
}

/// The value first takes the type that it would have had beside the real column.
fn beside_placeholder(of: &ValueType) -> [String; 2] {
    [format!("(CASE WHEN FALSE THEN NULL::{} ELSE", of.name), "END)::pg_catalog.text".into()]
}

fn text(value: &str, of: &ValueType) -> String {
    match &*of.name {
        // Their casts to text differ from what an answer shows.
        "inet" | "boolean" => {
            format!("CASE WHEN {value} IS NOT NULL THEN pg_catalog.concat({value}) END")
        }
        _ => format!("({value})::pg_catalog.text"),
    }
}

fn token(key: &str, value: &str, of: &ValueType) -> String {
    let canonical = match (of.family, &of.collation) {
        (Family::Caseless, _) => {
            format!("pg_catalog.lower({} COLLATE pg_catalog.default)", text(value, of))
        }
        (Family::Decimal, _) => text(&format!("pg_catalog.trim_scale({value})"), of),
        // Adding zero turns -0 into 0.
        (Family::Float, _) => text(&format!("{value} OPERATOR(pg_catalog.+) 0::{}", of.name), of),
        // The hash that a join would use follows the collation.
        (_, Some(_)) => text(&format!("pg_catalog.hashtextextended({}, 0)", text(value, of)), of),
        _ if of.name == "interval" => text(&format!("pg_catalog.justify_interval({value})"), of),
        // The hash holds 1.0 and 1 equal, but also `[]` and `{}`, which the text without digits tells apart.
        _ if of.name == "jsonb" => {
            let hash = text(&format!("pg_catalog.jsonb_hash_extended({value}, 0)"), of);
            format!("{hash}{JOIN}pg_catalog.translate({}, '0123456789.', '')", text(value, of))
        }
        (_, None) => text(value, of),
    };
    let is_loose =
        of.family == Family::Caseless || of.collation.is_some() || of.has_many_spellings();
    let key = if is_loose { format!("'loose'{JOIN}{key}") } else { key.to_owned() };
    let hash = format!("pg_catalog.sha256(pg_catalog.convert_to({key}{JOIN}{canonical}, 'UTF8'))");
    let digits = format!("pg_catalog.left(pg_catalog.encode({hash}, 'hex'), {DIGITS})");
    format!("('[tok_'{JOIN}{digits}{JOIN}']')")
}

fn carrier(parts: [&str; 3], of: &ValueType) -> String {
    match of.family {
        Family::Caseless => format!("({})::{}", parts.join(JOIN), of.name),
        _ => format!("({})", parts.join(JOIN)),
    }
}
