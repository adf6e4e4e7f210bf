//! What can be said about a script without following its names.

use std::borrow::Cow;

use super::catalog::{Catalog, IMPLICIT, Names, Relation, type_key};
use super::functions::may_call;

use super::lexer::{Kind, Token, fold};
use super::syntax::{Script, Span, TableRef};
use crate::config::Dialect;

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
        if self.dialect.rules().names.server_folds_tables {
            self.tokens[at].unquoted()
        } else {
            self.column_name(at)
        }
    }

    /// A name as it is compared, also where a string stands for one.
    pub(super) fn column_name(&self, at: usize) -> Cow<'_, str> {
        let token = &self.tokens[at];
        match token.kind {
            Kind::Text => fold(&token.unquoted(), self.dialect).into_owned().into(),
            _ => Cow::Borrowed(&token.name),
        }
    }

    pub(super) fn is(&self, at: usize, words: &[&str]) -> bool {
        self.tokens.get(at).is_some_and(|token| token.is_any(words))
    }

    pub(super) fn find<'c>(&self, table: &TableRef, catalog: &'c Catalog) -> Option<&'c Relation> {
        let schema = table.schema.map(|at| self.object_name(at));
        catalog.find(schema.as_deref(), &self.object_name(table.name))
    }

    /// The tables that are no common tables, nor MySQL's `DUAL`.
    pub(super) fn stored_tables(&self) -> impl Iterator<Item = &TableRef> {
        self.tables.iter().filter(|table| self.is_stored(table))
    }

    pub(super) fn is_stored(&self, table: &TableRef) -> bool {
        table.cte.is_none() && !self.is_dual(table)
    }

    pub(super) fn is_dual(&self, table: &TableRef) -> bool {
        self.dialect.rules().grammar.dual && self.tokens[table.name].is("dual")
    }

    /// What to load from the catalog in order to judge the script.
    pub fn names(&self) -> Names {
        let calls = &self.dialect.rules().calls;
        let mut names = Names::default();
        names.relations.extend(self.table_names());
        names.relations.extend(self.type_names().into_iter().map(|(_, name)| name.to_owned()));
        for at in (0..self.tokens.len()).filter(|at| may_call(&self.tokens, *at, self.dialect)) {
            let name = self.column_name(at).into_owned();
            if !calls.callable_tables {
                names.functions.insert(name);
            } else if self.called_tables.contains(&at) {
                names.relations.insert(name);
            }
        }
        if calls.overloading {
            names.functions.extend(self.type_names().into_iter().map(|(_, name)| type_key(name)));
            names.functions.insert(IMPLICIT.to_owned());
        }
        names
    }

    /// The tables and views that it names, without their schemas.
    pub fn table_names(&self) -> impl Iterator<Item = String> {
        self.stored_tables().map(|table| self.object_name(table.name).into_owned())
    }

    pub fn tokens(&self) -> &[Token<'a>] {
        &self.tokens
    }
}

/// What to load along with a view.
pub fn names_in_view(definition: &str, dialect: Dialect) -> Names {
    Script::parse_own(definition, dialect).map(|script| script.names()).unwrap_or_default()
}
