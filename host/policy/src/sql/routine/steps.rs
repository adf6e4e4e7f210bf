//! The statements of a body: its commands, and what it assigns to variables and to the changed row.

use super::{Assigned, Body, Routine};
use crate::sql::flow::Tracer;
use crate::sql::freshness::Freshness;
use crate::sql::lexer::Kind;
use crate::sql::syntax::Span;

/// Words that open a block, and are followed by a statement at once.
const OPENERS: &[&str] = &["begin", "not", "atomic", "else", "loop", "repeat", "exception"];
/// Words that are followed by a condition, and those that end one.
const BRANCHES: &[&str] = &["if", "elsif", "elseif", "case", "when", "while", "for", "foreach"];
const AFTER_CONDITIONS: &[&str] = &["then", "loop", "do", "begin"];
const MYSQL_STARTS: &[&str] = &[
    "begin", "return", "if", "case", "while", "insert", "replace", "update", "delete", "select",
    "call",
];
const ROWS: &[&str] = &["new", "old"];

impl Body<'_> {
    pub(super) fn add_steps(&self, span: Span, routine: &mut Routine) {
        let (parser, mut declares) = (&self.parser, false);
        for whole in parser.split(span, |at| self.is(at, &[";"])) {
            let mut step = whole.clone();
            self.skip_control(&mut step, &mut declares, routine);
            if declares {
                self.declaration(step.clone(), routine);
            } else if !step.is_empty() {
                self.statement(step.clone(), routine);
            }
            let returns_row = parser.starts_with(&step, &["return"])
                && step.clone().all(|at| self.call_at(at).is_none() || self.is(at, &["coalesce"]));
            let uses = whole.start..if returns_row { step.start } else { whole.end };
            routine.takes_whole_rows |= uses.into_iter().any(|at| self.is_whole_row(at));
            // It also stands inside `RETURN QUERY`, `FOR` and `OPEN`.
            let executes =
                |at| self.is(at, &["execute"]) && self.follows(at, &["query", "in", "for"]);
            let exports = |at| self.is(at, &["outfile", "dumpfile"]) && self.follows(at, &["into"]);
            let others = whole.filter(|at| executes(*at) || exports(*at));
            routine.commands.extend(others.map(|at| self.lower(at)));
        }
    }

    /// Where the head of a routine or of a handler ends.
    pub(super) fn starts_statement(&self, at: usize) -> bool {
        self.is(at, MYSQL_STARTS) || (self.is(at, &["set"]) && !self.follows(at, &["character"]))
    }

    /// Steps over labels, the starts of blocks and conditions. `declares` lasts until the next `BEGIN`.
    fn skip_control(&self, step: &mut Span, declares: &mut bool, routine: &mut Routine) {
        let (parser, is_mysql) = (&self.parser, self.parser.grammar().mysql_writes);
        *declares &= !is_mysql;
        while step.start < step.end {
            if self.is(step.start, &["<<", "#"]) {
                // `<<label>>`, or an option such as `#variable_conflict use_column`.
                step.start += 3;
            } else if is_mysql && self.is(step.start + 1, &[":"]) {
                step.start += 2;
            } else if is_mysql && self.is(step.start + 2, &["handler"]) {
                parser.take_until(step, |at| self.starts_statement(at));
            } else if parser.eat(step, &["declare"]) {
                *declares = true;
            } else if parser.eat(step, OPENERS) {
                *declares = false;
            } else if parser.eat(step, BRANCHES) {
                routine.has_branches = true;
                self.skip_condition(step);
            } else if parser.starts_with(step, &["end", "until"]) {
                step.start = step.end;
            } else {
                break;
            }
        }
    }

    fn skip_condition(&self, step: &mut Span) {
        let mut open_cases = 0_usize;
        while let Some(token) = self.parser.first(step) {
            step.start = token.partner + 1;
            if token.is("case") {
                open_cases += 1;
            } else if token.is("end") {
                open_cases = open_cases.saturating_sub(1);
            } else if open_cases == 0 && token.is_any(AFTER_CONDITIONS) {
                break;
            }
        }
    }

    fn declaration(&self, mut step: Span, routine: &mut Routine) {
        let head = self.parser.take_until(&mut step, |at| self.is(at, &[":=", "=", "default"]));
        for variable in self.parser.commas(head).into_iter().filter(|_| !step.is_empty()) {
            self.assign(self.variable(variable), step.start + 1..step.end, routine);
        }
    }

    fn statement(&self, mut step: Span, routine: &mut Routine) {
        let (parser, start) = (&self.parser, step.start);
        if self.assignment(step.clone(), routine) {
            return;
        } else if parser.eat(&mut step, &["return"]) {
            return self.assign(Assigned::RESULT.into(), step, routine);
        }
        routine.commands.insert(self.lower(start));
        if parser.eat(&mut step, &["set"]) {
            for mut entry in parser.commas(step) {
                if parser.eat(&mut entry, &["global", "persist", "@@global", "@@persist"]) {
                    routine.commands.insert("set global".into());
                }
                self.assignment(entry, routine);
            }
            return;
        }
        parser.take_until(&mut step, |at| self.is(at, &["returning", "select", "insert"]));
        if parser.eat(&mut step, &["insert"]) {
            let head = parser.take_until(&mut step, |at| {
                self.is(at, &["values", "select", "default", "returning"])
            });
            parser.take_until(&mut step, |at| self.is(at, &["returning"]));
            let given: Vec<_> = head.map(|at| self.lower(at)).collect();
            let earlier = routine.assignments.len();
            self.assign_list(step, routine);
            // A column that it leaves out is mostly the number that the row is given.
            for it in &mut routine.assignments[earlier..] {
                if !it.value.names.iter().all(|name| given.contains(name)) {
                    (it.value.source, it.alternatives) = (Freshness::Unforeseen, Vec::new());
                }
            }
        } else {
            self.assign_list(step, routine);
        }
    }

    /// The list after `SELECT` or `RETURNING`.
    fn assign_list(&self, mut step: Span, routine: &mut Routine) {
        if !self.parser.eat(&mut step, &["select", "returning"]) {
            return;
        }
        let (targets, values) = self.targets(step);
        let list = self.parser.commas(values.clone());
        for (at, target) in targets.iter().enumerate() {
            let value = if list.len() == targets.len() { &list[at] } else { &values };
            self.assign(target.clone(), value.clone(), routine);
        }
    }

    /// The variables after `INTO`, or else the result, and the list of their values.
    fn targets(&self, mut span: Span) -> (Vec<String>, Span) {
        let parser = &self.parser;
        let ends_list = |at| self.is(at, &["into"]) || parser.starts_from(at);
        let mut values = parser.take_until(&mut span, ends_list);
        parser.take_until(&mut span, |at| self.is(at, &["into"]));
        if !parser.eat(&mut span, &["into"]) {
            return (vec![Assigned::RESULT.into()], values);
        }
        parser.eat(&mut span, &["strict"]);
        let mut targets = vec![self.variable(span.clone())];
        while !self.path(&mut span).is_empty() && parser.eat(&mut span, &[","]) {
            targets.push(self.variable(span.clone()));
        }
        // PL/pgSQL also takes `SELECT INTO variable value`.
        if values.is_empty() {
            values = parser.take_until(&mut span, ends_list);
        }
        (targets, values)
    }

    fn variable(&self, mut span: Span) -> String {
        let parts: Vec<_> = self.path(&mut span).into_iter().map(|at| self.lower(at)).collect();
        parts.join(".")
    }

    /// Returns whether `step` is one.
    fn assignment(&self, mut step: Span, routine: &mut Routine) -> bool {
        self.parser.eat(&mut step, &[":"]);
        let target = self.variable(step.clone());
        self.path(&mut step);
        self.parser.take_until(&mut step, |at| !self.is(at, &["["]));
        let assigns = self.parser.eat(&mut step, &[":=", "="]);
        if assigns {
            self.assign(target, step, routine);
        }
        assigns
    }

    fn assign(&self, target: String, value: Span, routine: &mut Routine) {
        let tracer = Tracer::new(self.script);
        let mut parts = tracer.alternatives(value.clone());
        parts.extend(parts.is_empty().then(|| value.clone()));
        let alternatives = parts.into_iter().map(|part| tracer.value(part, None)).collect();
        routine.assignments.push(Assigned {
            target,
            value: tracer.value(value, None),
            alternatives,
        });
    }

    /// Comparing the two rows shows only whether the statement has changed something.
    fn is_whole_row(&self, at: usize) -> bool {
        let tokens = &self.script.tokens;
        let names_column = self.is(at + 1, &["."]) && !self.is(at + 2, &["*"]);
        if !(self.script.dialect.rules().names.rows_are_values && self.is(at, ROWS)) || names_column
        {
            return false;
        }
        let is_filler =
            |at: &usize| self.is(*at, &["row", ".", "*", "not"]) || tokens[*at].kind == Kind::Close;
        let after = (at + 1..tokens.len()).find(|at| !is_filler(at));
        let before = (0..at).rev().find(|at| !is_filler(at) && !self.is(*at, &["("]));
        let is_compared = after.is_some_and(|at| self.is(at, &["is", "=", "<>", "!="]))
            || before.is_some_and(|at| {
                self.is(at, &["=", "<>", "!=", "from"]) && self.is_compared_row(at)
            });
        !is_compared
    }

    /// Whether the other row stands before the comparison that ends at `at`.
    fn is_compared_row(&self, at: usize) -> bool {
        let fillers = [")", ".", "*", "is", "not", "distinct"];
        let other = (0..at).rev().find(|at| !self.is(*at, &fillers));
        other.is_some_and(|at| self.is(at, ROWS))
    }
}
