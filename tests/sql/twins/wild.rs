//! Valid statements whose names are then changed at random.
//!
//! Nothing here knows what a name resolves to, so it shares no assumption with Leine's resolver.

use leine_testkit::Engine;

use super::grammar::{Grammar, Relation};

const TABLES: &[&str] = &["people", "visits", "notes", "contacts", "kiosks"];
const COLUMNS: &[&str] = &["email", "pin", "card", "address", "passkey", "initial", "id", "name"];
/// A plain column, and a masked one of the same table and type.
const NEIGHBOURS: &[(&str, &str)] =
    &[("city", "email"), ("name", "email"), ("age", "pin"), ("place", "card"), ("kind", "passkey")];

impl Grammar {
    pub fn wild(&mut self) -> Relation {
        // Any name may become a stand-in, so the statement must not depend on the order of rows.
        self.traits.by_token = self.setup.stand_ins;
        let Relation { sql, columns } = loop {
            let valid = match self.random.u8(..6) {
                0 | 1 => self.shadowed(),
                2 => self.placed(),
                3 => self.query(1, true),
                _ => self.query(0, true),
            };
            // Another name in its condition could keep a recursion going.
            if !valid.sql.contains("RECURSIVE") {
                break valid;
            }
        };
        let sql = self.mutated(&sql);
        // The neighbours of a row in a window follow the order of its tokens.
        let follows_tokens = self.setup.stand_ins && sql.contains("lag(") && sql.contains(" BY ");
        self.traits.on_token_text |= follows_tokens;
        self.traits.arbitrary |= follows_tokens;
        // Only PostgreSQL always refuses to take a value from any row of a group or a subquery.
        let aggregates = ["GROUP BY", "count(", "sum(", "min(", "max("];
        // A mutation may have taken away what breaks ties.
        self.traits.arbitrary |= sql.contains("LIMIT")
            || sql.contains("string_agg(")
            || self.engine != Engine::Postgres && aggregates.iter().any(|word| sql.contains(word));
        Relation { sql, columns }
    }

    pub fn mutated(&mut self, sql: &str) -> String {
        let mut pieces = pieces(sql);
        for _ in 0..self.random.u8(1..3) {
            self.mutate(&mut pieces);
        }
        self.traits.misuses = true;
        self.traits.on_token_text = self.computes_on_tokens();
        pieces.concat()
    }

    fn mutate(&mut self, pieces: &mut [String]) {
        let names: Vec<_> = (0..pieces.len()).filter(|at| is_name(pieces, *at)).collect();
        let at = self.choose(&names);
        let is_qualifier = pieces.get(at + 1).is_some_and(|next| next == ".");
        let is_qualified = pieces[at - 1] == ".";
        let known = if is_qualifier || !is_qualified && self.one_in(2) { TABLES } else { COLUMNS };
        let old = pieces[at].clone();
        let other = match NEIGHBOURS.iter().find(|(plain, _)| *plain == old) {
            Some((_, masked)) if !self.one_in(4) => (*masked).to_owned(),
            _ if self.one_in(3) => pieces[self.choose(&names)].clone(),
            _ => self.choose(known).to_owned(),
        };
        match self.random.u8(..8) {
            0 | 1 if is_qualifier && !is_qualified => pieces[at..at + 2].fill(String::new()),
            2 if is_qualifier && !is_qualified => pieces[at] = format!("this_schema.{old}"),
            // An error would quote the twins' own schemas in a spelling that nobody looks for.
            3 if !old.contains("this_schema") => pieces[at] = self.respell(&old),
            // Renaming an alias everywhere keeps a statement valid, unless it captures a name.
            4 | 5 => {
                for piece in pieces.iter_mut().filter(|piece| **piece == old) {
                    piece.clone_from(&other);
                }
            }
            _ => pieces[at] = other,
        }
    }
}

/// Words, string literals and single other characters.
fn pieces(sql: &str) -> Vec<String> {
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut pieces: Vec<String> = Vec::new();
    let mut is_in_string = false;
    for letter in sql.chars() {
        match pieces.last_mut() {
            Some(last) if is_in_string || is_in_word(letter) && last.ends_with(is_in_word) => {
                last.push(letter);
            }
            _ => pieces.push(letter.into()),
        }
        is_in_string ^= letter == '\'';
    }
    pieces
}

/// The grammar writes keywords in upper case. Functions and PostgreSQL's casts are left alone.
fn is_name(pieces: &[String], at: usize) -> bool {
    pieces[at].starts_with(char::is_lowercase)
        && pieces[at - 1] != ":"
        && pieces.get(at + 1).is_none_or(|next| next != "(")
}
