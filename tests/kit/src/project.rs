//! A folder with a guard.toml, and a home that no other test shares.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Client, Lifecycle, Run, Terminal};

pub const PASSPHRASE: &str = "correct horse battery staple";

pub struct Project {
    binary: PathBuf,
    root: TempDir,
    variables: Vec<(String, String)>,
}

impl Project {
    /// A project without a guard.toml yet, for the `leine` at `binary`.
    pub fn new(binary: impl AsRef<Path>) -> Self {
        let root = tempfile::Builder::new().prefix("leine-project-").tempdir().unwrap();
        for folder in ["project", "user"] {
            std::fs::create_dir(root.path().join(folder)).unwrap();
        }
        Self { binary: std::path::absolute(binary).unwrap(), root, variables: Vec::new() }
    }

    /// Sets a variable for every command started from now on.
    pub fn env(&mut self, name: &str, value: &str) -> &mut Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Where guard.toml lies and commands run.
    pub fn folder(&self) -> PathBuf {
        self.root.path().join("project")
    }

    /// `HOME`.
    pub fn user_home(&self) -> PathBuf {
        self.root.path().join("user")
    }

    /// `LEINE_HOME`, which the first command creates.
    pub fn home(&self) -> PathBuf {
        self.root.path().join("home")
    }

    /// Writes a file below the project's folder, and gives its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Writes guard.toml: the version line, then `body`.
    pub fn configure(&self, body: &str) -> &Self {
        self.write("guard.toml", format!("version = 1\n{body}"));
        self
    }

    /// Replaces `old`, which must be there, in guard.toml.
    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) -> &Self {
        let text = std::fs::read_to_string(self.folder().join("guard.toml")).unwrap();
        assert!(text.contains(old), "`{old}` is not in\n{text}");
        self.write("guard.toml", text.replace(old, new));
        self
    }

    /// Any program in the project's folder and environment, which inherits only `PATH`.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder()).env_clear().env("PATH", std::env::var("PATH").unwrap());
        command.env("HOME", self.user_home()).env("LEINE_HOME", self.home());
        command.envs(self.variables.iter().cloned());
        command
    }

    /// `leine` with `arguments`, not yet started.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(arguments);
        command
    }

    #[track_caller]
    pub fn serve(&self) -> Client {
        Client::start(&mut self.command(&["serve"]), Lifecycle::Handshake)
    }

    /// Runs a command without a terminal.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::piped(&mut self.command(arguments), "")
    }

    pub fn terminal(&self, arguments: &[&str]) -> Terminal {
        Terminal::start(self.command(arguments))
    }

    /// Runs a command as a person who knows [`PASSPHRASE`] and agrees to everything.
    #[track_caller]
    pub fn confirm(&self, arguments: &[&str]) -> Run {
        self.terminal(arguments).confirm(PASSPHRASE)
    }

    /// Sets [`PASSPHRASE`] and accepts guard.toml, after which proposals are taken.
    #[track_caller]
    pub fn set_passphrase(&self) -> &Self {
        self.confirm(&["passphrase"]).ok();
        self.accept()
    }

    #[track_caller]
    pub fn accept(&self) -> &Self {
        self.confirm(&["accept"]).ok();
        self
    }

    #[track_caller]
    pub fn approve(&self, proposal: &str) -> Run {
        self.confirm(&["approve", proposal])
    }

    /// A new token for `agent`.
    #[track_caller]
    pub fn token(&self, agent: &str, lifetime: &str) -> String {
        let text = self.confirm(&["token", "create", agent, "--for", lifetime]).ok().text();
        text.split_whitespace().find(|word| word.starts_with("leine_")).unwrap().to_owned()
    }

    /// `leine` as on another machine, which has the same guard.toml and a home of its own.
    pub fn command_on(&self, machine: usize, arguments: &[&str]) -> Command {
        let mut command = self.command(arguments);
        command.env("LEINE_HOME", self.root.path().join(format!("home-{machine}")));
        command
    }

    /// The records that a command prints with `--json`.
    #[track_caller]
    pub fn records(&self, arguments: &[&str]) -> Vec<Value> {
        serde_json::from_value(self.run(&[arguments, &["--json"]].concat()).json()).unwrap()
    }

    /// Asserts that no file in `LEINE_HOME` holds `text`.
    #[track_caller]
    pub fn assert_home_lacks(&self, text: &str) {
        let files = crate::files(&self.home());
        assert!(!files.is_empty(), "the home is empty");
        for file in files {
            let bytes = std::fs::read(&file).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&bytes).contains(text), "`{text}` is in {file:?}");
        }
    }
}
