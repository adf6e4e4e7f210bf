//! The skeleton of a statement: its queries, tables and clauses.
//!
//! An expression stays a run of tokens. Every name in one counts as a use of that name, so syntax
//! that Leine has never heard of can neither hide a column nor be refused for being unusual.

use std::ops::Range;

use super::lexer::Token;
use crate::config::Dialect;

/// Indices into [`Script::tokens`].
pub type Span = Range<usize>;

/// The SQL of one call.
#[derive(Debug)]
pub struct Script<'a> {
    pub(super) sql: &'a str,
    pub(super) dialect: Dialect,
    pub(super) tokens: Vec<Token<'a>>,
    /// Every table, view and common table that the statements name, in no particular order.
    pub(super) tables: Vec<TableRef>,
    pub(super) statements: Vec<Statement>,
    /// Rarer forms, each with the common one that means the same and that the guards know.
    pub(super) respellings: Vec<(Span, String)>,
    /// Every entry of a select list that has no alias, in the order of their starts.
    pub(super) unnamed: Vec<Span>,
    pub(super) readers: Vec<Reader>,
    /// The tokens that declare the names of common tables.
    pub(super) common_tables: Vec<usize>,
    /// The names of the functions that stand in the place of a table.
    pub(super) called_tables: Vec<usize>,
}

/// What a `SELECT` or `TABLE` does with the tables in its `FROM`, whatever its names mean.
#[derive(Debug, Default)]
pub struct Reader {
    /// Each `*` without a qualifier, or the keyword `TABLE`.
    pub stars: Vec<usize>,
    pub has_natural_join: bool,
    pub has_full_join: bool,
    /// Whether it has `ROLLUP`, and a subquery that could read the grouping keys.
    pub rolls_up_for_subquery: bool,
    pub filter: Option<Span>,
    /// `FROM` and `WHERE`, if it groups what they give.
    pub before_grouping: Option<Span>,
    /// Where `ORDER BY` would stand, if its rows simply come in the order of its one table.
    pub order_at: Option<usize>,
}

#[derive(Debug)]
pub enum Statement {
    Read {
        query: Query,
        span: Span,
        explain: Option<Explain>,
    },
    Write(Box<Write>),
    /// `SHOW`, `DESCRIBE` or `PRAGMA`, with the literal after `LIKE` and the condition after `WHERE`.
    Show {
        head: Span,
        like: Option<usize>,
        filter: Option<Span>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Explain {
    Plan,
    /// `EXPLAIN ANALYZE`, which runs the query.
    Measured,
}

#[derive(Debug, Default)]
pub struct Expr {
    pub span: Span,
    /// By the index of the opening bracket, ascending.
    pub subqueries: Vec<(usize, Query)>,
}

#[derive(Debug)]
pub struct Query {
    pub ctes: Vec<Cte>,
    /// More than one for set operations.
    pub branches: Vec<Branch>,
    pub branch_spans: Vec<Span>,
    /// Whether a set operation compares rows, as all but `UNION ALL` do.
    pub compares_rows: bool,
    /// `ORDER BY` and `LIMIT`.
    pub clauses: Vec<(Clause, Expr)>,
}

#[derive(Debug)]
pub struct Cte {
    /// The token of its name, which identifies it.
    pub name: usize,
    pub columns: Vec<usize>,
    pub query: Query,
    pub body: Span,
    /// `MATERIALIZED` or `NOT MATERIALIZED`, if it says so.
    pub materialized: Option<bool>,
    /// `SEARCH` and `CYCLE`.
    pub options: Expr,
}

#[derive(Debug)]
pub enum Branch {
    Select(Select),
    Values(Expr),
    Nested(Box<Query>),
    /// `TABLE name`.
    Table {
        table: usize,
        keyword: usize,
    },
}

#[derive(Debug)]
pub struct Select {
    /// Without `SELECT`, `ORDER BY` and `LIMIT`.
    pub span: Span,
    pub distinct: bool,
    pub items: Vec<Item>,
    pub from: Vec<Joined>,
    pub clauses: Vec<(Clause, Expr)>,
}

#[derive(Debug)]
pub struct Item {
    pub expr: Expr,
    pub alias: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clause {
    Output,
    DistinctOn,
    Join,
    Where,
    GroupBy,
    Having,
    Window,
    OrderBy,
    Limit,
    /// The arguments of a function in `FROM`, or a `VALUES` list.
    Arguments,
    Assignment,
}

/// One entry of `FROM`, and how it joins what precedes it.
#[derive(Debug)]
pub struct Joined {
    pub factor: Factor,
    pub after_comma: bool,
    pub natural: bool,
    pub is_left: bool,
    pub is_right: bool,
    pub is_full: bool,
    pub using: Vec<usize>,
    /// Whether `USING (…) AS name` makes a row of those columns.
    pub names_using: bool,
    pub conditions: Vec<Expr>,
}

#[derive(Debug)]
pub enum Factor {
    /// An index into [`Script::tables`], and its hints.
    Table(usize, Expr),
    Derived {
        query: Box<Query>,
        alias: Alias,
        lateral: bool,
    },
    Function {
        call: Expr,
        alias: Alias,
    },
    Group {
        inner: Vec<Joined>,
        alias: Alias,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Alias {
    pub name: Option<usize>,
    pub columns: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct TableRef {
    /// From `ONLY` or the first part of the name to the end of the hints.
    pub span: Span,
    /// The name with its schema.
    pub path: Span,
    /// `ONLY`, which leaves out the tables that inherit from it.
    pub only: bool,
    pub schema: Option<usize>,
    pub name: usize,
    pub alias: Alias,
    /// Partitions, which stand before the alias, and index hints or a sample, which follow it.
    pub partitions: Span,
    pub hints: Span,
    /// The common table that the name stands for.
    pub cte: Option<usize>,
    /// Whether a statement writes to it.
    pub is_target: bool,
    /// A common table whose name differs only in case, where that is for the server to judge.
    pub similar_cte: Option<usize>,
    /// An index into [`Script::readers`].
    pub reader: Option<usize>,
    /// Whether it is part of a join that has an alias of its own.
    pub in_named_join: bool,
    /// Whether a table of another schema has the same name in the same `FROM`.
    pub has_namesake: bool,
}

impl TableRef {
    /// The token of the name by which the statement refers to it.
    pub fn qualifier(&self) -> usize {
        self.alias.name.unwrap_or(self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Insert,
    Update,
    Delete,
}

#[derive(Debug)]
pub struct Write {
    pub verb: Verb,
    /// Without `RETURNING`, whose place the preview takes.
    pub span: Span,
    pub with: Span,
    pub ctes: Vec<Cte>,
    pub target: usize,
    /// The target with `ONLY` and its alias.
    pub target_span: Span,
    /// The column list of an `INSERT`.
    pub columns: Vec<usize>,
    pub source: Option<Query>,
    pub source_span: Span,
    /// `SET`, also that of an upsert.
    pub assignments: Vec<Assignment>,
    pub assignments_span: Span,
    /// The columns in `ON CONFLICT (…)`, which name an index and read nothing.
    pub conflict_columns: Span,
    pub from: Vec<Joined>,
    pub from_span: Span,
    pub filter: Expr,
    /// `ORDER BY … LIMIT …`, or the conflict target of an upsert.
    pub rest: Expr,
    pub is_upsert: bool,
    /// Judged like any select list, but never run.
    pub returning: Vec<Item>,
}

#[derive(Debug)]
pub struct Assignment {
    pub columns: Vec<usize>,
    pub value: Expr,
}
