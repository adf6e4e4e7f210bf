//! Edits TOML and keeps its comments.

use anyhow::{Context, Result, anyhow};
use leine_policy::text::prefix;
use toml_edit::{DocumentMut, Item, Table, TableLike, TomlError, Value, value};

/// The parser's own report quotes the line, which may hold a secret.
pub fn parse(text: &str) -> Result<DocumentMut> {
    text.parse().map_err(|error: TomlError| {
        let line = prefix(text, error.span().unwrap_or_default().start).split('\n').count();
        anyhow!("it is not valid TOML: line {line}: {}", error.message())
    })
}

/// The table under `key`, which is added if it is missing.
pub fn section<'a>(parent: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, Item::Table(table));
    }
    parent
        .get_mut(key)
        .and_then(Item::as_table_like_mut)
        .with_context(|| format!("`{key}` is not a table"))
}

/// Sets a value and keeps the comments around the old one.
pub fn set(table: &mut dyn TableLike, key: &str, mut new: Value) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        None => drop(table.insert(key, value(new))),
    }
}
