//! Writes, explains and hooks up a guard.toml.

pub mod diff;
pub mod file;
pub mod init;
pub mod install;
pub mod plugin;
pub mod rights;
pub mod table;
mod toml;
mod words;

#[cfg(test)]
fn test_config(text: &str) -> leine_policy::config::Config {
    leine_policy::config::parse(text, &test_place()).unwrap()
}

#[cfg(test)]
fn test_place() -> leine_policy::config::Place {
    leine_policy::config::Place {
        folder: "/project".into(),
        user_home: "/home/user".into(),
        zone: jiff::tz::TimeZone::UTC,
    }
}
