//! `leine demo`.
//!
//! It takes no [`super::Context`]: its guard.toml, data, home and passphrase are all its own, so
//! that it cannot approve anything of the user's.

mod agent;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, bail, ensure};
use leine_ledger::Approver;
use leine_policy::text::visible_line;
use serde_json::{Value, json};

use super::{preview, progress};
use crate::desk::{self, Approval};
use crate::guard::{Guard, GuardFile};
use crate::host::Host;
use crate::terminal::{Style, say, styled};
use agent::Agent;

const GUARD_TOML: &str = include_str!("../../../../guard.toml");
const SHOP_SQL: &str = include_str!("../../../../demo/shop.sql");

const REFUND: &str = "UPDATE orders SET status = 'refunded', refunded_cents = refunded_cents + total_cents WHERE id = 1003";
const SCAN: &str = "SELECT count(*) FROM page_views WHERE path LIKE '%cart%'";
const ORDER: &str = "SELECT id, status, total_cents, refunded_cents FROM orders WHERE id = 1003";

pub async fn run() -> anyhow::Result<()> {
    let folder = tempfile::Builder::new().prefix("leine-demo-").tempdir()?;
    let (guard, approver) = set_up(folder.path()).await?;
    heading("A sample shop in a temporary folder, under this guard.toml");
    GUARD_TOML
        .lines()
        .skip_while(|line| !line.starts_with('['))
        .for_each(|line| say(format!("  {line}")));

    let start = Agent::start(guard.path.as_ref(), &guard.host.home);
    let mut agent = progress::showing("Starting `leine serve`", start).await?;
    heading("An agent connects to `leine serve` over stdio. None of its tools commits");
    say(format!("  {}", agent.tools().await?.join(", ")));
    read(&mut agent).await?;
    ask(&mut agent, &guard, &approver).await?;
    write(&mut agent, &guard, &approver).await?;
    agent.stop().await?;

    heading("Every call, refusal and decision is in a hash-chained log");
    let verified = guard.host.local.verify().await?;
    say(format!("  The chain of {} records is intact.", verified.records));
    say("\nThe demo leaves nothing behind. For a database of your own: leine init URL");
    Ok(())
}

async fn set_up(folder: &Path) -> anyhow::Result<(Arc<Guard>, Approver)> {
    std::fs::create_dir(folder.join("demo"))?;
    rusqlite::Connection::open(folder.join("demo/shop.db"))?.execute_batch(SHOP_SQL)?;
    std::fs::write(folder.join("guard.toml"), GUARD_TOML)?;
    let host = Host::new(&folder.join("home"), folder.to_owned());
    let guard = GuardFile::new(host, &folder.join("guard.toml")).current()?;
    ensure!(guard.text == GUARD_TOML, "something changed the demo's guard.toml");

    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(anyhow::Error::msg)?;
    let (ledger, passphrase) = (&guard.host.local, hex::encode(random));
    ledger.set_passphrase(None, &passphrase, None).await?;
    let approver = ledger.verify_passphrase(None, &passphrase).await?;
    ledger.accept(&guard.path, guard.acceptance(), &approver).await?;
    Ok((guard, approver))
}

async fn read(agent: &mut Agent) -> anyhow::Result<()> {
    let scenes: [(_, &[_]); 3] = [
        (
            "It reads",
            &[
                "SELECT status, count(*) AS orders, sum(total_cents) AS cents FROM orders GROUP BY status",
            ],
        ),
        (
            "Masked values never reach it, not even by guessing",
            &[
                "SELECT * FROM customers WHERE id <= 2",
                "SELECT name FROM customers WHERE email LIKE 'a%'",
            ],
        ),
        (
            "What guard.toml does not allow is refused, with what would work",
            &["DELETE FROM orders", "SELECT * FROM api_keys", "SELECT * FROM salaries", SCAN],
        ),
    ];
    for (title, queries) in scenes {
        heading(title);
        for sql in queries {
            query(agent, sql).await?;
        }
    }
    Ok(())
}

async fn ask(agent: &mut Agent, guard: &Arc<Guard>, approver: &Approver) -> anyhow::Result<()> {
    heading("It can ask a person to let one such read through");
    let id = propose(agent, "db_propose_read", SCAN, "Marketing asks how often the cart is opened")
        .await?;
    approve(&id, guard, approver).await?;
    query(agent, SCAN).await
}

async fn approve(id: &str, guard: &Arc<Guard>, approver: &Approver) -> anyhow::Result<()> {
    let proposal = guard.host.local.proposal(id).await?;
    let inspection = desk::inspect(guard, &proposal, None, None).await?;
    let shown = preview::heading(&proposal) + &preview::overview(id, &inspection.preview);
    shown.lines().for_each(|line| say(format!("  {line}")));
    match desk::approve(guard, &proposal, &inspection.shown.unwrap_or_default(), approver).await? {
        Approval::Done(done) => {
            say(format!("  Here the demo approves. The proposal is {}.", done.state.name()))
        }
        Approval::Stale => bail!("something changed the demo's data"),
    }
    Ok(())
}

async fn write(agent: &mut Agent, guard: &Arc<Guard>, approver: &Approver) -> anyhow::Result<()> {
    const REASON: &str = "The parcel arrived broken";
    heading("It can propose a change, which is tried and rolled back");
    let id = propose(agent, "db_propose", REFUND, REASON).await?;
    query(agent, ORDER).await?;

    heading("A person runs `leine approve`, reads this and types the passphrase");
    approve(&id, guard, approver).await?;

    heading("The agent retries. It gets the same proposal back, and the refund is not paid twice");
    propose(agent, "db_propose", REFUND, REASON).await?;
    query(agent, ORDER).await
}

async fn query(agent: &mut Agent, sql: &str) -> anyhow::Result<()> {
    exchange("db_query", sql, &agent.call("db_query", json!({ "sql": sql })).await?);
    Ok(())
}

/// Returns the proposal's id.
async fn propose(agent: &mut Agent, tool: &str, sql: &str, reason: &str) -> anyhow::Result<String> {
    let arguments = json!({ "sql": sql, "reason": reason });
    let text = agent.call(tool, arguments).await?;
    let answer: Value = serde_json::from_str(&text).context(text)?;
    let [id, state, duplicate] = ["proposal", "state", "duplicate"].map(|key| &answer[key]);
    let start = format!(r#"{{"proposal":{id},"state":{state},"duplicate":{duplicate},…}}"#);
    exchange(tool, sql, &start);
    Ok(id.as_str().unwrap_or_default().to_owned())
}

fn heading(title: &str) {
    say(format!("\n{}", styled(Style::Bold, &format!("# {title}"))));
}

fn exchange(tool: &str, sql: &str, answer: &str) {
    let style = if answer.starts_with('{') { Style::Green } else { Style::Yellow };
    say(format!("  > {tool}  {sql}"));
    answer.lines().for_each(|line| say(format!("    {}", styled(style, &visible_line(line)))));
}
