//! The calls of the last minute, per scope.

use std::collections::{HashMap, VecDeque};

use leine_policy::Result;

use crate::clock::{MINUTE, SECOND, wait_until};

/// Calls are counted in slices of this length, so memory does not grow with the rate.
pub(crate) const SLICE: i64 = SECOND / 10;

#[derive(Clone, Default)]
pub(crate) struct Windows(HashMap<String, Window>);

#[derive(Clone, Default)]
struct Window {
    /// When each slice stops counting, and its calls. The earliest comes first.
    slices: VecDeque<(i64, u64)>,
    calls: u64,
}

fn counts_until(at: i64) -> i64 {
    (at / SLICE + 1) * SLICE + MINUTE
}

impl Window {
    fn slide(&mut self, now: i64) {
        while let Some((_, calls)) = self.slices.pop_front_if(|(until, _)| *until <= now) {
            self.calls -= calls;
        }
    }
}

impl Windows {
    pub fn count(&mut self, scope: &str, at: i64, calls: u64) {
        let window = self.0.entry(scope.to_owned()).or_default();
        window.slide(at);
        window.calls += calls;
        match window.slices.back_mut() {
            Some((until, counted)) if *until >= counts_until(at) => *counted += calls,
            _ => window.slices.push_back((counts_until(at), calls)),
        }
    }

    pub fn require_room(&mut self, scope: &str, name: &str, limit: u64, now: i64) -> Result<()> {
        let mut unused = Window::default();
        let window = self.0.get_mut(scope).unwrap_or(&mut unused);
        window.slide(now);
        if window.calls < limit {
            return Ok(());
        }
        // A clock that was set back must not close the connection for longer than a minute.
        window.slices.iter_mut().for_each(|(until, _)| *until = counts_until(now).min(*until));
        let mut left = window.calls;
        let freeing = window.slices.iter().find(|(_, calls)| {
            left -= calls;
            left < limit
        });
        Err(wait_until(
            freeing.map_or(now + MINUTE, |(until, _)| *until),
            now,
            format!("connection `{name}` has had its {limit} calls per minute"),
            ", or have `limits.calls_per_minute` raised in guard.toml",
        ))
    }
}
