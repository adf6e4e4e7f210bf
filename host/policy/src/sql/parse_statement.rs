//! Tells the kinds of statement apart, and refuses those that are neither a read nor a plain change.

use super::lexer::{Author, Kind, Token, lex_by};
use super::parse::{Parser, QUERY_STARTS, WRITE_STARTS};
use super::syntax::{Explain, Script, Span, Statement};
use super::syntax_error;
use crate::config::Dialect;
use crate::text::prefix;
use crate::{Error, Result, Rule};

impl<'a> Script<'a> {
    /// Reads queries, `EXPLAIN`, catalog commands, `INSERT`, `UPDATE` and `DELETE`, and refuses any other statement.
    pub fn parse(sql: &'a str, dialect: Dialect) -> Result<Self> {
        Self::parse_by(Author::Agent, sql, dialect)
    }

    /// For the text of a permit or of a view.
    pub fn parse_own(sql: &'a str, dialect: Dialect) -> Result<Self> {
        Self::parse_by(Author::Host, sql, dialect)
    }

    /// For tokens that make up no statement of ours.
    pub(super) fn of_tokens(sql: &'a str, dialect: Dialect, tokens: Vec<Token<'a>>) -> Self {
        let (tables, statements, respellings, unnamed, readers, common_tables, called_tables) =
            Default::default();
        Self {
            sql,
            dialect,
            tokens,
            tables,
            statements,
            respellings,
            unnamed,
            readers,
            common_tables,
            called_tables,
        }
    }

    fn parse_by(author: Author, sql: &'a str, dialect: Dialect) -> Result<Self> {
        let mut tokens = lex_by(author, sql, dialect)?;
        let mut parser = Parser::new(&tokens, dialect);
        let mut statements = Vec::new();
        for span in parser.split(0..tokens.len(), |at| tokens[at].kind == Kind::Semicolon) {
            if !span.is_empty() {
                statements.push(parser.statement(span)?);
            }
        }
        if statements.is_empty() {
            return Err(syntax_error("the SQL is empty", "send one statement"));
        }
        let Parser {
            tables,
            respellings,
            mut unnamed,
            readers,
            declared,
            common_tables,
            called_tables,
            ..
        } = parser;
        unnamed.sort_unstable_by_key(|span| span.start);
        for at in declared {
            tokens[at].is_declared = true;
        }
        Ok(Self {
            sql,
            dialect,
            tokens,
            tables,
            statements,
            respellings,
            unnamed,
            readers,
            common_tables,
            called_tables,
        })
    }
}

impl Parser<'_, '_> {
    fn statement(&mut self, mut span: Span) -> Result<Statement> {
        if self.starts_with(&span, self.dialect.rules().catalogs.commands) {
            return self.show(span);
        }
        let explain = self.explain(&mut span);
        let mut body = span.clone();
        if self.starts_with(&body, &["with"]) {
            self.cte_heads(&mut body)?;
        }
        if self.starts_with(&body, WRITE_STARTS) && explain.is_none() {
            return self.write(span).map(|write| Statement::Write(Box::new(write)));
        }
        if !self.starts_with(&body, &["select", "values", "table", "("]) {
            return Err(self.first(&body).map_or_else(|| self.unexpected(body.start), not_a_read));
        }
        self.refuse_side_effects(&span)?;
        Ok(Statement::Read { query: self.query(span.clone())?, span, explain })
    }

    fn show(&mut self, mut span: Span) -> Result<Statement> {
        let head = self.take_until(&mut span, |at| self.tokens[at].is_any(&["like", "where"]));
        let is_pattern =
            self.first(&(span.start + 1..span.end)).is_some_and(|it| it.kind == Kind::Text)
                && span.len() == 2;
        let like = (is_pattern && self.eat(&mut span, &["like"])).then_some(span.start);
        let filter =
            self.eat(&mut span, &["where"]).then(|| self.expr(span.clone())).transpose()?;
        if like.is_none() && filter.is_none() && !span.is_empty() {
            return Err(self.unexpected(span.start));
        }
        Ok(Statement::Show { head, like, filter: filter.map(|it| it.span) })
    }

    /// Options are dropped: the host asks for the plan in its own way.
    fn explain(&self, span: &mut Span) -> Option<Explain> {
        self.eat(span, &["explain"]).then(|| {
            let is_query = |at: usize| self.tokens[at].is_any(QUERY_STARTS) || self.is_subquery(at);
            let options =
                self.take_until(span, |at| is_query(at) || self.tokens[at].is_any(WRITE_STARTS));
            let measures = |at: usize| {
                self.tokens[at].is_any(&["analyze", "analyse"])
                    && !self.is(at + 1, "false")
                    && !self.is(at + 1, "off")
            };
            if options.into_iter().any(measures) { Explain::Measured } else { Explain::Plan }
        })
    }

    /// Clauses that make a query write or lock.
    pub fn refuse_side_effects(&self, span: &Span) -> Result<()> {
        const LOCKS: &str = "`FOR UPDATE` and `FOR SHARE` lock rows";
        const EVERYWHERE: &[(&[&str], &str)] = &[
            (&["into"], "`INTO` writes the result somewhere"),
            (&["for", "update"], LOCKS),
            (&["for", "share"], LOCKS),
            (&["for", "key", "share"], LOCKS),
            (&["for", "no", "key"], LOCKS),
        ];
        // In `substring(s FROM 1 FOR share)` the word is a column.
        let is_length = |at: usize| {
            let open = (1..at).rev().find(|open| self.tokens[*open].partner > at);
            open.is_some_and(|open| self.tokens[open - 1].is_any(&["substring", "overlay"]))
        };
        for at in span.clone().filter(|at| self.tokens[*at].kind == Kind::Word) {
            for (words, reason) in EVERYWHERE.iter().chain(self.grammar().side_effects) {
                let is_there = words.iter().zip(at..).all(|(word, at)| self.is(at, word));
                if is_there && !(self.is(at, "for") && is_length(at)) {
                    return Err(Rule::ReadOnly.refuse(*reason, "leave that clause out"));
                }
            }
        }
        Ok(())
    }
}

pub(super) fn not_a_read(token: &Token) -> Error {
    let help = match &*token.name {
        "show" | "describe" | "desc" | "pragma" => {
            "`db_tables` lists tables and `db_describe` shows one"
        }
        "begin" | "start" | "commit" | "rollback" | "end" => {
            "leave it out: each call is a transaction of its own"
        }
        "merge" | "replace" => {
            "give `db_propose` an INSERT with ON CONFLICT or ON DUPLICATE KEY, or an UPDATE"
        }
        "insert" | "update" | "delete" => {
            "give it to `db_propose` as a statement of its own, outside WITH and EXPLAIN"
        }
        _ => {
            "send one SELECT; to change rows, give plain INSERT, UPDATE or DELETE statements to `db_propose`"
        }
    };
    Rule::ReadOnly
        .refuse(format!("`{}` is not allowed here", prefix(token.text, 64).to_uppercase()), help)
}
