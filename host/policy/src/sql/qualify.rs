//! Lets a backend put its own form of each table into a permit's text: with a schema, with hints
//! for indexes, or behind a subquery that counts rows.

use std::collections::BTreeSet;

use super::catalog::{Catalog, Name, Relation};
use super::functions::is_call;
use super::lexer::{Kind, could_be};
use super::splice::{Splices, literal, quote};
use super::syntax::Script;
use crate::{Error, Result};

/// One place where a statement names a table or view.
pub struct Placement<'a> {
    pub name: Name,
    /// The name by which the statement refers to it, without quotes.
    pub alias: &'a str,
    /// As written.
    pub partitions: &'a str,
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

/// What to read in place of a table. It keeps the table's alias.
pub enum Placed {
    Kept,
    Table { name: String, hints: String },
    Query(String),
}

impl Script<'_> {
    /// The script with each table replaced by what `place` returns.
    pub fn place_tables(
        &self,
        catalog: &Catalog,
        place: impl FnMut(Placement) -> Result<Placed>,
    ) -> Result<String> {
        Ok(self.rendered(self.table_splices(catalog, place)?))
    }

    /// Like [`Self::place_tables`], and with the database before each stored function.
    ///
    /// A MySQL session has no default database, so what the parser missed cannot be found.
    pub fn qualify(
        &self,
        catalog: &Catalog,
        place: impl FnMut(Placement) -> Result<Placed>,
    ) -> Result<String> {
        let mut splices = self.table_splices(catalog, place)?;
        self.shorten_long_paths(catalog, &mut splices)?;
        for (at, token) in self.tokens.iter().enumerate() {
            if !is_call(&self.tokens, at) || splices.covers(at) {
                continue;
            }
            let mut stored = catalog.functions.get(&*token.name).into_iter().flat_map(|all| &**all);
            if at >= 2 && self.tokens[at - 1].kind == Kind::Dot {
                // The server would also find it under a spelling with other accents.
                let schema = self.object_name(at - 2);
                if !stored.any(|function| catalog.key(&function.schema) == catalog.key(&schema)) {
                    let name = self.source(at - 2..at + 1);
                    return Err(Error::failed(format!(
                        "there is no function `{name}`, or the login lacks EXECUTE on it"
                    )));
                }
            } else if token.is_any(&["database", "schema"]) && self.tokens[at + 2].is(")") {
                let name = literal(&catalog.default_schema, self.dialect);
                splices.replace(at..at + 3, format!("({name})"));
            } else if let Some(function) = stored.find(|f| f.visible && !f.schema.is_empty()) {
                let schema = quote(&function.schema, self.dialect);
                splices.replace(at..at + 1, format!("{schema}.{}", token.text));
            }
        }
        Ok(self.rendered(splices))
    }

    /// Beside `USING` or `NATURAL`, MariaDB crashes on a `schema.table.column` that it does not find.
    /// So the schema is left out where the table's name is enough, and refused elsewhere.
    fn shorten_long_paths(&self, catalog: &Catalog, splices: &mut Splices) -> Result<()> {
        let mut paths: Vec<_> =
            (0..self.tokens.len()).filter(|at| self.starts_long_path(*at)).collect();
        paths.retain(|at| !splices.covers(*at));
        if paths.is_empty() || !self.tokens.iter().any(|token| token.is_any(&["using", "natural"]))
        {
            return Ok(());
        }
        let of_tables: BTreeSet<_> = self.stored_tables().flat_map(|it| it.span.clone()).collect();
        let declared = (0..self.tokens.len()).filter(|at| self.tokens[*at].is_declared);
        let aliases = self.stored_tables().filter_map(|table| table.alias.name);
        let others: BTreeSet<_> = declared
            .filter(|at| !of_tables.contains(at))
            .chain(aliases)
            .map(|at| self.column_name(at))
            .collect();
        let unaliased = self.stored_tables().filter(|table| table.alias.name.is_none());
        let tables: BTreeSet<_> =
            unaliased.filter_map(|it| Some(self.find(it, catalog)?.full_name())).collect();
        for at in paths {
            let (schema, name) = (self.object_name(at), self.object_name(at + 2));
            let namesakes: Vec<_> =
                tables.iter().filter(|it| catalog.key(&it.name) == catalog.key(&name)).collect();
            let is_plain = matches!(namesakes[..], [only] if catalog.key(&only.schema) == catalog.key(&schema));
            if !is_plain || others.iter().any(|other| could_be(other, &self.tokens[at + 2].name)) {
                return Err(Error::failed(format!(
                    "Unknown column '{}': write it without its database, and give its table an alias",
                    self.source(at..at + 5)
                )));
            }
            splices.replace(at..at + 2, String::new());
        }
        Ok(())
    }

    /// Whether `schema.table.column` starts at `at`.
    pub(super) fn starts_long_path(&self, at: usize) -> bool {
        self.is(at + 1, &["."]) && self.is(at + 3, &["."])
    }

    /// The script with `condition` put to each row that a recursive query reads from itself.
    pub fn check_recursion(&self, condition: &str) -> Option<String> {
        let mut splices = Splices::default();
        for table in &self.tables {
            let Some(cte) = table.cte else { continue };
            let body = (cte..table.name).find(|at| self.tokens[*at].partner > table.name);
            let is_own_body = body.is_some_and(|open| {
                let between = (cte + 1..open).filter(|at| self.is(*at, &["as"]));
                // `SEARCH` and `CYCLE` need the reference where it is.
                between.count() == 1
                    && !self.is(self.tokens[open].partner + 1, &["search", "cycle"])
            });
            if is_own_body {
                let name = self.tokens[table.name].text;
                let alias = if table.alias.name.is_none() { name } else { "" };
                let query = format!("(SELECT * FROM {name} WHERE {condition}) {alias}");
                splices.replace(table.path.clone(), query);
            }
        }
        (!splices.is_empty()).then(|| self.rendered(splices))
    }

    fn rendered(&self, mut splices: Splices) -> String {
        splices.keep_column_names(self);
        splices.render(self, 0..self.tokens.len())
    }

    fn table_splices(
        &self,
        catalog: &Catalog,
        mut place: impl FnMut(Placement) -> Result<Placed>,
    ) -> Result<Splices> {
        let (mut splices, mut without_schema) = (Splices::default(), BTreeSet::new());
        for table in self.stored_tables() {
            let schema = table.schema.map(|at| self.object_name(at).into_owned());
            let (alias, partitions) = (table.qualifier(), self.source(table.partitions.clone()));
            let placed = place(Placement {
                name: Name {
                    schema: schema.unwrap_or_else(|| catalog.default_schema.clone()),
                    name: self.object_name(table.name).into_owned(),
                },
                alias: &self.tokens[alias].unquoted(),
                partitions: &partitions,
                hints: &self.source(table.hints.clone()),
                at: table.name,
                is_target: table.is_target,
            })?;
            let written = self.tokens[alias].text;
            let text = match placed {
                Placed::Kept => continue,
                Placed::Table { name, hints } if table.alias.name.is_none() => {
                    format!("{name} {partitions} {hints}")
                }
                Placed::Table { name, hints } => {
                    format!("{name} {partitions} AS {written} {hints}")
                }
                Placed::Query(query) => {
                    without_schema.insert(self.column_name(alias));
                    format!("({query}) AS {written}")
                }
            };
            splices.replace(table.span.clone(), text);
        }
        // A subquery's alias has no schema, so `shop.orders.id` must become `orders.id`.
        for (at, run) in self.tokens.windows(4).enumerate() {
            let is_path = run[0].is_name() && run[1].kind == Kind::Dot && run[3].kind == Kind::Dot;
            if is_path && without_schema.contains(&run[2].name) && !splices.covers(at) {
                splices.replace(at..at + 2, String::new());
            }
        }
        Ok(splices)
    }
}
