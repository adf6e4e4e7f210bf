//! Where the values that a change stores come from, so that only those of the clock, chance or a
//! sequence need not be the same at the commit.

use std::collections::BTreeSet;

use super::catalog::{Column, Relation};
use super::failing::COMPARISONS;
use super::freshness::{
    CLOCK, CLOCK_BY_DEFAULT, Freshness, LAST_NUMBERS, SEQUENCES, TEMPORAL, is_chance, is_choice,
};
use super::functions::{is_call, listed};
use super::keywords::is_reserved;
use super::lexer::{Kind, Token, fold, outermost};
use super::parse::Parser;
use super::syntax::{
    Alias, Branch, Cte, Expr, Factor, Joined, Query, Script, Span, Statement, Verb, Write,
};
use crate::config::Dialect;

/// What goes into one column.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flow {
    /// That of its parts. See [`Self::freshness`].
    pub source: Freshness,
    pub by_chance: bool,
    pub has_choice: bool,
    /// The columns that it takes its value from. `*` stands for any.
    pub names: BTreeSet<String>,
    /// The same with what stands before their dots, as in `new.total`.
    pub paths: BTreeSet<String>,
    /// The words of the subqueries that it reads them in, and `*` if it reads any outside those.
    pub scope: BTreeSet<String>,
    /// The functions that it calls, which may be a user's.
    pub calls: BTreeSet<String>,
    /// Whether it builds on those, and is no mere copy.
    pub is_built: bool,
    /// The values that are given as they are.
    pub literals: BTreeSet<String>,
}

impl Flow {
    pub fn join(&mut self, other: &Self) {
        self.source = self.source.max(other.source);
        self.has_choice |= other.has_choice;
        self.by_chance |= other.by_chance;
        self.is_built |= other.is_built;
        self.names.extend(other.names.iter().cloned());
        self.scope.extend(other.scope.iter().cloned());
        self.paths.extend(other.paths.iter().cloned());
        self.calls.extend(other.calls.iter().cloned());
        self.literals.extend(other.literals.iter().cloned());
    }

    pub fn freshness(&self) -> Freshness {
        // A constant beside it is known by its value.
        let may_be_copy = !self.is_built && !self.names.is_empty();
        let level =
            if self.has_choice || may_be_copy { self.source.or_steady() } else { self.source };
        if self.is_built { level.built_on() } else { level }
    }

    /// Whether it only repeats a number that was drawn earlier.
    pub fn is_last_number(&self) -> bool {
        let is_last = |name: &String| listed(LAST_NUMBERS, name);
        !self.is_built && !self.calls.is_empty() && self.calls.iter().all(is_last)
    }

    /// Whether it is more than `NULL` or `DEFAULT`.
    pub fn has_value(&self) -> bool {
        self.is_built || !self.names.is_empty() || !self.literals.is_empty()
    }

    pub fn of_any_column() -> Self {
        Self { names: ["*".to_owned()].into(), scope: ["*".to_owned()].into(), ..Self::default() }
    }

    /// What a new row gets in a column that it is given no value for.
    pub fn of_default(column: &Column, dialect: Dialect) -> Self {
        let Some(default) = column.default.as_ref().filter(|_| !column.serial) else {
            let source = if column.serial { Freshness::Unforeseen } else { Freshness::Steady };
            return Self { source, ..Self::default() };
        };
        let query = format!("SELECT {default}");
        let flow = Script::parse_own(&query, dialect).map(|script| {
            let flow = Tracer::new(&script).value(1..script.tokens.len(), Some(column));
            Self { literals: BTreeSet::new(), ..flow }
        });
        flow.unwrap_or_default()
    }
}

/// What a statement stores, for each column of its table.
#[derive(Clone, Debug, Default)]
pub struct Flows {
    /// Whether it gives the column a value, and whether it does so in rows that are there.
    pub assigned: Vec<bool>,
    pub updated: Vec<bool>,
    pub inserts: bool,
    pub on_insert: Vec<Flow>,
    pub on_update: Vec<Flow>,
    /// Whether chance decides which rows it changes.
    pub picks_by_chance: bool,
}

impl Flows {
    /// Those of a trigger's statement, if that changes `table`.
    pub fn of_own(sql: &str, table: &Relation, dialect: Dialect) -> Option<Self> {
        let script = Script::parse_own(sql, dialect).ok()?;
        let [Statement::Write(write)] = &script.statements[..] else { return None };
        let target = script.column_name(script.tables[write.target].name);
        (target == fold(&table.name, dialect)).then(|| Self::of(&script, write, table))
    }

    pub(super) fn of(script: &Script, write: &Write, table: &Relation) -> Self {
        let (mut tracer, naming) = (Tracer::new(script), &script.dialect.rules().names);
        let count = table.columns.len();
        let position = |at: &usize| {
            let name = &script.column_name(*at);
            let is_rowid = naming.row_ids.contains(&&**name);
            let named = table.columns.iter().position(|it| fold(&it.name, script.dialect) == *name);
            named.or_else(|| table.columns.iter().position(|column| is_rowid && column.serial))
        };
        let given: Vec<_> = match write.columns.is_empty() {
            true => (0..count)
                .filter(|at| {
                    !(naming.inserts_skip_generated && table.columns[*at].generated.is_some())
                })
                .filter(|at| !table.columns[*at].invisible)
                .map(Some)
                .collect(),
            false => write.columns.iter().map(position).collect(),
        };
        tracer.ctes(&write.ctes);
        tracer.from(&write.from);
        let mut flows = Self {
            assigned: vec![false; count],
            updated: vec![false; count],
            inserts: write.verb == Verb::Insert,
            on_insert: Vec::new(),
            on_update: vec![Flow::default(); count],
            picks_by_chance: false,
        };
        let mut inserted = vec![None; count];
        if let Some(source) = &write.source {
            let columns: Vec<_> = given.iter().map(|at| at.map(|at| &table.columns[at])).collect();
            let mut values = tracer.query(source, &columns).into_iter();
            for at in given {
                let flow = values.next().map_or_else(Flow::of_any_column, |(_, flow)| flow);
                at.into_iter().for_each(|at| inserted[at] = Some(flow.clone()));
            }
        }
        for (at, (column, flow)) in table.columns.iter().zip(inserted).enumerate() {
            flows.assigned[at] = flow.is_some();
            let default = || flows.inserts.then(|| Flow::of_default(column, script.dialect));
            let flow = flow.or_else(default).unwrap_or_default();
            // An upsert's assignments read the row that it brought under these names.
            if write.is_upsert {
                let name = fold(&column.name, script.dialect).into_owned();
                tracer.known.push(("excluded".into(), name, flow.clone()));
            }
            flows.on_insert.push(flow);
        }
        for assignment in &write.assignments {
            let value = &assignment.value;
            let parts = tracer.parts_of_row(value, assignment.columns.len());
            for (at, part) in assignment.columns.iter().map(position).zip(parts) {
                let Some(at) = at else { continue };
                (flows.assigned[at], flows.updated[at]) = (true, true);
                flows.on_update[at] = tracer.value(part, Some(&table.columns[at]));
                // There, a value sees the assignments before it.
                if script.dialect.rules().grammar.mysql_writes {
                    let name = fold(&table.columns[at].name, script.dialect).into_owned();
                    tracer.known.push((String::new(), name, flows.on_update[at].clone()));
                }
            }
        }
        tracer.picks(&write.filter);
        tracer.picks(&write.rest);
        Self { picks_by_chance: tracer.picks_by_chance, ..flows }
    }
}

/// A result's columns, each with its name.
type Columns = Vec<(String, Flow)>;

pub(super) struct Tracer<'a> {
    script: &'a Script<'a>,
    /// The columns of the subqueries in `FROM`: the name of each one's table, its own, and its flow.
    known: Vec<(String, String, Flow)>,
    /// Those of common tables.
    common: Vec<(String, String, Flow)>,
    picks_by_chance: bool,
}

impl<'a> Tracer<'a> {
    pub fn new(script: &'a Script<'a>) -> Self {
        Self { script, known: Vec::new(), common: Vec::new(), picks_by_chance: false }
    }

    fn name(&self, at: usize) -> String {
        self.script.column_name(at).into_owned()
    }

    fn declare(&mut self, table: Option<usize>, names: &[usize], mut columns: Columns) -> Columns {
        for (column, name) in columns.iter_mut().zip(names) {
            column.0 = self.name(*name);
        }
        let table = table.map(|at| self.name(at)).unwrap_or_default();
        self.known
            .extend(columns.iter().map(|(name, flow)| (table.clone(), name.clone(), flow.clone())));
        columns
    }

    fn ctes(&mut self, ctes: &[Cte]) {
        for cte in ctes {
            let columns = self.query(&cte.query, &[]);
            let before = self.known.len();
            self.declare(Some(cte.name), &cte.columns, columns);
            self.common.extend(self.known.drain(before..));
        }
    }

    /// Returns what `*` stands for, if that is known.
    fn from(&mut self, entries: &[Joined]) -> Option<Columns> {
        let mut all = Some(Columns::new());
        for entry in entries {
            let columns = match &entry.factor {
                Factor::Derived { query, alias: Alias { name, columns }, .. } => {
                    let inner = self.query(query, &[]);
                    Some(self.declare(*name, columns, inner))
                }
                Factor::Table(table, _) => {
                    let table = &self.script.tables[*table];
                    table.cte.map(|cte| {
                        let own =
                            self.common.iter().filter(|(source, ..)| *source == self.name(cte));
                        let own = own.map(|(_, name, flow)| (name.clone(), flow.clone())).collect();
                        self.declare(Some(table.qualifier()), &table.alias.columns, own)
                    })
                }
                Factor::Group { inner, .. } => self.from(inner),
                Factor::Function { call, .. } => {
                    self.picks(call);
                    None
                }
            };
            entry.conditions.iter().for_each(|condition| self.picks(condition));
            all = all.zip(columns).filter(|_| entry.using.is_empty()).map(|(a, b)| [a, b].concat());
        }
        all
    }

    fn picks(&mut self, condition: &Expr) {
        self.picks_by_chance |= self.value(condition.span.clone(), None).by_chance;
    }

    /// The columns of a query, as far as their positions are known. They are stored in `targets`.
    fn query(&mut self, query: &Query, targets: &[Option<&Column>]) -> Columns {
        self.ctes(&query.ctes);
        query.clauses.iter().for_each(|(_, expr)| self.picks(expr));
        let mut all = Columns::new();
        for branch in &query.branches {
            for row in self.rows(branch, targets) {
                for ((_, flow), (_, other)) in all.iter_mut().zip(&row) {
                    flow.has_choice |= flow.source != other.source
                        && (flow.is_built
                            || other.is_built
                            || flow.source.max(other.source) == Freshness::Clock);
                    flow.join(other);
                }

                all.extend(row.into_iter().skip(all.len()));
            }
        }
        all
    }

    fn rows(&mut self, branch: &Branch, targets: &[Option<&Column>]) -> Vec<Columns> {
        let script = self.script;
        let target = |at: usize| targets.get(at).copied().flatten();
        match branch {
            Branch::Nested(query) => vec![self.query(query, targets)],
            Branch::Table { .. } => Vec::new(),
            Branch::Values(rows) => {
                let parser = Parser::new(&script.tokens, script.dialect);
                let row = |mut row: Span| {
                    parser.eat(&mut row, &["row"]);
                    let values = parser.commas(parser.brackets(&mut row)?).into_iter().enumerate();
                    Some(
                        values
                            .map(|(at, it)| {
                                (format!("column{}", at + 1), self.value(it, target(at)))
                            })
                            .collect(),
                    )
                };
                parser.commas(rows.span.clone()).into_iter().filter_map(row).collect()
            }
            Branch::Select(select) => {
                let mut star = self.from(&select.from);
                select.clauses.iter().for_each(|(_, expr)| self.picks(expr));
                let mut row = Columns::new();
                for item in &select.items {
                    let span = item.expr.span.clone();
                    if !script.is(span.end - 1, &["*"]) {
                        let name = self.name(item.alias.unwrap_or(span.end - 1));
                        row.push((name, self.value(span, target(row.len()))));
                    } else if let Some(columns) =
                        star.take().filter(|_| span.len() == 1 || select.from.len() == 1)
                    {
                        row.extend(columns);
                    } else {
                        break;
                    }
                }
                vec![row]
            }
        }
    }

    /// The value for each column of `(a, b) = (1, 2)`.
    fn parts_of_row(&self, value: &Expr, count: usize) -> Vec<Span> {
        let parser = Parser::new(&self.script.tokens, self.script.dialect);
        let mut rest = value.span.clone();
        parser.eat(&mut rest, &["row"]);
        let mut list = parser.brackets(&mut rest).filter(|_| count > 1).unwrap_or_default();
        parser.eat(&mut list, &["select"]);
        let list = parser.take_until(&mut list, |at| parser.starts_from(at));
        Some(parser.commas(list))
            .filter(|it| it.len() == count)
            .unwrap_or(vec![value.span.clone(); count])
    }

    pub fn value(&self, span: Span, column: Option<&Column>) -> Flow {
        let (script, tokens) = (self.script, &self.script.tokens[span.clone()]);
        let mut flow = Flow::default();
        let is_open = |it: &Token| {
            it.is("null") || (it.is("0") && script.dialect.rules().grammar.mysql_writes)
        };
        match (tokens, column) {
            ([only], Some(column)) if only.is("default") || (is_open(only) && column.serial) => {
                return Flow::of_default(column, script.dialect);
            }
            ([only], _) if matches!(only.kind, Kind::Number | Kind::Text) => {
                flow.literals.insert(only.unquoted().into_owned());
            }
            _ => {}
        }
        // A date stays the same all day, and so can be shown.
        let keeps_time = script.dialect == Dialect::Sqlite
            || column.is_none_or(|it| !it.type_name.eq_ignore_ascii_case("date"));
        let reads_now = script.dialect.rules().text.subscripts_and_casts
            && column.is_some_and(|it| it.type_name.starts_with("time"))
            || tokens.iter().any(|it| it.kind == Kind::Word && listed(TEMPORAL, &it.name));
        let (whole, carried) = (span.clone(), self.carried(span.clone()));
        for (at, token) in span.zip(tokens) {
            let (is_call, carries) = (is_call(&script.tokens, at), carried.contains(&at));
            let is_clock = match token.kind {
                Kind::Text | Kind::Quoted => {
                    reads_now && listed(&["now", "subsec*"], &token.unquoted().to_lowercase())
                }
                _ if is_call => {
                    let arguments = script.tokens[at + 1].partner - at - 2;
                    listed(CLOCK, &token.name)
                        || (arguments == 0 && listed(CLOCK_BY_DEFAULT, &token.name))
                        || (arguments == 1 && token.is("strftime"))
                }
                Kind::Word => token.name != "now" && listed(CLOCK, &token.name),
                _ => false,
            };
            flow.by_chance |= is_chance(&script.tokens, at);
            // Given a value, `last_insert_id` returns that.
            let is_passing = token.is("last_insert_id") && !script.is(at + 2, &[")"]);
            let is_next_value = token.is("next") && script.is(at + 1, &["value"]);
            if carries
                && (is_next_value || (is_call && listed(SEQUENCES, &token.name) && !is_passing))
            {
                flow.source = Freshness::Unforeseen;
            } else if carries && is_clock && keeps_time {
                flow.source = flow.source.max(Freshness::Clock);
            }
            let picks = token.kind == Kind::Word && is_choice(&token.name);
            // `datetime('now')` only spells the time.
            let is_spelling = is_call && listed(TEMPORAL, &token.name) && script.is(at + 3, &[")"]);
            flow.has_choice |= picks;
            flow.is_built |= carries
                && (token.kind == Kind::Operator
                    || (is_call
                        && !(picks
                            || is_clock
                            || is_spelling
                            || listed(LAST_NUMBERS, &token.name))));
            if !is_clock && self.is_operand(at) {
                for source in self.sources_of(at, &whole) {
                    flow.by_chance |= source.by_chance;
                    if carries {
                        flow.join(source);
                    }
                }
                if carries && is_call {
                    flow.calls.insert(token.name.to_lowercase());
                } else if carries {
                    flow.names.insert(token.name.to_lowercase());
                    flow.paths.insert(self.path(at));
                    flow.scope.extend(self.scope_of(at, &whole));
                }
            }
        }
        if flow.by_chance {
            flow.source = Freshness::Unforeseen;
        }
        // A subquery may bring data just as well.
        flow.has_choice |=
            flow.source != Freshness::Steady && tokens.iter().any(|it| it.is("select"));
        flow
    }

    /// Whether the token names a column, variable or function, and no type or part of the syntax.
    fn is_operand(&self, at: usize) -> bool {
        let (script, token) = (self.script, &self.script.tokens[at]);
        let is_type = script.is(at.wrapping_sub(1), &["::", "as"])
            || script.tokens.get(at + 1).is_some_and(|next| next.kind == Kind::Text);
        let is_syntax = is_reserved(token) || token.is_any(&["true", "false"]);
        token.is_name() && !is_type && !is_syntax && !script.is(at + 1, &["."])
    }

    fn subquery_around(&self, at: usize, whole: &Span) -> Option<Span> {
        let tokens = &self.script.tokens;
        let is_around = |open: &usize| {
            tokens[*open].partner > at && self.script.is(open + 1, &["select", "with"])
        };
        (whole.start..at).find(is_around).map(|open| open..tokens[open].partner)
    }

    fn scope_of(&self, at: usize, whole: &Span) -> Vec<String> {
        let is_row = self.path(at).starts_with("new.") || self.path(at).starts_with("old.");
        match self.subquery_around(at, whole).filter(|_| !is_row) {
            Some(query) => query.map(|at| self.name(at).to_lowercase()).collect(),
            None => vec!["*".into()],
        }
    }

    fn path(&self, at: usize) -> String {
        match at.checked_sub(2).filter(|_| self.script.is(at - 1, &["."])) {
            Some(qualifier) => format!("{}.{}", self.name(qualifier), self.name(at)).to_lowercase(),
            None => self.name(at).to_lowercase(),
        }
    }

    /// The columns of subqueries that the name at `at` could be.
    fn sources_of(&self, at: usize, whole: &Span) -> impl Iterator<Item = &Flow> {
        let (script, name) = (self.script, self.name(at));
        let table = match at.checked_sub(2) {
            _ if script.is_inserted_value(at) => Some("excluded".to_owned()),
            Some(qualifier) if script.is(at - 1, &["."]) => Some(self.name(qualifier)),
            _ => None,
        };
        let is_meant =
            move |source: &str| table.as_ref().map_or(source != "excluded", |it| it == source);
        let named: Vec<_> =
            self.subquery_around(at, whole).into_iter().flatten().map(|at| self.name(at)).collect();
        let common = self.common.iter().filter(move |(source, ..)| named.contains(source));
        let in_sight = self.known.iter().chain(common);
        in_sight.filter(move |(source, own, _)| *own == name && is_meant(source)).map(|it| &it.2)
    }

    /// The tokens of an expression whose values can end up in its result, unlike those of conditions.
    fn carried(&self, span: Span) -> BTreeSet<usize> {
        let script = self.script;
        let (mut carried, mut cases) = (BTreeSet::new(), Vec::new());
        let is_query = script.is(span.start, &["select", "with"]);
        for at in outermost(&script.tokens, span) {
            let token = &script.tokens[at];
            // For each open CASE, whether a condition is being read.
            if token.is("case") {
                cases.push(true);
            } else if token.is("end") {
                cases.pop();
            } else if let Some(is_condition) =
                cases.last_mut().filter(|_| token.is_any(&["when", "then", "else"]))
            {
                *is_condition = token.is("when");
            } else if token.is("from") && is_query {
                break;
            } else if cases.contains(&true) {
                continue;
            } else if token.is_any(COMPARISONS) || token.is_any(&["<>", "!=", "between"]) {
                return BTreeSet::new();
            } else if token.kind != Kind::Open {
                carried.insert(at);
            } else if !script.is(at.wrapping_sub(1), &["date", "exists", "filter", "over"]) {
                let parser = Parser::new(&script.tokens, script.dialect);
                let inner = at + 1..token.partner;
                let parts = if parser.is_subquery(at) { vec![inner] } else { parser.commas(inner) };
                carried.extend(parts.into_iter().flat_map(|part| self.carried(part)));
            }
        }
        carried
    }
}
