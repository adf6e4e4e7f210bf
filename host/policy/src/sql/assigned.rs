//! Which columns a change gives a value, and which values a later run would not repeat.

use super::catalog::{Column, Origin, Relation};
use super::functions::{is_call, listed};
use super::lexer::{Kind, Token, fold, lex};
use super::parse::Parser;
use super::reach::Reach;
use super::syntax::{Branch, Script, Span, Verb, Write};

/// Functions whose result differs between the dry run and the commit.
const VARYING: &[&str] = &[
    "now",
    "current_date",
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
    "clock_timestamp",
    "statement_timestamp",
    "transaction_timestamp",
    "unix_timestamp",
    "sysdate",
    "curdate",
    "curtime",
    "utc_*",
    "timeofday",
    "age",
    "unixepoch",
    "rand",
    "random*",
    "gen_*",
    "uuid*",
    "nextval",
    "currval",
    "lastval",
    "last_insert_*",
];
/// Functions and types that read `'now'` as the clock.
const TEMPORAL: &[&str] = &["date*", "time*", "julianday", "strftime"];

/// Whether a word of a trigger's body, in lower case, stands for the clock or for chance.
pub fn is_varying_word(word: &str) -> bool {
    listed(VARYING, word)
}

/// For each column of the table, whether `write` assigns it, and whether its new value varies.
///
/// `follows_varying` says that it may read such a value, like a new id, from an earlier statement.
pub(super) fn assigned_columns(
    script: &Script,
    write: &Write,
    table: &Relation,
    reach: &Reach,
    follows_varying: bool,
) -> (Vec<bool>, Vec<bool>) {
    let values = values_by_column(script, write, table);
    let tokens = |span: &Span| &script.tokens[span.clone()];
    // A value may be copied from a common table or subquery that is itself computed from the clock.
    let selects =
        write.source.iter().flat_map(|source| &source.branches).filter_map(|branch| match branch {
            Branch::Select(select) => Some(select.items.last()?.expr.span.end..write.span.end),
            _ => None,
        });
    let mut sources = selects.chain([write.with.clone(), write.from_span.clone()]);
    let source_varies = sources.any(|span| varies(tokens(&span), None, reach));
    let column_varies = |(column, values): (&Column, &Vec<Span>)| {
        let default_varies = || {
            let default = lex(column.default.as_deref().unwrap_or_default(), script.dialect)
                .unwrap_or_default();
            let calls = (0..default.len()).any(|at| is_call(&default, at));
            column.serial || calls || varies(&default, Some(column), reach)
        };
        let value_varies = |span: &Span| match tokens(span) {
            [keyword] if keyword.is("default") || (keyword.is("null") && column.serial) => {
                default_varies()
            }
            value => {
                let is_queried = write.verb == Verb::Insert
                    || !write.from.is_empty()
                    || value.iter().any(|token| token.is("select"));
                let may_copy = source_varies || (follows_varying && is_queried);
                let takes_default = value.iter().any(|token| token.is_any(&["excluded", "values"]))
                    && write.is_upsert
                    && default_varies();
                varies(value, Some(column), reach)
                    || takes_default
                    || (may_copy && value.iter().any(Token::is_name))
            }
        };
        values.iter().any(value_varies)
            || (values.is_empty() && write.verb == Verb::Insert && default_varies())
    };
    let mut varying: Vec<_> = table.columns.iter().zip(&values).map(column_varies).collect();
    for (at, column) in table.columns.iter().enumerate() {
        let builds_on = |other: &Column| {
            column
                .generated
                .as_ref()
                .is_some_and(|text| super::mentions(text, &other.name, script.dialect))
        };
        varying[at] |=
            table.columns.iter().zip(&varying).any(|(other, varies)| *varies && builds_on(other));
    }
    (values.iter().map(|values| !values.is_empty()).collect(), varying)
}

fn values_by_column(script: &Script, write: &Write, table: &Relation) -> Vec<Vec<Span>> {
    let (count, naming) = (table.columns.len(), &script.dialect.rules().names);
    let position = |at: &usize| {
        let name = &script.column_name(*at);
        let is_rowid = naming.row_ids.contains(&&**name);
        let named =
            table.columns.iter().position(|column| fold(&column.name, script.dialect) == *name);
        named.or_else(|| table.columns.iter().position(|column| is_rowid && column.serial))
    };
    let mut values = vec![Vec::new(); count];
    let listed: Vec<_> = match write.columns.is_empty() {
        true => (0..count)
            .filter(|at| !(naming.inserts_skip_generated && table.columns[*at].generated.is_some()))
            .filter(|at| !table.columns[*at].invisible)
            .map(Some)
            .collect(),
        false => write.columns.iter().map(position).collect(),
    };
    for branch in write.source.iter().flat_map(|source| &source.branches) {
        for row in
            inserted_values(script, branch).unwrap_or_else(|| vec![vec![write.span.clone(); count]])
        {
            for (column, value) in listed.iter().zip(row) {
                column.iter().for_each(|column| values[*column].push(value.clone()));
            }
        }
    }
    for assignment in &write.assignments {
        assignment
            .columns
            .iter()
            .filter_map(position)
            .for_each(|at| values[at].push(assignment.value.span.clone()));
    }
    values
}

/// The expression for each column of each row, unless a star hides which is which.
fn inserted_values(script: &Script, branch: &Branch) -> Option<Vec<Vec<Span>>> {
    let parser = Parser::new(&script.tokens, script.dialect);
    let rows: Vec<Vec<Span>> = match branch {
        Branch::Values(rows) => {
            let rows = parser.commas(rows.span.clone()).into_iter();
            rows.map(|mut row| Some(parser.commas(parser.brackets(&mut row)?)))
                .collect::<Option<_>>()?
        }
        Branch::Select(select) => {
            vec![select.items.iter().map(|item| item.expr.span.clone()).collect()]
        }
        Branch::Nested(_) | Branch::Table { .. } => return None,
    };
    let expands = |span: &Span| {
        let value = &script.tokens[span.clone()];
        matches!(value, [star] if star.is("*"))
            || value.windows(2).any(|run| run[0].kind == Kind::Dot && run[1].is("*"))
    };
    (!rows.iter().flatten().any(expands)).then_some(rows)
}

/// Whether an expression, meant for `column`, gives another value at another time.
fn varies(tokens: &[Token], column: Option<&Column>, reach: &Reach) -> bool {
    let is_temporal = column
        .is_some_and(|column| listed(TEMPORAL, &column.type_name.to_lowercase()))
        || tokens.iter().any(|token| token.kind == Kind::Word && listed(TEMPORAL, &token.name));
    let functions = reach.functions();
    tokens.iter().enumerate().any(|(at, token)| match token.kind {
        Kind::Word if is_call(tokens, at) => {
            let arguments = tokens[at + 1].partner - token.partner - 2;
            // Without a time, SQLite's date functions take the present one.
            let takes_clock =
                listed(TEMPORAL, &token.name) && arguments == usize::from(token.is("strftime"));
            let is_users = functions
                .overloads(&token.name)
                .iter()
                .any(|f| f.origin == Origin::User && f.volatile);
            takes_clock || is_users || is_varying_word(&token.name)
        }
        Kind::Word => {
            (token.name.starts_with("current_") || token.name.starts_with("local"))
                && is_varying_word(&token.name)
        }
        Kind::Text => {
            is_temporal
                && ["now", "today", "tomorrow", "yesterday"]
                    .contains(&&*token.unquoted().to_lowercase())
        }
        _ => false,
    })
}
