//! `jenkins_build`: why a build is red, in one short answer.

use jiff::Timestamp;
use leine_sdk::http::{self, Response};
use leine_sdk::{Error, Result, Value, json};

use crate::report::Report;
use crate::target::Target;
use crate::{Build, items};

/// How many stages, tests and commits are named.
const MOST_NAMED: u64 = 10;
const LINE_BYTES: usize = 200;

pub fn build(arguments: Build) -> Result<String> {
    let target = arguments.target()?;
    let build: Value = target.fetch("build")?.ok_or_else(|| target.missing("build"))?.json()?;
    // By its number from here on, as another build may become the last.
    let target = Target { build: build["number"].to_string(), ..target };
    let action = |key: &str| items(&build["actions"]).map(|it| &it[key]).find(|it| !it.is_null());
    let started = build["timestamp"].as_i64().and_then(|ms| Timestamp::from_second(ms / 1000).ok());
    let mut summary = json!({
        "job": target.job,
        "build": build["number"],
        "result": if build["building"] == true { "BUILDING".into() } else { build["result"].clone() },
        "started": started.map(|time| time.to_string()),
        "seconds": build["duration"].as_u64().map(|milliseconds| milliseconds / 1000),
        "cause": action("causes").map(|causes| line(&causes[0]["shortDescription"])),
        "recent": recent(&target)?,
    });
    let mut unread = Vec::new();
    let stages = optional("stages", stages(&target), &mut unread);
    let failures = match action("failCount").is_some_and(|count| *count == 0) {
        true => Vec::new(),
        false => optional("tests", failed_tests(&target), &mut unread),
    };
    if let Some((failed, total)) = action("failCount").zip(action("totalCount")) {
        summary["tests"] = json!({"failed": failed, "total": total});
    }
    let (failed, running) = stages.into_iter().partition(|stage| stage["status"] != "IN_PROGRESS");
    let lists = [
        ("failed_stages", failed),
        ("running_stages", running),
        ("failed_tests", failures),
        ("commits", commits(&build)),
        ("not_read", unread),
    ];
    http::page_within_limit(MOST_NAMED, |count| {
        let mut answer = summary.clone();
        for (name, list) in lists.iter().filter(|(_, list)| !list.is_empty()) {
            let more = list.len().saturating_sub(count as usize);
            let more = (more > 0).then(|| format!("and {more} more").into());
            answer[*name] = list.iter().take(count as usize).cloned().chain(more).collect();
        }
        Ok(answer)
    })
}

/// A part that cannot be read does not take the rest of the answer with it.
fn optional(part: &str, read: Result<Vec<Value>>, unread: &mut Vec<Value>) -> Vec<Value> {
    read.unwrap_or_else(|error| {
        let (Error::Failed(cause) | Error::Refused(leine_sdk::Refusal { message: cause, .. })) =
            error;
        unread.push(format!("{part}: {cause}").into());
        Vec::new()
    })
}

fn line(text: &Value) -> Option<String> {
    Some(http::shorten(text.as_str()?.lines().next()?, LINE_BYTES))
}

fn recent(target: &Target) -> Result<Value> {
    let job: Value = http::fetch("recent", json!({"job": target.job}))?.success()?.json()?;
    let result = |build: &Value| build["result"].as_str().unwrap_or("BUILDING").to_owned();
    Ok(items(&job["builds"]).map(|build| (build["number"].to_string(), result(build))).collect())
}

/// Without the Stage View plugin, or for a job that is no pipeline, there are none.
fn stages(target: &Target) -> Result<Vec<Value>> {
    let run: Value = target.fetch("stages")?.map(Response::json).transpose()?.unwrap_or_default();
    let is_notable = |it: &&Value| it["status"] != "SUCCESS" && it["status"] != "NOT_EXECUTED";
    let brief = |stage: &Value| json!({"name": line(&stage["name"]), "status": stage["status"], "error": line(&stage["error"]["message"])});
    Ok(items(&run["stages"]).filter(is_notable).map(brief).collect())
}

fn failed_tests(target: &Target) -> Result<Vec<Value>> {
    let report = Report::of(target)?.unwrap_or_default();
    Ok(report.failures().iter().map(|case| case.brief(LINE_BYTES)).collect())
}

/// Newest first.
fn commits(build: &Value) -> Vec<Value> {
    let sets = items(&build["changeSets"]).chain([&build["changeSet"]]);
    let brief = |commit: &Value| {
        let id = commit["commitId"].as_str().map(|id| id.get(..10).unwrap_or(id));
        json!({"id": id, "author": line(&commit["author"]["fullName"]), "message": line(&commit["msg"])})
    };
    sets.flat_map(|set| items(&set["items"]).rev()).map(brief).collect()
}
