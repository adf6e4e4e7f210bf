//! Changes on SQLite. Temporary triggers count what they touch and keep each row's old values.

use std::collections::BTreeSet;

use leine_policy::config::Dialect;
use leine_policy::proposal::{RowChange, SideEffect};
use leine_policy::sql::{Change, Name, Relation, Verb, WritePermit, quote};
use leine_policy::{Result, Rule};
use rusqlite::{Connection, ffi};

use super::authorizer::{self, Action};
use super::handle::{Failure, Handle};
use super::{SCHEMA, Sqlite, catalog};
use crate::rows::Sink;
use crate::session::{Tally, Triggers, words};

fn name(name: &str) -> String {
    quote(name, Dialect::Sqlite)
}

/// The columns that tell a table's rows apart, and then all its columns, each behind a prefix.
fn key_and_columns(table: &Relation, key_prefix: &str, prefix: &str) -> (usize, String) {
    let keys = if table.stored_by.is_empty() {
        vec!["_rowid_".to_owned()]
    } else {
        table.stored_by.iter().map(|key| name(key)).collect()
    };
    let columns = table.columns.iter().map(|column| format!("{prefix}{}", name(&column.name)));
    (
        keys.len(),
        keys.iter()
            .map(|key| format!("{key_prefix}{key}"))
            .chain(columns)
            .collect::<Vec<_>>()
            .join(", "),
    )
}

/// Finds the tables that the statements write to, sets up their counting, and reads their triggers.
fn watch(db: &mut Connection, statements: &[String]) -> Result<(Vec<String>, Triggers), Failure> {
    let (mut written, mut triggers) = (BTreeSet::new(), Triggers::default());
    let mut accessors = BTreeSet::new();
    for statement in statements {
        for request in authorizer::record(db, statement)? {
            accessors.extend(request.accessor);
            if let Action::Write { table } = request.action {
                written.insert(table);
            }
        }
    }
    for accessor in accessors {
        let texts =
            "SELECT sql FROM sqlite_schema WHERE type = 'trigger' AND name = ?1 COLLATE NOCASE";
        catalog::all(db, texts, &accessor, |row| row.get::<_, String>(0))?
            .iter()
            .for_each(|text| triggers.add(text));
    }
    let mut counted = Vec::new();
    for table in written {
        let kind = catalog::all(db, "SELECT type FROM pragma_table_list(?1)", &table, |row| {
            row.get::<_, String>(0)
        })?;
        if kind != ["table"] || table.starts_with("sqlite_") {
            continue;
        }
        if words(&catalog::create_text(db, &table)?)
            .collect::<Vec<_>>()
            .windows(2)
            .any(|run| run == ["conflict", "replace"])
        {
            let message = "a table that this changes replaces conflicting rows by itself, which cannot be previewed";
            return Err(Rule::DryRun
                .refuse(message, "a person must make this change by other means")
                .into());
        }
        for (verb, event) in ["INSERT", "UPDATE", "DELETE"].iter().enumerate() {
            let at = counted.len();
            db.execute_batch(&format!(
                "CREATE TEMP TRIGGER leine_{at}_{verb} AFTER {event} ON main.{} BEGIN SELECT leine_count({at}, {verb}); END",
                name(&table)
            ))?;
        }
        counted.push(table);
    }
    Ok((counted, triggers))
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

impl Sqlite {
    pub(super) async fn begin_write(&mut self, permit: &WritePermit<'_>) -> Result<Triggers> {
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
        let statements: Vec<_> = permit.changes.iter().map(|change| change.sql.clone()).collect();
        let watched = self.handle.run(move |db| {
            db.execute_batch(
                "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
            )?;
            watch(db, &statements)
        });
        let triggers;
        (self.counted, triggers) = watched.await?;
        *self.handle.meter.changes.lock() = vec![[0; 3]; self.counted.len()];
        Ok(triggers)
    }

    pub(super) async fn apply_change(
        &mut self,
        permit: &WritePermit<'_>,
        change: &Change<'_>,
        most: u64,
    ) -> Result<Vec<RowChange>> {
        let (reach, table) = (&permit.reach, change.table);
        // The table that a statement changes cannot be counted through a subquery, but its twin query can.
        if let Some(matching) = &change.matching {
            let shaped = self.shape(matching, reach, false).await?;
            self.run_shaped(&shaped, reach, Sink::Count(0)).await?;
        }
        let keep = format!(
            "DROP TRIGGER IF EXISTS temp.leine_old; \
             CREATE TEMP TRIGGER leine_old BEFORE UPDATE ON main.{} BEGIN SELECT leine_keep({}); END",
            name(&table.name),
            key_and_columns(table, "new.", "old.").1,
        );
        self.handle.run(move |db| Ok(db.execute_batch(&keep)?)).await?;
        let (keys, returned) = key_and_columns(table, "", "");
        let mut shaped = self.shape(&change.sql, reach, false).await?;
        shaped.text += &format!(" RETURNING {returned}");
        let rows = self.run_shaped(&shaped, reach, Sink::values(most)).await?.into_values();
        let old_rows = std::mem::take(&mut *self.handle.meter.old_rows.lock());
        // The statement's own update of a row comes before any that its triggers make.
        let mut old_by_key = std::collections::HashMap::new();
        for mut old in
            old_rows.into_iter().filter(|_| change.verb == Verb::Update || change.is_upsert)
        {
            let values = old.split_off(keys);
            old_by_key.entry(serde_json::Value::from(old).to_string()).or_insert(values);
        }
        let changes = rows.into_iter().map(|mut row| {
            let values = row.split_off(keys);
            match change.verb {
                Verb::Delete => RowChange { before: Some(values), after: None },
                _ => RowChange {
                    before: old_by_key.remove(&serde_json::Value::from(row).to_string()),
                    after: Some(values),
                },
            }
        });
        Ok(changes.collect())
    }

    pub(super) fn tallies(&self) -> Vec<Tally> {
        let counts = self.handle.meter.changes.lock();
        let tally = |(table, [inserted, updated, deleted]): (&String, [u64; 3])| {
            let table = Name { schema: SCHEMA.into(), name: table.clone() };
            Tally {
                root: table.clone(),
                table,
                counts: SideEffect { table: String::new(), inserted, updated, deleted },
            }
        };
        self.counted.iter().zip(counts.iter().copied()).map(tally).collect()
    }
}
