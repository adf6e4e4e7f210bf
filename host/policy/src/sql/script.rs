//! What can be said about a script before the catalog is known.

use std::borrow::Cow;

use super::catalog::{Catalog, IMPLICIT, Names, Relation};
use super::functions::is_call;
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
    pub(super) fn type_names(&self) -> impl Iterator<Item = &Token<'a>> {
        let is_type = move |at: usize| {
            let start =
                if self.tokens[at - 1].kind == Kind::Dot { at.saturating_sub(2) } else { at };
            let ends_cast = self.tokens.get(at + 1).is_some_and(|next| next.is_any(&[")", "["]));
            let before = self.tokens[..start].last();
            before.is_some_and(|before| {
                before.is("::") || (before.is("as") && ends_cast && self.in_cast(start))
            })
        };
        let candidates =
            if self.dialect == Dialect::Postgres { 1..self.tokens.len() } else { 0..0 };
        candidates
            .filter(move |&at| self.tokens[at].is_name() && is_type(at))
            .map(|at| &self.tokens[at])
    }

    fn in_cast(&self, at: usize) -> bool {
        let open = self.tokens[..at].iter().rposition(|token| token.partner > at);
        open.is_some_and(|open| open > 0 && self.tokens[open - 1].is("cast"))
    }

    /// What to load from the catalog in order to judge the script.
    pub fn names(&self) -> Names {
        let mut names = Names::default();
        names
            .relations
            .extend(self.stored_tables().map(|table| self.object_name(table.name).into_owned()));
        names.relations.extend(self.type_names().map(|token| token.name.to_string()));
        names.add_functions(&self.tokens, self.dialect);
        names
    }

    /// The script, with each table for which `replacement` gives a query read through that query.
    pub fn replace_tables(
        &self,
        catalog: &Catalog,
        mut replacement: impl FnMut(TableUse) -> Result<Option<String>>,
    ) -> Result<String> {
        let mut splices = Splices::default();
        for table in self.stored_tables().filter(|table| !table.is_target) {
            let Some(relation) = self.find(table, catalog) else { continue };
            let Some(text) =
                replacement(TableUse { relation, hints: &self.source(table.hints.clone()) })?
            else {
                continue;
            };
            let alias = self.tokens[table.alias.name.unwrap_or(table.name)].text;
            splices.replace(table.span.clone(), Sql::same(format!("({text}) AS {alias}")));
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

    /// Whether a select list has `*` or `t.*`.
    pub fn has_star(&self) -> bool {
        self.tokens
            .windows(2)
            .any(|run| run[1].is("*") && run[0].is_any(&["select", "distinct", "all", ",", "."]))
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
