//! Spellings of a name that some engine, or some library, takes for the same name.

use super::grammar::{Grammar, Relation};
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

impl Grammar {
    /// A statement with decoys, in which the decoys, the name under test or both are spelled oddly.
    pub fn folded(&mut self) -> Relation {
        let puzzle = self.puzzle();
        let Spelling { mut table, mut column } = puzzle.real.clone();
        if self.one_in(4) {
            table = self.respell(&table);
        } else {
            column = self.respell(&column);
        }
        // Only the engine knows what these names mean, and whether they exist.
        self.traits.misuses = true;
        let (odd, real) = (&Spelling { table, column }, &puzzle.real);
        let (decoy, tested) = self.choose(&[(odd, odd), (odd, real), (real, odd)]);
        self.spell_out(&puzzle, decoy, tested)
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
