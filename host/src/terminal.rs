//! Asking a person. Only the terminal itself is read: no flag, variable or pipe can answer.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Write};

use anyhow::Context;
use leine_ledger::{Approver, Ledger};
use leine_policy::text::visible;
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};
use serde::Serialize;

fn open() -> anyhow::Result<File> {
    let terminal = File::options().read(true).write(true).open("/dev/tty");
    terminal.ok().context("this needs a person at a terminal, and there is none")
}

fn read_line(mut terminal: &File, prompt: &str) -> anyhow::Result<String> {
    terminal.write_all(prompt.as_bytes())?;
    let mut line = String::new();
    BufReader::new(terminal).read_line(&mut line)?;
    Ok(line.trim_end_matches(['\r', '\n']).to_owned())
}

pub fn ask(prompt: &str) -> anyhow::Result<String> {
    read_line(&open()?, prompt)
}

/// What was typed ahead is dropped, as it cannot be an answer to what is on the screen.
pub fn ask_hidden(prompt: &str) -> anyhow::Result<String> {
    let terminal = open()?;
    let usual = tcgetattr(&terminal)?;
    let mut hidden = usual.clone();
    hidden.local_modes.remove(LocalModes::ECHO);
    hidden.local_modes.insert(LocalModes::ECHONL);
    tcsetattr(&terminal, OptionalActions::Flush, &hidden)?;
    let line = read_line(&terminal, prompt);
    tcsetattr(&terminal, OptionalActions::Now, &usual)?;
    line
}

/// Typing the passphrase is the confirmation of what was just shown.
pub async fn confirm(ledger: &Ledger, name: Option<&str>) -> anyhow::Result<Approver> {
    let approvers = ledger.approvers().await?;
    anyhow::ensure!(!approvers.is_empty(), "no passphrase is set; run `leine passphrase` first");
    let name = match name {
        None if approvers.len() > 1 => Some(ask("Approver: ")?),
        name => name.map(str::to_owned),
    };
    Ok(ledger.verify_passphrase(name.as_deref(), &ask_hidden("Passphrase: ")?).await?)
}

/// Prints a line. A reader that has gone away, like `head`, is no error.
pub fn say(text: impl AsRef<str>) {
    let _ = writeln!(std::io::stdout(), "{}", text.as_ref());
}

pub fn say_json(records: &impl Serialize) -> anyhow::Result<()> {
    say(visible(&serde_json::to_string_pretty(records)?));
    Ok(())
}

#[derive(Clone, Copy)]
pub enum Style {
    Bold = 1,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

/// Colour only on a terminal. `text` must already be safe to show.
pub fn styled(style: Style, text: &str) -> String {
    let is_wanted = std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if is_wanted { format!("\u{1b}[{}m{text}\u{1b}[0m", style as u8) } else { text.to_owned() }
}

/// A moment in the person's own time zone.
pub fn local_time(at: jiff::Timestamp) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}
