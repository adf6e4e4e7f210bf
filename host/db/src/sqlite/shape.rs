//! The form in which a statement runs: large tables behind a subquery that counts their rows, and
//! hints that keep the planner off the indexes that would tell protected values.

use std::collections::BTreeMap;

use leine_policy::Result;
use leine_policy::config::Dialect;
use leine_policy::sql::{Index, Placed, Reach, Relation, RelationKind, Script, quote};

pub struct Shaper<'a> {
    pub reach: &'a Reach<'a>,
    pub large: Vec<&'a Relation>,
    /// For tables whose index of choice would tell, the hint for each of their mentions in turn.
    /// The last stands for all further ones, and None leaves the statement's own.
    pub hints: BTreeMap<&'a str, Vec<Option<String>>>,
    /// Whether to read large tables through a counting subquery.
    pub counts: bool,
    pub uncounted: Option<&'a Relation>,
    /// By table, the name that each mention has for it.
    pub aliases: BTreeMap<&'a str, Vec<String>>,
}

fn name(name: &str) -> String {
    quote(name, Dialect::Sqlite)
}

/// The hint that has a table read in the order in which it is stored.
pub fn own_order(table: &Relation) -> String {
    // A table without a rowid ignores `NOT INDEXED`, but its key is an index with a name.
    match table.indexes.first().filter(|key| key.columns == table.stored_by) {
        Some(key) if key.name != "primary key" => indexed_by(key),
        _ => "NOT INDEXED".into(),
    }
}

pub fn indexed_by(index: &Index) -> String {
    format!("INDEXED BY {}", name(&index.name))
}

impl<'a> Shaper<'a> {
    pub fn new(reach: &'a Reach<'a>, large: Vec<&'a Relation>) -> Self {
        let (hints, aliases) = Default::default();
        Self { reach, large, hints, counts: true, uncounted: None, aliases }
    }

    pub fn shape(&mut self, text: &str) -> Result<String> {
        self.aliases.clear();
        self.rewrite(text, false)
    }

    /// Notes a mention of `table`, and returns the hint for it.
    fn mention(&mut self, table: &'a Relation, alias: &str) -> Option<String> {
        let aliases = self.aliases.entry(&table.name).or_default();
        aliases.push(alias.to_lowercase());
        let hints = self.hints.get(&*table.name)?;
        hints.get(aliases.len() - 1).or(hints.last())?.clone()
    }

    fn rewrite(&mut self, text: &str, in_view: bool) -> Result<String> {
        let script = Script::parse_own(text, Dialect::Sqlite)?;
        // A subquery has no rowid.
        let is_column = |name: &str| {
            let mut columns = self.reach.relations.iter().flat_map(|relation| &relation.columns);
            name == "oid" && columns.any(|column| column.name.eq_ignore_ascii_case(name))
        };
        let uses_rowid = script.tokens().iter().any(|token| {
            ["rowid", "oid", "_rowid_"].contains(&&*token.name)
                && !(is_column(&token.name) && self.reach.relations.len() == 1)
        });
        script.place_tables(self.reach.catalog, |place| {
            let Some(relation) = place.relation(self.reach.catalog) else {
                return Ok(Placed::Kept);
            };
            let hint = self.mention(relation, place.alias);
            // With its schema, a table in a view cannot be taken for a common table of the agent's.
            let source = format!("main.{}", name(&relation.name));
            if place.is_target {
                let hint = hint.filter(|_| !script.tokens().iter().any(|it| it.is("into")));
                return Ok(hint.map_or(Placed::Kept, |hints| Placed::Table { name: source, hints }));
            }
            let concerns = |table: &&Relation| {
                table.is_respelled
                    || self.hints.contains_key(&*table.name)
                    || self.large.iter().any(|l| l.is(table))
            };
            let is_concerned = self.reach.catalog.beneath([relation]).iter().any(concerns);
            if let Some(definition) = relation.definition.as_ref().filter(|_| is_concerned) {
                let columns: Vec<_> =
                    relation.columns.iter().map(|column| name(&column.name)).collect();
                let query = self.rewrite(definition, true)?;
                let columns = columns.join(", ");
                return Ok(Placed::Query(format!(
                    "WITH leine__view({columns}) AS ({query}) SELECT * FROM leine__view"
                )));
            }
            let hints = hint.unwrap_or_else(|| place.hints.to_owned());
            let counter = self.large.iter().position(|large| large.is(relation));
            if let Some(at) = counter
                .filter(|_| self.counts && !uses_rowid && relation.kind == RelationKind::Table)
            {
                let key = relation.stored_by.first().map_or("_rowid_".to_owned(), |key| name(key));
                return Ok(Placed::Query(format!(
                    "SELECT * FROM {source} {hints} WHERE likelihood(leine_visit({at}, {key}), 1.0)"
                )));
            }
            self.uncounted = counter.map(|at| self.large[at]).or(self.uncounted);
            Ok(if in_view || is_concerned {
                Placed::Table { name: source, hints }
            } else {
                Placed::Kept
            })
        })
    }

    /// Whether the plan builds an index of its own that could carry a protected column.
    pub fn indexes_protected(&self, plan: &[String]) -> bool {
        let protected = self.reach.relations.iter().filter(|it| self.reach.shield(it).is_some());
        let names: Vec<_> = protected
            .flat_map(|table| {
                self.aliases
                    .get(&*table.name)
                    .into_iter()
                    .flatten()
                    .cloned()
                    .chain([table.name.to_lowercase()])
            })
            .collect();
        // A view's own subqueries, and joins in brackets, can hold real values under any name.
        let has_views = self.reach.relations.iter().any(|it| it.is_view());
        let indexed = plan
            .iter()
            .filter_map(|step| Some(step.rsplit_once(" USING AUTOMATIC")?.0.to_lowercase()));
        { indexed }.any(|step| {
            has_views || step.contains("(join-") || names.iter().any(|name| step.ends_with(name))
        })
    }

    /// The table of each step that reads by an index which would tell protected values.
    pub fn telling_steps(&self, plan: &[String]) -> Vec<&'a Relation> {
        let mut tables = Vec::new();
        for table in self.reach.relations.iter().copied() {
            for index in table.indexes.iter().filter(|index| self.reach.is_telling(table, index)) {
                // An alias may look like an index, so every occurrence counts.
                let phrase = format!("INDEX {}", index.name);
                let uses = plan.iter().flat_map(|step| {
                    step.match_indices(&phrase).map(|(at, _)| &step[at + phrase.len()..])
                });
                let tells = |terms: &&str| {
                    (terms.is_empty() || terms.starts_with(' '))
                        && !self.fixes_protected(terms, table, index)
                };
                tables.extend(uses.filter(tells).map(|_| table));
            }
        }
        tables
    }

    /// Whether a step's terms, such as ` (a=? AND b=?)`, give each protected key of an index one value.
    fn fixes_protected(&self, terms: &str, table: &Relation, index: &Index) -> bool {
        let last = index.columns.iter().rposition(|key| self.reach.involves_protected(table, key));
        let mut keys = index.columns.iter().take(last.map_or(0, |last| last + 1));
        let rest = keys.try_fold(terms, |terms, key| {
            let term = terms.strip_prefix(" (").or_else(|| terms.strip_prefix(" AND "))?;
            let is_stored = table.columns.iter().any(|column| column.name == *key);
            term.strip_prefix(if is_stored { key } else { "<expr>" })?
                .strip_prefix("=?")
                .filter(|_| is_stored || !self.reach.involves_protected(table, key))
        });
        rest.is_some() && !self.reach.selects_by_protected(table, index)
    }
}
