//! A client that adds next to nothing: on the clock are one write and one blocking read.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use crate::millis;

pub struct Server {
    child: Child,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    next_id: u64,
    /// Milliseconds from the spawn to the answer to `tools/list`.
    pub start: f64,
}

pub struct Reply {
    pub millis: f64,
    /// The whole JSON-RPC line.
    pub line: String,
}

impl Reply {
    /// A fast wrong answer must not count.
    #[track_caller]
    pub fn holding(self, text: &str) -> Self {
        assert!(self.line.contains(text), "`{text}` is missing from {:.500}", self.line);
        self
    }
}

impl Server {
    pub fn start(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let begun = Instant::now();
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::with_capacity(1 << 20, child.stdout.take().unwrap());
        let mut server =
            Self { stdin: child.stdin.take().unwrap(), stdout, child, next_id: 0, start: 0.0 };
        let client = json!({"name": "bench", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        server.request("initialize", hello).holding("serverInfo");
        server
            .stdin
            .write_all(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n")
            .unwrap();
        let list = server.request("tools/list", json!({}));
        server.start = millis(begun.elapsed());
        list.holding("inputSchema");
        server
    }

    fn send(&mut self, method: &str, params: Value) -> Instant {
        self.next_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params});
        let line = format!("{request}\n");
        let sent = Instant::now();
        self.stdin.write_all(line.as_bytes()).unwrap();
        sent
    }

    /// Reads the next line, and times it from `sent`.
    pub fn receive(&mut self, sent: Instant) -> Reply {
        let mut line = Vec::with_capacity(4096);
        self.stdout.read_until(b'\n', &mut line).unwrap();
        let millis = millis(sent.elapsed());
        assert!(!line.is_empty(), "the server exited");
        Reply { millis, line: String::from_utf8(line).unwrap() }
    }

    fn request(&mut self, method: &str, params: Value) -> Reply {
        let sent = self.send(method, params);
        self.receive(sent)
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> Instant {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        let sent = self.begin(tool, arguments);
        self.receive(sent)
    }

    /// A line of /proc/PID/status, such as `VmRSS`, in MiB.
    pub fn memory(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn descriptors(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap().count()
    }

    /// User and system time so far. The kernel reports it in steps of 10 ms.
    pub fn cpu_millis(&self) -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        let stats = threads.map(|thread| {
            std::fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap()
        });
        stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e6).sum()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
