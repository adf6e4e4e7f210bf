//! Whether what a proposal sets off could bring protected values into its dry run, or weigh them.

use leine_policy::sql::{ColumnPattern, Name, Relation, Verb, Written};
use leine_policy::text::words;

use super::cascade::Action;

use super::image::positions;
use super::trace::{Work, changed_columns};

pub fn is_telling(work: &Work) -> bool {
    let changes = &work.permit.changes;
    changes
        .iter()
        .any(|it| it.is_blind || cascade_is_telling(work, it.table, changed_columns(it, work)))
        || code_is_telling(work)
}

fn weighs_protected(work: &Work, table: &Relation, columns: &[usize], is_update: bool) -> bool {
    let names: Vec<_> = columns.iter().map(|at| &table.columns[*at].name).collect();
    work.reach_of(table).weighs_protected(table, &names, is_update)
}

/// A count or an error could tell which protected values are equal.
fn cascade_is_telling(work: &Work, table: &Relation, changed: Option<Vec<usize>>) -> bool {
    let (mut waiting, mut seen) = (vec![(table, changed)], Vec::new());
    while let Some((table, changed)) = waiting.pop() {
        for (reference, action) in work.references_to(table, changed.as_deref()) {
            let Some(child) = work.table(&reference.child) else { continue };
            let columns = positions(child, &reference.columns).unwrap_or_default();
            let key = positions(table, &reference.references).unwrap_or_default();
            let (acts, deletes) = (action != Action::Nothing, action.deletes(changed.is_none()));
            if columns.iter().any(|at| work.is_protected(child, *at))
                || key.iter().any(|at| work.is_protected(table, *at))
                || (acts && !deletes && weighs_protected(work, child, &columns, true))
            {
                return true;
            }
            let next = (std::ptr::from_ref(reference), deletes);
            if acts && !seen.contains(&next) {
                seen.push(next);
                waiting.push((child, (!deletes).then_some(columns)));
            }
        }
    }
    false
}

fn code_is_telling(work: &Work) -> bool {
    let code = work.code;
    let is_unknown = |name: &&Name| work.tables().all(|table| !work.is_called(table, name));
    let covers = |pattern: ColumnPattern| {
        code.words.iter().any(|word| pattern.names_column(word))
            || code.tables().filter(is_unknown).any(|it| pattern.names_table_anywhere(&it.name))
    };
    !code.parts.is_empty()
        && (work.tables().any(|table| {
            reads_closed(work, table)
                || alters_tellingly(work, table)
                || probes_closed(work, table)
                || meets_protected(work, table)
        }) || ColumnPattern::all(work.permit.reach.connection()).any(covers))
}

/// Whether code takes rows from a table that the agent could not query.
fn reads_closed(work: &Work, table: &Relation) -> bool {
    let (reach, code, is_called) =
        (work.reach_of(table), work.code, |name| work.is_called(table, name));
    (code.reads().any(is_called) && !reach.is_readable(table))
        || (code.opened.iter().chain(code.reads()).any(is_called)
            && reach.refuse_if_blocked(table).is_err())
}

/// Whether code changes rows whose cascades tell, or gets at closed rows by changing them.
fn alters_tellingly(work: &Work, table: &Relation) -> bool {
    let is_closed = !work.reach_of(table).is_readable(table);
    let mut writes = work
        .code
        .writes()
        .map(|(_, it)| it)
        .filter(|it| it.verb != Verb::Insert && work.is_called(table, &it.table));
    (is_closed && [Verb::Update, Verb::Delete].iter().any(|verb| work.has_triggers(table, *verb)))
        || writes.any(|it| {
            let changed = (it.verb == Verb::Update)
                .then(|| positions(table, &it.columns).unwrap_or_default());
            (is_closed && changed.is_some() && !table.checks.is_empty())
                || cascade_is_telling(work, table, changed)
        })
}

/// Whether code gets values of a closed table by writing to it, or tests a guess at them.
fn probes_closed(work: &Work, table: &Relation) -> bool {
    let has_unique_values =
        table.indexes.iter().any(|it| it.unique && it.columns != table.primary_key);
    // The conditions of `MERGE` stand before what it writes.
    let merges = work.code.parts.iter().any(|it| it.routine.commands.contains("merge"));
    let probes = |written: &Written| {
        let mut filter =
            words(&written.sql).skip_while(|word| word != "where" && word != "returning");
        let is_value = |word: &String| {
            table.columns.iter().any(|it| {
                it.name.to_lowercase() == *word
                    && !table.primary_key.contains(&it.name)
                    && !word.ends_with("id")
            })
        };
        (merges
            || filter.any(|word| is_value(&word))
            || (written.verb != Verb::Insert
                && words(&written.sql).any(|word| word == "returning")))
            || (written.verb != Verb::Delete && has_unique_values)
    };
    let mut writes =
        work.code.writes().map(|(_, it)| it).filter(|it| work.is_called(table, &it.table));
    !work.reach_of(table).is_readable(table) && writes.any(probes)
}

fn meets_protected(work: &Work, table: &Relation) -> bool {
    if work.reach_of(table).shield(table).is_none() {
        return false;
    }
    let (code, all) = (work.code, 0..table.columns.len());
    let lower = |at: usize| table.columns[at].name.to_lowercase();
    let is_named = |at: usize| words(&lower(at)).all(|word| code.words.contains(&word));
    let weighs = |is_given: &dyn Fn(String) -> bool, is_update| {
        let given: Vec<_> = all.clone().filter(|at| is_given(lower(*at))).collect();
        weighs_protected(work, table, &given, is_update)
    };
    let triggers = code.triggers(&work.family(table), &[Verb::Insert, Verb::Update, Verb::Delete]);
    let targets: Vec<_> =
        triggers.iter().flat_map(|it| &it.assignments).map(|it| &it.target).collect();
    let is_set = |name| targets.contains(&&format!("new.{name}"));
    let mut writes = code.writes().map(|(_, it)| it).filter(|it| work.is_called(table, &it.table));
    let has_telling_index =
        || table.indexes.iter().any(|it| work.reach_of(table).is_telling(table, it));
    triggers.iter().any(|trigger| trigger.takes_whole_rows)
        || (code.reads().any(|name| work.is_called(table, name)) && has_telling_index())
        || all.clone().any(|at| work.is_protected(table, at) && is_named(at))
        || code.opened.iter().any(|name| work.is_called(table, name))
        || (!targets.is_empty() && weighs(&is_set, true))
        || writes.any(|it| {
            let is_given = |name| it.columns.is_empty() || it.columns.contains(&name);
            it.verb != Verb::Delete && weighs(&is_given, it.verb == Verb::Update)
        })
}
