//! Reads some rows of each table, for `init` and `check` to judge. They stay in memory, and are never shown.

use async_trait::async_trait;
use leine_db::{Database, Job, Survey, Witness};
use leine_policy::Result;
use leine_policy::private::{Hint, hint};
use leine_policy::rights::Access;
use leine_policy::sql::{
    self, Catalog, Family, Purpose, Relation, RelationKind, Routine, Script, StandIns, quote,
};
use leine_setup::init::{Column, Content, Table};
use serde_json::Value;

use super::progress::Bar;

/// Of one table.
pub const MOST_ROWS: u64 = 3_000;
const FEWEST_ROWS: u64 = 120;
/// Of all tables together, unless each would then get too few.
const ALL_ROWS: u64 = 240_000;
/// The rows come from both ends of a table, and from places between them.
const WINDOWS: u64 = 6;
/// Of a binary value.
const MOST_BYTES: usize = 2_000;

type Rows = Vec<Vec<Value>>;

/// The queries are the host's own, and compare nothing.
struct Nobody;

#[async_trait]
impl Witness for Nobody {
    fn sees(&self, _: &Script, _: &Catalog, _: &Access) {}

    async fn spend(&self, _: &[String]) -> Result<()> {
        Ok(())
    }
}

pub struct Sampler<'a> {
    pub database: &'a Database,
    /// It masks nothing.
    pub access: &'a Access<'a>,
    pub survey: &'a Survey,
}

impl Sampler<'_> {
    /// `relations` with their samples. One that cannot be read gets none, and is judged as an empty one is.
    pub async fn sample(&self, relations: &[&Relation]) -> Vec<Table> {
        let window =
            (ALL_ROWS / relations.len().max(1) as u64).clamp(FEWEST_ROWS, MOST_ROWS) / WINDOWS;
        let (mut tables, mut bar) = (Vec::new(), Bar::new("Sampling", relations.len()));
        for relation in relations {
            let mut table = outline(relation, &self.survey.catalog);
            // A view could take any time, and its tables are judged anyway.
            if ![RelationKind::View, RelationKind::ForeignTable].contains(&relation.kind) {
                self.fill(&mut table, relation, window).await;
            }
            tables.push(table);
            bar.advance();
        }
        self.note_triggers(&mut tables, relations);
        tables
    }

    async fn fill(&self, table: &mut Table, relation: &Relation, window: u64) {
        let name = |name: &str| quote(name, self.survey.catalog.dialect);
        let is_wanted = |(column, described): &(&mut Column, &sql::Column)| {
            let is_named = hint(&relation.name, &column.name, &column.data_type) > Hint::Harmless;
            !described.forbidden
                && (column.content != Content::Plain
                    || is_named
                    || column.name.to_lowercase().ends_with("id"))
        };
        let mut columns: Vec<_> = table
            .columns
            .iter_mut()
            .zip(&relation.columns)
            .filter(is_wanted)
            .map(|it| it.0)
            .collect();
        let values = columns.iter().map(|column| match column.content {
            Content::Bytes => format!("substr({}, 1, {MOST_BYTES})", name(&column.name)),
            _ => name(&column.name),
        });
        let is_readable =
            |key: &&String| relation.columns.iter().any(|it| it.name == **key && !it.forbidden);
        let key = relation.primary_key.first().filter(is_readable).map(|key| name(key));
        let list = Vec::from_iter(values.chain(key.clone())).join(", ");
        let from = format!("{}.{}", name(&relation.schema), name(&relation.name));
        for row in self
            .windows(
                &format!("SELECT {list} FROM {from}"),
                key.map(|key| format!("{from}.{key}")),
                window,
            )
            .await
        {
            for (column, cell) in columns.iter_mut().zip(row) {
                column.sample.push(text_of(cell));
            }
        }
    }

    /// If there is a `key`, it is the last column of `select`.
    async fn windows(&self, select: &str, key: Option<String>, size: u64) -> Rows {
        let Some(key) = key else {
            return self.rows(&format!("{select} LIMIT {}", size * WINDOWS)).await.0;
        };
        let (mut rows, is_cut) = self.rows(&format!("{select} ORDER BY {key} LIMIT {size}")).await;
        if (rows.len() as u64) < size && !is_cut {
            return rows;
        }
        let (last, _) = self.rows(&format!("{select} ORDER BY {key} DESC LIMIT {size}")).await;
        let number = |rows: &Rows| rows.last()?.last()?.as_i64().map(i128::from);
        let between = i128::from(WINDOWS - 2);
        match number(&rows).zip(number(&last)) {
            Some((low, high)) => {
                let bound = |at: i128| low + (high - low) * at / between;
                for at in (0..between).filter(|_| low < high) {
                    let range = format!("{key} > {} AND {key} <= {}", bound(at), bound(at + 1));
                    // Where a part has more rows than a window, its last ones come.
                    rows.extend(
                        self.rows(&format!(
                            "{select} WHERE {range} ORDER BY {key} DESC LIMIT {size}"
                        ))
                        .await
                        .0,
                    );
                }
            }
            None => rows.extend(
                self.rows(&format!(
                    "{select} ORDER BY {key} LIMIT {} OFFSET {size}",
                    size * (WINDOWS - 2)
                ))
                .await
                .0,
            ),
        }
        rows.extend(last);
        rows
    }

    /// Also returns whether they were cut for their size.
    async fn rows(&self, sql: &str) -> (Rows, bool) {
        let read = async {
            let script = &Script::parse(sql, self.survey.catalog.dialect).ok()?;
            let (access, stand_ins) = (self.access, &StandIns::default());
            let job = Job { access, script, stand_ins, witness: &Nobody, is_repeat: false };
            let mut answer: Value =
                self.database.read(job, Purpose::Query).await.ok()?.json.parse().ok()?;
            Some((serde_json::from_value(answer["rows"].take()).ok()?, answer["truncated"] == true))
        };
        read.await.unwrap_or_default()
    }

    fn note_triggers(&self, tables: &mut [Table], relations: &[&Relation]) {
        let catalog = &self.survey.catalog;
        for (name, source) in &self.survey.triggers {
            let Some((own, routine)) =
                catalog.get(name).zip(Routine::read(source, catalog.dialect).ok())
            else {
                continue;
            };
            for copied in routine.copies(own, catalog) {
                let Some(at) = relations.iter().position(|it| it.is(copied.table)) else {
                    continue;
                };
                for column in tables[at].columns.iter_mut().filter(|it| it.name == copied.column) {
                    column.filled_from.push((own.label(), copied.from.clone()));
                }
            }
        }
    }
}

fn text_of(cell: Value) -> Option<String> {
    match cell {
        Value::Null => None,
        Value::String(text) => match text
            .strip_prefix("\\x")
            .and_then(|digits| hex::decode(digits).ok())
        {
            Some(bytes) => Some(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()),
            None => Some(text),
        },
        other => Some(other.to_string()),
    }
}

fn outline(relation: &Relation, catalog: &Catalog) -> Table {
    let refers_to = |name: &String| {
        relation.foreign_keys.iter().find_map(|key| {
            let at = key.columns.iter().position(|it| it == name)?;
            Some((catalog.get(&key.table)?.label(), key.references.get(at)?.clone()))
        })
    };
    let content = |column: &sql::Column| {
        if column.value_type.family == Family::Binary
            || column.type_name.eq_ignore_ascii_case("blob")
        {
            Content::Bytes
        } else if column.holds_text() {
            Content::Text
        } else {
            Content::Plain
        }
    };
    let columns = relation.columns.iter().map(|column| Column {
        name: column.name.clone(),
        data_type: column.type_name.clone(),
        content: content(column),
        is_key: relation.primary_key.contains(&column.name),
        refers_to: refers_to(&column.name),
        ..Column::default()
    });
    Table {
        schema: (!relation.in_default_schema).then(|| relation.schema.clone()),
        name: relation.name.clone(),
        columns: columns.collect(),
        is_view: relation.kind == RelationKind::View,
        has_row_security: !relation.policies.is_empty(),
    }
}
