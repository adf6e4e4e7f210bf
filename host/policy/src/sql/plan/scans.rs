//! How many rows of each large table a plan would read.

use std::collections::BTreeMap;

use super::{Node, Plan};
use crate::Result;
use crate::sql::catalog::{Name, Relation};
use crate::sql::lexer::{Kind, lex, lex_plan};
use crate::sql::reach::Reach;
use crate::sql::splice::quote;

/// The least that the planner charges for a row from an index, with its default costs.
const COST_PER_INDEX_ROW: f64 = 0.005;

/// A table's own rows, without its partitions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub rows: f64,
    pub analysed: bool,
}

pub struct Scans<'a> {
    reach: &'a Reach<'a>,
    sizes: &'a BTreeMap<Name, Size>,
    /// The planner guesses at a limit that is not a literal.
    trusts_limits: bool,
    /// The planner's row estimates for earlier questions.
    pub answers: BTreeMap<String, f64>,
    /// Queries whose row estimate would sharpen the verdict. Until answered, the worst is assumed.
    pub questions: Vec<String>,
    read: Vec<(&'a Relation, f64)>,
}

/// How often a step runs, and what share of its output is fetched.
#[derive(Clone, Copy)]
struct Demand {
    loops: f64,
    share: f64,
}

impl<'a> Scans<'a> {
    pub fn new(sql: &str, reach: &'a Reach<'a>, sizes: &'a BTreeMap<Name, Size>) -> Self {
        let tokens = lex(sql, reach.catalog.dialect).unwrap_or_default();
        let trusts_limits = tokens.windows(3).all(|run| {
            let is_limit =
                run[0].is_any(&["limit", "offset"]) || (run[0].is("fetch") && run[2].is("("));
            !is_limit
                || (run[1].kind == Kind::Number && run[2].kind != Kind::Operator)
                || run[1].is("all")
        });
        Self {
            reach,
            sizes,
            trusts_limits,
            answers: BTreeMap::new(),
            questions: Vec::new(),
            read: Vec::new(),
        }
    }

    pub fn check(&mut self, plan: &Plan) -> Result<()> {
        self.read.clear();
        self.questions.clear();
        self.visit(plan.root(), Demand { loops: 1.0, share: 1.0 });
        let limit = self.reach.connection().limits.scan_rows as f64;
        let catalog = self.reach.catalog;
        let total = |root: &Relation| -> f64 {
            catalog
                .reach([root], |table| table.children.iter())
                .iter()
                .map(|table| self.size(table).rows)
                .sum()
        };
        match self.read.iter().find(|(root, rows)| *rows > limit && total(root) > limit) {
            Some((root, _)) => Err(self.reach.full_scan(root)),
            None => Ok(()),
        }
    }

    fn size(&self, table: &Relation) -> Size {
        self.sizes
            .get(&Name { schema: table.schema.clone(), name: table.name.clone() })
            .copied()
            .unwrap_or_default()
    }

    fn visit(&mut self, node: Node, demand: Demand) {
        let filters = node.text("Filter").is_some() || node.text("Join Filter").is_some();
        let mut examined = node.rows();
        if let Some(table) = node.relation(self.reach).filter(|_| node.kind() != "ModifyTable") {
            examined = self.rows_read(node, table, demand.share);
            let root = self.reach.catalog.with_ancestors(table).pop().unwrap_or(table);
            match self.read.iter_mut().find(|(known, _)| known.is(root)) {
                Some((_, rows)) => *rows += examined * demand.loops,
                None => self.read.push((root, examined * demand.loops)),
            }
        }
        let share = if filters && node.kind() != "Nested Loop" { 1.0 } else { demand.share };
        let outer_rows =
            node.children().find(|child| child.role() == "Outer").map_or(1.0, Node::rows);
        let mut still_wanted = share * node.rows();
        for child in node.children() {
            let Demand { mut loops, .. } = demand;
            let share = match (child.role(), node.kind()) {
                ("InitPlan" | "SubPlan", _) => {
                    let name = child.text("Subplan Name").unwrap_or_default();
                    let is_hashed = || node.0.to_string().contains(&format!("hashed {name})"));
                    if child.role() == "SubPlan" && !is_hashed() {
                        loops *= if node.text("Relation Name").is_some() {
                            examined
                        } else {
                            examined * share
                        }
                        .max(1.0);
                    }
                    // EXISTS wants no column, and stops at the first row.
                    let only_exists = child.number("Plan Width") == 0.0 && !name.starts_with("CTE");
                    if only_exists { 1.0 / child.rows().max(1.0) } else { 1.0 }
                }
                ("Inner", "Nested Loop") => {
                    if child.kind() != "Materialize" {
                        loops *= (outer_rows * share).max(1.0);
                    }
                    let stops_at_first =
                        matches!(node.text("Join Type"), Some("Semi" | "Anti")) && !filters;
                    if stops_at_first { 1.0 / child.rows().max(1.0) } else { 1.0 }
                }
                (_, "Limit") if self.trusts_limits => limit_share(node, child, share),
                (_, "Append") => {
                    let wanted = still_wanted.max(0.0);
                    still_wanted -= if child.text("Filter").is_some() { 0.0 } else { child.rows() };
                    if share < 1.0 { (wanted / child.rows().max(1.0)).min(1.0) } else { 1.0 }
                }
                // A merge join stops where the shorter side ends, and its cost shows where that is.
                (_, "Merge Join") => {
                    share * (node.number("Total Cost") / child.number("Total Cost")).min(1.0)
                }
                _ if streams(node) => share,
                _ => 1.0,
            };
            self.visit(child, Demand { loops, share });
        }
    }

    /// The rows that one run of a scan looks at.
    fn rows_read(&mut self, node: Node, table: &Relation, share: f64) -> f64 {
        let size = self.size(table);
        let filter = node.text("Filter");
        if share == 0.0 {
            return 0.0;
        }
        let candidates = match node.kind() {
            "Bitmap Heap Scan" => {
                let indexes =
                    node.all().into_iter().filter(|step| step.kind() == "Bitmap Index Scan");
                return indexes.map(|step| in_index_range(step, table, size, step.rows())).sum();
            }
            "Index Scan" | "Index Only Scan" => match (node.text("Index Cond"), filter) {
                (None, _) => size.rows,
                (Some(_), None) => in_index_range(node, table, size, node.rows()),
                (Some(condition), Some(_)) => {
                    let estimate = self.ask(node, table, condition).min(size.rows);
                    in_index_range(node, table, size, estimate)
                }
            },
            "Tid Scan" | "Tid Range Scan" => node.rows(),
            "Sample Scan" if node.text("Sampling Method") == Some("system") && filter.is_none() => {
                node.rows()
            }
            _ => size.rows,
        };
        // A filter may match nothing, and then a limit stops nothing. Only for a common value is that known.
        let is_common = |filter| {
            node.kind().starts_with("Index")
                && node.rows() > candidates / 50.0
                && is_equality(filter)
        };
        if filter.is_none_or(is_common) { candidates * share } else { candidates }
    }

    /// A plan gives the rows after the filter; those before it take a question of their own.
    fn ask(&mut self, node: Node, table: &Relation, condition: &str) -> f64 {
        let alias = node.text("Alias").unwrap_or_default();
        let tokens = lex_plan(condition).unwrap_or_default();
        let is_foreign =
            |run: &[crate::sql::Token]| run[1].kind == Kind::Dot && run[0].name != alias;
        let at_most = (node.number("Total Cost") / COST_PER_INDEX_ROW).max(node.rows());
        if tokens.windows(2).any(is_foreign)
            || tokens.iter().any(|token| token.name.starts_with('$'))
        {
            // For each outer row the planner charges about a page, and a quarter of that cost is generous.
            return node.rows().max(node.number("Total Cost") / 4.0);
        }
        let [schema, name, alias] =
            [&table.schema, &table.name, alias].map(|name| quote(name, self.reach.catalog.dialect));
        let question = format!("SELECT FROM ONLY {schema}.{name} AS {alias} WHERE {condition}");
        self.answers.get(&question).copied().unwrap_or_else(|| {
            self.questions.push(question);
            at_most
        })
    }
}

/// `estimate`, unless the condition does not narrow the index or the estimate is a blind guess.
fn in_index_range(node: Node, table: &Relation, size: Size, estimate: f64) -> f64 {
    let condition = node.text("Index Cond").unwrap_or_default();
    let index = table.indexes.iter().find(|index| Some(&*index.name) == node.text("Index Name"));
    let leading = index
        .and_then(|index| index.columns.first())
        .filter(|key| table.columns.iter().any(|c| c.name == **key));
    let names = |key: &String| {
        lex_plan(condition).is_ok_and(|tokens| tokens.iter().any(|token| token.name == *key))
    };
    let walks_all =
        !leading.is_none_or(names) && node.number("Total Cost") > size.rows * COST_PER_INDEX_ROW;
    // Without statistics, or against a subquery, any open range is put at a third of the table.
    let share = estimate / size.rows.max(1.0);
    let is_unknown = !size.analysed || condition.contains('$') || condition.contains("InitPlan");
    if walks_all || (is_unknown && share > 0.1) { size.rows } else { estimate }
}

/// The planner prices a limit, with its offset, by the share of its input that it takes.
fn limit_share(limit: Node, input: Node, wanted: f64) -> f64 {
    let run = |node: Node| node.number("Total Cost") - node.number("Startup Cost");
    let spent = limit.number("Startup Cost") + wanted * run(limit) - input.number("Startup Cost");
    if run(input) > 0.0 {
        (spent / run(input)).clamp(1.0 / input.rows().max(1.0), 1.0)
    } else {
        1.0
    }
}

/// Whether a step hands rows on as they come, and does not first read them all.
fn streams(node: Node) -> bool {
    match node.kind() {
        "Aggregate" => node.text("Strategy") == Some("Sorted"),
        "WindowAgg" => {
            node.texts("Output").iter().filter(|output| output.contains(" OVER ")).all(|output| {
                ["row_number(", "rank(", "dense_rank(", "lag("]
                    .iter()
                    .any(|function| output.starts_with(function))
                    && output.matches(" OVER ").count() == 1
            })
        }
        kind => {
            !matches!(kind, "Sort" | "Hash" | "SetOp" | "ModifyTable" | "Limit" | "Recursive Union")
        }
    }
}

/// Whether a filter only compares columns with constants, which statistics can judge.
fn is_equality(filter: &str) -> bool {
    lex_plan(filter).is_ok_and(|tokens| {
        let is_call = |run: &[crate::sql::Token]| {
            run[0].is_name() && !run[0].is_any(&["and", "any"]) && run[1].is("(")
        };
        tokens.iter().all(|token| {
            (token.kind != Kind::Operator || token.is_any(&["=", "::"]))
                && !token.is_any(&["not", "or"])
        }) && !tokens.windows(2).any(is_call)
    })
}
