//! The foreign keys through which a change can spread.

use std::collections::{BTreeMap, BTreeSet};

use leine_policy::Result;
use leine_policy::sql::{Name, WritePermit};
use serde::Deserialize;

use super::{Postgres, array};
use crate::change::cascade::{Action, Reference, reachable};

/// Those that refer to the tables called `$1`, or to where these cascade. A partition's copy of its
/// parent's key is left out.
const REFERENCES: &str = "WITH RECURSIVE keys AS NOT MATERIALIZED (SELECT * FROM pg_constraint k WHERE contype = 'f' \
      AND (conparentid = 0 OR conrelid = (SELECT conrelid FROM pg_constraint WHERE oid = k.conparentid))), \
    reached (oid) AS (SELECT oid FROM pg_class WHERE relname = ANY ($1::name[]) \
      UNION SELECT conrelid FROM reached JOIN keys ON confrelid = reached.oid \
      WHERE confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd')) \
    SELECT jsonb_agg(jsonb_build_object('table', jsonb_build_object('schema', n.nspname, 'name', c.relname), \
      'action', action, 'columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (numbers) \
        ORDER BY array_position(numbers, attnum))) ORDER BY side) \
    FROM reached JOIN keys k ON confrelid = reached.oid, \
      LATERAL (VALUES (0, confrelid, confkey, confdeltype), (1, conrelid, conkey, confupdtype)) AS sides (side, id, numbers, action) \
      JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = c.relnamespace GROUP BY k.oid ORDER BY k.oid";

/// The parent with the action on a delete, or the child with that on an update.
#[derive(Deserialize)]
struct Side {
    table: Name,
    columns: Vec<String>,
    action: char,
}

fn action(letter: char) -> Action {
    match letter {
        'c' => Action::Cascade,
        'n' => Action::SetNull,
        'd' => Action::SetDefault,
        _ => Action::Nothing,
    }
}

fn identity(reference: &Reference) -> (Name, Name, Vec<String>) {
    (reference.parent.clone(), reference.child.clone(), reference.columns.clone())
}

impl Postgres {
    pub(super) async fn references(&mut self, permit: &WritePermit<'_>) -> Result<Vec<Reference>> {
        let tables = permit.altered_tables();
        if tables.is_empty() {
            return Ok(Vec::new());
        }
        // A change to a table also changes its partitions, to which a key may refer alone.
        let catalog = permit.reach.catalog;
        let mut owners = BTreeMap::new();
        for table in tables.iter().filter_map(|name| catalog.get(name)) {
            for part in catalog.reach([table], |table| table.children.iter()) {
                owners.entry(part.full_name()).or_insert_with(Vec::new).push(table.full_name());
            }
        }
        let rows = self.ask(REFERENCES, &[&array(owners.keys().map(|table| &table.name))]).await?;
        let reference = |json: String| {
            let [parent, child]: [Side; 2] =
                serde_json::from_str(&json).map_err(leine_policy::Error::failed)?;
            Ok(Reference {
                parent: parent.table,
                references: parent.columns,
                child: child.table,
                columns: child.columns,
                on_delete: action(parent.action),
                on_update: action(child.action),
            })
        };
        let mut all: Vec<_> =
            rows.into_iter().flatten().flatten().map(reference).collect::<Result<_>>()?;
        let mut known: BTreeSet<_> = all.iter().map(identity).collect();
        for at in 0..all.len() {
            for owner in owners.get(&all[at].parent).into_iter().flatten() {
                let lifted = Reference { parent: owner.clone(), ..all[at].clone() };
                all.extend(known.insert(identity(&lifted)).then_some(lifted));
            }
        }
        Ok(reachable(all, tables))
    }
}
