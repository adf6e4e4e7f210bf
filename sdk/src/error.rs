//! The two ways in which a tool ends badly.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// One of the host's guards said no. Pass it on unchanged: the host accepts no other refusal.
    Refused(Refusal),
    /// The backend's own error, or bad arguments.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The name in `refused[RULE]`, such as `not-granted`.
    pub rule: String,
    pub message: String,
    pub help: String,
}

impl Error {
    /// The model reads `failed: cause`.
    pub fn failed(cause: impl fmt::Display) -> Self {
        Self::Failed(cause.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(Refusal { rule, message, help }) => {
                write!(f, "refused[{rule}]: {message}\nhelp: {help}")
            }
            Self::Failed(cause) => write!(f, "failed: {cause}"),
        }
    }
}

impl std::error::Error for Error {}
