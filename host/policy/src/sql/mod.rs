//! The SQL guards, once for every engine.
//!
//! A [`Script`] is judged against a [`Catalog`] and becomes a permit. The permit's text is the
//! agent's own, with a cover in place of each protected table: see [`cover`] and [`seal`]. The
//! [`analysis`] refuses what would only see placeholders.

mod allowed;
mod analysis;
mod barrier;
mod baseline;
mod captures;
mod catalog;
mod compared;
mod constraints;
mod cover;
mod describe;
mod dialect;
mod doubtful;
mod failing;
mod flow;
mod freshness;
mod functions;
mod grouping;
mod inherited;
pub mod inquiry;
mod joins;
mod key_lookup;
mod keywords;
mod lexer;
mod lineage;
mod matching;
mod mentions;
mod openings;
mod parse;
mod parse_from;
mod parse_query;
mod parse_statement;
mod parse_write;
mod partial;
mod picking;
pub mod plan;
mod protection;
mod qualify;
mod reach;
mod read;
mod respell;
mod result_names;
mod routine;
mod scope;
mod script;
mod seal;
mod shield;
mod sources;
mod splice;
mod stand_ins;
mod stars;
mod syntax;
#[cfg(test)]
mod tests;
mod types;
mod unions;
mod uses;
mod write;

pub use baseline::{Baseline, may_be_renamed};
pub use catalog::{
    Caller, Catalog, Column, Family, ForeignKey, Function, Habits, IMPLICIT, Index, Name, Names,
    Origin, Relation, RelationKind, ValueType,
};
pub use compared::{compared_literals, tables_by_tokens};
pub use describe::{describe, list_tables, split_table_name};
pub use flow::{Flow, Flows};
pub use freshness::Freshness;
pub use functions::Called;
pub use joins::{Link, join_paths};
pub use key_lookup::KeyLookup;
pub use lexer::{Kind, Token, could_be, lex, lex_own, outermost, without_values};
pub use partial::{Open, Opened};
pub use protection::{ColumnPattern, Cover, Protection, mentions};
pub use qualify::{Placed, Placement};
pub use reach::{Reach, RealUses, telling_order};
pub use read::{Purpose, ReadPermit};
pub use routine::{Assigned, Routine, Written};
pub use script::names_in_view;
pub use shield::Shield;
pub use splice::{literal, quote};
pub use stand_ins::{Issued, Slots, StandIns};
pub use syntax::{Explain, Script, Verb};
pub use types::ABSENT;
pub use write::{Change, Source, WritePermit};

use crate::{Error, Rule};

pub const MASKED: &str = "[masked]";

fn syntax_error(message: impl Into<String>, help: impl Into<String>) -> Error {
    Rule::Syntax.refuse(message, help)
}
