//! Set operations, whose branches may mix protected columns with other values.

use super::analysis::{Analysis, Mode, Traced};
use super::catalog::{Family, ValueType};
use super::lexer::Kind;
use super::protection::Cover;
use super::scope::{Field, Shape, Taint};
use super::splice::quote;
use super::syntax::{Branch, Clause, Item, Query, Select, Span};

impl Analysis<'_> {
    pub(super) fn combine(&self, first: &mut Shape, next: &Shape) -> Traced<()> {
        if let Some(taint) =
            first.taints().chain(next.taints()).next().filter(|_| first.open || next.open)
        {
            return Err(taint.misused("in a set operation with columns that cannot be counted"));
        }
        for (own, other) in first.columns.iter_mut().zip(&next.columns) {
            let cover = |field: &Field| field.taint.as_ref().map(|taint| taint.protection.cover);
            let stand_in =
                [&*own, other].into_iter().find(|field| cover(field) == Some(Cover::StandIn));
            if let Some(taint) = stand_in.and_then(|field| field.taint.as_ref())
                && cover(own) != cover(other)
                && !(own.is_null || other.is_null)
            {
                return Err(taint.misused("in a set operation with other values"));
            }
            let lookup = [&*own, other]
                .iter()
                .all(|field| field.taint.as_ref().is_some_and(|t| t.protection.lookup));
            if let (Some(own), Some(other)) = (&mut own.taint, &other.taint)
                && own.protection.cover == Cover::StandIn
                && own.protection.origin != other.protection.origin
            {
                // guard.toml lets others resolve tokens by column, so a mix belongs to none.
                own.protection.origin = "union.column".into();
            }
            if let (Some(own), Some(other)) = (&mut own.taint, &other.taint)
                && !own.shares_tokens_with(other)
            {
                own.value_type = None;
            }
            let opens_alike = own
                .taint
                .as_ref()
                .zip(other.taint.as_ref())
                .is_none_or(|(own, other)| own.protection.open == other.protection.open);
            own.is_null &= other.is_null;
            own.weight = own.weight.max(other.weight);
            if cover(other) > cover(own) {
                own.taint.clone_from(&other.taint);
            }
            for Taint { protection, .. } in own.taint.iter_mut() {
                protection.lookup = lookup;
                protection.open.take_if(|_| !opens_alike);
            }
        }
        Ok(())
    }

    /// A placeholder is text. Where types must match, the values beside it become text as well.
    pub(super) fn match_placeholders(&mut self, query: &Query, shapes: &[Shape], whole: &Shape) {
        let Some(as_text) = self.script.dialect.rules().hiding.beside_placeholder else { return };
        if self.mode == Mode::Revealing {
            return;
        }
        let branches = &query.branches;
        for ((branch, span), shape) in branches.iter().zip(&query.branch_spans).zip(shapes) {
            let is_listed = |select: &Select| {
                !select.items.iter().any(|it| self.script.is(it.expr.span.end - 1, &["*"]))
            };
            // Its entries must keep their types, or may be no part of a `CASE`.
            let is_rigid = |select: &Select| {
                let returns_set = |at: usize| {
                    self.reach
                        .functions()
                        .overloads(&self.script.tokens[at].name)
                        .iter()
                        .any(|it| it.returns_set)
                };
                select.items.iter().zip(1..).any(|(item, position)| {
                    self.compares_entry(select, item, position)
                        || item.expr.span.clone().any(returns_set)
                })
            };
            let is_first = std::ptr::eq(branch, &branches[0]);
            let select = match branch {
                Branch::Select(select) if is_listed(select) && (is_first || !is_rigid(select)) => {
                    select
                }
                _ => {
                    self.convert_whole(span, shape, whole, as_text);
                    continue;
                }
            };
            let entries = select.items.iter().zip(&shape.columns).zip(&whole.columns);
            for (((item, own), all), position) in entries.zip(1..) {
                let masked = all.taint.as_ref().filter(|it| it.protection.cover != Cover::StandIn);
                let of = masked.and_then(|taint| taint.value_type.as_ref());
                let span = &item.expr.span;
                // The first branch names the columns, and the engine may have a name for any longer entry.
                let loses_name = is_first
                    && own.spelling.is_empty()
                    && span.len() > 1
                    && span.clone().any(|at| {
                        self.script.is(at, &["(", "[", "::", "case", "at", "collate"])
                            || self.script.tokens[at].kind == Kind::Text
                    });
                let is_other = own.taint.is_none()
                    && !(loses_name || self.compares_entry(select, item, position));
                let Some(of) = of.filter(|of| is_other && of.family != Family::Text) else {
                    continue;
                };
                let [before, after] = as_text(of);
                self.splices.replace(span.start..span.start, before);
                self.splices.replace(span.end..span.end, after);
                let name = if own.spelling.is_empty() { "?column?" } else { &own.spelling };
                self.splices.names.insert(span.start, quote(name, self.script.dialect));
            }
        }
    }

    /// The same for a branch without a list of its own, which gets one around it.
    fn convert_whole(
        &mut self,
        span: &Span,
        shape: &Shape,
        whole: &Shape,
        as_text: fn(&ValueType) -> [String; 2],
    ) {
        let (mut entries, mut names, mut converts) = (Vec::new(), Vec::new(), false);
        for (at, all) in whole.columns.iter().enumerate() {
            let masked = all.taint.as_ref().filter(|it| it.protection.cover != Cover::StandIn);
            let is_other = shape.columns.get(at).is_none_or(|own| own.taint.is_none());
            let of = masked
                .and_then(|it| it.value_type.as_ref())
                .filter(|of| is_other && of.family != Family::Text);
            let ([before, after], name) = (
                of.map(|of| as_text(of)).unwrap_or_default(),
                self.covers.reserved(&format!("b{at}")),
            );
            let shown = if all.spelling.is_empty() { "?column?" } else { &all.spelling };
            entries
                .push(format!("{before} {name} {after} AS {}", quote(shown, self.script.dialect)));
            names.push(name);
            converts |= of.is_some();
        }
        if converts && shape.columns.len() == names.len() {
            self.splices
                .replace(span.start..span.start, format!("SELECT {} FROM (", entries.join(", ")));
            self.splices.replace(
                span.end..span.end,
                format!(") AS {}({})", self.covers.reserved("branch"), names.join(", ")),
            );
        }
    }

    /// Whether a select could group by an entry of its list, whose values may differ more as text.
    fn compares_entry(&self, select: &Select, item: &Item, position: usize) -> bool {
        let names_it = |at: usize| {
            let token = &self.script.tokens[at];
            (token.kind == Kind::Number && token.text.parse() == Ok(position))
                || item
                    .alias
                    .is_some_and(|it| self.script.could_name(at, &self.script.column_name(it)))
        };
        select.distinct
            || select.clauses.iter().any(|(clause, key)| {
                matches!(clause, Clause::GroupBy | Clause::DistinctOn)
                    && key.span.clone().any(names_it)
            })
    }
}
