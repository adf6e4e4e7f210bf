//! Follows triggers and stored routines to the tables that they write, before anything runs.

use std::collections::{BTreeMap, BTreeSet};

use leine_policy::sql::{Change, Function, Name, Verb, WritePermit};
use leine_policy::text::wildcard;
use leine_policy::{Error, Rule};

use super::MySql;
use super::body::{
    assigned, bare, calls, effects, passes_number, position, without_string_functions,
};

use super::errors::Failure;
use super::value::{Row, literal};
use super::write::Effect;
use crate::change::cascade::{Action, Reference};
use crate::change::code::{Code, require_inside, words};
use crate::change::trace::Work;

const UNDOING_ENGINES: &[&str] = &["InnoDB", "ROCKSDB"];

const MOVES_COUNTER: &str =
    "gives an AUTO_INCREMENT column a number of its own, which a rollback does not take back";

const WAITING: &[&str] = &["benchmark", "get_lock", "sleep"];
/// The tables in which a change's triggers and functions may have each effect.
pub type Writes = BTreeMap<Effect, BTreeSet<Name>>;

/// Code that the change may run.
struct Body {
    /// That of the trigger or function by which a refusal names it.
    name: String,
    /// Its own name, if it is a routine.
    routine: String,
    schema: String,
    text: String,
}

/// What one database holds, as far as the login sees it.
struct Schema {
    /// Name and engine, which a view lacks.
    tables: Vec<Row>,
    /// Name and body, also of views, which can call functions.
    routines: Vec<Row>,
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
             SELECT routine_name, routine_definition FROM information_schema.routines WHERE routine_schema = {name}; \
             SELECT table_name, NULLIF(view_definition, '') FROM information_schema.views WHERE table_schema = {name}"
        );
        let mut replies = self.link.batch(&sql).await?;
        let routines = replies.drain(1..).flat_map(|reply| reply.rows).collect();
        Ok(Schema { tables: replies.pop().unwrap_or_default().rows, routines })
    }

    async fn triggers_on(&mut self, table: &Name, effect: Effect) -> Result<Vec<Body>, Failure> {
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
        let code = |row: &Row| Body {
            name: row[0].text(),
            routine: String::new(),
            schema: table.schema.clone(),
            text: row[1].text(),
        };
        Ok(self.link.rows(&sql).await?.iter().map(code).collect())
    }

    async fn serial_column(&mut self, table: &Name) -> Result<Option<String>, Failure> {
        let sql = format!(
            "SELECT column_name FROM information_schema.columns \
             WHERE table_schema = {} AND table_name = {} AND extra LIKE '%auto_increment%'",
            literal(&table.schema),
            literal(&table.name)
        );
        Ok(self.link.rows(&sql).await?.concat().pop().map(|name| name.text()))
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
    /// A body is not parsed: any table or routine that it names counts as reached. Returns
    /// None if the change sets off no code.
    pub(super) async fn follow_triggers(
        &mut self,
        work: &Work<'_>,
        change: &Change<'_>,
        all: &mut Code,
    ) -> Result<Option<Writes>, Failure> {
        let permit = work.permit;
        self.require_undoing(change).await?;
        let own: &[_] = match change.verb {
            Verb::Insert if change.is_upsert => &[Effect::Inserted, Effect::Updated],
            Verb::Insert => &[Effect::Inserted],
            Verb::Update => &[Effect::Updated],
            Verb::Delete => &[Effect::Deleted],
        };
        let mut events: Vec<_> = own.iter().map(|own| (change.table.full_name(), *own)).collect();
        let (mut writes, mut schemas) = (Writes::new(), BTreeMap::new());
        let (mut pending, mut followed) = (Vec::new(), BTreeSet::new());
        for function in permit.reach.catalog.functions.values().flat_map(|all| all.iter()) {
            let Function { name, schema, .. } = function.clone();
            if !schema.is_empty()
                && (function.visible
                    || permit.changes.iter().any(|it| it.written.contains(&schema)))
            {
                pending.push(Body { text: name.clone(), routine: String::new(), name, schema });
            }
        }
        loop {
            while let Some((table, effect)) = events.pop() {
                pending.extend(self.triggers_on(&table, effect).await?);
            }
            let Some(code) = pending.pop() else {
                return Ok((!followed.is_empty()).then_some(writes));
            };
            if !followed.insert((code.schema.clone(), code.text.clone())) {
                continue;
            }
            all.add(&code.routine, &code.text);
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
                            "runs a routine or reads a view that the login cannot read",
                        )?;
                    }
                    let schema = (*schema).clone();
                    pending.push(Body {
                        name: code.name.clone(),
                        routine: routine[0].text(),
                        schema,
                        text: routine[1].text(),
                    });
                }
            }
            self.require_seen(&code, &named, permit).await?;
            if change.table.columns.iter().any(|it| it.serial && all.sets(&it.name)) {
                require_inside(permit, &code.name, MOVES_COUNTER)?;
            }
            for (table, effect) in written_by(&code, &named, &self.trial.references, permit)? {
                if effect == Effect::Inserted {
                    let serial = self.serial_column(&table).await?;
                    if serial.is_some_and(|it| passes_number(&code.text, &table.name, &it)) {
                        require_inside(permit, &code.name, MOVES_COUNTER)?;
                    }
                }

                if writes.entry(effect).or_default().insert(table.clone()) {
                    events.push((table, effect));
                }
            }
        }
    }

    /// The server lists no routine that the login may not run, so every name that is called must be known.
    async fn require_seen(
        &mut self,
        code: &Body,
        schemas: &[(&String, &Schema)],
        permit: &WritePermit<'_>,
    ) -> Result<(), Failure> {
        let (text, admit) =
            (bare(&code.text).to_lowercase(), |why| require_inside(permit, &code.name, why));
        for (schema, name) in calls(&text) {
            let schemas = schemas.iter().filter(|(it, _)| {
                it.to_lowercase() == schema.clone().unwrap_or_else(|| code.schema.to_lowercase())
            });
            let is_listed = schemas
                .flat_map(|(_, it)| &it.routines)
                .any(|it| it[0].text().to_lowercase() == name);
            if WAITING.contains(&&*name) {
                admit("waits")?;
            } else if schema.is_none() && self.is_loadable(&name).await? {
                admit("calls a loadable function")?;
            } else if !(is_listed || (schema.is_none() && self.is_built_in(&name))) {
                admit("runs a routine that the login cannot read")?;
            }
        }
        let paths: Vec<_> = text
            .split(|c: char| c.is_whitespace() || "(),;".contains(c))
            .filter(|it| !it.is_empty())
            .collect();
        let sources = paths
            .windows(2)
            .filter(|run| ["from", "join"].contains(&run[0]))
            .filter_map(|run| run[1].split_once('.'));
        for (schema, _) in sources {
            let schema = schema.trim_matches('`');
            if !["new", "old"].contains(&schema)
                && schemas.iter().all(|(it, _)| it.to_lowercase() != schema)
            {
                admit("reads a database that the login cannot see")?;
            }
        }
        Ok(())
    }
}

fn written_by(
    code: &Body,
    schemas: &[(&String, &Schema)],
    references: &[Reference],
    permit: &WritePermit,
) -> Result<Vec<(Name, Effect)>, Error> {
    let mut written = Vec::new();
    let tables = || schemas.iter().flat_map(|(name, s)| s.tables.iter().map(move |t| (*name, t)));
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
            let head = rest.iter().position(|word| end.contains(&&**word)).filter(|end| *end > 0);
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
                let changed = (effect == Effect::Updated).then(|| assigned(text));
                let follows = |it: &Reference| match &changed {
                    None => it.on_delete != Action::Nothing,
                    Some(words) => {
                        it.on_update != Action::Nothing
                            && it.references.iter().any(|key| words.contains(&key.to_lowercase()))
                    }
                };
                if effect != Effect::Inserted
                    && references.iter().filter(|it| it.parent == name).any(follows)
                {
                    admit("sets off foreign keys whose rows cannot be counted")?;
                }
                written.push((name, effect));
            }
        }
    }
    Ok(written)
}
