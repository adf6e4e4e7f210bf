//! `leine init --update`.

use std::io::IsTerminal;

use leine_policy::config::Connection;
use leine_policy::sql::{Baseline, ColumnPattern, Relation};
use leine_policy::text::visible_line;
use leine_setup::init::{Treatment, Update, Verdict, judge};

use super::survey::{Surveyed, survey};
use super::{Context, accept};
use crate::entry::Entry;
use crate::secrets;
use crate::terminal::say;

pub async fn run(context: &Context) -> anyhow::Result<()> {
    let old = context.file.current()?;
    for (name, connection) in &old.config.connections {
        let Some(database) = &connection.database else { continue };
        // Nothing that is not accepted may resolve a secret.
        Entry::for_person(old.clone(), old.link(name)?, "init").await?.access()?;
        let password = secrets::resolve(connection.secret.as_ref(), &old.place.folder).await?;
        let (ledger, scope) = (&old.host.local, connection.scope());
        let surveyed = survey(&old.host, name, database, password).await?;
        plan(connection, &surveyed, &ledger.baseline(&scope).await?).apply(&context.file.path)?;
        ledger.meet(&scope, &surveyed.catalog, false).await?;
    }
    let new = context.file.current()?;
    if new.text == old.text {
        say(format!("{} is up to date.", visible_line(&new.path)));
    } else if std::io::stdin().is_terminal() && !old.host.local.approvers().await?.is_empty() {
        accept::run(context).await?;
    } else {
        say(format!(
            "Changed {}:\n\n{}",
            visible_line(&new.path),
            accept::changes(&old.config, &new)?.terminal()
        ));
    }
    Ok(())
}

/// It keeps to what is new, so that what a person has taken out stays out.
fn plan<'a>(connection: &'a Connection, surveyed: &'a Surveyed, baseline: &Baseline) -> Update<'a> {
    let catalog = &surveyed.catalog;
    let is_listed = |table: &Relation| {
        connection.read.iter().chain(&connection.ask).any(|it| catalog.is_named_by(it, table))
    };
    let is_named = |table: &Relation, column: &str| {
        let names = |it: ColumnPattern| {
            it.names_table(&table.schema, &table.name) && it.names_column(column)
        };
        ColumnPattern::all(connection).any(names)
            || ColumnPattern::is_clear(connection, table, column)
    };
    let lost = ColumnPattern::unmatched(connection, catalog);
    let mut update = Update {
        connection: &connection.name,
        lost: lost.iter().map(|it| (*it).into()).collect(),
        ..Update::default()
    };
    let mut verdicts = judge(&surveyed.tables);
    verdicts.retain(|verdict| !surveyed.follows_others(verdict));
    for table in &surveyed.tables {
        let Some(relation) = surveyed.relation(table).filter(|it| !it.is_view()) else { continue };
        let is_new = !baseline.knows(relation);
        update.new_tables.extend(
            (is_new && !is_listed(relation) && table.can_be_listed()).then(|| table.label()),
        );
        let has_lost = lost
            .iter()
            .any(|it| ColumnPattern::new(it).names_table(&relation.schema, &relation.name));
        for column in table.columns.iter().map(|it| &*it.name).filter(|it| !is_named(relation, it))
        {
            let is_late = baseline.is_late(relation, column);
            let found =
                verdicts.iter().find(|it| std::ptr::eq(it.table, table) && it.column == column);
            let renamed = Verdict {
                table,
                column,
                treatment: Treatment::Mask,
                reason: "may be a masked column, renamed",
            };
            match found {
                _ if has_lost && (is_late || is_new) => update.verdicts.push(renamed),
                Some(verdict) if is_new || is_late => update.verdicts.push(verdict.clone()),
                None if is_late && table.has_text_in(column) => update.clear.push(renamed.entry()),
                _ => {}
            }
        }
    }
    update
}
