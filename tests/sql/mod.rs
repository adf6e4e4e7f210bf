//! One suite for every database engine, server and kind of login. Each test has its
//! [`Variant`](leine_testkit::Variant) in its name, so `scripts/test ::mysql::` runs one's share.

/// Makes a test per listed variant of each listed function, which takes the engine.
macro_rules! on_engines {
    ([$($module:ident = $variant:ident),*] $tests:tt) => {
        $(on_engines!($module, $variant, $tests);)*
    };
    ($module:ident, $variant:ident, [$($test:ident),* $(,)?]) => {
        mod $module {
            $(#[test]
            fn $test() {
                super::$test(leine_testkit::Variant::$variant.choose());
            })*
        }
    };
}

/// Makes tests of functions that take the engine. Each group is optional, and the order is fixed:
///
/// - `all`: every variant;
/// - `base`: one variant per engine, for slow tests to which the server and login mean nothing;
/// - `sqlite`: that engine alone;
/// - `postgres`: both variants of PostgreSQL;
/// - `mysql`: the three of MariaDB and MySQL.
macro_rules! on_variants {
    (
        $(all: [$($all:ident),* $(,)?],)?
        $(base: [$($base:ident),* $(,)?],)?
        $(sqlite: [$($sqlite:ident),* $(,)?],)?
        $(postgres: [$($postgres:ident),* $(,)?],)?
        $(mysql: [$($mysql:ident),* $(,)?],)?
    ) => {
        on_engines!(sqlite, Sqlite, [$($($all,)*)? $($($base,)*)? $($($sqlite,)*)?]);
        on_engines!(postgres, Postgres, [$($($all,)*)? $($($base,)*)? $($($postgres,)*)?]);
        on_engines!(postgres_standby, PostgresStandby, [$($($all,)*)? $($($postgres,)*)?]);
        on_engines!(mariadb, MariaDb, [$($($all,)*)? $($($base,)*)? $($($mysql,)*)?]);
        on_engines!(mariadb_limited, MariaDbLimited, [$($($all,)*)? $($($mysql,)*)?]);
        on_engines!(mysql, MySql, [$($($all,)*)? $($($mysql,)*)?]);
    };
}

macro_rules! on_every_engine {
    ($($tests:tt)*) => {
        on_variants! { all: [$($tests)*], }
    };
}

mod approving;
mod asking;
mod audit;
mod beside_masks;
mod captures;
mod catalogs;
mod commit_faults;
mod connecting;
mod corners;
mod definitions;
mod diagnostics;
mod dialects;
mod dry_runs;
mod exports;
mod fidelity;
mod full_text;
mod functions;
mod grants;
mod guesses;
mod help;
mod hidden_rows;
mod limits;
mod lookups;
mod mariadb;
mod mariadb_guards;
mod masking;
mod migrations;
mod names;
mod odd_objects;

mod once;
mod orders;
mod ordinary_work;
mod partial_masks;
mod plans;
mod postgres;
mod postgres_connecting;
mod postgres_proposals;
mod previews;
mod privileges;
mod proposing;
mod random_changes;
mod reads;
mod rights_over_time;
mod row_security;
mod runaways;

mod scans;
mod server_logs;
mod set_off;
pub mod shop;
mod spellings;
mod sqlite;
mod stand_ins;
mod stopping;
mod token_equality;
mod trigger_code;
mod twins;
mod unshown;
mod unspelled;

/// A number that a variable may override, for a longer or another run.
fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}
