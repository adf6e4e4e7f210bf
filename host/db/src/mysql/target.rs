//! The SQL by which the host reads and addresses the rows of a changed table.

use std::collections::HashMap;

use leine_policy::sql::{Family, Relation};

use super::value::{list, literal, qualified, quote};
use crate::change::image::{Image, RowImages};
use crate::rows::{Cell, CellKind};

pub fn stored(table: &Relation) -> String {
    qualified(&table.schema, &table.name)
}

/// A column in a form that loses no digit. The server prints only six of a `FLOAT`.
pub fn exactly(table: &Relation, column: usize) -> String {
    let column = &table.columns[column];
    format!(
        "{}{}",
        quote(&column.name),
        if column.type_name.starts_with("float") { " + 0e0" } else { "" }
    )
}

pub fn all_columns(table: &Relation) -> String {
    list((0..table.columns.len()).map(|at| exactly(table, at)))
}

pub fn select(table: &Relation) -> String {
    format!("SELECT {} FROM {}", all_columns(table), stored(table))
}

/// The condition that `columns` hold one of `values`.
pub fn one_of(table: &Relation, columns: &[usize], values: &[Image]) -> String {
    let name = |at: &usize| quote(&table.columns[*at].name);
    let value = |at: &usize, cell: Cell| match (cell.kind, table.columns[*at].value_type.family) {
        (CellKind::Null, _) => "NULL".into(),
        (CellKind::Binary, _) => format!("x'{}'", &cell.text[2..]),
        // Against a text, the server would compare numbers as floats.
        (_, Family::Integer | Family::Decimal | Family::Float)
            if cell.text.parse::<f64>().is_ok_and(f64::is_finite) =>
        {
            cell.text.to_owned()
        }
        _ => literal(cell.text),
    };
    let rows =
        values.iter().map(|row| columns.iter().zip(row.cells()).map(|(at, cell)| value(at, cell)));
    match columns {
        _ if values.is_empty() => "FALSE".into(),
        [only] => format!("{} IN ({})", name(only), list(rows.flatten())),
        _ => {
            let equal = |row: Vec<String>| {
                columns
                    .iter()
                    .zip(row)
                    .map(|(at, it)| format!("{} = {it}", name(at)))
                    .collect::<Vec<_>>()
                    .join(" AND ")
            };
            format!("({})", rows.map(|row| equal(row.collect())).collect::<Vec<_>>().join(" OR "))
        }
    }
}

/// The difference between two readings of a whole table, which keeps its rows in their order.
pub fn difference(before: Vec<Image>, after: Vec<Image>, key: &[usize]) -> Vec<RowImages> {
    if key.is_empty() && before.len() == after.len() {
        let changed = before.into_iter().zip(after).filter(|(before, after)| before != after);
        return changed
            .map(|(before, after)| RowImages::new(Some(before), Some(&after.cells())))
            .collect();
    }
    let identity = |row: &Image| if key.is_empty() { row.clone() } else { row.pick(key) };
    let mut old = HashMap::<Image, Vec<Image>>::new();
    before.into_iter().for_each(|row| old.entry(identity(&row)).or_default().push(row));
    let paired = after.iter().map(|row| {
        RowImages::new(old.get_mut(&identity(row)).and_then(Vec::pop), Some(&row.cells()))
    });
    let mut rows: Vec<_> = paired.filter(|row| !row.is_unchanged()).collect();
    rows.extend(old.into_values().flatten().map(|row| RowImages::new(Some(row), None)));
    rows
}
