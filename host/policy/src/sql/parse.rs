//! From tokens to statements and queries.

use super::keywords::{MYSQL_SELECT_OPTIONS, POSTFIX, SET_OPERATORS, expects_operand, is_reserved};
use super::lexer::{Kind, Token, lex};
use super::syntax::{
    Branch, Clause, Cte, Explain, Expr, Item, Query, Script, Select, Span, Statement, TableRef,
};
use super::syntax_error;
use crate::config::Dialect;
use crate::text::prefix;
use crate::{Error, Result, Rule};

const QUERY_STARTS: &[&str] = &["select", "with", "values", "table"];
pub(super) const WRITE_STARTS: &[&str] = &["insert", "update", "delete"];

impl<'a> Script<'a> {
    /// Reads queries, `EXPLAIN`, `INSERT`, `UPDATE` and `DELETE`, and refuses any other statement.
    pub fn parse(sql: &'a str, dialect: Dialect) -> Result<Self> {
        let tokens = lex(sql, dialect)?;
        let mut parser = Parser { tokens: &tokens, dialect, tables: Vec::new(), ctes: Vec::new() };
        let mut statements = Vec::new();
        for span in parser.split(0..tokens.len(), |at| tokens[at].kind == Kind::Semicolon) {
            if !span.is_empty() {
                statements.push(parser.statement(span)?);
            }
        }
        if statements.is_empty() {
            return Err(syntax_error("the SQL is empty", "send one statement"));
        }
        let tables = parser.tables;
        Ok(Self { sql, dialect, tokens, tables, statements })
    }
}

pub(super) struct Parser<'t, 'a> {
    pub tokens: &'t [Token<'a>],
    pub dialect: Dialect,
    pub tables: Vec<TableRef>,
    /// The name tokens of the common tables in scope, innermost last.
    pub ctes: Vec<usize>,
}

impl<'t, 'a> Parser<'t, 'a> {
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
            .filter(|token| token.is_name())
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

    fn statement(&mut self, mut span: Span) -> Result<Statement> {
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
        for at in span.clone() {
            let next =
                |words: &[&str]| self.tokens.get(at + 1).is_some_and(|next| next.is_any(words));
            let mysql = self.dialect == Dialect::MySql;
            let what = match &*self.tokens[at].name {
                name if !self.tokens[at].is(name) => continue,
                "into" => "`INTO` writes the result somewhere",
                "for" if next(&["update", "share", "no", "key"]) => {
                    "`FOR UPDATE` and `FOR SHARE` lock rows"
                }
                "lock" if mysql => "`LOCK IN SHARE MODE` locks rows",
                "procedure" if mysql => "`PROCEDURE` runs code of its own",
                "value" if mysql && next(&["for"]) => "`NEXT VALUE FOR` advances a sequence",
                _ => continue,
            };
            return Err(Rule::ReadOnly.refuse(what, "leave that clause out"));
        }
        Ok(())
    }

    /// Steps over `WITH …` and returns whether it is recursive, and each name, column list, body and options.
    fn cte_heads(&self, span: &mut Span) -> Result<(bool, Vec<CteHead>)> {
        self.expect(span, "with")?;
        let recursive = self.eat(span, &["recursive"]) || self.dialect == Dialect::Sqlite;
        let mut heads = Vec::new();
        loop {
            let name = self.name(span)?;
            let columns = self.brackets(span).map_or(Ok(Vec::new()), |list| self.names(list))?;
            self.expect(span, "as")?;
            self.eat(span, &["not"]);
            self.eat(span, &["materialized"]);
            let body = self.brackets(span).ok_or_else(|| self.unexpected(span.start))?;
            let options = span.start;
            while self.starts_with(span, &["search", "cycle"]) {
                let last_keyword = if self.is(span.start, "search") { "set" } else { "using" };
                self.take_until(span, |at| self.is(at, last_keyword));
                self.expect(span, last_keyword)?;
                self.name(span)?;
            }
            heads.push(CteHead { name, columns, body, options: options..span.start });
            if !self.eat(span, &[","]) {
                return Ok((recursive, heads));
            }
        }
    }

    /// Leaves the names in scope; the caller takes them out again.
    pub fn with(&mut self, span: &mut Span) -> Result<Vec<Cte>> {
        if !self.starts_with(span, &["with"]) {
            return Ok(Vec::new());
        }
        let (recursive, heads) = self.cte_heads(span)?;
        if recursive {
            self.ctes.extend(heads.iter().map(|head| head.name));
        }
        let mut ctes = Vec::new();
        for CteHead { name, columns, body, options } in heads {
            ctes.push(Cte {
                name,
                columns,
                query: self.query(body)?,
                options: self.expr(options)?,
            });
            if !recursive {
                self.ctes.push(name);
            }
        }
        Ok(ctes)
    }

    pub fn query(&mut self, mut span: Span) -> Result<Query> {
        let outer_ctes = self.ctes.len();
        let ctes = self.with(&mut span)?;
        let ends_body =
            |at| matches!(self.clause_at(at), Some((Clause::OrderBy | Clause::Limit, _)));
        let mut body = self.take_until(&mut span, ends_body);
        let mut query =
            Query { ctes, branches: Vec::new(), compares_rows: false, clauses: Vec::new() };
        loop {
            let branch = self.take_until(&mut body, |at| self.tokens[at].is_any(SET_OPERATORS));
            query.branches.push(self.branch(branch)?);
            let is_union = self.starts_with(&body, &["union"]);
            if !self.eat(&mut body, SET_OPERATORS) {
                break;
            }
            query.compares_rows |= !(self.eat(&mut body, &["all"]) && is_union);
            self.eat(&mut body, &["distinct"]);
        }
        query.clauses = self.clauses(span)?;
        self.ctes.truncate(outer_ctes);
        Ok(query)
    }

    fn branch(&mut self, mut span: Span) -> Result<Branch> {
        let keyword = span.start;
        let branch = if self.eat(&mut span, &["select"]) {
            return self.select(span).map(Branch::Select);
        } else if self.eat(&mut span, &["values", "value"]) {
            return self.expr(span).map(Branch::Values);
        } else if self.eat(&mut span, &["table"]) {
            Branch::Table { table: self.table(&mut span, false)?, keyword }
        } else if let Some(inner) = self.brackets(&mut span) {
            Branch::Nested(Box::new(self.query(inner)?))
        } else {
            let write =
                self.first(&span).filter(|token| token.is_any(WRITE_STARTS) || token.is("merge"));
            return Err(write.map_or_else(|| self.unexpected(keyword), not_a_read));
        };
        if span.is_empty() { Ok(branch) } else { Err(self.unexpected(span.start)) }
    }

    /// The clause that starts at a token, and the number of its keywords.
    pub fn clause_at(&self, at: usize) -> Option<(Clause, usize)> {
        let token = &self.tokens[at];
        Some(match &*token.name {
            name if !token.is(name) => return None,
            "where" => (Clause::Where, 1),
            "group" if self.is(at + 1, "by") => (Clause::GroupBy, 2),
            "having" => (Clause::Having, 1),
            "window" if self.is(at + 2, "as") => (Clause::Window, 1),
            "order" if self.is(at + 1, "by") => (Clause::OrderBy, 2),
            "limit" => (Clause::Limit, 1),
            "fetch" if self.dialect != Dialect::Sqlite => (Clause::Limit, 1),
            "offset" if self.dialect == Dialect::Postgres => (Clause::Limit, 1),
            _ => return None,
        })
    }

    fn clauses(&mut self, mut span: Span) -> Result<Vec<(Clause, Expr)>> {
        let mut clauses = Vec::new();
        while !span.is_empty() {
            let (clause, keywords) =
                self.clause_at(span.start).ok_or_else(|| self.unexpected(span.start))?;
            span.start += keywords;
            let body = self.take_until(&mut span, |at| self.clause_at(at).is_some());
            for entry in self.commas(body) {
                clauses.push((clause, self.expr(entry)?));
            }
        }
        Ok(clauses)
    }

    pub fn starts_from(&self, at: usize) -> bool {
        let before = |back: usize, word| at >= back && self.is(at - back, word);
        self.is(at, "from") && !(before(1, "distinct") && (before(2, "is") || before(2, "not")))
    }

    pub fn select(&mut self, mut span: Span) -> Result<Select> {
        let mut select =
            Select { distinct: false, items: Vec::new(), from: Vec::new(), clauses: Vec::new() };
        let mysql = self.dialect == Dialect::MySql;
        loop {
            if self.eat(&mut span, &["distinct"])
                || (mysql && self.eat(&mut span, &["distinctrow"]))
            {
                select.distinct = true;
            } else if !(self.eat(&mut span, &["all"])
                || (mysql && self.eat(&mut span, MYSQL_SELECT_OPTIONS)))
            {
                break;
            }
        }
        if select.distinct && self.eat(&mut span, &["on"]) {
            select.distinct = false;
            for key in self.brackets(&mut span).map(|keys| self.commas(keys)).unwrap_or_default() {
                select.clauses.push((Clause::DistinctOn, self.expr(key)?));
            }
        }
        let items =
            self.take_until(&mut span, |at| self.starts_from(at) || self.clause_at(at).is_some());
        for item in self.commas(items) {
            select.items.push(self.item(item)?);
        }
        if self.eat(&mut span, &["from"]) {
            let from = self.take_until(&mut span, |at| self.clause_at(at).is_some());
            select.from = self.from(from)?;
        }
        select.clauses.extend(self.clauses(span)?);
        Ok(select)
    }

    pub fn item(&mut self, mut span: Span) -> Result<Item> {
        let tokens = &self.tokens[span.clone()];
        let (alias, length) = match tokens {
            [] => return Err(self.unexpected(span.start)),
            [_, .., keyword, _] if keyword.is("as") => (Some(span.end - 1), 2),
            [.., before, last] if self.is_bare_alias(tokens, before, last) => {
                (Some(span.end - 1), 1)
            }
            _ => (None, 0),
        };
        span.end -= length;
        Ok(Item { expr: self.expr(span)?, alias })
    }

    fn is_bare_alias(&self, item: &[Token], before: &Token, last: &Token) -> bool {
        let is_text_alias = last.kind == Kind::Text
            && self.dialect != Dialect::Postgres
            && before.kind == Kind::Close;
        let after_operator =
            before.kind == Kind::Close && item.iter().any(|token| token.is("operator"));
        let is_unit = item.len() > 2 && item[item.len() - 3].is("interval");
        (last.is_name() || is_text_alias)
            && !(is_reserved(last)
                || last.is_any(POSTFIX)
                || expects_operand(before)
                || after_operator
                || is_unit)
    }

    pub fn is_subquery(&self, open: usize) -> bool {
        let Some([bracket, first, ..]) = self.tokens.get(open..) else { return false };
        if !bracket.is("(") || !first.is("(") {
            return bracket.is("(") && first.is_any(QUERY_STARTS);
        }
        let after = first.partner + 1;
        let goes_on = after == bracket.partner || self.tokens[after].is_any(SET_OPERATORS);
        (goes_on || self.clause_at(after).is_some()) && self.is_subquery(open + 1)
    }

    pub fn expr(&mut self, span: Span) -> Result<Expr> {
        let mut subqueries = Vec::new();
        let mut at = span.start;
        while at < span.end {
            let token = &self.tokens[at];
            if self.is_subquery(at) {
                subqueries.push((at, self.query(at + 1..token.partner)?));
                at = token.partner;
            } else if token.is_any(&["select", "table"]) {
                return Err(self.unexpected(at));
            } else if self.dialect == Dialect::Sqlite && token.is("in") && !self.is(at + 1, "(") {
                return Err(syntax_error(
                    "`IN` is followed by a bare table",
                    "write `IN (SELECT … FROM table)`",
                ));
            }
            at += 1;
        }
        Ok(Expr { span, subqueries })
    }
}

struct CteHead {
    name: usize,
    columns: Vec<usize>,
    body: Span,
    options: Span,
}

fn not_a_read(token: &Token) -> Error {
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
