//! Rows before and after.

use leine_policy::proposal::{ColumnSummary, RowChange, TableChange};
use serde_json::Value;

use crate::html::{Html, each, html};

pub fn table(change: &TableChange) -> Html {
    let is_changed = |column: usize| {
        change.assigned.contains(&change.columns[column])
            || change
                .rows
                .iter()
                .any(|row| matches!(sides(row, column), (Some(a), Some(b)) if a != b))
    };
    // The key names the row. Changed columns follow, so that none is out of view.
    let mut order: Vec<_> = (0..change.columns.len()).map(|at| (at, is_changed(at))).collect();
    order.sort_by_key(|(at, changed)| (!change.key.contains(&change.columns[*at]), !changed));
    let head = each(&order, |(at, _)| html!(r#"<th scope="col">{}</th>"#, change.columns[*at]));
    let rows = each(&change.rows, |row| {
        let cells =
            each(&order, |(at, _)| cell(row, *at, change.assigned.contains(&change.columns[*at])));
        html!(r#"<tr><th scope="row">{}</th>{}</tr>"#, row.verb(), cells)
    });
    let summary = each(&change.summary, |ColumnSummary { column, rows, before, after }| {
        let (before, after) = (
            (!before.is_empty()).then(|| html!("<del>{}</del>", before)),
            (!after.is_empty()).then(|| html!("<ins>{}</ins>", after)),
        );
        html!("<dt>{}</dt><dd>{} rows: {}{}</dd>", column, rows.to_string(), before, after)
    });
    let others = change.counts().total() - change.rows.len() as u64;
    html!(
        "<h2>{}</h2>{}{}",
        change.headline(),
        (!change.summary.is_empty()).then(|| html!("<dl>{}</dl>", summary)),
        (!change.rows.is_empty()).then(|| html!(
            r#"<div class="scroll" tabindex="0"><table class="rows"><thead><tr><td></td>{}</tr></thead>
            <tbody>{}</tbody></table></div>{}"#,
            head,
            rows,
            (others > 0).then(|| html!(r#"<p class="quiet">And {} more.</p>"#, others.to_string())),
        )),
    )
}

fn sides(row: &RowChange, column: usize) -> (Option<&Value>, Option<&Value>) {
    (
        row.before.as_ref().and_then(|row| row.get(column)),
        row.after.as_ref().and_then(|row| row.get(column)),
    )
}

fn cell(row: &RowChange, column: usize, assigned: bool) -> Html {
    match sides(row, column) {
        (Some(before), Some(after)) if before == after => html!(
            "<td>{}{}</td>",
            value(after),
            assigned.then(|| html!(r#" <span class="tag">assigned</span>"#)),
        ),
        (before, after) => html!(
            "<td>{}{}</td>",
            before.map(|before| html!("<del>{}</del>", value(before))),
            after.map(|after| html!("<ins>{}</ins>", value(after))),
        ),
    }
}

/// NULL and the empty text are set apart from text that spells them.
pub fn value(value: &Value) -> Html {
    match value {
        Value::Null => html!("<i>NULL</i>"),
        Value::String(text) if text.is_empty() => html!("<i>empty</i>"),
        Value::String(text) => html!("{}", text),
        other => html!("{}", other.to_string()),
    }
}
