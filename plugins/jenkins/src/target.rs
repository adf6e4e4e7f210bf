//! A job and build, from a name or from the url that someone pasted.

use leine_sdk::http::{self, Response};
use leine_sdk::{Error, Result, json};
use percent_encoding::percent_decode_str;

/// The most slashes that are looked for in a branch's name.
const MOST_SLASHES: usize = 4;

pub struct Target {
    pub job: String,
    /// A number or a permalink such as `lastFailedBuild`.
    pub build: String,
}

impl Target {
    pub fn new(job: &str, build: Option<u64>) -> Result<Self> {
        let (job, linked) = match job.contains("://") {
            true => from_url(job.trim())?,
            false => (locate(job.trim().trim_matches('/'))?, None),
        };
        let build = build.map(|number| number.to_string()).or(linked);
        Ok(Self { job, build: build.unwrap_or_else(|| "lastBuild".into()) })
    }

    /// None if Jenkins has no such thing.
    pub fn fetch(&self, route: &str) -> Result<Option<Response>> {
        let response = http::fetch(route, json!({"job": self.job, "build": self.build}))?;
        (response.status() != 404).then(|| response.success()).transpose()
    }

    pub fn missing(&self, what: &str) -> Error {
        Error::Failed(format!(
            "there is no {what} at `{}` of `{}`; check the job's name with `jenkins_jobs`",
            self.build, self.job
        ))
    }
}

fn from_url(url: &str) -> Result<(String, Option<String>)> {
    let path = url.split(['?', '#']).next().unwrap_or_default();
    let mut segments = path.split('/').skip(3).filter(|segment| !segment.is_empty());
    let (mut names, mut build) = (Vec::new(), None);
    while let Some(segment) = segments.next() {
        match segment {
            "job" => {
                names.extend(segments.next().map(|it| percent_decode_str(it).decode_utf8_lossy()))
            }
            "view" => drop(segments.next()),
            // The part of the path before Jenkins's own.
            _ if names.is_empty() => {}
            _ => {
                let is_permalink = segment.starts_with("last") && segment.ends_with("Build");
                build =
                    (is_permalink || segment.parse::<u64>().is_ok()).then(|| segment.to_owned());
                break;
            }
        }
    }
    if names.is_empty() {
        return Err(Error::failed("that url has no `/job/…` in it; give the job's full name"));
    }
    // In some links a branch's slash is encoded only once.
    let names: Vec<_> = names.iter().map(|name| name.replace('/', "%2F")).collect();
    Ok((names.join("/"), build))
}

/// In `shop/api/fix/vat`, only Jenkins knows where the folders end and the branch begins.
fn locate(name: &str) -> Result<String> {
    let parts: Vec<_> = name.split('/').collect();
    if parts.len() < 3 || name.contains("%2F") {
        return Ok(name.to_owned());
    }
    for folders in (1..parts.len()).rev().take(MOST_SLASHES + 1) {
        let job = format!("{}/{}", parts[..folders].join("/"), parts[folders..].join("%2F"));
        match http::fetch("exists", json!({"job": job})) {
            Ok(response) if response.status() == 404 => {}
            Ok(response) => return response.success().map(|_| job),
            Err(Error::Refused(refusal)) if refusal.rule == "not-granted" => {}
            Err(error) => return Err(error),
        }
    }
    Ok(name.to_owned())
}
