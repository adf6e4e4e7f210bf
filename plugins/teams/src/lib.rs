//! Posts to a Teams channel through a Workflows webhook, whose url is the secret.

use leine_sdk::{Held, Intent, Need, Result, http, json};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Message {
    /// Plain text.
    text: String,
    #[serde(flatten)]
    intent: Intent,
}

fn propose_message(Message { text, intent }: Message) -> Result<Held> {
    http::propose("post", json!({"text": text}), intent)
}

leine_sdk::plugin! {
    name: "teams",
    description: "Proposes messages to a Microsoft Teams channel",
    tools: [
        ("teams_propose_message", propose_message, Need::Propose("message"),
            "Proposes a message to the connection's Teams channel. Nothing is sent until a person \
             approves. Follow it with proposal_status."),
    ],
    http: json!({
        "auth": "secret_url",
        // At four bytes a character, this stays within the 28 KB that a webhook takes.
        "parameters": {"text": {"type": "text", "max": 6000}},
        "routes": {"post": {
            "propose": "message", "method": "POST", "text": "text",
            "body": {"type": "message", "attachments": [{
                "contentType": "application/vnd.microsoft.card.adaptive",
                "content": {
                    "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
                    "type": "AdaptiveCard", "version": "1.4",
                    // Unlike a TextBlock, a TextRun is not read as Markdown.
                    "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": "{text}"}]}],
                },
            }]},
            "replies": [
                {"status": "200, 202", "means": "committed",
                    "note": "accepted by the workflow; Teams does not confirm that it was posted"},
                {"status": "4xx", "means": "failed",
                    "tell": {"error": "/error/code", "retry after seconds": "retry-after"}},
            ],
        }},
    }),
}

#[cfg(test)]
mod tests {
    use leine_sdk::testing::{FakeHost, Reply, Request};

    use super::*;

    #[test]
    fn the_text_goes_to_the_host_unchanged() {
        let mut host = FakeHost::default().reply(Reply::new("pending"));
        let arguments = json!({"text": "[a](b)", "reason": "r", "after": "p1"});
        assert_eq!(host.call(Plugin, "teams_propose_message", arguments).unwrap(), "pending");
        let intent = Intent { reason: "r".into(), after: Some("p1".into()), dedupe_key: None };
        assert_eq!(
            host.requests,
            [Request::Propose("post".into(), json!({"text": "[a](b)"}), intent)]
        );
    }
}
