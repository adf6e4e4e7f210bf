//! The digests by which a home remembers what a person has accepted.
//!
//! A digest is the SHA-256 of a JSON text, in form 1: the one that Leine 0.1.0 wrote. Homes store
//! digests, so any change to that text closes accepted connections on upgrade. Every name is
//! therefore spelled out here, and the keys of form 1 keep their names, order and types.
//!
//! No pattern here has `..`, so a new field does not compile until it is dealt with. Append it to
//! the `later` list of its [`object`], as `None` while it has the value that means what Leine did
//! before the key existed:
//!
//! ```text
//! ("notify", notify.as_ref().map(|url| json!(url))),
//! ("joins", (*joins != 8).then(|| json!(joins))),
//! ```
//!
//! Compare with a literal rather than with the default, so that a changed default needs acceptance.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{
    Agent, AgentRights, Config, Connection, DatabaseUrl, Dialect, Expiry, Limits, Login, Secret,
    TlsMode,
};

impl Config {
    /// Changes with anything outside the connections, which closes them all until `accept`.
    pub fn outer_digest(&self) -> String {
        // Each connection has a digest of its own, which holds its plugin's pin.
        let Self { limits, agents, ledger, connections: _, plugins: _ } = self;
        let mut parts =
            vec![limits_form(limits), by_name(agents, agent_form), optional(ledger, login_form)];
        let later = [];
        // Form 1 is a list here, so later keys make up one more element.
        let added = object(&[], &later);
        if added != json!({}) {
            parts.push(added);
        }
        sha256(&parts.into())
    }
}

impl Connection {
    /// Changes with anything in the connection, its limits and its plugin's pin included.
    pub fn digest(&self) -> String {
        sha256(&connection_form(self))
    }
}

fn connection_form(connection: &Connection) -> Value {
    let Connection {
        name,
        plugin,
        plugin_sha256,
        why,
        expires,
        url,
        database,
        user,
        secret,
        writer,
        read,
        ask,
        propose,
        withheld,
        mask,
        stand_in,
        lookup,
        scrub,
        open_keys,
        clear,
        resolve,
        functions,
        outside,
        diagnostics,
        export,
        only,
        settings,
        redact,
        ca_file,
        allow_http,
        limits,
    } = connection;
    let released = [
        ("name", json!(name)),
        ("plugin", json!(plugin)),
        ("plugin_sha256", json!(plugin_sha256)),
        ("why", json!(why)),
        ("expires", expiry_form(expires)),
        ("url", json!(url)),
        ("database", optional(database, database_form)),
        ("user", json!(user)),
        ("secret", optional(secret, secret_form)),
        ("writer", optional(writer, login_form)),
        ("read", json!(read)),
        ("ask", json!(ask)),
        ("propose", json!(propose)),
        ("withheld", json!(withheld)),
        ("mask", json!(mask)),
        ("stand_in", json!(stand_in)),
        ("lookup", json!(lookup)),
        ("resolve", json!(resolve)),
        ("functions", json!(functions)),
        ("outside", json!(outside)),
        ("export", optional(export, path_form)),
        ("only", json!(only)),
        ("settings", json!(settings)),
        ("redact", json!(redact)),
        ("ca_file", optional(ca_file, path_form)),
        ("allow_http", json!(allow_http)),
        ("limits", limits_form(limits)),
    ];
    let later = [
        ("scrub", (!scrub.is_empty()).then(|| json!(scrub))),
        ("open_keys", (!open_keys.is_empty()).then(|| json!(open_keys))),
        ("clear", (!clear.is_empty()).then(|| json!(clear))),
        ("diagnostics", diagnostics.then(|| json!(true))),
    ];
    object(&released, &later)
}

fn limits_form(limits: &Limits) -> Value {
    let Limits {
        rows,
        bytes,
        time,
        scan_rows,
        scanned_rows_per_hour,
        calls_per_minute,
        proposals_per_hour,
        per_recipient_per_hour,
        lookups_per_hour,
        write_rows,
    } = limits;
    let released = [
        ("rows", json!(rows)),
        ("bytes", json!(bytes)),
        ("time", json!({ "secs": time.as_secs(), "nanos": time.subsec_nanos() })),
        ("scan_rows", json!(scan_rows)),
        ("calls_per_minute", json!(calls_per_minute)),
        ("proposals_per_hour", json!(proposals_per_hour)),
        ("per_recipient_per_hour", json!(per_recipient_per_hour)),
        ("lookups_per_hour", json!(lookups_per_hour)),
        ("write_rows", json!(write_rows)),
    ];
    let later = [("scanned_rows_per_hour", scanned_rows_per_hour.map(|rows| json!(rows)))];
    object(&released, &later)
}

fn agent_form(agent: &Agent) -> Value {
    let Agent { why, connections, rights } = agent;
    let released = [
        ("why", json!(why)),
        ("connections", json!(connections)),
        ("rights", by_name(rights, rights_form)),
    ];
    let later = [];
    object(&released, &later)
}

fn rights_form(rights: &AgentRights) -> Value {
    let AgentRights { read, ask, propose, export } = rights;
    let released = [
        ("read", json!(read)),
        ("ask", json!(ask)),
        ("propose", json!(propose)),
        ("export", json!(export)),
    ];
    let later = [];
    object(&released, &later)
}

fn login_form(login: &Login) -> Value {
    let Login { database, secret } = login;
    let released =
        [("database", database_form(database)), ("secret", optional(secret, secret_form))];
    let later = [];
    object(&released, &later)
}

fn database_form(url: &DatabaseUrl) -> Value {
    let DatabaseUrl {
        dialect,
        host,
        port,
        user,
        name,
        tls,
        root_certificate,
        client_certificate,
        client_key,
    } = url;
    let dialect = match dialect {
        Dialect::Postgres => "Postgres",
        Dialect::Sqlite => "Sqlite",
        Dialect::MySql => "MySql",
    };
    let tls = match tls {
        TlsMode::Disable => "Disable",
        TlsMode::Allow => "Allow",
        TlsMode::Prefer => "Prefer",
        TlsMode::Require => "Require",
        TlsMode::VerifyCa => "VerifyCa",
        TlsMode::VerifyFull => "VerifyFull",
    };
    let released = [
        ("dialect", json!(dialect)),
        ("host", json!(host)),
        ("port", json!(port)),
        ("user", json!(user)),
        ("name", json!(name)),
        ("tls", json!(tls)),
        ("root_certificate", optional(root_certificate, path_form)),
        ("client_certificate", optional(client_certificate, path_form)),
        ("client_key", optional(client_key, path_form)),
    ];
    let later = [];
    object(&released, &later)
}

fn secret_form(secret: &Secret) -> Value {
    match secret {
        Secret::Env(name) => json!({ "env": name }),
        Secret::File(path) => json!({ "file": path_form(path) }),
        Secret::Command(words) => json!({ "command": words }),
    }
}

fn expiry_form(expiry: &Expiry) -> Value {
    // `at` depends on the reader's time zone.
    let Expiry { text, at: _ } = expiry;
    json!({ "text": text })
}

fn path_form(path: &impl AsRef<Path>) -> Value {
    json!(path.as_ref().to_string_lossy())
}

fn optional<T>(value: &Option<T>, form: fn(&T) -> Value) -> Value {
    value.as_ref().map_or(Value::Null, form)
}

fn by_name<T>(values: &BTreeMap<String, T>, form: fn(&T) -> Value) -> Value {
    Value::Object(values.iter().map(|(name, value)| (name.clone(), form(value))).collect())
}

/// Every key of form 1, then the later keys that are set, each in the order given.
fn object(released: &[(&str, Value)], later: &[(&str, Option<Value>)]) -> Value {
    let mut members = Map::new();
    for (key, value) in released {
        members.insert((*key).to_owned(), value.clone());
    }
    for (key, value) in later {
        if let Some(value) = value {
            members.insert((*key).to_owned(), value.clone());
        }
    }
    Value::Object(members)
}

fn sha256(form: &Value) -> String {
    hex::encode(Sha256::digest(form.to_string()))
}

/// The digests here were computed by Leine 0.1.0. If a test fails, correct the code, never a digest.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::read;

    #[test]
    fn a_file_with_every_released_key_keeps_its_digests() {
        let text = include_str!("../../../../tests/fixtures/released/every-key.toml");
        let config = read(text).unwrap();
        assert_eq!(
            config.outer_digest(),
            "616896ba41b0cf6672f0cc0277ac44f23a585118644d8df864c44674938cc740"
        );
        for (name, digest) in [
            ("books", "e32cc49675b0c2700ff04e1ed0fb492f63b1666a5fe4cb9c46026b0245a69e76"),
            ("desk", "d52ecb3303fbfa2e40e8a63649b0c99c0310ca4bf1dbcb44069f08db241b6f61"),
            ("läden", "2427119adabb8a4edc85c824eeaaf0c287ae37c167b6b49772f9edc1b22613bd"),
            ("notes", "23515dd27811ffc4ade25b72fd4855e72b560ae0319d93b600e06a4182bebcf8"),
        ] {
            assert_eq!(config.connections[name].digest(), digest, "{name}");
        }
    }

    #[test]
    fn a_file_that_relies_on_the_defaults_keeps_its_digests() {
        let text = "version = 1\n[connections.chat]\nplugin = 'slack'\nexpires = 'never'\n";
        let config = read(text).unwrap();
        assert_eq!(
            config.outer_digest(),
            "30e8f185d6b7bc9fe8a6789b3e2fbe6da710f359c4d66d0c130114c03a16f8cf"
        );
        assert_eq!(
            config.connections["chat"].digest(),
            "d2a5757d6c18f5235ecdb39d38ee914c976bd893c73801b0911391f0f2d68414"
        );
    }

    #[test]
    fn a_later_key_counts_only_where_it_is_set() {
        let text = |joins| object(&[("user", Value::Null)], &[("joins", joins)]).to_string();
        assert_eq!(text(None), r#"{"user":null}"#);
        assert_eq!(text(Some(json!(3))), r#"{"user":null,"joins":3}"#);
    }
}
