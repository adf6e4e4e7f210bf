//! Checks that a statement cannot reach the real values that a cover does not take away: those in
//! a cover's extra columns, and those of the table that a statement changes.
//!
//! They go by tokens alone, and count every name that could be the one in question. So they hold
//! whatever the analysis takes a name to mean.

use super::catalog::{Column, Relation};
use super::cover::Covered;
use super::lexer::could_be;
use super::reach::Reach;
use super::splice::Splices;
use super::syntax::{Script, TableRef, Verb, Write};
use crate::{Result, Rule};

impl Script<'_> {
    pub(super) fn could_name(&self, at: usize, name: &str) -> bool {
        let token = &self.tokens[at];
        (token.is_name() || token.is_declared) && could_be(&self.column_name(at), name)
    }

    /// The tokens that could be the name by which the statement refers to `table`.
    fn mentions_of(&self, table: &TableRef) -> impl Iterator<Item = usize> {
        let name = self.column_name(table.qualifier());
        (0..self.tokens.len())
            .filter(move |at| !self.tokens[*at].is_declared && self.could_name(*at, &name))
    }

    /// Whether the mention of a table at `at` could stand for its whole row, other than by `*`.
    fn is_whole_row(&self, at: usize, table: &TableRef, relation: &Relation) -> bool {
        let naming = &self.dialect.rules().names;
        let is_column = |at: usize| {
            let name = &*self.tokens[at].name;
            let renamed = table.alias.columns.iter().map(|at| &*self.tokens[*at].name);
            let kept = relation.columns.iter().skip(table.alias.columns.len());
            renamed.chain(kept.map(|column| &*column.name)).any(|column| column == name)
        };
        if !naming.rows_are_values || self.is(at + 1, &["("]) {
            false
        } else if self.is(at + 1, &["."]) {
            // `t.f` is `f(t)` unless `t` has such a column.
            let is_attribute = self.tokens.get(at + 2).is_some_and(|next| next.is_name());
            is_attribute
                && !is_column(at + 2)
                && !naming.implicit_columns.contains(&&*self.tokens[at + 2].name)
                && !self.is(at + 3, &["("])
        } else {
            !self.tokens[at].is_label && !is_column(at)
        }
    }

    /// The `*` of the `t.*` that starts at `at`.
    fn star_after(&self, at: usize) -> Option<usize> {
        (self.is(at + 1, &["."]) && self.is(at + 2, &["*"])).then_some(at + 2)
    }

    /// Whether a table's cover can take extra columns that nothing but a select list's `*` could show.
    pub(super) fn can_widen(&self, table: &TableRef, relation: &Relation) -> bool {
        let is_entry = |star: usize| {
            let starts = [star - 2, star.saturating_sub(4)].into_iter();
            starts
                .filter_map(|start| {
                    self.unnamed.binary_search_by_key(&start, |item| item.start).ok()
                })
                .any(|found| self.unnamed[found].end == star + 1)
        };
        let takes_row = |at: usize| {
            self.star_after(at)
                .map_or_else(|| self.is_whole_row(at, table, relation), |star| !is_entry(star))
        };
        let visible = relation.columns.iter().filter(|column| !column.invisible).count();
        !table.in_named_join
            && table.alias.columns.len() <= visible
            && !self.mentions_of(table).any(takes_row)
    }

    /// Refuses unless every `*` that could take in a cover's extra columns has been spelled out.
    pub(super) fn check_stars(
        &self,
        table: &TableRef,
        covered: &Covered,
        splices: &Splices,
    ) -> Result<()> {
        if covered.extras.is_empty() {
            return Ok(());
        }
        let bare = table.reader.iter().flat_map(|reader| &self.readers[*reader].stars).copied();
        let mut stars = bare.chain(self.mentions_of(table).filter_map(|at| self.star_after(at)));
        if stars.all(|star| splices.covers(star)) {
            return Ok(());
        }
        Err(Rule::MaskedColumn.refuse(
            format!("`*` could take in masked values of `{}`", covered.relation.label()),
            "list the columns, or give each table an alias of its own",
        ))
    }

    /// Whether the statement could read a column, by its name or along with the others.
    pub(super) fn may_need(&self, table: &TableRef, column: &Column) -> bool {
        let reader = table.reader.map(|at| &self.readers[at]);
        reader.is_some_and(|reader| reader.has_natural_join || !reader.stars.is_empty())
            || table.in_named_join
            || !table.alias.columns.is_empty()
            || self.mentions_of(table).any(|at| self.star_after(at).is_some())
            || (0..self.tokens.len()).any(|at| self.could_name(at, &column.name))
    }

    /// Whether any token could be a protected column of `relation`, or a `*` with a qualifier.
    /// With `qualifier`, what stands behind another table's name does not count.
    pub(super) fn may_name_protected(
        &self,
        relation: &Relation,
        qualifier: Option<&str>,
        reach: &Reach,
    ) -> bool {
        let is_anothers = |at: usize| {
            let is_other = |own| self.tokens[at - 2].is_name() && !self.could_name(at - 2, own);
            at >= 2 && self.is(at - 1, &["."]) && qualifier.is_some_and(is_other)
        };
        let names = |at: usize| {
            let name = self.tokens[at].unquoted();
            reach.protected(relation).any(|(column, _)| could_be(&name, column))
                || (at >= 2 && self.star_after(at - 2).is_some())
        };
        (0..self.tokens.len()).any(|at| names(at) && !is_anothers(at))
    }

    /// Whether the script is one select that groups nothing, and names protected columns only in its list.
    pub(super) fn only_lists_protected(&self, reach: &Reach) -> bool {
        let from = self.tables.iter().map(|table| table.span.start).min().unwrap_or_default();
        let is_protected = |at: usize| {
            let mut protected = reach.named.iter().flat_map(|relation| reach.protected(relation));
            protected.any(|(column, _)| self.could_name(at, column))
        };
        let renames =
            self.tables.iter().any(|table| table.in_named_join || !table.alias.columns.is_empty());
        matches!(&self.readers[..], [reader] if !reader.has_natural_join)
            && !renames
            && !self.tokens.iter().any(|token| {
                token.is_any(&["group", "distinct", "over", "union", "intersect", "except"])
            })
            && !(from..self.tokens.len()).any(is_protected)
    }

    /// Whether the name at `at` could be a protected column of `target`, or its whole row.
    pub(super) fn could_reach(
        &self,
        at: usize,
        target: &TableRef,
        relation: &Relation,
        reach: &Reach,
    ) -> bool {
        let (token, own) = (&self.tokens[at], self.column_name(target.qualifier()));
        if !token.is_name() || token.is_declared {
            return false;
        }
        if self.could_name(at, &own)
            && (self.star_after(at).is_some() || self.is_whole_row(at, target, relation))
        {
            return true;
        }
        let is_anothers = match at.checked_sub(2) {
            Some(qualifier) if self.is(at - 1, &["."]) => !self.could_name(qualifier, &own),
            _ => token.is_label,
        };
        let mut protected = reach.protected(relation).map(|(column, _)| column);
        let is_plain = |column: &Column| {
            super::lexer::fold(&column.name, self.dialect) == token.name
                && reach.protected(relation).all(|(name, _)| name != column.name)
        };
        !is_anothers
            && !self.is(at + 1, &[".", "("])
            && protected.any(|column| self.could_name(at, column))
            && !relation.columns.iter().any(is_plain)
    }

    /// The table that a statement changes cannot be covered. So every name that could reach its
    /// protected columns must have been replaced by the host's own text.
    pub(super) fn check_target(
        &self,
        write: &Write,
        relation: &Relation,
        reach: &Reach,
        splices: &Splices,
    ) -> Result<()> {
        if reach.shield(relation).is_none() || (write.verb == Verb::Insert && !write.is_upsert) {
            return Ok(());
        }
        let target = &self.tables[write.target];
        // The rows that an insert brings cannot see the table.
        let start = match write.verb {
            Verb::Insert => write.rest.span.start,
            Verb::Update | Verb::Delete => write.target_span.end,
        };
        let reads = write.with.clone().chain(start..write.span.end).filter(|at| {
            !splices.covers(*at)
                && !write.conflict_columns.contains(at)
                && !self.is_inserted_value(*at)
        });
        match { reads }.find(|at| self.could_reach(*at, target, relation, reach)) {
            None => Ok(()),
            Some(at) => Err(Rule::MaskedColumn.refuse(
                format!(
                    "`{}` could stand for masked values of `{}`, which the statement changes",
                    self.tokens[at].text,
                    relation.label()
                ),
                "give each table an alias of its own, and write it before that name",
            )),
        }
    }

    /// Whether the name at `at` stands in `VALUES(…)`, for the value that an upsert brought.
    pub(super) fn is_inserted_value(&self, at: usize) -> bool {
        self.dialect.rules().grammar.mysql_writes
            && at >= 3
            && self.is(at - 1, &["("])
            && self.is(at - 2, &["values", "value"])
            && self.is(at + 1, &[")"])
            // After a bracket or a set operator, `VALUES` starts a query, which may read the row.
            && (self.is(at - 3, &["=", ",", "+", "-"]) || self.is_argument(at - 2))
    }

    /// Whether `at` is the first token in the brackets of a call that takes no query.
    fn is_argument(&self, at: usize) -> bool {
        at >= 2
            && self.is(at - 1, &["("])
            && self.is(at - 2, &["coalesce", "ifnull", "if", "nullif"])
    }
}
