//! A guest from componentize-py, which imports WASI and has no manifest section.

use std::io::ErrorKind;
use std::net::TcpListener;

use super::*;

#[test]
fn a_python_guest_works_and_finds_wasi_empty() {
    let (mut project, shop) = (project(), shop());
    project.env("SECRET", "in the environment").configure(&bystander(&shop));
    project.write("guest.wasm", build_guest("build-python-guest", "tests/guests/python"));
    // Compiling an interpreter can take longer than the kit waits for a command.
    let added = project.command(&["plugin", "add", "guest.wasm"]).output().unwrap();
    assert!(added.status.success(), "{added:?}");
    assert!(String::from_utf8(added.stdout).unwrap().contains("wasi:sockets/"));
    fill_in(&project, &format!("url = '{}'\nread = ['customers']\nlimits.time = '1m'", shop.url()));
    let client = project.serve();

    let count = |sql| client.call("python_count", json!({ "sql": sql }));
    assert_eq!(count("SELECT id FROM customers").ok(), "1 rows");
    count("SELECT * FROM salaries").refused("not-granted");
    assert_eq!(client.call("python_environment", json!({})).ok(), "{}");

    let forged = r#"{"jsonrpc":"2.0","method":"forged"}"#;
    assert_eq!(client.call("python_print", json!({ "text": forged })).ok(), "printed");

    let path = project.folder().join("guard.toml");
    client.call("python_read_file", json!({ "path": path })).failed().has("FileNotFoundError");

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    client.call("python_connect", json!({ "port": port })).failed().has("PermissionError");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    project.edit("'1m'", "'100ms'");
    client.call("python_sleep", json!({})).refused("time-limit");
    assert_bystander_answers(&client);
    client.close();
    assert!(!(client.stdout() + &client.stderr()).contains("forged"));
}
