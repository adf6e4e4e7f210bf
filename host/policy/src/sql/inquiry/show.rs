//! `SHOW`, `DESCRIBE` and `PRAGMA`, taken apart. A backend runs its own text for them, never the agent's.

use crate::sql::catalog::{Catalog, Name};
use crate::sql::lexer::Kind;
use crate::sql::syntax::{Script, Statement};

/// Words that a name follows.
const BEFORE_NAMES: &[&str] = &["from", "in", "table", "view", "(", "="];

#[derive(Debug, Default)]
pub struct Show {
    /// Its keywords after `SHOW` or `PRAGMA` in lower case, such as `full columns`.
    pub words: String,
    /// What it names, with the dots left out.
    pub names: Vec<String>,
    /// The literal after `LIKE`, as written.
    pub like: Option<String>,
    default_schema: String,
    /// Whether its first name has a schema.
    is_qualified: bool,
}

impl Show {
    /// For `t`, `db.t` and `t FROM db`.
    pub fn table(&self) -> Option<Name> {
        let (schema, name) = match &self.names[..] {
            [name] => (&self.default_schema, name),
            [schema, name] if self.is_qualified => (schema, name),
            [name, schema] => (schema, name),
            _ => return None,
        };
        Some(Name { schema: schema.clone(), name: name.clone() })
    }

    pub fn schema(&self) -> &str {
        self.names.first().unwrap_or(&self.default_schema)
    }
}

impl Script<'_> {
    pub(super) fn show(&self, catalog: &Catalog) -> Option<Show> {
        let [Statement::Show { head, like, .. }] = &self.statements[..] else { return None };
        let describes = self.is(head.start, &["describe", "desc"]);
        let mut show = Show {
            words: if describes { "columns".into() } else { String::new() },
            like: like.map(|at| self.tokens[at].text.to_owned()),
            default_schema: catalog.default_schema.clone(),
            ..Show::default()
        };
        for at in head.start + 1..head.end {
            let (token, follows_dot) = (&self.tokens[at], self.is(at - 1, &["."]));
            let is_announced =
                self.is(at - 1, BEFORE_NAMES) && !(token.is("status") && show.words == "table");
            let is_name = token.is_name() || matches!(token.kind, Kind::Text | Kind::Number);
            if describes && is_name && !show.names.is_empty() && !follows_dot {
                show.like = Some(crate::sql::literal(&token.unquoted(), self.dialect));
            } else if is_name
                && (describes || is_announced || (follows_dot && !show.names.is_empty()))
            {
                show.is_qualified |= follows_dot;
                show.names.push(token.unquoted().into_owned());
            } else if !token.is_any(&["from", "in", "(", ")", "=", "."]) {
                show.words += if follows_dot {
                    "."
                } else if show.words.is_empty() {
                    ""
                } else {
                    " "
                };
                show.words += &token.unquoted().to_lowercase();
            }
        }
        Some(show)
    }
}
