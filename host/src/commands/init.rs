//! `leine init`.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use leine_policy::config::{self, Connection, DatabaseUrl, Dialect, Place};
use leine_policy::text::visible_line;
use leine_setup::file;
use leine_setup::init::{self, Draft, Treatment};

use super::survey::survey;
use super::{Context, accept, passphrase};
use crate::host::Host;
use crate::terminal::{ask, ask_hidden, say};

/// Up to this many lines of SQL are printed, and more go to a file.
const PRINTED_LINES: usize = 30;

#[derive(clap::Args)]
pub struct Init {
    /// postgres://user@host/name, mysql://user@host/name or sqlite:PATH
    #[arg(required_unless_present = "update")]
    url: Option<String>,
    /// Bring the existing file up to date after a migration
    #[arg(long, conflicts_with_all = ["url", "lookup"])]
    update: bool,
    /// Let the agent match e-mail addresses and user names exactly, within a budget
    #[arg(long)]
    lookup: bool,
}

impl Init {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Some(url) = self.url.as_ref().filter(|_| !self.update) else {
            return super::update::run(context).await;
        };
        let (host, path) = (&context.file.host, &context.file.path);
        ensure!(
            path.symlink_metadata().is_err(),
            "`{}` exists already; bring it up to date with `--update`, add the connection by hand, or name a new file with `--config`",
            path.display()
        );
        let folder = path.parent().unwrap_or(path);
        let (url, mut password) = init::split_password(url);
        let here = Place {
            folder: std::env::current_dir()?,
            user_home: host.user_home.clone(),
            zone: TimeZone::system(),
        };
        let url = if Path::new(&url).is_file() { format!("sqlite:{url}") } else { url };
        let database = DatabaseUrl::parse(&url, &here).map_err(anyhow::Error::msg)?;
        let url = seen_from(folder, url, &database, &here)?;
        let name = init::connection_name(&database.name);

        let named = Connection { name: name.clone(), ..Connection::default() };
        let has_person = std::io::stdin().is_terminal();
        let mut surveyed = survey(host, &named, &database, password.clone()).await;
        let wants_password = |error: &leine_policy::Error| {
            database.dialect != Dialect::Sqlite && error.to_string().contains("password")
        };
        if has_person && password.is_none() && surveyed.as_ref().is_err_and(wants_password) {
            password =
                Some(ask_hidden(&format!("Password of {}: ", visible_line(&database.user)))?);
            surveyed = survey(host, &named, &database, password.clone()).await;
        }
        let surveyed = surveyed?;
        let tables = &surveyed.tables;
        ensure!(
            !tables.is_empty(),
            "{} has no table that this login can read; check the url and the login's privileges",
            database.target()
        );

        let secret = password.map(|it| keep_password(host, folder, &name, &it)).transpose()?;
        let today = here.zone.to_datetime(Timestamp::now()).date();
        let verdicts = surveyed.verdicts();
        let clear = surveyed
            .harmless_newcomers(&verdicts)
            .into_iter()
            .map(|(table, column)| table.entry(column));
        let has_logins = verdicts.iter().any(|it| it.treatment == Treatment::Login);
        let question =
            "May the agent find people by their exact e-mail address or user name? [y/N] ";
        let lookup = has_logins
            && (self.lookup
                || (has_person && ask(question)?.trim().to_lowercase().starts_with('y')));
        let (secret_file, left_out) = (secret.as_deref(), &BTreeMap::new());
        let draft = Draft {
            name: &name,
            url: &url,
            secret_file,
            tables,
            verdicts: &verdicts,
            left_out,
            clear: &clear.collect::<Vec<_>>(),
            lookup,
            today,
        };
        let first =
            config::parse(&init::guard_toml(&draft), &Place { folder: folder.into(), ..here })?;
        let draft =
            Draft { left_out: &surveyed.refused(&first.connections[&name]).await?, ..draft };
        let text = init::guard_toml(&draft);
        host.local.meet(&first.connections[&name].scope(), &surveyed.baseline(&verdicts)).await?;
        file::create(path, &text)?;
        describe(context, &draft, &database)?;
        if has_person {
            put_into_force(context, &text).await.context(
                "the file is written but not in force; finish with `leine passphrase` and `leine accept`",
            )?;
        } else if host.local.approvers().await?.is_empty() {
            say("Reads work now. Proposals need `leine passphrase`, then `leine accept`.");
        } else {
            say("It applies after `leine accept`.");
        }
        say("\nNext: `leine install CLIENT`, then `leine check`.");
        Ok(())
    }
}

/// The url as a guard.toml in `folder` must spell it, since relative paths start there.
fn seen_from(
    folder: &Path,
    url: String,
    meant: &DatabaseUrl,
    here: &Place,
) -> anyhow::Result<String> {
    let there = Place { folder: folder.to_owned(), ..here.clone() };
    if DatabaseUrl::parse(&url, &there).as_ref() == Ok(meant) {
        return Ok(url);
    }
    ensure!(
        meant.dialect == Dialect::Sqlite,
        "with `--config` in another folder, the url's files need absolute paths"
    );
    Ok(meant.target())
}

/// Returns the new file as guard.toml spells it.
fn keep_password(
    host: &Host,
    project: &Path,
    name: &str,
    password: &str,
) -> anyhow::Result<String> {
    let home =
        if host.home.starts_with(project) { &host.user_home.join(".leine") } else { &host.home };
    let numbered = (2..).map(|number| format!("{name}-{number}"));
    let mut paths =
        std::iter::once(name.to_owned()).chain(numbered).map(|it| home.join("secrets").join(it));
    let path: PathBuf = paths.find(|path| !path.exists()).unwrap_or_default();
    file::create_private(&path, &format!("{password}\n"))?;
    Ok(match path.strip_prefix(&host.user_home) {
        Ok(rest) if rest.is_relative() => format!("~/{}", rest.display()),
        _ => path.display().to_string(),
    })
}

fn describe(context: &Context, draft: &Draft<'_>, database: &DatabaseUrl) -> anyhow::Result<()> {
    let guard = context.file.current()?;
    let connection = &guard.link(draft.name)?.connection;
    say(format!("Wrote {}.", visible_line(&guard.path)));
    let list = |entries: &[String]| {
        if entries.is_empty() { "nothing".into() } else { super::check::some_of(entries) }
    };
    say(visible_line(&format!("  read      {}", list(&connection.read))));
    if !draft.left_out.is_empty() {
        say(visible_line(&format!(
            "  left out  {}",
            list(&Vec::from_iter(draft.left_out.keys().cloned()))
        )));
    }
    say(visible_line(&format!("  mask      {}", list(&connection.mask))));
    let partly: Vec<_> =
        connection.scrub.iter().chain(connection.open_keys.keys()).cloned().collect();
    say(visible_line(&format!("  in part   {}", list(&partly))));
    say(format!("  propose   nothing\n  expires   {}", connection.expires));
    if let Some(file) = draft.secret_file {
        say(visible_line(&format!("  password  in {file}, which only you can read")));
    }
    say("Masks are picked by names, types and a sample of rows, so look them over.\n");
    let [reader, writer] = [("leine_reader", false), ("leine_writer", true)]
        .map(|(role, writes)| init::role_sql(database, role, draft.tables, writes));
    let Some((reader, writer)) = reader.zip(writer) else { return Ok(()) };
    let file = context.file.path.with_file_name(format!("{}-logins.sql", draft.name));
    if reader.lines().count() <= PRINTED_LINES || file.exists() {
        say(format!("For a login that can do no more than read these tables, run:\n\n{reader}"));
        return Ok(());
    }
    file::create(
        &file,
        &format!("{reader}\n-- For proposals. Keep only the tables in `propose`.\n{writer}"),
    )?;
    say(visible_line(&format!(
        "For logins that can do no more than they need, see {}.",
        file.display()
    )));
    for policy in
        reader.lines().filter(|line| line.starts_with("CREATE POLICY")).take(PRINTED_LINES)
    {
        say(format!("  {policy}"));
    }
    Ok(())
}

/// Whoever sets the first passphrase has just asked for this file, and need not confirm it again.
async fn put_into_force(context: &Context, written: &str) -> anyhow::Result<()> {
    let ledger = &context.file.host.local;
    if !ledger.approvers().await?.is_empty() {
        return accept::run(context).await;
    }
    say(
        "Choose a passphrase. It approves proposals and changes to guard.toml; never give it to an agent.",
    );
    let (name, passphrase) = (context.approver.as_deref(), passphrase::choose()?);
    ledger.set_passphrase(name, &passphrase, None).await?;
    let by = ledger.verify_passphrase(name, &passphrase).await?;
    let guard = context.file.current()?;
    ensure!(guard.text == written, "it was changed meanwhile");
    ledger.accept(&guard.path, guard.acceptance(), &by).await?;
    say(
        "The passphrase is set, and the file is in force. Any other guard.toml now needs `leine accept`.",
    );
    Ok(())
}
