//! PostgreSQL's errors, with only the parts that the agent may read.

use leine_policy::config::Limits;
use leine_policy::refusal::time_limit;
use leine_policy::sql::{ABSENT, Reach};
use leine_policy::text::prefix;
use leine_policy::{Error, Rule};

use super::wire::Failure;

const DIVISION_BY_ZERO: &str = "22012";

/// The detail is never kept: it quotes whole rows and keys.
#[derive(Default)]
pub struct ServerError {
    pub code: String,
    pub message: String,
    severity: String,
    hint: Option<String>,
    schema: Option<String>,
    table: Option<String>,
    /// Whether it was raised inside a function or trigger.
    has_context: bool,
    /// Whether it points into the statement, as one does that is raised before any row is read.
    has_position: bool,
}

impl ServerError {
    pub fn parse(body: &[u8]) -> Self {
        let mut error = Self::default();
        for (tag, value) in body.split(|b| *b == 0).filter_map(<[u8]>::split_first) {
            let value = prefix(&String::from_utf8_lossy(value), 1000).to_owned();
            match tag {
                b'C' => error.code = value,
                b'M' => error.message = value.replace(ABSENT, ""),
                b'S' | b'V' => error.severity = value,
                b'H' => error.hint = Some(value),
                b's' => error.schema = Some(value),
                b't' => error.table = Some(value),
                b'W' => error.has_context = true,
                b'P' => error.has_position = true,
                _ => {}
            }
        }
        error
    }

    /// Whether some text cannot be converted from the database's encoding.
    pub fn is_untranslatable(&self) -> bool {
        matches!(&*self.code, "22P05" | "22021")
    }

    pub fn is_fatal(&self) -> bool {
        matches!(&*self.severity, "FATAL" | "PANIC")
    }
}

impl Failure {
    pub fn explain(self, limits: &Limits, reach: Option<&Reach>) -> Error {
        let error = match self {
            Self::Server(error) => error,
            Self::Other(error) => return error,
        };
        let withheld =
            |why: &str| Error::failed(format!("the database reported error {} {why}", error.code));
        let has_masks = reach.is_some_and(|reach| reach.connection().protects_columns());
        let names_hidden_table = reach.zip(error.table.as_ref()).is_some_and(|(reach, table)| {
            !reach.may_know(error.schema.as_deref().unwrap_or_default(), table)
        });
        match &*error.code {
            "57014" if error.message.contains("timeout") => time_limit(limits.time),
            "55P03" => Rule::TimeLimit
                .refuse("another transaction holds a lock that this needs", "try again shortly"),
            "25006" => Rule::ReadOnly
                .refuse(&error.message, "changes go to `db_propose`, under a login that may write"),
            "23503" if names_hidden_table => {
                withheld("(a foreign key of a table that is not granted)")
            }
            _ if names_hidden_table => withheld("in a table that is not granted"),
            _ if error.has_context && has_masks => {
                withheld("in a function or trigger, whose text could quote a masked value")
            }
            _ if !error.has_position && reach.is_some_and(Reach::computes_on_protected) => {
                withheld("beside a view that computes on masked values, which its text could quote")
            }
            code if !error.has_position
                && code != DIVISION_BY_ZERO
                && reach.is_some_and(Reach::computes_on_hidden) =>
            {
                withheld(
                    "beside a view that computes on a table that is not granted, which its text could quote",
                )
            }
            _ => {
                Error::Failed(error.hint.iter().fold(error.message.clone(), |message, hint| {
                    format!("{message}\nhint: {hint}")
                }))
            }
        }
    }
}
