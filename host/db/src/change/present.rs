//! Recognises the present time inside a value, which shows that it came from the clock.

use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use regex::{Captures, Regex};

pub const SET_AT_COMMIT: &str = "[set at commit]";

/// Time zones differ by multiples of this many seconds, and by up to `WIDEST_ZONE`.
const ZONE_STEP: i64 = 900;
const WIDEST_ZONE: i64 = 15 * 3600;

const DAY: i64 = 86_400;
/// The Julian day on which Unix time starts.
const JULIAN_EPOCH: f64 = 2_440_587.5;

#[expect(clippy::expect_used, reason = "the pattern is fixed")]
static TIMES: LazyLock<Regex> = LazyLock::new(|| {
    let date = r"(?<date>[0-9]{4}-[0-9]{2}-[0-9]{2}[ T])?";
    let time = r"(?<time>[0-9]{2}:[0-9]{2}:[0-9]{2})(\.[0-9]+)?(Z|[+-][0-9]{2}(:[0-9]{2})?)?";
    Regex::new(&format!(r"{date}{time}|(?<number>[0-9]{{7,}}(\.[0-9]+)?)")).expect("a pattern")
});

/// The database's clock, which need not agree with the host's.
#[derive(Clone, Copy)]
pub struct Clock {
    unix_seconds: i64,
    asked: Instant,
}

impl Clock {
    /// `answer` is the database's time in Unix seconds, to a question that was sent at `asked`.
    pub fn new(answer: &str, asked: Instant) -> Self {
        Self { unix_seconds: answer.parse::<f64>().unwrap_or_default() as i64, asked }
    }

    /// The seconds that it has shown since.
    pub fn present(&self) -> Present {
        let elapsed = self.asked.elapsed().as_secs() as i64;
        Present(self.unix_seconds..=self.unix_seconds + elapsed + 2)
    }
}

/// That of the host.
impl Default for Clock {
    fn default() -> Self {
        let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { unix_seconds: since.as_secs() as i64, asked: Instant::now() }
    }
}

pub struct Present(RangeInclusive<i64>);

impl Present {
    /// `text` with [`SET_AT_COMMIT`] in place of the present time, if it holds that. If the time
    /// `may_be_shifted`, it is also recognised on another day, and that day is kept.
    pub fn blank(&self, text: &str, may_be_shifted: bool) -> Option<String> {
        let blanked = TIMES.replace_all(text, |found: &Captures| {
            let date = found.name("date").map(|it| it.as_str());
            let Some(time) = found.name("time") else {
                let is_now = self.is_number(&found["number"]);
                return if is_now { SET_AT_COMMIT } else { &found[0] }.to_owned();
            };
            let seconds = numbers(time.as_str()).fold(0, |sum, part| sum * 60 + part);
            let is_today = date.is_none_or(|date| {
                (unix_day(date) * DAY + seconds - self.0.start()).abs() <= WIDEST_ZONE
            });
            let is_now = self.0.clone().any(|now| (now - seconds) % ZONE_STEP == 0);
            match date {
                _ if is_now && is_today => SET_AT_COMMIT.to_owned(),
                Some(date) if is_now && may_be_shifted => format!("{date}{SET_AT_COMMIT}"),
                _ => found[0].to_owned(),
            }
        });
        (blanked != text).then(|| blanked.into_owned())
    }

    /// In Unix seconds or a fraction of them, or as a Julian day.
    fn is_number(&self, text: &str) -> bool {
        let number = text.parse::<f64>().unwrap_or_default();
        let readings = [number, number / 1e3, number / 1e6, (number - JULIAN_EPOCH) * DAY as f64];
        readings.iter().any(|seconds| self.0.contains(&(seconds.round() as i64)))
    }
}

fn numbers(text: &str) -> impl Iterator<Item = i64> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok())
}

/// Zero, which is long past, for a date that does not exist.
fn unix_day(date: &str) -> i64 {
    let day = date[..date.len() - 1].parse::<jiff::civil::Date>();
    day.map_or(0, |day| day.duration_since(jiff::civil::date(1970, 1, 1)).as_secs() / DAY)
}
