//! Which functions a statement may call.
//!
//! Tokens say which functions it could call. Where a name, operator or cast could mean a refused
//! function as well as another, that one is a suspect, and the engine is asked what it will call.

use std::collections::BTreeSet;

use super::catalog::{Caller, Catalog, Function, IMPLICIT, Origin, type_key};
use super::cover::HOST_PREFIX;
use super::keywords::{SET_OPERATORS, is_reserved};
use super::lexer::{Kind, Token, could_be};

use super::syntax::Script;
use crate::config::{Connection, Dialect};
use crate::text::wildcard;
use crate::{Error, Result, Rule};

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
    "pg_lsn*",
    "pg_postmaster_start_time",
    "pg_size_*",
    "pg_typeof",
];

/// Keywords that brackets may follow, and that PostgreSQL also takes as a function's name.
const CALL_LIKE: &[&str] = &[
    "any",
    "array",
    "between",
    "by",
    "cast",
    "coalesce",
    "conflict",
    "cube",
    "exists",
    "filter",
    "greatest",
    "ilike",
    "join",
    "lateral",
    "least",
    "like",
    "materialized",
    "nullif",
    "over",
    "overlaps",
    "rollup",
    "row",
    "set",
    "sets",
    "some",
    "values",
];

/// Types whose values are names in the catalog.
const LOOKUPS: &[&str] = &[
    "regclass",
    "regtype",
    "regproc",
    "regprocedure",
    "regnamespace",
    "regrole",
    "regoper",
    "regoperator",
];

/// The operators that keywords, joins, grouping and sorting call without spelling them.
const COMPARISONS: &[&str] = &["=", "<>", "<", "<=", ">", ">="];
const PATTERNS: &[&str] = &["~~", "!~~", "~~*", "!~~*", "~", "!~"];

/// The ids of the built-in ones.
const RANGE_OPERATORS: std::ops::RangeInclusive<u32> = 3882..=3900;
const JSON_MAKERS: &[&str] = &[
    "*to_json*",
    "json*_agg*",
    "json*_build_*",
    "json_array",
    "json_arrayagg",
    "json_object",
    "json_objectagg",
    "json_scalar",
];

pub(super) fn listed(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| wildcard(pattern, name))
}

/// Whether the name at `at` is followed by arguments, and not by a list of columns.
pub(super) fn is_call(tokens: &[Token], at: usize) -> bool {
    let Some([name, bracket, ..]) = tokens.get(at..) else { return false };
    if !(name.is_name() && bracket.is("(")) || is_reserved(name) || name.is_declared {
        return false;
    }
    let mut start = at;
    while start >= 2 && tokens[start - 1].kind == Kind::Dot {
        start -= 2;
    }
    !(start > 0 && tokens[start - 1].is_any(&["as", "into", "::"]))
}

/// Whether the engine could take the token at `at` for a function, whatever else it may be.
pub(super) fn may_call(tokens: &[Token], at: usize, dialect: Dialect) -> bool {
    let (rules, token) = (dialect.rules(), &tokens[at]);
    let has_brackets = tokens.get(at + 1).is_some_and(|next| next.is("("));
    if !rules.calls.overloading {
        let is_ansi_name = token.kind == Kind::Text && token.text.starts_with('"');
        return is_call(tokens, at) || (is_ansi_name && has_brackets);
    }
    let is_attribute = at > 0 && tokens[at - 1].kind == Kind::Dot;
    let is_keyword = is_reserved(token) && !token.is("is");
    token.is_name() && !is_keyword && (has_brackets || is_attribute)
}

/// Whether the call at `at` is cast to text, or is by itself a column of a plain query.
fn is_only_shown(tokens: &[Token], at: usize) -> bool {
    let after = &tokens[tokens[at + 1].partner + 1..];
    let is_item = || {
        let is_outermost = tokens[..at].iter().all(|token| token.partner < at && !token.is("from"));
        let is_end =
            |at: usize| after.get(at).is_none_or(|next| next.is_any(&["as", "from", ",", ";"]));
        let ends = is_end(0) || (after[0].is_name() && is_end(1));
        at > 0
            && tokens[at - 1].is_any(&["select", "distinct", ","])
            && ends
            && is_outermost
            && !tokens.iter().any(|token| token.is_any(SET_OPERATORS))
    };
    matches!(after, [cast, text, ..] if cast.is("::") && text.is("text"))
        || (at < MOST_ITEM_TOKENS && is_item())
}

/// Whether a literal could be an array, row or range, whose parts are checked as soon as it is read.
fn may_have_parts(literal: &Token) -> bool {
    let is_json = |text: &str| serde_json::from_str::<serde_json::Map<_, _>>(text).is_ok();
    let text = literal.unquoted();
    literal.kind == Kind::Text
        && (!literal.text.starts_with('\'')
            || literal.text.contains(['\n', '\r'])
            || (text.trim_start().starts_with(['{', '(', '[']) && !is_json(&text)))
}

/// What the engine says a statement will call, by its own ids.
pub struct Called {
    pub functions: BTreeSet<u32>,
    pub operators: BTreeSet<u32>,
    /// The types of all its values.
    pub types: BTreeSet<u32>,
    /// Whether it has `GREATEST`, arrays or rows, which compare values without naming an operator.
    pub compares_unnamed: bool,
    /// Whether it makes a value of a domain, which runs that domain's checks.
    pub checks_domain: bool,
}

impl Called {
    pub(super) fn includes(&self, function: &Function) -> bool {
        match &function.caller {
            Some(Caller::Operator { id, .. }) => self.operators.contains(id),
            Some(Caller::Class { operators, types: [own, array] }) => {
                operators.iter().any(|id| self.operators.contains(id))
                    || self.types.contains(array)
                    || (self.compares_unnamed && self.types.contains(own))
            }
            Some(Caller::Types { .. }) => self.checks_domain,
            Some(Caller::Range { id }) => {
                self.types.contains(id) && self.operators.range(RANGE_OPERATORS).next().is_some()
            }
            _ => self.functions.contains(&function.id),
        }
    }
}

pub(super) struct FunctionGuard<'a> {
    pub catalog: &'a Catalog,
    pub connection: &'a Connection,
}

impl<'a> FunctionGuard<'a> {
    /// Refuses code with these `words` if it makes JSON, and a refused function casts some type to that.
    pub fn check_json_casts(&self, mut words: impl Iterator<Item = impl AsRef<str>>) -> Result<()> {
        let mut casts = self
            .overloads(IMPLICIT)
            .iter()
            .filter(|it| matches!(it.caller, Some(Caller::Cast { to_json: true })));
        match casts.find_map(|it| self.judge(it).err()) {
            Some(refusal) if words.any(|word| listed(JSON_MAKERS, word.as_ref())) => Err(refusal),
            _ => Ok(()),
        }
    }

    /// Refuses what the script certainly calls, and returns the suspects.
    pub fn check(
        &self,
        script: &Script,
        absent_types: &BTreeSet<usize>,
    ) -> Result<Vec<&'a Function>> {
        let (tokens, dialect) = (&script.tokens[..], script.dialect);
        let mut suspects = Vec::new();
        for (at, token) in tokens.iter().enumerate() {
            let start: String = token.unquoted().chars().take(HOST_PREFIX.len()).collect();
            if token.is_name() && start.ends_with("__") && could_be(&start, HOST_PREFIX) {
                let message = format!("names that start with `{HOST_PREFIX}` are the host's own");
                return Err(super::syntax_error(message, "choose another name"));
            }
            if may_call(tokens, at, dialect) {
                suspects.extend(self.check_name(tokens, at)?);
            }
        }
        if dialect.rules().calls.overloading {
            self.check_types(script, absent_types)?;
            self.check_json_casts(tokens.iter().map(|it| &it.name))?;
            suspects.extend(self.unspelled(tokens));
            suspects.extend(self.check_typed_values(script)?);
        }
        suspects.sort_by_key(|function| std::ptr::from_ref(*function));
        suspects.dedup_by_key(|function| std::ptr::from_ref(*function));
        Ok(suspects)
    }

    fn check_name(&self, tokens: &[Token], at: usize) -> Result<Vec<&'a Function>> {
        let (name, calls) = (&*tokens[at].name, &self.catalog.dialect.rules().calls);
        let has_brackets = tokens.get(at + 1).is_some_and(|next| next.is("("));
        let is_qualified = has_brackets && at >= 2 && tokens[at - 1].kind == Kind::Dot;
        let schema = is_qualified.then(|| &*tokens[at - 2].name);
        if !calls.overloading && listed(calls.prying, name) && !self.admits(schema, name) {
            return Err(self.refusal(name, "can write, lock, or read beyond the granted tables"));
        }
        if self.catalog.dialect == Dialect::MySql && ["found_rows", "row_count"].contains(&name) {
            let message =
                format!("`{name}` speaks of an earlier statement, and each call stands alone");
            return Err(Rule::Function.refuse(message, "ask with count(*)"));
        }
        let is_candidate = |function: &&Function| {
            schema.map_or(function.visible, |schema| could_be(schema, &function.schema))
                && (has_brackets || function.takes_one)
        };
        let (refused, others): (Vec<_>, Vec<_>) = self
            .overloads(name)
            .iter()
            .filter(is_candidate)
            .partition(|function| self.judge(function).is_err());
        let is_certain = is_call(tokens, at) && others.is_empty() && !tokens[at].is_any(CALL_LIKE);
        if is_certain || !calls.overloading {
            refused.iter().try_for_each(|function| self.judge(function))?;
        }
        Ok(refused)
    }

    /// The refused functions behind operators and casts that the tokens could reach.
    fn unspelled(&self, tokens: &[Token]) -> Vec<&'a Function> {
        let has = |words: &[&str]| tokens.iter().any(|token| token.is_any(words));
        let is_reachable = |function: &&Function| match &function.caller {
            Some(Caller::Operator { name, .. }) => {
                COMPARISONS.contains(&&**name)
                    || (PATTERNS.contains(&&**name) && has(&["like", "ilike", "similar"]))
                    || has(&[name])
            }
            Some(Caller::Cast { .. } | Caller::Class { .. } | Caller::Range { .. }) => true,
            Some(Caller::Types { .. }) | None => false,
        };
        let refused = self.overloads(IMPLICIT).iter().filter(|it| self.judge(it).is_err());
        refused.filter(is_reachable).collect()
    }

    /// Types run code as soon as the engine reads a literal, so it cannot be asked about them.
    fn check_types(&self, script: &Script, absent: &BTreeSet<usize>) -> Result<()> {
        let tokens = &script.tokens;
        for (at, token) in tokens.iter().enumerate().filter(|(_, token)| token.is_name()) {
            let name = &*token.name;
            // `(value).name` calls a function too.
            let is_attribute = script.is(at.wrapping_sub(1), &["."]) && !script.is(at + 1, &["("]);
            let names_other = || {
                name == "currval"
                    && (is_attribute
                        || (script.is(at + 1, &["("]) && !self.names_own_sequence(script, at + 2)))
            };
            if self.looks_up_names(name) || (names_other() && !self.admits(None, name)) {
                return Err(self.refusal(name, "looks names up in the catalog"));
            }
            if name == "pg_typeof"
                && (is_attribute || (is_call(tokens, at) && !is_only_shown(tokens, at)))
            {
                let concern = "can look types up in the catalog unless it is cast to text";
                return Err(self.refusal(name, concern));
            }
        }
        let present = script.type_names().into_iter().filter(|(at, _)| !absent.contains(at));
        let mut types: Vec<_> = present.map(|(_, name)| name).collect();
        types.extend(
            (0..tokens.len()).filter(|at| is_call(tokens, *at)).map(|at| &*tokens[at].name),
        );
        let parts = types.iter().flat_map(|name| self.overloads(&type_key(name)));
        parts
            .filter(|it| self.looks_up_names(it.name.trim_end_matches("in")))
            .try_for_each(|it| self.judge(it))?;
        self.check_domains(|name| types.contains(&name))
    }

    pub fn looks_up_names(&self, type_name: &str) -> bool {
        let element = type_name.trim_start_matches('_').trim_end_matches("[]");
        LOOKUPS.contains(&element) && !self.admits(None, element)
    }

    /// Whether the argument at `at` is the sequence of a column in one of the script's tables.
    fn names_own_sequence(&self, script: &Script, at: usize) -> bool {
        let Some(name) = script.tokens.get(at).filter(|it| it.kind == Kind::Text) else {
            return false;
        };
        let mut tables =
            script.stored_tables().filter_map(|table| script.find(table, self.catalog));
        script.is(at + 1, &[")"])
            && tables.any(|table| {
                table.columns.iter().filter(|column| column.serial).any(|column| {
                    column.default.as_ref().is_some_and(|default| default.contains(name.text))
                        || name.unquoted() == format!("{}_{}_seq", table.label(), column.name)
                })
            })
    }

    /// A value also takes on the type of the column or row that it meets. Returns the suspects.
    fn check_typed_values(&self, script: &Script) -> Result<Vec<&'a Function>> {
        let tokens = &script.tokens;
        let is_named = |name: &str| tokens.iter().any(|it| it.name == name);
        let checks = self.overloads(IMPLICIT).iter().filter(|function| {
            matches!(&function.caller, Some(Caller::Types { names }) if names.iter().any(|it| is_named(it)))
                && self.judge(function).is_err()
        });
        let checks: Vec<_> = checks.collect();
        // A change may store any value, and so run the check.
        if checks.is_empty() || script.require_read().is_err() {
            return Ok(Vec::new());
        }
        let fills_rows = |it: &Token| it.name.contains("populate_record") || it.is("#=");
        if tokens.iter().any(|token| fills_rows(token) || may_have_parts(token)) {
            checks.iter().try_for_each(|function| self.judge(function))?;
        }
        Ok(checks)
    }

    /// Refuses the functions that check the values of the types which are used.
    fn check_domains(&self, is_used: impl Fn(&str) -> bool) -> Result<()> {
        self.overloads(IMPLICIT).iter().try_for_each(|function| match &function.caller {
            Some(Caller::Types { names }) if names.iter().any(|name| is_used(name)) => {
                self.judge(function)
            }
            _ => Ok(()),
        })
    }

    /// For an engine that does not say what a view calls.
    pub fn check_definition(&self, definition: &Script) -> Result<()> {
        let tokens = &definition.tokens;
        for at in (0..tokens.len()).filter(|at| is_call(tokens, *at)) {
            self.check_name(tokens, at)?;
            let is_stored = definition.dialect.rules().calls.quotes_stored_functions
                && tokens[at].kind == Kind::Quoted;
            let is_qualified = at >= 2 && tokens[at - 1].kind == Kind::Dot;
            let schema =
                if is_qualified { &*tokens[at - 2].name } else { &self.catalog.default_schema };
            if is_stored && !self.admits(Some(schema), &tokens[at].name) {
                let concern = "is a stored function, which the login cannot inspect without EXECUTE \
                    on it, and which could write or read anything";
                return Err(self.refusal(&tokens[at].name, concern));
            }
        }
        Ok(())
    }

    pub fn overloads(&self, name: &str) -> &'a [Function] {
        self.catalog.functions.get(name).map_or(&[], |overloads| overloads)
    }

    pub fn judge(&self, function: &Function) -> Result<()> {
        let name = &function.name;
        let concern = if function.origin == Origin::User {
            "is user-defined, so it could write or read anything"
        } else if listed(POSTGRES_HARMLESS, name) || listed(POSTGRES_PLAIN, name) {
            return Ok(());
        } else if function.volatile {
            "can write, lock or read files"
        } else if function.takes_ids || listed(self.catalog.dialect.rules().calls.prying, name) {
            "runs SQL of its own or reads beyond the granted tables"
        } else {
            return Ok(());
        };
        if self.admits(Some(&function.schema), name) {
            return Ok(());
        }
        let way = match &function.caller {
            Some(Caller::Operator { name, .. }) => {
                format!("stands behind the operator `{name}` and ")
            }
            Some(Caller::Range { .. }) => "compares the bounds of a range and ".to_owned(),
            Some(Caller::Cast { .. }) => "stands behind a cast and ".to_owned(),
            Some(Caller::Class { .. }) => "orders the values of a type and ".to_owned(),
            Some(Caller::Types { .. }) => "checks the values of a domain and ".to_owned(),
            None => String::new(),
        };
        Err(self.refusal(name, &format!("{way}{concern}")))
    }

    pub fn admits(&self, schema: Option<&str>, name: &str) -> bool {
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
        if name == "regclass" {
            let help = "in a statement on catalogs, cast each name by itself, as in `oid IN ('a'::regclass, 'b'::regclass)`";
            return Rule::Function.refuse(format!("`{name}` {concern}"), help);
        }
        Rule::Function.refuse(
            format!("`{name}` {concern}"),
            format!(
                "leave it out, or have a person who trusts it add \"{name}\" to `connections.{}.functions` in guard.toml",
                self.connection.name
            ),
        )
    }
}
