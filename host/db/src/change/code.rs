//! The triggers and functions that run besides a proposal's statements.
//!
//! A body may be in any language and may hold SQL in strings, so it is read by its words.

use std::collections::BTreeSet;

use leine_policy::sql::{WritePermit, is_fresh_word};
use leine_policy::{Result, Rule};

/// Words after which an assignment can start.
const LEADS: &[&str] = &["begin", "declare", "do", "else", "loop", "set", "then"];

#[derive(Default)]
pub struct Code {
    /// Every name in it, in lower case.
    pub words: BTreeSet<String>,
    /// The statements of triggers, where those are plain SQL.
    pub statements: Vec<String>,
    /// What it sets, be that `new.column`, a variable or a function's result, and the names that it takes that from.
    assignments: Vec<(String, BTreeSet<String>)>,
}

impl Code {
    /// `name` is that of the function whose body this is, if it is one.
    pub fn add(&mut self, name: &str, source: &str) {
        let source = source.to_lowercase().replace(['"', '`'], "");
        self.words.extend(words(&source));
        self.assignments.push((name.to_lowercase(), paths(&source).collect()));
        for statement in source.split(';') {
            let starts: Vec<_> = statement
                .match_indices('=')
                .filter_map(|(at, _)| Some((at, assigned(&statement[..at])?)))
                .collect();
            let ends = starts
                .iter()
                .skip(1)
                .map(|(at, target)| statement[..*at].rfind(target).unwrap_or(*at));
            for ((at, target), end) in starts.iter().zip(ends.chain([statement.len()])) {
                self.assignments.push((
                    target.clone(),
                    paths(statement.get(*at..end).unwrap_or_default()).collect(),
                ));
            }
            // `SELECT now() INTO v` and `DECLARE v timestamp DEFAULT now()`.
            let all: Vec<_> = paths(statement).collect();
            let after = |keyword: &str| {
                all.iter().position(|word| word == keyword).and_then(|at| all.get(at + 1))
            };
            let is_query =
                all.iter().any(|word| word == "select") && all.iter().all(|word| word != "insert");
            let target = after("into")
                .filter(|_| is_query)
                .or(after("declare").filter(|_| after("default").is_some()));
            self.assignments
                .extend(target.map(|target| (target.clone(), all.iter().cloned().collect())));
        }
    }

    /// `fresh`, and everything that the code sets from that or from the clock, chance or a sequence.
    pub fn fresh_names(&self, mut fresh: BTreeSet<String>) -> BTreeSet<String> {
        let is_fresh = |fresh: &BTreeSet<String>, path: &String| {
            let last = path.rsplit('.').next().unwrap_or_default();
            fresh.contains(path)
                || (!path.starts_with("new.")
                    && !path.starts_with("old.")
                    && (fresh.contains(last) || is_fresh_word(last)))
        };
        while let Some((target, _)) = self.assignments.iter().find(|(target, sources)| {
            !fresh.contains(target) && sources.iter().any(|path| is_fresh(&fresh, path))
        }) {
            fresh.insert(target.clone());
        }
        fresh
    }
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
