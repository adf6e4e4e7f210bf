//! Where a query stops early, which the server's plan does not say.

use leine_policy::sql::{Kind, Token};
use leine_policy::text::wildcard;

/// With one of these, the first rows of the result may take every row of a table.
const NEEDS_ALL: &[&str] = &[
    "distinct",
    "distinctrow",
    "except",
    "group",
    "having",
    "intersect",
    "over",
    "sql_buffer_result",
    "sql_calc_found_rows",
    "union",
];
const AGGREGATES: &[&str] = &[
    "avg",
    "bit_and",
    "bit_or",
    "bit_xor",
    "count",
    "group_concat",
    "json_*agg",
    "max",
    "min",
    "st_collect",
    "std*",
    "sum",
    "var_*",
    "variance",
];

#[derive(Clone)]
pub struct Stop {
    /// The limit and the offset together.
    pub rows: f64,
    /// The columns of its filter, each with whether it is fixed to one value. None if the filter
    /// is more than comparisons of columns with literals.
    compared: Option<Vec<(String, bool)>>,
}

impl Stop {
    /// That of the innermost query around a token, or with `usize::MAX` of the whole statement.
    pub fn around(tokens: &[Token], at: usize) -> Option<Self> {
        let starts_query = |open: usize| {
            tokens[open].kind == Kind::Open && tokens[open + 1].is_any(&["select", "with"])
        };
        let before = 0..if at < tokens.len() { at } else { 0 };
        let open = before.rev().find(|open| tokens[*open].partner > at && starts_query(*open));
        let span = open.map_or(0..tokens.len(), |open| open + 1..tokens[open].partner);
        let (mut own, mut next) = (Vec::new(), span.start);
        while next < span.end {
            own.push(&tokens[next]);
            next = if starts_query(next) { tokens[next].partner + 1 } else { next + 1 };
        }
        // A subquery that only lists one table's columns, as a cover does, stops with its reader.
        let is_source = |open: &usize| {
            tokens.get(tokens[*open].partner + 1).is_some_and(|it| it.is("as"))
                && !(*open > 0 && tokens[open - 1].is("exists"))
        };
        let mut from = own.iter().skip_while(|token| !token.is("from"));
        let only_lists =
            !from.any(|token| token.is_any(&["where", "limit", "fetch", "order", "join"]));
        let aggregates = own.windows(2).any(|run| {
            run[1].is("(") && AGGREGATES.iter().any(|name| wildcard(name, &run[0].name))
        });
        if aggregates || own.iter().any(|token| token.is_any(NEEDS_ALL)) {
            return None;
        }
        if let Some(open) = open.filter(|open| only_lists && is_source(open)) {
            return Self::around(tokens, open);
        }
        let rows = match own.iter().position(|token| token.is_any(&["limit", "offset", "fetch"])) {
            Some(limit) => {
                let numbers = own[limit..].iter().filter_map(|t| t.text.parse::<f64>().ok());
                let is_bounded = own[limit..].iter().any(|t| t.is_any(&["limit", "only"]));
                is_bounded.then(|| numbers.sum::<f64>().max(1.0))?
            }
            None => open.filter(|open| *open > 0 && tokens[open - 1].is("exists")).map(|_| 1.0)?,
        };
        let filter = own.iter().skip_while(|token| !token.is("where"));
        let filter: Vec<_> =
            filter.take_while(|t| !t.is_any(&["order", "limit", "offset", "fetch"])).collect();
        let filters = tokens[span].iter().filter(|token| token.is("where")).count();
        let has_no_other = filters == usize::from(!filter.is_empty());
        Some(Self { rows, compared: compared(&filter).filter(|_| has_no_other) })
    }

    /// Whether every entry in a range of an index with these columns passes the filter.
    pub fn passes_all(&self, key: &[&String]) -> bool {
        self.compared.as_ref().is_some_and(|compared| {
            let mut left: Vec<_> = compared.iter().collect();
            for column in key.iter().map(|column| column.to_lowercase()) {
                let is_fixed = left.iter().any(|(name, fixed)| *name == column && *fixed);
                left.retain(|(name, _)| *name != column);
                if !is_fixed {
                    break;
                }
            }
            left.is_empty()
        })
    }
}

fn compared(filter: &[&&Token]) -> Option<Vec<(String, bool)>> {
    const PLAIN: &[&str] = &["where", "and", "between", "=", "<", "<=", ">", ">=", "."];
    let mut columns = Vec::new();
    for (at, token) in filter.iter().enumerate() {
        let next = filter.get(at + 1);
        let is_plain = token.is_any(PLAIN) || matches!(token.kind, Kind::Number | Kind::Text);
        if is_plain || next.is_some_and(|next| next.is(".")) {
            continue;
        }
        let operator = next.filter(|next| token.is_name() && next.is_any(&PLAIN[2..]))?;
        columns.push((token.name.to_string(), operator.is("=")));
    }
    Some(columns)
}
