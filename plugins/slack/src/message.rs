//! A Slack message, cut down to what a reader sees.

use leine_sdk::{Value, answer_limit, http, json};

/// The keys under which attachments and blocks keep what they show.
const SHOWN: &[&str] = &["pretext", "author_name", "title", "text", "value", "footer", "alt_text"];

pub fn brief(message: &Value) -> Value {
    let text = message["text"].as_str().unwrap_or_default();
    let mut parts = vec![text];
    // People's messages repeat their text in a `rich_text` block.
    let blocks =
        items(&message["blocks"]).filter(|it| it["type"] != "rich_text" || text.is_empty());
    blocks.for_each(|block| collect(block, &mut parts));
    for attachment in items(&message["attachments"]) {
        let before = parts.len();
        collect(attachment, &mut parts);
        parts.extend(attachment["fallback"].as_str().filter(|_| parts.len() == before));
    }
    parts.retain(|part| !part.is_empty());
    parts.dedup();
    let text = parts.join("\n").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    let names = [
        &message["username"],
        &message["bot_profile"]["name"],
        &message["user"],
        &message["bot_id"],
    ];
    let mut brief = json!({
        "ts": message["ts"],
        "from": names.into_iter().find(|name| name.is_string()),
        "text": http::shorten(&text, answer_limit() / 4),
    });
    if message["reply_count"].is_number() {
        brief["replies"] = message["reply_count"].clone();
    }
    if message["files"].is_array() {
        brief["files"] = items(&message["files"]).map(|file| file["name"].clone()).collect();
    }
    brief
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn collect<'a>(value: &'a Value, parts: &mut Vec<&'a str>) {
    items(value).for_each(|item| collect(item, parts));
    for (key, inner) in value.as_object().into_iter().flatten() {
        match inner.as_str() {
            // A button's `value` is for its app; a field's is for the reader.
            Some(_) if key == "value" && value["type"].is_string() => {}
            Some(text) => parts.extend(SHOWN.contains(&key.as_str()).then_some(text)),
            None => collect(inner, parts),
        }
    }
}
