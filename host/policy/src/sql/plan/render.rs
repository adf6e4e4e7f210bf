//! A plan as short lines for the agent.
//!
//! Widths and memory are left out, and unless the reach shows sizes also costs, times and buffers: they
//! follow the lengths of masked values.

use super::{Node, Plan};
use crate::sql::cover::HOST_PREFIX;
use crate::sql::reach::Reach;
use crate::sql::stand_ins::SLOT_PREFIX;

const DETAILS: &[&str] = &[
    "Index Cond",
    "Recheck Cond",
    "Hash Cond",
    "Merge Cond",
    "Join Filter",
    "Filter",
    "Sort Key",
    "Group Key",
];

pub fn render(plan: &Plan, reach: &Reach) -> Vec<String> {
    let nodes = plan.root().all();
    let hides_tables =
        nodes.iter().filter_map(|node| node.relation(reach)).any(|table| !reach.is_readable(table));
    let mut lines = Vec::new();
    add(plan.root(), 0, reach, !hides_tables, &mut lines);
    if let Some(ms) = plan.0["Execution Time"].as_f64() {
        let why = "times and buffers of steps are left out, as they could speak of masked values or hidden rows";
        lines.extend((!reach.shows_sizes()).then(|| why.to_owned()));
        lines.push(format!("Execution Time: {ms} ms"));
    }
    lines
}

fn add(node: Node, depth: usize, reach: &Reach, with_details: bool, lines: &mut Vec<String>) {
    let mut line = format!("{}{}", "  ".repeat(depth), node.kind());
    if let Some(join) = node.text("Join Type").filter(|join| *join != "Inner") {
        line += &format!(" ({join})");
    }
    let table = node.relation(reach);
    if let Some(index) = node
        .text("Index Name")
        .filter(|_| table.map_or(with_details, |table| reach.is_readable(table)))
    {
        line += &format!(" using {index}");
    }
    if let Some(table) = table {
        line += &format!(
            " on {}",
            if reach.is_readable(table) {
                table.label()
            } else {
                "a table beneath the view".into()
            }
        );
    }
    // These follow the real values: estimates for a comparison with them, the candidates that an
    // inexact index finds, and the work inside a view's expression or before its filter.
    let has_joint_statistics =
        || reach.relations.iter().any(|it| it.has_joint_statistics && reach.shield(it).is_some());
    let works_unseen = reach.passes_hidden_rows() || reach.computes_on_protected();
    if !(reach.real_uses.compares || works_unseen || has_joint_statistics()) {
        line += &format!(" rows={}", node.rows());
    }
    let finds_candidates = node.kind().starts_with("Bitmap") && node.kind() != "Bitmap Heap Scan";
    let is_telling = (reach.real_uses.compares && finds_candidates) || (depth > 0 && works_unseen);
    if let Some(actual) = node.0["Actual Rows"].as_f64().filter(|_| !is_telling) {
        line += &format!(" actual={actual} loops={}", node.number("Actual Loops"));
    }
    if reach.shows_sizes() {
        line += &sizes(node, reach);
    }
    for key in DETAILS.iter().filter(|key| with_details && !node.0[**key].is_null()) {
        let detail = node.texts(key).join(", ");
        // The host's own expressions would say where it keeps keys and values.
        let is_hosts = detail.contains(SLOT_PREFIX) || detail.contains(HOST_PREFIX);
        line += &format!("; {key}: {}", if is_hosts { "(a protected column)" } else { &detail });
    }
    lines.push(line);
    node.children().for_each(|child| add(child, depth + 1, reach, with_details, lines));
}

fn sizes(node: Node, reach: &Reach) -> String {
    let mut text = String::new();
    // Beside masks, a cost would give away the width of their values to the byte.
    if !reach.protects_any() {
        text += &format!(" cost={}..{}", node.number("Startup Cost"), node.number("Total Cost"));
    }
    if let Some(ms) = node.0["Actual Total Time"].as_f64() {
        let [hit, read] = ["Shared Hit Blocks", "Shared Read Blocks"].map(|key| node.number(key));
        text += &format!(" time={ms} ms, buffers hit={hit} read={read}");
    }
    text
}
