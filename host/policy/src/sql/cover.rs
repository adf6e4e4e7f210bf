//! Covers: the subqueries that take the place of protected tables.
//!
//! A cover has the table's columns, with a placeholder or token for each protected one. So whatever
//! a statement does with a name that the agent can write, it does to a placeholder. This needs only
//! the list of the statement's tables, and no idea of what its other names mean.
//!
//! A permitted use that needs the real value, to find it in an index, asks for an [`Extra`] column.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

use super::MASKED;
use super::catalog::{Column, Relation};
use super::lexer::could_be;
use super::protection::{Cover, mentions};
use super::reach::Reach;
use super::shield::ViewOrder;
use super::splice::{Splices, quote};
use super::stand_ins::Binder;
use super::syntax::{Script, TableRef};
use crate::{Result, Rule};

/// What the names of the host's own columns and tables start with.
pub(super) const HOST_PREFIX: &str = "leine__";
/// Of all covers together. Each repeats its table's columns.
const MAX_BYTES: usize = 2 << 20;

/// One column of one entry of [`Script::tables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub table: usize,
    pub column: usize,
}

/// A further column of a cover, under a name that the agent cannot write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Extra {
    /// A column's real value.
    Real(usize),
    /// The same, under a name that it shares with its partner in the `USING` at this token.
    Shared(usize, usize),
    /// What the cover shows of a column, under a name that no other table can shadow.
    Shown(usize),
    /// A column as text, which unlike its own type can be grouped.
    AsText(usize),
    /// An entry of [`Covered::computed`].
    Computed(usize),
    /// One that a table has and a subquery lacks, such as `rowid`.
    Implicit(&'static str),
}

pub(super) struct Covered<'a> {
    pub relation: &'a Relation,
    pub extras: BTreeSet<Extra>,
    /// Expressions that read the open part of a column.
    pub computed: Vec<String>,
    /// The stand-in columns that have a permitted use, unless the statement was not analysed.
    pub used: Option<BTreeSet<usize>>,
    /// Whether the engine must not merge it into the statement: see [`super::barrier`].
    pub is_barrier: bool,
}

pub(super) struct Covers<'a> {
    script: &'a Script<'a>,
    reach: &'a Reach<'a>,
    /// By their index in [`Script::tables`].
    pub tables: BTreeMap<usize, Covered<'a>>,
    /// Whether tokens carry their values along.
    pub carry: bool,
    stem: OnceCell<String>,
    only_lists: OnceCell<bool>,
}

impl<'a> Covers<'a> {
    /// Covers nothing, for a view's definition, which is only read.
    pub fn none(script: &'a Script<'a>, reach: &'a Reach<'a>) -> Self {
        Self {
            script,
            reach,
            tables: BTreeMap::new(),
            carry: false,
            stem: OnceCell::new(),
            only_lists: OnceCell::new(),
        }
    }

    pub fn new(script: &'a Script<'a>, reach: &'a Reach<'a>) -> Self {
        let mut covers = Self::none(script, reach);
        let planning = &script.dialect.rules().planning;
        let mut is_reachable = BTreeMap::new();
        // The backend may put a subquery in a table's place. Only a cover keeps such a path's meaning then.
        let has_long_path = (0..script.tokens.len()).any(|at| script.starts_long_path(at));
        for (at, table) in script.tables.iter().enumerate() {
            let is_read = script.is_stored(table)
                && !table.is_target
                && (reach.protects_any() || reach.hides_rows);
            let Some(relation) = script.find(table, reach.catalog).filter(|_| is_read) else {
                continue;
            };
            let rests_on_protected = || {
                reach.catalog.beneath([relation]).iter().any(|part| reach.shield(part).is_some())
            };
            let is_protected = reach.shield(relation).is_some()
                || (planning.inlines_views && relation.is_view() && rests_on_protected());
            // A cover can cost a copy of the table, and is of no use where no token reaches a protected column.
            let reader = table.reader.map(|at| &script.readers[at]);
            let qualifier = script.column_name(table.qualifier());
            let can_go_bare = planning.copies_joined_subqueries
                && reader.is_some_and(|it| !it.has_natural_join && it.stars.is_empty())
                && !(table.in_named_join || has_long_path)
                && !*is_reachable.entry((&relation.name, qualifier.clone())).or_insert_with(|| {
                    script.may_name_protected(relation, Some(&qualifier), reach)
                });
            let rolls_up =
                planning.rollup_needs_barrier && reader.is_some_and(|it| it.rolls_up_for_subquery);
            let is_barrier = (is_protected && rolls_up)
                || (reach.needs_barriers && reach.leaves_out_hidden_rows(relation));
            if is_barrier || (is_protected && !can_go_bare) {
                let (extras, computed, used) = Default::default();
                covers.tables.insert(at, Covered { relation, extras, computed, used, is_barrier });
            }
        }
        covers
    }

    /// A name that holds a hash of the whole statement, which the statement therefore cannot hold.
    pub fn reserved(&self, suffix: &str) -> String {
        let stem = self.stem.get_or_init(|| hex::encode(&Sha256::digest(self.script.sql)[..10]));
        format!("{HOST_PREFIX}{stem}_{suffix}")
    }

    pub fn name_of(&self, table: usize, extra: Extra) -> String {
        self.reserved(&match extra {
            Extra::Real(column) => format!("{table}_r{column}"),
            Extra::Shared(_, token) => format!("u{token}"),
            Extra::Shown(column) => format!("{table}_s{column}"),
            Extra::AsText(column) => format!("{table}_t{column}"),
            Extra::Computed(at) => format!("{table}_c{at}"),
            Extra::Implicit(name) => format!("{table}_{name}"),
        })
    }

    /// The name of a table in the statement as it runs.
    pub fn qualifier(&self, table: usize) -> String {
        let written = &self.script.tables[table];
        // Two tables may differ by their schemas alone, but two subqueries have none.
        if written.has_namesake && self.tables.contains_key(&table) {
            self.reserved(&table.to_string())
        } else {
            self.script.tokens[written.qualifier()].text.to_owned()
        }
    }

    /// Puts each cover in its table's place.
    pub fn splice(&self, splices: &mut Splices, binder: &mut Binder) -> Result<()> {
        let mut bytes = 0;
        for (at, covered) in &self.tables {
            let table = &self.script.tables[*at];
            self.script.check_stars(table, covered, splices)?;
            let text = self.text(*at, covered, splices, binder)?;
            // Each cover also searches the statement's tokens.
            bytes += text.len() + self.script.tokens.len() / 16;
            if bytes > MAX_BYTES {
                let message = "the statement names tables with masked columns too often";
                return Err(Rule::SizeLimit.refuse(message, "name each once, in WITH"));
            }
            splices.replace(table.span.clone(), text);
            // `TABLE` takes no subquery.
            if let Some(keyword) = table.span.start.checked_sub(1)
                && self.script.is(keyword, &["table"])
                && !splices.covers(keyword)
            {
                splices.replace(keyword..keyword + 1, "SELECT * FROM".into());
            }
        }
        self.rename_common_tables(splices);
        Ok(())
    }

    fn text(
        &self,
        at: usize,
        covered: &Covered,
        splices: &mut Splices,
        binder: &mut Binder,
    ) -> Result<String> {
        let (script, relation) = (self.script, covered.relation);
        let (table, dialect) = (&script.tables[at], script.dialect);
        let protections = self.reach.shield(relation).map(|shield| &shield.columns);
        let name = |column: usize| quote(&relation.columns[column].name, dialect);
        let mut shown = |column: usize| match protections.and_then(|all| all[column].as_ref()) {
            Some(protection) => {
                // A token that nothing uses would only cost time, and keep MySQL from caching subqueries.
                let is_idle = protection.cover == Cover::StandIn
                    && covered.used.as_ref().is_some_and(|used| !used.contains(&column));
                let cover = if is_idle { Cover::Masked } else { protection.cover };
                let carries = self.carry && covered.used.is_some();
                hidden(&name(column), &relation.columns[column], cover, carries, binder)
            }
            None => name(column),
        };
        let (mut entries, mut fenced) = (Vec::new(), Vec::new());
        for (column, described) in relation.columns.iter().enumerate() {
            if !described.invisible && (!described.forbidden || script.may_need(table, described)) {
                entries.push(match shown(column) {
                    // The planner would run the statement's operators on a bare column's statistics.
                    plain
                        if plain == name(column)
                            && covered.is_barrier
                            && dialect.rules().planning.checks_operators_late =>
                    {
                        format!("COALESCE({plain}) AS {plain}")
                    }
                    plain if plain == name(column) => plain,
                    hidden if self.needs_fence(table, relation, column) => {
                        let inner = self.reserved(&format!("f{column}"));
                        fenced.push(format!("{hidden} AS {inner}"));
                        format!("{inner} AS {}", name(column))
                    }
                    hidden => format!("{hidden} AS {}", name(column)),
                });
            }
        }
        for extra in &covered.extras {
            let value = match *extra {
                Extra::Real(column) | Extra::Shared(column, _) => name(column),
                Extra::Shown(column) => shown(column),
                Extra::AsText(column) => format!("{}::pg_catalog.text", shown(column)),
                Extra::Computed(at) => covered.computed[at].clone(),
                Extra::Implicit(name) => name.to_owned(),
            };
            entries.push(format!("{value} AS {}", self.name_of(at, *extra)));
        }
        if entries.is_empty() {
            entries.push(format!("NULL AS {}", self.reserved(&format!("{at}_none"))));
        }
        let (alias, hints) = (self.qualifier(at), self.hints(table)?);
        let fence = match fenced.join(", ") {
            list if list.is_empty() => list,
            list => format!(", LATERAL (SELECT {list} OFFSET 0) AS {}", self.reserved("fence")),
        };
        let renamed = table.alias.columns.iter().map(|at| script.tokens[*at].text);
        let renamed = renamed.collect::<Vec<_>>().join(", ");
        Ok(format!(
            "(SELECT {} FROM {}{} {} AS {alias} {hints}{fence}{}) AS {alias}{}",
            entries.join(", "),
            if table.only { "ONLY " } else { "" },
            script.source(table.path.clone()),
            script.source(table.partitions.clone()),
            self.tail(at, covered, splices),
            if renamed.is_empty() { renamed } else { format!("({renamed})") },
        ))
    }

    /// What follows the cover's `FROM`.
    fn tail(&self, at: usize, covered: &Covered, splices: &mut Splices) -> String {
        let keeps_order = self.keep_order(at, covered.relation, splices);
        if !covered.is_barrier && !keeps_order {
            return String::new();
        }
        let conditions =
            self.script.plain_conditions(&self.script.tables[at], covered.relation, self.reach);
        let filter = if conditions.is_empty() { "" } else { " WHERE " };
        format!(
            "{filter}{} {}",
            conditions.join(" AND "),
            self.script.dialect.rules().planning.barrier
        )
    }

    /// Whether the planner could group a placeholder. It would then go by the statistics of the real
    /// values, unless the placeholder comes out of a subquery that it does not look into.
    fn needs_fence(&self, table: &TableRef, relation: &Relation, column: usize) -> bool {
        let protection =
            self.reach.shield(relation).and_then(|shield| shield.columns[column].as_ref());
        self.script.dialect.rules().planning.counts_through_expressions
            && protection.is_some_and(|protection| protection.cover == Cover::Masked)
            && !*self.only_lists.get_or_init(|| self.script.only_lists_protected(self.reach))
            && self.script.may_need(table, &relation.columns[column])
    }

    /// They move into the cover, where the real columns are, so they may hold no expression.
    fn hints(&self, table: &TableRef) -> Result<String> {
        let tokens = &self.script.tokens[table.hints.clone()];
        let is_sample = tokens.first().is_some_and(|token| token.is("tablesample"));
        let is_named = |token: &super::Token| token.is_name() && !token.is("repeatable");
        if is_sample && tokens.iter().skip(2).any(is_named) {
            let message = "a table with a masked column can be sampled only by plain numbers";
            return Err(Rule::MaskedColumn.refuse(message, "write it like TABLESAMPLE SYSTEM (1)"));
        }
        Ok(self.script.source(table.hints.clone()).into_owned())
    }

    /// Repeats a view's order outside its cover. Returns whether it must be kept inside instead.
    fn keep_order(&self, at: usize, view: &Relation, splices: &mut Splices) -> bool {
        let reader = self.script.tables[at].reader.map(|at| &self.script.readers[at]);
        let Some(end) = reader.and_then(|reader| reader.order_at) else { return false };
        match self.reach.view_order(view) {
            ViewOrder::None => false,
            ViewOrder::Hidden => true,
            ViewOrder::By(keys) => {
                let key = |(column, direction): &(usize, &str)| {
                    let name = quote(&view.columns[*column].name, self.script.dialect);
                    format!("{}.{name} {direction}", self.qualifier(at))
                };
                let keys: Vec<_> = keys.iter().map(key).collect();
                splices.replace(end..end, format!("ORDER BY {}", keys.join(", ")));
                false
            }
        }
    }

    /// Were the engine to take such a name for the table, it would read that without a cover. And
    /// its account of what is read would not tell it from a view's own common table.
    fn rename_common_tables(&self, splices: &mut Splices) {
        let script = self.script;
        let is_namesake = |cte: &usize| {
            let name = script.column_name(*cte);
            let is_in = |view: &String| {
                script.dialect.rules().calls.callable_tables
                    && mentions(view, &name, script.dialect)
            };
            self.reach
                .relations
                .iter()
                .any(|it| could_be(&it.name, &name) || it.definition.iter().any(is_in))
        };
        let reserved = |cte: usize| self.reserved(&format!("w{cte}"));
        for cte in script.common_tables.iter().copied().filter(is_namesake) {
            splices.replace(cte..cte + 1, reserved(cte));
        }
        for table in &script.tables {
            let Some(cte) = table.cte.filter(is_namesake) else { continue };
            let alias = match table.alias.name {
                None => format!(" AS {}", script.tokens[table.name].text),
                Some(_) => String::new(),
            };
            splices.replace(table.path.clone(), reserved(cte) + &alias);
        }
    }
}

/// What the agent gets in place of `value`.
pub(super) fn hidden(
    value: &str,
    column: &Column,
    cover: Cover,
    carries: bool,
    binder: &mut Binder,
) -> String {
    match cover {
        Cover::Masked => (binder.dialect.rules().hiding.placeholder)(value, &column.value_type),
        Cover::Derived => format!("CASE WHEN TRUE THEN '{MASKED}' END"),
        Cover::StandIn => binder.token(value, &column.value_type, carries),
    }
}
