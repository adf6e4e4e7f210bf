//! `leine completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::terminal::say;

pub fn run(shell: Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "leine", &mut script);
    say(String::from_utf8(script)?);
    Ok(())
}
