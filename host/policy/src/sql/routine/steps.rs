//! The statements of a body: its commands, and what it assigns to variables and to the changed row.

use super::{Assigned, Body, Routine};
use crate::sql::flow::Tracer;
use crate::sql::freshness::Freshness;
use crate::sql::functions::is_call;
use crate::sql::lexer::{Kind, Token};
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
            if !declares && !step.is_empty() {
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

    fn statement(&self, mut step: Span, routine: &mut Routine) {
        let (parser, start) = (&self.parser, step.start);
        if self.assignment(step.clone(), routine) || parser.eat(&mut step, &["return"]) {
            return;
        }
        routine.commands.insert(self.lower(start));
        if parser.eat(&mut step, &["set"]) {
            for mut entry in parser.commas(step.clone()) {
                let is_global = |it: &Token| {
                    ["@@global.", "@@persist"].iter().any(|scope| it.name.starts_with(scope))
                };
                if parser.first(&entry).is_some_and(is_global)
                    || parser.eat(&mut entry, &["global", "persist"])
                {
                    routine.commands.insert("set global".into());
                }
                self.assignment(entry, routine);
            }
        }
        if let Some(procedure) =
            parser.eat(&mut step, &["call"]).then(|| self.object(&mut step)).flatten()
        {
            let arguments = parser.commas(parser.brackets(&mut step).unwrap_or_default());
            for (at, mut argument) in arguments.into_iter().enumerate() {
                routine.passed.push((
                    procedure.name.to_lowercase(),
                    at,
                    self.variable(&mut argument),
                ));
            }
            routine.procedures.insert(procedure);
        }
        // Each target of `INTO` may get any value of the query's list.
        let is_into = |at| self.is(at, &["into"]) && !self.follows(at, &["insert", "merge"]);
        let list = start + 1..parser.find(&step, |at| is_into(at) || parser.starts_from(at));
        let is_listed = self.is(start, &["select"])
            && !list.is_empty()
            && !list.clone().any(|at| self.is(at, &["*"]));
        parser.take_until(&mut step, is_into);
        while parser.eat(&mut step, &["into", ","]) {
            parser.eat(&mut step, &["strict"]);
            let (target, value) =
                (self.variable(&mut step), Tracer::new(self.script).value(list.clone(), None));
            let is_data = is_listed && value.source == Freshness::Steady;
            routine.assignments.push(if is_data {
                Assigned { target, value }
            } else {
                Assigned::unknown(target)
            });
        }
    }

    fn variable(&self, span: &mut Span) -> String {
        let parts: Vec<_> = self.path(span).into_iter().map(|at| self.lower(at)).collect();
        parts.join(".")
    }

    /// Returns whether `step` is one.
    fn assignment(&self, mut step: Span, routine: &mut Routine) -> bool {
        self.parser.eat(&mut step, &[":"]);
        let target = self.variable(&mut step);
        self.parser
            .take_until(&mut step, |at| !self.is(at, &["[", "."]) && !self.follows(at, &["."]));
        let assigns = self.parser.eat(&mut step, &[":=", "="]);
        if assigns {
            routine
                .assignments
                .push(Assigned { target, value: Tracer::new(self.script).value(step, None) });
        }
        assigns
    }

    fn is_row(&self, at: usize) -> bool {
        let names_column = self.is(at + 1, &["."]) && !self.is(at + 2, &["*"]);
        self.script.tokens.get(at).is_some_and(|it| it.is_name() && ROWS.contains(&&*it.name))
            && !names_column
    }

    /// Comparing the two rows shows only whether the statement has changed something.
    fn is_whole_row(&self, at: usize) -> bool {
        let tokens = &self.script.tokens;
        if !(self.script.dialect.rules().names.rows_are_values && self.is_row(at)) {
            return false;
        }
        // The bracket of a call ends the operand: what is compared then is its result.
        let opens_call = |open: usize| {
            is_call(tokens, open.wrapping_sub(1)) && !self.is(open - 1, &["row", "if", "elsif"])
        };
        let closes_group =
            |close: usize| (0..at).any(|open| tokens[open].partner == close && !opens_call(open));
        let after = (at + 1..tokens.len()).find(|at| {
            !(self.is(*at, &[".", "*"]) || (tokens[*at].kind == Kind::Close && closes_group(*at)))
        });
        let other =
            after.filter(|at| self.is(*at, &["is", "=", "<>", "!="])).and_then(|operator| {
                (operator + 1..tokens.len())
                    .find(|at| !self.is(*at, &["not", "distinct", "from", "row", "("]))
            });
        let before = (0..at).rev().find(|at| !self.is(*at, &["row", "("]));
        let is_compared = other.is_some_and(|at| self.is_row(at) || self.is(at, &["null"]))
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
