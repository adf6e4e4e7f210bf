//! What `init` learns of a database: its tables, what is private in them, and which cannot be granted.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use leine_db::{Database, Survey};
use leine_ledger::{Call, Ending};
use leine_policy::config::{Connection, DatabaseUrl, Limits, Login};
use leine_policy::rights::{Access, Controls, Version};
use leine_policy::sql::{Baseline, Catalog, Reach, Relation};
use leine_policy::{Error, Result};
use leine_setup::init::{Table, Verdict, judge};

use super::progress;
use super::sampling::{self, Sampler};
use crate::host::Host;

const SAMPLE_BYTES: usize = 4 << 20;

pub struct Surveyed {
    pub catalog: Catalog,
    /// Those that the login can read, with their samples.
    pub tables: Vec<Table>,
    /// The columns as they are now.
    columns: Baseline,
}

/// Runs `work` under a connection that no file has, and so nobody must accept.
async fn unwritten<T>(
    connection: &Connection,
    controls: &Controls,
    work: impl AsyncFnOnce(&Access) -> Result<T>,
) -> Result<T> {
    let version = Version {
        path: String::new(),
        outer_digest: String::new(),
        connection_digest: String::new(),
    };
    work(&Access::open(connection, &version, None, controls, Timestamp::now())?).await
}

/// `connection` with every table open and nothing masked.
fn unmasked(connection: &Connection) -> Connection {
    // On MySQL, these bring other databases into view.
    let entries = connection.read.iter().chain(&connection.ask).cloned();
    Connection {
        name: connection.name.clone(),
        database: connection.database.clone(),
        read: entries.chain(["*".into()]).collect(),
        limits: Limits { rows: sampling::MOST_ROWS, bytes: SAMPLE_BYTES, ..Limits::default() },
        ..Connection::default()
    }
}

/// `relations` of a connection that is open, with their samples.
pub async fn sample(
    database: &Database,
    access: &Access<'_>,
    survey: &Survey,
    relations: &[&Relation],
) -> Result<Vec<Table>> {
    let work =
        async |access: &Access| Ok(Sampler { database, access, survey }.sample(relations).await);
    unwritten(&unmasked(access.connection()), &Controls::default(), work).await
}

/// It logs in with `password` and nothing else.
pub async fn survey(
    host: &Host,
    connection: &Connection,
    database: &DatabaseUrl,
    password: Option<String>,
) -> Result<Surveyed> {
    let connection = Connection { database: Some(database.clone()), ..unmasked(connection) };
    let controls = Controls { paused: host.local.controls().await?.paused, ..Controls::default() };
    unwritten(&connection, &controls, async |access| {
        let call = Call {
            client: "leine",
            connection: &connection.name,
            scope: &connection.scope(),
            tool: "init",
            arguments: "{}",
            operation: "read the catalog, the login's privileges and some rows of each table",
            ..Call::default()
        };
        host.local.record(&call, Ending::of(&Ok(()), Duration::ZERO)).await?;
        let backend = Database::new(Login { database: database.clone(), secret: None }, password);
        let looking = format!("Looking at {}", database.target());
        let mut survey = progress::showing(&looking, backend.survey(access)).await?;
        // Partitions follow their parent, so they need no entry.
        let listed = survey.catalog.all().filter(|it| !it.system && !it.is_partition);
        let mut readable: Vec<_> = listed
            .filter(|it| survey.privileges.as_ref().is_none_or(|held| held.can_read(it)))
            .collect();
        readable.sort_by_key(|it| (!it.in_default_schema, &it.schema, &it.name));
        let tables = sample(&backend, access, &survey, &readable).await?;
        survey.catalog.baseline = host.local.baseline(&connection.scope()).await?.into();
        Ok(Surveyed { catalog: survey.catalog, tables, columns: survey.columns })
    })
    .await
}

impl Surveyed {
    pub fn relation(&self, table: &Table) -> Option<&Relation> {
        self.catalog
            .find(Some(table.schema.as_ref().unwrap_or(&self.catalog.default_schema)), &table.name)
    }

    pub fn verdicts(&self) -> Vec<Verdict<'_>> {
        let mut verdicts = judge(&self.tables);
        verdicts.retain(|verdict| !self.follows_others(verdict));
        verdicts
    }

    /// What to remember once `verdicts` are in the file.
    pub fn baseline(&self, verdicts: &[Verdict]) -> Baseline {
        let mut baseline = self.columns.clone();
        baseline.written = verdicts.iter().map(Verdict::entry).collect();
        baseline
    }

    /// The columns that are protected for being new, although their values look harmless.
    pub fn harmless_newcomers(&self, verdicts: &[Verdict]) -> Vec<(&Table, &str)> {
        let mut found = Vec::new();
        for (table, relation) in
            self.tables.iter().filter_map(|table| Some((table, self.relation(table)?)))
        {
            let new = relation
                .columns
                .iter()
                .filter(|it| self.catalog.baseline.protection(relation, it).is_some());
            let is_judged = |column: &str| {
                verdicts.iter().any(|it| std::ptr::eq(it.table, table) && it.column == column)
            };
            let harmless = new.filter(|it| table.has_values_in(&it.name) && !is_judged(&it.name));
            found.extend(harmless.map(|column| (table, &*column.name)));
        }
        found
    }

    /// Whether the verdict is on a column that takes its values from others, and so their protection.
    fn follows_others(&self, verdict: &Verdict) -> bool {
        let is_known = |part: &Relation| self.tables.iter().any(|it| it.name == part.name);
        let view = self.relation(verdict.table).filter(|it| it.is_view() && !it.depends.is_empty());
        view.is_some_and(|view| {
            view.depends.iter().all(|it| self.catalog.get(it).is_some_and(is_known))
        })
    }

    /// By label, the tables of which `connection` would refuse every query, and why.
    pub async fn refused(&self, connection: &Connection) -> Result<BTreeMap<String, String>> {
        unwritten(connection, &Controls::default(), async |access| {
            let why = |table: &Table| {
                let relation = self.relation(table)?;
                let reach = Reach::new(&self.catalog, access, vec![relation]);
                let reason = match reach.and_then(|reach| reach.require_usable()).err()? {
                    Error::Refused(refusal) => refusal.message,
                    Error::Failed(message) => message,
                };
                let start = reason.split(", so ").next().unwrap_or_default();
                Some((table.label(), start.replacen(&format!("`{}`", table.label()), "it", 1)))
            };
            Ok(self.tables.iter().filter_map(why).collect())
        })
        .await
    }
}
