mod drafts;
mod manifests;
mod property;
mod reads;

use serde_json::{Value, json};

use super::*;
use crate::config::{Connection, Place, parse};
use crate::rights::Access;
use crate::{Result, Rule};

const SECRET: &str = "hunter2-hunter2";

fn manifest() -> Value {
    json!({
        "url": "https://api.example.com/v1/",
        "auth": "bearer",
        "parameters": {
            "job": {"type": "path", "prefix": "job"},
            "room": {"type": "id"},
            "to": {"type": "phone"},
            "text": {"type": "text", "escape": "entities", "max": 200},
            "search": {"type": "text"},
            "limit": {"type": "integer", "max": 100, "default": 20},
            "values": {"type": "map"},
            "words": {"type": "list", "escape": "markdown"},
            "ticket": {"type": "integer"},
            "sender": {"type": "id", "setting": true, "default": "main"},
        },
        "routes": {
            "jobs": {"read": "jobs", "path": "/{job?}/list",
                "lists": {"parameter": "job", "items": "/jobs", "field": "/name"}},
            "job": {"read": ["jobs", "logs"], "path": "/{job}/api",
                "query": {"tree": "a{0,{limit}}", "q": "{search?}"}},
            "room": {"read": "rooms", "path": "/rooms/{room}/messages"},
            "search": {"read": "rooms", "path": "/search", "query": {"room": "{room?}"}},
            "send": {"propose": "message", "method": "PUT", "path": "/{sender}/send/{unique}",
                "body": {"to": "{to}", "text": "{text}", "unfurl": false,
                    "words": {"$each": "{words?}", "$as": {"word": "{words?}"}}},
                "recipient": "to", "text": "text",
                "replies": [
                    {"status": "200", "when": {"/ok": "true"}, "means": "committed", "tell": {"id": "/id"}},
                    {"status": "200, 4xx", "when": {"/ok": "false"}, "means": "failed",
                        "tell": {"error": "/error"}},
                ]},
            "start": {"propose": "build", "method": "POST", "path": "/{job}/with", "form": "{values?}",
                "definitions": {"parameter": "values", "get": {"path": "/{job}/api"},
                    "items": "/groups/*/all/*", "name": "/name", "default": "/default",
                    "choices": "/choices", "reserved": ["delay"], "path_if_none": "/{job}/without"},
                "replies": [{"status": "201", "when": {"location": ".*/t/(?<ticket>\\d+)"}, "means": "committed"}],
                "follow": [{"get": {"path": "/{job}/runs/{ticket}"}, "tell": {"run": "/number"},
                    "find": {"items": "/runs/*", "field": "/ticket", "equals": "ticket"}}]},
        },
        "probes": [{"get": {"path": "/me"},
            "replies": [{"status": "200", "means": "ok"}],
            "scopes": {"from": "x-scopes", "used_by": {"jobs": ["j:read"], "message": ["m:write"]}}}],
    })
}

fn service() -> Service {
    let service: Service = serde_json::from_value(manifest()).unwrap();
    service.check().unwrap();
    service
}

fn connection(keys: &str) -> Connection {
    let text = format!(
        "version = 1\n[connections.c]\nplugin = 'p'\nexpires = 'never'\nsecret.env = 'S'\n{keys}"
    );
    let place = Place { folder: "/".into(), user_home: "/".into(), zone: jiff::tz::TimeZone::UTC };
    parse(&text, &place).unwrap().connections.remove("c").unwrap()
}

fn scrubber(connection: &Connection) -> Scrubber {
    Scrubber::new(connection, Some(SECRET)).unwrap()
}

fn read(connection: &Connection, route: &str, parameters: Value) -> Result<Request> {
    permit_read(&Access::assumed(connection, &[]), &service(), route, &parameters.to_string())
}

fn reply(status: u16, json: Value) -> Received {
    Received { status, json, ..Received::default() }
}

#[track_caller]
fn refusal<T>(result: Result<T>, rule: Rule) -> String {
    let error = result.err().expect("it was permitted");
    assert_eq!(error.rule(), Some(rule), "{error}");
    error.to_string()
}
