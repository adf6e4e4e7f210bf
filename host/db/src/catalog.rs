//! Loads the part of a catalog that a statement needs, and keeps it for as long as its stamps hold.

use std::collections::HashMap;
use std::sync::Arc;

use leine_policy::Result;
use leine_policy::config::Connection;
use leine_policy::sql::{Catalog, ColumnPattern, Function, Names, Relation, names_in_view};
use parking_lot::Mutex;

use crate::session::Session;

/// Names come from the agent, so their number needs a bound.
const MOST_ENTRIES: usize = 20_000;

/// Everything that has one name, and a number that changes when any of it does.
pub struct Entry<T> {
    pub found: Arc<[T]>,
    pub stamp: i64,
}

impl<T> Clone for Entry<T> {
    fn clone(&self) -> Self {
        Self { found: self.found.clone(), stamp: self.stamp }
    }
}

impl<T> Default for Entry<T> {
    fn default() -> Self {
        Self { found: Arc::new([]), stamp: 0 }
    }
}

/// By the names that were asked for. One that is left out has nothing, and the stamp 0.
#[derive(Default)]
pub struct Entries {
    pub relations: HashMap<String, Entry<Relation>>,
    pub functions: HashMap<String, Entry<Function>>,
}

/// What a decision rests on: the names that were looked up, and the sum of their stamps.
#[derive(Default)]
pub struct Stamp {
    pub names: Names,
    pub sum: i64,
}

pub struct Known {
    pub catalog: Catalog,
    pub stamp: Stamp,
}

#[derive(Default)]
pub struct Cache {
    entries: Mutex<Entries>,
    /// What each view's text names, so that it is parsed once.
    views: Mutex<HashMap<String, Arc<Names>>>,
    /// For each entry of `mask` and the like, a table that had such a column.
    witnesses: Mutex<HashMap<String, String>>,
}

impl Cache {
    pub fn clear(&self) {
        *self.entries.lock() = Entries::default();
        self.views.lock().clear();
    }

    /// Loads `names`, all that they lead to, and what shows that every mask still names a column.
    pub async fn assemble(
        &self,
        session: &mut dyn Session,
        mut names: Names,
        connection: &Connection,
    ) -> Result<Known> {
        session.scope(connection);
        let mut known = Known { catalog: session.empty_catalog(), stamp: Stamp::default() };
        // Loading a table can wait for its lock, and these are asked just when one is held.
        if ["pg_locks", "pg_stat_activity"].iter().any(|it| names.relations.contains(*it)) {
            known.catalog.skips_masks = true;
            return self.extend(session, &mut known, names).await.map(|()| known);
        }
        for pattern in ColumnPattern::all(connection) {
            names
                .relations
                .extend(Some(pattern.table.to_owned()).filter(|table| !table.contains('*')));
            names.relations.extend(self.witnesses.lock().get(pattern.entry).cloned());
        }
        self.extend(session, &mut known, names).await?;
        let unmatched = ColumnPattern::unmatched(connection, &known.catalog);
        for pattern in unmatched.into_iter().flat_map(ColumnPattern::readings).collect::<Vec<_>>() {
            if let Some(table) = session.find_column(pattern).await? {
                self.witnesses.lock().insert(pattern.entry.to_owned(), table.clone());
                self.extend(
                    session,
                    &mut known,
                    Names { relations: [table].into(), ..Names::default() },
                )
                .await?;
            }
        }
        Ok(known)
    }

    pub async fn extend(
        &self,
        session: &mut dyn Session,
        known: &mut Known,
        mut wanted: Names,
    ) -> Result<()> {
        loop {
            let relations =
                wanted.relations.iter().map(|name| known.catalog.key(name).into_owned());
            wanted.relations =
                relations.filter(|name| !known.catalog.relations.contains_key(name)).collect();
            wanted.functions.retain(|name| !known.catalog.functions.contains_key(name));
            if wanted == Names::default() {
                return Ok(());
            }
            let Entries { relations, functions } = self.entries(session, &wanted).await?;
            known.stamp.names.relations.append(&mut wanted.relations);
            known.stamp.names.functions.append(&mut wanted.functions);
            for (name, entry) in relations {
                for relation in entry.found.iter() {
                    wanted.relations.extend(relation.related().map(|related| related.name.clone()));
                    if let Some(names) = self.names_in(relation, &known.catalog) {
                        wanted.relations.extend(names.relations.iter().cloned());
                        wanted.functions.extend(names.functions.iter().cloned());
                    }
                }
                known.stamp.sum = known.stamp.sum.wrapping_add(entry.stamp);
                known.catalog.relations.insert(name, entry.found);
            }
            for (name, entry) in functions {
                known.stamp.sum = known.stamp.sum.wrapping_add(entry.stamp);
                known.catalog.functions.insert(name, entry.found);
            }
        }
    }

    fn names_in(&self, relation: &Relation, catalog: &Catalog) -> Option<Arc<Names>> {
        let definition = relation.definition.as_ref()?;
        let parse = || Arc::new(names_in_view(definition, catalog.dialect));
        Some(self.views.lock().entry(definition.clone()).or_insert_with(parse).clone())
    }

    /// An entry for each of `names`.
    async fn entries(&self, session: &mut dyn Session, names: &Names) -> Result<Entries> {
        let (mut entries, mut missing) = (Entries::default(), names.clone());
        {
            let kept = self.entries.lock();
            missing.relations.retain(|name| !copy(name, &kept.relations, &mut entries.relations));
            missing.functions.retain(|name| !copy(name, &kept.functions, &mut entries.functions));
        }
        if missing == Names::default() {
            return Ok(entries);
        }
        let mut loaded = session.load(&missing).await?;
        for name in missing.relations {
            loaded.relations.entry(name).or_default();
        }
        for name in missing.functions {
            loaded.functions.entry(name).or_default();
        }
        {
            let mut kept = self.entries.lock();
            if kept.relations.len() + kept.functions.len() > MOST_ENTRIES {
                *kept = Entries::default();
            }
            kept.relations.extend(loaded.relations.clone());
            kept.functions.extend(loaded.functions.clone());
        }
        entries.relations.extend(loaded.relations);
        entries.functions.extend(loaded.functions);
        Ok(entries)
    }
}

fn copy<T>(
    name: &str,
    from: &HashMap<String, Entry<T>>,
    to: &mut HashMap<String, Entry<T>>,
) -> bool {
    from.get(name).map(|entry| to.insert(name.to_owned(), entry.clone())).is_some()
}

/// Gathers loaded items under their names, adding up their stamps.
pub fn group<T>(items: impl IntoIterator<Item = (String, i64, T)>) -> HashMap<String, Entry<T>> {
    let mut groups: HashMap<String, (Vec<T>, i64)> = HashMap::new();
    for (name, stamp, item) in items {
        let group = groups.entry(name).or_default();
        group.0.push(item);
        group.1 += stamp;
    }
    groups
        .into_iter()
        .map(|(name, (found, stamp))| (name, Entry { found: found.into(), stamp }))
        .collect()
}
