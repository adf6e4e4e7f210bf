//! Keeps tied rows in a repeatable order on MariaDB, without meeting the faults of its tables on disk.

use leine_policy::config::Dialect;
use leine_policy::sql::{Token, lex_own};

use super::MySql;
use super::read::Words;
use super::shape::Shaper;

const AS_USUAL: &str = "tmp_table_size = DEFAULT";

impl MySql {
    /// MariaDB orders tied rows of a table in memory by their address, which any value can shift.
    /// Returns the setting that keeps such tables on disk, and the one that ends this.
    pub(super) fn steady_order(&self, words: &Words, shaper: &Shaper) -> [&'static str; 2] {
        // On disk, it loses rows of a recursion that has one of these.
        let loses_rows = words.has(&["recursive"]) && words.has(&["except", "intersect"]);
        let mut views = shaper.reach.relations.iter().filter_map(|view| view.definition.as_deref());
        let miscounts = views.any(|view| with_varying_counts(view) != view);
        if !self.is_mariadb || !shaper.has_masks() || loses_rows || miscounts {
            [AS_USUAL; 2]
        } else if words.has(&["distinct"]) && words.has(&["group_concat", "json_arrayagg"]) {
            // These find repeated values only as far as `tmp_table_size` lets them.
            ["big_tables = 1", "big_tables = DEFAULT"]
        } else {
            ["tmp_table_size = 0", AS_USUAL]
        }
    }
}

/// On disk, `count(DISTINCT …)` counts every row if its value is a constant, as a column of a row
/// that is found by its key is. So it gets a second value, which the planner takes for none.
pub fn with_varying_counts(text: &str) -> String {
    let tokens = lex_own(text, Dialect::MySql).unwrap_or_default();
    let is_count = |run: &&[Token]| run[0].is("count") && run[1].is("(") && run[2].is("distinct");
    let mut ends: Vec<_> =
        tokens.windows(3).filter(is_count).map(|run| tokens[run[1].partner].start).collect();
    ends.sort_unstable();
    let (mut varying, mut copied) = (String::new(), 0);
    for end in ends {
        varying += &text[std::mem::replace(&mut copied, end)..end];
        varying += ", SYSDATE() * 0";
    }
    varying + &text[copied..]
}
