//! `leine review`.

use std::io::IsTerminal;
use std::process::Stdio;

use anyhow::Context as _;
use leine_review::{DEFAULT_IDLE, Page};

use super::Context;
use super::review_desk::LedgerDesk;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Review {
    /// On 127.0.0.1; by default a free one
    #[arg(long)]
    port: Option<u16>,
    /// Print the address, and start no browser
    #[arg(long)]
    no_open: bool,
}

impl Review {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let approvers = context.ledger().await?.approvers().await?;
        anyhow::ensure!(
            !approvers.is_empty(),
            "no passphrase is set; run `leine passphrase` first"
        );
        let page = Page::bind(self.port.unwrap_or(0)).await;
        let page = page.context("cannot listen on 127.0.0.1; try another `--port`")?;
        say(format!("Review at {} until you press Ctrl-C.", page.url()));
        if !self.no_open && std::io::stdout().is_terminal() {
            open_browser(&page.url());
        }
        let desk =
            LedgerDesk(Context { file: context.file.clone(), approver: context.approver.clone() });
        // A commit that is under way finishes first.
        let stop = async { drop(tokio::signal::ctrl_c().await) };
        Ok(page.serve(desk, DEFAULT_IDLE, stop).await?)
    }
}

/// Where there is no browser, the printed address has to do.
fn open_browser(url: &str) {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut command = tokio::process::Command::new(opener);
    // In a group of its own, the browser outlives Ctrl-C.
    command
        .arg(url)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    if let Err(error) = command.spawn() {
        tracing::debug!("cannot run {opener}: {error}");
    }
}
