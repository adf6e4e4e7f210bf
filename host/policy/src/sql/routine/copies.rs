//! Which columns a trigger fills from the changed row.

use std::collections::{BTreeMap, BTreeSet};

use super::Routine;
use crate::sql::{Catalog, Flow, Flows, Relation};

pub struct Copied<'c> {
    /// A column of the trigger's table, or `*` for its whole row.
    pub from: String,
    pub table: &'c Relation,
    pub column: &'c str,
}

/// By a variable's name, the columns that it may hold.
type Held = BTreeMap<String, BTreeSet<String>>;

fn sources(value: &Flow, own: &Relation, held: &Held) -> BTreeSet<String> {
    let mut sources = BTreeSet::new();
    for path in &value.paths {
        match path.split_once('.').unwrap_or((path, "*")) {
            ("new" | "old", "*") => drop(sources.insert("*".into())),
            ("new" | "old", name) => {
                let named = own.columns.iter().filter(|it| it.name.to_lowercase() == name);
                sources.extend(named.map(|it| it.name.clone()));
            }
            _ => sources.extend(held.get(path).into_iter().flatten().cloned()),
        }
    }
    sources
}

impl Routine {
    /// For the body of a trigger on `own`.
    pub fn copies<'c>(&self, own: &'c Relation, catalog: &'c Catalog) -> Vec<Copied<'c>> {
        let (mut held, mut copies) = (Held::new(), Vec::new());
        let mut note = |from: BTreeSet<String>, table: &'c Relation, at: usize| {
            copies.extend(from.into_iter().map(|from| Copied {
                from,
                table,
                column: &table.columns[at].name,
            }));
        };
        for assigned in &self.assignments {
            let from = sources(&assigned.value, own, &held);
            let name = assigned.target.strip_prefix("new.");
            match own.columns.iter().position(|it| name == Some(&it.name.to_lowercase())) {
                Some(at) => note(from, own, at),
                None => held.entry(assigned.target.clone()).or_default().extend(from),
            }
        }
        for written in &self.writes {
            let schema = Some(&*written.table.schema).filter(|it| !it.is_empty());
            let in_own_schema = || catalog.find(Some(&own.schema), &written.table.name);
            let Some(table) = catalog.find(schema, &written.table.name).or_else(in_own_schema)
            else {
                continue;
            };
            let flows = Flows::of_own(&written.sql, table, catalog.dialect).unwrap_or_default();
            for (at, value) in
                flows.on_insert.iter().enumerate().chain(flows.on_update.iter().enumerate())
            {
                note(sources(value, own, &held), table, at);
            }
        }
        copies
    }
}
