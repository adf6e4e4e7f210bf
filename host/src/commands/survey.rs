//! What `init` learns of a database: its tables, what is private in them, and which cannot be granted.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use leine_db::{Database, Survey};
use leine_ledger::{Call, Ending};
use leine_policy::config::{Connection, DatabaseUrl, Limits, Login};
use leine_policy::rights::{Access, Controls, Version};
use leine_policy::sql::{Catalog, Reach, Relation};
use leine_policy::{Error, Result};
use leine_setup::init::{Table, Verdict};

use super::{progress, sampling};
use crate::host::Host;

const SAMPLE_BYTES: usize = 4 << 20;

pub struct Surveyed {
    pub catalog: Catalog,
    /// Those that the login can read, with their samples.
    pub tables: Vec<Table>,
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

/// It logs in with what was typed and nothing else.
pub async fn survey(
    host: &Host,
    name: &str,
    database: &DatabaseUrl,
    password: Option<String>,
) -> Result<Surveyed> {
    let connection = Connection {
        name: name.into(),
        database: Some(database.clone()),
        read: vec!["*".into()],
        limits: Limits { rows: sampling::ROWS, bytes: SAMPLE_BYTES, ..Limits::default() },
        ..Connection::default()
    };
    let controls = Controls { paused: host.local.controls().await?.paused, ..Controls::default() };
    unwritten(&connection, &controls, async |access| {
        let call = Call {
            client: "leine",
            connection: name,
            scope: &connection.scope(),
            tool: "init",
            arguments: "{}",
            operation: "read the catalog, the login's privileges and some rows of each table",
            ..Call::default()
        };
        host.local.record(&call, Ending::of(&Ok(()), Duration::ZERO)).await?;
        let backend = Database::new(Login { database: database.clone(), secret: None }, password);
        let looking = format!("Looking at {}", database.target());
        let Survey { catalog, privileges } =
            progress::showing(&looking, backend.survey(access)).await?;
        // Partitions follow their parent, so they need no entry.
        let listed = catalog.all().filter(|it| !it.system && !it.is_partition);
        let mut readable: Vec<_> =
            listed.filter(|it| privileges.as_ref().is_none_or(|held| held.can_read(it))).collect();
        readable.sort_by_key(|it| (!it.in_default_schema, &it.schema, &it.name));
        let tables = sampling::sampled(&backend, access, &catalog, &readable).await;
        Ok(Surveyed { catalog, tables })
    })
    .await
}

impl Surveyed {
    pub fn relation(&self, table: &Table) -> Option<&Relation> {
        self.catalog
            .find(Some(table.schema.as_ref().unwrap_or(&self.catalog.default_schema)), &table.name)
    }

    /// Whether the verdict is on a column that takes its values from others, and so their protection.
    pub fn follows_others(&self, verdict: &Verdict) -> bool {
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
