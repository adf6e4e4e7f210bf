//! Rows as the database holds them: each value exactly, with its type, in one allocation.

use leine_policy::sql::Relation;

use crate::rows::{Cell, CellKind};

const KINDS: [CellKind; 6] = [
    CellKind::Null,
    CellKind::Boolean,
    CellKind::Integer,
    CellKind::Float,
    CellKind::Text,
    CellKind::Binary,
];
/// In place of a kind: the value is the one in the row's other image.
const SAME: u8 = u8::MAX;
/// In place of a length: eight bytes with the length follow.
const LONG: u8 = u8::MAX;

#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Image(Box<[u8]>);

impl Image {
    pub fn new<'c>(cells: impl IntoIterator<Item = Cell<'c>>) -> Self {
        Self::pack(cells.into_iter().map(Some))
    }

    fn pack<'c>(cells: impl Iterator<Item = Option<Cell<'c>>>) -> Self {
        let mut bytes = Vec::new();
        for cell in cells {
            let Some(Cell { kind, text, .. }) = cell else {
                bytes.push(SAME);
                continue;
            };
            bytes.push(kind as u8);
            match u8::try_from(text.len()) {
                Ok(short) if short != LONG => bytes.push(short),
                _ => {
                    bytes.push(LONG);
                    bytes.extend(text.len().to_le_bytes());
                }
            }
            bytes.extend(text.as_bytes());
        }
        Self(bytes.as_slice().into())
    }

    fn unpack(&self) -> impl Iterator<Item = Option<Cell<'_>>> {
        let mut rest = &*self.0;
        std::iter::from_fn(move || {
            let Some(kind) = KINDS.get(usize::from(*rest.split_off_first()?)) else {
                return Some(None);
            };
            let length = match *rest.split_off_first()? {
                LONG => {
                    usize::from_le_bytes(rest.split_off(..size_of::<usize>())?.try_into().ok()?)
                }
                short => short.into(),
            };
            Some(Some(Cell::new(*kind, str::from_utf8(rest.split_off(..length)?).ok()?)))
        })
    }

    pub fn cells(&self) -> Vec<Cell<'_>> {
        self.unpack().flatten().collect()
    }

    pub fn pick(&self, columns: &[usize]) -> Self {
        Self::of_columns(&self.cells(), columns)
    }

    pub fn of_columns(cells: &[Cell], columns: &[usize]) -> Self {
        Self::new(columns.iter().map(|at| cells[*at]))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn has_null(&self) -> bool {
        self.unpack().flatten().any(|cell| cell.kind == CellKind::Null)
    }
}

/// A row before and after. An insert has no `before`, a delete no `after`.
pub struct RowImages {
    pub before: Option<Image>,
    /// Only the values that differ from `before`.
    after: Option<Image>,
    /// For each side, the columns whose values the commit will get anew from a clock, chance or a sequence.
    pub fresh: [Vec<usize>; 2],
    /// New values that hold the present time among steady parts, each as it is shown.
    pub partly_fresh: Vec<(usize, String)>,
}

impl RowImages {
    pub fn new(before: Option<Image>, after: Option<&[Cell]>) -> Self {
        let old = before.as_ref().map(Image::cells).unwrap_or_default();
        let after = after.map(|cells| {
            Image::pack(
                cells
                    .iter()
                    .enumerate()
                    .map(|(at, cell)| Some(*cell).filter(|it| old.get(at) != Some(it))),
            )
        });
        Self { before, after, fresh: Default::default(), partly_fresh: Vec::new() }
    }

    pub fn has_after(&self) -> bool {
        self.after.is_some()
    }

    pub fn sides(&self) -> [Option<Vec<Cell<'_>>>; 2] {
        let before = self.before.as_ref().map(Image::cells);
        let old = |at: usize| before.as_ref().map_or(Cell::NULL, |cells| cells[at]);
        let after = self.after.as_ref();
        let after = after.map(|it| {
            it.unpack().enumerate().map(|(at, cell)| cell.unwrap_or_else(|| old(at))).collect()
        });
        [before, after]
    }

    pub fn is_unchanged(&self) -> bool {
        self.before.is_some()
            && self.after.as_ref().is_some_and(|after| after.unpack().all(|it| it.is_none()))
    }
}

/// The positions of `names` in a table, if it has them all.
pub fn positions(table: &Relation, names: &[String]) -> Option<Vec<usize>> {
    let exact = |name: &String| table.columns.iter().position(|it| it.name == *name);
    let loose = |name: &String| {
        table.columns.iter().position(|it| it.name.to_lowercase() == name.to_lowercase())
    };
    names.iter().map(|name| exact(name).or_else(|| loose(name))).collect()
}

/// The columns that tell a table's rows apart. Empty if it has none.
pub fn key_of(table: &Relation) -> Vec<usize> {
    let unique = table.indexes.iter().filter(|index| index.unique && index.predicate.is_none());
    let is_required = |key: &Vec<usize>| key.iter().all(|at| table.columns[*at].not_null);
    let mut others =
        unique.filter_map(|index| positions(table, &index.columns)).filter(is_required);
    let primary = positions(table, &table.primary_key).filter(|key| !key.is_empty());
    primary.or_else(|| others.next()).unwrap_or_default()
}
