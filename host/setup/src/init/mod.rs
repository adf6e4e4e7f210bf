//! A first guard.toml for a database.

mod judge;
mod keys;
mod password;
mod role;
mod update;
mod values;

use std::collections::BTreeMap;

use jiff::civil::Date;
use leine_policy::text::{is_hidden, visible_line};

pub use judge::{Treatment, Verdict, judge};
pub use password::split_password;
pub use role::role_sql;
pub use update::Update;

use crate::words::first_expiry;

const LINE_WIDTH: usize = 96;

/// A table or view.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// None for the default schema.
    pub schema: Option<String>,
    pub name: String,
    pub columns: Vec<Column>,
    pub is_view: bool,
    pub has_row_security: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Column {
    pub name: String,
    /// As the database spells it.
    pub data_type: String,
    pub content: Content,
    /// Whether it is part of the primary key.
    pub is_key: bool,
    /// The label of a table and its column.
    pub refers_to: Option<(String, String)>,
    /// The same for what triggers copy into it. `*` stands for a whole row.
    pub filled_from: Vec<(String, String)>,
    /// Its value in each sampled row.
    pub sample: Vec<Option<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Content {
    /// Numbers, times and the like.
    Plain,
    #[default]
    Text,
    Bytes,
}

impl Column {
    fn sampled(&self) -> Vec<&str> {
        self.sample.iter().flatten().map(|it| &**it).filter(|it| !it.is_empty()).collect()
    }

    fn is_text(&self) -> bool {
        self.content == Content::Text
    }
}

#[derive(Clone, Debug)]
pub struct Draft<'a> {
    pub name: &'a str,
    /// Without its password; see [`split_password`].
    pub url: &'a str,
    /// Where the password is kept, as guard.toml should spell it.
    pub secret_file: Option<&'a str>,
    pub tables: &'a [Table],
    pub verdicts: &'a [Verdict<'a>],
    /// By label, why a table is not granted.
    pub left_out: &'a BTreeMap<String, String>,
    /// Columns that look harmless, but are new to this machine and so would be protected.
    pub clear: &'a [String],
    /// Whether e-mail addresses and user names can be matched exactly.
    pub lookup: bool,
    pub today: Date,
}

impl Table {
    fn parts(&self) -> impl Iterator<Item = &str> {
        self.schema.as_deref().into_iter().chain([self.name.as_str()])
    }

    pub fn label(&self) -> String {
        self.parts().collect::<Vec<_>>().join(".")
    }

    /// Whether the sample has a value in the column, and so says something about it.
    pub fn has_values_in(&self, column: &str) -> bool {
        self.columns.iter().any(|it| it.name == column && !it.sampled().is_empty())
    }

    /// As guard.toml names the column.
    pub fn entry(&self, column: &str) -> String {
        let table: Vec<_> = self.parts().map(mask_pattern).collect();
        format!("{}.{}", table.join("."), mask_pattern(column))
    }

    /// In a list of rights, `*` would name other tables than this one.
    pub fn can_be_listed(&self) -> bool {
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
    let reason = |table: &Table| match table.can_be_listed() {
        true => draft.left_out.get(&table.label()).map(String::as_str),
        false => Some("its name has special characters"),
    };
    let left_out = draft.tables.iter().filter_map(|table| {
        Some(format!(
            "# Left out: {}\n",
            visible_line(&format!("{}, as {}", table.label(), reason(table)?))
        ))
    });
    let left_out: String = left_out.collect();
    let with = |wanted: &[Treatment]| {
        reasoned(draft.verdicts.iter().filter(|it| wanted.contains(&it.treatment)))
    };
    let lookup = match draft.lookup {
        true => format!(
            "\n# It can also match these exactly, which confirms a guess.\nlookup = {}\n",
            with(&[Treatment::Login])
        ),
        false => String::new(),
    };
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
# They were picked by their names, types and some rows, so add what is missing.
mask = {mask}
{lookup}
# In these, addresses, phone and card numbers and credentials read as markers like \"[email]\".
scrub = {scrub}
{clear}
# It may see running statements without their values, locks, and the use of tables and indexes.
diagnostics = true

# It may read a table of about a million rows whole, and so many rows in an hour in all.
limits = {{ scan_rows = 1_030_000, scanned_rows_per_hour = 50_000_000 }}

# To let it propose changes, which only you can commit, list the tables here.
propose = []
{open_keys}",
        name = toml_edit::Key::new(draft.name),
        expires = first_expiry(draft.today),
        url = quoted(draft.url),
        secret = secret.unwrap_or_default(),
        read = list(draft.tables.iter().filter(|it| reason(it).is_none()).map(Table::label)),
        mask = with(&[Treatment::Mask, Treatment::Login]),
        scrub = with(&[Treatment::Scrub]),
        clear = match draft.clear {
            [] => String::new(),
            columns => format!(
                "\n# These were added lately, and look harmless.\nclear = {}\n",
                list(columns.iter().cloned())
            ),
        },
        open_keys = open_keys(draft),
    )
}

impl Verdict<'_> {
    /// As guard.toml names the column.
    pub fn entry(&self) -> String {
        self.table.entry(self.column)
    }

    /// The same in `open_keys`.
    fn key_entry(&self) -> String {
        match &self.treatment {
            Treatment::Keys { by: Some(by), .. } => {
                format!("{} by {}", self.entry(), mask_pattern(by))
            }
            _ => self.entry(),
        }
    }
}

/// One line for the columns of a table that have the same reason.
fn reasoned<'a>(verdicts: impl Iterator<Item = &'a Verdict<'a>>) -> String {
    let mut verdicts: Vec<_> = verdicts.collect();
    verdicts.sort_by_key(|it| (&it.table.schema, &it.table.name, it.reason));
    let groups = verdicts.chunk_by(|a, b| std::ptr::eq(a.table, b.table) && a.reason == b.reason);
    let lines = groups.flat_map(|group| {
        let lines = wrapped(group.iter().map(|it| it.entry()), LINE_WIDTH - group[0].reason.len());
        lines.into_iter().map(|line| format!("  {line}, # {}\n", group[0].reason))
    });
    if verdicts.is_empty() { "[]".into() } else { format!("[\n{}]", lines.collect::<String>()) }
}

fn open_keys(draft: &Draft<'_>) -> String {
    let entries = draft.verdicts.iter().filter_map(|verdict| {
        let Treatment::Keys { open, .. } = &verdict.treatment else { return None };
        Some(format!("{} = {}\n", quoted(&verdict.key_entry()), list(open.iter().cloned())))
    });
    match entries.collect::<String>() {
        entries if entries.is_empty() => entries,
        entries => format!(
            "\n# JSON, and values by their keys: masked but for these keys, which the sample found harmless.\n\
             [connections.{}.open_keys]\n{entries}",
            toml_edit::Key::new(draft.name)
        ),
    }
}

fn quoted(text: &str) -> String {
    toml_edit::Value::from(text).to_string()
}

fn wrapped(entries: impl Iterator<Item = String>, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for entry in entries.map(|entry| quoted(&entry)) {
        match lines.last_mut() {
            Some(line) if line.len() + entry.len() + 8 <= width => line.extend([", ", &entry]),
            _ => lines.push(entry),
        }
    }
    lines
}

fn list(entries: impl Iterator<Item = String>) -> String {
    let lines = wrapped(entries, LINE_WIDTH);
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
        let column = |name: &&str| Column {
            name: (*name).into(),
            data_type: "text".into(),
            ..Column::default()
        };
        Table {
            schema: schema.map(Into::into),
            name: name.into(),
            columns: columns.iter().map(column).collect(),
            ..Table::default()
        }
    }

    fn written(tables: &[Table]) -> (String, Connection) {
        let text = guard_toml(&Draft {
            name: "läden",
            url: "postgres://reader@localhost/shop",
            secret_file: Some("~/my secrets/shop"),
            tables,
            verdicts: &judge(tables),
            left_out: &BTreeMap::new(),
            clear: &[],
            lookup: false,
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
        assert_eq!(shop.mask[6..], ["say \"hi\".contact*email", "say \"hi\".*phone*"]);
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
