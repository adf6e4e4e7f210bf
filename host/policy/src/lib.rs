//! Leine's decisions as plain functions, without I/O.
//!
//! Requests, rights, catalogs and the time come in; a permit or a refusal goes out.

pub mod config;
pub mod hooks;
pub mod http;
pub mod manifest;
pub mod private;
pub mod proposal;
pub mod refusal;
pub mod rights;
pub mod sql;
pub mod stand_in;
pub mod text;

pub use refusal::{Error, Refusal, Result, Rule};
