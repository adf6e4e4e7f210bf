//! Reads some rows of each table, for `init` and `check` to judge. They stay in memory, and are never shown.

use async_trait::async_trait;
use leine_db::{Database, Job, Witness};
use leine_policy::Result;
use leine_policy::rights::Access;
use leine_policy::sql::{
    Catalog, Family, Purpose, Relation, RelationKind, Script, StandIns, quote,
};
use leine_setup::init::{Column, Table};
use serde_json::Value;

use super::progress::Bar;

/// From each end of a table.
pub const ROWS: u64 = 500;

/// The queries are the host's own, and compare nothing.
struct Nobody;

#[async_trait]
impl Witness for Nobody {
    fn sees(&self, _: &Script, _: &Catalog, _: &Access) {}

    async fn spend(&self, _: &[String]) -> Result<()> {
        Ok(())
    }
}

/// `relations` with their samples. One that cannot be read gets none, and is judged as an empty one is.
pub async fn sampled(
    database: &Database,
    access: &Access<'_>,
    catalog: &Catalog,
    relations: &[&Relation],
) -> Vec<Table> {
    let (mut tables, mut bar) = (Vec::new(), Bar::new("Sampling", relations.len()));
    for relation in relations {
        let mut table = outline(relation, catalog);
        let is_sampled = |at: &usize| {
            let column = &relation.columns[*at];
            !column.forbidden
                && column.value_type.family != Family::Binary
                && !column.type_name.eq_ignore_ascii_case("blob")
        };
        let columns: Vec<_> = (0..relation.columns.len()).filter(is_sampled).collect();
        for sql in queries(relation, &columns, catalog) {
            let (rows, is_all) = rows(database, access, &sql, catalog).await.unwrap_or_default();
            for (cell, at) in rows.into_iter().flat_map(|row| row.into_iter().zip(&columns)) {
                let text = cell.as_str().map_or_else(|| cell.to_string(), str::to_owned);
                table.columns[*at].sample.push((!cell.is_null()).then_some(text));
            }
            if is_all {
                break;
            }
        }
        tables.push(table);
        bar.advance();
    }
    tables
}

/// For the first rows and the last. A view could take any time, and its tables are judged anyway.
fn queries(table: &Relation, columns: &[usize], catalog: &Catalog) -> Vec<String> {
    let name = |name: &str| quote(name, catalog.dialect);
    let list = Vec::from_iter(columns.iter().map(|at| name(&table.columns[*at].name))).join(", ");
    let first = format!("SELECT {list} FROM {}.{}", name(&table.schema), name(&table.name));
    let last = table.primary_key.first().map(|key| format!("{first} ORDER BY {} DESC", name(key)));
    let is_stored = [RelationKind::Table, RelationKind::MaterializedView].contains(&table.kind);
    [Some(first), last]
        .into_iter()
        .flatten()
        .filter(|_| is_stored)
        .map(|it| format!("{it} LIMIT {ROWS}"))
        .collect()
}

/// Also returns whether the table has no more.
async fn rows(
    database: &Database,
    access: &Access<'_>,
    sql: &str,
    catalog: &Catalog,
) -> Option<(Vec<Vec<Value>>, bool)> {
    let script = &Script::parse(sql, catalog.dialect).ok()?;
    let job =
        Job { access, script, stand_ins: &StandIns::default(), witness: &Nobody, is_repeat: false };
    let mut answer: Value = database.read(job, Purpose::Query).await.ok()?.json.parse().ok()?;
    let rows: Vec<_> = serde_json::from_value(answer["rows"].take()).ok()?;
    let is_all = (rows.len() as u64) < ROWS && answer["truncated"] == false;
    Some((rows, is_all))
}

fn outline(relation: &Relation, catalog: &Catalog) -> Table {
    let refers_to = |name: &String| {
        relation.foreign_keys.iter().find_map(|key| {
            let at = key.columns.iter().position(|it| it == name)?;
            Some((catalog.get(&key.table)?.label(), key.references.get(at)?.clone()))
        })
    };
    let columns = relation.columns.iter().map(|column| Column {
        name: column.name.clone(),
        data_type: column.type_name.clone(),
        refers_to: refers_to(&column.name),
        sample: Vec::new(),
    });
    Table {
        schema: (!relation.in_default_schema).then(|| relation.schema.clone()),
        name: relation.name.clone(),
        columns: columns.collect(),
        is_view: relation.kind == RelationKind::View,
        has_row_security: !relation.policies.is_empty(),
    }
}
