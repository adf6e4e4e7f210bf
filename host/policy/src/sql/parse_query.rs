//! Queries: common tables, branches, select lists and clauses.

use super::keywords::{POSTFIX, SET_OPERATORS, TIME_UNITS, expects_operand, is_reserved};
use super::lexer::{Kind, Token};
use super::parse::{Parser, QUERY_STARTS, WRITE_STARTS};
use super::parse_statement::not_a_read;
use super::syntax::{Branch, Clause, Cte, Expr, Item, Query, Reader, Select, Span};
use crate::Result;

pub(super) struct CteHead {
    name: usize,
    columns: Vec<usize>,
    materialized: Option<bool>,
    body: Span,
    options: Span,
}

impl Parser<'_, '_> {
    /// Steps over `WITH …` and returns whether it is recursive, and each name, column list, body and options.
    pub fn cte_heads(&self, span: &mut Span) -> Result<(bool, Vec<CteHead>)> {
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
