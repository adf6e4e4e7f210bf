//! A guest from componentize-py, which imports WASI and has no manifest section.

use std::io::ErrorKind;
use std::net::TcpListener;

use leine_policy::{Error, Rule};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_python_guest_works_and_finds_wasi_empty() {
    let bytes = build("build-python-guest", "tests/guests/python");
    let (plugin, doors) = (drop_in(&sandbox(), "python", &bytes).unwrap(), FakeDoors::new());
    assert!(plugin.imports().iter().any(|import| import.starts_with("wasi:sockets/")));
    let call = |tool, arguments| doors.call(&plugin, tool, arguments);

    assert_eq!(call("python_count", json!({ "sql": "s" })).await.unwrap(), "1 rows");
    assert_eq!(call("python_count", json!({ "sql": "refuse" })).await, Err(refusal()));
    assert_eq!(call("python_print", json!({ "text": "hello" })).await.unwrap(), "printed");
    assert_eq!(call("python_environment", json!({})).await.unwrap(), "{}");

    let file = tempfile::NamedTempFile::new().unwrap();
    let read = call("python_read_file", json!({ "path": file.path() })).await;
    assert_eq!(read, Err(Error::failed("FileNotFoundError")));

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let connect = call("python_connect", json!({ "port": port })).await;
    assert_eq!(connect, Err(Error::failed("PermissionError")));
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    let sleep = doors.call_within(&plugin, "python_sleep", json!({}), short_time()).await;
    assert_refused(sleep, Rule::TimeLimit, "50ms");
}
