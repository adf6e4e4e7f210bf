//! The triggers and functions that run besides a proposal's statements.

use std::collections::BTreeSet;

use leine_policy::sql::{Assigned, Freshness, Name, Routine, Verb, WritePermit, Written};
use leine_policy::{Result, Rule};

#[derive(Clone)]
pub enum Owner {
    /// The names of its tables, and the changes that fire it.
    Trigger { tables: Vec<String>, verbs: Vec<Verb> },
    /// Its name, in lower case.
    Function(String),
}

pub struct Part {
    /// The trigger or function by which a refusal names it.
    pub culprit: String,
    pub owner: Owner,
    pub routine: Routine,
}

#[derive(Default)]
pub struct Code {
    pub parts: Vec<Part>,
    /// Every name in it, in lower case.
    pub words: BTreeSet<String>,
    /// The tables of which it may read or change any column.
    pub opened: BTreeSet<Name>,
}

impl Code {
    pub fn add(&mut self, part: Part) {
        self.words.extend(part.routine.words.iter().cloned());
        self.parts.push(part);
    }

    /// For an engine that does not say which columns a routine reads.
    pub fn add_opening(&mut self, part: Part) {
        let altered = part.routine.writes.iter().filter(|it| it.verb != Verb::Insert);
        self.opened.extend(altered.map(|it| &it.table).chain(&part.routine.reads).cloned());
        self.add(part);
    }

    /// Notes what procedures give back through their parameters as assignments of their callers.
    pub fn follow_outputs(&mut self) {
        let mut outputs = Vec::new();
        for Part { owner, routine, .. } in &self.parts {
            if let Owner::Function(name) = owner {
                outputs.extend(routine.outputs.iter().map(|at| (name.clone(), *at)));
            }
        }
        for Part { routine, .. } in &mut self.parts {
            let given = routine
                .passed
                .iter()
                .filter(|(name, at, _)| outputs.contains(&(name.clone(), *at)));
            routine.assignments.extend(given.map(|(.., target)| Assigned::unknown(target.clone())));
        }
    }

    pub fn assignments(&self) -> impl Iterator<Item = &Assigned> {
        self.parts.iter().flat_map(|part| &part.routine.assignments)
    }

    /// Whether it has a word for chance or a sequence.
    pub fn draws(&self) -> bool {
        self.words.iter().any(|word| Freshness::of_word(word) == Freshness::Unforeseen)
    }

    pub fn reads_clock(&self) -> bool {
        self.words.iter().any(|word| Freshness::of_word(word) == Freshness::Clock)
    }

    pub fn reads(&self) -> impl Iterator<Item = &Name> {
        self.parts.iter().flat_map(|part| &part.routine.reads)
    }

    pub fn writes(&self) -> impl Iterator<Item = (&Owner, &Written)> {
        self.parts.iter().flat_map(|part| part.routine.writes.iter().map(|it| (&part.owner, it)))
    }

    /// Every table that it names.
    pub fn tables(&self) -> impl Iterator<Item = &Name> {
        self.opened.iter().chain(self.reads()).chain(self.writes().map(|(_, it)| &it.table))
    }

    /// The triggers that one of `verbs` fires on one of the tables `family`.
    pub fn triggers(&self, family: &BTreeSet<&str>, verbs: &[Verb]) -> Vec<&Routine> {
        let fires = |owner: &Owner| match owner {
            Owner::Trigger { tables, verbs: own } => {
                own.iter().any(|it| verbs.contains(it))
                    && tables.iter().any(|it| family.contains(&**it))
            }
            _ => false,
        };
        self.parts.iter().filter(|part| fires(&part.owner)).map(|part| &part.routine).collect()
    }
}

/// Reads the body of something that the trigger or function `name` sets off.
pub fn read_routine(source: &str, name: &str, permit: &WritePermit) -> Result<Routine> {
    Routine::read(source, permit.reach.catalog.dialect).or_else(|_| {
        require_inside(permit, name, "runs code that Leine cannot read")?;
        Ok(Routine::unread(source))
    })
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
