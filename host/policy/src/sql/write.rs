//! The permit to try out, and later commit, a list of changes.

use super::MASKED;
use super::analysis::{Analysis, Mode, Traced};
use super::catalog::{Catalog, Column, Name, Relation, RelationKind};
use super::flow::{Flow, Flows};
use super::freshness::{Freshness, is_chance};
use super::functions::{is_call, listed};
use super::lexer::{Kind, lex_own};
use super::parse::Parser;

use super::reach::Reach;
use super::scope::{self, Scope, Shape};
use super::splice::Splices;
use super::stand_ins::{Slots, StandIns};
use super::syntax::{Branch, Clause, Script, Span, Statement, Verb, Write};
use crate::private::Marker;
use crate::rights::{Access, Standing};
use crate::stand_in::find_tokens;
use crate::{Error, Result, Rule};

const MAX_STATEMENTS: usize = 200;

/// Changes in the form in which they may run.
#[non_exhaustive]
pub struct WritePermit<'a> {
    pub reach: Reach<'a>,
    pub changes: Vec<Change<'a>>,
    pub slots: Slots,
    pub lookups: Vec<String>,
}

/// One statement, whole and in the parts from which an engine builds its own form of it.
#[non_exhaustive]
pub struct Change<'a> {
    pub verb: Verb,
    pub table: &'a Relation,
    /// As the agent wrote it, for people to read.
    pub written: String,
    pub sql: String,
    pub is_upsert: bool,
    /// The names in its `ON CONFLICT (…)`.
    pub conflict_columns: Vec<String>,
    pub with: String,

    pub target: String,
    /// Its `PARTITION (…)`.
    pub partitions: String,
    /// The name that the statement has for its table.
    pub qualifier: String,
    pub assignments: String,
    pub from: String,
    pub filter: String,
    pub rest: String,
    /// For an update or delete, a query for the rows that it changes.
    pub matching: Option<String>,
    /// The same query as the agent could have written it.
    pub matching_query: Option<String>,
    /// For an insert, the rows that it brings.
    pub source: Option<Source>,
    pub flows: Flows,
    /// Whether the statement's mere success could say something about protected or unreadable values.
    pub is_blind: bool,
}

#[non_exhaustive]
pub struct Source {
    /// The statement before the query for the rows, that query, and what follows it.
    pub head: String,
    pub query: String,
    pub tail: String,
    /// How many they are, if the statement lists them.
    pub rows: Option<usize>,
    /// Whether a `LIMIT` can be put on the query.
    pub takes_limit: bool,
}

impl Script<'_> {
    /// Refuses anything but changes to rows, which needs no catalog to tell.
    pub fn require_writes(&self) -> Result<()> {
        self.writes().map(drop)
    }

    /// The statements without comments and spacing, so that a retry is recognised.
    pub fn canonical(&self) -> String {
        let tokens = self.tokens.iter().filter(|token| token.kind != Kind::Semicolon);
        let is_foldable = |token: &super::Token| {
            token.kind == Kind::Word && !self.dialect.rules().names.server_folds_tables
        };
        tokens
            .map(|token| if is_foldable(token) { &*token.name } else { token.text })
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn writes(&self) -> Result<Vec<&Write>> {
        if self.statements.len() > MAX_STATEMENTS {
            let message = format!("a proposal holds at most {MAX_STATEMENTS} statements");
            return Err(Rule::SizeLimit.refuse(message, "combine them, or split the proposal"));
        }
        let writes = self.statements.iter().map(|statement| match statement {
            Statement::Write(write) => Ok(&**write),
            Statement::Read { .. } | Statement::Show { .. } => Err(Rule::Syntax.refuse(
                "a proposal holds only INSERT, UPDATE and DELETE",
                "send queries to `db_query`",
            )),
        });
        writes.collect()
    }
}

impl<'a> WritePermit<'a> {
    pub fn new(
        script: &Script,
        catalog: &'a Catalog,
        access: &'a Access<'a>,
        stand_ins: &StandIns,
    ) -> Result<Self> {
        let respelled = script.respelled(catalog)?;
        let reread =
            respelled.as_deref().map(|sql| Script::parse(sql, script.dialect)).transpose()?;
        let script = reread.as_ref().unwrap_or(script);
        let writes = script.writes()?;
        let mut reach = Reach::of(script, catalog, access)?;
        let mut tables = Vec::new();
        for write in &writes {
            let table = script.find(&script.tables[write.target], catalog);
            let table =
                table.ok_or_else(|| Error::failed("the table to change cannot be found"))?;
            check_target(table, write, catalog, access)?;
            refuse_unshown_values(script, write, table, catalog)?;
            tables.push(table);
        }
        let ((), rewritten) = Analysis::new(script, &reach, stand_ins, Mode::Covered)
            .run(|analysis| writes.iter().try_for_each(|write| analysis.write(write)))?;
        reach.real_uses = rewritten.real_uses;
        let parts = Parts { script, reach: &reach, splices: &rewritten.splices };
        let mut changes = Vec::new();
        for (write, table) in writes.into_iter().zip(tables) {
            script.check_target(write, table, &reach, &rewritten.splices)?;
            parts.refuse_placeholders(write, table)?;
            parts.refuse_uncounted_values(write)?;
            parts.refuse_state(write)?;

            changes.push(parts.change(write, table));
        }
        refuse_unsteady(script, &reach, &changes)?;
        Ok(Self { reach, changes, slots: rewritten.slots, lookups: rewritten.lookups })
    }

    /// The tables in which it may change or delete rows that are there.
    pub fn altered_tables(&self) -> Vec<Name> {
        let altering = self.changes.iter().filter(|it| it.verb != Verb::Insert || it.is_upsert);
        let names: std::collections::BTreeSet<_> =
            altering.map(|it| it.table.full_name()).collect();
        names.into_iter().collect()
    }
}

/// Refuses what would hold locks for nothing, and what no two runs would agree on.
fn refuse_unsteady(script: &Script, reach: &Reach, changes: &[Change]) -> Result<()> {
    let views = reach.relations.iter().filter(|it| it.kind == RelationKind::View);
    let views = views.filter_map(|view| lex_own(view.definition.as_ref()?, script.dialect).ok());
    let waiting = script.dialect.rules().calls.waiting;
    let waits = |tokens: &[super::Token]| {
        let is_called = |at: usize| super::functions::may_call(tokens, at, script.dialect);
        (0..tokens.len()).any(|at| listed(waiting, &tokens[at].name) && is_called(at))
    };
    if waits(&script.tokens) || { views }.any(|tokens| waits(&tokens)) {
        let message = "a proposal cannot sleep, since others would wait for its locks";
        return Err(Rule::Function.refuse(message, "leave that function out"));
    }
    let counts_by_chance = |at: usize| {
        makes_rows(script, reach, at) && {
            let arguments = at + 1..script.tokens[at + 1].partner;
            arguments.into_iter().any(|at| is_chance(&script.tokens, at))
        }
    };
    if changes.iter().any(|change| change.flows.picks_by_chance)
        || (0..script.tokens.len()).any(counts_by_chance)
    {
        return Err(Rule::DryRun.refuse(
            "the statement picks its rows by chance, so no preview would hold for the commit",
            "select the rows first and name their keys; for the time, use now()",
        ));
    }
    Ok(())
}

/// Whether a set-returning function is called at `at`.
fn makes_rows(script: &Script, reach: &Reach, at: usize) -> bool {
    let overloads =
        || reach.catalog.functions.get(&*script.tokens[at].name).filter(|all| !all.is_empty());
    is_call(&script.tokens, at)
        && overloads().is_some_and(|all| all.iter().all(|it| it.returns_set))
}

/// Refuses a change to values that the images of the table's rows would lack.
fn refuse_unshown_values(
    script: &Script,
    write: &Write,
    table: &Relation,
    catalog: &Catalog,
) -> Result<()> {
    let row_ids = script.dialect.rules().names.row_ids;
    let is_row_id = |at: &usize| {
        let name = script.column_name(*at);
        row_ids.contains(&&*name)
            && !table.columns.iter().any(|it| it.serial || it.name.eq_ignore_ascii_case(&name))
    };
    if write.assignments.iter().flat_map(|it| &it.columns).chain(&write.columns).any(is_row_id) {
        return Err(Rule::DryRun.refuse(
            "a `rowid` that is no column cannot be previewed",
            "leave it to the database",
        ));
    }
    let children = catalog.reach([table], |it| it.children.iter());
    let reaches_them = write.verb != Verb::Insert && !script.tables[write.target].only;
    if reaches_them && children.iter().any(|it| it.columns.len() > table.columns.len()) {
        return Err(Rule::DryRun.refuse(
            format!(
                "tables that inherit from `{}` have more columns, which its preview would lack",
                table.label()
            ),
            "write ONLY before its name, and change each of those by its own",
        ));
    }
    Ok(())
}

fn check_target(table: &Relation, write: &Write, catalog: &Catalog, access: &Access) -> Result<()> {
    if table.is_view() || table.kind == RelationKind::VirtualTable {
        return Err(Rule::DryRun.refuse(
            format!("`{}` is no plain table, so its changes cannot be previewed", table.label()),
            "change the table that holds the rows",
        ));
    }
    // Which rows match, and what they held, is a read.
    let reads = write.verb != Verb::Insert || write.is_upsert;
    access.require_readable(
        &table.label(),
        if reads { catalog.standing(access, table) } else { Standing::Readable },
    )
}

impl Analysis<'_> {
    fn write(&mut self, write: &Write) -> Traced<()> {
        (self.target, self.conflict_columns) = (Some(write.target), write.conflict_columns.clone());
        self.ctes(&write.ctes, None)?;
        let mut inserted = Scope::default();
        if let Some(source) = &write.source {
            let (shape, sources) = self.query_of(source, None, None)?;
            if let Some(taint) = shape.taints().next() {
                return Err(taint.misused("as the source of another value"));
            }
            // `ON DUPLICATE KEY UPDATE` sees the tables that the rows come from.
            if self.script.dialect.rules().grammar.mysql_writes {
                sources.into_iter().for_each(|source| inserted.add(source));
            }
        }
        let mut scope = Scope::within(Some(&inserted));
        scope.add(self.table(write.target)?);
        if write.is_upsert {
            scope.add(scope::Source {
                name: "excluded".into(),
                qualifier: "excluded".into(),
                shape: Shape::unknown(),
                ..scope::Source::default()
            });
        }
        self.from(&write.from, &mut scope)?;
        for assignment in &write.assignments {
            self.expr(&assignment.value, Clause::Assignment, &scope)?;
        }
        self.expr(&write.filter, Clause::Where, &scope)?;
        self.expr(
            &write.rest,
            if write.verb == Verb::Insert { Clause::Where } else { Clause::OrderBy },
            &scope,
        )?;
        write.returning.iter().try_for_each(|item| self.item(item, &scope).map(drop))
    }
}

/// Cuts a rewritten script into its changes.
struct Parts<'a> {
    script: &'a Script<'a>,
    reach: &'a Reach<'a>,
    splices: &'a Splices,
}

impl Parts<'_> {
    fn refuse_placeholders(&self, write: &Write, table: &Relation) -> Result<()> {
        let unspliced = write
            .span
            .clone()
            .filter(|at| !self.splices.covers(*at) && !write.filter.span.contains(at));
        let mut texts = unspliced
            .map(|at| &self.script.tokens[at])
            .filter(|t| matches!(t.kind, Kind::Text | Kind::Quoted));
        let scrubs = self.reach.protected(table).any(|(_, it)| it.open.is_some());
        let has_marker =
            |text: &str| scrubs && Marker::ALL.iter().any(|it| text.contains(it.text()));
        match texts.find(|token| token.text.contains(MASKED) || has_marker(token.text) || !find_tokens(token.text).is_empty())
        {
            Some(_) => Err(Rule::MaskedColumn.refuse(
                format!("the statement would store `{MASKED}`, a marker or a token in place of a real value"),
                "leave that column out; a token can only select rows",
            )),
            None => Ok(()),
        }
    }

    /// The rows of an insert are counted first, and must then come out the same.
    fn refuse_state(&self, write: &Write) -> Result<()> {
        let script = self.script;
        let sets_state = |at| {
            script.is(at, &["last_insert_id"])
                && script.is(at + 1, &["("])
                && !script.is(at + 2, &[")"])
        };
        if write.source_span.clone().any(sets_state) {
            let message =
                "`LAST_INSERT_ID(…)` makes each run of the query differ from the one before";
            return Err(
                Rule::DryRun.refuse(message, "give it a value only after ON DUPLICATE KEY UPDATE")
            );
        }
        Ok(())
    }

    /// A list of values is counted by its brackets.
    fn refuse_uncounted_values(&self, write: &Write) -> Result<()> {
        let Some([Branch::Values(rows)]) = write.source.as_ref().map(|it| &it.branches[..]) else {
            return Ok(());
        };
        let (tokens, mut at) = (&self.script.tokens, rows.span.start);
        let parser = Parser::new(tokens, self.script.dialect);
        while at < rows.span.end {
            if makes_rows(self.script, self.reach, at) {
                return Err(Rule::DryRun.refuse(
                    format!(
                        "`{}` makes several rows, which cannot be counted inside VALUES",
                        tokens[at].name
                    ),
                    "write INSERT … SELECT",
                ));
            }
            let is_subquery = tokens[at].kind == Kind::Open && parser.is_subquery(at);
            at = if is_subquery { tokens[at].partner } else { at + 1 };
        }
        Ok(())
    }

    fn source(&self, write: &Write) -> Source {
        let (script, span) = (self.script, &write.source_span);
        let render = |span: Span| self.splices.render(script, span);
        let rows = match write.source.as_ref().map(|query| &query.branches[..]) {
            None => Some(1),
            Some([Branch::Values(rows)]) => {
                Some(Parser::new(&script.tokens, script.dialect).commas(rows.span.clone()).len())
            }
            Some(_) => None,
        };
        let has_limit =
            span.clone().any(|at| script.is(at, script.dialect.rules().grammar.limit_words));
        match rows {
            _ if span.is_empty() => Source {
                head: String::new(),
                query: String::new(),
                tail: String::new(),
                rows,
                takes_limit: false,
            },
            _ => Source {
                head: render(write.span.start..span.start),
                query: render(span.clone()),
                tail: render(span.end..write.span.end),
                rows,
                takes_limit: rows.is_none() && !has_limit,
            },
        }
    }

    fn change<'c>(&self, write: &Write, table: &'c Relation) -> Change<'c> {
        let script = self.script;
        let render = |span: &Span| self.splices.render(script, span.clone());
        let flows = Flows::of(script, write, table);
        // A default can collide with another row's value, as a guess would.
        let collides = |column: &Column| {
            let is_unique =
                table.indexes.iter().any(|it| it.unique && it.columns.contains(&column.name));
            let is_constant =
                || Flow::of_default(column, script.dialect).source == Freshness::Steady;
            flows.inserts
                && is_unique
                && column.default.as_ref().is_some_and(|it| it != "NULL")
                && is_constant()
        };
        let given = table
            .columns
            .iter()
            .zip(&flows.assigned)
            .filter(|(column, assigned)| **assigned || collides(column));
        let given: Vec<_> = given.map(|(column, _)| &column.name).collect();
        let is_update = write.verb == Verb::Update || write.is_upsert;

        let target = &script.tables[write.target];
        let qualifier = script.tokens[target.alias.name.unwrap_or(target.name)].text.to_owned();
        let matching = |splices: &Splices| {
            let parts = [
                ("", &write.with),
                (&format!(" SELECT {qualifier}.* FROM "), &write.target_span),
                (", ", &write.from_span),
                (" WHERE ", &write.filter.span),
                (" ", &write.rest.span),
            ];
            let mut query = String::new();
            for (keyword, span) in parts.into_iter().filter(|(_, span)| !span.is_empty()) {
                query += keyword;
                query += &splices.render(script, span.clone());
            }
            (write.verb != Verb::Insert).then_some(query)
        };
        Change {
            verb: write.verb,
            table,
            written: script.source(write.span.clone()).into_owned(),
            sql: render(&write.span),
            is_upsert: write.is_upsert,
            conflict_columns: write
                .conflict_columns
                .clone()
                .filter(|at| script.tokens[*at].is_name())
                .map(|at| script.column_name(at).into_owned())
                .collect(),
            with: render(&write.with),
            target: render(&write.target_span),
            partitions: render(&target.partitions),
            assignments: render(&write.assignments_span),
            from: render(&write.from_span),
            filter: render(&write.filter.span),
            rest: render(&write.rest.span),
            matching: matching(self.splices),
            matching_query: matching(&Splices::default()),
            qualifier,
            is_blind: !self.reach.is_readable(table)
                || self.reach.weighs_protected(table, &given, is_update),
            source: (write.verb == Verb::Insert).then(|| self.source(write)),
            flows,
        }
    }
}
