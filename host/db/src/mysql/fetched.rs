//! Rows that the host fetches and edits, and then hands to an inquiry as a table of literals.

use leine_policy::config::Dialect;
use leine_policy::sql::inquiry::{Granted, Vocabulary};
use leine_policy::sql::{Name, without_values};

use super::MySql;
use super::catalog::Part;
use super::errors::Failure;
use super::link::Reply;
use super::value::{Datum, Row, list, quote};

const STATEMENTS: &[&str] =
    &["blocking_query", "digest_text", "info", "query", "trx_query", "waiting_query"];
/// They hold values of rows, the whole of statements, or the addresses of people.
const WITHHELD: &[&str] = &[
    "blocking_account",
    "digest",
    "waiting_account",
    "host",
    "info_binary",
    "lock_data",
    "query_sample_text",
    "trx_last_foreign_key_error",
];
/// The columns for a schema and a table.
const NAMING: &[[&str; 2]] = &[
    ["object_schema", "object_name"],
    ["table_schema", "table_name"],
    ["locked_table_schema", "locked_table_name"],
];

pub struct Fetched {
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
}

impl MySql {
    pub(super) async fn fetch(&mut self, sql: &str) -> Result<Fetched, Failure> {
        let Reply { columns, rows } = self.link.batch(sql).await?.pop().unwrap_or_default();
        let columns = if rows.is_empty() { self.link.compile(sql).await? } else { columns };
        Ok(Fetched { columns, rows })
    }

    /// For a view of what the server is doing.
    pub(super) async fn fetch_without_values(
        &mut self,
        sql: &str,
        granted: &Granted<'_>,
    ) -> Result<Fetched, Failure> {
        let known = Vocabulary::new(granted, &self.by_table(Part::ColumnNames).await?);
        Ok(self.fetch(sql).await?.without_values(granted, &known))
    }
}

impl Fetched {
    fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|it| it.eq_ignore_ascii_case(name))
    }

    /// Replaces each value of the named columns for which `edit` gives another.
    pub fn edit(&mut self, names: &[&str], edit: impl Fn(&Row, &Datum) -> Option<Datum>) {
        for at in names.iter().filter_map(|name| self.position(name)).collect::<Vec<_>>() {
            for row in self.rows.iter_mut().filter(|row| !row[at].is_null()) {
                if let Some(value) = edit(row, &row[at]) {
                    row[at] = value;
                }
            }
        }
    }

    fn without_values(mut self, granted: &Granted, known: &Vocabulary) -> Self {
        for [schema, table] in NAMING {
            if let Some((schema, table)) = self.position(schema).zip(self.position(table)) {
                self.rows.retain(|row| {
                    granted
                        .get(&Name { schema: row[schema].text(), name: row[table].text() })
                        .is_some()
                });
            }
        }
        let is_hidden = |schema: &Datum| {
            !schema.is_null() && !granted.tables().any(|it| it.schema == schema.text())
        };
        // A session of another database may still hold a lock in this one.
        if let Some(at) = ["db", "schema_name"]
            .iter()
            .find_map(|name| self.position(name))
            .filter(|_| self.position("info").is_none())
        {
            self.rows.retain(|row| !is_hidden(&row[at]));
        }
        self.edit(&["db"], |_, schema| is_hidden(schema).then_some(Datum::NULL));
        self.edit(STATEMENTS, |_, sql| {
            Some(Datum::of_text(&without_values(&sql.text(), Dialect::MySql, known)))
        });
        self.edit(WITHHELD, |_, _| Some(Datum::NULL));
        let locked = ["lock_table", "locked_table"].iter().find_map(|name| self.position(name));
        self.rows.retain(|row| {
            let Some(table) = locked.map(|at| &row[at]) else { return true };
            let is_it = |it: &leine_policy::sql::Relation| {
                table.text().starts_with(&super::value::qualified(&it.schema, &it.name))
            };
            granted.tables().any(is_it)
        });
        self
    }

    pub fn into_query(self) -> String {
        let named = self.columns.iter().map(|name| format!("NULL AS {}", quote(name)));
        let rows = self
            .rows
            .iter()
            .map(|row| format!(" UNION ALL SELECT {}", list(row.iter().map(Datum::to_sql))));
        format!("SELECT {} FROM DUAL WHERE FALSE{}", list(named), rows.collect::<String>())
    }
}
