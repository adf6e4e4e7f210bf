//! PostgreSQL's functions and casts that take the id or the name of any object.
//!
//! Their argument is first looked up in [`KNOWN`], so a hidden object gives NULL as a missing one does.
//! No value of a type like `regclass` remains, since any number beside one would become a name too.

use super::Blanks;
use crate::Result;
use crate::config::Dialect;
use crate::sql::failing::COMPARISONS;
use crate::sql::functions::{FunctionGuard, is_call};
use crate::sql::lexer::{Kind, lex};
use crate::sql::parse::Parser;
use crate::sql::splice::{Splices, literal, quote};
use crate::sql::syntax::{Script, Span};

/// A JSON object that the backend sets. Each key is a letter for a kind of object and then an id or
/// a name, and its value is the id. `postgres/known.sql` has the letters.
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
    ("pg_get_viewdef", 0, "v"),
    ("pg_indexes_size", 0, "r"),
    ("pg_relation_size", 0, "r"),
    ("pg_table_is_visible", 0, "r"),
    ("pg_table_size", 0, "r"),
    ("pg_total_relation_size", 0, "r"),
];
/// They take no id of a table.
const PLAIN: &[&str] = &["pg_blocking_pids", "pg_get_userbyid", "pg_is_in_recovery"];
const DIAGNOSTIC: &[&str] = &["pg_blocking_pids", "pg_database_size"];
const TYPES: &[(&str, &str)] =
    &[("regclass", "r"), ("regnamespace", "n"), ("regproc", "p"), ("regtype", "t")];

/// The key under which [`KNOWN`] has what a literal names, without its kind.
fn key_of(text: &str, kind: &str) -> String {
    let tokens = lex(text, Dialect::Postgres).unwrap_or_default();
    let names =
        tokens.iter().filter(|it| it.is_name()).map(|it| quote(&it.name, Dialect::Postgres));
    match kind {
        "r" | "v" | "n" if text.parse::<u32>().is_err() => names.collect::<Vec<_>>().join("."),
        SETTING | "t" if !text.contains('"') => text.to_lowercase(),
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
        let blank = self.blanks.add("_(", format!("pg_catalog.{name}("));
        self.splices.replace(self.start_of(at)..at + 2, blank);
        if let Some((value, kind)) = argument {
            let close = self.look_up(value, kind, "");
            self.splices.replace(value.end..value.end, close);
            self.arguments.push(value.clone());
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
            start -= usize::from(start > 0 && is_call(&script.tokens, start - 1));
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

    /// What follows the lookup: nothing where an id is wanted, and elsewhere the way to the name.
    fn as_wanted(&self, whole: &Span, is_literal: bool, type_name: &str) -> String {
        let script = self.script;
        let is_cast = script.is(whole.end, &["::"]);
        let is_id = match is_cast {
            true => script.is(whole.end + 1, &["oid", "int", "integer", "bigint"]),
            false => {
                let compares =
                    |at: usize| script.is(at, COMPARISONS) || script.is(at, &["<>", "!=", "in"]);
                let is_listed = script.unnamed.contains(whole) || script.is(whole.end, &["as"]);
                compares(whole.end)
                    || script.is(whole.end, &["not"])
                    || compares(whole.start - 1)
                    || self.arguments.contains(whole)
                    || (is_literal && !is_listed)
            }
        };
        if is_id { String::new() } else { format!("::pg_catalog.{type_name}::pg_catalog.text") }
    }

    fn cast(&mut self, at: usize, kind: &str) {
        let (script, cast) = (self.script, self.start_of(at).wrapping_sub(1));
        let is_cast = script.is(cast, &["::"]) && !script.is(at + 1, &["["]);
        let Some(start) =
            is_cast.then(|| self.operand_start(cast)).flatten().filter(|start| *start > 0)
        else {
            return;
        };
        let is_literal = start + 1 == cast && script.tokens[start].kind == Kind::Text;
        let rest = self.as_wanted(&(start..at + 1), is_literal, &script.tokens[at].name);
        let close = self.look_up(&(start..cast), kind, &rest);
        self.splices.replace(cast..at + 1, close);
    }

    /// It gives NULL for a missing table, so its literal need name none.
    fn try_cast(&mut self, at: usize) {
        let (start, close, named) =
            (self.start_of(at), self.script.tokens[at + 1].partner, self.named.len());
        let rest = self.as_wanted(&(start..close + 1), false, "regclass");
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
