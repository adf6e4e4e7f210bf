//! SQLite's catalog, partly from pragmas and partly from the text of each `CREATE`.

use std::collections::{BTreeSet, HashMap};

use leine_policy::Error;
use leine_policy::config::Dialect;
use leine_policy::sql::{
    Column, Family, ForeignKey, Index, Kind, Link, Name, Relation, RelationKind, Script, Token,
    ValueType, lex_own, literal, quote,
};
use rusqlite::{Connection, Row};

use super::handle::Failure;
use super::{SCHEMA, collations};
use crate::catalog::Entry;

type Loaded<T> = Result<T, Failure>;

/// Modules whose columns show those of the same name in a `content` table.
const FULL_TEXT: &[&str] = &["fts3", "fts4", "fts5"];
/// Modules that show the words of the full-text index which they name.
const VOCABULARIES: &[&str] = &["fts4aux", "fts5vocab"];
/// Modules that show the file's own pages.
const PAGES: &[&str] = &["dbstat", "sqlite_dbpage"];

pub fn schema_version(db: &Connection) -> Loaded<i64> {
    Ok(db.prepare_cached("PRAGMA schema_version")?.query_row([], |row| row.get(0))?)
}

pub fn all<T>(
    db: &Connection,
    sql: &str,
    name: &str,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> Loaded<Vec<T>> {
    Ok(db.prepare_cached(sql)?.query_map([name], read)?.collect::<Result<_, _>>()?)
}

/// A schema may have been written in another encoding.
pub fn lossy(row: &Row, at: usize) -> rusqlite::Result<String> {
    Ok(String::from_utf8_lossy(row.get_ref(at)?.as_bytes_or_null()?.unwrap_or_default())
        .into_owned())
}

fn outline(row: &Row) -> rusqlite::Result<Relation> {
    let (name, kind) = (lossy(row, 0)?, lossy(row, 1)?);
    Ok(Relation {
        schema: SCHEMA.into(),
        kind: match &*kind {
            "view" => RelationKind::View,
            "virtual" => RelationKind::VirtualTable,
            _ => RelationKind::Table,
        },
        system: kind == "shadow" || name.to_lowercase().starts_with("sqlite_"),
        visible: true,
        in_default_schema: true,
        name,
        ..Relation::default()
    })
}

pub fn list(db: &Connection) -> Loaded<Vec<Relation>> {
    all(db, "SELECT name, type FROM pragma_table_list WHERE schema = ?1", SCHEMA, outline)
}

pub fn columns(db: &Connection) -> Loaded<Vec<(Name, String)>> {
    let mut columns = Vec::new();
    for table in list(db)?.iter().filter(|it| !it.system) {
        // A broken view has none, nor has a table whose module is missing.
        let names =
            all(db, "SELECT name FROM pragma_table_xinfo(?1)", &table.name, |row| lossy(row, 0));
        columns.extend(names.into_iter().flatten().map(|name| (table.full_name(), name)));
    }
    Ok(columns)
}

pub fn all_foreign_keys(db: &Connection) -> Loaded<Vec<Link>> {
    let mut keys = Vec::new();
    for table in list(db)?.iter().filter(|it| it.kind == RelationKind::Table && !it.system) {
        keys.extend(
            foreign_keys(db, &table.name).into_iter().flatten().map(|key| (table.full_name(), key)),
        );
    }
    keys.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(keys)
}

pub fn triggers(db: &Connection) -> Loaded<Vec<(Name, String)>> {
    let sql = "SELECT tbl_name, sql FROM sqlite_schema WHERE type = ?1";
    all(db, sql, "trigger", |row| Ok((in_main(lossy(row, 0)?), lossy(row, 1)?)))
}

pub fn find_column(db: &Connection, operands: [String; 3]) -> Loaded<Option<String>> {
    let [schema, table, column] = operands;
    let tables = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') \
        AND 'main' LIKE ?1 ESCAPE '!' AND name LIKE ?2 ESCAPE '!' AND sql LIKE '%' || ?3 || '%' ESCAPE '!'";
    let mut tables = db.prepare(tables)?;
    let tables = tables.query_map([&schema, &table, &column], |row| lossy(row, 0))?;
    // One by one, as a broken view fails the question.
    let mut has =
        db.prepare("SELECT 1 FROM pragma_table_xinfo(?1) WHERE name LIKE ?2 ESCAPE '!'")?;
    Ok(tables.flatten().find(|table| has.exists([table, &column]) == Ok(true)))
}

/// An entry for every name, and the schema version that they all belong to.
pub fn load(
    db: &Connection,
    names: BTreeSet<String>,
) -> Loaded<(i64, HashMap<String, Entry<Relation>>)> {
    let _snapshot = db.unchecked_transaction()?;
    let version = schema_version(db)?;
    // Only a statement that reads a table makes the handle notice a new schema.
    db.execute_batch("SELECT 1 FROM sqlite_schema LIMIT 0")?;
    let mut entries = HashMap::new();
    for name in names {
        let mut found = all(
            db,
            "SELECT name, type FROM pragma_table_list(?1) WHERE schema = 'main'",
            &name,
            outline,
        )?;
        for relation in &mut found {
            match complete(db, relation) {
                Err(Failure(Error::Failed(fault))) => relation.fault = Some(fault),
                other => other?,
            }
        }
        entries.insert(name, Entry { found: found.into(), stamp: 0 });
    }
    Ok((version, entries))
}

pub fn create_text(db: &Connection, name: &str) -> Loaded<String> {
    let sql = "SELECT coalesce(sql, '') FROM sqlite_schema WHERE name = ?1 AND type <> 'trigger'";
    Ok(all(db, sql, name, |row| lossy(row, 0))?.pop().unwrap_or_default())
}

fn in_main(name: String) -> Name {
    Name { schema: SCHEMA.into(), name }
}

fn complete(db: &Connection, relation: &mut Relation) -> Loaded<()> {
    let name = relation.name.clone();
    let text = create_text(db, &name)?;
    let create =
        Create { tokens: lex_own(&text, Dialect::Sqlite).unwrap_or_default(), text: &text };
    let columns = "SELECT name, type, \"notnull\", dflt_value, hidden > 1 FROM pragma_table_xinfo(?1) WHERE hidden <> 1";
    relation.columns = all(db, columns, &name, |row| {
        let name = lossy(row, 0)?;
        // If the text cannot be read, the whole of it counts as the expression.
        let generated =
            row.get::<_, bool>(4)?.then(|| create.generated(&name).unwrap_or(&text).to_owned());
        Ok(Column {
            name,
            type_name: lossy(row, 1)?,
            not_null: row.get(2)?,
            default: Some(lossy(row, 3)?).filter(|default| !default.is_empty()),
            generated,
            ..Column::default()
        })
    })?;
    let may_collate = relation.is_view() || create.tokens.iter().any(|token| token.is("collate"));
    add_value_types(db, relation, may_collate);
    match relation.kind {
        RelationKind::View => {
            let definition = create.after("as").unwrap_or_default();
            let script = Script::parse_own(definition, Dialect::Sqlite);
            let names = script.map(|script| script.names().relations).unwrap_or_default();
            relation.depends = names.into_iter().map(in_main).collect();
            let closed = closed(db, definition);
            relation.is_respelled = closed.is_some();
            relation.definition = closed.or(Some(definition.to_owned()));
        }
        RelationKind::VirtualTable => add_module(db, relation, &create)?,
        _ => {
            relation.checks = create.bracketed_after("check").map(str::to_owned).collect();
            add_keys(db, relation)?;
        }
    }
    Ok(())
}

/// A view's query with single quotes around its strings, if it has any in double quotes.
///
/// Those are strings only as long as no column has their name, and for a view in a subquery the
/// columns of the agent's own query count too.
fn closed(db: &Connection, definition: &str) -> Option<String> {
    let tokens = lex_own(definition, Dialect::Sqlite).ok()?;
    let quoted: Vec<_> = tokens.iter().filter(|token| token.text.starts_with('"')).collect();
    let mut is_string = vec![false; quoted.len()];
    loop {
        let (mut text, mut starts, mut copied) = (String::new(), Vec::new(), 0);
        for (token, is_string) in quoted.iter().zip(&is_string) {
            text += &definition[std::mem::replace(&mut copied, token.end())..token.start];
            starts.push(text.len());
            text += &if *is_string { literal } else { quote }(&token.unquoted(), Dialect::Sqlite);
        }
        text += &definition[copied..];
        let unknown = match starts.first().map(|_| db.prepare(&text))? {
            Err(rusqlite::Error::SqlInputError { offset, .. }) => {
                starts.iter().position(|start| i32::try_from(*start) == Ok(offset))
            }
            _ => None,
        };
        match unknown.filter(|at| !is_string[*at]) {
            Some(at) => is_string[at] = true,
            None => {
                return (is_string.contains(&true) || db.prepare(&text).is_err()).then_some(text);
            }
        }
    }
}

fn add_module(db: &Connection, table: &mut Relation, create: &Create) -> Loaded<()> {
    let using = create.tokens.iter().position(|token| token.is("using"));
    let arguments = using.and_then(|at| create.tokens.get(at + 1..)).unwrap_or_default();
    let module = arguments.first().map(|name| name.unquoted().to_lowercase()).unwrap_or_default();
    let option = |name: &str| {
        // FTS5 takes any start of an option's name, and gives it to the shortest that fits.
        let shortest = name.find('_').map_or(1, |at| at + 1);
        let is_start = |key: &str| key.len() >= shortest && name.starts_with(key);
        let given = arguments.windows(3).filter(|run| is_start(&run[0].name) && run[1].is("="));
        given.map(|run| run[2].unquoted().into_owned()).collect::<Vec<_>>()
    };
    let mut parts = option("content");
    if VOCABULARIES.contains(&&*module) {
        let names =
            arguments[1..].iter().filter(|token| token.is_name() || token.kind == Kind::Text);
        parts.extend(names.map(|name| name.unquoted().into_owned()));
    }
    let shadows = "SELECT name FROM pragma_table_list WHERE type = 'shadow' AND name LIKE ?1 || '!_%' ESCAPE '!'";
    parts.extend(all(db, shadows, &table.name, |row| lossy(row, 0))?);
    table.depends = parts.into_iter().map(in_main).collect();
    table.mirrors_columns = FULL_TEXT.contains(&&*module);
    table.stored_by = [option("content_rowid"), option("languageid")].concat();
    table.system |= PAGES.contains(&&*module);
    Ok(())
}

/// No pragma gives a collation. But a union has those of its first part, and so shows them.
/// Fails for one of an application's own.
fn collation(db: &Connection, table: &str, column: &str) -> Result<Option<String>, Error> {
    let [table, column] = [table, column].map(|name| quote(name, Dialect::Sqlite));
    let question = format!(
        "SELECT CASE WHEN c = 'A' THEN 'NOCASE' WHEN c = 'a ' THEN 'RTRIM' END \
         FROM (SELECT {column} AS c FROM main.{table} WHERE 0 UNION ALL SELECT 'a')"
    );
    collations::forget();
    let found = db.query_row(&question, [], |row| row.get(0)).ok().flatten();
    collations::require_unused().map(|()| found)
}

fn add_value_types(db: &Connection, relation: &mut Relation, may_collate: bool) {
    for column in &mut relation.columns {
        let collation =
            if may_collate { collation(db, &relation.name, &column.name) } else { Ok(None) };
        let declared = column.type_name.to_uppercase();
        let is_text = ["CHAR", "CLOB", "TEXT"].iter().any(|word| declared.contains(word));
        let is_untyped = ["", "ANY"].contains(&&*declared) || declared.contains("BLOB");
        column.value_type = ValueType {
            family: if is_text { Family::Text } else { Family::Mixed },
            name: if is_text || is_untyped { "" } else { "numeric" }.into(),
            defies_tokens: collation.is_err(),
            collation: collation.ok().flatten(),
            ..ValueType::default()
        }
        .into();
    }
}

fn primary_key(db: &Connection, table: &str) -> Loaded<Vec<String>> {
    all(db, "SELECT name FROM pragma_table_info(?1) WHERE pk > 0 ORDER BY pk", table, |row| {
        row.get(0)
    })
}

fn add_keys(db: &Connection, table: &mut Relation) -> Loaded<()> {
    table.primary_key = primary_key(db, &table.name)?;
    let indexes = "SELECT name, \"unique\", origin = 'pk', partial FROM pragma_index_list(?1) ORDER BY origin <> 'pk', name";
    let indexes: Vec<(String, bool, bool, bool)> =
        all(db, indexes, &table.name, |row| row.try_into())?;
    let has_key_index = indexes.iter().any(|index| index.2);
    if !has_key_index && let [key] = &table.primary_key[..] {
        table
            .columns
            .iter_mut()
            .filter(|column| column.name == *key)
            .for_each(|column| column.serial = true);
        table.indexes.push(Index {
            name: "primary key".into(),
            columns: vec![key.clone()],
            unique: true,
            ..Index::default()
        });
    }
    let without_rowid =
        all(db, "SELECT wr FROM pragma_table_list(?1)", &table.name, |row| row.get(0))?
            .contains(&true);
    if without_rowid || !has_key_index {
        table.stored_by = table.primary_key.clone();
    }
    for (name, unique, _, is_partial) in indexes {
        let keys: Vec<Option<String>> =
            all(db, "SELECT name FROM pragma_index_info(?1) ORDER BY seqno", &name, |row| {
                row.get(0)
            })?;
        let text = if is_partial || keys.contains(&None) {
            create_text(db, &name)?
        } else {
            String::new()
        };
        let create =
            Create { tokens: lex_own(&text, Dialect::Sqlite).unwrap_or_default(), text: &text };
        let written = create.entries();
        let key = |(at, key): (usize, Option<String>)| {
            key.unwrap_or_else(|| {
                written.get(at).map_or(&*text, |entry| create.source(entry)).to_owned()
            })
        };
        let predicate = is_partial.then(|| create.after("where").unwrap_or(&text).to_owned());
        table.indexes.push(Index {
            name,
            columns: keys.into_iter().enumerate().map(key).collect(),
            unique,
            predicate,
            ..Index::default()
        });
    }
    table.foreign_keys = foreign_keys(db, &table.name)?;
    Ok(())
}

fn foreign_keys(db: &Connection, table: &str) -> Loaded<Vec<ForeignKey>> {
    let mut found = Vec::new();
    let keys =
        "SELECT id, \"table\", \"from\", \"to\" FROM pragma_foreign_key_list(?1) ORDER BY id, seq";
    let parts: Vec<(i64, String, String, Option<String>)> =
        all(db, keys, table, |row| row.try_into())?;
    for key in parts.chunk_by(|a, b| a.0 == b.0) {
        let named: Option<Vec<_>> = key.iter().map(|part| part.3.clone()).collect();
        found.push(ForeignKey {
            columns: key.iter().map(|part| part.2.clone()).collect(),
            references: named.map_or_else(|| primary_key(db, &key[0].1), Ok)?,
            table: in_main(key[0].1.clone()),
        });
    }
    Ok(found)
}

/// A `CREATE` statement, for what no pragma tells.
struct Create<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
}

impl<'a> Create<'a> {
    fn source(&self, tokens: &[Token]) -> &'a str {
        tokens
            .first()
            .zip(tokens.last())
            .map_or("", |(first, last)| &self.text[first.start..last.end()])
    }

    /// Everything after the first `keyword`.
    fn after(&self, keyword: &str) -> Option<&'a str> {
        Some(
            self.source(
                &self.tokens[self.tokens.iter().position(|token| token.is(keyword))? + 1..],
            ),
        )
    }

    fn bracketed_after(&self, keyword: &'a str) -> impl Iterator<Item = &'a str> {
        let starts = (1..self.tokens.len())
            .filter(move |at| self.tokens[at - 1].is(keyword) && self.tokens[*at].is("("));
        starts.map(|open| self.source(&self.tokens[open + 1..self.tokens[open].partner]))
    }

    /// The entries of the first bracketed list.
    fn entries(&self) -> Vec<&[Token<'a>]> {
        let Some(open) = self.tokens.iter().position(|token| token.kind == Kind::Open) else {
            return Vec::new();
        };
        let (mut entries, mut start, mut at) = (Vec::new(), open + 1, open + 1);
        while at <= self.tokens[open].partner {
            if self.tokens[at].kind == Kind::Comma || at == self.tokens[open].partner {
                entries.push(&self.tokens[std::mem::replace(&mut start, at + 1)..at]);
            }
            at = self.tokens[at].partner + 1;
        }
        entries
    }

    fn generated(&self, column: &str) -> Option<&'a str> {
        let entry = self
            .entries()
            .into_iter()
            .find(|entry| entry.first().is_some_and(|name| name.unquoted() == column))?;
        let open = &entry[entry.iter().position(|token| token.is("as"))? + 1..].first()?;
        self.text.get(open.end()..self.tokens[open.partner].start)
    }
}

/// Whether a table has more than `most` rows, found without reading more than that.
pub fn has_more_than(db: &Connection, table: &str, most: u64) -> Loaded<bool> {
    let table = quote(table, Dialect::Sqlite);
    let span = format!(
        "SELECT (SELECT max(_rowid_) FROM {table}) - (SELECT min(_rowid_) FROM {table}) < {most}"
    );
    if db
        .query_row(&span, [], |row| row.get::<_, Option<bool>>(0))
        .is_ok_and(|narrow| narrow != Some(false))
    {
        return Ok(false);
    }
    Ok(db
        .prepare(&format!("SELECT 1 FROM {table} LIMIT 1 OFFSET {}", most.min(i64::MAX as u64)))?
        .exists([])?)
}

pub fn estimate_rows(db: &Connection, relation: &Relation, most: u64) -> Loaded<Option<u64>> {
    let table = quote(&relation.name, Dialect::Sqlite);
    let ask = |sql: String| {
        db.query_row(&sql, [], |row| row.get::<_, i64>(0)).ok().map(i64::unsigned_abs)
    };
    if relation.kind != RelationKind::Table {
        return Ok(None);
    }
    if !has_more_than(db, &relation.name, most)? {
        return Ok(ask(format!("SELECT count(*) FROM {table}")));
    }
    let name = literal(&relation.name, Dialect::Sqlite);
    let span = || {
        ask(format!(
            "SELECT (SELECT max(_rowid_) FROM {table}) - (SELECT min(_rowid_) FROM {table}) + 1"
        ))
    };
    Ok(ask(format!("SELECT max(CAST(stat AS integer)) FROM sqlite_stat1 WHERE tbl = {name}"))
        .or_else(span))
}
