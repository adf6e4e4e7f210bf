//! The routes in the plugin's manifest. The host builds each request and adds the credentials.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Held, Intent, Result, answer_limit, host};

/// Reads through `route`. `parameters` is an object with the route's parameters.
pub fn fetch(route: &str, parameters: Value) -> Result<Response> {
    host::http_fetch(route, parameters).map(Response)
}

/// Proposes one request through `route`. It is sent once a person approves.
pub fn propose(route: &str, parameters: Value, intent: Intent) -> Result<Held> {
    host::http_propose(route, parameters, intent).map(Held)
}

/// Calls `page` with `count`, and with ever fewer items until its answer is within the limit.
///
/// Dropping items from a page instead would make its cursor skip them.
pub fn page_within_limit(mut count: u64, page: impl Fn(u64) -> Result<Value>) -> Result<String> {
    loop {
        let answer = page(count)?.to_string();
        if answer.len() <= answer_limit() || count <= 1 {
            return Ok(answer);
        }
        count = (count * answer_limit() as u64 / answer.len() as u64).clamp(1, count / 2);
    }
}

/// The start of `text` within `bytes`, with a mark if anything is missing.
pub fn shorten(text: &str, bytes: usize) -> String {
    let kept = &text[..text.floor_char_boundary(bytes)];
    match text.len() - kept.len() {
        0 => text.to_owned(),
        missing => format!("{kept}… [{missing} more bytes]"),
    }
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

    /// Fails unless the status is 2xx, and says what the status usually means.
    pub fn success(self) -> Result<Self> {
        let status = self.status();
        let meaning = match status {
            200..300 => return Ok(self),
            300..400 => "a redirect, which is never followed; check the connection's `url`".into(),
            401 => "the credential was not accepted; check the connection's `secret`".into(),
            403 => "the credential lacks the right to this".into(),
            404 => "it does not exist, or the credential cannot see it".into(),
            429 => match self.header("retry-after") {
                Some(seconds) => format!("rate limited; try again in {seconds} s"),
                None => "rate limited; try again later".into(),
            },
            400..500 => "the service rejected the request".into(),
            _ => "the service has a problem; try again later".to_owned(),
        };
        Err(Error::Failed(format!("HTTP {status}: {meaning}")))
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
