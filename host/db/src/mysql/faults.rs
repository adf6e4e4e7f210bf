//! Statements that MariaDB gets wrong, or does not survive.

use leine_policy::config::Dialect;
use leine_policy::sql::{Reach, Token, lex_own, outermost};
use leine_policy::{Result, Rule};

use super::plan::Step;

/// Those that can be told by their form.
pub fn refuse_forms(text: &str) -> Result<()> {
    let tokens = lex_own(text, Dialect::MySql)?;
    let is = |at: usize, words: &[&str]| tokens.get(at).is_some_and(|it| it.is_any(words));
    let has_subquery = |part: &[Token]| part.iter().any(|it| it.is("select"));
    // Up to the end of the brackets that `start` is in, or of its part of a set operation.
    let rest = |start: usize| {
        let end = outermost(&tokens, start..tokens.len())
            .find(|at| is(*at, &[")", "union", "except", "intersect"]));
        &tokens[start..end.unwrap_or(tokens.len())]
    };
    for (at, token) in tokens.iter().enumerate() {
        let starts_query =
            at == 0 || is(at - 1, &["(", ")", "union", "all", "distinct", "except", "intersect"]);
        if starts_query && token.is("values") && is(at + 1, &["("]) && has_subquery(rest(at)) {
            let message = "MariaDB shows no plan for a subquery inside VALUES";
            return Err(Rule::Syntax.refuse(message, "write SELECT … UNION ALL SELECT …"));
        }
        let is_whole_query =
            (at == 0 || is(at - 1, &["("])) && token.is("(") && is(at + 1, &["select"]);
        if is_whole_query
            && is(token.partner + 1, &["order"])
            && has_subquery(rest(token.partner + 1))
        {
            let message = "MariaDB can crash on a query in brackets that is ordered by a subquery";
            return Err(Rule::Syntax.refuse(message, "write SELECT * FROM (…) AS t ORDER BY …"));
        }
    }
    Ok(())
}

/// Where an aggregate meets no row, it gives NULL for a subquery beside it that reads a slot.
pub fn refuse_lost_subqueries(steps: &[Step], text: &str) -> Result<()> {
    let is_empty = |step: &Step| {
        step.extra.starts_with("Impossible WHERE") || step.extra.starts_with("No matching")
    };
    let tokens = lex_own(text, Dialect::MySql)?;
    let list = outermost(&tokens, 0..tokens.len()).take_while(|at| !tokens[*at].is("from"));
    let list: Vec<_> = list.map(|at| &tokens[at..=tokens[at].partner]).collect();
    let aggregates =
        list.iter().any(|it| it[0].is_any(&["count", "sum", "min", "max", "avg", "group_concat"]));
    let reads_slot = list.iter().any(|it| {
        it.get(1).is_some_and(|it| it.is("select")) && it.iter().any(|it| it.text.starts_with('@'))
    });
    if aggregates && reads_slot && steps.first().is_some_and(is_empty) {
        let message = "no row matches, and MariaDB would then give NULL for the subquery with a token or lookup";
        return Err(Rule::StandIn.refuse(message, "ask for the aggregate and the subquery apart"));
    }
    Ok(())
}

/// Behind a barrier, a view's truth value becomes a number, which JSON then shows as one.
pub fn refuse_lost_truths(text: &str, reach: &Reach) -> Result<()> {
    let views = reach.named.iter().filter(|it| reach.needs_barriers && it.is_view());
    let mut truths =
        views.flat_map(|view| &view.columns).filter(|column| column.type_name == "int(1)");
    let tokens = lex_own(text, Dialect::MySql)?;
    let calls = tokens.windows(2).filter(|run| run[0].name.starts_with("json_") && run[1].is("("));
    let arguments: Vec<_> = calls
        .flat_map(|run| {
            tokens
                .iter()
                .filter(|it| (run[1].start..tokens[run[1].partner].start).contains(&it.start))
        })
        .collect();
    match truths.find(|column| {
        arguments.iter().any(|it| it.is_name() && it.unquoted().eq_ignore_ascii_case(&column.name))
    }) {
        Some(column) => Err(Rule::Syntax.refuse(
            format!(
                "MariaDB would put the truth value `{}` into JSON as a number here",
                column.name
            ),
            "select it beside the JSON",
        )),
        None => Ok(()),
    }
}
