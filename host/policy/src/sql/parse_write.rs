//! `INSERT`, `UPDATE` and `DELETE`.

use super::parse::{Parser, WRITE_STARTS};
use super::syntax::{Assignment, Clause, Expr, Span, Verb, Write};
use super::syntax_error;
use crate::Result;

impl Parser<'_, '_> {
    pub fn write(&mut self, mut whole: Span) -> Result<Write> {
        let mut returning = whole.clone();
        whole = self.take_until(&mut returning, |at| self.is(at, "returning"));
        self.eat(&mut returning, &["returning"]);
        let mut span = whole.clone();
        let outer_ctes = self.ctes.len();
        let ctes = self.with(&mut span)?;
        let with = whole.start..span.start;
        let verb = match self.first(&span).map(|token| &*token.name) {
            Some("insert") => Verb::Insert,
            Some("update") => Verb::Update,
            _ => Verb::Delete,
        };
        self.eat(&mut span, WRITE_STARTS);
        self.conflict_policy(&mut span)?;
        match verb {
            Verb::Insert => self.expect(&mut span, "into")?,
            Verb::Delete => self.expect(&mut span, "from")?,
            Verb::Update => {}
        }
        self.refuse_side_effects(&with)?;
        self.refuse_side_effects(&span)?;
        let target_start = span.start;
        let target = self.table(&mut span, true)?;
        let mut write = Write {
            verb,
            span: whole,
            with,
            ctes,
            target,
            target_span: target_start..span.start,
            columns: Vec::new(),
            source: None,
            assignments: Vec::new(),
            assignments_span: 0..0,
            from: Vec::new(),
            from_span: 0..0,
            filter: Expr::default(),
            rest: Expr::default(),
            is_upsert: false,
            returning: self
                .commas(returning)
                .into_iter()
                .map(|item| self.item(item))
                .collect::<Result<_>>()?,
        };
        match verb {
            Verb::Insert => self.insert(span, &mut write)?,
            Verb::Update | Verb::Delete => self.change(span, &mut write)?,
        }
        self.ctes.truncate(outer_ctes);
        Ok(write)
    }

    /// `OR REPLACE` deletes rows unseen, and the others end the host's transaction.
    fn conflict_policy(&self, span: &mut Span) -> Result<()> {
        if self.eat(span, &["or"]) && !self.starts_with(span, &["ignore", "abort"]) {
            return Err(syntax_error(
                "`OR REPLACE`, `OR FAIL` and `OR ROLLBACK` cannot be previewed",
                "use `INSERT … ON CONFLICT (key) DO UPDATE SET …`",
            ));
        }
        self.eat(span, &["ignore", "abort"]);
        Ok(())
    }

    fn insert(&mut self, mut span: Span, write: &mut Write) -> Result<()> {
        if !self.is_subquery(span.start)
            && let Some(list) = self.brackets(&mut span)
        {
            write.columns = self.names(list)?;
        }
        if self.eat(&mut span, &["overriding"]) {
            self.eat(&mut span, &["system", "user"]);
            self.expect(&mut span, "value")?;
        }
        let is_upsert =
            |at| self.is(at, "on") && (self.is(at + 1, "conflict") || self.is(at + 1, "duplicate"));
        let mut source = self.take_until(&mut span, is_upsert);
        if self.eat(&mut source, &["default"]) {
            self.expect(&mut source, "values")?;
            if !source.is_empty() {
                return Err(self.unexpected(source.start));
            }
        } else {
            write.source = Some(self.query(source)?);
        }
        let conflict = self.take_until(&mut span, |at| self.is(at, "update"));
        write.rest = self.expr(conflict)?;
        write.is_upsert = self.eat(&mut span, &["update"]);
        if write.is_upsert {
            self.eat(&mut span, &["set"]);
            self.assignments(&mut span, write)?;
            if self.eat(&mut span, &["where"]) {
                write.filter = self.expr(span)?;
            } else if !span.is_empty() {
                return Err(self.unexpected(span.start));
            }
        }
        Ok(())
    }

    fn change(&mut self, mut span: Span, write: &mut Write) -> Result<()> {
        if write.verb == Verb::Update {
            if !self.eat(&mut span, &["set"]) {
                return Err(syntax_error(
                    "`SET` must follow the one table that an UPDATE changes",
                    "reach other tables with `FROM` or a subquery",
                ));
            }
            self.assignments(&mut span, write)?;
        }
        if self.eat(&mut span, &["from", "using"]) {
            write.from_span = self.take_until(&mut span, |at| self.clause_at(at).is_some());
            write.from = self.from(write.from_span.clone())?;
        }
        let starts_rest =
            |at| matches!(self.clause_at(at), Some((Clause::OrderBy | Clause::Limit, _)));
        let mut filter = self.take_until(&mut span, starts_rest);
        if !filter.is_empty() {
            self.expect(&mut filter, "where")?;
            // An empty condition must not turn into no condition.
            self.first(&filter).ok_or_else(|| self.unexpected(filter.start))?;
            write.filter = self.expr(filter)?;
        }
        write.rest = self.expr(span)?;
        Ok(())
    }

    fn assignments(&mut self, span: &mut Span, write: &mut Write) -> Result<()> {
        write.assignments_span =
            self.take_until(span, |at| self.starts_from(at) || self.clause_at(at).is_some());
        for mut entry in self.commas(write.assignments_span.clone()) {
            let columns = match self.brackets(&mut entry) {
                Some(list) => self.names(list)?,
                None => vec![self.assigned_column(&mut entry)?],
            };
            // What lies between is a subscript, which may hold any expression.
            if !self.starts_with(&entry, &["["]) {
                self.expect(&mut entry, "=")?;
            }
            write.assignments.push(Assignment { columns, value: self.expr(entry)? });
        }
        Ok(())
    }

    /// MySQL writes `table.column`, PostgreSQL `column.field`.
    fn assigned_column(&self, entry: &mut Span) -> Result<usize> {
        let mut column = self.name(entry)?;
        while self.eat(entry, &["."]) {
            let part = self.name(entry)?;
            if self.dialect == crate::config::Dialect::MySql {
                column = part;
            }
        }
        Ok(column)
    }
}
