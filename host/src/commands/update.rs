//! `leine init --update`.

use std::io::IsTerminal;

use leine_policy::config::Connection;
use leine_policy::sql::{ColumnPattern, Name, Relation, may_be_renamed};
use leine_policy::text::visible_line;
use leine_setup::init::{Table, Treatment, Update, Verdict};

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
        let surveyed = survey(&old.host, connection, database, password).await?;
        let verdicts = surveyed.verdicts();
        let update = plan(connection, &surveyed, &verdicts);
        update.apply(&context.file.path)?;
        let refused = surveyed.refused(&context.file.current()?.link(name)?.connection).await?;
        let unusable =
            update.new_tables.into_iter().filter(|it| refused.contains_key(it)).collect();
        Update { connection: name, unusable, ..Update::default() }.apply(&context.file.path)?;
        old.host.local.meet(&connection.scope(), &surveyed.baseline(&verdicts)).await?;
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

/// It keeps to what `init` has not seen before, so that what a person has taken out stays out.
fn plan<'a>(
    connection: &'a Connection,
    surveyed: &'a Surveyed,
    verdicts: &[Verdict<'a>],
) -> Update<'a> {
    let (catalog, baseline) = (&surveyed.catalog, &surveyed.catalog.baseline);
    let is_listed = |table: &Relation| {
        connection.read.iter().chain(&connection.ask).any(|it| catalog.is_named_by(it, table))
    };
    let is_named = |table: &Relation, column: &str| {
        ColumnPattern::is_named(connection, &table.schema, &table.name, column)
            || ColumnPattern::is_clear(connection, table, column)
    };
    let entries = ColumnPattern::entries(connection);
    let lost: Vec<_> = entries.filter(|entry| ColumnPattern::is_lost(entry, catalog)).collect();
    let renamed: Vec<_> =
        ColumnPattern::unmatched(connection, catalog).into_iter().map(ColumnPattern::new).collect();
    let mut update = Update {
        connection: &connection.name,
        lost: lost.iter().map(|it| (*it).into()).collect(),
        ..Update::default()
    };
    let harmless = surveyed.harmless_newcomers(verdicts);
    for table in &surveyed.tables {
        let Some(relation) = surveyed.relation(table).filter(|it| !it.is_view()) else { continue };
        let is_new = !baseline.knows(relation);
        let was_hidden = |old: &Name| {
            catalog.get(old).is_none() && !is_listed(&catalog.outline(&old.schema, &old.name))
        };
        if is_new
            && !baseline.is_empty()
            && !is_listed(relation)
            && table.can_be_listed()
            && !baseline.likenesses(relation).iter().any(was_hidden)
        {
            update.new_tables.push(table.label());
        }
        for column in table.columns.iter().map(|it| &*it.name).filter(|it| !is_named(relation, it))
        {
            let is_unseen = is_new || baseline.is_late(relation, column);
            let is_it = |other: &Table, name: &str| std::ptr::eq(other, table) && name == column;
            // Its table may have been renamed just as well.
            let was_it = |it: &ColumnPattern| {
                it.names_table(&relation.schema, &relation.name)
                    || (is_new && it.names_column(column))
            };
            if (is_unseen && renamed.iter().any(was_it))
                || may_be_renamed(relation, column, catalog, connection)
            {
                let reason = "may be a masked column, renamed";
                update.verdicts.push(Verdict { table, column, treatment: Treatment::Mask, reason });
            } else if let Some(verdict) = verdicts.iter().find(|it| is_it(it.table, it.column)) {
                update.verdicts.extend(
                    (is_unseen || !baseline.written.contains(&verdict.entry()))
                        .then(|| verdict.clone()),
                );
            } else if is_unseen && harmless.iter().any(|(other, name)| is_it(other, name)) {
                update.clear.push(table.entry(column));
            }
        }
    }
    update
}
