//! Everything that a login can see and do, for a person who sets a connection up or checks it.

pub mod mysql;
pub mod postgres;

use std::collections::BTreeSet;
use std::time::Duration;

use leine_policy::config::Limits;
use leine_policy::rights::Access;
use leine_policy::sql::{Baseline, Catalog, Name, Names, Relation};
use leine_policy::{Error, Result};

use crate::Database;
use crate::catalog::{Cache, Known, Stamp};

/// Describing thousands of tables takes longer than a call may.
const SURVEY_TIME: Duration = Duration::from_secs(120);

/// What the database itself lets a login do, whatever guard.toml says.
#[derive(Debug, Default)]
pub struct Privileges {
    /// What goes beyond reading and changing rows, as the engine names it.
    pub powers: BTreeSet<String>,
    readable: BTreeSet<Name>,
    writable: BTreeSet<Name>,
}

impl Privileges {
    pub fn can_read(&self, relation: &Relation) -> bool {
        self.readable.contains(&name_of(relation))
    }

    pub fn can_write(&self, relation: &Relation) -> bool {
        self.writable.contains(&name_of(relation))
    }
}

fn name_of(relation: &Relation) -> Name {
    Name { schema: relation.schema.clone(), name: relation.name.clone() }
}

/// It names hidden tables, so it is never for an agent.
pub struct Survey {
    /// Every relation with its columns.
    pub catalog: Catalog,
    /// None where there are no logins.
    pub privileges: Option<Privileges>,
    /// The columns as they are now.
    pub columns: Baseline,
    /// The table and the source of each.
    pub triggers: Vec<(Name, String)>,
}

impl Database {
    /// Reads the catalog, and no row of any table.
    pub async fn survey(&self, access: &Access<'_>) -> Result<Survey> {
        let limits = access.connection().limits;
        let silent = |time| Error::failed(format!("the database did not answer within {time:?}"));
        let patient = Limits { time: SURVEY_TIME, ..limits };
        let lease = tokio::time::timeout(limits.time, self.pool.lease(&patient)).await;
        let mut lease = lease.map_err(|_| silent(limits.time))??;
        let session = &mut *lease.session;
        session.scope(access.connection());
        let survey = async {
            let relations = session.list().await?.into_iter().map(|found| found.name).collect();
            let mut known = Known { catalog: session.empty_catalog(), stamp: Stamp::default() };
            let names = Names { relations, ..Names::default() };
            Cache::default().extend(session, &mut known, names).await?;
            let privileges = session.privileges(&known.catalog).await?;
            let (columns, triggers) =
                (Baseline::new(session.columns().await?), session.triggers().await?);
            Ok(Survey { catalog: known.catalog, privileges, columns, triggers })
        };
        let survey = tokio::time::timeout(SURVEY_TIME, survey).await;
        self.pool.give_back(lease);
        survey.map_err(|_| silent(SURVEY_TIME))?
    }
}
