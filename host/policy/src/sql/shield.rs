//! How a relation is protected: by guard.toml, or through what it is made of.

use std::sync::Arc;

use super::analysis::{Analysis, Mode};
use super::catalog::{Function, Origin, Relation, RelationKind};
use super::functions::listed as listed_in;
use super::inherited::Inherited;
use super::lexer::{Kind, Token, fold, lex_own};
use super::partial::Open;
use super::protection::{ColumnPattern, Cover, Protection, listed, mentions};
use super::reach::{Reach, address};
use super::scope::Stop;
use super::stand_ins::StandIns;
use super::syntax::{Branch, Clause, Script, Statement};

/// Views nested deeper than this are taken to be circular.
const MAX_VIEW_DEPTH: usize = 24;
/// PostgreSQL's own functions that can return the values of any table.
const RUNS_SQL: &[&str] = &["*_to_xml*", "ts_stat", "ts_rewrite", "pg_read_*"];

const STORED_BY_PROTECTED: &str = "is stored in the order of a masked column";

#[derive(Debug, Default)]
pub struct Shield {
    /// One entry for each of the relation's columns.
    pub columns: Vec<Option<Protection>>,
    pub blocked: Option<Blocked>,
}

/// Why even a relation's unprotected columns could give protected values away.
#[derive(Clone, Debug)]
pub struct Blocked {
    /// Completes "it …".
    pub reason: String,
    /// What the login would need for Leine to know better.
    pub privilege: Option<&'static str>,
}

/// The order that a view gives its rows, where a subquery around it would lose that.
pub(super) enum ViewOrder {
    None,
    /// Columns of the view, each with its direction.
    By(Vec<(usize, &'static str)>),
    /// By something that the view does not show.
    Hidden,
}

impl Shield {
    pub fn protects_any(&self) -> bool {
        self.blocked.is_some() || self.columns.iter().any(Option::is_some)
    }

    fn block(&mut self, reason: impl Into<String>) {
        self.blocked = Some(Blocked { reason: reason.into(), privilege: None });
    }

    fn block_for_lack_of(&mut self, privilege: &'static str, reason: &str) {
        self.blocked = Some(Blocked { reason: reason.into(), privilege: Some(privilege) });
    }
}

impl<'a> Reach<'a> {
    pub(super) fn add_shield(
        &mut self,
        relation: &'a Relation,
        inherited: &Inherited,
        depth: usize,
    ) {
        if self.shields.contains_key(&address(relation)) {
            return;
        }
        let columns = inherited.get(&address(relation)).cloned();
        let columns = columns.unwrap_or_else(|| listed(self.catalog, self.connection(), relation));
        let mut shield = Shield { columns, blocked: None };
        for protection in
            shield.columns.iter_mut().flatten().filter(|it| it.cover != Cover::Derived)
        {
            protection.lookup |= self.access.matches_any();
        }
        if relation.system {
            shield.block("rests on a system catalog");
        } else if depth == MAX_VIEW_DEPTH {
            shield.block("is made of views nested too deeply to follow");
        } else {
            let catalog = self.catalog;
            let parts: Vec<_> =
                relation.depends.iter().filter_map(|name| catalog.get(name)).collect();
            // Policies may read each other's tables, so the columns are settled before they are followed.
            if !relation.policies.is_empty() {
                let mut own = Shield { columns: shield.columns.clone(), blocked: None };
                self.trace_table(relation, &[], &mut own);
                self.shields.insert(address(relation), Arc::new(own));
            }
            for part in parts.iter().filter(|part| !part.is(relation)) {
                self.add_shield(part, inherited, depth + 1);
            }
            if relation.is_view() {
                self.trace_view(relation, &parts, &mut shield);
                let mut protected =
                    relation.columns.iter().zip(&shield.columns).filter(|(_, it)| it.is_some());
                let is_key = |name: &str| {
                    relation.stored_by.iter().any(|key| mentions(key, name, catalog.dialect))
                };
                if protected.any(|(column, _)| is_key(&column.name)) {
                    shield.block(STORED_BY_PROTECTED);
                }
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
                .or_else(|| self.unseen_source(table, text))
        };
        // A parent shows what its children compute. A default that reads a column has it in backticks.
        let family = self.catalog.reach([table], |table| table.children.iter());
        let computed = family.iter().flat_map(|table| &table.columns).filter_map(|column| {
            let default = column.default.as_ref().filter(|text| text.contains('`'));
            Some((&column.name, column.generated.as_ref().or(default)?))
        });
        let computed: Vec<_> = computed.collect();
        // One generated column may build on another, in any order.
        while let Some((at, from)) = table.columns.iter().enumerate().find_map(|(at, column)| {
            let mut expressions = computed
                .iter()
                .filter(|(name, _)| **name == column.name && shield.columns[at].is_none());
            Some((at, expressions.find_map(|(_, text)| source(&shield.columns, text))?))
        }) {
            shield.columns[at] = Some(from.derived());
        }
        let involved =
            |texts: &[String]| texts.iter().any(|text| source(&shield.columns, text).is_some());
        let shows_protected = |part: &&Relation| {
            let is_mirrored = |name: &str| {
                table.columns.iter().any(|own| fold(&own.name, dialect) == fold(name, dialect))
                    || table.stored_by.iter().any(|key| mentions(key, name, dialect))
            };
            self.blocked(part).is_some()
                || self.protected(part).any(|(name, _)| !table.mirrors_columns || is_mirrored(name))
        };
        if table.kind == RelationKind::VirtualTable
            && (shield.protects_any()
                || parts.iter().filter(|part| !part.system).any(shows_protected))
        {
            shield.block("can be searched by the values of a masked column");
        } else if involved(&table.stored_by) {
            shield.block(STORED_BY_PROTECTED);
        } else if involved(&table.policies)
            || self.policies_read_protected(table, shield, parts)
            || self.policy_code_reads_protected(table)
        {
            shield.block("has row security that rests on a masked column");
        }
    }

    /// Whether the functions behind row security name a protected column and its table.
    fn policy_code_reads_protected(&self, table: &Relation) -> bool {
        let words: Vec<_> =
            table.policy_code.iter().flat_map(|text| crate::text::words(text)).collect();
        words.iter().any(|word| word == "from")
            && ColumnPattern::all(self.connection()).any(|pattern| {
                words.iter().any(|word| pattern.names_table_anywhere(word))
                    && words.iter().any(|word| pattern.names_column(word))
            })
    }

    /// Whether row security takes a protected row whole, or rests on another relation's protected column.
    fn policies_read_protected(&self, table: &Relation, own: &Shield, parts: &[&Relation]) -> bool {
        table.policies.iter().any(|policy| {
            let takes_rows = policy.contains(".*");
            let reads = |part: &&Relation| {
                (self.blocked(part).is_some() && (part.is_view() || !part.policies.is_empty()))
                    || self.involves_protected(part, policy)
                    || (takes_rows && self.shield(part).is_some())
            };
            (takes_rows && own.protects_any()) || parts.iter().any(reads)
        })
    }

    /// A protected column that an expression of `table` names, though the catalog does not show it.
    fn unseen_source(&self, table: &Relation, text: &str) -> Option<Protection> {
        let tokens = lex_own(text, self.catalog.dialect);
        let mut patterns = ColumnPattern::all(self.connection());
        let is_unseen = |token: &&Token| {
            let is_listed = |name: &String| fold(name, self.catalog.dialect) == token.name;
            token.kind == Kind::Quoted
                && !table.columns.iter().any(|column| is_listed(&column.name))
        };
        let unseen: Vec<_> = tokens.iter().flatten().filter(is_unseen).collect();
        // A server may garble what it prints, and the name could then be any.
        let is_garbled =
            text.contains('`') && (tokens.is_err() || unseen.iter().any(|it| !it.name.is_ascii()));
        let is_protected = patterns.any(|pattern| {
            pattern.names_table(&table.schema, &table.name)
                && (is_garbled || unseen.iter().any(|token| pattern.names_column(&token.name)))
        });
        is_protected.then(|| Protection {
            cover: Cover::Derived,
            lookup: false,
            origin: "".into(),
            open: None,
            is_new: false,
        })
    }

    fn trace_view(&self, view: &Relation, parts: &[&Relation], shield: &mut Shield) {
        let definition = view.definition.as_deref().unwrap_or_default();
        if definition.is_empty() {
            return shield.block_for_lack_of(
                "SHOW VIEW on it",
                "has a definition that the login cannot see",
            );
        }
        // What a function returned when the view was last refreshed may be anything.
        let could_read_tables = |function: &&Function| {
            let runs_sql = listed_in(RUNS_SQL, &function.name);
            (function.origin != Origin::BuiltIn || runs_sql)
                && self.functions().judge(function).is_err()
        };
        if view.kind == RelationKind::MaterializedView
            && let Some(function) = view.calls.iter().find(could_read_tables)
        {
            return shield.block(format!(
                "holds results of `{}`, which `functions` does not list",
                function.name
            ));
        }
        // Only a server that prints a view for each login can hide a part of one.
        let may_hide_parts = self.catalog.dialect.rules().calls.quotes_stored_functions;
        if !may_hide_parts
            && !parts.is_empty()
            && parts.iter().all(|part| self.shield(part).is_none())
        {
            return;
        }
        let stand_ins = StandIns::default();
        let traced = Script::parse_own(definition, self.catalog.dialect)
            .map_err(Stop::from)
            .and_then(|script| {
                let [Statement::Read { query, .. }] = &script.statements[..] else {
                    return Ok(None);
                };
                // `x IN t` reads a table that no select list shows.
                if !script.respellings.is_empty() {
                    return Ok(None);
                }
                Analysis::new(&script, self, &stand_ins, Mode::View).query(query, None).map(Some)
            });
        match traced {
            Ok(Some(output))
                if !output.is_tainted()
                    && (output.open || output.columns.len() >= shield.columns.len()) => {}
            Ok(Some(output)) if !output.open && output.columns.len() == shield.columns.len() => {
                for (own, column) in shield.columns.iter_mut().zip(output.columns) {
                    let mut inherited = column.taint.map(|taint| taint.protection);
                    // A view need not show the column that has the rows' keys.
                    for protection in inherited.iter_mut() {
                        protection.open.take_if(|open| matches!(**open, Open::Rows { .. }));
                    }
                    if let Some((own, inherited)) = own.as_mut().zip(inherited.as_ref()) {
                        own.open.take_if(|open| inherited.open.as_ref() != Some(open));
                    }
                    let strictness =
                        |p: &Option<Protection>| p.as_ref().map(|p| (p.cover, !p.lookup));
                    if strictness(&inherited) > strictness(own) {
                        *own = inherited;
                    }
                }
            }
            Err(Stop::Misuse(misuse)) => {
                shield.block(format!("uses a masked column {}", misuse.usage))
            }
            Err(Stop::Unseen) => shield.block_for_lack_of(
                "SELECT on every table and column beneath it",
                "reads a table or column that the login cannot see",
            ),
            _ => match parts.iter().find_map(|part| self.blocked(part)) {
                Some(Blocked { privilege: Some(privilege), .. }) => {
                    shield.block_for_lack_of(
                        privilege,
                        "rests on a view that the login cannot inspect",
                    );
                }
                _ => shield.block("cannot be traced to unmasked columns"),
            },
        }
    }

    /// Whether a view is ordered by something that it does not show.
    pub fn hides_order(&self, view: &Relation) -> bool {
        matches!(self.view_order(view), ViewOrder::Hidden)
    }

    pub(super) fn view_order(&self, view: &Relation) -> ViewOrder {
        let definition =
            view.definition.as_deref().filter(|_| self.catalog.habits.drops_view_order);
        let Some(Ok(script)) = definition.map(|text| Script::parse_own(text, self.catalog.dialect))
        else {
            return ViewOrder::None;
        };
        let [Statement::Read { query, .. }] = &script.statements[..] else {
            return ViewOrder::None;
        };
        let has = |wanted| query.clauses.iter().any(|(clause, _)| *clause == wanted);
        let [Branch::Select(select)] = &query.branches[..] else {
            return if has(Clause::OrderBy) { ViewOrder::Hidden } else { ViewOrder::None };
        };
        if !has(Clause::OrderBy) {
            // The order of a view that this one merely passes on is not followed.
            let mut parts = view.depends.iter().filter_map(|name| self.catalog.get(name));
            let is_ordered = parts.any(|part| !matches!(self.view_order(part), ViewOrder::None));
            return if is_ordered && select.from.len() == 1 {
                ViewOrder::Hidden
            } else {
                ViewOrder::None
            };
        }
        let key = |(_, key): &(Clause, super::syntax::Expr)| {
            let descends = script.is(key.span.end - 1, &["desc"]);
            let text = script.source(key.span.start..key.span.end - usize::from(descends));
            let column = select.items.iter().position(|item| {
                script.source(item.expr.span.clone()) == text
                    || item.alias.is_some_and(|alias| script.tokens[alias].text == text)
            })?;
            (column < view.columns.len()).then_some((column, if descends { "DESC" } else { "ASC" }))
        };
        let keys = query.clauses.iter().filter(|(clause, _)| *clause == Clause::OrderBy);
        keys.map(key).collect::<Option<_>>().map_or(ViewOrder::Hidden, ViewOrder::By)
    }
}
