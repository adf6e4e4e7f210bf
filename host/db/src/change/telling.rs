//! Whether what a proposal sets off could bring protected values into its dry run, or weigh them.

use leine_policy::sql::{Change, ColumnPattern, Flows, Relation};

use super::cascade::Action;
use super::code::{Code, words};
use super::image::positions;
use super::trace::{Work, changed_columns};

pub fn is_telling(work: &Work, code: &Code) -> bool {
    let changes = &work.permit.changes;
    changes.iter().any(|change| change.is_blind || cascade_is_telling(work, change))
        || (!code.words.is_empty() && code_is_telling(work, code))
}

fn weighs_protected(work: &Work, table: &Relation, columns: &[usize], is_update: bool) -> bool {
    let names: Vec<_> = columns.iter().map(|at| &table.columns[*at].name).collect();
    work.reach_of(table).weighs_protected(table, &names, is_update)
}

/// A count or an error could tell which protected values are equal.
fn cascade_is_telling(work: &Work, change: &Change) -> bool {
    let (mut waiting, mut seen) = (vec![(change.table, changed_columns(change))], Vec::new());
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

fn code_is_telling(work: &Work, code: &Code) -> bool {
    let reach = &work.permit.reach;
    let known = || reach.relations.iter().chain(work.related.iter().flat_map(|it| &it.relations));
    let is_shielded = |table: &Relation| work.reach_of(table).shield(table).is_some();
    let is_named = |name: &str| words(name).all(|word| code.words.contains(&word));
    let tells_of = |table: &Relation| {
        let columns = || 0..table.columns.len();
        let dialect = reach.catalog.dialect;
        let mut statements =
            code.statements.iter().filter_map(|sql| Flows::of_own(sql, table, dialect));
        let weighs = |flows: Flows| {
            let assigned: Vec<_> = columns().filter(|at| flows.assigned[*at]).collect();
            weighs_protected(work, table, &assigned, flows.updated.contains(&true))
        };
        // A trigger also sets columns of the row at hand.
        let set: Vec<_> = columns().filter(|at| code.sets(&table.columns[*at].name)).collect();
        code.takes_whole_rows
            || columns().any(|at| work.is_protected(table, at) && is_named(&table.columns[at].name))
            || code.tables.contains(&table.name.to_lowercase())
            || weighs_protected(work, table, &set, true)
            || statements.any(weighs)
    };
    let is_unknown = |name: &&String| known().all(|table| table.name.to_lowercase() != **name);
    let covers = |pattern: ColumnPattern| {
        code.words.iter().any(|word| pattern.names_column(word))
            || code.tables.iter().filter(is_unknown).any(|name| pattern.names_table_anywhere(name))
    };
    // Such as a full-text index over a protected column.
    let reads_blocked = |table: &Relation| {
        code.tables.contains(&table.name.to_lowercase())
            && work.reach_of(table).refuse_if_blocked(table).is_err()
    };
    known().any(|table| reads_blocked(table) || (is_shielded(table) && tells_of(table)))
        || ColumnPattern::all(reach.connection()).any(covers)
}
