//! The form in which a statement runs: each protected relation is read through a derived table.
//!
//! That table has placeholders where the masked columns were, and ignores their indexes. The server
//! merges it into the query, so the other indexes still work.

use std::collections::BTreeSet;

use leine_policy::config::Dialect;
use leine_policy::sql::{
    Cover, Index, MASKED, Placement, Protection, Reach, Relation, Script, mentions,
};
use leine_policy::{Result, hooks};

use super::catalog::INVISIBLE;
use super::stops::Stop;
use super::value::{list, qualified, quote};

/// Views nested deeper than this are not looked into.
const MOST_DEPTH: usize = 24;

/// Which protected columns keep their values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exposure {
    /// They are left out, so that the server rejects any mention of them.
    Absent,
    None,
    /// Stand-ins and lookups, which the statement compares or turns into tokens.
    Compared,
    /// For an export.
    All,
}

/// A stored table under the name that the plan has for it.
pub struct Use<'a> {
    pub alias: String,
    pub table: &'a Relation,
    /// Where the query around it stops.
    pub stop: Option<Stop>,
}

pub struct Shaper<'a> {
    pub reach: &'a Reach<'a>,
    pub exposure: Exposure,
    /// Indexes on compared columns that the plan would have read in the order of their values.
    pub banned: BTreeSet<(&'a str, &'a str)>,
    /// Tables of which a range is to be fetched in the order of the primary key.
    pub sorted: BTreeSet<&'a str>,
    pub uses: Vec<Use<'a>>,
}

impl<'a> Shaper<'a> {
    pub fn new(reach: &'a Reach<'a>, exposure: Exposure) -> Self {
        Self { reach, exposure, banned: BTreeSet::new(), sorted: BTreeSet::new(), uses: Vec::new() }
    }

    pub fn shape(&mut self, text: &str) -> Result<String> {
        self.uses.clear();
        let script = Script::parse(text, Dialect::MySql)?;
        script.qualify(self.reach.catalog, |place| {
            let relation = self.reach.admitted(Some(&place.name.schema), &place.name.name)?;
            if !hooks::enabled("no-engine-check") {
                self.reach.refuse_if_blocked(relation)?;
            }
            let source = self.source(relation, &place, &script, 0)?;
            Ok(match self.columns(relation).filter(|_| !place.is_target) {
                Some(columns) => {
                    let filter = self.row_fetcher(relation).unwrap_or_default();
                    format!("(SELECT {columns} FROM {source}{filter}) AS {}", place.alias)
                }
                None => source,
            })
        })
    }

    /// The relation itself with its alias and hints, or the query of a view whose tables need hints.
    fn source(
        &mut self,
        relation: &'a Relation,
        place: &Placement,
        script: &Script,
        depth: usize,
    ) -> Result<String> {
        let (stored, alias) = (qualified(&relation.schema, &relation.name), place.alias);
        if relation.is_view() {
            let beneath = self.reach.catalog.beneath([relation]);
            let needs_hints = beneath.iter().any(|table| self.telling(table).next().is_some());
            return match self.view_query(relation, depth) {
                Ok(query) if needs_hints => {
                    let columns = list(relation.columns.iter().map(|c| quote(&c.name)));
                    let view = format!("leine_view_{}_{depth}", self.uses.len());
                    Ok(format!(
                        "(WITH {view} ({columns}) AS ({query}) SELECT * FROM {view}) AS {alias}"
                    ))
                }
                // Such as a call of a stored function that the catalog did not show.
                Err(error) if needs_hints || error.rule().is_none() => Err(error),
                _ => Ok(format!("{stored} AS {alias}")),
            };
        }
        let bare = alias.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
        self.uses.push(Use {
            alias: bare.map_or(alias.to_owned(), |bare| bare.replace("``", "`")),
            table: relation,
            stop: Stop::around(script.tokens(), place.at),
        });
        if place.is_target {
            // INSERT takes no alias, and DELETE none on older servers.
            let is_renamed = script.tokens()[place.at].text != alias;
            return Ok(if is_renamed { format!("{stored} AS {alias}") } else { stored });
        }
        let names_partitions = place.hints.to_lowercase().starts_with("partition");
        let end = place.hints.find(')').filter(|_| names_partitions).map_or(0, |at| at + 1);
        let (partitions, hints) = place.hints.split_at(end);
        Ok(format!("{stored} {partitions} AS {alias} {hints}{}", self.hint(relation)))
    }

    fn view_query(&mut self, view: &'a Relation, depth: usize) -> Result<String> {
        let definition = view.definition.as_deref().filter(|_| depth < MOST_DEPTH);
        let script = Script::parse(definition.unwrap_or_default(), Dialect::MySql)?;
        script.qualify(self.reach.catalog, |place| match place.relation(self.reach.catalog) {
            Some(part) => self.source(part, &place, &script, depth + 1),
            None => Ok(format!(
                "{} AS {}",
                qualified(&place.name.schema, &place.name.name),
                place.alias
            )),
        })
    }

    fn keeps(&self, protection: &Protection) -> bool {
        match self.exposure {
            Exposure::Absent | Exposure::None => false,
            Exposure::Compared => protection.cover == Cover::StandIn || protection.lookup,
            Exposure::All => true,
        }
    }

    /// The select list of a relation's derived table, if it needs one.
    fn columns(&self, relation: &Relation) -> Option<String> {
        let shield = self.reach.shield(relation);
        // The analysis takes `*` to be every column.
        let hides_columns = relation.columns.iter().any(|c| c.type_name.ends_with(INVISIBLE));
        if shield.is_none() && !(hides_columns && self.reach.protects_any()) {
            return None;
        }
        let shield = shield.filter(|_| !hooks::enabled("no-engine-check"));
        let columns = relation.columns.iter().enumerate().filter_map(|(at, column)| {
            let name = quote(&column.name);
            match shield.and_then(|shield| shield.columns[at].as_ref()) {
                Some(_) if self.exposure == Exposure::Absent => None,
                Some(protection) if self.keeps(protection) => Some(name),
                Some(protection) if protection.cover == Cover::Derived => {
                    Some(format!("'{MASKED}' AS {name}"))
                }
                Some(_) => Some(format!("IF({name} IS NULL, NULL, '{MASKED}') AS {name}")),
                None => Some(name),
            }
        });
        Some(list(columns)).filter(|list| !list.is_empty()).or(Some("1 AS leine_none".into()))
    }

    /// The indexes whose order depends on protected values.
    fn telling(&self, table: &'a Relation) -> impl Iterator<Item = &'a Index> + use<'a> {
        let reach = self.reach;
        let indexes = table.indexes.iter().filter(|index| index.predicate.is_none());
        indexes.filter(move |index| reach.is_telling(table, index))
    }

    /// The telling indexes that the plan may still use, to look up a token or a typed value.
    pub fn open(&self, table: &'a Relation) -> impl Iterator<Item = &'a Index> {
        self.telling(table).filter(move |index| {
            let mut protected = self.reach.protected(table);
            let is_key = |column| index.columns.iter().any(|k| mentions(k, column, Dialect::MySql));
            !self.banned.contains(&(&*table.name, &*index.name))
                && protected.all(|(column, protection)| self.keeps(protection) || !is_key(column))
        })
    }

    pub fn hint(&self, table: &'a Relation) -> String {
        let is_closed = |index: &&Index| self.open(table).all(|open| open.name != index.name);
        match list(self.telling(table).filter(is_closed).map(|index| quote(&index.name))) {
            names if names.is_empty() => names,
            names => format!(" IGNORE INDEX ({names})"),
        }
    }

    /// A condition that is always true but needs the row, as only rows are fetched in sorted order.
    fn row_fetcher(&self, table: &'a Relation) -> Option<String> {
        self.sorted.get(&*table.name)?;
        let is_indexed = |name: &String| {
            table.primary_key.contains(name) || self.open(table).any(|i| i.columns.contains(name))
        };
        let column = table.columns.iter().find(|column| !is_indexed(&column.name))?;
        Some(format!(" WHERE COALESCE(LENGTH({}), 0) >= 0", quote(&column.name)))
    }
}
