//! A connection entered for one call or one review: its rights, its ledger and its stand-ins.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use leine_db::{Job, Witness};
use leine_ledger::{Call, Ending, Ledger, StandIn};
use leine_policy::http::Tokens;
use leine_policy::rights::{Access, Controls};
use leine_policy::sql::{Catalog, ColumnPattern, Issued, Script, StandIns};
use leine_policy::stand_in::find_tokens;
use leine_policy::{Error, Result, Rule};
use sha2::Sha256;

use crate::guard::Guard;
use crate::link::Link;
use crate::redaction::{Moment, Redactor, protects_any};

pub struct Entry {
    pub guard: Arc<Guard>,
    pub link: Arc<Link>,
    pub ledger: Ledger,
    /// As they were when the call was admitted.
    pub controls: Controls,
    /// The MCP client, or the command that a person ran.
    pub client: String,
    pub tool: String,
    pub is_for_person: bool,

    /// Whether a statement has got as far as a database's catalog.
    pub has_reached_database: AtomicBool,
}

/// A script with everything that a [`Job`] borrows.
pub struct Parsed<'a> {
    entry: &'a Entry,
    pub access: Access<'a>,
    pub script: Script<'a>,
    pub stand_ins: StandIns,
}

impl Parsed<'_> {
    pub fn job(&self) -> Job<'_> {
        Job {
            access: &self.access,
            script: &self.script,
            stand_ins: &self.stand_ins,
            witness: self.entry,
            is_repeat: self.entry.is_for_person,
        }
    }
}

impl Entry {
    /// For a person's command, which no rate limit applies to.
    pub async fn for_person(guard: Arc<Guard>, link: Arc<Link>, command: &str) -> Result<Self> {
        let ledger = guard.ledger().await?;
        let controls = ledger.controls().await?;
        Ok(Self {
            guard,
            link,
            ledger,
            controls,
            client: "leine".into(),
            tool: command.into(),
            is_for_person: true,

            has_reached_database: false.into(),
        })
    }

    pub fn access(&self) -> Result<Access<'_>> {
        self.link.open(&self.controls, Timestamp::now())
    }

    /// Puts an operation on record, before it acts, if the call's own record does not spell it out.
    pub async fn audit(&self, operation: &str) -> Result<()> {
        let call = Call { operation, ..call(&self.link, &self.client, &self.tool, "{}") };
        self.ledger.record(&call, Ending::of(&Ok(()), Duration::ZERO)).await
    }

    /// Like [`Self::audit`], and records how `work` then ended.
    pub async fn audited<T>(
        &self,
        operation: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let call = Call { operation, ..call(&self.link, &self.client, &self.tool, "{}") };
        let (id, started) = (self.ledger.begin(&call).await?, Instant::now());
        let result = work.await;
        self.ledger.finish(id, Ending::of(&result, started.elapsed())).await?;
        result
    }

    /// Like [`Self::audit`], without the values that the SQL may compare with protected columns.
    pub async fn audit_sql(&self, sql: &str) -> Result<()> {
        if !protects_any(&self.link.connection) {
            return self.audit(sql).await;
        }
        let mut redactor =
            Redactor::new(&self.ledger, Some(&self.link), Moment::BeforeCall).await?;
        self.audit(&redactor.sql(sql)).await
    }

    pub async fn parse<'a>(&'a self, sql: &'a str) -> Result<Parsed<'a>> {
        let (access, script) = (self.access()?, Script::parse(sql, self.link.dialect()?)?);
        let stand_ins = if self.link.connection.stand_in.is_empty() {
            StandIns::default()
        } else {
            let issued = self.recall(find_tokens(sql)).await?;
            let usable = issued.into_iter().filter_map(|(token, places)| {
                let columns = places.iter().map(|place| place.column.clone()).collect();
                Some((token, Issued { value: self.resolvable(places)?, columns }))
            });
            StandIns::new(&self.stand_in_key().await?, usable.collect())
        };
        Ok(Parsed { entry: self, access, script, stand_ins })
    }

    pub async fn stand_in_key(&self) -> Result<[u8; 32]> {
        self.ledger.key(&format!("stand-ins of {}", self.link.scope)).await
    }

    async fn recall(&self, tokens: Vec<&str>) -> Result<BTreeMap<String, Vec<StandIn>>> {
        if tokens.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.ledger.recall(&tokens.into_iter().map(str::to_owned).collect::<Vec<_>>()).await
    }

    /// The value, if one of the columns that issued its token is this connection's or in its `resolve`.
    fn resolvable(&self, places: Vec<StandIn>) -> Option<String> {
        let is_listed = |place: &StandIn| {
            self.link.connection.resolve.iter().filter_map(|entry| entry.split_once('.')).any(
                |(source, column)| {
                    self.guard
                        .config
                        .connections
                        .get(source)
                        .is_some_and(|source| source.scope() == place.scope)
                        && ColumnPattern::new(column).covers(ColumnPattern::new(&place.column))
                },
            )
        };
        places
            .into_iter()
            .find(|place| place.scope == self.link.scope || is_listed(place))
            .map(|place| place.value)
    }

    /// The values behind `tokens`, all of which this connection must be allowed to resolve.
    pub async fn resolve(&self, tokens: Vec<&str>) -> Result<Tokens> {
        let mut issued = self.recall(tokens.clone()).await?;
        let mut values = Tokens::new();
        for token in tokens.into_iter().collect::<std::collections::BTreeSet<_>>() {
            let value = self.resolvable(issued.remove(token).unwrap_or_default()).ok_or_else(|| {
                Rule::StandIn.refuse(
                    format!("`{token}` was never issued, or connection `{}` may not resolve its column", self.link.connection.name),
                    format!("have \"CONNECTION.TABLE.COLUMN\" added to `connections.{}.resolve`", self.link.connection.name),
                )
            })?;
            values.insert(token.to_owned(), value);
        }
        Ok(values)
    }

    /// A hash of `text` that nobody without the ledger's key can test a guess against.
    pub async fn keyed(&self, purpose: &str, text: &str) -> Result<String> {
        keyed(&self.ledger.key(purpose).await?, text)
    }
}

#[async_trait]
impl Witness for Entry {
    fn sees(&self, script: &Script, catalog: &Catalog, access: &Access) {
        self.has_reached_database.store(true, Ordering::Relaxed);
        self.link.protected_names.note(script, catalog, access);
    }

    async fn spend(&self, values: &[String]) -> Result<()> {
        self.ledger
            .spend(
                &self.link.scope,
                "lookups_per_hour",
                values,
                self.link.connection.limits.lookups_per_hour,
            )
            .await
    }
}

pub fn keyed(key: &[u8; 32], text: &str) -> Result<String> {
    let hash =
        Hmac::<Sha256>::new_from_slice(key).map_err(Error::failed)?.chain_update(text).finalize();
    Ok(hex::encode(&hash.into_bytes()[..16]))
}

/// The record of a call on `link`.
pub fn call<'a>(link: &'a Link, client: &'a str, tool: &'a str, arguments: &'a str) -> Call<'a> {
    let (agent, connection, scope) = (link.agent.as_deref(), &link.connection.name, &link.scope);
    Call { client, agent, connection, scope, tool, arguments, operation: "", right: "" }
}
