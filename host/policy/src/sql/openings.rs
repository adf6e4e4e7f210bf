//! The uses of a [partly masked](super::partial) column that read only its open part.

use super::MASKED;
use super::analysis::{Analysis, Mode, Traced};
use super::catalog::Family;
use super::cover::{Extra, Place};
use super::failing::COMPARISONS;
use super::lexer::Kind;
use super::mentions::Mention;
use super::partial::{Open, is_open};
use super::picking::{Picking, plain_text};
use super::scope::Field;
use super::splice::{literal, quote};
use super::syntax::{Factor, Joined, Span};
use super::uses::Site;

/// Each returns the value at the path that follows the document.
const EXTRACTORS: &[&str] =
    &["json_extract", "json_value", "json_extract_path_text", "jsonb_extract_path_text"];

fn open_of(field: &Field) -> Option<&Open> {
    field.taint.as_ref()?.protection.open.as_deref()
}

impl Analysis<'_> {
    fn column_at(&self, place: Place) -> Option<String> {
        let column = &self.covers.tables.get(&place.table)?.relation.columns[place.column];
        Some(quote(&column.name, self.script.dialect))
    }

    /// The name of an extra column that holds `value`, an expression on the table's real columns.
    fn computed(&mut self, table: usize, value: String) -> Traced<Option<String>> {
        let Some(covered) = self.covers.tables.get_mut(&table) else { return Ok(None) };
        let at = covered.computed.iter().position(|it| *it == value).unwrap_or_else(|| {
            covered.computed.push(value);
            covered.computed.len() - 1
        });
        self.extra(table, Extra::Computed(at))
    }

    /// The value in the open rows. In the rest it is NULL, or the placeholder if it `is_listed`.
    fn open_rows(&mut self, place: Place, open: &Open, is_listed: bool) -> Traced<Option<String>> {
        let (Open::Rows { by, keys }, Some(covered)) = (open, self.covers.tables.get(&place.table))
        else {
            return Ok(None);
        };
        let (dialect, column) = (self.script.dialect, &covered.relation.columns[place.column]);
        let keys: Vec<_> = keys.iter().map(|key| literal(key, dialect)).collect();
        let (test, value) = (
            format!("{} IN ({})", quote(by, dialect), keys.join(", ")),
            quote(&column.name, dialect),
        );
        let mark = if column.value_type.name.starts_with("json") { "\"" } else { "" };
        let value = match is_listed {
            true => format!(
                "CASE WHEN {test} THEN {value} WHEN {value} IS NOT NULL THEN '{mark}{MASKED}{mark}' END"
            ),
            false => (dialect.rules().hiding.only_if)(&test, &value, &column.value_type),
        };
        if keys.is_empty() { Ok(None) } else { self.computed(place.table, value) }
    }

    /// What the outermost select list reads in place of `field`, and the name that it must give that.
    ///
    /// The host takes out what is private, and the statement cannot refer to the name.
    pub(super) fn listed_openly(
        &mut self,
        field: &Field,
        name: &str,
        at: usize,
    ) -> Traced<Option<(String, String)>> {
        let open = field.taint.as_ref().and_then(|taint| taint.protection.open.clone());
        let place =
            field.place.filter(|place| self.lists_answer && self.is_ungrouped(place.table, at));
        let Some((open, place)) = open.zip(place) else { return Ok(None) };
        let value = match &*open {
            Open::Rows { .. } => self.open_rows(place, &open, true)?,
            _ => self.extra(place.table, Extra::Real(place.column))?,
        };
        let Some(value) = value else { return Ok(None) };
        let alias = self.covers.reserved(&format!("o{}", self.opened.len()));
        self.opened.insert(alias.clone(), (name.to_owned(), open));
        Ok(Some((value, alias)))
    }

    /// Notes the conditions that every row of each table in `entries` has passed.
    pub(super) fn note_join_conditions(&mut self, entries: &[Joined]) {
        for (at, entry) in entries.iter().enumerate() {
            let Factor::Table(table, _) = entry.factor else { continue };
            let own = Some(entry).filter(|it| !it.is_right && !it.is_full);
            let later = entries[at + 1..].iter().filter(|it| !it.is_left && !it.is_full);
            let conditions = own.into_iter().chain(later).flat_map(|it| &it.conditions);
            if self.covers.tables.contains_key(&table) {
                self.join_conditions.insert(table, conditions.map(|it| it.span.clone()).collect());
            }
        }
    }

    /// Has the name at `span` read the real value, if the statement keeps to open rows there.
    pub(super) fn reads_open_rows(
        &mut self,
        span: &Span,
        field: &Field,
        site: Site,
    ) -> Traced<bool> {
        let Some((open @ Open::Rows { by, keys }, place)) = open_of(field).zip(field.place) else {
            return Ok(false);
        };
        let script = self.script;
        self.spend(script.tokens.len())?;
        let reader = script.tables[place.table].reader.map(|at| &script.readers[at]);
        let joined = self.join_conditions.get(&place.table).into_iter().flatten().cloned();
        let mut conditions = joined.chain(reader.and_then(|it| it.filter.clone()));
        let mut columns =
            self.covers.tables.get(&place.table).into_iter().flat_map(|it| &it.relation.columns);
        let is_numbered = columns.any(|it| it.name == *by && it.value_type.family != Family::Text);
        let picking = Picking { script, table: place.table, by, keys, is_numbered };
        let is_picked = conditions.any(|it| picking.holds_in(it))
            || self
                .levels(span.start, site)?
                .into_iter()
                .any(|level| picking.guards(span.start, level));
        if self.mode == Mode::View || !is_picked {
            return Ok(false);
        }
        let Some(name) = self.open_rows(place, open, false)? else { return Ok(false) };
        self.pins.push((span.clone(), name));
        Ok(true)
    }

    /// The spans around `at`, from the inside out, as far as they are about the same row.
    fn levels(&mut self, at: usize, site: Site) -> Traced<Vec<Span>> {
        let (script, mut levels) = (self.script, Vec::new());
        for open in self.enclosing(at, site)? {
            let close = script.tokens[open].partner;
            levels.push(open + 1..close);
            if script.is(open - 1, &["over"])
                || script.is(close + 1, &["over", "filter", "ignore", "respect"])
            {
                return Ok(levels);
            }
        }
        levels.push(site.expr.span.clone());
        Ok(levels)
    }

    /// The end of the JSON arrow at `at`, which some engines' lexers cut in two.
    fn arrow_end(&self, at: usize, site: Site) -> Option<usize> {
        let is_cut = self.is(at, &["-"], site) && self.is(at + 1, &[">", ">>"], site);
        if is_cut {
            Some(at + 2)
        } else {
            self.is(at, &["->", "->>", "#>", "#>>"], site).then_some(at + 1)
        }
    }

    /// The keys that the string at `at` leads through, as far as it is plain.
    fn steps(&self, at: usize) -> Vec<&str> {
        let Some(text) = plain_text(self.script, at) else { return vec![""] };
        match text
            .strip_prefix("$.")
            .filter(|_| self.script.dialect.rules().hiding.json_part.is_some())
        {
            Some(path) => {
                let steps = path.split(['[', '*']).next().unwrap_or_default().split('.');
                let unquoted = steps.map(|it| {
                    it.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(it)
                });
                // An index, a wildcard or a quoted dot ends what is known of the path.
                let is_whole = !path.contains('*') && path.matches('"').count() % 2 == 0;
                let is_plain = !path.contains(['[', '*', '"']);
                unquoted
                    .take_while(|step| is_whole && !step.contains('"'))
                    .chain((!is_plain).then_some(""))
                    .collect()
            }
            None if self.script.is(at - 1, &["#>", "#>>"]) => {
                let list = text.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
                list.filter(|it| !it.contains('"'))
                    .unwrap_or_default()
                    .split(',')
                    .map(str::trim)
                    .collect()
            }
            None if text.starts_with(['$', '[']) => vec![""],
            None => vec![text],
        }
    }

    /// If `mention` is only the document of an open key, has a column of the cover read that key.
    /// Returns where reading goes on.
    pub(super) fn read_open_key(&mut self, mention: &Mention, site: Site) -> Traced<Option<usize>> {
        let open = mention.taint.protection.open.as_deref().filter(|_| self.mode != Mode::View);
        let Some((Open::Keys(keys), place)) = open.zip(mention.place) else { return Ok(None) };
        let (script, Span { start, end }) = (self.script, mention.span.clone());
        let is_argument = start > 1
            && self.is(start - 2, EXTRACTORS, site)
            && self.is(start - 1, &["("], site)
            && self.is(end, &[","], site)
            && self.is(end + 2, &[")"], site);
        let mut whole = if is_argument { start - 2..end + 3 } else { start..end };
        let mut steps = if is_argument { self.steps(end + 1) } else { Vec::new() };
        let mut paths = Vec::from_iter(is_argument.then_some(end + 1));
        while let Some(key) =
            self.arrow_end(whole.end, site).filter(|_| !is_argument && !is_open(&steps, keys))
        {
            steps.extend(self.steps(key));
            paths.push(key);
            whole.end = key + 1;
        }
        let before = self.token(whole.start.wrapping_sub(1), site);
        let binds_tighter = |at| self.is(at, &["::", "["], site) && !is_argument;
        let is_operand = before.is_some_and(|it| {
            it.is(".")
                || (it.kind == Kind::Operator
                    && !it.is_any(COMPARISONS)
                    && !is_argument
                    && script.dialect.rules().hiding.json_part.is_none())
        });
        let is_plain = (end..whole.end).all(|at| {
            script.tokens.get(at).is_some_and(|it| {
                !it.is_name() && (it.kind != Kind::Text || plain_text(self.script, at).is_some())
            })
        });
        let Some(column) = self.column_at(place).filter(|_| {
            is_open(&steps, keys) && is_plain && !is_operand && !binds_tighter(whole.end)
        }) else {
            return Ok(None);
        };
        let (before, last) =
            (script.source(whole.start..start), paths.last().copied().unwrap_or(end));
        let part = script.dialect.rules().hiding.json_part;
        let value = match part {
            Some(part) => {
                part(&column, &Vec::from_iter(paths.iter().map(|at| script.tokens[*at].text)))
            }
            None => format!("{before}{column}{}", script.source(end..whole.end)),
        };
        let Some(name) = self.computed(place.table, value)? else { return Ok(None) };
        // The last step is taken again, since its result compares and nests as no column does.
        let step = paths.iter().rev().nth(1).map_or(end, |path| path + 1)..last;
        let close = if is_argument { ")" } else { "" };
        self.keep_default_name(&whole, is_argument);
        self.splices.replace(
            whole.clone(),
            match part {
                Some(_) => format!("{before}{name}{} '$'{close}", script.source(step)),
                None => name,
            },
        );
        Ok(Some(whole.end))
    }

    /// PostgreSQL would name the entry of a select list after the cover's column.
    fn keep_default_name(&mut self, replaced: &Span, is_call: bool) {
        let script = self.script;
        let is_around = |entry: &&Span| entry.start <= replaced.start && replaced.end <= entry.end;
        let is_bare = |entry: &&Span| (entry.start..replaced.start).all(|at| script.is(at, &["("]));
        if let Some(entry) = script.unnamed.iter().rfind(is_around).filter(is_bare)
            && !script.dialect.rules().names.results_named_by_text
        {
            let name = if is_call { &*script.tokens[replaced.start].name } else { "?column?" };
            self.splices.names.insert(entry.start, quote(name, script.dialect));
        }
    }
}
