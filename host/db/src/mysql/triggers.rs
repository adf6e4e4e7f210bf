//! Follows triggers and stored routines to the tables that they write, before anything runs.

use std::collections::{BTreeMap, BTreeSet};

use leine_policy::sql::{Change, Function, Name, Verb, WritePermit};
use leine_policy::text::wildcard;
use leine_policy::{Error, Rule};

use super::MySql;
use super::catalog::name_of;
use super::errors::Failure;
use super::value::{Row, literal};
use super::write::Effect;
use crate::session::{Triggers, words};
use crate::write::require_inside;

const UNDOING_ENGINES: &[&str] = &["InnoDB", "ROCKSDB"];

/// The tables in which a change's triggers and functions may have each effect.
pub type Writes = BTreeMap<Effect, BTreeSet<Name>>;

/// Code that the change may run.
struct Code {
    name: String,
    schema: String,
    text: String,
}

/// What one database holds, as far as the login sees it.
struct Schema {
    /// Name and engine, which a view lacks.
    tables: Vec<Row>,
    /// Name and body.
    routines: Vec<Row>,
}

fn position(text: &[String], name: &str) -> Option<usize> {
    let name: Vec<_> = words(name).collect();
    text.windows(name.len().max(1)).position(|run| run == name)
}

/// Each effect that one statement of a body may have, and the word after which its table is named.
fn effects(statement: &[String]) -> Vec<(Effect, usize)> {
    let mut found = Vec::new();
    for (at, word) in statement.iter().enumerate() {
        let before = statement[..at].last().map_or("", String::as_str);
        match &**word {
            "insert" => found.push((Effect::Inserted, at)),
            "replace" => found.extend([Effect::Inserted, Effect::Deleted].map(|e| (e, at))),
            "update" if before == "key" => {
                found.extend(found.first().map(|f| (Effect::Updated, f.1)))
            }
            "update" if before != "for" => found.push((Effect::Updated, at)),
            "delete" => found.push((Effect::Deleted, at)),
            _ => {}
        }
    }
    found
}

/// A body without its strings and comments. Double quotes may hold a name, so they stay.
fn bare(body: &str) -> String {
    let (mut kept, mut rest) = (String::new(), body);
    while let Some(first) = rest.chars().next() {
        let until = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let (length, is_kept) = match rest.as_bytes() {
            [quote @ (b'\'' | b'"' | b'`'), inner @ ..] => {
                let mut end = 0;
                while inner.get(end).is_some_and(|byte| byte != quote) {
                    end += if inner[end] == b'\\' && *quote != b'`' { 2 } else { 1 };
                }
                if end >= inner.len() {
                    // It was written under other rules for backslashes, so nothing can be left out.
                    return body.to_owned();
                }
                (end + 2, *quote != b'\'')
            }
            [b'/', b'*', next, ..] if !b"!M".contains(next) => (until("*/"), false),
            [b'#', ..] | [b'-', b'-', ..=b' ', ..] => (until("\n"), false),
            _ => (first.len_utf8(), true),
        };
        kept += if is_kept { &rest[..length] } else { " " };
        rest = &rest[length..];
    }
    kept
}

/// `INSERT` and `REPLACE` are also functions on strings.
fn without_string_functions(statement: &str) -> String {
    let calls = ["insert(", "insert (", "replace(", "replace ("];
    calls.iter().fold(statement.to_lowercase(), |text, call| text.replace(call, "_("))
}

/// The words that an opening bracket follows.
fn calls(text: &str) -> BTreeSet<String> {
    let mut heads: Vec<_> = text.split('(').collect();
    heads.pop();
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '`';
    heads
        .iter()
        .filter(|h| h.trim_end().ends_with(is_word))
        .filter_map(|h| words(h).last())
        .collect()
}

/// Whether a line of `SHOW GRANTS` lets the login see every trigger in `schema`.
fn shows_triggers(grant: &str, schema: &str) -> bool {
    let Some((privileges, rest)) = grant.strip_prefix("GRANT ").and_then(|g| g.split_once(" ON "))
    else {
        return false;
    };
    let scope = rest.split_once(".* TO ").map_or("", |(scope, _)| scope.trim_matches('`'));
    privileges.split(", ").any(|privilege| ["ALL PRIVILEGES", "TRIGGER"].contains(&privilege))
        && wildcard(&scope.replace("\\_", "_").replace('%', "*"), schema)
}

fn not_undone(table: &str, engine: &str) -> Error {
    Rule::DryRun.refuse(
        format!("`{table}` is stored by {engine}, so a dry run could not be undone"),
        "a person must make this change by other means, or convert the table to InnoDB",
    )
}

impl MySql {
    async fn schema(&mut self, name: &str) -> Result<Schema, Failure> {
        let name = literal(name);
        let sql = format!(
            "SELECT table_name, engine FROM information_schema.tables WHERE table_schema = {name}; \
             SELECT routine_name, routine_definition FROM information_schema.routines WHERE routine_schema = {name}"
        );
        let mut replies = self.link.batch(&sql).await?;
        let routines = replies.pop().unwrap_or_default().rows;
        Ok(Schema { tables: replies.pop().unwrap_or_default().rows, routines })
    }

    async fn triggers_on(&mut self, table: &Name, effect: Effect) -> Result<Vec<Code>, Failure> {
        // The server lists no triggers, and gives no error, to a login that lacks the privilege.
        let grants = self.link.rows("SHOW GRANTS").await?.concat();
        if !grants.iter().any(|grant| shows_triggers(&grant.text(), &table.schema)) {
            return Err(Rule::DryRun
                .refuse(
                    "the login cannot see triggers, so it is unknown whether a dry run could be undone",
                    "a person can grant TRIGGER on the whole database to the `writer` login",
                )
                .into());
        }
        let event = ["INSERT", "UPDATE", "DELETE"][effect as usize];
        let sql = format!(
            "SELECT trigger_name, action_statement FROM information_schema.triggers \
             WHERE event_object_schema = {} AND event_object_table = {} AND event_manipulation = '{event}'",
            literal(&table.schema),
            literal(&table.name),
        );
        let code = |row: &Row| Code {
            name: row[0].text(),
            schema: table.schema.clone(),
            text: row[1].text(),
        };
        Ok(self.link.rows(&sql).await?.iter().map(code).collect())
    }

    async fn require_undoing(&mut self, change: &Change<'_>) -> Result<(), Failure> {
        let sql = format!(
            "SELECT engine FROM information_schema.tables WHERE table_schema = {} AND table_name = {}",
            literal(&change.table.schema),
            literal(&change.table.name)
        );
        let engine =
            self.link.rows(&sql).await?.concat().pop().map(|e| e.text()).unwrap_or_default();
        match UNDOING_ENGINES.contains(&&*engine) {
            true => Ok(()),
            false => Err(not_undone(&change.table.label(), &engine).into()),
        }
    }

    /// Refuses what a rollback might not undo, and what could not be counted.
    ///
    /// A body is not parsed: any table or routine that it names counts as reached.
    pub(super) async fn follow_triggers(
        &mut self,
        permit: &WritePermit<'_>,
        change: &Change<'_>,
        triggers: &mut Triggers,
    ) -> Result<Writes, Failure> {
        self.require_undoing(change).await?;
        let own: &[_] = match change.verb {
            Verb::Insert if change.is_upsert => &[Effect::Inserted, Effect::Updated],
            Verb::Insert => &[Effect::Inserted],
            Verb::Update => &[Effect::Updated],
            Verb::Delete => &[Effect::Deleted],
        };
        let mut events: Vec<_> = own.iter().map(|own| (name_of(change.table), *own)).collect();
        let (mut writes, mut schemas) = (Writes::new(), BTreeMap::new());
        let (mut pending, mut followed) = (Vec::new(), BTreeSet::new());
        for function in permit.reach.catalog.functions.values().flat_map(|all| all.iter()) {
            let Function { name, schema, .. } = function.clone();
            if !schema.is_empty() && (function.visible || change.written.contains(&schema)) {
                pending.push(Code { text: name.clone(), name, schema });
            }
        }
        loop {
            while let Some((table, effect)) = events.pop() {
                pending.extend(self.triggers_on(&table, effect).await?);
            }
            let Some(code) = pending.pop() else { return Ok(writes) };
            if !followed.insert((code.schema.clone(), code.text.clone())) {
                continue;
            }
            triggers.add(&code.text);
            for call in calls(&bare(&code.text)) {
                if self.is_loadable(&call).await? {
                    require_inside(permit, &code.name, "calls a loadable function")?;
                }
            }
            let text: Vec<_> = words(&code.text).collect();
            let mut named = Vec::new();
            for schema in self.link.rows("SHOW DATABASES").await?.concat().iter().map(|s| s.text())
            {
                if schema == code.schema || position(&text, &schema).is_some() {
                    if !schemas.contains_key(&schema) {
                        schemas.insert(schema.clone(), self.schema(&schema).await?);
                    }
                    named.push(schema);
                }
            }
            let named: Vec<_> =
                named.iter().filter_map(|name| schemas.get_key_value(name)).collect();
            for (schema, contents) in &named {
                for routine in
                    contents.routines.iter().filter(|r| position(&text, &r[0].text()).is_some())
                {
                    if routine[1].is_null() {
                        require_inside(
                            permit,
                            &code.name,
                            "runs a routine that the login cannot read",
                        )?;
                    }
                    let schema = (*schema).clone();
                    pending.push(Code { name: code.name.clone(), schema, text: routine[1].text() });
                }
            }
            for (table, effect) in self.written_by(&code, &named, permit)? {
                if writes.entry(effect).or_default().insert(table.clone()) {
                    events.push((table, effect));
                }
            }
        }
    }

    fn written_by(
        &self,
        code: &Code,
        schemas: &[(&String, &Schema)],
        permit: &WritePermit,
    ) -> Result<Vec<(Name, Effect)>, Error> {
        let mut written = Vec::new();
        let tables =
            || schemas.iter().flat_map(|(name, s)| s.tables.iter().map(move |t| (*name, t)));
        let admit = |why| require_inside(permit, &code.name, why);
        for text in bare(&code.text).split(';') {
            let statement: Vec<_> = words(&without_string_functions(text)).collect();
            let routines = schemas.iter().flat_map(|(_, schema)| &schema.routines);
            if statement.iter().any(|word| word == "call")
                && !{ routines }.any(|routine| position(&statement, &routine[0].text()).is_some())
            {
                admit("runs a routine that the login cannot read")?;
            }
            for (effect, at) in effects(&statement) {
                let rest = &statement[at + 1..];
                // An update or delete may write to any table that it joins.
                let end = ["set", "values", "value", "select", "where"];
                let head =
                    rest.iter().position(|word| end.contains(&&**word)).filter(|end| *end > 0);
                let head = &rest[..head.unwrap_or(rest.len())];
                let mut targets: Vec<_> =
                    tables().filter_map(|t| Some((position(head, &t.1[0].text())?, t))).collect();
                if effect == Effect::Inserted {
                    let first = targets.iter().map(|(at, _)| *at).min();
                    targets.retain(|(at, _)| Some(*at) == first);
                }
                if targets.is_empty() {
                    admit("writes to a table that the login cannot see")?;
                }
                for (_, (schema, table)) in targets {
                    let name = Name { schema: schema.clone(), name: table[0].text() };
                    if table[1].is_null() {
                        admit("writes through a view")?;
                    } else if !UNDOING_ENGINES.contains(&&*table[1].text()) {
                        admit("writes to a table whose engine cannot roll back")?;
                    }
                    let changed = (effect == Effect::Updated).then(|| assigned(rest));
                    let mut cascades = self.trial.cascades.iter().filter(|c| c.parent == name);
                    if effect != Effect::Inserted && cascades.any(|c| c.effect(changed).is_some()) {
                        admit("sets off foreign keys whose rows cannot be counted")?;
                    }
                    written.push((name, effect));
                }
            }
        }
        Ok(written)
    }
}

/// The words of an update that may be assigned columns.
fn assigned(update: &[String]) -> &[String] {
    &update[..update.iter().rposition(|word| word == "where").unwrap_or(update.len())]
}
