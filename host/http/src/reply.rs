//! A reply as a plugin may see it.

use std::collections::BTreeMap;

use leine_policy::http::{Request, Scrubber, Scrubbing};
use leine_policy::{Error, Result};
use serde_json::Value;

use crate::transport::Incoming;

pub struct Reply {
    status: u16,
    headers: BTreeMap<String, String>,
    body: Body,
}

enum Body {
    Whole(String),
    Streaming(Box<(Incoming, Scrubbing)>),
    Ended,
    Broken(Error),
}

impl Reply {
    /// `hides_errors` drops the body of an unsuccessful reply.
    pub(crate) async fn new(
        request: &Request,
        incoming: Incoming,
        scrubber: &Scrubber,
        hides_errors: bool,
    ) -> Result<Self> {
        let mut head = incoming.head();
        let succeeded = (200..300).contains(&head.status);
        let content_type = head.headers.get("content-type").map_or("", String::as_str);
        let body = if succeeded && request.streams(&content_type.to_lowercase()) {
            Body::Streaming(Box::new((incoming, request.scrubbing(scrubber))))
        } else if !succeeded && hides_errors {
            Body::Ended
        } else {
            let bytes = incoming.body().await?;
            match serde_json::from_slice::<Value>(&bytes) {
                Ok(mut json) => {
                    request.clean(&mut json, scrubber);
                    Body::Whole(json.to_string())
                }
                // An error page is of no use to a plugin, and `mask` cannot reach into it.
                Err(_) if !succeeded || bytes.is_empty() => Body::Ended,
                Err(_) => {
                    return Err(Error::failed(
                        "the service's reply is not JSON; check the connection's `url`",
                    ));
                }
            }
        };
        head.headers.retain(|name, _| request.shows_header(name));
        head.headers.values_mut().for_each(|value| *value = scrubber.scrub(value));
        Ok(Self { status: head.status, headers: head.headers, body })
    }

    pub fn status(&self) -> u16 {
        self.status
    }

    /// `retry-after`, or a header that the route declares.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(&name.to_lowercase()).map(String::as_str)
    }

    /// The next piece of the body, or none at its end.
    pub async fn next(&mut self) -> Result<Option<String>> {
        let mut stream = match std::mem::replace(&mut self.body, Body::Ended) {
            Body::Whole(text) => return Ok(Some(text)),
            Body::Ended => return Ok(None),
            Body::Broken(error) => return self.broken(error),
            Body::Streaming(stream) => stream,
        };
        loop {
            let text = match stream.0.chunk().await {
                Ok(Some(chunk)) => stream.1.push(chunk.as_ref()),
                Ok(None) => return Ok(Some(stream.1.finish())),
                Err(error) => return self.broken(error),
            };
            if !text.is_empty() {
                self.body = Body::Streaming(stream);
                return Ok(Some(text));
            }
        }
    }

    fn broken(&mut self, error: Error) -> Result<Option<String>> {
        self.body = Body::Broken(error.clone());
        Err(error)
    }
}
