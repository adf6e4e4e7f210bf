//! The words that make a value differ from one run of a statement to the next.

use super::functions::{is_call, listed};
use super::lexer::Token;

/// The present time, which stays the same within one run.
pub(super) const CLOCK: &[&str] = &[
    "now",
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
    "curtime",
    "statement_timestamp",
    "transaction_timestamp",
    "utc_time*",
];
/// The same, if they are given no time of their own.
pub(super) const CLOCK_BY_DEFAULT: &[&str] =
    &["datetime", "julianday", "time", "unix_timestamp", "unixepoch"];
/// What gives a number again that was drawn earlier.
pub(super) const LAST_NUMBERS: &[&str] = &["currval", "lastval", "last_insert_*"];
pub(super) const SEQUENCES: &[&str] =
    &["nextval", "currval", "lastval", "last_insert_*", "txid_current", "pg_current_xact_id"];
/// What differs from one call to the next.
const CHANCE: &[&str] = &[
    "rand",
    "random*",
    "gen_random_*",
    "gen_salt",
    "uuid",
    "uuid_short",
    "uuid_generate_v1*",
    "uuid_generate_v4",
    "uuid_generate_v7",
    "uuid_v4",
    "uuid_v7",
    "uuidv4",
    "uuidv7",
    "sys_guid",
    "clock_timestamp",
    "timeofday",
    "sysdate",
    "connection_id",
    "pg_backend_pid",
];
/// In the code of a trigger, these give the number of a new row.
const NEW_NUMBERS: &[&str] = &["auto_increment", "returning", "next"];
/// Functions and types that read `'now'` as the clock.
pub(super) const TEMPORAL: &[&str] = &["datetime", "time*", "julianday", "strftime", "unixepoch"];

/// Words that pick one of several values, and leave it as it is.
const CHOICES: &[&str] = &[
    "case", "coalesce", "greatest", "if", "ifnull", "iif", "least", "max", "min", "nullif", "nvl",
    "values",
];

pub(super) fn is_choice(word: &str) -> bool {
    CHOICES.contains(&word)
}

pub(super) fn is_chance(tokens: &[Token], at: usize) -> bool {
    is_call(tokens, at) && listed(CHANCE, &tokens[at].name)
}

/// How a value may differ from one run to the next. The later ones show less of where it came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    #[default]
    Steady,
    /// The clock, and nothing else.
    Clock,
    /// The clock or something steady, which only the value itself can tell.
    Maybe,
    /// Computed from the clock.
    Computed,
    /// Chance or a sequence has a part in it.
    Unforeseen,
    /// Only a second run can tell.
    Doubtful,
}

impl Freshness {
    /// That of a word of a trigger's body, in lower case.
    pub fn of_word(word: &str) -> Self {
        if [SEQUENCES, CHANCE, NEW_NUMBERS].iter().any(|words| listed(words, word)) {
            Self::Unforeseen
        } else if listed(CLOCK, word) || listed(&["unix*", "julianday", "strftime", "age"], word) {
            Self::Clock
        } else {
            Self::Steady
        }
    }

    /// That of an expression which computes on it.
    pub fn built_on(self) -> Self {
        match self {
            Self::Clock => Self::Computed,
            Self::Maybe => Self::Doubtful,
            other => other,
        }
    }

    /// That of a choice between it and something steady.
    pub fn or_steady(self) -> Self {
        match self {
            Self::Clock => Self::Maybe,
            Self::Computed | Self::Unforeseen => Self::Doubtful,
            other => other,
        }
    }
}
