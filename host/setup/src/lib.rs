//! Writes, explains and hooks up a guard.toml.
