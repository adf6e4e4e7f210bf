//! The command line.

mod accept;
mod audit;
mod check;
mod completions;
mod demo;
mod grants;
mod init;
mod install;
mod ledger;
mod passphrase;
mod plugin;
mod preview;
mod progress;
mod proposals;
mod review;
mod review_desk;
mod rights;
mod sampling;
mod serve;
mod stand_in;
mod survey;
mod token;
mod update;

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Parser, Subcommand};
use leine_ledger::{Approver, Ledger};

use crate::guard::GuardFile;
use crate::host::Host;
use crate::terminal;

const FIRST_STEPS: &str = "First steps:
  leine demo
  leine init postgres://reader@localhost/shop
  leine install claude-code
  leine check";

/// An MCP server through which an agent reads within limits and writes nothing without a person.
#[derive(Parser)]
#[command(name = "leine", version, after_help = FIRST_STEPS)]
pub struct Cli {
    /// The record of rights
    #[arg(long, global = true, value_name = "PATH", default_value = "guard.toml")]
    config: PathBuf,
    /// Who you are, where several people have a passphrase
    #[arg(long = "as", global = true, value_name = "APPROVER")]
    approver: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve MCP over standard input and output, or over HTTP
    Serve(serve::Serve),
    /// Show reads, refusals and an approval on a sample shop that is thrown away afterwards
    Demo,
    /// Write a guard.toml for a database, and set up the passphrase
    #[command(
        after_help = "Examples:\n  leine init postgres://reader@localhost/shop\n  leine init sqlite:shop.db"
    )]
    Init(init::Init),
    /// Add the server to a client's configuration
    #[command(
        after_help = "Examples:\n  leine install claude-code\n  leine install codex --name shop"
    )]
    Install(install::Install),
    /// Test every connection, and compare what its credentials can do with what guard.toml needs
    #[command(after_help = "Examples:\n  leine check\n  leine check --offline --json")]
    Check(check::Check),
    /// Say who has which tools, rights and limits, why, and until when
    #[command(
        after_help = "Examples:\n  leine rights\n  leine rights --markdown --diff <(git show main:guard.toml)"
    )]
    Rights(rights::Rights),
    /// Set or change the passphrase that approves
    #[command(after_help = "Examples:\n  leine passphrase\n  leine passphrase --as ops")]
    Passphrase(passphrase::Passphrase),
    /// Show what changed in guard.toml, and put it into force
    Accept,
    /// List the proposals that wait for a decision, or page through the rows of one
    #[command(after_help = "Examples:\n  leine proposals\n  leine proposals 7kq2m9xw --page 2")]
    Proposals(proposals::List),
    /// Show what a proposal would do now, and commit it
    #[command(after_help = "Example:\n  leine approve 7kq2m9xw --reveal")]
    Approve(proposals::Approve),
    /// Turn a proposal down
    #[command(after_help = "Example:\n  leine reject 7kq2m9xw --reason \"Wrong customer\"")]
    Reject(proposals::Reject),
    /// Decide on a local page
    #[command(after_help = "Example:\n  leine review --port 7878 --no-open")]
    Review(review::Review),
    /// Open a table or capability in `ask` for a while
    #[command(
        after_help = "Examples:\n  leine grant shop hr.salaries --for 1h\n  leine grant shop hr.salaries --until 18:00"
    )]
    Grant(grants::Grant),
    /// End grants early
    Revoke(grants::Revoke),
    /// Stop every call and commit until `resume`
    Pause,
    /// End a pause
    Resume,
    /// Search the audit log, or check it with `audit verify`
    #[command(
        after_help = "Examples:\n  leine audit --since 2h --outcome refused\n  leine audit verify"
    )]
    Audit(audit::Audit),
    /// Turn a value that you type into its token, to paste into the chat
    #[command(after_help = "Example:\n  leine stand-in shop customers.email")]
    StandIn(stand_in::StandIn),
    /// Write, build and admit connectors
    #[command(
        subcommand,
        after_help = "Examples:\n  leine plugin new tickets\n  leine plugin add tickets/tickets.wasm"
    )]
    Plugin(plugin::Plugin),
    /// Create, list and revoke the tokens with which agents call over HTTP
    #[command(subcommand)]
    Token(token::Token),
    /// Move the ledger into PostgreSQL, where hosts share it
    #[command(subcommand)]
    Ledger(ledger::Ledger),
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  leine completions fish > ~/.config/fish/completions/leine.fish"
    )]
    Completions { shell: clap_complete::Shell },
}

/// What every command starts from.
pub struct Context {
    pub file: Arc<GuardFile>,
    pub approver: Option<String>,
}

impl Context {
    /// The ledger that guard.toml names. Where there is no such file, the embedded one.
    pub async fn ledger(&self) -> anyhow::Result<Ledger> {
        if !self.file.path.exists() {
            return Ok(self.file.host.local.clone());
        }
        Ok(self.file.current()?.ledger().await?)
    }

    pub async fn confirm(&self, ledger: &Ledger) -> anyhow::Result<Approver> {
        terminal::confirm(ledger, self.approver.as_deref()).await
    }
}

impl Cli {
    pub async fn run(self) -> anyhow::Result<()> {
        let file = Arc::new(GuardFile::new(Host::from_environment()?, &self.config));
        let context = &Context { file, approver: self.approver };
        match self.command {
            Command::Serve(command) => command.run(context).await,
            Command::Passphrase(command) => command.run(context).await,
            Command::Token(command) => command.run(context).await,
            Command::Ledger(command) => command.run(context).await,
            Command::Demo => demo::run().await,
            Command::Init(command) => command.run(context).await,
            Command::Install(command) => command.run(context),
            Command::Check(command) => command.run(context).await,
            Command::Rights(command) => command.run(context).await,
            Command::Review(command) => command.run(context).await,
            Command::Completions { shell } => completions::run(shell),
            Command::Accept => accept::run(context).await,
            Command::Proposals(command) => command.run(context).await,
            Command::Approve(command) => command.run(context).await,
            Command::Reject(command) => command.run(context).await,
            Command::Grant(command) => command.run(context).await,
            Command::Revoke(command) => command.run(context).await,
            Command::Pause => grants::pause(context).await,
            Command::Resume => grants::resume(context).await,
            Command::Audit(command) => command.run(context).await,
            Command::Plugin(command) => command.run(context).await,
            Command::StandIn(command) => command.run(context).await,
        }
    }
}
