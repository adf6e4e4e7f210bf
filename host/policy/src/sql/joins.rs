//! The shortest ways from one table to another, along foreign keys.

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Value, json};

use super::catalog::{ForeignKey, Name, Relation};
use super::inquiry::Granted;
use super::keywords::is_reserved;
use super::lexer::lex;
use super::splice::quote;
use crate::config::Dialect;

const MOST_PATHS: usize = 3;
const MOST_BYTES: usize = 1_800;

/// A foreign key and the table that has it.
pub type Link = (Name, ForeignKey);

/// In quotes only where it must be.
fn spelled(name: &str, dialect: Dialect) -> String {
    let is_plain = matches!(lex(name, dialect).as_deref(), Ok([only]) if only.text == name && only.is_name() && !is_reserved(only) && (only.name == name || !dialect.rules().names.lowers_words));
    if is_plain { name.into() } else { quote(name, dialect) }
}

/// Each path is what follows `FROM`.
pub fn join_paths(granted: &Granted, links: &[Link], from: &Relation, to: &Relation) -> Value {
    let dialect = granted.listing.dialect;
    let table = |it: &Relation| match it.in_default_schema {
        true => spelled(&it.name, dialect),
        false => format!("{}.{}", spelled(&it.schema, dialect), spelled(&it.name, dialect)),
    };
    let mut joins = BTreeMap::<_, Vec<_>>::new();
    for (child, key) in links {
        let Some((child, parent)) = granted.get(child).zip(granted.get(&key.table)) else {
            continue;
        };
        let column =
            |of: &Relation, name: &str| format!("{}.{}", table(of), spelled(name, dialect));
        let pairs = key.columns.iter().zip(&key.references);
        let equalities: Vec<_> = pairs
            .map(|(own, other)| format!("{} = {}", column(child, own), column(parent, other)))
            .collect();
        for (near, far) in [(child, parent), (parent, child)] {
            joins.entry(table(near)).or_default().push((table(far), equalities.join(" AND ")));
        }
    }
    // For each table that was reached, its distance and the shortest paths to it.
    let mut reached = BTreeMap::from([(table(from), (0, vec![table(from)]))]);
    let mut waiting = VecDeque::from([table(from)]);
    while let Some(near) = waiting.pop_front().filter(|near| *near != table(to)) {
        let (distance, paths) = reached[&near].clone();
        for (far, condition) in joins.get(&near).into_iter().flatten() {
            let (shortest, known) = reached.entry(far.clone()).or_insert_with(|| {
                waiting.push_back(far.clone());
                (distance + 1, Vec::new())
            });
            let room = if *shortest > distance { MOST_PATHS - known.len() } else { 0 };
            known.extend(
                paths.iter().take(room).map(|path| format!("{path} JOIN {far} ON {condition}")),
            );
        }
    }
    let Some((_, mut paths)) = reached.remove(&table(to)) else {
        let note = "no foreign keys lead there through granted tables; `db_tables` can search for a column that both have";
        return json!({ "paths": [], "note": note });
    };
    while paths.len() > 1 && paths.concat().len() > MOST_BYTES {
        paths.pop();
    }
    json!({ "paths": paths })
}
