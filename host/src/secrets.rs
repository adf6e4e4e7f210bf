//! Fetches a secret from where guard.toml says it is kept.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use leine_policy::config::Secret;
use leine_policy::{Error, Result};

/// Long enough to unlock a password manager.
const COMMAND_TIME: Duration = Duration::from_secs(30);

/// A command runs in `folder`. No error repeats what was read.
pub async fn resolve(secret: Option<&Secret>, folder: &Path) -> Result<Option<String>> {
    let Some(secret) = secret else { return Ok(None) };
    let value = match secret {
        Secret::Env(name) => {
            std::env::var(name).map_err(|_| "it is not set in this process".to_owned())
        }
        Secret::File(path) => std::fs::read_to_string(path).map_err(|error| error.to_string()),
        Secret::Command(words) => run(words, folder).await,
    };
    let value = value.and_then(|value| match value.trim_start_matches('\u{feff}').lines().next() {
        Some(line) if !line.is_empty() => Ok(line.to_owned()),
        _ => Err("it is empty".to_owned()),
    });
    value
        .map(Some)
        .map_err(|cause| Error::failed(format!("cannot get the secret from {secret}: {cause}")))
}

async fn run(words: &[String], folder: &Path) -> Result<String, String> {
    let (program, arguments) = words.split_first().ok_or("it is empty")?;
    let mut command = tokio::process::Command::new(program);
    // Standard input carries the client's requests.
    command.args(arguments).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(COMMAND_TIME, command.output())
        .await
        .map_err(|_| "it did not finish")?;
    match output.map_err(|error| error.to_string())? {
        output if output.status.success() => {
            String::from_utf8(output.stdout).map_err(|_| "it printed no text".into())
        }
        output => Err(format!("it ended with {}", output.status)),
    }
}
