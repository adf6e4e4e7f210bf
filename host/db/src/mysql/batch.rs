//! Statements of a change that travel in one round trip, under its deadline.

use std::time::Duration;

use super::errors::Failure;
use super::value::literal;
use super::{GRACE, MySql};
use crate::change::collector::{Collector, Role};
use crate::change::trace::Work;

/// How much longer than its statements the server waits for the host, in seconds.
const IDLE_GRACE: u64 = 2;

#[derive(Default)]
pub struct Batch {
    sql: String,
    roles: Vec<Role>,
}

/// Has the server compile `sql`, which it does only for a single statement.
pub fn prepare(sql: &str) -> String {
    format!("PREPARE leine FROM {}", literal(sql))
}

impl Batch {
    /// Returns the statement's position.
    pub fn add(&mut self, sql: &str, role: Role) -> usize {
        self.sql += "; ";
        self.sql += sql;
        self.roles.push(role);
        self.roles.len() - 1
    }

    /// For a text that has parts of the agent's in it.
    pub fn add_single(&mut self, sql: &str, role: Role) -> usize {
        self.add(&prepare(sql), Role::Ignored);
        self.add("EXECUTE leine", role)
    }
}

impl MySql {
    /// The setting with which the server ends the transaction by itself, soon after `left` has passed.
    pub(super) fn deadline(&mut self, left: Duration) -> String {
        self.settled = None;
        let idle = left.as_secs() + IDLE_GRACE;
        format!(
            "SET wait_timeout = {idle}, net_write_timeout = {idle}{}, {}",
            self.idle_limit(idle),
            self.statement_limit(left + GRACE)
        )
    }

    /// Inside a transaction, MariaDB goes by this in place of `wait_timeout`.
    pub(super) fn idle_limit(&self, seconds: u64) -> String {
        if self.is_mariadb {
            format!(", idle_transaction_timeout = {seconds}")
        } else {
            String::new()
        }
    }

    /// Returns how many rows each statement affected.
    pub(super) async fn send(
        &mut self,
        batch: Batch,
        collector: &mut Collector,
        work: &Work<'_>,
    ) -> Result<Vec<u64>, Failure> {
        collector.expect(batch.roles);
        let sql = self.deadline(work.time_left()) + &batch.sql;
        self.link.collect(&sql, collector).await
    }
}
