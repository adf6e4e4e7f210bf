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
}

#[derive(Debug)]
pub enum Statement {
    Read { query: Query, span: Span, explain: Option<Explain> },
    Write(Box<Write>),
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
    pub using: Vec<usize>,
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
    /// From the first part of the name to the end of the hints.
    pub span: Span,
    pub schema: Option<usize>,
    pub name: usize,
    pub alias: Alias,
    pub hints: Span,
    /// The common table that the name stands for.
    pub cte: Option<usize>,
    /// Whether a statement writes to it.
    pub is_target: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// `SET`, also that of an upsert.
    pub assignments: Vec<Assignment>,
    pub assignments_span: Span,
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
