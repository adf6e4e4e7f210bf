//! PostgreSQL's functions and casts that take the id or the name of any object.
//!
//! Their argument is first looked up in [`KNOWN`], so a hidden object gives NULL as a missing one does.
//! No value of a type like `regclass` remains, since any number beside one would become a name too.

use super::Blanks;
use crate::config::Dialect;
use crate::sql::failing::COMPARISONS;
use crate::sql::functions::{FunctionGuard, is_call};
use crate::sql::lexer::{Kind, lex};
use crate::sql::parse::Parser;
use crate::sql::splice::{Splices, literal, quote};
use crate::sql::syntax::{Script, Span};
use crate::{Result, Rule};

/// A JSON object that the backend sets. Each key is a letter for a kind of object and then an id or
/// a name, and its value is the id, or that of a setting. `postgres/known.sql` has the letters.
pub const KNOWN: &str = "(SELECT pg_catalog.current_setting('leine.known')::pg_catalog.jsonb)";

const SETTING: &str = "s";

/// Each with the position of the argument to look up, and its kind.
const FUNCTIONS: &[(&str, usize, &str)] = &[
    ("col_description", 0, "r"),
    ("current_setting", 0, SETTING),
    ("format_type", 0, "t"),
    ("obj_description", 0, "r"),
    ("pg_database_size", 0, "b"),
    ("pg_get_constraintdef", 0, "k"),
    ("pg_get_expr", 1, "r"),
    ("pg_get_indexdef", 0, "r"),
    ("pg_get_partkeydef", 0, "r"),
    ("pg_get_triggerdef", 0, "g"),
    ("pg_get_userbyid", 0, "u"),
    ("pg_get_viewdef", 0, "v"),
    ("pg_indexes_size", 0, "r"),
    ("pg_relation_size", 0, "r"),
    ("pg_table_is_visible", 0, "r"),
    ("pg_table_size", 0, "r"),
    ("pg_total_relation_size", 0, "r"),
    ("pg_type_is_visible", 0, "t"),
];
/// They take no id of a table.
const PLAIN: &[&str] = &["pg_encoding_to_char", "pg_is_in_recovery", "pg_wal_lsn_diff"];
const DIAGNOSTIC: &[&str] = &[
    "pg_blocking_pids",
    "pg_current_wal_lsn",
    "pg_database_size",
    "pg_last_wal_receive_lsn",
    "pg_last_wal_replay_lsn",
    "pg_last_xact_replay_timestamp",
];
/// The kind of object whose comments each catalog has.
const COMMENTED: &[(&str, &str)] =
    &[("pg_constraint", "k"), ("pg_namespace", "n"), ("pg_trigger", "g"), ("pg_type", "t")];
const TYPES: &[(&str, &str)] =
    &[("regclass", "r"), ("regnamespace", "n"), ("regproc", "p"), ("regtype", "t")];

/// The key under which [`KNOWN`] has what a literal names, without its kind.
fn key_of(text: &str, kind: &str) -> String {
    let tokens = lex(text, Dialect::Postgres).unwrap_or_default();
    let names =
        tokens.iter().filter(|it| it.is_name()).map(|it| quote(&it.name, Dialect::Postgres));
    match kind {
        "r" | "v" | "n" if text.parse::<u32>().is_err() => names.collect::<Vec<_>>().join("."),
        SETTING | "t" if !text.contains('"') => {
            // A length is no part of a type's name.
            let (name, rest) = text.split_once('(').unwrap_or((text, ""));
            [name.trim_end(), rest.split_once(')').unwrap_or_default().1].concat().to_lowercase()
        }
        _ => text.to_owned(),
    }
}

struct Guarding<'a> {
    script: &'a Script<'a>,
    splices: &'a mut Splices,
    blanks: &'a mut Blanks,
    named: Vec<String>,
    /// The arguments that are looked up.
    arguments: Vec<Span>,
}

impl Guarding<'_> {
    /// Opens the lookup of `value`, and returns the blank that closes it and then does `rest`.
    fn look_up(&mut self, value: &Span, kind: &str, rest: &str) -> String {
        let open = self
            .blanks
            .add("_(", format!("({KNOWN} OPERATOR(pg_catalog.->>) pg_catalog.concat('{kind}', "));
        self.splices.replace(value.start..value.start, open);
        if let [only] = &self.script.tokens[value.clone()]
            && only.text.starts_with('\'')
        {
            let key = key_of(&only.unquoted(), kind);
            self.splices.replace(value.clone(), literal(&key, Dialect::Postgres));
            self.named.push(format!("{kind}{key}"));
        }
        self.blanks.add(
            ", _())",
            format!(")){}{rest}", if kind == SETTING { "" } else { "::pg_catalog.oid" }),
        )
    }

    /// Where a name with its schema starts.
    fn start_of(&self, name: usize) -> usize {
        if name >= 2 && self.script.is(name - 1, &["."]) { name - 2 } else { name }
    }

    fn call(&mut self, at: usize) {
        let (script, name) = (self.script, &*self.script.tokens[at].name);
        let arguments = Parser::new(&script.tokens, script.dialect)
            .commas(at + 2..script.tokens[at + 1].partner);
        let looked_up = FUNCTIONS.iter().find(|it| it.0 == name);
        let argument =
            looked_up.and_then(|(_, position, kind)| Some((arguments.get(*position)?, *kind)));
        let has_names = arguments.iter().any(|it| script.is(it.start + 1, &["=>", ":="]));
        if has_names || (looked_up.is_some() && argument.is_none()) {
            return;
        }
        // The lookup of a setting gives its value.
        let blank = self.blanks.add(
            "_(",
            if name == "current_setting" { "(".into() } else { format!("pg_catalog.{name}(") },
        );
        self.splices.replace(self.start_of(at)..at + 2, blank);
        let Some((value, kind)) = argument else { return };
        let is_its_catalog = |it: &&(&str, &str)| {
            name == "obj_description"
                && arguments
                    .get(1)
                    .is_some_and(|second| script.tokens[second.start].unquoted() == it.0)
        };
        let close =
            self.look_up(value, COMMENTED.iter().find(is_its_catalog).map_or(kind, |it| it.1), "");
        let end = if kind == SETTING { script.tokens[at + 1].partner } else { value.end };
        self.splices.replace(value.end..end, close);
        self.arguments.push(value.clone());
        if kind == SETTING {
            self.splices.names.entry(self.start_of(at)).or_insert(name.into());
        }
    }

    /// The start of what the `::` at `cast` applies to.
    fn operand_start(&self, cast: usize) -> Option<usize> {
        let (script, mut start) = (self.script, cast.checked_sub(1)?);
        if script.tokens[start].kind == Kind::Close {
            start = (0..start).rfind(|open| script.tokens[*open].partner == start)?;
            if script.is(start, &["["]) {
                return self.operand_start(start);
            }
            start -= usize::from(
                start > 0
                    && (is_call(&script.tokens, start - 1)
                        || script.is(start.wrapping_sub(2), &["::"])),
            );
        } else if script.is(start, &["end"]) {
            return None;
        }
        while start >= 2 && script.is(start - 1, &["."]) {
            start -= 2;
        }
        if start > 0 && script.is(start - 1, &["::"]) {
            self.operand_start(start - 1)
        } else {
            Some(start)
        }
    }

    /// The opening bracket of the list or subquery of which `whole` is an entry, unless a function takes that.
    fn list_around(&self, whole: &Span) -> Option<usize> {
        let script = self.script;
        let is_entry = script.is(whole.start - 1, &["(", "[", ",", "select"])
            && script.is(whole.end, &[")", "]", ",", "from"]);
        let open = (1..whole.start)
            .rfind(|open| script.tokens[*open].partner >= whole.end)
            .filter(|_| is_entry)?;
        let is_listing = script.is(open - 1, &["all", "any", "array", "in"]);
        (is_listing || !is_call(&script.tokens, open - 1)).then_some(open)
    }

    fn is_id_wanted(&self, whole: &Span) -> bool {
        let script = self.script;
        let compares = |at: usize| script.is(at, COMPARISONS) || script.is(at, &["<>", "!=", "in"]);
        if script.is(whole.end, &["||"])
            || script.is(whole.start - 1, &["||"]) && !script.is(whole.end, &["::"])
        {
            return false;
        } else if script.is(whole.end, &["::"]) {
            return script.is(whole.end + 1, &["oid", "int", "int4", "int8", "integer", "bigint"]);
        }
        let around = || {
            let open = self.list_around(whole)?;
            Some(
                open - usize::from(script.is(open - 1, &["all", "any", "array"]))
                    ..script.tokens[open].partner + 1,
            )
        };
        compares(whole.end)
            || script.is(whole.end, &["not"])
            || compares(whole.start - 1)
            || (script.is(whole.start - 1, &["from"])
                && script.is(whole.start.wrapping_sub(2), &["distinct"]))
            || self.arguments.contains(whole)
            || around().is_some_and(|outer| outer.start > 0 && self.is_id_wanted(&outer))
    }

    /// What follows the lookup: nothing where an id is wanted, and elsewhere the way to the name.
    fn as_wanted(&self, whole: &Span, type_name: &str) -> String {
        if self.is_id_wanted(whole) {
            String::new()
        } else {
            format!("::pg_catalog.{type_name}::pg_catalog.text")
        }
    }

    /// Looks up the plain strings with which the value that ends at `end` is compared.
    fn look_up_compared(&mut self, end: usize, kind: &str) {
        let (script, at) = (self.script, end + usize::from(self.script.is(end, &["not"])));
        let compared = match script.tokens.get(at + 1) {
            Some(list) if script.is(at, &["in"]) => {
                Parser::new(&script.tokens, script.dialect).commas(at + 2..list.partner)
            }
            Some(_) if script.is(at, &["=", "<>", "!="]) && !script.is(at + 2, &["::", "||"]) => {
                Vec::from_iter(std::iter::once(at + 1..at + 2))
            }
            _ => Vec::new(),
        };
        for text in
            compared.iter().filter(|it| it.len() == 1 && script.tokens[it.start].kind == Kind::Text)
        {
            let close = self.look_up(text, kind, "");
            self.splices.replace(text.end..text.end, close);
        }
    }

    fn cast(&mut self, at: usize, kind: &str) {
        let (script, cast) = (self.script, self.start_of(at).wrapping_sub(1));
        let is_call = script.is(cast, &["as"]) && script.is(at + 1, &[")"]);
        let start = if is_call {
            (1..cast)
                .rfind(|open| {
                    script.tokens[*open].partner == at + 1 && script.is(open - 1, &["cast"])
                })
                .map(|open| open + 1)
        } else {
            (script.is(cast, &["::"]) && !script.is(at + 1, &["["]))
                .then(|| self.operand_start(cast))
                .flatten()
        };
        let Some(start) = start.filter(|start| *start > 0) else { return };
        let whole = if is_call { start - 2..at + 2 } else { start..at + 1 };
        if is_call {
            self.splices.replace(start - 2..start - 1, String::new());
        }
        let close =
            self.look_up(&(start..cast), kind, &self.as_wanted(&whole, &script.tokens[at].name));
        self.splices.replace(cast..at + 1, close);
        self.look_up_compared(whole.end, kind);
    }

    /// It gives NULL for a missing table, so its literal need name none.
    fn try_cast(&mut self, at: usize) {
        let (start, close, named) =
            (self.start_of(at), self.script.tokens[at + 1].partner, self.named.len());
        let rest = self.as_wanted(&(start..close + 1), "regclass");
        self.splices.replace(start..at + 1, String::new());
        let closing = self.look_up(&(at + 2..close), "r", &rest);
        self.splices.replace(close..close, closing);
        self.splices.names.insert(start, "to_regclass".into());
        self.named.truncate(named);
    }
}

impl Script<'_> {
    /// The names of such functions and types, unless guard.toml admits them as they are.
    fn id_takers(&self, guard: &FunctionGuard) -> impl DoubleEndedIterator<Item = usize> {
        let takes_ids = self.dialect.rules().catalogs.has_ids;
        (1..self.tokens.len()).filter(move |at| {
            let name = &*self.tokens[*at].name;
            let is_function = PLAIN.contains(&name)
                || DIAGNOSTIC.contains(&name)
                || name == "to_regclass"
                || FUNCTIONS.iter().any(|it| it.0 == name);
            let is_built_in =
                !self.is(at - 1, &["."]) || (*at > 1 && self.tokens[at - 2].name == "pg_catalog");
            takes_ids
                && self.tokens[*at].is_name()
                && ((is_function && is_call(&self.tokens, *at))
                    || TYPES.iter().any(|it| it.0 == name))
                && is_built_in
                && !guard.admits(Some("pg_catalog"), name)
        })
    }

    pub(super) fn takes_ids(&self, guard: &FunctionGuard) -> bool {
        self.id_takers(guard).next().is_some()
    }

    /// For a statement that reads a table.
    pub(super) fn refuse_id_calls(&self, guard: &FunctionGuard) -> Result<()> {
        let is_called = |at: &usize| {
            is_call(&self.tokens, *at)
                && !guard
                    .overloads(&self.tokens[*at].name)
                    .iter()
                    .any(|it| it.schema != "pg_catalog")
        };
        match self.id_takers(guard).find(is_called) {
            Some(at) => Err(Rule::Function.refuse(
                format!(
                    "`{}` reads the catalog, which a statement cannot do beside a table",
                    self.tokens[at].name
                ),
                "ask for each apart",
            )),
            None => Ok(()),
        }
    }

    /// Returns the keys that literals name.
    pub(super) fn guard_ids(
        &self,
        guard: &FunctionGuard,
        splices: &mut Splices,
        blanks: &mut Blanks,
    ) -> Result<Vec<String>> {
        let mut guarding =
            Guarding { script: self, splices, blanks, named: Vec::new(), arguments: Vec::new() };
        let kind_of =
            |at: usize| TYPES.iter().find(|it| it.0 == self.tokens[at].name).map(|it| it.1);
        for at in self.id_takers(guard).filter(|at| kind_of(*at).is_none()) {
            match &*self.tokens[at].name {
                "to_regclass" => guarding.try_cast(at),
                name if DIAGNOSTIC.contains(&name) => {
                    guard.connection.require_diagnostics(name).map(|()| guarding.call(at))?
                }
                _ => guarding.call(at),
            }
        }
        // Of two casts on one operand, the later is the outer one and must open first.
        for (at, kind) in self.id_takers(guard).rev().filter_map(|at| Some((at, kind_of(at)?))) {
            guarding.cast(at, kind);
        }
        Ok(guarding.named)
    }
}
