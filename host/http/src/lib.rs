//! The HTTP backend, which sends only requests that the policy built.
//!
//! Nothing leaves this crate unscrubbed, and no error or log line holds a url or a credential.

mod client;
mod reply;
#[cfg(test)]
mod tests;
mod transport;

pub use client::Client;
pub use reply::Reply;
