//! PostgreSQL's catalog, and the stamps that say whether it has changed.
//!
//! Every change to a catalog row gives it a new `xmin`, so a hash over those changes too.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use leine_policy::sql::plan::Size;
use leine_policy::sql::{IMPLICIT, Name, Names, Relation};
use leine_policy::{Error, Result};
use serde::de::DeserializeOwned;

use super::wire::{Failure, Texts};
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

pub const COLUMNS: &str = "SELECT n.nspname, c.relname, a.attname FROM pg_class c \
    JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid \
    WHERE a.attnum > 0 AND NOT a.attisdropped AND c.oid >= 16384 AND c.relkind IN ('r', 'p', 'v', 'm', 'f') \
      AND NOT c.relispartition AND c.relpersistence <> 't' ORDER BY c.oid, a.attnum";

pub const FOREIGN_KEYS: &str = "SELECT n.nspname, c.relname, jsonb_build_object( \
    'table', jsonb_build_object('schema', s.nspname, 'name', p.relname), \
    'columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (conkey) ORDER BY array_position(conkey, attnum)), \
    'references', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = p.oid AND attnum = ANY (confkey) ORDER BY array_position(confkey, attnum))) \
    FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = c.relnamespace \
    JOIN pg_class p ON p.oid = confrelid JOIN pg_namespace s ON s.oid = p.relnamespace \
    WHERE contype = 'f' AND conparentid = 0 ORDER BY 1, 2, conname";

pub const TRIGGERS: &str = "SELECT n.nspname, c.relname, p.prosrc FROM pg_trigger t \
    JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_proc p ON p.oid = t.tgfoid \
    WHERE NOT t.tgisinternal AND NOT c.relispartition AND p.oid >= 16384";

/// Rows per page are known only from an analysis of enough pages. Otherwise the live rows, which
/// the server counts with some delay, and the widths of the columns stand in.
const SIZES: &str = "SELECT n.nspname, c.relname, c.reltuples >= 0 AND pages <= 2 * c.relpages, CASE \
      WHEN c.relkind = 'f' THEN greatest(c.reltuples, 0) \
      WHEN c.reltuples > 0 AND c.relpages >= least(greatest(pages, 1), 10) THEN c.reltuples::float8 / c.relpages * pages \
      WHEN pg_stat_get_live_tuples(c.oid) >= pages * 10 THEN pg_stat_get_live_tuples(c.oid) \
      ELSE pages * 8192 / (SELECT 28 + coalesce(sum(CASE WHEN attlen < 0 THEN 8 ELSE attlen END), 0) \
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) END, \
      array_to_string(c.oid || ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = c.oid), ' ') \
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
        "hashtext(c.xmin::text || c.oid || pg_table_is_visible(c.oid) || n.nspname)::bigint + {}{}{}{}{}{}{}",
        versions("pg_attribute WHERE attrelid = c.oid AND attnum > 0"),
        part("c.relhasindex", "pg_index WHERE indrelid = c.oid"),
        part("c.relhasrules", "pg_rewrite WHERE ev_class = c.oid"),
        part("c.relhassubclass", "pg_inherits WHERE inhparent = c.oid"),
        part("true", "pg_inherits WHERE inhrelid = c.oid"),
        part("true", "pg_statistic_ext WHERE stxrelid = c.oid"),
        part("c.relrowsecurity", "pg_policy WHERE polrelid = c.oid"),
    )
}

/// Rows with the `key` that a function is filed under, its `oid`, the `kind` and id of what calls
/// it, and a `version`. `$1` holds the names, of which the empty one is [`IMPLICIT`] and
/// those after a dot are types.
static FUNCTIONS: LazyLock<String> = LazyLock::new(|| {
    format!(
        "(SELECT proname::text, oid, '', 0::oid, xmin FROM pg_proc WHERE proname = ANY ($1::text[]::name[]) \
         UNION ALL SELECT key, part.typinput::oid, '', 0, t.xmin FROM unnest($1::text[]) key \
           JOIN pg_type t ON key LIKE '.%' AND t.typname = substr(key, 2)::name AND t.oid >= {FIRST_USER_ID}, LATERAL ( \
             WITH RECURSIVE parts (id) AS (SELECT t.oid UNION SELECT unnest(ARRAY[typbasetype, typelem] \
               || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)) FROM parts JOIN pg_type ON oid = id) \
             SELECT typinput FROM parts JOIN pg_type ON oid = id WHERE oid < {FIRST_USER_ID} AND typname LIKE 'reg%') part \
         UNION ALL SELECT * FROM ( \
           SELECT '', oprcode::oid, 'operator', oid, xmin FROM pg_operator WHERE oid >= {FIRST_USER_ID} AND oprcode <> 0 \
           UNION ALL SELECT '', castfunc, 'cast', oid, xmin FROM pg_cast WHERE oid >= {FIRST_USER_ID} AND castfunc <> 0 \
           UNION ALL SELECT '', amproc::oid, 'class', oid, xmin FROM pg_amproc WHERE oid >= {FIRST_USER_ID} AND amprocnum = 1 \
             AND (EXISTS (SELECT FROM pg_opclass c WHERE opcfamily = amprocfamily AND (opcdefault \
               OR EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_opclass'::regclass AND refobjid = c.oid AND classid = 'pg_class'::regclass))) \
               OR EXISTS (SELECT FROM pg_amop WHERE amopfamily = amprocfamily AND amopopr >= {FIRST_USER_ID})) \
           UNION ALL SELECT '', code, kind, rngtypid, r.xmin FROM pg_range r, LATERAL (SELECT rngsubdiff::oid, 'range' \
             UNION ALL SELECT amproc::oid, unnest(ARRAY['range', 'type']) FROM pg_opclass c JOIN pg_amproc ON amprocfamily = opcfamily \
               WHERE c.oid = rngsubopc AND amprocnum = 1) AS part (code, kind) WHERE rngtypid >= {FIRST_USER_ID} AND code >= {FIRST_USER_ID} \
           UNION ALL SELECT '', coalesce(o.oprcode::oid, d.refobjid), 'type', k.contypid, k.xmin FROM pg_constraint k \
             JOIN pg_depend d ON d.classid = 'pg_constraint'::regclass AND d.objid = k.oid \
               AND d.refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass) \
             LEFT JOIN pg_operator o ON o.oid = d.refobjid AND d.refclassid = 'pg_operator'::regclass \
             WHERE k.contypid >= {FIRST_USER_ID}) implicit WHERE '{IMPLICIT}' = ANY ($1::text[]) \
         ) AS f (key, oid, kind, caller, version)"
    )
});

/// Describes the function `p`.
const FUNCTION: &str = "jsonb_build_object('id', p.oid::bigint, 'name', p.proname, \
    'schema', (SELECT nspname FROM pg_namespace WHERE oid = p.pronamespace), \
    'visible', EXISTS (SELECT FROM pg_namespace WHERE oid = p.pronamespace AND nspname = ANY (current_schemas(true))), \
    'volatile', p.provolatile = 'v', 'returns_set', p.proretset, \
    'takes_one', p.pronargs >= 1 AND p.pronargs - p.pronargdefaults <= 1, \
    'takes_ids', p.prokind = 'f' AND 'internal'::regtype::oid <> ALL (p.proargtypes::oid[]) AND p.proargtypes::oid[] && ARRAY['oid', 'oidvector', 'regclass', 'regtype']::regtype[]::oid[] \
      AND NOT EXISTS (SELECT FROM pg_cast WHERE castfunc = p.oid) AND NOT EXISTS (SELECT FROM pg_operator WHERE oprcode = p.oid), \
    'origin', CASE WHEN p.oid < 16384 THEN 'built_in' \
      WHEN p.prosrc LIKE '%range\\_constructor_' AND p.prolang = 12 THEN 'built_in' WHEN EXISTS (SELECT FROM pg_depend \
      WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e') THEN 'extension' END)";

/// Describes what calls the function `f`. A domain's checks also run for any type that holds it.
const CALLER: &str = "CASE f.kind WHEN 'cast' THEN jsonb_build_object('cast', jsonb_build_object('to_json', p.prorettype = 'json'::regtype)) \
    WHEN 'range' THEN jsonb_build_object('range', jsonb_build_object('id', f.caller::bigint)) \
    WHEN 'operator' THEN jsonb_build_object('operator', jsonb_build_object('id', f.caller::bigint, \
      'name', (SELECT oprname FROM pg_operator WHERE oid = f.caller))) \
    WHEN 'class' THEN (SELECT jsonb_build_object('class', jsonb_build_object('types', ARRAY[t.oid, t.typarray]::bigint[], \
      'operators', ARRAY(SELECT amopopr::bigint FROM pg_amop WHERE amopfamily = s.amprocfamily))) \
      FROM pg_amproc s JOIN pg_type t ON t.oid = s.amproclefttype WHERE s.oid = f.caller) \
    WHEN 'type' THEN jsonb_build_object('types', jsonb_build_object('names', ARRAY( \
      WITH RECURSIVE holders (type) AS (SELECT f.caller UNION \
        SELECT coalesce((SELECT reltype FROM pg_class WHERE oid = d.objid AND d.classid = 'pg_class'::regclass), d.objid) \
        FROM holders JOIN pg_depend d ON d.refclassid = 'pg_type'::regclass AND d.refobjid = type \
          AND d.classid IN ('pg_type'::regclass, 'pg_class'::regclass)) \
      SELECT typname FROM holders JOIN pg_type ON oid = type))) END";

const FUNCTION_STAMP: &str = "hashtext(f.version::text || f.oid)";

/// What [`Stamp::sum`] would be now, for the functions `$1` and the relations `$2`.
static STAMP_SUM: LazyLock<String> = LazyLock::new(|| {
    format!(
        "(SELECT coalesce(sum({}), 0) FROM {RELATIONS} WHERE c.relname = ANY ($2::name[]) AND {IS_READABLE_KIND}) \
         + (SELECT coalesce(sum({FUNCTION_STAMP}), 0) FROM {})",
        relation_stamp(),
        *FUNCTIONS
    )
});

/// Fails unless that is `$3`.
static STAMP_CHECK: LazyLock<String> = LazyLock::new(|| {
    format!(
        "SELECT CASE WHEN {} = $3::numeric THEN '0' ELSE 'leine: the schema changed' END::int",
        *STAMP_SUM
    )
});

/// How much to ask about a relation. Less is asked of one that holds text in another encoding.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    All,
    NoComments,
    NameOnly,
}

/// What a listing needs of the relation `c`.
fn outline(detail: Detail) -> String {
    format!(
        "jsonb_build_object('schema', n.nspname, 'name', c.relname, 'system', {IS_SYSTEM}, \
         'kind', CASE c.relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized_view' WHEN 'f' THEN 'foreign_table' END, \
         'in_default_schema', n.nspname = current_schema(), 'is_partition', c.relispartition, \
         'comment', (SELECT description FROM pg_description \
           WHERE objoid = c.oid AND classoid = 'pg_class'::regclass AND objsubid = 0 AND {}), \
         'parents', (SELECT jsonb_agg(jsonb_build_object('schema', s.nspname, 'name', o.relname)) FROM pg_inherits i \
           JOIN pg_class o ON o.oid = i.inhparent JOIN pg_namespace s ON s.oid = o.relnamespace WHERE i.inhrelid = c.oid))",
        detail == Detail::All
    )
}

/// The select list for all that the guards need of the relation `c`.
fn description(detail: Detail) -> String {
    let parts = match detail {
        Detail::NameOnly => {
            "jsonb_build_object('fault', 'its definition holds bytes that are no characters')"
                .into()
        }
        _ => include_str!("relation.sql")
            .replace("{WITH_COMMENTS}", &(detail == Detail::All).to_string())
            .replace("{FUNCTION}", FUNCTION),
    };
    format!(
        "c.relname, {}, jsonb_strip_nulls({} || jsonb_build_object('visible', pg_table_is_visible(c.oid)) || {parts})",
        relation_stamp(),
        outline(detail)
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
        let [schema, name, analysed, rows, ids] = <[_; 5]>::try_from(row).ok()?;
        let ids = ids?.split(' ').filter_map(|id| id.parse().ok()).collect();
        Some((
            Name { schema: schema?, name: name? },
            Size { rows: rows?.parse().ok()?, analysed: analysed? == "t", ids },
        ))
    };
    rows.into_iter().filter_map(size).collect()
}

impl Postgres {
    pub(super) async fn load_entries(&mut self, names: &Names) -> Result<Entries> {
        let mut functions = Vec::new();
        if !names.functions.is_empty() {
            let named = &*FUNCTIONS;
            let query = format!(
                "SELECT f.key, {FUNCTION_STAMP}, jsonb_strip_nulls({FUNCTION} || jsonb_build_object('caller', {CALLER})) \
                 FROM {named} JOIN pg_proc p ON p.oid = f.oid"
            );
            functions = parse(self.ask(&query, &[&array(&names.functions)]).await?)?;
        }
        let mut relations = Vec::new();
        if !names.relations.is_empty() {
            let (filter, names) = ("c.relname = ANY ($1::name[])", array(&names.relations));
            relations = parse(self.relations(description, filter, &[&names]).await?)?;
        }
        Ok(Entries { relations: group(relations), functions: group(functions) })
    }

    /// For rows of a schema, a table and a text.
    pub(super) async fn by_table(&mut self, sql: &str) -> Result<Vec<(Name, String)>> {
        let entry = |row: Vec<Option<String>>| {
            let [schema, name, text] = <[_; 3]>::try_from(row).ok()?;
            Some((Name { schema: schema?, name: name? }, text?))
        };
        let rows = match self.ask_odd(sql, &[]).await? {
            Some(rows) => rows,
            // Unconverted, such a text comes with replacement characters.
            None => {
                self.begin_read();
                self.wire.run("SET LOCAL client_encoding = 'SQL_ASCII'", &[]);
                self.wire.run(sql, &[]);
                self.last_rows(true).await?
            }
        };
        Ok(rows.into_iter().filter_map(entry).collect())
    }

    pub(super) async fn list_relations(&mut self) -> Result<Vec<Relation>> {
        let select = |detail| format!("'', 0, jsonb_strip_nulls({})", outline(detail));
        let rows = self.relations(select, &format!("NOT {IS_SYSTEM}"), &[]).await?;
        Ok(parse(rows)?.into_iter().map(|(_, _, relation)| relation).collect())
    }

    /// Selects from the relations that pass `filter`. One byte that the server cannot convert fails
    /// a whole query, so the relations that hold such bytes are then singled out by halving.
    async fn relations(
        &mut self,
        select: fn(Detail) -> String,
        filter: &str,
        parameters: &[&str],
    ) -> Result<Texts> {
        let from = format!("FROM {RELATIONS} WHERE {IS_READABLE_KIND} AND {filter}");
        if let Some(rows) =
            self.ask_odd(&format!("SELECT {} {from}", select(Detail::All)), parameters).await?
        {
            return Ok(rows);
        }
        let ids = self.ask(&format!("SELECT c.oid {from}"), parameters).await?;
        let ids: Vec<_> = ids.into_iter().flatten().flatten().collect();
        let (mut rows, mut pending) = (Texts::new(), vec![(&ids[..], Detail::All)]);
        while let Some((ids, detail)) = pending.pop() {
            let query = format!(
                "SELECT {} {from} AND c.oid = ANY ('{{{}}}')",
                select(detail),
                ids.join(",")
            );
            match (self.ask_odd(&query, parameters).await?, ids, detail) {
                (Some(found), ..) => rows.extend(found),
                (None, [_], Detail::All) => pending.push((ids, Detail::NoComments)),
                (None, [_], Detail::NoComments) => pending.push((ids, Detail::NameOnly)),
                // Nobody can write its name either.
                (None, [] | [_], _) => {}
                (None, ..) => {
                    pending.extend(ids.chunks(ids.len().div_ceil(2)).map(|half| (half, detail)))
                }
            }
        }
        Ok(rows)
    }

    /// None if the result holds text that the server cannot convert.
    async fn ask_odd(&mut self, sql: &str, parameters: &[&str]) -> Result<Option<Texts>> {
        self.begin_read();
        self.wire.rerun(sql, parameters);
        match self.wire.exchange(None, true).await {
            Ok(mut results) => Ok(Some(results.pop().unwrap_or_default())),
            Err(Failure::Server(error)) if error.is_untranslatable() => Ok(None),
            Err(failure) => Err(failure.explain(&self.limits, None)),
        }
    }

    /// Queues a statement that fails, and so stops those behind it, unless `stamp` is current.
    pub(super) fn queue_stamp_check(&mut self, stamp: &Stamp) {
        let Names { functions, relations } = &stamp.names;
        self.wire
            .rerun(&STAMP_CHECK, &[&array(functions), &array(relations), &stamp.sum.to_string()]);
    }

    pub(super) async fn holds(&mut self, stamp: &Stamp) -> Result<bool> {
        let Names { functions, relations } = &stamp.names;
        let question = format!("SELECT {}", *STAMP_SUM);
        let sum = self.ask(&question, &[&array(functions), &array(relations)]).await?;
        Ok(super::scalar(sum) == Some(stamp.sum.to_string()))
    }

    /// Queues the query whose rows [`sizes`] reads.
    pub(super) fn queue_sizes(&mut self, tables: &[&Relation]) {
        let (names, schemas) =
            (tables.iter().map(|table| &table.name), tables.iter().map(|table| &table.schema));
        self.wire.rerun(SIZES, &[&array(names), &array(schemas)]);
    }
}
