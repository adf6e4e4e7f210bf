//! `jenkins_log`: the tail of a log, a page of it, or search hits with their context.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use leine_sdk::http::Response;
use leine_sdk::{Error, Result, answer_limit};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Build;
use crate::lines::{LONGEST_SEARCH, Line, Splitter};

const MOST_LINES: usize = 2000;
const MOST_CONTEXT: usize = 50;
const MOST_WORDS: usize = 8;
/// Room for the line that says what is shown.
const HEADING_BYTES: usize = 120;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    #[serde(flatten)]
    build: Build,
    /// Text to find, in any case; no regular expression, but `a|b` finds either.
    search: Option<String>,
    /// Read or search from this line on. Without it or `search`, the end is shown.
    from_line: Option<u64>,
    /// How many lines to show; 100 by default.
    #[schemars(range(min = 1, max = 2000))]
    lines: Option<usize>,
    /// Lines around each hit; 3 by default.
    #[schemars(range(max = 50))]
    context: Option<usize>,
}

/// The lines of an answer, within its limits.
struct Page {
    lines: Vec<String>,
    most_lines: usize,
    bytes_left: usize,
}

impl Page {
    fn add(&mut self, line: String) -> ControlFlow<()> {
        if self.lines.len() == self.most_lines || line.len() > self.bytes_left {
            return ControlFlow::Break(());
        }
        self.bytes_left -= line.len();
        self.lines.push(line);
        ControlFlow::Continue(())
    }
}

pub fn log(arguments: Arguments) -> Result<String> {
    let search = arguments.search.as_deref().unwrap_or_default();
    let words: Vec<_> = search.split('|').filter(|word| !word.trim().is_empty()).collect();
    if words.len() > MOST_WORDS || search.len() > LONGEST_SEARCH {
        return Err(Error::Failed(format!(
            "`search` takes up to {MOST_WORDS} alternatives and {LONGEST_SEARCH} bytes; shorten it"
        )));
    }
    let target = arguments.build.target()?;
    let log = target.fetch("log")?.ok_or_else(|| target.missing("log"))?;
    let splitter = Splitter::new(&words, (answer_limit() / 8).min(1000));
    let mut page = Page {
        lines: Vec::new(),
        most_lines: arguments.lines.unwrap_or(100).clamp(1, MOST_LINES),
        bytes_left: answer_limit().saturating_sub(HEADING_BYTES),
    };
    let heading = match (words.is_empty(), arguments.from_line) {
        (true, None) => tail(splitter, log, &mut page)?,
        (true, Some(first)) => from_line(splitter, log, first, &mut page)?,
        (false, first) => {
            let context = arguments.context.unwrap_or(3).min(MOST_CONTEXT);
            hits(splitter, log, first.unwrap_or(1), context, &mut page)?
        }
    };
    Ok(format!("{heading}\n{}", page.lines.concat()))
}

/// Keeps the latest `count` lines, and hands the oldest one's memory back for the next.
fn remember(latest: &mut VecDeque<Line>, line: &mut Line, count: usize) {
    let oldest = if latest.len() >= count { latest.pop_front() } else { None };
    if count > 0 {
        latest.push_back(std::mem::replace(line, oldest.unwrap_or_default()));
    }
}

fn tail(splitter: Splitter, log: Response, page: &mut Page) -> Result<String> {
    let mut latest = VecDeque::new();
    splitter.split(log, |line| {
        remember(&mut latest, line, page.most_lines);
        ControlFlow::Continue(())
    })?;
    let _ = latest.iter().rev().try_for_each(|line| page.add(line.shown(false)));
    page.lines.reverse();
    let total = latest.back().map_or(0, |line| line.number);
    Ok(format!("the last {} of {total} lines", page.lines.len()))
}

fn from_line(splitter: Splitter, log: Response, first: u64, page: &mut Page) -> Result<String> {
    let mut last = 0;
    let ended = splitter.split(log, |line| {
        last = line.number;
        if last < first { ControlFlow::Continue(()) } else { page.add(line.shown(false)) }
    })?;
    Ok(match ended {
        true => format!("the log ends at line {last}"),
        false => format!("more follows; continue with from_line {last}"),
    })
}

fn hits(
    splitter: Splitter,
    log: Response,
    first: u64,
    context: usize,
    page: &mut Page,
) -> Result<String> {
    let (mut before, mut after) = (VecDeque::new(), 0);
    let (mut last, mut count) = (0, 0);
    let ended = splitter.split(log, |line| {
        last = line.number;
        if line.is_hit && last >= first {
            // The hit goes in first, so that its context cannot crowd it out.
            let at = page.lines.len();
            page.add(line.shown(false))?;
            let _ = before.drain(..).rev().try_for_each(|line: Line| page.add(line.shown(true)));
            page.lines[at..].reverse();
            (after, count) = (context, count + 1);
        } else if after > 0 {
            after = if page.add(line.shown(true)).is_break() { 0 } else { after - 1 };
        } else {
            remember(&mut before, line, context);
        }
        ControlFlow::Continue(())
    })?;
    Ok(match ended {
        true => format!("hits: {count}; the log ends at line {last}"),
        false => format!("hits: {count}, and more follow; continue with from_line {last}"),
    })
}
