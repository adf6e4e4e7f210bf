//! A first guard.toml for a database.

mod password;
mod role;
mod sensitive;

use jiff::civil::Date;
use leine_policy::text::{is_hidden, visible_line};

pub use password::split_password;
pub use role::role_sql;
pub use sensitive::looks_sensitive;

use crate::words::first_expiry;

const LINE_WIDTH: usize = 96;

/// A table or view.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// None for the default schema.
    pub schema: Option<String>,
    pub name: String,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, Default)]
pub struct Column {
    pub name: String,
    /// As the database spells it.
    pub data_type: String,
}

#[derive(Clone, Debug)]
pub struct Draft<'a> {
    pub name: &'a str,
    /// Without its password; see [`split_password`].
    pub url: &'a str,
    /// Where the password is kept, as guard.toml should spell it.
    pub secret_file: Option<&'a str>,
    pub tables: &'a [Table],
    pub today: Date,
}

impl Table {
    fn parts(&self) -> impl Iterator<Item = &str> {
        self.schema.as_deref().into_iter().chain([self.name.as_str()])
    }

    fn label(&self) -> String {
        self.parts().collect::<Vec<_>>().join(".")
    }

    /// In a list of rights, `*` would name other tables than this one.
    fn can_be_listed(&self) -> bool {
        let mut pieces = self.parts().flat_map(|part| part.split('.'));
        pieces
            .all(|piece| !piece.is_empty() && piece == piece.trim() && !piece.contains(is_special))
    }
}

fn is_special(c: char) -> bool {
    matches!(c, '.' | '*' | ',') || is_hidden(c)
}

/// A wildcard may mask too much, but never too little.
fn mask_pattern(column: &str) -> String {
    let pattern = column.replace(is_special, "*");
    if pattern == pattern.trim() { pattern } else { format!("*{}*", pattern.trim()) }
}

/// A connection's name made from the name of a database or of its file.
pub fn connection_name(database: &str) -> String {
    let stem = std::path::Path::new(database).file_stem().unwrap_or_default().to_string_lossy();
    let words: Vec<_> = stem
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .collect();
    let name = words.join("-").to_lowercase();
    if name.is_empty() { "db".into() } else { leine_policy::text::prefix(&name, 64).to_owned() }
}

/// Tables are listed by name, so that one created later stays closed until someone has looked at it.
pub fn guard_toml(draft: &Draft<'_>) -> String {
    let (tables, left_out): (Vec<_>, Vec<_>) =
        draft.tables.iter().partition(|table| table.can_be_listed());
    let masks = tables.iter().flat_map(|table| {
        let sensitive = table
            .columns
            .iter()
            .filter(|column| looks_sensitive(&table.name, &column.name, &column.data_type));
        sensitive.map(|column| format!("{}.{}", table.label(), mask_pattern(&column.name)))
    });
    let left_out: String = left_out
        .iter()
        .map(|table| {
            format!(
                "# Left out, as its name has special characters: {}\n",
                visible_line(&table.label())
            )
        })
        .collect();
    let secret = draft.secret_file.map(|path| format!("secret  = {{ file = {} }}\n", quoted(path)));
    format!(
        "# Who may do what through Leine. What is not listed here is denied.
# After an edit, `leine check` tests it and `leine accept` puts it into force.
version = 1

[connections.{name}]
plugin  = \"database\"
why     = \"Answer questions about the data\"
expires = {expires}
url     = {url}
{secret}
# The tables that the agent may read. Remove those it has no need for.
{left_out}read = {read}

# It sees these columns as \"[masked]\" and cannot filter or sort by them.
# They were picked by name and type alone, so add what is missing.
mask = {mask}

# To let it propose changes, which only you can commit, list the tables here.
propose = []
",
        name = toml_edit::Key::new(draft.name),
        expires = first_expiry(draft.today),
        url = quoted(draft.url),
        secret = secret.unwrap_or_default(),
        read = list(tables.iter().map(|table| table.label())),
        mask = list(masks),
    )
}

fn quoted(text: &str) -> String {
    toml_edit::Value::from(text).to_string()
}

fn list(entries: impl Iterator<Item = String>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for entry in entries.map(|entry| quoted(&entry)) {
        match lines.last_mut() {
            Some(line) if line.len() + entry.len() + 8 <= LINE_WIDTH => line.extend([", ", &entry]),
            _ => lines.push(entry),
        }
    }
    match lines.len() {
        0 | 1 => format!("[{}]", lines.concat()),
        _ => format!("[\n  {},\n]", lines.join(",\n  ")),
    }
}

#[cfg(test)]
mod tests {
    use leine_policy::config::{Connection, Secret};

    use super::*;

    pub fn table(schema: Option<&str>, name: &str, columns: &[&str]) -> Table {
        let column = |name: &&str| Column { name: (*name).into(), data_type: "text".into() };
        Table {
            schema: schema.map(Into::into),
            name: name.into(),
            columns: columns.iter().map(column).collect(),
        }
    }

    fn written(tables: &[Table]) -> (String, Connection) {
        let text = guard_toml(&Draft {
            name: "läden",
            url: "postgres://reader@localhost/shop",
            secret_file: Some("~/my secrets/shop"),
            tables,
            today: jiff::civil::date(2027, 1, 2),
        });
        let connection = crate::test_config(&text).connections["läden"].clone();
        (text, connection)
    }

    #[test]
    fn a_first_file_reads_masks_expires_and_cannot_write() {
        let (_, shop) = written(&[
            table(None, "customers", &["id", "email"]),
            table(Some("hr"), "Löhne", &["Gehalt"]),
        ]);
        assert_eq!(shop.read, ["customers", "hr.Löhne"]);
        assert_eq!(shop.mask, ["customers.email", "hr.Löhne.Gehalt"]);
        assert_eq!(shop.expires.to_string(), "2027-04-02");
        assert_eq!(shop.secret, Some(Secret::File("/home/user/my secrets/shop".into())));
        assert!(shop.propose.is_empty());
    }

    #[test]
    fn odd_names_grant_nothing_else() {
        let names = ["*", "hr.*", "a\npropose = [\"*\"]", "say \"hi\""];
        let (_, shop) = written(&names.map(|name| table(None, name, &["contact.email", "phone "])));
        assert_eq!(shop.read, ["say \"hi\""]);
        assert_eq!(shop.mask, ["say \"hi\".contact*email", "say \"hi\".*phone*"]);
    }

    #[test]
    fn long_lists_wrap() {
        let tables: Vec<_> = (0..200).map(|n| table(None, &format!("table_{n}"), &[])).collect();
        let (text, shop) = written(&tables);
        assert_eq!(shop.read.len(), 200);
        assert!(text.lines().all(|line| line.len() <= LINE_WIDTH) && text.lines().count() < 60);
    }

    #[test]
    fn connections_are_named_after_the_database() {
        assert_eq!(
            ["shop_prod", "/data/My Shop.db", "…"].map(connection_name),
            ["shop_prod", "my-shop", "db"]
        );
    }
}
