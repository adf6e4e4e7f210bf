//! From a tool call to its answer: choose the connection, decide, audit, run the plugin.

mod arguments;
mod doors;
mod host_tools;
mod http;
mod tools;

use std::sync::Arc;
use std::time::Instant;

use leine_ledger::{Call, CallOutcome, Ending, Ledger};
use leine_policy::manifest::{HOST_TOOLS, Need, Tool, tool_prefix};
use leine_policy::{Error, Result, Rule};
use parking_lot::Mutex;
use serde_json::{Map, Value};

use crate::entry::{self, Entry};
use crate::guard::{Guard, GuardFile, Links, no_such_connection};
use crate::link::Link;
use crate::redaction::{Moment, Redactor, protects_any};
use doors::CallDoors;
pub use tools::{Listed, list_tools, tools_of};

pub type Arguments = Map<String, Value>;

pub struct Request<'a> {
    pub client: &'a str,
    pub agent: Option<&'a str>,
    pub tool: &'a str,
    pub arguments: Arguments,
}

/// Runs a tool until it ends or `cancelled` does. None means that there is no such tool.
pub async fn call(
    file: &GuardFile,
    request: Request<'_>,
    cancelled: impl Future<Output = ()>,
) -> Option<Result<String>> {
    let started = Instant::now();
    let mut record = Record { ledger: file.host.local.clone(), arguments: String::new() };
    let unadmitted = match route(file, &request, &mut record).await {
        Ok(Route::Plugin(guard, link)) => {
            return Some(admit(guard, link, request, record, cancelled).await);
        }
        Ok(Route::Host(guard, links)) => {
            return Some(host_tools::call(&guard, &links, &record, &request, cancelled).await);
        }
        Ok(Route::Nowhere) => None,
        Err(error) => Some(Err(error)),
    };
    let ending = Ending::of(
        unadmitted.as_ref().unwrap_or(&Err(Error::failed("no such tool"))),
        started.elapsed(),
    );
    // The call is refused whether or not this can be written.
    let _ = record.ledger.record(&record.call(&request), ending).await;
    unadmitted
}

/// Where a call is recorded, and its arguments as they may be kept.
struct Record {
    ledger: Ledger,
    arguments: String,
}

impl Record {
    fn call<'a>(&'a self, request: &'a Request) -> Call<'a> {
        let Request { client, agent, tool, .. } = *request;
        let connection =
            request.arguments.get("connection").and_then(Value::as_str).unwrap_or_default();
        let [tool, connection] =
            [tool, connection].map(|text| leine_policy::text::prefix(text, 128));
        Call {
            client,
            agent,
            connection,
            scope: "",
            tool,
            arguments: &self.arguments,
            operation: "",
            right: "",
        }
    }
}

enum Route {
    Host(Arc<Guard>, Links),
    Plugin(Arc<Guard>, Arc<Link>),
    Nowhere,
}

async fn route(file: &GuardFile, request: &Request<'_>, record: &mut Record) -> Result<Route> {
    let route = async {
        let guard = file.current()?;
        record.ledger = guard.ledger().await?;
        let links = guard.links_for(request.agent)?;
        if HOST_TOOLS.contains(&request.tool) {
            return Ok(Route::Host(guard, links));
        }
        Ok(choose(&links, request)?.map_or(Route::Nowhere, |link| Route::Plugin(guard, link)))
    };
    let route = route.await;
    let (link, may_hold_values) = match &route {
        Ok(Route::Plugin(_, link)) => (Some(&**link), protects_any(&link.connection)),
        Ok(Route::Host(..)) => (None, false),
        // A file with a mistake may have masks too.
        _ => (
            None,
            file.current().map_or(true, |it| it.config.connections.values().any(protects_any)),
        ),
    };
    record.arguments = if may_hold_values {
        let mut redactor = Redactor::new(&record.ledger, link, Moment::BeforeCall).await?;
        Value::Object(redactor.arguments(&request.arguments, &[])).to_string()
    } else {
        serde_json::to_string(&request.arguments).map_err(Error::failed)?
    };
    route
}

fn tool_of<'l>(link: &'l Link, name: &str) -> Option<&'l Tool> {
    tools::tools_of(link).find(|tool| tool.name == name)
}

fn choose(links: &[Arc<Link>], request: &Request) -> Result<Option<Arc<Link>>> {
    let could_serve = |link: &&Arc<Link>| match &link.plugin {
        Ok(_) => tool_of(link, request.tool).is_some(),
        Err(_) => request.tool.starts_with(&tool_prefix(&link.connection.plugin)),
    };
    let candidates: Vec<_> = links.iter().filter(could_serve).collect();
    let is_allowed = |link: &&&Arc<Link>| {
        tool_of(link, request.tool).is_some_and(|tool| tool.needs.is_met_by(&link.connection))
    };
    let allowed: Vec<_> = candidates.iter().filter(is_allowed).collect();
    let names = || allowed.iter().map(|link| link.connection.name.as_str());
    let link = match (
        request.arguments.get("connection").filter(|name| !name.is_null()),
        &allowed[..],
        &candidates[..],
    ) {
        (_, _, []) => return Ok(None),
        (Some(name), ..) => {
            let name =
                name.as_str().ok_or_else(|| Error::failed("`connection` must be a string"))?;
            *candidates
                .iter()
                .find(|link| link.connection.name == name)
                .ok_or_else(|| no_such_connection(name, names()))?
        }
        (None, [link], _) => **link,
        (None, [], [link, ..]) => *link,
        (None, ..) => {
            let names = names().collect::<Vec<_>>().join(", ");
            return Err(Error::failed(format!(
                "several connections fit; set `connection` to one of: {names}"
            )));
        }
    };
    Ok(Some(link.clone()))
}

async fn admit(
    guard: Arc<Guard>,
    link: Arc<Link>,
    mut request: Request<'_>,
    Record { ledger, arguments: recorded }: Record,
    cancelled: impl Future<Output = ()>,
) -> Result<String> {
    let started = Instant::now();
    let limits = link.connection.limits;
    let needs = tool_of(&link, request.tool).map(|tool| &tool.needs);
    let right = if needs.is_some_and(|needs| needs.proposes()) { "propose" } else { "read" };
    let call = Call { right, ..entry::call(&link, request.client, request.tool, &recorded) };
    let decided = ledger.admit(&call, limits.calls_per_minute, |controls, now| {
        link.open(controls, now)?;
        let plugin = link.plugin.clone()?;
        if !needs.is_some_and(|needs| needs.is_met_by(&link.connection)) {
            return Err(Rule::NotGranted.refuse(
                format!("connection `{}` does not allow `{}`", link.connection.name, request.tool),
                format!(
                    "have the right added to `connections.{}` in guard.toml",
                    link.connection.name
                ),
            ));
        }
        Ok((plugin, controls.clone()))
    });
    let (id, decision) = decided.await?;
    let (plugin, controls) = decision?;

    let asked = protects_any(&link.connection).then(|| request.arguments.clone());
    request.arguments.shift_remove("connection");
    if let Some(properties) = tool_of(&link, request.tool).and_then(Tool::arguments) {
        arguments::conform(&mut request.arguments, properties);
    }
    let arguments = serde_json::to_string(&request.arguments).map_err(Error::failed)?;
    let entry = Entry {
        guard,
        link: link.clone(),
        ledger,
        controls,
        client: request.client.into(),
        tool: request.tool.into(),
        is_for_person: false,
        has_reached_database: false.into(),
    };
    let doors = Arc::new(CallDoors {
        entry,
        arguments: request.arguments,
        used: Mutex::default(),
        is_first: true.into(),
        sent: Mutex::default(),
    });
    let work = async {
        match needs {
            Some(Need::SqlAsk) => doors.propose_read().await,
            _ => plugin.call(request.tool, &arguments, doors.clone(), &limits).await,
        }
    };
    let result = tokio::select! {
        biased;
        result = work => Some(result),
        () = cancelled => None,
    };
    if matches!(&result, Some(Err(Error::Failed(message))) if message.starts_with("cannot log in"))
    {
        link.forget_secrets();
    }
    let (result, ending) = ended(result, started);
    let mut ending = Ending { used: std::mem::take(&mut *doors.used.lock()), ..ending };
    if let Some(asked) = asked {
        let mut redactor =
            Redactor::new(&doors.entry.ledger, Some(&link), Moment::AfterCall).await?;
        let shown = Value::Object(redactor.arguments(&asked, &doors.sent.lock())).to_string();
        ending.arguments = Some(shown).filter(|shown| *shown != recorded);
    }
    tracing::debug!(tool = request.tool, outcome = ?ending.outcome, duration = ?ending.duration, "call");
    if doors.entry.ledger.finish(id, ending).await.is_err() {
        tracing::warn!("the ledger did not take a call's outcome");
    }
    result
}

/// The answer and the record of a call that ended, or with none was cancelled.
fn ended(result: Option<Result<String>>, started: Instant) -> (Result<String>, Ending) {
    let was_cancelled = result.is_none();
    let result = result.unwrap_or_else(|| Err(Error::failed("the call was cancelled")));
    let ending = Ending::of(&result, started.elapsed());
    (
        result,
        if was_cancelled { Ending { outcome: CallOutcome::Cancelled, ..ending } } else { ending },
    )
}
