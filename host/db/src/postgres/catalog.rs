//! PostgreSQL's catalog, and the stamps that say whether it has changed.
//!
//! Every change to a catalog row gives it a new `xmin`, so a hash over those changes too.

use std::collections::BTreeMap;

use leine_policy::config::Dialect;
use leine_policy::sql::plan::Size;
use leine_policy::sql::{IMPLICIT, Name, Names, Relation, literal};
use leine_policy::{Error, Result};
use serde::de::DeserializeOwned;

use super::wire::Texts;
use super::{Postgres, array};
use crate::catalog::{Entries, Stamp, group};

const RELATIONS: &str = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace";
const IS_READABLE_KIND: &str = "c.relkind IN ('r', 'p', 'v', 'm', 'f')";
const IS_SYSTEM: &str = "(n.nspname LIKE 'pg\\_%' OR n.nspname = 'information_schema')";

/// Objects with lower ids came with the server.
const FIRST_USER_ID: u32 = 16384;

pub const FIND_COLUMN: &str = "SELECT c.relname FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid \
    JOIN pg_namespace n ON n.oid = c.relnamespace \
    WHERE a.attnum > 0 AND NOT a.attisdropped AND c.oid >= 16384 AND c.relkind IN ('r', 'p', 'v', 'm', 'f') \
    AND lower(n.nspname) LIKE $1 ESCAPE '!' AND lower(c.relname) LIKE $2 ESCAPE '!' \
    AND lower(a.attname) LIKE $3 ESCAPE '!' ORDER BY c.relispartition LIMIT 1";

/// Rows per page are known only from an analysis of enough pages. Otherwise the live rows, which
/// the server counts with some delay, and the widths of the columns stand in.
const SIZES: &str = "SELECT n.nspname, c.relname, c.reltuples >= 0 AND pages <= 2 * c.relpages, CASE \
      WHEN c.relkind = 'f' THEN greatest(c.reltuples, 0) \
      WHEN c.reltuples > 0 AND c.relpages >= least(greatest(pages, 1), 10) THEN c.reltuples::float8 / c.relpages * pages \
      WHEN pg_stat_get_live_tuples(c.oid) >= pages * 10 THEN pg_stat_get_live_tuples(c.oid) \
      ELSE pages * 8192 / (SELECT 28 + coalesce(sum(CASE WHEN attlen < 0 THEN 8 ELSE attlen END), 0) \
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) END \
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, \
      LATERAL (SELECT pg_relation_size(c.oid) / current_setting('block_size')::int OFFSET 0) AS size (pages) \
    WHERE c.relname = ANY ($1::name[]) AND n.nspname = ANY ($2::name[]) AND c.relkind IN ('r', 'm', 'f')";

/// The sum of a hash of each row's version.
fn versions(rows: &str) -> String {
    format!("(SELECT coalesce(sum(hashtext(xmin::text)), 0) FROM {rows})")
}

/// The stamp of the relation `c`.
fn relation_stamp() -> String {
    let part = |condition: &str, rows: &str| {
        format!(" + CASE WHEN {condition} THEN {} ELSE 0 END", versions(rows))
    };
    format!(
        "hashtext(c.xmin::text || c.oid || pg_table_is_visible(c.oid) || n.nspname)::bigint + {}{}{}{}{}{}",
        versions("pg_attribute WHERE attrelid = c.oid AND attnum > 0"),
        part("c.relhasindex", "pg_index WHERE indrelid = c.oid"),
        part("c.relhasrules", "pg_rewrite WHERE ev_class = c.oid"),
        part("c.relhassubclass", "pg_inherits WHERE inhparent = c.oid"),
        part("true", "pg_inherits WHERE inhrelid = c.oid"),
        part("c.relrowsecurity", "pg_policy WHERE polrelid = c.oid"),
    )
}

fn names_literal<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    format!("{}::name[]", literal(&array(names), Dialect::Postgres))
}

fn relations_named(names: &Names) -> String {
    format!(
        "{RELATIONS} WHERE c.relname = ANY ({}) AND {IS_READABLE_KIND}",
        names_literal(&names.relations)
    )
}

/// Rows with the `key` that a function is filed under, its `oid`, what calls it, and a `stamp`.
fn functions_named(names: &Names) -> Option<String> {
    let named: Vec<_> = names.functions.iter().filter(|name| *name != IMPLICIT).collect();
    let mut sources = Vec::new();
    if !named.is_empty() {
        sources.push(format!(
            "SELECT proname::text, oid, NULL, xmin FROM pg_proc WHERE proname = ANY ({})",
            names_literal(named)
        ));
    }
    if names.functions.contains(IMPLICIT) {
        sources.push(format!("SELECT '', oprcode::oid, oprname::text, xmin FROM pg_operator WHERE oid >= {FIRST_USER_ID}"));
        sources.push(format!(
            "SELECT '', castfunc, format_type(casttarget, NULL), xmin FROM pg_cast WHERE oid >= {FIRST_USER_ID}"
        ));
    }
    (!sources.is_empty())
        .then(|| format!("({}) AS f (key, oid, called_by, version)", sources.join(" UNION ALL ")))
}

const FUNCTION_STAMP: &str = "hashtext(f.version::text || f.oid)";

/// An expression for what [`Stamp::sum`] would be now.
pub fn stamp_sum(names: &Names) -> String {
    let relations =
        format!("(SELECT coalesce(sum({}), 0) FROM {})", relation_stamp(), relations_named(names));
    match functions_named(names) {
        Some(functions) => {
            format!("{relations} + (SELECT coalesce(sum({FUNCTION_STAMP}), 0) FROM {functions})")
        }
        None => relations,
    }
}

/// What a listing needs of the relation `c`.
fn outline() -> String {
    format!(
        "jsonb_build_object('schema', n.nspname, 'name', c.relname, 'system', {IS_SYSTEM}, \
         'kind', CASE c.relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized_view' WHEN 'f' THEN 'foreign_table' END, \
         'in_default_schema', n.nspname = current_schema(), 'is_partition', c.relispartition, \
         'comment', (SELECT description FROM pg_description \
           WHERE objoid = c.oid AND classoid = 'pg_class'::regclass AND objsubid = 0), \
         'parents', (SELECT jsonb_agg(jsonb_build_object('schema', s.nspname, 'name', o.relname)) FROM pg_inherits i \
           JOIN pg_class o ON o.oid = i.inhparent JOIN pg_namespace s ON s.oid = o.relnamespace WHERE i.inhrelid = c.oid))"
    )
}

/// Rows of a key, a stamp and a JSON object.
fn parse<T: DeserializeOwned>(rows: Texts) -> Result<Vec<(String, i64, T)>> {
    let parse_row = |row: Vec<Option<String>>| {
        let [key, stamp, json] = <[_; 3]>::try_from(row).ok()?;
        Some((key?, stamp?.parse().ok()?, serde_json::from_str(&json?).ok()?))
    };
    rows.into_iter()
        .map(parse_row)
        .collect::<Option<_>>()
        .ok_or_else(|| Error::failed("the catalog cannot be read"))
}

pub fn sizes(rows: Texts) -> BTreeMap<Name, Size> {
    let size = |row: Vec<Option<String>>| {
        let [schema, name, analysed, rows] = <[_; 4]>::try_from(row).ok()?;
        Some((
            Name { schema: schema?, name: name? },
            Size { rows: rows?.parse().ok()?, analysed: analysed? == "t" },
        ))
    };
    rows.into_iter().filter_map(size).collect()
}

impl Postgres {
    pub(super) async fn load_entries(&mut self, names: &Names) -> Result<Entries> {
        self.begin_read();
        let functions = functions_named(names);
        if let Some(functions) = &functions {
            let query = format!(
                "SELECT f.key, {FUNCTION_STAMP}, jsonb_strip_nulls(jsonb_build_object('schema', n.nspname, \
                 'name', p.proname, 'visible', n.nspname = ANY (current_schemas(true)), 'volatile', p.provolatile = 'v', \
                 'returns_set', p.proretset, 'called_by', CASE WHEN p.oid IS NOT NULL THEN f.called_by END, \
                 'origin', CASE WHEN p.oid < {FIRST_USER_ID} THEN 'built_in' WHEN EXISTS (SELECT FROM pg_depend \
                   WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e') THEN 'extension' END)) \
                 FROM {functions} LEFT JOIN pg_proc p ON p.oid = f.oid LEFT JOIN pg_namespace n ON n.oid = p.pronamespace"
            );
            self.wire.run(&query, &[]);
        }
        let query = format!(
            "SELECT c.relname, {}, jsonb_strip_nulls({} || jsonb_build_object('visible', pg_table_is_visible(c.oid)) || {}) \
             FROM {RELATIONS} WHERE c.relname = ANY ($1::name[]) AND {IS_READABLE_KIND}",
            relation_stamp(),
            outline(),
            include_str!("relation.sql"),
        );
        self.wire.rerun(&query, &[&array(&names.relations)]);
        let mut results =
            self.wire.exchange(None, true).await.map_err(self.explain_failure(None))?;
        let relations = group(parse(results.pop().unwrap_or_default())?);
        let functions = group(parse(functions.and(results.pop()).unwrap_or_default())?);
        Ok(Entries { relations, functions, is_fleeting: false })
    }

    pub(super) async fn list_relations(&mut self) -> Result<Vec<Relation>> {
        let query = format!(
            "SELECT '', 0, jsonb_strip_nulls({}) FROM {RELATIONS} WHERE {IS_READABLE_KIND} AND NOT {IS_SYSTEM}",
            outline()
        );
        Ok(parse(self.ask(&query, &[]).await?)?
            .into_iter()
            .map(|(_, _, relation)| relation)
            .collect())
    }

    /// Queues a statement that fails, and so stops those behind it, unless `stamp` is current.
    /// Its last column is the snapshot in which that holds.
    pub(super) fn queue_stamp_check(&mut self, stamp: &Stamp) {
        let check = format!(
            "SELECT CASE WHEN {} = $1::numeric THEN '0' ELSE 'leine: the schema changed' END::int, \
             txid_current_snapshot()",
            stamp_sum(&stamp.names)
        );
        self.wire.rerun(&check, &[&stamp.sum.to_string()]);
    }

    /// Queues the query whose rows [`sizes`] reads.
    pub(super) fn queue_sizes(&mut self, tables: &[&Relation]) {
        let (names, schemas) =
            (tables.iter().map(|table| &table.name), tables.iter().map(|table| &table.schema));
        self.wire.rerun(SIZES, &[&array(names), &array(schemas)]);
    }
}
