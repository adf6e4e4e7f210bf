//! The tools that the host answers itself. None of them approves, commits or grants.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use jiff::Timestamp;
use leine_ledger::{Call, Ledger};
use leine_policy::rights::Controls;
use leine_policy::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{conform, parse};
use super::{Arguments, Record, Request, ended};
use crate::desk;
use crate::guard::{Guard, no_such_connection};
use crate::link::Link;

/// Clients give up on a call after a minute.
const LONGEST_WAIT: f64 = 50.0;
const POLL: Duration = Duration::from_millis(200);
const PING_TIME: Duration = Duration::from_secs(2);

pub async fn call(
    guard: &Arc<Guard>,
    links: &[Arc<Link>],
    record: &Record,
    request: &Request<'_>,
    cancelled: impl Future<Output = ()>,
) -> Result<String> {
    let (started, ledger) = (Instant::now(), &record.ledger);
    // These tools belong to no connection, so they share a limit for each guard.toml and agent.
    let scope = format!("(host) {} {}", guard.path, request.agent.unwrap_or_default());
    let call = Call { scope: &scope, right: "host", ..record.call(request) };
    let per_minute = links
        .iter()
        .map(|link| link.connection.limits.calls_per_minute)
        .fold(guard.config.limits.calls_per_minute, u64::max);
    let (id, controls) =
        ledger.admit(&call, per_minute, |controls, _| Ok(controls.clone())).await?;
    let controls = controls?;
    let answer = async {
        Ok(match request.tool {
            "connections" => json!({ "connections": join_all(links.iter().map(|link| connection(link, &controls))).await }),
            "proposal_status" => status(guard, ledger, request).await?,
            "proposal_withdraw" => desk::status(&ledger.withdraw(request.agent, &parse::<Which>(&request.arguments)?.id).await?),
            _ => request_access(guard, links, ledger, &controls, request).await?,
        }
        .to_string())
    };
    let result = tokio::select! {
        result = Box::pin(answer) => Some(result),
        () = cancelled => None,
    };
    let (result, ending) = ended(result, started);
    ledger.finish(id, ending).await.and(result)
}

/// Masks are not listed: they may name hidden tables, and `db_describe` marks the rest.
async fn connection(link: &Link, controls: &Controls) -> Value {
    let connection = &link.connection;
    let status = async {
        let access = link.require_usable(controls)?;
        if connection.database.is_none() {
            return Ok(());
        }
        let ping = async { link.reader(&access).await?.ping(&access).await };
        tokio::time::timeout(PING_TIME, ping)
            .await
            .unwrap_or_else(|_| Err(Error::failed("the database does not answer")))
    };
    let limits = &connection.limits;
    let mut entry = json!({
        "name": connection.name,
        "plugin": connection.plugin,
        "why": connection.why,
        "expires": connection.expires.to_string(),
        "status": status.await.map_or_else(|error| error.to_string(), |()| "open".into()),
        "limits": { "bytes": limits.bytes, "time": format!("{:?}", limits.time), "calls_per_minute": limits.calls_per_minute },
    });
    for (key, list) in
        [("read", &connection.read), ("ask", &connection.ask), ("propose", &connection.propose)]
    {
        if !list.is_empty() {
            entry[key] = json!(list);
        }
    }
    if let Some(database) = &connection.database {
        entry["engine"] = format!("{:?}", database.dialect).to_lowercase().into();
        entry["limits"]["rows"] = limits.rows.into();
        entry["limits"]["scan_rows"] = limits.scan_rows.into();
        if let Some(rows) = limits.scanned_rows_per_hour {
            entry["limits"]["scanned_rows_per_hour"] = rows.into();
        }
        if connection.diagnostics {
            entry["diagnostics"] = true.into();
        }
        entry["limits"]["write_rows"] = limits.write_rows.into();
    } else if !connection.only.is_empty() {
        entry["only"] = json!(connection.only);
    }
    entry
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Which {
    id: String,
    wait: Option<f64>,
}

async fn status(guard: &Arc<Guard>, ledger: &Ledger, request: &Request<'_>) -> Result<Value> {
    let mut arguments = request.arguments.clone();
    conform(&mut arguments, &Arguments::from_iter([("wait".into(), json!({ "type": "number" }))]));
    let Which { id, wait } = parse(&arguments)?;
    let deadline =
        Instant::now() + Duration::from_secs_f64(wait.unwrap_or_default().clamp(0.0, LONGEST_WAIT));
    loop {
        let proposal =
            desk::settle(guard, ledger, ledger.proposal_of(request.agent, &id).await?).await?;
        if proposal.state.is_final() || Instant::now() >= deadline {
            return Ok(desk::status_with_follow_up(guard, &proposal).await);
        }
        tokio::time::sleep(POLL).await;
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wish {
    connection: String,
    name: String,
    reason: String,
}

async fn request_access(
    guard: &Guard,
    links: &[Arc<Link>],
    ledger: &Ledger,
    controls: &Controls,
    request: &Request<'_>,
) -> Result<Value> {
    let Wish { connection, name, reason } = parse(&request.arguments)?;
    let names = links.iter().map(|link| link.connection.name.as_str());
    let link = links
        .iter()
        .find(|link| link.connection.name == connection)
        .ok_or_else(|| no_such_connection(&connection, names))?;
    let access = link.open(controls, Timestamp::now())?;
    link.connection.grant(&name, request.agent, Timestamp::now())?;
    access.require_approver()?;
    let filed = ledger
        .request_access(&guard.path, &connection, &link.scope, request.agent, &name, &reason)
        .await?;
    // The name is the agent's text, and a person may paste this command into a shell.
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    let word = if is_plain { name } else { format!("'{}'", name.replace('\'', r"'\''")) };
    let next = format!(
        "a person can allow it in `leine review`, or with `leine grant {connection} {word} --for 1h`"
    );
    Ok(json!({ "request": filed.id, "state": "pending", "next": next }))
}
