//! The SQL guards, once for every engine.
//!
//! A [`Script`] is judged against a [`Catalog`] and becomes a permit. The permit's text is the
//! agent's own, with each allowed use of a protected column spliced over, so that masked values
//! never leave the database. That is the first layer.
//!
//! Its probe is the same text with those uses taken out. The engine compiles the probe, and must
//! find no hidden table and no protected column in it. That is the second layer.

mod allowed;
mod assigned;
mod catalog;
mod describe;
mod functions;
mod key_lookup;
mod keywords;
mod lexer;
mod lineage;
mod parse;
mod parse_from;
mod parse_write;
pub mod plan;
mod protection;
mod qualify;
mod reach;
mod read;
mod scope;
mod script;
mod sources;
mod splice;
mod syntax;
#[cfg(test)]
mod tests;
mod uses;
mod write;

pub use assigned::is_varying_word;
pub use catalog::{
    Catalog, Column, ForeignKey, Function, IMPLICIT, Index, Name, Names, Origin, Relation,
    RelationKind,
};
pub use describe::{describe, list_tables, split_table_name};
pub use key_lookup::KeyLookup;
pub use lexer::{Kind, Token, lex};
pub use protection::{ColumnPattern, Cover, Protection, mentions};
pub use qualify::Placement;
pub use reach::{Reach, Shield};
pub use read::{Purpose, ReadPermit};
pub use script::{Replacement, TableUse, names_in_view, redact_lookups};
pub use splice::{MASKED, Sql, StandIns, literal, quote};
pub use syntax::{Explain, Script, Verb};
pub use write::{Change, WritePermit};

use crate::{Error, Rule};

fn syntax_error(message: impl Into<String>, help: impl Into<String>) -> Error {
    Rule::Syntax.refuse(message, help)
}
