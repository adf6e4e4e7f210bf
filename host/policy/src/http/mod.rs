//! Routes that a plugin declares, and the requests that the host builds from them.
//!
//! A plugin names a route and gives parameters. [`permit_read`] turns those into a [`Request`] and
//! [`permit_proposal`] into a [`Draft`]. Whatever comes back passes a [`Scrubber`].

mod check;
mod definitions;
mod describe;
mod draft;
mod only;
mod parameter;
mod pattern;
mod probe;
mod reply;
mod request;
mod scrub;
mod service;
mod template;
#[cfg(test)]
mod tests;
mod values;

pub use draft::{Draft, Effect, FollowUp, permit_proposal};
use pattern::whole;
pub use probe::{Finding, Level, Probing, permit_probes};
pub use reply::Received;
pub use request::{Request, is_loopback, permit_read};
pub use scrub::{Scrubber, Scrubbing};
pub use service::{Method, Service};

/// The value behind each stand-in token.
pub type Tokens = std::collections::BTreeMap<String, String>;

type Object = serde_json::Map<String, serde_json::Value>;

/// Untrusted input, made fit to stand between backticks in an error.
fn quoted(input: &str) -> String {
    format!("`{}`", crate::text::visible_line(crate::text::prefix(input, 120)))
}

fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// A string as it is, and any other value as JSON.
fn plain(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
