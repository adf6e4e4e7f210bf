//! Reads jobs, builds, logs and tests from Jenkins, and proposes starting and stopping builds.

mod jobs;
mod lines;
mod log;
mod report;
mod routes;
mod summary;
mod target;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use leine_sdk::{Held, Intent, Need, Result, Value, http, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::target::Target;

#[derive(Deserialize, JsonSchema)]
struct Build {
    /// A full name such as shop/api/main, or the url of a job or build.
    job: String,
    /// A build's number; the latest by default.
    build: Option<u64>,
}

impl Build {
    fn target(&self) -> Result<Target> {
        Target::new(&self.job, self.build)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Start {
    /// A full name such as shop/api/main, or a url.
    job: String,
    /// Values by name. The rest keep their defaults.
    parameters: Option<BTreeMap<String, Value>>,
    #[serde(flatten)]
    intent: Intent,
}

#[derive(Deserialize, JsonSchema)]
struct Stop {
    /// A full name such as shop/api/main, or a url.
    job: String,
    /// The build's number.
    build: u64,
    #[serde(flatten)]
    intent: Intent,
}

fn propose_build(Start { job, parameters, intent }: Start) -> Result<Held> {
    let job = Target::new(&job, None)?.job;
    http::propose("start", json!({"job": job, "parameters": parameters}), intent)
}

fn propose_stop(Stop { job, build, intent }: Stop) -> Result<Held> {
    http::propose("stop", json!({"job": Target::new(&job, None)?.job, "number": build}), intent)
}

fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

leine_sdk::plugin! {
    name: "jenkins",
    description: "Reads Jenkins builds, and proposes starting and stopping them",
    tools: [
        ("jenkins_jobs", jobs::jobs, Need::Read("jobs"),
            "Lists the jobs and branches you may read, with their latest result."),
        ("jenkins_build", summary::build, Need::Read("builds"),
            "Shows a build's result, failed stages, failed tests and commits. Start here to find \
             out why a build is red."),
        ("jenkins_log", log::log, Need::Read("logs"),
            "Shows the end of a build's log, a page of it, or search hits with context."),
        ("jenkins_tests", report::tests, Need::Read("tests"),
            "Shows a build's failed tests with their errors and stack traces."),
        ("jenkins_propose_build", propose_build, Need::Propose("build"),
            "Proposes starting a build. Nothing starts until a person approves; proposal_status \
             then gives its queue item and number."),
        ("jenkins_propose_stop", propose_stop, Need::Propose("stop"),
            "Proposes stopping a running build. Nothing stops until a person approves."),
    ],
    http: routes::service(),
}
