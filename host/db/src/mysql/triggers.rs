//! Follows triggers and stored routines to the tables that they write, before anything runs.

use std::collections::{BTreeMap, BTreeSet};

use leine_policy::config::Dialect;
use leine_policy::proposal::Counts;
use leine_policy::sql::{Change, Flows, Name, Routine, Verb, WritePermit, Written};
use leine_policy::text::wildcard;
use leine_policy::{Error, Rule};

use super::MySql;
use super::errors::Failure;
use super::value::{Row, literal, quote};
use crate::change::cascade::{Action, Reference};
use crate::change::code::{Code, Owner, Part, read_routine, require_inside};
use crate::change::trace::Work;

const UNDOING_ENGINES: &[&str] = &["InnoDB", "ROCKSDB"];
const UNCONTAINED: &[&str] =
    &["benchmark", "get_lock", "sleep", "setval", "outfile", "dumpfile", "set global"];
/// Types and keywords that brackets may follow, and that the server would also take for a function's name.
const NO_CALLS: &[&str] = &[
    "against",
    "any",
    "bit",
    "columns",
    "datetime",
    "do",
    "enum",
    "json_table",
    "nchar",
    "nvarchar",
    "over",
    "some",
    "text",
    "until",
    "value",
];
const UNREADABLE: &str = "runs a routine or reads a view that the login cannot read";

/// What the server counts while one change runs, besides its rows.
#[derive(Clone, Default)]
pub struct Writes {
    /// The tables in which triggers and functions may insert, update and delete.
    pub tables: BTreeMap<Verb, BTreeSet<Name>>,
    pub bookkeeping: Bookkeeping,
}

#[derive(Clone, Copy, Default)]
pub struct Bookkeeping {
    is_partitioned: bool,
    is_versioned: bool,
}

impl Bookkeeping {
    /// A row counts for its table and for its partition. A version is an insert, and ends with an update.
    pub fn counted(self, mut own: Counts) -> Counts {
        if self.is_versioned {
            own = Counts {
                inserted: own.inserted + own.updated,
                updated: own.updated + own.deleted,
                deleted: 0,
            };
        }
        if self.is_partitioned {
            own += own;
        }
        own
    }
}

/// A trigger, function, procedure or view, as `kind` says.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Object {
    kind: String,
    name: Name,
}

/// What one database holds, as far as the login sees it.
#[derive(Default)]
struct Schema {
    /// Name and engine, which a view lacks.
    tables: Vec<Row>,
    /// Name and kind.
    routines: Vec<Row>,
}

/// Code that waits to be read, and the trigger or function by which a refusal names it.
struct Waiting {
    object: Object,
    owner: Owner,
    culprit: String,
}

pub struct Follower<'a> {
    session: &'a mut MySql,
    permit: &'a WritePermit<'a>,
    /// All that the login sees, since triggers may set off any.
    references: &'a [Reference],
    grants: Vec<String>,
    schemas: BTreeMap<String, Schema>,
    waiting: Vec<Waiting>,
    code: Code,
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

fn is_same(row: &Row, name: &str) -> bool {
    row[0].text().to_lowercase() == name.to_lowercase()
}

impl<'a> Follower<'a> {
    pub async fn new(
        session: &'a mut MySql,
        permit: &'a WritePermit<'a>,
        references: &'a [Reference],
    ) -> Result<Self, Failure> {
        let grants = session.link.rows("SHOW GRANTS").await?.concat();
        let grants = grants.iter().map(|grant| grant.text()).collect();
        let (schemas, waiting, code) = Default::default();
        Ok(Self { session, permit, references, grants, schemas, waiting, code })
    }

    /// Refuses what a rollback might not undo, and what could not be counted. Returns the code, and
    /// for each change that sets off any, what that may write.
    pub async fn follow_all(mut self) -> Result<(Code, Vec<Option<Writes>>), Failure> {
        let (mut followed, mut all) = (BTreeMap::new(), Vec::new());
        for change in &self.permit.changes {
            let kind = (change.table.full_name(), change.verb, change.is_upsert);
            if !followed.contains_key(&kind) {
                followed.insert(kind.clone(), self.follow(change).await?);
            }
            all.push(followed[&kind].clone());
        }
        Ok((self.code, all))
    }

    async fn follow(&mut self, change: &Change<'_>) -> Result<Option<Writes>, Failure> {
        let (table, mut writes) = (change.table.full_name(), Writes::default());
        for verb in
            [Some(change.verb), change.is_upsert.then_some(Verb::Update)].into_iter().flatten()
        {
            let engine;
            (engine, writes.bookkeeping) = self.add_triggers(&table, verb).await?;
            if !UNDOING_ENGINES.contains(&&*engine) {
                return Err(not_undone(&change.table.label(), &engine).into());
            }
        }
        let permit = self.permit;
        for function in permit.reach.catalog.functions.values().flat_map(|all| all.iter()) {
            let is_named = permit.changes.iter().any(|it| it.written.contains(&function.schema));
            if !function.schema.is_empty() && (function.visible || is_named) {
                let name = Name { schema: function.schema.clone(), name: function.name.clone() };
                self.wait_for("FUNCTION", name, &function.name);
            }
        }
        let mut seen = BTreeSet::new();
        while let Some(Waiting { object, owner, culprit }) = self.waiting.pop() {
            if !seen.insert(object.clone()) {
                continue;
            }
            let routine = self.read(&object, &culprit).await?;
            self.add_calls(&routine, &object.name.schema, &culprit).await?;
            for written in &routine.writes {
                let is_countable = self.require_countable(written, &culprit).await?;
                if is_countable
                    && writes.tables.entry(written.verb).or_default().insert(written.table.clone())
                {
                    self.add_triggers(&written.table, written.verb).await?;
                }
            }
            self.code.add_opening(Part { culprit, owner, routine });
        }
        Ok((!seen.is_empty()).then_some(writes))
    }

    fn wait_for(&mut self, kind: &str, name: Name, culprit: &str) {
        let owner = Owner::Function(name.name.to_lowercase());
        self.waiting.push(Waiting {
            object: Object { kind: kind.into(), name },
            owner,
            culprit: culprit.into(),
        });
    }

    async fn schema(&mut self, name: &str) -> Result<&Schema, Failure> {
        if !self.schemas.contains_key(name) {
            let sql = format!(
                "SELECT table_name, engine FROM information_schema.tables WHERE table_schema = {0}; \
                 SELECT routine_name, routine_type FROM information_schema.routines WHERE routine_schema = {0}",
                literal(name)
            );
            let mut replies =
                self.session.link.batch(&sql).await?.into_iter().map(|reply| reply.rows);
            let [tables, routines] = [(); 2].map(|()| replies.next().unwrap_or_default());
            self.schemas.insert(name.into(), Schema { tables, routines });
        }
        Ok(&self.schemas[name])
    }

    /// Returns the table's engine, and how its rows are counted.
    async fn add_triggers(
        &mut self,
        table: &Name,
        verb: Verb,
    ) -> Result<(String, Bookkeeping), Failure> {
        // The server lists no triggers, and gives no error, to a login that lacks the privilege.
        if !self.grants.iter().any(|grant| shows_triggers(grant, &table.schema)) {
            return Err(Rule::DryRun
                .refuse(
                    "the login cannot see triggers, so it is unknown whether a dry run could be undone",
                    "a person can grant TRIGGER on the whole database to the `writer` login",
                )
                .into());
        }
        let event = ["INSERT", "UPDATE", "DELETE"][verb as usize];
        let (schema, name) = (literal(&table.schema), literal(&table.name));
        let sql = format!(
            "SELECT trigger_name, event_object_table FROM information_schema.triggers WHERE event_object_schema = {schema} \
             AND event_object_table = {name} AND event_manipulation LIKE '%{event}%'; \
             SELECT engine, create_options, table_type FROM information_schema.tables WHERE table_schema = {schema} AND table_name = {name}"
        );
        let mut replies = self.session.link.batch(&sql).await?;
        let facts = replies.pop().unwrap_or_default().rows.concat();
        let fact = |at: usize| facts.get(at).map(|it| it.text()).unwrap_or_default();
        for row in replies.pop().unwrap_or_default().rows {
            let name = Name { schema: table.schema.clone(), name: row[0].text() };
            self.waiting.push(Waiting {
                object: Object { kind: "TRIGGER".into(), name },
                owner: Owner::Trigger { tables: vec![row[1].text()], verbs: vec![verb] },
                culprit: row[0].text(),
            });
        }
        Ok((
            fact(0),
            Bookkeeping {
                is_partitioned: fact(1).contains("partitioned"),
                is_versioned: fact(2).contains("VERSIONED"),
            },
        ))
    }

    /// The catalog's own copy of a body has lost the escapes of its strings.
    async fn source(&mut self, Object { kind, name }: &Object) -> Result<Option<String>, Failure> {
        let sql = match &**kind {
            "VIEW" => format!(
                "SELECT '', '', view_definition FROM information_schema.views WHERE table_schema = {} AND table_name = {}",
                literal(&name.schema),
                literal(&name.name)
            ),
            _ => format!("SHOW CREATE {kind} {}.{}", quote(&name.schema), quote(&name.name)),
        };
        let Some(row) = self.session.link.rows(&sql).await?.pop() else { return Ok(None) };
        let has_plain_backslashes = row[1].text().contains("NO_BACKSLASH_ESCAPES");
        Ok(row[2]
            .filled()
            .map(|text| if has_plain_backslashes { text.replace('\\', "\\\\") } else { text }))
    }

    /// Gives each table its database.
    async fn read(&mut self, object: &Object, culprit: &str) -> Result<Routine, Failure> {
        let Some(source) = self.source(object).await? else {
            require_inside(self.permit, culprit, UNREADABLE)?;
            return Ok(Routine::unread(""));
        };
        let mut routine = read_routine(&source, culprit, self.permit)?;
        let placed = |name: Name| match &*name.schema {
            "" => Name { schema: object.name.schema.clone(), ..name },
            _ => name,
        };
        routine.reads = routine.reads.into_iter().map(placed).collect();
        routine.writes.iter_mut().for_each(|it| it.table = placed(it.table.clone()));
        for table in &routine.reads {
            let tables = &self.schema(&table.schema).await?.tables;
            if tables.is_empty() {
                require_inside(self.permit, culprit, "reads a database that the login cannot see")?;
            } else if tables.iter().any(|it| is_same(it, &table.name) && it[1].is_null()) {
                self.wait_for("VIEW", table.clone(), culprit);
            }
        }
        Ok(routine)
    }

    /// The server lists no routine that the login may not run, so every name that is called must be known.
    async fn add_calls(
        &mut self,
        routine: &Routine,
        home: &str,
        culprit: &str,
    ) -> Result<(), Failure> {
        let permit = self.permit;
        let mut names = routine
            .calls
            .iter()
            .map(|it| it.name.to_lowercase())
            .chain(routine.commands.iter().cloned());
        if let Some(name) = names.find(|name| UNCONTAINED.contains(&&**name)) {
            require_inside(permit, culprit, &format!("runs code that uses `{name}`"))?;
        }
        for call in &routine.calls {
            let (is_bare, name) = (call.schema.is_empty(), call.name.to_lowercase());
            let schema = if is_bare { home } else { &call.schema };
            let routines = self.schema(schema).await?.routines.iter();
            let found: Vec<_> = routines
                .filter(|it| is_same(it, &name))
                .map(|it| [it[0].text(), it[1].text()])
                .collect();
            // A procedure may have the name of a keyword or of a built-in function.
            let is_bare = is_bare && !routine.procedures.contains(call);
            if is_bare && found.is_empty() && NO_CALLS.contains(&&*name) {
                continue;
            } else if is_bare && self.session.is_loadable(&name).await? {
                require_inside(permit, culprit, "calls a loadable function")?;
            } else if found.is_empty() && !(is_bare && self.session.is_built_in(&name)) {
                require_inside(permit, culprit, UNREADABLE)?;
            }
            for [name, kind] in found {
                self.wait_for(&kind, Name { schema: schema.into(), name }, culprit);
            }
        }
        Ok(())
    }

    /// Returns whether the login sees the table.
    async fn require_countable(
        &mut self,
        written: &Written,
        culprit: &str,
    ) -> Result<bool, Failure> {
        let (permit, table) = (self.permit, &written.table);
        let admit = |why| require_inside(permit, culprit, why);
        let follows = |key: &Reference| match written.verb {
            Verb::Insert => false,
            Verb::Delete => key.on_delete != Action::Nothing,
            Verb::Update => {
                key.on_update != Action::Nothing
                    && key
                        .references
                        .iter()
                        .any(|column| written.columns.contains(&column.to_lowercase()))
            }
        };
        let is_parent = |key: &&Reference| {
            key.parent.schema == table.schema && key.parent.name.eq_ignore_ascii_case(&table.name)
        };
        if self.references.iter().filter(is_parent).any(follows) {
            admit("sets off foreign keys whose rows cannot be counted")?;
        }
        let tables = &self.schema(&table.schema).await?.tables;
        let mut namesakes = tables.iter().filter(|it| is_same(it, &table.name)).peekable();
        if namesakes.peek().is_none() {
            admit("writes to a table that the login cannot see")?;
            return Ok(false);
        }
        for row in namesakes {
            if row[1].is_null() {
                admit("writes through a view")?;
            } else if !UNDOING_ENGINES.contains(&&*row[1].text()) {
                admit("writes to a table whose engine cannot roll back")?;
            }
        }
        Ok(true)
    }
}

/// Refuses code that numbers a row itself, since a rollback does not take `AUTO_INCREMENT` back.
pub fn require_own_numbers(work: &Work) -> Result<(), Error> {
    for table in work.tables() {
        let Some(at) = table.columns.iter().position(|column| column.serial) else { continue };
        let serial = table.columns[at].name.to_lowercase();
        let gives_number = |written: &Written| {
            let flows = Flows::of_own(&written.sql, table, Dialect::MySql);
            let is_left_open =
                flows.is_some_and(|it| it.assigned[at] && !it.on_insert[at].has_value());
            match written.verb {
                Verb::Insert => {
                    (written.columns.is_empty() || written.columns.contains(&serial))
                        && !is_left_open
                }
                Verb::Update => written.columns.contains(&serial),
                Verb::Delete => false,
            }
        };
        for Part { culprit, owner, routine } in &work.code.parts {
            let is_own =
                matches!(owner, Owner::Trigger { tables, .. } if tables.contains(&table.name));
            if (is_own && routine.assignments.iter().any(|it| it.target == format!("new.{serial}")))
                || routine
                    .writes
                    .iter()
                    .any(|it| work.is_called(table, &it.table) && gives_number(it))
            {
                let why = "gives an AUTO_INCREMENT column a number of its own, which a rollback does not take back";
                require_inside(work.permit, culprit, why)?;
            }
        }
    }
    Ok(())
}
