//! No template and no value takes a request off its connection's url. Nothing is sent.
//!
//! An input is lines: the templates of a path, a query value and a body value, then the values.

#![no_main]

use leine_policy::config::Connection;
use leine_policy::http::{Request, Service, Tokens, permit_proposal, permit_read};
use leine_policy::rights::Access;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

const ORIGIN: &str = "http://127.0.0.1:1";
const KINDS: [&str; 4] = ["path", "id", "text", "integer"];

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut lines = input.splitn(3 + KINDS.len(), '\n');
    let [path, query, body] = [(); 3].map(|()| lines.next().unwrap_or_default());
    let is_used = |name| [path, query, body].iter().any(|template| template.contains(name));
    let values = KINDS.into_iter().zip(lines).filter(|(name, it)| is_used(*name) && !it.is_empty());
    let values: Map<_, _> = values.map(|(name, value)| (name.into(), value.into())).collect();
    let values = Value::Object(values).to_string();
    let connection = Connection {
        url: Some(format!("{ORIGIN}/base")),
        read: vec!["*".into()],
        propose: vec!["*".into()],
        ..Connection::default()
    };
    let access = Access::assumed(&connection, &[]);

    let read = service(json!({ "read": "things", "path": path, "query": { "q": query } }));
    read.and_then(|service| permit_read(&access, &service, "route", &values).ok()).inspect(check);

    let write = service(json!({
        "propose": "things", "method": "POST", "path": path, "query": { "q": query },
        "body": { "b": body }, "replies": [{ "status": "200", "means": "committed" }],
    }));
    let permit =
        |service| permit_proposal(&access, &service, "route", &values, &Tokens::new()).ok();
    if let Some(draft) = write.and_then(permit) {
        assert_eq!(draft.preview().is_ok(), draft.request("u").inspect(check).is_ok());
    }
});

fn service(route: Value) -> Option<Service> {
    let parameters: Map<_, _> =
        KINDS.into_iter().map(|kind| (kind.into(), json!({ "type": kind }))).collect();
    let service = json!({ "auth": "none", "parameters": parameters, "routes": { "route": route } });
    Some(serde_json::from_value::<Service>(service).unwrap()).filter(|it| it.check().is_ok())
}

fn check(request: &Request) {
    let url = request.url(None).unwrap();
    assert_eq!(url.origin().ascii_serialization(), ORIGIN);
    assert_eq!((url.path_segments().unwrap().next(), url.fragment()), (Some("base"), None));
    // Had the url's parser resolved a dot segment, the audit log would name another path.
    let line = request.line();
    let logged = line.split_once(' ').unwrap().1.split('?').next().unwrap();
    let decoded = |path| percent_decode_str(path).collect::<Vec<_>>();
    assert_eq!(decoded(&url.path()["/base".len()..]), decoded(logged));
    assert!(url.query_pairs().count() <= 1 && url.query_pairs().all(|(key, _)| key == "q"));
    if let Some((_, body)) = request.body().filter(|(_, body)| !body.is_empty()) {
        let body: Map<_, _> = serde_json::from_str(body).unwrap();
        assert!(body.keys().all(|key| key == "b"));
    }
}
