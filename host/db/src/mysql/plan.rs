//! The rows of `EXPLAIN`, and which indexes they would read in a telling order.

use super::shape::{Shaper, Use};
use super::value::Row;

pub struct Step {
    pub select: String,
    /// Such as `PRIMARY` or `DEPENDENT SUBQUERY`.
    pub role: String,
    pub alias: String,
    /// Such as `ALL`, `index`, `range` or `ref`.
    pub access: String,
    pub keys: String,
    /// What each part of the key is compared with.
    references: String,
    pub rows: f64,
    /// The share of `rows` that is expected to pass the filter.
    pub kept: f64,
    pub extra: String,
}

impl Step {
    pub fn parse(mut row: Row) -> Option<Self> {
        // MySQL lists the partitions after the table.
        if row.len() == 12 {
            row.remove(3);
        }
        let [select, role, alias, access, _, keys, _, references, rows, kept, extra] = &row[..]
        else {
            return None;
        };
        Some(Self {
            select: select.text(),
            role: role.text(),
            alias: alias.text(),
            access: access.text(),
            keys: keys.text(),
            references: references.text(),
            // MariaDB may add a filter's share in brackets.
            rows: rows.text().split(' ').next().and_then(|rows| rows.parse().ok()).unwrap_or(1.0),
            kept: kept.number::<f64>().map_or(1.0, |percent| percent / 100.0),
            extra: extra.text(),
        })
    }

    /// The tables that it may be about: several queries can have the same alias.
    pub fn uses<'s, 'a>(&'s self, shaper: &'s Shaper<'a>) -> impl Iterator<Item = &'s Use<'a>> {
        // A plan's character set ends at U+FFFF.
        let shown = |alias: &str| alias.to_lowercase().replace(|c: char| c > '\u{ffff}', "?");
        let alias = shown(&self.alias);
        shaper.uses.iter().filter(move |used| shown(&used.alias) == alias)
    }

    pub fn filters(&self) -> bool {
        self.extra.contains("Using where") || self.extra.contains("Using index condition")
    }

    /// An index that it would read in the order of a protected column.
    pub fn telling_index<'s, 'a>(
        &'s self,
        shaper: &'s Shaper<'a>,
    ) -> Option<(&'s Use<'a>, &'s str)> {
        let is_sorted = ["Rowid-ordered scan", "Using MRR"].iter().any(|m| self.extra.contains(m));
        let fixed = match &*self.access {
            "const" | "system" | "eq_ref" => return None,
            "range" if is_sorted => return None,
            // A column without an alias is named by its expression, which may hold commas too.
            "ref" if shaper.has_commas || self.references.contains(['(', '\'', '"']) => 1,
            "ref" => self.references.split(',').count(),
            _ => 0,
        };
        let known = self.uses(shaper).find_map(|used| {
            let is_protected = |key: &String| shaper.reach.involves_protected(used.table, key);
            let may_use_any = self.extra.contains("Range checked for each record");
            let mut read = shaper
                .usable(used)
                .filter(|index| may_use_any || self.index_names().any(|name| name == index.name));
            let index = read.find(|index| index.columns.iter().skip(fixed).any(is_protected))?;
            Some((used, &*index.name))
        });
        known.or_else(|| self.unseen_index(shaper))
    }

    /// The catalog leaves out an index on a column that the login may not select.
    fn unseen_index<'s, 'a>(&'s self, shaper: &'s Shaper<'a>) -> Option<(&'s Use<'a>, &'s str)> {
        let used = self.uses(shaper).next().filter(|_| shaper.has_masks())?;
        let is_listed = |name: &&str| {
            let mut indexes = self.uses(shaper).flat_map(|used| &used.table.indexes);
            name.contains([',', '|', ':'])
                || indexes.any(|index| index.name == *name || index.name == self.keys)
        };
        let is_temporary = |name: &&str| {
            name.starts_with(['<', '$']) || ["distinct_key", "key0", "key1", "key2"].contains(name)
        };
        self.index_names()
            .find(|name| !is_listed(name) && !is_temporary(name))
            .map(|name| (used, name))
    }

    /// A merge lists several indexes, and MariaDB adds those of filters and hash joins.
    fn index_names(&self) -> impl Iterator<Item = &str> {
        let keys = self.keys.trim_start_matches("#hash#");
        let parts = keys.split([',', '|', ':']).map(|name| name.trim_start_matches("#hash#"));
        parts.chain([keys]).filter(|name| !name.is_empty())
    }

    pub fn render(&self, shaper: &Shaper) -> String {
        let reach = shaper.reach;
        let mut line = format!("{} {}:", self.role, self.select).replace(" :", ":");
        let is_named = self.alias.starts_with('<')
            || reach.named.iter().all(|relation| !relation.is_view())
            || (self.uses(shaper).count() > 0
                && reach.relations.iter().all(|r| reach.is_readable(r)));
        if !self.alias.is_empty() {
            let table = if is_named { &self.alias } else { "a part of a view" };
            line += &format!(" {table}, access {}", self.access);
            if is_named && !self.keys.is_empty() {
                line += &format!(" by {}", self.keys);
            }
            // An estimate depends on the lengths of all values, the masked ones too.
            if reach.shows_sizes() {
                line += &format!(", rows={}", self.rows);
            }
        }
        // Brackets hold the names of tables and indexes.
        let notes = self.extra.split("; ").map(|note| match note.split_once('(') {
            Some((note, _)) if reach.named.iter().any(|relation| relation.is_view()) => note.trim(),
            _ => note,
        });
        match notes.collect::<Vec<_>>().join("; ") {
            notes if notes.is_empty() => line,
            notes => format!("{line} ({notes})"),
        }
    }
}
