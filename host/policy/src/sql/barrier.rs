//! Keeps a statement's expressions off the rows that a view leaves out of a table that is not granted.
//!
//! An engine merges a view into the statement, and may then test the agent's condition before the
//! view's own. So a statement that [could fail](super::failing) reads such a view through a cover
//! that cannot be merged. Its plain comparisons are repeated inside, where they can use an index.

use super::catalog::{Relation, RelationKind, ValueType};
use super::failing::COMPARISONS;
use super::lexer::{Kind, fold, outermost};
use super::reach::Reach;
use super::splice::quote;
use super::syntax::{Branch, Factor, Joined, Script, Span, Statement, TableRef};

const FILTERS: &[&str] = &[
    "except",
    "fetch",
    "having",
    "intersect",
    "join",
    "limit",
    "offset",
    "on",
    "tablesample",
    "where",
];

impl Reach<'_> {
    /// Whether `view` could leave out rows that the agent may not read in their own table.
    pub(super) fn leaves_out_hidden_rows(&self, view: &Relation) -> bool {
        let is_merged = |it: &Relation| it.kind == RelationKind::View && !it.is_barrier;
        if !is_merged(view) {
            return false;
        }
        let (catalog, dialect) = (self.catalog, self.catalog.dialect);
        let rests_on_hidden = |view: &Relation| {
            catalog.beneath([view]).into_iter().any(|part| match part.kind {
                RelationKind::View => {
                    dialect.rules().calls.quotes_stored_functions
                        && part.depends.iter().any(|name| catalog.get(name).is_none())
                }
                // A view reads with the rights of its owner, and so past row security.
                _ => !self.is_readable(part) || !part.policies.is_empty(),
            })
        };
        let filters = |view: &Relation| {
            let script = Script::parse_own(view.definition.as_deref().unwrap_or_default(), dialect);
            view.calls.iter().any(|function| function.returns_set)
                || script.map_or(true, |script| {
                    let joins = script.tables.len() > script.readers.len()
                        || !script.called_tables.is_empty();
                    joins || script.tokens.iter().any(|token| token.is_any(FILTERS))
                })
        };
        let merged = catalog.reach([view], |it| it.depends.iter().filter(move |_| is_merged(it)));
        merged.into_iter().any(|it| is_merged(it) && rests_on_hidden(it) && filters(it))
    }

    /// The columns of a view that its own query works out in a way that could fail.
    pub(super) fn fragile_columns<'v>(&self, view: &'v Relation) -> Vec<&'v str> {
        let mut parts = self.catalog.beneath([view]).into_iter().skip(1);
        let is_inherited = parts.any(|part| !self.own_fragile_columns(part).is_empty());
        let own = self.own_fragile_columns(view);
        let fragile =
            view.columns.iter().enumerate().filter(|(at, _)| is_inherited || own.contains(at));
        fragile.map(|(_, column)| &*column.name).collect()
    }

    fn own_fragile_columns(&self, view: &Relation) -> Vec<usize> {
        let Some(definition) =
            view.definition.as_deref().filter(|_| view.kind == RelationKind::View)
        else {
            return Vec::new();
        };
        let all = || (0..view.columns.len()).collect();
        let Ok(script) = Script::parse_own(definition, self.catalog.dialect) else { return all() };
        let [Statement::Read { query, span, .. }] = &script.statements[..] else { return all() };
        let is_table = |entry: &Joined| match &entry.factor {
            Factor::Table(table, _) => script.is_stored(&script.tables[*table]),
            Factor::Group { .. } => script.readers.len() == 1,
            Factor::Derived { .. } | Factor::Function { .. } => false,
        };
        match &query.branches[..] {
            [Branch::Select(select)]
                if select.from.iter().all(is_table) && select.items.len() == view.columns.len() =>
            {
                let is_fragile =
                    |at: &usize| script.may_fail(select.items[*at].expr.span.clone(), false);
                (0..select.items.len()).filter(is_fragile).collect()
            }
            _ if script.may_fail(span.clone(), false) => all(),
            _ => Vec::new(),
        }
    }
}

impl Script<'_> {
    /// The conditions that the view's reader puts to each of its rows, and that cannot fail.
    ///
    /// None is true of NULL, so they also hold for a view on the optional side of a join.
    pub(super) fn plain_conditions(
        &self,
        table: &TableRef,
        view: &Relation,
        reach: &Reach,
    ) -> Vec<String> {
        let filter = table.reader.and_then(|reader| self.readers[reader].filter.clone());
        let keeps_names =
            table.alias.columns.is_empty() && !table.in_named_join && !table.has_namesake;
        let Some(filter) = filter.filter(|_| keeps_names && !reach.is_repeated) else {
            return Vec::new();
        };
        let fragile = reach.fragile_columns(view);
        let merges_columns = self.tokens.iter().any(|token| token.is_any(&["using", "natural"]));
        let condition = |term: Span| {
            let is_qualified = self.is(term.start + 1, &["."]);
            let name = term.start + if is_qualified { 2 } else { 0 };
            // After `USING`, a name without a table may be the other side's.
            let is_own = (!is_qualified && !merges_columns)
                || self.object_name(term.start) == self.object_name(table.qualifier());
            let written = self.tokens.get(name).filter(|token| token.is_name() && is_own)?;
            let column =
                view.columns.iter().find(|it| fold(&it.name, self.dialect) == written.name)?;
            let is_plain = reach.protected(view).all(|(protected, _)| protected != column.name)
                && !fragile.contains(&&*column.name)
                && !self.fails_for_type(name + 1, &column.value_type)
                && self.test_end(name + 1) == Some(term.end);
            let test = self.source(name + 1..term.end);
            is_plain.then(|| format!("{} {test}", quote(&column.name, self.dialect)))
        };
        self.conjuncts(filter).into_iter().filter_map(condition).collect()
    }

    /// Whether the comparison at `at` finds out only on a row that the type does not support it.
    fn fails_for_type(&self, at: usize, of: &ValueType) -> bool {
        let has_parts = of.ungroupable || of.odd_null_test || of.name.ends_with("[]");
        self.dialect.rules().planning.checks_operators_late
            && (has_parts || (self.is(at, &["like"]) && of.collation.is_some()))
    }

    /// The parts of a condition that must all be true.
    pub(super) fn conjuncts(&self, condition: Span) -> Vec<Span> {
        let tokens = || outermost(&self.tokens, condition.clone());
        if tokens().any(|at| self.is(at, &["or", "xor", "||", "case"])) {
            return Vec::new();
        }
        let (mut terms, mut start, mut is_in_range) = (Vec::new(), condition.start, false);
        for at in tokens() {
            is_in_range |= self.is(at, &["between"]);
            if self.is(at, &["and"]) && !std::mem::take(&mut is_in_range) {
                terms.push(std::mem::replace(&mut start, at + 1)..at);
            }
        }
        terms.push(start..condition.end);
        let within_brackets = |term: Span| match self.tokens.get(term.start) {
            Some(open) if open.kind == Kind::Open && open.partner + 1 == term.end => {
                let is_query = self.is(term.start + 1, &["select", "with"]);
                if is_query { Vec::new() } else { self.conjuncts(term.start + 1..open.partner) }
            }
            _ => vec![term],
        };
        terms.into_iter().flat_map(within_brackets).collect()
    }

    /// The end of a comparison with constants, whose operator stands at `at`.
    fn test_end(&self, at: usize) -> Option<usize> {
        if self.is(at, &["="]) && self.is(at + 1, &["any"]) {
            self.constant_end(at + 3).filter(|end| self.is(*end, &[")"])).map(|end| end + 1)
        } else if self.is(at, COMPARISONS) {
            self.constant_end(at + 1)
        } else if self.is(at, &["like"]) {
            self.is_plain_pattern(at + 1).then_some(at + 2)
        } else if self.is(at, &["between"]) {
            let and = self.constant_end(at + 1).filter(|and| self.is(*and, &["and"]))?;
            self.constant_end(and + 1)
        } else if self.is(at, &["in"]) && self.is(at + 1, &["("]) {
            let mut end = self.constant_end(at + 2)?;
            while self.is(end, &[","]) {
                end = self.constant_end(end + 1)?;
            }
            self.is(end, &[")"]).then_some(end + 1)
        } else {
            None
        }
    }
}
