//! The catalog, from `information_schema`. A stamp is a hash of what that says.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use leine_policy::config::Dialect;
use leine_policy::sql::{
    Column, ColumnPattern, Family, ForeignKey, Index, Kind, Link, Name, Names, Placed, Relation,
    RelationKind, Script, ValueType, lex_own,
};
use leine_policy::text::wildcard;

use super::MySql;
use super::errors::Failure;
use super::value::{Row, list, literal, qualified};
use crate::catalog::{Entries, Stamp, group};

const SYSTEM_SCHEMAS: &[&str] = &["information_schema", "mysql", "performance_schema", "sys"];
const FOREIGN_ENGINES: &[&str] = &["CONNECT", "FEDERATED", "S3", "SPIDER"];
const MOST_SIZES: usize = 20_000;
/// A guess that gets this many characters right has nothing left to learn.
const LONG_PREFIX: u32 = 100;

/// The predicate of an index that the server keeps up but never reads, and that no hint may name.
pub const UNUSED: &str = "hidden from queries";

/// One view of `information_schema`. Its rows start with a schema and a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Tables,
    Columns,
    ColumnNames,
    Triggers,
    Indexes,
    Views,
    Partitions,
    ForeignKeys,
    Checks,
}

impl Part {
    fn query(self, is_mariadb: bool, condition: &str) -> String {
        let listed;
        let (columns, view, rest) = match self {
            Self::Tables => {
                ("table_type, table_comment, engine, create_options, table_rows", "tables", "")
            }
            Self::Columns => {
                listed = format!(
                    "column_name, column_type, is_nullable, column_default, extra, {}, \
                     column_comment, column_key, collation_name, privileges",
                    as_written("generation_expression", is_mariadb)
                );
                (&*listed, "columns", "ORDER BY ordinal_position")
            }
            Self::Indexes => {
                listed = if is_mariadb {
                    "index_name, column_name, non_unique, ignored = 'YES', sub_part".into()
                } else {
                    let key = as_written("expression", is_mariadb);
                    format!(
                        "index_name, COALESCE(column_name, {key}), non_unique, is_visible = 'NO', sub_part"
                    )
                };
                (
                    &*listed,
                    "statistics",
                    "ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index",
                )
            }
            Self::ColumnNames => ("column_name", "columns", "ORDER BY ordinal_position"),
            Self::Triggers => {
                let condition = condition.replacen("table_schema", "event_object_schema", 1);
                return format!(
                    "SELECT event_object_schema, event_object_table, action_statement \
                     FROM information_schema.triggers WHERE {condition}"
                );
            }
            Self::Views => ("view_definition, collation_connection", "views", ""),
            Self::Partitions => (
                "partition_expression, subpartition_expression",
                "partitions",
                "AND partition_ordinal_position = 1",
            ),
            Self::ForeignKeys => (
                "ordinal_position, column_name, referenced_table_schema, referenced_table_name, \
                 referenced_column_name",
                "key_column_usage",
                "AND referenced_table_name IS NOT NULL ORDER BY constraint_name, ordinal_position",
            ),
            Self::Checks if is_mariadb => {
                let condition = condition.replacen("table_schema", "constraint_schema", 1);
                return format!(
                    "SELECT constraint_schema, table_name, check_clause \
                     FROM information_schema.check_constraints WHERE {condition}"
                );
            }
            Self::Checks => (
                "check_clause",
                "table_constraints JOIN information_schema.check_constraints \
                 USING (constraint_schema, constraint_name)",
                "",
            ),
        };
        format!(
            "SELECT table_schema, table_name, {columns} FROM information_schema.{view} WHERE {condition} {rest}"
        )
    }
}

/// MySQL lists an expression with its quotes escaped, and with each of its bytes as a character.
fn as_written(column: &str, is_mariadb: bool) -> String {
    if is_mariadb {
        return column.to_owned();
    }
    let decoded = format!("CONVERT(CAST(CONVERT({column} USING latin1) AS BINARY) USING utf8mb4)");
    // No expression has a NUL, so it can stand for an escaped backslash meanwhile.
    let marked = format!(r"REPLACE(COALESCE({decoded}, {column}), '\\\\', '\0')");
    format!(r"REPLACE(REPLACE({marked}, '\\\'', '\''), '\0', '\\')")
}

/// A relation while it is put together.
struct Draft {
    relation: Relation,
    hasher: DefaultHasher,
    is_clustered: bool,
    is_partitioned: bool,
}

/// The operand of `IN`. The catalog's character set ends at U+FFFF, and comparing beyond it fails.
pub fn names_sql<'n>(names: impl IntoIterator<Item = &'n String>) -> String {
    let possible = names.into_iter().filter(|name| name.chars().all(|c| c <= '\u{ffff}'));
    Some(list(possible.map(|name| literal(name)))).filter(|l| !l.is_empty()).unwrap_or("''".into())
}

impl MySql {
    /// One condition for each database, since MariaDB would otherwise open all of them.
    fn schema_conditions(&self) -> BTreeSet<String> {
        let named = self.elsewhere.iter().map(|(schema, _)| schema);
        if named.clone().any(|schema| schema.contains('*')) {
            return ["table_schema <> 'information_schema'".to_owned()].into();
        }
        let catalog = crate::session::Session::empty_catalog(self);
        let beyond = self.trial.beyond.iter().map(|table| &table.schema);
        let schemas =
            named.chain(beyond).chain([&self.database]).map(|schema| literal(&catalog.key(schema)));
        schemas.map(|schema| format!("table_schema = {schema}")).collect()
    }

    /// Outside the url's database only what guard.toml names exists, so `*` does not span the server.
    fn is_in_scope(&self, schema: &str, table: &str) -> bool {
        let matches = |pattern: &str, name: &str| match self.case_sensitive {
            true => wildcard(pattern, name),
            false => wildcard(&pattern.to_lowercase(), &name.to_lowercase()),
        };
        schema == self.database
            || self.elsewhere.iter().any(|(s, t)| matches(s, schema) && matches(t, table))
    }

    /// The rows of each part that are in scope, in one round trip.
    async fn ask(&mut self, parts: &[Part], filter: &str) -> Result<Vec<(Part, Row)>, Failure> {
        let (mut asked, mut sql) = (Vec::new(), String::new());
        for schema in self.schema_conditions() {
            for part in parts {
                sql += &part.query(self.is_mariadb, &format!("{schema} AND {filter}"));
                sql.push(';');
                asked.push(*part);
            }
        }
        let replies = asked.into_iter().zip(self.link.batch(&sql).await?);
        let rows = replies.flat_map(|(part, r)| r.rows.into_iter().map(move |row| (part, row)));
        let is_wanted = |table: Name| {
            self.is_in_scope(&table.schema, &table.name) || self.trial.beyond.contains(&table)
        };
        Ok(rows
            .filter(|(_, row)| is_wanted(Name { schema: row[0].text(), name: row[1].text() }))
            .collect())
    }

    fn outline(&self, row: &Row) -> Relation {
        let (schema, kind) = (row[0].text(), row[2].text());
        let is_view = kind.ends_with("VIEW");
        Relation {
            name: row[1].text(),
            kind: match FOREIGN_ENGINES.contains(&&*row[4].text().to_uppercase()) {
                _ if is_view => RelationKind::View,
                true => RelationKind::ForeignTable,
                false => RelationKind::Table,
            },
            system: SYSTEM_SCHEMAS.contains(&&*schema.to_lowercase())
                || !self.is_in_scope(&schema, &row[1].text()),
            visible: schema == self.database,
            in_default_schema: schema == self.database,
            comment: row[3].filled().filter(|_| !is_view),
            // Stays empty if the login may not see it, and then nothing can be traced through it.
            definition: is_view.then(String::new),
            schema,
            ..Relation::default()
        }
    }

    /// For a part with one text in each row.
    pub(super) async fn by_table(&mut self, part: Part) -> Result<Vec<(Name, String)>, Failure> {
        let rows = self.ask(&[part], "TRUE").await?.into_iter();
        Ok(rows
            .map(|(_, row)| (Name { schema: row[0].text(), name: row[1].text() }, row[2].text()))
            .collect())
    }

    pub(super) async fn all_foreign_keys(&mut self) -> Result<Vec<Link>, Failure> {
        let mut keys = Vec::new();
        let mut rows = self.ask(&[Part::ForeignKeys], "TRUE").await?;
        rows.sort_by_key(|(_, row)| (row[0].text(), row[1].text()));
        for of_table in rows.chunk_by(|a, b| a.1[..2] == b.1[..2]) {
            let (mut own, first) = (Vec::new(), &of_table[0].1);
            of_table.iter().for_each(|(_, row)| add_key_part(&mut own, &row[2..]));
            keys.extend(
                own.into_iter()
                    .map(|key| (Name { schema: first[0].text(), name: first[1].text() }, key)),
            );
        }
        Ok(keys)
    }

    pub(super) async fn list_relations(&mut self) -> Result<Vec<Relation>, Failure> {
        let rows = self.ask(&[Part::Tables], "TRUE").await?;
        Ok(rows.iter().map(|(_, row)| self.outline(row)).collect())
    }

    pub(super) async fn table_with_column(
        &mut self,
        pattern: ColumnPattern<'_>,
    ) -> Result<Option<String>, Failure> {
        let [schema, table, column] = crate::database::like_operands(pattern).map(|p| literal(&p));
        let filter = format!(
            "LOWER(table_schema) LIKE {schema} ESCAPE '!' AND LOWER(table_name) LIKE {table} ESCAPE '!' \
             AND LOWER(column_name) LIKE {column} ESCAPE '!'"
        );
        Ok(self.ask(&[Part::Columns], &filter).await?.first().map(|(_, row)| row[1].text()))
    }

    pub(super) async fn holds(&mut self, stamp: &Stamp) -> Result<bool, Failure> {
        let Entries { relations, functions } = self.load_entries(&stamp.names, false).await?;
        let stamps = relations.values().map(|e| e.stamp).chain(functions.values().map(|e| e.stamp));
        Ok(stamps.fold(0, i64::wrapping_add) == stamp.sum)
    }

    /// Constraints are no part of a stamp, so checking one does without them.
    pub(super) async fn load_entries(
        &mut self,
        names: &Names,
        with_constraints: bool,
    ) -> Result<Entries, Failure> {
        let catalog = crate::session::Session::empty_catalog(self);
        let mut drafts = BTreeMap::new();
        if self.sizes.len() > MOST_SIZES {
            self.sizes.clear();
        }
        if !names.relations.is_empty() {
            let mut parts = vec![Part::Tables, Part::Columns, Part::Indexes];
            parts.extend([Part::ForeignKeys, Part::Checks].iter().filter(|_| with_constraints));
            self.add(&parts, &names.relations, &mut drafts).await?;
            drafts.retain(|name, _| names.relations.contains(&*catalog.key(&name.name)));
        }
        for part in [Part::Views, Part::Partitions] {
            let has_part = |draft: &&Draft| match part {
                Part::Views => draft.relation.is_view(),
                _ => draft.is_partitioned,
            };
            let names = drafts.values().filter(has_part).map(|draft| draft.relation.name.clone());
            let names: BTreeSet<_> = names.collect();
            if !names.is_empty() {
                self.add(&[part], &names, &mut drafts).await?;
            }
        }
        for draft in drafts.values_mut().filter(|_| with_constraints) {
            self.read_view_exactly(&mut draft.relation).await?;
        }
        let relations = drafts.into_values().map(|Draft { mut relation, hasher, .. }| {
            let view = relation.definition.as_deref().filter(|_| with_constraints);
            relation.depends = view.and_then(|text| tables_in(text, &catalog)).unwrap_or_default();
            (catalog.key(&relation.name).into_owned(), stamp_of(&hasher), relation)
        });
        let relations = group(relations);
        let functions = self.load_functions(&names.functions).await?.into_iter().map(|function| {
            let mut hasher = DefaultHasher::new();
            (&function.schema, &function.name).hash(&mut hasher);
            (function.name.clone(), stamp_of(&hasher), function)
        });
        Ok(Entries { relations, functions: group(functions) })
    }

    /// `information_schema` loses characters of a view's text, and shows internal functions in it.
    async fn read_view_exactly(&mut self, view: &mut Relation) -> Result<(), Failure> {
        let name = qualified(&view.schema, &view.name);
        // MariaDB lists no columns of a broken view, nor of one that calls a function unseen by the login.
        if view.is_view() && view.columns.is_empty() {
            match self.link.compile(&format!("SELECT * FROM {name}")).await {
                Ok(names) => {
                    view.columns =
                        names.into_iter().map(|name| Column { name, ..Column::default() }).collect()
                }
                Err(failure) if failure.is_fatal() => return Err(failure),
                Err(_) => {
                    view.fault =
                        Some("it refers to something that is gone, or that may not be used".into())
                }
            }
        }
        if view.fault.is_some() || view.definition.as_ref().is_none_or(String::is_empty) {
            return Ok(());
        }
        match self.link.rows(&format!("SHOW CREATE VIEW {name}")).await {
            Ok(rows) => {
                let query = rows.first().and_then(|row| query_of_view(&row[1].text()));
                view.definition = query.or(view.definition.take());
            }
            Err(failure) if failure.is_fatal() => return Err(failure),
            // It takes rights on the view's tables, without which the view is never taken apart.
            Err(_) => {}
        }
        Ok(())
    }

    async fn add(
        &mut self,
        parts: &[Part],
        names: &BTreeSet<String>,
        drafts: &mut BTreeMap<Name, Draft>,
    ) -> Result<(), Failure> {
        for (part, row) in self.ask(parts, &format!("table_name IN ({})", names_sql(names))).await?
        {
            let name = Name { schema: row[0].text(), name: row[1].text() };
            if part == Part::Tables {
                let mut hasher = DefaultHasher::new();
                row[..5].iter().for_each(|value| value.text().hash(&mut hasher));
                self.sizes.extend(row[6].number().map(|rows| (name.clone(), rows)));
                let draft = Draft {
                    relation: self.outline(&row),
                    hasher,
                    is_clustered: !["MyISAM", "Aria", "MEMORY"].contains(&&*row[4].text()),
                    is_partitioned: row[5].text().contains("partitioned"),
                };
                drafts.insert(name, draft);
            } else if let Some(draft) = drafts.get_mut(&name) {
                draft.add(part, &row[2..], self.is_mariadb);
            }
        }
        Ok(())
    }
}

/// Small enough that many can be added up.
fn stamp_of(hasher: &DefaultHasher) -> i64 {
    (hasher.finish() >> 20).cast_signed()
}

pub fn tables_in(definition: &str, catalog: &leine_policy::sql::Catalog) -> Option<Vec<Name>> {
    let mut names = BTreeSet::new();
    let script = Script::parse_own(definition, Dialect::MySql).ok()?;
    let note = |placement: leine_policy::sql::Placement| {
        names.insert(placement.name);
        Ok(Placed::Kept)
    };
    script.place_tables(catalog, note).ok()?;
    Some(names.into_iter().collect())
}

/// The query in `CREATE … VIEW … AS query [WITH … CHECK OPTION]`.
pub fn query_of_view(create: &str) -> Option<String> {
    // The definer before it is written with `@`.
    let text = &create[create.find(" VIEW `")?..];
    let tokens = lex_own(text, Dialect::MySql).ok()?;
    let query = &tokens[tokens.iter().position(|token| token.is("as"))? + 1..];
    let query = match query {
        [query @ .., with, _, check, _] if with.is("with") && check.is("check") => query,
        query => query,
    };
    Some(text[query.first()?.start..query.last()?.end()].to_owned())
}

fn value_type(type_name: &str, collation: Option<String>, not_null: bool) -> ValueType {
    const BYTES: &[&str] =
        &["binary", "blob", "geometry", "point", "linestring", "polygon", "collection", "vector"];
    let base = type_name.split(['(', ' ']).next().unwrap_or_default();
    let family = match base {
        _ if collation.is_some() => Family::Text,
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "bit" | "year" => Family::Integer,
        "decimal" => Family::Decimal,
        "float" | "double" => Family::Float,
        "uuid" => Family::Uuid,
        _ if BYTES.iter().any(|end| base.ends_with(end)) => Family::Binary,
        _ => Family::Other,
    };
    // No text converts back to an equal value of these.
    let ungroupable = ["float", "json"].contains(&base);
    let scale = type_name.split([',', ')']).nth(1).and_then(|digits| digits.parse().ok());
    ValueType {
        family,
        // The text of a time, and so its token, has as many digits as its type.
        name: match ["date", "time", "year"].iter().any(|it| base.starts_with(it)) {
            true if base != "year" => type_name.split(' ').next().unwrap_or_default().into(),
            true => base.into(),
            false => String::new(),
        },
        collation,
        ungroupable,
        defies_tokens: false,
        odd_null_test: not_null && ["date", "datetime"].contains(&base),
        scale: scale.filter(|_| family == Family::Decimal),
    }
}

impl Draft {
    fn add(&mut self, part: Part, row: &[super::value::Datum], is_mariadb: bool) {
        if !matches!(part, Part::ForeignKeys | Part::Checks) {
            row.iter().for_each(|value| value.text().hash(&mut self.hasher));
        }
        let relation = &mut self.relation;
        match part {
            Part::Tables | Part::ColumnNames | Part::Triggers => {}
            Part::Columns => {
                // Without a primary key, this marks the unique key that takes its place.
                if row[7].text() == "PRI" && self.is_clustered && !relation.is_view() {
                    relation.stored_by.push(row[0].text());
                }
                relation.columns.push(column(row, is_mariadb));
            }
            Part::Indexes => {
                let name = row[0].text();
                if name == "PRIMARY" {
                    relation.primary_key.push(row[1].text());
                }
                match relation.indexes.last_mut().filter(|index| index.name == name) {
                    Some(index) => index.columns.push(row[1].text()),
                    None => relation.indexes.push(Index {
                        name,
                        columns: vec![row[1].text()],
                        unique: row[2].text() == "0",
                        predicate: (row[3].text() == "1").then(|| UNUSED.into()),
                        ..Index::default()
                    }),
                }
                if let Some(index) = relation.indexes.last_mut()
                    && row[4].number::<u32>().is_some_and(|length| length < LONG_PREFIX)
                {
                    index.shortened.push(row[1].text());
                }
            }
            Part::Views => {
                (relation.definition, relation.collation) = (Some(row[0].text()), row[1].filled())
            }
            Part::Partitions => {
                relation.stored_by.extend(row.iter().filter_map(|e| e.filled()));
                // `PARTITION BY KEY ()` goes by a unique key.
                if row[0].filled().is_none() {
                    let keys = relation.indexes.iter().filter(|index| index.unique);
                    relation.stored_by.extend(keys.flat_map(|index| index.columns.clone()));
                }
            }
            Part::ForeignKeys => add_key_part(&mut relation.foreign_keys, row),
            Part::Checks => relation.checks.push(row[0].text()),
        }
    }
}

fn add_key_part(keys: &mut Vec<ForeignKey>, row: &[super::value::Datum]) {
    if row[0].text() == "1" {
        let table = Name { schema: row[2].text(), name: row[3].text() };
        keys.push(ForeignKey { table, ..ForeignKey::default() });
    }
    if let Some(key) = keys.last_mut() {
        key.columns.push(row[1].text());
        key.references.push(row[4].text());
    }
}

fn column(row: &[super::value::Datum], is_mariadb: bool) -> Column {
    let (mut type_name, default, extra) = (row[1].text(), row[3].text(), row[4].text());
    let mut values = Vec::new();
    if type_name.starts_with("enum(") {
        let labels = lex_own(&type_name, Dialect::MySql).unwrap_or_default();
        let labels = labels.iter().filter(|token| token.kind == Kind::Text);
        values = labels.map(|label| label.unquoted().replace("\\\\", "\\")).collect();
        type_name = "enum".into();
    }

    // MariaDB gives a default as SQL, and MySQL as the bare value unless it is an expression.
    let default = match is_mariadb || extra.contains("DEFAULT_GENERATED") {
        _ if row[3].is_null() => None,
        true => Some(default).filter(|default| default != "NULL"),
        false => Some(literal(&default)),
    };
    Column {
        name: row[0].text(),
        value_type: value_type(&type_name, row[8].filled(), row[2].text() == "NO").into(),
        invisible: extra.contains("INVISIBLE"),
        forbidden: !row[9].text().contains("select"),
        type_name,
        not_null: row[2].text() == "NO",
        default,
        generated: row[5].filled(),
        serial: extra.contains("auto_increment"),
        stamped_on_update: extra.to_lowercase().contains("on update"),
        comment: row[6].filled(),
        values,
    }
}
