//! Runs plugins as WebAssembly components. No other crate knows wasmtime.
//!
//! Loading a [`Plugin`] only reads its manifest. Its first call compiles it, and every call runs in
//! a fresh instance whose only way out is the [`Doors`] it was given.

mod cache;
pub mod caps;
mod code;
mod component;
mod doors;
mod engine;
mod imports;
mod plugin;
mod sandbox;
mod state;
mod ticker;

pub use code::sha256;
pub use doors::{Doors, Reply};
pub use plugin::Plugin;
pub use sandbox::Sandbox;

/// Makes text that a plugin chose fit for one line of a message or a log.
fn quoted(text: &str) -> std::borrow::Cow<'_, str> {
    leine_policy::text::visible_line(leine_policy::text::prefix(text, caps::QUOTED_BYTES))
}
