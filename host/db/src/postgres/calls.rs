//! Asks the server which functions and operators a statement will call.
//!
//! A plan would come too late, since planning already runs functions, and it leaves expressions
//! out. The tree that the parser makes has them all, by their ids. The server also logs that tree,
//! so it is asked for only where a refused function is a candidate.

use std::collections::BTreeSet;

use leine_policy::sql::{Called, Reach};
use leine_policy::{Result, Rule};

use super::Postgres;

/// `$1` is whether to send parse trees.
const SWITCH: &str = "SELECT set_config('debug_print_parse', $1, true), \
    set_config('debug_pretty_print', 'off', true), \
    set_config('client_min_messages', CASE $1 WHEN 'on' THEN 'log' ELSE 'notice' END, true)";

const FUNCTION_FIELDS: &[&str] = &[":funcid", ":aggfnoid", ":winfnoid", ":tsmhandler"];
const OPERATOR_FIELDS: &[&str] = &[":opno", ":opnos", ":eqop", ":sortop", ":cycle_mark_neop"];

impl Postgres {
    /// In the open transaction, and before anything plans the statement.
    pub(super) async fn check_calls(
        &mut self,
        statements: &[&str],
        reach: &Reach<'_>,
    ) -> Result<()> {
        if reach.suspects.is_empty() {
            return Ok(());
        }
        // Bound beforehand, the second switch has no tree of its own.
        self.wire.bind("quiet", SWITCH, &["off"], false);
        self.wire.run(SWITCH, &["on"]);
        statements.iter().for_each(|sql| self.wire.parse(sql));
        self.wire.finish("quiet");
        self.wire.notices = Some(Vec::new());
        let parsed = self.wire.exchange(None, false).await;
        let notices = self.wire.notices.take().unwrap_or_default();
        parsed.map_err(self.explain_failure(Some(reach)))?;
        let fields = notices.iter().flat_map(|notice| notice[..].split(|byte| *byte == 0));
        let trees: Vec<_> = fields.filter(|field| field.starts_with(b"D{QUERY")).collect();
        if trees.is_empty() {
            return Err(Rule::Function.refuse(
                "the statement may call a user-defined function, and the server does not say if it will",
                "have a person add the functions behind your overloads, operators and casts to `functions`",
            ));
        }
        let tree = String::from_utf8_lossy(&trees.join(&b' ')).into_owned();
        reach.check_calls(&Called {
            functions: ids(&tree, |field| FUNCTION_FIELDS.contains(&field)),
            operators: ids(&tree, |field| OPERATOR_FIELDS.contains(&field)),
            types: ids(&tree, |field| field.ends_with("type") || field.ends_with("typeid")),
            checks_domain: tree.contains("{COERCETODOMAIN"),
            compares_unnamed: ["{MINMAX", "{ARRAY", "{ROW"].iter().any(|node| tree.contains(node)),
        })
    }
}

/// The numbers that follow the wanted fields, alone or in a list such as `(o 96 97)`.
fn ids(tree: &str, wants: fn(&str) -> bool) -> BTreeSet<u32> {
    let (mut ids, mut is_wanted) = (BTreeSet::new(), false);
    for word in tree.split([' ', '\n', '(', ')', '{', '}']) {
        if word.starts_with(':') {
            is_wanted = wants(word);
        } else if is_wanted {
            ids.extend(word.parse::<u32>());
        }
    }
    ids
}
