//! The foreign keys through which a change can spread. InnoDB neither counts their rows nor fires
//! triggers for them.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use leine_policy::Result;
use leine_policy::config::Dialect;
use leine_policy::sql::{Name, Slots};

use super::MySql;
use super::batch::Batch;
use super::errors::Failure;
use super::target::{one_of, select};
use super::value::{list, quote};
use crate::change::cascade::{Action, Ask, Reference, RowSource};
use crate::change::collector::{Collector, Role};
use crate::change::image::Image;
use crate::change::trace::Work;

/// Whatever the login can see, in every database: a foreign key may cross them.
const RULES: &str = "SELECT constraint_schema, table_name, constraint_name, update_rule, delete_rule \
    FROM information_schema.referential_constraints";

impl MySql {
    pub(super) async fn references(&mut self) -> Result<Vec<Reference>, Failure> {
        let rules = self.link.rows(RULES).await?;
        let schemas: BTreeSet<_> = rules.iter().map(|rule| rule[0].to_sql()).collect();
        let mut references = BTreeMap::new();
        for rule in &rules {
            // InnoDB refuses a change where it would have to set a default.
            let action = |at: usize| {
                Some(Action::named(&rule[at].text())).filter(|it| *it != Action::SetDefault)
            };
            let reference = Reference {
                child: Name { schema: rule[0].text(), name: rule[1].text() },
                on_update: action(3).unwrap_or_default(),
                on_delete: action(4).unwrap_or_default(),
                ..Reference::default()
            };
            references.insert([0, 1, 2].map(|at| rule[at].text()), reference);
        }
        if references.is_empty() {
            return Ok(Vec::new());
        }
        let parts = format!(
            "SELECT table_schema, table_name, constraint_name, column_name, referenced_table_schema, \
             referenced_table_name, referenced_column_name FROM information_schema.key_column_usage \
             WHERE table_schema IN ({}) AND referenced_table_name IS NOT NULL ORDER BY ordinal_position",
            list(schemas)
        );
        for part in self.link.rows(&parts).await? {
            if let Some(reference) = references.get_mut(&[0, 1, 2].map(|at| part[at].text())) {
                reference.parent = Name { schema: part[4].text(), name: part[5].text() };
                reference.columns.push(part[3].text());
                reference.references.push(part[6].text());
            }
        }
        Ok(references.into_values().collect())
    }

    async fn locked_rows(
        &mut self,
        asks: &[Ask<'_>],
        most: u64,
        work: &Work<'_>,
    ) -> Result<Vec<Vec<Image>>, Failure> {
        let (mut slots, mut batch) = (work.permit.slots.clone(), Batch::default());
        let conditions: Vec<_> = asks
            .iter()
            .map(|ask| match ask.is_secret {
                true => one_of_secrets(ask, &mut slots),
                false => one_of(ask.table, &ask.columns, &ask.values),
            })
            .collect();
        if slots.texts.len() > work.permit.slots.texts.len() {
            let filling = self.slots.fill(&mut self.link, self.is_mariadb, &slots).await?;
            batch.add(filling.trim_end_matches("; "), Role::Ignored);
        }
        for (ask, condition) in asks.iter().zip(conditions) {
            batch.add(
                &format!("{} WHERE {condition} LIMIT {most} FOR UPDATE", select(ask.table)),
                Role::List,
            );
        }
        let mut collector = Collector::default();
        self.send(batch, &mut collector, work).await?;
        Ok(collector.lists)
    }
}

fn one_of_secrets(ask: &Ask, slots: &mut Slots) -> String {
    let terms = ask.values.iter().map(|values| {
        let equal = ask.columns.iter().zip(values.cells()).map(|(at, cell)| {
            let (column, slot) =
                (&ask.table.columns[*at], slots.add(cell.text.to_owned(), Dialect::MySql));
            format!(
                "{} = {}",
                quote(&column.name),
                (Dialect::MySql.rules().hiding.typed)(&slot, &column.value_type)
            )
        });
        equal.collect::<Vec<_>>().join(" AND ")
    });
    terms.collect::<Vec<_>>().join(" OR ")
}

#[async_trait]
impl RowSource for MySql {
    async fn rows_where(
        &mut self,
        asks: &[Ask<'_>],
        most: u64,
        work: &Work<'_>,
    ) -> Result<Vec<Vec<Image>>> {
        self.locked_rows(asks, most, work)
            .await
            .map_err(|failure| failure.explain(&work.permit.reach, true))
    }
}
