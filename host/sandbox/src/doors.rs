//! What the host lends to one call.

use async_trait::async_trait;
use leine_policy::Result;
use leine_policy::proposal::Intent;

/// One method per import that reaches a backend, bound to one connection.
///
/// Every argument comes from the plugin and is untrusted. A returned text that the plugin passes on
/// unread becomes the call's answer as it is, so it must already be within `limits.bytes`.
#[async_trait]
pub trait Doors: Send + Sync {
    async fn sql_tables(&self, search: Option<&str>) -> Result<String>;
    async fn sql_describe(&self, table: &str) -> Result<String>;
    async fn sql_query(&self, sql: &str) -> Result<String>;
    async fn sql_explain(&self, sql: &str) -> Result<String>;
    async fn sql_propose(&self, sql: &str, intent: Intent) -> Result<String>;
    async fn sql_propose_export(&self, sql: &str, intent: Intent) -> Result<String>;
    /// `parameters` should be a JSON object.
    async fn http_fetch(&self, route: &str, parameters: &str) -> Result<Box<dyn Reply>>;
    async fn http_propose(&self, route: &str, parameters: &str, intent: Intent) -> Result<String>;
}

/// An HTTP reply, already scrubbed of secrets.
#[async_trait]
pub trait Reply: Send {
    fn status(&self) -> u16;
    fn header(&self, name: &str) -> Option<String>;
    /// The next piece of the body, or `None` at its end.
    async fn next(&mut self) -> Result<Option<String>>;
}
