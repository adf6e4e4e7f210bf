//! The uses of a protected column that give nothing away, and the text that runs for them.

use super::analysis::{Analysis, Mode, Traced};
use super::catalog::{Family, ValueType};
use super::lexer::{Kind, Token};
use super::mentions::Mention;
use super::protection::Cover;
use super::scope::{Field, Stop};
use super::syntax::Span;
use super::uses::Site;
use crate::Rule;
use crate::config::Dialect;
use crate::stand_in::find_tokens;

/// SQLite nests an OR of more terms too deeply.
const MAX_LIST: usize = 400;
const OTHER_COLLATION: &str =
    "against a column with another collation, except in the ON of a join of their tables";

impl Analysis<'_> {
    /// Brackets make the engine read the predicate as it was read here, whatever surrounds it.
    fn splice_predicate(&mut self, span: Span, text: &str) {
        self.splices.replace(span, format!("({text})"));
    }

    /// Returns where reading goes on.
    pub(super) fn judge(&mut self, mention: Mention, site: Site) -> Traced<usize> {
        let Span { start, end } = mention.span;
        let before =
            |back: usize, words: &[&str]| start >= back && self.is(start - back, words, site);
        let comparable = self.is_comparable(&mention.taint);
        let distinct = usize::from(comparable && before(1, &["distinct"]));
        let is_counted = before(1 + distinct, &["("])
            && before(2 + distinct, &["count"])
            && self.is(end, &[")"], site);
        let partitions = comparable && before(1, &["by"]) && before(2, &["partition"]);
        if mention.taint.protection.cover == Cover::Derived {
            return Err(mention.taint.misused(site.clause.usage()));
        }
        if is_counted || (partitions && self.is(end, &[")", ",", "order"], site)) {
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
        } else if before(1, &["="])
            && start >= 2
            && self.starts_predicate(start - 2, site)
            && self.ends_predicate(end, site)
        {
            let is_literal = self.token(start - 2, site).is_some_and(is_literal);
            if is_literal
                && self.match_literals(&mention, start - 2..end, &[start - 2], false, site)?
            {
                return Ok(end);
            }
        }
        Err(mention.taint.misused(site.clause.usage()))
    }

    fn starts_predicate(&self, at: usize, site: Site) -> bool {
        const BEFORE: &[&str] =
            &["(", "[", ",", "and", "or", "not", "when", "then", "else", "where", "by"];
        at == site.expr.span.start || self.is(at - 1, BEFORE, site)
    }

    fn ends_predicate(&self, at: usize, site: Site) -> bool {
        const AFTER: &[&str] = &[
            ")", "]", ",", "and", "or", "when", "then", "else", "end", "asc", "desc", "nulls",
            "as", "::", "order",
        ];
        at == site.expr.span.end || self.is(at, AFTER, site)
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
        if !self.ends_predicate(end, site) || self.is(end, &["::"], site) {
            return Ok(None);
        }
        // The placeholder would do, but the planner knows only the real column's NULLs and indexes.
        // Inside a `CASE` it would learn how many distinct values there are, too.
        let has_case = (site.expr.span.start..after).any(|at| self.is(at, &["case"], site));
        self.spend(after - site.expr.span.start)?;
        let is_exact = self.script.dialect.rules().planning.exact_null_tests;
        match if site.is_before_grouping() && is_exact && !has_case {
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
        let end = if is_list { first.partner + 1 } else { self.path_end(right, site) };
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
            let values: Vec<_> = (right + 1..end - 1).step_by(2).collect();
            let is_entry = |at: &usize| {
                is_literal(&self.script.tokens[*at]) && self.is(at + 1, &[",", ")"], site)
            };
            (1..=MAX_LIST).contains(&values.len())
                && values.iter().all(is_entry)
                && self.match_literals(left, start..end, &values, negated, site)?
        } else if is_literal(first) && end == right + 1 {
            self.match_literals(left, start..end, &[right], negated, site)?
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
        let is_direct = site.is_before_grouping() && left.place.is_some() && right.place.is_some();
        if is_direct && let Some((a, b)) = self.real(left)?.zip(self.real(&right)?) {
            let operator = self.script.source(left.span.end..right.span.start);
            self.compares_values = true;
            self.splice_predicate(left.span.start..right.span.end, &format!("{a} {operator} {b}"));
        } else if left.taint.shares_tokens_with(&right.taint) {
            self.permit(left);
            self.permit(&right);
        } else {
            return Err(left.taint.misused(OTHER_COLLATION));
        }
        Ok(true)
    }

    /// Compares a column with issued tokens, or under `lookup` with what the agent typed.
    fn match_literals(
        &mut self,
        column: &Mention,
        span: Span,
        at: &[usize],
        negated: bool,
        site: Site,
    ) -> Traced<bool> {
        let (dialect, protection) = (self.script.dialect, &column.taint.protection);
        let Some(value_type) = column.taint.value_type.clone() else { return Ok(false) };
        let real = if site.is_before_grouping() { self.real(column)? } else { None };
        let may_look_up =
            protection.lookup && real.is_some() && !negated && self.mode != Mode::View;
        let (mut texts, mut is_from_elsewhere) = (Vec::new(), false);
        for token in at.iter().map(|at| &self.script.tokens[*at]) {
            let text = token.unquoted();
            if self.is_comparable(&column.taint) && find_tokens(&text) == [&*text] {
                let issued =
                    self.binder.stand_ins.issued.get(&*text).ok_or_else(|| not_issued(&text))?;
                is_from_elsewhere |=
                    !issued.columns.iter().any(|column| **column == *protection.origin);
                texts.push(issued.value.clone());
            } else if may_look_up && is_exact(token, dialect) {
                let is_bytes = value_type.family == Family::Binary && !text.starts_with("\\x");
                texts.push(if is_bytes {
                    format!("\\x{}", hex::encode(&*text))
                } else {
                    text.to_string()
                });
                self.lookups.insert(text.into_owned());
            } else {
                return Ok(false);
            }
        }
        // The host cannot tell if such a type would take the value, and the engine's error would quote it.
        let as_text = is_from_elsewhere && value_type.family == Family::Other;
        let text_type =
            ValueType { family: Family::Text, name: "text".into(), ..ValueType::default() };
        let compared = if as_text { &text_type } else { &*value_type };
        let mut values: Vec<_> =
            texts.iter().flat_map(|text| self.binder.values(text, compared)).collect();
        self.compares_values |= real.is_some();
        let name = match real {
            Some(real) if as_text => (dialect.rules().hiding.text)(&real, &value_type),
            Some(real) => real,
            None => {
                let carries = matches!(self.mode, Mode::Carrying | Mode::Revealing);
                values = values
                    .iter()
                    .map(|value| self.binder.token(value, compared, carries))
                    .collect();
                self.shown(column)
            }
        };
        let text = match &values[..] {
            [value] => format!("{name} = {value}"),
            // A plain OR would be turned into a list.
            _ if dialect.rules().planning.sorts_lists => {
                let term = |value: &String| format!("({name} = {value} AND {name} = {value})");
                values.iter().map(term).collect::<Vec<_>>().join(" OR ")
            }
            _ => format!("{name} IN ({})", values.join(", ")),
        };
        self.splice_predicate(span, &if negated { format!("NOT ({text})") } else { text });
        Ok(true)
    }
}

fn is_literal(token: &Token) -> bool {
    matches!(token.kind, Kind::Text | Kind::Number)
}

/// A literal whose value is plain from its text, so that the budget counts it as one guess.
fn is_exact(token: &Token, dialect: Dialect) -> bool {
    let escapes = dialect.rules().text.backslash_escapes && token.text.contains('\\');
    token.kind == Kind::Number || (token.text.starts_with(['\'', '"']) && !escapes)
}

fn not_issued(token: &str) -> Stop {
    let help = "use a token from an answer of this connection; if its rows came by chance, select them again by key";
    Rule::StandIn.refuse(format!("`{token}` was not issued for this connection"), help).into()
}
