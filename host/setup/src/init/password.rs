//! Takes the password out of a database URL as people paste it.

use percent_encoding::percent_decode_str;

/// Only one of these after a `?` starts the options; any other `?` may belong to the password.
const OPTIONS: [&str; 10] = [
    "sslmode=",
    "sslrootcert=",
    "sslcert=",
    "sslkey=",
    "ssl-",
    "host=",
    "socket=",
    "port=",
    "user=",
    "password=",
];

/// The URL without its password, and the password itself, which need not have been escaped.
pub fn split_password(url: &str) -> (String, Option<String>) {
    let url = url.trim();
    let Some((scheme, rest)) =
        url.split_once("://").filter(|(scheme, _)| !scheme.eq_ignore_ascii_case("sqlite"))
    else {
        return (url.to_owned(), None);
    };
    let options_at = rest
        .match_indices('?')
        .map(|(at, _)| at)
        .find(|at| OPTIONS.iter().any(|option| rest[at + 1..].starts_with(option)));
    let (login, place) = match rest[..options_at.unwrap_or(rest.len())].rfind('@') {
        Some(at) => (&rest[..at], &rest[at + 1..]),
        None => ("", rest),
    };
    let (user, in_login) = login.split_once(':').unwrap_or((login, ""));
    let (place, options) = place.split_once('?').unwrap_or((place, ""));
    let (in_options, options): (Vec<_>, Vec<_>) = options
        .split('&')
        .filter(|option| !option.is_empty())
        .partition(|option| option.starts_with("password="));
    let password =
        in_options.last().and_then(|option| option.strip_prefix("password=")).unwrap_or(in_login);
    let user =
        if user.is_empty() { String::new() } else { format!("{}@", user.replace('@', "%40")) };
    let options =
        if options.is_empty() { String::new() } else { format!("?{}", options.join("&")) };
    (
        format!("{scheme}://{user}{place}{options}"),
        (!password.is_empty()).then(|| unescape(password)),
    )
}

/// Whoever escaped a password escaped all of it, so one bare special character means it is literal.
fn unescape(password: &str) -> String {
    let is_escape =
        |rest: &str| rest.get(..2).is_some_and(|code| code.bytes().all(|b| b.is_ascii_hexdigit()));
    let is_escaped =
        !password.contains(['@', '/', '?', '#', ' ']) && password.split('%').skip(1).all(is_escape);
    match percent_decode_str(password).decode_utf8() {
        Ok(decoded) if is_escaped => decoded.into_owned(),
        _ => password.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn special_characters_need_no_escaping() {
        for password in [
            "plain",
            "p@ss:w/rd#1",
            "a?b=c&d",
            "100%",
            "%zz",
            "ä ö",
            "a@b%41",
            "[x]",
            "5432/db",
            "%ab",
        ] {
            for tail in ["db:5432/shop", "[::1]/shop?sslmode=require"] {
                let split = split_password(&format!("postgres://reader:{password}@{tail}"));
                assert_eq!(split, (format!("postgres://reader@{tail}"), Some(password.into())));
            }
        }
    }

    #[test]
    fn other_spellings() {
        let cases = [
            ("mysql://u:p%40ss%C3%A4@db/shop\n", "mysql://u@db/shop", Some("p@ssä")),
            ("postgres://me@corp:pw@db/shop", "postgres://me%40corp@db/shop", Some("pw")),
            (
                "postgres://db:1/shop?user=a@b&password=p@ss",
                "postgres://db:1/shop?user=a@b",
                Some("p@ss"),
            ),
            ("postgres://u:@db:1/shop", "postgres://u@db:1/shop", None),
            ("sqlite:///a:b@c.db", "sqlite:///a:b@c.db", None),
        ];
        for (url, bare, password) in cases {
            assert_eq!(split_password(url), (bare.into(), password.map(Into::into)));
        }
    }
}
