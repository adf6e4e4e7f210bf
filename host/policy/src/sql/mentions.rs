//! From a name in an expression to its column, and to the text that reads that column.

use std::borrow::Cow;

use super::analysis::{Analysis, Mode, Traced};
use super::cover::{Extra, Place, hidden};
use super::lexer::{could_be, fold};
use super::protection::Cover;
use super::scope::{Field, Found, Qualifier, Scope, Source, Stop, Taint};
use super::splice::quote;
use super::syntax::{Clause, Span};
use super::uses::Site;
use crate::Rule;

/// A name that resolves to a protected column.
#[derive(Clone)]
pub(super) struct Mention {
    pub span: Span,
    pub taint: Taint,
    /// Unless the column comes out of a subquery.
    pub place: Option<Place>,
}

impl Analysis<'_> {
    /// Runs `then` with what stands before the last token of a path.
    pub(super) fn with_qualifier<T>(&self, path: &Span, then: impl FnOnce(Qualifier) -> T) -> T {
        let schema = (path.len() > 3).then(|| self.script.object_name(path.end - 5));
        let schema = schema.as_ref().map(|schema| self.reach.catalog.key(schema));
        let table = (path.len() > 1).then(|| self.table_name(path.end - 3));
        then(Qualifier { schema: schema.as_deref(), table: table.as_deref() })
    }

    /// A table's name or alias as the server compares it.
    pub(super) fn table_name(&self, at: usize) -> Cow<'_, str> {
        let keeps_case = self.script.dialect.rules().names.server_folds_tables
            && self.reach.catalog.case_sensitive;
        if keeps_case { self.script.tokens[at].unquoted() } else { self.script.column_name(at) }
    }

    pub(super) fn resolve<'s>(&self, path: &Span, scope: &'s Scope) -> Found<'s> {
        let name = &self.script.tokens[path.end - 1].name;
        let rows_are_values = self.script.dialect.rules().names.rows_are_values;
        self.with_qualifier(path, |qualifier| scope.resolve(qualifier, name, rows_are_values))
    }

    /// The protected column that a path names, if it names one.
    pub(super) fn mention(&mut self, span: Span, site: Site) -> Traced<Option<Mention>> {
        let field = self.field(&span, site)?;
        Ok(field.and_then(|field| Some(Mention { span, taint: field.taint?, place: field.place })))
    }

    /// Resolves a path, and refuses it outright where it takes a protected row with it.
    pub(super) fn field(&mut self, span: &Span, site: Site) -> Traced<Option<Field>> {
        let found = self
            .preferred_alias(span, site)
            .map_or_else(|| self.resolve(span, site.scope), Found::Alias);
        if let Found::Column(_, field) | Found::Alias(field) = found {
            self.copied_expressions += field.weight;
        }
        self.spend(site.scope.size())?;
        let name = &self.script.tokens[span.end - 1];
        self.refuse_doubtful_spelling(span, site.scope, &found)?;
        self.refuse_made_up_name(span.end - 1, site.scope, &found)?;
        match found {
            Found::Column(_, field) if self.reads_open_rows(span, field, site)? => {
                Ok(Some(Field { taint: None, place: None, ..field.clone() }))
            }
            Found::Column(source, field) => {
                self.keep_meaning(span, source, field, site.scope)?;
                self.keep_zero_dates(span, field);
                Ok(Some(field.clone()))
            }
            _ if self.implicit_column(span, site.scope)? => Ok(None),
            Found::Alias(field) => Ok(Some(Field { place: None, ..field.clone() })),
            Found::WholeRow(source) => self.whole_row(span, source, site),
            Found::Attribute(source) if name.is("*") => self.whole_row(span, source, site),
            Found::Attribute(source) if self.script.dialect.rules().names.rows_are_values => {
                let is_function =
                    self.reach.functions().overloads(&name.name).iter().any(|f| f.takes_one);
                if is_function { self.whole_row(span, source, site) } else { Ok(None) }
            }
            // The server prints a view with the table before each column.
            Found::Attribute(source) if self.mode == Mode::View && source.table.is_some() => {
                Err(Stop::Unseen)
            }
            Found::Nothing if self.mode == Mode::View && span.len() > 1 => Err(Stop::Unseen),
            Found::Attribute(_) | Found::Nothing => self.unresolved(&name.name).map(|()| None),
        }
    }

    /// A protected result column that a late clause may take for a name, although a table has it too.
    fn preferred_alias<'s>(&self, span: &Span, site: Site<'s>) -> Option<&'s Field> {
        let is_late = matches!(site.clause, Clause::Having | Clause::OrderBy | Clause::Window);
        if !(is_late && span.len() == 1 && self.script.dialect.rules().names.aliases_come_first) {
            return None;
        }
        let mut aliases = site.scope.output.named(&self.script.tokens[span.start].name);
        let alias = aliases.find(|field| field.taint.is_some())?;
        let is_same = matches!(self.resolve(span, site.scope), Found::Column(_, field) if field.place == alias.place);
        (!is_same).then_some(alias)
    }

    fn whole_row(&self, span: &Span, source: &Source, site: Site) -> Traced<Option<Field>> {
        let is_counted = span.start >= 2
            && self.is(span.start - 2, &["count"], site)
            && self.is(span.start - 1, &["("], site)
            && self.is(span.end, &[")"], site);
        match source.shape.taints().next() {
            Some(taint) if !is_counted => Err(taint.misused("as part of a whole-row value")),
            _ => Ok(None),
        }
    }

    /// A common table may take its columns from wherever it is used.
    fn unresolved(&self, name: &str) -> Traced<()> {
        if self.open_ctes == 0 || self.script.dialect.rules().names.rows_are_values {
            return Ok(());
        }
        let mut protected =
            self.reach.relations.iter().flat_map(|relation| self.reach.protected(relation));
        match protected.find(|(column, _)| fold(column, self.script.dialect) == name) {
            Some((_, protection)) => {
                Err(Taint { protection: protection.clone(), value_type: None }
                    .misused("from outside the WITH query that names it"))
            }
            None => Ok(()),
        }
    }

    /// Whether a path names a column that its table has without listing it.
    fn implicit_column(&mut self, span: &Span, scope: &Scope) -> Traced<bool> {
        let (name, naming) =
            (&self.script.tokens[span.end - 1].name, &self.script.dialect.rules().names);
        let Some(source) = self.with_qualifier(span, |qualifier| scope.stored(qualifier)) else {
            return Ok(false);
        };
        // A row's physical address depends on the lengths of the rows before it.
        if naming.rows_are_values && name == "ctid" {
            let taint = source.shape.taints().next();
            return taint.map_or(Ok(true), |taint| Err(taint.misused("together with `ctid`")));
        }
        let implicit = naming.implicit_columns.iter().find(|column| *column == name);
        let Some((table, implicit)) = source.table.zip(implicit) else { return Ok(false) };
        if let Some(extra) = self.extra(table, Extra::Implicit(implicit))? {
            self.pins.push((span.clone(), extra));
            self.name_row_id(span, table);
        }
        Ok(true)
    }

    /// In the answer, a row's id has the name of the column that holds it.
    fn name_row_id(&mut self, span: &Span, table: usize) {
        let (script, relation) = (self.script, self.covers.tables[&table].relation);
        let is_outermost = || script.tokens[..span.start].iter().all(|it| it.partner < span.start);
        let is_entry = script.unnamed.binary_search_by_key(&span.start, |it| it.start);
        let is_entry = is_entry.is_ok_and(|found| script.unnamed[found] == *span);
        if let Some(plain) =
            script.dialect.rules().names.row_ids.first().filter(|_| is_entry && is_outermost())
        {
            let key = relation.columns.iter().find(|column| column.serial);
            self.splices
                .names
                .insert(span.start, quote(key.map_or(plain, |it| &it.name), script.dialect));
        }
    }

    /// Writes a name otherwise where a cover would lose it, or where it could be taken for a
    /// protected column of the table that the statement changes.
    fn keep_meaning(
        &mut self,
        span: &Span,
        source: &Source,
        field: &Field,
        scope: &Scope,
    ) -> Traced<()> {
        let covered = field.place.filter(|place| self.covers.tables.contains_key(&place.table));
        if let Some(place) = covered.filter(|place| !self.is_ungrouped(place.table, span.start)) {
            self.grouped.insert(place);
            if let Some(text) = self.text_form(place) {
                self.pins.push((span.clone(), text));
                return Ok(());
            }
        }
        // MySQL's `JSON_TABLE` rejects a subquery's column, but not an expression on it.
        let is_document = self.script.dialect.rules().planning.json_table_needs_expression
            && span.start >= 2
            && self.script.is(span.start - 2, &["json_table"])
            && self.script.is(span.end, &[","]);
        if covered.is_some() && is_document {
            self.splices.replace(span.start..span.start, "COALESCE(".into());
            self.splices.replace(span.end..span.end, ")".into());
        }
        let is_suspect = self.looks_like_target(span, field);
        let loses_schema = covered.is_some() && span.len() > 3;
        let is_invisible = covered.is_some() && field.invisible;
        // MySQL names a column as it is written, but a subquery's column as the subquery does.
        let loses_spelling = covered.is_some()
            && self.script.dialect.rules().names.server_folds_tables
            && self.script.tokens[span.end - 1].unquoted() != field.spelling;
        if loses_spelling && !(is_suspect || loses_schema || is_invisible) {
            self.pins.push((span.clone(), self.script.source(span.clone()).into_owned()));
        }
        if !(is_suspect || loses_schema || is_invisible) {
            return Ok(());
        }
        let short = Qualifier { schema: None, table: Some(&source.name) };
        let is_nearest = scope.source(short).is_some_and(|nearest| std::ptr::eq(nearest, source));
        let shares_targets_name = self.target.is_some_and(|target| {
            could_be(&source.name, &self.script.column_name(self.script.tables[target].qualifier()))
        });
        let is_plain = is_nearest && !(is_suspect && shares_targets_name) && !is_invisible;
        let text = match covered {
            _ if is_plain && !source.qualifier.is_empty() => {
                Some(format!("{}.{}", source.qualifier, self.script.tokens[span.end - 1].text))
            }
            Some(place) => self.extra(place.table, Extra::Shown(place.column))?,
            None => None,
        };
        self.pins.extend(text.map(|text| (span.clone(), text)));
        Ok(())
    }

    /// As a condition of its own in `WHERE`, MySQL's `IS NULL` finds the zero dates of a table or of a
    /// subquery that it copies, and not those of one that it merges.
    fn keep_zero_dates(&mut self, span: &Span, field: &Field) {
        let script = self.script;
        let is_tested = script.is(span.end, &["is"]) && script.is(span.end + 1, &["null"]);
        let is_odd =
            is_tested && field.taint.is_none() && self.reach.catalog.habits.merges_zero_dates_away;
        let Some(place) = field.place.filter(|_| is_odd) else { return };
        let Some(covered) = self.covers.tables.get(&place.table) else { return };
        let (column, test) = (&covered.relation.columns[place.column], span.start..span.end + 2);
        let filter =
            script.tables[place.table].reader.and_then(|at| script.readers[at].filter.clone());
        if !column.value_type.odd_null_test
            || !filter.is_some_and(|it| script.conjuncts(it).contains(&test))
        {
            return;
        }
        if !covered.relation.is_view() {
            let name = format!(
                "{}.{}",
                self.covers.qualifier(place.table),
                quote(&column.name, script.dialect)
            );
            self.splices.replace(span.start..span.start, format!("({name} = 0 OR"));
            self.splices.replace(span.end..test.end, "IS NULL)".into());
        } else if covered.is_barrier {
            self.splices.replace(span.end..test.end, "<=> NULL".into());
        }
    }

    /// Whether a name of another table's column could be taken for something of the changed table.
    fn looks_like_target(&self, span: &Span, field: &Field) -> bool {
        let Some(target) = self.target.filter(|at| field.place.is_none_or(|it| it.table != *at))
        else {
            return false;
        };
        let target = &self.script.tables[target];
        let relation = self.script.find(target, self.reach.catalog);
        relation.filter(|relation| self.reach.shield(relation).is_some()).is_some_and(|relation| {
            span.clone().any(|at| self.script.could_reach(at, target, relation, self.reach))
        })
    }

    /// An expression for the real value of a column, if the statement can safely be given one.
    pub(super) fn real(&mut self, mention: &Mention) -> Traced<Option<String>> {
        match mention.place {
            Some(place) if Some(place.table) == self.target => {
                Ok(Some(self.script.source(mention.span.clone()).into_owned()))
            }
            Some(place) if self.is_ungrouped(place.table, mention.span.start) => {
                self.extra(place.table, Extra::Real(place.column))
            }
            _ => Ok(None),
        }
    }

    /// Notes a permitted use of a column's placeholder or token.
    pub(super) fn pass(&mut self, place: Option<Place>, taint: &Taint) {
        if let Some(place) = place.filter(|_| taint.protection.cover == Cover::StandIn)
            && let Some(covered) = self.covers.tables.get_mut(&place.table)
        {
            covered.used.get_or_insert_default().insert(place.column);
        }
    }

    /// An expression for the placeholder or token of a column, to be put into a splice.
    pub(super) fn shown(&mut self, mention: &Mention) -> String {
        self.pass(mention.place, &mention.taint);
        let written = self.script.source(mention.span.clone());
        let own =
            mention.place.filter(|place| Some(place.table) == self.target).and_then(|place| {
                let table =
                    self.script.find(&self.script.tables[place.table], self.reach.catalog)?;
                table.columns.get(place.column)
            });
        if let Some(column) = own {
            return hidden(
                &written,
                column,
                mention.taint.protection.cover,
                false,
                &mut self.binder,
            );
        }
        let pinned = self.pins.iter().rev().take(2).find(|(span, _)| *span == mention.span);
        pinned.map_or_else(|| written.into_owned(), |(_, text)| text.clone())
    }

    /// Lets a permitted use stand. Only the changed table, which has no cover, needs a splice.
    pub(super) fn permit(&mut self, mention: &Mention) {
        let shown = self.shown(mention);
        if mention.place.is_some_and(|place| Some(place.table) == self.target) {
            self.splices.replace(mention.span.clone(), shown);
        }
    }

    /// For an export, what a select list reads in place of a masked column.
    pub(super) fn revealed(&mut self, field: &Field) -> Traced<Option<String>> {
        let is_masked =
            field.taint.as_ref().is_some_and(|it| it.protection.cover != Cover::StandIn);
        let Some(place) = field.place.filter(|_| is_masked) else { return Ok(None) };
        if self.mode != Mode::Revealing {
            return Ok(None);
        }
        let real = self.extra(place.table, Extra::Real(place.column))?.ok_or_else(|| {
            let name = quote(&field.spelling, self.script.dialect);
            Rule::MaskedColumn.refuse(
                format!(
                    "the values of {name} cannot be kept apart from the rest of this statement"
                ),
                "give each table an alias of its own, and no join an alias",
            )
        })?;
        Ok(Some(real))
    }
}
