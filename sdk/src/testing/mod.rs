//! A fake host, so that `cargo test` runs a plugin natively.
//!
//! It plays back replies in order and records what the plugin asked for. It checks arguments and
//! the answer's size as the real host does, but knows nothing of rights or routes.

pub(crate) mod host;

use std::collections::VecDeque;

use serde_json::Value;

use crate::manifest::unknown_tool;
use crate::{Answer, Error, Intent, Level, Plugin, Refusal, Result, arguments};

/// What a plugin asked of the host.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Tables(Option<String>),
    Describe(String),
    Query(String),
    Explain(String),
    ProposeSql(String, Intent),
    ProposeExport(String, Intent),
    /// A route and its parameters.
    Fetch(String, Value),
    Propose(String, Value, Intent),
}

/// What the host answers: an HTTP response, or as its body the JSON of rows or of a proposal.
#[derive(Clone, Debug)]
pub struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    pieces: VecDeque<String>,
}

impl Reply {
    /// Status 200 with this text or JSON.
    pub fn new(body: impl ToString) -> Self {
        Self::in_pieces([body])
    }

    /// Status 200 with a body that arrives in these pieces.
    pub fn in_pieces(pieces: impl IntoIterator<Item = impl ToString>) -> Self {
        let pieces = pieces.into_iter().map(|piece| piece.to_string()).collect();
        Self { status: 200, headers: Vec::new(), pieces }
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }
}

#[derive(Debug)]
pub struct FakeHost {
    replies: VecDeque<Result<Reply>>,
    answer_limit: usize,
    /// Everything the plugin has asked for so far.
    pub requests: Vec<Request>,
    pub logs: Vec<(Level, String)>,
}

impl Default for FakeHost {
    fn default() -> Self {
        Self { replies: [].into(), answer_limit: 48_000, requests: Vec::new(), logs: Vec::new() }
    }
}

impl FakeHost {
    /// Queues the reply to the next request.
    pub fn reply(mut self, reply: Reply) -> Self {
        self.replies.push_back(Ok(reply));
        self
    }

    /// Queues a refusal or failure for the next request.
    pub fn error(mut self, error: Error) -> Self {
        self.replies.push_back(Err(error));
        self
    }

    pub fn with_answer_limit(self, answer_limit: usize) -> Self {
        Self { answer_limit, ..self }
    }

    /// Runs one tool and returns the text that the model would read.
    pub fn call<P: Plugin>(&mut self, _: P, tool: &str, arguments: Value) -> Result<String> {
        let manifest = P::manifest();
        let mut tools = manifest["tools"].as_array().into_iter().flatten();
        let listed = tools.find(|listed| listed["name"] == tool).ok_or_else(|| unknown_tool(tool));
        let arguments = arguments.to_string();
        arguments::check(&listed?["input_schema"], &arguments)?;
        host::CURRENT.set(std::mem::take(self));
        let answer = P::call(tool, &arguments);
        *self = host::CURRENT.take();
        match answer? {
            Answer::Held(held) => Ok(held.read()),
            Answer::Text(text) if text.len() <= self.answer_limit => Ok(text),
            Answer::Text(text) => Err(Error::Refused(Refusal {
                rule: "size-limit".into(),
                message: format!("the answer has {} bytes", text.len()),
                help: "keep it within `answer_limit()`".into(),
            })),
        }
    }
}
