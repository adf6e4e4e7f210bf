//! The servers and logins under which the SQL suite runs.

use std::cell::Cell;

use crate::Engine;

/// Every server and every kind of login occurs, without the time that all their pairs would take.
///
/// A limited variant connects with the reader and writer logins that the docs recommend. The test's
/// own [`Session`](crate::Session) is a superuser's in every variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    Sqlite,
    Postgres,
    /// Limited. The reader is on a hot standby and the writer on its primary.
    PostgresStandby,
    MariaDb,
    MariaDbLimited,
    /// Oracle's server, limited.
    MySql,
}

thread_local! {
    static CHOSEN: Cell<Option<Variant>> = const { Cell::new(None) };
}

impl Variant {
    /// Makes the servers and databases that this thread asks for follow the variant, and gives
    /// its engine. A thread that a test spawns has to choose again.
    pub fn choose(self) -> Engine {
        CHOSEN.set(Some(self));
        self.engine()
    }

    /// This thread's choice if it is of `engine`, and otherwise that engine under its superuser.
    pub fn current(engine: Engine) -> Self {
        match CHOSEN.get() {
            Some(chosen) if chosen.engine() == engine => chosen,
            _ => engine.pick(Self::Sqlite, Self::Postgres, Self::MariaDb),
        }
    }

    pub fn engine(self) -> Engine {
        match self {
            Self::Sqlite => Engine::Sqlite,
            Self::Postgres | Self::PostgresStandby => Engine::Postgres,
            Self::MariaDb | Self::MariaDbLimited | Self::MySql => Engine::MariaDb,
        }
    }

    pub fn is_limited(self) -> bool {
        matches!(self, Self::PostgresStandby | Self::MariaDbLimited | Self::MySql)
    }
}
