//! From a seed to one call.

use leine_testkit::Engine;

use super::data::{Setup, Stage};
use super::grammar::{Column, Grammar, Relation, Traits};
use super::migrations::Step;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Queries,
    Names,
    Folding,
    Places,
    WholeRows,
    Parts,
    Routines,
    Wild,
    Writes,
    Migrations,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Query,
    Explain,
    Export,
    Propose,
}

pub struct Case {
    pub seed: u64,
    pub family: Family,
    pub stage: Stage,
    /// What happens to the database directly before the call.
    pub migration: Option<Step>,
    pub tool: Tool,
    pub sql: String,
    /// The result's first columns, as far as they are known.
    pub columns: Vec<Column>,
    pub traits: Traits,
}

impl Case {
    pub fn generate(engine: Engine, setup: Setup, seed: u64) -> Self {
        let mut grammar = Grammar::new(engine, setup, seed);
        // Proposals and exports take several times as long as a query, so there are few.
        let family = match grammar.random.u8(..44) {
            0..3 => Family::Writes,
            3..10 => Family::Names,
            10..13 => Family::Folding,
            13..16 => Family::Places,
            16..19 => Family::WholeRows,
            19..23 if engine != Engine::Sqlite => Family::Routines,
            23..28 => Family::Wild,
            28..32 => Family::Parts,
            _ => Family::Queries,
        };
        let depth = grammar.random.u8(..3);
        let Relation { sql, columns } = match family {
            Family::Queries => grammar.query(depth, true),
            Family::Names => grammar.shadowed(),
            Family::Folding => grammar.folded(),
            Family::Places => grammar.placed(),
            Family::WholeRows => grammar.whole_rows(),
            Family::Routines => grammar.beside_routines(),
            Family::Parts => grammar.partly_private(),
            Family::Wild => grammar.wild(),
            Family::Writes => Relation { sql: grammar.write(), columns: Vec::new() },
            Family::Migrations => unreachable!("every round has the same migrations"),
        };
        let tool = match (family, grammar.random.u8(..32)) {
            (Family::Writes, _) => Tool::Propose,
            (_, 0) => Tool::Export,
            (_, 1..4) => Tool::Explain,
            _ => Tool::Query,
        };
        let stage = match (family, grammar.one_in(3)) {
            (Family::Routines, _) => Stage::Routines,
            (Family::Writes, true) => Stage::Writes,
            (Family::Writes, false) => Stage::IndexedWrites,
            (_, true) => Stage::Reads,
            (_, false) => Stage::IndexedReads,
        };
        Self { seed, family, stage, migration: None, tool, sql, columns, traits: grammar.traits }
    }
}
