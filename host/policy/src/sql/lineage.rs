//! Follows protected columns through the queries and select lists of a statement.

use std::collections::{BTreeMap, BTreeSet};

use super::functions::is_call;
use super::lexer::{Kind, fold};
use super::protection::{Cover, Protection};
use super::reach::Reach;
use super::scope::{Field, Scope, Shape, Source, StarPart, Stop, Taint};
use super::splice::{Splices, Sql, StandIns, quote};
use super::syntax::{Branch, Clause, Cte, Item, Query, Script, Select, Span};
use crate::Rule;
use crate::config::Dialect;

/// No engine returns more columns, and `SELECT *, *` doubles them at each level.
const MAX_COLUMNS: usize = 4096;
/// Name comparisons, which grow with names times columns. This many take a fraction of a second.
const MAX_STEPS: usize = 30_000_000;

pub(super) type Traced<T> = Result<T, Stop>;

pub(super) struct Analysis<'a> {
    pub script: &'a Script<'a>,
    pub reach: &'a Reach<'a>,
    pub stand_ins: &'a StandIns,
    /// A view's text cannot be spliced, so its results stay raw.
    pub in_view: bool,
    pub splices: Splices,
    /// The literals that `lookup` columns are matched against.
    pub lookups: BTreeSet<String>,
    /// Whether the spliced text compares or returns real values.
    pub handles_values: bool,
    /// How many common tables are being read around the present place.
    pub open_ctes: usize,
    /// By the token of their name.
    pub ctes: BTreeMap<usize, Shape>,
    /// The protected columns that each common table had when it was first read.
    pub assumed: BTreeMap<usize, usize>,
    steps: usize,
}

impl<'a> Analysis<'a> {
    pub fn new(
        script: &'a Script<'a>,
        reach: &'a Reach<'a>,
        stand_ins: &'a StandIns,
        in_view: bool,
    ) -> Self {
        Self {
            script,
            reach,
            stand_ins,
            in_view,
            splices: Splices::default(),
            lookups: BTreeSet::new(),
            handles_values: false,
            open_ctes: 0,
            ctes: BTreeMap::new(),
            assumed: BTreeMap::new(),
            steps: 0,
        }
    }

    pub fn spend(&mut self, steps: usize) -> Traced<()> {
        self.steps += steps;
        if self.steps <= MAX_STEPS { Ok(()) } else { Err(too_large()) }
    }

    pub fn query(&mut self, query: &Query, outer: Option<&Scope>) -> Traced<Shape> {
        self.query_of(query, outer, None)
    }

    pub fn ctes(&mut self, ctes: &[Cte], outer: Option<&Scope>) -> Traced<()> {
        for cte in ctes {
            self.open_ctes += 1;
            let shape = self.query_of(&cte.query, outer, Some(cte))?;
            self.open_ctes -= 1;
            let shape = self.renamed(shape, &cte.columns)?;
            if let Some(taint) = shape.taints().next()
                && self
                    .assumed
                    .get(&cte.name)
                    .is_some_and(|assumed| *assumed != shape.taints().count())
            {
                return Err(taint.misused("in the recursive part of WITH only"));
            }
            let scope = Scope { output: shape, ..Scope::default() };
            self.expr(&cte.options, Clause::OrderBy, &scope)?;
            self.ctes.insert(cte.name, scope.output);
        }
        Ok(())
    }

    fn query_of(
        &mut self,
        query: &Query,
        outer: Option<&Scope>,
        cte: Option<&Cte>,
    ) -> Traced<Shape> {
        self.ctes(&query.ctes, outer)?;
        let mut scope = Scope::within(outer);
        for (position, branch) in query.branches.iter().enumerate() {
            let branch = self.branch(branch, outer)?;
            if position == 0 {
                scope = branch;
            } else {
                self.combine(&mut scope.output, branch.output)?;
            }
            if let Some(cte) = cte.filter(|_| position == 0) {
                self.ctes.insert(cte.name, self.renamed(scope.output.clone(), &cte.columns)?);
            }
        }
        if query.compares_rows {
            self.require_comparable(
                &scope.output,
                "in UNION, INTERSECT or EXCEPT (UNION ALL works)",
            )?;
        }
        if query.branches.len() > 1 {
            // SQLite matches ORDER BY against the expressions of any branch.
            let mut by_name = query.clauses.iter().filter(|(_, key)| {
                let first = self.script.tokens.get(key.span.start);
                first.is_some_and(|key| {
                    key.kind != Kind::Number && scope.output.named(&key.name).next().is_none()
                })
            });
            if let Some(taint) = scope.output.taints().next()
                && by_name.any(|(clause, _)| *clause == Clause::OrderBy)
            {
                return Err(
                    taint.misused("in a set operation that is not ordered by a result column")
                );
            }
        }
        for (clause, expr) in &query.clauses {
            self.clause(*clause, expr, &scope)?;
        }
        Ok(scope.output)
    }

    fn combine(&self, first: &mut Shape, next: Shape) -> Traced<()> {
        if let Some(taint) =
            first.taints().chain(next.taints()).next().filter(|_| first.open || next.open)
        {
            return Err(taint.misused("in a set operation with VALUES or a function's `*`"));
        }
        for (own, other) in first.columns.iter_mut().zip(next.columns) {
            let cover = |field: &Field| field.taint.as_ref().map(|taint| taint.protection.cover);
            let stand_in =
                [&*own, &other].into_iter().find(|field| cover(field) == Some(Cover::StandIn));
            if let Some(taint) = stand_in.and_then(|field| field.taint.as_ref())
                && cover(own) != cover(&other)
            {
                return Err(taint.misused("in a set operation with other values"));
            }
            let lookup = [&*own, &other]
                .iter()
                .all(|field| field.taint.as_ref().is_some_and(|t| t.protection.lookup));
            if let (Some(own), Some(other)) = (&mut own.taint, &other.taint)
                && own.protection.cover == Cover::StandIn
                && own.protection.origin != other.protection.origin
            {
                // guard.toml lets others resolve tokens by column, so a mix belongs to none.
                own.protection.origin = "union.column".into();
            }
            if cover(&other) > cover(own) {
                own.taint = other.taint;
            }
            own.taint.iter_mut().for_each(|taint| taint.protection.lookup = lookup);
        }
        Ok(())
    }

    pub fn is_comparable(&self, taint: &Taint) -> bool {
        taint.protection.cover == Cover::StandIn && !self.in_view
    }

    fn require_comparable(&self, shape: &Shape, usage: &'static str) -> Traced<()> {
        shape
            .taints()
            .find(|taint| !self.is_comparable(taint))
            .map_or(Ok(()), |taint| Err(taint.misused(usage)))
    }

    fn branch<'p>(&mut self, branch: &Branch, outer: Option<&'p Scope<'p>>) -> Traced<Scope<'p>> {
        let mut scope = Scope::within(outer);
        match branch {
            Branch::Select(select) => self.select(select, &mut scope)?,
            Branch::Nested(query) => scope.output = self.query(query, outer)?,
            Branch::Values(rows) => {
                self.expr(rows, Clause::Arguments, &scope)?;
                scope.output = Shape::unknown();
            }
            Branch::Table { table, keyword } => {
                scope.add(self.table(*table)?);
                let (shape, list) = self.expand(&scope, &scope.star)?;
                if let Some(list) = list {
                    let mut select = Sql::same("SELECT ".into());
                    select.append(&list);
                    select.push(" FROM");
                    self.splices.replace(*keyword..keyword + 1, select);
                }
                scope.output = shape;
            }
        }
        Ok(scope)
    }

    fn select(&mut self, select: &Select, scope: &mut Scope) -> Traced<()> {
        self.from(&select.from, scope)?;
        let mut output = Shape::default();
        for item in &select.items {
            let shape = self.item(item, scope)?;
            output.open |= shape.open;
            output.columns.extend(shape.columns);
            if output.columns.len() > MAX_COLUMNS {
                return Err(too_large());
            }
        }
        if select.distinct {
            self.require_comparable(&output, "with DISTINCT")?;
        }
        scope.output = output;
        select.clauses.iter().try_for_each(|(clause, expr)| self.clause(*clause, expr, scope))
    }

    pub fn item(&mut self, item: &Item, scope: &Scope) -> Traced<Shape> {
        let span = item.expr.span.clone();
        let tokens = &self.script.tokens[span.clone()];
        let is_path =
            tokens.iter().all(|token| token.is_name() || token.kind == Kind::Dot || token.is("*"));
        match tokens {
            [star] if star.is("*") => return self.star(span, scope, &scope.star),
            [.., table, dot, star] if is_path && dot.kind == Kind::Dot && star.is("*") => {
                let Some(source) = scope.source(&table.name) else { return Ok(Shape::unknown()) };
                let mut alone = Scope::default();
                alone.add(source.clone());
                return self.star(span, &alone, &alone.star);
            }
            _ => {}
        }
        let splices = self.splices.len();
        let mut field = match self.output(&item.expr, scope) {
            Err(Stop::Misuse(misuse)) if self.in_view && self.leaves_rows_alone(span.clone()) => {
                let protection =
                    Protection { cover: Cover::Derived, lookup: false, ..misuse.protection };
                Field { taint: Some(Taint { protection, raw: true }), ..Field::default() }
            }
            field => field?,
        };
        if let Some(alias) = item.alias {
            field = Field { taint: field.taint, ..self.field_named(alias) };
        } else if self.splices.len() > splices && !field.spelling.is_empty() {
            // The engine would name the column after the splice.
            let name = crate::text::prefix(&field.spelling, 250);
            self.splices.replace(
                span.end..span.end,
                Sql::same(format!("AS {}", quote(name, self.script.dialect))),
            );
        }
        Ok(Shape { columns: vec![field], open: tokens.last().is_some_and(|last| last.is("*")) })
    }

    /// Whether a view's expression affects only its own column, not which rows come or their order.
    fn leaves_rows_alone(&self, span: Span) -> bool {
        !span.into_iter().any(|at| {
            let token = &self.script.tokens[at];
            let returns_set =
                || self.reach.functions().overloads(&token.name).iter().any(|f| f.returns_set);
            // SQLite takes the other columns from the row that holds the minimum.
            let picks_row = self.script.dialect == Dialect::Sqlite && token.is_any(&["min", "max"]);
            token.is("over") || (is_call(&self.script.tokens, at) && (picks_row || returns_set()))
        })
    }

    pub fn field_named(&self, at: usize) -> Field {
        let token = &self.script.tokens[at];
        let spelling = if self.script.dialect == Dialect::Postgres {
            token.name.clone()
        } else {
            token.unquoted()
        };
        Field {
            name: fold(&spelling, self.script.dialect).into_owned(),
            spelling: spelling.into_owned(),
            taint: None,
        }
    }

    fn star(&mut self, span: Span, scope: &Scope, parts: &[StarPart]) -> Traced<Shape> {
        let (shape, list) = self.expand(scope, parts)?;
        if let Some(list) = list {
            self.splices.replace(span, list);
        }
        Ok(shape)
    }

    /// The columns behind a star, and the list that replaces it if any of them is raw.
    fn expand(&mut self, scope: &Scope, parts: &[StarPart]) -> Traced<(Shape, Option<Sql>)> {
        self.spend(parts.len() * (10 + scope.sources.len()))?;
        let columns = parts.iter().filter_map(|part| scope.field(*part)).cloned().collect();
        let mut shape = Shape {
            columns,
            open: parts.iter().any(|part| matches!(part, StarPart::Unknown { .. })),
        };
        let Some(raw) = shape.taints().find(|taint| taint.raw).cloned().filter(|_| !self.in_view)
        else {
            return Ok((shape, None));
        };
        let source_of = |part: &StarPart| match *part {
            StarPart::Column { source, .. } | StarPart::Unknown { source } => Some(source),
            StarPart::Merged { .. } => None,
        };
        let mut entries = Vec::new();
        for run in parts.chunk_by(|a, b| source_of(a) == source_of(b)) {
            let source = source_of(&run[0]).map(|source| &scope.sources[source]);
            let qualifier =
                source.filter(|s| !s.qualifier.is_empty()).map(|s| format!("{}.", s.qualifier));
            let is_whole = |s: &Source| {
                s.parts(0).count() == run.len() && !s.shape.taints().any(|taint| taint.raw)
            };
            if let Some(qualifier) = qualifier.as_ref().filter(|_| source.is_some_and(is_whole)) {
                entries.push(Sql::same(format!("{qualifier}*")));
                continue;
            }
            for part in run {
                let is_unique = |field: &&Field| match source.filter(|_| qualifier.is_some()) {
                    Some(source) => source.shape.named(&field.name).count() == 1,
                    None => source.is_none() || shape.named(&field.name).count() == 1,
                };
                self.spend(shape.columns.len())?;
                let field =
                    scope.field(*part).filter(|field| !field.name.is_empty()).filter(is_unique);
                let field = field.ok_or_else(|| {
                    raw.misused("through `*` beside unnamed or repeated columns; list the columns")
                })?;
                let name = quote(&field.spelling, self.script.dialect);
                let column = format!("{}{name}", qualifier.as_deref().unwrap_or_default());
                let mut entry = self.covered(&column, field.taint.as_ref());
                if field.taint.as_ref().is_some_and(|taint| taint.raw) {
                    entry.push(&format!(" AS {name}"));
                }
                entries.push(entry);
            }
        }
        shape
            .columns
            .iter_mut()
            .filter_map(|column| column.taint.as_mut())
            .for_each(|taint| taint.raw = false);
        let list = entries.into_iter().reduce(|mut list, entry| {
            list.push(", ");
            list.append(&entry);
            list
        });
        Ok((shape, list))
    }
}

fn too_large() -> Stop {
    Rule::SizeLimit
        .refuse("the statement has too many tables and columns to check", "split it up")
        .into()
}
