//! One login to one database, and how its work is run.

use std::sync::Arc;

use async_trait::async_trait;
use leine_policy::config::{Connection, Login};
use leine_policy::refusal::time_limit;
use leine_policy::rights::Access;
use leine_policy::sql::{Baseline, Catalog, ColumnPattern, Names, Reach, Script, StandIns};
use leine_policy::{Error, Result, Rule};

use crate::catalog::{Cache, Known};
use crate::pool::{Lease, Pool};
use crate::session::Session;

/// Keep it between calls: it holds the connections and what it knows of the catalog.
pub struct Database {
    pub(crate) pool: Pool,
    pub(crate) cache: Cache,
    memory: Option<Box<dyn Memory>>,
}

/// Knows which columns the tables had when they were first met.
#[async_trait]
pub trait Memory: Send + Sync {
    /// Empty until one is kept.
    async fn baseline(&self) -> Result<Arc<Baseline>>;

    async fn keep(&self, now: Baseline) -> Result<()>;
}

/// A script, and everything that judging it takes.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub access: &'a Access<'a>,
    pub script: &'a Script<'a>,
    pub stand_ins: &'a StandIns,
    pub witness: &'a dyn Witness,
    /// Whether the script is a proposal's, and has had a dry run before.
    pub is_repeat: bool,
}

/// What the host must learn of a script before it runs.
#[async_trait]
pub trait Witness: Sync {
    /// Told of the catalog by which the script is judged, whatever the verdict.
    fn sees(&self, script: &Script, catalog: &Catalog, access: &Access);

    /// Takes the values that `lookup` columns are matched against from their budget.
    async fn spend(&self, lookups: &[String]) -> Result<()>;
}

/// Work that needs a session and a catalog, and that may be repeated because it changes nothing.
#[async_trait]
pub(crate) trait Task: Sync {
    type Output: Send;

    async fn run(&self, session: &mut dyn Session, known: &mut Known) -> Result<Self::Output>;
}

impl Database {
    /// Connects when first used.
    pub fn new(login: Login, password: Option<String>) -> Self {
        Self { pool: Pool::new(login, password), cache: Cache::default(), memory: None }
    }

    /// Lets it protect the columns that are added later.
    pub fn with_memory(self, memory: Box<dyn Memory>) -> Self {
        Self { memory: Some(memory), ..self }
    }

    async fn known(
        &self,
        session: &mut dyn Session,
        cache: &Cache,
        names: &Names,
        connection: &Connection,
    ) -> Result<Known> {
        let mut known = cache.assemble(session, names.clone(), connection).await?;
        if let Some(memory) = self.memory.as_ref().filter(|_| connection.protects_columns()) {
            if memory.baseline().await?.is_empty() {
                memory.keep(Baseline::new(session.columns().await?)).await?;
            }
            known.catalog.baseline = memory.baseline().await?;
        }
        Ok(known)
    }

    /// Runs `task` within the time limit, again if it met a dead connection or an outdated catalog.
    pub(crate) async fn attempt<T: Task>(
        &self,
        access: &Access<'_>,
        cache: &Cache,
        names: &Names,
        task: &T,
    ) -> Result<(T::Output, Lease)> {
        let connection = access.connection();
        let attempts = async {
            let mut tries_left = 3;
            loop {
                tries_left -= 1;
                let mut lease = self.pool.lease(&connection.limits).await?;
                let session = &mut *lease.session;
                let (error, is_outdated) = match self.known(session, cache, names, connection).await
                {
                    Err(error) => (error, false),
                    Ok(mut known) => match task.run(session, &mut known).await {
                        Ok(output) => return Ok((output, lease)),
                        Err(error) if !session.is_usable() => (error, false),
                        Err(error) => (error, session.is_current(&known.stamp).await != Ok(true)),
                    },
                };
                let had_died = lease.is_reused && !lease.session.is_usable();
                self.pool.give_back(lease);
                if is_outdated {
                    cache.clear();
                }
                if !(is_outdated || had_died)
                    || tries_left == 0
                    || error.rule() == Some(Rule::TimeLimit)
                {
                    return Err(error);
                }
            }
        };
        let limit = connection.limits.time;
        tokio::time::timeout(limit, attempts).await.unwrap_or_else(|_| Err(time_limit(limit)))
    }

    pub(crate) async fn run<T: Task>(
        &self,
        access: &Access<'_>,
        cache: &Cache,
        names: &Names,
        task: T,
    ) -> Result<T::Output> {
        let (output, lease) = self.attempt(access, cache, names, &task).await?;
        self.pool.give_back(lease);
        Ok(output)
    }

    /// Fails unless the database answers and every mask names a column.
    pub async fn ping(&self, access: &Access<'_>) -> Result<()> {
        self.run(access, &Cache::default(), &Names::default(), Ping(access)).await
    }

    /// Whether the transaction behind a commit's marker committed, if the database can tell.
    pub async fn fate(&self, access: &Access<'_>, marker: &str) -> Result<Option<bool>> {
        self.run(access, &Cache::default(), &Names::default(), Fate(marker)).await
    }
}

struct Ping<'a>(&'a Access<'a>);

#[async_trait]
impl Task for Ping<'_> {
    type Output = ();

    async fn run(&self, session: &mut dyn Session, known: &mut Known) -> Result<()> {
        session.is_current(&known.stamp).await?;
        Reach::new(&known.catalog, self.0, Vec::new()).map(drop)
    }
}

struct Fate<'a>(&'a str);

#[async_trait]
impl Task for Fate<'_> {
    type Output = Option<bool>;

    async fn run(&self, session: &mut dyn Session, _: &mut Known) -> Result<Option<bool>> {
        session.fate(self.0).await
    }
}

/// An engine may quote a whole value or row in its error.
const ERROR_BYTES: usize = 600;

/// An engine's error, unless it names a hidden table or may quote a real value.
pub(crate) fn discreet(error: Error, reach: &Reach, stand_ins: &StandIns) -> Error {
    let Error::Failed(message) = &error else { return error };
    let is_hidden = |word: String| {
        reach
            .relations
            .iter()
            .any(|table| table.name.to_lowercase() == word && reach.public_label(table).is_none())
    };
    if stand_ins.shows_in(message) {
        Error::failed(
            "the database rejected the statement; to see why, try it without tokens and stand-in columns",
        )
    } else if leine_policy::text::words(message).any(is_hidden) {
        Error::failed("the database reported an error about a table that is not granted")
    } else if message.len() > ERROR_BYTES {
        Error::failed(format!("{}…", leine_policy::text::prefix(message, ERROR_BYTES)))
    } else {
        error
    }
}

/// A pattern of guard.toml as the lower-case operand of `LIKE`.
pub(crate) fn like_operands(pattern: ColumnPattern) -> [String; 3] {
    [pattern.schema, pattern.table, pattern.column].map(|part| {
        part.to_lowercase()
            .replace('!', "!!")
            .replace('%', "!%")
            .replace('_', "!_")
            .replace('*', "%")
    })
}
