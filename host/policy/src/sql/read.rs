//! The permit to run one query.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::analysis::{Analysis, Mode};
use super::catalog::{Catalog, Family};
use super::key_lookup::{KeyLookup, key_lookup};
use super::partial::Opened;
use super::reach::Reach;
use super::scope::Field;
use super::stand_ins::{Slots, StandIns};
use super::syntax::{Branch, Explain, Query, Script, Span, Statement};
use crate::rights::Access;
use crate::{Error, Result, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The rows that the agent gets, once the host has seen to [`ReadPermit::opened`].
    Answer,
    /// The same rows for another use, with nothing but placeholders and tokens.
    Query,
    Explain,
    /// The agent's query again, for the host alone, with each token carrying its value.
    Harvest,
    /// The rows of an export that a person has approved, with their real values.
    Export,
}

/// A query in the form in which it may run, for one purpose.
#[non_exhaustive]
pub struct ReadPermit<'a> {
    pub reach: Reach<'a>,
    pub sql: String,
    pub slots: Slots,
    pub explain: Option<Explain>,
    /// The literals matched against `lookup` columns, each of which confirms a guess.
    pub lookups: Vec<String>,

    /// Those columns.
    pub matched: BTreeSet<Arc<str>>,
    /// For each column of the result, as far as they are known, the protected column behind it.
    pub origins: Vec<Option<Arc<str>>>,
    /// For each of them, whether a number or boolean in it may come as text, since it stands beside a placeholder.
    pub numbers_as_text: Vec<bool>,
    pub key_lookup: Option<KeyLookup>,
    pub opened: Opened,
}

impl<'a> ReadPermit<'a> {
    pub fn new(
        script: &Script,
        purpose: Purpose,
        catalog: &'a Catalog,
        access: &'a Access<'a>,
        stand_ins: &StandIns,
    ) -> Result<Self> {
        Self::with_barriers(script, purpose, catalog, access, stand_ins, false)
    }

    /// With `always`, each view that leaves rows out is read through a barrier that no condition passes.
    pub fn with_barriers(
        script: &Script,
        purpose: Purpose,
        catalog: &'a Catalog,
        access: &'a Access<'a>,
        stand_ins: &StandIns,
        always: bool,
    ) -> Result<Self> {
        let respelled = script.respelled(catalog)?;
        let reread =
            respelled.as_deref().map(|sql| Script::parse(sql, script.dialect)).transpose()?;
        let script = reread.as_ref().unwrap_or(script);
        let (query, span, explain) = script.only_read()?;
        let mut reach = Reach::of(script, catalog, access)?;
        reach.needs_barriers |= always;
        reach.is_repeated = always;
        let mode = match purpose {
            Purpose::Answer | Purpose::Query | Purpose::Explain => Mode::Covered,
            Purpose::Harvest => Mode::Carrying,
            Purpose::Export => Mode::Revealing,
        };
        let mut analysis = Analysis::new(script, &reach, stand_ins, mode);
        if let ([Branch::Select(select)], Purpose::Answer, None) =
            (&query.branches[..], purpose, explain)
        {
            analysis.answer = Some(select.span.clone());
        }
        let (shape, rewritten) = analysis.run(|it| it.query(query, None))?;
        reach.real_uses = rewritten.real_uses;
        let known = shape.columns.iter().filter(|_| !shape.open);
        let is_number = |column: &Field| {
            let of = column.taint.as_ref().and_then(|taint| taint.value_type.as_ref());
            of.is_some_and(|of| {
                matches!(of.family, Family::Integer | Family::Float) || of.name == "boolean"
            })
        };
        let numbers_as_text = known.clone().map(is_number).collect();
        let origins =
            known.map(|column| Some(column.taint.as_ref()?.protection.origin.clone())).collect();
        let sql = rewritten.splices.render(script, span.clone());
        let may_look_up = script.dialect.rules().planning.key_lookups && reach.suspects.is_empty();
        Ok(Self {
            key_lookup: may_look_up
                .then(|| key_lookup(script, query, span, &reach, rewritten.splices))
                .flatten(),
            reach,
            sql,
            slots: rewritten.slots,
            explain: explain.or((purpose == Purpose::Explain).then_some(Explain::Plan)),
            origins,
            numbers_as_text,
            lookups: rewritten.lookups,
            matched: rewritten.matched,
            opened: rewritten.opened,
        })
    }
}

impl Script<'_> {
    /// Refuses anything but a single read, which needs no catalog to tell.
    pub fn require_read(&self) -> Result<()> {
        match self.statements[..] {
            [Statement::Show { .. }] => Ok(()),
            _ => self.only_read().map(drop),
        }
    }

    fn only_read(&self) -> Result<(&Query, Span, Option<Explain>)> {
        match &self.statements[..] {
            [Statement::Read { query, span, explain }] => Ok((query, span.clone(), *explain)),
            [Statement::Show { .. }] => {
                Err(Rule::Syntax.refuse("this statement is no query", "send it to `db_query`"))
            }
            [Statement::Write(_)] => Err(read_only("this statement changes rows")),
            _ => Err(read_only("a call runs one statement, and this holds several")),
        }
    }
}

fn read_only(message: &str) -> Error {
    Rule::ReadOnly.refuse(
        message,
        "send one SELECT per call; changes go to `db_propose`, for a person to approve",
    )
}
