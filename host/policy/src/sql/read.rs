//! The permit to run one query.

use std::sync::Arc;

use super::catalog::Catalog;
use super::key_lookup::{KeyLookup, key_lookup};
use super::lineage::Analysis;
use super::reach::Reach;
use super::scope::Shape;
use super::splice::{Sql, StandIns};
use super::syntax::{Explain, Script, Statement};
use crate::config::Dialect;
use crate::rights::Access;
use crate::{Error, Result, Rule, hooks};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Query,
    Explain,
    /// Judged like a query; a person may then have its rows written to a file, unmasked.
    Export,
}

/// What the first layer allows. A backend must still put [`Sql::probe`] to the engine.
#[non_exhaustive]
pub struct ReadPermit<'a> {
    pub reach: Reach<'a>,
    pub sql: Sql,
    pub explain: Option<Explain>,
    /// For an export, the text that keeps real values.
    pub unmasked: Option<String>,
    /// The literals matched against `lookup` columns, each of which confirms a guess.
    pub lookups: Vec<String>,
    /// Present if the text holds or returns real values, so errors and plans must not quote it.
    pub stand_ins: Option<&'a StandIns>,
    /// For each column of the result, as far as they are known, the stand-in column behind it.
    pub origins: Vec<Option<Arc<str>>>,
    pub key_lookup: Option<KeyLookup>,
}

impl<'a> ReadPermit<'a> {
    pub fn new(
        script: &Script,
        purpose: Purpose,
        catalog: &'a Catalog,
        access: &'a Access<'a>,
        stand_ins: &'a StandIns,
    ) -> Result<Self> {
        let (query, span, explain) = script.only_read()?;
        let reach = Reach::of(script, catalog, access)?;
        let mut analysis = Analysis::new(script, &reach, stand_ins, false);
        let shape = if hooks::enabled("no-analysis") {
            Shape::unknown()
        } else {
            analysis.query(query, None)?
        };
        let known = shape.columns.iter().filter(|_| !shape.open);
        let origins =
            known.map(|column| Some(column.taint.as_ref()?.protection.origin.clone())).collect();
        let sql = analysis.splices.render(script, span.clone());
        let unmasked = (purpose == Purpose::Export).then(|| sql.unmasked.clone());
        let Analysis { lookups, handles_values, splices, .. } = analysis;
        Ok(Self {
            key_lookup: (script.dialect == Dialect::Postgres && purpose == Purpose::Query)
                .then(|| key_lookup(script, query, span, &reach, splices))
                .flatten(),
            reach,
            sql,
            explain: explain.or((purpose == Purpose::Explain).then_some(Explain::Plan)),
            unmasked,
            origins,
            lookups: lookups.into_iter().collect(),
            stand_ins: handles_values.then_some(stand_ins),
        })
    }
}

impl Script<'_> {
    /// Refuses anything but a single read, which needs no catalog to tell.
    pub fn require_read(&self) -> Result<()> {
        self.only_read().map(drop)
    }

    fn only_read(&self) -> Result<(&super::syntax::Query, super::syntax::Span, Option<Explain>)> {
        match &self.statements[..] {
            [Statement::Read { query, span, explain }] => Ok((query, span.clone(), *explain)),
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
