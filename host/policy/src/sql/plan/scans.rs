//! How many rows of each large table a plan would read.

use std::collections::BTreeMap;

use super::{Node, Plan, lex_plan};
use crate::Result;
use crate::config::CHEAP_ROWS;
use crate::sql::catalog::{Name, Relation};
use crate::sql::lexer::{Kind, Token};
use crate::sql::reach::Reach;
use crate::sql::splice::quote;

/// The least that the planner charges for a row from an index, with its default costs.
const COST_PER_INDEX_ROW: f64 = 0.005;

const ASSUMED_ELEMENTS: f64 = 10.0;

const EQUALITY: &[&str] = &["="];
const ORDERING: &[&str] = &["=", "<>", "<", "<=", ">", ">="];

/// A table's own rows, without its partitions.
#[derive(Clone, Debug, Default)]
pub struct Size {
    pub rows: f64,
    pub analysed: bool,
    /// The engine's numbers for it and its indexes.
    pub ids: Vec<u32>,
}

pub struct Scans<'a, 's> {
    reach: &'a Reach<'a>,
    sizes: &'s BTreeMap<Name, Size>,
    /// The rows that earlier questions gave.
    pub answers: BTreeMap<String, f64>,
    /// `EXPLAIN` statements whose rows would sharpen the verdict. Until answered, the worst is assumed.
    pub questions: Vec<String>,
    read: Vec<(&'a Relation, f64)>,
    /// The most rows that a subquery of the plan could gather into an array.
    longest_array: f64,
    limit: f64,
}

/// How often a step runs, and what share of its output is fetched.
#[derive(Clone, Copy)]
struct Demand {
    loops: f64,
    share: f64,
}

impl<'a, 's> Scans<'a, 's> {
    pub fn new(reach: &'a Reach<'a>, sizes: &'s BTreeMap<Name, Size>) -> Self {
        Self {
            reach,
            sizes,
            answers: BTreeMap::new(),
            questions: Vec::new(),
            read: Vec::new(),
            longest_array: 0.0,
            limit: reach.connection().limits.scan_rows as f64,
        }
    }

    pub fn allowing(self, more_rows: u64) -> Self {
        Self { limit: self.limit + more_rows as f64, ..self }
    }

    pub fn check(&mut self, plan: &Plan) -> Result<()> {
        self.read.clear();
        self.questions.clear();
        let subqueries = plan.root().all().into_iter().filter(|node| node.role() == "InitPlan");
        let gathered = subqueries.map(|node| match node.kind() {
            "Aggregate" => node.children().map(Node::rows).fold(0.0, f64::max),
            _ => node.rows(),
        });
        self.longest_array = gathered.fold(0.0, f64::max);
        self.visit(plan.root(), Demand { loops: 1.0, share: 1.0 });
        let limit = self.limit;
        match self.read.iter().find(|(root, rows)| *rows > limit && self.total(root).rows > limit) {
            Some((root, _)) => Err(self.reach.full_scan(root)),
            None => Ok(()),
        }
    }

    /// All that the last plan reads. A small table that is read again and again counts once.
    pub fn rows(&self) -> u64 {
        self.read.iter().map(|(root, rows)| rows.min(self.total(root).rows)).sum::<f64>() as u64
    }

    /// The tables of the last plan that could pass the limit or cost budget, with their partitions.
    pub fn large_tables(&self) -> Vec<(&'a Relation, Size)> {
        let has_budget = self.reach.connection().limits.scanned_rows_per_hour.is_some();
        let least = if has_budget { self.limit.min(CHEAP_ROWS as f64) } else { self.limit };
        let sized = self.read.iter().map(|(root, _)| (*root, self.total(root)));
        sized.filter(|(_, size)| size.rows > least).collect()
    }

    /// With its partitions.
    fn total(&self, root: &Relation) -> Size {
        let mut total = Size::default();
        for table in self.reach.catalog.reach([root], |table| table.children.iter()) {
            let size = self.size(table);
            total.rows += size.rows;
            total.ids.extend(size.ids);
        }
        total
    }

    fn size(&self, table: &Relation) -> Size {
        self.sizes
            .get(&Name { schema: table.schema.clone(), name: table.name.clone() })
            .cloned()
            .unwrap_or_default()
    }

    fn visit(&mut self, node: Node, demand: Demand) {
        let filters = node.text("Filter").is_some() || node.text("Join Filter").is_some();
        let mut examined = node.rows();
        // The planner takes any array that a subquery makes to have ten elements.
        let demand = Demand { loops: demand.loops * self.array_factor(node), ..demand };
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
                (_, "Limit") => limit_share(node, child, share),
                ("Outer", "Nested Loop" | "Hash Join" | "Merge Join")
                    if may_match_nothing(node) =>
                {
                    1.0
                }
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

    /// By how much the planner may underrate a search for the elements of a subquery's array.
    fn array_factor(&self, node: Node) -> f64 {
        let searches_array = |key: &&str| {
            let condition = node.text(key).unwrap_or_default();
            condition.contains("ANY ($") || condition.contains("ANY ((InitPlan")
        };
        let is_search = ["Index Cond", "Recheck Cond"].iter().any(searches_array);
        if is_search { (self.longest_array / ASSUMED_ELEMENTS).max(1.0) } else { 1.0 }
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
                return indexes.map(|step| self.in_index(step, node, table)).sum();
            }
            "Index Scan" | "Index Only Scan" => self.in_index(node, node, table),
            "Tid Scan" | "Tid Range Scan" => node.rows(),
            "Sample Scan" if node.text("Sampling Method") == Some("system") && filter.is_none() => {
                node.rows()
            }
            _ => size.rows,
        };
        // A filter may match nothing, and then a limit stops nothing. Statistics know better only
        // for a common value, or where few rows fail the filter.
        let is_common = size.analysed && node.rows() > candidates / 20.0;
        match filter {
            None => candidates * share,
            Some(filter)
                if is_common
                    && (compares_with(filter, EQUALITY) || filter.starts_with("(ROW(")) =>
            {
                candidates * share
            }
            Some(filter) if is_common && compares_with(filter, ORDERING) => {
                (candidates - node.rows() * (1.0 - share)).max(0.0)
            }
            Some(_) => candidates,
        }
    }

    /// The rows that `step` takes from an index, for the scan `scan`.
    fn in_index(&mut self, step: Node, scan: Node, table: &Relation) -> f64 {
        let size = self.size(table);
        let index =
            table.indexes.iter().find(|index| Some(&*index.name) == step.text("Index Name"));
        let conditions = step
            .text("Index Cond")
            .into_iter()
            .chain(index.and_then(|index| index.predicate.as_deref()));
        let condition =
            conditions.map(|condition| format!("({condition})")).collect::<Vec<_>>().join(" AND ");
        let tokens = lex_plan(&condition).unwrap_or_default();
        let leading =
            index.and_then(|index| index.columns.first().filter(|_| index.predicate.is_none()));
        let skips_leading = leading.is_some_and(|key| {
            table.columns.iter().any(|column| column.name == *key)
                && tokens.iter().all(|token| token.name != *key)
        });
        let is_open = tokens.iter().any(|token| token.is_any(&["<", "<=", ">", ">="]));
        let has_subquery =
            tokens.iter().any(|token| token.name.starts_with('$') || token.is("initplan"));
        let walks_all = skips_leading && step.number("Total Cost") > size.rows * COST_PER_INDEX_ROW;
        if tokens.is_empty() || walks_all || (is_open && has_subquery) {
            return size.rows;
        }
        let alias = scan.text("Alias").unwrap_or_default();
        let is_joined = has_subquery
            || tokens.windows(2).any(|run| run[1].kind == Kind::Dot && run[0].name != alias);
        let is_filtered = step.text("Filter").is_some();
        if is_joined {
            // Rows before a filter are not given, but each costs the planner up to a page of 4.
            return if is_filtered {
                step.rows().max(step.number("Total Cost") / 4.0)
            } else {
                step.rows()
            };
        } else if size.analysed && !is_filtered {
            return step.rows();
        }
        let [schema, name, alias] =
            [&table.schema, &table.name, alias].map(|name| quote(name, self.reach.catalog.dialect));
        let rows = format!("SELECT FROM ONLY {schema}.{name} AS {alias} WHERE {condition}");
        let (question, at_most) = if size.analysed {
            (
                format!("EXPLAIN (FORMAT JSON) {rows}"),
                (step.number("Total Cost") / COST_PER_INDEX_ROW).min(size.rows),
            )
        } else {
            // Without statistics an estimate is a constant, so the rows are counted, up to the limit.
            let most = self.reach.connection().limits.scan_rows.saturating_add(1);
            (format!("EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {rows} LIMIT {most}"), size.rows)
        };
        self.answers.get(&question).copied().unwrap_or_else(|| {
            self.questions.push(question);
            at_most
        })
    }
}

/// Whether a join could drop every outer row without the statistics knowing.
fn may_match_nothing(join: Node) -> bool {
    let inner = join.children().filter(|child| child.role() == "Inner").flat_map(Node::all);
    let is_doubtful =
        |step: Node| step.text("Filter").is_some_and(|filter| !compares_with(filter, ORDERING));
    match join.text("Join Type") {
        Some("Anti") => true,
        Some("Left" | "Full") => false,
        _ => { inner }.any(is_doubtful),
    }
}

/// The planner prices a limit, with its offset, by the share of its input that it takes.
fn limit_share(limit: Node, input: Node, wanted: f64) -> f64 {
    let run = |node: Node| node.number("Total Cost") - node.number("Startup Cost");
    // For a limit or offset that it cannot work out, it assumes a tenth.
    let skipped = limit.number("Startup Cost") - input.number("Startup Cost");
    let is_tenth = |part: f64, whole: f64| (part / whole - 0.1).abs() < 0.0005;
    if input.rows() > 1000.0
        && (is_tenth(limit.rows(), input.rows()) || is_tenth(skipped, run(input)))
    {
        return 1.0;
    }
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
                ["row_number(", "rank(", "dense_rank(", "lag(", "lead("]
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

/// Whether a filter only compares columns with constants by `operators`, which statistics can judge.
fn compares_with(filter: &str, operators: &[&str]) -> bool {
    lex_plan(filter).is_ok_and(|tokens| {
        let is_call = |run: &[Token]| {
            run[0].is_name() && !run[0].is_any(&["and", "any", "is"]) && run[1].is("(")
        };
        let is_known = |token: &Token| {
            token.kind != Kind::Operator || token.is("::") || token.is_any(operators)
        };
        let is_indirect = |token: &Token| {
            token.is_any(&["or", "subplan", "initplan"]) || token.name.starts_with('$')
        };
        tokens.iter().all(|token| is_known(token) && !is_indirect(token))
            && !tokens.windows(2).any(is_call)
    })
}
