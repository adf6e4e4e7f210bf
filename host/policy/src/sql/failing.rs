//! Whether a statement could fail on one row and not on another.
//!
//! An engine tests conditions in any order, so it may work one out on a row that it then drops.
//! If that can fail, the failure speaks of the row. Only forms that are known never to fail pass.

use super::functions::is_call;
use super::keywords::{TIME_UNITS, expects_operand};
use super::lexer::Kind;
use super::syntax::{Branch, Clause, Item, Script, Span, Statement};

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
    "length",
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
    "fetch",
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
const PLAIN_TYPES: &[&str] = &["date", "text", "timestamp", "timestamptz", "uuid"];
const LONGEST_PATTERN: usize = 1000;

impl Script<'_> {
    /// Whether anything that could fail may be worked out before all rows are filtered.
    pub(super) fn may_fail_early(&self) -> bool {
        let [Statement::Read { query, span, .. }] = &self.statements[..] else { return true };
        let mut late = Vec::new();
        if let [Branch::Select(select)] = &query.branches[..] {
            let keys = select.clauses.iter().chain(&query.clauses);
            let mut keys = keys.filter(|(it, _)| matches!(it, Clause::GroupBy | Clause::OrderBy));
            let by_position = keys.any(|(_, key)| {
                let first = key.span.clone().find(|at| !self.is(*at, &["(", "+", "-"]));
                first.is_some_and(|at| self.tokens[at].kind == Kind::Number)
            });
            let rest = select.items.last().map_or(0, |item| item.expr.span.end)..span.end;
            let items = select.items.iter().filter(|_| !(select.distinct || by_position));
            late.extend(items.filter(|it| self.is_only_output(it, &rest)).map(|it| &it.expr.span));
            if select.clauses.iter().any(|(clause, _)| *clause == Clause::DistinctOn) {
                late.clear();
            }
        }
        let is_test = |at: usize| self.is(at, &["in", "exists"]) && self.starts_query(at + 1);
        let has_tests = span.clone().any(is_test);
        let (mut at, mut late) = (span.start, late.into_iter().peekable());
        while at < span.end {
            at = match late.next_if(|entry| entry.start <= at) {
                Some(entry) => entry.end.max(at),
                None => match self.constant_end(at) {
                    Some(end) => end,
                    None if self.can_fail(at, has_tests) => return true,
                    None => at + 1,
                },
            };
        }
        false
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

    fn can_fail(&self, at: usize, has_tests: bool) -> bool {
        let token = &self.tokens[at];
        let follows = |words: &[&str]| at > 0 && self.is(at - 1, words);
        match token.kind {
            Kind::Operator if token.is("*") => !follows(&["select", "distinct", ",", ".", "("]),
            Kind::Operator => !token.is_any(COMPARISONS) && !token.is_any(UNEQUAL),
            // A subquery that stands for one value fails on a second row.
            Kind::Open if self.starts_query(at) => {
                !follows(&["in", "exists", "from", "join", "as", "materialized"])
                    || (at > 1 && self.is(at - 2, &["distinct"]))
            }
            Kind::Open => token.is("["),
            _ if token.is_any(&["like", "ilike", "glob"]) => !self.is_plain_pattern(at + 1),
            _ if token.is_any(&["limit", "offset"]) => {
                let is_count = |at: usize| {
                    let is_number =
                        self.tokens.get(at).is_some_and(|it| it.text.parse::<u32>().is_ok());
                    is_number && !self.is(at + 1, &["is", "in", "between", "and", "or"])
                };
                !is_count(at + 1) || (self.is(at + 2, &[","]) && !is_count(at + 3))
            }
            _ if token.is_any(SUMS) => has_tests,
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
            Kind::Number if has_sign || first == at => Some(first + 1),
            Kind::Text if !has_sign => {
                let is_cast = self.is(first + 1, &["::"]) && self.is(first + 2, PLAIN_TYPES);
                Some(first + if is_cast { 3 } else { 1 })
            }
            _ if self.is(at, &["true", "false"]) => Some(at + 1),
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

    /// Steps over `- INTERVAL '30 days'` or `- INTERVAL 30 DAY`, if it is too short to overflow.
    fn shift_end(&self, at: usize) -> usize {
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
