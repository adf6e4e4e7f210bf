//! `leine plugin`.

mod add;
mod build;
mod list;
mod new;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use clap::Subcommand;
use leine_policy::config::BUILT_IN_PLUGINS;
use leine_policy::manifest;
use tempfile::NamedTempFile;

use super::Context;

#[derive(Subcommand)]
pub enum Plugin {
    /// Start a plugin's project in a new folder
    New {
        /// Of a-z, 0-9 and `-`
        name: String,
    },
    /// Build the project in this folder into NAME.wasm
    Build,
    /// Show what a plugin can do, copy it to plugins/ and pin it in guard.toml
    Add { file: PathBuf },
    /// List the plugins, and say why one does not serve
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

impl Plugin {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::New { name } => new::run(&name),
            Self::Build => build::run(&context.file.host.sandbox),
            Self::Add { file } => add::run(context, &file),
            Self::List { json } => list::run(context, json).await,
        }
    }
}

fn check_name(name: &str) -> Result<()> {
    ensure!(!BUILT_IN_PLUGINS.contains(&name), "`{name}` is built in; rename the plugin");
    manifest::check_name(name).map_err(anyhow::Error::msg)
}

/// A file with `bytes` in `folder`. Renamed into place, it shows a server all of them or none.
fn stage(folder: &Path, bytes: &[u8]) -> Result<NamedTempFile> {
    let write = || {
        std::fs::create_dir_all(folder)?;
        let permissions = std::fs::Permissions::from_mode(0o666);
        let mut staged = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
        staged.write_all(bytes)?;
        staged.as_file().sync_all().map(|()| staged)
    };
    write().with_context(|| format!("cannot write to `{}`", folder.display()))
}

fn put(staged: NamedTempFile, path: &Path) -> Result<()> {
    let placed = staged.persist(path).map(drop).map_err(|failure| failure.error);
    placed.with_context(|| format!("cannot write `{}`", path.display()))
}
