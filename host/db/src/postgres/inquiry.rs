//! Answers an inquiry from covers that hold granted objects only.

use leine_policy::config::Dialect;
use leine_policy::sql::inquiry::{Granted, Inquiry, KNOWN, Show, Source, Vocabulary, not_offered};
use leine_policy::sql::plan::Plan;
use leine_policy::sql::{Name, Relation, Slots, literal, quote, without_values};
use leine_policy::{Error, Result, Rule};

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::offered::{CATALOGS, DIAGNOSTICS, INFORMATION_SCHEMA, Offered, STATEMENT};
use super::{Postgres, array, catalog, scalar};
use crate::rows::Sink;

const SET_KNOWN: &str = include_str!("known.sql");
/// What a login without `pg_read_all_stats` gets for the statements of others.
const UNSEEN: &str = "<insufficient privilege>";
const FOR_OWNERS: &[&str] = &[
    "check_constraints",
    "constraint_column_usage",
    "constraint_table_usage",
    "key_column_usage",
    "referential_constraints",
    "table_constraints",
    "triggers",
];

fn names(offered: &[Offered]) -> impl Iterator<Item = &'static str> {
    offered.iter().flat_map(|it| it.names.split(' '))
}

fn offered(name: &Name, inquiry: &Inquiry) -> Result<&'static Offered> {
    let find = |all: &'static [Offered]| {
        all.iter().find(|it| it.names.split(' ').any(|own| own == name.name))
    };
    if name.schema == "information_schema" {
        find(INFORMATION_SCHEMA).ok_or_else(|| not_offered(&name.name, names(INFORMATION_SCHEMA)))
    } else if let Some(diagnostic) = find(DIAGNOSTICS) {
        inquiry.connection().require_diagnostics(&name.name).map(|()| diagnostic)
    } else {
        find(CATALOGS)
            .ok_or_else(|| not_offered(&name.name, names(CATALOGS).chain(names(DIAGNOSTICS))))
    }
}

fn stored(view: &Relation) -> String {
    format!("{}.{}", quote(&view.schema, Dialect::Postgres), quote(&view.name, Dialect::Postgres))
}

/// No condition of the agent's gets past its `OFFSET`, and so to a row that it leaves out.
fn cover(
    view: &Relation,
    rows: &str,
    offered: &Offered,
    conditions: &[(String, String)],
    statements: &str,
) -> String {
    let entries = view.columns.iter().map(|column| {
        let name = quote(&column.name, Dialect::Postgres);
        let replaced =
            offered.replaced.iter().find(|(names, _)| names.split(' ').any(|it| it == column.name));
        match replaced {
            Some((_, value)) => format!(
                "{} AS {name}",
                value.replace("COLUMN", &name).replace("STATEMENTS", statements)
            ),
            None if column.type_name == "aclitem[]" => format!("NULL::text[] AS {name}"),
            // Beside such a value, any number would become the name of its object.
            None if column.type_name.starts_with("reg") => format!("{name}::text AS {name}"),
            None => name,
        }
    });
    let own = conditions.iter().filter(|(name, _)| view.columns.iter().any(|it| it.name == *name));
    let narrowing: String = own.map(|(name, value)| format!(" AND {name} = {value}")).collect();
    let query = format!(
        "SELECT {} FROM {rows} WHERE ({})",
        Vec::from_iter(entries).join(", "),
        offered.rows
    );
    format!("{}{narrowing} OFFSET 0", query.replace("KNOWN", KNOWN))
}

/// The setting that `SHOW` names. None for all.
fn setting_of(show: &Show) -> Option<String> {
    match &*show.words {
        "all" => None,
        "time zone" => Some("timezone".into()),
        "transaction isolation level" => Some("transaction_isolation".into()),
        name => Some(name.into()),
    }
}

fn unknown(key: &str) -> Error {
    let (kind, name) = key.split_at(1);
    let what = if kind == "s" {
        "is no setting that may be shown"
    } else {
        "does not exist or is not granted"
    };
    Rule::Function.refuse(
        format!("`{}` {what}", name.replace('"', "")),
        "`db_tables` lists the tables, `db_describe` shows one, and SHOW ALL has the settings",
    )
}

impl Postgres {
    pub(super) async fn answer_inquiry(
        &mut self,
        inquiry: &Inquiry<'_>,
        granted: &Granted<'_>,
        mut sink: Sink,
    ) -> Result<Sink> {
        let columns = self.by_table(catalog::COLUMNS).await?;
        // Within a transaction, the running statements stay the same.
        self.begin_read();
        let sql = match self.check_inquiry(inquiry, granted, &columns).await {
            Err(error) if self.wire.is_usable() => {
                return crate::session::Session::roll_back(self).await.and(Err(error));
            }
            checked => checked?,
        };
        self.wire.bind("query", &sql, &[], false);
        self.wire.fetch("query", sink.rows_wanted());
        self.wire
            .exchange(Some(&mut sink), true)
            .await
            .map_err(self.explain_failure(Some(&inquiry.permit.reach)))?;
        Ok(sink)
    }

    /// Returns the text to run.
    async fn check_inquiry(
        &mut self,
        inquiry: &Inquiry<'_>,
        granted: &Granted<'_>,
        columns: &[(Name, String)],
    ) -> Result<String> {
        let (reach, mut slots) = (&inquiry.permit.reach, Slots::for_host());
        let (mut queries, mut named) = (Vec::new(), inquiry.named.clone());
        let protected = columns.iter().filter(|(table, column)| granted.protects(table, column));
        let hidden: Vec<_> = protected
            .map(|(table, column)| format!("d{}.{}.{column}", table.schema, table.name))
            .collect();
        for source in &inquiry.sources {
            queries.push(match source {
                Source::Show(show) => {
                    let shown = setting_of(show);
                    named.extend(shown.iter().map(|name| format!("s{name}")));
                    show_query(shown.as_deref())
                }
                Source::Catalog { name, conditions } => {
                    let offered = offered(name, inquiry)?;
                    let view = reach.catalog.get(name).filter(|it| {
                        it.system
                            || it
                                .definition
                                .as_ref()
                                .is_some_and(|sql| sql.contains("pg_stat_statements("))
                    });
                    let view = view.ok_or_else(|| {
                        Error::failed(format!(
                            "this server has no `{}` on its search path",
                            name.name
                        ))
                    })?;
                    let statements = match offered
                        .replaced
                        .iter()
                        .any(|(_, value)| *value == STATEMENT)
                    {
                        true => {
                            self.statements(view, &Vocabulary::new(granted, columns), &mut slots)
                                .await?
                        }
                        false => String::new(),
                    };
                    cover(view, &self.rows_of(view).await?, offered, conditions, &statements)
                }
            });
        }
        let sql = inquiry.fill(&inquiry.permit.sql, &queries);
        let (schemas, tables): (Vec<_>, Vec<_>) =
            granted.tables().map(|it| (&it.schema, &it.name)).unzip();
        self.fill(&slots);
        self.wire
            .rerun(SET_KNOWN, &[&array(schemas), &array(tables), &array(hidden), &array(named)]);
        if let Some(key) = scalar(self.last_rows(false).await?) {
            return Err(unknown(&key));
        }
        self.check_calls(&[&sql], reach).await?;
        self.queue_explain(&sql);
        let plan = self.results(reach).await?.pop().and_then(scalar).unwrap_or_default();
        Plan::parse(plan.as_bytes())?.check_catalogs(reach)?;
        Ok(sql)
    }

    /// The standard's views of constraints show none to a login that can only read, so they lose that test.
    async fn rows_of(&mut self, view: &Relation) -> Result<String> {
        if !FOR_OWNERS.contains(&&*view.name) {
            return Ok(stored(view));
        }
        self.wire.run("SELECT pg_get_viewdef($1::regclass)", &[&stored(view)]);
        let text = scalar(self.last_rows(false).await?).unwrap_or_default();
        let mut pieces = text.trim_end_matches(';').split("pg_has_role(");
        let start = pieces.next().unwrap_or_default().to_owned();
        let unowned = pieces.fold(start, |text, piece| {
            text + "true" + piece.split_once("'USAGE'::text)").unwrap_or_default().1
        });
        // A hidden constraint may have the name of a granted one.
        let known = "(SELECT * FROM pg_constraint WHERE KNOWN ? ('k' || oid)) ";
        Ok(format!("({}) AS unowned", unowned.replace("pg_constraint ", known)))
    }

    /// An expression for the statements of `view` without their values.
    async fn statements(
        &mut self,
        view: &Relation,
        known: &Vocabulary,
        slots: &mut Slots,
    ) -> Result<String> {
        self.wire.run(&format!("SELECT DISTINCT query FROM {}", stored(view)), &[]);
        let texts = self.last_rows(false).await?;
        let shown = texts.into_iter().flatten().flatten().map(|text| {
            (
                hex::encode(Sha256::digest(&text)),
                if text == UNSEEN {
                    text.clone()
                } else {
                    without_values(&text, Dialect::Postgres, known)
                }
                .into(),
            )
        });
        let slot = slots.add(Value::from(Map::from_iter(shown)).to_string(), Dialect::Postgres);
        Ok(format!("(SELECT {slot}::jsonb)"))
    }
}

fn show_query(setting: Option<&str>) -> String {
    match setting {
        Some(name) => format!(
            "SELECT {KNOWN} ->> {} AS {}",
            literal(&format!("s{name}"), Dialect::Postgres),
            quote(name, Dialect::Postgres)
        ),
        None => format!(
            "SELECT name, {KNOWN} ->> ('s' || lower(name)) AS setting, short_desc AS description FROM pg_settings \
             WHERE {KNOWN} ? ('s' || lower(name)) OFFSET 0"
        ),
    }
}
