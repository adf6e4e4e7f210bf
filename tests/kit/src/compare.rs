//! Comparing the rows of an answer with those of a direct run.

use serde_json::Value;

/// One line per row, in which `2` and `2.0` read alike and floats keep 12 digits, since the order
/// of a sum may move the last ones.
pub fn row_lines(rows: &Value) -> Vec<String> {
    let cell = |cell: &Value| match cell.as_f64() {
        Some(number) if number.fract() != 0.0 => format!("{number:.11e}"),
        Some(number) => number.to_string(),
        None => cell.to_string(),
    };
    let line = |row: &Value| row.as_array().unwrap().iter().map(cell).collect::<Vec<_>>().join(",");
    rows.as_array().unwrap().iter().map(line).collect()
}

/// Whether both hold the same rows equally often, in any order.
pub fn same_rows(left: &Value, right: &Value) -> bool {
    let [left, right] = [left, right].map(|rows| {
        let mut lines = row_lines(rows);
        lines.sort();
        lines
    });
    left == right
}

/// Blanks, on both sides, the columns in which `answer` holds `[masked]`, and gives their places.
pub fn blank_masked(answer: &mut Value, direct: &mut Value) -> Vec<usize> {
    let rows = answer.as_array().unwrap();
    let width = rows.first().map_or(0, |row| row.as_array().unwrap().len());
    let masked: Vec<_> =
        (0..width).filter(|at| rows.iter().any(|row| row[at] == "[masked]")).collect();
    for row in [answer, direct].into_iter().flat_map(|rows| rows.as_array_mut().unwrap()) {
        for at in &masked {
            row.get_mut(at).map(Value::take);
        }
    }
    masked
}
