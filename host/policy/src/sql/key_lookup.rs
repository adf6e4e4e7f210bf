//! Recognises queries that read at most one row, whatever their literals are.

use super::catalog::{Relation, RelationKind};
use super::keywords::is_reserved;
use super::lexer::{Kind, Token, fold};
use super::reach::Reach;
use super::splice::{Splices, Sql};
use super::syntax::{Branch, Clause, Query, Script, Span};

/// A query for plain columns of one table by a whole unique key.
///
/// No value can change what it reaches, so the engine's check of one holds for all of its shape.
pub struct KeyLookup {
    /// The permit's text, with `$1`, `$2` and so on for the values.
    pub shape: String,
    pub values: Vec<String>,
    /// Where in `shape` a further condition can be joined on with `AND`.
    pub end_of_filter: usize,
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
    let literals = filter
        .span
        .clone()
        .filter(|at| matches!(script.tokens[*at].kind, Kind::Number | Kind::Text));
    // A token or a looked-up value is spliced over, and its column is left to the full check.
    if !is_plain || !by_key || literals.clone().any(|at| splices.covers(at)) {
        return None;
    }
    let mut values = Vec::new();
    for at in literals {
        let token = &script.tokens[at];
        values.push(token.unquoted().into_owned());
        let cast = if token.kind == Kind::Number { "::bigint" } else { "" };
        splices.replace(at..at + 1, Sql::same(format!("${}{cast}", values.len())));
    }
    let shape = splices.render(script, span.start..filter.span.end).text;
    let end_of_filter = shape.len();
    Some(KeyLookup {
        shape: shape + &script.source(filter.span.end..span.end),
        values,
        end_of_filter,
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
    let is_plain_text = value.text.starts_with('\'') && !value.text.contains(['\n', '\r']);
    let is_integer = || {
        ["smallint", "integer", "bigint"].contains(&&*column.type_name)
            && value.text.parse::<i64>().is_ok()
    };
    (name.is_name() && equals.is("=") && (is_plain_text || is_integer())).then_some(&column.name)
}
