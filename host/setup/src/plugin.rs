//! Admits a plugin in guard.toml.

use std::path::Path;

use anyhow::{Result, ensure};
use jiff::civil::Date;
use leine_policy::config::BUILT_IN_PLUGINS;
use leine_policy::text::visible_line;
use toml_edit::{Array, DocumentMut, Item, Table, value};

use crate::toml::{section, set};
use crate::words::first_expiry;

#[derive(Clone, Debug)]
pub struct Pin<'a> {
    pub name: &'a str,
    pub sha256: &'a str,
    /// The capabilities that an HTTP connector offers, or None for a plugin that speaks SQL.
    pub capabilities: Option<&'a [String]>,
    pub today: Date,
}

/// Pins the plugin and, unless one uses it already, adds a connection without any rights.
///
/// Returns the name of the connection that it added.
pub fn add(guard: &Path, pin: &Pin<'_>) -> Result<Option<String>> {
    ensure!(!BUILT_IN_PLUGINS.contains(&pin.name), "`{}` is built in; rename the plugin", pin.name);
    let mut added = None;
    crate::file::edit(guard, |text| {
        let mut document = crate::toml::parse(text)?;
        document.entry("version").or_insert(value(1));
        let entry = section(section(document.as_table_mut(), "plugins")?, pin.name)?;
        set(entry, "sha256", pin.sha256.into());
        added = add_connection(&mut document, pin)?;
        Ok(document.to_string())
    })?;
    Ok(added)
}

fn add_connection(document: &mut DocumentMut, pin: &Pin<'_>) -> Result<Option<String>> {
    let connections = section(document.as_table_mut(), "connections")?;
    if connections.iter().any(|(_, it)| it.get("plugin").and_then(Item::as_str) == Some(pin.name)) {
        return Ok(None);
    }
    let name = std::iter::once(pin.name.to_owned())
        .chain((2..).map(|n| format!("{}-{n}", pin.name)))
        .find(|name| !connections.contains_key(name))
        .unwrap_or_default();
    let (url, choice) = match pin.capabilities {
        Some(names) => {
            ("https://service.example.com", visible_line(&names.join(", ")).into_owned())
        }
        None => ("postgres://reader@db.example.com/shop", "the database's tables".into()),
    };
    let mut connection = Table::new();
    connection["plugin"] = value(pin.name);
    connection["why"] = value("");
    connection["expires"] = value(first_expiry(pin.today).to_string());
    connection["read"] = value(Array::new());
    connection["propose"] = value(Array::new());
    if let Some(mut read) = connection.key_mut("read") {
        read.leaf_decor_mut().set_prefix(format!(
            "# url = \"{url}\"\n# secret = {{ env = \"NAME\" }}\n# Nothing is granted yet. Choose from: {choice}\n"
        ));
    }
    connections.insert(&name, Item::Table(connection));
    Ok(Some(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn added(text: &str, sha256: &str) -> (String, Option<String>) {
        let folder = tempfile::tempdir().unwrap();
        let guard = folder.path().join("guard.toml");
        std::fs::write(&guard, text).unwrap();
        let capabilities = ["issues".to_owned(), "x\nread = [\"*\"]".to_owned()];
        let today = jiff::civil::date(2027, 1, 2);
        let name =
            add(&guard, &Pin { name: "tickets", sha256, capabilities: Some(&capabilities), today })
                .unwrap();
        (std::fs::read_to_string(guard).unwrap(), name)
    }

    #[test]
    fn a_new_plugin_is_pinned_and_granted_nothing() {
        let mine = "# mine\nversion = 1\n\n[connections.tickets] # taken\nplugin = \"slack\"\nexpires = \"never\"\n";
        let inline = "version = 1\nconnections = { tickets = { plugin = \"slack\", expires = \"never\" } }\n";
        for before in [mine, inline] {
            let (text, name) = added(before, &"a".repeat(64));
            let connection = &crate::test_config(&text).connections[&name.unwrap()];
            assert_eq!(
                (connection.name.as_str(), &connection.plugin_sha256),
                ("tickets-2", &Some("a".repeat(64)))
            );
            assert!(connection.read.is_empty() && connection.propose.is_empty());
        }
        let (text, _) = added(mine, &"a".repeat(64));
        assert!(text.starts_with(mine) && text.contains("Choose from: issues"), "{text}");
    }

    #[test]
    fn an_upgrade_changes_only_the_pin() {
        let (old, new) = ("a".repeat(64), "b".repeat(64));
        let before =
            added("", &old).0.replace(&format!("{old}\""), &format!("{old}\"  # reviewed"));
        assert_eq!(added(&before, &new), (before.replace(&old, &new), None));
    }
}
