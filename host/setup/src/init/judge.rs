//! Judges each column by its name, its type, a sample of its values and its relations, together.

use std::collections::{BTreeMap, BTreeSet};

use leine_policy::private::{
    Hint, Marker, find, hint, holds_credentials, is_about_people, is_free_text, is_login,
    is_person_role, is_uuid, is_written,
};

use super::values::{
    Known, ends_in, hides_more, is_enumeration, is_persons_name, is_prose, is_random, is_reference,
    is_serialized, is_street, is_switch, may_unlock, share,
};
use super::{Column, Content, Table};

/// A column is taken for what this share of its sampled values is.
const SHARE: f64 = 0.3;
/// They may be long, but agents sort, group and search by them.
const LABELS: &str = "title name label subject headline";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Treatment {
    Mask,
    /// A mask, on a column by which people are known.
    Login,
    Scrub,
    /// A mask but for these keys of JSON, or of the rows' column `by`.
    Keys {
        by: Option<String>,
        open: BTreeSet<String>,
    },
}

#[derive(Clone, Debug)]
pub struct Verdict<'a> {
    pub table: &'a Table,
    pub column: &'a str,
    pub treatment: Treatment,
    /// It quotes no value.
    pub reason: &'static str,
}

type Finding = (Treatment, &'static str);

impl Table {
    pub(super) fn is_about_people(&self) -> bool {
        is_about_people(&self.name, self.columns.iter().map(|it| &*it.name))
    }
}

/// How many of a column's sampled values have a private shape.
#[derive(Default)]
struct Shapes {
    in_part: usize,
    /// Those that are nothing else.
    whole: usize,
    emails: usize,
}

/// A column while it is judged.
struct Case<'a> {
    table: &'a Table,
    column: &'a Column,
    values: Vec<&'a str>,
    shapes: Shapes,
}

impl<'a> Case<'a> {
    fn new(table: &'a Table, column: &'a Column) -> Self {
        let (values, mut shapes) = (column.sampled(), Shapes::default());
        let is_card = |it: &str| matches!(find(it)[..], [(_, Marker::Card)]);
        // Some article numbers and versions look like phone numbers and IP addresses.
        let has_codes = is_reference(&column.name) && share(&values, is_card) < 0.8;
        let is_code = |it: &str| has_codes && it.bytes().all(|b| b.is_ascii_digit() || b == b'.');
        let has_text = column.content != Content::Plain;
        for value in values.iter().filter(|it| has_text && !is_code(it)) {
            let found = find(value);
            let is_all = |length: usize| {
                length * 10 >= value.trim().len() * 8 && !value.starts_with(['{', '['])
            };
            let whole = found.iter().find(|(at, _)| is_all(at.len()));
            shapes.in_part += usize::from(!found.is_empty());
            shapes.whole += usize::from(whole.is_some());
            shapes.emails += usize::from(matches!(whole, Some((_, Marker::Email))));
        }
        Self { table, column, values, shapes }
    }

    fn is_common(&self, count: usize) -> bool {
        count > 0 && count as f64 >= self.values.len() as f64 * SHARE
    }

    fn often(&self, test: impl Fn(&str) -> bool) -> bool {
        share(&self.values, test) >= SHARE
    }

    fn always(&self, test: impl Fn(&str) -> bool) -> bool {
        !self.values.is_empty() && self.values.iter().all(|it| test(it))
    }

    fn is_private_by_name(&self) -> bool {
        let Column { name, data_type, .. } = self.column;
        match hint(&self.table.name, name, data_type) {
            Hint::Harmless => false,
            Hint::Possible if ends_in(name, "name") => {
                self.values.is_empty() || self.often(is_persons_name)
            }
            // What else it may hold is found by its content.
            Hint::Possible if ends_in(name, LABELS) || is_free_text(name) => false,
            Hint::Possible => {
                !(self.always(is_switch)
                    || self.always(is_time)
                    || (!self.values.is_empty() && is_enumeration(&self.values)))
            }
            Hint::Likely => !self.always(|it| is_switch(it) || is_time(it)),
            Hint::Certain => true,
        }
    }

    fn holds_keys(&self) -> bool {
        let Column { name, is_key, .. } = self.column;
        let is_plain_key =
            |it: &str| is_random(it) && !it.starts_with(['{', '[']) && !it.contains("://");
        let is_session = name.to_lowercase().contains("sess") && ends_in(name, "id");
        if is_session || (holds_credentials(&self.table.name) && *is_key) {
            // Beside the credential itself, a UUID only joins.
            let has_another = self.table.columns.iter().any(|it| {
                it.name != *name && ends_in(&it.name, "token key hash secret code digest")
            });
            let is_bearer = !has_another
                && ends_in(name, "id")
                && (is_session || self.column.refers_to.is_none());
            return self.often(|it| is_plain_key(it) || (is_bearer && is_uuid(it)))
                || (self.values.is_empty() && *is_key && is_reference(name));
        }
        let is_named_key = ends_in(name, "key code") && self.table.is_about_people();
        !is_key
            && self.often(|it| {
                (is_plain_key(it) && may_unlock(name, it)) || (is_named_key && is_uuid(it))
            })
    }

    /// What needs no knowledge of other columns.
    fn by_itself(&self) -> Option<Finding> {
        let (table, column) = (self.table, self.column);
        let is_label = table
            .columns
            .iter()
            .any(|it| it.key_column(table).is_some_and(|key| key.name == column.name));
        let is_join_key = column.refers_to.is_some() && self.shapes.whole == 0;
        let is_known_by = self.is_common(self.shapes.emails) || is_login(&column.name);
        let mask = if is_known_by && column.content != Content::Plain {
            Treatment::Login
        } else {
            Treatment::Mask
        };
        let reason = if (is_label && !self.is_common(self.shapes.whole)) || is_join_key {
            return None;
        } else if self.is_private_by_name() {
            "by its name"
        } else if column.content == Content::Plain || column.key_column(table).is_some() {
            return None;
        } else if self.is_common(self.shapes.whole) || self.often(is_street) {
            "holds addresses, numbers or credentials"
        } else if self.holds_keys() {
            "holds random keys"
        } else if is_person_role(&column.name) && self.often(is_persons_name) {
            "holds names"
        } else {
            return None;
        };
        Some((mask, reason))
    }

    fn repeats(&self, known: &Known) -> bool {
        let is_copy = |it: &&&str| {
            (known.has(it) && find(it).is_empty()) || (!is_prose(it) && known.names_someone(it))
        };
        let copies = self.values.iter().filter(is_copy).count();
        let is_everywhere =
            share(&self.values, |it| known.has(it) || known.names_someone(it)) > 0.5;
        !is_reference(&self.column.name)
            && (is_everywhere || (copies >= 3 && copies * 20 >= self.values.len()))
    }

    /// Whether most values equal a private one of their own row, or hold two as the words for a search do.
    fn quotes_its_row(&self, private: &[&Column]) -> bool {
        let quotes = |(row, value): &(usize, &Option<String>)| {
            let value = value.as_deref().unwrap_or_default().to_lowercase();
            let parts = private.iter().filter_map(|it| it.sample.get(*row)?.as_deref());
            let quoted: Vec<_> =
                parts.filter(|it| it.len() > 3 && value.contains(&it.to_lowercase())).collect();
            quoted.len() > 1 || quoted.iter().any(|it| it.len() == value.len())
        };
        !private.is_empty()
            && self.column.sample.iter().enumerate().filter(quotes).count() * 2 > self.values.len()
    }

    fn is_written(&self) -> bool {
        let name = &self.column.name;
        let is_text = match self.values.is_empty() {
            true => is_written(name),
            false => self.often(is_prose) && !ends_in(name, LABELS),
        };
        let is_listed = !self.values.is_empty() && is_enumeration(&self.values);
        (is_free_text(name) && !is_listed) || (is_text && self.table.is_about_people())
    }

    /// For a column that is not private as a whole by itself.
    fn beside(&self, known: &Known, private: &[&Column]) -> Option<Finding> {
        let (table, column) = (self.table, self.column);
        if column.content == Content::Plain || column.refers_to.is_some() {
            return None;
        }
        let finding = if let Some(by) = column.key_column(table) {
            let open = column.row_keys(by, table, known);
            (Treatment::Keys { by: Some(by.name.clone()), open }, "keys and values")
        } else if let Some(open) = column.json_keys(table, known) {
            (Treatment::Keys { by: None, open }, "JSON")
        } else if self.repeats(known) || self.quotes_its_row(private) {
            (Treatment::Mask, "repeats private values")
        } else if self.often(|it| is_serialized(it) && hides_more(it)) {
            (Treatment::Mask, "serialized values with keys or addresses")
        } else if self.shapes.in_part > 0 {
            (Treatment::Scrub, "some values hold addresses, numbers or credentials")
        } else if self.often(is_serialized) || ["xml", "hstore"].contains(&&*column.data_type) {
            (Treatment::Scrub, "serialized values")
        } else if self.is_written() {
            (Treatment::Scrub, "people write here")
        } else if column.content == Content::Bytes && self.is_opaque() {
            (Treatment::Mask, "bytes that could hold anything")
        } else {
            return None;
        };
        // Bytes cannot be masked in part.
        Some(if column.content == Content::Bytes { (Treatment::Mask, finding.1) } else { finding })
    }

    fn is_opaque(&self) -> bool {
        let Column { name, data_type, is_key, .. } = self.column;
        let is_unread = match self.values.is_empty() {
            true => !data_type.contains('('),
            false => self.often(|it| it.contains([char::REPLACEMENT_CHARACTER, '\0'])),
        };
        is_unread && !is_key && !is_reference(name)
    }
}

/// A date with a time, also as bare digits.
fn is_time(value: &str) -> bool {
    matches!(
        value.as_bytes(),
        [b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _, b' ' | b'T', _, _, b':', ..]
    ) || (value.len() == 14 && value.starts_with("20") && value.parse::<u64>().is_ok())
}

/// The columns that need protection, in the order of their tables.
pub fn judge(tables: &[Table]) -> Vec<Verdict<'_>> {
    let columns =
        tables.iter().flat_map(|table| table.columns.iter().map(move |column| (table, column)));
    let cases: Vec<_> = columns.map(|(table, column)| Case::new(table, column)).collect();
    let mut findings: Vec<_> = cases.iter().map(Case::by_itself).collect();
    let (mut known, mut private) = (Known::default(), BTreeMap::<_, Vec<_>>::new());
    for (case, _) in cases.iter().zip(&findings).filter(|(_, finding)| finding.is_some()) {
        known.add(&case.column.name, &case.values);
        private.entry(case.table.label()).or_default().push(case.column);
    }
    for (case, finding) in cases.iter().zip(&mut findings).filter(|(_, finding)| finding.is_none())
    {
        *finding = case.beside(&known, private.entry(case.table.label()).or_default());
    }
    spread(&cases, &mut findings);
    let verdicts = cases.iter().zip(findings).filter_map(|(case, finding)| {
        let (treatment, reason) = finding?;
        Some(Verdict { table: case.table, column: &case.column.name, treatment, reason })
    });
    verdicts.collect()
}

/// Protects the columns that take their values from protected ones.
fn spread(cases: &[Case], findings: &mut [Option<Finding>]) {
    let mut by_table = BTreeMap::<_, Vec<_>>::new();
    for (at, case) in cases.iter().enumerate() {
        by_table.entry(case.table.label()).or_default().push(at);
    }
    let mut links = Vec::new();
    for (to, Case { table, column, .. }) in cases.iter().enumerate() {
        let is_vector = column.data_type == "tsvector" && column.filled_from.is_empty();
        let whole_row = is_vector.then(|| (table.label(), "*".to_owned()));
        let sources = (column.refers_to.iter().map(|it| (it, "refers to a masked column")))
            .chain(
                column
                    .filled_from
                    .iter()
                    .map(|it| (it, "a trigger fills it from a private column")),
            )
            .chain(whole_row.iter().map(|it| (it, "holds the words of private columns")));
        for ((label, name), reason) in sources {
            let named = by_table.get(label).into_iter().flatten();
            let named = named
                .filter(|from| **from != to && (name == "*" || cases[**from].column.name == *name));
            links.extend(named.map(|from| (*from, to, reason)));
        }
    }
    let strength = |finding: &Option<Finding>| match finding {
        None => 0,
        Some((Treatment::Scrub, _)) => 1,
        Some(_) => 2,
    };
    while let Some((from, to, reason)) =
        links.iter().find(|(from, to, _)| strength(&findings[*from]) > strength(&findings[*to]))
    {
        let stays_text = strength(&findings[*from]) == 1 && cases[*to].column.is_text();
        findings[*to] = Some((if stays_text { Treatment::Scrub } else { Treatment::Mask }, reason));
    }
}
