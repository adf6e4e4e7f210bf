//! What `*` stands for, and the list that takes its place where a cover has extra columns.

use super::analysis::{Analysis, Mode, Traced};
use super::scope::{Field, Scope, Shape, Source, StarPart, Stop};
use super::splice::quote;
use super::syntax::Span;
use crate::Rule;

impl Analysis<'_> {
    pub(super) fn star(&mut self, span: Span, scope: &Scope) -> Traced<Shape> {
        self.refuse_namesakes(scope)?;
        let (shape, list) = self.expand(span.start, scope, &scope.star, false)?;
        if let Some(list) = list {
            self.splices.replace(span, list);
        }
        Ok(shape)
    }

    /// SQLite's `t.*` takes in every source of that name. Elsewhere only tables of two schemas can share one.
    fn refuse_namesakes(&mut self, scope: &Scope) -> Traced<()> {
        let has_schemas = !self.script.dialect.rules().names.flat_joins;
        for (at, source) in scope.sources.iter().enumerate() {
            let Some(taint) = source.shape.taints().next().filter(|_| !source.name.is_empty())
            else {
                continue;
            };
            self.spend(scope.sources.len())?;
            let is_namesake = |(other_at, other): (usize, &Source)| {
                other_at != at
                    && other.name == source.name
                    && !(has_schemas && source.table.and(other.table).is_some())
            };
            if scope.sources.iter().enumerate().any(is_namesake) {
                return Err(taint.misused(
                    "in a `*` beside another source of its table's name (give each an alias)",
                ));
            }
        }
        Ok(())
    }

    /// `t.*` or `s.t.*`.
    pub(super) fn qualified_star(&mut self, span: Span, scope: &Scope) -> Traced<Shape> {
        self.refuse_namesakes(scope)?;
        let Some(source) = self.with_qualifier(&span, |qualifier| scope.source(qualifier)) else {
            return if self.mode == Mode::View { Err(Stop::Unseen) } else { Ok(Shape::unknown()) };
        };
        // The covers cannot tell two tables of one name apart, and have no schema.
        let is_namesake = |table: &usize| {
            let qualifier = self.script.column_name(self.script.tables[*table].qualifier());
            super::lexer::could_be(&qualifier, &source.name)
        };
        let is_covered = source.table.is_some_and(|table| self.covers.tables.contains_key(&table));
        let must_list = self.widened.iter().any(is_namesake) || (is_covered && span.len() > 3);
        let is_star_doubtful = scope.is_star_doubtful
            && source.table.is_none()
            && self.script.dialect.rules().names.flat_joins;
        let mut alone = Scope { is_star_doubtful, ..Scope::default() };
        alone.add(source.clone());
        let (shape, list) = self.expand(span.start, &alone, &alone.star, must_list)?;
        if let Some(list) = list {
            self.splices.replace(span, list);
        }
        Ok(shape)
    }

    /// The columns behind the star at `at`, and the list that replaces it if one must.
    pub(super) fn expand(
        &mut self,
        at: usize,
        scope: &Scope,
        parts: &[StarPart],
        must_list: bool,
    ) -> Traced<(Shape, Option<String>)> {
        let columns: Vec<_> = parts.iter().filter_map(|part| scope.field(*part)).cloned().collect();
        self.spend(parts.len() * (10 + scope.sources.len()))?;
        let mut replaced = Vec::new();
        for field in &columns {
            self.copied_expressions += field.weight;
            if let Some(taint) = &field.taint {
                self.pass(field.place, taint);
            }
            let place = field.place.filter(|place| !self.is_ungrouped(place.table, at));
            self.grouped.extend(place);
            let opened = self.listed_openly(field, &field.spelling, at)?;
            let value = self.revealed(field)?.or_else(|| self.text_form(place?));
            let name = || quote(&field.spelling, self.script.dialect);
            replaced.push(
                opened
                    .or_else(|| Some((value?, name())))
                    .map(|(value, name)| format!("{value} AS {name}")),
            );
        }
        let open = parts.iter().any(|part| matches!(part, StarPart::Unknown { .. }));
        let shape = Shape { columns, open };
        if let Some(taint) = shape.taints().next().filter(|_| scope.is_star_doubtful) {
            return Err(taint.misused(
                "in a `*` over USING in brackets or after a RIGHT JOIN (list the columns)",
            ));
        }
        if !must_list && !scope.sources.iter().any(|source| self.is_widened(source)) {
            return Ok((shape, None));
        }
        let source_of = |part: &StarPart| match *part {
            StarPart::Column { source, .. } | StarPart::Unknown { source } => Some(source),
            StarPart::Merged { .. } => None,
        };
        let (mut entries, mut replaced) = (Vec::new(), replaced.into_iter());
        for run in parts.chunk_by(|a, b| source_of(a) == source_of(b)) {
            let source = source_of(&run[0]).map(|source| &scope.sources[source]);
            let texts: Vec<_> =
                run.iter().map(|part| scope.field(*part).and_then(|_| replaced.next()?)).collect();
            let is_whole = |source: &&Source| {
                source.parts(0).count() == run.len()
                    && !self.is_widened(source)
                    && !source.qualifier.is_empty()
            };
            if let Some(source) = source.filter(is_whole) {
                entries.push(format!("{}.*", self.full_name(source)));
                continue;
            }
            self.spend(run.len() * shape.columns.len())?;
            for (part, text) in run.iter().zip(texts) {
                entries.push(self.entry(scope.field(*part), source, &shape, text)?);
            }
        }
        Ok((shape, Some(entries.join(", "))))
    }

    fn is_widened(&self, source: &Source) -> bool {
        source.table.is_some_and(|table| self.widened.contains(&table))
    }

    /// With its schema, where only that tells it from another table.
    fn full_name(&self, source: &Source) -> String {
        let bare = source.table.filter(|table| !self.covers.tables.contains_key(table));
        match bare.map(|table| &self.script.tables[table]).filter(|table| table.has_namesake) {
            Some(table) => self.script.source(table.path.clone()).into_owned(),
            None => source.qualifier.clone(),
        }
    }

    /// One column of the list, or `replaced` if that is given.
    fn entry(
        &self,
        field: Option<&Field>,
        source: Option<&Source>,
        all: &Shape,
        replaced: Option<String>,
    ) -> Traced<String> {
        let named = source.filter(|source| !source.qualifier.is_empty());
        let is_unique = |field: &&Field| match named {
            Some(source) => source.shape.named(&field.name).count() == 1,
            None => source.is_none() || all.named(&field.name).count() == 1,
        };
        let field =
            field.filter(|field| !field.name.is_empty()).filter(is_unique).ok_or_else(|| {
                Rule::MaskedColumn.refuse(
                    "`*` takes in masked columns beside unnamed or repeated ones",
                    "list the columns, or give each subquery an alias",
                )
            })?;
        let name = quote(&field.spelling, self.script.dialect);
        Ok(match (replaced, named) {
            (Some(entry), _) => entry,
            (None, Some(source)) => format!("{}.{name}", self.full_name(source)),
            (None, None) => name,
        })
    }
}
