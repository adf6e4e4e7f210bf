//! Names that the engine may take for a protected column, although the analysis does not.

use super::analysis::{Analysis, Traced};
use super::lexer::{Kind, could_be, fold};
use super::protection::mentions;
use super::scope::{Field, Found, Qualifier, Scope, Shape};
use super::syntax::{Clause, Expr, Factor, Joined, Span};

impl Analysis<'_> {
    /// Whether `İ` is `i`, or `é` is `e`, can depend on the server and even on the table.
    pub(super) fn refuse_doubtful_spelling(
        &self,
        span: &Span,
        scope: &Scope,
        found: &Found,
    ) -> Traced<()> {
        if !self.has_odd_names {
            return Ok(());
        }
        let written = self.script.tokens[span.end - 1].unquoted();
        let mut candidates = self.with_qualifier(span, |qualifier| scope.fields(qualifier));
        candidates.retain(|field| could_be(&field.spelling, &written));
        let is_settled = match (found, &candidates[..]) {
            (Found::Column(..), [_]) => true,
            _ => candidates.iter().all(|field| field.spelling.eq_ignore_ascii_case(&written)),
        };
        match candidates.iter().find_map(|field| field.taint.as_ref()) {
            Some(taint) if !is_settled => {
                Err(taint.misused("beside a name that differs only in case or accents"))
            }
            _ => Ok(()),
        }
    }

    /// An engine makes up names such as `email:1` or `column2` where a column's own is missing or taken.
    pub(super) fn refuse_made_up_name(
        &self,
        at: usize,
        scope: &Scope,
        found: &Found,
    ) -> Traced<()> {
        let (token, dialect) = (&self.script.tokens[at], self.script.dialect);
        if !dialect.rules().names.results_named_by_text {
            return Ok(());
        }
        let looks_made_up = |name: &str| {
            let position = name.strip_prefix("column");
            name.contains([':', '(']) || position.is_some_and(|it| it.parse::<u16>().is_ok())
        };
        let (is_known, is_made_up) =
            (matches!(found, Found::Column(..)), looks_made_up(&token.name));
        let could_be_named = |shape: &Shape, field: &Field| match &*field.name {
            "" if !is_known => {
                is_made_up
                    || token.kind == Kind::Quoted
                    || mentions(&field.spelling, &token.name, dialect)
            }
            "" | "true" | "false" => is_made_up,
            name => is_made_up && (looks_made_up(name) || shape.named(name).count() > 1),
        };
        let in_subqueries = scope.subqueries().flat_map(|shape| {
            shape.columns.iter().filter(move |it| it.taint.is_some() && could_be_named(shape, it))
        });
        // The last word of an entry may be its alias, even if it is a keyword elsewhere.
        let in_list = scope.outputs().filter(|field| {
            field.name.is_empty()
                && !is_known
                && fold(&field.spelling, dialect).ends_with(&*token.name)
        });
        match in_subqueries.chain(in_list).find_map(|field| field.taint.as_ref()) {
            Some(taint) => Err(taint.misused("under a name that the database makes up")),
            None => Ok(()),
        }
    }

    /// Where joins are flat, their conditions and calls can use the aliases of the select list.
    pub(super) fn refuse_aliases_in_joins(
        &mut self,
        entries: &[Joined],
        scope: &Scope,
    ) -> Traced<()> {
        if !(self.script.dialect.rules().names.flat_joins && scope.output.is_tainted()) {
            return Ok(());
        }
        for entry in entries {
            match &entry.factor {
                Factor::Group { inner, .. } => self.refuse_aliases_in_joins(inner, scope)?,
                Factor::Function { call, .. } => self.refuse_aliases(call, scope)?,
                Factor::Table(..) | Factor::Derived { .. } => {}
            }
            entry.conditions.iter().try_for_each(|it| self.refuse_aliases(it, scope))?;
        }
        Ok(())
    }

    fn refuse_aliases(&mut self, expr: &Expr, scope: &Scope) -> Traced<()> {
        let script = self.script;
        let is_bare = |at: &usize| {
            script.tokens[*at].is_name()
                && !script.is(at - 1, &["."])
                && !script.is(at + 1, &[".", "("])
        };
        for at in expr.span.clone().filter(is_bare) {
            self.spend(scope.size())?;
            let found = scope.resolve(Qualifier::default(), &script.tokens[at].name, false);
            if let Found::Alias(Field { taint: Some(taint), .. }) = found {
                return Err(taint.misused(Clause::Join.usage()));
            }
            self.refuse_made_up_name(at, scope, &found)?;
        }
        Ok(())
    }
}
