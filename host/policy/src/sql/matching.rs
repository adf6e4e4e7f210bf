//! Comparisons of a protected column with literals: issued tokens, and the guesses of a lookup.

use super::analysis::{Analysis, Mode, Traced};
use super::catalog::{Family, ValueType};
use super::lexer::Kind;
use super::mentions::Mention;
use super::scope::Stop;
use super::stand_ins::is_valid;
use super::syntax::Span;
use super::syntax_error;
use super::uses::Site;
use crate::Rule;
use crate::stand_in::find_tokens;

impl Analysis<'_> {
    /// The string, the date, or the number with its sign, that starts at `at`.
    pub(super) fn literal_at(&self, at: usize, site: Site) -> Option<Span> {
        let is_signed = self.is(at, &["-"], site);
        let is_date = self.is(at, &["date"], site);
        let last = at + usize::from(is_signed || is_date);
        match self.token(last, site)?.kind {
            Kind::Number if !is_date => Some(at..last + 1),
            Kind::Text if !is_signed => Some(at..last + 1),
            _ => None,
        }
    }

    /// Where lists are sorted, plain equalities that an `OR` joins would be turned into one.
    pub(super) fn equality(&self, a: &str, b: &str) -> String {
        match self.script.dialect.rules().planning.sorts_lists {
            true => format!("({a} = {b} AND {a} = {b})"),
            false => format!("{a} = {b}"),
        }
    }

    /// What the engine would take a literal for beside a column. None unless that is plain from its text,
    /// so that the budget counts it as one guess.
    fn guess(&self, literal: &Span, of: &ValueType) -> Option<String> {
        let token = &self.script.tokens[literal.end - 1];
        // The engine has rules of its own for a year of fewer digits.
        let is_short_year = of.name == "year" && token.unquoted().len() != 4;
        if is_short_year || (literal.len() > 1 && token.kind == Kind::Text && of.name != "date") {
            return None;
        } else if token.kind == Kind::Number {
            // Elsewhere the text would be read as a number, so that `'012 Main St'` equals 12.
            let is_numeric = matches!(of.family, Family::Integer | Family::Decimal | Family::Float);
            if !is_numeric && !self.script.dialect.rules().planning.numbers_take_column_type {
                return None;
            }
            let sign = if literal.len() > 1 { "-" } else { "" };
            return number(&format!("{sign}{}", token.text.replace('_', "")), of);
        }
        let escapes =
            self.script.dialect.rules().text.backslash_escapes && token.text.contains('\\');
        let text =
            Some(token.unquoted()).filter(|_| token.text.starts_with(['\'', '"']) && !escapes)?;
        Some(match of.family {
            Family::Integer | Family::Decimal | Family::Float => {
                number(text.trim(), of).unwrap_or_else(|| text.into_owned())
            }
            Family::Binary if !text.starts_with("\\x") => format!("\\x{}", hex::encode(&*text)),
            _ => text.into_owned(),
        })
    }

    /// The condition that a `lookup` column in lower case is the string at `at`, itself lowered if `lowers`.
    pub(super) fn lowered_match(
        &mut self,
        column: &Mention,
        at: usize,
        lowers: bool,
        site: Site,
    ) -> Traced<Option<String>> {
        let is_text = |of: &&ValueType| [Family::Text, Family::Caseless].contains(&of.family);
        let may_look_up =
            column.taint.protection.lookup && site.is_before_grouping() && self.mode != Mode::View;
        let Some(of) = column.taint.value_type.as_deref().filter(is_text).filter(|_| may_look_up)
        else {
            return Ok(None);
        };
        let is_string = self.token(at, site).is_some_and(|it| it.kind == Kind::Text);
        let Some(guess) = is_string.then(|| self.guess(&(at..at + 1), of)).flatten() else {
            return Ok(None);
        };
        let Some(real) = self.real(column)? else { return Ok(None) };
        // In lower case, PostgreSQL's padded text is plain text.
        let name = if of.name.ends_with("bpchar") { "text" } else { &of.name };
        let value = self
            .binder
            .values(&guess, Some(Kind::Text), &ValueType { name: name.into(), ..of.clone() })
            .concat();
        self.lookups.insert(guess);
        self.matched.insert(column.taint.protection.origin.clone());
        self.real_uses.compares = true;
        Ok(Some(self.equality(
            &format!("lower({real})"),
            &if lowers { format!("lower({value})") } else { value },
        )))
    }

    /// Compares a column with issued tokens, or under `lookup` with what the agent typed.
    pub(super) fn match_literals(
        &mut self,
        column: &Mention,
        span: Span,
        literals: &[Span],
        negated: bool,
        site: Site,
    ) -> Traced<bool> {
        let (dialect, protection) = (self.script.dialect, &column.taint.protection);
        let Some(value_type) = column.taint.value_type.clone() else { return Ok(false) };
        let real = if site.is_before_grouping() { self.real(column)? } else { None };
        let may_look_up = protection.lookup
            && !value_type.ungroupable
            && real.is_some()
            && !negated
            && self.mode != Mode::View;
        let (mut texts, mut is_from_elsewhere) = (Vec::new(), false);
        for literal in literals {
            let text = self.script.tokens[literal.end - 1].unquoted();
            if self.is_comparable(&column.taint) && find_tokens(&text) == [&*text] {
                let issued =
                    self.binder.stand_ins.issued.get(&*text).ok_or_else(|| not_issued(&text))?;
                is_from_elsewhere |=
                    !issued.columns.iter().any(|column| **column == *protection.origin);
                // Another column may have spelled the same number otherwise.
                let whole = match value_type.family {
                    Family::Integer => number(&issued.value, &value_type),
                    Family::Float if !issued.value.contains('e') => {
                        Some(issued.value.trim_end_matches('0').trim_end_matches('.').into())
                    }
                    _ => None,
                };
                let whole = whole.filter(|_| issued.value.contains('.'));
                texts.push((whole.unwrap_or_else(|| issued.value.clone()), None));
            } else if let Some(guess) = self.guess(literal, &value_type).filter(|_| may_look_up) {
                if !is_valid(&guess, &value_type) {
                    let message =
                        format!("a literal is no value of the type of `{}`", protection.origin);
                    return Err(syntax_error(message, "`db_describe` shows the type").into());
                }
                self.lookups.insert(guess.clone());
                self.matched.insert(protection.origin.clone());
                // A list takes the column's own precision, as a string does.
                let is_listed = literals.len() > 1 && value_type.family == Family::Float;
                texts.push((
                    guess,
                    Some(if is_listed {
                        Kind::Text
                    } else {
                        self.script.tokens[literal.end - 1].kind
                    }),
                ));
            } else {
                return Ok(false);
            }
        }
        // The host cannot tell if such a type would take the value, and the engine's error would quote it.
        let takes_any =
            dialect == crate::config::Dialect::MySql && value_type.name.contains("time");
        let as_text = value_type.ungroupable
            || (is_from_elsewhere && value_type.family == Family::Other && !takes_any);
        let text_type =
            ValueType { family: Family::Text, name: "text".into(), ..ValueType::default() };
        let as_text = as_text && (real.is_some() || !value_type.ungroupable);
        let compared = if as_text { &text_type } else { &*value_type };
        let mut values: Vec<_> = texts
            .iter()
            .flat_map(|(text, typed)| self.binder.values(text, *typed, compared))
            .collect();
        self.real_uses.compares |= real.is_some();
        let name = match real {
            Some(real) if as_text => (dialect.rules().hiding.text)(&real, &value_type),
            Some(real) => real,
            None => {
                let carries = matches!(self.mode, Mode::Carrying | Mode::Revealing);
                values = values
                    .iter()
                    .map(|value| self.binder.token(value, compared, carries))
                    .collect();
                self.shown(column)
            }
        };
        let text = match &values[..] {
            [_, _, ..] if !dialect.rules().planning.sorts_lists => {
                format!("{name} IN ({})", values.join(", "))
            }
            _ => values
                .iter()
                .map(|value| self.equality(&name, value))
                .collect::<Vec<_>>()
                .join(" OR "),
        };
        let text = match negated {
            // A value that the column's type cannot hold is bound as NULL.
            true if is_from_elsewhere => {
                format!("CASE WHEN {name} IS NOT NULL THEN NOT COALESCE({text}, FALSE) END")
            }
            true => format!("NOT ({text})"),
            false => text,
        };
        self.splice_predicate(span, &text);
        Ok(true)
    }
}

/// A decimal number as a column of the type would spell it.
fn number(written: &str, of: &ValueType) -> Option<String> {
    /// Beyond this, a float no longer holds every whole number.
    const EXACT: f64 = 9e15;
    if let Ok(whole) = written.parse::<i128>() {
        return Some(whole.to_string());
    }
    let value = written.parse::<f64>().ok()?;
    Some(match of.family {
        Family::Text => format!("{value:?}"),
        Family::Mixed => value.to_string(),
        Family::Integer if value.abs() < EXACT => value.to_string(),
        _ => written.to_owned(),
    })
}

fn not_issued(token: &str) -> Stop {
    let help = "use a token from an answer of this connection; if its rows came by chance, select them again by key";
    Rule::StandIn.refuse(format!("`{token}` was not issued for this connection"), help).into()
}
