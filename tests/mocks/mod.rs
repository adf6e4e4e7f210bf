//! Strict stand-ins on loopback for the services that cannot run here.

pub mod chat;
pub mod jenkins;
mod server;

use leine_testkit::{Client, Project};
use serde_json::Value;
pub use server::{Fault, Request, Response, Server};

/// The credential of every mock. It has no shape that the scrubber would know by itself.
pub const SECRET: &str = "plum-0rchard/Velvet+9";

/// A connection with `keys`, which takes its secret from `SECRET`.
pub fn connection(name: &str, plugin: &str, keys: &str) -> String {
    format!(
        "[connections.{name}]\nplugin = '{plugin}'\nwhy = 'Tests'\nexpires = 'never'\n\
         secret = {{ env = 'SECRET' }}\n{keys}\n"
    )
}

/// A project and its running server. When it ends, nothing that it wrote may hold the secret.
pub struct Agent {
    pub project: Project,
    client: Client,
    secret: String,
}

impl Agent {
    pub fn new(toml: &str, secret: &str) -> Self {
        Self::within(crate::project(), toml, secret)
    }

    pub fn within(mut project: Project, toml: &str, secret: &str) -> Self {
        project.env("SECRET", secret).configure(toml);
        if toml.contains("propose") || toml.contains("ask") {
            project.set_passphrase();
        }
        Self { client: project.serve(), project, secret: secret.into() }
    }

    #[track_caller]
    pub fn propose(&self, tool: &str, mut arguments: Value) -> leine_testkit::Answer {
        arguments["reason"] = "A test".into();
        self.call(tool, arguments)
    }

    /// Proposes and approves, and gives the proposal's status.
    #[track_caller]
    pub fn send(&self, tool: &str, arguments: Value) -> Value {
        let id = self.propose(tool, arguments).proposal();
        self.project.approve(&id).lacks(&self.secret);
        self.status(&id)
    }
}

impl std::ops::Deref for Agent {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert!(!(self.stdout() + &self.stderr()).contains(&self.secret), "the secret shows");
            self.project.assert_home_lacks(&self.secret);
        }
    }
}

/// Asserts a proposal's state, and that its status holds `text`.
#[track_caller]
pub fn assert_status(status: &Value, state: &str, text: &str) {
    assert!(status["state"] == state && status.to_string().contains(text), "{status}");
}
