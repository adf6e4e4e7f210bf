//! Time as the ledger stores it: microseconds since 1970.

use std::time::Duration;

use jiff::Timestamp;
use leine_policy::{Error, Rule, hooks};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

pub(crate) fn now() -> i64 {
    let shift = hooks::number("shift-ledger-seconds").unwrap_or(0);
    let now = Timestamp::now().as_microsecond() + shift * SECOND;
    #[cfg(test)]
    let now = now + crate::tests::TIME_SKIPPED.get();
    now
}

pub(crate) fn timestamp(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX)
}

pub(crate) fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

/// A `rate-limit` refusal that says when to try again.
pub(crate) fn wait_until(free_at: i64, now: i64, message: String, otherwise: &str) -> Error {
    let wait = ((free_at - now).max(1) + SECOND - 1) / SECOND;
    let at = timestamp((free_at + SECOND - 1) / SECOND * SECOND);
    Rule::RateLimit.refuse(message, format!("try again in {wait} s, at {at}{otherwise}"))
}
