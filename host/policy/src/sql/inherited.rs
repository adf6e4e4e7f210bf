//! Carries the protection of a view's column down to the column that it shows.
//!
//! The view could otherwise sort by that column, or show it again under another name.

use std::collections::BTreeMap;

use super::catalog::Relation;
use super::lexer::{Kind, could_be};
use super::protection::{Protection, listed};
use super::reach::{Reach, address};
use super::syntax::{Branch, Script, Statement, TableRef};

/// By a relation's address, what guard.toml and the views above it say about each of its columns.
pub(super) type Inherited = BTreeMap<usize, Vec<Option<Protection>>>;

impl<'a> Reach<'a> {
    pub(super) fn inherited_from_views(&self) -> Inherited {
        let own = |relation| listed(self.catalog, self.connection(), relation);
        let mut waiting = Vec::new();
        for view in self.relations.iter().copied().filter(|it| it.is_view()) {
            let columns = own(view).into_iter().enumerate();
            waiting.extend(columns.filter_map(|(at, protection)| Some((view, at, protection?))));
        }
        let mut inherited = Inherited::new();
        while let Some((view, column, protection)) = waiting.pop() {
            // What the agent may read directly is no secret.
            for (part, at) in
                self.shown_by(view, column).into_iter().filter(|(part, _)| !self.is_readable(part))
            {
                let known = &mut inherited.entry(address(part)).or_insert_with(|| own(part))[at];
                if known.is_none() {
                    *known = Some(protection.clone());
                    waiting.push((part, at, protection.clone()));
                }
            }
        }
        inherited
    }

    /// The columns that one of a view passes on, as far as its select lists name them.
    fn shown_by(&self, view: &Relation, column: usize) -> Vec<(&'a Relation, usize)> {
        let script = view
            .definition
            .as_deref()
            .and_then(|it| Script::parse_own(it, self.catalog.dialect).ok());
        let Some(script) = script else { return Vec::new() };
        let [Statement::Read { query, .. }] = &script.statements[..] else { return Vec::new() };
        let mut shown = Vec::new();
        for branch in &query.branches {
            let Branch::Select(select) = branch else { continue };
            let has_star =
                select.items.iter().any(|item| script.is(item.expr.span.end - 1, &["*"]));
            let path = select.items.get(column).map(|item| &script.tokens[item.expr.span.clone()]);
            let (qualifier, name) = match path.unwrap_or_default() {
                _ if has_star => (None, &*view.columns[column].name),
                [name] if name.is_name() => (None, &*name.name),
                [path @ .., qualifier, dot, name]
                    if dot.kind == Kind::Dot
                        && path.iter().all(|it| it.is_name() || it.kind == Kind::Dot) =>
                {
                    (Some(&*qualifier.name), &*name.name)
                }
                _ => continue,
            };
            let is_meant = |table: &&TableRef| {
                let own_name = script.column_name(table.qualifier());
                qualifier.is_none_or(|qualifier| could_be(&own_name, qualifier))
            };
            let mut tables: Vec<_> = script.stored_tables().filter(is_meant).collect();
            // It comes out of a subquery.
            if tables.is_empty() {
                tables.extend(script.stored_tables());
            }
            for part in tables.into_iter().filter_map(|table| script.find(table, self.catalog)) {
                for member in self.catalog.reach([part], |part| part.children.iter()) {
                    let at = member.columns.iter().position(|column| could_be(&column.name, name));
                    shown.extend(at.map(|at| (member, at)));
                }
            }
        }
        shown
    }
}
