//! Answers pragmas and queries on the schema from a database in memory, which has only the granted objects.

use leine_policy::config::Dialect;
use leine_policy::sql::inquiry::{Granted, Inquiry, Show, Source, not_offered, shown_definition};
use leine_policy::sql::{
    Name, Relation, RelationKind, lex_own, literal, names_in_view, outermost, quote,
};
use leine_policy::{Result, Rule};
use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;

use super::authorizer::{self, Action};
use super::catalog::lossy;
use super::handle::{Failure, Handle, fetch};
use super::{SCHEMA, Sqlite, catalog};
use crate::rows::Sink;

const SCHEMAS: &[&str] = &["sqlite_master", "sqlite_schema"];
/// They take the name of an object, or none.
const DESCRIBING: &[&str] = &[
    "foreign_key_list",
    "index_info",
    "index_list",
    "index_xinfo",
    "table_info",
    "table_list",
    "table_xinfo",
];
/// They are put to the file itself, and with an argument would change it.
const SETTINGS: &[&str] =
    &["application_id", "auto_vacuum", "encoding", "journal_mode", "page_size", "user_version"];
/// The same, but they count hidden tables too.
const SIZES: &[&str] = &["freelist_count", "page_count", "schema_version"];

/// An entry of the schema: its type, name, table and text.
type Entry = (String, String, String, String);

/// Whether a pragma or table is one of the file itself.
fn is_of_file(name: &str, inquiry: &Inquiry) -> Result<bool> {
    let pragma = name.strip_prefix("pragma_").unwrap_or_default();
    if SIZES.contains(&pragma) {
        inquiry.connection().require_diagnostics(pragma).map(|()| true)
    } else if SETTINGS.contains(&pragma) || DESCRIBING.contains(&pragma) || SCHEMAS.contains(&name)
    {
        Ok(SETTINGS.contains(&pragma))
    } else {
        Err(not_offered(
            name.trim_start_matches("pragma_"),
            [SCHEMAS, DESCRIBING, SETTINGS, SIZES].concat().into_iter(),
        ))
    }
}

fn pragma(show: &Show, inquiry: &Inquiry) -> Result<(String, bool)> {
    let name = show.words.strip_prefix("main.").unwrap_or(&show.words);
    let is_of_file = is_of_file(&format!("pragma_{name}"), inquiry)?;
    match &show.names[..] {
        [] => Ok((format!("PRAGMA {name}"), is_of_file)),
        [object] if !is_of_file => {
            Ok((format!("PRAGMA {name}({})", literal(object, Dialect::Sqlite)), false))
        }
        _ => {
            Err(Rule::ReadOnly.refuse("this pragma would change a setting", "leave its value out"))
        }
    }
}

fn entries(db: &Connection) -> Result<Vec<Entry>, Failure> {
    let sql =
        "SELECT type, name, tbl_name, sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY rowid";
    let entry =
        |row: &rusqlite::Row| Ok((lossy(row, 0)?, lossy(row, 1)?, lossy(row, 2)?, lossy(row, 3)?));
    Ok(db.prepare(sql)?.query_map([], entry)?.collect::<Result<_, _>>()?)
}

/// What makes an entry again, if the agent may see it.
fn shown((kind, _, _, sql): &Entry, table: &Relation, granted: &Granted) -> Option<String> {
    let is_granted = |name: &String| {
        name.starts_with("json_") && granted.listing.all().all(|it| it.name != *name)
            || granted.get(&Name { schema: SCHEMA.into(), name: name.clone() }).is_some()
    };
    let tokens = lex_own(sql, Dialect::Sqlite).ok()?;
    let find =
        |word| outermost(&tokens, 0..tokens.len()).map(|at| &tokens[at]).find(|it| it.is(word));
    let has = |words| tokens.iter().any(|it| it.is_any(words));
    match &**kind {
        "table" if table.kind == RelationKind::Table => shown_definition(sql, table, granted).ok(),
        // Other options of a virtual table could name a hidden one.
        "table" => (has(&["fts3", "fts4", "fts5", "rtree"])
            && !tokens.windows(2).any(|it| it[0].is("content") && it[1].is("=")))
        .then(|| sql.clone()),
        "trigger" => {
            let on = find("on")?.start;
            let body = tokens.iter().find(|it| it.start > on && it.is_any(&["when", "begin"]))?;
            Some(format!("{}BEGIN SELECT '[hidden]'; END", &sql[..body.start]))
        }
        "view" => {
            let read = names_in_view(&sql[find("as")?.end()..], Dialect::Sqlite).relations;
            let is_understood = !read.is_empty() || !has(&["from", "in"]);
            (is_understood && read.iter().all(is_granted)).then(|| sql.clone())
        }
        _ => Some(sql.clone()),
    }
}

/// A table or view with nothing but the names of its columns.
fn outline(kind: &str, table: &Relation, columns: &[(Name, String)]) -> String {
    let is_own = |name: &str| {
        table.kind != RelationKind::VirtualTable
            || ![&*table.name, "rank", "docid", "__langid"].contains(&name)
    };
    let own = columns.iter().filter(|(of, name)| of.name == table.name && is_own(name));
    let names = Vec::from_iter(own.map(|(_, column)| quote(column, Dialect::Sqlite)));
    let name = quote(&table.name, Dialect::Sqlite);
    match kind {
        "view" => {
            format!("CREATE VIEW {name} AS SELECT '[hidden]' AS {}", names.join(", '[hidden]' AS "))
        }
        _ => format!("CREATE TABLE {name} ({} /* [hidden]: see db_describe */)", names.join(", ")),
    }
}

/// Gives the database an idle function or collation for each of the application's that `sql` needs.
/// Returns whether it then worked.
fn create(db: &Connection, sql: &str) -> Result<bool, Failure> {
    let mut last = String::new();
    while let Err(
        rusqlite::Error::SqliteFailure(_, Some(message))
        | rusqlite::Error::SqlInputError { msg: message, .. },
    ) = db.execute(sql, [])
    {
        match message.split_once(": ").filter(|_| message != last) {
            Some(("no such function", name)) => db.create_scalar_function(
                name,
                -1,
                FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS,
                |_| Ok(None::<i64>),
            )?,
            Some(("no such collation sequence", name)) => db.create_collation(name, str::cmp)?,
            _ => return Ok(false),
        }
        last = message;
    }
    Ok(true)
}

impl Sqlite {
    pub(super) async fn answer_inquiry(
        &mut self,
        inquiry: &Inquiry<'_>,
        granted: &Granted<'_>,
        sink: Sink,
    ) -> Result<Sink> {
        let (mut sql, mut places) = (inquiry.written.clone(), Vec::new());
        for source in &inquiry.sources {
            places.push(match source {
                Source::Catalog { name, .. } => is_of_file(&name.name, inquiry)?,
                Source::Show(show) => {
                    let is_of_file;
                    (sql, is_of_file) = pragma(show, inquiry)?;
                    is_of_file
                }
            });
        }
        if !places.contains(&true) {
            return self
                .granted_schema(granted)
                .await?
                .run(move |db| fetch(&mut db.prepare(&sql)?, sink))
                .await;
        } else if places.contains(&false) {
            return Err(Rule::NotGranted.refuse(
                "a statement cannot read both the schema and the file's settings",
                "ask for each apart",
            ));
        }
        let read = self.handle.run(move |db| {
            let is_table = |it: &authorizer::Request| matches!(&it.action, Action::Read { table, .. } if !table.to_lowercase().starts_with("pragma_"));
            if authorizer::record_own(db, &sql)?.iter().any(is_table) {
                return Err(Rule::NotGranted.refuse("a statement cannot read both a pragma and a table", "ask for each apart").into());
            }
            fetch(&mut db.prepare(&sql)?, sink)
        });
        read.await
    }

    async fn granted_schema(&mut self, granted: &Granted<'_>) -> Result<Handle> {
        let (entries, columns) =
            self.handle.run(|db| Ok((entries(db)?, catalog::columns(db)?))).await?;
        let statements = entries.iter().filter_map(|entry| {
            let table = granted.get(&Name { schema: SCHEMA.into(), name: entry.2.clone() })?;
            let is_itself = ["table", "view"].contains(&&*entry.0);
            Some([
                shown(entry, table, granted),
                is_itself.then(|| outline(&entry.0, table, &columns)),
            ])
        });
        let (statements, mut copy) =
            (Vec::from_iter(statements), Handle::open(":memory:", true).await?);
        let made = copy.run(move |db| {
            for forms in statements {
                for sql in forms.iter().flatten() {
                    if create(db, sql)? {
                        break;
                    }
                }
            }
            Ok(db.pragma_update(None, "query_only", true)?)
        });
        made.await.map(|()| copy)
    }
}
