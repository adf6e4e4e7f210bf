//! A guard.toml on disk, read anew for each call.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;
use leine_ledger::Ledger;
use leine_policy::config::{self, Config, Login, Place, Secret};
use leine_policy::rights::Acceptance;
use leine_policy::text::nearest;
use leine_policy::{Error, Result, Rule};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::host::Host;
use crate::link::Link;
use crate::secrets;

pub struct GuardFile {
    pub host: Arc<Host>,
    /// Absolute, and the same however the file was named.
    pub path: PathBuf,
    /// As it was named, perhaps through a link that is later pointed elsewhere.
    pub named: PathBuf,
    last: Mutex<Option<Arc<Guard>>>,
}

/// One version of a guard.toml, and of the plugins that it pins.
pub struct Guard {
    pub host: Arc<Host>,
    pub path: String,
    pub place: Place,
    pub text: String,
    pub config: Config,
    plugin_files: Vec<FileState>,
    links: Mutex<HashMap<Option<String>, Links>>,
    /// With the password that it logs in with.
    shared_ledger: OnceCell<Mutex<(Option<String>, Ledger)>>,
}

pub type Links = Arc<[Arc<Link>]>;

/// Enough to notice that a file was written or replaced.
type FileState = Option<(u64, u64, i64, i64)>;

fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

impl GuardFile {
    pub fn new(host: Arc<Host>, path: &Path) -> Self {
        let named = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Self { host, path: resolved(&named), named, last: Mutex::default() }
    }

    /// The file as it is now. Its text is compared, since two edits can share a modification time.
    pub fn current(&self) -> Result<Arc<Guard>> {
        let path = resolved(&self.named);
        let refuse = |message: String, help| {
            Rule::Config.refuse(format!("`{}`: {message}", path.display()), help)
        };
        let text = std::fs::read_to_string(&path).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => refuse(
                "no such file".into(),
                "name it with `--config`, or write one with `leine init URL`",
            ),
            _ => refuse(error.to_string(), "it must be a readable file, saved as UTF-8"),
        })?;
        let mut last = self.last.lock();
        if let Some(guard) = last.as_ref().filter(|guard| {
            guard.text == text
                && path == Path::new(&guard.path)
                && guard.plugin_files == guard.look_at_plugins()
        }) {
            return Ok(guard.clone());
        }
        let folder = path.parent().unwrap_or(&path).to_owned();
        let place =
            Place { folder, user_home: self.host.user_home.clone(), zone: TimeZone::system() };
        let config = config::parse(&text, &place).map_err(|error| {
            refuse(error.to_string(), "everything is closed until a person corrects the file")
        })?;
        let mut guard = Guard {
            host: self.host.clone(),
            path: path.display().to_string(),
            place,
            text,
            config,
            plugin_files: Vec::new(),
            links: Mutex::default(),
            shared_ledger: OnceCell::new(),
        };
        guard.plugin_files = guard.look_at_plugins();
        tracing::debug!(connections = guard.config.connections.len(), "read guard.toml");
        Ok(last.insert(Arc::new(guard)).clone())
    }

    /// The latest version that had no mistake. It may say which tools there are, and nothing else.
    pub fn last_sound(&self) -> Option<Arc<Guard>> {
        self.current().ok().or_else(|| self.last.lock().clone())
    }
}

impl Guard {
    pub fn plugins_folder(&self) -> PathBuf {
        self.place.folder.join("plugins")
    }

    fn look_at_plugins(&self) -> Vec<FileState> {
        let look = |name: &String| {
            std::fs::metadata(self.plugins_folder().join(format!("{name}.wasm"))).ok()
        };
        self.config
            .plugins
            .keys()
            .map(|name| look(name).map(|f| (f.ino(), f.size(), f.ctime(), f.ctime_nsec())))
            .collect()
    }

    /// The connections as `agent` has them.
    pub fn links_for(&self, agent: Option<&str>) -> Result<Links> {
        let mut known = self.links.lock();
        let key = agent.map(str::to_owned);
        if let Some(links) = known.get(&key) {
            return Ok(links.clone());
        }
        let connections = self.config.connections_for(agent)?.into_iter();
        let links =
            connections.map(|connection| Arc::new(Link::new(self, connection, agent))).collect();
        Ok(known.entry(key).or_insert(links).clone())
    }

    /// A connection with all its rights, for a person's commands.
    pub fn link(&self, name: &str) -> Result<Arc<Link>> {
        let names = self.config.connections.keys().map(String::as_str);
        let connection =
            self.config.connections.get(name).ok_or_else(|| no_such_connection(name, names))?;
        Ok(Arc::new(Link::new(self, connection.clone(), None)))
    }

    /// The shared ledger, once the file that names it is accepted here; otherwise the embedded one.
    pub async fn ledger(&self) -> Result<Ledger> {
        let Some(login) = &self.config.ledger else { return Ok(self.host.local.clone()) };
        if self.shared_ledger.get().is_none() {
            let controls = self.host.local.controls().await?;
            let is_accepted =
                |accepted: &Acceptance| accepted.outer_digest == self.config.outer_digest();
            if controls.has_passphrase
                && !controls.accepted.get(&self.path).is_some_and(is_accepted)
            {
                return Ok(self.host.local.clone());
            }
        }
        let resolve = || secrets::resolve(login.secret.as_ref(), &self.place.folder);
        let open = |password: Option<String>| (password.clone(), self.ledger_at(login, password));
        let first = || async { resolve().await.map(open).map(Mutex::new) };
        let kept = self.shared_ledger.get_or_try_init(first).await?;
        // A file is read for each call, so that a rotated secret applies at once.
        if let Some(Secret::File(_)) = login.secret {
            let password = resolve().await?;
            if kept.lock().0 != password {
                *kept.lock() = open(password);
            }
        }
        Ok(kept.lock().1.clone())
    }

    /// Like [`Self::ledger`], but the embedded one never stands in for a shared one.
    pub async fn named_ledger(&self) -> Result<Ledger> {
        let ledger = self.ledger().await?;
        if self.config.ledger.is_some() && !ledger.is_shared() {
            return Err(Rule::NotAccepted.refuse(
                "guard.toml has changed, and its shared ledger is closed until that is accepted",
                "run `leine accept`",
            ));
        }
        Ok(ledger)
    }

    pub fn ledger_at(&self, login: &Login, password: Option<String>) -> Ledger {
        Ledger::new(&self.host.home, Some((login.database.clone(), password)))
    }

    /// What `accept` puts into force.
    pub fn acceptance(&self) -> Acceptance {
        Acceptance {
            text: self.text.clone(),
            outer_digest: self.config.outer_digest(),
            connection_digests: self
                .config
                .connections
                .values()
                .map(|connection| connection.digest())
                .collect(),
        }
    }
}

pub fn no_such_connection<'a>(name: &str, names: impl Iterator<Item = &'a str> + Clone) -> Error {
    let help = match nearest(name, names.clone()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("the connections that fit are: {}", names.collect::<Vec<_>>().join(", ")),
    };
    Rule::NotGranted.refuse(
        format!("there is no connection `{}` for this", leine_policy::text::prefix(name, 80)),
        help,
    )
}
