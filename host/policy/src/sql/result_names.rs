//! Keeps the names of a result's columns, where a splice would change them.

use super::lexer::{Kind, outermost};
use super::splice::{Splices, quote};
use super::syntax::{Script, Span};
use crate::text::prefix;

/// The longest names that MySQL takes for a result's column and for a subquery's.
const RESULT_NAME_BYTES: usize = 250;
const COLUMN_NAME_BYTES: usize = 64;

impl Splices {
    /// Gives each changed entry of a select list the name that its column would have had.
    pub fn keep_column_names(&mut self, script: &Script) {
        let is_changed = |span: &&Span| self.touches(span) || self.names.contains_key(&span.start);
        let changed: Vec<_> = script.unnamed.iter().filter(is_changed).cloned().collect();
        let (mut seen, mut nested_until) = (0, 0);
        for span in changed {
            for token in &script.tokens[seen..span.start] {
                nested_until = nested_until.max(token.partner);
            }
            seen = span.start;
            let longest =
                if span.start < nested_until { COLUMN_NAME_BYTES } else { RESULT_NAME_BYTES };
            let given = self.names.remove(&span.start);
            if let Some(name) = given.or_else(|| script.result_name(span.clone(), longest)) {
                self.replace(span.end..span.end, format!("AS {name}"));
            }
        }
    }
}

impl Script<'_> {
    /// The name of an entry without an alias, as SQL, unless no splice can change it.
    pub(super) fn result_name(&self, item: Span, longest: usize) -> Option<String> {
        match self.named_after(item.clone()) {
            Some(star) if self.is(star, &["*"]) => None,
            Some(column) => Some(self.tokens[column].text.to_owned()),
            None if self.dialect.rules().names.results_named_by_text => {
                Some(quote(prefix(&self.source(item), longest).trim_end(), self.dialect))
            }
            None => None,
        }
    }

    /// The column that gives an expression its name. PostgreSQL looks through casts and the like.
    fn named_after(&self, span: Span) -> Option<usize> {
        let first = self.tokens.get(span.clone())?.first()?;
        if first.is("(") && first.partner + 1 == span.end {
            return self.named_after(span.start + 1..first.partner);
        }
        let is_step = |at: &usize| match (at - span.start) % 2 {
            0 => self.tokens[*at].is_name() || self.is(*at, &["*"]),
            _ => self.tokens[*at].kind == Kind::Dot,
        };
        if span.clone().all(|at| is_step(&at)) {
            return Some(span.end - 1);
        } else if self.dialect.rules().names.results_named_by_text {
            return None;
        }
        let outer = || outermost(&self.tokens, span.clone());
        let last = |word| outer().filter(|at| self.is(*at, &[word])).last();
        if first.is("cast") && self.tokens[span.start + 1].partner + 1 == span.end {
            let mut inner = outermost(&self.tokens, span.start + 2..span.end - 1);
            return self.named_after(span.start + 2..inner.find(|at| self.is(*at, &["as"]))?);
        } else if first.is("case") && self.is(span.end - 1, &["end"]) {
            return self.named_after(last("else")? + 1..span.end - 1);
        }
        let postfix = outer().find(|at| self.is(*at, &["::", "[", "collate"]))?;
        let goes_on = |at: usize| {
            (self.tokens[at].kind == Kind::Operator && !self.is(at, &["::"]))
                || self.is(at, &["and", "at", "between", "ilike", "in", "is", "like", "or"])
        };
        self.named_after(span.start..postfix).filter(|_| !outer().any(goes_on))
    }
}
