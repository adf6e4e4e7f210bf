//! Database URLs.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use url::Url;

use super::Place;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Postgres,
    Sqlite,
    MySql,
}

/// libpq's `sslmode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsMode {
    Disable,
    Allow,
    #[default]
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DatabaseUrl {
    pub dialect: Dialect,
    /// A name, an address, or the path of a Unix socket (its folder, for PostgreSQL).
    pub host: String,
    pub port: u16,
    pub user: String,
    /// The database's name, or SQLite's file.
    pub name: String,
    pub tls: TlsMode,
    pub root_certificate: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
}

pub(super) const PASSWORD_IN_URL: &str = "the url holds a password, and guard.toml holds no secrets; remove it \
    and give it unescaped through `secret = { env = \"NAME\" }` or `secret = { file = \"PATH\" }`";

impl DatabaseUrl {
    /// Reads a URL without a password. No error repeats the URL, which may hold one.
    pub fn parse(text: &str, place: &Place) -> Result<Self, String> {
        let (scheme, rest) = text.trim().split_once(':').unwrap_or_default();
        let (dialect, port) = match scheme.to_lowercase().as_str() {
            "postgres" | "postgresql" => (Dialect::Postgres, 5432),
            "mysql" | "mariadb" => (Dialect::MySql, 3306),
            "sqlite" => {
                let file = rest.strip_prefix("//").unwrap_or(rest);
                if file.is_empty() || file == ":memory:" {
                    return Err("the url names no file; write it like \"sqlite:shop.db\"".into());
                }
                if file.contains('?') {
                    return Err(
                        "a `sqlite:` url takes no options; remove the `?` and what follows".into(),
                    );
                }
                let name = place.path(file)?.display().to_string();
                return Ok(Self { dialect: Dialect::Sqlite, name, ..Self::default() });
            }
            _ => {
                return Err(
                    "a database url starts with `postgres://`, `mysql://` or `sqlite:`".into()
                );
            }
        };
        // In `?user=me@corp`, the `@` ends no login.
        let before_options = rest.split("user=").next().unwrap_or_default();
        let has_password =
            before_options.rsplit_once('@').is_some_and(|(login, _)| login.contains(':'));
        let malformed = || match has_password {
            true => PASSWORD_IN_URL.to_owned(),
            false => format!(
                "the url is malformed; write it like \"{scheme}://user@host:{port}/database\""
            ),
        };
        // libpq allows a user without a host, as in `postgres://reader@/shop?host=/run/postgresql`.
        let url =
            Url::parse(&text.trim().replacen("@/", "@localhost/", 1)).map_err(|_| malformed())?;
        if has_password && url.password().is_none() {
            return Err(malformed());
        }
        let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let mut parsed = Self {
            dialect,
            host: decode(url.host_str().unwrap_or("localhost").trim_matches(['[', ']'])),
            port: url.port().unwrap_or(port),
            user: decode(url.username()),
            name: decode(url.path().trim_start_matches('/')),
            ..Self::default()
        };
        for (option, value) in url.query_pairs() {
            parsed.set_option(&option, &value, place)?;
        }
        if url.query_pairs().any(|(option, value)| option == "sslrootcert" && value == "system") {
            // Anybody can get a certificate from a public root, so only the name proves anything.
            parsed.tls = TlsMode::VerifyFull;
        } else if dialect == Dialect::Postgres && parsed.root_certificate.is_none() {
            let default = place.user_home.join(".postgresql/root.crt");
            parsed.root_certificate = default.exists().then_some(default);
        }
        if url.password().is_some() {
            return Err(PASSWORD_IN_URL.into());
        }
        if parsed.user.is_empty() || parsed.name.is_empty() {
            return Err(format!(
                "the url needs a user and a database, like \"{scheme}://reader@host/shop\""
            ));
        }
        Ok(parsed)
    }

    fn set_option(&mut self, option: &str, value: &str, place: &Place) -> Result<(), String> {
        let path = || place.path(value).map(Some);
        match option {
            "sslmode" | "ssl-mode" => {
                self.tls = match value.to_lowercase().replace('_', "-").as_str() {
                    "disable" | "disabled" => TlsMode::Disable,
                    "allow" => TlsMode::Allow,
                    "prefer" | "preferred" => TlsMode::Prefer,
                    "require" | "required" => TlsMode::Require,
                    "verify-ca" => TlsMode::VerifyCa,
                    "verify-full" | "verify-identity" => TlsMode::VerifyFull,
                    _ => return Err(
                        "`sslmode` is disable, allow, prefer, require, verify-ca or verify-full"
                            .into(),
                    ),
                }
            }
            "sslrootcert" if value == "system" => {}
            "sslrootcert" | "ssl-ca" => self.root_certificate = path()?,
            "sslcert" | "ssl-cert" => self.client_certificate = path()?,
            "sslkey" | "ssl-key" => self.client_key = path()?,
            "host" | "socket" => self.host = value.to_owned(),
            "port" => {
                self.port = value.parse().map_err(|_| "the url's `port` is not a port number")?
            }
            "user" => self.user = value.to_owned(),
            // Common in a url that a provider hands out, and they promise no protection.
            "connect_timeout" | "application_name" => {}
            "channel_binding" if matches!(value, "prefer" | "disable") => {}
            "channel_binding" => {
                return Err("`channel_binding` can only be prefer or disable; to be sure of the \
                            server, use `sslmode=verify-full`"
                    .into());
            }
            "password" => return Err(PASSWORD_IN_URL.into()),
            _ => {
                return Err(format!(
                    "unknown url option `{option}`; the options are sslmode, sslrootcert, sslcert, sslkey, host, \
                     port and user"
                ));
            }
        }
        Ok(())
    }

    /// The database itself, whoever logs in and however.
    pub fn target(&self) -> String {
        match self.dialect {
            Dialect::Sqlite => format!("sqlite:{}", self.name),
            Dialect::Postgres => format!("postgres://{}:{}/{}", self.host, self.port, self.name),
            Dialect::MySql => format!("mysql://{}:{}/{}", self.host, self.port, self.name),
        }
    }
}
