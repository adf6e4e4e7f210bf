//! What the author of a Leine plugin imports.
//!
//! A tool is an argument struct and a plain function; [`plugin!`] lists the tools.
//!
//! ```
//! use leine_sdk::{Held, Need, Result, sql};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Order {
//!     /// The order's number.
//!     id: u64,
//! }
//!
//! fn order(Order { id }: Order) -> Result<Held> {
//!     sql::query(&format!("SELECT * FROM orders WHERE id = {id}"))
//! }
//!
//! leine_sdk::plugin! {
//!     name: "shop",
//!     description: "Looks up orders",
//!     tools: [("shop_order", order, Need::SqlRead, "Shows one order.")],
//! }
//! ```
//!
//! Built for WebAssembly, these functions call the host. Built natively, they call the fake host
//! in [`testing`].

mod answer;
mod arguments;
mod error;
pub mod http;
mod manifest;
mod schema;
#[cfg(target_family = "wasm")]
#[allow(unsafe_code, reason = "an allocator")]
mod scratch;
pub mod sql;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
#[cfg(target_family = "wasm")]
mod wasm;

#[cfg(not(target_family = "wasm"))]
use testing::host;
#[cfg(target_family = "wasm")]
use wasm as host;

pub use answer::{Answer, Held};
pub use arguments::{Intent, NoArguments};
pub use error::{Error, Refusal, Result};
pub use manifest::{Need, Plugin};
pub use serde_json::{Value, json};

/// The most bytes that an answer may have: `limits.bytes` of the call's connection.
///
/// The host refuses a longer answer, so shorten yours and say in it that you did.
pub fn answer_limit() -> usize {
    host::answer_limit()
}

/// How much a line of [`log`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Debug,
    Info,
    Warn,
}

/// Writes a line to the host's diagnostics. Keep users' data out of it.
pub fn log(level: Level, message: &str) {
    host::log(level, message);
}

/// What [`plugin!`] expands to.
#[doc(hidden)]
pub mod __private {
    pub use crate::arguments::run;
    pub use crate::manifest::{manifest, tool, unknown_tool};
    #[cfg(target_family = "wasm")]
    pub use crate::wasm::bindings;
}
