//! Takes the rows of several statements as they arrive, and pairs old rows with new ones.

use std::collections::HashMap;

use super::image::{Image, RowImages};
use crate::rows::{Cell, CellKind};

/// What the rows of one statement are.
pub enum Role {
    /// Nothing that is kept.
    Ignored,
    /// A list of their own.
    List,
    /// The changed table's rows as they are before the change.
    Before,
    Deleted,
    /// Its rows after the change, which have their old keys or are new.
    After,
    /// The one row that had this key.
    AfterOf(Image),
    /// Rows after the change, each with one more value, from which this makes the old row.
    WithOld(Box<dyn Fn(&str) -> Image + Send + Sync>),
}

#[derive(Default)]
pub struct Collector {
    /// Those of the statements still to come, the last one first.
    waiting: Vec<Role>,
    role: Option<Role>,
    key: Vec<usize>,
    /// By their keys, the old rows that no new one has been found for.
    pub unpaired: HashMap<Image, Image>,
    pub rows: Vec<RowImages>,
    pub lists: Vec<Vec<Image>>,
}

impl Collector {
    pub fn new(key: Vec<usize>) -> Self {
        Self { key, ..Self::default() }
    }

    /// Sets the roles of the next statements.
    pub fn expect(&mut self, roles: Vec<Role>) {
        self.waiting = roles;
        self.waiting.reverse();
    }

    pub fn add_before(&mut self, row: Image) {
        self.unpaired.insert(row.pick(&self.key), row);
    }

    pub fn start_statement(&mut self) {
        self.role = self.waiting.pop();
        if matches!(self.role, Some(Role::List)) {
            self.lists.push(Vec::new());
        }
    }

    pub fn row(&mut self, cells: &[Cell]) {
        let whole = || Image::new(cells.iter().copied());
        match &self.role {
            None | Some(Role::Ignored) => {}
            Some(Role::List) => {
                self.lists.last_mut().into_iter().for_each(|list| list.push(whole()))
            }
            Some(Role::Before) => self.add_before(whole()),
            Some(Role::Deleted) => self.rows.push(RowImages::new(Some(whole()), None)),
            Some(Role::After) => {
                let before = self.unpaired.remove(&Image::of_columns(cells, &self.key));
                self.rows.push(RowImages::new(before, Some(cells)));
            }
            Some(Role::AfterOf(key)) => {
                self.rows.push(RowImages::new(self.unpaired.remove(key), Some(cells)))
            }
            Some(Role::WithOld(read)) => {
                let Some((old, cells)) = cells.split_last() else { return };
                let before = (old.kind != CellKind::Null).then(|| read(old.text));
                self.rows.push(RowImages::new(before, Some(cells)));
            }
        }
    }
}
