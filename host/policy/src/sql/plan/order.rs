//! Plans that would return rows in the order of protected values.

use super::Plan;

use crate::sql::catalog::Relation;
use crate::sql::reach::Reach;

/// The planner settings to turn off because the plan would return rows in the order of protected values.
pub fn telling_settings(plan: &Plan, reach: &Reach) -> Vec<&'static str> {
    let mut settings = Vec::new();
    let nodes = plan.root().all();
    for node in nodes.iter().copied().filter(|_| reach.protects_any()) {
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
        let selects = |table: &&Relation| {
            let mut indexes =
                table.indexes.iter().filter(|it| node.text("Index Name") == Some(&it.name));
            indexes.any(|index| reach.selects_by_protected(table, index))
        };
        if node.kind() == "Bitmap Index Scan" && reach.relations.iter().any(selects) {
            settings.push("enable_bitmapscan");
        } else if index_tells {
            settings.extend(["enable_indexscan", "enable_indexonlyscan"]);
        } else if reach.real_uses.equates && node.kind() == "Merge Join" {
            settings.push("enable_mergejoin");
        } else if reach.real_uses.equates && node.kind() == "Hash Join" {
            // Unmatched rows, and all rows of a large join, come in the order of their hashes.
            settings.push("enable_hashjoin");
        }
    }
    settings
}
