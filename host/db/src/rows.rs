//! Where fetched rows go, one at a time, so that limits hold while fetching.

use leine_policy::Result;

use leine_policy::text::prefix;
use serde_json::Value;

use crate::change::collector::Collector;
use crate::export::Export;
use crate::harvest::{Harvest, LONGEST_STAND_IN};
use crate::page::Page;
use crate::read::Answer;

/// JSON parsers that use doubles round larger integers.
const LARGEST_EXACT: u64 = 1 << 53;
/// The characters shown of a binary value that does not fit.
const BINARY_SAMPLE: usize = 130;

/// A value in the database's own text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cell<'a> {
    pub kind: CellKind,
    pub text: &'a str,
    /// The length of the whole text, of which `text` may be only the start.
    pub length: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellKind {
    Null,
    /// `t` or `f`.
    Boolean,
    Integer,
    Float,
    Text,
    /// `\x` and hexadecimal digits.
    Binary,
}

impl<'a> Cell<'a> {
    pub const NULL: Cell<'static> = Cell { kind: CellKind::Null, text: "", length: 0 };

    pub fn new(kind: CellKind, text: &'a str) -> Self {
        Self { kind, text, length: text.len() }
    }

    /// The cell as a JSON literal, unless it is a string.
    pub fn literal(self) -> Option<&'a str> {
        let is_exact = || {
            self.text.len() < 16
                || self.text.parse::<i64>().is_ok_and(|n| n.unsigned_abs() <= LARGEST_EXACT)
        };
        match self.kind {
            CellKind::Null => Some("null"),
            CellKind::Boolean => Some(if self.text == "t" { "true" } else { "false" }),
            CellKind::Integer if is_exact() => Some(self.text),
            CellKind::Float if self.text.ends_with(|c: char| c.is_ascii_digit()) => Some(self.text),
            _ => None,
        }
    }

    pub fn retyped(self) -> Self {
        match serde_json::from_str::<serde_json::Number>(self.text) {
            Ok(_) if self.kind != CellKind::Text || self.text.trim() != self.text => self,
            Ok(_) if self.text.contains(['.', 'e']) => Self { kind: CellKind::Float, ..self },
            Ok(_) => Self { kind: CellKind::Integer, ..self },
            Err(_) if ["true", "false"].contains(&self.text) => {
                Self::new(CellKind::Boolean, &self.text[..1])
            }
            Err(_) => self,
        }
    }

    pub fn to_value(self) -> Value {
        self.literal().and_then(|literal| literal.parse().ok()).unwrap_or_else(|| self.text.into())
    }
}

pub enum Sink {
    Page(Page),
    /// The first `kept` rows, and their count up to `most`.
    Sample {
        rows: Vec<Vec<Value>>,
        kept: usize,
        count: u64,
        most: u64,
    },
    Images(Box<Collector>),
    Export(Box<Export>),
    Count(u64),
    Harvest(Harvest),
}

impl Sink {
    pub fn sample(kept: usize, most: u64) -> Self {
        Self::Sample { rows: Vec::new(), kept, count: 0, most }
    }

    /// How many rows to fetch at most. A page takes one more than it shows, to know that it was cut.
    pub fn rows_wanted(&self) -> u64 {
        match self {
            Self::Page(page) => page.rows_left.saturating_add(1),
            Self::Sample { most, .. } => *most,
            Self::Harvest(harvest) => harvest.rows_left,
            Self::Export(_) | Self::Count(_) | Self::Images(_) => u64::MAX,
        }
    }

    /// How much of one cell is worth keeping.
    pub fn cell_bytes(&self) -> usize {
        match self {
            Self::Page(page) => page.cell_bytes(),
            Self::Harvest(_) => LONGEST_STAND_IN,
            _ => usize::MAX,
        }
    }

    pub fn columns<'n>(&mut self, names: impl Iterator<Item = &'n str>) -> Result<()> {
        match self {
            Self::Page(page) => page.columns(names),
            Self::Sample { .. } | Self::Count(_) | Self::Harvest(_) => Ok(()),
            Self::Images(collector) => {
                collector.start_statement();
                Ok(())
            }
            Self::Export(export) => export.columns(names),
        }
    }

    /// Returns whether it wants more.
    pub fn row(&mut self, cells: &[Cell]) -> Result<bool> {
        match self {
            Self::Page(page) => Ok(page.row(cells)),
            Self::Harvest(harvest) => Ok(harvest.row(cells)),
            Self::Sample { rows, kept, count, most } => {
                rows.extend(
                    (rows.len() < *kept)
                        .then(|| cells.iter().map(|cell| cell.to_value()).collect()),
                );
                *count += 1;
                Ok(count < most)
            }
            Self::Images(collector) => {
                collector.row(cells);
                Ok(true)
            }
            Self::Export(export) => export.row(cells).map(|()| true),
            Self::Count(rows) => {
                *rows += 1;
                Ok(true)
            }
        }
    }

    /// Notes that the database gave only a part of the result, which only an answer can say.
    pub fn note_cut(&mut self, reason: &'static str) -> Result<()> {
        match self {
            Self::Page(page) => page.cut = Some(reason),
            Self::Harvest(_) | Self::Count(_) => {}
            Self::Sample { .. } | Self::Images(_) | Self::Export(_) => {
                return Err(leine_policy::Rule::SizeLimit.refuse(reason, "ask for less at once"));
            }
        }
        Ok(())
    }

    pub fn into_answer(self) -> Answer {
        if let Self::Page(page) = self { page.finish() } else { Answer::default() }
    }

    pub fn into_count(self) -> u64 {
        if let Self::Count(rows) = self { rows } else { 0 }
    }

    pub fn into_sample(self) -> (Vec<Vec<Value>>, u64) {
        if let Self::Sample { rows, count, .. } = self { (rows, count) } else { (Vec::new(), 0) }
    }

    pub fn into_collector(self) -> Collector {
        if let Self::Images(collector) = self { *collector } else { Collector::default() }
    }
}

pub fn shortened(cell: Cell, keep: usize) -> String {
    match cell.kind {
        CellKind::Binary => format!(
            "{}… ({} bytes)",
            prefix(cell.text, keep.min(BINARY_SAMPLE)),
            cell.length / 2 - 1
        ),
        _ => format!("{}… ({} bytes)", prefix(cell.text, keep), cell.length),
    }
}
