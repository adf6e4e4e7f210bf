//! Which servers understand a piece of SQL.

use leine_testkit::{Engine, Variant};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Server {
    Sqlite,
    Postgres,
    MariaDb,
    MySql,
}

use Server::{MariaDb, MySql, Postgres, Sqlite};

impl Server {
    pub fn of(engine: Engine) -> Self {
        match Variant::current(engine) {
            Variant::MySql => MySql,
            _ => engine.pick(Sqlite, Postgres, MariaDb),
        }
    }
}

/// SQL with gaps, and the servers on which it is valid.
pub type Pattern = (&'static [Server], &'static str);

pub const ALL: &[Server] = &[Sqlite, Postgres, MariaDb, MySql];
pub const SQLITE: &[Server] = &[Sqlite];
pub const POSTGRES: &[Server] = &[Postgres];
pub const MARIADB: &[Server] = &[MariaDb];
pub const MYSQL: &[Server] = &[MySql];
pub const BOTH_MYSQLS: &[Server] = &[MariaDb, MySql];
pub const SQLITE_POSTGRES: &[Server] = &[Sqlite, Postgres];
pub const POSTGRES_MYSQL: &[Server] = &[Postgres, MySql];
pub const NOT_SQLITE: &[Server] = &[Postgres, MariaDb, MySql];
pub const NOT_POSTGRES: &[Server] = &[Sqlite, MariaDb, MySql];
pub const NOT_MARIADB: &[Server] = &[Sqlite, Postgres, MySql];
pub const NOT_MYSQL: &[Server] = &[Sqlite, Postgres, MariaDb];
