//! Reads Slack channels and threads, and proposes messages.

mod message;
mod place;
mod routes;
#[cfg(test)]
mod tests;

use leine_sdk::{Error, Held, Intent, Need, Result, Value, answer_limit, http, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::place::Place;

const MOST_PAGES: usize = 10;

#[derive(Deserialize, JsonSchema)]
struct Channels {
    /// Part of a name.
    search: Option<String>,
    /// From the previous answer, for more channels.
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct History {
    /// An id from `slack_channels`, or a link to a channel or message.
    channel: String,
    /// A message's `ts`, to read its thread.
    thread: Option<String>,
    /// How many messages; 30 by default.
    #[schemars(range(min = 1, max = 200))]
    limit: Option<u64>,
    /// From the previous answer, for more messages.
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Message {
    /// A channel's id.
    to: String,
    /// Plain text. Mentions and markup are shown as typed.
    text: String,
    /// The `ts` or link of a message, to reply in its thread.
    thread: Option<String>,
    #[serde(flatten)]
    intent: Intent,
}

/// Slack reports most failures with status 200.
fn get(route: &str, parameters: Value) -> Result<Value> {
    let reply: Value = http::fetch(route, parameters)?.success()?.json()?;
    if reply["ok"] == true {
        return Ok(reply);
    }
    let error = reply["error"].as_str().unwrap_or("no reason");
    let advice = match (error, reply["needed"].as_str()) {
        (_, Some(scope)) => format!("; the token needs the scope `{scope}`"),
        ("not_in_channel", _) => "; have the app invited to the channel".into(),
        _ => String::new(),
    };
    Err(Error::Failed(format!("Slack answered `{error}`{advice}")))
}

fn next_cursor(page: &Value) -> Option<String> {
    page["response_metadata"]["next_cursor"].as_str().filter(|it| !it.is_empty()).map(Into::into)
}

fn channels(Channels { search, cursor }: Channels) -> Result<Value> {
    let search = search.unwrap_or_default().trim_start_matches('#').to_lowercase();
    // A name has at most 80 characters, so one page always fits.
    let limit = (answer_limit() / 160).clamp(1, 200);
    let mut cursor = cursor.filter(|cursor| !cursor.is_empty());
    let mut types = "public_channel,private_channel";
    let mut answer = json!({"channels": []});
    let mut found = Vec::new();
    for page in 0..MOST_PAGES {
        let list =
            |types| get("channels", json!({"types": types, "limit": limit, "cursor": cursor}));
        let reply = match list(types) {
            Err(Error::Failed(cause)) if page == 0 && cause.contains("missing_scope") => {
                types = "public_channel";
                list(types)?
            }
            Err(Error::Failed(cause)) if page > 0 => {
                answer["incomplete"] = cause.into();
                break;
            }
            reply => reply?,
        };
        let matches = |it: &&Value| it["name"].as_str().unwrap_or_default().contains(&search);
        let brief =
            |it: &Value| json!({"id": it["id"], "name": it["name"], "member": it["is_member"]});
        let more: Vec<_> = message::items(&reply["channels"]).filter(matches).map(brief).collect();
        if page > 0 && found.len() + more.len() > limit {
            break;
        }
        found.extend(more);
        cursor = next_cursor(&reply);
        if cursor.is_none() {
            break;
        }
    }
    answer["channels"] = found.into();
    Ok(with_cursor(answer, cursor))
}

fn with_cursor(mut answer: Value, cursor: Option<String>) -> Value {
    if let Some(cursor) = cursor {
        answer["cursor"] = cursor.into();
    }
    answer
}

fn history(History { channel, thread, limit, cursor }: History) -> Result<String> {
    let Place { channel, thread } = Place::new(&channel, thread.as_deref())?;
    let cursor = cursor.filter(|cursor| !cursor.is_empty());
    http::page_within_limit(limit.unwrap_or(30).clamp(1, 200), |limit| {
        let mut parameters = json!({"to": channel, "limit": limit, "cursor": cursor});
        if let Some(thread) = &thread {
            parameters["thread"] = thread.as_str().into();
        }
        let page = get(if thread.is_some() { "thread" } else { "history" }, parameters)?;
        let messages: Vec<_> = message::items(&page["messages"]).map(message::brief).collect();
        Ok(with_cursor(json!({"messages": messages}), next_cursor(&page)))
    })
}

fn propose_message(Message { to, text, thread, intent }: Message) -> Result<Held> {
    let Place { channel, thread } = Place::new(&to, thread.as_deref())?;
    http::propose("post", json!({"to": channel, "text": text, "thread": thread}), intent)
}

leine_sdk::plugin! {
    name: "slack",
    description: "Reads Slack channels and proposes messages",
    tools: [
        ("slack_channels", channels, Need::Read("channels"),
            "Lists the Slack channels you may use. A cursor in the answer means there are more."),
        ("slack_history", history, Need::Read("history"),
            "Shows a channel's messages, newest first, or one thread, oldest first."),
        ("slack_propose_message", propose_message, Need::Propose("message"),
            "Proposes a message to a channel or thread. Nothing is sent until a person approves. \
             Follow it with proposal_status."),
    ],
    http: routes::service(),
}
