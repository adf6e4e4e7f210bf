//! Grouping by a table's key, which determines its other columns.

use std::collections::BTreeSet;

use super::analysis::{Analysis, Mode, Traced};
use super::catalog::Index;
use super::cover::{Extra, Place};
use super::lexer::Kind;
use super::parse::Parser;
use super::scope::{Field, Found, Scope};
use super::splice::quote;
use super::syntax::{Branch, Clause, Expr, Query, Select, Span};
use super::uses::Site;

impl Analysis<'_> {
    /// Notes each table of `scope` whose whole key the select groups by.
    pub fn find_keys(&mut self, select: &Select, scope: &Scope) -> Traced<()> {
        let keys = select.clauses.iter().filter(|(clause, _)| *clause == Clause::GroupBy);
        let Some((_, last)) = keys.clone().next_back() else { return Ok(()) };
        self.spend(scope.size() * select.clauses.len())?;
        let mut places = BTreeSet::new();
        for (_, key) in keys {
            self.note_set_members(key.span.clone(), scope)?;
            places.extend(self.in_every_set(key.span.clone(), scope));
        }
        self.in_sets.retain(|place| !places.contains(place));
        let planning = &self.script.dialect.rules().planning;
        let rolls_up = self.script.is(last.span.end - 1, &["rollup"]);
        for table in scope.sources.iter().filter_map(|source| source.table) {
            let Some(relation) = self.script.find(&self.script.tables[table], self.reach.catalog)
            else {
                continue;
            };
            let is_grouped = |key: &String| {
                let column = relation.columns.iter().position(|it| it.name == *key && it.not_null);
                column.is_some_and(|column| places.contains(&Place { table, column }))
            };
            let is_hidden = |index: &&Index| {
                index.unique
                    && index.predicate.is_none()
                    && self.reach.is_telling(relation, index)
                    && index.columns.iter().all(is_grouped)
            };
            let by_key = !relation.primary_key.is_empty()
                && relation.primary_key.iter().all(|key| {
                    let column = relation.columns.iter().position(|it| it.name == *key);
                    column.is_some_and(|column| places.contains(&Place { table, column }))
                });
            let by_tokens = planning.unique_keys_determine
                && !rolls_up
                && relation.indexes.iter().any(|it| is_hidden(&it));
            if by_key || by_tokens {
                self.keyed.insert(table, last.span.end);
            }
            if (by_key && planning.keys_determine_tables_only) || (by_tokens && !by_key) {
                self.keys_lost.insert(table);
            }
        }
        Ok(())
    }

    /// The columns that one entry of `GROUP BY` puts into each of its groupings.
    fn in_every_set(&self, entry: Span, scope: &Scope) -> BTreeSet<Place> {
        let parser = Parser::new(&self.script.tokens, self.script.dialect);
        let place = |span| self.grouping_key(&Expr { span, subqueries: Vec::new() }, scope)?.place;
        let mut rest = entry.clone();
        let has_sets = parser.eat(&mut rest, &["grouping"]) && parser.eat(&mut rest, &["sets"]);
        let Some(sets) = parser.brackets(&mut rest).filter(|_| has_sets) else {
            return place(entry).into_iter().collect();
        };
        let members = |set: Span| -> BTreeSet<Place> {
            let list = parser.brackets(&mut set.clone()).unwrap_or(set);
            parser.commas(list).into_iter().filter_map(place).collect()
        };
        parser.commas(sets).into_iter().map(members).reduce(|a, b| &a & &b).unwrap_or_default()
    }

    fn note_set_members(&mut self, set: Span, scope: &Scope) -> Traced<()> {
        let parser = Parser::new(&self.script.tokens, self.script.dialect);
        let mut rest = set;
        while parser.eat(&mut rest, &["rollup", "cube", "grouping", "sets"]) {}
        let Some(members) = parser.brackets(&mut rest).filter(|_| rest.is_empty()) else {
            return Ok(());
        };
        for span in parser.commas(members) {
            self.spend(scope.size())?;
            let member = Expr { span: span.clone(), subqueries: Vec::new() };
            match self.grouping_key(&member, scope) {
                Some(field) => self.in_sets.extend(field.place),
                None => self.note_set_members(span, scope)?,
            }
        }
        Ok(())
    }

    /// Sorting groups by tokens that the agent does not see would only shuffle them.
    pub fn leave_groups_unsorted(&mut self, query: &Query, scope: &Scope) {
        let [Branch::Select(select)] = &query.branches[..] else { return };
        let first = select.clauses.iter().find(|(clause, _)| *clause == Clause::GroupBy);
        let Some((_, first)) = first.filter(|_| self.reach.catalog.habits.sorts_groups) else {
            return;
        };
        let taint = self.grouping_key(first, scope).and_then(|key| key.taint.as_ref());
        let has_order = query.clauses.iter().any(|(clause, _)| *clause == Clause::OrderBy)
            || (first.span.start..select.span.end).any(|at| self.script.is(at, &["rollup"]));
        if taint.is_some_and(|taint| self.is_comparable(taint)) && !has_order {
            self.splices.replace(select.span.end..select.span.end, "ORDER BY NULL".into());
        }
    }

    /// The column that an entry of `GROUP BY` names, or gives the position of.
    fn grouping_key<'s>(&self, key: &Expr, scope: &'s Scope) -> Option<&'s Field> {
        let site = Site { expr: key, clause: Clause::GroupBy, scope };
        let span = self.without_brackets(key.span.clone(), site);
        if let [number] = &self.script.tokens[span.clone()]
            && number.kind == Kind::Number
        {
            return scope.at_position(number.text)?;
        }
        if !self.is_path(&span, site) {
            return None;
        }
        match self.resolve(&span, scope) {
            Found::Column(_, field) | Found::Alias(field) => Some(field),
            _ => None,
        }
    }

    /// Whether grouping by a column changes nothing, as its table's key is grouped by too.
    /// A view groups by real values, and so may return its groups in their order.
    pub fn is_determined(&self, place: Option<Place>) -> bool {
        self.mode != Mode::View && place.is_some_and(|place| self.keyed.contains_key(&place.table))
    }

    /// Whether the token at `at` sees the rows of a table before they are grouped.
    pub fn is_ungrouped(&self, table: usize, at: usize) -> bool {
        let reader = self.script.tables[table].reader.map(|reader| &self.script.readers[reader]);
        reader.and_then(|it| it.before_grouping.as_ref()).is_none_or(|span| span.contains(&at))
    }

    /// The columns that the engine would take as determined in a table, but not in its cover.
    fn undetermined(&self) -> Vec<Place> {
        let is_keyed_cover = |place: &&Place| {
            !self.in_sets.contains(place)
                && self.keys_lost.contains(&place.table)
                && self.covers.tables.contains_key(&place.table)
        };
        self.grouped.iter().filter(is_keyed_cover).copied().collect()
    }

    fn needs_text_form(&self, place: Place) -> bool {
        let relation = self.covers.tables[&place.table].relation;
        let column = &relation.columns[place.column];
        column.value_type.ungroupable
            && self.script.dialect.rules().planning.keys_determine_tables_only
            && self.reach.protected(relation).all(|(name, _)| name != column.name)
    }

    /// Columns without equality, such as `json`, can only be grouped by their text.
    pub fn add_text_forms(&mut self) -> Traced<()> {
        for place in self.undetermined() {
            if self.needs_text_form(place) {
                self.extra(place.table, Extra::AsText(place.column))?;
            }
        }
        Ok(())
    }

    /// What to read for a column of a grouped cover that has only its text in the grouping.
    pub fn text_form(&self, place: Place) -> Option<String> {
        let (covered, extra) = (self.covers.tables.get(&place.table)?, Extra::AsText(place.column));
        let column = &covered.relation.columns[place.column];
        // A cast to a domain would run its checks, so it is made only where it shows.
        let asks_type = self.script.tokens.iter().any(|token| token.name == "pg_typeof");
        let type_name = if asks_type { &column.type_name } else { &column.value_type.name };
        let name = || self.covers.name_of(place.table, extra);
        covered.extras.contains(&extra).then(|| format!("({}::{type_name})", name()))
    }

    /// Adds to each grouping by a cover's key the columns that the key determines.
    pub fn complete_groupings(&mut self) {
        for place in self
            .undetermined()
            .into_iter()
            .filter(|place| self.text_form(*place).is_none())
            .collect::<Vec<_>>()
        {
            let (table, relation) =
                (&self.script.tables[place.table], self.covers.tables[&place.table].relation);
            let name = match table.alias.columns.get(place.column) {
                Some(renamed) => self.script.tokens[*renamed].text.to_owned(),
                None => quote(&relation.columns[place.column].name, self.script.dialect),
            };
            let end = self.keyed[&place.table];
            self.splices
                .replace(end..end, format!(", {}.{name}", self.covers.qualifier(place.table)));
        }
        for (table, end) in self.keyed.iter().filter(|(table, _)| self.keys_lost.contains(table)) {
            let extras = self.covers.tables.get(table).into_iter().flat_map(|cover| &cover.extras);
            let is_output = |extra: &&Extra| match extra {
                Extra::Real(_) => self.mode == Mode::Revealing,
                Extra::Shared(..) => false,
                Extra::Shown(_) | Extra::AsText(_) | Extra::Computed(_) | Extra::Implicit(_) => {
                    true
                }
            };
            for extra in extras.filter(is_output) {
                self.splices
                    .replace(*end..*end, format!(", {}", self.covers.name_of(*table, *extra)));
            }
        }
    }
}
