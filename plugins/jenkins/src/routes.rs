//! Every request that this plugin can make the host send.

use leine_sdk::{Value, json};

const JOBS: &str =
    "jobs[fullName,color,jobs[fullName,color,jobs[fullName,color,jobs[fullName,color]]]]";
const BUILD: &str = "number,result,building,timestamp,duration,\
    actions[causes[shortDescription],failCount,totalCount],\
    changeSet[items[commitId,msg,author[fullName]]],changeSets[items[commitId,msg,author[fullName]]]";
const TESTS: &str = "failCount,passCount,skipCount,totalCount,\
    suites[cases[className,name,status,errorDetails,errorStackTrace]],\
    childReports[result[suites[cases[className,name,status,errorDetails,errorStackTrace]]]]";
const DEFINITIONS: &str = "buildable,jobs[name]{0,1},\
    property[parameterDefinitions[name,choices,defaultParameterValue[value]]]";

pub fn service() -> Value {
    let get = |read: Value, path: &str, tree: &str| json!({"read": read, "path": path, "query": {"tree": tree}});
    let mut jobs = get("jobs".into(), "/{job?}/api/json", JOBS);
    jobs["lists"] = json!({"parameter": "job", "items": "/jobs", "field": "/fullName"});
    json!({
        "auth": "basic",
        "parameters": {
            "job": {"type": "path", "prefix": "job"},
            "build": {"pattern": "[0-9]+|last(Completed|Failed|Stable|Successful|Unstable|Unsuccessful)?Build",
                "hint": "a build's number"},
            "number": {"type": "integer"},
            "queue_item": {"type": "integer"},
            "parameters": {"type": "map"},
        },
        "routes": {
            "jobs": jobs,
            "exists": get(json!(["jobs", "builds", "logs", "tests"]), "/{job}/api/json", "name"),
            "recent": get("builds".into(), "/{job}/api/json", "builds[number,result]{0,5}"),
            "build": get("builds".into(), "/{job}/{build}/api/json", BUILD),
            "stages": {"read": "builds", "path": "/{job}/{build}/wfapi/describe"},
            "tests": get("tests".into(), "/{job}/{build}/testReport/api/json", TESTS),
            // Not progressiveText, which has no length parameter and cuts a running build's log.
            "log": {"read": "logs", "path": "/{job}/{build}/consoleText", "stream": true},
            "start": start(),
            "stop": stop(),
        },
        "probes": probes(),
    })
}

fn forbidden() -> Value {
    json!({"status": "401, 403", "means": "failed", "tell": {"needs": "x-required-permission"},
        "note": "Jenkins refused; the user needs the permission, and `secret` has to be an API token, not a password"})
}

fn start() -> Value {
    let queued = json!({"location": ".*/queue/item/(?<queue_item>[0-9]+)/?"});
    json!({
        "propose": "build", "method": "POST", "path": "/{job}/buildWithParameters", "form": "{parameters?}",
        "definitions": {
            "parameter": "parameters",
            "get": {"path": "/{job}/api/json", "query": {"tree": DEFINITIONS}},
            "replies": [
                {"status": "200", "when": {"/jobs": ".*"}, "means": "error",
                    "note": "that is a folder; name a job or branch in it"},
                {"status": "200", "when": {"/buildable": "false"}, "means": "error", "note": "the job is disabled"},
                {"status": "404", "means": "error", "note": "there is no such job, or the user cannot see it"},
            ],
            "items": "/property/*/parameterDefinitions/*",
            "name": "/name", "default": "/defaultParameterValue/value", "choices": "/choices",
            "reserved": ["token", "delay", "cause"],
            "path_if_none": "/{job}/build",
        },
        "replies": [
            {"status": "201", "when": queued, "means": "committed"},
            {"status": "303", "when": queued, "means": "committed", "note": "the same build was queued already"},
            {"status": "302", "means": "failed", "note": "Jenkins did not queue the build"},
            {"status": "409", "means": "failed", "note": "the job is disabled"},
            forbidden(),
            {"status": "4xx", "means": "failed"},
        ],
        // The queue forgets an item after five minutes; its build keeps the id.
        "follow": [
            {"get": {"path": "/queue/item/{queue_item}/api/json", "query": {"tree": "why,cancelled,executable[number]"}},
                "tell": {"waiting": "/why", "cancelled": "/cancelled", "build": "/executable/number"}},
            {"get": {"path": "/{job}/api/json", "query": {"tree": "builds[number,queueId,building,result]"}},
                "find": {"items": "/builds/*", "field": "/queueId", "equals": "queue_item"},
                "tell": {"build": "/number", "building": "/building", "result": "/result"}},
        ],
    })
}

fn stop() -> Value {
    json!({
        "propose": "stop", "method": "POST", "path": "/{job}/{number}/stop",
        "replies": [
            {"status": "302, 303", "when": {"location": "[^?]*/(login|securityRealm/[^/]*)|.*\\?.*"}, "means": "failed",
                "note": "Jenkins asked for a login; `secret` has to be an API token"},
            // Jenkins answers the same if nothing was running, so the build is read again.
            {"status": "302, 303", "means": "committed", "note": "Jenkins took the request to stop"},
            forbidden(),
            {"status": "4xx", "means": "failed"},
        ],
        "follow": [{"get": {"path": "/{job}/{number}/api/json", "query": {"tree": "building,result"}},
            "tell": {"building": "/building", "result": "/result"}}],
    })
}

/// Build rights are not probed: before Jenkins 2.469, that probe would start a build.
fn probes() -> Value {
    json!([
        {"get": {"path": "/whoAmI/api/json"}, "replies": [
            {"status": "200", "when": {"/anonymous": "true"}, "means": "warning",
                "note": "Jenkins treats the connection as anonymous; set `user` and `secret`"},
            {"status": "200", "when": {"/name": ".+"}, "means": "ok", "note": "the token is accepted",
                "tell": {"user": "/name"}},
            {"status": "401, 403", "means": "error", "note": "Jenkins does not accept `user` and `secret`"},
        ]},
        {"get": {"path": "/script"}, "replies": [
            {"status": "200", "means": "warning",
                "note": "the token has admin rights, which no tool needs; use a user with only Job/Read, Job/Build and Job/Cancel"},
            {"status": "3xx, 4xx", "means": "ok"},
        ]},
    ])
}
