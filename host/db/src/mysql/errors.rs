//! The server's errors, with only the parts that the agent may read.

use leine_policy::refusal::time_limit;
use leine_policy::sql::Reach;
use leine_policy::text::prefix;
use leine_policy::{Error, Rule};
use sqlx::mysql::MySqlDatabaseError;

pub const UNKNOWN_COLUMN: u16 = 1054;
/// The login may read a view, but not see how it is made.
pub const PLAN_WITHHELD: u16 = 1345;
/// Errors about columns, constraints and the statement's form, which never quote a row.
const WITHOUT_VALUES: &[u16] = &[
    1048, 1052, 1054, 1055, 1056, 1093, 1111, 1136, 1140, 1109, 1142, 1143, 1146, 1176, 1191, 1210,
    1222, 1227, 1241, 1242, 1263, 1264, 1265, 1267, 1270, 1271, 1364, 1365, 1406, 1906, 3105, 3636,
    3819,
];

pub enum Failure {
    Server(ServerError),
    Other(Error),
}

pub struct ServerError {
    pub number: u16,
    pub message: String,
    /// Whether a trigger or function chose its number and text.
    is_signalled: bool,
    /// Whether it was raised before any row was read.
    is_early: bool,
}

impl From<&MySqlDatabaseError> for Failure {
    fn from(error: &MySqlDatabaseError) -> Self {
        Self::Server(ServerError {
            number: error.number(),
            message: prefix(error.message(), 1000).to_owned(),
            is_signalled: error.code().is_some_and(|state| state.starts_with("45")),
            is_early: false,
        })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// For the host's own statements, which read no table of the user's.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Server(error) => Error::Failed(error.message),
            Failure::Other(error) => error,
        }
    }
}

impl Failure {
    pub fn lost() -> Self {
        Self::Other(Error::failed("the connection to the database was lost"))
    }

    pub fn number(&self) -> Option<u16> {
        if let Self::Server(error) = self { Some(error.number) } else { None }
    }

    /// Whether the server has closed the connection, or is about to.
    pub fn is_fatal(&self) -> bool {
        self.number().is_none_or(|number| matches!(number, 1053 | 1152..=1161 | 1927 | 3169 | 4031))
    }

    pub fn while_compiling(self) -> Self {
        match self {
            Self::Server(error) => Self::Server(ServerError { is_early: true, ..error }),
            other => other,
        }
    }

    /// A write's error may also come from a trigger, and so from any table.
    pub fn explain(self, reach: &Reach, is_write: bool) -> Error {
        let error = match self {
            Self::Server(error) => error,
            Self::Other(error) => return error,
        };
        let has_masks = reach.connection().protects_columns();
        let withheld = || {
            let number = error.number;
            Error::failed(format!(
                "the database reported error {number}, whose text could quote a value that is masked or not granted"
            ))
        };
        match error.number {
            _ if error.is_signalled && has_masks => withheld(),
            1969 | 3024 => time_limit(reach.connection().limits.time),
            1205 | 1213 => Rule::TimeLimit
                .refuse("another transaction holds a lock that this needs", "try again shortly"),
            1792 => {
                Rule::ReadOnly.refuse("the statement tried to write", "changes go to `db_propose`")
            }
            1104 => super::scans::beneath_a_view(reach),
            1046 => Error::failed(
                "the statement names a function that does not exist, or a table that is not granted",
            ),
            1062 | 1586 => Error::failed("a row would repeat the value of a unique key"),
            1216 | 1452 => Error::failed("a foreign key would refer to a row that does not exist"),
            1217 | 1451 => Error::failed("a foreign key still refers to a row that would change"),
            // What follows is the name of a table.
            4025 => Error::failed(error.message.split(" for `").next().unwrap_or_default()),
            number if error.is_early || error.is_signalled || WITHOUT_VALUES.contains(&number) => {
                Error::Failed(error.message)
            }
            _ if has_masks || is_write || reach.computes_on_hidden() => withheld(),
            _ => Error::Failed(error.message),
        }
    }
}
