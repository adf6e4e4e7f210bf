//! Changes to a statement's text, at the positions of its tokens.

use std::collections::BTreeMap;

use super::lexer::Kind;
use super::syntax::{Script, Span};
use crate::config::Dialect;
use crate::text::prefix;

/// The longest names that MySQL takes for a result's column and for a subquery's.
const RESULT_NAME_BYTES: usize = 250;
const COLUMN_NAME_BYTES: usize = 64;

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

/// By the spans that they replace, which do not overlap.
#[derive(Clone, Default)]
pub(super) struct Splices(BTreeMap<(usize, usize), String>);

impl Splices {
    /// An empty span inserts, behind what was inserted there before.
    pub fn replace(&mut self, span: Span, text: String) {
        match self.0.get_mut(&(span.start, span.end)) {
            Some(earlier) if span.is_empty() => *earlier = format!("{earlier} {text}"),
            _ => drop(self.0.insert((span.start, span.end), text)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, at: usize) -> bool {
        let mut earlier = self.0.range(..=(at, usize::MAX)).rev();
        earlier.find(|((start, end), _)| start < end).is_some_and(|((_, end), _)| at < *end)
    }

    /// Whether any lies within `span`.
    pub fn touches(&self, span: &Span) -> bool {
        self.0.range((span.start, span.start + 1)..(span.end, span.end)).next().is_some()
    }

    /// Gives each changed entry of a select list the name that its column would have had.
    pub fn keep_column_names(&mut self, script: &Script) {
        let changed = script.unnamed.iter().filter(|span| self.touches(span));
        let changed: Vec<_> = changed.cloned().collect();
        let (mut seen, mut nested_until) = (0, 0);
        for span in changed {
            for token in &script.tokens[seen..span.start] {
                nested_until = nested_until.max(token.partner);
            }
            seen = span.start;
            let longest =
                if span.start < nested_until { COLUMN_NAME_BYTES } else { RESULT_NAME_BYTES };
            if let Some(name) = script.result_name(span.clone(), longest) {
                self.replace(span.end..span.end, format!("AS {name}"));
            }
        }
    }

    /// The source of `span` without comments and with the splices in place.
    pub fn render(&self, script: &Script, span: Span) -> String {
        let mut sql = String::new();
        let mut at = span.start;
        for (&(start, end), splice) in
            self.0.range((span.start, span.start + 1)..(span.end, span.end + 1))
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

impl Script<'_> {
    /// The name of an entry without an alias, as SQL, unless no splice can change it.
    fn result_name(&self, item: Span, longest: usize) -> Option<String> {
        let mut tokens = &self.tokens[item.clone()];
        let mut end = item.end;
        while let [open, inner @ .., _] = tokens
            && open.is("(")
            && open.partner + 1 == end
        {
            (tokens, end) = (inner, end - 1);
        }
        let is_step = |(at, token): &(usize, &super::Token)| match at % 2 {
            0 => token.is_name() || token.is("*"),
            _ => token.kind == Kind::Dot,
        };
        let (path, rest) = tokens.split_at(tokens.iter().enumerate().take_while(is_step).count());
        let by_text = self.dialect.rules().names.results_named_by_text;
        match (path.last(), rest.first()) {
            (Some(star), None) if star.is("*") => None,
            (Some(column), None) => Some(column.text.to_owned()),
            (Some(column), Some(cast)) if cast.is("::") => Some(column.text.to_owned()),
            _ if by_text => {
                Some(quote(prefix(&self.source(item), longest).trim_end(), self.dialect))
            }
            _ => None,
        }
    }
}
