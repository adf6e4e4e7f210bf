//! The few keywords that give a statement its structure.

use super::lexer::{Kind, Token};

/// Words that no supported engine reads as a column's name unless they are quoted.
pub fn is_reserved(token: &Token) -> bool {
    token.kind == Kind::Word
        && !token.is_label
        && matches!(
            &*token.name,
            "all"
                | "and"
                | "as"
                | "case"
                | "collate"
                | "default"
                | "distinct"
                | "else"
                | "from"
                | "group"
                | "having"
                | "in"
                | "into"
                | "is"
                | "limit"
                | "not"
                | "null"
                | "on"
                | "or"
                | "order"
                | "select"
                | "table"
                | "then"
                | "union"
                | "using"
                | "when"
                | "where"
        )
}

/// Whether an expression must go on after this token, so that a name behind it is no alias.
pub fn expects_operand(token: &Token) -> bool {
    const INFIX: &[&str] = &[
        "between", "binary", "div", "escape", "glob", "ilike", "interval", "like", "match", "mod",
        "of", "over", "overlaps", "regexp", "rlike", "to", "xor", "zone",
    ];
    matches!(token.kind, Kind::Operator | Kind::Dot)
        || (is_reserved(token) && !token.is("null"))
        || token.is_any(INFIX)
}

/// Words that end an expression although they look like an alias.
pub const POSTFIX: &[&str] = &["end", "isnull", "notnull", "precision", "varying", "normalized"];

pub const SET_OPERATORS: &[&str] = &["union", "intersect", "except"];

pub const JOIN_WORDS: &[&str] =
    &["join", "inner", "left", "right", "full", "outer", "cross", "natural", "straight_join"];

/// What may start a hint after a table.
pub const TABLE_HINTS: &[&str] = &["tablesample", "indexed", "not", "use", "force", "ignore"];

/// What ends `INTERVAL 1 DAY`, and so is no alias there.
pub const TIME_UNITS: &[&str] = &[
    "microsecond",
    "second",
    "minute",
    "hour",
    "day",
    "week",
    "month",
    "quarter",
    "year",
    "second_microsecond",
    "minute_microsecond",
    "minute_second",
    "hour_microsecond",
    "hour_second",
    "hour_minute",
    "day_microsecond",
    "day_second",
    "day_minute",
    "day_hour",
    "year_month",
];
