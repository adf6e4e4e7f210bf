//! The tables that an inquiry may speak of.

use crate::rights::{Access, Standing};
use crate::sql::catalog::{Catalog, Column, Name, Relation};
use crate::sql::protection::ColumnPattern;

pub struct Granted<'a> {
    /// Every relation, without columns.
    pub listing: &'a Catalog,
    pub access: &'a Access<'a>,
}

impl<'a> Granted<'a> {
    pub fn tables(&self) -> impl Iterator<Item = &'a Relation> {
        self.listing
            .all()
            .filter(|table| self.listing.standing(self.access, table) == Standing::Readable)
    }

    pub fn get(&self, name: &Name) -> Option<&'a Relation> {
        self.listing
            .get(name)
            .filter(|table| self.listing.standing(self.access, table) == Standing::Readable)
    }

    /// Refuses a hidden table as it does a missing one.
    pub fn require(&self, name: &Name) -> crate::Result<&'a Relation> {
        let table = self.listing.get(name);
        let standing = table.map_or(Standing::Hidden, |it| self.listing.standing(self.access, it));
        self.access.require_readable(&name.name, standing)?;
        table.ok_or_else(|| crate::Error::failed("the table is gone"))
    }

    /// Whether a column of a granted table may be protected. Its default and its statistics then stay hidden.
    pub fn protects(&self, name: &Name, column: &str) -> bool {
        let (connection, baseline) = (self.access.connection(), &self.listing.baseline);
        let Some(table) = self.get(name).filter(|_| connection.protects_columns()) else {
            return false;
        };
        let is_protected = |table: &&Relation| {
            let is_new = baseline.is_late(table, column)
                || baseline
                    .protection(table, &Column { name: column.into(), ..Column::default() })
                    .is_some();
            ColumnPattern::is_named(connection, &table.schema, &table.name, column)
                || (is_new && !ColumnPattern::is_clear(connection, table, column))
        };
        // A view may show such a column under any name.
        table.is_view() || self.listing.with_ancestors(table).iter().any(is_protected)
    }
}
