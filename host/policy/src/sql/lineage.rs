//! Follows protected columns through the queries and select lists of a statement.

use super::analysis::{Analysis, Mode, Traced, too_large};
use super::functions::{is_call, listed};
use super::lexer::{Kind, fold};
use super::parse::Parser;
use super::protection::Cover;
use super::scope::{Field, Scope, Shape, Source, Stop, Taint};
use super::syntax::{Branch, Clause, Cte, Expr, Item, Query, Select, Span, TableRef};

/// No engine returns more columns, and `SELECT *, *` doubles them at each level.
const MAX_COLUMNS: usize = 4096;
const LISTING: &[&str] = &["*_agg_*", "*agg", "group_concat", "json*_group_*"];

impl Analysis<'_> {
    pub fn query(&mut self, query: &Query, outer: Option<&Scope>) -> Traced<Shape> {
        Ok(self.query_of(query, outer, None)?.0)
    }

    pub fn ctes(&mut self, ctes: &[Cte], outer: Option<&Scope>) -> Traced<()> {
        for cte in self.in_order_of_use(ctes)? {
            let copied_outside = std::mem::take(&mut self.copied_queries);
            self.open_ctes += 1;
            let (shape, _) = self.query_of(&cte.query, outer, Some(cte))?;
            self.open_ctes -= 1;
            let mut shape = self.renamed(shape, &cte.columns)?;
            let copied = std::mem::replace(&mut self.copied_queries, copied_outside);
            let planning = &self.script.dialect.rules().planning;
            if planning.copies_common_tables || cte.materialized == Some(false) {
                self.cte_weights.insert(cte.name, cte.body.len() + copied);
            }
            if cte.materialized == Some(true) {
                shape.columns.iter_mut().for_each(|column| column.weight = 0);
            }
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

    /// Where one common table may read a later one, that one comes first.
    fn in_order_of_use<'c>(&mut self, ctes: &'c [Cte]) -> Traced<Vec<&'c Cte>> {
        let script = self.script;
        let is_forward = |table: &&TableRef| table.cte.is_some_and(|cte| cte > table.name);
        let forward: Vec<_> = script.tables.iter().filter(is_forward).collect();
        let (mut waiting, mut ordered): (Vec<_>, _) = (ctes.iter().collect(), Vec::new());
        self.spend(script.tables.len())?;
        while !waiting.is_empty() && !forward.is_empty() {
            self.spend(waiting.len() * waiting.len() * script.tables.len())?;
            let reads = |reader: &Cte, read: &Cte| {
                let mut tables = script.tables.iter();
                reader.name != read.name
                    && tables.any(|it| it.cte == Some(read.name) && reader.body.contains(&it.name))
            };
            let ready =
                waiting.iter().position(|cte| !waiting.iter().any(|other| reads(cte, other)));
            ordered.push(waiting.remove(ready.unwrap_or_default()));
        }
        ordered.append(&mut waiting);
        Ok(ordered)
    }

    /// Also returns the sources of the query's first select.
    pub fn query_of(
        &mut self,
        query: &Query,
        outer: Option<&Scope>,
        cte: Option<&Cte>,
    ) -> Traced<(Shape, Vec<Source>)> {
        self.ctes(&query.ctes, outer)?;
        let (mut scope, mut shapes) = (Scope::within(outer), Vec::new());
        for (position, branch) in query.branches.iter().enumerate() {
            let branch = self.branch(branch, outer)?;
            shapes.extend((query.branches.len() > 1).then(|| branch.output.clone()));
            if position == 0 {
                scope = branch;
            } else {
                self.combine(&mut scope.output, &branch.output)?;
            }
            if let Some(cte) = cte.filter(|_| position == 0) {
                let shape = self.result(&scope.output);
                self.ctes.insert(cte.name, self.renamed(shape, &cte.columns)?);
            }
        }
        if query.compares_rows {
            self.require_comparable(
                &scope.output,
                "in UNION, INTERSECT or EXCEPT (UNION ALL works)",
            )?;
        }
        if query.branches.len() > 1 {
            self.match_placeholders(query, &shapes, &scope.output);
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
        self.leave_groups_unsorted(query, &scope);
        let mut result = self.result(&scope.output);
        if !merges(query) {
            result.columns.iter_mut().for_each(|column| column.weight = 0);
        }
        Ok((result, scope.sources))
    }

    fn result(&mut self, output: &Shape) -> Shape {
        let columns = output.columns.iter().map(|field| self.leaving(field)).collect();
        Shape { columns, open: output.open }
    }

    pub fn is_comparable(&self, taint: &Taint) -> bool {
        taint.protection.cover == Cover::StandIn
            && taint.value_type.as_ref().is_some_and(|it| !it.defies_tokens)
            && self.mode != Mode::View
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
                scope.output = self.shape_of_values(rows);
            }
            Branch::Table { table, keyword } => {
                scope.add(self.table(*table)?);
                let (shape, list) = self.expand(*keyword, &scope, &scope.star, false)?;
                if let Some(list) = list {
                    self.splices.replace(*keyword..keyword + 1, format!("SELECT {list} FROM"));
                }
                scope.output = shape;
            }
        }
        Ok(scope)
    }

    /// As many columns as the first row has values. Each engine has its own names for them.
    fn shape_of_values(&self, rows: &Expr) -> Shape {
        let parser = Parser::new(&self.script.tokens, self.script.dialect);
        let mut first = rows.span.clone();
        parser.eat(&mut first, &["row"]);
        match parser.brackets(&mut first).filter(|row| !row.clone().any(|at| parser.is(at, "*"))) {
            Some(row) => {
                Shape { columns: vec![Field::default(); parser.commas(row).len()], open: false }
            }
            None => Shape::unknown(),
        }
    }

    fn select(&mut self, select: &Select, scope: &mut Scope) -> Traced<()> {
        self.lists_answer = false;
        self.from(&select.from, scope)?;
        // A subquery in the list may use the aliases before it.
        for item in &select.items {
            self.lists_answer = self.answer.as_ref() == Some(&select.span) && !select.distinct;
            let shape = self.item(item, scope)?;
            self.lists_answer = false;
            if !(scope.output.open || shape.open) {
                scope.known_positions += shape.columns.len();
            }
            scope.output.open |= shape.open;
            scope.output.columns.extend(shape.columns);
            if scope.output.columns.len() > MAX_COLUMNS {
                return Err(too_large());
            }
        }
        self.refuse_aliases_in_joins(&select.from, scope)?;
        if select.distinct {
            self.require_comparable(&scope.output, "with DISTINCT")?;
        }
        self.find_keys(select, scope)?;
        select.clauses.iter().try_for_each(|(clause, expr)| self.clause(*clause, expr, scope))
    }

    pub fn item(&mut self, item: &Item, scope: &Scope) -> Traced<Shape> {
        let span = item.expr.span.clone();
        let tokens = &self.script.tokens[span.clone()];
        let is_path =
            tokens.iter().all(|token| token.is_name() || token.kind == Kind::Dot || token.is("*"));
        match tokens {
            [star] if star.is("*") => return self.star(span, scope),
            [_, .., dot, star] if is_path && dot.kind == Kind::Dot && star.is("*") => {
                return self.qualified_star(span, scope);
            }
            _ => {}
        }
        let copied_before = self.copied_expressions;
        let mut field = match self.output(&item.expr, scope) {
            Err(Stop::Misuse(misuse))
                if self.mode == Mode::View && self.leaves_rows_alone(span.clone()) =>
            {
                let protection = misuse.protection.derived();
                let spelling = self.script.source(span.clone()).into_owned();
                Field {
                    taint: Some(Taint { protection, value_type: None }),
                    spelling,
                    ..Field::default()
                }
            }
            field => field?,
        };
        if is_path {
            self.list_openly(item, &field)?;
        }
        if let Some(alias) = item.alias {
            field = Field {
                taint: field.taint,
                place: field.place,
                is_null: field.is_null,
                ..self.field_named(alias)
            };
        }
        if self.script.dialect.rules().planning.copies_expressions {
            let own = if is_path { 0 } else { span.len() };
            field.weight = own + self.copied_expressions - copied_before;
        }
        Ok(Shape { columns: vec![field], open: tokens.last().is_some_and(|last| last.is("*")) })
    }

    fn list_openly(&mut self, item: &Item, field: &Field) -> Traced<()> {
        let (span, named) = (&item.expr.span, item.alias.map(|at| self.field_named(at)));
        let name = named.as_ref().unwrap_or(field).spelling.clone();
        if let Some((value, alias)) = self.listed_openly(field, &name, span.start)? {
            self.splices.replace(span.clone(), value);
            match item.alias {
                Some(at) => self.splices.replace(at..at + 1, alias),
                None => drop(self.splices.names.insert(span.start, alias)),
            }
        }
        Ok(())
    }

    /// Whether a view's expression affects only its own column, not which rows come or their order.
    fn leaves_rows_alone(&self, span: Span) -> bool {
        // The engine may sort the rows once for all aggregates, which one that lists them would show.
        let lists =
            |at: usize| !span.contains(&at) && listed(LISTING, &self.script.tokens[at].name);
        let sorts = span.clone().any(|at| self.script.is(at, &["distinct", "order"]));
        if sorts && (0..self.script.tokens.len()).any(lists) {
            return false;
        }
        !span.into_iter().any(|at| {
            let token = &self.script.tokens[at];
            let returns_set =
                || self.reach.functions().overloads(&token.name).iter().any(|f| f.returns_set);
            let picks_row = self.script.dialect.rules().calls.row_pickers.contains(&&*token.name);
            token.is("over") || (is_call(&self.script.tokens, at) && (picks_row || returns_set()))
        })
    }

    pub fn field_named(&self, at: usize) -> Field {
        let token = &self.script.tokens[at];
        let spelling = if self.script.dialect.rules().names.lowers_words {
            token.name.clone()
        } else {
            token.unquoted()
        };
        Field {
            name: fold(&spelling, self.script.dialect).into_owned(),
            spelling: spelling.into_owned(),
            ..Field::default()
        }
    }
}

/// Whether a planner can merge a query into the one around it.
fn merges(query: &Query) -> bool {
    let stops = |(clause, _): &(Clause, _)| matches!(clause, Clause::GroupBy | Clause::DistinctOn);
    let is_plain = |branch: &Branch| match branch {
        Branch::Select(select) => !select.distinct && !select.clauses.iter().any(stops),
        _ => true,
    };
    !query.compares_rows && query.branches.iter().all(is_plain)
}
