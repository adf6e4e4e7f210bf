//! Whether a table's constraints would weigh new values against protected ones.

use super::catalog::{ForeignKey, Relation};
use super::protection::{ColumnPattern, mentions};
use super::reach::Reach;

/// The keys and the condition of each index that can make a write fail: it is unique, or computes a key.
fn index_rules(table: &Relation) -> impl Iterator<Item = Vec<String>> {
    let is_column = |key: &String| table.columns.iter().any(|column| column.name == *key);
    let strict =
        table.indexes.iter().filter(move |it| it.unique || !it.columns.iter().all(is_column));
    strict.map(|index| index.columns.iter().chain(&index.predicate).cloned().collect())
}

impl Reach<'_> {
    /// If so, whether a write to the columns `given` succeeds says something about protected values.
    pub fn weighs_protected(&self, table: &Relation, given: &[&String], is_update: bool) -> bool {
        let parts = self.catalog.reach([table], |table| table.children.iter());
        parts.iter().any(|part| self.part_weighs_protected(part, given, is_update))
            || (is_update && parts.iter().any(|part| self.has_own_rule(part, table)))
    }

    /// A row that moves into a partition meets its rules with all its values.
    fn has_own_rule(&self, part: &Relation, root: &Relation) -> bool {
        let is_protected = |text: &String| self.involves_protected(part, text);
        let inherited: Vec<_> = index_rules(root).collect();
        part.checks.iter().any(|check| is_protected(check) && !root.checks.contains(check))
            || index_rules(part)
                .any(|rule| rule.iter().any(is_protected) && !inherited.contains(&rule))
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
        let generated = table.columns.iter().filter_map(|column| column.generated.as_ref());
        let mut expressions = table.checks.iter().chain(generated);
        let is_telling = |key: &ForeignKey| {
            mixes(&key.columns)
                || (self.refers_to_protected(key)
                    && written.iter().any(|it| key.columns.contains(it)))
        };
        given.iter().any(|column| self.involves_protected(table, column))
            || table.foreign_keys.iter().any(is_telling)
            || index_rules(table).any(|rule| mixes(&rule))
            || (is_update && expressions.any(|text| mixes(std::slice::from_ref(text))))
    }

    fn refers_to_protected(&self, key: &ForeignKey) -> bool {
        let schema = self.catalog.get(&key.table).map_or(&key.table.schema, |it| &it.schema);
        ColumnPattern::all(self.connection()).any(|pattern| {
            pattern.names_table(schema, &key.table.name)
                && key.references.iter().any(|column| pattern.names_column(column))
        })
    }
}
