//! The uses of a protected column that give nothing away, and the splices over them.

use super::lexer::{Kind, Token};
use super::lineage::{Analysis, Traced};
use super::protection::Cover;
use super::scope::{Field, Stop};
use super::splice::{Sql, literal, opaque};
use super::syntax::Span;
use super::uses::{Mention, Site};
use crate::Rule;
use crate::config::Dialect;
use crate::stand_in::find_tokens;

/// SQLite nests an OR of more terms too deeply.
const MAX_LIST: usize = 400;

impl Analysis<'_> {
    /// Brackets make the engine read the predicate as it was read here, whatever surrounds it.
    fn splice_predicate(&mut self, span: Span, text: &str) {
        let probe = format!("({} IS NULL)", opaque(self.script.dialect));
        self.splices.replace(span, Sql { probe, ..Sql::same(format!("({text})")) });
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
            self.cover(&mention);
            return Ok(end);
        }
        if self.starts_predicate(start, site) {
            if let Some(end) = self.null_test(&mention, site) {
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
        const BEFORE: &[&str] = &["(", ",", "and", "or", "not", "when", "then", "else", "where"];
        at == site.expr.span.start || self.is(at - 1, BEFORE, site)
    }

    fn ends_predicate(&self, at: usize, site: Site) -> bool {
        const AFTER: &[&str] =
            &[")", ",", "and", "or", "when", "then", "else", "end", "asc", "desc", "as", "::"];
        at == site.expr.span.end || self.is(at, AFTER, site)
    }

    fn null_test(&mut self, mention: &Mention, site: Site) -> Option<usize> {
        const TESTS: &[&[&str]] =
            &[&["is", "null"], &["is", "not", "null"], &["isnull"], &["notnull"], &["not", "null"]];
        let after = mention.span.end;
        let follows =
            |test: &&&[&str]| test.iter().zip(after..).all(|(word, at)| self.is(at, &[word], site));
        let end = TESTS.iter().find(follows).map(|test| after + test.len())?;
        if !self.ends_predicate(end, site) || self.is(end, &["::"], site) {
            return None;
        }
        if self.is_comparable(&mention.taint) && !site.is_before_grouping() {
            self.cover(mention);
        } else if mention.taint.raw {
            self.splice_predicate(
                mention.span.start..end,
                &self.script.source(mention.span.start..end),
            );
        }
        Some(end)
    }

    /// `column = …` or `column IN (…)`, for stand-ins and lookups.
    fn comparison(&mut self, left: &Mention, site: Site) -> Traced<Option<usize>> {
        let (start, operator) = (left.span.start, left.span.end);
        let negated = self.is(operator, &["<>", "!=", "not"], site);
        let right = operator + 1 + usize::from(self.is(operator, &["not"], site));
        let is_list = self.is(right - 1, &["in"], site);
        let Some(first) = self.token(right, site).filter(|_| !self.in_view) else {
            return Ok(None);
        };
        let end = if is_list { first.partner + 1 } else { self.path_end(right, site) };
        let is_comparison =
            if is_list { first.is("(") } else { self.is(operator, &["=", "==", "<>", "!="], site) };
        if !is_comparison || !self.ends_predicate(end, site) || self.is(end, &["::"], site) {
            return Ok(None);
        }
        let allowed = if let Some(query) = site.subquery(right).filter(|_| is_list) {
            let shape = self.query(query, Some(site.scope))?;
            self.cover(left);
            let is_stand_in =
                |field: &Field| field.taint.as_ref().is_some_and(|taint| self.is_comparable(taint));
            self.is_comparable(&left.taint) && !shape.open && shape.columns.iter().all(is_stand_in)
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
        if left.taint.raw && right.taint.raw && site.is_before_grouping() {
            let span = left.span.start..right.span.end;
            self.handles_values = true;
            self.splice_predicate(span.clone(), &self.script.source(span));
        } else {
            self.cover(left);
            self.cover(&right);
        }
        Ok(self.is_comparable(&left.taint) && self.is_comparable(&right.taint))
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
        let dialect = self.script.dialect;
        let direct = column.taint.raw && site.is_before_grouping();
        let mut values = Vec::new();
        for token in at.iter().map(|at| &self.script.tokens[*at]) {
            let text = token.unquoted();
            if self.is_comparable(&column.taint) && find_tokens(&text) == [&*text] {
                let value = literal(
                    self.stand_ins.values.get(&*text).ok_or_else(|| not_issued(&text))?,
                    dialect,
                );
                values.push(if direct { value } else { self.stand_ins.wrap(&value, dialect) });
            } else if column.taint.protection.lookup
                && direct
                && !negated
                && !self.in_view
                && is_exact(token, dialect)
            {
                self.lookups.insert(text.into_owned());
                // MySQL would compare a text column with a number as numbers, and match many values.
                values.push(if dialect == Dialect::MySql {
                    literal(&token.unquoted(), dialect)
                } else {
                    token.text.into()
                });
            } else {
                return Ok(false);
            }
        }
        let name = self.script.source(column.span.clone());
        let name =
            if direct { name.into_owned() } else { self.covered(&name, Some(&column.taint)).text };
        // SQLite walks an IN list in the order of its values, and turns a plain OR into one.
        let text = if dialect == Dialect::Sqlite && values.len() > 1 {
            let terms: Vec<_> = values
                .iter()
                .map(|value| format!("({name} = {value} AND {name} = {value})"))
                .collect();
            terms.join(" OR ")
        } else {
            format!("{name} IN ({})", values.join(", "))
        };
        self.handles_values = true;
        self.splice_predicate(span, &if negated { format!("NOT ({text})") } else { text });
        Ok(true)
    }
}

fn is_literal(token: &Token) -> bool {
    matches!(token.kind, Kind::Text | Kind::Number)
}

/// A literal whose value is plain from its text, so that the budget counts it as one guess.
fn is_exact(token: &Token, dialect: Dialect) -> bool {
    let escapes = dialect == Dialect::MySql && token.text.contains('\\');
    token.kind == Kind::Number || (token.text.starts_with(['\'', '"']) && !escapes)
}

fn not_issued(token: &str) -> Stop {
    let help = "use a token from an answer of this connection; if its rows came by chance, select them again by key";
    Rule::StandIn.refuse(format!("`{token}` was not issued for this connection"), help).into()
}
