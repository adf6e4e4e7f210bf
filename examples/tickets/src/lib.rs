use leine_sdk::{Error, Held, Intent, Need, Result, Value, http, json};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Show {
    /// The ticket's number.
    ticket: u64,
}

fn show(Show { ticket }: Show) -> Result<Value> {
    let response = http::fetch("ticket", json!({ "ticket": ticket }))?;
    if response.status() != 200 {
        return Err(Error::Failed(format!("ticket {ticket}: status {}", response.status())));
    }
    let found: Value = response.json()?;
    Ok(json!({ "title": found["title"], "state": found["state"] }))
}

#[derive(Deserialize, JsonSchema)]
struct Comment {
    /// The ticket's number.
    ticket: u64,
    text: String,
    #[serde(flatten)]
    intent: Intent,
}

fn comment(Comment { ticket, text, intent }: Comment) -> Result<Held> {
    http::propose("comment", json!({ "ticket": ticket, "text": text }), intent)
}

leine_sdk::plugin! {
    name: "tickets",
    description: "Reads tickets and proposes comments",
    tools: [
        ("tickets_show", show, Need::Read("tickets"), "Shows a ticket's title and state."),
        ("tickets_propose_comment", comment, Need::Propose("comment"), "Proposes a comment."),
    ],
    http: json!({
        "auth": "bearer",
        "parameters": { "ticket": { "type": "integer" }, "text": { "type": "text" } },
        "routes": {
            "ticket": { "read": "tickets", "path": "/tickets/{ticket}" },
            "comment": {
                "propose": "comment",
                "method": "POST",
                "path": "/tickets/{ticket}/comments",
                "body": { "text": "{text}" },
                "recipient": "ticket",
                "text": "text",
                "replies": [
                    { "status": "201", "means": "committed" },
                    { "status": "4xx", "means": "failed" },
                ],
            },
        },
    }),
}

#[cfg(test)]
mod tests {
    use leine_sdk::testing::{FakeHost, Reply, Request};

    use super::*;

    #[test]
    fn a_ticket_is_shortened() {
        let ticket = json!({ "title": "No invoice", "state": "open", "history": [] });
        let mut host = FakeHost::default().reply(Reply::new(ticket));
        let answer = host.call(Plugin, "tickets_show", json!({ "ticket": 7 }));
        assert_eq!(answer.unwrap(), r#"{"title":"No invoice","state":"open"}"#);
        assert_eq!(host.requests, [Request::Fetch("ticket".into(), json!({ "ticket": 7 }))]);
    }
}
