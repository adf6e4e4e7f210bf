//! The parser's state, and the steps by which it moves over tokens.

use super::dialect::Grammar;
use super::lexer::{Kind, Token};
use super::syntax::{Reader, Span, TableRef};
use super::syntax_error;
use crate::config::Dialect;
use crate::text::prefix;
use crate::{Error, Result, Rule};

/// Bounds the parser's recursion, for texts that the lexer does not limit.
const MAX_QUERY_DEPTH: usize = 200;
pub(super) const QUERY_STARTS: &[&str] = &["select", "with", "values", "table"];
pub(super) const WRITE_STARTS: &[&str] = &["insert", "update", "delete"];

pub(super) struct Parser<'t, 'a> {
    pub tokens: &'t [Token<'a>],
    pub dialect: Dialect,
    pub tables: Vec<TableRef>,
    /// The name tokens of the common tables in scope, innermost last.
    pub ctes: Vec<usize>,
    pub respellings: Vec<(Span, String)>,
    pub unnamed: Vec<Span>,
    pub common_tables: Vec<usize>,
    pub called_tables: Vec<usize>,
    pub readers: Vec<Reader>,
    /// The tokens that declare an alias or name a table.
    pub declared: Vec<usize>,
    depth: usize,
}

impl<'t, 'a> Parser<'t, 'a> {
    pub fn new(tokens: &'t [Token<'a>], dialect: Dialect) -> Self {
        Self {
            tokens,
            dialect,
            tables: Vec::new(),
            ctes: Vec::new(),
            respellings: Vec::new(),
            unnamed: Vec::new(),
            common_tables: Vec::new(),
            called_tables: Vec::new(),
            readers: Vec::new(),
            declared: Vec::new(),
            depth: 0,
        }
    }

    pub fn grammar(&self) -> &'static Grammar {
        &self.dialect.rules().grammar
    }

    /// Runs a step that may call itself.
    pub fn nested<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_QUERY_DEPTH {
            let message = format!("the SQL nests more than {MAX_QUERY_DEPTH} queries and joins");
            return Err(Rule::SizeLimit.refuse(message, "flatten it, for example with WITH"));
        }
        self.depth += 1;
        let parsed = step(self);
        self.depth -= 1;
        parsed
    }

    /// Where only a name can stand, a server may take a string for one.
    pub fn can_name(&self, token: &Token) -> bool {
        let is_ansi_name = token.kind == Kind::Text && token.text.starts_with('"');
        let is_string = token.kind == Kind::Text && token.text.starts_with('\'');
        token.is_name() || is_ansi_name || (is_string && self.dialect.rules().text.strings_as_names)
    }

    pub fn first(&self, span: &Span) -> Option<&'t Token<'a>> {
        self.tokens.get(span.clone())?.first()
    }

    pub fn starts_with(&self, span: &Span, words: &[&str]) -> bool {
        self.first(span).is_some_and(|token| token.is_any(words))
    }

    /// Steps over the first token if it is one of `words`.
    pub fn eat(&self, span: &mut Span, words: &[&str]) -> bool {
        let found = self.starts_with(span, words);
        span.start += usize::from(found);
        found
    }

    pub fn expect(&self, span: &mut Span, word: &str) -> Result<()> {
        if self.eat(span, &[word]) { Ok(()) } else { Err(self.unexpected(span.start)) }
    }

    /// Steps over a pair of round brackets and returns what is inside.
    pub fn brackets(&self, span: &mut Span) -> Option<Span> {
        let close = self.first(span).filter(|token| token.is("("))?.partner;
        Some(std::mem::replace(&mut span.start, close + 1) + 1..close)
    }

    pub fn name(&self, span: &mut Span) -> Result<usize> {
        self.first(span)
            .filter(|token| self.can_name(token))
            .ok_or_else(|| self.unexpected(span.start))?;
        span.start += 1;
        Ok(span.start - 1)
    }

    /// The first token of each entry in a list, such as the names in `(a int, b text)`.
    pub fn names(&self, list: Span) -> Result<Vec<usize>> {
        self.commas(list).into_iter().map(|mut entry| self.name(&mut entry)).collect()
    }

    /// The first token outside brackets that `matches`, or the end.
    pub fn find(&self, span: &Span, matches: impl Fn(usize) -> bool) -> usize {
        let mut at = span.start;
        while at < span.end && !matches(at) {
            at = self.tokens[at].partner + 1;
        }
        at.min(span.end)
    }

    /// Cuts off and returns everything before the first token that `matches`.
    pub fn take_until(&self, span: &mut Span, matches: impl Fn(usize) -> bool) -> Span {
        let end = self.find(span, matches);
        std::mem::replace(&mut span.start, end)..end
    }

    pub fn split(&self, mut span: Span, is_separator: impl Fn(usize) -> bool) -> Vec<Span> {
        let mut parts = Vec::new();
        while !span.is_empty() {
            parts.push(self.take_until(&mut span, &is_separator));
            span.start += 1;
        }
        parts
    }

    pub fn commas(&self, span: Span) -> Vec<Span> {
        self.split(span, |at| self.tokens[at].kind == Kind::Comma)
    }

    pub fn is(&self, at: usize, word: &str) -> bool {
        self.tokens.get(at).is_some_and(|token| token.is(word))
    }

    pub fn unexpected(&self, at: usize) -> Error {
        let message = match self.tokens.get(at) {
            Some(token) => {
                format!("unexpected `{}` at byte {}", prefix(token.text, 64), token.start + 1)
            }
            None => "the statement ends too early".to_owned(),
        };
        syntax_error(message, "check the syntax there, and quote names that are keywords")
    }
}
