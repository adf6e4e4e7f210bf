//! The Jenkins connector through the binary, against a mock.

use std::time::Instant;

use leine_testkit::{Run, cache};
use serde_json::{Value, json};

use crate::mocks::jenkins::{BRANCH, Jenkins};
use crate::mocks::{Agent, Fault, Response, SECRET, assert_status, connection};

const START: &str = "jenkins_propose_build";

fn toml(jenkins: &Jenkins, keys: &str) -> String {
    connection("ci", "jenkins", &format!("url = '{}'\nuser = 'agent'\n{keys}", jenkins.url()))
}

fn start(keys: &str) -> (Jenkins, Agent) {
    let jenkins = Jenkins::start();
    let agent = Agent::new(&toml(&jenkins, keys), SECRET);
    (jenkins, agent)
}

#[test]
fn the_mock_satisfies_python_jenkins() {
    let jenkins = Jenkins::start();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/mocks/jenkins_client.py");
    let mut project = crate::project();
    let mut python = project.env("SECRET", SECRET).program(cache().join("services/bin/python"));
    let expected = json!({
        "jobs": ["payroll", "shop", "shop/api", BRANCH, "shop/api/main", "shop/deploy", "shop/old"],
        "builds": [12, 11], "result": "FAILURE", "stages": ["SUCCESS", "FAILED", "NOT_EXECUTED"],
        "failed": 2, "no report": null, "log": "Finished: FAILURE",
        "queue": [70, "Waiting for an executor"], "missing": null,
    });
    assert_eq!(Run::piped(python.arg(script).arg(jenkins.url()), "").json(), expected);
    let state = jenkins.state.lock();
    assert!(
        state.is_stopped && state.queued == [("shop/deploy".into(), json!({"TARGET": "live"}))]
    );
}

#[test]
fn two_calls_say_why_a_branch_is_red() {
    let (jenkins, agent) = start("read = ['*']");
    let expected = json!({
        "job": BRANCH, "build": 12, "result": "FAILURE", "started": "2023-11-14T22:13:20Z", "seconds": 83,
        "cause": "Branch event", "recent": {"12": "FAILURE", "11": "SUCCESS"},
        "tests": {"failed": 2, "total": 4},
        "failed_stages": [{"name": "Test", "status": "FAILED", "error": "script returned exit code 1"}],
        "failed_tests": [
            {"test": "VatTest.rounds", "new": true, "error": "expected 119 but was 118"},
            {"test": "VatTest.exempt", "new": false, "error": "login with [redacted] failed"},
        ],
        "commits": [{"id": "0a1b2c3d4e", "author": "dev", "message": "Round VAT per line"}],
    });
    let url = format!("{}/job/shop/job/api/job/fix%252Fvat/12/console", jenkins.url());
    for job in ["shop/api/fix/vat", BRANCH, &url] {
        assert_eq!(agent.call("jenkins_build", json!({"job": job})).json(), expected);
    }
    let hits = agent.call("jenkins_log", json!({"job": url, "search": "error", "context": 0}));
    assert_eq!(hits.ok(), "hits: 1; the log ends at line 6\n5: ERROR: VatTest.rounds\n");
    agent
        .call("jenkins_tests", json!({"job": BRANCH, "search": "round"}))
        .has("VatTest.java:31")
        .lacks("exempt");
    agent.call("jenkins_tests", json!({"job": BRANCH, "build": 11})).failed().has("no test report");
    agent.call("jenkins_build", json!({"job": "shop/none"})).failed().lacks("html");
    assert!(jenkins.server.writes().is_empty());
    assert!(!agent.tool_names().iter().any(|tool| tool.contains("propose")));
}

#[test]
fn numbers_are_taken_as_clients_send_them() {
    let (_jenkins, agent) = start("read = ['*']");
    for build in [json!(12), json!("12"), json!(12.0)] {
        let answer = agent.call("jenkins_build", json!({"job": BRANCH, "build": build}));
        assert_eq!(answer.json()["build"], 12);
    }
    for build in [json!(12.5), json!("twelve")] {
        agent.call("jenkins_build", json!({"job": BRANCH, "build": build})).error();
    }
}

#[test]
fn a_request_is_recorded_with_how_it_ended() {
    // Nothing listens there once the listener is dropped.
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let keys = format!("url = 'http://{address}'\nuser = 'agent'\nread = ['*']");
    let agent = Agent::new(&connection("ci", "jenkins", &keys), SECRET);
    agent.call("jenkins_build", json!({"job": BRANCH})).failed();
    let records = agent.project.records(&["audit"]);
    assert!(
        records.len() > 1 && records.iter().all(|it| it["outcome"] != "ok" || it["kind"] != "call"),
        "{records:?}"
    );
}

#[test]
fn rights_and_the_agent_agree_that_a_connection_is_closed() {
    let (_jenkins, agent) = start("read = ['typo']");
    agent.call("connections", json!({})).has("refused[config]");
    assert!(agent.project.run(&["rights"]).text().to_lowercase().contains("closed"));
}

#[test]
fn searching_a_log_cannot_guess_a_secret() {
    let (_jenkins, agent) = start("read = ['logs']\nredact = ['LIC-\\d+']");
    let tail = agent.call("jenkins_log", json!({"job": BRANCH}));
    tail.has("2: + curl -u agent:[redacted]\n3: [redacted]\n4: licence [redacted]\n");
    for guess in [&SECRET[..4], &SECRET[12..], "LIC-1"] {
        agent.call("jenkins_log", json!({"job": BRANCH, "search": guess})).has("hits: 0;");
    }
}

#[test]
fn a_log_that_breaks_off_inside_a_secret_shows_none_of_it() {
    let (jenkins, agent) = start("read = ['logs']");
    jenkins.server.next("consoleText", Fault::Cut(Response::text(200, &SECRET[..12])));
    agent.call("jenkins_log", json!({"job": BRANCH})).failed().has("broke off").lacks(&SECRET[..4]);
}

#[test]
fn only_hides_and_closes_other_jobs() {
    let (jenkins, agent) =
        start("read = ['jobs', 'builds']\npropose = ['build']\nonly.job = ['shop/api/*']");
    let jobs = json!({"jobs": {BRANCH: "failure", "shop/api/main": "success, building"}});
    assert_eq!(agent.call("jenkins_jobs", json!({})).json(), jobs);
    assert_eq!(agent.call("jenkins_jobs", json!({"folder": "shop"})).json(), jobs);
    agent.call("jenkins_jobs", json!({"search": "fix/vat"})).has(BRANCH).lacks("main");
    agent
        .call("jenkins_build", json!({"job": "shop/api/fix/vat"}))
        .has("not_read")
        .lacks("VatTest");
    agent.call("jenkins_jobs", json!({"folder": "payroll"})).refused("not-granted");
    agent.call("jenkins_build", json!({"job": "payroll"})).refused("not-granted");
    agent.call("jenkins_build", json!({"job": "shop/api/../../payroll"})).refused("parameter");
    agent.propose(START, json!({"job": "shop/deploy"})).refused("not-granted");
    let is_outside =
        |path: &str| ["payroll", "deploy", "testReport"].iter().any(|it| path.contains(it));
    assert!(!jenkins.server.requests().iter().any(|request| is_outside(&request.path)));
}

#[test]
fn a_build_starts_with_the_parameters_that_were_shown() {
    let (jenkins, agent) = start("propose = ['build']");
    let propose =
        |parameters| agent.propose(START, json!({"job": "shop/deploy", "parameters": parameters}));
    for parameters in [
        json!({"TARGT": "live"}),
        json!({"TARGET": "x"}),
        json!({"MIGRATE": "no"}),
        json!({"delay": 0}),
    ] {
        propose(parameters).refused("parameter");
    }
    let id = propose(json!({"NOTE": "a&TARGET=live"}))
        .has("staging")
        .has("MIGRATE")
        .has("KEY")
        .proposal();
    assert!(jenkins.server.writes().is_empty());

    jenkins.state.lock().definitions[0]["defaultParameterValue"]["value"] = "live".into();
    agent.project.approve(&id).ok().has("staging").has("MIGRATE").has("KEY");
    let sent = json!({"TARGET": "staging", "MIGRATE": "true", "NOTE": "a&TARGET=live"});
    assert_eq!(jenkins.state.lock().queued, [("shop/deploy".into(), sent)]);
    assert_status(&agent.status(&id), "committed", r#""queue_item":70"#);
    assert_status(&agent.status(&id), "committed", "Waiting for an executor");
    jenkins.state.lock().has_started = true;
    assert_status(&agent.status(&id), "committed", r#""build":13"#);
    jenkins.server.next("api/json", Fault::Drop);
    assert_status(&agent.status(&id), "committed", r#""queue_item":70"#);
}

#[test]
fn a_parameter_that_the_reviewer_did_not_see_stops_the_build() {
    let (jenkins, agent) = start("propose = ['build']");
    let id = agent.propose(START, json!({"job": "shop/deploy"})).proposal();
    let wipe = json!({"name": "WIPE", "defaultParameterValue": {"value": true}});
    jenkins.state.lock().definitions.as_array_mut().unwrap().push(wipe);
    agent.project.approve(&id).fails().has("have changed");
    assert!(jenkins.server.writes().is_empty());
}

#[test]
fn only_a_queue_item_means_that_a_build_started() {
    let (jenkins, agent) = start("read = ['jobs']\npropose = ['build']");
    for (job, cause) in [("shop/old", "disabled"), ("shop/api", "folder"), ("none", "no such job")]
    {
        agent.propose(START, json!({"job": job})).failed().has(cause);
    }
    let faults = [
        (Response::text(200, "<html>"), "unknown", "HTTP 200"),
        (Response::text(302, "").with("location", "/ci/job/payroll/"), "failed", "did not queue"),
        (Response::text(403, "<html>No valid crumb</html>"), "failed", "API token"),
        (Response::text(502, "<html>"), "unknown", "HTTP 502"),
    ];
    for (key, (response, state, text)) in faults.into_iter().enumerate() {
        jenkins.server.next("/build", Fault::Reply(response));
        let status = agent.send(START, json!({"job": "payroll", "dedupe_key": key.to_string()}));
        assert_status(&status, state, text);
        assert!(!status.to_string().contains("html"));
    }
    assert_status(
        &agent.send(START, json!({"job": "shop/api/fix/vat"})),
        "committed",
        "queue_item",
    );
    assert_eq!(jenkins.state.lock().queued, [(BRANCH.into(), json!({}))]);
    assert_eq!(jenkins.server.writes().len(), 5);
}

#[test]
fn a_stopped_build_is_read_again() {
    let (jenkins, agent) = start("propose = ['stop']");
    jenkins.state.lock().has_started = true;
    let stop = || agent.send("jenkins_propose_stop", json!({"job": "shop/deploy", "build": 13}));
    jenkins
        .server
        .next("/stop", Fault::Reply(Response::text(302, "").with("location", "/ci/login?from=x")));
    assert_status(&stop(), "failed", "login");
    assert_status(&stop(), "committed", "ABORTED");
}

#[test]
fn check_finds_admin_rights_without_side_effects() {
    let jenkins = Jenkins::start();
    let mut project = crate::project();
    project.env("SECRET", SECRET).configure(&toml(&jenkins, "read = ['*']"));
    project.run(&["check"]).ok().lacks("admin rights");
    jenkins.state.lock().is_admin = true;
    project.run(&["check"]).has("admin rights");
    project.env("SECRET", "wrong").run(&["check"]).fails().has("does not accept");
    assert!(jenkins.server.writes().is_empty());
}

/// A log of about `megabytes`, with colours, and an error and a line of 1 MB in its middle.
fn long_log(megabytes: usize) -> Fault {
    let line = |n| match n % 8 {
        0 => format!(
            "\x1b[34m[INFO]\x1b[0m Downloading https://repo.example.com/lib/{n}/lib-1.1.jar\n"
        ),
        _ => format!(
            "[2027-01-02T11:04:11.{n:03}Z] Running shop.OrderTest.case{n}: passed in 12 ms\n"
        ),
    };
    let block = (0..860).map(line).collect::<String>().into_bytes();
    let half = std::iter::repeat_n(block.clone(), megabytes * 500_000 / block.len());
    let middle = format!("{}\nFATAL: out of disk\n", "x".repeat(1_000_000)).into_bytes();
    let log = half.clone().chain([middle]).chain(half).chain([b"Finished: FAILURE\n".to_vec()]);
    Fault::Reply(Response::chunked(200, log))
}

fn long_log_calls() -> [(Value, &'static str); 2] {
    [
        (json!({"job": BRANCH}), "Finished: FAILURE"),
        (json!({"job": BRANCH, "search": "fatal|exception"}), "FATAL: out of disk"),
    ]
}

#[test]
fn a_long_log_gives_a_short_answer() {
    let (jenkins, agent) = start("read = ['logs']\nlimits = { time = '80s', bytes = '4KB' }");
    for (arguments, wanted) in long_log_calls() {
        jenkins.server.next("consoleText", long_log(2));
        assert!(agent.call("jenkins_log", arguments).has(wanted).ok().len() <= 4000);
    }
}

#[test]
#[ignore = "a benchmark: run it with --release --ignored --nocapture on Linux"]
fn benchmark_a_log_of_200_mb() {
    let (jenkins, agent) = start("read = ['logs']");
    let megabytes = |field: &str| {
        let status = std::fs::read_to_string(format!("/proc/{}/status", agent.pid())).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        value.trim().trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0 / 1e6
    };
    // A first call compiles the plugin. Another process then finds it in the cache.
    agent.project.serve().call("jenkins_log", json!({"job": BRANCH})).ok();
    agent.call("jenkins_log", json!({"job": BRANCH})).ok();
    let before = megabytes("VmRSS:");
    for (arguments, wanted) in long_log_calls() {
        jenkins.server.next("consoleText", long_log(200));
        let start = Instant::now();
        agent.call("jenkins_log", arguments.clone()).has(wanted);
        let (time, added) = (start.elapsed(), megabytes("VmHWM:") - before);
        println!("{arguments}: {time:.2?}, at most {added:.1} MB of added memory");
    }
}
