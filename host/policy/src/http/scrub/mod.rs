//! Removes secrets from whatever a service returns, before any plugin sees it.

mod escapes;
mod spellings;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use memchr::memchr;
use regex::bytes::{Regex, RegexBuilder};

use self::escapes::Escapes;
use super::Tokens;
use crate::config::Connection;
use crate::private::{CREDENTIALS, Marker, PERSONAL, Shape};
use crate::{Error, Result};

pub(super) const REDACTED: &str = "[redacted]";
/// How much of a stream is held back, and so the longest match that is certain to be found.
const WINDOW: usize = 32 * 1024;
const BATCH: usize = 8 * WINDOW;
/// How far before the part that goes a match can start, as `password=` does.
const LEAD: usize = 128;
/// Bytes kept before the unscrubbed text: the lead, and a character for `\b` and `^`.
const CONTEXT: usize = LEAD + 4;
/// A stand-in's value below this length is replaced only as a word of its own.
const SHORT_VALUE: usize = 6;

enum Finder {
    Secrets(AhoCorasick),
    /// With the token for each spelling.
    StandIns(AhoCorasick, Vec<String>),
    Shape(&'static Shape),
    Pattern(Regex),
}

impl Finder {
    /// The first match at or after `from`, and what replaces it.
    fn find(&self, text: &[u8], mut from: usize) -> Option<(Range<usize>, &str)> {
        let literal = |set: &AhoCorasick, from| set.find(Input::new(text).range(from..));
        match self {
            Self::Secrets(set) => Some((literal(set, from)?.range(), REDACTED)),
            Self::Pattern(pattern) => Some((pattern.find_at(text, from)?.range(), REDACTED)),
            Self::Shape(shape) => {
                let (range, marker) = shape.find_at(text, from)?;
                Some((range, if marker == Marker::Secret { REDACTED } else { marker.text() }))
            }
            Self::StandIns(set, tokens) => loop {
                let found = literal(set, from)?;
                let in_word = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
                let is_word = !in_word(found.start().wrapping_sub(1)) && !in_word(found.end());
                if is_word || found.len() >= SHORT_VALUE {
                    return Some((found.range(), tokens.get(found.pattern().as_usize())?));
                }
                from = found.start() + 1;
            },
        }
    }
}

/// What to remove from the replies of one connection. Cloning is cheap.
#[derive(Clone)]
pub struct Scrubber {
    finders: Vec<Arc<Finder>>,
    window: usize,
    /// The fields of JSON in which personal data goes too.
    pub(super) personal_fields: Arc<[String]>,
}

fn unusable<E>(_: E) -> Error {
    // The cause would quote what was to be removed.
    Error::failed("the patterns to remove from replies are too large; shorten `redact`")
}

impl Scrubber {
    /// Removes `secret`, common shapes of tokens, and what the connection's `redact` and `scrub` name.
    pub fn new(connection: &Connection, secret: Option<&str>) -> Result<Self> {
        let mut scrubber = Self {
            finders: Vec::new(),
            window: WINDOW,
            personal_fields: connection.scrub.clone().into(),
        };
        if let Some(secret) = secret {
            let spellings = spellings::of_secret(secret, connection.user.as_deref());
            let set = scrubber.literals(spellings.iter(), false)?;
            scrubber.finders.push(Finder::Secrets(set).into());
        }
        scrubber.finders.extend(CREDENTIALS.iter().map(|shape| Finder::Shape(shape).into()));
        if connection.scrub.iter().any(|entry| entry == "*") {
            scrubber.finders.extend(PERSONAL.iter().map(|shape| Finder::Shape(shape).into()));
        }
        for pattern in &connection.redact {
            let pattern = RegexBuilder::new(pattern).multi_line(true).crlf(true).build();
            scrubber.finders.push(Finder::Pattern(pattern.map_err(unusable)?).into());
        }
        Ok(scrubber)
    }

    /// Also turns each value in `tokens` back into its token, however it is escaped or normalised.
    pub fn with_stand_ins(&self, tokens: &Tokens) -> Result<Self> {
        let mut scrubber = self.clone();
        if !tokens.is_empty() {
            let spell = |(token, value): (&String, &String)| {
                let token = token.clone();
                spellings::of_value(value).into_iter().map(move |it| (it, token.clone()))
            };
            let (spellings, tokens): (Vec<_>, _) = tokens.iter().flat_map(spell).unzip();
            let set = scrubber.literals(spellings.iter(), true)?;
            scrubber.finders.push(Finder::StandIns(set, tokens).into());
        }
        Ok(scrubber)
    }

    fn literals<'a>(
        &mut self,
        literals: impl Iterator<Item = &'a String>,
        any_case: bool,
    ) -> Result<AhoCorasick> {
        let set = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .ascii_case_insensitive(any_case)
            .build(literals)
            .map_err(unusable)?;
        self.window = self.window.max(set.max_pattern_len() + CONTEXT);
        Ok(set)
    }

    pub fn scrub(&self, text: &str) -> String {
        let is_clean = |finder: &Arc<Finder>| finder.find(text.as_bytes(), 0).is_none();
        if !text.contains('\x1b') && self.finders.iter().all(is_clean) {
            return text.to_owned();
        }
        let mut stream = self.stream(false);
        stream.push(text.as_bytes()) + &stream.finish()
    }

    /// A stream that `starts_midway` may start inside a secret, which then looks like none. It
    /// yields nothing before the first line that begins a full window after its start.
    pub(super) fn stream(&self, starts_midway: bool) -> Scrubbing {
        Scrubbing {
            scrubber: self.clone(),
            escapes: Escapes::default(),
            text: Vec::new(),
            done: 0,
            resume: vec![0; self.finders.len()],
            drops_line: starts_midway.then_some(self.window),
        }
    }
}

/// One body on its way through a [`Scrubber`]. Its memory does not grow with the body.
pub struct Scrubbing {
    scrubber: Scrubber,
    escapes: Escapes,
    text: Vec<u8>,
    /// Everything in `text` before this has been passed on or removed.
    done: usize,
    /// Where each finder goes on.
    resume: Vec<usize>,
    /// Nothing is passed on before the first line break from this position.
    drops_line: Option<usize>,
}

impl Scrubbing {
    /// Takes the next bytes, and returns the text that has become safe, which is often none.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.escapes.strip(bytes, &mut self.text);
        if self.text.len() < self.scrubber.window + BATCH {
            return String::new();
        }
        let latest = self.text.len() - self.scrubber.window;
        let starts_character = |at: &usize| self.text[*at] & 0xc0 != 0x80;
        let safe = (latest - 3..=latest).rev().find(starts_character).unwrap_or(latest);
        let scrubbed = self.scrub_until(safe);
        let gone = safe - CONTEXT;
        self.text.drain(..gone);
        for position in self.resume.iter_mut().chain([&mut self.done]).chain(&mut self.drops_line) {
            *position = position.saturating_sub(gone);
        }
        scrubbed
    }

    /// Returns the rest. A body that broke off must not be finished: it may end inside a secret.
    pub fn finish(mut self) -> String {
        self.scrub_until(self.text.len())
    }

    fn scrub_until(&mut self, safe: usize) -> String {
        let text = &self.text[..];
        if let Some(from) = self.drops_line {
            let line_break = text.get(from..).and_then(|rest| memchr(b'\n', rest));
            // The break ends a line that was begun, unless the stream started midway.
            let next = line_break.map(|at| from + at + usize::from(self.done == 0));
            self.done = next.unwrap_or(if self.done == 0 { 0 } else { text.len() });
            self.drops_line = next.is_none().then_some(from.max(text.len()));
        }
        let mut found = Vec::new();
        for (finder, resume) in self.scrubber.finders.iter().zip(&mut self.resume) {
            while *resume < safe {
                match finder.find(text, *resume).filter(|(range, _)| range.start < safe) {
                    Some((range, _)) if range.is_empty() => *resume = range.end + 1,
                    Some((range, replacement)) => {
                        *resume = range.end;
                        found.push((range, replacement));
                    }
                    None => {
                        *resume = safe.saturating_sub(LEAD).max(*resume);
                        break;
                    }
                }
            }
        }
        if self.drops_line.is_some() {
            return String::new();
        }
        // Overlapping matches go as one, so that none leaves a part of another behind.
        found.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
        let mut scrubbed = Vec::with_capacity(safe);
        for (range, replacement) in found {
            if range.start >= self.done {
                scrubbed.extend_from_slice(&text[self.done..range.start]);
                scrubbed.extend_from_slice(replacement.as_bytes());
            }
            self.done = self.done.max(range.end);
            if range.end == text.len() {
                // It may go on beyond the window.
                self.drops_line = Some(range.end);
            }
        }
        scrubbed.extend_from_slice(text.get(self.done..safe).unwrap_or_default());
        self.done = self.done.max(safe);
        String::from_utf8(scrubbed)
            .unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned())
    }
}
