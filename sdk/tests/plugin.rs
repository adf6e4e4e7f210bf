//! A plugin with every usual kind of argument, run against the fake host.
#![cfg(test)]

use std::collections::BTreeMap;

use leine_sdk::testing::{FakeHost, Reply, Request};
use leine_sdk::{Error, Held, Intent, Need, NoArguments, Plugin as _, Result, Value, http, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    /// Documented variants make schemars write `oneOf`.
    Open,
    Closed,
}

/// Not for the model.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Search {
    /// Words in
    /// the title.
    title: String,
    /// Only these.
    state: Option<State>,
    #[serde(default)]
    page: u8,
    #[serde(default)]
    fields: Option<BTreeMap<String, Value>>,
}

#[derive(Deserialize, JsonSchema)]
struct Close {
    id: u64,
    #[serde(flatten)]
    intent: Intent,
}

fn search(search: Search) -> Result<Value> {
    http::fetch("search", json!(search))?.json()
}

fn close(Close { id, intent }: Close) -> Result<Held> {
    http::propose("close", json!({ "id": id }), intent)
}

fn ping(_: NoArguments) -> Result<String> {
    Ok("pong".into())
}

leine_sdk::plugin! {
    name: "desk",
    description: "A help desk",
    tools: [
        ("desk_search", search, Need::Read("tickets"), "Finds tickets."),
        ("desk_propose_close", close, Need::Propose("close"), "Closes one."),
        ("desk_ping", ping, Need::SqlRead, "Answers."),
    ],
    http: json!({ "passed": "through" }),
}

#[test]
fn the_manifest_names_its_format() {
    assert_eq!(Plugin::manifest()["format"], 1);
}

#[test]
fn schemas_are_flat_and_portable() {
    let manifest = Plugin::manifest();
    assert_eq!(manifest["http"], json!({ "passed": "through" }));
    let tools = &manifest["tools"];
    assert_eq!(tools[0]["needs"], json!({ "read": "tickets" }));
    assert_eq!(
        tools[0]["input_schema"],
        json!({
            "type": "object",
            "properties": {
                "title": { "type": "string", "description": "Words in the title." },
                "state": { "type": "string", "description": "Only these.", "enum": ["closed", "open"] },
                "page": { "type": "integer", "minimum": 0, "maximum": 255, "default": 0 },
                "fields": { "type": "object" },
            },
            "required": ["title"],
        })
    );
    assert_eq!(tools[1]["input_schema"]["required"], json!(["id", "reason"]));
    assert_eq!(tools[2]["input_schema"], json!({ "type": "object", "properties": {} }));
}

#[test]
fn bad_arguments_are_named() {
    for (arguments, cause) in [
        (r#"{"title":5}"#, "the argument `title` must be a string"),
        (r#"{"title":null}"#, "the argument `title` is missing"),
        (r#"{"titel":"a"}"#, "there is no argument `titel`"),
        (r#"{"title":"a","page":-1}"#, "the argument `page` must be at least 0"),
        (r#"{"title":"a","page":256}"#, "the argument `page` must be at most 255"),
        (
            r#"{"title":"a","state":"x"}"#,
            r#"the argument `state` must be one of ["closed","open"]"#,
        ),
        ("7", "the arguments must be a JSON object"),
    ] {
        assert_eq!(Plugin::call("desk_search", arguments).err(), Some(Error::failed(cause)));
    }
}

#[test]
fn null_means_left_out_and_pieces_are_joined() {
    let mut host = FakeHost::default().reply(Reply::in_pieces(["[1,", "2]"]));
    let answer = host.call(Plugin, "desk_search", json!({ "title": "a", "page": null }));
    assert_eq!(answer.unwrap(), "[1,2]");
    assert!(matches!(&host.requests[..], [Request::Fetch(_, sent)] if sent["page"] == 0));
}

#[test]
fn the_intent_reaches_the_host() {
    let mut host = FakeHost::default().reply(Reply::new("filed"));
    let arguments = json!({ "id": 7, "reason": "solved", "after": "p1" });
    assert_eq!(host.call(Plugin, "desk_propose_close", arguments).unwrap(), "filed");
    let intent = Intent { reason: "solved".into(), dedupe_key: None, after: Some("p1".into()) };
    assert_eq!(host.requests, [Request::Propose("close".into(), json!({ "id": 7 }), intent)]);
}

#[test]
fn the_fake_host_checks_names_and_sizes() {
    let mut host = FakeHost::default().with_answer_limit(3);
    let unknown = host.call(Plugin, "desk_ping", json!({ "x": 1 }));
    assert_eq!(unknown, Err(Error::failed("there is no argument `x`")));
    let long = host.call(Plugin, "desk_ping", json!({})).unwrap_err();
    assert!(long.to_string().starts_with("refused[size-limit]"));
}
