//! `jenkins_tests`: a build's failed tests.

use leine_sdk::{Result, Value, answer_limit, http, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Build;
use crate::target::Target;

const MOST_FAILURES: u64 = 30;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    #[serde(flatten)]
    build: Build,
    /// Part of a test's name.
    search: Option<String>,
}

/// Typed, as a report of many thousand tests would not fit into memory as a `Value`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    fail_count: u64,
    skip_count: u64,
    pass_count: Option<u64>,
    /// Matrix and Maven jobs give this, and a report for each part.
    total_count: u64,
    child_reports: Vec<Child>,
    suites: Vec<Suite>,
}

#[derive(Deserialize)]
struct Child {
    result: Option<Report>,
}

#[derive(Deserialize)]
struct Suite {
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    class_name: Option<String>,
    name: String,
    status: String,
    error_details: Option<String>,
    error_stack_trace: Option<String>,
}

impl Report {
    pub fn of(target: &Target) -> Result<Option<Self>> {
        target.fetch("tests")?.map(http::Response::json).transpose()
    }

    /// Those that passed in the build before come first.
    pub fn failures(&self) -> Vec<&Case> {
        let children = self.child_reports.iter().filter_map(|child| child.result.as_ref());
        let suites = [self].into_iter().chain(children).flat_map(|report| &report.suites);
        let failed = |case: &&Case| matches!(case.status.as_str(), "FAILED" | "REGRESSION");
        let mut failures: Vec<_> = suites.flat_map(|suite| &suite.cases).filter(failed).collect();
        failures.sort_by_key(|case| !case.is_new());
        failures
    }
}

impl Case {
    fn full_name(&self) -> String {
        match self.class_name.as_deref() {
            None | Some("") => self.name.clone(),
            Some(class) => format!("{class}.{}", self.name),
        }
    }

    fn is_new(&self) -> bool {
        self.status == "REGRESSION"
    }

    pub fn brief(&self, bytes: usize) -> Value {
        let error = self.error_details.as_ref().or(self.error_stack_trace.as_ref());
        json!({
            "test": http::shorten(&self.full_name(), 300),
            "new": self.is_new(),
            "error": error.map(|error| http::shorten(error.trim(), bytes)),
        })
    }
}

pub fn tests(Arguments { build, search }: Arguments) -> Result<String> {
    let target = build.target()?;
    let report = Report::of(&target)?.ok_or_else(|| target.missing("test report"))?;
    let search = search.unwrap_or_default().to_lowercase();
    let mut failures = report.failures();
    failures.retain(|case| case.full_name().to_lowercase().contains(&search));
    // The fewer there are, the more is shown of each.
    let bytes = (answer_limit() / 6 / failures.len().max(1)).max(answer_limit().min(6000) / 10);
    let detailed = |case: &&Case| {
        let mut shown = case.brief(bytes);
        if let (Some(_), Some(trace)) = (&case.error_details, &case.error_stack_trace) {
            shown["trace"] = http::shorten(trace.trim(), bytes).into();
        }
        shown
    };
    let others = report.total_count.saturating_sub(report.fail_count + report.skip_count);
    http::page_within_limit(MOST_FAILURES, |count| {
        Ok(json!({
            "passed": report.pass_count.unwrap_or(others),
            "failed": report.fail_count,
            "skipped": report.skip_count,
            "failures": failures.iter().take(count as usize).map(detailed).collect::<Value>(),
            "truncated": failures.len() > count as usize,
        }))
    })
}
