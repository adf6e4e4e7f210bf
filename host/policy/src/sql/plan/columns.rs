//! The second layer on PostgreSQL: the tables and columns that the plan itself names.

use std::collections::BTreeMap;

use super::{Node, Plan};
use crate::sql::catalog::Relation;
use crate::sql::lexer::{Kind, Token, lex, lex_plan};
use crate::sql::reach::Reach;
use crate::{Result, hooks};

/// Members of a node that hold names or labels. Any other text is read as an expression.
const LABELS: &[&str] = &[
    "Alias",
    "CTE Name",
    "Cache Mode",
    "Command",
    "Conflict Arbiter Indexes",
    "Conflict Resolution",
    "Custom Plan Provider",
    "Function Name",
    "Index Name",
    "Join Type",
    "Node Type",
    "Operation",
    "Parent Relationship",
    "Partial Mode",
    "Plans",
    "Relation Name",
    "Remote SQL",
    "Sampling Method",
    "Scan Direction",
    "Schema",
    "Strategy",
    "Subplan Name",
    "Table Function Name",
    "Target Tables",
];

/// Steps that take their input by position or compare it unseen, so that names are lost there.
const BOUNDARIES: &[&str] = &[
    "Append",
    "Merge Append",
    "ModifyTable",
    "Recursive Union",
    "SetOp",
    "Subquery Scan",
    "Unique",
    "Custom Scan",
];

impl<'p> Node<'p> {
    fn members(self) -> impl Iterator<Item = &'p str> {
        let keys = self.0.as_object().into_iter().flat_map(|members| members.keys());
        keys.map(String::as_str).filter(|key| !LABELS.contains(key))
    }

    fn expressions(self) -> impl Iterator<Item = &'p str> {
        self.members().flat_map(move |key| self.texts(key))
    }
}

/// Refuses a probe whose plan calls a refused function, reads a hidden table or needs a protected column.
pub fn check_probe(plan: &Plan, probe: &str, reach: &Reach) -> Result<()> {
    let mut aliases = BTreeMap::new();
    for node in plan.root().all() {
        let relation = node
            .text("Relation Name")
            .map(|name| reach.admitted(node.text("Schema"), name))
            .transpose()?;
        for expression in node.expressions().filter(|text| text.contains('(')) {
            reach.functions().check_calls(&lex_plan(expression)?)?;
        }
        aliases.extend(
            node.text("Alias").map(|alias| (alias, relation.filter(|r| reach.shield(r).is_some()))),
        );
    }
    if hooks::enabled("no-engine-check") || aliases.values().all(Option::is_none) {
        return Ok(());
    }
    aliases.values().flatten().try_for_each(|relation| reach.refuse_if_blocked(relation))?;
    refuse_renaming(&lex(probe, reach.catalog.dialect)?, reach)?;
    Columns { reach, aliases, writes: plan.root().kind() == "ModifyTable" }.check(plan.root(), true)
}

/// A plan prints the names from `table AS t(a, b)`, not the real ones.
fn refuse_renaming(tokens: &[Token], reach: &Reach) -> Result<()> {
    for relation in reach.relations.iter().filter(|relation| reach.shield(relation).is_some()) {
        for at in (1..tokens.len())
            .filter(|at| tokens[*at].name == relation.name && !tokens[at - 1].is("into"))
        {
            let mut rest =
                tokens[at + 1..].iter().skip_while(|token| token.is_any(&["*", ")", "as"]));
            let is_alias = rest.next().is_some_and(|alias| {
                alias.is_name()
                    && !alias.is_any(&[
                        "where",
                        "on",
                        "using",
                        "join",
                        "set",
                        "union",
                        "having",
                        "tablesample",
                        "or",
                        "and",
                        "in",
                        "from",
                        "values",
                        "limit",
                        "except",
                        "intersect",
                        "over",
                        "filter",
                        "lateral",
                    ])
            });
            if is_alias
                && rest.next().is_some_and(|next| next.is("("))
                && !tokens[at - 2.min(at)..at].iter().any(|t| t.is("into"))
            {
                return Err(reach.engine_refusal(relation, "*"));
            }
        }
    }
    Ok(())
}

struct Columns<'a> {
    reach: &'a Reach<'a>,
    /// Every alias in the plan, with its relation if that is protected.
    aliases: BTreeMap<&'a str, Option<&'a Relation>>,
    writes: bool,
}

impl Columns<'_> {
    /// A node may hand a column up unused, as long as the node above would name it in turn.
    fn check(&self, node: Node, is_exposed: bool) -> Result<()> {
        for key in node.members() {
            for expression in node.texts(key) {
                let tokens = lex_plan(expression)?;
                // An index hands up its expressions too.
                let is_stored = node.kind() == "Index Only Scan"
                    || matches!(&tokens[..], [_] | [_, Token { kind: Kind::Dot, .. }, _]);
                let is_handed_up = key == "Output" && !is_exposed && is_stored;
                if !is_handed_up {
                    self.check_expression(&tokens)?;
                }
            }
        }
        node.children().try_for_each(|child| {
            self.check(
                child,
                BOUNDARIES.contains(&node.kind()) || !matches!(child.role(), "Outer" | "Inner"),
            )
        })
    }

    fn check_expression(&self, tokens: &[Token]) -> Result<()> {
        let is = |at: usize, text: &str| tokens.get(at).is_some_and(|token| token.is(text));
        for (at, token) in
            tokens.iter().enumerate().filter(|(_, token)| token.is_name() || token.is("*"))
        {
            let qualifier =
                (at >= 2 && tokens[at - 1].kind == Kind::Dot).then(|| &*tokens[at - 2].name);
            let start = if qualifier.is_some() { at - 2 } else { at };
            let is_type = start > 0 && is(start - 1, "::");
            if is_type
                || is(at + 1, "(")
                || is(at + 1, ".")
                || (token.is("*") && qualifier.is_none())
            {
                continue;
            }
            let is_counted =
                start >= 2 && is(start - 2, "count") && is(start - 1, "(") && is(at + 1, ")");
            let is_tested = start >= 1
                && is(start - 1, "(")
                && is(at + 1, "is")
                && (is(at + 2, "null") || (is(at + 2, "not") && is(at + 3, "null")));
            for relation in self.candidates(qualifier) {
                let protection =
                    self.reach.protected(relation).find(|(name, _)| *name == token.name);
                let shows_value = protection.is_some_and(|(_, protection)| {
                    !(is_counted || is_tested) || protection.cover == crate::sql::Cover::Derived
                });
                if shows_value || token.is("*") || (token.name == "ctid" && !self.writes) {
                    return Err(self.reach.engine_refusal(relation, &token.name));
                }
            }
        }
        Ok(())
    }

    /// The protected relations that a column with this qualifier may belong to.
    fn candidates(&self, qualifier: Option<&str>) -> Vec<&Relation> {
        let all = self.aliases.values().flatten().copied();
        match qualifier.map(|alias| self.aliases.get(alias)) {
            Some(Some(relation)) => relation.iter().copied().collect(),
            // Above its partitions, a plan uses the parent's alias, which no step carries.
            Some(None) => all.filter(|relation| relation.related().next().is_some()).collect(),
            // With several sources a plan qualifies every column that it reads.
            None => all.filter(|_| self.aliases.len() == 1).collect(),
        }
    }
}

/// The planner settings to turn off because the plan would return rows in the order of protected values.
pub fn telling_settings(plan: &Plan, reach: &Reach) -> Vec<&'static str> {
    let mut settings = Vec::new();
    let nodes = plan.root().all();
    let protected: Vec<_> = nodes
        .iter()
        .filter_map(|node| node.relation(reach))
        .filter(|r| reach.shield(r).is_some())
        .collect();
    let joins_on_protected = |node: Node, key| {
        // Conditions of a plan have parameters, so they are only searched here, which errs towards caution.
        let names = protected.iter().flat_map(|relation| reach.protected(relation));
        node.text(key).is_some_and(|condition| {
            { names }.any(|(name, _)| condition.contains(&name.replace('"', "\"\"")))
        })
    };
    for node in nodes.iter().copied().filter(|_| !protected.is_empty()) {
        let index_tells = node
            .relation(reach)
            .filter(|r| reach.shield(r).is_some())
            .zip(node.text("Index Name"))
            .is_some_and(|(table, name)| {
                table
                    .indexes
                    .iter()
                    .find(|index| index.name == name)
                    .is_none_or(|index| reach.is_telling(table, index))
            });
        if index_tells {
            settings.extend(["enable_indexscan", "enable_indexonlyscan"]);
        } else if joins_on_protected(node, "Merge Cond") {
            settings.push("enable_mergejoin");
        } else if joins_on_protected(node, "Hash Cond")
            && node
                .text("Join Type")
                .is_some_and(|kind| kind.starts_with("Right") || kind == "Full")
        {
            // Unmatched rows leave a hash table in the order of their hashes.
            settings.push("enable_hashjoin");
        }
    }
    settings
}
