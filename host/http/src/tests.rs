//! What a plugin could see but the built-in ones never pass on.

use leine_policy::config::Connection;
use leine_policy::http::{Tokens, permit_read};
use leine_policy::rights::Access;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::{Client, Reply};

const SECRET: &str = "hunter2-hunter2";

/// Fetches from a server that answers with `head` and `body`.
async fn fetch(start: u64, sent: &Tokens, head: &str, body: &str) -> (Reply, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = Some(format!("http://{}", listener.local_addr().unwrap()));
    let answer = format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    tokio::spawn(async move {
        let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
        while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
        lines.into_inner().write_all(answer.as_bytes()).await.unwrap();
    });
    let service = json!({"parameters": {"start": {"type": "offset"}}, "routes": {
        "log": {"read": "log", "query": {"start": "{start}"}, "stream": true, "headers": ["X-Next"]},
    }});
    let connection = Connection { url, read: vec!["log".into()], ..Connection::default() };
    let (access, service) = (Access::assumed(&connection, &[]), serde_json::from_value(service));
    let request =
        permit_read(&access, &service.unwrap(), "log", &json!({"start": start}).to_string());
    let client = Client::new(&connection, Some(SECRET)).unwrap();
    let mut reply = client.fetch(&request.unwrap(), sent).await.unwrap();
    let mut text = String::new();
    while let Some(piece) = reply.next().await.unwrap() {
        text += &piece;
    }
    (reply, text)
}

#[tokio::test]
async fn only_declared_headers_show_and_they_are_scrubbed() {
    let head = format!("200 OK\r\nset-cookie: session=1\r\nx-next: /2?key={SECRET}");
    let (reply, _) = fetch(0, &Tokens::new(), &head, "").await;
    assert_eq!(
        [reply.header("set-cookie"), reply.header("x-next")],
        [None, Some("/2?key=[redacted]")]
    );
}

#[tokio::test]
async fn an_offset_does_not_yield_the_rest_of_a_secret() {
    let log = format!("{}\n{}\nend", &SECRET[1..], ".".repeat(40_000));
    assert_eq!(fetch(1, &Tokens::new(), "200 OK", &log).await.1, "end");
    assert_eq!(fetch(0, &Tokens::new(), "200 OK", "all\nof it").await.1, "all\nof it");
}

#[tokio::test]
async fn an_error_does_not_turn_a_guess_into_its_token() {
    let echo = r#"{"error":"no room ann@example.com"}"#;
    let sent = Tokens::from([("[tok_0123456789abcdef]".into(), "ann@example.com".into())]);
    assert_eq!(fetch(0, &sent, "404 Not Found", echo).await.1, "");
    assert_eq!(fetch(0, &Tokens::new(), "404 Not Found", echo).await.1, echo);
}
