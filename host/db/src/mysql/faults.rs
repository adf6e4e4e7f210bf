//! Statements that MariaDB gets wrong, or does not survive.

use leine_policy::config::Dialect;
use leine_policy::sql::{Token, lex_own, outermost};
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
