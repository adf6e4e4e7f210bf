//! Where the values of changed rows come from: the statement, its triggers, or the table's definition.

use std::collections::BTreeMap;

use leine_policy::sql::{Flow, Flows, Freshness, is_choice, mentions};

use super::code::Code;
use super::trace::{Touched, Work};

/// Those of one table's rows.
pub struct Sources {
    /// The table's name and those of its columns, in lower case.
    pub names: (String, Vec<String>),
    /// For an inserted row and for an updated one, each column's flow and how code may set it afresh.
    pub columns: [Vec<(Flow, Freshness)>; 2],
    /// For each generated column, those that it builds on.
    pub generated: Vec<(usize, Vec<usize>)>,
    /// The statement, if the rows are its own.
    pub statement: Option<String>,
    /// Whether a trigger may have stamped these rows earlier in the run, unseen.
    pub follows_unshown: bool,
}

impl Sources {
    pub fn new(touched: &Touched, work: &Work, code: &Code) -> Self {
        let (table, dialect) = (touched.table, work.permit.reach.catalog.dialect);
        let own = touched.cause.is_none().then(|| &work.permit.changes[touched.change]);
        let of_triggers: Vec<_> =
            code.statements.iter().filter_map(|sql| Flows::of_own(sql, table, dialect)).collect();
        let names: Vec<_> = table.columns.iter().map(|column| column.name.to_lowercase()).collect();
        let flow = |is_update: bool, at: usize| {
            let of = |flows: &Flows| {
                if is_update { &flows.on_update[at] } else { &flows.on_insert[at] }.clone()
            };
            let mut flow = match own {
                Some(change) => return of(&change.flows),
                None if is_update && of_triggers.is_empty() => Flow::of_any_column(),
                None => Flow::default(),
            };
            let is_inserting = |flows: &&Flows| is_update || flows.inserts;
            of_triggers.iter().filter(is_inserting).for_each(|flows| flow.join(&of(flows)));
            flow
        };
        let is_conditional =
            code.words.iter().any(|word| is_choice(word) || ["when", "where"].contains(&&**word));
        let fresh_functions = code.fresh_names(BTreeMap::new());
        let columns = [false, true].map(|is_update| {
            let mut flows: Vec<_> = (0..names.len()).map(|at| flow(is_update, at)).collect();
            for flow in &mut flows {
                let called = flow.calls.iter().filter_map(|name| fresh_functions.get(name));
                flow.source = called.fold(flow.source, |most, it| most.max(*it));
            }
            let levels = names
                .iter()
                .zip(&flows)
                .map(|(name, flow)| (format!("new.{name}"), flow.freshness()));
            let given: BTreeMap<_, _> = levels.collect();
            let stamped = code.fresh_names(given.clone());
            let stamp = |at: usize| {
                let of_given = |name: &String| given.get(&format!("new.{name}")).copied();
                let later = of_triggers.iter().map(|flows| &flows.on_update[at]).map(|flow| {
                    let source = flow.names.iter().filter_map(of_given).fold(flow.source, Ord::max);
                    Flow { source, ..flow.clone() }.freshness()
                });
                let path = format!("new.{}", names[at]);
                let of_code = Some(stamped[&path]).filter(|level| *level > given[&path]);
                let level = later.chain(of_code).max().unwrap_or_default();
                let is_assigned = own.is_some_and(|change| {
                    if is_update { change.flows.updated[at] } else { change.flows.assigned[at] }
                });
                if is_update && table.columns[at].stamped_on_update && !is_assigned {
                    return level.max(Freshness::Clock);
                }
                // The trigger may leave the statement's value alone.
                let has_value = is_assigned && flows[at].has_value();
                if has_value && is_conditional {
                    level.min(Freshness::Maybe).within(false, true)
                } else {
                    level.within(false, is_assigned)
                }
            };
            flows.iter().enumerate().map(|(at, flow)| (flow.clone(), stamp(at))).collect()
        });
        let builds_on = |text: &str| {
            (0..names.len())
                .filter(|at| mentions(text, &table.columns[*at].name, dialect))
                .collect()
        };
        let generated = table
            .columns
            .iter()
            .enumerate()
            .filter_map(|(at, it)| Some((at, builds_on(it.generated.as_ref()?))));
        Self {
            generated: generated.collect(),
            names: (table.name.to_lowercase(), names),
            columns,
            follows_unshown: false,
            statement: own.map(|change| change.written.to_lowercase()),
        }
    }
}
