//! Settles whether a value is fresh by running the changes twice: data comes out the same.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

/// The doubtful values of a first run, by a hash of their column and text.
#[derive(Default)]
pub struct Doubts {
    values: HashSet<u64>,
    /// Whether the preview depends on any of them.
    pub matter: bool,
    /// Whether they are those of an earlier run.
    is_settled: bool,
}

impl Doubts {
    /// For the second run.
    pub fn settled(self) -> Self {
        Self { matter: false, is_settled: true, ..self }
    }

    /// In a first run this notes the value, and takes it for fresh.
    pub fn repeats(&mut self, column: impl Hash, text: &str) -> bool {
        let mut hasher = DefaultHasher::new();
        (column, text).hash(&mut hasher);
        if !self.is_settled {
            self.values.insert(hasher.finish());
        }
        self.is_settled && self.values.contains(&hasher.finish())
    }

    pub fn need_second_run(&mut self) {
        self.matter = !self.is_settled;
    }
}
