//! What differs between the SQL of the engines: one table each, which a new engine must fill in.

mod mysql;
mod postgres;
mod sqlite;

use std::borrow::Cow;

use super::catalog::ValueType;
use crate::config::Dialect;

pub struct Rules {
    pub text: Text,
    pub grammar: Grammar,
    pub names: Naming,
    pub calls: Calls,
    pub planning: Planning,
    pub hiding: Hiding,
    pub catalogs: Catalogs,
}

/// How a statement asks about the database itself.
pub struct Catalogs {
    /// The first words of statements that do nothing else.
    pub commands: &'static [&'static str],
    pub schemas: &'static [&'static str],
    /// Patterns for the names that need no schema.
    pub prefixes: &'static [&'static str],
    /// Views that may lie in any schema, and that no entry of `read` opens.
    pub extensions: &'static [&'static str],
    /// Whether functions and casts take the ids of objects.
    pub has_ids: bool,
}

/// How text is cut into tokens.
pub struct Text {
    /// The characters that open a quoted name. The host writes the first.
    pub name_quotes: &'static [u8],
    pub string_quotes: &'static [u8],
    pub backslash_escapes: bool,
    /// `E'…'`, `U&'…'`, `$$…$$`, and strings that go on after a line break.
    pub extended_strings: bool,
    /// `b'01'`.
    pub bit_strings: bool,
    /// `1_000`.
    pub digit_separators: bool,
    /// Whether a name may start with a digit behind a dot, as in `t.1st`.
    pub digits_start_names: bool,
    /// Whether `t.'a'` names a column.
    pub strings_as_names: bool,
    pub placeholders: &'static [u8],
    /// `@name` and `:=`.
    pub variables: bool,
    /// `a[1]`, `a[1:2]` and `a::text`.
    pub subscripts_and_casts: bool,
    /// The characters that run together into one operator, and those that never do.
    pub operator_symbols: &'static [u8],
    pub single_symbols: &'static [u8],
    /// `#` starts a comment, `--` does only before a blank, and `/*! … */` runs.
    pub mysql_comments: bool,
    pub nested_comments: bool,
    pub line_ends: &'static [u8],
}

/// Syntax that only some engines have.
pub struct Grammar {
    /// Whether `WITH` is recursive without saying so.
    pub implicit_recursion: bool,
    pub select_options: &'static [&'static str],
    /// What starts the last clause of a query.
    pub limit_words: &'static [&'static str],
    /// Words that make a query lock or run code, with what follows them and the reason to refuse.
    pub side_effects: &'static [(&'static [&'static str], &'static str)],
    pub lateral: bool,
    /// `ONLY t`, `t *`, `ROWS FROM` and `TABLESAMPLE`.
    pub inheritance: bool,
    pub dual: bool,
    /// `TIMESTAMPDIFF(YEAR, …)`.
    pub unit_arguments: bool,
    /// `x IN t`.
    pub in_table: bool,
    /// `SELECT 1 'a'`.
    pub string_aliases: bool,
    /// `INSERT t SET …`, `DELETE t FROM t`, `SET t.a = …` and `VALUES(a)`.
    pub mysql_writes: bool,
}

/// How names are compared and found.
pub struct Naming {
    /// A quoted or stored name in the form in which it is compared.
    pub fold: fn(&str) -> Cow<'_, str>,
    /// Whether a word without quotes is first put in lower case.
    pub lowers_words: bool,
    /// Longer names are cut without complaint.
    pub longest: usize,
    /// Whether it is for the server to say if case matters in the names of tables.
    pub server_folds_tables: bool,
    /// Whether a column without an alias is named by its text, and not by its function or operand.
    pub results_named_by_text: bool,
    /// Whether a table's name is also a value and a type, and `t.f` may mean `f(t)`.
    pub rows_are_values: bool,
    /// Whether a comma joins like `JOIN`, and `ON` sees every table.
    pub flat_joins: bool,
    /// Whether `true` and `false` are first looked for among the columns.
    pub truth_is_a_name: bool,
    pub shared_columns: SharedColumns,
    /// Whether `HAVING` and `ORDER BY` look for a name among the result's columns first.
    pub aliases_come_first: bool,
    /// Columns that every table has without listing them.
    pub implicit_columns: &'static [&'static str],
    /// Names for the key by which rows are stored.
    pub row_ids: &'static [&'static str],
    /// A name for whichever column is a table's key.
    pub key_alias: Option<&'static str>,
    /// Whether an `INSERT` without a list of columns leaves out the generated ones.
    pub inserts_skip_generated: bool,
}

/// Where `*` has the columns that `USING` or `NATURAL` makes one of two.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SharedColumns {
    InPlace,
    FirstAsListed,
    /// In the order of the first table, which in a `RIGHT JOIN` is the right one.
    FirstAsStored,
}

/// How functions are found.
pub struct Calls {
    /// The engine's own functions that write, lock or read beyond the granted tables.
    pub prying: &'static [&'static str],
    /// Those that only let time pass.
    pub waiting: &'static [&'static str],
    /// Whether operators and casts may call a user's functions, and the engine says which it will.
    pub overloading: bool,
    /// Whether a virtual table can be called like a function.
    pub callable_tables: bool,
    /// Those that read only their arguments.
    pub plain_tables: &'static [&'static str],
    /// Whether a view's definition has quotes around exactly the stored functions that it calls.
    pub quotes_stored_functions: bool,
    /// Aggregates that take the other columns from the row that they pick.
    pub row_pickers: &'static [&'static str],
}

/// What the planner does with a statement.
pub struct Planning {
    /// Whether it copies a subquery's expression to each use, so that chains of them multiply.
    pub copies_expressions: bool,
    /// Whether it copies a `WITH` query to each use, unless told not to.
    pub copies_common_tables: bool,
    /// Whether it can use an index without returning rows in the index's order.
    pub unordered_index_reads: bool,
    /// Whether `IS NULL` is true of NULL alone, and so may be put to the real column.
    pub exact_null_tests: bool,
    /// Whether it walks an `IN` list in the order of its values.
    pub sorts_lists: bool,
    /// Whether grouping by a key determines the other columns of a table, but not of a subquery.
    pub keys_determine_tables_only: bool,
    /// Whether a unique key of columns that cannot be NULL does so too.
    pub unique_keys_determine: bool,
    /// Whether a number beside a column becomes a value of the column's type.
    pub numbers_take_column_type: bool,
    /// Whether it can plan a comparison that a type or collation then fails to do.
    pub checks_operators_late: bool,
    pub json_table_needs_expression: bool,
    /// Whether the total of a `ROLLUP` hands a merged subquery's last key to other subqueries.
    pub rollup_needs_barrier: bool,
    /// Ends a subquery that it must neither merge nor push conditions into.
    pub barrier: &'static str,
    /// Whether `DISTINCT`, `IN` and outer joins can make it copy a subquery's whole result.
    pub copies_joined_subqueries: bool,
    /// Whether the backend may put a view's query in its place, to choose the indexes beneath it.
    pub inlines_views: bool,
    /// Whether it takes an expression to have as many distinct values as the columns in it.
    pub counts_through_expressions: bool,
    /// Whether a read by a unique key can go without a plan.
    pub key_lookups: bool,
    /// An equality of two real values that an index can serve, but no join can sort or hash by.
    /// None where no join returns rows in the order of what it compares.
    pub unordered_equality: Option<fn(&str, &str) -> String>,
}

/// The expressions that take the place of protected values. Each is given SQL and returns SQL.
pub struct Hiding {
    /// NULL for NULL, and otherwise the placeholder.
    pub placeholder: fn(value: &str, &ValueType) -> String,
    /// What goes before and after a value that `UNION ALL` puts beside the placeholder of a type.
    /// None where the engine mixes types by itself.
    pub beside_placeholder: Option<fn(&ValueType) -> [String; 2]>,
    /// The JSON at the end of the paths, or NULL in a malformed document. None where only a type for
    /// JSON has keys, which are then no paths.
    pub json_part: Option<JsonPart>,
    /// A column in the rows that pass a test, and NULL in the others. It compares as the column does.
    pub only_if: fn(test: &str, column: &str, &ValueType) -> String,
    /// Reads the text in a slot, which the backend fills outside any statement.
    pub slot: fn(name: &str, number: usize) -> String,
    /// Makes a text comparable with a column of the type, so that its index can be used. For a
    /// type that is no text, the empty text matches nothing.
    pub typed: fn(text: &str, &ValueType) -> String,
    /// A value as the text that an answer would show.
    pub text: fn(value: &str, &ValueType) -> String,
    /// A token that is the same for any two values that the type holds equal. Where a collation
    /// decides that, the token is never the one of an exact text.
    pub token: fn(key: &str, value: &str, &ValueType) -> String,
    /// The three texts in a row, equal to another such text whenever the values are.
    pub carrier: fn(parts: [&str; 3], &ValueType) -> String,
}

type JsonPart = fn(document: &str, paths: &[&str]) -> String;

impl Dialect {
    pub fn rules(self) -> &'static Rules {
        match self {
            Self::Postgres => &postgres::RULES,
            Self::Sqlite => &sqlite::RULES,
            Self::MySql => &mysql::RULES,
        }
    }
}

pub(super) fn lower_ascii(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|b| b.is_ascii_uppercase()) {
        name.to_ascii_lowercase().into()
    } else {
        name.into()
    }
}

fn case_when(test: &str, column: &str, _: &ValueType) -> String {
    format!("CASE WHEN {test} THEN {column} END")
}

fn null_or_placeholder(value: &str, _: &ValueType) -> String {
    format!("CASE WHEN {value} IS NULL THEN NULL ELSE '{}' END", super::MASKED)
}
