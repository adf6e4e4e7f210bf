//! What a process has once: the state folder, the embedded ledger and the sandbox.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use leine_ledger::Ledger;
use leine_sandbox::Sandbox;

pub struct Host {
    /// `~/.leine`, or `LEINE_HOME`.
    pub home: PathBuf,
    pub user_home: PathBuf,
    pub local: Ledger,
    pub sandbox: Sandbox,
}

impl Host {
    pub fn from_environment() -> anyhow::Result<Arc<Self>> {
        let chosen = std::env::var_os("LEINE_HOME")
            .filter(|path| !path.is_empty())
            .map(std::path::absolute)
            .transpose()?;
        let user_home = std::env::home_dir();
        let home = chosen.or_else(|| Some(user_home.as_ref()?.join(".leine")));
        let home = home.context("there is no home folder for Leine's state; set `LEINE_HOME`")?;
        Ok(Self::new(&home, user_home.unwrap_or_default()))
    }

    pub fn new(home: &Path, user_home: PathBuf) -> Arc<Self> {
        let (local, sandbox) = (Ledger::new(home, None), Sandbox::new(home.join("cache")));
        Arc::new(Self { home: home.to_owned(), user_home, local, sandbox })
    }
}
