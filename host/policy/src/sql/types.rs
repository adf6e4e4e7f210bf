//! The names that PostgreSQL could take for types. A table is one too, and a domain runs code.

use super::functions::is_call;
use super::keywords::{expects_operand, is_reserved};
use super::lexer::Kind;
use super::syntax::Script;

/// Put before the name of a table that is not granted, it makes the server itself say that there
/// is no such type, in its own words and at its own time.
pub const ABSENT: &str = "leine__no_";

/// Built-in types win over a table of the same name.
pub(super) fn is_built_in(name: &str) -> bool {
    ["date", "time", "text", "name", "money", "point", "line", "path", "box", "interval", "json"]
        .contains(&name)
}

impl Script<'_> {
    /// Each token in the place of a type, with its name and, for an array, that of the element.
    pub(super) fn type_names(&self) -> Vec<(usize, &str)> {
        if !self.dialect.rules().names.rows_are_values {
            return Vec::new();
        }
        let (mut names, mut open) = (Vec::new(), Vec::new());
        for (at, token) in self.tokens.iter().enumerate() {
            match token.kind {
                Kind::Open => open.push(at),
                Kind::Close => drop(open.pop()),
                _ if at > 0
                    && token.is_name()
                    && !is_reserved(token)
                    && self.is_type(at, open.last()) =>
                {
                    names.extend([(at, &*token.name), (at, token.name.trim_start_matches('_'))]);
                }
                _ => {}
            }
        }
        names
    }

    /// Whether the name at `at` could be a cast of what stands before its dot, as in `(x).int4`.
    pub(super) fn is_attribute(&self, at: usize) -> bool {
        let start = at.saturating_sub(2);
        at >= 2
            && self.is(at - 1, &["."])
            && !self.is(at + 1, &[".", "("])
            && (self.is(start, &[")"]) || self.tokens[at].name.starts_with('_'))
            && !self.is(start.wrapping_sub(1), &["::", "as"])
    }

    /// `open` is the bracket around the name at `at`.
    fn is_type(&self, at: usize, open: Option<&usize>) -> bool {
        let (tokens, token) = (&self.tokens, &self.tokens[at]);
        let mut start = at;
        while start > 2 && at - start < 4 && self.is(start - 1, &["."]) {
            start -= 2;
        }
        let before = &tokens[start - 1];
        let owner = open.and_then(|open| open.checked_sub(1));
        let is_owner = |words: &[&str]| owner.is_some_and(|at| self.is(at, words));
        // As in `AS t(a some_type)`. In an expression, only a keyword follows a name.
        let follows_column = before.is_name()
            && !is_reserved(before)
            && self.is(start.wrapping_sub(2), &["(", ",", "columns"])
            && (is_owner(&["as", "xmltable", "columns"])
                || owner.is_some_and(|at| tokens[at].is_declared))
            && !token.is_declared
            && !token.is_any(&["between", "by", "ilike", "like"])
            && !before.is("with");
        let is_operand =
            !expects_operand(token) || expects_operand(before) || before.is_any(&["(", ","]);
        let after = match tokens.get(at + 1) {
            Some(modifiers) if modifiers.is("(") => modifiers.partner + 1,
            _ => at + 1,
        };
        let has_literal =
            tokens.get(after).is_some_and(|next| next.kind == Kind::Text) && is_operand;
        !self.is(at + 1, &["."])
            && (before.kind == Kind::Operator && before.is("::")
                || before.name == "setof"
                || (before.is("as") && is_owner(&["cast", "treat", "xmlserialize"]))
                || (before.is("returning") && owner.is_some())
                || (token.name.starts_with('_') && is_call(tokens, at))
                || self.is_attribute(at)
                || follows_column
                || has_literal)
    }
}
