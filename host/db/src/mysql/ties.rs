//! Keeps tied rows in a repeatable order on MariaDB, without meeting the faults of its tables on disk.

use leine_policy::config::Dialect;
use leine_policy::sql::{Token, lex_own};

use super::MySql;
use super::plan::Step;
use super::read::Words;
use super::shape::Shaper;
use super::value::quote;

const AS_USUAL: &str = "tmp_table_size = DEFAULT";

impl MySql {
    /// Whether a query needs [`with_varying_counts`]. A loose scan reads no row twice, and would be lost.
    pub(super) fn may_miscount(&self, text: &str, steps: Option<&[Step]>, shaper: &Shaper) -> bool {
        let is_loose = matches!(steps, Some([only]) if only.extra.contains("for group-by"));
        self.is_mariadb && shaper.has_masks() && !is_loose && with_varying_counts(text) != text
    }

    /// MariaDB orders tied rows of a table in memory by their address, which any value can shift.
    /// Returns the setting that keeps such tables on disk, and the one that ends this.
    pub(super) fn steady_order(&self, words: &Words, shaper: &Shaper) -> [&'static str; 2] {
        // On disk, it loses rows of a recursion that has one of these.
        let loses_rows = words.has(&["recursive"]) && words.has(&["except", "intersect"]);
        let mut views = shaper.reach.relations.iter().filter_map(|view| view.definition.as_deref());
        let miscounts = views.any(|view| with_varying_counts(view) != view);
        if !self.is_mariadb || !shaper.has_masks() || loses_rows || miscounts {
            [AS_USUAL; 2]
        } else if words.has(&["distinct", "distinctrow"])
            && words.has(&["group_concat", "json_arrayagg"])
        {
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
    let is_count = |run: &&[Token]| {
        run[0].is("count") && run[1].is("(") && run[2].is_any(&["distinct", "distinctrow"])
    };
    let mut additions = Vec::new();
    for run in tokens.windows(3).filter(is_count) {
        let end = &tokens[run[1].partner];
        additions.push((end.start, ", SYSDATE() * 0".to_owned()));
        // An entry without an alias is named by its text, and the statement may use that name.
        let name = &text[run[0].start..end.end()];
        let is_entry =
            tokens.get(run[1].partner + 1).is_some_and(|next| next.is_any(&[",", "from"]));
        if is_entry
            && tokens.iter().any(|it| it.is_name() && it.unquoted().eq_ignore_ascii_case(name))
        {
            additions.push((end.end(), format!(" AS {}", quote(name))));
        }
    }
    additions.sort_unstable();
    let (mut varying, mut copied) = (String::new(), 0);
    for (end, addition) in additions {
        varying += &text[std::mem::replace(&mut copied, end)..end];
        varying += &addition;
    }
    varying + &text[copied..]
}
