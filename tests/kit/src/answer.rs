//! A tool's answer, and what tests assert of it.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Answer {
    /// The tool and its arguments, for failure messages.
    pub call: String,
    pub is_error: bool,
    pub text: String,
}

impl Answer {
    /// Reads a response to `tools/call`, which must hold exactly one text block.
    #[track_caller]
    pub fn from_response(call: String, response: &Value) -> Self {
        let result = &response["result"];
        let blocks = result["content"].as_array().map(Vec::as_slice);
        let Some([block]) = blocks else { panic!("{call:.500}: not one block: {response}") };
        let text = block["text"].as_str().unwrap().to_owned();
        Self { call, is_error: result["isError"] == true, text }
    }

    /// The text of an answer that must be no error.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert!(!self.is_error, "{self}");
        &self.text
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(self.ok()) {
            Ok(value) => value,
            Err(error) => panic!("{error}: {self}"),
        }
    }

    #[track_caller]
    pub fn rows(&self) -> Value {
        self.json()["rows"].take()
    }

    /// The id of the proposal that this answer names.
    #[track_caller]
    pub fn proposal(&self) -> String {
        let json = self.json();
        assert!(json["proposal"].is_string(), "{self}");
        json["proposal"].as_str().unwrap().to_owned()
    }

    /// The rule that refused the call, if one did.
    pub fn rule(&self) -> Option<&str> {
        let rest = self.text.strip_prefix("refused[").filter(|_| self.is_error)?;
        Some(rest.split_once("]: ")?.0)
    }

    #[track_caller]
    pub fn refused(&self, rule: &str) -> &Self {
        self.refused_by_any(&[rule])
    }

    #[track_caller]
    pub fn refused_by_any(&self, rules: &[&str]) -> &Self {
        assert!(self.rule().is_some_and(|rule| rules.contains(&rule)), "not {rules:?}: {self}");
        self.has("\nhelp: ")
    }

    #[track_caller]
    pub fn failed(&self) -> &Self {
        assert!(self.is_error && self.text.starts_with("failed:"), "did not fail: {self}");
        self
    }

    /// Refused or failed.
    #[track_caller]
    pub fn error(&self) -> &Self {
        assert!(self.is_error, "was answered: {self}");
        self
    }

    #[track_caller]
    pub fn has(&self, text: &str) -> &Self {
        assert!(self.text.contains(text), "`{text}` is missing: {self}");
        self
    }

    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        assert!(!self.text.contains(text), "`{text}` shows: {self}");
        self
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1000}\n=> {:.3000}", self.call, self.text)
    }
}
