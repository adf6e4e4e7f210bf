//! Where the values of changed rows come from: the statement, its triggers, or the table's definition.

use leine_policy::sql::{Change, Flow, Flows, Freshness, Relation, Verb, mentions};

use super::code::Owner;
use super::stamps::{Levels, Stamps};
use super::trace::{Touched, Work};

/// Those of one table's rows.
pub struct Sources {
    /// The table's name and those of its columns, in lower case.
    pub names: (String, Vec<String>),
    /// For an inserted row and for an updated one, each column's flow and what code may set it to.
    pub columns: [Vec<(Flow, Stamp)>; 2],
    /// For each generated column, those that it builds on.
    pub generated: Vec<(usize, Vec<usize>)>,
    /// A text that names each table from which the rows can take values. None if any could be one.
    pub origin: Option<String>,
    /// Whether a trigger may have stamped these rows earlier in the run, unseen.
    pub follows_unshown: bool,
    /// Whether the rows are the statement's own.
    pub is_own: bool,
}

/// How triggers may set a column of the changed row.
#[derive(Default)]
pub struct Stamp {
    pub level: Freshness,
    /// The constants and the other columns that they may set it to instead.
    pub steady: Flow,
}

/// What writes to one table.
struct Writers<'a> {
    table: &'a Relation,
    /// The statement, if the rows are its own.
    own: Option<&'a Change<'a>>,
    of_triggers: Vec<Flows>,
    stamps: &'a Stamps,
    work: &'a Work<'a>,
}

fn of_column(flows: &Flows, verb: Verb, at: usize) -> &Flow {
    if verb == Verb::Update { &flows.on_update[at] } else { &flows.on_insert[at] }
}

impl Writers<'_> {
    fn flow(&self, verb: Verb, at: usize) -> Flow {
        if let Some(change) = self.own {
            let flow = of_column(&change.flows, verb, at);
            // It is fresh only if this run has drawn it.
            return if flow.is_last_number() {
                Flow::of_any_column()
            } else {
                self.stamps.raise(flow, &Levels::new())
            };
        } else if verb == Verb::Update && self.of_triggers.is_empty() {
            return Flow::of_any_column();
        }
        let writing = self.of_triggers.iter().filter(|flows| verb == Verb::Update || flows.inserts);
        let all: Vec<_> = writing.map(|flows| of_column(flows, verb, at)).collect();
        let mut joined = Flow::default();
        all.iter().for_each(|flow| joined.join(flow));
        if all.iter().any(|other| joined.hides(other)) {
            joined.source = Freshness::Maybe;
        }
        joined
    }

    fn columns(&self, verb: Verb, names: &[String]) -> Vec<(Flow, Stamp)> {
        let flows: Vec<_> = (0..names.len()).map(|at| self.flow(verb, at)).collect();
        let given = |prefix: &str| -> Levels {
            names
                .iter()
                .zip(&flows)
                .map(|(name, flow)| (format!("{prefix}{name}"), flow.freshness()))
                .collect()
        };
        let triggers = self.work.code.triggers(&self.work.family(self.table), &[verb]);
        let stamped = self.stamps.after(&triggers, given("new."));
        let of_row = given("new.").into_iter().chain(given("")).collect();
        let has_branches = triggers.iter().any(|it| it.has_branches || it.words.contains("where"));

        let stamp = |at: usize, flow: &Flow| {
            let path = format!("new.{}", names[at]);
            let assignments =
                triggers.iter().flat_map(|it| &it.assignments).filter(|it| it.target == path);
            // SQLite's triggers change the row at hand with a statement.
            let later: Vec<_> = self
                .of_triggers
                .iter()
                .map(|it| self.stamps.raise(&it.on_update[at], &of_row))
                .collect();
            let mut steady = Flow::default();
            for value in assignments
                .clone()
                .flat_map(|it| it.alternatives.iter().chain([&it.value]))
                .chain(&later)
            {
                steady.has_choice |= value.has_choice;
                if !value.is_built && self.stamps.raise(value, &stamped).source == Freshness::Steady
                {
                    steady.join(value);
                }
            }
            let of_code = assignments.map(|_| stamped[&path]);
            let level = later.iter().map(Flow::freshness).chain(of_code).max().unwrap_or_default();
            let is_assigned = self.own.is_some_and(|change| {
                if verb == Verb::Update {
                    change.flows.updated[at]
                } else {
                    change.flows.assigned[at]
                }
            });
            let level = match level {
                _ if verb == Verb::Update
                    && self.table.columns[at].stamped_on_update
                    && !is_assigned =>
                {
                    level.max(Freshness::Clock)
                }
                Freshness::Clock => Freshness::Maybe,
                _ if !(has_branches || steady.has_choice) => level,
                // Such a trigger mostly fills in what is missing, and leaves the statement's value alone.
                Freshness::Unforeseen if is_assigned && flow.has_value() => Freshness::Steady,
                _ if is_assigned || self.table.columns[at].default.is_some() => level.or_steady(),
                _ => level,
            };
            Stamp { level, steady }
        };
        flows.iter().enumerate().map(|(at, flow)| (flow.clone(), stamp(at, flow))).collect()
    }
}

impl Sources {
    pub fn new(touched: &Touched, work: &Work, stamps: &Stamps) -> Self {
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
        let writers = Writers { table, own, of_triggers, stamps, work };
        let names: Vec<_> = table.columns.iter().map(|column| column.name.to_lowercase()).collect();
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
            columns: [Verb::Insert, Verb::Update].map(|verb| writers.columns(verb, &names)),
            names: (table.name.to_lowercase(), names),
            follows_unshown: false,
            is_own: own.is_some(),
            origin: origin.map(|text| text.to_lowercase()),
        }
    }
}
