//! Whether a condition keeps to the open keys of a key/value table.

use std::collections::BTreeSet;

use super::lexer::{Kind, outermost};
use super::syntax::{Script, Span};
use crate::config::Dialect;

/// Conditions that are nested deeper pick nothing.
const DEEPEST: usize = 8;

/// The content of a string that can hold no escape.
pub(super) fn plain_text<'s>(script: &'s Script, at: usize) -> Option<&'s str> {
    let text = script.tokens.get(at).filter(|it| it.kind == Kind::Text)?.text;
    let inner = text.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"']);
    inner.filter(|it| {
        !it.contains(['\'', '"', '\\']) || (text.starts_with('\'') && !it.contains(['\'', '\\']))
    })
}

/// `span` in parts, at each `word` that stands outside brackets, `CASE` and `BETWEEN`.
fn parts(script: &Script, span: &Span, word: &str) -> Vec<Span> {
    let (mut parts, mut start, mut cases, mut is_in_range) =
        (Vec::new(), span.start, 0_usize, false);
    for at in outermost(&script.tokens, span.clone()) {
        cases = (cases + usize::from(script.is(at, &["case"])))
            .saturating_sub(script.is(at, &["end"]).into());
        is_in_range |= cases == 0 && script.is(at, &["between"]);
        let ends_range = cases == 0 && script.is(at, &["and"]) && std::mem::take(&mut is_in_range);
        if cases == 0 && script.is(at, &[word]) && !ends_range {
            parts.push(std::mem::replace(&mut start, at + 1)..at);
        }
    }
    parts.push(start..span.end);
    parts
}

/// The bracket of the subquery that a token lies in.
fn query_of(script: &Script, at: usize) -> Option<usize> {
    (0..at)
        .rfind(|open| script.tokens[*open].partner > at && script.is(open + 1, &["select", "with"]))
}

pub(super) struct Picking<'a> {
    pub script: &'a Script<'a>,
    pub table: usize,
    /// The column with the keys.
    pub by: &'a str,
    pub keys: &'a BTreeSet<String>,
    /// Whether that holds numbers. A text would equal a number by its first digits.
    pub is_numbered: bool,
}

impl Picking<'_> {
    pub fn holds_in(&self, condition: Span) -> bool {
        self.holds(condition, 0)
    }

    /// Whether the token at `at` matters only in open rows, by what else `level` holds: the rest of its
    /// side of `OR`, its `WHEN`, or the `IF` or `FILTER` of the call whose arguments `level` is.
    pub fn guards(&self, at: usize, level: Span) -> bool {
        let (script, open, close) = (self.script, level.start.wrapping_sub(1), level.end);
        let is_call = open > 0 && script.is(open, &["("]) && script.tokens[open].partner == close;
        let entries = parts(script, &level, ",");
        let Some(position) = entries.iter().position(|it| it.contains(&at)) else { return false };
        let has_filter =
            is_call && script.is(close + 1, &["filter"]) && script.is(close + 3, &["where"]);
        (has_filter && self.holds_in(close + 4..script.tokens[close + 2].partner))
            || (is_call
                && position == 1
                && script.is(open - 1, &["if", "iif"])
                && self.holds_in(entries[0].clone()))
            || (!(is_call && script.is(open - 1, &["not"]))
                && self.is_beside(at, &entries[position]))
            || self.is_in_case(at, &entries[position])
    }

    fn is_beside(&self, at: usize, condition: &Span) -> bool {
        parts(self.script, condition, "or")
            .into_iter()
            .any(|side| side.contains(&at) && self.holds_in(side))
    }

    fn is_in_case(&self, at: usize, entry: &Span) -> bool {
        let script = self.script;
        // For each `CASE` that is open, the positions of its words so far.
        let mut cases: Vec<Vec<usize>> = Vec::new();
        for word in outermost(&script.tokens, entry.clone()) {
            if script.is(word, &["case"]) {
                cases.push(vec![word]);
            } else if let Some(words) =
                cases.last_mut().filter(|_| script.is(word, &["when", "then", "else", "end"]))
            {
                words.push(word);
                if (words[words.len() - 2]..word).contains(&at) && self.is_in_branch(at, words) {
                    return true;
                }
                cases.pop_if(|_| script.is(word, &["end"]));
            }
        }
        false
    }

    /// The token at `at` lies between the last two `words` of a `CASE`.
    fn is_in_branch(&self, at: usize, words: &[usize]) -> bool {
        let operand = words[0] + 1..words[1];
        match *words {
            [.., when, then] if self.script.is(then, &["then"]) => {
                operand.is_empty() && self.is_beside(at, &(when + 1..then))
            }
            [.., when, then, _] if self.script.is(then, &["then"]) => match operand.is_empty() {
                true => self.holds_in(when + 1..then),
                false => self.is_key(&operand) && self.are_open(when + 1..then),
            },
            _ => false,
        }
    }

    fn holds(&self, condition: Span, depth: usize) -> bool {
        let script = self.script;
        let is_unclear = |at| {
            script.is(at, &["xor", "select"])
                || (script.is(at, &["||"]) && script.dialect == Dialect::MySql)
        };
        let picks = |term: Span| match script.is(term.start, &["("])
            && script.tokens[term.start].partner + 1 == term.end
        {
            true => depth < DEEPEST && self.holds(term.start + 1..term.end - 1, depth + 1),
            false => self.compares(term),
        };
        !outermost(&script.tokens, condition.clone()).any(is_unclear)
            && parts(script, &condition, "or")
                .iter()
                .all(|side| parts(script, side, "and").into_iter().any(picks))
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

    fn is_key(&self, name: &Span) -> bool {
        let script = self.script;
        let own = script.column_name(script.tables[self.table].qualifier());
        let is_qualified = name.len() == 3
            && script.could_name(name.start, &own)
            && script.is(name.start + 1, &["."]);
        let is_own =
            || query_of(script, name.start) == query_of(script, script.tables[self.table].name);
        (name.len() == 1 || is_qualified)
            && script.could_name(name.end - 1, self.by)
            && (is_qualified || is_own())
    }

    /// Whether `values` is a list of nothing but open keys.
    fn are_open(&self, values: Span) -> bool {
        let script = self.script;
        values.len() % 2 == 1
            && values.clone().all(|at| {
                let number = Some(&script.tokens[at])
                    .filter(|it| it.kind == Kind::Number && self.is_numbered)
                    .map(|it| it.text);
                match (at - values.start) % 2 {
                    0 => plain_text(script, at).or(number).is_some_and(|it| self.keys.contains(it)),
                    _ => script.is(at, &[","]),
                }
            })
    }
}
