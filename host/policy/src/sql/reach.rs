//! Everything a statement may touch, and how each part of it is protected.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::catalog::{Catalog, Function, Index, Name, Relation, RelationKind};
use super::functions::{Called, FunctionGuard, listed};
use super::lexer::{could_be, fold, lex_own};
use super::protection::{ColumnPattern, Cover, Protection, mentions};
use super::shield::{Blocked, Shield};
use super::syntax::Script;
use super::types::is_built_in;
use crate::config::Connection;
use crate::rights::{Access, Standing};
use crate::{Error, Result, Rule};

pub struct Reach<'a> {
    pub catalog: &'a Catalog,
    pub(super) access: &'a Access<'a>,
    /// The relations that the statement names.
    pub named: Vec<&'a Relation>,
    /// Those, their partitions, and what lies beneath their views.
    pub relations: Vec<&'a Relation>,
    /// Refused functions that the statement may or may not call. The backend must ask the engine.
    pub suspects: Vec<&'a Function>,
    /// Whether the statement has a name or a `*` that could stand for a protected column.
    pub may_read_protected: bool,
    pub real_uses: RealUses,
    /// Whether it names a view that leaves out rows of a table that is not granted.
    pub hides_rows: bool,
    /// Whether it could fail on such a row.
    pub needs_barriers: bool,
    /// Whether none of its conditions is repeated inside a barrier, as it has failed once.
    pub is_repeated: bool,
    /// The tokens that name such a table as a type.
    pub(super) absent_types: BTreeSet<usize>,
    pub(super) shields: BTreeMap<usize, Arc<Shield>>,
}

/// What a statement does with real values.
#[derive(Clone, Copy, Default)]
pub struct RealUses {
    /// It compares them, so that an index on them may be of use.
    pub compares: bool,
    /// A join could sort or hash them.
    pub equates: bool,
    /// It works anything out from them.
    pub reads: bool,
}

/// The refusal for a statement that has no plan but in the order of protected values.
pub fn telling_order() -> Error {
    let message = "the database can only return these rows in the order of a masked column";
    Rule::MaskedColumn.refuse(message, "join or filter on other columns")
}

pub(super) fn address(relation: &Relation) -> usize {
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
        if !(catalog.skips_masks && named.is_empty())
            && let Some(entry) = ColumnPattern::unmatched(connection, catalog).first()
        {
            return Err(ColumnPattern::names_nothing(entry, connection));
        }
        let relations = catalog.beneath(named.iter().copied());
        let mut reach = Self {
            catalog,
            access,
            named,
            relations,
            suspects: Vec::new(),
            may_read_protected: false,
            real_uses: RealUses::default(),
            needs_barriers: false,
            is_repeated: false,
            hides_rows: false,
            absent_types: BTreeSet::new(),
            shields: BTreeMap::new(),
        };
        if connection.protects_columns() {
            let inherited = reach.inherited_from_views();
            for relation in reach.relations.clone() {
                reach.add_shield(relation, &inherited, 0);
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
            let written = script.source(table.path.clone());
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
        let calls = &script.dialect.rules().calls;
        for token in script.called_tables.iter().map(|at| &script.tokens[*at]) {
            let table = catalog.find(None, &token.name);
            let is_function =
                listed(calls.plain_tables, &token.name) || listed(calls.prying, &token.name);
            if calls.callable_tables && (table.is_some() || !is_function) {
                let standing = table.map_or(Standing::Hidden, |it| catalog.standing(access, it));
                access.require_readable(token.text, standing)?;
                named.extend(table);
            }
        }
        let mut reach = Self::new(catalog, access, named)?;
        for (at, name) in script.type_names().into_iter().filter(|(_, name)| !is_built_in(name)) {
            let mut namesakes = catalog.relations.get(name).into_iter().flat_map(|all| all.iter());
            // Behind a dot, only the name of an array can be a table's type, and a column comes first.
            let token = &script.tokens[at];
            let is_column = || {
                reach.relations.iter().flat_map(|it| &it.columns).any(|it| it.name == token.name)
            };
            let is_field = script.is_attribute(at) && (!token.name.starts_with('_') || is_column());
            if !is_field && namesakes.any(|table| !reach.is_readable(table)) {
                reach.absent_types.insert(at);
            }
        }
        let hiding: Vec<_> =
            reach.named.iter().filter(|view| reach.leaves_out_hidden_rows(view)).collect();
        let fragile: Vec<_> = hiding.iter().flat_map(|view| reach.fragile_columns(view)).collect();
        reach.hides_rows = !hiding.is_empty();
        reach.needs_barriers = reach.hides_rows && script.may_fail_early(&fragile);
        reach.suspects = reach.functions().check(script, &reach.absent_types)?;

        reach.refuse_key_alias(script)?;
        reach.refuse_captures(script)?;
        let takes_all = script.readers.iter().any(|it| it.has_natural_join || !it.stars.is_empty())
            || script.tables.iter().any(|it| it.in_named_join || !it.alias.columns.is_empty());
        let mut protected = reach.relations.iter().filter(|it| reach.shield(it).is_some());
        reach.may_read_protected =
            protected.any(|it| takes_all || script.may_name_protected(it, None, &reach));
        reach.require_usable()?;
        Ok(reach)
    }

    /// Refuses relations that no statement could read.
    pub fn require_usable(&self) -> Result<()> {
        self.relations.iter().try_for_each(|relation| self.check_definition(relation))?;
        // A partition can be stored in another order than its parent.
        let parts = self.relations.iter().filter(|it| !it.parents.is_empty());
        self.named.iter().chain(parts).try_for_each(|relation| self.refuse_if_blocked(relation))
    }

    /// Refuses the engine's other name for a table's key, where that could be a protected column.
    fn refuse_key_alias(&self, script: &Script) -> Result<()> {
        let Some(alias) = script.dialect.rules().names.key_alias else { return Ok(()) };
        let has_protected_key = |table: &&Relation| {
            match &table.primary_key[..] {
                // Any unique key may take its place.
                [] => self.shield(table).is_some(),
                key => key.iter().any(|column| self.involves_protected(table, column)),
            }
        };
        if self.named.iter().any(has_protected_key)
            && script.tokens.iter().any(|token| could_be(&token.unquoted(), alias))
        {
            let message = format!("`{alias}` could stand for a masked column here");
            return Err(Rule::MaskedColumn.refuse(message, "write the name of the column"));
        }
        Ok(())
    }

    /// Refuses a relation that is broken, and a view that calls what the agent may not.
    fn check_definition(&self, relation: &Relation) -> Result<()> {
        let name =
            self.public_label(relation).map_or("a part of a view".into(), |it| format!("`{it}`"));
        if let Some(fault) = &relation.fault {
            let detail =
                if self.is_readable(relation) { format!(": {fault}") } else { String::new() };
            return Err(Error::failed(format!("{name} cannot be read{detail}")));
        }
        let Some(definition) = &relation.definition else { return Ok(()) };
        if relation.kind != RelationKind::View {
            return Ok(());
        }
        if self.catalog.dialect.rules().calls.overloading {
            self.functions().check_json_casts(crate::text::words(definition))?;
            return relation.calls.iter().try_for_each(|function| self.functions().judge(function));
        }
        if definition.is_empty() {
            let rule = if self.protects_any() { Rule::MaskedColumn } else { Rule::Function };
            return Err(rule.refuse(
                format!(
                    "the login cannot see what {name} is made of, so it could call or show anything"
                ),
                "a person can grant the login SHOW VIEW on it",
            ));
        }
        self.functions().check_definition(&Script::parse_own(definition, self.catalog.dialect)?)
    }

    /// Refuses a suspect that the engine will call.
    pub fn check_calls(&self, called: &Called) -> Result<()> {
        let mut suspects = self.suspects.iter().filter(|function| called.includes(function));
        suspects.try_for_each(|function| self.functions().judge(function))
    }

    /// Counts rows against the budget for scans, whether or not the read then succeeds. The last note holds.
    pub fn note_scan(&self, rows: u64) {
        self.access.note_scan(rows);
    }

    /// Whether a plan may show what follows the lengths of masked values: pages, and estimates made from them.
    pub fn shows_sizes(&self) -> bool {
        let has_tokens = self
            .relations
            .iter()
            .any(|table| self.protected(table).any(|(_, it)| it.cover == Cover::StandIn));
        let tells = self.real_uses.compares
            || self.real_uses.reads
            || has_tokens
            || self.passes_hidden_rows()
            || self.computes_on_protected();
        !tells && (self.connection().diagnostics || !self.protects_any())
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

    /// Whether the steps of a plan may meet rows that the agent does not get, also behind a barrier
    /// or a policy of the database's own.
    pub fn passes_hidden_rows(&self) -> bool {
        let rests_on_hidden = || self.relations.iter().any(|it| !self.is_readable(it));
        self.hides_rows
            || self
                .relations
                .iter()
                .any(|it| !it.policies.is_empty() || (it.is_barrier && rests_on_hidden()))
    }

    /// Whether a view computes on real values, so that an error while it runs could quote one.
    pub fn computes_on_protected(&self) -> bool {
        let views = self.relations.iter().filter(|it| it.kind == RelationKind::View);
        views.flat_map(|view| self.protected(view)).any(|(_, it)| it.cover == Cover::Derived)
    }

    /// Whether a view computes on a table that is not granted, in a way that could fail and quote it.
    pub fn computes_on_hidden(&self) -> bool {
        let may_fail = |view: &Relation| {
            let script = Script::parse_own(
                view.definition.as_deref().unwrap_or_default(),
                self.catalog.dialect,
            );
            script.map_or(true, |script| script.may_fail(0..script.tokens.len(), false))
        };
        let is_hidden = |name: &Name| self.catalog.get(name).is_none_or(|it| !self.is_readable(it));
        let mut views = self.relations.iter().filter(|it| it.kind == RelationKind::View);
        views.any(|view| view.depends.iter().any(is_hidden) && may_fail(view))
    }

    /// The tables of which row security shows the login only some rows, or the views above those that it may not know.
    pub fn filtered_by_row_security(&self) -> BTreeSet<String> {
        let mut filtered = BTreeSet::new();
        for named in &self.named {
            let views = self.catalog.beneath([*named]).into_iter().filter(|it| it.reads_as_login);
            let read =
                views.flat_map(|view| &view.depends).filter_map(|name| self.catalog.get(name));
            for table in read.chain([*named]).filter(|it| it.filters_rows) {
                filtered.insert(self.public_label(table).unwrap_or_else(|| named.label()));
            }
        }
        filtered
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

    /// Like [`Self::protected`], but all columns of a view that could not be traced.
    pub fn possibly_protected<'r>(
        &'r self,
        relation: &'r Relation,
    ) -> impl Iterator<Item = &'r str> {
        let is_untraced = relation.is_view() && self.blocked(relation).is_some();
        let all = relation.columns.iter().filter(move |_| is_untraced).map(|column| &*column.name);
        all.chain(self.protected(relation).map(|(name, _)| name))
    }

    /// Whether a column's name or an expression from the catalog involves a protected column.
    pub fn involves_protected(&self, relation: &Relation, text: &str) -> bool {
        self.protected(relation).any(|(column, _)| mentions(text, column, self.catalog.dialect))
    }

    /// Whether an index's entries, or their order, depend on protected values.
    pub fn is_telling(&self, relation: &Relation, index: &Index) -> bool {
        index.columns.iter().any(|key| self.involves_protected(relation, key))
            || self.selects_by_protected(relation, index)
    }

    /// Whether it takes more than a test for NULL of a protected column to be in a partial index.
    pub fn selects_by_protected(&self, relation: &Relation, index: &Index) -> bool {
        let predicate = index.predicate.as_ref().filter(|it| self.involves_protected(relation, it));
        let (Some(predicate), dialect) = (predicate, self.catalog.dialect) else { return false };
        let Ok(tokens) = lex_own(predicate, dialect) else { return true };
        let is = |at: usize, words: &[&str]| tokens.get(at).is_some_and(|it| it.is_any(words));
        let is_null_test = |at: usize| {
            (at == 0 || is(at - 1, &["(", "and", "or"]))
                && is(at + 1, &["is"])
                && is(at + 2 + usize::from(is(at + 2, &["not"])), &["null"])
        };
        self.protected(relation).any(|(name, protection)| {
            let is_row =
                relation.columns.iter().any(|it| it.name == name && it.value_type.odd_null_test);
            let shows_null = protection.cover != Cover::Derived && !is_row;
            let mut uses = (0..tokens.len()).filter(|at| tokens[*at].name == fold(name, dialect));
            uses.any(|at| !(shows_null && is_null_test(at)))
        })
    }

    pub(super) fn blocked(&self, relation: &Relation) -> Option<&Blocked> {
        self.shield(relation)?.blocked.as_ref()
    }

    pub fn refuse_if_blocked(&self, relation: &Relation) -> Result<()> {
        let Some(Blocked { reason, privilege }) = self.blocked(relation) else { return Ok(()) };
        let name = self
            .public_label(relation)
            .map_or("a table beneath a view".to_owned(), |label| format!("`{label}`"));
        Err(Rule::MaskedColumn.refuse(
            format!("{name} {reason}, so its rows could give masked values away"),
            match privilege {
                Some(privilege) => format!(
                    "use another table or view, or have a person grant the login {privilege}"
                ),
                None => {
                    "use another table or view; `db_describe` shows which columns are masked".into()
                }
            },
        ))
    }

    pub fn full_scan(&self, relation: &Relation) -> Error {
        let limit = self.connection().limits.scan_rows;
        let label = self.public_label(relation);
        let is_closed = |key: &String| {
            let mut masked =
                self.protected(relation).filter(|(_, it)| !it.lookup && it.cover != Cover::StandIn);
            masked.any(|(column, _)| mentions(key, column, self.catalog.dialect))
        };
        let usable = relation.indexes.iter().filter(|index| {
            let keys = if self.catalog.dialect.rules().planning.unordered_index_reads {
                1
            } else {
                usize::MAX
            };
            label.is_some()
                && !self.selects_by_protected(relation, index)
                && !index.columns.iter().take(keys).any(is_closed)
        });
        let describe = |index: &Index| {
            let condition = index.predicate.as_ref().map(|it| format!(" only with WHERE {it}"));
            format!(
                "{} ({}){}",
                index.name,
                index.columns.join(", "),
                condition.unwrap_or_default()
            )
        };
        let mut indexes: Vec<_> = usable.map(describe).collect();
        if indexes.is_empty() {
            indexes.push("none".into());
        }
        let name =
            label.map_or("a table beneath the view".to_owned(), |label| format!("`{label}`"));
        Rule::FullScan.refuse(
            format!("the statement would read more than {limit} rows of {name} (`limits.scan_rows`)"),
            format!(
                "filter narrowly on an indexed column, or use LIMIT without a filter, in index order; or have a person \
                 allow this scan, for `db_query` through `db_propose_read`; usable indexes: {}",
                indexes.join(", ")
            ),
        )
    }
}
