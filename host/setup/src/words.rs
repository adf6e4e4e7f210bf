//! Wording that `rights`, its diff and `init` share.

use jiff::civil::Date;
use leine_policy::config::{Limits, Login, Secret};

/// Each limit as its key, a number to compare and its spelling.
pub fn limits(limits: &Limits) -> [(&'static str, u128, String); 10] {
    let Limits {
        rows,
        bytes,
        time,
        scan_rows,
        scanned_rows_per_hour,
        calls_per_minute,
        proposals_per_hour,
        per_recipient_per_hour,
        lookups_per_hour,
        write_rows,
    } = *limits;
    let count = |key, count: u64| (key, u128::from(count), count.to_string());
    [
        count("rows", rows),
        ("bytes", bytes as u128, format!("{}KB", bytes as f64 / 1e3)),
        ("time", time.as_nanos(), format!("{time:?}")),
        count("scan_rows", scan_rows),
        scanned_rows_per_hour
            .map_or(("scanned_rows_per_hour", u128::MAX, "unlimited".into()), |rows| {
                count("scanned_rows_per_hour", rows)
            }),
        count("calls_per_minute", calls_per_minute),
        count("proposals_per_hour", proposals_per_hour),
        count("per_recipient_per_hour", per_recipient_per_hour),
        count("lookups_per_hour", lookups_per_hour),
        count("write_rows", write_rows),
    ]
}

pub fn secret(secret: Option<&Secret>) -> String {
    secret.map_or("no secret".into(), |secret| format!("the secret in {secret}"))
}

pub fn login(login: &Login) -> String {
    let Login { database, secret: kept } = login;
    format!("{} at {} with {}", database.user, database.target(), secret(kept.as_ref()))
}

pub fn lookup_warning(limits: &Limits) -> String {
    format!("which confirms guesses, up to {} an hour", limits.lookups_per_hour)
}

/// A new connection lasts a quarter of a year, after which someone has to think about it again.
pub fn first_expiry(today: Date) -> Date {
    today.saturating_add(jiff::Span::new().days(90))
}
