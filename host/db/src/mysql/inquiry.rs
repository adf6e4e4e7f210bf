//! Answers `SHOW`, `DESCRIBE` and queries on the server's own schemas.

use leine_policy::sql::inquiry::{
    Granted, Inquiry, Show, Source, is_harmless_variable, not_offered, shown_definition,
};
use leine_policy::sql::{MASKED, Name, Relation, RelationKind, Slots};
use leine_policy::{Error, Rule};

use super::MySql;
use super::catalog::{Part, query_of_view, tables_in};
use super::covers::{Covers, VIEWS};
use super::errors::Failure;
use super::fetched::Fetched;
use super::shape::Shaper;
use super::value::{Datum, qualified, quote};
use crate::rows::Sink;

const DIAGNOSTICS: &[&str] = &[
    "information_schema.innodb_trx",
    "information_schema.processlist",
    "performance_schema.events_statements_summary_by_digest",
    "performance_schema.metadata_locks",
    "performance_schema.table_io_waits_summary_by_index_usage",
    "performance_schema.table_io_waits_summary_by_table",
    "sys.innodb_lock_waits",
    "sys.schema_index_statistics",
    "sys.schema_redundant_indexes",
    "sys.schema_table_lock_waits",
    "sys.schema_table_statistics",
    "sys.schema_unused_indexes",
    "sys.statement_analysis",
    "sys.statements_with_full_table_scans",
    "sys.x$statement_analysis",
];
const OF_MARIADB: &[&str] = &[
    "information_schema.index_statistics",
    "information_schema.innodb_lock_waits",
    "information_schema.innodb_locks",
    "information_schema.table_statistics",
];
const OF_MYSQL: &[&str] = &[
    "performance_schema.data_lock_waits",
    "performance_schema.data_locks",
    "performance_schema.processlist",
];
const SHOWS: &[&str] = &[
    "SHOW DATABASES",
    "TABLES",
    "TABLE STATUS",
    "COLUMNS",
    "INDEX",
    "CREATE TABLE",
    "CREATE VIEW",
    "VARIABLES",
    "STATUS",
    "PROCESSLIST",
];

fn refusal(what: &str, catalogs: &[String]) -> Error {
    not_offered(what, SHOWS.iter().copied().chain(catalogs.iter().map(String::as_str)))
}

impl MySql {
    fn diagnostics(&self) -> Vec<&'static str> {
        [DIAGNOSTICS, if self.is_mariadb { OF_MARIADB } else { OF_MYSQL }].concat()
    }

    /// All that are on offer.
    fn catalogs(&self) -> Vec<String> {
        let views = VIEWS.iter().map(|(view, _)| format!("information_schema.{view}"));
        views.chain(self.diagnostics().into_iter().map(String::from)).collect()
    }

    pub(super) async fn answer_inquiry(
        &mut self,
        inquiry: &Inquiry<'_>,
        granted: &Granted<'_>,
        sink: Sink,
    ) -> Result<Sink, Failure> {
        let reach = &inquiry.permit.reach;
        self.start_transaction("START TRANSACTION READ ONLY", reach, &Slots::default()).await?;
        let blanked = Shaper::new(reach).shape(&inquiry.permit.sql)?;
        self.refuse_other_tables(&blanked, reach).await?;
        let mut queries = Vec::new();
        for source in &inquiry.sources {
            queries.push(match source {
                Source::Catalog { name, conditions } => {
                    self.catalog_query(name, conditions, granted).await?
                }
                Source::Show(show) => {
                    let shown = self.show(show, granted).await?;
                    let is_exact = show.words.contains("table") && granted.listing.key("A") == "A";
                    let first = quote(&shown.columns[0])
                        + if is_exact { " COLLATE utf8mb4_bin" } else { "" };
                    let filter =
                        show.like.as_ref().map(|pattern| format!("WHERE {first} LIKE {pattern}"));
                    format!(
                        "SELECT * FROM ({}) AS fetched {}",
                        shown.into_query(),
                        filter.unwrap_or_default()
                    )
                }
            });
        }
        self.run_unplanned(inquiry.fill(&blanked, &queries), reach, sink).await
    }

    async fn catalog_query(
        &mut self,
        name: &Name,
        conditions: &[(String, String)],
        granted: &Granted<'_>,
    ) -> Result<String, Failure> {
        let path = format!("{}.{}", name.schema, name.name);
        if self.diagnostics().contains(&&*path) {
            granted.access.connection().require_diagnostics(&path)?;
            return Ok(self
                .fetch_without_values(&format!("SELECT * FROM {path}"), granted)
                .await?
                .into_query());
        }
        let view = VIEWS
            .iter()
            .find(|(view, _)| name.schema == "information_schema" && name.name == *view);
        let view = view.ok_or_else(|| refusal(&path, &self.catalogs()))?;
        let columns = self.link.compile(&format!("SELECT * FROM {path}")).await?;
        Ok(self.covers(granted).await?.cover(*view, &columns, conditions))
    }

    async fn covers<'g>(&mut self, granted: &'g Granted<'g>) -> Result<Covers<'g>, Failure> {
        let mut protected = Vec::new();
        if granted.access.connection().protects_columns() {
            protected = self.by_table(Part::ColumnNames).await?;
            protected.retain(|(table, column)| granted.protects(table, column));
            // A generated column may be built on a protected one.
            let sql = format!(
                "SELECT table_schema, table_name, column_name FROM information_schema.columns WHERE {} AND generation_expression <> ''",
                Covers { granted, protected: protected.clone() }.has_protected()
            );
            let generated = self.link.rows(&sql).await?.into_iter();
            protected.extend(
                generated.map(|row| {
                    (Name { schema: row[0].text(), name: row[1].text() }, row[2].text())
                }),
            );
        }
        Ok(Covers { granted, protected })
    }

    async fn show(&mut self, show: &Show, granted: &Granted<'_>) -> Result<Fetched, Failure> {
        let words =
            show.words.split(' ').filter(|it| !["full", "global", "session", "local"].contains(it));
        let (words, full) = (
            Vec::from_iter(words).join(" "),
            if show.words.starts_with("full ") { "FULL" } else { "" },
        );
        let table = || granted.require(&show.table().unwrap_or_default());
        let stored = |table: &Relation| qualified(&table.schema, &table.name);
        let path = show
            .table()
            .map(|it| format!("{}.{}", it.schema, it.name).to_lowercase())
            .unwrap_or_default();
        let mut shown;
        match &*words {
            "databases" | "schemas" => {
                shown = self.fetch("SHOW DATABASES").await?;
                shown.rows.retain(|row| granted.tables().any(|it| it.schema == row[0].text()));
            }
            "tables" | "table status" => {
                let is_in_it = |it: &&Relation| {
                    granted.listing.key(&it.schema) == granted.listing.key(show.schema())
                };
                let schema = &granted
                    .tables()
                    .find(is_in_it)
                    .map_or_else(
                        || granted.require(&Name { name: show.schema().into(), ..Name::default() }),
                        Ok,
                    )?
                    .schema;
                shown = self.fetch(&format!("SHOW {full} {words} FROM {}", quote(schema))).await?;
                shown.rows.retain(|row| {
                    granted.get(&Name { schema: schema.clone(), name: row[0].text() }).is_some()
                });
                if words == "table status" {
                    let counting = self.covers(granted).await?.counting_protected();
                    let counting = self.link.rows(&counting).await?;
                    shown.edit(&["auto_increment"], |row, _| {
                        counting
                            .iter()
                            .any(|it| it[1].text() == row[0].text())
                            .then_some(Datum::NULL)
                    });
                }
                shown.edit(&["checksum", "create_options"], |_, value| {
                    (value.number::<u64>().is_some() || value.text().contains('`'))
                        .then_some(Datum::NULL)
                });
            }
            "columns" | "fields" if self.catalogs().contains(&path) => {
                shown = self.fetch(&format!("SHOW COLUMNS FROM {path}")).await?
            }
            "columns" | "fields" => {
                let table = table()?;
                shown = self.fetch(&format!("SHOW {full} COLUMNS FROM {}", stored(table))).await?;
                shown.edit(&["default"], |row, _| {
                    granted
                        .protects(&table.full_name(), &row[0].text())
                        .then(|| Datum::of_text(MASKED))
                });
            }
            "index" | "indexes" | "keys" => {
                let table = table()?;
                shown = self.fetch(&format!("SHOW INDEX FROM {}", stored(table))).await?;
                // The count for a column takes in those before it, and those of an expression.
                let protected = self.covers(granted).await?.protected;
                let tells = shown.rows.iter().filter(|row| {
                    row[4].is_null() || protected.contains(&(table.full_name(), row[4].text()))
                });
                let telling: Vec<_> = tells.map(|row| row[2].text()).collect();
                shown.edit(&["cardinality"], |row, _| {
                    telling.contains(&row[2].text()).then_some(Datum::NULL)
                });
            }
            "create table" | "create view" => {
                let table = table()?;
                shown = self.fetch(&format!("SHOW CREATE TABLE {}", stored(table))).await?;
                for row in &mut shown.rows {
                    row[1] = Datum::of_text(&definition(&row[1].text(), table, granted)?);
                }
            }
            "engines" | "collation" | "character set" => {
                shown = self.fetch(&format!("SHOW {words}")).await?
            }
            "variables" | "status" => {
                if words == "status" {
                    granted.access.connection().require_diagnostics("SHOW STATUS")?;
                }
                // Leine's own session would say nothing about the application's.
                shown = self.fetch(&format!("SHOW GLOBAL {words}")).await?;
                let is_plain = |value: &Datum| {
                    value.number::<f64>().is_some() || ["ON", "OFF"].contains(&&*value.text())
                };
                let is_secret = |name: &str| {
                    ["password", "passphrase", "secret", "token", "_auth", "_key", "_pin"]
                        .iter()
                        .any(|it| name.ends_with(it))
                };
                shown.rows.retain(|row| {
                    (is_plain(&row[1]) && !is_secret(&row[0].text()))
                        || is_harmless_variable(&row[0].text())
                });
            }
            "processlist" => {
                granted.access.connection().require_diagnostics("SHOW PROCESSLIST")?;
                shown = self.fetch_without_values("SHOW FULL PROCESSLIST", granted).await?;
            }
            _ => {
                return Err(refusal(
                    &format!("SHOW {}", show.words.to_uppercase()),
                    &self.catalogs(),
                )
                .into());
            }
        }
        Ok(shown)
    }
}

fn definition(create: &str, table: &Relation, granted: &Granted) -> Result<String, Error> {
    let is_granted = |names: Vec<Name>| names.iter().all(|name| granted.get(name).is_some());
    match table.kind {
        RelationKind::Table => shown_definition(create, table, granted),
        RelationKind::View
            if query_of_view(create)
                .and_then(|sql| tables_in(&sql, granted.listing))
                .is_some_and(is_granted) =>
        {
            Ok(create.into())
        }
        _ => Err(Rule::NotGranted.refuse(
            format!("the definition of `{}` speaks of what is not granted", table.label()),
            "`db_describe` shows its columns",
        )),
    }
}
