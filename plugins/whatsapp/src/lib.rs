//! Sends texts and templates through the WhatsApp Cloud API.

use leine_sdk::{Held, Intent, Need, Result, Value, http, json};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Message {
    /// A number with + and its country code, or a stand-in token.
    to: String,
    text: String,
    #[serde(flatten)]
    intent: Intent,
}

#[derive(Deserialize, JsonSchema)]
struct Template {
    /// A number with + and its country code, or a stand-in token.
    to: String,
    /// The name of a template that Meta has approved.
    template: String,
    /// Its language, like en_US or de.
    language: String,
    /// The texts for {{1}}, {{2}} and so on in its body.
    values: Option<Vec<String>>,
    #[serde(flatten)]
    intent: Intent,
}

fn propose_message(Message { to, text, intent }: Message) -> Result<Held> {
    http::propose("text", json!({"to": to, "text": text}), intent)
}

fn propose_template(Template { to, template, language, values, intent }: Template) -> Result<Held> {
    let values = values.unwrap_or_default();
    let parameters =
        json!({"to": to, "template": template, "language": language, "values": values});
    http::propose("template", parameters, intent)
}

fn service() -> Value {
    let error = json!({"code": "/error/code", "error": "/error/message", "details": "/error/error_data/details"});
    let replies = json!([
        // The message's id is not told, as it encodes the recipient's number.
        {"status": "200", "when": {"/messages/0/id": ".+"}, "means": "committed",
            "note": "accepted by WhatsApp, which does not confirm delivery here"},
        // Meta's codes for an error that it cannot explain.
        {"status": "4xx", "when": {"/error/code": "1|2|131000"}, "means": "unknown", "tell": error},
        {"status": "4xx", "when": {"/error/code": "131047"}, "means": "failed",
            "note": "the recipient has not written within 24 hours, so only a template reaches them"},
        {"status": "4xx", "means": "failed", "tell": error},
    ]);
    json!({
        "url": "https://graph.facebook.com/v23.0",
        "auth": "bearer",
        "parameters": {
            "phone_number_id": {"setting": true, "pattern": "[0-9]+",
                "hint": "the id of the sending number, as Meta's API setup page shows it"},
            "to": {"type": "phone"},
            "text": {"type": "text", "max": 4096},
            "template": {"pattern": "[a-z0-9_]+"},
            "language": {"pattern": "[a-z]{2,3}(_[A-Z]{2,3})?", "hint": "a code like en_US or de"},
            "values": {"type": "list", "max": 1024},
        },
        "routes": {
            "text": {
                "propose": "message", "method": "POST", "path": "/{phone_number_id}/messages",
                "recipient": "to", "text": "text", "replies": replies,
                "body": {"messaging_product": "whatsapp", "recipient_type": "individual", "to": "{to}",
                    "type": "text", "text": {"body": "{text}", "preview_url": false}},
            },
            "template": {
                "propose": "template", "method": "POST", "path": "/{phone_number_id}/messages",
                "recipient": "to", "replies": replies,
                "note": "The template's wording is stored at Meta; only its values are shown here.",
                "body": {"messaging_product": "whatsapp", "recipient_type": "individual", "to": "{to}",
                    "type": "template",
                    "template": {"name": "{template}", "language": {"code": "{language}"},
                        "components": [{"type": "body", "parameters":
                            {"$each": "{values}", "$as": {"type": "text", "text": "{values}"}}}]}},
            },
        },
        "probes": [{
            "get": {"path": "/{phone_number_id}", "query": {"fields": "verified_name"}},
            "replies": [
                {"status": "200", "means": "ok", "note": "the token is accepted",
                    "tell": {"sender": "/verified_name"}},
                {"status": "4xx", "means": "error", "tell": error,
                    "note": "the token or `settings.phone_number_id` is not accepted"},
            ],
        }],
    })
}

leine_sdk::plugin! {
    name: "whatsapp",
    description: "Proposes WhatsApp messages",
    tools: [
        ("whatsapp_propose_message", propose_message, Need::Propose("message"),
            "Proposes a WhatsApp text, which reaches only someone who wrote within the last 24 \
             hours. Nothing is sent until a person approves. Follow it with proposal_status."),
        ("whatsapp_propose_template", propose_template, Need::Propose("template"),
            "Proposes a WhatsApp template message, which needs no earlier message from the \
             recipient. Nothing is sent until a person approves."),
    ],
    http: service(),
}

#[cfg(test)]
mod tests {
    use leine_sdk::testing::{FakeHost, Reply, Request};

    use super::*;

    #[test]
    fn a_template_needs_no_values() {
        let mut host = FakeHost::default().reply(Reply::new("pending"));
        let arguments = json!({"to": "+1", "template": "hello", "language": "de", "reason": ""});
        host.call(Plugin, "whatsapp_propose_template", arguments).unwrap();
        let parameters = json!({"to": "+1", "template": "hello", "language": "de", "values": []});
        assert_eq!(
            host.requests,
            [Request::Propose("template".into(), parameters, Intent::default())]
        );
    }
}
