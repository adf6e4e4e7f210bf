//! From the text of a guard.toml to a [`Config`], or an error that points at the line.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use jiff::tz::TimeZone;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::explain::{BACKSLASH, explain};
use super::target::PASSWORD_IN_URL;
use super::values::{parse_duration, parse_size};
use super::{
    Agent, BUILT_IN_PLUGINS, Config, Connection, DatabaseUrl, Dialect, Expiry, Limits, Login,
    Secret,
};
use crate::text::{is_hidden, visible_line};

/// What relative paths, `~` and dates without an offset are read against.
#[derive(Clone, Debug)]
pub struct Place {
    /// The absolute path of the folder that holds guard.toml.
    pub folder: PathBuf,
    pub user_home: PathBuf,
    pub zone: TimeZone,
}

impl Place {
    pub fn resolve(&self, path: &Path) -> PathBuf {
        let joined = path
            .strip_prefix("~")
            .map_or_else(|_| self.folder.join(path), |rest| self.user_home.join(rest));
        let joined: PathBuf =
            joined.components().filter(|part| *part != Component::CurDir).collect();
        joined.to_string_lossy().into_owned().into()
    }

    /// Like [`Self::resolve`], but refuses what would silently name another file than was meant.
    pub(super) fn path(&self, text: &str) -> Result<PathBuf, String> {
        ensure(!text.trim().is_empty(), "the path is empty; name a file or folder")?;
        ensure(!text.contains('\\') && !text.contains(char::is_control), BACKSLASH)?;
        ensure(
            !text.starts_with('$'),
            "variables in a path are not expanded; write `~/` for your home folder",
        )?;
        Ok(self.resolve(text.as_ref()))
    }
}

/// It never quotes the line, which may hold a password by mistake.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct ConfigError {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

pub fn parse(text: &str, place: &Place) -> Result<Config, ConfigError> {
    // Else a string of several lines, and with it the digest, would depend on the editor.
    let text = &text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    toml::from_str::<RawConfig>(text)
        .map_err(|error| (error.span().unwrap_or_default(), explain(&error, text)))
        .and_then(|raw| raw.check(place))
        .map_err(|(span, message)| {
            let before = crate::text::prefix(text, span.start);
            let line = before.rsplit('\n').next().unwrap_or_default();
            ConfigError {
                line: before.matches('\n').count() + 1,
                column: line.chars().count() + 1,
                message: visible_line(&message).into_owned(),
            }
        })
}

type Checked<T> = Result<T, (Range<usize>, String)>;

fn at<T, U>(value: &Spanned<T>, check: impl FnOnce(&T) -> Result<U, String>) -> Checked<U> {
    check(value.get_ref()).map_err(|message| (value.span(), message))
}

fn maybe<T, U>(
    value: &Option<Spanned<T>>,
    check: impl FnOnce(&T) -> Result<U, String>,
) -> Checked<Option<U>> {
    value.as_ref().map(|value| at(value, check)).transpose()
}

fn ensure(holds: bool, message: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(message.into()) }
}

fn scalar_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Datetime(time) => time.to_string(),
        other => other.to_string(),
    }
}

fn check_name(name: &str) -> Result<String, String> {
    let plain = name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    ensure(
        plain && (1..=64).contains(&name.len()),
        "a name has 1 to 64 letters, digits, `_` or `-`",
    )?;
    Ok(name.to_owned())
}

/// An entry of `mask` or `ask` that matches nothing leaves open what it was meant to close.
fn check_entry(entry: &str) -> Result<(), String> {
    ensure(
        !entry.contains(','),
        format!("`{entry}` holds a comma; give each name its own quotes, like [\"a\", \"b\"]"),
    )?;
    ensure(
        entry.split('.').all(|part| part == part.trim()) && !entry.contains(is_hidden),
        format!("`{entry}` holds a stray space or hidden character; remove it"),
    )
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct RawConfig {
    version: Option<Spanned<u64>>,
    #[serde(default)]
    limits: RawLimits,
    #[serde(default)]
    connections: BTreeMap<Spanned<String>, RawConnection>,
    #[serde(default)]
    plugins: BTreeMap<Spanned<String>, RawPin>,
    #[serde(default)]
    agents: BTreeMap<Spanned<String>, Agent>,
    ledger: Option<RawLogin>,
}

impl RawConfig {
    fn check(self, place: &Place) -> Checked<Config> {
        maybe(&self.version, |version| {
            ensure(*version == 1, "this Leine reads `version = 1`; a later one may need an upgrade")
        })?
        .ok_or((0..0, "missing key `version`; start the file with `version = 1`".to_owned()))?;
        let mut config =
            Config { limits: self.limits.over(Limits::default())?, ..Config::default() };
        for (name, pin) in &self.plugins {
            at(name, |name| {
                ensure(
                    !BUILT_IN_PLUGINS.contains(&name.as_str()),
                    format!("`{name}` is built in; rename the plugin"),
                )
            })?;
            let sha256 = at(&pin.sha256, |hash| {
                let valid = hash.len() == 64 && hash.bytes().all(|b| b.is_ascii_hexdigit());
                ensure(
                    valid,
                    "`sha256` is 64 hexadecimal digits; `leine plugin add FILE` writes it",
                )?;
                Ok(hash.to_lowercase())
            })?;
            config.plugins.insert(at(name, |name| check_name(name))?, sha256);
        }
        for (name, raw) in self.connections {
            let connection = raw.check(&name, &config, place)?;
            config.connections.insert(connection.name.clone(), connection);
        }
        for (name, agent) in self.agents {
            at(&name, |_| agent.check(&config.connections))?;
            config.agents.insert(at(&name, |name| check_name(name))?, agent);
        }
        if let Some(ledger) = &self.ledger {
            let login = ledger.check(place)?;
            at(&ledger.url, |_| {
                ensure(
                    login.database.dialect == Dialect::Postgres,
                    "a shared ledger's url starts with `postgres://`",
                )
            })?;
            config.ledger = Some(login);
        }
        Ok(config)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `sha256`")]
struct RawPin {
    sha256: Spanned<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `url` and `secret`")]
struct RawLogin {
    url: Spanned<String>,
    secret: Option<Spanned<Value>>,
}

impl RawLogin {
    fn check(&self, place: &Place) -> Checked<Login> {
        Ok(Login {
            database: at(&self.url, |url| DatabaseUrl::parse(url, place))?,
            secret: maybe(&self.secret, |secret| check_secret(secret, place))?,
        })
    }
}

fn check_secret(value: &Value, place: &Place) -> Result<Secret, String> {
    match value.clone().try_into() {
        Ok(Secret::File(path)) => place.path(&path.to_string_lossy()).map(Secret::File),
        Ok(Secret::Env(name)) if name.is_empty() || name.contains(['$', '%', '=', ' ']) => {
            Err("`env` takes the bare name of a variable, like { env = \"SHOP_READER\" }".into())
        }
        Ok(secret) if secret != Secret::Command(Vec::new()) => Ok(secret),
        _ => Err(
            "`secret` says where the secret is kept: { env = \"NAME\" }, { file = \"PATH\" } or \
                  { command = [\"pass\", \"shop\"] }"
                .into(),
        ),
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of limits")]
struct RawLimits {
    rows: Option<u64>,
    bytes: Option<Spanned<Value>>,
    time: Option<Spanned<Value>>,
    scan_rows: Option<u64>,
    scanned_rows_per_hour: Option<u64>,
    calls_per_minute: Option<u64>,
    proposals_per_hour: Option<u64>,
    per_recipient_per_hour: Option<u64>,
    lookups_per_hour: Option<u64>,
    write_rows: Option<u64>,
}

impl RawLimits {
    fn over(&self, inherited: Limits) -> Checked<Limits> {
        let time = maybe(&self.time, |time| {
            let time = parse_duration(&scalar_text(time))?;
            ensure(time.as_secs() <= 86_400, "`time` is at most \"24h\"").map(|()| time)
        })?;
        Ok(Limits {
            rows: self.rows.unwrap_or(inherited.rows),
            bytes: maybe(&self.bytes, |size| parse_size(&scalar_text(size)))?
                .unwrap_or(inherited.bytes),
            time: time.unwrap_or(inherited.time),
            scan_rows: self.scan_rows.unwrap_or(inherited.scan_rows),
            scanned_rows_per_hour: self.scanned_rows_per_hour.or(inherited.scanned_rows_per_hour),
            calls_per_minute: self.calls_per_minute.unwrap_or(inherited.calls_per_minute),
            proposals_per_hour: self.proposals_per_hour.unwrap_or(inherited.proposals_per_hour),
            per_recipient_per_hour: self
                .per_recipient_per_hour
                .unwrap_or(inherited.per_recipient_per_hour),
            lookups_per_hour: self.lookups_per_hour.unwrap_or(inherited.lookups_per_hour),
            write_rows: self.write_rows.unwrap_or(inherited.write_rows),
        })
    }
}

type Names = Vec<Spanned<String>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table like [connections.NAME]")]
struct RawConnection {
    plugin: Option<Spanned<String>>,
    why: String,
    expires: Option<Spanned<Value>>,
    url: Option<Spanned<String>>,
    user: Option<String>,
    secret: Option<Spanned<Value>>,
    writer: Option<RawLogin>,
    read: Names,
    ask: Names,
    propose: Names,
    mask: Names,
    stand_in: Names,
    lookup: Names,
    scrub: Names,
    open_keys: BTreeMap<Spanned<String>, Vec<String>>,
    clear: Names,
    resolve: Names,
    functions: Vec<String>,
    outside: Vec<String>,
    diagnostics: bool,
    export: Option<Spanned<String>>,
    only: BTreeMap<String, Vec<String>>,
    settings: BTreeMap<String, String>,
    redact: Names,
    ca_file: Option<Spanned<String>>,
    allow_http: bool,
    limits: RawLimits,
}

impl RawConnection {
    fn check(self, name: &Spanned<String>, config: &Config, place: &Place) -> Checked<Connection> {
        let missing = |key: &str, example: &str| {
            (
                name.span(),
                format!("connection `{}` needs `{key}`, like `{key} = {example}`", name.get_ref()),
            )
        };
        let plugin = maybe(&self.plugin, |name| check_name(name))?
            .ok_or_else(|| missing("plugin", "\"database\""))?;
        let expires = maybe(&self.expires, |time| Expiry::parse(&scalar_text(time), &place.zone))?
            .ok_or_else(|| missing("expires", "2027-03-31"))?;
        let database = maybe(&self.url, |url| check_url(url, &plugin, place))?.flatten();
        if plugin == "database" && database.is_none() {
            return Err(missing("url", "\"postgres://reader@db.example.com/shop\""));
        }
        at(name, |_| self.check_keys_fit(database.is_some()))?;
        let writer = self.writer.as_ref().map(|writer| writer.check(place)).transpose()?;
        at(name, |_| {
            let same = writer
                .iter()
                .zip(&database)
                .all(|(writer, reader)| writer.database.dialect == reader.dialect);
            ensure(same, "`writer` and `url` name different kinds of database")
        })?;
        let names = |list: &Names, fewest_parts: usize, shape: &str| -> Checked<Vec<String>> {
            let check = |entry: &String| {
                check_entry(entry)?;
                // More parts are no mistake, since a dot may be part of a name.
                let fits = entry.split('.').count() >= fewest_parts
                    && entry.split('.').all(|part| !part.is_empty());
                ensure(fits || database.is_none(), format!("`{entry}` is not {shape}"))
                    .map(|()| entry.clone())
            };
            list.iter().map(|entry| at(entry, check)).collect()
        };
        let tables = |list| names(list, 1, "`table` or `schema.table`");
        let columns = |list| names(list, 2, "`table.column`, `schema.table.column` or `*.column`");
        let keyed: Names = self.open_keys.keys().cloned().collect();
        let open_keys =
            columns(&keyed)?.into_iter().zip(self.open_keys.values().cloned()).collect();
        let redact = self.redact.iter().map(|pattern| {
            at(pattern, |pattern| match regex::Regex::new(pattern) {
                Ok(_) => Ok(pattern.clone()),
                Err(error) => {
                    let report = error.to_string();
                    let cause = report.rsplit("error: ").next().unwrap_or_default();
                    Err(format!("`redact` takes regular expressions: {cause}"))
                }
            })
        });
        Ok(Connection {
            name: at(name, |name| check_name(name))?,
            plugin_sha256: config.plugins.get(&plugin).cloned(),
            plugin,
            expires,
            secret: maybe(&self.secret, |secret| check_secret(secret, place))?,
            writer,
            read: tables(&self.read)?,
            ask: tables(&self.ask)?,
            propose: tables(&self.propose)?,
            withheld: Vec::new(),
            mask: columns(&self.mask)?,
            stand_in: columns(&self.stand_in)?,
            lookup: columns(&self.lookup)?,
            scrub: columns(&self.scrub)?,
            open_keys,
            clear: columns(&self.clear)?,
            resolve: names(&self.resolve, 3, "`connection.table.column`")?,
            redact: redact.collect::<Checked<_>>()?,
            limits: self.limits.over(config.limits)?,
            export: maybe(&self.export, |path| place.path(path))?,
            ca_file: maybe(&self.ca_file, |path| place.path(path))?,
            url: self.url.map(|url| url.into_inner().trim().to_owned()),
            database,
            why: self.why,
            user: self.user,
            functions: self.functions,
            outside: self.outside,
            diagnostics: self.diagnostics,
            only: self.only,
            settings: self.settings,
            allow_http: self.allow_http,
        })
    }

    /// A key that would be ignored reads like a guard that is not there.
    fn check_keys_fit(&self, is_database: bool) -> Result<(), String> {
        let for_http = [
            ("user", self.user.is_some()),
            ("only", !self.only.is_empty()),
            ("settings", !self.settings.is_empty()),
            ("redact", !self.redact.is_empty()),
            ("ca_file", self.ca_file.is_some()),
            ("allow_http", self.allow_http),
        ];
        let for_databases = [
            ("writer", self.writer.is_some()),
            ("stand_in", !self.stand_in.is_empty()),
            ("lookup", !self.lookup.is_empty()),
            ("open_keys", !self.open_keys.is_empty()),
            ("clear", !self.clear.is_empty()),
            ("functions", !self.functions.is_empty()),
            ("outside", !self.outside.is_empty()),
            ("diagnostics", self.diagnostics),
            ("export", self.export.is_some()),
        ];
        let (misplaced, kind) = if is_database {
            (&for_http[..], "a database")
        } else {
            (&for_databases[..], "an HTTP")
        };
        match misplaced.iter().find(|(_, present)| *present) {
            Some((key, _)) => Err(format!("`{key}` has no effect on {kind} connection; remove it")),
            None => Ok(()),
        }
    }
}

fn check_url(text: &str, plugin: &str, place: &Place) -> Result<Option<DatabaseUrl>, String> {
    let is_http = text.trim().to_lowercase().starts_with("http");
    if plugin == "database" || (!is_http && !BUILT_IN_PLUGINS.contains(&plugin)) {
        return DatabaseUrl::parse(text, place).map(Some);
    }
    let url =
        url::Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("the url is malformed; write it like \"https://ci.example.com\"")?;
    ensure(url.password().is_none() && url.username().is_empty(), PASSWORD_IN_URL)?;
    ensure(
        url.query().is_none(),
        "the url has a query; a url that is itself the secret belongs in `secret`",
    )?;
    Ok(None)
}
