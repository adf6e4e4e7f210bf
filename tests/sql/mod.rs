//! One suite for every database engine. Each test has its engine in its name, so
//! `scripts/test postgres` runs one engine's share.

/// Makes a test per engine of each listed function, which takes the engine.
macro_rules! on_engines {
    ([$($module:ident = $engine:ident),*] $tests:tt) => {
        $(on_engines!($module, $engine, $tests);)*
    };
    ($module:ident, $engine:ident, [$($test:ident),* $(,)?]) => {
        mod $module {
            $(#[test]
            fn $test() {
                super::$test(leine_testkit::Engine::$engine);
            })*
        }
    };
}

macro_rules! on_every_engine {
    ($($tests:tt)*) => {
        on_engines!([sqlite = Sqlite, postgres = Postgres, mariadb = MariaDb] [$($tests)*]);
    };
}

mod approving;
mod audit;
mod connecting;
mod corners;
mod exports;
mod grants;
mod limits;
mod lookups;
mod mariadb;
mod mariadb_guards;
mod masking;
mod once;
mod ordinary_work;
mod postgres;
mod postgres_connecting;
mod postgres_proposals;
mod proposing;
mod reads;
mod rights_over_time;
mod scans;
pub mod shop;
mod sqlite;
mod stand_ins;
mod stopping;
mod twins;

/// A number that a variable may override, for a longer or another run.
fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}
