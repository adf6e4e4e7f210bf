//! `leine init`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use leine_db::{Database, Survey};
use leine_ledger::{Call, Ending};
use leine_policy::config::{Connection, DatabaseUrl, Dialect, Login, Place};
use leine_policy::rights::{Access, Controls, Version};
use leine_policy::text::visible_line;
use leine_setup::file;
use leine_setup::init::{self, Column, Draft, Table};

use super::{Context, accept, passphrase, progress};
use crate::host::Host;
use crate::terminal::{ask_hidden, say};

#[derive(clap::Args)]
pub struct Init {
    /// postgres://user@host/name, mysql://user@host/name or sqlite:PATH
    url: String,
}

impl Init {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (host, path) = (&context.file.host, &context.file.path);
        ensure!(
            path.symlink_metadata().is_err(),
            "`{}` exists already; add the connection by hand, or name a new file with `--config`",
            path.display()
        );
        let folder = path.parent().unwrap_or(path);
        let (url, mut password) = init::split_password(&self.url);
        let here = Place {
            folder: std::env::current_dir()?,
            user_home: host.user_home.clone(),
            zone: TimeZone::system(),
        };
        let url = if Path::new(&url).is_file() { format!("sqlite:{url}") } else { url };
        let database = DatabaseUrl::parse(&url, &here).map_err(anyhow::Error::msg)?;
        let url = seen_from(folder, url, &database, &here)?;
        let name = init::connection_name(&database.name);

        let has_person = std::io::stdin().is_terminal();
        let mut surveyed = survey(host, &name, &database, password.clone()).await;
        let wants_password = |error: &leine_policy::Error| {
            database.dialect != Dialect::Sqlite && error.to_string().contains("password")
        };
        if has_person && password.is_none() && surveyed.as_ref().is_err_and(wants_password) {
            password =
                Some(ask_hidden(&format!("Password of {}: ", visible_line(&database.user)))?);
            surveyed = survey(host, &name, &database, password.clone()).await;
        }
        let tables = readable_tables(&surveyed?);
        ensure!(
            !tables.is_empty(),
            "{} has no table that this login can read; check the url and the login's privileges",
            database.target()
        );

        let secret = password.map(|it| keep_password(host, folder, &name, &it)).transpose()?;
        let today = here.zone.to_datetime(Timestamp::now()).date();
        let draft = Draft {
            name: &name,
            url: &url,
            secret_file: secret.as_deref(),
            tables: &tables,
            today,
        };
        let text = init::guard_toml(&draft);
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

/// It logs in with what was typed and nothing else, so there is nothing to accept first.
async fn survey(
    host: &Host,
    name: &str,
    database: &DatabaseUrl,
    password: Option<String>,
) -> leine_policy::Result<Survey> {
    let connection =
        Connection { name: name.into(), database: Some(database.clone()), ..Connection::default() };
    let controls = Controls { paused: host.local.controls().await?.paused, ..Controls::default() };
    let unwritten = Version {
        path: String::new(),
        outer_digest: String::new(),
        connection_digest: String::new(),
    };
    let access = Access::open(&connection, &unwritten, None, &controls, Timestamp::now())?;
    let call = Call {
        client: "leine",
        connection: name,
        scope: &connection.scope(),
        tool: "init",
        arguments: "{}",
        operation: "read the catalog and the login's privileges",
        ..Call::default()
    };
    host.local.record(&call, Ending::of(&Ok(()), Duration::ZERO)).await?;
    let backend = Database::new(Login { database: database.clone(), secret: None }, password);
    progress::showing(&format!("Looking at {}", database.target()), backend.survey(&access)).await
}

/// Partitions follow their parent, so they need no entry.
fn readable_tables(Survey { catalog, privileges }: &Survey) -> Vec<Table> {
    let listed = catalog.all().filter(|it| !it.system && !it.is_partition);
    let readable = listed.filter(|it| privileges.as_ref().is_none_or(|held| held.can_read(it)));
    let mut tables: Vec<_> = readable
        .map(|relation| Table {
            schema: (!relation.in_default_schema).then(|| relation.schema.clone()),
            name: relation.name.clone(),
            columns: Vec::from_iter(relation.columns.iter().map(|column| Column {
                name: column.name.clone(),
                data_type: column.type_name.clone(),
            })),
        })
        .collect();
    tables.sort_by(|a, b| (&a.schema, &a.name).cmp(&(&b.schema, &b.name)));
    tables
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
    say(visible_line(&format!("  mask      {}", list(&connection.mask))));
    say(format!("  propose   nothing\n  expires   {}", connection.expires));
    if let Some(file) = draft.secret_file {
        say(visible_line(&format!("  password  in {file}, which only you can read")));
    }
    say("Masks are picked by name and type alone, so look them over.\n");
    if let Some(sql) = init::role_sql(database, "leine_reader", draft.tables) {
        say(format!("For a login that can do no more than read these tables, run:\n\n{sql}"));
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
