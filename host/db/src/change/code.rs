//! The triggers and functions that run besides a proposal's statements.
//!
//! A body may be in any language and may hold SQL in strings, so it is read by its words.

use std::collections::{BTreeMap, BTreeSet};

use leine_policy::sql::{Freshness, WritePermit, is_choice};
use leine_policy::{Result, Rule};

use super::present::Clock;

/// Words after which an assignment can start.
const LEADS: &[&str] = &["begin", "declare", "do", "else", "loop", "set", "then"];

#[derive(Default)]
pub struct Code {
    /// Every name in it, in lower case.
    pub words: BTreeSet<String>,
    /// The statements of triggers, where those are plain SQL.
    pub statements: Vec<String>,
    /// What other code may read or update rows of.
    pub tables: BTreeSet<String>,
    /// Whether it uses a changed row without naming its columns.
    pub takes_whole_rows: bool,
    pub clock: Clock,
    assignments: Vec<Assignment>,
}

struct Assignment {
    /// `new.column`, a variable, or a function whose result this is.
    target: String,
    sources: BTreeSet<String>,
    /// Whether it computes on those.
    is_built: bool,
}

impl Assignment {
    fn new(target: &str, value: &str) -> Self {
        let value = without_conditions(value);
        let mut heads: Vec<_> = value.split('(').collect();
        heads.pop();
        let computes = |name: String| {
            !is_choice(&name)
                && name != "timezone"
                && Freshness::of_word(&name) == Freshness::Steady
        };
        let mut calls = heads.iter().filter(|head| head.ends_with(char::is_alphanumeric));
        let is_built =
            value.split('\'').step_by(2).any(|it| it.contains(['+', '-', '*', '/', '|']))
                || calls.any(|head| words(head).last().is_some_and(computes));
        // A column may be called `uuid`, and a string may say `random`.
        let code = value.split('\'').step_by(2).collect::<Vec<_>>().join(" ").replace(" (", "(");
        let is_meant = |path: &String| {
            let name = path.rsplit('.').next().unwrap_or_default();
            Freshness::of_word(name) != Freshness::Unforeseen || code.contains(&format!("{name}("))
        };
        let texts = value.contains("'now'").then(|| "now".to_owned());
        Self {
            target: target.to_owned(),
            sources: paths(&code).filter(is_meant).chain(texts).collect(),
            is_built,
        }
    }
}

impl Code {
    /// `name` is that of the function whose body this is, if it is one.
    pub fn add(&mut self, name: &str, source: &str) {
        self.words.extend(words(source));
        let source = without_comments(source).to_lowercase().replace(['"', '`'], "");
        let returned = source.split(';').filter_map(|statement| {
            let is_word =
                |at: &usize| words(&statement[*at..]).next().is_some_and(|it| it == "return");
            let at = statement.match_indices("return").map(|it| it.0).find(is_word)?;
            Some(statement[at + "return".len()..].trim()).filter(|value| !value.is_empty())
        });
        let returned: Vec<_> = returned.collect();
        // Without such a statement, a function's result may come from any part of it.
        let results = if returned.is_empty() { vec![&*source] } else { returned };
        self.assignments
            .extend(results.iter().map(|value| Assignment::new(&name.to_lowercase(), value)));
        for statement in source.split(';') {
            self.add_assignments(statement);
            self.add_row_uses(statement);
        }
    }

    fn add_assignments(&mut self, statement: &str) {
        let starts: Vec<_> = statement
            .match_indices('=')
            .filter_map(|(at, _)| Some((at, assigned(&statement[..at])?)))
            .collect();
        let ends =
            starts.iter().skip(1).map(|(at, target)| statement[..*at].rfind(target).unwrap_or(*at));
        for ((at, target), end) in starts.iter().zip(ends.chain([statement.len()])) {
            self.assignments
                .push(Assignment::new(target, statement.get(*at..end).unwrap_or_default()));
        }
        // `SELECT now() INTO v` and `DECLARE v timestamp DEFAULT now()`.
        let all: Vec<_> = paths(statement).collect();
        let after = |keyword: &str| {
            all.iter().position(|word| word == keyword).and_then(|at| all.get(at + 1))
        };
        let is_query = after("select").is_some() && after("insert").is_none();
        let target = after("into")
            .filter(|_| is_query)
            .or(after("declare").filter(|_| after("default").is_some()));
        self.assignments.extend(target.map(|target| Assignment::new(target, statement)));
    }

    fn add_row_uses(&mut self, statement: &str) {
        let all: Vec<_> = paths(statement).collect();
        let word = |at: usize| all.get(at).map_or("", String::as_str);
        let is_row = |at: usize| ["new", "old"].contains(&word(at).trim_end_matches('.'));
        for at in 0..all.len() {
            let before = |back: usize| word(at.wrapping_sub(back));
            let is_source = ["from", "join", "update", "table", "using"].contains(&before(1))
                && !["distinct", "epoch", "for"].contains(&before(2));
            if is_source || (before(1) == "into" && statement.contains(" update")) {
                // More tables may follow, after commas.
                let list = all[at..]
                    .iter()
                    .take_while(|it| !["set", "where", "on", "select", "values"].contains(&&***it));
                self.tables.extend(list.filter_map(|it| it.rsplit('.').next()).map(str::to_owned));
            }
            let is_compared = before(2) == "distinct" || word(at + 1) == "is";
            let is_returned =
                all[..at].iter().rev().find(|it| !["coalesce", "new", "old"].contains(&&***it));
            // `'NEW'` is a status more often than a row.
            let is_text = statement.contains(&format!("'{}'", word(at)))
                && statement.matches(word(at)).count()
                    == statement.matches(&format!("{}.", word(at))).count() + 1;
            self.takes_whole_rows |= is_row(at)
                && !is_compared
                && !is_text
                && is_returned.is_none_or(|it| it != "return");
        }
    }

    /// Whether it may set this column of the row at hand.
    pub fn sets(&self, column: &str) -> bool {
        let path = format!("new.{}", column.to_lowercase());
        self.assignments.iter().any(|it| it.target == path)
    }

    /// `fresh`, and everything that the code sets from that or from the clock, chance or a sequence.
    pub fn fresh_names(
        &self,
        mut fresh: BTreeMap<String, Freshness>,
    ) -> BTreeMap<String, Freshness> {
        loop {
            let of_name = |name: &str| fresh.get(name).copied().unwrap_or_default();
            let of_path = |path: &String| match path.rsplit_once('.') {
                Some(("new" | "old", _)) => of_name(path),
                last => {
                    let last = last.map_or(&**path, |it| it.1);
                    of_name(last).max(Freshness::of_word(last))
                }
            };
            let raised =
                self.assignments.iter().find_map(|Assignment { target, sources, is_built }| {
                    let level =
                        sources.iter().map(of_path).max()?.within(*is_built, sources.len() > 1);
                    (level > of_name(target)).then(|| (target.clone(), level))
                });
            let Some((target, level)) = raised else { return fresh };
            fresh.insert(target, level);
        }
    }
}

/// It goes by single quotes alone to tell where a string is.
pub fn without_comments(source: &str) -> String {
    let (mut kept, mut rest) = (String::new(), source);
    while let Some(first) = rest.chars().next() {
        let until = |end: &str| rest[1..].find(end).map_or(rest.len(), |at| 1 + at + end.len());
        let (length, is_kept) = match rest.as_bytes() {
            [b'\'', ..] => (until("'"), true),
            [b'/', b'*', next, ..] if !b"!M".contains(next) => (until("*/"), false),
            [b'-', b'-', ..] | [b'#', b' ', ..] => (until("\n"), false),
            _ => (first.len_utf8(), true),
        };
        kept += if is_kept { &rest[..length] } else { " " };
        rest = &rest[length..];
    }
    kept
}

/// An expression without its conditions, which only pick rows or values.
fn without_conditions(value: &str) -> String {
    let (mut kept, mut depth, mut skipped) = (String::new(), 0, None);
    for piece in value.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
        let word = piece.trim_end_matches([' ', '\n', '\r', '\t', '(']);
        if skipped.is_none() {
            skipped = match word {
                "where" | "join" | "order" => Some((depth, ";")),
                "when" => Some((depth, "then")),
                "if" if piece.ends_with('(') => Some((depth + 1, ",")),
                _ => None,
            };
        }
        depth += i32::from(piece.ends_with('(')) - i32::from(piece.ends_with(')'));
        match skipped {
            None => kept += piece,
            Some((start, end))
                if depth < start || (depth == start && (word == end || piece.ends_with(end))) =>
            {
                kept += " case ";
                skipped = None;
            }
            Some(_) => {}
        }
    }
    kept
}

/// What the `=` after `text` assigns to, unless it compares.
fn assigned(text: &str) -> Option<String> {
    let words: Vec<_> = paths(text).collect();
    let last = words.last()?;
    let start = words.iter().rposition(|word| LEADS.contains(&&**word)).map_or(0, |at| at + 1);
    if text.ends_with(':') {
        // A declaration has a type after the name.
        return words.get(start).cloned();
    }
    let before = text.trim_end().strip_suffix(last)?.trim_end();
    let is_listed =
        before.ends_with(',') && start > 0 && words[start - 1] == "set" && last.starts_with("new.");
    (start + 1 == words.len() || is_listed).then(|| last.clone())
}

/// Names, with what stands before their dots.
fn paths(source: &str) -> impl Iterator<Item = String> {
    let parts = source.split(|c: char| !c.is_alphanumeric() && !['_', '.', '@'].contains(&c));
    parts.filter(|word| !word.is_empty()).map(str::to_owned)
}

pub fn words(source: &str) -> impl Iterator<Item = String> {
    source
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

/// The refusal for code that a dry run cannot contain, unless `outside` admits `name`.
pub fn require_inside(permit: &WritePermit, name: &str, why: &str) -> Result<()> {
    let connection = permit.reach.connection();
    let is_admitted = |entry: &String| {
        let entry = entry.rsplit('.').next().unwrap_or_default().to_lowercase();
        leine_policy::text::wildcard(&entry, &name.to_lowercase())
    };
    if connection.outside.iter().any(is_admitted) {
        return Ok(());
    }
    Err(Rule::DryRun.refuse(
        format!("`{name}` {why}, so a dry run might not be harmless"),
        format!("a person who accepts that can add \"{name}\" to `connections.{}.outside` in guard.toml", connection.name),
    ))
}
