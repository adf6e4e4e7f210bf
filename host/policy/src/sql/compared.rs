//! Finds the literals that a statement compares with protected columns, for the audit log.
//!
//! The statement is on record before it is judged, and may be no valid SQL. So this goes by tokens,
//! and takes every literal in the same predicate as a protected name.

use std::collections::BTreeSet;
use std::ops::Range;

use super::keywords::is_reserved;
use super::lexer::{Kind, Token, could_be, lex, outermost};
use super::syntax::Span;
use crate::config::Dialect;
use crate::stand_in::find_tokens;

/// Aliases of aliases are followed this far. Beyond that, every name counts as protected.
const MOST_ROUNDS: usize = 8;

const CLAUSES: &[&str] = &[
    "select",
    "from",
    "where",
    "on",
    "having",
    "set",
    "by",
    "limit",
    "offset",
    "join",
    "union",
    "intersect",
    "except",
    "returning",
    "values",
    "with",
    ";",
];
const CONNECTIVES: &[&str] = &["and", "or", "xor"];

/// The bytes and the content of each such literal, or none if `sql` cannot be cut into tokens.
///
/// Without `is_protected` it is unknown which columns are, and every comparison counts.
pub fn compared_literals(
    sql: &str,
    dialect: Dialect,
    is_protected: Option<&dyn Fn(&str) -> bool>,
) -> Option<Vec<(Range<usize>, String)>> {
    let tokens = lex(sql, dialect).ok()?;
    let mut search = Search {
        tokens: &tokens,
        is_protected,
        aliases: BTreeSet::new(),
        quotes_strings: dialect.rules().text.strings_as_names,
        compares_lists: tokens
            .iter()
            .any(|token| token.is_any(&["intersect", "except", "natural"])),
        lists_count: false,
        found: BTreeSet::new(),
    };
    for round in 0..=MOST_ROUNDS {
        let known = (search.aliases.len(), search.lists_count);
        if round == MOST_ROUNDS {
            search.is_protected = None;
        }
        search.walk(0..tokens.len(), false);
        if known == (search.aliases.len(), search.lists_count) {
            break;
        }
    }
    let literals = search.found.iter().map(|at| &tokens[*at]);
    let literals = literals.filter(|token| find_tokens(token.text) != [&*token.unquoted()]);
    Some(literals.map(|token| (token.start..token.end(), token.unquoted().into_owned())).collect())
}

/// The names that seem to be tables in a text which is no statement that Leine reads.
pub fn tables_by_tokens(sql: &str, dialect: Dialect) -> Vec<String> {
    let tokens = lex(sql, dialect).unwrap_or_default();
    let (mut tables, mut in_from, mut awaits_table) = (Vec::new(), false, false);
    for (at, token) in tokens.iter().enumerate() {
        let starts_list = token.is_any(&["from", "join", "update", "into", "table"]);
        let goes_on = tokens.get(at + 1).is_some_and(|next| next.kind == Kind::Dot);
        if starts_list || (in_from && token.is(",")) {
            (in_from, awaits_table) = (true, true);
        } else if token.is_any(CLAUSES) {
            (in_from, awaits_table) = (false, false);
        } else if awaits_table && token.is_name() && !goes_on {
            tables.push(token.unquoted().into_owned());
            awaits_table = false;
        }
    }
    tables
}

struct Search<'t> {
    tokens: &'t [Token<'t>],
    is_protected: Option<&'t dyn Fn(&str) -> bool>,
    /// Names that stand in one expression with a protected one, such as its alias.
    aliases: BTreeSet<String>,
    /// Whether a name in double quotes that matches nothing is a string.
    quotes_strings: bool,
    /// Whether the statement compares whole select lists.
    compares_lists: bool,
    /// Whether a protected column may meet the literals of any select list or `VALUES`.
    lists_count: bool,
    found: BTreeSet<usize>,
}

impl Search<'_> {
    fn is(&self, at: usize, words: &[&str]) -> bool {
        self.tokens.get(at).is_some_and(|token| token.is_any(words))
    }

    fn inside(&self, open: usize) -> Span {
        open + 1..self.tokens[open].partner
    }

    fn is_column(&self, at: usize) -> bool {
        let token = &self.tokens[at];
        token.is_name() && !is_reserved(token) && !self.is(at + 1, &["(", "."])
    }

    /// Whether the brackets at `open` hold predicates or a query, rather than values.
    fn stands_alone(&self, open: usize) -> bool {
        let has = |words| outermost(self.tokens, self.inside(open)).any(|at| self.is(at, words));
        has(&["select", "where"]) || (has(CONNECTIVES) && !has(&[",", "case"]))
    }

    /// Whether a protected value takes part in the expression.
    fn involves(&self, span: Span) -> bool {
        outermost(self.tokens, span).any(|at| {
            let token = &self.tokens[at];
            // `x IN t` compares with a column that it does not name.
            if self.is(at, &["in"]) && !self.is(at + 1, &["("]) && self.quotes_strings {
                return true;
            }
            if token.kind != Kind::Open {
                let is_tested = self.is(at + 1, &["is"])
                    && (self.is(at + 2, &["null"]) || self.is(at + 3, &["null"]));
                let is_alias = self.aliases.contains(&*token.name)
                    || (!token.name.is_ascii()
                        && self.aliases.iter().any(|it| could_be(it, &token.name)));
                return self.is_column(at)
                    && !is_tested
                    && (is_alias || self.is_protected.is_none_or(|is| is(&token.name)));
            }
            let inner = self.inside(at);
            if self.is(inner.start, &["select", "with"]) {
                let mut lists =
                    outermost(self.tokens, inner.clone()).filter(|at| self.is(*at, &["select"]));
                let is_tested = at > 0 && self.is(at - 1, &["exists"]);
                return !is_tested
                    && lists.any(|select| {
                        let end = outermost(self.tokens, select + 1..inner.end)
                            .find(|at| self.is(*at, CLAUSES));
                        let list = select..end.unwrap_or(inner.end);
                        let is_compared = at > 0 && self.is(at - 1, &["in", "=", "any"]);
                        (is_compared && self.is(list.end - 1, &["*"])) || self.involves(list)
                    });
            }
            let is_counted = at > 0 && self.is(at - 1, &["count"]) && inner.len() <= 4;
            !is_counted && !self.stands_alone(at) && self.involves(inner)
        })
    }

    /// `is_compared` says that the values which `span` gives meet a protected one.
    fn walk(&mut self, span: Span, is_compared: bool) {
        let (mut start, mut clause) = (span.start, "");
        let (mut awaits_and, mut open_cases) = (false, 0_usize);
        let ends: Vec<_> = outermost(self.tokens, span.clone()).chain([span.end]).collect();
        for at in ends {
            // `BETWEEN a AND b` and `CASE` each compare across their keywords.
            let joins = open_cases > 0 || (awaits_and && self.is(at, &["and"]));
            awaits_and = self.is(at, &["between"]) || (awaits_and && !self.is(at, &["and"]));
            open_cases += usize::from(self.is(at, &["case"]));
            open_cases = open_cases.saturating_sub(usize::from(self.is(at, &["end"])));
            let is_operand = self.is(at, &["from"]) && at > 0 && self.is(at - 1, &["distinct"]);
            let starts_clause = at < span.end && self.is(at, CLAUSES) && !is_operand;
            let separates = self.is(at, &[","]) || (self.is(at, CONNECTIVES) && !joins);
            if !(starts_clause || separates || at == span.end) {
                continue;
            }
            let is_list = ["select", "values"].contains(&clause);
            let is_given = is_list || ["", "from", "join", "with"].contains(&clause);
            self.part(
                start..at,
                clause,
                (is_compared && is_given) || (is_list && self.lists_count),
            );
            start = at + 1;
            if starts_clause {
                clause = &self.tokens[at].name;
            }
        }
    }

    /// One predicate, or one entry of a list.
    fn part(&mut self, span: Span, clause: &str, is_compared: bool) {
        let is_involved = self.involves(span.clone());
        let is_known = self.is_protected.is_some();
        // A list of column names renames by position, which tokens cannot follow.
        let lists_columns = ["with", "from", "join"].contains(&clause)
            && outermost(self.tokens, span.clone()).any(|at| {
                self.is(at, &["("]) && !self.stands_alone(at) && self.involves(self.inside(at))
            });
        let meets_query = outermost(self.tokens, span.clone()).any(|at| {
            self.is(at, &["in", "=", "any"]) && self.is(at + 2, &["select", "with"])
                || (self.is(at, &["in"]) && !self.is(at + 1, &["("]))
        });
        self.lists_count |= is_involved
            && (lists_columns || meets_query || (self.compares_lists && clause == "select"));
        if ["with", "from", "join"].contains(&clause) && is_known {
            self.note_renamed_star(span.clone());
        }
        for at in outermost(self.tokens, span).collect::<Vec<_>>() {
            let token = &self.tokens[at];
            match token.kind {
                Kind::Text | Kind::Number if is_involved || is_compared => {
                    self.found.insert(at);
                    // It may be an alias as well.
                    if is_involved && is_known && clause == "select" {
                        self.aliases.insert(token.unquoted().to_lowercase());
                    }
                }
                Kind::Open if self.stands_alone(at) && !self.is(at + 1, &["select", "with"]) => {
                    self.walk(self.inside(at), false);
                }
                Kind::Open => self.walk(self.inside(at), is_involved || is_compared),
                _ if is_involved && is_known && self.is_column(at) && !self.is_keyword(at) => {
                    self.aliases.insert(token.name.to_string());
                }
                _ => {}
            }
            let is_protected = || self.is_protected.is_some_and(|is| is(&token.name));
            let may_be_string = self.quotes_strings
                && token.text.starts_with('"')
                && !(token.is_label || self.is(at + 1, &[".", "("]) || is_protected());
            if may_be_string && (is_compared || (is_involved && clause != "select")) {
                self.found.insert(at);
            }
        }
    }

    /// `w(a, b) AS (SELECT * …)` and `(SELECT * …) w(a, b)` can give a protected column any of those names.
    fn note_renamed_star(&mut self, span: Span) {
        let brackets = outermost(self.tokens, span).filter(|at| self.is(*at, &["("]));
        let (queries, lists): (Vec<_>, Vec<_>) = brackets.partition(|at| self.stands_alone(*at));
        if queries
            .iter()
            .flat_map(|at| self.inside(*at))
            .any(|at| self.is(at, &["*"]) && !self.is(at - 1, &["("]))
        {
            let names =
                lists.iter().flat_map(|at| self.inside(*at)).filter(|at| self.is_column(*at));
            let names: Vec<_> = names.map(|at| self.tokens[at].name.to_string()).collect();
            self.aliases.extend(names);
        }
    }

    fn is_keyword(&self, at: usize) -> bool {
        let token = &self.tokens[at];
        super::keywords::expects_operand(token)
            || token.is_any(&["end", "asc", "desc", "true", "false"])
    }
}
