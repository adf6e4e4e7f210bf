//! Where the values of changed rows come from: the statement, its triggers, or the table's definition.
//!
//! It need not be exact. Whatever it cannot settle is doubtful, and a second run settles that.

use leine_policy::sql::{Change, Flow, Flows, Freshness, Relation, Routine, Verb, mentions};

use super::code::Owner;
use super::trace::{Touched, Work};

/// Those of one table's rows.
pub struct Sources {
    /// The table's name and those of its columns, in lower case.
    pub names: (String, Vec<String>),
    /// For an inserted row and for an updated one, each column's flow and how its value can differ.
    pub columns: [Vec<(Flow, Freshness)>; 2],
    /// For each generated column, those that it builds on.
    pub generated: Vec<(usize, Vec<usize>)>,
    /// A text that names each table from which the rows can take values. None if any could be one.
    pub origin: Option<String>,
    /// Whether a trigger may have made or stamped these rows earlier in the run, unseen.
    pub follows_unshown: bool,
    /// Whether the rows are the statement's own.
    pub is_own: bool,
}

/// What writes to one table.
struct Writers<'a> {
    table: &'a Relation,
    names: &'a [String],
    /// The statement, if the rows are its own.
    own: Option<&'a Change<'a>>,
    of_triggers: Vec<Flows>,
    /// Whether any code has a word for the clock, chance or a sequence.
    has_fresh_code: bool,
    draws: bool,
    work: &'a Work<'a>,
}

fn of_column(flows: &Flows, verb: Verb, at: usize) -> &Flow {
    if verb == Verb::Update { &flows.on_update[at] } else { &flows.on_insert[at] }
}

/// The one of several values that may end up in a column.
fn any_of<'f>(flows: impl IntoIterator<Item = &'f Flow>) -> Flow {
    let mut joined = Flow::default();
    for flow in flows.into_iter().filter(|flow| **flow != Flow::default()) {
        joined.has_choice |= joined != Flow::default() && joined != *flow;
        joined.join(flow);
    }
    joined
}

impl Writers<'_> {
    fn flow(&self, verb: Verb, at: usize) -> Flow {
        let writing = self.of_triggers.iter().filter(|flows| verb == Verb::Update || flows.inserts);
        match self.own.map(|change| of_column(&change.flows, verb, at)) {
            // It is fresh only if this run has drawn it.
            Some(flow) if flow.is_last_number() => Flow::of_any_column(),
            Some(flow) => flow.clone(),
            None if verb == Verb::Update && self.of_triggers.is_empty() => Flow::of_any_column(),
            None => any_of(writing.map(|flows| of_column(flows, verb, at))),
        }
    }

    fn calls_fresh_code(&self, flow: &Flow) -> bool {
        let is_called =
            |owner: &Owner| matches!(owner, Owner::Function(name) if flow.calls.contains(name));
        self.has_fresh_code && self.work.code.parts.iter().any(|part| is_called(&part.owner))
    }

    /// Whether a name is a column of a table that is only read, or a variable filled from such columns.
    /// A second run would take these for fresh whenever someone else had changed them meanwhile.
    fn is_data(&self, path: &str, depth: usize) -> bool {
        const MOST_VARIABLES: usize = 4;
        let (work, code) = (self.work, self.work.code);
        let values: Vec<_> =
            code.assignments().filter(|it| it.target == path).map(|it| &it.value).collect();
        if !values.is_empty() {
            let is_steady = |value: &&Flow| {
                value.source == Freshness::Steady
                    && !self.calls_fresh_code(value)
                    && value.paths.iter().all(|path| self.is_data(path, depth + 1))
            };
            return depth < MOST_VARIABLES && values.iter().all(is_steady);
        }
        let name = path.rsplit('.').next().unwrap_or_default();
        let is_only_read = |table: &Relation| {
            code.reads().any(|it| work.is_called(table, it))
                && !table.is_view()
                && !code.writes().any(|(_, it)| work.is_called(table, &it.table))
                && !work.permit.changes.iter().any(|it| it.table.full_name() == table.full_name())
        };
        let has_it =
            |table: &Relation| table.columns.iter().any(|it| it.name.to_lowercase() == name);
        !path.starts_with("new.") && work.tables().any(|table| is_only_read(table) && has_it(table))
    }

    /// That of a value which code sets. `is_fresh` tells the columns of the changed row that may be so.
    fn of_code(&self, value: &Flow, is_fresh: &dyn Fn(&str) -> bool) -> Freshness {
        let is_unsure = |path: &String| match path.split_once('.') {
            Some(("old", _)) => false,
            Some(("new", column)) => is_fresh(column),
            // A variable, another table's column, or on SQLite one of the row itself.
            _ => (self.has_fresh_code && !self.is_data(path, 0)) || is_fresh(path),
        };
        if value.paths.iter().any(is_unsure) || self.calls_fresh_code(value) {
            Freshness::Doubtful
        } else {
            value.freshness()
        }
    }

    /// How `triggers` may set a column of the row that fires them.
    fn stamp(&self, at: usize, triggers: &[&Routine], given: &[Flow], is_given: bool) -> Freshness {
        let values = |at: usize| {
            let assignments = triggers.iter().flat_map(|it| &it.assignments);
            let own = assignments.filter(move |it| {
                it.target == "new" || it.target.strip_prefix("new.") == Some(&self.names[at])
            });
            // SQLite's triggers change the row with a statement.
            let later = self
                .of_triggers
                .iter()
                .filter(|_| self.own.is_some())
                .map(move |it| &it.on_update[at]);
            any_of(own.map(|it| &it.value).chain(later))
        };
        let is_fresh = |name: &str| {
            let other = self.names.iter().position(|it| it == name).filter(|other| *other != at);
            other.is_some_and(|other| {
                given[other].source != Freshness::Steady
                    || (self.has_fresh_code && values(other) != Flow::default())
            })
        };
        let is_conditional = |it: &&Routine| it.has_branches || it.words.contains("where");
        let sets_whole_row =
            triggers.iter().flat_map(|it| &it.assignments).any(|it| it.target == "new");
        match self.of_code(&values(at), &is_fresh) {
            Freshness::Steady => Freshness::Steady,
            _ if sets_whole_row => Freshness::Doubtful,
            level
                if is_given || level == Freshness::Clock || triggers.iter().any(is_conditional) =>
            {
                level.or_steady()
            }
            level => level,
        }
    }

    fn columns(&self, verb: Verb) -> Vec<(Flow, Freshness)> {
        let given: Vec<_> = (0..self.names.len()).map(|at| self.flow(verb, at)).collect();
        let triggers = self.work.code.triggers(&self.work.family(self.table), &[verb]);
        let level = |at: usize, flow: &Flow| {
            let is_given = self.own.is_some_and(|it| {
                if verb == Verb::Update { it.flows.updated[at] } else { it.flows.assigned[at] }
            });
            let column = &self.table.columns[at];
            let is_stamped = (verb == Verb::Update && column.stamped_on_update && !is_given)
                || column.generated.as_deref() == Some("ROW START");
            let of_flow = match self.own {
                _ if is_stamped => Freshness::Clock,
                // The row that fired the trigger may be shown after this one, or be a view's.
                None if self.has_fresh_code && !flow.paths.is_empty() && !flow.is_built => self
                    .of_code(flow, &|_| false)
                    .max(if self.draws { Freshness::Doubtful } else { Freshness::Maybe }),
                None => self.of_code(flow, &|_| false),
                Some(_) if self.calls_fresh_code(flow) => Freshness::Doubtful,
                Some(own) if of_column(&own.flows, verb, at).is_last_number() => {
                    Freshness::Doubtful
                }
                Some(_) => flow.freshness(),
            };
            let stamp = if triggers.is_empty() {
                Freshness::Steady
            } else {
                self.stamp(at, &triggers, &given, is_given)
            };
            let mut targets = triggers.iter().flat_map(|it| &it.assignments).map(|it| &it.target);
            // A trigger may put data in the place of a fresh value.
            let is_replaced = targets.any(|it| it.strip_prefix("new.") == Some(&self.names[at]));
            stamp.max(if is_replaced { of_flow.or_steady() } else { of_flow })
        };
        given.iter().enumerate().map(|(at, flow)| (flow.clone(), level(at, flow))).collect()
    }
}

impl Sources {
    pub fn new(touched: &Touched, work: &Work) -> Self {
        let (table, dialect) = (touched.table, work.permit.reach.catalog.dialect);
        let own = touched.cause.is_none().then(|| &work.permit.changes[touched.change]);
        let (mut of_triggers, mut origin) = (Vec::new(), own.map(|change| change.written.clone()));
        for (owner, written) in work.code.writes().filter(|_| work.shows_triggers) {
            let Owner::Trigger { tables, .. } = owner else { continue };
            if work.is_called(table, &written.table) {
                of_triggers.extend(Flows::of_own(&written.sql, table, dialect));
                if own.is_none() {
                    *origin.get_or_insert_default() +=
                        &format!(" {} {}", tables.join(" "), written.sql);
                }
            }
        }
        let names: Vec<_> = table.columns.iter().map(|column| column.name.to_lowercase()).collect();
        let draws = work.code.draws();
        let has_fresh_code = draws || work.code.reads_clock();
        let writers =
            Writers { table, names: &names, own, of_triggers, has_fresh_code, draws, work };
        let builds_on = |text: &str| {
            (0..names.len())
                .filter(|at| mentions(text, &table.columns[*at].name, dialect))
                .collect()
        };
        let generated = table.columns.iter().enumerate();
        let generated =
            generated.filter_map(|(at, it)| Some((at, builds_on(it.generated.as_ref()?))));
        Self {
            generated: generated.collect(),
            columns: [Verb::Insert, Verb::Update].map(|verb| writers.columns(verb)),
            follows_unshown: false,
            is_own: own.is_some(),
            origin: origin.map(|text| text.to_lowercase()),
            names: (table.name.to_lowercase(), names),
        }
    }
}
