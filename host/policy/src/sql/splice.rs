//! Changes to a statement's text, at the positions of its tokens.

use std::collections::BTreeMap;

use super::syntax::{Script, Span};
use crate::config::Dialect;

pub fn quote(name: &str, dialect: Dialect) -> String {
    let mark = char::from(dialect.rules().text.name_quotes[0]);
    format!("{mark}{}{mark}", name.replace(mark, &format!("{mark}{mark}")))
}

pub fn literal(value: &str, dialect: Dialect) -> String {
    let doubled = value.replace('\'', "''");
    if dialect.rules().text.backslash_escapes {
        format!("'{}'", doubled.replace('\\', "\\\\").replace('\0', "\\0"))
    } else {
        format!("'{doubled}'")
    }
}

#[derive(Clone, Default)]
pub(super) struct Splices {
    /// By the spans that they replace, which do not overlap.
    texts: BTreeMap<(usize, usize), String>,
    /// By the start of an entry of a select list, the name that it gets unless it has an alias.
    pub names: BTreeMap<usize, String>,
}

impl Splices {
    /// An empty span inserts, behind what was inserted there before.
    pub fn replace(&mut self, span: Span, text: String) {
        match self.texts.get_mut(&(span.start, span.end)) {
            Some(earlier) if span.is_empty() => *earlier = format!("{earlier} {text}"),
            _ => drop(self.texts.insert((span.start, span.end), text)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    pub fn covers(&self, at: usize) -> bool {
        let mut earlier = self.texts.range(..=(at, usize::MAX)).rev();
        earlier.find(|((start, end), _)| start < end).is_some_and(|((_, end), _)| at < *end)
    }

    /// Whether any lies within `span`.
    pub fn touches(&self, span: &Span) -> bool {
        self.texts.range((span.start, span.start + 1)..(span.end, span.end)).next().is_some()
    }

    /// The source of `span` without comments and with the splices in place.
    pub fn render(&self, script: &Script, span: Span) -> String {
        let mut sql = String::new();
        let mut at = span.start;
        for (&(start, end), splice) in
            self.texts.range((span.start, span.start + 1)..(span.end, span.end + 1))
        {
            sql.push_str(&script.source(at..start));
            if start > span.start {
                sql.push(' ');
            }
            sql.push_str(splice);
            sql.push(' ');
            at = end;
        }
        sql + &script.source(at..span.end)
    }
}
