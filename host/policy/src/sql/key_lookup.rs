//! Recognises queries that read at most one row, whatever their literals are.

use super::catalog::{Relation, RelationKind};

use super::lexer::{Kind, Token, fold};
use super::reach::Reach;
use super::splice::{Splices, Sql};
use super::syntax::{Branch, Clause, Query, Script, Span};
use crate::{Result, hooks};

/// A query for plain columns of one table by a whole unique key.
///
/// It needs no plan: it cannot scan or call anything, and the engine names the source of each column.
pub struct KeyLookup {
    /// The permit's text, with `$1`, `$2` and so on for the values.
    pub shape: String,
    pub values: Vec<String>,
    /// Where in `shape` a further condition can be joined on with `AND`.
    pub end_of_filter: usize,
}

impl KeyLookup {
    /// The second layer: `numbers` are the table's columns that the engine says it returns as they are.
    pub fn check_result(&self, numbers: &[i16], reach: &Reach) -> Result<()> {
        for table in reach.relations.iter().filter(|_| !hooks::enabled("no-engine-check")) {
            reach.refuse_if_blocked(table)?;
            let mut returned =
                table.columns.iter().filter(|column| numbers.contains(&column.number));
            if let Some(column) =
                returned.find(|column| reach.protected(table).any(|(name, _)| name == column.name))
            {
                return Err(reach.engine_refusal(table, &column.name));
            }
        }
        Ok(())
    }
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
    let is_plain = table.kind == RelationKind::Table
        && table.policies.is_empty()
        && select.from.len() == 1
        && tokens.iter().all(|token| {
            token.kind != Kind::Open && (token.kind != Kind::Operator || token.is_any(&["*", "="]))
        })
        && select.items.iter().all(|item| {
matches!(&script.tokens[item.expr.span.clone()], [name] | [_, Token { kind: Kind::Dot, .. }, name] if is_stored(name))
})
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
    // A filter on a protected column is left to the full check.
    if !is_plain || !by_key || fixed.iter().any(|column| reach.involves_protected(table, column)) {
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
