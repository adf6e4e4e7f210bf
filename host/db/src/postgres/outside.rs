//! Follows triggers, defaults and cascades, looking for anything that a rollback would not undo.

use std::collections::BTreeSet;

use leine_policy::Result;
use leine_policy::sql::{IMPLICIT, Name, Origin, RelationKind, Routine, Verb, WritePermit};
use leine_policy::text::wildcard;
use serde::Deserialize;

use super::{Postgres, array};
use crate::change::code::{Code, Owner, Part, read_routine, require_inside};

/// Bits of `pg_trigger.tgtype`.
const INSERT: u8 = 4;
const DELETE: u8 = 8;
const UPDATE: u8 = 16;

const REACHES_OUTSIDE: &[&str] = &[
    "dblink*",
    "http",
    "http_*",
    "pg_advisory_lock*",
    "pg_try_advisory_lock",
    "pg_try_advisory_lock_shared",
    "setval",
    "lo_export",
    // No counter shows what these do to a large object.
    "lo_put",
    "lo_truncate*",
    "lo_unlink",
    "lowrite",
    "pg_file_*",
    "pg_terminate_backend",
    "pg_cancel_backend",
    "pg_reload_conf",
    "pg_background_*",
    "pg_logical_emit_message",
    "amqp_*",
    "pg_sleep*",
    // These run SQL that they are given as text.
    "*_to_xml*",
    "crosstab*",
    "ts_stat",
];

/// The commands that a rollback undoes, and that lock no more than rows.
const CONTAINED: &[&str] = &[
    "(", "assert", "call", "close", "continue", "delete", "exit", "fetch", "get", "insert",
    "merge", "move", "notify", "null", "open", "perform", "raise", "reset", "select", "set",
    "table", "update", "values", "with",
];

const NEXT: &str = include_str!("next.sql");

/// A row of [`NEXT`].
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Found {
    Foreign {
        name: String,
    },
    /// A table that is written along with another: a part of it, one beneath it, or by a cascade.
    Table {
        name: Name,
        is_partition: bool,
    },
    /// A default, a check or a policy.
    Expression {
        name: String,
        source: String,
    },
    Trigger {
        name: String,
        tables: Vec<String>,
        events: u8,
        head: String,
        language: String,
        source: String,
    },
    /// Also a view or a rule.
    Function {
        name: String,
        language: String,
        source: String,
    },
}

/// What to look at next, on behalf of the trigger or table that a refusal would name.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Clone)]
struct Step {
    /// Empty for what the proposal's own statements write.
    culprit: String,
    tables: BTreeSet<Name>,
    events: u8,
    functions: BTreeSet<String>,
}

fn is_outside(function: &str) -> bool {
    REACHES_OUTSIDE.iter().any(|pattern| wildcard(pattern, function))
}

fn event(verb: Verb) -> u8 {
    match verb {
        Verb::Insert => INSERT,
        Verb::Update => UPDATE,
        Verb::Delete => DELETE,
    }
}

struct Follower<'a> {
    permit: &'a WritePermit<'a>,
    steps: Vec<Step>,
    code: Code,
}

impl Follower<'_> {
    /// Refuses what `source` does outside, and adds the steps that follow from it.
    fn read(&mut self, culprit: &str, language: &str, source: &str) -> Result<Routine> {
        let admit = |why: String| require_inside(self.permit, culprit, &why);
        let routine = match language {
            "sql" | "plpgsql" => read_routine(source, culprit, self.permit)?,
            // The server's own, or an extension's.
            "internal" => Routine::default(),
            _ => admit(format!("runs code in `{language}`")).map(|()| Routine::unread(source))?,
        };

        if let Some(call) = routine.calls.iter().find(|it| is_outside(&it.name)) {
            admit(format!("runs code that uses `{}`", call.name))?;
        }
        if let Some(command) = routine.commands.iter().find(|it| !CONTAINED.contains(&&***it)) {
            admit(format!("runs `{}`", command.to_uppercase()))?;
        }
        let step = Step { culprit: culprit.into(), ..Step::default() };
        self.steps.extend(routine.writes.iter().map(|it| Step {
            tables: [it.table.clone()].into(),
            events: event(it.verb),
            ..step.clone()
        }));
        let functions = routine.calls.iter().chain(&routine.reads).map(|it| it.name.clone());
        let functions = functions.chain(routine.operators.iter().cloned());
        self.steps.push(Step { functions: functions.collect(), ..step });
        Ok(routine)
    }

    /// `further` gathers the tables that are written along with those of `step`.
    fn add(&mut self, found: Found, step: &Step, further: &mut Step) -> Result<()> {
        match found {
            Found::Foreign { name } => require_inside(self.permit, &name, "is a foreign table")?,
            Found::Table { name, is_partition } => {
                // A row that moves to another partition is deleted and inserted.
                further.events |=
                    if is_partition && step.events & UPDATE > 0 { INSERT | DELETE } else { 0 };
                // A delete may set a referring column to NULL.
                further.events |= if step.events & DELETE > 0 { UPDATE } else { 0 };
                if !step.culprit.is_empty() && !is_partition {
                    self.code.opened.insert(name.clone());
                }
                further.tables.insert(name);
            }
            Found::Expression { name, source } => {
                let routine = self.read(&name, "sql", &format!("SELECT {source}"))?;
                if !routine.reads.is_empty() {
                    self.code.add_opening(Part {
                        owner: Owner::Function(String::new()),
                        culprit: name,
                        routine,
                    });
                }
            }
            Found::Trigger { name, tables, events, head, language, source } => {
                let verbs = [Verb::Insert, Verb::Update, Verb::Delete].into_iter();
                let owner = Owner::Trigger {
                    tables,
                    verbs: verbs.filter(|it| events & event(*it) > 0).collect(),
                };
                let mut condition = self.read(&name, "sql", &format!("SELECT {head}"))?;
                condition.has_branches = head.contains(" WHEN (");
                self.code.add_opening(Part {
                    culprit: name.clone(),
                    owner: owner.clone(),
                    routine: condition,
                });
                // It is written in C, and sets the column that it is given.
                let stamped =
                    head.split_once("moddatetime('").and_then(|(_, rest)| rest.split_once('\''));
                let body = match stamped {
                    Some((column, _)) => {
                        self.read(&name, "plpgsql", &format!("new.\"{column}\" := now()"))?
                    }
                    None => self.read(&name, &language, &source)?,
                };
                self.code.add_opening(Part { culprit: name, owner, routine: body });
            }
            Found::Function { name, language, source } => {
                let culprit = if step.culprit.is_empty() { &name } else { &step.culprit };
                let body = self.read(culprit, &language, &source)?;
                let owner = Owner::Function(name.to_lowercase());
                self.code.add_opening(Part { culprit: culprit.clone(), owner, routine: body });
            }
        }
        Ok(())
    }
}

fn first_steps(permit: &WritePermit) -> Vec<Step> {
    let changes = permit.changes.iter().map(|change| Step {
        tables: [change.table.full_name()].into(),
        events: event(change.verb) | if change.is_upsert { UPDATE } else { 0 },
        ..Step::default()
    });
    let functions = permit.reach.catalog.functions.iter();
    let admitted = functions
        .filter(|(name, all)| *name != IMPLICIT && all.iter().any(|it| it.origin == Origin::User));
    let admitted =
        Step { functions: admitted.map(|(name, _)| name.clone()).collect(), ..Step::default() };
    changes.chain([admitted]).collect()
}

impl Postgres {
    pub(super) async fn follow_triggers(&mut self, permit: &WritePermit<'_>) -> Result<Code> {
        for table in
            permit.reach.relations.iter().filter(|it| it.kind == RelationKind::ForeignTable)
        {
            require_inside(permit, &table.name, "is a foreign table")?;
        }
        let mut follower = Follower { permit, steps: first_steps(permit), code: Code::default() };
        let mut seen = BTreeSet::new();
        loop {
            let mut steps = std::mem::take(&mut follower.steps);
            steps.retain(|it| {
                !(it.tables.is_empty() && it.functions.is_empty()) && seen.insert(it.clone())
            });
            if steps.is_empty() {
                return Ok(follower.code);
            }
            self.begin_read();
            for step in &steps {
                if let Some(name) =
                    step.functions.iter().find(|it| step.culprit.is_empty() && is_outside(it))
                {
                    require_inside(permit, name, "reaches outside the transaction")?;
                }
                let (names, schemas) = (
                    array(step.tables.iter().map(|it| &it.name)),
                    array(step.tables.iter().map(|it| &it.schema)),
                );
                self.wire.rerun(
                    NEXT,
                    &[&names, &step.events.to_string(), &array(&step.functions), &schemas],
                );
            }
            let results =
                self.wire.exchange(None, true).await.map_err(self.explain_failure(None))?;
            for (step, rows) in steps.iter().rev().zip(results.into_iter().rev()) {
                let mut further =
                    Step { culprit: step.culprit.clone(), events: step.events, ..Step::default() };
                for json in rows.into_iter().flatten().flatten() {
                    let found = serde_json::from_str(&json).map_err(leine_policy::Error::failed)?;
                    follower.add(found, step, &mut further)?;
                }
                follower.steps.push(further);
            }
        }
    }
}
