//! The tools that list and describe tables, and find the way from one to another.

use async_trait::async_trait;
use leine_policy::rights::{Access, Standing};
use leine_policy::sql::inquiry::Granted;
use leine_policy::sql::{self, Catalog, Link, Names, Reach, Relation};
use leine_policy::{Result, Rule};
use serde_json::{Value, json};

use crate::Database;
use crate::catalog::{Cache, Known, group};
use crate::database::Task;
use crate::session::{Session, schema_changed};

const MOST_TABLES: usize = 20;
/// Stands between the two ends of a join path.
const ARROW: &str = " -> ";

impl Database {
    pub async fn tables(&self, access: &Access<'_>, search: Option<&str>) -> Result<String> {
        self.run(access, &Cache::default(), &Names::default(), Listing(access, search)).await
    }

    /// `asked` is a table, several with commas, or `from -> to`. Also returns the tables' labels.
    pub async fn describe(
        &self,
        access: &Access<'_>,
        asked: &str,
    ) -> Result<(String, Vec<String>)> {
        let dialect =
            access.connection().database.as_ref().map(|url| url.dialect).unwrap_or_default();
        let asked = &leine_policy::text::prefix(asked, 300 * MOST_TABLES).replace('\0', "");
        let parts: Vec<_> =
            asked.split(if asked.contains(ARROW) { ARROW } else { "," }).map(str::trim).collect();
        if parts.len() > MOST_TABLES {
            return Err(Rule::SizeLimit.refuse(
                format!("at most {MOST_TABLES} tables are described at once"),
                "ask for fewer",
            ));
        }
        let readings = parts
            .iter()
            .copied()
            .chain([&**asked])
            .flat_map(|it| sql::split_table_name(it, dialect));
        let names =
            Names { relations: readings.map(|(_, name)| name).collect(), ..Names::default() };
        // Stamps cover what guards rest on, not comments or keys.
        let cache = Cache::default();
        self.run(access, &cache, &names, Description { access, asked, parts, cache: &cache }).await
    }
}

/// Every relation, without columns.
pub(crate) async fn listing(session: &mut dyn Session, known: &Known) -> Result<Catalog> {
    let mut catalog =
        Catalog { baseline: known.catalog.baseline.clone(), ..session.empty_catalog() };
    let relations = session
        .list()
        .await?
        .into_iter()
        .map(|found| (catalog.key(&found.name).into_owned(), 0, found));
    catalog.relations =
        group(relations).into_iter().map(|(name, entry)| (name, entry.found)).collect();
    Ok(catalog)
}

struct Listing<'a>(&'a Access<'a>, Option<&'a str>);

#[async_trait]
impl Task for Listing<'_> {
    type Output = String;

    async fn run(&self, session: &mut dyn Session, known: &mut Known) -> Result<String> {
        let Self(access, search) = *self;
        Reach::new(&known.catalog, access, Vec::new())?;
        let columns = if search.is_some_and(|it| !it.trim().is_empty()) {
            session.columns().await?
        } else {
            Vec::new()
        };
        Ok(sql::list_tables(&listing(session, known).await?, access, search, &columns).to_string())
    }
}

struct Description<'a> {
    access: &'a Access<'a>,
    asked: &'a str,
    parts: Vec<&'a str>,
    cache: &'a Cache,
}

impl Description<'_> {
    fn find<'c>(&self, name: &str, catalog: &'c Catalog) -> Result<&'c Relation> {
        let readings = sql::split_table_name(name, catalog.dialect);
        let relation =
            readings.iter().find_map(|(schema, name)| catalog.find(schema.as_deref(), name));
        let standing =
            relation.map_or(Standing::Hidden, |relation| catalog.standing(self.access, relation));
        self.access.require_readable(leine_policy::text::prefix(name, 300), standing)?;
        relation.ok_or_else(schema_changed)
    }

    async fn describe(
        &self,
        table: &Relation,
        links: &[Link],
        catalog: &Catalog,
        session: &mut dyn Session,
    ) -> Result<Value> {
        let reach = Reach::new(catalog, self.access, vec![table])?;
        let incoming =
            links.iter().filter(|(_, key)| catalog.get(&key.table).is_some_and(|it| it.is(table)));
        let incoming = incoming.filter_map(|(child, key)| {
            Some((reach.public_label(&catalog.outline(&child.schema, &child.name))?, key))
        });
        let incoming = incoming.collect();
        Ok(sql::describe(&reach, table, session.estimate_rows(catalog, table).await?, incoming))
    }
}

#[async_trait]
impl Task for Description<'_> {
    type Output = (String, Vec<String>);

    async fn run(&self, session: &mut dyn Session, known: &mut Known) -> Result<Self::Output> {
        let referenced = known
            .catalog
            .all()
            .flat_map(|table| &table.foreign_keys)
            .map(|key| key.table.name.clone());
        let referenced = Names { relations: referenced.collect(), ..Names::default() };
        self.cache.extend(session, known, referenced).await?;
        let (catalog, bytes) = (&known.catalog, self.access.connection().limits.bytes);
        // A table's own name may hold a comma.
        let tables = match self.find(self.asked, catalog) {
            Ok(table) => vec![table],
            Err(_) => {
                self.parts.iter().map(|name| self.find(name, catalog)).collect::<Result<_>>()?
            }
        };
        let (links, labels) =
            (session.foreign_keys().await?, tables.iter().map(|it| it.label()).collect());
        if let ([from, to], true) = (&tables[..], self.asked.contains(ARROW)) {
            Reach::new(catalog, self.access, Vec::new())?;
            let granted = Granted { listing: &listing(session, known).await?, access: self.access };
            return Ok((sql::join_paths(&granted, &links, from, to).to_string(), labels));
        }
        let mut all = Vec::new();
        for table in &tables {
            let mut description = self.describe(table, &links, catalog, session).await?;
            fit(&mut description, bytes / tables.len());
            all.push(description);
        }
        let answer = if all.len() == 1 { all.remove(0) } else { json!({ "tables": all }) };
        Ok((answer.to_string(), labels))
    }
}

/// Drops indexes, keys and then columns from the end of a description that is too long.
fn fit(description: &mut Value, bytes: usize) {
    let mut excess = (description.to_string().len() + 35).saturating_sub(bytes);
    for list in ["referenced_by", "indexes", "foreign_keys", "columns"] {
        while excess > 0
            && let Some(dropped) =
                description.get_mut(list).and_then(|list| list.as_array_mut()?.pop())
        {
            excess = excess.saturating_sub(dropped.to_string().len());
            description["truncated"] = true.into();
        }
    }
}
