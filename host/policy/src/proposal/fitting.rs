//! Makes a preview of changes smaller, step by step, until it fits an answer or a terminal.

use serde_json::Value;

use super::{Preview, RowChange, TableChange};
use crate::text::prefix;

/// How much of each part is kept.
struct Room {
    rows: usize,
    columns: usize,
    cell_bytes: usize,
    statements: usize,
    statement_bytes: usize,
    tables: usize,
}

const fn room(
    rows: usize,
    columns: usize,
    cell_bytes: usize,
    statements: usize,
    tables: usize,
) -> Room {
    Room { rows, columns, cell_bytes, statements, statement_bytes: cell_bytes * 5, tables }
}

const STEPS: &[Room] = &[
    room(20, 100, 400, 20, 20),
    room(10, 60, 120, 10, 20),
    room(5, 40, 80, 6, 12),
    room(3, 20, 60, 4, 12),
    room(2, 12, 40, 3, 8),
    room(1, 8, 40, 2, 6),
    room(1, 4, 30, 1, 3),
    room(0, 0, 20, 1, 1),
    room(0, 0, 0, 0, 0),
];

impl Preview {
    /// As much of it as `fits`, or else the least. Take the headline from the whole.
    pub fn fitted(&self, fits: impl Fn(&Self) -> bool) -> Self {
        let (mut preview, mut steps) = (self.clone(), STEPS.iter());
        while !fits(&preview)
            && let Some(room) = steps.next()
        {
            preview = self.within(room);
        }
        preview
    }

    fn within(&self, room: &Room) -> Self {
        let statements = self.statements.iter().take(room.statements);
        let tables: Vec<_> = self.tables().into_iter().take(room.tables).collect();
        let kept = |all: &[TableChange]| {
            let kept = all.iter().filter(|table| tables.iter().any(|it| std::ptr::eq(*it, *table)));
            kept.map(|table| table.within(room)).collect()
        };
        let mut preview = Self {
            statements: statements.map(|text| cut(text, 0, room.statement_bytes)).collect(),
            changes: kept(&self.changes),
            indirect: kept(&self.indirect),
            side_effects: self.side_effects.iter().take(room.tables).cloned().collect(),
            ..self.clone()
        };
        if let Some(Value::Array(matched)) = preview.details.get_mut("matched") {
            matched.truncate(room.tables);
            let rows = matched.iter_mut().filter_map(|it| it.get_mut("rows")?.as_array_mut());
            rows.for_each(|rows| rows.truncate(room.rows));
        }
        if room.tables == 0 {
            preview = Self {
                caveats: preview.caveats,
                notes: preview.notes,
                pages: self.pages,
                ..Self::default()
            };
        }
        preview.truncated |= preview != *self;
        preview
    }
}

impl TableChange {
    fn within(&self, room: &Room) -> Self {
        // The key comes first, and then what the statement assigns.
        let mut kept: Vec<_> = (0..self.columns.len()).collect();
        kept.sort_by_key(|at| {
            let name = &self.columns[*at];
            (!self.key.contains(name), !self.assigned.contains(name))
        });
        kept.truncate(room.columns);
        kept.sort_unstable();
        let columns: Vec<_> = kept.iter().map(|at| self.columns[*at].clone()).collect();
        let is_kept = |name: &&String| columns.contains(name);
        let rows: Vec<_> =
            self.rows.iter().take(room.rows).map(|row| row.within(&kept, room)).collect();
        Self {
            table: self.table.clone(),
            cause: self.cause,
            counts: self.counts.or((rows.len() < self.rows.len()).then(|| self.counts())),
            key: self.key.iter().filter(is_kept).cloned().collect(),
            assigned: self.assigned.iter().filter(is_kept).cloned().collect(),
            summary: self.summary.iter().filter(|it| is_kept(&&it.column)).cloned().collect(),
            columns,
            rows,
        }
    }
}

impl RowChange {
    fn within(&self, columns: &[usize], room: &Room) -> Self {
        let side = |cells: &Option<Vec<Value>>| {
            let cell = |at: &usize| match &cells.as_ref()?[*at] {
                Value::String(text) => {
                    let start = self.first_difference(*at).saturating_sub(room.cell_bytes / 2);
                    Some(cut(text, start, room.cell_bytes).into())
                }
                other => Some(other.clone()),
            };
            cells.as_ref().map(|_| columns.iter().filter_map(cell).collect())
        };
        Self { before: side(&self.before), after: side(&self.after) }
    }

    /// In a long text, that is the part to show.
    fn first_difference(&self, column: usize) -> usize {
        let text = |side: &Option<Vec<Value>>| Some(side.as_ref()?[column].as_str()?.to_owned());
        match text(&self.before).zip(text(&self.after)) {
            Some((old, new)) if old != new => {
                old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count()
            }
            _ => 0,
        }
    }
}

/// About `bytes` of a longer text, from `start`, with a mark where something is missing.
fn cut(text: &str, start: usize, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let rest = &text[prefix(text, start).len()..];
    let kept = prefix(rest, bytes);
    let mark = |is_missing| if is_missing { "…" } else { "" };
    format!("{}{kept}{}", mark(rest.len() < text.len()), mark(kept.len() < rest.len()))
}
