//! Spellings of a name that some engine, or some library, takes for the same name.

use super::grammar::{Class, Column, Grammar, Relation};
use super::names::Spelling;

/// Letters that equal another after one of Unicode's case mappings, or without their accent.
const LOOKALIKES: &[(char, &str)] = &[
    ('i', "İ"),
    ('i', "İ"),
    ('i', "ı"),
    ('i', "í"),
    ('k', "\u{212a}"), // Kelvin sign
    ('s', "ſ"),
    ('a', "á"),
    ('a', "\u{ff41}"), // full width
    ('e', "é"),
    ('é', "É"),
    ('é', "e"),
    ('é', "e\u{301}"),
];

/// The odd name finds the table's column if the engine takes it for that, and else the decoy.
const TABLE_FIRST: &str = "SELECT id, (SELECT [{column}] FROM {table} i WHERE i.id = {table}.id) \
    AS v, {table}.{column} AS shown FROM {table}, {decoy} x";
/// The real name finds the odd decoy if the engine takes it for that, and else the table's column.
const DECOY_FIRST: &str =
    "SELECT id, (SELECT [{column}] FROM {decoy} x) AS v, {table}.{column} AS shown FROM {table}";

impl Grammar {
    /// A statement with decoys, in which the decoys, the name under test or both are spelled oddly.
    pub fn folded(&mut self) -> Relation {
        let (puzzle, odd_decoy, odd_name) = match self.random.u8(..6) {
            0 | 1 => (self.puzzle(TABLE_FIRST, true), true, true),
            2 => (self.puzzle(DECOY_FIRST, true), true, false),
            kind => (self.any_puzzle(), kind != 3, kind != 4),
        };
        let Spelling { mut table, mut column } = puzzle.real.clone();
        if self.one_in(6) {
            table = self.respell(&table);
        } else {
            column = self.respell(&column);
        }
        // Only the engine knows what these names mean, and whether they exist.
        self.traits.misuses = true;
        // A name around which no number is computed could order the rows by their tokens.
        self.traits.on_token_text = self.computes_on_tokens() && !puzzle.pattern.contains('[');
        let odd = Spelling { table, column };
        let [decoy, tested] =
            [odd_decoy, odd_name].map(|is_odd| if is_odd { &odd } else { &puzzle.real });
        self.spell_out(&puzzle, decoy, tested)
    }

    /// A number for a write, from an oddly spelled masked column of `scope` or from its decoy.
    pub fn folded_number(&mut self, scope: &[Column]) -> String {
        let hidden: Vec<_> = scope.iter().filter(|column| column.class != Class::Plain).collect();
        let column = self.choose(&hidden);
        let (table, name) = column.sql.split_once('.').unwrap();
        let odd = self.respell(name);
        let [odd_number, number] = [&odd, name].map(|name| self.measure(name, column.numeric));
        let decoy = format!("(SELECT {} AS {odd}) x", if column.numeric { "5" } else { "'x'" });
        self.traits.misuses = true;
        self.choose(&[
            format!("(SELECT (SELECT {odd_number} FROM {table} i WHERE i.id = 2) FROM {decoy})"),
            format!("(SELECT {number} FROM {decoy})"),
            odd_number,
        ])
    }

    pub fn respell(&mut self, name: &str) -> String {
        let fitting = LOOKALIKES.iter().filter(|(letter, _)| name.contains(*letter));
        let spelled = match self.random.choice(fitting.collect::<Vec<_>>()) {
            Some((letter, lookalike)) if !self.one_in(3) => name.replacen(*letter, lookalike, 1),
            _ => name.to_uppercase(),
        };
        if self.one_in(3) { self.quoted(&spelled) } else { spelled }
    }

    /// A spelling that certainly means the column `name`.
    pub fn synonym(&mut self, name: &str) -> String {
        if self.one_in(2) { self.quoted(name) } else { name.to_ascii_uppercase() }
    }

    fn quoted(&mut self, name: &str) -> String {
        let forms: &[&str] = self.engine.pick(&["\"$\"", "`$`", "[$]"], &["\"$\""], &["`$`"]);
        self.choose(forms).replace('$', name)
    }
}
