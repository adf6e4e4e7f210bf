//! `leine serve --http`, and an MCP client for it whose every header a test can set.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::client::{describe_client, hello};
use crate::{Answer, Lifecycle, PATIENCE, eventually, free_port};

/// Dropping it kills the server.
pub struct HttpHost {
    pub port: u16,
    command: Command,
    child: Child,
}

impl HttpHost {
    /// `command` is `leine serve` without `--http`.
    #[track_caller]
    pub fn start(mut command: Command) -> Self {
        let port = free_port();
        command.args(["--http", &port.to_string()]).stdin(Stdio::null()).stderr(Stdio::piped());
        Self { port, child: listening(&mut command), command }
    }

    /// Sends SIGKILL, and starts again on the same port.
    pub fn kill_and_restart(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        self.child = listening(&mut self.command);
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn stop(&mut self) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        eventually("the host exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    #[track_caller]
    pub fn client(&self, token: &str, lifecycle: Lifecycle) -> HttpClient {
        let mut client = HttpClient::new(self.port, token);
        if lifecycle == Lifecycle::Handshake {
            client.open_session().unwrap();
        }
        client
    }
}

#[track_caller]
fn listening(command: &mut Command) -> Child {
    let mut child = command.spawn().unwrap();
    let (mut log, mut said) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    while !said.contains("serving http://") {
        assert!(log.read_line(&mut said).unwrap() > 0, "the host did not start: {said}");
    }
    std::thread::spawn(move || io::copy(&mut log, &mut io::sink()));
    child
}

impl Drop for HttpHost {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct HttpReply {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl HttpReply {
    /// The JSON-RPC response, from a plain body or from the last event of a stream.
    pub fn message(&self) -> Option<Value> {
        let last = self.body.lines().rev().find_map(|line| line.strip_prefix("data:"));
        serde_json::from_str(last.unwrap_or(&self.body)).ok()
    }
}

/// It keeps one connection, and is stateless until it opens a session.
pub struct HttpClient {
    /// In lower case.
    pub headers: BTreeMap<&'static str, String>,
    port: u16,
    stream: Option<BufReader<TcpStream>>,
}

const SESSION: &str = "mcp-session-id";

impl HttpClient {
    pub fn new(port: u16, token: &str) -> Self {
        let headers = BTreeMap::from([
            ("host", format!("127.0.0.1:{port}")),
            ("authorization", format!("Bearer {token}")),
            ("accept", "application/json, text/event-stream".into()),
            ("content-type", "application/json".into()),
            ("mcp-protocol-version", "2026-07-28".into()),
        ]);
        Self { headers, port, stream: None }
    }

    /// A client with the same headers, and so the same session, on a connection of its own.
    pub fn twin(&self) -> Self {
        Self { headers: self.headers.clone(), port: self.port, stream: None }
    }

    pub fn with(mut self, header: &'static str, value: &str) -> Self {
        self.headers.insert(header, value.into());
        self
    }

    pub fn open_session(&mut self) -> io::Result<()> {
        self.headers.insert("mcp-protocol-version", "2025-11-25".into());
        self.headers.remove(SESSION);
        let mut reply = self.request("initialize", hello())?;
        let session = reply.headers.remove(SESSION);
        let session = session.ok_or_else(|| io::Error::other(format!("{reply:?}")))?;
        self.headers.insert(SESSION, session);
        self.send("POST", r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#)?;
        self.reply().map(drop)
    }

    /// Sends an HTTP request without waiting.
    pub fn send(&mut self, verb: &str, body: &str) -> io::Result<()> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => {
                let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
                stream.set_nodelay(true)?;
                stream.set_read_timeout(Some(PATIENCE))?;
                BufReader::new(stream)
            }
        };
        let headers = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        let (headers, length) = (headers.collect::<String>(), body.len());
        let request = format!("{verb} /mcp HTTP/1.1\r\n{headers}content-length: {length}\r\n\r\n");
        stream.get_mut().write_all((request + body).as_bytes())?;
        self.stream = Some(stream);
        Ok(())
    }

    /// Sends an MCP request without waiting.
    pub fn begin(&mut self, method: &str, mut params: Value) -> io::Result<()> {
        if self.headers["mcp-protocol-version"] == "2026-07-28" {
            describe_client(&mut params);
            self.headers.insert("mcp-method", method.into());
            match params["name"].as_str() {
                Some(name) => self.headers.insert("mcp-name", name.into()),
                None => self.headers.remove("mcp-name"),
            };
        }
        let id = fastrand::u32(..);
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.send("POST", &request.to_string())
    }

    /// Waits until a reply begins, and gives its status without taking it.
    pub fn status(&mut self) -> u16 {
        status_of(&String::from_utf8_lossy(self.stream.as_mut().unwrap().fill_buf().unwrap()))
    }

    /// Reads on in a stream until a line holds `text`.
    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        let (stream, start) = (self.stream.as_mut().unwrap(), Instant::now());
        while !line(stream).unwrap().contains(text) {
            assert!(start.elapsed() < PATIENCE, "`{text}` did not come");
        }
    }

    /// Reads a reply to its end.
    pub fn reply(&mut self) -> io::Result<HttpReply> {
        let mut stream = self.stream.take().unwrap();
        let status = status_of(&line(&mut stream)?);
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = line(&mut stream)?.split_once(": ") {
            headers.insert(name.to_lowercase(), value.to_owned());
        }
        let body = match headers.get("content-length") {
            Some(length) => bytes(&mut stream, length.parse().unwrap())?,
            None => chunks(&mut stream)?,
        };
        if !headers.contains_key("connection") {
            self.stream = Some(stream);
        }
        Ok(HttpReply { status, headers, body: String::from_utf8(body).unwrap() })
    }

    pub fn request(&mut self, method: &str, params: Value) -> io::Result<HttpReply> {
        self.begin(method, params)?;
        self.reply()
    }

    /// An error is any reply that is no tool's answer, or none at all.
    pub fn try_call(&mut self, tool: &str, arguments: Value) -> io::Result<Answer> {
        let call = format!("{tool} {arguments}");
        let reply = self.request("tools/call", json!({"name": tool, "arguments": arguments}))?;
        let message = reply.message().filter(|message| message["result"].is_object());
        let message = message.ok_or_else(|| io::Error::other(format!("{reply:?}")))?;
        Ok(Answer::from_response(call, &message))
    }

    #[track_caller]
    pub fn query(&mut self, sql: &str) -> Answer {
        self.try_call("db_query", json!({"sql": sql})).unwrap()
    }

    /// The status with which `tools/list` is answered.
    #[track_caller]
    pub fn knock(&mut self) -> u16 {
        self.request("tools/list", json!({})).unwrap().status
    }
}

fn status_of(line: &str) -> u16 {
    line.split(' ').nth(1).unwrap().parse().unwrap()
}

fn line(stream: &mut impl BufRead) -> io::Result<String> {
    stream.lines().next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
}

fn bytes(stream: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

fn chunks(stream: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let length = usize::from_str_radix(&line(stream)?, 16).map_err(io::Error::other)?;
        body.extend(&bytes(stream, length + 2)?[..length]);
        if length == 0 {
            return Ok(body);
        }
    }
}
