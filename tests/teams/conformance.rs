//! The official MCP conformance scenarios that need no fixture tools.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use leine_testkit::{Engine, HttpHost, Run, cache, path_with_node};

use super::Team;

const SCENARIOS: &[(&str, &str)] = &[
    ("2025-11-25", "server-initialize"),
    ("2025-11-25", "server-session-lifecycle"),
    ("2025-11-25", "ping"),
    ("2025-11-25", "tools-list"),
    ("2025-11-25", "server-sse-multiple-streams"),
    ("2025-11-25", "dns-rebinding-protection"),
    ("2026-07-28", "server-stateless"),
    ("2026-07-28", "tools-list"),
    ("2026-07-28", "server-sse-multiple-streams"),
    ("2026-07-28", "dns-rebinding-protection"),
    ("2026-07-28", "caching"),
    ("2026-07-28", "http-header-validation"),
];

/// Checks within those scenarios that call a fixture tool, or ask for prompts or resources.
const NOT_APPLICABLE: &[&str] = &[
    "server-rejects-undeclared-capability",
    "missing-capability-http-400",
    "http-server-no-independent-requests-on-stream",
    "server-no-log-without-loglevel",
    "prompts-list-caching-hints",
    "resources-list-caching-hints",
    "resources-templates-list-caching-hints",
];

/// The suite sends no token. This adds one to each request, and changes nothing else.
fn forward(client: TcpStream, port: u16, token: &str) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    let (mut replies, mut back) = (server.try_clone()?, client.try_clone()?);
    std::thread::spawn(move || {
        io::copy(&mut replies, &mut back).and(back.shutdown(Shutdown::Both))
    });
    let (mut client, mut length) = (BufReader::new(client), 0);
    let mut line = Vec::new();
    while client.read_until(b'\n', &mut line)? > 0 {
        let text = String::from_utf8_lossy(&line).to_lowercase();
        assert!(!text.starts_with("transfer-encoding:"), "the proxy reads no chunks");
        if let Some(value) = text.strip_prefix("content-length:") {
            length = value.trim().parse().unwrap();
        }
        if text == "\r\n" {
            write!(server, "authorization: Bearer {token}\r\n\r\n")?;
            io::copy(&mut client.by_ref().take(std::mem::take(&mut length)), &mut server)?;
        } else {
            server.write_all(&line)?;
        }
        line.clear();
    }
    server.shutdown(Shutdown::Both)
}

#[test]
fn the_official_scenarios_pass() {
    let team = Team::accepted(Engine::Sqlite, "");
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", proxy.local_addr().unwrap());
    let host = HttpHost::start(team.project.command(&["serve", "--public-url", &url]));
    let (port, token) = (host.port, team.token("support"));
    std::thread::spawn(move || {
        for client in proxy.incoming().flatten() {
            let token = token.clone();
            std::thread::spawn(move || forward(client, port, &token));
        }
    });
    for (version, scenario) in SCENARIOS {
        let program = cache().join("conformance/node_modules/.bin/conformance");
        let mut command = team.project.program(program);
        command.env("PATH", path_with_node()).args(["server", "--url", &url]);
        let run = Run::piped(command.args(["--spec-version", version, "--scenario", scenario]), "");
        let text = run.has("Passed: ").lacks("Passed: 0/").text();
        let failures: Vec<_> = text.lines().filter(|line| line.contains("FAILURE")).collect();
        assert_eq!(run.status.success(), failures.is_empty(), "{text}");
        for failure in failures {
            assert!(NOT_APPLICABLE.iter().any(|check| failure.contains(check)), "{failure}");
        }
    }
}
