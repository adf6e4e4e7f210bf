//! The routes in the plugin's manifest. The host builds each request and adds the credentials.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Held, Intent, Result, host};

/// Reads through `route`. `parameters` is an object with the route's parameters.
pub fn fetch(route: &str, parameters: Value) -> Result<Response> {
    host::http_fetch(route, parameters).map(Response)
}

/// Proposes one request through `route`. It is sent once a person approves.
pub fn propose(route: &str, parameters: Value, intent: Intent) -> Result<Held> {
    host::http_propose(route, parameters, intent).map(Held)
}

/// A reply from which the host has removed secrets. As an iterator it yields the body in pieces.
pub struct Response(host::Response);

impl Response {
    pub fn status(&self) -> u16 {
        self.0.status()
    }

    /// Only the headers that the route declares are there.
    pub fn header(&self, name: &str) -> Option<String> {
        self.0.header(name)
    }

    /// The rest of the body. Iterate instead where it may run to many megabytes.
    pub fn text(self) -> Result<String> {
        self.collect()
    }

    /// The rest of the body, read as JSON.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let status = self.status();
        serde_json::from_str(&self.text()?).map_err(|error| {
            Error::Failed(format!("the reply (status {status}) is not the expected JSON: {error}"))
        })
    }
}

impl Iterator for Response {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        host::http_next(&mut self.0).transpose()
    }
}
