//! Writes a MySQL statement so that it needs no default database.
//!
//! Its session has none. So a table or stored function that the parser missed cannot be found.

use super::catalog::{Catalog, Name, Relation};
use super::functions::is_call;
use super::keywords::SET_OPERATORS;
use super::lexer::Kind;
use super::parse::Parser;
use super::splice::{Splices, Sql, literal, quote};
use super::syntax::Script;
use crate::text::prefix;
use crate::{Error, Result};

/// The longest names of a result's column and of a subquery's.
const RESULT_NAME_BYTES: usize = 250;
const COLUMN_NAME_BYTES: usize = 64;

/// One place where a statement names a table or view.
pub struct Placement<'a> {
    pub name: Name,
    /// As written, or else the table's name as written.
    pub alias: &'a str,
    /// Index hints or partitions, as written.
    pub hints: &'a str,
    /// The token of its name.
    pub at: usize,
    pub is_target: bool,
}

impl Placement<'_> {
    pub fn relation<'c>(&self, catalog: &'c Catalog) -> Option<&'c Relation> {
        catalog.get(&self.name)
    }
}

impl Script<'_> {
    /// The script with each table, its alias and its hints replaced by what `place` returns.
    pub fn qualify(
        &self,
        catalog: &Catalog,
        mut place: impl FnMut(Placement) -> Result<String>,
    ) -> Result<String> {
        let mut splices = Splices::default();
        let mut changed = Vec::new();
        for table in self.stored_tables() {
            let schema = table.schema.map(|at| self.object_name(at).into_owned());
            let text = place(Placement {
                name: Name {
                    schema: schema.unwrap_or_else(|| catalog.default_schema.clone()),
                    name: self.object_name(table.name).into_owned(),
                },
                alias: self.tokens[table.alias.name.unwrap_or(table.name)].text,
                hints: &self.source(table.hints.clone()),
                at: table.name,
                is_target: table.is_target,
            })?;
            splices.replace(table.span.clone(), Sql::same(text));
            changed.push(table.name);
        }
        self.drop_schemas_from_columns(&mut splices);
        for (at, token) in self.tokens.iter().enumerate() {
            if !is_call(&self.tokens, at) || splices.covers(at) {
                continue;
            }
            let mut stored = catalog.functions.get(&*token.name).into_iter().flat_map(|all| &**all);
            let (span, text) = if at >= 2 && self.tokens[at - 1].kind == Kind::Dot {
                // The server would also find it under a spelling with other accents.
                let schema = self.object_name(at - 2);
                if stored.any(|function| catalog.key(&function.schema) == catalog.key(&schema)) {
                    continue;
                }
                let name = self.source(at - 2..at + 1);
                return Err(Error::failed(format!("there is no function `{name}`")));
            } else if token.is_any(&["database", "schema"]) && self.tokens[at + 2].is(")") {
                (at..at + 3, format!("({})", literal(&catalog.default_schema, self.dialect)))
            } else if let Some(function) = stored.find(|f| f.visible && !f.schema.is_empty()) {
                (at..at + 1, format!("{}.{}", quote(&function.schema, self.dialect), token.text))
            } else {
                continue;
            };
            splices.replace(span, Sql::same(text));
            changed.push(at);
        }
        changed.sort_unstable();
        self.keep_column_names(&changed, &mut splices);
        Ok(splices.render(self, 0..self.tokens.len()).text)
    }

    /// The server names a column after its text, which should stay the text that was written.
    fn keep_column_names(&self, changed: &[usize], splices: &mut Splices) {
        let tokens = &self.tokens;
        let mut parser =
            Parser { tokens, dialect: self.dialect, tables: Vec::new(), ctes: Vec::new() };
        let mut nested_until = 0;
        for (at, token) in tokens.iter().enumerate() {
            nested_until = nested_until.max(token.partner);
            if !token.is("select") {
                continue;
            }
            let end = parser.find(&(at + 1..tokens.len()), |at| {
                tokens[at].kind == Kind::Close
                    || tokens[at].is_any(SET_OPERATORS)
                    || parser.starts_from(at)
                    || parser.clause_at(at).is_some()
            });
            let items = parser.select(at + 1..end).map(|select| select.items).unwrap_or_default();
            for span in items.into_iter().filter(|i| i.alias.is_none()).map(|i| i.expr.span) {
                let next = changed.get(changed.partition_point(|at| *at < span.start));
                if next.is_some_and(|at| span.contains(at)) {
                    let longest =
                        if at < nested_until { COLUMN_NAME_BYTES } else { RESULT_NAME_BYTES };
                    let source = self.source(span.clone());
                    let name = quote(prefix(&source, longest).trim_end(), self.dialect);
                    splices.replace(span.end..span.end, Sql::same(format!("AS {name}")));
                }
            }
        }
    }
}
