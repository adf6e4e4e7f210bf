//! Whether a table's constraints would weigh new values against protected ones.

use super::catalog::{ForeignKey, Relation};
use super::protection::{ColumnPattern, mentions};
use super::reach::Reach;

impl Reach<'_> {
    /// If so, whether a write to the columns `given` succeeds says something about protected values.
    pub fn weighs_protected(&self, table: &Relation, given: &[&String], is_update: bool) -> bool {
        let parts = self.catalog.reach([table], |table| table.children.iter());
        parts.iter().any(|part| self.part_weighs_protected(part, given, is_update))
    }

    fn part_weighs_protected(&self, table: &Relation, given: &[&String], is_update: bool) -> bool {
        let names_any = |text: &str, columns: &[&String]| {
            columns.iter().any(|column| mentions(text, column, self.catalog.dialect))
        };
        let mut written = given.to_vec();
        while let Some(generated) = table.columns.iter().find(|column| {
            column.generated.as_ref().is_some_and(|text| names_any(text, &written))
                && !written.contains(&&column.name)
        }) {
            written.push(&generated.name);
        }
        let mixes = |texts: &[String]| {
            texts.iter().any(|text| self.involves_protected(table, text))
                && texts.iter().any(|text| names_any(text, &written))
        };
        let unique = table.indexes.iter().filter(|index| index.unique);
        let mut rules = unique
            .map(|index| index.columns.iter().chain(&index.predicate).cloned().collect::<Vec<_>>());
        let generated = table.columns.iter().filter_map(|column| column.generated.as_ref());
        let mut expressions = table.checks.iter().chain(generated);
        let is_telling = |key: &ForeignKey| {
            mixes(&key.columns)
                || (self.refers_to_protected(key)
                    && written.iter().any(|it| key.columns.contains(it)))
        };
        given.iter().any(|column| self.involves_protected(table, column))
            || table.foreign_keys.iter().any(is_telling)
            || (is_update
                && (rules.any(|rule| mixes(&rule))
                    || expressions.any(|text| mixes(std::slice::from_ref(text)))))
    }

    fn refers_to_protected(&self, key: &ForeignKey) -> bool {
        let schema = self.catalog.get(&key.table).map_or(&key.table.schema, |it| &it.schema);
        ColumnPattern::all(self.connection()).any(|pattern| {
            pattern.names_table(schema, &key.table.name)
                && key.references.iter().any(|column| pattern.names_column(column))
        })
    }
}
