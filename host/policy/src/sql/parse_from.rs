//! The `FROM` clause.

use std::collections::BTreeMap;

use super::keywords::{JOIN_WORDS, TABLE_HINTS, TIME_UNITS, is_reserved};
use super::lexer::{Kind, fold};
use super::parse::Parser;
use super::syntax::{Alias, Branch, Clause, Factor, Joined, Query, Reader, Select, Span, TableRef};
use crate::Result;

impl Parser<'_, '_> {
    pub fn from(&mut self, span: Span) -> Result<Vec<Joined>> {
        self.nested(|parser| parser.joins(span))
    }

    fn joins(&mut self, mut span: Span) -> Result<Vec<Joined>> {
        let mut entries = Vec::new();
        let mut words = None::<Span>;
        loop {
            let tokens = &self.tokens[words.clone().unwrap_or_default()];
            let has = |word| tokens.iter().any(|token| token.is(word));
            let factor = self.factor(&mut span)?;
            let mut entry = Joined {
                factor,
                after_comma: words.is_none(),
                natural: has("natural"),
                is_left: has("left"),
                is_right: has("right"),
                is_full: has("full"),
                using: Vec::new(),
                names_using: false,
                conditions: Vec::new(),
            };
            // Nested joins without brackets end in several conditions.
            while self.starts_with(&span, &["on", "using"]) {
                if self.eat(&mut span, &["using"]) {
                    let list =
                        self.brackets(&mut span).ok_or_else(|| self.unexpected(span.start))?;
                    entry.using.extend(self.names(list)?);
                    if self.eat(&mut span, &["as"]) {
                        self.name(&mut span)?;
                        entry.names_using = true;
                    }
                } else {
                    span.start += 1;
                    let condition = self.take_until(&mut span, |at| self.ends_factor(at));
                    entry.conditions.push(self.expr(condition)?);
                }
            }
            entries.push(entry);
            if span.is_empty() {
                return Ok(entries);
            }
            let (start, after_comma) = (span.start, self.eat(&mut span, &[","]));
            while !after_comma && !self.eat(&mut span, &["join", "straight_join"]) {
                if !self.eat(&mut span, JOIN_WORDS) {
                    return Err(self.unexpected(span.start));
                }
            }
            words = (!after_comma).then_some(start..span.start);
        }
    }

    fn ends_factor(&self, at: usize) -> bool {
        let joins = self.tokens[at..].iter().take(4).take_while(|token| token.is_any(JOIN_WORDS));
        self.tokens[at].is_any(&[",", "on", "using"]) || { joins }
            .any(|token| token.is_any(&["join", "straight_join"]))
    }

    fn factor(&mut self, span: &mut Span) -> Result<Factor> {
        let lateral = self.grammar().lateral && self.eat(span, &["lateral"]);
        let start = span.start;
        if let Some(inner) = self.brackets(span) {
            return Ok(match self.is_subquery(start) {
                true => Factor::Derived {
                    query: Box::new(self.query(inner)?),
                    alias: self.alias(span)?,
                    lateral,
                },
                false => self.group(inner, span)?,
            });
        }
        let mut call = span.clone();
        let inheritance = self.grammar().inheritance;
        if inheritance && self.is(start, "rows") && self.is(start + 1, "from") {
            call.start += 2;
        } else {
            self.qualified_name(&mut call)?;
        }
        if self.brackets(&mut call).is_some() && !(inheritance && self.is(start, "only")) {
            self.note_called_table(start..call.start)?;
            *span = call;
            let call = self.expr(start..span.start)?;
            if self.eat(span, &["with"]) {
                self.expect(span, "ordinality")?;
            }
            return Ok(Factor::Function { call, alias: self.alias(span)? });
        }
        let table = self.table(span, false)?;
        let hints = span.start;
        self.hints(span);
        self.tables[table].hints = hints..span.start;
        self.tables[table].span.end = span.start;
        Ok(Factor::Table(table, self.expr(hints..span.start)?))
    }

    /// The guards know a function by its name, and take a string for none.
    fn note_called_table(&mut self, call: Span) -> Result<()> {
        let name = self.find(&call, |at| self.is(at, "(")) - 1;
        self.called_tables.push(name);
        if self.tokens[name].kind == Kind::Text { Err(self.unexpected(name)) } else { Ok(()) }
    }

    fn group(&mut self, inner: Span, rest: &mut Span) -> Result<Factor> {
        let brackets = inner.start - 1..inner.end + 1;
        let (inner, alias) = (self.from(inner)?, self.alias(rest)?);
        // SQLite loses the alias of a subquery in brackets, so a cover replaces them too.
        if let ([table], [_], None) = (&tables_of(&inner)[..], &inner[..], alias.name)
            && self.tables[*table].span == (brackets.start + 1..brackets.end - 1)
        {
            self.tables[*table].span = brackets;
        }
        if alias.name.is_some() {
            for table in tables_of(&inner) {
                self.tables[table].in_named_join = true;
            }
        }
        Ok(Factor::Group { inner, alias })
    }

    /// Notes what a select does with its tables. `from` is where its `FROM` starts.
    pub fn note_reader(&mut self, select: &Select, from: usize) {
        let tables = tables_of(&select.from);
        // No expression ends in `*`, so what stands before it can only be an option of the select.
        let is_star = |span: &&Span| self.is(span.end - 1, "*") && !self.is(span.end - 2, ".");
        let stars = select.items.iter().map(|item| &item.expr.span).filter(is_star);
        let joins = |words: &[&str]| {
            self.tokens[from..select.span.end].iter().any(|token| token.is_any(words))
        };
        let late = select.clauses.iter().filter(|(clause, _)| *clause == Clause::Having);
        let mut entries = select.items.iter().map(|item| &item.expr).chain(late.map(|it| &it.1));
        let filter = select.clauses.iter().find(|(clause, _)| *clause == Clause::Where);
        let grouping = select.clauses.iter().find(|(clause, _)| *clause == Clause::GroupBy);
        self.readers.push(Reader {
            stars: stars.map(|span| span.end - 1).collect(),
            has_natural_join: joins(&["natural"]),
            has_full_join: joins(&["full"]),
            rolls_up_for_subquery: joins(&["rollup"])
                && entries.any(|it| !it.subqueries.is_empty()),
            filter: filter.map(|(_, condition)| condition.span.clone()),

            before_grouping: grouping.map(|(_, key)| from..key.span.start),
            order_at: None,
        });
        let mut by_name = BTreeMap::<_, Vec<usize>>::new();
        for at in tables {
            let table = &mut self.tables[at];
            table.reader = Some(self.readers.len() - 1);
            if table.alias.name.is_none() {
                by_name.entry(self.tokens[table.name].unquoted()).or_default().push(at);
            }
        }
        for namesakes in by_name.into_values() {
            let schema = |at: usize| self.tables[at].schema.map(|at| &self.tokens[at].name);
            let differ = namesakes.iter().any(|at| schema(*at) != schema(namesakes[0]));
            for at in namesakes {
                self.tables[at].has_namesake = differ;
            }
        }
    }

    /// Notes a query that neither orders nor regroups the rows of its one table.
    pub fn note_order(&mut self, query: &Query) {
        let [Branch::Select(select)] = &query.branches[..] else { return };
        let [Joined { factor: Factor::Table(table, _), .. }] = &select.from[..] else { return };
        let mut clauses = select.clauses.iter().chain(&query.clauses);
        let reorders =
            clauses.any(|(clause, _)| matches!(clause, Clause::GroupBy | Clause::OrderBy));
        if let Some(reader) = self.tables[*table].reader
            && !(reorders || select.distinct)
        {
            self.readers[reader].order_at = Some(select.span.end);
        }
    }

    /// `x IN t`, which is read as `x IN (SELECT * FROM t)`.
    pub fn table_after_in(&mut self, span: &mut Span) -> Result<()> {
        let mut name = span.start..span.start;
        self.qualified_name(span)?;
        name.end = span.start;
        let start = name.start;
        match self.brackets(span) {
            Some(arguments) => {
                self.note_called_table(name)?;
                self.expr(arguments)?;
            }
            None => drop(self.table(&mut name, false)?),
        }
        self.respellings.push((start..start, "(SELECT * FROM".into()));
        self.respellings.push((span.start..span.start, ")".into()));
        Ok(())
    }

    /// Steps over hints in their exact forms, so that no table can hide among them.
    pub fn hints(&self, span: &mut Span) {
        loop {
            let (at, mut rest) = (span.start, span.clone());
            let words = match self
                .first(span)
                .filter(|token| token.is_any(TABLE_HINTS))
                .map(|token| &*token.name)
            {
                Some("indexed") if self.is(at + 1, "by") => 3,
                Some("not") if self.is(at + 1, "indexed") => 2,
                Some("use" | "force" | "ignore" | "tablesample") if self.is(at + 2, "(") => 2,
                Some("use" | "force" | "ignore") if self.is(at + 2, "for") => {
                    if self.is(at + 3, "join") { 4 } else { 5 }
                }
                _ => return,
            };
            rest.start = (at + words).min(rest.end);
            self.brackets(&mut rest);
            if self.eat(&mut rest, &["repeatable"]) {
                self.brackets(&mut rest);
            }
            *span = rest;
        }
    }

    /// Returns the schema and the name. A database before the schema is the engine's to check.
    pub fn qualified_name(&self, span: &mut Span) -> Result<(Option<usize>, usize)> {
        let mut parts = (None, self.name(span)?);
        while self.eat(span, &["."]) {
            parts = (Some(parts.1), self.name(span)?);
        }
        Ok(parts)
    }

    /// Reads a table with its alias, and returns its index in `tables`.
    pub fn table(&mut self, span: &mut Span, is_target: bool) -> Result<usize> {
        let (start, inheritance) = (span.start, self.grammar().inheritance);
        let only = inheritance && self.eat(span, &["only"]);
        let mut inner = if only { self.brackets(span) } else { None };
        let named = inner.as_mut().unwrap_or(span);
        let first = named.start;
        let (schema, name) = self.qualified_name(named)?;
        if let Some(rest) = inner.filter(|rest| !rest.is_empty()) {
            return Err(self.unexpected(rest.start));
        }
        if inheritance {
            self.eat(span, &["*"]);
        }
        let before_partitions = span.start;
        if self.is(span.start + 1, "(") && self.eat(span, &["partition"]) {
            self.brackets(span);
        }
        if self.is(span.start + 1, "system_time") && self.eat(span, &["for"]) {
            self.period(span);
        }
        let partitions = before_partitions..span.start;
        let (cte, similar_cte) =
            if schema.is_none() && !is_target { self.common_table(name) } else { (None, None) };
        let alias = if is_target { self.alias_name(span) } else { self.alias(span)? };
        self.declared.extend(first..=name);
        self.tables.push(TableRef {
            span: start..span.start,
            path: first..name + 1,
            only,
            schema,
            name,
            alias,
            partitions,
            hints: span.start..span.start,
            cte,
            is_target,
            similar_cte,
            reader: None,
            in_named_join: false,
            has_namesake: false,
        });
        Ok(self.tables.len() - 1)
    }

    /// Steps over `SYSTEM_TIME …`, as far as it is made of keywords, literals and the clock.
    fn period(&self, span: &mut Span) {
        const WORDS: &[&str] = &[
            "system_time",
            "all",
            "timestamp",
            "transaction",
            "between",
            "and",
            "from",
            "to",
            "current_timestamp",
            "interval",
            "+",
            "-",
        ];
        let is_of =
            |at: usize| self.tokens.get(at).is_some_and(|it| it.text.eq_ignore_ascii_case("of"));
        let is_now = |at: usize| self.is(at, "now") && self.is(at + 1, "(") && self.is(at + 2, ")");
        while self.first(span).is_some_and(|token| {
            token.is_any(WORDS)
                || token.kind == Kind::Number
                || token.text.starts_with('\'')
                || is_of(span.start)
                || (token.is("as") && is_of(span.start + 1))
                || (token.is_any(TIME_UNITS) && self.is(span.start - 2, "interval"))
                || is_now(span.start)
        }) {
            span.start += if is_now(span.start) { 3 } else { 1 };
        }
    }

    /// The common table that a name stands for, or else one that it might, if case does not matter.
    fn common_table(&self, name: usize) -> (Option<usize>, Option<usize>) {
        let spelling = |at: usize| self.tokens[at].unquoted();
        let folded = |at: usize| match self.tokens[at].kind {
            Kind::Text => fold(&spelling(at), self.dialect).into_owned().into(),
            _ => self.tokens[at].name.clone(),
        };
        let wanted = folded(name);
        let mut namesakes = self.ctes.iter().rev().copied().filter(|cte| folded(*cte) == wanted);
        let nearest = namesakes.clone().next();
        if !self.dialect.rules().names.server_folds_tables {
            return (nearest, None);
        }
        let exact = namesakes.find(|cte| spelling(*cte) == spelling(name));
        (exact, nearest.filter(|_| exact != nearest))
    }

    fn alias_name(&mut self, span: &mut Span) -> Alias {
        const AFTER_TARGET: &[&str] = &["set", "values", "value", "returning", "overriding"];
        let explicit = self.eat(span, &["as"]);
        let mut after_hints = span.clone();
        self.hints(&mut after_hints);
        let is_alias = self.first(span).is_some_and(|token| {
            let is_hint = after_hints != *span || token.is("with");
            let is_keyword = is_reserved(token) || is_hint || self.ends_factor(span.start);
            let starts_clause = token.is_any(AFTER_TARGET) && self.tables_await_clause(span.start);
            self.can_name(token) && (explicit || !(is_keyword || starts_clause))
        });
        self.declared.extend(is_alias.then_some(span.start));
        span.start += usize::from(is_alias);
        Alias { name: is_alias.then(|| span.start - 1), columns: Vec::new() }
    }

    /// `value` is a keyword only before its list, and otherwise a common alias.
    fn tables_await_clause(&self, at: usize) -> bool {
        !self.is(at, "value") || (self.grammar().mysql_writes && self.is(at + 1, "("))
    }

    fn alias(&mut self, span: &mut Span) -> Result<Alias> {
        let mut alias = self.alias_name(span);
        if let Some(list) = self.brackets(span) {
            alias.columns = self.names(list)?;
            self.declared.extend(&alias.columns);
        }
        Ok(alias)
    }
}

/// The tables of a `FROM`, without those of its subqueries.
fn tables_of(entries: &[Joined]) -> Vec<usize> {
    let tables = entries.iter().flat_map(|entry| match &entry.factor {
        Factor::Table(table, _) => vec![*table],
        Factor::Group { inner, .. } => tables_of(inner),
        Factor::Derived { .. } | Factor::Function { .. } => Vec::new(),
    });
    tables.collect()
}
