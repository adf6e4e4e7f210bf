//! Everything a statement may touch, and how each part of it is protected.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::catalog::{Catalog, Index, Relation, RelationKind};
use super::functions::{FunctionGuard, is_call};
use super::lexer::lex;
use super::lineage::Analysis;
use super::protection::{ColumnPattern, Cover, Protection, listed, mentions};
use super::scope::Stop;
use super::splice::StandIns;
use super::syntax::{Script, Statement};
use crate::config::{Connection, Dialect};
use crate::rights::{Access, Standing};
use crate::{Error, Result, Rule};

/// Views nested deeper than this are taken to be circular.
const MAX_VIEW_DEPTH: usize = 24;

/// How a relation is protected, directly or through what it is made of.
#[derive(Debug, Default)]
pub struct Shield {
    /// One entry for each of the relation's columns.
    pub columns: Vec<Option<Protection>>,
    /// Why even its unprotected columns would give protected values away.
    pub blocked: Option<String>,
}

impl Shield {
    pub fn protects_any(&self) -> bool {
        self.blocked.is_some() || self.columns.iter().any(Option::is_some)
    }
}

pub struct Reach<'a> {
    pub catalog: &'a Catalog,
    pub(super) access: &'a Access<'a>,
    /// The relations that the statement names.
    pub named: Vec<&'a Relation>,
    /// Those, their partitions, and what lies beneath their views.
    pub relations: Vec<&'a Relation>,
    shields: BTreeMap<usize, Arc<Shield>>,
}

fn address(relation: &Relation) -> usize {
    std::ptr::from_ref(relation).addr()
}

impl<'a> Reach<'a> {
    /// For relations that the caller has found readable or writable.
    pub fn new(
        catalog: &'a Catalog,
        access: &'a Access<'a>,
        named: Vec<&'a Relation>,
    ) -> Result<Self> {
        let connection = access.connection();
        if let Some(pattern) =
            ColumnPattern::all(connection).find(|pattern| !pattern.holds(catalog))
        {
            return Err(pattern.names_nothing(connection));
        }
        let relations = catalog.beneath(named.iter().copied());
        let mut reach = Self { catalog, access, named, relations, shields: BTreeMap::new() };
        if ColumnPattern::all(connection).next().is_some() {
            for relation in reach.relations.clone() {
                reach.add_shield(relation, 0);
            }
        }
        Ok(reach)
    }

    /// Checks the tables and functions that a script names.
    pub(super) fn of(
        script: &Script,
        catalog: &'a Catalog,
        access: &'a Access<'a>,
    ) -> Result<Self> {
        let mut named = Vec::new();
        for table in script.stored_tables() {
            let relation = script.find(table, catalog);
            let written = script.source(table.span.start..table.name + 1);
            let standing =
                relation.map_or(Standing::Hidden, |relation| catalog.standing(access, relation));
            if table.is_target {
                access.require_proposable(&written, |entry| {
                    relation.is_some_and(|r| catalog.is_named_by(entry, r))
                })?;
            } else {
                let label =
                    relation.filter(|_| standing == Standing::OnRequest).map(Relation::label);
                access.require_readable(label.as_deref().unwrap_or(&written), standing)?;
            }
            named.extend(relation);
        }
        // SQLite calls a virtual table like a function.
        for (at, token) in
            script.tokens.iter().enumerate().filter(|_| script.dialect == Dialect::Sqlite)
        {
            let called = catalog.find(None, &token.name).filter(|_| is_call(&script.tokens, at));
            if let Some(table) = called.filter(|table| table.kind == RelationKind::VirtualTable) {
                access.require_readable(token.text, catalog.standing(access, table))?;
                named.push(table);
            }
        }
        for name in script.type_names() {
            let mut namesakes = catalog.relations.get(name).into_iter().flat_map(|all| all.iter());
            if namesakes.any(|table| {
                catalog.standing(access, table) != Standing::Readable && !is_type(name)
            }) {
                return Err(Error::failed(format!("type \"{name}\" does not exist")));
            }
        }
        let reach = Self::new(catalog, access, named)?;
        reach.functions().check(&script.tokens)?;
        for view in reach.relations.iter().filter(|relation| relation.kind == RelationKind::View) {
            reach
                .functions()
                .check(&lex(view.definition.as_deref().unwrap_or_default(), catalog.dialect)?)?;
        }
        Ok(reach)
    }

    pub fn connection(&self) -> &'a Connection {
        self.access.connection()
    }

    pub(super) fn functions(&self) -> FunctionGuard<'a> {
        FunctionGuard { catalog: self.catalog, connection: self.connection() }
    }

    pub fn is_readable(&self, relation: &Relation) -> bool {
        self.catalog.standing(self.access, relation) == Standing::Readable
    }

    /// A relation's name, unless the agent may not know it.
    pub fn public_label(&self, relation: &Relation) -> Option<String> {
        (self.catalog.standing(self.access, relation) != Standing::Hidden).then(|| relation.label())
    }

    /// Whether the agent may know of a table, which need not be in the catalog.
    pub fn may_know(&self, schema: &str, name: &str) -> bool {
        let outline = self.catalog.outline(schema, name);
        self.public_label(self.catalog.find(Some(schema), name).unwrap_or(&outline)).is_some()
    }

    /// The names of the tables whose rights a statement uses.
    pub fn used(&self) -> Vec<String> {
        self.named
            .iter()
            .map(|relation| relation.label())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// A relation that the engine reports, if the statement may touch it.
    pub fn admitted(&self, schema: Option<&str>, name: &str) -> Result<&'a Relation> {
        let relation = self
            .catalog
            .find(schema, name)
            .filter(|found| self.relations.iter().any(|r| r.is(found)));
        relation.ok_or_else(|| {
            Rule::NotGranted.refuse(
                "the statement reaches a table that is not granted",
                "use the tables that `db_tables` lists",
            )
        })
    }

    /// None for a relation with nothing to protect.
    pub fn shield(&self, relation: &Relation) -> Option<&Shield> {
        self.shields
            .get(&address(relation))
            .map(|shield| &**shield)
            .filter(|shield| shield.protects_any())
    }

    pub fn protects_any(&self) -> bool {
        self.shields.values().any(|shield| shield.protects_any())
    }

    /// The protected columns of a relation, by name.
    pub fn protected<'r>(
        &'r self,
        relation: &'r Relation,
    ) -> impl Iterator<Item = (&'r str, &'r Protection)> {
        let protections = self.shield(relation).into_iter().flat_map(|shield| &shield.columns);
        relation
            .columns
            .iter()
            .zip(protections)
            .filter_map(|(column, p)| Some((&*column.name, p.as_ref()?)))
    }

    /// Whether a column's name or an expression from the catalog involves a protected column.
    pub fn involves_protected(&self, relation: &Relation, text: &str) -> bool {
        self.protected(relation).any(|(column, _)| mentions(text, column, self.catalog.dialect))
    }

    /// Whether the order of an index's entries depends on protected values.
    pub fn is_telling(&self, relation: &Relation, index: &Index) -> bool {
        index.columns.iter().any(|key| self.involves_protected(relation, key))
    }

    pub fn refuse_if_blocked(&self, relation: &Relation) -> Result<()> {
        let Some(reason) = self.shield(relation).and_then(|shield| shield.blocked.as_ref()) else {
            return Ok(());
        };
        let name = self
            .public_label(relation)
            .map_or("a table beneath a view".to_owned(), |label| format!("`{label}`"));
        Err(Rule::MaskedColumn.refuse(
            format!("{name} {reason}, so its rows would give masked values away"),
            "use another table or view; `db_describe` shows which columns are masked",
        ))
    }

    /// The refusal of the second layer, which knows the column but not its use.
    pub fn engine_refusal(&self, relation: &Relation, column: &str) -> Error {
        let name = self
            .public_label(relation)
            .map_or("a masked column".to_owned(), |t| format!("`{t}.{column}`"));
        Rule::MaskedColumn.refuse(
            format!("the database reports that the statement depends on the values of {name}"),
            "select a masked column by itself, count it, or test it with IS NULL",
        )
    }

    pub fn full_scan(&self, relation: &Relation) -> Error {
        let limit = self.connection().limits.scan_rows;
        let label = self.public_label(relation);
        let usable = relation.indexes.iter().filter(|index| {
            // Only PostgreSQL can use an index with a protected column without following its order.
            let keys = if self.catalog.dialect == Dialect::Postgres { 1 } else { usize::MAX };
            label.is_some()
                && !index
                    .columns
                    .iter()
                    .take(keys)
                    .any(|key| self.involves_protected(relation, key))
        });
        let mut indexes: Vec<_> =
            usable.map(|index| format!("{} ({})", index.name, index.columns.join(", "))).collect();
        if indexes.is_empty() {
            indexes.push("none".into());
        }
        let name =
            label.map_or("a table beneath the view".to_owned(), |label| format!("`{label}`"));
        Rule::FullScan.refuse(
            format!("the statement would read more than {limit} rows of {name} (`limits.scan_rows`)"),
            format!(
                "filter narrowly on an indexed column, or use LIMIT without a filter, in index order; usable indexes: {}",
                indexes.join(", ")
            ),
        )
    }

    fn add_shield(&mut self, relation: &'a Relation, depth: usize) {
        if self.shields.contains_key(&address(relation)) {
            return;
        }
        let mut shield =
            Shield { columns: listed(self.catalog, self.connection(), relation), blocked: None };
        if relation.system {
            shield.blocked = Some("rests on a system catalog".into());
        } else if depth == MAX_VIEW_DEPTH {
            shield.blocked = Some("is made of views nested too deeply to follow".into());
        } else {
            let catalog = self.catalog;
            let parts: Vec<_> =
                relation.depends.iter().filter_map(|name| catalog.get(name)).collect();
            for part in
                parts.iter().filter(|part| !part.is(relation) && relation.policies.is_empty())
            {
                self.add_shield(part, depth + 1);
            }
            if relation.is_view() {
                self.trace_view(relation, &parts, &mut shield);
            } else {
                self.trace_table(relation, &parts, &mut shield);
            }
        }
        self.shields.insert(address(relation), Arc::new(shield));
    }

    fn trace_table(&self, table: &Relation, parts: &[&Relation], shield: &mut Shield) {
        let dialect = self.catalog.dialect;
        let source = |columns: &[Option<Protection>], text: &str| {
            let mut protected = table.columns.iter().zip(columns);
            protected
                .find_map(|(column, p)| p.clone().filter(|_| mentions(text, &column.name, dialect)))
        };
        // One generated column may build on another, in any order.
        while let Some((at, from)) = table.columns.iter().enumerate().find_map(|(at, column)| {
            let expression = column.generated.as_ref().filter(|_| shield.columns[at].is_none())?;
            Some((at, source(&shield.columns, expression)?))
        }) {
            shield.columns[at] = Some(Protection { cover: Cover::Derived, lookup: false, ..from });
        }
        let involved =
            |texts: &[String]| texts.iter().any(|text| source(&shield.columns, text).is_some());
        let indexes_protected = shield.protects_any()
            || parts.iter().any(|part| !part.system && self.shield(part).is_some());
        shield.blocked = if involved(&table.stored_by) {
            Some("is stored in the order of a masked column".into())
        } else if involved(&table.policies) {
            Some("has row security that rests on a masked column".into())
        } else if table.kind == RelationKind::VirtualTable && indexes_protected {
            Some("can be searched by the values of a masked column".into())
        } else {
            None
        };
    }

    fn trace_view(&self, view: &Relation, parts: &[&Relation], shield: &mut Shield) {
        let definition = view.definition.as_deref().unwrap_or_default();
        if !definition.is_empty()
            && !parts.is_empty()
            && (parts.len() == view.depends.len() || self.catalog.dialect != Dialect::MySql)
            && parts.iter().all(|part| self.shield(part).is_none())
        {
            return;
        }
        let stand_ins = StandIns::default();
        let traced = Script::parse(definition, self.catalog.dialect).map_err(Stop::from).and_then(
            |script| {
                let [Statement::Read { query, .. }] = &script.statements[..] else {
                    return Ok(None);
                };
                Analysis::new(&script, self, &stand_ins, true).query(query, None).map(Some)
            },
        );
        match traced {
            Ok(Some(output)) if !output.is_tainted() => {}
            Ok(Some(output)) if !output.open && output.columns.len() == shield.columns.len() => {
                for (own, column) in shield.columns.iter_mut().zip(output.columns) {
                    let inherited = column.taint.map(|taint| taint.protection);
                    let strictness =
                        |p: &Option<Protection>| p.as_ref().map(|p| (p.cover, !p.lookup));
                    if strictness(&inherited) > strictness(own) {
                        *own = inherited;
                    }
                }
            }
            Err(Stop::Misuse(misuse)) => {
                shield.blocked = Some(format!("uses a masked column {}", misuse.usage))
            }
            _ => shield.blocked = Some("cannot be traced to unmasked columns".into()),
        }
    }
}

/// Built-in types win over a table of the same name.
fn is_type(name: &str) -> bool {
    ["date", "time", "text", "name", "money", "point", "line", "path", "box", "interval", "json"]
        .contains(&name)
}
