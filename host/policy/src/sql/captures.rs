//! Statements that would reach through a view or a column's type to what is not granted.

use super::catalog::{Relation, RelationKind};
use super::keywords::{SET_OPERATORS, is_reserved};
use super::lexer::{Kind, Token, could_be};
use super::protection::mentions;
use super::reach::Reach;
use super::syntax::Script;
use super::syntax_error;
use crate::{Result, Rule};

const INDEX_READERS: &[&str] =
    &["bm25", "fts5_get_locale", "highlight", "match", "matchinfo", "offsets", "snippet"];

impl Reach<'_> {
    pub(super) fn refuse_captures(&self, script: &Script) -> Result<()> {
        self.refuse_truth_as_name(script)?;
        self.refuse_catalog_types(script)?;
        self.refuse_search_of_hidden_rows(script)
    }

    /// Where `true` is first of all a name, a view in a subquery takes it from the query around it.
    fn refuse_truth_as_name(&self, script: &Script) -> Result<()> {
        let mut views = self.relations.iter().filter_map(|view| view.definition.as_deref());
        let has_truth =
            |text: &str| ["true", "false"].iter().any(|it| mentions(text, it, script.dialect));
        if !(script.dialect.rules().names.truth_is_a_name && views.any(has_truth)) {
            return Ok(());
        }
        let is_truth =
            |name: &str| ["true", "false"].iter().any(|it| name.eq_ignore_ascii_case(it));
        let could_be_alias = |pair: &[Token]| {
            let awaits_value = matches!(pair[0].kind, Kind::Operator | Kind::Comma | Kind::Open)
                || (is_reserved(&pair[0]) && !pair[0].is_any(&["as", "null"]));
            is_truth(&pair[1].unquoted()) && (pair[1].is_declared || !awaits_value)
        };
        let mut columns = self.named.iter().flat_map(|relation| &relation.columns);
        let is_named =
            script.tokens.windows(2).any(could_be_alias) || columns.any(|it| is_truth(&it.name));
        if is_named && (script.readers.len() > 1 || script.require_read().is_err()) {
            let message = "a column called `true` or `false` would change what a view means";
            return Err(syntax_error(message, "give it another name"));
        }
        Ok(())
    }

    /// Any number or text that meets a column such as a `regclass` is looked up in the catalog.
    fn refuse_catalog_types(&self, script: &Script) -> Result<()> {
        let tokens = &script.tokens;
        let is_entry = |at: usize| {
            let start = if at >= 2 && script.is(at - 1, &["."]) { at - 2 } else { at };
            script.unnamed.contains(&(start..at + 1))
        };
        let only_lists = script.readers.len() == 1
            && !tokens.iter().any(|it| it.is_any(SET_OPERATORS) || it.is_any(&["natural", "with"]))
            && script.tables.iter().all(|it| it.alias.columns.is_empty() && !it.in_named_join);
        for table in script.stored_tables().filter(|table| !table.is_target) {
            let columns = script.find(table, self.catalog).into_iter().flat_map(|it| &it.columns);
            for column in columns.filter(|it| self.functions().looks_up_names(&it.value_type.name))
            {
                let mut uses = (0..tokens.len()).filter(|at| script.could_name(*at, &column.name));
                if script.may_need(table, column) && !(only_lists && uses.all(is_entry)) {
                    let (name, type_name) = (&column.name, &column.value_type.name);
                    return Err(Rule::Function.refuse(
                        format!("`{name}` is a `{type_name}`, so whatever meets it is looked up in the catalog"),
                        format!("select it by itself, or have \"{type_name}\" added to `functions`"),
                    ));
                }
            }
        }
        Ok(())
    }

    /// A full-text score follows the words of all the table's rows.
    fn refuse_search_of_hidden_rows(&self, script: &Script) -> Result<()> {
        let is_searched = |view: &Relation| {
            let lists = (1..script.tokens.len()).filter(|at| {
                script.is(at - 1, &["match"])
                    || (script.is(*at, &["against"]) && !script.is(at - 1, &[")"]))
            });
            let names = lists.flat_map(|at| at - 1..=script.tokens[at].partner);
            { names }
                .any(|at| view.columns.iter().any(|it| could_be(&script.tokens[at].name, &it.name)))
        };
        let searches = self.hides_rows && script.tokens.iter().any(|token| token.is("against"));
        if searches
            && self.named.iter().any(|view| self.leaves_out_hidden_rows(view) && is_searched(view))
        {
            let message = "a full-text search would also weigh the rows that the view leaves out";
            return Err(Rule::NotGranted.refuse(message, "search it with LIKE"));
        }
        // These reach every column of a full-text index, through whichever one a view passes on.
        let is_call = |at: usize| {
            script.is(at + 1, &["("]) && INDEX_READERS.contains(&&*script.tokens[at].name)
        };
        let is_beneath = |part: &&Relation| {
            part.kind == RelationKind::VirtualTable
                && self.named.iter().all(|it| !it.is(part))
                && !self.is_readable(part)
        };
        if self.relations.iter().any(is_beneath)
            && (0..script.tokens.len()).any(|at| script.is(at, &["match"]) || is_call(at))
        {
            let message =
                "a full-text function would also read the columns that the view leaves out";
            return Err(Rule::NotGranted
                .refuse(message, "search it with LIKE, or have the full-text table granted"));
        }
        Ok(())
    }
}
