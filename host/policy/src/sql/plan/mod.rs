//! What PostgreSQL's verbose plan says about a statement.

mod order;
mod render;
mod scans;

use serde_json::Value;

pub use order::telling_settings;
pub use render::render;
pub use scans::{Scans, Size};

use super::catalog::Relation;
use super::lexer::{Token, lex_own};
use super::reach::Reach;
use crate::config::Dialect;
use crate::{Error, Result, Rule};

const NODE_TYPES: &[&str] = &[
    "Aggregate",
    "Append",
    "Bitmap Heap Scan",
    "Bitmap Index Scan",
    "BitmapAnd",
    "BitmapOr",
    "CTE Scan",
    "Custom Scan",
    "Foreign Scan",
    "Function Scan",
    "Group",
    "Hash",
    "Hash Join",
    "Incremental Sort",
    "Index Only Scan",
    "Index Scan",
    "Limit",
    "Materialize",
    "Memoize",
    "Merge Append",
    "Merge Join",
    "ModifyTable",
    "Nested Loop",
    "ProjectSet",
    "Recursive Union",
    "Result",
    "Sample Scan",
    "Seq Scan",
    "SetOp",
    "Sort",
    "Subquery Scan",
    "Table Function Scan",
    "Tid Range Scan",
    "Tid Scan",
    "Unique",
    "Values Scan",
    "WindowAgg",
    "WorkTable Scan",
];

/// The output of `EXPLAIN (VERBOSE, FORMAT JSON)`.
pub struct Plan(Value);

impl Plan {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let mut plans: Vec<Value> =
            serde_json::from_slice(json).map_err(|_| unreadable("nests too deeply"))?;
        let plan = plans
            .pop()
            .filter(|_| plans.is_empty())
            .ok_or_else(|| unreadable("is rewritten by a rule"))?;
        let plan = Self(plan);
        match plan.root().all().iter().find(|node| !NODE_TYPES.contains(&node.kind())) {
            Some(node) => {
                Err(unreadable(&format!("has a step of the unknown kind `{}`", node.kind())))
            }
            None => Ok(plan),
        }
    }

    fn root(&self) -> Node<'_> {
        Node(&self.0["Plan"])
    }

    /// Refuses a plan that reads a table which the statement may not touch.
    pub fn check_tables(&self, reach: &Reach) -> Result<()> {
        for node in self.root().all() {
            if let Some(name) = node.text("Relation Name") {
                reach.admitted(node.text("Schema"), name)?;
            }
        }
        Ok(())
    }

    /// Refuses the plan of an inquiry that reads anything but the server's own tables.
    pub fn check_catalogs(&self, reach: &Reach) -> Result<()> {
        let tables =
            self.root().all().into_iter().filter(|node| node.text("Relation Name").is_some());
        let mut others = tables.filter(|node| node.text("Schema") != Some("pg_catalog"));
        others.try_for_each(|node| reach.admitted(node.text("Schema"), "").map(drop))
    }

    pub fn is_recursive(&self) -> bool {
        self.root().all().iter().any(|node| node.kind() == "Recursive Union")
    }

    pub fn rows(&self) -> f64 {
        self.root().0["Actual Rows"].as_f64().unwrap_or(self.root().rows())
    }
}

fn lex_plan(expression: &str) -> Result<Vec<Token<'_>>> {
    lex_own(expression, Dialect::Postgres)
}

fn unreadable(what: &str) -> Error {
    Rule::Syntax.refuse(
        format!("the statement's plan {what}, so it cannot be checked"),
        "write it more simply",
    )
}

#[derive(Clone, Copy)]
struct Node<'p>(&'p Value);

impl<'p> Node<'p> {
    fn text(self, key: &str) -> Option<&'p str> {
        self.0[key].as_str()
    }

    fn number(self, key: &str) -> f64 {
        self.0[key].as_f64().unwrap_or_default()
    }

    /// A member that is a string or a list of strings, at any depth.
    fn texts(self, key: &str) -> Vec<&'p str> {
        fn collect<'p>(value: &'p Value, texts: &mut Vec<&'p str>) {
            match value {
                Value::String(text) => texts.push(text),
                Value::Array(values) => values.iter().for_each(|value| collect(value, texts)),
                Value::Object(members) => members.values().for_each(|value| collect(value, texts)),
                _ => {}
            }
        }
        let mut texts = Vec::new();
        collect(&self.0[key], &mut texts);
        texts
    }

    fn kind(self) -> &'p str {
        self.text("Node Type").unwrap_or_default()
    }

    fn rows(self) -> f64 {
        self.number("Plan Rows")
    }

    /// `Outer`, `Inner`, `Member`, `Subquery`, `InitPlan` or `SubPlan`.
    fn role(self) -> &'p str {
        self.text("Parent Relationship").unwrap_or_default()
    }

    fn children(self) -> impl Iterator<Item = Node<'p>> {
        self.0["Plans"].as_array().into_iter().flatten().map(Node)
    }

    fn all(self) -> Vec<Node<'p>> {
        let mut nodes = vec![self];
        let mut done = 0;
        while let Some(node) = nodes.get(done).copied() {
            nodes.extend(node.children());
            done += 1;
        }
        nodes
    }

    fn relation<'r>(self, reach: &Reach<'r>) -> Option<&'r Relation> {
        reach.catalog.find(self.text("Schema"), self.text("Relation Name")?)
    }
}
