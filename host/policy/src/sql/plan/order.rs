//! Plans that would return rows in the order of protected values.

use super::{Node, Plan};
use crate::sql::protection::mentions;
use crate::sql::reach::Reach;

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
        let condition = node.text(key).filter(|_| reach.compares_values).unwrap_or_default();
        let mut names = protected.iter().flat_map(|relation| reach.protected(relation));
        !condition.is_empty()
            && names.any(|(name, _)| mentions(condition, name, reach.catalog.dialect))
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
