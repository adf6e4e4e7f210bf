//! Every request that this plugin can make the host send.

use leine_sdk::{Value, json};

pub fn service() -> Value {
    let error = json!({"error": "/error", "details": "/errors", "needed scope": "/needed"});
    json!({
        "url": "https://slack.com/api",
        "auth": "bearer",
        "parameters": {
            // A name would be a second spelling of a channel, which limits would count apart.
            "to": {"pattern": "[A-Z][A-Z0-9]+", "hint": "a channel's id, like C012AB3CD, not its name"},
            "thread": {"pattern": "[0-9]+\\.[0-9]{6}", "hint": "the `ts` of the thread's first message, or its link"},
            "types": {"pattern": "public_channel(,private_channel)?"},
            "cursor": {},
            "limit": {"type": "integer", "max": 200},
            "text": {"type": "text", "max": 4000, "escape": "entities"},
        },
        "routes": {
            "channels": {"read": "channels", "path": "/conversations.list",
                "query": {"types": "{types}", "exclude_archived": true, "limit": "{limit}", "cursor": "{cursor?}"},
                "lists": {"parameter": "to", "items": "/channels", "field": "/id"}},
            "history": {"read": "history", "path": "/conversations.history",
                "query": {"channel": "{to}", "limit": "{limit}", "cursor": "{cursor?}"}},
            "thread": {"read": "history", "path": "/conversations.replies",
                "query": {"channel": "{to}", "ts": "{thread}", "limit": "{limit}", "cursor": "{cursor?}"}},
            "post": {
                "propose": "message", "method": "POST", "path": "/chat.postMessage",
                "recipient": "to", "text": "text",
                "body": {"channel": "{to}", "text": "{text}", "thread_ts": "{thread?}", "mrkdwn": false,
                    "parse": "none", "link_names": false, "unfurl_links": false, "unfurl_media": false},
                "replies": [
                    {"status": "200", "when": {"/ok": "true"}, "means": "committed", "tell": {"ts": "/ts"}},
                    {"status": "200", "when": {"/error": "fatal_error|internal_error"}, "means": "unknown",
                        "note": "Slack failed in a way that may follow posting", "tell": error},
                    {"status": "200", "when": {"/ok": "false"}, "means": "failed",
                        "note": "Slack did not post it", "tell": error},
                    {"status": "4xx", "means": "failed",
                        "tell": {"error": "/error", "retry after seconds": "retry-after"}},
                ],
            },
        },
        "probes": [{
            "get": {"path": "/auth.test"},
            "replies": [
                {"status": "200", "when": {"/ok": "true"}, "means": "ok", "note": "the token is accepted",
                    "tell": {"user": "/user", "team": "/team"}},
                {"status": "200", "means": "error", "note": "the token is not accepted", "tell": error},
            ],
            "scopes": {"from": "x-oauth-scopes", "used_by": {
                "channels": ["channels:read", "groups:read"],
                "history": ["channels:history", "groups:history", "im:history", "mpim:history"],
                "message": ["chat:write"],
            }},
        }],
    })
}
