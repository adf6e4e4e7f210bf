//! A table's `CREATE` statement as the agent may see it.

use std::ops::Range;

use super::Granted;
use crate::Result;
use crate::sql::MASKED;
use crate::sql::catalog::{Name, Relation};
use crate::sql::lexer::{Token, lex_own};
use crate::sql::parse::Parser;
use crate::sql::syntax::Span;

/// What may follow `REFERENCES table (…)`.
const KEY_OPTIONS: &[&str] = &[
    "on",
    "delete",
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

/// Without its foreign keys to hidden tables, and without the defaults of protected columns.
pub fn shown_definition(create: &str, table: &Relation, granted: &Granted) -> Result<String> {
    let dialect = granted.listing.dialect;
    // The lexer refuses comments that MySQL would run. As plain ones they keep their length.
    let plain = create.replace("/*!", "/* ").replace("/*M!", "/*  ");
    let tokens = lex_own(&plain, dialect)?;
    let parser = Parser::new(&tokens, dialect);
    let mut rest = parser.find(&(0..tokens.len()), |at| parser.is(at, "("))..tokens.len();
    let mut changes: Vec<(Range<usize>, String)> = Vec::new();
    let bytes = |span: Span| tokens[span.start - 1].end()..tokens[span.end - 1].end();
    for entry in parser
        .commas(parser.brackets(&mut rest).unwrap_or_default())
        .into_iter()
        .filter(|it| !it.is_empty())
    {
        let keyword = parser.find(&entry, |at| parser.is(at, "references"));
        if let Some((parent, end)) = reference(&parser, keyword + 1..entry.end, table)
            && granted.get(&parent).is_none()
        {
            let is_constraint = parser.starts_with(&entry, &["constraint", "foreign"]);
            changes.push((
                bytes(if is_constraint { entry.start - 1..entry.end } else { keyword..end }),
                String::new(),
            ));
        }
        let value =
            parser.find(&entry, |at| parser.is(at, "default") && !parser.is(at - 1, "set")) + 1;
        let is_protected = granted.protects(&table.full_name(), &tokens[entry.start].unquoted());
        if is_protected && value < entry.end && !parser.is(value, "null") {
            changes.push((
                bytes(value..value_end(&tokens[..entry.end], value)),
                format!(" '{MASKED}'"),
            ));
        }
    }
    changes.sort_by_key(|(at, _)| std::cmp::Reverse(at.start));
    let mut shown = create.to_owned();
    for (at, text) in changes {
        shown.replace_range(at, &text);
    }
    Ok(shown)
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
    let has_prefix = tokens[start].is_any(&["-", "+"]) || tokens[start].text.starts_with('_');
    if let Some(next) = tokens.get(end).filter(|next| has_prefix || next.is("(")) {
        end = next.partner + 1;
    }
    end
}
