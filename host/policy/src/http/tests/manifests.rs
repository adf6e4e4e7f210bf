use super::*;

#[test]
fn an_unsound_manifest_is_refused_with_its_cause() {
    for (holder, key, value, cause) in [
        ("/routes/room", "path", json!("/rooms/../admin"), "part of a path"),
        ("/routes/room", "path", json!("/rooms?x={room}"), "part of a path"),
        ("/routes/room", "path", json!("/%2e%2e/{room}"), "part of a path"),
        ("/routes/room", "path", json!("//host/{room}"), "part of a path"),
        ("/routes/room", "path", json!("@host/{room}"), "starts with `/`"),
        ("/routes/room", "path", json!("/{nothing}"), "not declared"),
        ("/routes/room", "method", json!("DELETE"), "GET or a POST"),
        ("/routes/room", "propose", json!("x"), "either `read` or `propose`"),
        ("/routes/send", "body", json!({"to": "{to}", "text": "other"}), "`text` has to be"),
        ("/routes/send", "body", json!({"to": "+1", "text": "{text}"}), "`recipient` has to be"),
        ("/routes/send", "replies", json!([]), "`committed`"),
        ("/routes/send/replies/0", "status", json!("ok"), "not a status"),
        ("/routes/start/definitions", "path_if_none", json!("/job/other/go"), "path_if_none"),
        ("/parameters/room", "pattern", json!("a)|(b"), "regular expression"),
        ("/parameters/limit", "type", json!("offset"), "needs `stream`"),
        ("/routes/job", "stream", json!(true), "only offsets"),
        ("/probes/0/get", "path", json!("/{room}"), "only settings"),
        ("", "headers", json!({"range": "bytes=5-"}), "can be set"),
        ("", "auth", json!({"header": {"name": "Host"}}), "cannot carry"),
    ] {
        let mut manifest = manifest();
        manifest.pointer_mut(holder).unwrap()[key] = value;
        let problem = serde_json::from_value::<Service>(manifest).unwrap().check().unwrap_err();
        assert!(problem.contains(cause), "{problem}");
    }
}

#[test]
fn every_request_is_described() {
    let lines = service().describe();
    for line in [
        "sends to https://api.example.com/v1/, with the secret as a bearer token",
        "read logs: GET /{job}/api?tree=a{0,{limit}}&q={search?}",
        "propose build: POST /{job}/with with form {values?}",
        "propose build: POST /{job}/without with form {values?}",
        "propose build: GET /{job}/runs/{ticket} (by the host)",
        "check: GET /me",
    ] {
        assert!(lines.contains(&line.to_owned()), "{line} is not in {lines:#?}");
    }
}
