//! Recognises queries that read at most one row, whatever their literals are.

use super::catalog::{Relation, RelationKind};
use super::keywords::is_reserved;
use super::lexer::{Kind, Token, fold};
use super::reach::Reach;
use super::syntax::{Branch, Clause, Query, Script, Span};

/// The text without literals, if it selects plain columns of one table by a whole unique key.
///
/// No literal can change what such a statement reaches, so the engine's check of one holds for all.
pub(super) fn key_lookup_shape(
    script: &Script,
    query: &Query,
    span: Span,
    reach: &Reach,
) -> Option<String> {
    let ([Branch::Select(select)], [table], [_]) =
        (&query.branches[..], &reach.relations[..], &script.tables[..])
    else {
        return None;
    };
    let [(Clause::Where, filter)] = &select.clauses[..] else { return None };
    let tokens = &script.tokens[span];
    let is_plain = table.kind == RelationKind::Table
        && table.policies.is_empty()
        && select.from.len() == 1
        && tokens.iter().all(|token| {
            token.kind != Kind::Open && (token.kind != Kind::Operator || token.is_any(&["*", "="]))
        })
        && select
            .items
            .iter()
            .all(|item| script.tokens[item.expr.span.clone()].iter().all(is_path_part))
        && query.clauses.iter().all(|(clause, _)| *clause == Clause::Limit);
    let terms = script.tokens[filter.span.clone()].split(|token| token.is("and"));
    let fixed: Vec<_> =
        terms.map(|term| fixed_column(term, table, script)).collect::<Option<_>>()?;
    let mut keys = table.indexes.iter().filter(|index| index.unique && index.predicate.is_none());
    let by_key = keys.any(|key| {
        !reach.is_telling(table, key) && key.columns.iter().all(|c| fixed.contains(&c.as_str()))
    });
    (is_plain && by_key).then(|| {
        let in_filter = |token: &Token| token.start >= script.tokens[filter.span.start].start;
        let words = tokens.iter().map(|token| match token.kind {
            Kind::Number if in_filter(token) => "0",
            Kind::Text if in_filter(token) => "''",
            _ => token.text,
        });
        words.collect::<Vec<_>>().join(" ")
    })
}

fn is_path_part(token: &Token) -> bool {
    (token.is_name() && !is_reserved(token)) || token.is_any(&[".", "*"])
}

/// The column in `column = literal`, if the comparison needs no cast that would bypass its index.
fn fixed_column<'t>(term: &[Token], table: &'t Relation, script: &Script) -> Option<&'t str> {
    let ([name, equals, value] | [_, Token { kind: Kind::Dot, .. }, name, equals, value]) = term
    else {
        return None;
    };
    let column =
        table.columns.iter().find(|column| fold(&column.name, script.dialect) == name.name)?;
    let is_integer = || {
        ["smallint", "integer", "bigint"].contains(&&*column.type_name)
            && value.text.parse::<i64>().is_ok()
    };
    (name.is_name() && equals.is("=") && (value.text.starts_with('\'') || is_integer()))
        .then_some(&column.name)
}
