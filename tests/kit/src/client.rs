//! An MCP client over stdio that keeps everything the server wrote.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};

use crate::{Answer, PATIENCE, eventually};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    /// 2025-11-25, which opens with `initialize`.
    Handshake,
    /// 2026-07-28, in which every request carries the version.
    Stateless,
}

#[derive(Default)]
struct Received {
    stdout: String,
    stderr: String,
    responses: HashMap<u64, Value>,
    notifications: Vec<Value>,
    stdout_closed: bool,
    stderr_closed: bool,
}

#[derive(Default)]
struct Inbox {
    received: Mutex<Received>,
    changed: Condvar,
}

/// Threads may share it. Dropping it kills the server.
pub struct Client {
    /// The result of `initialize` or `server/discover`.
    pub greeting: Value,
    lifecycle: Lifecycle,
    child: Mutex<Child>,
    stdin: Mutex<Option<ChildStdin>>,
    inbox: Arc<Inbox>,
    next_id: AtomicU64,
    calls: Mutex<HashMap<u64, String>>,
}

impl Client {
    /// The name under which the client introduces itself.
    pub const NAME: &str = "leine-testkit";

    #[track_caller]
    pub fn start(command: &mut Command, lifecycle: Lifecycle) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let inbox = Arc::new(Inbox::default());
        inbox.collect(child.stdout.take().unwrap(), Received::add_stdout);
        inbox.collect(child.stderr.take().unwrap(), Received::add_stderr);
        let mut client = Self {
            greeting: Value::Null,
            lifecycle,
            stdin: Mutex::new(child.stdin.take()),
            child: Mutex::new(child),
            inbox,
            next_id: AtomicU64::new(1),
            calls: Mutex::default(),
        };
        let mut response = match lifecycle {
            Lifecycle::Stateless => client.request("server/discover", json!({})),
            Lifecycle::Handshake => client.request("initialize", hello()),
        };
        assert!(response["result"].is_object(), "{response}");
        client.greeting = response["result"].take();
        if lifecycle == Lifecycle::Handshake {
            client.notify("notifications/initialized", json!({}));
        }
        client
    }

    /// Writes one line as it is. A server that has gone shows when its answer is awaited.
    pub fn send_line(&self, line: &str) {
        let mut stdin = self.stdin.lock();
        let _ = stdin.as_mut().expect("stdin is closed").write_all(format!("{line}\n").as_bytes());
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send_line(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Sends a request without waiting, and gives its id.
    pub fn send(&self, method: &str, mut params: Value) -> u64 {
        if self.lifecycle == Lifecycle::Stateless {
            describe_client(&mut params);
        }
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.send_line(&request.to_string());
        id
    }

    /// Waits for the whole JSON-RPC response to a request.
    #[track_caller]
    pub fn response(&self, id: u64) -> Value {
        let mut received = self.inbox.received.lock();
        let waiting = |received: &mut Received| {
            let gone = received.stdout_closed && received.stderr_closed;
            !gone && !received.responses.contains_key(&id)
        };
        self.inbox.changed.wait_while_for(&mut received, waiting, PATIENCE);
        let call = self.calls.lock().get(&id).cloned().unwrap_or_default();
        match received.responses.remove(&id) {
            Some(response) => response,
            None => panic!("no response to request {id} {call:.500}; stderr:\n{}", received.stderr),
        }
    }

    pub fn has_response(&self, id: u64) -> bool {
        self.inbox.received.lock().responses.contains_key(&id)
    }

    #[track_caller]
    pub fn request(&self, method: &str, params: Value) -> Value {
        self.response(self.send(method, params))
    }

    #[track_caller]
    pub fn tools(&self) -> Vec<Value> {
        let response = self.request("tools/list", json!({}));
        assert!(response["result"]["tools"].is_array(), "{response}");
        response["result"]["tools"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn tool_names(&self) -> Vec<String> {
        self.tools().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Starts a tool call, to be ended by [`Self::answer`] or [`Self::cancel`].
    pub fn begin(&self, tool: &str, arguments: Value) -> u64 {
        let call = format!("{tool} {arguments}");
        let id = self.send("tools/call", json!({"name": tool, "arguments": arguments}));
        self.calls.lock().insert(id, call);
        id
    }

    #[track_caller]
    pub fn answer(&self, id: u64) -> Answer {
        let response = self.response(id);
        Answer::from_response(self.calls.lock().remove(&id).unwrap_or_default(), &response)
    }

    pub fn cancel(&self, id: u64) {
        self.notify("notifications/cancelled", json!({"requestId": id}));
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Answer {
        self.answer(self.begin(tool, arguments))
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> Answer {
        self.call("db_query", json!({"sql": sql}))
    }

    #[track_caller]
    pub fn propose(&self, sql: &str) -> Answer {
        self.call("db_propose", json!({"sql": sql, "reason": "A customer asked"}))
    }

    /// The answer of `proposal_status`.
    #[track_caller]
    pub fn status(&self, proposal: &str) -> Value {
        self.call("proposal_status", json!({"id": proposal})).json()
    }

    pub fn notifications(&self) -> Vec<Value> {
        self.inbox.received.lock().notifications.clone()
    }

    pub fn stdout(&self) -> String {
        self.inbox.received.lock().stdout.clone()
    }

    /// What has arrived so far; all of it after [`Self::close`] or [`Self::kill`].
    pub fn stderr(&self) -> String {
        self.inbox.received.lock().stderr.clone()
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// Closes stdin and waits for the server to exit.
    #[track_caller]
    pub fn close(&self) -> ExitStatus {
        self.stdin.lock().take();
        eventually("the server exits", || {
            let received = self.inbox.received.lock();
            let drained = received.stdout_closed && received.stderr_closed;
            drained && self.child.lock().try_wait().unwrap().is_some()
        });
        self.child.lock().wait().unwrap()
    }

    /// Sends SIGKILL and waits for the server to be gone.
    pub fn kill(&self) {
        self.child.lock().kill().unwrap();
        self.close();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        let _ = child.kill();
        let _ = child.wait();
    }
}

/// The parameters of `initialize`.
pub(crate) fn hello() -> Value {
    json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": identity()})
}

/// Adds what each stateless request carries.
pub(crate) fn describe_client(params: &mut Value) {
    let meta = &mut params["_meta"];
    meta["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
    meta["io.modelcontextprotocol/clientInfo"] = identity();
}

fn identity() -> Value {
    json!({"name": Client::NAME, "version": "1"})
}

impl Inbox {
    /// Hands `add` each line of `stream`, then `None`.
    fn collect(
        self: &Arc<Self>,
        stream: impl Read + Send + 'static,
        add: fn(&mut Received, Option<String>),
    ) {
        let inbox = Arc::clone(self);
        std::thread::spawn(move || {
            let lines = BufReader::new(stream).split(b'\n').map_while(Result::ok);
            let lines = lines.map(|line| Some(String::from_utf8_lossy(&line).into_owned() + "\n"));
            for line in lines.chain([None]) {
                add(&mut inbox.received.lock(), line);
                inbox.changed.notify_all();
            }
        });
    }
}

impl Received {
    fn add_stdout(&mut self, line: Option<String>) {
        let Some(line) = line else { return self.stdout_closed = true };
        self.stdout += &line;
        let message: Value = serde_json::from_str(&line).unwrap_or_default();
        if message["method"].is_string() {
            self.notifications.push(message);
        } else if let Some(id) = message["id"].as_u64() {
            self.responses.insert(id, message);
        }
    }

    fn add_stderr(&mut self, line: Option<String>) {
        match line {
            Some(line) => self.stderr += &line,
            None => self.stderr_closed = true,
        }
    }
}
