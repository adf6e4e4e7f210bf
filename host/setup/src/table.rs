//! Tables for a terminal and for Markdown, in which every cell stays text.

use leine_policy::text::visible_line;

pub fn terminal(rows: &[Vec<String>]) -> String {
    let width = |cell: &str| visible_line(cell).chars().count();
    let mut widths = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        widths.iter_mut().zip(row).for_each(|(widest, cell)| *widest = width(cell).max(*widest));
    }
    let line = |row: &Vec<String>| {
        let pad = |(cell, widest): (&String, &usize)| {
            format!("  {}{}", visible_line(cell), " ".repeat(widest - width(cell)))
        };
        format!("{}\n", row.iter().zip(&widths).map(pad).collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

/// The first row is the heading.
pub fn markdown(rows: &[Vec<String>]) -> String {
    let line = |row: &Vec<String>| {
        format!(
            "|{}\n",
            row.iter().map(|cell| format!(" {} |", markdown_text(cell))).collect::<String>()
        )
    };
    let Some((head, body)) = rows.split_first() else { return String::new() };
    format!(
        "{}|{}\n{}",
        line(head),
        "---|".repeat(head.len()),
        body.iter().map(line).collect::<String>()
    )
}

pub fn markdown_text(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in visible_line(text).chars() {
        if "\\`*_[]<>|&~$#".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
