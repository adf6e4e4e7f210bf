//! Turns the pieces of a log into short, numbered lines, in memory that does not grow with it.

use std::ops::ControlFlow;

use leine_sdk::Result;
use memchr::memmem::Finder;

pub const LONGEST_SEARCH: usize = 200;

#[derive(Clone, Default)]
pub struct Line {
    pub number: u64,
    /// Its start, or in a long line the part around the hit.
    text: String,
    /// The bytes before `text`, and in the whole line.
    skipped: usize,
    bytes: usize,
    pub is_hit: bool,
}

impl Line {
    /// As grep shows it: `:` after the number of a hit, `-` after that of its context.
    pub fn shown(&self, is_context: bool) -> String {
        let mark = if is_context { '-' } else { ':' };
        let text = self.text.trim_end().replace(|c: char| c.is_control() && c != '\t', " ");
        let before = if self.skipped > 0 { "…" } else { "" };
        let after = match self.text.len() < self.bytes {
            true => format!("… [a line of {} bytes]", self.bytes),
            false => String::new(),
        };
        format!("{}{mark} {before}{text}{after}\n", self.number)
    }
}

pub struct Splitter {
    /// In lower case.
    needles: Vec<Finder<'static>>,
    line_bytes: usize,
    line: Line,
    /// The end of the line so far, as a hit can span two pieces.
    overlap: String,
    lowered: Vec<u8>,
}

impl Splitter {
    pub fn new(search: &[&str], line_bytes: usize) -> Self {
        let finder = |word: &&str| Finder::new(&word.to_ascii_lowercase()).into_owned();
        Self {
            needles: search.iter().map(finder).collect(),
            line_bytes,
            line: Line { number: 1, ..Line::default() },
            overlap: String::new(),
            lowered: Vec::new(),
        }
    }

    /// Calls `visit` with each line, which it may take, and says whether the log was read to its end.
    pub fn split(
        mut self,
        pieces: impl Iterator<Item = Result<String>>,
        mut visit: impl FnMut(&mut Line) -> ControlFlow<()>,
    ) -> Result<bool> {
        for piece in pieces {
            let piece = piece?;
            // Searching a piece at once is several times faster than line by line.
            let has_hit = self.find(&piece).is_some();
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', piece.as_bytes()) {
                self.append(&piece[start..end], has_hit || start == 0);
                start = end + 1;
                let number = self.line.number + 1;
                if visit(&mut self.line).is_break() {
                    return Ok(false);
                }
                self.line.text.clear();
                self.line =
                    Line { number, text: std::mem::take(&mut self.line.text), ..Line::default() };
                self.overlap.clear();
            }
            self.append(&piece[start..], true);
        }
        Ok(self.line.bytes == 0 || visit(&mut self.line).is_continue())
    }

    fn find(&mut self, text: &str) -> Option<usize> {
        self.needles.first()?;
        self.lowered.clear();
        self.lowered.extend_from_slice(text.as_bytes());
        lower(&mut self.lowered);
        self.needles.iter().filter_map(|needle| needle.find(&self.lowered)).min()
    }

    fn append(&mut self, part: &str, may_hit: bool) {
        let is_whole = self.line.skipped + self.line.text.len() == self.line.bytes;
        if is_whole {
            let room = self.line_bytes.saturating_sub(self.line.text.len());
            self.line.text.push_str(&part[..part.floor_char_boundary(room)]);
        }
        self.line.bytes += part.len();
        if !may_hit || self.line.is_hit || self.needles.is_empty() {
            return;
        }
        let mut recent = std::mem::take(&mut self.overlap) + part;
        if let Some(hit) = self.find(&recent) {
            self.line.is_hit = true;
            let offset = self.line.bytes - recent.len();
            if self.line.bytes > self.line_bytes && offset + hit > self.line_bytes / 2 {
                let from = recent.floor_char_boundary(hit.saturating_sub(self.line_bytes / 4));
                self.line.text =
                    recent[from..recent.floor_char_boundary(from + self.line_bytes)].into();
                self.line.skipped = offset + from;
            }
        }
        recent.drain(..recent.floor_char_boundary(recent.len().saturating_sub(LONGEST_SEARCH)));
        self.overlap = recent;
    }
}

/// `make_ascii_lowercase`, eight bytes at a time, as WebAssembly is not vectorised by default.
fn lower(bytes: &mut [u8]) {
    const EACH: u64 = u64::from_ne_bytes([1; 8]);
    let (words, rest) = bytes.as_chunks_mut::<8>();
    for word in words {
        let all = u64::from_ne_bytes(*word);
        let at_least = |byte: u8| (all & (0x7f * EACH)) + (0x80 - u64::from(byte)) * EACH;
        let is_upper = at_least(b'A') & !at_least(b'Z' + 1) & !all & (0x80 * EACH);
        *word = (all | (is_upper >> 2)).to_ne_bytes();
    }
    rest.make_ascii_lowercase();
}

#[test]
fn lowering_agrees_with_the_standard_library() {
    let mut bytes: Vec<u8> = (0..=255).chain(*b"AZ").collect();
    let expected = bytes.to_ascii_lowercase();
    lower(&mut bytes);
    assert_eq!(bytes, expected);
}
