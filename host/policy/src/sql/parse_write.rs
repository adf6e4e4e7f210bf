//! `INSERT`, `UPDATE` and `DELETE`.

use super::keywords::JOIN_WORDS;
use super::parse::{Parser, WRITE_STARTS};
use super::syntax::{Assignment, Clause, Expr, Span, Verb, Write};
use super::syntax_error;
use crate::{Result, Rule};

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
        let mysql = self.grammar().mysql_writes;
        while mysql && self.eat(&mut span, &["low_priority", "high_priority", "delayed", "quick"]) {
            self.respellings.push((span.start - 1..span.start, String::new()));
        }
        self.conflict_policy(&mut span)?;
        let mut deleted = span.start..span.start;
        match verb {
            Verb::Insert if mysql && !self.starts_with(&span, &["into"]) => {
                self.respellings.push((span.start..span.start, "INTO".into()));
            }
            Verb::Insert => self.expect(&mut span, "into")?,
            Verb::Delete => {
                if mysql {
                    deleted = self.take_until(&mut span, |at| self.is(at, "from"));
                }
                self.expect(&mut span, "from")?;
                let using =
                    self.find(&span, |at| self.is(at, "using") || self.clause_at(at).is_some());
                if mysql && deleted.is_empty() && self.is(using, "using") {
                    self.respellings.push((using..using + 1, String::new()));
                    deleted = std::mem::replace(&mut span.start, using + 1)..using;
                }
            }
            Verb::Update => {}
        }
        self.refuse_side_effects(&with)?;
        self.refuse_side_effects(&span)?;
        let target_start = span.start;
        let target = self.table(&mut span, true)?;
        let hints = span.start;
        if verb != Verb::Insert {
            self.hints(&mut span);
        }
        // They change no result, and the host chooses the indexes of the table to change.
        if hints < span.start {
            self.respellings.push((hints..span.start, String::new()));
        }
        if mysql && verb != Verb::Insert {
            self.refuse_joins(&span, deleted, target)?;
        }
        let mut write = Write {
            verb,
            span: whole,
            with,
            ctes,
            target,
            target_span: target_start..span.start,
            columns: Vec::new(),
            source: None,
            source_span: 0..0,
            assignments: Vec::new(),
            assignments_span: 0..0,
            conflict_columns: 0..0,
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

    /// Reads `DELETE t FROM t` as `DELETE FROM t`. With more tables, MySQL returns no rows to show.
    fn refuse_joins(&mut self, rest: &Span, deleted: Span, target: usize) -> Result<()> {
        let own = &self.tokens[self.tables[target].qualifier()].name;
        let deletes_target = match &self.tokens[deleted.clone()] {
            [] => true,
            [name] | [_, _, name] if name.is_name() => name.name == *own,
            [name, _, star] => star.is("*") && name.name == *own,
            _ => false,
        };
        if !deletes_target || self.starts_with(rest, JOIN_WORDS) || self.starts_with(rest, &[","]) {
            return Err(Rule::DryRun.refuse(
                "a change that joins other tables cannot be previewed",
                "change one table, and reach the others with subqueries in SET and WHERE",
            ));
        }
        if !deleted.is_empty() {
            self.respellings.push((deleted, String::new()));
        }
        Ok(())
    }

    /// Reads `INSERT INTO t SET a = 1, b = 2` as `INSERT INTO t (a, b) VALUES (1, 2)`.
    fn insert_by_assignments(&mut self, mut span: Span) -> Result<()> {
        let keyword = span.start;
        self.expect(&mut span, "set")?;
        let list = self.take_until(&mut span, |at| self.is(at, "as"));
        let mut columns = Vec::new();
        for mut entry in self.commas(list.clone()) {
            let start = entry.start;
            columns.push(self.tokens[self.assigned_column(&mut entry)?].text);
            self.expect(&mut entry, "=")?;
            self.respellings.push((start..entry.start, String::new()));
            self.expr(entry)?;
        }
        self.respellings.push((keyword..keyword + 1, format!("({}) VALUES (", columns.join(", "))));
        self.respellings.push((list.end..list.end, ")".into()));
        Ok(())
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
            self.declared.extend(&write.columns);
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
        } else if self.grammar().mysql_writes && self.starts_with(&source, &["set"]) {
            self.insert_by_assignments(source)?;
        } else {
            write.source_span = source.clone();
            write.source = Some(self.query(source)?);
        }
        let conflict = self.take_until(&mut span, |at| self.is(at, "update"));
        let mut listed = (conflict.start + 2).min(conflict.end)..conflict.end;
        if let Some(list) = self.brackets(&mut listed)
            && self.commas(list.clone()).iter().all(|entry| entry.len() == 1)
        {
            write.conflict_columns = list;
        }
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
                    if self.grammar().mysql_writes {
                        "reach other tables with a subquery"
                    } else {
                        "reach other tables with `FROM` or a subquery"
                    },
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
            self.declared.extend(&columns);
            write.assignments.push(Assignment { columns, value: self.expr(entry)? });
        }
        Ok(())
    }

    /// MySQL writes `table.column`, PostgreSQL `column.field`.
    fn assigned_column(&self, entry: &mut Span) -> Result<usize> {
        let mut column = self.name(entry)?;
        while self.eat(entry, &["."]) {
            let part = self.name(entry)?;
            if self.grammar().mysql_writes {
                column = part;
            }
        }
        Ok(column)
    }
}
