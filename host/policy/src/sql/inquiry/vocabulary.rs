//! The words that may show in other people's statements.

use std::collections::HashSet;

use super::Granted;
use crate::sql::catalog::Name;

const SQL: &str = "add all alter analyze and any array as asc autovacuum begin between bigint binary bool boolean by call \
    cascade case char checkpoint close cluster collate column columns commit committed concurrently conflict constraint copy \
    create cross current current_date current_timestamp cursor database date day deallocate decimal declare default \
    delete desc discard distinct do drop duplicate else end escape event except exclusive excluded execute exists explain \
    fetch first flush following for force foreign from full function grant group having hour if ignore ilike in index \
    information_schema inner insert int integer intersect interval into is isolation join json jsonb key last lateral left \
    level like limit listen load local lock locked materialized merge minute mode month natural next not nothing notify nowait \
    null nulls numeric offset on only optimize or order outer over partition policy preceding prepare primary procedure \
    processlist range read recursive references refresh regexp reindex release rename repeatable replace reset returning right \
    role rollback row rows rule savepoint second select serializable session set share show skip start status stdin stdout \
    straight_join table tables temporary text then time timestamp timestamptz to transaction trigger truncate unbounded \
    union unique unlock update use user using uuid vacuum values varchar view when where window with write year zone";

/// SQL's own words and the names of granted objects. It lists no hidden name, so it can confirm none.
pub struct Vocabulary(HashSet<String>);

impl Vocabulary {
    /// `columns` are those of every table.
    pub fn new(granted: &Granted, columns: &[(Name, String)]) -> Self {
        let tables = granted.tables().flat_map(|it| [&*it.schema, &*it.name]);
        let columns =
            columns.iter().filter(|(table, _)| granted.get(table).is_some()).map(|it| &*it.1);
        Self(SQL.split(' ').chain(tables).chain(columns).map(str::to_lowercase).collect())
    }

    /// `word` is in lower case, and may be quoted.
    pub fn has(&self, word: &str) -> bool {
        let name = word.trim_matches(['"', '`']);
        let is_alias = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_').len() <= 2
            && name.len() <= 4;
        is_alias || name.starts_with("pg_") || self.0.contains(name)
    }
}
