//! Times, durations and sizes as people write them.

use std::fmt;
use std::time::Duration;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};

pub(super) const DATE_FORMS: &str = "write 2027-03-31, 2027-03-31T18:00:00+01:00 or \"never\"";

/// When a connection closes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Expiry {
    /// As written, so that acceptance does not depend on the reader's time zone.
    pub(super) text: String,
    pub(super) at: Option<Timestamp>,
}

impl Expiry {
    /// Reads `never`, a time, or a date, which lasts to its end. Without an offset, `zone` applies.
    pub fn parse(text: &str, zone: &TimeZone) -> Result<Self, String> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("never") {
            return Ok(Self::default());
        }
        if text.starts_with("9999-12-3") {
            return Err(format!("`{text}` is too far ahead; write \"never\""));
        }
        let local = || match text.len() {
            ..=10 => text.parse::<Date>()?.tomorrow()?.to_zoned_datetime(zone.clone()),
            _ => text.parse::<DateTime>()?.to_zoned_datetime(zone.clone()),
        };
        let at = text
            .parse()
            .or_else(|_| local().map(|zoned| zoned.timestamp()))
            .map_err(|_| format!("`{text}` is not a date; {DATE_FORMS}"))?;
        Ok(Self { text: text.to_owned(), at: Some(at) })
    }

    /// The first moment at which the connection is closed.
    pub fn at(&self) -> Option<Timestamp> {
        self.at
    }

    pub fn has_passed(&self, now: Timestamp) -> bool {
        self.at.is_some_and(|at| now >= at)
    }
}

impl fmt::Display for Expiry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.at.is_some() { &self.text } else { "never" })
    }
}

/// Reads `500ms`, `10s`, `1.5 hours`, `1h30m`, `7d` and the like.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    text.trim()
        .to_lowercase()
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .and_then(Duration::try_from)
        .ok()
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| format!("`{text}` is not a duration; write it with a unit, like \"500ms\", \"10s\" or \"1h\""))
}

/// Reads `48KB`, `1.5 MiB` or a number of bytes.
pub(super) fn parse_size(text: &str) -> Result<usize, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor = match unit.trim().to_lowercase().as_str() {
        "" | "b" | "bytes" => Some(1.0),
        "k" | "kb" => Some(1e3),
        "m" | "mb" => Some(1e6),
        "kib" => Some(1024.0),
        "mib" => Some(1_048_576.0),
        _ => None,
    };
    let bytes = number
        .trim()
        .replace('_', "")
        .parse::<f64>()
        .ok()
        .zip(factor)
        .map(|(n, factor)| n * factor);
    bytes.filter(|bytes| (100.0..=1e9).contains(bytes)).map(|bytes| bytes as usize).ok_or_else(
        || {
            format!(
                "`{text}` is not a size from 100 bytes to 1000MB; write it like \"48KB\" or \"1MB\""
            )
        },
    )
}
