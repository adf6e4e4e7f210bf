//! Compares a database, and what its logins can do, with guard.toml.

use leine_db::{Privileges, Survey};
use leine_policy::Result;
use leine_policy::config::{Connection, Dialect};
use leine_policy::http::Level;
use leine_policy::rights::Access;
use leine_policy::sql::{Catalog, ColumnPattern, Reach, Relation};
use leine_policy::text::nearest;
use leine_setup::init::{Table, Treatment, judge};
use rustix::fs::{Access as FileAccess, access as may};

use super::{Findings, sentence};
use crate::commands::survey::sample;
use crate::entry::Entry;

/// Without it, MySQL hides the triggers that a dry run must know of.
const SEES_TRIGGERS: &str = "TRIGGER on ";

pub async fn check(findings: &mut Findings, entry: &Entry, access: &Access<'_>) -> Result<()> {
    let (link, connection) = (&entry.link, access.connection());
    entry.audit("read the catalog, the reader's privileges and some rows of each table").await?;
    let database = link.reader(access).await?;
    let mut survey = database.survey(access).await?;
    survey.catalog.baseline = entry.ledger.baseline(&link.scope).await?.into();
    let tables = Tables { catalog: &survey.catalog, connection };
    let count = tables.labels(|table| tables.is_read(table)).len();
    findings.add(Level::Ok, format!("{} answers; tables to read: {count}", connection.target()));
    unmatched_tables(findings, &tables);
    let read: Vec<_> = tables.all().filter(|table| tables.is_read(table)).collect();
    let sampled = sample(&database, access, &survey, &read).await?;
    columns(findings, &tables, access, &read, &sampled);
    let filtered = tables.labels(|table| tables.is_read(table) && table.filters_rows);
    let fix =
        "if it should see all, give it a policy: CREATE POLICY … FOR SELECT TO … USING (true)";
    findings.list(
        Level::Warning,
        "row security decides which rows the reader sees in",
        &filtered,
        fix,
    );
    if let Some(held) = &survey.privileges {
        reader(findings, &tables, held);
    }
    if let Some(writer) = &connection.writer {
        entry.audit("read the catalog and the writer's privileges").await?;
        match async { link.writer(access).await?.survey(access).await }.await {
            Ok(Survey { catalog, privileges, .. }) => {
                findings.add(Level::Ok, format!("{} answers the writer", writer.database.target()));
                if let Some(held) = &privileges {
                    powers(findings, "writer", held, |power| power.starts_with(SEES_TRIGGERS));
                    writes(findings, "writer", &Tables { catalog: &catalog, connection }, held);
                }
            }
            Err(error) => findings.add(Level::Error, format!("the writer: {}", sentence(&error))),
        }
    }
    if let Some(file) = connection.write_login().map(|login| login.database)
        && file.dialect == Dialect::Sqlite
    {
        sqlite_file(findings, &file.name, connection);
    }
    Ok(())
}

/// A database's own tables, as a connection's lists name them.
struct Tables<'a> {
    catalog: &'a Catalog,
    connection: &'a Connection,
}

impl Tables<'_> {
    fn all(&self) -> impl Iterator<Item = &Relation> {
        self.catalog.all().filter(|table| !table.system && !table.is_partition)
    }

    fn labels(&self, wanted: impl Fn(&Relation) -> bool) -> Vec<String> {
        self.all().filter(|table| wanted(table)).map(Relation::label).collect()
    }

    fn is_in(&self, list: &[String], table: &Relation) -> bool {
        list.iter().any(|entry| self.catalog.is_named_by(entry, table))
    }

    fn is_read(&self, table: &Relation) -> bool {
        self.is_in(&self.connection.read, table) || self.is_in(&self.connection.ask, table)
    }
}

fn unmatched_tables(findings: &mut Findings, tables: &Tables) {
    let (Tables { catalog, connection }, known) = (tables, tables.labels(|_| true));
    let lists =
        [("read", &connection.read), ("ask", &connection.ask), ("propose", &connection.propose)];
    for (key, entry) in lists.iter().flat_map(|(key, list)| list.iter().map(move |it| (key, it))) {
        if !catalog.all().any(|table| catalog.is_named_by(entry, table)) {
            let meant = nearest(entry, known.iter().map(String::as_str));
            let hint = meant.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
            findings.add(Level::Warning, format!("`{entry}` in `{key}` matches no table{hint}"));
        }
    }
}

fn columns(
    findings: &mut Findings,
    tables: &Tables,
    access: &Access<'_>,
    read: &[&Relation],
    sampled: &[Table],
) {
    let lost = ColumnPattern::unmatched(tables.connection, tables.catalog);
    for entry in &lost {
        findings
            .add(Level::Error, sentence(&ColumnPattern::names_nothing(entry, tables.connection)));
    }
    if !lost.is_empty() {
        return;
    }
    let reach = match Reach::new(tables.catalog, access, read.to_vec()) {
        Ok(reach) => reach,
        Err(error) => return findings.add(Level::Error, sentence(&error)),
    };
    let (verdicts, mut exposed, mut partly) = (judge(sampled), Vec::new(), Vec::new());
    for (table, sample) in read.iter().zip(sampled) {
        if let Err(error) = reach.refuse_if_blocked(table) {
            findings.add(Level::Warning, sentence(&error));
            continue;
        }
        for verdict in verdicts.iter().filter(|it| std::ptr::eq(it.table, sample)) {
            if reach.protected(table).all(|(name, _)| name != verdict.column)
                && !ColumnPattern::is_clear(tables.connection, table, verdict.column)
            {
                let is_whole = [Treatment::Mask, Treatment::Login].contains(&verdict.treatment);
                if is_whole { &mut exposed } else { &mut partly }.push(verdict.entry());
            }
        }
    }
    let fix = "add those that are to `mask`, and the others to `clear`";
    findings.list(Level::Warning, "unmasked columns look sensitive:", &exposed, fix);
    let fix = "add them to `scrub` or `open_keys`, or to `clear`";
    findings.list(
        Level::Warning,
        "free text, JSON or settings may hold private data in",
        &partly,
        fix,
    );
}

fn reader(findings: &mut Findings, tables: &Tables, held: &Privileges) {
    let connection = tables.connection;
    let also_writes = connection.writer.is_none() && !connection.propose.is_empty();
    powers(findings, "reader", held, |power| {
        (also_writes && power.starts_with(SEES_TRIGGERS))
            || (connection.diagnostics && power.starts_with("PROCESS"))
    });
    let missing = tables.labels(|table| tables.is_read(table) && !held.can_read(table));
    findings.list(
        Level::Error,
        "the reader cannot read",
        &missing,
        "grant it SELECT, or narrow `read`",
    );
    let is_needed = |table: &Relation| {
        tables.is_read(table) || (also_writes && tables.is_in(&connection.propose, table))
    };
    let surplus = tables.labels(|table| held.can_read(table) && !is_needed(table));
    findings.list(Level::Warning, "the reader can also read", &surplus, "revoke that");
    if also_writes {
        writes(findings, "reader", tables, held);
    }
    let writable = tables.labels(|table| held.can_write(table));
    let fix = if also_writes {
        "give proposals a `writer` of their own"
    } else {
        "use a login that can only read"
    };
    findings.list(Level::Warning, "the reader can write to", &writable, fix);
}

fn powers(
    findings: &mut Findings,
    login: &str,
    held: &Privileges,
    is_needed: impl Fn(&str) -> bool,
) {
    let surplus = held.powers.iter().filter(|power| !is_needed(power));
    let powers = Vec::from_iter(surplus.cloned());
    findings.list(Level::Warning, &format!("the {login} has"), &powers, "use a login without that");
}

/// For the login that commits.
fn writes(findings: &mut Findings, login: &str, tables: &Tables, held: &Privileges) {
    let sees_triggers = |power: &String| {
        power.ends_with(".*") && (power.starts_with(SEES_TRIGGERS) || power.starts_with("ALL "))
    };
    if tables.catalog.dialect == Dialect::MySql && !held.powers.iter().any(sees_triggers) {
        let message = format!(
            "the {login} cannot see triggers, so proposals are refused; grant it TRIGGER on the whole database"
        );
        findings.add(Level::Error, message);
    }
    let is_wanted = |table: &Relation| tables.is_in(&tables.connection.propose, table);
    let missing =
        tables.labels(|table| is_wanted(table) && !table.is_view() && !held.can_write(table));
    let lead = format!("the {login} cannot write to");
    findings.list(Level::Error, &lead, &missing, "grant that, or narrow `propose`");
    let surplus = tables.labels(|table| held.can_write(table) && !is_wanted(table));
    let lead = format!("beyond `propose`, the {login} can write to");
    findings.list(Level::Warning, &lead, &surplus, "revoke that, unless a trigger needs it");
}

/// SQLite has no logins, so the file's permissions are all that there is.
fn sqlite_file(findings: &mut Findings, file: &str, connection: &Connection) {
    if may(file, FileAccess::WRITE_OK).is_ok() {
        let message = format!(
            "an agent with your shell could open `{file}` and change it without you; deny it that file in the client, or run Leine as another user"
        );
        findings.add(Level::Warning, message);
    } else if !connection.propose.is_empty() {
        findings.add(Level::Error, format!("`{file}` is read-only, so no proposal can commit"));
    }
}
