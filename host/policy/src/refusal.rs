//! The two ways in which a call ends badly: a guard refuses it, or something fails.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! rules {
    ($($variant:ident = $name:literal,)*) => {
        /// The name in `refused[RULE]`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Rule { $($variant,)* }

        impl Rule {
            pub const ALL: &[Rule] = &[$(Rule::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Rule::$variant => $name,)* }
            }
        }
    };
}

rules! {
    Config = "config",
    DedupeConflict = "dedupe-conflict",
    DryRun = "dry-run",
    Expired = "expired",
    FullScan = "full-scan",
    Function = "function",
    Ledger = "ledger",
    MaskedColumn = "masked-column",
    NoPassphrase = "no-passphrase",
    NotAccepted = "not-accepted",
    NotGranted = "not-granted",
    Parameter = "parameter",
    Paused = "paused",
    Plugin = "plugin",
    RateLimit = "rate-limit",
    ReadOnly = "read-only",
    SizeLimit = "size-limit",
    StandIn = "stand-in",
    Syntax = "syntax",
    TimeLimit = "time-limit",
    WriteLimit = "write-limit",
}

impl Rule {
    pub fn refuse(self, message: impl Into<String>, help: impl Into<String>) -> Error {
        Error::Refused(Refusal { rule: self, message: message.into(), help: help.into() })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub rule: Rule,
    /// What was refused and why.
    pub message: String,
    /// What would work.
    pub help: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("refused[{}]: {}\nhelp: {}", .0.rule, .0.message, .0.help)]
    Refused(Refusal),
    #[error("failed: {0}")]
    Failed(String),
}

impl Error {
    pub fn failed(cause: impl fmt::Display) -> Self {
        Self::Failed(cause.to_string())
    }

    pub fn rule(&self) -> Option<Rule> {
        match self {
            Self::Refused(refusal) => Some(refusal.rule),
            Self::Failed(_) => None,
        }
    }
}

/// The refusal for work that outlasted `limits.time`.
pub fn time_limit(limit: std::time::Duration) -> Error {
    Rule::TimeLimit.refuse(
        format!("the call was stopped at the time limit of {limit:?}"),
        "ask for less at once, or have `limits.time` raised in guard.toml",
    )
}
