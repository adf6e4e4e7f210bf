//! Whether a condition keeps to the open keys of a key/value table.

use std::collections::BTreeSet;

use super::lexer::{Kind, outermost};
use super::parse::Parser;
use super::syntax::{Script, Span};

/// Conditions that are nested deeper pick nothing.
const DEEPEST: usize = 4;

/// The content of a string that can hold no escape.
pub(super) fn plain_text<'s>(script: &'s Script, at: usize) -> Option<&'s str> {
    let text = script.tokens.get(at).filter(|it| it.kind == Kind::Text)?.text;
    let inner = text.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"']);
    inner.filter(|it| {
        !it.contains(['\'', '"', '\\']) || (text.starts_with('\'') && !it.contains(['\'', '\\']))
    })
}

/// The words of `CASE` and the commas in `level`.
pub(super) fn turns(script: &Script, level: Span) -> Vec<usize> {
    let is_turn = |at: &usize| script.is(*at, &["case", "when", "then", "else", "end", ","]);
    outermost(&script.tokens, level).filter(is_turn).collect()
}

pub(super) struct Picking<'a> {
    pub script: &'a Script<'a>,
    pub table: usize,
    /// The column with the keys.
    pub by: &'a str,
    pub keys: &'a BTreeSet<String>,
}

impl Picking<'_> {
    pub fn holds_in(&self, condition: Span) -> bool {
        self.holds(condition, 0)
    }

    fn holds(&self, condition: Span, depth: usize) -> bool {
        let script = self.script;
        let (parser, tokens) = (Parser::new(&script.tokens, script.dialect), &script.tokens);
        let has = |words| outermost(tokens, condition.clone()).any(|at| script.is(at, words));
        let parts = |word| parser.split(condition.clone(), |at| script.is(at, &[word]));
        if has(&["case", "xor", "||", "select"]) {
            false
        } else if has(&["or"]) {
            parts("or").into_iter().all(|side| self.holds(side, depth))
        } else if has(&["and"]) {
            let is_bracketed = |it: &Span| script.is(it.start, &["("]) && !has(&["between"]);
            let terms = script
                .conjuncts(condition.clone())
                .into_iter()
                .chain(parts("and").into_iter().filter(is_bracketed));
            { terms }.any(|term| self.holds_alone(term, depth))
        } else {
            self.holds_alone(condition, depth)
        }
    }

    fn holds_alone(&self, term: Span, depth: usize) -> bool {
        match self.script.is(term.start, &["("])
            && self.script.tokens[term.start].partner + 1 == term.end
        {
            true => depth < DEEPEST && self.holds(term.start + 1..term.end - 1, depth + 1),
            false => self.compares(term),
        }
    }

    /// Whether `term` is `by = 'key'`, the reverse, or `by IN (…)`.
    fn compares(&self, term: Span) -> bool {
        let script = self.script;
        let Some(at) =
            outermost(&script.tokens, term.clone()).find(|at| script.is(*at, &["=", "in"]))
        else {
            return false;
        };
        let (left, right) = (term.start..at, at + 1..term.end);
        if script.is(at, &["in"]) {
            let is_list = script.is(right.start, &["("])
                && script.tokens[right.start].partner + 1 == term.end;
            return is_list && self.is_key(&left) && self.are_open(right.start + 1..term.end - 1);
        }
        (self.is_key(&left) && self.are_open(right.clone()))
            || (self.is_key(&right) && self.are_open(left))
    }

    pub fn is_key(&self, name: &Span) -> bool {
        let script = self.script;
        let own = script.column_name(script.tables[self.table].qualifier());
        let is_qualified = name.len() == 3
            && script.could_name(name.start, &own)
            && script.is(name.start + 1, &["."]);
        (name.len() == 1 || is_qualified) && script.could_name(name.end - 1, self.by)
    }

    /// Whether `values` is a list of nothing but open keys.
    pub fn are_open(&self, values: Span) -> bool {
        let script = self.script;
        values.len() % 2 == 1
            && values.clone().all(|at| {
                let number =
                    Some(&script.tokens[at]).filter(|it| it.kind == Kind::Number).map(|it| it.text);
                match (at - values.start) % 2 {
                    0 => plain_text(script, at).or(number).is_some_and(|it| self.keys.contains(it)),
                    _ => script.is(at, &[","]),
                }
            })
    }
}
