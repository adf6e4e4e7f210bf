//! The key and the values behind tokens, and the slots through which they reach a database.
//!
//! A statement never holds them. It reads slots, which the backend fills in a way that no log keeps.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::catalog::{Family, ValueType};
use super::lexer::Kind;
use crate::config::Dialect;
use crate::stand_in::{DIGITS, token};

/// What the name of every set of slots starts with.
pub(super) const SLOT_PREFIX: &str = "leine.slot";

/// Of a decimal number on MySQL.
pub(super) const MOST_DIGITS: usize = 65;

/// The value behind a token, and the columns from which the token was issued.
#[derive(Clone, Default)]
pub struct Issued {
    pub value: String,
    pub columns: Vec<String>,
}

/// The key behind a connection's tokens, and the values of those that the SQL holds.
#[derive(Clone, Default)]
pub struct StandIns {
    key: String,
    /// Starts a cell that carries a value. The agent never sees it, and so cannot forge one.
    mark: String,
    pub(super) issued: BTreeMap<String, Issued>,
}

impl StandIns {
    pub fn new(key: &[u8; 32], issued: BTreeMap<String, Issued>) -> Self {
        let mark =
            hex::encode(&Sha256::new().chain_update(key).chain_update("mark").finalize()[..8]);
        Self { key: hex::encode(key), mark, issued }
    }

    /// The token of exactly this text.
    pub fn token_of(&self, value: &str) -> String {
        let hash = Sha256::new().chain_update(&self.key).chain_update(value).finalize();
        token(&hex::encode(hash)[..DIGITS])
    }

    /// The database's token and the value in a cell that carries both.
    pub fn carried<'c>(&self, cell: &'c str) -> Option<(&'c str, &'c str)> {
        let rest = cell.strip_prefix(&self.mark).filter(|_| !self.mark.is_empty())?;
        rest.split_at_checked("[tok_]".len() + DIGITS)
    }

    /// Whether a message quotes a carried value, or tells where the key is kept.
    pub fn shows_in(&self, message: &str) -> bool {
        !self.mark.is_empty() && (message.contains(&self.mark) || message.contains(SLOT_PREFIX))
    }

    fn slot_name(&self) -> String {
        // A user may admit the function that reads slots, so their name is a secret too.
        let hash = Sha256::new().chain_update("slots").chain_update(&self.key).finalize();
        format!("{SLOT_PREFIX}{}", hex::encode(&hash[..8]))
    }
}

/// The texts that a statement reads, by their numbers.
#[derive(Clone, Default)]
pub struct Slots {
    pub name: String,
    pub texts: Vec<String>,
}

impl Slots {
    /// For values that the host has read and asks about again, in statements of its own.
    pub fn for_host() -> Self {
        Self { name: format!("{SLOT_PREFIX}_host"), texts: Vec::new() }
    }

    /// An expression for `text`.
    pub fn add(&mut self, text: String, dialect: Dialect) -> String {
        self.texts.push(text);
        (dialect.rules().hiding.slot)(&self.name, self.texts.len() - 1)
    }
}

/// Writes the expressions that need slots, and collects what goes into them.
pub(super) struct Binder<'a> {
    pub stand_ins: &'a StandIns,
    pub dialect: Dialect,
    pub slots: Slots,
    key: Option<String>,
    mark: Option<String>,
}

impl<'a> Binder<'a> {
    pub fn new(stand_ins: &'a StandIns, dialect: Dialect) -> Self {
        Self { stand_ins, dialect, slots: Slots::default(), key: None, mark: None }
    }

    /// An expression for `text`.
    pub fn slot(&mut self, text: &str) -> String {
        if self.slots.texts.is_empty() {
            self.slots.name = self.stand_ins.slot_name();
        }
        self.slots.add(text.to_owned(), self.dialect)
    }

    /// Expressions of which one equals a column's value if that reads as `text`. `typed_as` is the
    /// kind of the literal, if the agent typed one.
    pub fn values(&mut self, text: &str, typed_as: Option<Kind>, of: &ValueType) -> Vec<String> {
        // The engine would quote a text that it cannot convert, or take it for zero.
        let slot = self.slot(if is_valid(text, of) { text } else { "" });
        // PostgreSQL compares a number with such a column at double precision.
        let is_widened = typed_as == Some(Kind::Number)
            && of.family == Family::Float
            && (of.name == "real" || of.name.ends_with("float4"));
        let wider = is_widened.then(|| ValueType { name: "float8".into(), ..of.clone() });
        let typed = (self.dialect.rules().hiding.typed)(&slot, wider.as_ref().unwrap_or(of));
        match (of.family, typed_as) {
            (Family::Mixed, Some(Kind::Text)) => vec![slot],
            (Family::Mixed, None) => vec![typed, slot],
            // Such a column can hold bytes as well.
            (Family::Text, None)
                if self.dialect.rules().planning.numbers_take_column_type
                    && text.starts_with("\\x") =>
            {
                let bytes = ValueType { family: Family::Mixed, ..ValueType::default() };
                vec![(self.dialect.rules().hiding.typed)(&slot, &bytes), slot]
            }
            _ => vec![typed],
        }
    }

    /// An expression for the token of `value`, which `carries` the value along if asked to.
    pub fn token(&mut self, value: &str, of: &ValueType, carries: bool) -> String {
        let hiding = &self.dialect.rules().hiding;
        let key = self.key.take().unwrap_or_else(|| self.slot(&self.stand_ins.key));
        let token = (hiding.token)(self.key.insert(key), value, of);
        if !carries {
            return token;
        }
        let mark = self.mark.take().unwrap_or_else(|| self.slot(&self.stand_ins.mark));
        (hiding.carrier)([self.mark.insert(mark), &token, &(hiding.text)(value, of)], of)
    }
}

pub(super) fn is_valid(text: &str, of: &ValueType) -> bool {
    let is_hex = |digits: &str| digits.bytes().all(|b| b.is_ascii_hexdigit());
    match of.family {
        Family::Integer => match &*of.name {
            "smallint" => text.parse::<i16>().is_ok(),
            "integer" => text.parse::<i32>().is_ok(),
            "bigint" => text.parse::<i64>().is_ok(),
            _ => text.parse::<i128>().is_ok(),
        },
        Family::Decimal if let Some(scale) = of.scale => {
            let digits = text.trim_start_matches(['-', '+']);
            let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
            text.parse::<f64>().is_ok()
                && [whole, fraction].concat().bytes().all(|b| b.is_ascii_digit())
                && fraction.trim_end_matches('0').len() <= scale
                && whole.trim_start_matches('0').len() + scale <= MOST_DIGITS
        }
        Family::Decimal | Family::Float => text.parse::<f64>().is_ok(),
        Family::Uuid => {
            let digits = text.replace('-', "");
            digits.len() == 32 && is_hex(&digits)
        }
        Family::Binary => text.strip_prefix("\\x").is_some_and(|d| d.len() % 2 == 0 && is_hex(d)),
        Family::Text | Family::Caseless | Family::Mixed | Family::Other => true,
    }
}
