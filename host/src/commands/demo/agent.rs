//! The demo's agent: an MCP client of a real `leine serve`.

use std::path::Path;
use std::process::Stdio;

use anyhow::Context;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

pub struct Agent {
    server: Child,
    requests: ChildStdin,
    responses: Lines<BufReader<ChildStdout>>,
    last_id: u64,
}

impl Agent {
    pub async fn start(config: &Path, home: &Path) -> anyhow::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("serve").arg("--config").arg(config).env("LEINE_HOME", home);
        let mut server =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (requests, responses) =
            server.stdin.take().zip(server.stdout.take()).context("the server has no pipes")?;
        let mut agent =
            Self { server, requests, responses: BufReader::new(responses).lines(), last_id: 0 };
        let client = json!({ "name": "demo", "version": env!("CARGO_PKG_VERSION") });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        agent.request("initialize", hello).await?;
        agent.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await?;
        Ok(agent)
    }

    pub async fn tools(&mut self) -> anyhow::Result<Vec<String>> {
        let listed = self.request("tools/list", json!({})).await?;
        let tools = listed["tools"].as_array().into_iter().flatten();
        Ok(tools.filter_map(|tool| Some(tool["name"].as_str()?.to_owned())).collect())
    }

    /// The text of the answer, or of the refusal.
    pub async fn call(&mut self, tool: &str, arguments: Value) -> anyhow::Result<String> {
        let result =
            self.request("tools/call", json!({ "name": tool, "arguments": arguments })).await?;
        Ok(result["content"][0]["text"].as_str().context("the answer has no text")?.to_owned())
    }

    pub async fn stop(self) -> anyhow::Result<()> {
        let Self { mut server, requests, .. } = self;
        drop(requests);
        server.wait().await?;
        Ok(())
    }

    async fn send(&mut self, message: Value) -> anyhow::Result<()> {
        Ok(self.requests.write_all(format!("{message}\n").as_bytes()).await?)
    }

    async fn request(&mut self, method: &str, params: Value) -> anyhow::Result<Value> {
        self.last_id += 1;
        self.send(
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }),
        )
        .await?;
        loop {
            let line = self.responses.next_line().await?.context("the server ended early")?;
            let mut message: Value = serde_json::from_str(&line)?;
            if message["id"] == self.last_id {
                anyhow::ensure!(
                    message["error"].is_null(),
                    "`{method}` failed: {}",
                    message["error"]
                );
                return Ok(message["result"].take());
            }
        }
    }
}
