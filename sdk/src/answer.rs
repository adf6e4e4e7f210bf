//! What a tool returns.

use serde_json::Value;

use crate::host;

/// Text that stays in the host. Returning it unread copies nothing into the plugin.
pub struct Held(pub(crate) host::Held);

impl Held {
    /// Copies the text into the plugin.
    pub fn read(&self) -> String {
        self.0.read()
    }
}

/// A tool may return this or anything that converts to it: a `String`, a [`Value`] or a [`Held`].
pub enum Answer {
    Text(String),
    Held(Held),
}

impl From<String> for Answer {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Value> for Answer {
    fn from(value: Value) -> Self {
        Self::Text(value.to_string())
    }
}

impl From<Held> for Answer {
    fn from(held: Held) -> Self {
        Self::Held(held)
    }
}
