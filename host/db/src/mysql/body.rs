//! Reads the body of a trigger or routine by its words, without parsing it.

use std::collections::BTreeSet;

use super::write::Effect;
use crate::change::code::words;

/// Types and keywords that brackets may follow, and that the server would also take for a function's name.
const NO_CALLS: &[&str] = &[
    "against",
    "any",
    "bit",
    "columns",
    "datetime",
    "do",
    "enum",
    "json_table",
    "nchar",
    "nvarchar",
    "over",
    "some",
    "text",
    "until",
    "value",
];
/// Words before a table or common table that lists its columns.
const BEFORE_LISTS: &[&str] = &["ignore", "insert", "into", "recursive", "replace", "with"];

pub fn position(text: &[String], name: &str) -> Option<usize> {
    let name: Vec<_> = words(name).collect();
    text.windows(name.len().max(1)).position(|run| run == name)
}

/// Each effect that one statement of a body may have, and the word after which its table is named.
pub fn effects(statement: &[String]) -> Vec<(Effect, usize)> {
    let mut found = Vec::new();
    for (at, word) in statement.iter().enumerate() {
        let before = statement[..at].last().map_or("", String::as_str);
        match &**word {
            "insert" => found.push((Effect::Inserted, at)),
            "replace" => found.extend([Effect::Inserted, Effect::Deleted].map(|e| (e, at))),
            "update" if before == "key" => {
                found.extend(found.first().map(|f| (Effect::Updated, f.1)))
            }
            "update" if before != "for" => found.push((Effect::Updated, at)),
            "delete" => found.push((Effect::Deleted, at)),
            _ => {}
        }
    }
    found
}

/// A body without its strings and comments. Double quotes may hold a name, so most of them stay.
pub fn bare(body: &str) -> String {
    let (mut kept, mut rest) = (String::new(), body);
    while let Some(first) = rest.chars().next() {
        let until = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let (length, is_kept) = match rest.as_bytes() {
            [quote @ (b'\'' | b'"' | b'`'), inner @ ..] => {
                let mut end = 0;
                while inner.get(end).is_some_and(|byte| byte != quote) {
                    end += if inner[end] == b'\\' && *quote != b'`' { 2 } else { 1 };
                }
                if end >= inner.len() {
                    // It was written under other rules for backslashes, so nothing can be left out.
                    return body.to_owned();
                }
                let is_verb = *quote == b'"'
                    && !effects(&words(&rest[..end + 2]).collect::<Vec<_>>()).is_empty();
                (end + 2, *quote != b'\'' && !is_verb)
            }
            [b'/', b'*', next, ..] if !b"!M".contains(next) => (until("*/"), false),
            [b'#', ..] | [b'-', b'-', ..=b' ', ..] => (until("\n"), false),
            _ => (first.len_utf8(), true),
        };
        kept += if is_kept { &rest[..length] } else { " " };
        rest = &rest[length..];
    }
    kept
}

/// `INSERT` and `REPLACE` are also functions on strings.
pub fn without_string_functions(statement: &str) -> String {
    let calls = ["insert(", "insert (", "replace(", "replace ("];
    calls.iter().fold(statement.to_lowercase(), |text, call| text.replace(call, "_("))
}

/// The names that an opening bracket follows, each with its database, unless they are no calls.
pub fn calls(text: &str) -> BTreeSet<(Option<String>, String)> {
    let mut heads: Vec<_> = text.split('(').collect();
    heads.pop();
    let is_part = |c: char| c.is_alphanumeric() || ['_', '$', '`', '.'].contains(&c);
    let call = |head: &str| {
        let head = head.trim_end();
        let before = head.trim_end_matches(is_part);
        let path = head[before.len()..].replace('`', "");
        let lead =
            words(before).last().filter(|_| before.trim_end().ends_with(char::is_alphabetic));
        let is_other =
            NO_CALLS.contains(&&*path) || lead.is_some_and(|word| BEFORE_LISTS.contains(&&*word));
        match path.rsplit_once('.') {
            _ if path.is_empty() || is_other => None,
            Some((schema, name)) => Some((Some(schema.to_owned()), name.to_owned())),
            None => Some((None, path)),
        }
    };
    heads.into_iter().filter_map(call).collect()
}

/// The words of an update that may be assigned columns: those before an `=`, outside its conditions.
pub fn assigned(update: &str) -> Vec<String> {
    let column = |head: &str| {
        let before =
            head.trim_end().trim_end_matches(|c: char| c.is_alphanumeric() || "_$.`\"".contains(c));
        let is_compared = words(before)
            .last()
            .is_some_and(|it| ["where", "and", "or", "on", "when", "if"].contains(&&*it));
        words(head).last().filter(|_| !is_compared || before.trim_end().ends_with(','))
    };
    update.split_inclusive('=').filter_map(|it| column(it.strip_suffix('=')?)).collect()
}

/// Whether `body` inserts into `table` with a value of the new row in its `serial` column.
/// Without a list of columns, that is taken to be the first.
pub fn passes_number(body: &str, table: &str, serial: &str) -> bool {
    bare(body).split(';').any(|statement| {
        let all: Vec<_> = words(statement).collect();
        let Some(into) = all.iter().position(|word| word == "into") else { return false };
        let rest = &all[into + 1..];
        let start =
            rest.iter().position(|word| ["values", "value", "select", "set"].contains(&&**word));
        let (head, values) = rest.split_at(start.unwrap_or(rest.len()));
        let Some(at) = position(head, table) else { return false };
        let listed = &head[at + words(table).count()..];
        let is_given = match values {
            _ if !listed.is_empty() => listed.contains(&serial.to_lowercase()),
            [set, ..] if set == "set" => assigned(statement).contains(&serial.to_lowercase()),
            [_, first, ..] => !["null", "default", "0"].contains(&&**first),
            _ => false,
        };
        is_given && values.iter().any(|word| word == "new")
    })
}
