//! The JSON of an answer, written as the rows arrive.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use leine_policy::Result;
use leine_policy::sql::{MASKED, Open, Opened, ReadPermit};
use leine_policy::text::visible;
use serde_json::Value;

use crate::read::Answer;
use crate::rows::{Cell, CellKind, shortened};

const TAIL: &str = r#"],"truncated":false}"#;

/// A longer value is masked whole.
const LONGEST_SCRUBBED: usize = 4 << 20;

pub struct Page {
    json: String,
    pub rows_left: u64,
    bytes: usize,
    /// For what follows the rows.
    reserved: usize,
    rows: u64,
    truncated: bool,
    /// The columns in which a number or boolean may come as text.
    numbers_as_text: Vec<bool>,
    /// Why the database itself cut the result.
    pub cut: Option<&'static str>,
    opened: Opened,
    /// The position and name of each column that holds real values, and what may be shown of them.
    partial: Vec<(usize, String, Arc<Open>)>,
    /// The names of those in which something was hidden.
    scrubbed: BTreeSet<String>,
    /// The tables of which the login sees only some rows.
    filtered: BTreeSet<String>,
    /// A further member of the answer, with its comma.
    remark: &'static str,
}

impl Page {
    pub fn new(permit: &ReadPermit) -> Self {
        let (reach, limits) = (&permit.reach, &permit.reach.connection().limits);
        Self {
            numbers_as_text: permit.numbers_as_text.clone(),
            opened: permit.opened.clone(),
            partial: Vec::new(),
            scrubbed: BTreeSet::new(),
            filtered: reach.filtered_by_row_security(),
            json: String::with_capacity(512),
            rows_left: limits.rows,
            bytes: limits.bytes,
            rows: 0,
            truncated: false,
            cut: None,
            remark: "",
            reserved: 0,
        }
    }

    pub fn of_inquiry(permit: &ReadPermit) -> Self {
        Self {
            remark: r#","filtered":"granted objects only, without values""#,
            ..Self::new(permit)
        }
    }

    pub fn columns<'n>(&mut self, names: impl Iterator<Item = &'n str>) -> Result<()> {
        self.json.replace_range(.., r#"{"columns":["#);
        for (at, name) in names.enumerate() {
            self.json.push_str(if at == 0 { "" } else { "," });
            let opened = self.opened.remove(name);
            push_string(&mut self.json, opened.as_ref().map_or(name, |it| &it.0));
            self.partial.extend(opened.map(|(name, open)| (at, name, open)));
        }
        if !self.opened.is_empty() {
            return Err(leine_policy::Error::failed(
                "the database has renamed a column that must be scrubbed",
            ));
        }
        let notes = [
            notes("scrubbed", self.partial.iter().map(|it| &it.1)),
            notes("filtered_by_row_security", &self.filtered),
        ];
        self.reserved = notes.concat().len() + self.remark.len();
        self.json.push_str(r#"],"rows":["#);
        if self.fits() {
            return Ok(());
        }
        let message =
            format!("the names of the columns alone exceed {} bytes (`limits.bytes`)", self.bytes);
        Err(leine_policy::Rule::SizeLimit
            .refuse(message, "select fewer columns, or give them short aliases"))
    }

    /// How much of one cell is worth keeping.
    pub fn cell_bytes(&self) -> usize {
        let scrubs = !(self.opened.is_empty() && self.partial.is_empty());
        if scrubs { self.bytes.max(LONGEST_SCRUBBED) } else { self.bytes }
    }

    fn fits(&self) -> bool {
        self.json.len() + TAIL.len() + self.reserved <= self.bytes
    }

    pub fn row(&mut self, cells: &[Cell]) -> bool {
        if self.partial.is_empty() || self.rows_left == 0 {
            return self.add(cells);
        }
        let part = |(at, _, open): &(usize, String, Arc<Open>)| match cells[*at].kind {
            CellKind::Null => "".into(),
            _ if matches!(**open, Open::Rows { .. }) => cells[*at].text.into(),
            // The end of a cell that came cut may be half of something private.
            kind if kind == CellKind::Binary || cells[*at].length > cells[*at].text.len() => {
                MASKED.into()
            }
            _ => open.part_of(cells[*at].text),
        };
        let (parts, mut shown): (Vec<Cow<str>>, _) =
            (self.partial.iter().map(part).collect(), cells.to_vec());
        for ((at, name, _), part) in
            self.partial.iter().zip(&parts).filter(|((at, ..), part)| cells[*at].text != **part)
        {
            shown[*at] = Cell::new(CellKind::Text, part);
            self.scrubbed.insert(name.clone());
        }
        self.add(&shown)
    }

    fn add(&mut self, cells: &[Cell]) -> bool {
        let start = self.json.len();
        // Only a cell that could never fit is shortened, unless no row would fit otherwise.
        let mut longest = self.bytes.saturating_sub(TAIL.len());
        while self.rows_left > 0 {
            self.push_row(cells, longest);
            if self.fits() {
                self.rows_left -= 1;
                self.rows += 1;
                return true;
            }
            self.json.truncate(start);
            longest /= 2;
            if self.rows > 0 || longest < 8 {
                break;
            }
        }
        self.truncated = true;
        false
    }

    fn push_row(&mut self, cells: &[Cell], longest: usize) {
        self.json.push_str(if self.rows == 0 { "[" } else { ",[" });
        for (at, cell) in cells.iter().enumerate() {
            if at > 0 {
                self.json.push(',');
            }
            let cell =
                &if self.numbers_as_text.get(at) == Some(&true) { cell.retyped() } else { *cell };
            if let Some(literal) = cell.literal() {
                self.json.push_str(literal);
            } else if cell.length > longest {
                self.truncated = true;
                push_string(&mut self.json, &shortened(*cell, longest / 4));
            } else {
                push_string(&mut self.json, cell.text);
            }
        }
        self.json.push(']');
    }

    pub fn finish(mut self) -> Answer {
        match self.cut {
            Some(reason) => self.json += &format!(r#"],"truncated":true,"note":"{reason}"}}"#),
            None if self.truncated => self.json += r#"],"truncated":true}"#,
            None => self.json += TAIL,
        }
        self.json.pop();
        self.json += &(notes("scrubbed", &self.scrubbed)
            + &notes("filtered_by_row_security", &self.filtered)
            + self.remark
            + "}");
        Answer { json: self.json, rows: self.rows, ..Answer::default() }
    }
}

/// A further member of the answer, unless `names` is empty.
fn notes<'n>(key: &str, names: impl IntoIterator<Item = &'n String>) -> String {
    match Value::from_iter(names.into_iter().cloned()) {
        names if names[0].is_null() => String::new(),
        names => format!(r#","{key}":{}"#, visible(&names.to_string())),
    }
}

fn push_string(json: &mut String, text: &str) {
    if text
        .bytes()
        .fold(true, |plain, b| plain & matches!(b, b' '..=b'~') & (b != b'"') & (b != b'\\'))
    {
        json.push('"');
        json.push_str(text);
        json.push('"');
    } else {
        json.push_str(&visible(&Value::from(text).to_string()));
    }
}
