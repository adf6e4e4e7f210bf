//! Finds each mention of a protected column in an expression.

use super::keywords::is_reserved;
use super::lexer::{Kind, Token, fold};
use super::lineage::{Analysis, Traced};
use super::protection::Cover;
use super::scope::{Field, Found, Scope, Source, Taint};
use super::splice::{MASKED, Sql, opaque};
use super::syntax::{Clause, Expr, Query, Span};
use crate::Error;
use crate::config::Dialect;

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

/// A name that resolves to a protected column.
#[derive(Clone)]
pub(super) struct Mention {
    pub span: Span,
    pub taint: Taint,
}

impl<'a> Analysis<'a> {
    pub(super) fn token(&self, at: usize, site: Site) -> Option<&'a Token<'a>> {
        self.script.tokens.get(at).filter(|_| site.expr.span.contains(&at))
    }

    pub(super) fn is(&self, at: usize, words: &[&str], site: Site) -> bool {
        self.token(at, site).is_some_and(|token| token.is_any(words))
    }

    /// What the agent gets in place of `column`.
    pub fn covered(&mut self, column: &str, taint: Option<&Taint>) -> Sql {
        let Some(taint) = taint.filter(|taint| taint.raw) else {
            return Sql::same(column.to_owned());
        };
        let dialect = self.script.dialect;
        let text = match taint.protection.cover {
            Cover::Masked => format!("CASE WHEN {column} IS NULL THEN NULL ELSE '{MASKED}' END"),
            Cover::Derived => format!("CASE WHEN 1 = 1 THEN '{MASKED}' END"),
            Cover::StandIn => {
                self.handles_values = true;
                self.stand_ins.wrap(column, dialect)
            }
        };
        // An export unwraps stand-ins in the host, as the rest of the statement expects them wrapped.
        let unmasked =
            if taint.protection.cover == Cover::StandIn { text.clone() } else { column.to_owned() };
        Sql { text, probe: opaque(dialect).to_owned(), unmasked }
    }

    pub(super) fn cover(&mut self, mention: &Mention) {
        if mention.taint.raw && !self.in_view {
            let covered =
                self.covered(&self.script.source(mention.span.clone()), Some(&mention.taint));
            self.splices.replace(mention.span.clone(), covered);
        }
    }

    fn without_brackets(&self, mut span: Span, site: Site) -> Span {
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
        let postgres = self.script.dialect == Dialect::Postgres;
        if self.is_path(&span, site) {
            let mut field = self.field_named(span.end - 1);
            if let Some(mention) = self.mention(span, site)? {
                self.cover(&mention);
                field.taint = Some(Taint { raw: self.in_view, ..mention.taint });
            }
            return Ok(field);
        }
        let mut field = if postgres { self.postgres_name(&span, site) } else { Field::default() };
        match site
            .subquery(span.start)
            .filter(|_| self.script.tokens[span.start].partner + 1 == span.end)
        {
            Some(query) => {
                let shape = self.query(query, Some(scope))?;
                let taint = shape.taints().next().cloned();
                field = Field {
                    taint,
                    ..shape.columns.into_iter().next().filter(|_| postgres).unwrap_or_default()
                };
            }
            None => self.walk(site)?,
        }
        if !postgres {
            field.spelling = self.script.source(expr.span.clone()).into_owned();
        }
        Ok(field)
    }

    /// PostgreSQL names a call after its function and a cast after its operand.
    fn postgres_name(&self, span: &Span, site: Site) -> Field {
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
        let key_end =
            expr.span.clone().find(|at| *at > expr.span.start && self.is(*at, &options, site));
        let key = self.without_brackets(expr.span.start..key_end.unwrap_or(expr.span.end), site);
        let groups = |analysis: &Self, taint: &Taint| {
            clause == Clause::GroupBy && analysis.is_comparable(taint)
        };
        let result = match self.script.tokens.get(key.clone()).unwrap_or_default() {
            [.., number]
                if number.kind == Kind::Number
                    && (key.len() == 1 || self.is(key.start, &["+"], site)) =>
            {
                let by_position = number.text.parse::<usize>().ok().filter(|_| !scope.output.open);
                match by_position.map(|position| scope.output.columns.get(position.wrapping_sub(1)))
                {
                    Some(field) => Some(field.and_then(|field| field.taint.as_ref())),
                    None => Some(scope.output.taints().next()),
                }
            }
            [name] if name.is_name() && clause != Clause::GroupBy => {
                let mut fields = scope.output.named(&name.name).peekable();
                fields.peek().is_some().then(|| fields.find_map(|field| field.taint.as_ref()))
            }
            _ => None,
        };
        match result {
            Some(Some(taint)) if !groups(self, taint) => Err(taint.misused(clause.usage())),
            Some(_)
                if key.len() == 1
                    && expr.subqueries.is_empty()
                    && self.has_only_options(key.end, site) =>
            {
                Ok(())
            }
            _ if self.is_path(&key, site) && key_end.is_none() => match self.mention(key, site)? {
                Some(mention) if !groups(self, &mention.taint) => {
                    Err(mention.taint.misused(clause.usage()))
                }
                mention => {
                    mention.iter().for_each(|mention| self.cover(mention));
                    Ok(())
                }
            },
            _ => self.walk(site),
        }
    }

    fn has_only_options(&self, from: usize, site: Site) -> bool {
        (from..site.expr.span.end)
            .all(|at| self.is(at, &[")", "asc", "desc", "nulls", "first", "last"], site))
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
                let is_typed_literal = self.script.dialect == Dialect::Postgres
                    && self.token(end, site).is_some_and(|next| next.kind == Kind::Text);
                let is_no_column = before(1, &["::", "as", "collate", "over"])
                    || (before(1, &["("]) && before(2, &["extract"]))
                    || self.is(end, &["(", "=>", ":="], site)
                    || is_typed_literal;
                at = if before(1, &["."]) {
                    self.reach.functions().check_call(None, &token.name)?;
                    at + 1
                } else if is_no_column {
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

    /// Resolves a path, and refuses it outright where it takes a whole row with it.
    pub(super) fn mention(&mut self, span: Span, site: Site) -> Traced<Option<Mention>> {
        self.spend(site.scope.size())?;
        let name = &self.script.tokens[span.end - 1];
        let qualifier = (span.len() > 1).then(|| &*self.script.tokens[span.end - 3].name);
        let postgres = self.script.dialect == Dialect::Postgres;
        let whole_row = |source: &Source| match source.shape.taints().next() {
            Some(taint) => Err(taint.misused("as part of a whole-row value")),
            None => Ok(None),
        };
        // A row's physical address depends on the lengths of the rows before it.
        if postgres
            && name.name == "ctid"
            && let Some(taint) = site.scope.any_taint(qualifier)
        {
            return Err(taint.misused("together with `ctid`"));
        }
        match site.scope.resolve(qualifier, &name.name, !postgres) {
            Found::Column(taint) => Ok(taint.map(|taint| Mention { span, taint: taint.clone() })),
            Found::WholeRow(source) => whole_row(source),
            Found::Attribute(source) if name.is("*") => whole_row(source),
            Found::Attribute(source) if postgres => {
                let functions = self.reach.functions();
                let is_system_column =
                    ["tableoid", "xmin", "xmax", "cmin", "cmax"].contains(&&*name.name);
                let is_exact = source.shape.columns.iter().all(|column| !column.name.is_empty())
                    && !source.shape.open;
                let holds_values = source.shape.taints().any(|taint| taint.raw);
                if !functions.overloads(&name.name).is_empty() || (holds_values && !is_exact) {
                    functions.check_call(None, &name.name)?;
                    whole_row(source)
                } else if holds_values && !is_system_column {
                    Err(Error::failed(format!(
                        "column {} does not exist",
                        self.script.source(span)
                    ))
                    .into())
                } else {
                    Ok(None)
                }
            }
            _ if postgres && qualifier.is_some() => {
                Ok(self.reach.functions().check_call(None, &name.name).map(|()| None)?)
            }
            // A common table may take its columns from wherever it is used.
            _ if !postgres && self.open_ctes > 0 => {
                let mut protected =
                    self.reach.relations.iter().flat_map(|relation| self.reach.protected(relation));
                let namesake =
                    protected.find(|(column, _)| fold(column, self.script.dialect) == name.name);
                let taint = namesake
                    .map(|(_, protection)| Taint { protection: protection.clone(), raw: true });
                taint.map_or(Ok(None), |taint| {
                    Err(taint.misused("from outside the WITH query that names it"))
                })
            }
            _ => Ok(None),
        }
    }
}
