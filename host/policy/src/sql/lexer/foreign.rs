//! Shows the statements of other sessions without their values.

use super::{Author, Kind, Lexer, is_word_byte};
use crate::config::Dialect;
use crate::private::listed;
use crate::sql::inquiry::Vocabulary;

/// Someone else's statement, with `?` for each literal, `_` for each name that is not `known`, and no
/// comments. It may have been cut anywhere, so it ends with `…` at the first place that could be read in two ways.
pub fn without_values(sql: &str, dialect: Dialect, known: &Vocabulary) -> String {
    // MySQL's views leave out the middle of a long statement.
    let start = sql.split(" ... ").next().unwrap_or_default();
    let mut lexer = Lexer { sql: start, rules: &dialect.rules().text, at: 0, author: Author::Host };
    let (mut shown, mut verb, mut previous) = (String::new(), String::new(), String::new());
    loop {
        let end = lexer.at;
        let Ok(_) = lexer.skip_blanks() else { return shown + " …" };
        let at = lexer.at;
        let kind = if lexer.rest().starts_with(b"?") {
            Ok(Some(lexer.single(Kind::Word)))
        } else {
            lexer.token(None)
        };
        let text = &start[at..lexer.at.min(start.len())];
        let word = text.to_lowercase();
        if verb.is_empty() || previous == ";" {
            verb.clone_from(&word);
        }
        // Code and settings need no quotes, and what a backslash does is the other session's choice.
        // A word right behind a string is the rest of a value with an apostrophe.
        let is_broken = matches!(kind, Ok(Some(Kind::Text)))
            && lexer.rest().first().is_some_and(|b| is_word_byte(*b));
        let is_unclear = is_broken
            || text.contains("\\'")
            || text.contains("\\\"")
            || (["set", "alter", "change"].contains(&&*verb) && ["=", "to"].contains(&&*word))
            || (["create", "alter"].contains(&&*verb)
                && listed("event function policy procedure rule trigger view", &previous));
        let starts_value = listed(
            "( , and by call distinct else having not or returning select then when where",
            &previous,
        ) || previous.ends_with(['=', '<', '>', '+', '-', '*', '/', '|']);
        let is_called = lexer.rest().trim_ascii_start().starts_with(b"(")
            && starts_value
            && !(verb == "with" && previous == ",")
            && listed("( call delete explain insert replace select update with", &verb);
        let is_name =
            text.starts_with(|c: char| c.is_alphabetic() || !c.is_ascii() || "_$\"`".contains(c));
        let is_parameter = text.strip_prefix('$').is_some_and(|it| it.parse::<u32>().is_ok());
        let is_hidden = is_name && !is_parameter && !is_called && !known.has(&word);
        let is_truth = listed("true false", &word);
        let is_sign = listed("- +", &word) && (starts_value || listed("between in", &previous));
        previous = word;
        let piece = match kind {
            Ok(None) if start.len() == sql.len() => return shown,
            Ok(None) | Err(_) => return shown + " …",
            _ if is_unclear => return shown + " …",
            Ok(Some(Kind::Text | Kind::Number)) => "?",
            Ok(Some(_)) if is_truth => "?",
            Ok(Some(_)) if is_sign => "",
            Ok(Some(_)) if is_hidden => "_",
            Ok(Some(_)) => text,
        };
        shown += if at > end && !shown.is_empty() { " " } else { "" };
        shown += piece;
    }
}
