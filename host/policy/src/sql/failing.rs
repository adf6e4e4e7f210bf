//! Whether a statement could fail on one row and not on another.
//!
//! An engine tests conditions in any order, so it may work one out on a row that it then drops.
//! If that can fail, the failure speaks of the row. Only forms that are known never to fail pass.

use super::functions::is_call;
use super::keywords::{SET_OPERATORS, TIME_UNITS, expects_operand};
use super::lexer::{Kind, outermost};
use super::syntax::{Branch, Clause, Item, Query, Script, Span, Statement};

pub(super) const COMPARISONS: &[&str] = &["=", "==", "<", "<=", ">", ">="];
const UNEQUAL: &[&str] = &["<>", "!=", "<=>"];

/// Functions that take any value, and keywords that brackets may follow.
const TOTAL: &[&str] = &[
    "between",
    "by",
    "char_length",
    "coalesce",
    "count",
    "dense_rank",
    "except",
    "exists",
    "filter",
    "ifnull",
    "intersect",
    "join",
    "lower",
    "materialized",
    "max",
    "min",
    "nullif",
    "over",
    "rank",
    "row_number",
    "upper",
];
/// They can overflow, but only on rows that their own query has kept.
const SUMS: &[&str] = &["avg", "sum"];
const FAILING_WORDS: &[&str] = &[
    "collate",
    "div",
    "escape",
    "following",
    "interval",
    "lateral",
    "match",
    "mod",
    "overlaps",
    "preceding",
    "recursive",
    "regexp",
    "rlike",
    "similar",
    "zone",
];
/// A cast of a literal to one of these is worked out before any row is read.
const PLAIN_TYPES: &[&str] = &[
    "bigint",
    "bpchar",
    "date",
    "int",
    "integer",
    "numeric",
    "text",
    "timestamp",
    "timestamptz",
    "uuid",
];
const LONGEST_PATTERN: usize = 1000;

impl Script<'_> {
    /// Whether anything that could fail may be worked out before all rows are filtered. `fragile`
    /// are the columns of views whose own expressions could fail.
    pub(super) fn may_fail_early(&self, fragile: &[&str]) -> bool {
        let [Statement::Read { query, span, .. }] = &self.statements[..] else { return true };
        let mut checked = span.start;
        let mut parts = Vec::new();
        for late in self.late_entries(query, span) {
            parts.push(std::mem::replace(&mut checked, late.end)..late.start);
        }
        parts.push(checked..span.end);
        let renames = self.tables.iter().any(|it| it.in_named_join || !it.alias.columns.is_empty());
        let takes_fragile = |at: usize| {
            renames
                || self.is(at, &["natural", "table"])
                || (self.is(at, &["*"]) && !self.is(at - 1, &["("]))
                || fragile.iter().any(|column| self.could_name(at, column))
        };
        let has_tests =
            span.clone().any(|at| self.is(at, &["in", "exists"]) && self.starts_query(at + 1));
        parts.into_iter().any(|part| {
            (!fragile.is_empty() && part.clone().any(takes_fragile))
                || self.may_fail(part, has_tests)
        })
    }

    /// `is_nested` says whether a sum could be worked out for a row that is dropped.
    pub(super) fn may_fail(&self, span: Span, is_nested: bool) -> bool {
        let mut at = span.start;
        while at < span.end {
            at = match self.constant_end(at) {
                Some(end) => end,
                None if self.can_fail(at, is_nested) => return true,
                None => at + 1,
            };
        }
        false
    }

    /// The entries of the outermost select list that nothing sorts or groups by.
    fn late_entries(&self, query: &Query, span: &Span) -> Vec<Span> {
        let [Branch::Select(select)] = &query.branches[..] else { return Vec::new() };
        let clauses = || select.clauses.iter().chain(&query.clauses);
        let is_key =
            |(clause, _): &&(Clause, _)| matches!(clause, Clause::GroupBy | Clause::OrderBy);
        let positions = clauses().filter(is_key).filter_map(|(_, key)| {
            let first =
                &self.tokens[key.span.clone().find(|at| !self.is(*at, &["(", "+", "-"]))?];
            (first.kind == Kind::Number).then(|| first.text.parse::<usize>().ok())
        });
        let positions: Vec<_> = positions.collect();
        let has_star = select.items.iter().any(|item| self.is(item.expr.span.end - 1, &["*"]));
        let is_unclear = positions.contains(&None) || (has_star && !positions.is_empty());
        if select.distinct || is_unclear || clauses().any(|(it, _)| *it == Clause::DistinctOn) {
            return Vec::new();
        }
        let rest = select.items.last().map_or(0, |item| item.expr.span.end)..span.end;
        let late = select.items.iter().zip(1..).filter(|(item, position)| {
            !positions.contains(&Some(*position)) && self.is_only_output(item, &rest)
        });
        late.map(|(item, _)| item.expr.span.clone()).collect()
    }

    /// Whether an entry of the select list is worked out for the finished rows alone.
    fn is_only_output(&self, item: &Item, rest: &Span) -> bool {
        let is_named_later = |alias: usize| {
            let name = self.column_name(alias);
            rest.clone().any(|at| at != alias && self.could_name(at, &name))
        };
        item.expr.subqueries.is_empty()
            && !item.expr.span.clone().any(|at| self.is(at, &["over"]))
            && !item.alias.is_some_and(is_named_later)
    }

    fn starts_query(&self, open: usize) -> bool {
        self.is(open, &["("]) && self.is(open + 1, &["select", "with", "values", "table"])
    }

    /// Whether the subquery at `open` is one aggregate over all its rows.
    fn gives_one_row(&self, open: usize) -> bool {
        let mut inner = outermost(&self.tokens, open + 1..self.tokens[open].partner);
        self.is(open + 2, &["count", "max", "min"])
            && self.is(open + 3, &["("])
            && self.is(self.tokens[open + 3].partner + 1, &["from"])
            && !inner.any(|at| self.is(at, &["group"]) || self.is(at, SET_OPERATORS))
    }

    fn can_fail(&self, at: usize, is_nested: bool) -> bool {
        let token = &self.tokens[at];
        let is_count = |at: usize| {
            let is_number = self.tokens.get(at).is_some_and(|it| it.text.parse::<u32>().is_ok());
            is_number && !self.is(at + 1, &["is", "in", "between", "and", "or"])
        };
        let follows = |words: &[&str]| at > 0 && self.is(at - 1, words);
        match token.kind {
            Kind::Operator if token.is("*") => !follows(&["select", "distinct", ",", ".", "("]),
            // Where JSON is a type of its own, every value is well formed.
            Kind::Operator if token.is_any(&["->", "->>"]) => {
                !self.dialect.rules().text.subscripts_and_casts
            }
            // `(a).b` can be a cast or a call.
            Kind::Dot => follows(&[")"]),
            Kind::Operator => !token.is_any(COMPARISONS) && !token.is_any(UNEQUAL),
            // A subquery that stands for one value fails on a second row.
            Kind::Open if self.starts_query(at) && !self.gives_one_row(at) => {
                !follows(&["in", "exists", "from", "join", "as", "materialized"])
                    || (at > 1 && self.is(at - 2, &["distinct"]))
            }
            Kind::Open => token.is("["),
            _ if token.is_any(&["like", "ilike", "glob"]) => !self.is_plain_pattern(at + 1),
            _ if token.is_any(&["limit", "offset"]) => {
                !is_count(at + 1) || (self.is(at + 2, &[","]) && !is_count(at + 3))
            }
            _ if token.is("fetch") => !(is_count(at + 2) && self.is(at + 3, &["row", "rows"])),
            _ if token.is_any(SUMS) => is_nested,
            // With a second argument it converts bytes.
            _ if token.is("length") && is_call(&self.tokens, at) => {
                outermost(&self.tokens, at + 2..self.tokens[at + 1].partner)
                    .any(|at| self.is(at, &[","]))
            }
            _ if token.is("any") => {
                self.constant_end(at + 2).is_none_or(|end| !self.is(end, &[")"]))
            }
            _ if is_call(&self.tokens, at) => !token.is_any(TOTAL),
            _ => token.is_any(FAILING_WORDS),
        }
    }

    /// A pattern can be too long, or end in the middle of an escape.
    pub(super) fn is_plain_pattern(&self, at: usize) -> bool {
        self.tokens.get(at).is_some_and(|pattern| {
            pattern.text.starts_with('\'')
                && !pattern.text.ends_with("\\'")
                && pattern.text.len() < LONGEST_PATTERN
        }) && self.tokens.get(at + 1).is_none_or(|next| next.kind != Kind::Text)
    }

    /// The end of the literal, or of the time near the present one, that starts at `at`.
    pub(super) fn constant_end(&self, at: usize) -> Option<usize> {
        let kind = |at: usize| self.tokens.get(at).map(|token| token.kind);
        let has_sign = self.is(at, &["-"])
            && at > 0
            && (self.is(at - 1, &["(", ","]) || expects_operand(&self.tokens[at - 1]));
        let first = at + usize::from(has_sign || self.is(at, &["date", "timestamp"]));
        match kind(first)? {
            Kind::Number if has_sign || first == at => {
                let fits = self.tokens[first].text.parse::<i32>().is_ok();
                let is_cast = self.is(first + 1, &["::"])
                    && self.is(first + 2, &["bigint", "int", "integer", "numeric"]);
                Some(first + if fits && is_cast { 3 } else { 1 })
            }
            Kind::Text if !has_sign => {
                let is_cast = self.is(first + 1, &["::"]) && self.is(first + 2, PLAIN_TYPES);
                Some(first + if is_cast { 3 } else { 1 })
            }
            _ if self.is(at, &["true", "false"]) => Some(at + 1),
            _ if self.is(at, &["date_trunc"]) && self.is(at + 3, &[","]) => {
                let is_unit = TIME_UNITS.contains(&&*self.tokens[at + 2].unquoted())
                    && kind(at + 2) == Some(Kind::Text);
                let is_now = self.is(at + 4, &["now", "current_date", "current_timestamp"]);
                let end = (is_unit && is_now).then(|| self.constant_end(at + 4)).flatten();
                end.filter(|end| self.is(*end, &[")"])).map(|end| self.shift_end(end + 1))
            }
            _ if self.is(at, &["current_date", "current_timestamp"]) => {
                Some(self.shift_end(at + 1))
            }
            _ if self.is(at, &["now", "curdate"])
                && self.is(at + 2, &[")"])
                && self.is(at + 1, &["("]) =>
            {
                Some(self.shift_end(at + 3))
            }
            _ => None,
        }
    }

    /// Steps over `- 30`, `- INTERVAL '30 days'` or `- INTERVAL 30 DAY`, if it is too short to overflow.
    fn shift_end(&self, at: usize) -> usize {
        let is_days = self.tokens.get(at + 1).is_some_and(|it| it.text.parse::<u16>().is_ok());
        if self.is(at, &["+", "-"]) && is_days {
            return at + 2;
        }
        let is_shift = self.is(at, &["+", "-"]) && self.is(at + 1, &["interval"]);
        let Some(amount) = self.tokens.get(at + 2).filter(|_| is_shift) else { return at };
        let (text, has_unit) = (amount.unquoted().to_lowercase(), self.is(at + 3, TIME_UNITS));
        let (count, is_unit) = match text.split_once(' ') {
            Some((count, unit)) => (count, TIME_UNITS.contains(&unit.trim_end_matches('s'))),
            None => (&*text, has_unit),
        };
        match count.parse::<u16>() {
            Ok(..1000) if is_unit => at + 3 + usize::from(has_unit),
            _ => at,
        }
    }
}
