//! Follows a statement's names to its columns.
//!
//! The covers keep protected values safe without this. It is here so that a use which would only
//! see placeholders is refused rather than answered wrongly, and so that permitted uses get the
//! extra columns that they need.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::cover::{Covers, Extra, Place};
use super::partial::Opened;
use super::reach::{Reach, RealUses};
use super::scope::{Shape, Stop};
use super::splice::{Splices, quote};
use super::stand_ins::{Binder, Slots, StandIns};
use super::syntax::{Script, Span};
use super::types::ABSENT;
use crate::{Result, Rule, hooks};

/// Name comparisons, which grow with names times columns. This many take a fraction of a second.
const MAX_STEPS: usize = 30_000_000;
/// The tokens that a statement may gain when the planner copies its expressions, and its `WITH`
/// queries, to each use. Planners cannot be interrupted there, and need a kilobyte for each.
const MAX_COPIED_EXPRESSIONS: usize = 200_000;
const MAX_COPIED_QUERIES: usize = 500_000;

pub(super) type Traced<T> = Result<T, Stop>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// For the agent.
    Covered,
    /// For the host, which needs the values behind the tokens that the agent got.
    Carrying,
    /// For an approved export.
    Revealing,
    /// A view's definition, which is only read.
    View,
}

pub(super) struct Analysis<'a> {
    pub script: &'a Script<'a>,
    pub reach: &'a Reach<'a>,
    pub mode: Mode,
    pub covers: Covers<'a>,
    pub binder: Binder<'a>,
    pub splices: Splices,
    /// Names that are written otherwise so that they keep their meaning, unless a splice takes them.
    pub pins: Vec<(Span, String)>,
    /// The literals that `lookup` columns are matched against.
    pub lookups: BTreeSet<String>,
    /// Those columns.
    pub matched: BTreeSet<Arc<str>>,
    pub real_uses: RealUses,
    /// The table that the statement changes, as an index into the script's tables.
    pub target: Option<usize>,
    pub conflict_columns: Span,
    /// The covers that are known to get extra columns, which no `*` may show.
    pub widened: BTreeSet<usize>,
    /// Covers that are grouped by their key, and where more columns can be added to the grouping.
    pub keyed: BTreeMap<usize, usize>,
    /// Those among them whose key determines their other columns only in the table itself.
    pub keys_lost: BTreeSet<usize>,
    /// The columns that are used after their table has been grouped.
    pub grouped: BTreeSet<Place>,
    /// The columns that are members of a grouping set, and so NULL in some groups.
    pub in_sets: BTreeSet<Place>,
    /// How many common tables are being read around the present place.
    pub open_ctes: usize,
    /// By the token of their name.
    pub ctes: BTreeMap<usize, Shape>,
    /// The protected columns that each common table had when it was first read.
    pub assumed: BTreeMap<usize, usize>,
    /// The tokens that a use of each common table adds.
    pub cte_weights: BTreeMap<usize, usize>,
    pub copied_expressions: usize,
    pub copied_queries: usize,
    /// Whether any name has characters that the server may fold in its own way.
    pub has_odd_names: bool,
    /// The select whose list makes the agent's answer, and whether that list is being read.
    pub answer: Option<Span>,
    pub lists_answer: bool,
    pub opened: Opened,
    /// By table, the `ON` conditions that each of its rows has passed.
    pub join_conditions: BTreeMap<usize, Vec<Span>>,
    can_widen: BTreeMap<usize, bool>,
    steps: usize,
}

/// A script as it runs.
pub(super) struct Rewritten {
    pub splices: Splices,
    pub slots: Slots,
    pub lookups: Vec<String>,
    pub matched: BTreeSet<Arc<str>>,
    pub real_uses: RealUses,
    pub opened: Opened,
}

impl<'a> Analysis<'a> {
    pub fn new(
        script: &'a Script<'a>,
        reach: &'a Reach<'a>,
        stand_ins: &'a StandIns,
        mode: Mode,
    ) -> Self {
        let covers = match mode {
            Mode::View => Covers::none(script, reach),
            _ => Covers::new(script, reach),
        };
        let mut columns = reach.relations.iter().flat_map(|relation| &relation.columns);
        let has_odd_names = script.dialect.rules().names.server_folds_tables
            && !(script.sql.is_ascii() && columns.all(|column| column.name.is_ascii()));
        Self {
            has_odd_names,
            script,
            reach,
            mode,
            covers,
            binder: Binder::new(stand_ins, script.dialect),
            splices: Splices::default(),
            pins: Vec::new(),
            lookups: BTreeSet::new(),
            matched: BTreeSet::new(),
            real_uses: RealUses::default(),
            target: None,
            conflict_columns: 0..0,
            widened: BTreeSet::new(),
            keyed: BTreeMap::new(),
            keys_lost: BTreeSet::new(),
            grouped: BTreeSet::new(),
            in_sets: BTreeSet::new(),
            open_ctes: 0,
            ctes: BTreeMap::new(),
            assumed: BTreeMap::new(),
            cte_weights: BTreeMap::new(),
            copied_expressions: 0,
            copied_queries: 0,
            answer: None,
            lists_answer: false,
            opened: Opened::new(),
            join_conditions: BTreeMap::new(),
            can_widen: BTreeMap::new(),
            steps: 0,
        }
    }

    /// Reads the script with `read`, and puts the covers in place.
    pub fn run<T: Default>(
        mut self,
        read: impl Fn(&mut Self) -> Traced<T>,
    ) -> Result<(T, Rewritten)> {
        let mut output = T::default();
        if !hooks::enabled("no-analysis") {
            output = read(&mut self)?;
            self.add_text_forms()?;
            let widened = self.covers.tables.iter().filter(|(_, cover)| !cover.extras.is_empty());
            let widened: BTreeSet<_> = widened.map(|(table, _)| *table).collect();
            // A `*` may come before the use that widens its table, so it takes a second reading.
            if !widened.is_empty() {
                let fresh = Self::new(self.script, self.reach, self.binder.stand_ins, self.mode);
                self = Self {
                    widened,
                    covers: self.covers,
                    can_widen: self.can_widen,
                    answer: self.answer,
                    ..fresh
                };
                output = read(&mut self)?;
            }
            self.complete_groupings();
            self.covers.carry = matches!(self.mode, Mode::Carrying | Mode::Revealing);
            for covered in self.covers.tables.values_mut() {
                covered.used.get_or_insert_default();
            }
        }
        for at in self.reach.absent_types.iter().copied() {
            let name = format!("{ABSENT}{}", self.script.tokens[at].name);
            self.splices.replace(at..at + 1, quote(&name, self.script.dialect));
        }
        for (span, text) in self.pins {
            if !self.splices.covers(span.start) {
                self.splices.replace(span, text);
            }
        }
        self.covers.splice(&mut self.splices, &mut self.binder)?;
        self.splices.keep_column_names(self.script);
        let rewritten = Rewritten {
            splices: self.splices,
            slots: self.binder.slots,
            lookups: self.lookups.into_iter().collect(),
            matched: self.matched,
            real_uses: self.real_uses,
            opened: self.opened,
        };
        Ok((output, rewritten))
    }

    pub fn spend(&mut self, steps: usize) -> Traced<()> {
        self.steps += steps;
        if self.steps > MAX_STEPS {
            return Err(too_large());
        }
        let multiplies = self.copied_expressions > MAX_COPIED_EXPRESSIONS
            || self.copied_queries > MAX_COPIED_QUERIES;
        if multiplies && self.mode != Mode::View {
            let message = "the statement builds on its own results so often that its plan would not fit in memory";
            let help = "use fewer steps, or write `AS MATERIALIZED` for some of its WITH queries";
            return Err(Rule::SizeLimit.refuse(message, help).into());
        }
        Ok(())
    }

    /// The name of an extra column of a table's cover, if it has a cover that can take one.
    pub fn extra(&mut self, table: usize, extra: Extra) -> Traced<Option<String>> {
        let Some(covered) = self.covers.tables.get(&table) else { return Ok(None) };
        if !self.can_widen.contains_key(&table) {
            let can_widen = self.script.can_widen(&self.script.tables[table], covered.relation);
            self.can_widen.insert(table, can_widen);
            self.spend(self.script.tokens.len() * 4)?;
        }
        let covered = self.covers.tables.get_mut(&table).filter(|_| self.can_widen[&table]);
        let Some(covered) = covered else { return Ok(None) };
        covered.extras.insert(extra);
        self.real_uses.reads |= matches!(extra, Extra::Real(_) | Extra::Computed(_));
        Ok(Some(self.covers.name_of(table, extra)))
    }
}

pub(super) fn too_large() -> Stop {
    Rule::SizeLimit
        .refuse("the statement has too many tables and columns to check", "split it up")
        .into()
}
