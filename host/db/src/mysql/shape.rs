//! The form in which a statement runs: each table with its database, and with hints that keep the
//! server off the indexes whose order would tell protected values.

use std::collections::BTreeSet;

use leine_policy::config::Dialect;
use leine_policy::sql::{
    Cover, Index, Kind, Placed, Placement, Reach, Relation, Script, lex_own, mentions, outermost,
};
use leine_policy::{Result, Rule};

use super::stops::Stop;
use super::value::{list, qualified, quote};

/// Views nested deeper than this are not looked into.
const MOST_DEPTH: usize = 24;

/// A stored table under the name that the plan has for it.
#[derive(Clone)]
pub struct Use<'a> {
    pub alias: String,
    pub table: &'a Relation,
    /// Where the query around it stops.
    pub stop: Option<Stop>,
    /// False beneath a view that is read as it is.
    pub takes_hints: bool,
}

pub struct Shaper<'a> {
    pub reach: &'a Reach<'a>,

    /// By table, indexes that the plan would have read in the order of protected values.
    pub banned: BTreeSet<(&'a str, String)>,
    /// Tables of which a range is to be fetched in the order of the primary key.
    pub sorted: BTreeSet<&'a str>,
    /// Whether views give way to their queries, so that their tables can take hints.
    pub inlines_views: bool,
    /// Whether the statement may run by another plan than the one that was explained.
    pub is_erratic: bool,
    /// Whether a name holds a comma, which a plan also puts between names.
    pub has_commas: bool,
    pub uses: Vec<Use<'a>>,
}

impl<'a> Shaper<'a> {
    pub fn new(reach: &'a Reach<'a>) -> Self {
        Self {
            reach,
            banned: BTreeSet::new(),
            sorted: BTreeSet::new(),
            inlines_views: false,
            is_erratic: false,
            has_commas: false,
            uses: Vec::new(),
        }
    }

    pub fn has_masks(&self) -> bool {
        self.reach.connection().protects_columns()
    }

    pub fn shape(&mut self, text: &str) -> Result<String> {
        self.uses.clear();
        let script = Script::parse_own(text, Dialect::MySql)?;
        script.qualify(self.reach.catalog, |place| {
            let relation = self.reach.admitted(Some(&place.name.schema), &place.name.name)?;
            self.place(relation, &place, &script, 0)
        })
    }

    fn place(
        &mut self,
        relation: &'a Relation,
        place: &Placement,
        script: &Script,
        depth: usize,
    ) -> Result<Placed> {
        let name = qualified(&relation.schema, &relation.name);
        if relation.is_view() {
            // Also where it is not needed, this notes the view's tables.
            let query = self.view_query(relation, depth);
            if !self.inlines_views {
                return Ok(Placed::Table { name, hints: place.hints.to_owned() });
            }
            let query = self.as_the_view_runs(relation, query?)?;
            let columns = list(relation.columns.iter().map(|column| quote(&column.name)));
            let view = format!("leine__view_{}_{depth}", self.uses.len());
            return Ok(Placed::Query(format!(
                "WITH {view} ({columns}) AS ({query}) SELECT * FROM {view}"
            )));
        }
        self.uses.push(Use {
            alias: place.alias.to_owned(),
            table: relation,
            stop: Stop::around(script.tokens(), place.at),
            takes_hints: depth == 0 || self.inlines_views,
        });
        if place.is_target {
            return Ok(Placed::Table { name, hints: String::new() });
        }
        let hints = format!("{}{}", place.hints, self.hint(relation));
        let Some(filter) = self.row_fetcher(relation) else {
            return Ok(Placed::Table { name, hints });
        };
        let columns = list(relation.columns.iter().map(|column| quote(&column.name)));
        let (partitions, alias) = (place.partitions, quote(place.alias));
        Ok(Placed::Query(format!(
            "SELECT {columns} FROM {name} {partitions} AS {alias} {hints} WHERE {filter}"
        )))
    }

    fn view_query(&mut self, view: &'a Relation, depth: usize) -> Result<String> {
        let definition = view.definition.as_deref().filter(|_| depth < MOST_DEPTH);
        let script = Script::parse_own(definition.unwrap_or_default(), Dialect::MySql)?;
        script.qualify(self.reach.catalog, |place| match place.relation(self.reach.catalog) {
            Some(part) => self.place(part, &place, &script, depth + 1),
            None => Ok(Placed::Kept),
        })
    }

    /// A view's query in a form that gives the view's rows, in their order.
    fn as_the_view_runs(&self, view: &Relation, query: String) -> Result<String> {
        let tokens = lex_own(&query, Dialect::MySql)?;
        let loses_collation =
            tokens.iter().any(|token| token.kind == Kind::Text) && collations(self.reach).len() > 1;
        if loses_collation
            || tokens.iter().any(|token| token.is_any(&["current_user", "current_role"]))
        {
            let message = "the database can only return the rows of this view in the order of a masked column";
            return Err(Rule::MaskedColumn.refuse(message, "select or filter on other columns"));
        }
        let has = |word| outermost(&tokens, 0..tokens.len()).any(|at| tokens[at].is(word));
        // A subquery keeps its order only with a limit.
        let loses_order =
            self.reach.hides_order(view) && has("order") && !has("limit") && !has("fetch");
        Ok(if loses_order { format!("{query} LIMIT {}", u64::MAX) } else { query })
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
            self.reach.real_uses.compares
                && !self.is_erratic
// It also finds rows whose value only starts alike.
 && !index.shortened.iter().any(|key| self.reach.involves_protected(table, key))
                && !self.banned.contains(&(&*table.name, index.name.clone()))
                && protected
                    .all(|(column, it)| it.cover == Cover::StandIn || it.lookup || !is_key(column))
        })
    }

    /// The telling indexes that nothing keeps the plan from.
    pub fn usable(&self, used: &Use<'a>) -> impl Iterator<Item = &'a Index> {
        let (table, takes_hints) = (used.table, used.takes_hints);
        self.telling(table).filter(move |index| {
            !takes_hints || self.open(table).any(|open| open.name == index.name)
        })
    }

    pub fn hint(&self, table: &'a Relation) -> String {
        let is_closed = |index: &&Index| self.open(table).all(|open| open.name != index.name);
        let closed = self.telling(table).filter(is_closed).map(|index| &index.name);
        let banned =
            self.banned.iter().filter(|(name, _)| *name == table.name).map(|(_, index)| index);
        let names: BTreeSet<_> = closed.chain(banned).map(|index| quote(index)).collect();
        if names.is_empty() { String::new() } else { format!(" IGNORE INDEX ({})", list(names)) }
    }

    /// A condition that is always true but needs the row, as only rows are fetched in sorted order.
    fn row_fetcher(&self, table: &'a Relation) -> Option<String> {
        self.sorted.get(&*table.name)?;
        let is_indexed = |name: &String| {
            table.primary_key.contains(name) || self.open(table).any(|i| i.columns.contains(name))
        };
        let column = table.columns.iter().find(|column| !is_indexed(&column.name))?;
        Some(format!("COALESCE(LENGTH({}), 0) >= 0", quote(&column.name)))
    }
}

/// The collations under which the views were made, as far as the session's character set has them.
pub fn collations(reach: &Reach) -> BTreeSet<String> {
    let made_under =
        reach.relations.iter().filter_map(|view| view.collation.as_ref()?.split_once('_'));
    let is_plain = |rules: &str| rules.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    let usable = made_under.filter(|(set, rules)| {
        set.starts_with("utf8") && is_plain(rules) && !rules.contains("mysql500")
    });
    usable.map(|(_, rules)| format!("utf8mb4_{rules}")).collect()
}
