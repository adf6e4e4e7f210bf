//! A whole row as one text, such as `(1,"a b",)`. A result has too few columns for two wide rows.

use leine_policy::sql::{Family, Relation};

use crate::change::image::Image;
use crate::rows::{Cell, CellKind};

/// Reads a row of `table`.
pub fn reader(table: &Relation) -> Box<dyn Fn(&str) -> Image + Send + Sync> {
    let kinds = table.columns.iter().map(|column| match column.value_type.family {
        Family::Integer => CellKind::Integer,
        Family::Float => CellKind::Float,
        Family::Binary => CellKind::Binary,
        _ if column.value_type.name == "boolean" => CellKind::Boolean,
        _ => CellKind::Text,
    });
    let kinds: Vec<_> = kinds.collect();
    Box::new(move |record| {
        let fields = fields(record);
        Image::new(
            fields.iter().zip(&kinds).map(|(field, kind)| {
                field.as_ref().map_or(Cell::NULL, |text| Cell::new(*kind, text))
            }),
        )
    })
}

/// NULL is a field without any text or quotes.
fn fields(record: &str) -> Vec<Option<String>> {
    let inner =
        record.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or_default();
    let (mut fields, mut field, mut is_quoted) = (Vec::new(), None::<String>, false);
    let mut characters = inner.chars().peekable();
    while let Some(character) = characters.next() {
        if character == ',' && !is_quoted {
            fields.push(field.take());
            continue;
        }
        let text = field.get_or_insert_default();
        match character {
            '\\' => text.extend(characters.next()),
            '"' if is_quoted && characters.next_if_eq(&'"').is_some() => text.push('"'),
            '"' => is_quoted = !is_quoted,
            other => text.push(other),
        }
    }
    fields.push(field);
    fields
}
