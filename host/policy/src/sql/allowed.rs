//! The uses of a protected column that give nothing away, and the text that runs for them.

use super::analysis::{Analysis, Mode, Traced};
use super::catalog::Family;
use super::lexer::outermost;
use super::mentions::Mention;
use super::protection::Cover;
use super::scope::Field;
use super::syntax::{Clause, Span};
use super::uses::Site;

/// SQLite nests an OR of more terms too deeply.
const MAX_LIST: usize = 400;
const OTHER_COLLATION: &str =
    "against a column with another type or collation, except in the ON of a join of their tables";

impl Analysis<'_> {
    /// Brackets make the engine read the predicate as it was read here, whatever surrounds it.
    pub(super) fn splice_predicate(&mut self, span: Span, text: &str) {
        self.splices.replace(span, format!("({text})"));
    }

    /// Returns where reading goes on.
    pub(super) fn judge(&mut self, mention: Mention, site: Site) -> Traced<usize> {
        let Span { start, end } = mention.span;
        if mention.taint.protection.cover == Cover::Derived {
            return Err(mention.taint.misused(site.clause.usage()));
        }
        if let Some(end) = self.read_open_key(&mention, site)? {
            return Ok(end);
        }
        if let Some(end) = self.lowered_lookup(&mention, site)? {
            return Ok(end);
        }
        let comparable = self.is_comparable(&mention.taint);
        if self.is_counted(&mention.span, comparable, site)
            || (comparable && self.is_key(&mention.span, site)?)
        {
            self.permit(&mention);
            return Ok(end);
        }
        if self.is_tested_in_brackets(&mention, site) {
            self.permit(&mention);
            return Ok(end);
        }
        if self.starts_predicate(start, site) {
            if let Some(end) = self.null_test(&mention, site)? {
                return Ok(end);
            }
            if let Some(end) = self.comparison(&mention, site)? {
                return Ok(end);
            }
        } else if start >= 2
            && self.is(start - 1, &["=", "=="], site)
            && self.ends_predicate(end, site)
        {
            let first = start - 2 - usize::from(start > 2 && self.is(start - 3, &["-"], site));
            if let Some(literal) =
                self.literal_at(first, site).filter(|_| self.starts_predicate(first, site))
                && self.match_literals(&mention, first..end, &[literal], false, site)?
            {
                return Ok(end);
            }
        }
        Err(mention.taint.misused(site.clause.usage()))
    }

    /// `lower(column) = 'value'` or `= lower('value')`, which is one guess like any other.
    fn lowered_lookup(&mut self, mention: &Mention, site: Site) -> Traced<Option<usize>> {
        let Span { start, end } = mention.span;
        let is_lowered = |open: usize, close: usize| {
            self.is(open.wrapping_sub(1), &["lower"], site)
                && self.is(open, &["("], site)
                && self.is(close, &[")"], site)
        };
        let is_wrapped = is_lowered(end + 3, end + 5);
        let (value, last) = if is_wrapped { (end + 4, end + 6) } else { (end + 2, end + 3) };
        let is_guess = is_lowered(start - 1, end)
            && self.is(end + 1, &["="], site)
            && self.starts_predicate(start - 2, site)
            && self.ends_predicate(last, site)
            && !self.is(last, &["::"], site);
        if !is_guess {
            return Ok(None);
        }
        let text = self.lowered_match(mention, value, is_wrapped, site)?;
        Ok(text.map(|text| {
            self.splice_predicate(start - 2..last, &text);
            last
        }))
    }

    fn is_counted(&self, name: &Span, may_be_distinct: bool, site: Site) -> bool {
        let mut name = name.clone();
        while self.is(name.end, &[")"], site)
            && self.is(name.start - 1, &["("], site)
            && name.start > 1
            && self.is(name.start - 2, &["(", "distinct"], site)
        {
            name = name.start - 1..name.end + 1;
        }
        let before =
            |back: usize, word| name.start >= back && self.is(name.start - back, &[word], site);
        let option = usize::from(before(1, "all") || (may_be_distinct && before(1, "distinct")));
        let is_count = before(2 + option, "count")
            || (before(4 + option, "pg_catalog")
                && self.script.tokens[name.start - 2 - option].name == "count");
        before(1 + option, "(") && is_count && self.is(name.end, &[")"], site)
    }

    /// `(column) IS NULL` or `ISNULL(column)`, which the placeholder answers.
    fn is_tested_in_brackets(&self, mention: &Mention, site: Site) -> bool {
        let Span { start, end } = mention.span;
        let null = end + 2 + usize::from(self.is(end + 2, &["not"], site));
        let is_tested = || {
            self.is(end + 1, &["is"], site)
                && self.is(null, &["null"], site)
                && self.starts_predicate(start - 1, site)
                && self.ends_predicate(null + 1, site)
        };
        self.is(start - 1, &["("], site)
            && self.is(end, &[")"], site)
            && (self.is(start - 2, &["isnull"], site) || is_tested())
            && !null_test_says_more(mention)
            && !self.may_find_zero_date(mention)
    }

    /// Whether a name is by itself an entry of `PARTITION BY`, `count(DISTINCT …)` or a grouping set.
    fn is_key(&mut self, name: &Span, site: Site) -> Traced<bool> {
        const AFTER: &[&str] = &[")", ",", "order", "rows", "range", "groups"];
        if !(self.is(name.start - 1, &["by", ",", "(", "distinct"], site)
            && self.is(name.end, AFTER, site))
        {
            return Ok(false);
        }
        let brackets = self.enclosing(name.start, site)?;
        let Some(innermost) = brackets.first() else { return Ok(false) };
        let last_list = outermost(&self.script.tokens, innermost + 1..name.start)
            .filter(|at| self.is(*at, &["by"], site))
            .last();
        let is_set = |open: &usize| self.script.is(open - 1, &["rollup", "cube", "sets", "(", ","]);
        let is_counted =
            self.is(innermost - 1, &["count"], site) && self.is(innermost + 1, &["distinct"], site);
        Ok(is_counted
            || last_list.is_some_and(|by| self.is(by - 1, &["partition"], site))
            || (site.clause == Clause::GroupBy && brackets.iter().all(is_set)))
    }

    /// Whether only `AND`, `OR` and `NOT` stand between a predicate and its clause.
    fn is_plain_condition(&mut self, at: usize, site: Site) -> Traced<bool> {
        let Span { start, end } = site.expr.span;
        let only_groups = |analysis: &Self, open: usize| {
            let after = analysis.script.tokens[open].partner + 1;
            (open == start || analysis.is(open - 1, &["(", "and", "or", "not"], site))
                && (after == end || analysis.is(after, &[")", "and", "or"], site))
        };
        Ok(self.enclosing(at, site)?.into_iter().all(|open| only_groups(self, open))
            && !(start..at).any(|at| self.is(at, &["case"], site)))
    }

    fn starts_predicate(&self, at: usize, site: Site) -> bool {
        const BEFORE: &[&str] =
            &["(", "[", ",", "and", "&&", "or", "not", "when", "then", "else", "where", "by"];
        at == site.expr.span.start
            || (self.is(at - 1, BEFORE, site)
                && !self.ends_range(at - 1, site)
                && !(self.is(at - 1, &["not"], site) && self.is(at - 2, &["is"], site)))
    }

    /// Whether the token at `at` is the `AND` of a `BETWEEN`.
    fn ends_range(&self, at: usize, site: Site) -> bool {
        let mut depth = 0;
        for before in (site.expr.span.start..at).rev().filter(|_| self.is(at, &["and"], site)) {
            let is = |words| self.is(before, words, site);
            depth += i32::from(is(&[")", "]", "end"])) - i32::from(is(&["(", "[", "case"]));
            if depth < 0 || (depth == 0 && is(&["and", "between"])) {
                return is(&["between"]);
            }
        }
        false
    }

    fn ends_predicate(&self, at: usize, site: Site) -> bool {
        const AFTER: &[&str] = &[
            ")", "]", ",", "and", "&&", "or", "when", "then", "else", "end", "asc", "desc",
            "nulls", "as", "::", "order",
        ];
        at == site.expr.span.end || self.is(at, AFTER, site)
    }

    /// A view's date may be one that cannot be NULL in its table, though an outer join lets it.
    fn may_find_zero_date(&self, mention: &Mention) -> bool {
        let table = mention
            .place
            .and_then(|it| self.script.find(&self.script.tables[it.table], self.reach.catalog));
        self.mode == Mode::View
            && !self.script.dialect.rules().planning.exact_null_tests
            && table.is_none_or(|table| table.is_view())
            && mention.taint.value_type.as_ref().is_some_and(|it| it.name.starts_with("date"))
    }

    fn null_test(&mut self, mention: &Mention, site: Site) -> Traced<Option<usize>> {
        const TESTS: &[&[&str]] =
            &[&["is", "null"], &["is", "not", "null"], &["isnull"], &["notnull"], &["not", "null"]];
        let after = mention.span.end;
        let follows =
            |test: &&&[&str]| test.iter().zip(after..).all(|(word, at)| self.is(at, &[word], site));
        let Some(end) = TESTS.iter().find(follows).map(|test| after + test.len()) else {
            return Ok(None);
        };
        let says_more = null_test_says_more(mention) || self.may_find_zero_date(mention);
        if !self.ends_predicate(end, site) || self.is(end, &["::"], site) {
            return Ok(None);
        } else if says_more && (self.mode == Mode::View || mention.taint.value_type.is_some()) {
            return Err(mention
                .taint
                .misused("with IS NULL, which for its type also tests the value"));
        }
        // The placeholder would do, but the planner knows only the real column's NULLs and indexes.
        // Inside another expression it would learn how many distinct values there are, too.
        let is_exact = self.script.dialect.rules().planning.exact_null_tests && !says_more;
        match if site.is_before_grouping()
            && is_exact
            && self.is_plain_condition(mention.span.start, site)?
        {
            self.real(mention)?
        } else {
            None
        } {
            Some(real) => {
                let test = self.script.source(after..end);
                self.splice_predicate(mention.span.start..end, &format!("{real} {test}"));
            }
            None => self.permit(mention),
        }
        Ok(Some(end))
    }

    /// `column = …` or `column IN (…)`, for stand-ins and lookups.
    fn comparison(&mut self, left: &Mention, site: Site) -> Traced<Option<usize>> {
        let (start, operator) = (left.span.start, left.span.end);
        let negated = self.is(operator, &["<>", "!=", "not"], site);
        let right = operator + 1 + usize::from(self.is(operator, &["not"], site));
        let is_list = self.is(right - 1, &["in"], site);
        let Some(first) = self.token(right, site).filter(|_| self.mode != Mode::View) else {
            return Ok(None);
        };
        let literal = self.literal_at(right, site);
        let end = match &literal {
            _ if is_list => first.partner + 1,
            Some(literal) => literal.end,
            None => self.path_end(right, site),
        };
        let is_comparison =
            if is_list { first.is("(") } else { self.is(operator, &["=", "==", "<>", "!="], site) };
        if !is_comparison || !self.ends_predicate(end, site) || self.is(end, &["::"], site) {
            return Ok(None);
        }
        let allowed = if let Some(query) = site.subquery(right).filter(|_| is_list) {
            self.permit(left);
            let shape = self.query(query, Some(site.scope))?;
            let is_stand_in =
                |field: &Field| field.taint.as_ref().is_some_and(|taint| self.is_comparable(taint));
            let are_stand_ins = self.is_comparable(&left.taint)
                && !shape.open
                && shape.columns.iter().all(is_stand_in);
            if are_stand_ins && !shape.taints().all(|taint| taint.shares_tokens_with(&left.taint)) {
                return Err(left.taint.misused(OTHER_COLLATION));
            }
            are_stand_ins
        } else if is_list {
            let starts = (right..end - 1).filter(|at| *at == right || self.is(*at, &[","], site));
            let entry = |before: usize| {
                self.literal_at(before + 1, site)
                    .filter(|it| it.end + 1 == end || self.is(it.end, &[","], site))
            };
            match starts.map(entry).collect::<Option<Vec<_>>>() {
                Some(values) if values.len() <= MAX_LIST => {
                    self.match_literals(left, start..end, &values, negated, site)?
                }
                _ => false,
            }
        } else if let Some(literal) = literal {
            self.match_literals(left, start..end, &[literal], negated, site)?
        } else {
            self.is_path(&(right..end), site) && self.join(left, right..end, site)?
        };
        Ok(allowed.then_some(end))
    }

    fn join(&mut self, left: &Mention, right: Span, site: Site) -> Traced<bool> {
        let Some(right) = self.mention(right, site)? else { return Ok(false) };
        if !(self.is_comparable(&left.taint) && self.is_comparable(&right.taint)) {
            return Ok(false);
        }
        let takes_type = self.script.dialect.rules().planning.numbers_take_column_type;
        if !takes_type && mixes_kinds(left, &right) {
            return Err(left.taint.misused("against a column with another kind of values"));
        }
        let is_array =
            |it: &Mention| it.taint.value_type.as_ref().is_some_and(|it| it.name.ends_with("[]"));
        let is_direct = site.is_before_grouping()
            && left.place.is_some()
            && right.place.is_some()
            && !is_array(left);
        // Without an index, the real values would only be hashed, which shows in the order of the rows.
        let is_hashed = self.reach.catalog.habits.hashes_joins
            && has_steady_tokens(left, &right)
            && !self.is_indexed(left.place)
            && !self.is_indexed(right.place);
        if is_direct
            && !is_hashed
            && let Some((a, b)) = self.real(left)?.zip(self.real(&right)?)
        {
            let operator = self.script.source(left.span.end..right.span.start);
            let text = match self.script.dialect.rules().planning.unordered_equality {
                // The tokens give the join something to sort or hash by.
                Some(equality) if operator == "=" && has_steady_tokens(left, &right) => {
                    format!(
                        "{} = {} AND {}",
                        self.shown(left),
                        self.shown(&right),
                        equality(&a, &b)
                    )
                }
                Some(equality) if operator == "=" => equality(&a, &b),
                _ if ["=", "=="].contains(&&*operator) => self.equality(&a, &b),
                // Bare, a `NOT` before it would make it an equality that a join can sort by.
                _ => format!("COALESCE({a} {operator} {b}, NULL)"),
            };
            self.real_uses.compares = true;
            self.real_uses.equates |=
                self.script.dialect.rules().planning.unordered_equality.is_none();
            self.splice_predicate(left.span.start..right.span.end, &text);
        } else if left.taint.shares_tokens_with(&right.taint) {
            self.permit(left);
            self.permit(&right);
        } else {
            return Err(left.taint.misused(OTHER_COLLATION));
        }
        Ok(true)
    }
}

/// The engine would read a number out of the start of a text, which says more than equality.
fn mixes_kinds(left: &Mention, right: &Mention) -> bool {
    let is_number = |it: &Mention| {
        let numbers = [Family::Integer, Family::Decimal, Family::Float];
        it.taint.value_type.as_ref().is_some_and(|it| numbers.contains(&it.family))
    };
    is_number(left) != is_number(right)
}

fn null_test_says_more(mention: &Mention) -> bool {
    mention.taint.value_type.as_ref().is_none_or(|it| it.odd_null_test)
}

/// Whether equal values have equal tokens, also while those carry the values as text.
fn has_steady_tokens(left: &Mention, right: &Mention) -> bool {
    let is_steady = |it: &Mention| {
        it.taint.value_type.as_ref().is_some_and(|it| {
            ![Family::Decimal, Family::Float].contains(&it.family) && !it.has_many_spellings()
        })
    };
    left.taint.shares_tokens_with(&right.taint) && is_steady(left) && is_steady(right)
}
