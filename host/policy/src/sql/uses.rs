//! Finds each mention of a protected column in an expression.

use super::analysis::{Analysis, Traced};
use super::keywords::{TIME_UNITS, is_reserved};
use super::lexer::{Kind, Token, outermost};
use super::mentions::Mention;
use super::scope::{Field, Scope, Taint};
use super::syntax::{Clause, Expr, Query, Span};

impl Clause {
    pub(super) fn usage(self) -> &'static str {
        match self {
            Self::Output => "inside a function, cast or other expression",
            Self::DistinctOn => "with DISTINCT",
            Self::Join => "in a join condition",
            Self::Where | Self::Having => "in a filter",
            Self::GroupBy => "for grouping",
            Self::Window => "in a window",
            Self::OrderBy | Self::Limit => "for ordering",
            Self::Arguments => "as an argument",
            Self::Assignment => "as the source of another value",
        }
    }
}

/// An expression being read, with what its names can mean.
#[derive(Clone, Copy)]
pub(super) struct Site<'e> {
    pub expr: &'e Expr,
    pub clause: Clause,
    pub scope: &'e Scope<'e>,
}

impl Site<'_> {
    pub(super) fn subquery(&self, open: usize) -> Option<&Query> {
        let found = self.expr.subqueries.binary_search_by_key(&open, |(at, _)| *at).ok()?;
        Some(&self.expr.subqueries[found].1)
    }

    /// Before grouping, a comparison may use the real column, and so its index.
    pub(super) fn is_before_grouping(&self) -> bool {
        matches!(self.clause, Clause::Where | Clause::Join)
    }
}

impl<'a> Analysis<'a> {
    pub(super) fn token(&self, at: usize, site: Site) -> Option<&'a Token<'a>> {
        self.script.tokens.get(at).filter(|_| site.expr.span.contains(&at))
    }

    pub(super) fn is(&self, at: usize, words: &[&str], site: Site) -> bool {
        self.token(at, site).is_some_and(|token| token.is_any(words))
    }

    pub(super) fn without_brackets(&self, mut span: Span, site: Site) -> Span {
        while self.is(span.start, &["("], site)
            && self.script.tokens[span.start].partner + 1 == span.end
            && site.subquery(span.start).is_none()
        {
            span = span.start + 1..span.end - 1;
        }
        span
    }

    /// The end of `a.b.c` or `a.*` from `at`.
    pub(super) fn path_end(&self, mut at: usize, site: Site) -> usize {
        while self.is(at + 1, &["."], site)
            && self.token(at + 2, site).is_some_and(|t| t.is_name() || t.is("*"))
        {
            at += 2;
        }
        at + 1
    }

    pub(super) fn is_path(&self, span: &Span, site: Site) -> bool {
        self.token(span.start, site).is_some_and(|token| token.is_name() && !is_reserved(token))
            && self.path_end(span.start, site) == span.end
    }

    /// One entry of a select list.
    pub fn output(&mut self, expr: &Expr, scope: &Scope) -> Traced<Field> {
        let site = Site { expr, clause: Clause::Output, scope };
        let span = self.without_brackets(expr.span.clone(), site);
        let by_text = self.script.dialect.rules().names.results_named_by_text;
        if self.is_path(&span, site) {
            let named = self.field_named(span.end - 1);
            let Some(found) = self.field(&span, site)? else {
                let is_renamed = self.splices.names.contains_key(&span.start);
                return Ok(if is_renamed { Field::default() } else { named });
            };
            if let Some(real) = self.revealed(&found)? {
                self.splices.replace(span, real);
            } else if let Some(taint) = found.taint.clone() {
                self.permit(&Mention { span, taint, place: found.place });
            }
            return Ok(Field { taint: found.taint, place: found.place, ..named });
        }
        let mut field = if by_text { Field::default() } else { self.name_by_operand(&span, site) };
        match site
            .subquery(span.start)
            .filter(|_| self.script.tokens[span.start].partner + 1 == span.end)
        {
            Some(query) => {
                let shape = self.query(query, Some(scope))?;
                let taint = shape.taints().next().cloned();
                field = Field {
                    taint,
                    ..shape.columns.into_iter().next().filter(|_| !by_text).unwrap_or_default()
                };
            }
            None => self.walk(site)?,
        }
        // PostgreSQL prints a view's NULL with a cast.
        let is_text = span.len() == 3
            && self.is(span.start + 1, &["::"], site)
            && self.is(span.start + 2, &["text"], site);
        field.is_null = (span.len() == 1 || is_text) && self.is(span.start, &["null"], site);
        if by_text {
            field.spelling = self.script.source(expr.span.clone()).into_owned();
        }
        Ok(field)
    }

    /// PostgreSQL names a call after its function and a cast after its operand.
    fn name_by_operand(&self, span: &Span, site: Site) -> Field {
        let end = self.path_end(span.start, site);
        let is_call = self.is(end, &["("], site) && {
            let after = self.script.tokens[end].partner + 1;
            after == span.end || self.is(after, &["over", "filter", "within", "::"], site)
        };
        let is_named =
            self.is_path(&(span.start..end), site) && (is_call || self.is(end, &["::"], site));
        if is_named && !self.is(span.start, &["cast"], site) {
            self.field_named(end - 1)
        } else {
            Field::default()
        }
    }

    /// One entry of a clause. Grouping and ordering may name a result column or its position.
    pub fn clause(&mut self, clause: Clause, expr: &Expr, scope: &Scope) -> Traced<()> {
        let site = Site { expr, clause, scope };
        if !matches!(clause, Clause::GroupBy | Clause::OrderBy | Clause::DistinctOn) {
            return self.walk(site);
        }
        self.spend(scope.size())?;
        let options = ["asc", "desc", "nulls", "using", "collate", "with"];
        let key_end = outermost(&self.script.tokens, expr.span.clone())
            .skip(1)
            .find(|at| self.is(*at, &options, site));
        let key = self.bare_key(expr.span.start..key_end.unwrap_or(expr.span.end), site);
        let groups = |analysis: &Self, taint: &Taint, place| {
            (clause != Clause::OrderBy && analysis.is_comparable(taint))
                || (clause == Clause::GroupBy && analysis.is_determined(place))
        };
        const TRUTHS: &[&str] = &["true", "false", "not", "!"];
        let is_constant = |it: &super::Token| it.is_any(TRUTHS) || !it.is_name();
        let first_protected = || scope.output.columns.iter().find(|field| field.taint.is_some());
        let result = match self.script.tokens.get(key.clone()).unwrap_or_default() {
            [number] if number.kind == Kind::Number => {
                Some(scope.at_position(number.text).unwrap_or_else(first_protected))
            }
            // MariaDB works these out first, and takes true for position 1.
            truth @ [_, ..]
                if truth.iter().all(is_constant) && truth.iter().any(|it| it.is_any(TRUTHS)) =>
            {
                Some(scope.at_position("1").unwrap_or_else(first_protected))
            }
            [name] if name.is_name() && clause != Clause::GroupBy => {
                let mut fields = scope.output.named(&name.name).peekable();
                fields.peek().is_some().then(|| fields.find(|field| field.taint.is_some()))
            }
            _ => None,
        };
        if let Some(Some(Field { taint: Some(taint), place, .. })) = result
            && !groups(self, taint, *place)
        {
            return Err(taint.misused(clause.usage()));
        }
        let is_bare = expr.subqueries.is_empty() && self.has_only_options(key.end, site);
        if result.is_some() && key.len() == 1 && is_bare {
            return Ok(());
        }
        if !(self.is_path(&key, site) && is_bare) {
            return self.walk(site);
        }
        match self.mention(key, site)? {
            Some(mention) if groups(self, &mention.taint, mention.place) => self.permit(&mention),
            Some(mention) => return Err(mention.taint.misused(clause.usage())),
            None => {}
        }
        Ok(())
    }

    /// A key without what an engine skips before it takes that for a position or an alias.
    fn bare_key(&self, mut key: Span, site: Site) -> Span {
        let is_number = |at: usize| self.token(at, site).is_some_and(|it| it.kind == Kind::Number);
        let is_signed =
            key.clone().find(|at| !self.is(*at, &["(", "+", "-"], site)).is_some_and(is_number);
        loop {
            key = self.without_brackets(key, site);
            if key.len() > 2 && self.is(key.end - 2, &["collate"], site) {
                key.end -= 2;
            } else if is_signed && self.is(key.start, &["+", "-"], site) {
                key.start += 1;
            } else {
                return key;
            }
        }
    }

    /// The brackets of an expression that are open at `at`, innermost first.
    pub(super) fn enclosing(&mut self, at: usize, site: Site) -> Traced<Vec<usize>> {
        self.spend(at - site.expr.span.start)?;
        let before = (site.expr.span.start..at).rev();
        Ok(before.filter(|open| self.script.tokens[*open].partner > at).collect())
    }

    fn has_only_options(&self, from: usize, site: Site) -> bool {
        (from..site.expr.span.end).all(|at| {
            self.is(at, &[")", "asc", "desc", "nulls", "first", "last", "with", "rollup"], site)
        })
    }

    pub fn expr(&mut self, expr: &Expr, clause: Clause, scope: &Scope) -> Traced<()> {
        self.walk(Site { expr, clause, scope })
    }

    fn walk(&mut self, site: Site) -> Traced<()> {
        let mut at = site.expr.span.start;
        while let Some(token) = self.token(at, site) {
            let before =
                |back: usize, words: &[&str]| at >= back && self.is(at - back, words, site);
            if let Some(query) = site.subquery(at) {
                let only_tested = before(1, &["exists"]);
                let shape = self.query(query, Some(site.scope))?;
                if let Some(taint) = shape.taints().next().filter(|_| !only_tested) {
                    return Err(taint.misused(site.clause.usage()));
                }
                at = token.partner + 1;
            } else if token.is_name() && !is_reserved(token) {
                let end = self.path_end(at, site);
                let is_typed_literal = !self.script.dialect.rules().grammar.string_aliases
                    && self.token(end, site).is_some_and(|next| next.kind == Kind::Text);
                let is_no_column = before(1, &["::", "as", "collate", "over", "."])
                    || token.is_declared
                    || self.is_unread(at)
                    || (before(1, &["("]) && before(2, &["extract"]))
                    || self.is_time_unit(at, site)
                    || self.is(end, &["(", "=>", ":="], site)
                    || is_typed_literal;
                at = if is_no_column {
                    end
                } else {
                    self.mention(at..end, site)?
                        .map_or(Ok(end), |mention| self.judge(mention, site))?
                };
            } else {
                at += 1;
            }
        }
        Ok(())
    }

    fn is_time_unit(&self, at: usize, site: Site) -> bool {
        let follows_value =
            self.token(at - 1, site).is_some_and(|it| matches!(it.kind, Kind::Number | Kind::Text));
        let is_first_argument = self.is(at - 1, &["("], site)
            && self.is(at - 2, &["timestampdiff", "timestampadd"], site)
            && self.script.dialect.rules().grammar.unit_arguments;
        self.is(at, TIME_UNITS, site) && (follows_value || is_first_argument)
    }

    /// Whether the name at `at` belongs to an upsert, which names a column there but does not read it.
    fn is_unread(&self, at: usize) -> bool {
        self.target.is_some()
            && (self.script.is_inserted_value(at) || self.conflict_columns.contains(&at))
    }
}
