//! What the body of a trigger, function or view does, as far as its tokens show.
//!
//! Procedural SQL differs too much between engines for a grammar. [`tables`] looks at every token,
//! so an unknown construct hides no table. [`steps`] follows the statements, to find assignments.

mod copies;
mod steps;
mod tables;

use std::collections::BTreeSet;

use super::catalog::Name;
use super::flow::Flow;
use super::functions::is_call;
use super::lexer::{Author, Kind, Token, lex_by};
use super::parse::Parser;
use super::syntax::{Script, Span, Verb};
use crate::Result;
use crate::config::Dialect;
use crate::text::words;

/// A [`Name`] in it has an empty schema unless the body gives one.
#[derive(Default)]
pub struct Routine {
    /// In lower case, also those inside strings.
    pub words: BTreeSet<String>,
    pub calls: BTreeSet<Name>,
    /// Those of the calls that follow `CALL`.
    pub procedures: BTreeSet<Name>,
    pub operators: BTreeSet<String>,
    /// The variables that it hands to procedures, each with the procedure's name and its position.
    pub passed: Vec<(String, usize, String)>,
    /// The positions of its own parameters that give a value back.
    pub outputs: Vec<usize>,
    /// The first word of each statement that is no assignment, declaration or control of flow.
    pub commands: BTreeSet<String>,
    /// The tables that it takes rows from.
    pub reads: BTreeSet<Name>,
    pub writes: Vec<Written>,
    pub assignments: Vec<Assigned>,
    pub has_branches: bool,
    /// Whether it uses the changed row without naming its columns.
    pub takes_whole_rows: bool,
}

pub struct Written {
    pub verb: Verb,
    pub table: Name,
    /// Those that are given values, in lower case. Empty if it lists none.
    pub columns: Vec<String>,
    pub sql: String,
}

pub struct Assigned {
    /// `new.column`, `new` or a variable.
    pub target: String,
    pub value: Flow,
}

impl Assigned {
    /// For a target that may get any value.
    pub fn unknown(target: String) -> Self {
        Self { target, value: Flow { paths: ["*".to_owned()].into(), ..Flow::of_any_column() } }
    }
}

impl Routine {
    /// `source` is a body, or the whole `CREATE` statement.
    pub fn read(source: &str, dialect: Dialect) -> Result<Self> {
        let mut tokens = lex_by(Author::Routine, source, dialect)?;
        tokens.iter_mut().filter(|token| token.kind == Kind::Text).for_each(name_variable);
        let script = Script::of_tokens(source, dialect, tokens);
        let body = Body { parser: Parser::new(&script.tokens, dialect), script: &script };
        let (span, mut routine) = (body.after_head(), Self::default());
        for at in span.clone() {
            routine.words.extend(words(script.tokens[at].text));
            routine.calls.extend(body.call_at(at));
            if script.tokens[at].kind == Kind::Operator && !script.is(at, &["=", ":=", "::"]) {
                routine.operators.insert(script.tokens[at].text.to_owned());
            }
        }
        routine.outputs = body.outputs(span.start);
        body.add_tables(span.clone(), &mut routine);
        body.add_steps(span, &mut routine);
        Ok(routine)
    }

    /// For a body in another language.
    pub fn unread(source: &str) -> Self {
        Self { words: words(source).collect(), takes_whole_rows: true, ..Self::default() }
    }
}

/// The lexer gives MySQL's `@name` as a constant.
fn name_variable(token: &mut Token) {
    if token.text.starts_with('@') {
        (token.kind, token.name) = (Kind::Quoted, token.text.to_lowercase().into());
    }
}

struct Body<'a> {
    script: &'a Script<'a>,
    parser: Parser<'a, 'a>,
}

impl Body<'_> {
    fn is(&self, at: usize, words: &[&str]) -> bool {
        self.script.is(at, words)
    }

    fn follows(&self, at: usize, words: &[&str]) -> bool {
        at > 0 && self.is(at - 1, words)
    }

    fn lower(&self, at: usize) -> String {
        self.script.column_name(at).to_lowercase()
    }

    /// Steps over a name with its dots, and returns the tokens of its parts.
    fn path(&self, span: &mut Span) -> Vec<usize> {
        let mut parts = Vec::from_iter(self.parser.name(span).ok());
        while !parts.is_empty() && self.parser.eat(span, &["."]) {
            parts.extend(self.parser.name(span).ok());
        }
        parts
    }

    fn object(&self, span: &mut Span) -> Option<Name> {
        let mut parts = self.path(span).into_iter().rev().map(|at| self.script.object_name(at));
        Some(Name { name: parts.next()?.into(), schema: parts.next().unwrap_or_default().into() })
    }

    /// What follows the head of a `CREATE` statement, or else all.
    fn after_head(&self) -> Span {
        let (parser, mut span) = (&self.parser, 0..self.script.tokens.len());
        if !parser.eat(&mut span, &["create"]) {
            return span;
        }
        parser.take_until(&mut span, |at| self.is(at, &["trigger", "function", "procedure"]));
        if parser.eat(&mut span, &["trigger"]) {
            parser.take_until(&mut span, |at| self.is(at, &["on"]));
            parser.eat(&mut span, &["on"]);
            self.path(&mut span);
            if parser.eat(&mut span, &["for"]) {
                span.start += ["each", "row"].len();
            }
            span.start += usize::from(parser.eat(&mut span, &["follows", "precedes"]));
        } else {
            parser.take_until(&mut span, |at| self.is(at, &["("]));
            parser.brackets(&mut span);
            parser.take_until(&mut span, |at| self.starts_statement(at));
        }
        span
    }

    /// For a head that ends at `end`.
    fn outputs(&self, end: usize) -> Vec<usize> {
        let list =
            self.parser.brackets(&mut (self.parser.find(&(0..end), |at| self.is(at, &["("]))..end));
        let parameters = self.parser.commas(list.unwrap_or_default()).into_iter().enumerate();
        parameters
            .filter(|(_, it)| self.is(it.start, &["out", "inout"]))
            .map(|(at, _)| at)
            .collect()
    }

    fn call_at(&self, at: usize) -> Option<Name> {
        let tokens = &self.script.tokens;
        if self.is(at, &["call"]) {
            return self.object(&mut (at + 1..tokens.len()));
        }
        let start = if at > 1 && self.follows(at, &["."]) { at - 2 } else { at };
        // Brackets also hold the columns of a table or of a common table.
        let lists_columns = || {
            let after = tokens[at + 1].partner + 1;
            self.follows(start, tables::BEFORE_TARGETS)
                || (self.is(after, &["as"]) && self.is(after + 1, &["(", "materialized", "not"]))
        };
        let is_called = is_call(tokens, at) && !lists_columns();
        is_called.then(|| self.object(&mut (start..at + 1))).flatten()
    }
}
