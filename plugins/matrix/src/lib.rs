//! Reads and proposes messages in unencrypted Matrix rooms.

use jiff::Timestamp;
use leine_sdk::{Error, Held, Intent, Need, Result, Value, answer_limit, http, json};
use schemars::JsonSchema;
use serde::Deserialize;

/// Each room's name costs a request.
const ROOMS_PER_PAGE: u64 = 30;

#[derive(Deserialize, JsonSchema)]
struct Rooms {
    /// From the previous answer, for more rooms.
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct History {
    /// A room's id, from `matrix_channels`.
    channel: String,
    /// How many messages; 30 by default.
    #[schemars(range(min = 1, max = 200))]
    limit: Option<u64>,
    /// From the previous answer, for older messages.
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Message {
    /// A room's id, from `matrix_channels`.
    to: String,
    /// Plain text.
    text: String,
    #[serde(flatten)]
    intent: Intent,
}

fn get(route: &str, parameters: Value) -> Result<Value> {
    http::fetch(route, parameters)?.success()?.json()
}

fn channels(Rooms { cursor }: Rooms) -> Result<String> {
    let joined = get("rooms", json!({}))?;
    let ids = joined["joined_rooms"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut ids: Vec<_> = ids.filter(|id| Some(*id) > cursor.as_deref()).collect();
    ids.sort_unstable();
    let named = |id: &&str| match http::fetch("name", json!({"to": id}))? {
        nameless if nameless.status() == 404 => Ok(json!({"id": id})),
        reply => Ok(json!({"id": id, "name": reply.success()?.json::<Value>()?["name"]})),
    };
    let rooms = ids.iter().take(ROOMS_PER_PAGE as usize).map(named).collect::<Result<Vec<_>>>()?;
    http::page_within_limit(ROOMS_PER_PAGE, |count| {
        let shown = &rooms[..rooms.len().min(count as usize)];
        let mut answer = json!({"channels": shown});
        if let Some(last) = shown.last().filter(|_| shown.len() < ids.len()) {
            answer["cursor"] = last["id"].clone();
        }
        Ok(answer)
    })
}

fn history(History { channel, limit, cursor }: History) -> Result<String> {
    // The cursor is an event's id. A server's own cursor repeats parts of the one it was given,
    // and the host would turn a guess in there into its stand-in token.
    let position =
        |event| match get("position", json!({"to": channel, "event": event}))?["start"].take() {
            Value::Null => Err(Error::failed("the server gave no position for `cursor`")),
            start => Ok(start),
        };
    let from = cursor.map(position).transpose()?;
    http::page_within_limit(limit.unwrap_or(30).clamp(1, 200), |limit| {
        // One more than asked for tells whether there are older ones.
        let page = get("messages", json!({"to": channel, "from": from, "limit": limit + 1}))?;
        let events = page["chunk"].as_array().map_or(&[][..], Vec::as_slice);
        let shown = &events[..events.len().min(limit as usize)];
        let mut answer = json!({"messages": shown.iter().map(message).collect::<Vec<_>>()});
        if let Some(last) = shown.last().filter(|_| shown.len() < events.len()) {
            answer["cursor"] = last["event_id"].clone();
        }
        Ok(answer)
    })
}

fn message(event: &Value) -> Value {
    let text = match (event["type"].as_str(), event["content"]["body"].as_str()) {
        (Some("m.room.encrypted"), _) => "[encrypted]",
        (_, body) => body.unwrap_or("[deleted]"),
    };
    let seconds = event["origin_server_ts"].as_i64().map(|milliseconds| milliseconds / 1000);
    let time = seconds.and_then(|seconds| Timestamp::from_second(seconds).ok());
    json!({
        "time": time.map(|time| time.to_string()),
        "from": event["sender"],
        "text": http::shorten(text, answer_limit() / 4),
    })
}

fn propose_message(Message { to, text, intent }: Message) -> Result<Held> {
    http::propose("send", json!({"to": to, "text": text}), intent)
}

fn service() -> Value {
    let room = |rest: &str| format!("/_matrix/client/v3/rooms/{{to}}/{rest}");
    let error =
        json!({"code": "/errcode", "error": "/error", "retry after seconds": "retry-after"});
    json!({
        "auth": "bearer",
        "parameters": {
            // An alias would be a second spelling of a room, and can be pointed at another.
            "to": {"pattern": "![!-~]+", "hint": "a room's id, which starts with `!`"},
            "event": {"pattern": "\\$[!-~]+", "hint": "the `cursor` of the previous answer"},
            "from": {},
            "limit": {"type": "integer", "max": 201},
            "text": {"type": "text", "max": 15000},
        },
        "routes": {
            "rooms": {"read": "channels", "path": "/_matrix/client/v3/joined_rooms",
                "lists": {"parameter": "to", "items": "/joined_rooms"}},
            "name": {"read": "channels", "path": room("state/m.room.name")},
            "position": {"read": "history", "path": room("context/{event}"), "query": {"limit": 0}},
            "messages": {"read": "history", "path": room("messages"),
                "query": {"dir": "b", "limit": "{limit}", "from": "{from?}",
                    "filter": r#"{"types":["m.room.message","m.room.encrypted"]}"#}},
            "send": {
                "propose": "message", "method": "PUT", "path": room("send/m.room.message/{unique}"),
                "recipient": "to", "text": "text",
                // With `m.mentions` present, `@room` or a name in the text notifies nobody.
                "body": {"msgtype": "m.text", "body": "{text}", "m.mentions": {}},
                "note": "It is sent unencrypted, even in an encrypted room.",
                "replies": [
                    {"status": "200", "when": {"/event_id": ".+"}, "means": "committed",
                        "tell": {"event": "/event_id"}},
                    {"status": "4xx", "means": "failed", "tell": error},
                ],
            },
        },
        "probes": [{
            "get": {"path": "/_matrix/client/v3/account/whoami"},
            "replies": [
                {"status": "200", "means": "ok", "note": "the token is accepted", "tell": {"user": "/user_id"}},
                {"status": "401, 403", "means": "error", "note": "the token is not accepted", "tell": error},
            ],
        }],
    })
}

leine_sdk::plugin! {
    name: "matrix",
    description: "Reads Matrix rooms and proposes messages",
    tools: [
        ("matrix_channels", channels, Need::Read("channels"), "Lists the Matrix rooms you may use."),
        ("matrix_history", history, Need::Read("history"), "Shows a room's messages, newest first."),
        ("matrix_propose_message", propose_message, Need::Propose("message"),
            "Proposes a message to a room. Nothing is sent until a person approves. Follow it \
             with proposal_status."),
    ],
    http: service(),
}

#[cfg(test)]
mod tests {
    use leine_sdk::testing::{FakeHost, Reply};

    use super::*;

    #[test]
    fn what_cannot_be_read_says_so() {
        let page = json!({"chunk": [
            {"type": "m.room.encrypted", "sender": "@a:h", "origin_server_ts": 1_700_000_000_123_u64},
            {"type": "m.room.message", "event_id": "$2", "content": {}},
            {"type": "m.room.message", "event_id": "$1"},
        ]});
        let mut host = FakeHost::default().reply(Reply::new(page));
        let answer = host.call(Plugin, "matrix_history", json!({"channel": "!r", "limit": 2}));
        let expected = json!({"messages": [
            {"time": "2023-11-14T22:13:20Z", "from": "@a:h", "text": "[encrypted]"},
            {"time": null, "from": null, "text": "[deleted]"},
        ], "cursor": "$2"});
        assert_eq!(answer.unwrap(), expected.to_string());
    }

    #[test]
    fn rooms_that_do_not_fit_are_on_the_next_page() {
        let rooms = || Reply::new(json!({"joined_rooms": ["!b", "!a"]}));
        let name = || Reply::new(json!({"name": "x".repeat(40)}));
        let host =
            FakeHost::default().with_answer_limit(100).reply(rooms()).reply(name()).reply(name());
        let mut host = host.reply(rooms()).reply(Reply::new("").with_status(404));
        assert!(
            host.call(Plugin, "matrix_channels", json!({})).unwrap().ends_with(r#""cursor":"!a"}"#)
        );
        let rest = host.call(Plugin, "matrix_channels", json!({"cursor": "!a"}));
        assert_eq!(rest.unwrap(), r#"{"channels":[{"id":"!b"}]}"#);
    }
}
