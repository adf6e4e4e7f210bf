//! The rows that foreign keys change. InnoDB neither counts them nor fires triggers for them.

use std::collections::{BTreeMap, HashSet};

use leine_policy::sql::Name;

use super::MySql;
use super::errors::Failure;
use super::value::{Row, any_of, list, qualified, quote};
use super::write::Effect;

/// Whatever the login can see, in every database: a foreign key may cross them.
const RULES: &str = "SELECT constraint_schema, table_name, constraint_name, update_rule, delete_rule \
    FROM information_schema.referential_constraints \
    WHERE update_rule IN ('CASCADE', 'SET NULL') OR delete_rule IN ('CASCADE', 'SET NULL')";

/// A foreign key that changes its rows when their parent changes.
#[derive(Clone)]
pub struct Cascade {
    pub parent: Name,
    pub references: Vec<String>,
    child: Name,
    columns: Vec<String>,
    on_update: Option<Effect>,
    on_delete: Option<Effect>,
}

impl Cascade {
    /// What it does to its rows when a parent row is deleted, or `changed` in these columns.
    pub fn effect(&self, changed: Option<&[String]>) -> Option<Effect> {
        let Some(changed) = changed else { return self.on_delete };
        let is_changed = |column: &String| changed.iter().any(|c| c.eq_ignore_ascii_case(column));
        self.on_update.filter(|_| self.references.iter().any(is_changed))
    }
}

/// Rows of one table that are deleted, or `changed` in some columns.
pub struct Wave {
    pub table: Name,
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
    pub changed: Option<Vec<String>>,
}

impl MySql {
    pub(super) async fn load_cascades(&mut self) -> Result<Vec<Cascade>, Failure> {
        let rules = self.link.rows(RULES).await?;
        let schemas: std::collections::BTreeSet<_> = rules.iter().map(|r| r[0].to_sql()).collect();
        let mut cascades = BTreeMap::new();
        for rule in &rules {
            let effect = |at: usize, of_cascade| match &*rule[at].text() {
                "CASCADE" => Some(of_cascade),
                "SET NULL" => Some(Effect::Updated),
                _ => None,
            };
            let cascade = Cascade {
                parent: Name::default(),
                references: Vec::new(),
                child: Name { schema: rule[0].text(), name: rule[1].text() },
                columns: Vec::new(),
                on_update: effect(3, Effect::Updated),
                on_delete: effect(4, Effect::Deleted),
            };
            cascades.insert([0, 1, 2].map(|at| rule[at].text()), cascade);
        }
        if cascades.is_empty() {
            return Ok(Vec::new());
        }
        let parts = format!(
            "SELECT table_schema, table_name, constraint_name, column_name, referenced_table_schema, \
             referenced_table_name, referenced_column_name FROM information_schema.key_column_usage \
             WHERE table_schema IN ({}) AND referenced_table_name IS NOT NULL ORDER BY ordinal_position",
            list(schemas)
        );
        for part in self.link.rows(&parts).await? {
            if let Some(cascade) = cascades.get_mut(&[0, 1, 2].map(|at| part[at].text())) {
                cascade.parent = Name { schema: part[4].text(), name: part[5].text() };
                cascade.columns.push(part[3].text());
                cascade.references.push(part[6].text());
            }
        }
        Ok(cascades.into_values().collect())
    }

    /// Locks and tallies the rows that will follow `first`, until there are more than `most`.
    pub(super) async fn walk_cascades(&mut self, first: Wave, most: u64) -> Result<(), Failure> {
        // A row that is reached on two ways counts once. Equal rows of a table without a key each count.
        let mut seen: BTreeMap<(Name, Effect), HashSet<Row>> = BTreeMap::new();
        let own = if first.changed.is_some() { Effect::Updated } else { Effect::Deleted };
        seen.insert((first.table.clone(), own), first.rows.iter().cloned().collect());
        let (mut waves, mut total) = (vec![first], 0);
        while let Some(wave) = waves.pop().filter(|_| total <= most) {
            let cascades = self.trial.cascades.iter().filter(|c| c.parent == wave.table);
            for cascade in cascades.cloned().collect::<Vec<_>>() {
                let Some(effect) = cascade.effect(wave.changed.as_deref()) else { continue };
                let position =
                    |name: &String| wave.columns.iter().position(|c| c.eq_ignore_ascii_case(name));
                let positions: Vec<_> = cascade.references.iter().filter_map(position).collect();
                let parents = wave
                    .rows
                    .iter()
                    .map(|row| positions.iter().map(|at| row[*at].clone()).collect());
                let table = qualified(&cascade.child.schema, &cascade.child.name);
                let columns = self.link.rows(&format!("SHOW COLUMNS FROM {table}")).await?;
                let columns: Vec<_> = columns.iter().map(|column| column[0].text()).collect();
                let seen = seen.entry((cascade.child.clone(), effect)).or_default();
                let children = format!(
                    "SELECT {} FROM {table} WHERE {} LIMIT {} FOR UPDATE",
                    list(columns.iter().map(|column| quote(column))),
                    any_of(&cascade.columns, parents),
                    most.saturating_add(1 + seen.len() as u64),
                );
                let mut rows = self.link.rows(&children).await?;
                rows.retain(|row| !seen.contains(row));
                seen.extend(rows.iter().cloned());
                total += rows.len() as u64;
                self.trial.count(&cascade.child, effect, rows.len() as u64);
                if !rows.is_empty() {
                    let changed = (effect == Effect::Updated).then_some(cascade.columns);
                    waves.push(Wave { table: cascade.child, columns, rows, changed });
                }
            }
        }
        Ok(())
    }
}
