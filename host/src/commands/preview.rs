//! A proposal on the terminal. Every line of untrusted text is indented behind a label of ours.

use leine_ledger::Proposal;
use leine_policy::proposal::{ColumnSummary, Preview, RowChange, TableChange};
use leine_policy::text::visible_line;
use serde_json::Value;

use crate::terminal::{Style, local_time, styled};

const REASON_LINES: usize = 5;
/// With the heading and the prompts, the overview of a change stays under 100 lines of this width.
const OVERVIEW_LINES: usize = 75;
const WIDTH: usize = 120;

fn field(label: &str, text: &str) -> String {
    let lines: Vec<_> = text
        .split('\n')
        .map(|line| visible_line(&line.replace('\t', "    ")).into_owned())
        .collect();
    format!("{label:<10} {}\n", lines.join("\n         | "))
}

pub fn heading(proposal: &Proposal) -> String {
    let mut text = styled(Style::Bold, &format!("Proposal {}", proposal.id)) + "\n";
    text += &field("Target", &format!("{} ({})", proposal.connection, proposal.target));
    text += &field("Rights", &proposal.config);
    text += &field(
        "Proposed",
        &format!(
            "{} by {}",
            local_time(proposal.created),
            proposal.agent.as_deref().unwrap_or("the agent")
        ),
    );
    // An agent could otherwise push the effect off the screen.
    let lines: Vec<_> =
        proposal.reason.splitn(REASON_LINES, '\n').map(|it| it.replace('\n', " ")).collect();
    text += &field("Reason", &lines.join("\n"));
    text.extend(
        proposal
            .after
            .iter()
            .map(|id| field("After", &format!("proposal {id}, which must commit first"))),
    );
    text.extend(
        proposal.repeats.iter().map(|id| {
            styled(Style::Yellow, &field("Repeats", &format!("proposal {id}, on purpose")))
        }),
    );
    text
}

/// What a person decides on. Of a large change that is a summary and a sample.
pub fn overview(id: &str, preview: &Preview) -> String {
    let is_change = !preview.changes.is_empty()
        || preview.details.contains_key("matched")
        || preview.statements.len() > 1;
    if !is_change {
        return body(preview);
    }
    let text = |shown: &Preview| {
        let more = format!("`leine proposals {id} --page 1` shows every statement, row and value");
        headline(preview)
            + &body(shown)
            + &if shown.truncated { field("More", &more) } else { String::new() }
    };
    let lines = |text: String| text.lines().map(|line| line.len().div_ceil(WIDTH)).sum::<usize>();
    text(&preview.fitted(|shown| lines(text(shown)) <= OVERVIEW_LINES))
}

pub fn page(id: &str, preview: &Preview, number: usize) -> String {
    let mut shown = preview.clone();
    shown.statements.retain(|_| number == 1);
    shown.changes.retain(|table| !table.rows.is_empty());
    let position = match preview.pages {
        0 => String::new(),
        pages if number < pages => field(
            "Page",
            &format!("{number} of {pages}; next: `leine proposals {id} --page {}`", number + 1),
        ),
        pages => field("Page", &format!("{number} of {pages}")),
    };
    headline(preview) + &body(&shown) + &position
}

fn headline(preview: &Preview) -> String {
    let caveats =
        preview.caveats.iter().map(|caveat| styled(Style::Yellow, &field("Not shown", caveat)));
    let effect = (!preview.changes.is_empty())
        .then(|| styled(Style::Bold, &field("Effect", &preview.summary())));
    caveats.chain(effect).collect()
}

fn body(preview: &Preview) -> String {
    let mut text: String =
        preview.statements.iter().map(|statement| field("Statement", statement)).collect();
    text.extend(preview.recipient.iter().map(|recipient| field("To", recipient)));
    text.extend(preview.text.iter().map(|message| field("Text", message)));
    text.extend(
        preview.details.iter().map(|(name, value)| field("Detail", &format!("{name} = {value}"))),
    );
    text.extend(preview.tables().into_iter().map(table));
    text + &preview.notes.iter().map(|note| field("Note", note)).collect::<String>()
}

fn table(change: &TableChange) -> String {
    let mut text = match change.cause {
        None => field("Table", &change.headline()),
        Some(_) => styled(Style::Yellow, &field("Also", &change.headline())),
    };
    for ColumnSummary { column, rows, before, after } in &change.summary {
        let arrow = if before.is_empty() || after.is_empty() { "" } else { " -> " };
        text += &field("  column", &format!("{column} in {rows} rows: {before}{arrow}{after}"));
    }
    text.extend(change.rows.iter().map(|row| self::row(change, row)));
    match change.counts().total() - change.rows.len() as u64 {
        _ if change.rows.is_empty() => text,
        0 => text,
        more => text + &field("", &format!("and {more} more")),
    }
}

/// One line: a whole row that comes or goes, or the key and what changes.
fn row(change: &TableChange, row: &RowChange) -> String {
    let shown = |style, value: &Value| styled(style, &visible_line(&value.to_string()));
    let cells = change.columns.iter().enumerate().filter_map(|(at, column)| {
        let name = visible_line(column);
        Some(match [&row.before, &row.after].map(|side| side.as_ref().map(|cells| &cells[at])) {
            [Some(old), Some(new)] if old != new || change.assigned.contains(column) => {
                format!("{name}={} -> {}", shown(Style::Red, old), shown(Style::Green, new))
            }
            [Some(same), Some(_)] if change.key.is_empty() || change.key.contains(column) => {
                format!("{name}={}", visible_line(&same.to_string()))
            }
            [Some(old), None] => format!("{name}={}", shown(Style::Red, old)),
            [None, Some(new)] => format!("{name}={}", shown(Style::Green, new)),
            _ => return None,
        })
    });
    format!("  {}   {}\n", row.verb(), cells.collect::<Vec<_>>().join("  "))
}
