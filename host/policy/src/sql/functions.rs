//! Which functions a statement may call. It works on tokens, so no position escapes it.

use super::catalog::{Catalog, Function, IMPLICIT, Origin};
use super::keywords::{SET_OPERATORS, is_reserved};
use super::lexer::{Kind, Token};
use crate::config::{Connection, Dialect};
use crate::text::wildcard;
use crate::{Error, Result, Rule};

/// What the host names in the statements that it builds around the agent's.
const HOST_PREFIX: &str = "leine__";
/// Keeps the search in [`is_only_shown`] from growing with the square of a statement's length.
const MOST_ITEM_TOKENS: usize = 500;

/// PostgreSQL calls these volatile, although they change nothing.
const POSTGRES_HARMLESS: &[&str] = &[
    "array_sample",
    "array_shuffle",
    "bernoulli",
    "clock_timestamp",
    "currval",
    "gen_random_*",
    "gen_salt",
    "lastval",
    "normal_rand",
    "pg_sleep*",
    "random",
    "random_normal",
    "system",
    "timeofday",
    "uuid_generate_*",
    "uuidv4",
    "uuidv7",
];

/// The `pg_` functions that say nothing about the catalog, files or other sessions.
const POSTGRES_PLAIN: &[&str] = &[
    "pg_backend_pid",
    "pg_client_encoding",
    "pg_collation_for",
    "pg_column_size",
    "pg_input_*",
    "pg_postmaster_start_time",
    "pg_size_*",
    "pg_typeof",
];

/// Stable by declaration, but they run SQL or read catalogs, settings and other sessions.
const POSTGRES_PRYING: &[&str] = &[
    "pg_*",
    "_pg_*",
    "*_to_xml*",
    "crosstab*",
    "connectby",
    "xpath_table",
    "dblink*",
    "postgres_fdw_*",
    "ts_stat",
    "ts_rewrite",
    "current_query",
    "current_setting",
    "has_*_privilege",
    "*_description",
    "to_reg*",
    "reg*in",
    "reg*out",
    "regclass",
    "regtype",
    "format_type",
    "oidvectortypes",
    "record_in",
    "array_in",
    "domain_in",
    "row_security_active",
    "txid_*",
    "age_xid",
    "binary_upgrade_*",
    "satisfies_hash_partition",
    "st_estimatedextent",
    "_postgis_*",
    "http*",
];

const SQLITE_PRYING: &[&str] = &[
    "load_extension",
    "fts3_tokenizer",
    "pragma_*",
    "dbstat",
    "sqlite_dbpage",
    "sqlite_offset",
    "sqlite_log",
    "bytecode",
    "tables_used",
    "rtreecheck",
    "optimize",
    "leine_*",
];

const MYSQL_PRYING: &[&str] = &[
    "load_file",
    "get_lock",
    "release_*",
    "is_free_lock",
    "is_used_lock",
    "benchmark",
    "nextval",
    "setval",
    "lastval",
    "master_*_wait",
    "source_pos_wait",
    "wait_*",
    "binlog_gtid_pos",
    "sys_*",
    "ps_*",
    "statement_digest*",
    "des_*crypt",
    "name_const",
    "group_replication_*",
    "asynchronous_connection_*",
    "wsrep_*",
];

pub(super) fn listed(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| wildcard(pattern, name))
}

/// Whether the name at `at` is followed by arguments, and not by a list of columns.
pub(super) fn is_call(tokens: &[Token], at: usize) -> bool {
    let Some([name, bracket, ..]) = tokens.get(at..) else { return false };
    if !(name.is_name() && bracket.is("(")) || is_reserved(name) {
        return false;
    }
    let mut start = at;
    while start >= 2 && tokens[start - 1].kind == Kind::Dot {
        start -= 2;
    }
    !(start > 0 && tokens[start - 1].is_any(&["as", "into", "::"]))
}

/// Whether the call at `at` is cast to text, or is by itself a column of a plain query.
fn is_only_shown(tokens: &[Token], at: usize) -> bool {
    let after = &tokens[tokens[at + 1].partner + 1..];
    let is_item = || {
        let is_outermost = tokens[..at].iter().all(|token| token.partner < at);
        let ends = after.first().is_none_or(|next| next.is_name() || next.is_any(&[",", ";"]));
        at > 0
            && tokens[at - 1].is_any(&["select", "distinct", ","])
            && ends
            && is_outermost
            && !tokens.iter().any(|token| token.is_any(SET_OPERATORS))
    };
    matches!(after, [cast, text, ..] if cast.is("::") && text.is("text"))
        || (at < MOST_ITEM_TOKENS && is_item())
}

pub(super) struct FunctionGuard<'a> {
    pub catalog: &'a Catalog,
    pub connection: &'a Connection,
}

impl FunctionGuard<'_> {
    pub fn check(&self, tokens: &[Token]) -> Result<()> {
        self.check_calls(tokens)?;
        let implicit = self.overloads(IMPLICIT);
        for (at, token) in tokens.iter().enumerate() {
            for function in implicit
                .iter()
                .filter(|function| function.called_by.as_deref() == Some(&token.name))
            {
                self.check_overload(function)?;
            }
            if token.is_name() && token.name.starts_with(HOST_PREFIX) {
                let message = format!("names that start with `{HOST_PREFIX}` are the host's own");
                return Err(super::syntax_error(message, "choose another name"));
            }
            if self.catalog.dialect == Dialect::Postgres && token.is_name() {
                self.check_type(&token.name)?;
                if token.name == "pg_typeof" && is_call(tokens, at) && !is_only_shown(tokens, at) {
                    return Err(self.refusal(
                        "pg_typeof",
                        "can look types up in the catalog unless it is cast to text",
                    ));
                }
            }
        }
        Ok(())
    }

    pub fn check_calls(&self, tokens: &[Token]) -> Result<()> {
        (0..tokens.len()).filter(|at| is_call(tokens, *at)).try_for_each(|at| {
            let schema =
                (at >= 2 && tokens[at - 1].kind == Kind::Dot).then(|| &*tokens[at - 2].name);
            self.check_call(schema, &tokens[at].name)
        })
    }

    /// A cast to one of these looks a name up in the catalog, hidden or not.
    fn check_type(&self, name: &str) -> Result<()> {
        const LOOKUPS: &[&str] =
            &["regclass", "regtype", "regproc", "regprocedure", "regnamespace", "regrole"];
        match LOOKUPS.contains(&name.trim_start_matches('_')) && !self.admits(None, name) {
            true => Err(self.refusal(name, "looks names up in the catalog")),
            false => Ok(()),
        }
    }

    pub fn overloads(&self, name: &str) -> &[Function] {
        self.catalog.functions.get(name).map_or(&[], |overloads| overloads)
    }

    pub fn check_call(&self, schema: Option<&str>, name: &str) -> Result<()> {
        let prying = match self.catalog.dialect {
            Dialect::Postgres => &[],
            Dialect::Sqlite => SQLITE_PRYING,
            Dialect::MySql => MYSQL_PRYING,
        };
        if listed(prying, name) && !self.admits(schema, name) {
            return Err(self.refusal(name, "can write, lock, or read beyond the granted tables"));
        }
        let is_candidate = |function: &&Function| {
            schema.map_or(function.visible, |schema| schema.eq_ignore_ascii_case(&function.schema))
        };
        self.overloads(name)
            .iter()
            .filter(is_candidate)
            .try_for_each(|function| self.check_overload(function))
    }

    fn check_overload(&self, function: &Function) -> Result<()> {
        let name = &function.name;
        let concern = if function.origin == Origin::User {
            "is user-defined, so it could write or read anything"
        } else if listed(POSTGRES_HARMLESS, name) || listed(POSTGRES_PLAIN, name) {
            return Ok(());
        } else if function.volatile {
            "can write, lock or read files"
        } else if listed(POSTGRES_PRYING, name) {
            "runs SQL of its own or reads beyond the granted tables"
        } else {
            return Ok(());
        };
        if self.admits(Some(&function.schema), name) {
            Ok(())
        } else {
            Err(self.refusal(name, concern))
        }
    }

    fn admits(&self, schema: Option<&str>, name: &str) -> bool {
        let matches =
            |pattern: &str, name: &str| wildcard(&pattern.to_lowercase(), &name.to_lowercase());
        // The host's own SQLite functions are never the agent's to call.
        !name.starts_with("leine_")
            && self.connection.functions.iter().any(|entry| match entry.split_once('.') {
                Some((in_schema, pattern)) => {
                    schema.is_some_and(|s| matches(in_schema, s)) && matches(pattern, name)
                }
                None => matches(entry, name),
            })
    }

    fn refusal(&self, name: &str, concern: &str) -> Error {
        Rule::Function.refuse(
            format!("`{name}` {concern}"),
            format!(
                "leave it out, or have a person who trusts it add \"{name}\" to `connections.{}.functions` in guard.toml",
                self.connection.name
            ),
        )
    }
}
