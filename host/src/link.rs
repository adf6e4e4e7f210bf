//! A connection of guard.toml, with its plugin and, once they are needed, its backends.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use leine_db::Database;
use leine_ledger::Ledger;
use leine_policy::config::{BUILT_IN_PLUGINS, Connection, Dialect, Login, Secret};
use leine_policy::http::Service;
use leine_policy::rights::{Access, Controls, Version};
use leine_policy::{Error, Result, Rule};
use leine_sandbox::Plugin;
use tokio::sync::Mutex;

use crate::allowance::RecentScans;
use crate::desk::Turns;
use crate::guard::Guard;
use crate::memory::KnownColumns;
use crate::redaction::ProtectedNames;
use crate::secrets;

pub struct Link {
    pub connection: Connection,
    pub scope: String,
    pub agent: Option<String>,
    pub version: Version,
    /// A fault here closes only this connection.
    pub plugin: Result<Arc<Plugin>>,
    pub protected_names: ProtectedNames,
    pub turns: Turns,
    pub recent_scans: RecentScans,
    folder: PathBuf,
    /// The home's own, whichever holds the audit log.
    local: Ledger,
    reader: Backend<Database>,
    writer: Backend<Database>,
    http: Backend<leine_http::Client>,
}

/// A backend and the secret that it was made with.
type Backend<T> = Mutex<Option<(Option<String>, Arc<T>)>>;

impl Link {
    pub fn new(guard: &Guard, connection: Connection, agent: Option<&str>) -> Self {
        let whole = guard.config.connections.get(&connection.name).unwrap_or(&connection);
        let version = Version {
            path: guard.path.clone(),
            outer_digest: guard.config.outer_digest(),
            connection_digest: whole.digest(),
        };
        Self {
            plugin: load_plugin(guard, &connection),
            scope: connection.scope(),
            agent: agent.map(str::to_owned),
            folder: guard.place.folder.clone(),
            local: guard.host.local.clone(),
            version,
            connection,
            protected_names: ProtectedNames::default(),
            turns: Turns::default(),
            recent_scans: RecentScans::default(),
            reader: Backend::default(),
            writer: Backend::default(),
            http: Backend::default(),
        }
    }

    pub fn open(&self, controls: &Controls, now: Timestamp) -> Result<Access<'_>> {
        Access::open(&self.connection, &self.version, self.agent.as_deref(), controls, now)
    }

    /// Like [`Self::open`], and also refuses what would fail every call for its plugin or settings.
    pub fn require_usable(&self, controls: &Controls) -> Result<Access<'_>> {
        let access = self.open(controls, Timestamp::now())?;
        self.plugin.clone()?;
        if self.connection.database.is_none() {
            self.service()?.check_connection(&self.connection)?;
        }
        Ok(access)
    }

    pub fn dialect(&self) -> Result<Dialect> {
        self.connection
            .database
            .as_ref()
            .map(|url| url.dialect)
            .ok_or_else(|| self.is_no("database"))
    }

    pub fn service(&self) -> Result<&Service> {
        let plugin = self.plugin.as_ref().map_err(Error::clone)?;
        plugin
            .manifest()
            .http
            .as_ref()
            .filter(|_| self.connection.database.is_none())
            .ok_or_else(|| self.is_no("HTTP service"))
    }

    fn is_no(&self, kind: &str) -> Error {
        Rule::NotGranted.refuse(
            format!("connection `{}` is no {kind}", self.connection.name),
            "use a connection that is one",
        )
    }

    // Each backend asks for an `Access`, so that nothing unaccepted resolves a secret.

    pub async fn reader(&self, _: &Access<'_>) -> Result<Arc<Database>> {
        self.database(&self.reader, self.connection.read_login()).await
    }

    pub async fn writer(&self, _: &Access<'_>) -> Result<Arc<Database>> {
        self.database(&self.writer, self.connection.write_login()).await
    }

    pub async fn http(&self, _: &Access<'_>) -> Result<Arc<leine_http::Client>> {
        let make =
            |secret: Option<String>| leine_http::Client::new(&self.connection, secret.as_deref());
        self.backend(&self.http, self.connection.secret.as_ref(), make).await
    }

    /// After a login was turned down: the next call runs the secret's command again.
    pub fn forget_secrets(&self) {
        for database in [&self.reader, &self.writer] {
            database.try_lock().into_iter().for_each(|mut kept| *kept = None);
        }
        self.http.try_lock().into_iter().for_each(|mut kept| *kept = None);
    }

    async fn database(
        &self,
        slot: &Backend<Database>,
        login: Option<Login>,
    ) -> Result<Arc<Database>> {
        let login = login.ok_or_else(|| self.is_no("database"))?;
        self.backend(slot, login.secret.as_ref(), |password| {
            let is_reader = self.connection.read_login().as_ref() == Some(&login);
            let memory = KnownColumns::new(self.local.clone(), self.scope.clone(), is_reader);
            Ok(Database::new(login.clone(), password).with_memory(Box::new(memory)))
        })
        .await
    }

    async fn backend<T>(
        &self,
        slot: &Backend<T>,
        secret: Option<&Secret>,
        make: impl FnOnce(Option<String>) -> Result<T>,
    ) -> Result<Arc<T>> {
        let mut kept = slot.lock().await;
        // A file is read for each call, so that a rotated secret applies at once.
        if let Some((_, backend)) =
            kept.as_ref().filter(|_| !matches!(secret, Some(Secret::File(_))))
        {
            return Ok(backend.clone());
        }
        let value = secrets::resolve(secret, &self.folder).await?;
        match &*kept {
            Some((known, backend)) if *known == value => Ok(backend.clone()),
            _ => Ok(kept.insert((value.clone(), Arc::new(make(value)?))).1.clone()),
        }
    }
}

fn load_plugin(guard: &Guard, connection: &Connection) -> Result<Arc<Plugin>> {
    let name = &connection.plugin;
    match &connection.plugin_sha256 {
        Some(pin) => guard.host.sandbox.dropped(&guard.plugins_folder(), name, pin),
        None if BUILT_IN_PLUGINS.contains(&name.as_str()) => guard.host.sandbox.built_in(name),
        None => Err(Rule::Plugin.refuse(
            format!("plugin `{name}` is neither built in nor pinned in guard.toml"),
            format!(
                "use one of {}, or admit a file with `leine plugin add FILE`",
                BUILT_IN_PLUGINS.join(", ")
            ),
        )),
    }
}
