//! Runs a change and finds its rows as they were and as they are, without `RETURNING`.
//!
//! The rows are read by key before and after. Unless they account for the number of rows that the
//! server reports, the change is refused.

use std::collections::HashMap;

use leine_policy::config::Dialect;
use leine_policy::sql::{Change, Relation, Verb, mentions};
use leine_policy::{Error, Rule};

use super::MySql;
use super::cascades::Wave;
use super::catalog::name_of;
use super::errors::Failure;
use super::link::Reply;
use super::statement::Statement;
use super::value::{Row, any_of, list, qualified, quote};

/// A row before and after.
pub type Pair = (Option<Row>, Option<Row>);

/// A change in the form in which it runs.
pub struct Shaped {
    pub text: String,
    /// For reading the changed table.
    pub hint: String,
    pub may_use_telling_index: bool,
}

pub fn unobservable(change: &Change) -> Error {
    Rule::DryRun.refuse(
        format!("the rows that this changes in `{}` cannot be told apart, so there is no preview", change.table.label()),
        "give each row's primary key as a plain value and change each row once; a large table needs a primary key",
    )
}

/// The changed table, and how to address its rows.
struct Target<'a> {
    table: &'a Relation,
    stored: String,
    columns: Vec<String>,
    /// Empty if no key tells its rows apart.
    key: &'a [String],
}

impl<'a> Target<'a> {
    fn new(table: &'a Relation) -> Self {
        let is_required = |key: &String| table.columns.iter().any(|c| c.name == *key && c.not_null);
        let mut keys = table.indexes.iter().filter(|index| index.unique);
        Self {
            table,
            stored: qualified(&table.schema, &table.name),
            columns: table.columns.iter().map(|column| column.name.clone()).collect(),
            key: keys.find(|key| key.columns.iter().all(is_required)).map_or(&[], |k| &k.columns),
        }
    }

    fn list(&self) -> String {
        list(self.columns.iter().map(|column| quote(column)))
    }

    fn select(&self, condition: &str) -> String {
        format!("SELECT {} FROM {} WHERE {condition}", self.list(), self.stored)
    }

    fn key_of(&self, row: &Row) -> Row {
        pick(row, &self.columns, self.key).unwrap_or_default()
    }

    fn changed_columns(&self, before: &Row, after: &Row) -> Vec<String> {
        let changed = (0..self.columns.len()).filter(|at| before[*at] != after[*at]);
        changed.map(|at| self.columns[at].clone()).collect()
    }

    /// The difference between two readings of the same part of the table.
    fn compare(&self, before: Vec<Row>, after: Vec<Row>, verb: Verb) -> Vec<Pair> {
        // Without a key, the server keeps rows in the order of their arrival.
        if verb == Verb::Update {
            let pairs = before.into_iter().zip(after).filter(|(before, after)| before != after);
            return pairs.map(|(before, after)| (Some(before), Some(after))).collect();
        }
        let identity = |row: &Row| if self.key.is_empty() { row.clone() } else { self.key_of(row) };
        let mut old: HashMap<Row, Vec<Row>> = HashMap::new();
        for row in before {
            old.entry(identity(&row)).or_default().push(row);
        }
        let paired = after
            .into_iter()
            .map(|row| (old.get_mut(&identity(&row)).and_then(Vec::pop), Some(row)));
        let mut pairs: Vec<_> = paired.filter(|(before, after)| before != after).collect();
        pairs.extend(old.into_values().flatten().map(|row| (Some(row), None)));
        pairs
    }
}

/// The values of `wanted` in a row of `columns`, if it has them all.
fn pick(row: &Row, columns: &[String], wanted: &[String]) -> Option<Row> {
    let position =
        |name: &String| columns.iter().position(|c| c.to_lowercase() == name.to_lowercase());
    wanted.iter().map(|name| row.get(position(name)?).cloned()).collect()
}

impl MySql {
    /// With `most` rows it may give up before anything has run.
    pub(super) async fn observe(
        &mut self,
        change: &Change<'_>,
        shaped: &Shaped,
        most: u64,
    ) -> Result<Vec<Pair>, Failure> {
        let target = Target::new(change.table);
        let statement = Statement::new(&shaped.text, change.verb)?;
        let mut walked = Vec::new();
        let (pairs, affected) = match change.verb {
            Verb::Insert if self.is_mariadb && !change.is_upsert => {
                let mut rows =
                    self.link.rows(&format!("{} RETURNING {}", shaped.text, target.list())).await?;
                rows.truncate(usize::try_from(most).unwrap_or(usize::MAX));
                return Ok(rows.into_iter().map(|row| (None, Some(row))).collect());
            }
            Verb::Insert => self.insert(change, &target, &statement, shaped, most).await?,
            _ if target.key.is_empty() => self.compare_whole(change, &target, shaped).await?,
            _ => {
                walked = statement.assignments().into_iter().map(|(column, _)| column).collect();
                self.change_by_key(change, &target, &statement, shaped, most).await?
            }
        };
        if pairs.len() as u64 >= most {
            return Ok(pairs);
        }
        let cascades = self.trial.cascades.iter().filter(|c| c.parent == name_of(change.table));
        let mut counted = 0;
        for pair in pairs.iter().filter(|(before, after)| before != after) {
            let is_missed = match pair {
                (Some(before), Some(after)) => {
                    counted += u64::from(change.is_upsert);
                    let changed = target.changed_columns(before, after);
                    cascades.clone().any(|c| {
                        c.effect(Some(&changed)).is_some() && c.effect(Some(&walked)).is_none()
                    })
                }
                (Some(_), None) if change.verb != Verb::Delete => true,
                (Some(_), None) => {
                    target.key.is_empty() && cascades.clone().any(|c| c.effect(None).is_some())
                }
                (None, _) => false,
            };
            if is_missed {
                return Err(unobservable(change).into());
            }
            counted += 1;
        }
        // A row that a cascade has deleted first is not reported.
        let refers_to_itself =
            change.table.foreign_keys.iter().any(|k| k.table == name_of(change.table));
        let is_explained = change.verb == Verb::Delete && refers_to_itself && affected < counted;
        if counted == affected || is_explained {
            Ok(pairs)
        } else {
            Err(unobservable(change).into())
        }
    }

    async fn execute(&mut self, sql: &str) -> Result<Reply, Failure> {
        self.link.compile(sql).await?;
        Ok(self.link.batch(sql).await?.pop().unwrap_or_default())
    }

    /// Locks the rows that match, then changes exactly those.
    async fn change_by_key(
        &mut self,
        change: &Change<'_>,
        target: &Target<'_>,
        statement: &Statement<'_>,
        shaped: &Shaped,
        most: u64,
    ) -> Result<(Vec<Pair>, u64), Failure> {
        let [head, filter, order, limit] = statement.clauses();
        let assignments = statement.assignments();
        let mut new_key = Vec::new();
        for column in target.key {
            let at = assignments.iter().rposition(|(name, _)| *name == column.to_lowercase());
            // A value sees the assignments before it, which a query would not.
            let sees_new = |at: usize| {
                assignments[..at]
                    .iter()
                    .any(|(c, _)| mentions(assignments[at].1, c, Dialect::MySql))
            };
            if at.is_some_and(sees_new) {
                return Err(unobservable(change).into());
            }
            new_key.push(at.map_or(quote(column), |at| assignments[at].1.to_owned()));
        }
        // Which rows a limit picks must not follow a protected column.
        let by_key = list(target.key.iter().map(|column| quote(column)));
        let tie_break = match order {
            _ if limit.is_empty() || !shaped.may_use_telling_index => String::new(),
            "" => format!("ORDER BY {by_key}"),
            _ => format!(", {by_key}"),
        };
        let own = limit.split_whitespace().nth(1).and_then(|rows| rows.parse().ok());
        let matching = format!(
            "{} SELECT {}, {} FROM {} AS {}{} {filter} {order} {tie_break} LIMIT {} FOR UPDATE",
            statement.with(),
            target.list(),
            list(new_key),
            target.stored,
            change.qualifier,
            shaped.hint,
            own.map_or(most, |own: u64| own.min(most)),
        );
        let mut rows = self.execute(&matching).await?.rows;
        let new_keys: Vec<_> = rows.iter_mut().map(|r| r.split_off(target.columns.len())).collect();
        if rows.is_empty() || rows.len() as u64 >= most {
            return Ok((rows.into_iter().map(|row| (Some(row), None)).collect(), 0));
        }
        let assigned = assignments.into_iter().map(|(column, _)| column).collect();
        let wave = Wave {
            table: name_of(target.table),
            columns: target.columns.clone(),
            rows: rows.clone(),
            changed: (change.verb == Verb::Update).then_some(assigned),
        };
        self.walk_cascades(wave, most).await?;
        let keys = any_of(target.key, rows.iter().map(|row| target.key_of(row)));
        // MariaDB's `DELETE` takes no alias, and the keys need none.
        let change_keys = match change.verb {
            Verb::Delete if order.is_empty() => {
                format!("DELETE FROM {} WHERE {keys}", target.stored)
            }
            _ => format!("{head} WHERE {keys} {order}"),
        };
        let affected = self.execute(&change_keys).await?.affected;
        let again = new_keys
            .into_iter()
            .map(|key| target.select(&any_of(target.key, [key])) + " FOR UPDATE;");
        let after = self.link.batch(&again.collect::<String>()).await?;
        let pairs = rows.into_iter().zip(after).map(|(before, mut a)| (Some(before), a.rows.pop()));
        Ok((pairs.collect(), affected))
    }

    /// Reads the rows that have the inserted values in a unique key, or a newly given number.
    async fn insert(
        &mut self,
        change: &Change<'_>,
        target: &Target<'_>,
        statement: &Statement<'_>,
        shaped: &Shaped,
        most: u64,
    ) -> Result<(Vec<Pair>, u64), Failure> {
        let table = change.table;
        let (mut given, source) = statement.inserted();
        if given.is_empty() {
            let visible = table.columns.iter().filter(|c| !c.invisible);
            given = visible.map(|column| column.name.clone()).collect();
        }
        let is_known = |name: &String| {
            let mut columns = table.columns.iter().enumerate();
            columns.any(|(at, c)| c.name == *name && change.assigned[at] && !change.varying[at])
        };
        let keys = table.indexes.iter().filter(|i| i.unique && i.columns.iter().all(is_known));
        let serial = table.columns.iter().find(|column| column.serial);
        if target.key.is_empty() || (keys.clone().next().is_none() && serial.is_none()) {
            return self.compare_whole(change, target, shaped).await;
        }
        let rows = self.execute(&source).await?.rows;
        let mut terms = vec!["FALSE".to_owned()];
        let serial_key = serial.map(|column| vec![column.name.clone()]);
        for key in keys.map(|key| &key.columns).chain(&serial_key) {
            terms.push(any_of(key, rows.iter().filter_map(|row| pick(row, &given, key))));
        }
        let lock = if change.is_upsert { " FOR UPDATE" } else { "" };
        let before = self.link.rows(&(target.select(&terms.join(" OR ")) + lock)).await?;
        // Afterwards it is the first new number, unless none was given out.
        let last_id = "SELECT LAST_INSERT_ID()";
        let earlier_id = self.link.rows(last_id).await?.concat();
        let done = self.execute(&shaped.text).await?;
        if done.affected / (1 + u64::from(change.is_upsert)) >= most {
            return Ok((vec![(None, None); usize::try_from(most).unwrap_or(0)], done.affected));
        }
        terms.push(any_of(target.key, before.iter().map(|row| target.key_of(row))));
        // The snapshot hides the rows that others have numbered since.
        let generated = self.link.rows(last_id).await?.concat();
        let is_given = |key: &Vec<String>| {
            let values = rows.iter().map(|row| pick(row, &given, key)?.pop()?.number::<i128>());
            values.into_iter().all(|value| value.is_some_and(|value| value != 0))
        };
        // Another table may have given out the same number before.
        let is_numbered = generated != earlier_id
            || (!change.is_upsert
                && done.affected > 0
                && !serial_key.as_ref().is_some_and(is_given));
        if let Some((serial, first)) = serial.zip(generated.first().filter(|_| is_numbered)) {
            terms.push(format!("{} >= {}", quote(&serial.name), first.to_sql()));
        }
        let after = self.link.rows(&target.select(&terms.join(" OR "))).await?;
        Ok((target.compare(before, after, change.verb), done.affected))
    }

    /// For a small table in which the changed rows cannot be addressed.
    async fn compare_whole(
        &mut self,
        change: &Change<'_>,
        target: &Target<'_>,
        shaped: &Shaped,
    ) -> Result<(Vec<Pair>, u64), Failure> {
        let whole = format!("SELECT {} FROM {} USE INDEX ()", target.list(), target.stored);
        let most = self.limits.scan_rows;
        let before = format!("{whole} LIMIT {} FOR UPDATE", most.saturating_add(1));
        let before = self.link.rows(&before).await?;
        if before.len() as u64 > most {
            return Err(unobservable(change).into());
        }
        let affected = self.execute(&shaped.text).await?.affected;
        let after = self.link.rows(&format!("{whole} FOR UPDATE")).await?;
        Ok((target.compare(before, after, change.verb), affected))
    }
}
