//! Follows protected columns out of tables, and through the joins of `FROM`.

use super::analysis::{Analysis, Traced};
use super::cover::{Extra, Place};
use super::dialect::SharedColumns;
use super::functions::is_call;
use super::lexer::fold;
use super::scope::{Field, Scope, Shape, Source, StarPart, Stop, Taint};
use super::syntax::{Alias, Clause, Factor, Joined};
use super::{Column, Relation, RelationKind};

fn shares_columns(entries: &[Joined]) -> bool {
    entries.iter().any(|entry| {
        entry.natural
            || !entry.using.is_empty()
            || matches!(&entry.factor, Factor::Group { inner, .. } if shares_columns(inner))
    })
}

impl Analysis<'_> {
    pub fn from(&mut self, entries: &[Joined], scope: &mut Scope) -> Traced<()> {
        let is_flat = self.script.dialect.rules().names.flat_joins;
        let (mut left, mut first) = (scope.star.len(), scope.sources.len());
        self.spend(entries.len().pow(2))?;
        self.note_join_conditions(entries);
        for entry in entries {
            let right = scope.star.len();
            if entry.after_comma && !is_flat {
                (left, first) = (right, scope.sources.len());
            }
            self.factor(&entry.factor, scope)?;
            self.spend(scope.size())?;
            if entry.natural || !entry.using.is_empty() {
                self.merge(entry, scope, left, right)?;
            } else {
                scope.has_right_join |= entry.is_right;
            }
            if !is_flat {
                let outer = std::mem::replace(&mut scope.first_visible, first);
                self.conditions(entry, scope)?;
                scope.first_visible = outer;
            }
        }
        entries.iter().filter(|_| is_flat).try_for_each(|entry| self.conditions(entry, scope))
    }

    fn conditions(&mut self, entry: &Joined, scope: &Scope) -> Traced<()> {
        entry.conditions.iter().try_for_each(|condition| self.expr(condition, Clause::Join, scope))
    }

    /// Joins the star's parts from `left` with those from `right` on the columns that they share.
    fn merge(
        &mut self,
        entry: &Joined,
        scope: &mut Scope,
        left: usize,
        right: usize,
    ) -> Traced<()> {
        let order = self.script.dialect.rules().names.shared_columns;
        let (mut lefts, mut rights) =
            (scope.star[left..right].to_vec(), scope.star[right..].to_vec());
        scope.is_star_doubtful |= order == SharedColumns::FirstAsStored && scope.has_right_join;
        if order == SharedColumns::FirstAsStored && entry.is_right {
            std::mem::swap(&mut lefts, &mut rights);
        }
        self.spend((lefts.len() + rights.len()) * (rights.len() + entry.using.len()))?;
        let name = |part: &StarPart| scope.field(*part).map(|field| field.name.as_str());
        let script = self.script;
        let listed: Vec<_> = entry.using.iter().map(|at| script.column_name(*at)).collect();
        let mut shared: Vec<&str> = listed.iter().map(|name| &**name).collect();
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
        let compared = scope.star[left..].iter().filter(|part| is_shared(part) || is_blind);
        let compared: Vec<_> = compared.filter_map(|part| scope.field(*part)).collect();
        for field in &compared {
            let Some(taint) = &field.taint else { continue };
            let pair: Vec<_> = compared.iter().filter(|other| other.name == field.name).collect();
            let using = entry.using.iter().find(|at| script.column_name(**at) == field.name);
            match (using, &pair[..]) {
                _ if entry.names_using => return Err(taint.misused("in a USING that has an alias")),
                (Some(at), [a, b]) if self.can_join(a, b) => self.join_by_name(*at, a, b)?,
                _ => {
                    return Err(taint.misused(
                        "in a NATURAL join, or with USING beside a column of another kind",
                    ));
                }
            }
        }
        let merged = |part: &StarPart| match *part {
            StarPart::Column { source, column } if is_shared(part) => {
                StarPart::Merged { source, column }
            }
            other => other,
        };
        let mut star: Vec<_> = lefts.iter().map(merged).collect();
        match order {
            SharedColumns::InPlace => {}
            SharedColumns::FirstAsListed => star.sort_by_key(|part| {
                shared.iter().position(|shared| name(part) == Some(shared)).unwrap_or(usize::MAX)
            }),
            SharedColumns::FirstAsStored => star.sort_by_key(|part| !is_shared(part)),
        }
        star.extend(rights.iter().filter(|part| !is_shared(part)));
        // Where the left side has no row, a shared column has the value of the right one.
        let of_right = scope.star[right..]
            .iter()
            .filter(|part| is_shared(part) && (entry.is_right || entry.is_full));
        let merged: Vec<_> = of_right.filter_map(|part| scope.field(*part)).cloned().collect();
        for field in merged {
            add_merger(
                Field { place: field.place.filter(|_| !entry.is_full), ..field },
                &mut star,
                scope,
            );
        }
        scope.star.splice(left.., star);
        Ok(())
    }

    fn can_join(&self, a: &Field, b: &Field) -> bool {
        a.taint.as_ref().zip(b.taint.as_ref()).is_some_and(|(a, b)| {
            self.is_comparable(a) && self.is_comparable(b) && a.shares_tokens_with(b)
        })
    }

    /// `USING` compares two stand-ins by their tokens. Their real values join in, for an index.
    fn join_by_name(&mut self, using: usize, a: &Field, b: &Field) -> Traced<()> {
        let has_index = [a, b].iter().any(|field| self.is_indexed(field.place));
        let mut names = Vec::new();
        for field in [a, b] {
            if let Some(taint) = &field.taint {
                self.pass(field.place, taint);
            }
            if let Some(Place { table, column }) =
                field.place.filter(|place| has_index && !self.has_full_join(*place))
            {
                names.extend(self.extra(table, Extra::Shared(column, using))?);
            }
        }
        let written = self.script.tokens[using].text;
        let more = if let [name, _] = &names[..] { format!(", {name}") } else { String::new() };
        self.real_uses.compares |= !more.is_empty();
        self.real_uses.equates |= !more.is_empty();
        self.splices.replace(using..using + 1, format!("{written}{more}"));
        Ok(())
    }

    pub fn is_indexed(&self, place: Option<Place>) -> bool {
        let table = place
            .and_then(|it| self.script.find(&self.script.tables[it.table], self.reach.catalog));
        table.zip(place).is_some_and(|(table, place)| {
            let name = &table.columns[place.column].name;
            table.is_view() || table.indexes.iter().any(|index| index.columns.contains(name))
        })
    }

    /// Such a join reads every row anyway, and can only run by sorting or hashing what it compares.
    fn has_full_join(&self, place: Place) -> bool {
        let reader = self.script.tables[place.table].reader;
        reader.is_some_and(|reader| self.script.readers[reader].has_full_join)
    }

    fn factor(&mut self, factor: &Factor, scope: &mut Scope) -> Traced<()> {
        // SQLite makes a subquery of such brackets, which has the shared columns first.
        if let Factor::Group { inner, alias } = factor
            && self.script.dialect.rules().names.flat_joins
        {
            scope.is_star_doubtful |=
                (alias.name.is_some() || !scope.sources.is_empty()) && shares_columns(inner);
        }
        let source = match factor {
            Factor::Table(table, hints) => {
                if self.script.dialect.rules().grammar.inheritance {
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
                let fields = group.star.iter().filter_map(|part| group.field(*part));
                let columns = fields.cloned().collect();
                let shape =
                    Shape { columns, open: group.sources.iter().any(|source| source.shape.open) };
                let Scope { sources: members, .. } = group;
                scope.add(self.source(shape, alias, None)?);
                // There the alias hides none of the names inside.
                if self.script.dialect.rules().names.flat_joins {
                    scope.sources.extend(members);
                }
                return Ok(());
            }
        };
        scope.add(source);
        Ok(())
    }

    pub fn table(&mut self, at: usize) -> Traced<Source> {
        let table = &self.script.tables[at];
        if let Some(cte) = table.cte {
            let shape = self.ctes.get(&cte).cloned().unwrap_or_else(Shape::unknown);
            self.assumed.entry(cte).or_insert(shape.taints().count());
            self.copied_queries += self.cte_weights.get(&cte).copied().unwrap_or_default();
            self.spend(shape.columns.len() * 10)?;
            return self.source(shape, &table.alias, Some(table.name));
        }
        if self.script.is_dual(table) {
            return Ok(Source::default());
        }
        let relation = self.script.find(table, self.reach.catalog).ok_or(Stop::Unseen)?;
        self.reach.refuse_if_blocked(relation)?;
        self.spend(relation.columns.len() * 10)?;
        Ok(Source {
            qualifier: self.covers.qualifier(at),
            schema: self.reach.catalog.key(&relation.schema).into_owned(),
            table: Some(at),
            is_view: relation.kind == RelationKind::View,
            ..self.source(self.stored_shape(at, relation), &table.alias, Some(table.name))?
        })
    }

    fn stored_shape(&self, table: usize, relation: &Relation) -> Shape {
        let shield = self.reach.shield(relation);
        let field = |(at, column): (usize, &Column)| {
            let protection = shield.and_then(|shield| shield.columns[at].clone());
            let taint = protection.map(|mut protection| {
                // The agent knows the column by this name; the table beneath may be hidden.
                protection.origin = format!("{}.{}", relation.label(), column.name).into();
                Taint { protection, value_type: Some(column.value_type.clone()) }
            });
            Field {
                name: fold(&column.name, self.script.dialect).into_owned(),
                spelling: column.name.clone(),
                taint,
                place: Some(Place { table, column: at }),
                invisible: column.invisible,
                is_null: false,
                weight: 0,
            }
        };
        Shape { columns: relation.columns.iter().enumerate().map(field).collect(), open: false }
    }

    /// A column as it is known outside its query.
    pub fn leaving(&mut self, field: &Field) -> Field {
        if let Some(taint) = &field.taint {
            self.pass(field.place, taint);
        }
        Field { place: None, invisible: false, ..field.clone() }
    }

    fn source(&self, shape: Shape, alias: &Alias, own_name: Option<usize>) -> Traced<Source> {
        let name = alias.name.or(own_name);
        Ok(Source {
            name: name.map(|at| self.table_name(at).into_owned()).unwrap_or_default(),
            qualifier: name.map(|at| self.script.tokens[at].text.to_owned()).unwrap_or_default(),
            shape: self.renamed(shape, &alias.columns)?,
            ..Source::default()
        })
    }

    pub fn renamed(&self, mut shape: Shape, names: &[usize]) -> Traced<Shape> {
        if let Some(taint) = shape.taints().next().filter(|_| shape.open && !names.is_empty()) {
            return Err(taint.misused("under a column alias list beside unknown columns"));
        }
        shape.columns.resize(shape.columns.len().max(names.len()), Field::default());
        for (column, name) in shape.columns.iter_mut().zip(names) {
            let Field { name, spelling, .. } = self.field_named(*name);
            (column.name, column.spelling) = (name, spelling);
        }
        Ok(shape)
    }
}

/// Makes `field` what its name means without a table, in `scope` and in `star`.
fn add_merger(field: Field, star: &mut [StarPart], scope: &mut Scope) {
    let is_it = |part: &&mut StarPart| scope.field(**part).is_some_and(|it| it.name == field.name);
    if let Some(part) = star.iter_mut().find(is_it) {
        *part = StarPart::Merged { source: scope.sources.len(), column: 0 };
    }
    let earlier = scope.sources.iter_mut().filter(|it| it.shape.named(&field.name).count() > 0);
    earlier.for_each(|source| source.is_merger = false);
    let shape = Shape { columns: vec![field], open: false };
    scope.sources.push(Source { shape, is_merger: true, ..Source::default() });
}
