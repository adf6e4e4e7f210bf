//! `jenkins_jobs`.

use leine_sdk::{Error, Result, Value, http, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::items;
use crate::target::Target;

const MOST_JOBS: u64 = 300;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// Part of a name.
    search: Option<String>,
    /// A folder's full name or url, to list only what is in it.
    folder: Option<String>,
}

pub fn jobs(Arguments { search, folder }: Arguments) -> Result<String> {
    let folder = folder.filter(|folder| !folder.trim_matches(['/', ' ']).is_empty());
    let folder = folder.map(|folder| Target::new(&folder, None)).transpose()?.map(|it| it.job);
    let listing: Value = http::fetch("jobs", json!({"job": folder}))?.success()?.json()?;
    if !listing["jobs"].is_array() {
        return Err(Error::failed("that is not a folder; read a job with `jenkins_build`"));
    }
    let mut found = Vec::new();
    flatten(&listing, &mut found);
    let comparable = |name: &str| name.to_lowercase().replace("%2f", "/");
    let search = comparable(&search.unwrap_or_default());
    found.retain(|(name, _)| comparable(name).contains(&search));
    http::page_within_limit(MOST_JOBS, |count| {
        let shown = found.iter().take(count as usize).map(|(name, state)| (*name, state.as_str()));
        let mut answer = json!({"jobs": Value::from_iter(shown)});
        if found.len() > count as usize {
            let missing = found.len() - count as usize;
            answer["truncated"] = format!("{missing} more; narrow `search` or `folder`").into();
        }
        Ok(answer)
    })
}

fn flatten<'a>(folder: &'a Value, found: &mut Vec<(&'a str, String)>) {
    for job in items(&folder["jobs"]) {
        match (job["fullName"].as_str(), job["jobs"].is_array()) {
            (Some(name), false) => found.push((name, state(job["color"].as_str()))),
            _ => flatten(job, found),
        }
    }
}

fn state(colour: Option<&str>) -> String {
    let Some(colour) = colour else { return "folder".into() };
    let last = match colour.trim_end_matches("_anime") {
        "blue" => "success",
        "red" => "failure",
        "yellow" => "unstable",
        "notbuilt" | "grey" => "not built",
        other => other,
    };
    if colour.ends_with("_anime") { format!("{last}, building") } else { last.into() }
}
