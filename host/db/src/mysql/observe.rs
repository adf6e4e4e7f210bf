//! The statements that run one change and find its rows as they were and as they are.
//!
//! A *look* finds the rows, and locks nothing. Then they are locked and read by their keys, changed,
//! and read again. A small table without a usable key is read whole.

use leine_policy::config::Dialect;
use leine_policy::sql::{Change, Freshness, Relation, Verb, mentions};
use leine_policy::text::words;
use leine_policy::{Result, Rule};

use super::batch::Batch;
use super::statement::Statement;
use super::target::{all_columns, exactly, one_of, select, stored};
use super::value::{list, literal, quote};

use crate::change::collector::Role;
use crate::change::image::{Image, key_of, positions};
use crate::change::trace::{Work, unobservable};
use crate::rows::{Cell, CellKind};

/// A change in the form in which it runs.
pub struct Shaped {
    pub text: String,
    /// For reading the changed table.
    pub hint: String,
    pub may_use_telling_index: bool,
}

#[derive(PartialEq, Eq)]
pub enum Way {
    /// MariaDB returns the rows of an insert.
    Returning,
    /// The rows of an update or delete, by the keys that the look finds.
    ByKey,
    /// Those of an insert, by its values in these unique keys or by the numbers that it is given.
    ByValues(Vec<Vec<usize>>),
    Whole,
}

pub struct Observer<'a> {
    change: &'a Change<'a>,
    shaped: &'a Shaped,
    statement: Statement<'a>,
    pub way: Way,
    key: Vec<usize>,
    serial: Option<usize>,
    /// For an update or delete, the columns whose new values follow the key in each row of the
    /// look. For an insert, the columns of those rows.
    looked: Vec<usize>,
}

/// What a look has found.
#[derive(Default)]
pub struct Found {
    pub rows: Vec<Image>,
    /// The table's next number, and its greatest so far.
    numbers: Option<Image>,
    pub whole: Vec<Image>,
}

impl<'a> Observer<'a> {
    pub fn new(change: &'a Change<'a>, shaped: &'a Shaped, is_mariadb: bool) -> Result<Self> {
        let (table, flows) = (change.table, &change.flows);
        let statement = Statement::new(&shaped.text, change.verb)?;
        let (key, serial) = (key_of(table), table.columns.iter().position(|column| column.serial));
        let looked = match change.verb {
            Verb::Insert => match statement.inserted().0 {
                listed if listed.is_empty() => {
                    (0..table.columns.len()).filter(|at| !table.columns[*at].invisible).collect()
                }
                listed => positions(table, &listed).unwrap_or_default(),
            },
            _ => key.iter().copied().chain(serial).collect(),
        };
        let is_known = |at: &usize| {
            let (flow, column) = (&flows.on_insert[*at], &table.columns[*at]);
            let is_steady = flow.source == Freshness::Steady;
            // The look runs after the statement before, and so sees the same last number.
            let is_last_number = flow.calls.iter().eq(["last_insert_id"]) && !flow.by_chance;
            match flows.assigned[*at] {
                true => is_steady || is_last_number || serial == Some(*at),
                false => is_steady && column.default.as_ref().is_some_and(|it| it != "NULL"),
            }
        };
        let unique = table
            .indexes
            .iter()
            .filter(|index| index.unique)
            .filter_map(|it| positions(table, &it.columns));
        let known: Vec<_> = unique
            .filter(|key| key.iter().all(is_known) && key.iter().any(|at| flows.assigned[*at]))
            .collect();
        let way = match change.verb {
            Verb::Insert if is_mariadb && !change.is_upsert => Way::Returning,
            _ if key.is_empty() => Way::Whole,
            Verb::Insert if known.is_empty() && serial.is_none() => Way::Whole,
            Verb::Insert => Way::ByValues(known),
            Verb::Update | Verb::Delete => Way::ByKey,
        };
        Ok(Self { change, shaped, statement, way, key, serial, looked })
    }

    fn table(&self) -> &'a Relation {
        self.change.table
    }

    fn asks_numbers(&self) -> bool {
        self.serial.is_some_and(|at| {
            self.change.flows.assigned[at] || matches!(self.way, Way::ByValues(_))
        })
    }

    /// Whether the statement itself lists its rows, and nothing else needs to be known of them.
    fn needs_no_rows(&self) -> bool {
        let is_listed = self.change.source.as_ref().is_some_and(|source| source.rows.is_some());
        is_listed && self.way == Way::Returning && !self.asks_numbers()
    }

    /// Adds the queries whose results [`Self::found`] takes.
    pub fn look(&self, batch: &mut Batch, most: u64, work: &Work) -> Result<()> {
        let table = self.table();
        // A function that writes runs here too, and only the change's own run may count.
        let is_undone = !work.permit.reach.connection().functions.is_empty();
        if is_undone {
            batch.add("SAVEPOINT leine_look", Role::Ignored);
        }
        if self.change.verb != Verb::Insert {
            batch.add_single(&self.matching(most, work)?, Role::List);
        } else if !self.needs_no_rows() {
            let query = self.statement.inserted().1;
            // MariaDB takes no `WITH` in brackets.
            let is_bare = words(&query).next().is_some_and(|it| it == "with")
                && self.change.source.as_ref().is_some_and(|it| it.takes_limit);
            let query = if is_bare { query } else { format!("({query})") };
            batch.add_single(&format!("{query} LIMIT {most}"), Role::List);
        }
        if is_undone {
            batch.add("ROLLBACK TO leine_look", Role::Ignored);
        }
        if let Some(serial) = self.serial.filter(|_| self.asks_numbers()) {
            let numbers = format!(
                "SELECT auto_increment, (SELECT max({}) FROM {}) FROM information_schema.tables \
                 WHERE table_schema = {} AND table_name = {}",
                quote(&table.columns[serial].name),
                stored(table),
                literal(&table.schema),
                literal(&table.name)
            );
            batch.add(&numbers, Role::List);
        }
        if self.way == Way::Whole {
            batch.add(&self.whole(work), Role::List);
        }
        Ok(())
    }

    /// Takes the look's results off the end of `lists`.
    pub fn found(&self, lists: &mut Vec<Vec<Image>>) -> Found {
        let mut take =
            |was_asked: bool| was_asked.then(|| lists.pop()).flatten().unwrap_or_default();
        let whole = take(self.way == Way::Whole);
        let numbers = take(self.asks_numbers()).pop();
        Found { rows: take(!self.needs_no_rows()), numbers, whole }
    }

    fn whole(&self, work: &Work) -> String {
        let most = work.permit.reach.connection().limits.scan_rows.saturating_add(1);
        format!("{} USE INDEX () LIMIT {most}", select(self.table()))
    }

    /// What tells a row apart in the look: its key, or else all of it.
    fn identity(&self) -> Vec<usize> {
        if self.key.is_empty() {
            (0..self.table().columns.len()).collect()
        } else {
            self.key.clone()
        }
    }

    fn matching(&self, most: u64, work: &Work) -> Result<String> {
        let (table, assignments) = (self.table(), self.statement.assignments());
        let [_, filter, order, limit] = self.statement.clauses();
        let mut entries: Vec<_> =
            self.identity().into_iter().map(|at| exactly(table, at)).collect();
        for column in &self.looked {
            let name = table.columns[*column].name.to_lowercase();
            let at = assignments.iter().rposition(|(assigned, _)| *assigned == name);
            // A value sees the assignments before it, which a query would not.
            let sees_new = |at: usize| {
                assignments[..at]
                    .iter()
                    .any(|(it, _)| mentions(assignments[at].1, it, Dialect::MySql))
            };
            if at.is_some_and(sees_new) {
                return Err(unobservable(table, &work.permit.reach));
            }
            entries.push(at.map_or(exactly(table, *column), |at| assignments[at].1.to_owned()));
        }
        // MySQL limits the time of queries alone, so what could take long runs here first.
        let queried =
            assignments.iter().filter(|(_, value)| mentions(value, "select", Dialect::MySql));
        entries.extend(queried.map(|(_, value)| format!("({value}) IS NULL")));
        // Which rows a limit picks must not follow a protected column.
        let by_key = list(self.key.iter().map(|at| quote(&table.columns[*at].name)));
        let tie_break = match order {
            _ if limit.is_empty() || !self.shaped.may_use_telling_index || by_key.is_empty() => {
                String::new()
            }
            "" => format!("ORDER BY {by_key}"),
            _ => format!(", {by_key}"),
        };
        let own = limit.split_whitespace().nth(1).and_then(|rows| rows.parse().ok());
        Ok(format!(
            "{} SELECT {} FROM {} {} AS {}{} {filter} {order} {tie_break} LIMIT {} {}",
            self.statement.with(),
            list(entries),
            stored(table),
            self.change.partitions,
            self.change.qualifier,
            self.shaped.hint,
            own.map_or(most, |own: u64| own.min(most)),
            if self.key.is_empty() { "FOR UPDATE" } else { "" },
        ))
    }

    pub fn count(&self, found: &Found) -> usize {
        self.change.source.as_ref().and_then(|source| source.rows).unwrap_or(found.rows.len())
    }

    /// Where the look's rows have the new value of a column.
    fn position(&self, column: usize) -> Option<usize> {
        let start = if self.change.verb == Verb::Insert { 0 } else { self.identity().len() };
        Some(start + self.looked.iter().position(|it| *it == column)?)
    }

    /// The number that each row is given in the `AUTO_INCREMENT` column. None where the server chooses.
    fn given_numbers<'f>(&self, found: &'f Found) -> Vec<Option<Cell<'f>>> {
        let at = self.serial.and_then(|serial| self.position(serial));
        let given = |row: &'f Image| {
            row.cells().get(at?).copied().filter(|it| it.kind != CellKind::Null && it.text != "0")
        };
        found.rows.iter().map(given).collect()
    }

    /// A rollback does not take back `AUTO_INCREMENT`, so a dry run must not move it past its own rows.
    pub fn require_small_numbers(&self, found: &Found) -> Result<()> {
        let Some(serial) = self.serial.filter(|at| self.change.flows.assigned[*at]) else {
            return Ok(());
        };
        let (flows, name) = (&self.change.flows, &self.table().columns[serial].name);
        let next = found
            .numbers
            .as_ref()
            .and_then(|it| it.cells().first()?.text.parse::<i128>().ok())
            .unwrap_or(1);
        let is_small = |cell: Cell| {
            let number = cell
                .text
                .parse::<i128>()
                .ok()
                .or_else(|| Some(cell.text.parse::<f64>().ok()?.round() as i128));
            number.is_some_and(|number| number < next + found.rows.len() as i128)
        };
        let keeps_own = |(column, value): &(String, &str)| {
            let value = value.to_lowercase().replace(['`', ' '], "");
            let inner = ["last_insert_id(", "values("]
                .iter()
                .find_map(|call| value.strip_prefix(call)?.strip_suffix(')'));
            let own = format!("{}.{column}", self.table().name.to_lowercase());
            *column != name.to_lowercase()
                || [column, &own].iter().any(|it| *it == inner.unwrap_or(&value))
        };
        let is_insert = self.change.verb == Verb::Insert;
        let flow = if is_insert { &flows.on_insert[serial] } else { &flows.on_update[serial] };
        // The look and the change each compute the number, and must get the same.
        let may_differ = words(&self.change.sql).any(|word| {
            Freshness::of_word(&word) != Freshness::Steady
                || ["row_count", "found_rows"].contains(&&*word)
        });
        let is_foreseen = !(may_differ && (flow.is_built || flow.has_choice))
            && !flow.by_chance
            && (!is_insert || self.statement.assignments().iter().all(keeps_own));
        if is_foreseen && self.given_numbers(found).into_iter().flatten().all(is_small) {
            return Ok(());
        }
        Err(Rule::DryRun.refuse(
            format!("a dry run would move the AUTO_INCREMENT of `{}` for good, to the number that `{name}` is given", self.table().label()),
            format!("leave `{name}` out, so that the database numbers the row"),
        ))
    }

    fn keys(&self, found: &Found) -> Vec<Image> {
        let own: Vec<_> = (0..self.identity().len()).collect();
        found.rows.iter().map(|row| row.pick(&own)).collect()
    }

    /// For a small table the planner would rather scan, and so wait for other rows' locks.
    fn by_key(&self) -> &'static str {
        if self.table().primary_key.is_empty() { "" } else { " FORCE INDEX (PRIMARY)" }
    }

    /// The query that locks and reads the rows of an update or delete.
    pub fn locking(&self, found: &Found) -> String {
        format!(
            "{}{} WHERE {} FOR UPDATE",
            select(self.table()),
            self.by_key(),
            one_of(self.table(), &self.key, &self.keys(found))
        )
    }

    /// In a table without a key, the look has whole rows.
    pub fn whole_rows(&self, found: &Found) -> Vec<Image> {
        self.keys(found)
    }

    /// The condition that finds the rows which have an insert's values in one of `keys`.
    fn same_values(&self, keys: &[Vec<usize>], found: &Found) -> String {
        let terms = keys.iter().filter_map(|key| {
            let (key, defaults): (Vec<usize>, Vec<_>) =
                key.iter().partition(|at| self.change.flows.assigned[**at]);
            let default = |at: &usize| {
                format!(" AND {0} = DEFAULT({0})", quote(&self.table().columns[*at].name))
            };
            let at: Vec<_> =
                key.iter().map(|column| self.position(*column)).collect::<Option<_>>()?;
            let rows = found.rows.iter().filter(|row| at.iter().all(|at| *at < row.cells().len()));
            let given =
                one_of(self.table(), &key, &rows.map(|row| row.pick(&at)).collect::<Vec<_>>());
            Some(given + &defaults.iter().map(default).collect::<String>())
        });
        terms.chain(["FALSE".to_owned()]).collect::<Vec<_>>().join(" OR ")
    }

    /// Adds what reads the rows that an insert may meet.
    pub fn before_insert(&self, batch: &mut Batch, found: &Found) {
        if let Way::ByValues(keys) = &self.way {
            let lock = if self.change.is_upsert { "FOR UPDATE" } else { "" };
            batch.add(
                &format!("{} WHERE {} {lock}", select(self.table()), self.same_values(keys, found)),
                Role::Before,
            );
        }
    }

    /// Adds the change itself, and returns its position.
    pub fn act(&self, batch: &mut Batch, found: &Found) -> usize {
        let (table, [head, _, order, _]) = (self.table(), self.statement.clauses());
        match self.way {
            Way::Returning => batch.add_single(
                &format!("{} RETURNING {}", self.shaped.text, all_columns(table)),
                Role::After,
            ),
            Way::Whole | Way::ByValues(_) => batch.add_single(&self.shaped.text, Role::Ignored),
            Way::ByKey => {
                let keys = one_of(table, &self.key, &self.keys(found));
                // MariaDB's `DELETE` takes no alias, and the keys need none.
                let sql = match self.change.verb {
                    Verb::Delete if order.is_empty() => {
                        format!("DELETE FROM {} WHERE {keys}", stored(table))
                    }
                    // With `IGNORE`, a row that is shown as deleted could stay.
                    Verb::Delete => format!("{} WHERE {keys} {order}", self.statement.bare_head()),
                    _ => format!("{head} WHERE {keys} {order}"),
                };
                batch.add_single(&sql, Role::Ignored)
            }
        }
    }

    /// Adds what reads the rows after the change.
    pub fn after(&self, batch: &mut Batch, found: &Found, work: &Work) {
        let (table, all) = (self.table(), select(self.table()));
        match &self.way {
            Way::Returning => {}
            Way::Whole => {
                batch.add(&self.whole(work), Role::List);
            }
            Way::ByKey if self.change.verb == Verb::Delete => {}
            Way::ByKey if self.key.iter().all(|at| !self.change.flows.updated[*at]) => {
                batch.add(&self.locking(found), Role::After);
            }
            Way::ByKey => {
                let new: Vec<_> = (self.key.len()..2 * self.key.len()).collect();
                for (row, key) in found.rows.iter().zip(self.keys(found)) {
                    batch.add(
                        &format!(
                            "{all} WHERE {} FOR UPDATE",
                            one_of(table, &self.key, &[row.pick(&new)])
                        ),
                        Role::AfterOf(key),
                    );
                }
            }
            Way::ByValues(keys) => {
                let known = self.same_values(keys, found);
                batch.add(&format!("{all} WHERE {known}"), Role::After);
                let numbered = self.given_numbers(found).iter().filter(|it| it.is_none()).count();
                let Some(serial) = self.serial.filter(|_| numbered > 0) else { return };
                let name = quote(&table.columns[serial].name);
                let greatest = found
                    .numbers
                    .as_ref()
                    .and_then(|it| it.cells().get(1)?.text.parse::<i128>().ok())
                    .unwrap_or(0);
                // The function has the first new number, or an older one if none was given out.
                let new = format!(
                    "{all} WHERE {name} >= LAST_INSERT_ID() AND LAST_INSERT_ID() > {greatest} AND ({known}) IS NOT TRUE \
                     ORDER BY {name} LIMIT {numbered}"
                );
                batch.add(&new, Role::After);
            }
        }
    }
}
