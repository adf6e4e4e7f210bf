//! From tokens to statements and queries.

use super::dialect::Grammar;
use super::keywords::{POSTFIX, SET_OPERATORS, TIME_UNITS, expects_operand, is_reserved};
use super::lexer::{Author, Kind, Token, lex_by};
use super::syntax::{
    Branch, Clause, Cte, Explain, Expr, Item, Query, Reader, Script, Select, Span, Statement,
    TableRef,
};
use super::syntax_error;
use crate::config::Dialect;
use crate::text::prefix;
use crate::{Error, Result, Rule};

/// Bounds the parser's recursion, for texts that the lexer does not limit.
const MAX_QUERY_DEPTH: usize = 200;
const QUERY_STARTS: &[&str] = &["select", "with", "values", "table"];
pub(super) const WRITE_STARTS: &[&str] = &["insert", "update", "delete"];

impl<'a> Script<'a> {
    /// Reads queries, `EXPLAIN`, `INSERT`, `UPDATE` and `DELETE`, and refuses any other statement.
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

pub(super) struct Parser<'t, 'a> {
    pub tokens: &'t [Token<'a>],
    pub dialect: Dialect,
    pub tables: Vec<TableRef>,
    /// The name tokens of the common tables in scope, innermost last.
    pub ctes: Vec<usize>,
    pub respellings: Vec<(Span, String)>,
    unnamed: Vec<Span>,
    common_tables: Vec<usize>,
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

    /// Steps over `WITH …` and returns whether it is recursive, and each name, column list, body and options.
    fn cte_heads(&self, span: &mut Span) -> Result<(bool, Vec<CteHead>)> {
        self.expect(span, "with")?;
        let recursive = self.eat(span, &["recursive"]) || self.grammar().implicit_recursion;
        let mut heads = Vec::new();
        loop {
            let name = self.name(span)?;
            let columns = self.brackets(span).map_or(Ok(Vec::new()), |list| self.names(list))?;
            self.expect(span, "as")?;
            let is_negated = self.eat(span, &["not"]);
            let materialized = self.eat(span, &["materialized"]).then_some(!is_negated);
            let body = self.brackets(span).ok_or_else(|| self.unexpected(span.start))?;
            let options = span.start;
            while self.starts_with(span, &["search", "cycle"]) {
                let last_keyword = if self.is(span.start, "search") { "set" } else { "using" };
                // MariaDB's form ends with a word of its own.
                let end = self.find(span, |at| self.tokens[at].is_any(&["restrict", last_keyword]));
                if self.is(end, "restrict") {
                    span.start = end + 1;
                    continue;
                }
                self.take_until(span, |at| self.is(at, last_keyword));
                self.expect(span, last_keyword)?;
                self.name(span)?;
            }
            heads.push(CteHead { name, columns, materialized, body, options: options..span.start });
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
        for CteHead { name, columns, materialized, body, options } in heads {
            self.common_tables.push(name);
            self.declared.push(name);
            self.declared.extend(&columns);
            ctes.push(Cte {
                name,
                columns,
                materialized,
                query: self.query(body.clone())?,
                body,
                options: self.expr(options)?,
            });
            if !recursive {
                self.ctes.push(name);
            }
        }
        Ok(ctes)
    }

    pub fn query(&mut self, span: Span) -> Result<Query> {
        self.nested(|parser| parser.query_parts(span))
    }

    fn query_parts(&mut self, mut span: Span) -> Result<Query> {
        let outer_ctes = self.ctes.len();
        let ctes = self.with(&mut span)?;
        let ends_body =
            |at| matches!(self.clause_at(at), Some((Clause::OrderBy | Clause::Limit, _)));
        let mut body = self.take_until(&mut span, ends_body);
        let mut query = Query {
            ctes,
            branches: Vec::new(),
            branch_spans: Vec::new(),
            compares_rows: false,
            clauses: Vec::new(),
        };
        loop {
            let branch = self.take_until(&mut body, |at| self.tokens[at].is_any(SET_OPERATORS));
            query.branch_spans.push(branch.clone());
            query.branches.push(self.branch(branch)?);
            let is_union = self.starts_with(&body, &["union"]);
            if !self.eat(&mut body, SET_OPERATORS) {
                break;
            }
            query.compares_rows |= !(self.eat(&mut body, &["all"]) && is_union);
            self.eat(&mut body, &["distinct"]);
        }
        query.clauses = self.clauses(span)?;
        self.note_order(&query);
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
            let table = self.table(&mut span, false)?;
            self.tables[table].reader = Some(self.readers.len());
            self.readers.push(Reader { stars: vec![keyword], ..Reader::default() });
            Branch::Table { table, keyword }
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
        // `FORCE INDEX FOR ORDER BY` starts no clause.
        if token.kind != Kind::Word || token.is_label || (at > 0 && self.is(at - 1, "for")) {
            return None;
        }
        Some(match &*token.name {
            "where" => (Clause::Where, 1),
            "group" if self.is(at + 1, "by") => (Clause::GroupBy, 2),
            "having" => (Clause::Having, 1),
            "window" if self.is(at + 2, "as") => (Clause::Window, 1),
            "order" if self.is(at + 1, "by") => (Clause::OrderBy, 2),
            word if self.grammar().limit_words.contains(&word) => (Clause::Limit, 1),
            _ => return None,
        })
    }

    fn clauses(&mut self, mut span: Span) -> Result<Vec<(Clause, Expr)>> {
        let mut clauses = Vec::new();
        while !span.is_empty() {
            let (clause, keywords) =
                self.clause_at(span.start).ok_or_else(|| self.unexpected(span.start))?;
            span.start += keywords;
            if clause == Clause::GroupBy {
                self.eat(&mut span, &["distinct"]);
            }
            let body = self.take_until(&mut span, |at| self.clause_at(at).is_some());
            for entry in self.commas(body) {
                // `GROUP BY (a, b)` means `GROUP BY a, b`.
                let mut rest = entry.clone();
                let is_list = clause == Clause::GroupBy && !self.is_subquery(entry.start);
                let keys = self.brackets(&mut rest).filter(|_| is_list && rest.is_empty());
                let keys = keys.map(|keys| self.commas(keys)).filter(|keys| keys.len() > 1);
                for key in keys.unwrap_or_else(|| vec![entry]) {
                    clauses.push((clause, self.expr(key)?));
                }
            }
        }
        Ok(clauses)
    }

    pub fn starts_from(&self, at: usize) -> bool {
        let before = |back: usize, word| at >= back && self.is(at - back, word);
        self.is(at, "from") && !(before(1, "distinct") && (before(2, "is") || before(2, "not")))
    }

    pub fn select(&mut self, mut span: Span) -> Result<Select> {
        let mut select = Select {
            span: span.clone(),
            distinct: false,
            items: Vec::new(),
            from: Vec::new(),
            clauses: Vec::new(),
        };
        let options = self.grammar().select_options;
        loop {
            if self.eat(&mut span, &["distinct"])
                || (!options.is_empty() && self.eat(&mut span, &["distinctrow", "unique"]))
            {
                select.distinct = true;
            } else if !options.is_empty() && self.eat(&mut span, &["sql_small_result"]) {
                // It would put groups into memory, where their order can follow any value.
                self.respellings.push((span.start - 1..span.start, String::new()));
            } else if !(self.eat(&mut span, &["all"]) || self.eat(&mut span, options)) {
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
        let from_start = span.start;
        if self.eat(&mut span, &["from"]) {
            let from = self.take_until(&mut span, |at| self.clause_at(at).is_some());
            select.from = self.from(from)?;
        }
        select.clauses.extend(self.clauses(span)?);
        self.note_reader(&select, from_start);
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
        match alias {
            Some(alias) => self.declared.push(alias),
            None => self.unnamed.push(span.clone()),
        }
        Ok(Item { expr: self.expr(span)?, alias })
    }

    fn is_bare_alias(&self, item: &[Token], before: &Token, last: &Token) -> bool {
        // Before a string, a word may also be its type or its character set.
        let is_plain_word = before.kind == Kind::Word
            && !before.is_any(&["date", "time", "timestamp", "n"])
            && !before.text.starts_with('_');
        let is_text_alias = last.kind == Kind::Text
            && self.grammar().string_aliases
            && (matches!(before.kind, Kind::Close | Kind::Quoted | Kind::Number)
                || is_plain_word
                || self.dialect.rules().text.strings_as_names);
        let after_operator =
            before.kind == Kind::Close && item.iter().any(|token| token.is("operator"));
        let is_unit = last.is_any(TIME_UNITS) && item.iter().any(|token| token.is("interval"));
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
            } else if self.grammar().in_table && token.is("in") && !self.is(at + 1, "(") {
                let mut rest = at + 1..span.end;
                self.table_after_in(&mut rest)?;
                at = rest.start - 1;
            }
            at += 1;
        }
        Ok(Expr { span, subqueries })
    }
}

struct CteHead {
    name: usize,
    columns: Vec<usize>,
    materialized: Option<bool>,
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
