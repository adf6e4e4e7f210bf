//! The `FROM` clause.

use super::keywords::{JOIN_WORDS, TABLE_HINTS, is_reserved};
use super::lexer::Kind;
use super::parse::Parser;
use super::syntax::{Alias, Factor, Joined, Span, TableRef};
use crate::Result;
use crate::config::Dialect;

impl Parser<'_, '_> {
    pub fn from(&mut self, mut span: Span) -> Result<Vec<Joined>> {
        let mut entries = Vec::new();
        let (mut after_comma, mut natural) = (true, false);
        loop {
            let factor = self.factor(&mut span)?;
            let mut entry =
                Joined { factor, after_comma, natural, using: Vec::new(), conditions: Vec::new() };
            // Nested joins without brackets end in several conditions.
            while self.starts_with(&span, &["on", "using"]) {
                if self.eat(&mut span, &["using"]) {
                    let list =
                        self.brackets(&mut span).ok_or_else(|| self.unexpected(span.start))?;
                    entry.using.extend(self.names(list)?);
                    if self.eat(&mut span, &["as"]) {
                        self.name(&mut span)?;
                    }
                } else {
                    span.start += 1;
                    let condition = self.take_until(&mut span, |at| self.ends_factor(at));
                    entry.conditions.push(self.expr(condition)?);
                }
            }
            entries.push(entry);
            if span.is_empty() {
                return Ok(entries);
            }
            (after_comma, natural) = (self.eat(&mut span, &[","]), false);
            while !after_comma && !self.eat(&mut span, &["join", "straight_join"]) {
                natural |= self.starts_with(&span, &["natural"]);
                if !self.eat(&mut span, JOIN_WORDS) {
                    return Err(self.unexpected(span.start));
                }
            }
        }
    }

    fn ends_factor(&self, at: usize) -> bool {
        let joins = self.tokens[at..].iter().take(4).take_while(|token| token.is_any(JOIN_WORDS));
        self.tokens[at].is_any(&[",", "on", "using"]) || { joins }
            .any(|token| token.is_any(&["join", "straight_join"]))
    }

    fn factor(&mut self, span: &mut Span) -> Result<Factor> {
        let lateral = self.dialect != Dialect::Sqlite && self.eat(span, &["lateral"]);
        let start = span.start;
        if let Some(inner) = self.brackets(span) {
            return Ok(match self.is_subquery(start) {
                true => Factor::Derived {
                    query: Box::new(self.query(inner)?),
                    alias: self.alias(span)?,
                    lateral,
                },
                false => Factor::Group { inner: self.from(inner)?, alias: self.alias(span)? },
            });
        }
        let mut call = span.clone();
        if self.dialect == Dialect::Postgres && self.is(start, "rows") && self.is(start + 1, "from")
        {
            call.start += 2;
        } else {
            self.qualified_name(&mut call)?;
        }
        if self.brackets(&mut call).is_some() && !self.is(start, "only") {
            *span = call;
            let call = self.expr(start..span.start)?;
            if self.eat(span, &["with"]) {
                self.expect(span, "ordinality")?;
            }
            return Ok(Factor::Function { call, alias: self.alias(span)? });
        }
        let table = self.table(span, false)?;
        let hints = span.start;
        self.hints(span);
        if !self.starts_with(span, TABLE_HINTS)
            && self.tables[table].alias.name.is_none()
            && hints < span.start
        {
            self.tables[table].alias = self.alias(span)?;
            self.tables[table].hints =
                hints..self.tables[table].alias.name.map_or(span.start, |at| self.alias_start(at));
        } else {
            self.tables[table].hints = hints..span.start;
        }
        self.tables[table].span.end = span.start;
        Ok(Factor::Table(table, self.expr(self.tables[table].hints.clone())?))
    }

    fn alias_start(&self, name: usize) -> usize {
        name - usize::from(self.is(name - 1, "as"))
    }

    /// Steps over hints in their exact forms, so that no table can hide among them.
    fn hints(&self, span: &mut Span) {
        loop {
            let (at, mut rest) = (span.start, span.clone());
            let words = match self
                .first(span)
                .filter(|token| token.is_any(TABLE_HINTS))
                .map(|token| &*token.name)
            {
                Some("indexed") if self.is(at + 1, "by") => 3,
                Some("not") if self.is(at + 1, "indexed") => 2,
                Some("use" | "force" | "ignore" | "tablesample") if self.is(at + 2, "(") => 2,
                Some("partition") if self.is(at + 1, "(") => 1,
                _ => return,
            };
            rest.start = (at + words).min(rest.end);
            self.brackets(&mut rest);
            if self.eat(&mut rest, &["repeatable"]) {
                self.brackets(&mut rest);
            }
            *span = rest;
        }
    }

    /// Returns the schema and the name. A database before the schema is the engine's to check.
    fn qualified_name(&self, span: &mut Span) -> Result<(Option<usize>, usize)> {
        let mut parts = (None, self.name(span)?);
        while self.eat(span, &["."]) {
            parts = (Some(parts.1), self.name(span)?);
        }
        Ok(parts)
    }

    /// Reads a table with its alias, and returns its index in `tables`.
    pub fn table(&mut self, span: &mut Span, is_target: bool) -> Result<usize> {
        let postgres = self.dialect == Dialect::Postgres;
        if postgres {
            self.eat(span, &["only"]);
        }
        let start = span.start;
        let (schema, name) = self.qualified_name(span)?;
        if postgres {
            self.eat(span, &["*"]);
        }
        let same_name = |cte: &&usize| match self.dialect {
            // Whether case matters depends on the server, and a table is the safe reading.
            Dialect::MySql => self.tokens[**cte].unquoted() == self.tokens[name].unquoted(),
            _ => self.tokens[**cte].name == self.tokens[name].name,
        };
        let cte = self
            .ctes
            .iter()
            .rev()
            .find(same_name)
            .copied()
            .filter(|_| schema.is_none() && !is_target);
        let alias = if is_target { self.alias_name(span) } else { self.alias(span)? };
        let hints = span.start..span.start;
        self.tables.push(TableRef {
            span: start..span.start,
            schema,
            name,
            alias,
            hints,
            cte,
            is_target,
        });
        Ok(self.tables.len() - 1)
    }

    fn alias_name(&self, span: &mut Span) -> Alias {
        const AFTER_TARGET: &[&str] = &["set", "values", "value", "returning", "overriding"];
        let explicit = self.eat(span, &["as"]);
        let is_alias = self.first(span).is_some_and(|token| {
            let is_keyword =
                is_reserved(token) || token.is_any(TABLE_HINTS) || self.ends_factor(span.start);
            let starts_clause = token.is_any(AFTER_TARGET) && self.tables_await_clause(span.start);
            let is_text = token.kind == Kind::Text && self.dialect == Dialect::Sqlite;
            (token.is_name() || is_text) && (explicit || !(is_keyword || starts_clause))
        });
        span.start += usize::from(is_alias);
        Alias { name: is_alias.then(|| span.start - 1), columns: Vec::new() }
    }

    /// `value` is a keyword only before its list, and otherwise a common alias.
    fn tables_await_clause(&self, at: usize) -> bool {
        !self.is(at, "value") || (self.dialect == Dialect::MySql && self.is(at + 1, "("))
    }

    fn alias(&self, span: &mut Span) -> Result<Alias> {
        let mut alias = self.alias_name(span);
        if let Some(list) = self.brackets(span) {
            alias.columns = self.names(list)?;
        }
        Ok(alias)
    }
}
