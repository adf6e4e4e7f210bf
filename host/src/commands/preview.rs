//! A proposal on the terminal. Every line of untrusted text is indented behind a label of ours.

use leine_ledger::Proposal;
use leine_policy::proposal::{Preview, RowChange, TableChange};
use leine_policy::text::visible_line;
use serde_json::Value;

use crate::terminal::{Style, local_time, styled};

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
    text += &field("Reason", &proposal.reason);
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

pub fn body(preview: &Preview) -> String {
    let mut text: String =
        preview.statements.iter().map(|statement| field("Statement", statement)).collect();
    text.extend(preview.recipient.iter().map(|recipient| field("To", recipient)));
    text.extend(preview.text.iter().map(|message| field("Text", message)));
    text.extend(
        preview.details.iter().map(|(name, value)| field("Detail", &format!("{name} = {value}"))),
    );
    for change in &preview.changes {
        text += &field("Table", &format!("{} ({} changed)", change.table, change.rows.len()));
        text.extend(change.rows.iter().map(|row| self::row(change, row)));
    }
    for effect in &preview.side_effects {
        let counts = [
            (effect.inserted, "inserted"),
            (effect.updated, "updated"),
            (effect.deleted, "deleted"),
        ];
        let counts: Vec<_> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, verb)| format!("{count} {verb}"))
            .collect();
        text += &styled(
            Style::Yellow,
            &field("Also", &format!("{}: {}", effect.table, counts.join(", "))),
        );
    }
    text + &preview.notes.iter().map(|note| field("Note", note)).collect::<String>()
}

fn row(change: &TableChange, row: &RowChange) -> String {
    let cell = |at: usize, value: &Value| {
        visible_line(&format!("{}={value}", change.columns[at])).into_owned()
    };
    let cells = |values: &[Value]| {
        values.iter().enumerate().map(|(at, value)| cell(at, value)).collect::<Vec<_>>().join("  ")
    };
    match (&row.before, &row.after) {
        (Some(before), Some(after)) => {
            let changed = (0..before.len()).filter(|at| {
                before[*at] != after[*at] || change.assigned.contains(&change.columns[*at])
            });
            let lines = changed.map(|at| {
                let (old, new) = (cell(at, &before[at]), after[at].to_string());
                format!(
                    "           {} -> {}\n",
                    styled(Style::Red, &old),
                    styled(Style::Green, &visible_line(&new))
                )
            });
            format!("  update   {}\n{}", cells(before), lines.collect::<String>())
        }
        (Some(before), None) => format!("  delete   {}\n", styled(Style::Red, &cells(before))),
        (None, after) => format!(
            "  insert   {}\n",
            styled(Style::Green, &cells(after.as_deref().unwrap_or_default()))
        ),
    }
}
