//! What happens to one column of many rows, in a few words.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use leine_policy::proposal::ColumnSummary;
use leine_policy::text::prefix;

use crate::rows::{Cell, CellKind};

/// More different values than this are given as a range.
const MOST_LISTED: usize = 3;
const VALUE_BYTES: usize = 36;

/// The start of a value, in an order that puts numbers by their size.
#[derive(Clone)]
pub struct Sortable {
    number: Option<f64>,
    text: String,
}

impl Sortable {
    pub fn new(cell: Cell) -> Self {
        let start = prefix(cell.text, VALUE_BYTES);
        let number = start.parse().ok().filter(|number: &f64| number.is_finite());
        let text = match cell.kind {
            CellKind::Text if start.len() < cell.text.len() => format!("\"{start}…\""),
            CellKind::Text if number.is_none() => format!("\"{start}\""),
            CellKind::Null | CellKind::Boolean => cell.to_value().to_string(),
            _ => start.to_owned(),
        };
        Self { number, text }
    }
}

impl Ord for Sortable {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_number = self.number.partial_cmp(&other.number).unwrap_or(Ordering::Equal);
        by_number.then_with(|| self.text.cmp(&other.text))
    }
}

impl PartialOrd for Sortable {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Sortable {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Sortable {}

#[derive(Clone, Default)]
struct Values {
    /// All of them, or once there are many the least and the greatest.
    kept: BTreeSet<Sortable>,
    are_many: bool,
    has_null: bool,
}

impl Values {
    fn add(&mut self, cell: Cell) {
        if cell.kind == CellKind::Null {
            self.has_null = true;
            return;
        }
        self.kept.insert(Sortable::new(cell));
        self.are_many |= self.kept.len() > MOST_LISTED;
        if self.are_many && self.kept.len() > 2 {
            self.kept =
                [self.kept.pop_first(), self.kept.pop_last()].into_iter().flatten().collect();
        }
    }

    fn describe(&self) -> String {
        let texts: Vec<_> = self.kept.iter().map(|value| &*value.text).collect();
        let values = texts.join(if self.are_many { " to " } else { ", " });
        match (self.has_null, texts.is_empty()) {
            (false, _) => values,
            (true, true) => "null".into(),
            (true, false) => format!("{values}, null"),
        }
    }
}

#[derive(Clone, Default)]
pub struct Summary {
    pub rows: u64,
    before: Values,
    after: Values,
}

impl Summary {
    pub fn add(&mut self, before: Option<Cell>, after: Option<Cell>) {
        self.rows += 1;
        before.into_iter().for_each(|cell| self.before.add(cell));
        after.into_iter().for_each(|cell| self.after.add(cell));
    }

    pub fn finish(&self, column: String) -> ColumnSummary {
        ColumnSummary {
            column,
            rows: self.rows,
            before: self.before.describe(),
            after: self.after.describe(),
        }
    }
}
