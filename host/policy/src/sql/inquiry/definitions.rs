//! A table's `CREATE` statement as the agent may see it.

use std::ops::Range;

use super::Granted;
use crate::Result;
use crate::sql::MASKED;
use crate::sql::catalog::{Name, Relation};
use crate::sql::lexer::{Kind, Token, lex_own, outermost};
use crate::sql::parse::Parser;
use crate::sql::syntax::Span;

/// What may follow `REFERENCES table (…)`.
const KEY_OPTIONS: &[&str] = &[
    "on",
    "delete",
    "insert",
    "update",
    "cascade",
    "restrict",
    "no",
    "action",
    "set",
    "match",
    "full",
    "simple",
    "deferrable",
    "initially",
    "deferred",
    "immediate",
];

/// Without its foreign keys to hidden tables, the defaults of protected columns, and the options that can hold a
/// login or name other tables.
pub fn shown_definition(create: &str, table: &Relation, granted: &Granted) -> Result<String> {
    let dialect = granted.listing.dialect;
    // The lexer refuses comments that MySQL would run. As plain ones they keep their length.
    let plain = create.replace("/*!", "/* ").replace("/*M!", "/*  ");
    let tokens = lex_own(&plain, dialect)?;
    let parser = Parser::new(&tokens, dialect);
    let mut rest = parser.find(&(0..tokens.len()), |at| parser.is(at, "("))..tokens.len();
    let mut changes: Vec<(Range<usize>, String)> = Vec::new();
    let mut counts_protected = false;
    let bytes = |span: Span| tokens[span.start - 1].end()..tokens[span.end - 1].end();
    for entry in parser
        .commas(parser.brackets(&mut rest).unwrap_or_default())
        .into_iter()
        .filter(|it| !it.is_empty())
    {
        let is_protected = granted.protects(&table.full_name(), &tokens[entry.start].unquoted());
        counts_protected |= is_protected && entry.clone().any(|at| parser.is(at, "auto_increment"));
        // SQLite needs no comma between two constraints.
        let mut kept_from = entry.start;
        for at in outermost(&tokens, entry.clone()) {
            if let Some((parent, end)) =
                reference(&parser, at + 1..entry.end, table).filter(|_| parser.is(at, "references"))
                && granted.get(&parent).is_none()
            {
                let start = key_start(&parser, entry.start..at);
                kept_from = if start == kept_from { end } else { kept_from };
                changes.push((bytes(start..end), String::new()));
                changes.extend(
                    (kept_from == entry.end)
                        .then(|| (bytes(entry.start - 1..entry.start), String::new())),
                );
            } else if is_protected && parser.is(at, "as") && parser.is(at + 1, "(") {
                changes.push((bytes(at + 1..tokens[at + 1].partner + 1), format!(" ('{MASKED}')")));
            } else if is_protected
                && parser.is(at, "default")
                && !parser.is(at - 1, "set")
                && at + 1 < entry.end
                && !parser.is(at + 1, "null")
            {
                changes.push((
                    bytes(at + 1..value_end(&tokens[..entry.end], at + 1)),
                    format!(" '{MASKED}'"),
                ));
            }
        }
    }
    let has_remote_engine = rest.clone().any(|at| parser.is(at, "spider"));
    for at in rest.filter(|at| parser.is(at - 1, "=")) {
        let is_text =
            tokens[at].kind == Kind::Text && (has_remote_engine || !parser.is(at - 2, "comment"));
        if is_text
            || parser.is(at - 2, "union")
            || (counts_protected && parser.is(at - 2, "auto_increment"))
        {
            changes.push((bytes(at..tokens[at].partner + 1), "'[hidden]'".into()));
        }
    }
    changes.sort_by_key(|(at, _)| std::cmp::Reverse(at.start));
    let mut shown = create.to_owned();
    for (at, text) in changes {
        shown.replace_range(at, &text);
    }
    Ok(shown)
}

/// Where the foreign key starts whose `REFERENCES` follows `before`.
fn key_start(parser: &Parser, before: Span) -> usize {
    let is_it = |at: &usize| {
        parser.is(*at, "foreign")
            && parser.tokens.get(at + 2).is_some_and(|it| it.partner + 1 == before.end)
    };
    let start = before.clone().find(is_it).unwrap_or(before.end);
    if start >= before.start + 2 && parser.is(start - 2, "constraint") { start - 2 } else { start }
}

/// The table that `span` starts with, and where the clause ends.
fn reference(parser: &Parser, mut span: Span, child: &Relation) -> Option<(Name, usize)> {
    let text = |at: usize| parser.tokens[at].unquoted().into_owned();
    let mut parent =
        Name { schema: child.schema.clone(), name: text(parser.name(&mut span).ok()?) };
    if parser.eat(&mut span, &["."]) {
        parent = Name { schema: parent.name, name: text(parser.name(&mut span).ok()?) };
    }
    parser.brackets(&mut span);
    let is_option = |at: usize| {
        parser.tokens[at].is_any(KEY_OPTIONS)
            || parser.is(at - 1, "set")
            || parser.is(at + 1, "deferrable") && parser.is(at, "not")
    };
    Some((parent, parser.find(&span, |at| !is_option(at))))
}

/// A value is a literal, perhaps with a sign or a character set, or a call or brackets.
fn value_end(tokens: &[Token], start: usize) -> usize {
    let mut end = tokens[start].partner + 1;
    let has_prefix = tokens[start].is_any(&["-", "+", "date", "time", "timestamp"])
        || tokens[start].text.starts_with('_');
    if let Some(next) = tokens.get(end).filter(|next| has_prefix || next.is("(")) {
        end = next.partner + 1;
    }
    end
}
