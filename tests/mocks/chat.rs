//! Slack, a Teams workflow and the WhatsApp Cloud API, as their documentation describes them.

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Request, Response, SECRET, Server};

pub const THREAD: &str = "1700000000.000100";
pub const TEAMS_PATH: &str = "/workflows/7f3a9c1e5b2d4f60a8c7/triggers/manual/paths/invoke";
pub const TEAMS_SIGNATURE: &str = "Zk9qq7Lw-signature_of_the_flow";

fn is_authorised(request: &Request) -> bool {
    request.header("authorization") == format!("Bearer {SECRET}")
}

/// It has the channels C1 to C5, two to a page, and keeps what is posted to C1.
pub fn slack() -> Server {
    let history = Mutex::new(vec![
        json!({"ts": "1700000002.000100", "bot_profile": {"name": "alerts"}, "text": "",
            "attachments": [{"title": "Disk full", "fields": [{"title": "Host", "value": "db1"}]}]}),
        json!({"ts": "1700000001.000100", "user": "U2", "text": format!("use {SECRET} for ORD-4711")}),
        json!({"ts": THREAD, "user": "U1", "text": "Is checkout down?", "reply_count": 1}),
    ]);
    Server::start(move |request| {
        let reply = match is_authorised(request) {
            true => slack_method(request, &mut history.lock()),
            false => json!({"ok": false, "error": "invalid_auth"}),
        };
        Response::json(200, reply).with("x-oauth-scopes", "channels:history,chat:write,files:write")
    })
}

fn slack_method(request: &Request, history: &mut Vec<Value>) -> Value {
    let query = |key: &str| request.query[key].as_str();
    let known = ["channel", "cursor", "exclude_archived", "limit", "ts", "types"];
    assert!(request.query.keys().all(|key| known.contains(&key.as_str())));
    let page = |key: &str, all: &[Value]| {
        let start = request.query.get("cursor").map_or(0, |it| it["at=".len()..].parse().unwrap());
        let end = all.len().min(start + query("limit").parse::<usize>().unwrap().min(2));
        let next = if end < all.len() { format!("at={end}") } else { String::new() };
        json!({"ok": true, key: all[start..end], "response_metadata": {"next_cursor": next}})
    };
    match (request.method.as_str(), request.path.as_str()) {
        ("GET", "/api/auth.test") => json!({"ok": true, "user": "leine", "team": "Shop"}),
        ("GET", "/api/conversations.list") => {
            let channel =
                |n| json!({"id": format!("C{n}"), "name": format!("room-{n}"), "is_member": true});
            page("channels", &Vec::from_iter((1..=5).map(channel)))
        }
        ("GET", "/api/conversations.history") if query("channel") == "C1" => {
            page("messages", history)
        }
        ("GET", "/api/conversations.history") => json!({"ok": false, "error": "not_in_channel"}),
        ("GET", "/api/conversations.replies") => {
            assert_eq!((query("channel"), query("ts")), ("C1", THREAD));
            page("messages", &[json!({"ts": "1700000000.000200", "user": "U2", "text": "Yes"})])
        }
        ("POST", "/api/chat.postMessage") => {
            let body = request.json();
            let text = body["text"].as_str().unwrap();
            assert!(!text.contains(['<', '>']) && body["channel"].is_string());
            assert!(
                ["unfurl_links", "unfurl_media", "mrkdwn", "link_names"]
                    .iter()
                    .all(|it| body[it] == false)
            );
            history.insert(0, json!({"ts": "1700000009.000100", "user": "U9", "text": text}));
            json!({"ok": true, "channel": body["channel"], "ts": "1700000009.000100"})
        }
        _ => panic!("no such method"),
    }
}

/// The server and its secret url.
pub fn teams() -> (Server, String) {
    let server = Server::start(|request| {
        assert_eq!((request.method.as_str(), request.path.as_str()), ("POST", TEAMS_PATH));
        assert_eq!(json!(request.query), json!({"api-version": "1", "sig": TEAMS_SIGNATURE}));
        assert_eq!(request.header("authorization"), "");
        let body = request.json();
        let card = &body["attachments"][0];
        assert!(body["type"] == "message" && card["content"]["type"] == "AdaptiveCard");
        assert_eq!(card["contentType"], "application/vnd.microsoft.card.adaptive");
        Response::text(202, "")
    });
    let url = format!("{}{TEAMS_PATH}?api-version=1&sig={TEAMS_SIGNATURE}", server.url);
    (server, url)
}

/// Its sender has the id 1055.
pub fn whatsapp(request: &Request) -> Response {
    if !is_authorised(request) {
        return Response::json(401, json!({"error": {"code": 190, "message": "Token expired"}}));
    }
    if (request.method.as_str(), request.path.as_str()) == ("GET", "/v23.0/1055") {
        return Response::json(200, json!({"verified_name": "Shop"}));
    }
    assert_eq!((request.method.as_str(), request.path.as_str()), ("POST", "/v23.0/1055/messages"));
    let body = request.json();
    assert!(body["messaging_product"] == "whatsapp" && body["recipient_type"] == "individual");
    let digits = body["to"].as_str().unwrap().strip_prefix('+').unwrap();
    assert!(digits.bytes().all(|b| b.is_ascii_digit()));
    match body["type"].as_str().unwrap() {
        "text" => assert!(body["text"]["body"].is_string() && body["text"]["preview_url"] == false),
        other => assert!(other == "template" && body["template"]["language"]["code"].is_string()),
    }
    let contacts = json!([{"input": body["to"], "wa_id": digits}]);
    Response::json(
        200,
        json!({"contacts": contacts, "messages": [{"id": format!("wamid.{digits}")}]}),
    )
}
