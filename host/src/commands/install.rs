//! `leine install`.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use leine_policy::text::visible_line;
use leine_setup::install::{self, Client, Installed, Server};

use super::Context;
use crate::terminal::{Style, ask, say, styled};

#[derive(clap::Args)]
pub struct Install {
    #[arg(value_parser = PossibleValuesParser::new(Client::ALL.map(Client::name)).try_map(|name| name.parse::<Client>()))]
    client: Client,
    /// What the client calls the server
    #[arg(long, default_value = "leine")]
    name: String,
    /// Serve with the rights of `[agents.NAME]`
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// For claude-code: add the permission rules without asking
    #[arg(long)]
    rules: bool,
}

impl Install {
    pub fn run(self, context: &Context) -> anyhow::Result<()> {
        let has_rules = self.client == Client::ClaudeCode;
        anyhow::ensure!(has_rules || !self.rules, "`--rules` is for `claude-code` only");
        let guard = context.file.current()?;
        let chosen = |variable| std::env::var_os(variable).filter(|path| !path.is_empty());
        let codex_home = chosen("CODEX_HOME").map(PathBuf::from);
        // A link stays one, so that the server follows it. `..` could lead elsewhere behind one.
        let is_direct =
            !context.file.named.components().any(|it| it == std::path::Component::ParentDir);
        let server = Server {
            name: &self.name,
            binary: &std::env::current_exe()?,
            guard: if is_direct { &context.file.named } else { &context.file.path },
            config: &guard.config,
            agent: self.agent.as_deref(),
            project: &std::env::current_dir()?,
            user_home: &guard.host.user_home,
            leine_home: chosen("LEINE_HOME").map(|_| guard.host.home.as_path()),
            codex_home: codex_home.as_deref(),
        };
        let installed = install::install(self.client, &server)?;
        report(&installed, &format!("the server `{}`", self.name));
        for variable in &installed.dropped_variables {
            let warning = format!(
                "{} does not pass on the variable {}; keep that secret in a `file` or behind a `command`.",
                self.client.name(),
                visible_line(variable)
            );
            say(styled(Style::Yellow, &warning));
        }
        if has_rules && (self.rules || offer_rules(&server)?) {
            report(&install::add_permission_rules(&server)?, "the permission rules");
        }
        say(format!("Restart {} to use it.", self.client.name()));
        Ok(())
    }
}

fn report(installed: &Installed, what: &str) {
    let verb = if installed.changed { "now has" } else { "already has" };
    say(visible_line(&format!("{} {verb} {what}.", installed.file.display())));
}

fn offer_rules(server: &Server<'_>) -> anyhow::Result<bool> {
    say("\nThese rules would keep Claude Code's own tools off guard.toml, secrets and state:");
    for rule in install::permission_rules(server) {
        say(format!("  deny {}", visible_line(&rule)));
    }
    if !std::io::stdin().is_terminal() {
        say("To add them, run this again with `--rules`.");
        return Ok(false);
    }
    Ok(matches!(ask("Add them? [y/N] ")?.trim().to_lowercase().as_str(), "y" | "yes"))
}
