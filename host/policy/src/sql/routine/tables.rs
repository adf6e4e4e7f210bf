//! The tables that a body reads and writes.

use std::collections::BTreeSet;

use super::{Body, Routine, Written};
use crate::sql::catalog::Name;
use crate::sql::keywords::SET_OPERATORS;
use crate::sql::lexer::{Kind, outermost};
use crate::sql::syntax::{Span, Verb};

/// What can stand right before the table of an insert.
pub const BEFORE_TARGETS: &[&str] =
    &["insert", "replace", "into", "ignore", "delayed", "low_priority", "high_priority"];
const MODIFIERS: &[&str] =
    &["into", "ignore", "delayed", "low_priority", "high_priority", "quick", "only"];
/// Functions with a `FROM` of their own, or a `USING`.
const TAKING_FROM: &[&str] =
    &["char", "convert", "extract", "substring", "substr", "trim", "overlay"];

impl Body<'_> {
    pub(super) fn add_tables(&self, span: Span, routine: &mut Routine) {
        let (tokens, mut no_sources) = (&self.script.tokens, BTreeSet::new());
        for at in span.filter(|at| tokens[*at].kind == Kind::Word) {
            let rest = || self.rest_after(at);
            if self.is(at, TAKING_FROM) && self.is(at + 1, &["("]) {
                no_sources.extend(outermost(tokens, at + 2..tokens[at + 1].partner));
            } else if self.is(at, &["from", "using", "table"]) {
                let is_source = !no_sources.contains(&at)
                    && !self.follows(at, &["delete", "distinct"])
                    && !self.is_column_list(at);
                if is_source {
                    routine.reads.extend(self.table_list(rest()));
                }
            } else if self.is(at, &["in"]) && self.parser.grammar().in_table {
                routine.reads.extend(self.object(&mut rest()));
            } else if self.is(at, &["insert", "replace"]) && !self.is(at + 1, &["("]) {
                routine.writes.extend(self.insert(at).unwrap_or_default());
            } else if self.is(at, &["update"]) && !self.follows(at, &["for", "key", "on"]) {
                routine.writes.extend(self.update(at, &mut routine.reads));
            } else if self.is(at, &["delete"]) && !self.follows(at, &["on"]) {
                routine.writes.extend(self.delete(at));
            } else if self.is(at, &["merge"]) && self.is(at + 1, &["into"]) {
                let table = self.target(&mut rest()).unwrap_or_default();
                let verbs = [Verb::Insert, Verb::Update, Verb::Delete];
                routine.writes.extend(verbs.map(|verb| self.written(verb, &table, at, Vec::new())));
            }
        }
    }

    /// That of a join's `USING`.
    fn is_column_list(&self, at: usize) -> bool {
        self.is(at, &["using"]) && self.is(at + 1, &["("])
    }

    /// Up to the end of its statement, or of the brackets that it is in.
    fn rest_after(&self, at: usize) -> Span {
        let tokens = &self.script.tokens;
        let is_end = |at: usize| matches!(tokens[at].kind, Kind::Semicolon | Kind::Close);
        self.parser.take_until(&mut (at + 1..tokens.len()), is_end)
    }

    /// Subqueries are left out, as they have a `FROM` of their own.
    fn table_list(&self, mut span: Span) -> Vec<Name> {
        let parser = &self.parser;
        let list = parser.take_until(&mut span, |at| {
            parser.clause_at(at).is_some()
                || self.is(at, SET_OPERATORS)
                || self.is(at, &["set", "into", "returning", "loop", "update"])
        });
        let mut tables = Vec::new();
        // PL/pgSQL takes `INTO` anywhere.
        if parser.eat(&mut span, &["into"]) {
            parser.take_until(&mut span, |at| self.is(at, &["join"]));
            if parser.eat(&mut span, &["join"]) {
                tables = self.table_list(span);
            }
        }
        for mut entry in parser.split(list, |at| self.is(at, &[",", "join", "straight_join"])) {
            parser.eat(&mut entry, &["only", "lateral"]);
            let start = entry.start;
            match parser.brackets(&mut entry) {
                Some(_) if parser.is_subquery(start) => {}
                Some(inner) => tables.extend(self.table_list(inner)),
                None => tables.extend(self.object(&mut entry)),
            }
        }
        tables
    }

    fn skip_modifiers(&self, span: &mut Span) {
        span.start += usize::from(self.parser.eat(span, &["or"]));
        while self.parser.eat(span, MODIFIERS) {}
    }

    fn target(&self, span: &mut Span) -> Option<Name> {
        self.skip_modifiers(span);
        self.object(span)
    }

    /// Its `sql` says nothing of conflicts before the table, which an agent's statement may not either.
    fn written(&self, verb: Verb, table: &Name, at: usize, columns: Vec<String>) -> Written {
        let mut rest = self.rest_after(at);
        rest.start += usize::from(self.parser.eat(&mut rest, &["or"]));
        let keyword =
            if self.is(at, &["replace"]) { "INSERT" } else { self.script.tokens[at].text };
        let sql = format!("{keyword} {}", self.script.source(rest));
        Written { verb, table: table.clone(), columns, sql }
    }

    /// The columns that the list after `SET` assigns.
    fn assigned_columns(&self, mut span: Span, is_insert: bool) -> Vec<String> {
        let parser = &self.parser;
        let list = parser.take_until(&mut span, |at| {
            parser.starts_from(at) || parser.clause_at(at).is_some() || self.is(at, &["returning"])
        });
        // These give it no value of their own.
        let heads = parser.commas(list).into_iter().filter(|it| {
            !(is_insert && it.len() == 3 && self.is(it.end - 1, &["null", "default"]))
        });
        let heads = heads.flat_map(|mut it| parser.take_until(&mut it, |at| self.is(at, &["="])));
        heads
            .filter(|at| parser.can_name(&self.script.tokens[*at]))
            .map(|at| self.lower(at))
            .collect()
    }

    fn insert(&self, at: usize) -> Option<Vec<Written>> {
        let (parser, mut rest) = (&self.parser, self.rest_after(at));
        // These belong to an `INSERT`, an `UPDATE` or a `MERGE` that has the table.
        if self.follows(at, &["or"]) || self.is(at + 1, &["values", "default"]) {
            return None;
        }
        let replaces = self.is(at, &["replace"]) || self.is(at + 2, &["replace"]);
        let table = self.target(&mut rest)?;
        if parser.eat(&mut rest, &["as"]) || parser.eat(&mut rest, &["partition"]) {
            rest.start = self.script.tokens.get(rest.start)?.partner + 1;
        }
        let mut source = parser.take_until(&mut rest, |at| {
            self.is(at, &["update"]) && self.follows(at, &["do", "key"])
        });
        let columns = if parser.eat(&mut source, &["set"]) {
            self.assigned_columns(source, true)
        } else if parser.is_subquery(source.start) {
            Vec::new()
        } else {
            let list = parser.brackets(&mut source).unwrap_or_default();
            parser.commas(list).iter().map(|entry| self.lower(entry.start)).collect()
        };
        let mut all = vec![self.written(Verb::Insert, &table, at, columns)];
        if parser.eat(&mut rest, &["update"]) {
            parser.eat(&mut rest, &["set"]);
            all.push(self.written(Verb::Update, &table, at, self.assigned_columns(rest, false)));
        }
        all.extend(replaces.then(|| self.written(Verb::Delete, &table, at, Vec::new())));
        Some(all)
    }

    /// On MySQL it may write to any table that it joins, and reads them too.
    fn update(&self, at: usize, reads: &mut BTreeSet<Name>) -> Vec<Written> {
        let mut rest = self.rest_after(at);
        self.skip_modifiers(&mut rest);
        let tables = self.table_list(self.parser.take_until(&mut rest, |at| self.is(at, &["set"])));
        if !self.parser.eat(&mut rest, &["set"]) {
            return Vec::new();
        }
        reads.extend(tables.iter().filter(|_| tables.len() > 1).cloned());
        let columns = self.assigned_columns(rest, false);
        tables.iter().map(|table| self.written(Verb::Update, table, at, columns.clone())).collect()
    }

    fn delete(&self, at: usize) -> Vec<Written> {
        let (parser, mut rest) = (&self.parser, self.rest_after(at));
        parser.take_until(&mut rest, |at| self.is(at, &["from"]));
        parser.eat(&mut rest, &["from"]);
        let mut list =
            parser.take_until(&mut rest, |at| self.is(at, &["using"]) && !self.is_column_list(at));
        // There, aliases come first and the tables after `USING`.
        if parser.grammar().mysql_writes && parser.eat(&mut rest, &["using"]) {
            list = rest;
        }
        let written = |table| self.written(Verb::Delete, table, at, Vec::new());
        self.table_list(list).iter().map(written).collect()
    }
}
