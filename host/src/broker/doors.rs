//! What a plugin reaches through its imports, bound to one call on one connection.

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use leine_policy::Result;
use leine_policy::proposal::Intent;
use leine_policy::sql::Purpose;
use leine_sandbox::{Doors, Reply};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::{Arguments, arguments};
use crate::desk::{self, Effect};
use crate::entry::Entry;
use crate::redaction::protects_any;
use crate::{allowance, tokens};

pub struct CallDoors {
    pub entry: Entry,
    pub arguments: Arguments,
    /// The rights that the call has used.
    pub used: Mutex<Vec<String>>,
    pub is_first: AtomicBool,
    /// The SQL that the plugin has sent.
    pub sent: Mutex<Vec<String>>,
}

impl CallDoors {
    /// The call's own record covers its first operation, if that is just what the agent asked for.
    fn is_on_record(&self, argument: &str, operation: &str) -> bool {
        let asked = self.arguments.get(argument).and_then(Value::as_str).unwrap_or_default();
        self.is_first.swap(false, Ordering::Relaxed) && asked == operation
    }

    async fn audit(&self, argument: &str, operation: &str) -> Result<()> {
        if self.is_on_record(argument, operation) {
            return Ok(());
        }
        self.entry.audit(if operation.is_empty() { "list the tables" } else { operation }).await
    }

    async fn audit_sql(&self, sql: &str) -> Result<()> {
        self.sent.lock().push(sql.to_owned());
        // Of another plugin's arguments, the first record may have only hashes.
        let is_hashed = self.entry.link.connection.plugin_sha256.is_some()
            && protects_any(&self.entry.link.connection);
        if self.is_on_record("sql", sql) && !is_hashed {
            return Ok(());
        }
        self.entry.audit_sql(sql).await
    }

    async fn read(&self, sql: &str, purpose: Purpose) -> Result<String> {
        self.audit_sql(sql).await?;
        let parsed = self.entry.parse(sql).await?;
        parsed.script.require_read()?;
        let mut answer = allowance::read(&self.entry, &parsed, sql, purpose).await?;
        self.used.lock().append(&mut answer.used);
        tokens::issue(&self.entry, &parsed.stand_ins, answer).await
    }

    /// The host answers this tool itself, so that no plugin needs a door for it.
    pub async fn propose_read(&self) -> Result<String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Wish {
            sql: String,
            reason: String,
        }
        let Wish { sql, reason } = arguments::parse(&self.arguments)?;
        self.audit_sql(&sql).await?;
        self.propose(Effect::Read { sql }, Intent { reason, ..Intent::default() }).await
    }

    pub async fn propose(&self, effect: Effect, intent: Intent) -> Result<String> {
        let (answer, used) = Box::pin(desk::propose(&self.entry, effect, intent)).await?;
        self.used.lock().extend(used);
        Ok(answer)
    }
}

#[async_trait]
impl Doors for CallDoors {
    async fn sql_tables(&self, search: Option<&str>) -> Result<String> {
        self.audit("search", search.unwrap_or_default()).await?;
        let access = self.entry.access()?;
        self.entry.link.reader(&access).await?.tables(&access, search).await
    }

    async fn sql_describe(&self, table: &str) -> Result<String> {
        self.audit("table", table).await?;
        let access = self.entry.access()?;
        let (description, tables) =
            self.entry.link.reader(&access).await?.describe(&access, table).await?;
        self.used.lock().extend(tables);
        Ok(description)
    }

    async fn sql_query(&self, sql: &str) -> Result<String> {
        self.read(sql, Purpose::Answer).await
    }

    async fn sql_explain(&self, sql: &str) -> Result<String> {
        self.read(sql, Purpose::Explain).await
    }

    async fn sql_propose(&self, sql: &str, intent: Intent) -> Result<String> {
        self.audit_sql(sql).await?;
        self.propose(Effect::Change { sql: sql.into() }, intent).await
    }

    async fn sql_propose_export(&self, sql: &str, intent: Intent) -> Result<String> {
        self.audit_sql(sql).await?;
        self.propose(Effect::Export { sql: sql.into() }, intent).await
    }

    async fn http_fetch(&self, route: &str, parameters: &str) -> Result<Box<dyn Reply>> {
        super::http::fetch(self, route, parameters).await
    }

    async fn http_propose(&self, route: &str, parameters: &str, intent: Intent) -> Result<String> {
        super::http::propose(self, route, parameters, intent).await
    }
}
