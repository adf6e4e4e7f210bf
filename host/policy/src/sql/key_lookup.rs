//! Recognises queries that read at most one row, whatever their literals are.

use super::catalog::{Relation, RelationKind};
use super::lexer::{Kind, Token, fold};
use super::reach::Reach;
use super::splice::Splices;
use super::syntax::{Branch, Clause, Query, Script, Span};

/// A query for plain columns of one table by a whole unique key. It cannot scan, so it needs no plan.
pub struct KeyLookup {
    /// The permit's text, with `$1`, `$2` and so on for the values.
    pub shape: String,
    pub values: Vec<String>,
}

pub(super) fn key_lookup(
    script: &Script,
    query: &Query,
    span: Span,
    reach: &Reach,
    mut splices: Splices,
) -> Option<KeyLookup> {
    let ([Branch::Select(select)], [table], [_]) =
        (&query.branches[..], &reach.relations[..], &script.tables[..])
    else {
        return None;
    };
    let [(Clause::Where, filter)] = &select.clauses[..] else { return None };
    let tokens = &script.tokens[span.clone()];
    let is_stored =
        |name: &Token| name.is("*") || table.columns.iter().any(|column| column.name == name.name);
    let is_column = |item: &[Token]| match item {
        [name] | [_, Token { kind: Kind::Dot, .. }, name] => is_stored(name),
        _ => false,
    };
    let is_plain = table.kind == RelationKind::Table
        && table.policies.is_empty()
        && select.from.len() == 1
        && tokens.iter().all(|token| {
            token.kind != Kind::Open && (token.kind != Kind::Operator || token.is_any(&["*", "="]))
        })
        && select.items.iter().all(|item| is_column(&script.tokens[item.expr.span.clone()]))
        && query.clauses.iter().all(|(clause, _)| *clause == Clause::Limit);
    let terms = script.tokens[filter.span.clone()].split(|token| token.is("and"));
    let fixed: Vec<_> =
        terms.map(|term| fixed_column(term, table, script)).collect::<Option<_>>()?;
    let mut keys = table
        .indexes
        .iter()
        .filter(|index| index.unique && index.predicate.is_none() && !index.compares_otherwise);
    let by_key = keys.any(|key| {
        !reach.is_telling(table, key) && key.columns.iter().all(|c| fixed.contains(&c.as_str()))
    });
    let literals = filter
        .span
        .clone()
        .filter(|at| matches!(script.tokens[*at].kind, Kind::Number | Kind::Text));
    // A filter on a protected column is left to the full check.
    if !is_plain || !by_key || fixed.iter().any(|column| reach.involves_protected(table, column)) {
        return None;
    }
    let mut values = Vec::new();
    for at in literals {
        let token = &script.tokens[at];
        values.push(token.unquoted().into_owned());
        let cast = if token.kind == Kind::Number { "::bigint" } else { "" };
        splices.replace(at..at + 1, format!("${}{cast}", values.len()));
    }
    Some(KeyLookup { shape: splices.render(script, span), values })
}

/// The column in `column = literal`, if the comparison needs no cast that would bypass its index.
fn fixed_column<'t>(term: &[Token], table: &'t Relation, script: &Script) -> Option<&'t str> {
    let ([name, equals, value] | [_, Token { kind: Kind::Dot, .. }, name, equals, value]) = term
    else {
        return None;
    };
    let column =
        table.columns.iter().find(|column| fold(&column.name, script.dialect) == name.name)?;
    let is_plain_text = value.text.starts_with('\'') && !value.text.contains(['\n', '\r']);
    let is_integer = || {
        ["smallint", "integer", "bigint"].contains(&&*column.type_name)
            && value.text.parse::<i64>().is_ok()
    };
    (name.is_name() && equals.is("=") && (is_plain_text || is_integer())).then_some(&column.name)
}
