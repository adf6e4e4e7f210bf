//! A change cut into its clauses, to build the queries that check and observe it.

use std::ops::Range;

use leine_policy::Result;
use leine_policy::config::Dialect;
use leine_policy::sql::{Change, Kind, Token, Verb, lex_own, outermost};

use super::value::{list, qualified};

pub struct Statement<'t> {
    text: &'t str,
    tokens: Vec<Token<'t>>,
    verb: Verb,
}

impl<'t> Statement<'t> {
    pub fn new(text: &'t str, verb: Verb) -> Result<Self> {
        Ok(Self { text, tokens: lex_own(text, Dialect::MySql)?, verb })
    }

    /// The first of `words` outside brackets, or the end.
    fn find(&self, from: usize, words: &[&str]) -> usize {
        let mut candidates = outermost(&self.tokens, from..self.tokens.len());
        candidates.find(|at| self.tokens[*at].is_any(words)).unwrap_or(self.tokens.len())
    }

    fn source(&self, span: Range<usize>) -> &'t str {
        let tokens = self.tokens.get(span).unwrap_or_default();
        tokens.first().zip(tokens.last()).map_or("", |(a, z)| &self.text[a.start..z.end()])
    }

    fn commas(&self, span: Range<usize>) -> Vec<Range<usize>> {
        let commas = outermost(&self.tokens, span.clone()).filter(|at| self.tokens[*at].is(","));
        let mut start = span.start;
        let parts = commas.chain([span.end]).map(|end| std::mem::replace(&mut start, end + 1)..end);
        parts.filter(|part| !part.is_empty()).collect()
    }

    pub fn with(&self) -> &'t str {
        self.source(0..self.find(0, &["insert", "update", "delete"]))
    }

    fn tail_start(&self) -> usize {
        self.find(0, &["where", "order", "limit"])
    }

    /// Of an update or delete: everything before its filter, the filter, its order and its limit.
    pub fn clauses(&self) -> [&'t str; 4] {
        let (order, limit) = (self.find(0, &["order", "limit"]), self.find(0, &["limit"]));
        [0..self.tail_start(), self.tail_start()..order, order..limit, limit..self.tokens.len()]
            .map(|span| self.source(span))
    }

    /// Of a delete: everything before its filter, but for its options.
    pub fn bare_head(&self) -> String {
        format!(
            "{} DELETE {}",
            self.with(),
            self.source(self.find(0, &["from"])..self.tail_start())
        )
    }

    /// Where `ON DUPLICATE KEY UPDATE` starts, or the end.
    fn upsert_start(&self) -> usize {
        let is_upsert = |at: &usize| {
            self.tokens[*at].is("on") && self.tokens.get(at + 1).is_some_and(|t| t.is("duplicate"))
        };
        outermost(&self.tokens, 0..self.tokens.len()).find(is_upsert).unwrap_or(self.tokens.len())
    }

    /// Each assigned column in lower case, with its value.
    pub fn assignments(&self) -> Vec<(String, &'t str)> {
        let span = match self.verb {
            Verb::Update => self.find(0, &["set"]) + 1..self.tail_start(),
            Verb::Insert => self.upsert_start() + 4..self.tokens.len(),
            Verb::Delete => 0..0,
        };
        let assignment = |part: Range<usize>| {
            let equals = self.find(part.start, &["="]);
            (self.tokens[equals - 1].name.to_string(), self.value(equals + 1..part.end))
        };
        self.commas(span).into_iter().map(assignment).collect()
    }

    /// `DEFAULT` is no expression outside a change.
    fn value(&self, span: Range<usize>) -> &'t str {
        Some(self.source(span)).filter(|v| !v.eq_ignore_ascii_case("default")).unwrap_or("NULL")
    }

    /// Of an insert: the columns that it lists, in lower case, and a query for its rows.
    pub fn inserted(&self) -> (Vec<String>, String) {
        let mut start = self.find(0, &["into"]) + 2;
        while self.tokens.get(start).is_some_and(|token| token.kind == Kind::Dot) {
            start += 2;
        }
        let mut columns = Vec::new();
        if let Some([open, first, ..]) = self.tokens.get(start..)
            && open.is("(")
            && !first.is_any(&["select", "with", "values", "table", "("])
        {
            let entries = self.commas(start + 1..open.partner).into_iter();
            columns = entries.map(|entry| self.tokens[entry.end - 1].name.to_string()).collect();
            start = open.partner + 1;
        }
        let span = start..self.upsert_start();
        if !self.tokens.get(start).is_some_and(|token| token.is_any(&["values", "value"])) {
            return (columns, self.source(span).to_owned());
        }
        let rows = self.commas(start + 1..span.end).into_iter().map(|row| {
            let open = self.find(row.start, &["("]);
            let close = self.tokens.get(open).map_or(open, |token| token.partner);
            match list(self.commas(open + 1..close).into_iter().map(|v| self.value(v).to_owned())) {
                values if values.is_empty() => "SELECT NULL".to_owned(),
                values => format!("SELECT {values}"),
            }
        });
        (columns, rows.collect::<Vec<_>>().join(" UNION ALL "))
    }

    /// Queries that between them read all that the statement reads, but for an upsert's own row.
    pub fn as_queries(&self, change: &Change) -> Vec<String> {
        let table = qualified(&change.table.schema, &change.table.name);
        let values = self.assignments().into_iter().map(|(_, value)| value.to_owned());
        let query = |values: String, tail: &str| {
            format!("{} SELECT {values} FROM {table} AS {} {tail}", self.with(), change.qualifier)
        };
        if self.verb != Verb::Insert {
            let tail = self.source(self.tail_start()..self.tokens.len());
            return vec![query(list(values.chain(["1".to_owned()])), tail)];
        }
        let has_query = |value: &String| {
            lex_own(value, Dialect::MySql)
                .is_ok_and(|t| t.iter().any(|t| t.is_any(&["select", "table"])))
        };
        let subqueries = values.filter(has_query).map(|value| query(value, "LIMIT 1"));
        subqueries.chain([self.inserted().1]).collect()
    }
}
