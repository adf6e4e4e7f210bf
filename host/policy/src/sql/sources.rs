//! Follows protected columns out of tables, and through the joins of `FROM`.

use super::functions::is_call;
use super::lexer::fold;
use super::lineage::{Analysis, Traced};
use super::scope::{Field, Scope, Shape, Source, StarPart, Taint};
use super::splice::{Sql, opaque};
use super::syntax::{Alias, Clause, Factor, Joined};
use crate::config::Dialect;

impl Analysis<'_> {
    pub fn from(&mut self, entries: &[Joined], scope: &mut Scope) -> Traced<()> {
        let mut left = scope.star.len();
        for entry in entries {
            let right = scope.star.len();
            // A comma binds more loosely than JOIN, except in SQLite.
            if entry.after_comma && self.script.dialect != Dialect::Sqlite {
                left = right;
            }
            self.factor(&entry.factor, scope)?;
            self.spend(scope.size())?;
            if entry.natural || !entry.using.is_empty() {
                self.merge(entry, scope, left, right)?;
            }
            entry
                .conditions
                .iter()
                .try_for_each(|condition| self.expr(condition, Clause::Join, scope))?;
        }
        Ok(())
    }

    /// Joins the star's parts from `left` with those from `right` on the columns that they share.
    fn merge(
        &mut self,
        entry: &Joined,
        scope: &mut Scope,
        left: usize,
        right: usize,
    ) -> Traced<()> {
        let (lefts, rights) = (scope.star[left..right].to_vec(), scope.star[right..].to_vec());
        self.spend((lefts.len() + rights.len()) * (rights.len() + entry.using.len()))?;
        let name = |part: &StarPart| scope.field(*part).map(|field| field.name.as_str());
        let mut shared: Vec<&str> =
            entry.using.iter().map(|at| &*self.script.tokens[*at].name).collect();
        if entry.natural {
            shared.extend(
                lefts
                    .iter()
                    .filter_map(name)
                    .filter(|left| rights.iter().any(|r| name(r) == Some(left))),
            );
        }
        let is_shared = |part: &StarPart| name(part).is_some_and(|name| shared.contains(&name));
        let is_blind = entry.natural
            && scope.star[left..].iter().any(|part| name(part).is_none_or(str::is_empty));
        let compared = scope
            .star
            .iter()
            .enumerate()
            .filter(|(at, part)| is_shared(part) || (is_blind && *at >= left));
        let taints: Vec<_> = compared
            .map(|(_, part)| scope.field(*part).and_then(|field| field.taint.as_ref()))
            .collect();
        if let Some(taint) = taints.iter().flatten().next() {
            let is_stand_in =
                |taint: &Option<&Taint>| taint.is_some_and(|taint| self.is_comparable(taint));
            let is_raw = |taint: &Option<&Taint>| taint.is_some_and(|taint| taint.raw);
            match (&entry.using[..], &taints[..]) {
                ([column], [a, b])
                    if is_stand_in(a) && is_stand_in(b) && is_raw(a) == is_raw(b) =>
                {
                    let span = column - 2..column + 2;
                    let probe = format!("ON ({} IS NULL)", opaque(self.script.dialect));
                    self.handles_values = true;
                    self.splices.replace(
                        span.clone(),
                        Sql { probe, ..Sql::same(self.script.source(span).into_owned()) },
                    );
                }
                _ => return Err(taint.misused("in a USING or NATURAL join")),
            }
        }
        let merged = |part: &StarPart| match *part {
            StarPart::Column { source, column } if is_shared(part) => {
                StarPart::Merged { source, column }
            }
            other => other,
        };
        let mut star: Vec<_> = lefts.iter().map(merged).collect();
        if self.script.dialect != Dialect::Sqlite {
            star.sort_by_key(|part| {
                shared.iter().position(|shared| name(part) == Some(shared)).unwrap_or(usize::MAX)
            });
        }
        star.extend(rights.iter().filter(|part| !is_shared(part)));
        scope.star.splice(left.., star);
        Ok(())
    }

    fn factor(&mut self, factor: &Factor, scope: &mut Scope) -> Traced<()> {
        let source = match factor {
            Factor::Table(table, hints) => {
                if self.script.dialect == Dialect::Postgres {
                    self.expr(hints, Clause::Arguments, scope)?;
                }
                self.table(*table)?
            }
            Factor::Derived { query, alias, lateral } => {
                let shape = self.query(query, if *lateral { Some(scope) } else { scope.parent })?;
                self.source(shape, alias, None)?
            }
            Factor::Function { call, alias } => {
                self.expr(call, Clause::Arguments, scope)?;
                // `ROWS FROM (f(…))` is named after its first function too.
                let name = call.span.clone().find(|at| is_call(&self.script.tokens, *at));
                self.source(Shape::unknown(), alias, name)?
            }
            Factor::Group { inner, alias } if alias.name.is_none() => {
                return self.from(inner, scope);
            }
            Factor::Group { inner, alias } => {
                let mut group = Scope::within(Some(scope));
                self.from(inner, &mut group)?;
                let columns =
                    group.star.iter().filter_map(|part| group.field(*part)).cloned().collect();
                let shape =
                    Shape { columns, open: group.sources.iter().any(|source| source.shape.open) };
                self.source(shape, alias, None)?
            }
        };
        scope.add(source);
        Ok(())
    }

    pub fn table(&mut self, table: usize) -> Traced<Source> {
        let table = &self.script.tables[table];
        let shape = if let Some(cte) = table.cte {
            let shape = self.ctes.get(&cte).cloned().unwrap_or_else(Shape::unknown);
            self.assumed.entry(cte).or_insert(shape.taints().count());
            shape
        } else if let Some(relation) = self.script.find(table, self.reach.catalog) {
            self.reach.refuse_if_blocked(relation)?;
            let shield = self.reach.shield(relation);
            let field = |(at, column): (usize, &super::Column)| {
                let mut protection = shield.and_then(|shield| shield.columns[at].clone());
                // The agent knows the column by this name; the table beneath may be hidden.
                protection.iter_mut().for_each(|p| {
                    p.origin = format!("{}.{}", relation.label(), column.name).into()
                });
                Field {
                    name: fold(&column.name, self.script.dialect).into_owned(),
                    spelling: column.name.clone(),
                    taint: protection.map(|protection| Taint { protection, raw: true }),
                }
            };
            Shape { columns: relation.columns.iter().enumerate().map(field).collect(), open: false }
        } else if self.script.is_dual(table) {
            Shape::default()
        } else {
            return Err(crate::Error::failed("a view reads a table that cannot be found").into());
        };
        self.spend(shape.columns.len() * 10)?;
        self.source(shape, &table.alias, Some(table.name))
    }

    fn source(&self, shape: Shape, alias: &Alias, own_name: Option<usize>) -> Traced<Source> {
        if let Some(taint) =
            shape.taints().find(|taint| taint.raw && !self.in_view && !alias.columns.is_empty())
        {
            return Err(taint.misused("under a column alias list; rename it in the select list"));
        }
        let name = alias.name.or(own_name);
        Ok(Source {
            name: name.map(|at| self.field_named(at).name).unwrap_or_default(),
            qualifier: name.map(|at| self.script.tokens[at].text.to_owned()).unwrap_or_default(),
            shape: self.renamed(shape, &alias.columns)?,
        })
    }

    pub fn renamed(&self, mut shape: Shape, names: &[usize]) -> Traced<Shape> {
        if let Some(taint) = shape.taints().next().filter(|_| shape.open && !names.is_empty()) {
            return Err(taint.misused("under a column alias list beside unknown columns"));
        }
        shape.columns.resize(shape.columns.len().max(names.len()), Field::default());
        for (column, name) in shape.columns.iter_mut().zip(names) {
            *column = Field { taint: column.taint.take(), ..self.field_named(*name) };
        }
        Ok(shape)
    }
}
