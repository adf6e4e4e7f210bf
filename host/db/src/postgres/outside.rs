//! Follows triggers, defaults and cascades, looking for anything that a rollback would not undo.

use std::collections::BTreeSet;

use leine_policy::Result;
use leine_policy::sql::{IMPLICIT, Origin, RelationKind, Verb, WritePermit};
use leine_policy::text::wildcard;

use super::{Postgres, array};

use crate::change::code::{Code, require_inside, without_comments, words};

/// Bits of `pg_trigger.tgtype`.
const INSERT: u8 = 4;
const DELETE: u8 = 8;
const UPDATE: u8 = 16;

const REACHES_OUTSIDE: &[&str] = &[
    "dblink*",
    "http_*",
    "pg_advisory_lock*",
    "pg_try_advisory_lock",
    "pg_try_advisory_lock_shared",
    "setval",
    "lo_export",
    "pg_file_*",
    "pg_terminate_backend",
    "pg_cancel_backend",
    "pg_reload_conf",
    "pg_background_*",
    "pg_logical_emit_message",
    "amqp_*",
    "pg_sleep*",
];

/// Runs of words that do harm in code, and mean nothing in a string or as a column's name.
const HARMFUL: &[(&[&str], &str)] = &[
    (&["execute"], "runs SQL that it puts together"),
    (&["http"], "runs code that uses `http`"),
    (&["from", "program"], "runs a program"),
    (&["to", "program"], "runs a program"),
    (&["truncate"], "empties a table"),
    (&["lock", "table"], "locks a whole table"),
    (&["begin", "lock"], "locks a whole table"),
    (&["then", "lock"], "locks a whole table"),
    (&[";", "lock"], "locks a whole table"),
    (&["refresh", "materialized"], "locks a whole view"),
    (&["alter", "table"], "locks a whole table"),
];

/// For the tables `$1` under the events `$2`, and the functions and views `$3`: a kind, a name and two details.
const NEXT: &str = "WITH written AS (SELECT * FROM pg_class WHERE lower(relname) = ANY ($1::text[]) AND oid >= 16384) \
    SELECT 'foreign', relname::text, '', '' FROM written WHERE relkind = 'f' \
    UNION ALL SELECT 'table', o.relname, w.relkind::text, '' FROM written w JOIN pg_inherits i ON i.inhparent = w.oid \
      JOIN pg_class o ON o.oid = i.inhrelid \
    UNION ALL SELECT 'table', o.relname, '', '' FROM written w JOIN pg_constraint k ON k.confrelid = w.oid \
      JOIN pg_class o ON o.oid = k.conrelid \
      WHERE ($2::int & 8 > 0 AND k.confdeltype IN ('c', 'n', 'd')) OR ($2::int & 16 > 0 AND k.confupdtype IN ('c', 'n', 'd')) \
    UNION ALL SELECT 'default', w.relname, '', pg_get_expr(d.adbin, d.adrelid) FROM written w \
      JOIN pg_attrdef d ON d.adrelid = w.oid WHERE $2::int & 20 > 0 \
    UNION ALL SELECT 'default', w.relname, '', string_agg(pg_get_expr(k.conbin, k.conrelid), ' ') FROM written w \
      JOIN pg_constraint k ON k.conrelid = w.oid WHERE k.contype = 'c' AND $2::int & 20 > 0 AND EXISTS (SELECT FROM pg_depend \
        WHERE classid = 'pg_constraint'::regclass AND objid = k.oid AND refclassid = 'pg_proc'::regclass) GROUP BY 2 \
        UNION ALL SELECT 'default', k.conname, '', pg_get_constraintdef(k.oid) FROM pg_constraint k \
      WHERE k.contypid >= 16384 AND $2::int & 20 > 0 AND EXISTS (SELECT FROM pg_depend \
        WHERE classid = 'pg_constraint'::regclass AND objid = k.oid AND refclassid = 'pg_proc'::regclass) \
      AND EXISTS (SELECT FROM written w JOIN pg_attribute a ON a.attrelid = w.oid WHERE a.atttypid = k.contypid) \
    UNION ALL SELECT 'function', relname, 'sql', pg_get_viewdef(oid) FROM pg_class \
      WHERE lower(relname) = ANY ($3::text[]) AND oid >= 16384 AND relkind IN ('v', 'm') \
    UNION ALL SELECT 'trigger', t.tgname, p.proname, coalesce(substring(pg_get_triggerdef(t.oid) FROM ' WHEN .*'), '') \
            || CASE WHEN coalesce(t.tgoldtable, t.tgnewtable) IS NULL THEN ' ' ELSE ' new ' END \
      || replace(encode(t.tgargs, 'escape'), chr(92) || '000', ' ') FROM written w JOIN pg_trigger t ON t.tgrelid = w.oid JOIN pg_proc p ON p.oid = t.tgfoid \
      WHERE NOT t.tgisinternal AND t.tgenabled <> 'D' AND t.tgtype & $2::int > 0 \
    UNION ALL SELECT 'function', p.proname, l.lanname, CASE WHEN p.prosrc = '' THEN pg_get_functiondef(p.oid) ELSE p.prosrc END \
      FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang \
      WHERE lower(p.proname) = ANY ($3::text[]) AND p.oid >= 16384 AND p.prokind IN ('f', 'p') \
      AND (l.lanname <> 'c' OR NOT EXISTS (SELECT FROM pg_depend \
        WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'))";

/// What to look at next, on behalf of the trigger or table that a refusal would name.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Clone)]
struct Step {
    culprit: String,
    tables: BTreeSet<String>,
    events: u8,
    functions: BTreeSet<String>,
}

impl Step {
    fn after(culprit: String, source: &str) -> Self {
        let words: Vec<_> = words(source).collect();
        let writes = |at: usize| {
            ["into", "update"].contains(&&*words[at])
                || (words[at] == "from" && at > 0 && words[at - 1] == "delete")
        };
        // The word after the verb may be a schema.
        let tables = (0..words.len())
            .filter(|at| writes(*at))
            .flat_map(|at| words[at + 1..].iter().take(2))
            .cloned()
            .collect();
        Self {
            culprit,
            tables,
            events: INSERT | UPDATE | DELETE,
            functions: words.into_iter().collect(),
        }
    }
}

/// What in a function's body could do anything, or hold up others, without its words saying so.
fn unseen_reach(source: &str) -> Option<&'static str> {
    let code = without_comments(source)
        .to_lowercase()
        .replace(';', " ; ")
        .replace("new.", "_")
        .replace("old.", "_");
    // Where strings are quoted in other ways, none is left out.
    let has_odd_strings = code.contains("\\'")
        || code.split('$').skip(1).any(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()));
    let pieces = code.split('\'').step_by(if has_odd_strings { 1 } else { 2 });
    let is_gap = |c: char| !c.is_alphanumeric() && !['_', ';'].contains(&c);
    let words: Vec<_> =
        pieces.flat_map(|it| it.split(is_gap)).filter(|it| !it.is_empty()).collect();
    let found = HARMFUL.iter().find(|(run, _)| words.windows(run.len()).any(|it| it == *run));
    found.map(|(_, what)| *what)
}

impl Postgres {
    pub(super) async fn follow_triggers(&mut self, permit: &WritePermit<'_>) -> Result<Code> {
        for table in
            permit.reach.relations.iter().filter(|table| table.kind == RelationKind::ForeignTable)
        {
            require_inside(permit, &table.name, "is a foreign table")?;
        }
        let first_steps = permit.changes.iter().map(|change| {
            let events = match change.verb {
                Verb::Insert if change.is_upsert => INSERT | UPDATE,
                Verb::Insert => INSERT,
                Verb::Update => UPDATE,
                Verb::Delete => DELETE,
            };
            Step { tables: [change.table.name.to_lowercase()].into(), events, ..Step::default() }
        });
        let (mut steps, mut seen): (Vec<_>, _) = (first_steps.collect(), BTreeSet::new());
        let admitted = permit
            .reach
            .catalog
            .functions
            .iter()
            .filter(|(_, all)| all.iter().any(|it| it.origin == Origin::User));
        steps.extend(
            admitted
                .filter(|(name, _)| *name != IMPLICIT)
                .map(|(name, _)| Step::after(name.clone(), name)),
        );
        let mut code = Code::default();
        while let Some(step) = steps.pop() {
            if !seen.insert(step.clone()) {
                continue;
            }
            if let Some(word) =
                step.functions.iter().find(|word| REACHES_OUTSIDE.iter().any(|p| wildcard(p, word)))
            {
                require_inside(permit, &step.culprit, &format!("runs code that uses `{word}`"))?;
            }
            self.wire.rerun(
                NEXT,
                &[&array(&step.tables), &step.events.to_string(), &array(&step.functions)],
            );
            let mut further =
                Step { culprit: step.culprit.clone(), events: step.events, ..Step::default() };
            for row in self.last_rows(false).await? {
                let Ok([kind, name, detail, source]) =
                    <[_; 4]>::try_from(row).map(|row| row.map(Option::unwrap_or_default))
                else {
                    continue;
                };
                match &*kind {
                    "foreign" => require_inside(permit, &name, "is a foreign table")?,
                    "table" => {
                        further.tables.insert(name.to_lowercase());
                        // A row that moves to another partition is deleted and inserted.
                        let may_move = detail == "p" && step.events & UPDATE > 0;
                        further.events |= if may_move { INSERT | DELETE } else { 0 };
                        // A delete may set a referring column to NULL.
                        further.events |= if step.events & DELETE > 0 { UPDATE } else { 0 };
                    }
                    "default" if source.contains('(') && !source.starts_with("nextval(") => {
                        steps.push(Step::after(name, &source))
                    }
                    "trigger" => {
                        code.add(
                            "",
                            &format!("{detail} {}", source.replace("EXECUTE FUNCTION", ";")),
                        );
                        // It is written in C, and sets the column that it is given.
                        if let Some(column) = source
                            .split_whitespace()
                            .next_back()
                            .filter(|_| detail == "moddatetime")
                        {
                            code.add("", &format!("new.{} := now()", column));
                        }
                        steps.push(Step::after(name, &format!("{detail} {source}")));
                    }
                    "function" => {
                        if !["sql", "plpgsql", "internal"].contains(&&*detail) {
                            require_inside(
                                permit,
                                &step.culprit,
                                &format!("runs code in `{detail}`"),
                            )?;
                        }
                        if let Some(what) = unseen_reach(&source) {
                            require_inside(permit, &step.culprit, what)?;
                        }
                        code.add(&name, &source);
                        steps.push(Step::after(step.culprit.clone(), &source));
                    }
                    _ => {}
                }
            }
            steps.extend(Some(further).filter(|further| !further.tables.is_empty()));
        }
        Ok(code)
    }
}
