//! What can be said about a script before the catalog is known.

use std::borrow::Cow;

use super::catalog::{Catalog, IMPLICIT, Names, Relation};
use super::functions::is_call;
use super::keywords::{expects_operand, is_reserved};
use super::lexer::{Kind, Token, fold, lex};
use super::protection::ColumnPattern;
use super::splice::{Splices, Sql};
use super::syntax::{Script, Span, TableRef};
use crate::Result;
use crate::config::{Connection, Dialect};

/// One place where a statement reads a table or view.
pub struct TableUse<'a> {
    pub relation: &'a Relation,
    /// Index hints as written.
    pub hints: &'a str,
}

/// What to read in place of a table. It keeps the table's alias.
pub struct Replacement {
    /// A table's name, or a query in brackets.
    pub source: String,
    pub hints: String,
}

impl<'a> Script<'a> {
    /// The text of `span` as written, but without comments.
    pub(super) fn source(&self, span: Span) -> Cow<'a, str> {
        let tokens = self.tokens.get(span).unwrap_or_default();
        let runs = tokens.chunk_by(|_, next| !next.after_comment);
        let mut runs = runs.map(|run| &self.sql[run[0].start..run[run.len() - 1].end()]);
        let first = runs.next().unwrap_or_default();
        runs.fold(first.into(), |text, run| (text.into_owned() + " " + run).into())
    }

    /// A schema's or table's name as the catalog spells it.
    pub(super) fn object_name(&self, at: usize) -> Cow<'_, str> {
        let token = &self.tokens[at];
        if self.dialect == Dialect::MySql { token.unquoted() } else { Cow::Borrowed(&token.name) }
    }

    pub(super) fn find<'c>(&self, table: &TableRef, catalog: &'c Catalog) -> Option<&'c Relation> {
        let schema = table.schema.map(|at| self.object_name(at));
        catalog.find(schema.as_deref(), &self.object_name(table.name))
    }

    /// The tables that are no common tables, nor MySQL's `DUAL`.
    pub(super) fn stored_tables(&self) -> impl Iterator<Item = &TableRef> {
        self.tables.iter().filter(|table| table.cte.is_none() && !self.is_dual(table))
    }

    pub(super) fn is_dual(&self, table: &TableRef) -> bool {
        self.dialect == Dialect::MySql && self.tokens[table.name].is("dual")
    }

    /// Names in the place of a type. PostgreSQL has a row type for each table, hidden ones too.
    pub(super) fn type_names(&self) -> Vec<&str> {
        let tokens = &self.tokens;
        let is =
            |at: usize, texts: &[&str]| tokens.get(at).is_some_and(|token| token.is_any(texts));
        let (mut names, mut open) = (Vec::new(), Vec::new());
        for (at, token) in tokens.iter().enumerate().filter(|_| self.dialect == Dialect::Postgres) {
            match token.kind {
                Kind::Open => open.push(at),
                Kind::Close => drop(open.pop()),
                _ if at > 0 && token.is_name() && !expects_operand(token) => {
                    let start = if is(at - 1, &["."]) { at.saturating_sub(2).max(1) } else { at };
                    let owner = open.last().and_then(|open| open.checked_sub(1));
                    let in_cast =
                        is(start - 1, &["as"]) && owner.is_some_and(|at| is(at, &["cast"]));
                    // `AS t(a some_type)` declares the columns of a function's result.
                    let in_list = owner.is_some_and(|at| {
                        tokens[at].is_label || is(at, &["as"]) || is(at.wrapping_sub(1), &[")"])
                    });
                    let is_declared = in_list
                        && tokens[start - 1].is_name()
                        && is(start.wrapping_sub(2), &["(", ","])
                        && owner.is_some_and(|at| {
                            !is_reserved(&tokens[at + 2]) && !is_reserved(&tokens[at])
                                || is(at, &["as"]) && is(at.wrapping_sub(1), &[")"])
                        });
                    let is_literal = tokens.get(at + 1).is_some_and(|next| next.kind == Kind::Text);
                    if is(start - 1, &["::"]) || in_cast || is_declared || is_literal {
                        names.extend([&*token.name, token.name.trim_start_matches('_')]);
                    }
                }
                _ => {}
            }
        }
        names
    }

    /// What to load from the catalog in order to judge the script.
    pub fn names(&self) -> Names {
        let mut names = Names::default();
        names
            .relations
            .extend(self.stored_tables().map(|table| self.object_name(table.name).into_owned()));
        names.relations.extend(self.type_names().into_iter().map(str::to_owned));
        names.add_functions(&self.tokens, self.dialect);
        names
    }

    /// The script, with the tables that it reads replaced.
    pub fn replace_tables(
        &self,
        catalog: &Catalog,
        mut replacement: impl FnMut(TableUse) -> Result<Option<Replacement>>,
    ) -> Result<String> {
        let mut splices = Splices::default();
        for table in self.stored_tables().filter(|table| !table.is_target) {
            let Some(relation) = self.find(table, catalog) else { continue };
            let Some(Replacement { source, hints }) =
                replacement(TableUse { relation, hints: &self.source(table.hints.clone()) })?
            else {
                continue;
            };
            let alias = self.tokens[table.alias.name.unwrap_or(table.name)].text;
            splices.replace(table.span.clone(), Sql::same(format!("{source} AS {alias} {hints}")));
        }
        if splices.len() > 0 {
            self.drop_schemas_from_columns(&mut splices);
        }
        Ok(splices.render(self, 0..self.tokens.len()).text)
    }

    /// A subquery's alias has no schema, so `shop.orders.id` must become `orders.id`.
    pub(super) fn drop_schemas_from_columns(&self, splices: &mut Splices) {
        for (at, run) in self.tokens.windows(4).enumerate() {
            if run[0].is_name()
                && run[1].kind == Kind::Dot
                && run[3].kind == Kind::Dot
                && !splices.covers(at)
            {
                splices.replace(at..at + 2, Sql::default());
            }
        }
    }

    pub fn tokens(&self) -> &[Token<'a>] {
        &self.tokens
    }
}

impl Names {
    fn add_functions(&mut self, tokens: &[Token], dialect: Dialect) {
        for (at, token) in tokens.iter().enumerate().filter(|(_, token)| token.is_name()) {
            // PostgreSQL reads `t.f` as `f(t)` when `t` has no such column.
            let is_attribute =
                dialect == Dialect::Postgres && at > 0 && tokens[at - 1].kind == Kind::Dot;
            match (is_call(tokens, at), dialect) {
                (true, Dialect::Sqlite) => self.relations.insert(token.name.to_string()),
                (call, _) => {
                    (call || is_attribute) && self.functions.insert(token.name.to_string())
                }
            };
        }
        if dialect == Dialect::Postgres {
            self.functions.insert(IMPLICIT.to_owned());
        }
    }
}

/// What to load along with a view.
pub fn names_in_view(definition: &str, dialect: Dialect) -> Names {
    Script::parse(definition, dialect).map(|script| script.names()).unwrap_or_default()
}

/// For the audit log: `sql` with its literals hashed, if it mentions a `lookup` column.
pub fn redact_lookups(
    sql: &str,
    connection: &Connection,
    hash: impl Fn(&str) -> String,
) -> Option<String> {
    let dialect = connection.database.as_ref().filter(|_| !connection.lookup.is_empty())?.dialect;
    let is_lookup = |name: &str| {
        connection.lookup.iter().any(|entry| ColumnPattern::new(entry).names_column(name))
    };
    let Ok(tokens) = lex(sql, dialect) else {
        let mut words = sql.split(|c: char| !c.is_alphanumeric() && c != '_');
        return words.any(|word| is_lookup(&fold(word, dialect))).then(|| hash(sql));
    };
    let mentioned = tokens.iter().any(|token| token.is_name() && is_lookup(&token.name));
    mentioned.then(|| {
        let shown = tokens.iter().map(|token| match token.kind {
            Kind::Text | Kind::Number => format!("'{}'", hash(&token.unquoted())),
            _ => token.text.to_owned(),
        });
        shown.collect::<Vec<_>>().join(" ")
    })
}
