//! Adds Leine to a client's configuration and keeps the rest of the file.

mod codex;
mod json;
mod permissions;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use leine_policy::config::{Config, Secret};

pub use permissions::{add_permission_rules, permission_rules};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    VsCode,
    Codex,
    Gemini,
}

/// The server to add, and the machine it is added on. Every path is absolute.
#[derive(Clone, Debug)]
pub struct Server<'a> {
    /// What the client calls it, usually `leine`.
    pub name: &'a str,
    pub binary: &'a Path,
    pub guard: &'a Path,
    pub config: &'a Config,
    pub agent: Option<&'a str>,
    /// Where the configuration of the clients that have one per project goes.
    pub project: &'a Path,
    pub user_home: &'a Path,
    /// `LEINE_HOME`, if it is set.
    pub leine_home: Option<&'a Path>,
    /// `CODEX_HOME`, if it is set.
    pub codex_home: Option<&'a Path>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installed {
    pub file: PathBuf,
    /// False if the file said so already.
    pub changed: bool,
    /// Variables that guard.toml names and that this client has no way to pass on.
    pub dropped_variables: Vec<String>,
}

impl Client {
    pub const ALL: [Self; 6] = [
        Self::ClaudeCode,
        Self::ClaudeDesktop,
        Self::Cursor,
        Self::VsCode,
        Self::Codex,
        Self::Gemini,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::ClaudeDesktop => "claude-desktop",
            Self::Cursor => "cursor",
            Self::VsCode => "vscode",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    fn file(self, server: &Server<'_>) -> PathBuf {
        let Server { project, user_home, codex_home, .. } = server;
        let applications =
            if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
        match self {
            Self::ClaudeCode => project.join(".mcp.json"),
            Self::ClaudeDesktop => {
                user_home.join(applications).join("Claude/claude_desktop_config.json")
            }
            Self::Cursor => project.join(".cursor/mcp.json"),
            Self::VsCode => project.join(".vscode/mcp.json"),
            Self::Codex => codex_home.unwrap_or(&user_home.join(".codex")).join("config.toml"),
            Self::Gemini => project.join(".gemini/settings.json"),
        }
    }
}

impl FromStr for Client {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|client| client.name() == name).ok_or_else(|| {
            format!(
                "unknown client `{name}`; the clients are {}",
                Self::ALL.map(Self::name).join(", ")
            )
        })
    }
}

pub fn install(client: Client, server: &Server<'_>) -> Result<Installed> {
    let plain = server.name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    ensure!(
        plain && !server.name.is_empty(),
        "clients take only letters, digits and `-` in a server's name"
    );
    let launch = Launch::of(server)?;
    let file = client.file(server);
    let changed = crate::file::edit(&file, |text| match client {
        Client::Codex => codex::add_server(text, &launch),
        _ => json::add_server(text, client, &launch),
    })?;
    let dropped = launch.variables.iter().filter(|_| client == Client::ClaudeDesktop);
    Ok(Installed {
        file,
        changed,
        dropped_variables: dropped.map(|name| (*name).to_owned()).collect(),
    })
}

/// How a client starts the server.
struct Launch<'a> {
    name: &'a str,
    command: &'a str,
    args: Vec<&'a str>,
    guard: &'a Path,
    leine_home: Option<&'a str>,
    /// Passed on by name; their values never reach the client's file.
    variables: BTreeSet<&'a str>,
}

impl<'a> Launch<'a> {
    fn of(server: &Server<'a>) -> Result<Self> {
        let mut args = vec!["serve", "--config", absolute(server.guard)?];
        args.extend(server.agent.into_iter().flat_map(|agent| ["--agent", agent]));
        server.config.connections_for(server.agent)?;
        let variables = secrets(server.config).filter_map(|secret| match secret {
            Secret::Env(name) => Some(name.as_str()),
            Secret::File(_) | Secret::Command(_) => None,
        });
        Ok(Self {
            name: server.name,
            command: absolute(server.binary)?,
            args,
            guard: server.guard,
            leine_home: server.leine_home.map(absolute).transpose()?,
            variables: variables.collect(),
        })
    }

    /// An entry is only ever replaced by its own successor, never by another project's.
    fn check_replaces(&self, old_args: &[String]) -> Result<()> {
        let other = old_args.iter().skip_while(|arg| *arg != "--config").nth(1).map(Path::new);
        let is_other = |path: &&Path| {
            path.is_absolute()
                && path.exists()
                && path.canonicalize().ok() != self.guard.canonicalize().ok()
        };
        match other.filter(is_other) {
            Some(other) => bail!(
                "its server `{}` serves `{}`; give this one another name with `--name`",
                self.name,
                other.display()
            ),
            None => Ok(()),
        }
    }
}

fn secrets(config: &Config) -> impl Iterator<Item = &Secret> {
    let connections = config.connections.values();
    let logins = connections.clone().filter_map(|it| it.writer.as_ref()).chain(&config.ledger);
    connections
        .filter_map(|it| it.secret.as_ref())
        .chain(logins.filter_map(|it| it.secret.as_ref()))
}

fn absolute(path: &Path) -> Result<&str> {
    let text = path.to_str().filter(|_| path.is_absolute());
    text.with_context(|| format!("`{}` is not an absolute path in UTF-8", path.display()))
}
