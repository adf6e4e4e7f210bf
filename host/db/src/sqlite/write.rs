//! Changes on SQLite. A rollback restores its counters too, so a change runs until it has gone too far.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use leine_policy::config::Dialect;
use leine_policy::proposal::Cause;
use leine_policy::sql::{Change, Name, Relation, Token, Verb, WritePermit, lex_own, quote};
use leine_policy::text::words;
use leine_policy::{Result, Rule};
use rusqlite::{Connection, ffi};

use super::authorizer::{self, Action};
use super::capture::{self, Capture};
use super::handle::{Failure, Handle};
use super::{SCHEMA, Sqlite, catalog};
use crate::change::cascade::{self, Reference};
use crate::change::code::{Code, Owner, Part, read_routine, require_inside};
use crate::change::collector::{Collector, Role};
use crate::change::present::Clock;
use crate::change::trace::{Spread, Touched, Trace, Work, unobservable};
use crate::rows::Sink;
use crate::session::schema_changed;

/// What a proposal's statements set off.
#[derive(Default, PartialEq)]
pub struct Effects {
    /// The plain tables that are written to, and whether a trigger does that.
    tables: BTreeMap<String, bool>,
    writes_virtual_table: bool,
    /// The table and the text of each trigger, by its name.
    triggers: BTreeMap<String, (String, String)>,
    /// The tables and columns that triggers read, also through views.
    reads: BTreeSet<(String, String)>,
    /// Whether they compare columns that the engine does not report as read.
    reads_unnamed: bool,
}

fn in_main(name: &str) -> Name {
    Name { schema: SCHEMA.into(), name: name.into() }
}

/// Whether `text` has a run of tokens that `is_wanted`.
fn has_run(text: &str, length: usize, is_wanted: impl Fn(&[Token]) -> bool) -> bool {
    let tokens = lex_own(text, Dialect::Sqlite);
    tokens.map_or(words(text).any(|word| word == "replace"), |it| it.windows(length).any(is_wanted))
}

/// `NOT NULL ON CONFLICT REPLACE` only fills in a default.
fn replaces_rows(table: &str) -> bool {
    has_run(table, 4, |run| !run[0].is("null") && run[2].is("conflict") && run[3].is("replace"))
}

impl Effects {
    /// Compiles the statements, which takes in their cascades and triggers.
    fn of(db: &mut Connection, statements: &[String]) -> Result<Self, Failure> {
        let (mut effects, mut accessors, mut written) =
            (Self::default(), BTreeSet::new(), BTreeMap::new());

        for statement in statements {
            for request in authorizer::record_own(db, statement)? {
                match request.action {
                    Action::Write { table } => {
                        *written.entry(table).or_default() |= request.accessor.is_some();
                    }
                    Action::Read { table, column } => {
                        effects.reads.extend(request.accessor.as_ref().map(|_| (table, column)));
                    }
                    Action::Other => {}
                }
                accessors.extend(request.accessor);
            }
        }
        let text = |row: &rusqlite::Row| row.get::<_, String>(0);
        for accessor in accessors {
            let texts = "SELECT o.name, t.sql FROM sqlite_schema t JOIN sqlite_schema o ON o.name = t.tbl_name COLLATE NOCASE \
                WHERE t.type = 'trigger' AND o.type <> 'trigger' AND t.name = ?1 COLLATE NOCASE";
            let any_text =
                "SELECT sql FROM sqlite_schema WHERE name = ?1 COLLATE NOCASE AND sql IS NOT NULL";
            let compares = |word: String| ["natural", "using", "match"].contains(&&*word);
            effects.reads_unnamed |= catalog::all(db, any_text, &accessor, text)?
                .iter()
                .any(|it| words(it).any(compares));
            let found = catalog::all(db, texts, &accessor, |row| row.try_into())?.pop();
            effects.triggers.extend(found.map(|text| (accessor, text)));
        }
        if effects.triggers.is_empty() {
            effects.reads.clear();
        }

        for (table, is_by_trigger) in written {
            let kind = catalog::all(db, "SELECT type FROM pragma_table_list(?1)", &table, text)?;
            effects.writes_virtual_table |= kind == ["virtual"];
            if kind != ["table"] || table.starts_with("sqlite_") {
                continue;
            } else if replaces_rows(&catalog::create_text(db, &table)?) {
                let message = "a table that this changes replaces conflicting rows by itself, which cannot be previewed";
                return Err(Rule::DryRun
                    .refuse(message, "a person must make this change by other means")
                    .into());
            }
            effects.tables.insert(table, is_by_trigger);
        }
        Ok(effects)
    }

    /// The triggers that may replace rows of a plain table, which no trigger of ours is told of.
    fn replacing(&self) -> impl Iterator<Item = &String> {
        let is_plain = |name: &Token| {
            // A view hands `OR REPLACE` on to the statements of its triggers.
            let mut tables =
                self.tables.keys().chain(self.triggers.values().map(|(table, _)| table));
            tables.any(|table| table.eq_ignore_ascii_case(&name.unquoted()))
        };
        let replaces = move |text| {
            has_run(text, 3, |run| {
                (run[0].is("replace") && run[1].is("into") && is_plain(&run[2]))
                    || (run[0].is("update") && run[2].is("replace"))
            })
        };
        self.triggers.iter().filter(move |it| replaces(&it.1.1)).map(|it| it.0)
    }

    fn code(&self, permit: &WritePermit) -> Result<Code> {
        let mut code = Code::default();
        code.words.extend(self.reads.iter().flat_map(|(_, column)| words(column)));
        for (name, (table, text)) in &self.triggers {
            let event = words(text).find(|word| ["insert", "update", "delete"].contains(&&**word));
            let verb = match event.as_deref() {
                Some("insert") => Verb::Insert,
                Some("update") => Verb::Update,
                _ => Verb::Delete,
            };
            let owner = Owner::Trigger { tables: vec![table.clone()], verbs: vec![verb] };
            let part =
                Part { culprit: name.clone(), owner, routine: read_routine(text, name, permit)? };
            if self.reads_unnamed {
                code.add_opening(part);
            } else {
                code.add(part);
            }
        }
        code.opened.extend(
            self.reads.iter().filter(|_| self.reads_unnamed).map(|(table, _)| in_main(table)),
        );
        Ok(code)
    }

    fn caveats(&self) -> Vec<String> {
        let replaces = self.replacing().next().is_some();

        let caveats = [
            (replaces, "a trigger may replace rows, whose old values are not shown"),
            (
                self.writes_virtual_table,
                "a trigger writes to a virtual table, whose rows are not shown",
            ),
        ];
        caveats
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, text)| text.to_owned())
            .collect()
    }
}

/// Every foreign key of the database.
fn references(db: &Connection) -> Result<Vec<Reference>, Failure> {
    let query = "SELECT t.name, k.id, p.name, k.\"from\", \
        coalesce(k.\"to\", (SELECT name FROM pragma_table_info(p.name) WHERE pk = k.seq + 1), ''), k.on_delete, k.on_update \
        FROM sqlite_schema t, pragma_foreign_key_list(t.name) k, sqlite_schema p \
        WHERE t.type = ?1 AND t.rootpage > 0 AND p.type = ?1 AND p.name = k.\"table\" COLLATE NOCASE ORDER BY 1, 2, k.seq";
    let parts: Vec<(String, i64, String, String, String, String, String)> =
        catalog::all(db, query, "table", |row| row.try_into())?;
    let keys = parts.chunk_by(|a, b| (&a.0, a.1) == (&b.0, b.1)).map(|key| Reference {
        child: in_main(&key[0].0),
        parent: in_main(&key[0].2),
        columns: key.iter().map(|part| part.3.clone()).collect(),
        references: key.iter().map(|part| part.4.clone()).collect(),
        on_delete: cascade::Action::named(&key[0].5),
        on_update: cascade::Action::named(&key[0].6),
    });
    Ok(keys.collect())
}

/// SQLite checks deferred constraints only on `COMMIT`, before it asks the hook that stops it.
pub fn try_commit_and_roll_back(db: &mut Connection) -> Result<(), Failure> {
    if db.is_autocommit() {
        return Ok(());
    }
    db.commit_hook(Some(|| true))?;
    match db.execute_batch("COMMIT") {
        Err(error)
            if error
                .sqlite_error()
                .is_some_and(|e| e.extended_code == ffi::SQLITE_CONSTRAINT_FOREIGNKEY) =>
        {
            Err(error.into())
        }
        _ => Ok(()),
    }
}

fn statements(permit: &WritePermit) -> Vec<String> {
    permit.changes.iter().map(|change| change.sql.clone()).collect()
}

impl Sqlite {
    pub(super) async fn find_spread(&mut self, permit: &WritePermit<'_>) -> Result<Spread> {
        let writer = Handle::open(&self.path, true).await?;
        self.parked = Some(std::mem::replace(&mut self.handle, writer));
        self.handle.meter.slots.lock().clone_from(&permit.slots.texts);
        // With foreign keys on, their own reads could not be told from those of the statement.
        self.handle.run(|db| Ok(db.execute_batch("PRAGMA foreign_keys = OFF")?)).await?;
        for change in &permit.changes {
            let sql = change.sql.clone();
            let requests = self.handle.run(move |db| authorizer::record_own(db, &sql)).await?;
            authorizer::judge(&requests, &change.sql, &permit.reach, true)?;
        }
        let statements = statements(permit);
        let found = self.handle.run(move |db| {
            db.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL")?;
            Ok((Effects::of(db, &statements)?, references(db)?))
        });
        let references;
        (self.effects, references) = found.await?;
        let tables: Vec<_> = self.effects.tables.keys().map(|name| in_main(name)).collect();
        for trigger in self.effects.replacing() {
            require_inside(permit, trigger, "may replace rows, which SQLite does not report")?;
        }
        let references = cascade::reachable(references, tables.clone());
        let read = self.effects.reads.iter().map(|(table, _)| in_main(table));
        let tables: BTreeSet<_> = tables.into_iter().chain(read).collect();
        Ok(Spread {
            references,
            tables: tables.into_iter().collect(),
            code: self.effects.code(permit)?,
        })
    }

    fn watched<'a>(&self, work: &Work<'a>) -> Result<Vec<&'a Relation>> {
        self.effects
            .tables
            .keys()
            .map(|name| work.table(&in_main(name)).ok_or_else(schema_changed))
            .collect()
    }

    pub(super) async fn begin_write(&mut self, work: &Work<'_>) -> Result<Clock> {
        let watched = self.watched(work)?.into_iter().enumerate();
        let triggers: String = watched.map(|(at, table)| capture::triggers(at, table)).collect();
        let statements = statements(work.permit);
        let effects = self.handle.run(move |db| {
            db.execute_batch("BEGIN IMMEDIATE")?;
            let effects = Effects::of(db, &statements)?;
            db.execute_batch(&triggers)?;
            Ok(effects)
        });
        if effects.await? != self.effects {
            return Err(schema_changed());
        }
        Ok(Clock::default())
    }

    /// How far the counter of an insert's table is ahead of its rows.
    async fn lead_of_counter(&mut self, change: &Change<'_>) -> Result<i64> {
        let (name, is_insert) = (change.table.name.clone(), change.verb == Verb::Insert);
        let sql = format!(
            "SELECT seq - coalesce((SELECT max(_rowid_) FROM {}), 0) FROM sqlite_sequence WHERE name = ?1",
            quote(&name, Dialect::Sqlite)
        );
        // Only a database with such a counter has that table.
        let lead =
            move |db: &mut Connection| db.query_row(&sql, [name], |row| row.get(0)).unwrap_or(0);
        if is_insert { self.handle.run(move |db| Ok(lead(db))).await } else { Ok(0) }
    }

    pub(super) async fn apply_changes<'a>(&mut self, work: &Work<'a>) -> Result<Trace<'a>> {
        let (reach, watched) = (&work.permit.reach, self.watched(work)?);
        let mut trace = Trace::new(work);
        trace.caveats = self.effects.caveats();
        for (at, change) in work.permit.changes.iter().enumerate() {
            // The table that a statement changes cannot be counted through a subquery, but its twin query can.
            if let Some(matching) = &change.matching {
                let shaped = self.shape(matching, reach, false).await?;
                let most = if change.from.is_empty() { trace.too_many() } else { u64::MAX };
                let (_, matched) =
                    self.run_shaped(&shaped, reach, Sink::sample(0, most)).await?.into_sample();
                trace.require_room(if matched == most { matched as usize } else { 0 })?;
            }
            let mut shaped = self.shape(&change.sql, reach, false).await?;
            shaped.text += &format!(" RETURNING {}", capture::stored_key(change.table).join(", "));
            let mut collector = Collector::default();
            collector.expect(vec![Role::List]);
            self.handle.meter.capture.lock().too_many = trace.too_many();
            let counted = self.handle.run(|db| Ok(db.total_changes())).await?;
            let lead = self.lead_of_counter(change).await?;
            let returned = self.run_shaped(&shaped, reach, Sink::Images(Box::new(collector))).await;
            let Capture { events, reports, .. } =
                std::mem::take(&mut *self.handle.meter.capture.lock());
            trace.require_room(events.len())?;
            let own: HashSet<_> = returned?.into_collector().lists.into_iter().flatten().collect();
            if self.lead_of_counter(change).await?.saturating_sub(lead) > trace.too_many() as i64 {
                let message = "a row that is not inserted would still move the table's AUTOINCREMENT to its number";
                return Err(Rule::DryRun
                    .refuse(message, "leave the key out, so that the database numbers the row"));
            }
            let counted = self.handle.run(|db| Ok(db.total_changes())).await? - counted;
            if counted > reports && !self.effects.writes_virtual_table {
                return Err(unobservable(change.table, reach));
            }
            let mut tables =
                vec![Touched { table: change.table, change: at, cause: None, rows: Vec::new() }];
            for event in
                events.into_iter().filter(|it| it.row.before.is_some() || it.row.has_after())
            {
                let table = watched[event.table];
                let is_by_trigger = self.effects.tables[&table.name] || event.row.before.is_none();
                let is_own = table.is(change.table) && own.contains(&event.key);
                let cause = (!is_own).then_some(if is_by_trigger {
                    Cause::Trigger
                } else {
                    Cause::Cascade
                });
                match tables.iter_mut().find(|it| it.table.is(table) && it.cause == cause) {
                    Some(touched) => touched.rows.push(event.row),
                    None => {
                        tables.push(Touched { table, change: at, cause, rows: vec![event.row] })
                    }
                }
            }
            tables.into_iter().try_for_each(|touched| trace.add(touched))?;
        }
        Ok(trace)
    }
}
