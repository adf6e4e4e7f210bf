//! Jenkins under the path `/ci`, as its source and documentation describe it.
//!
//! It has the multibranch project `shop/api`, the job `shop/deploy` with parameters, and `payroll`.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{Request, Response, SECRET, Server};

pub const BRANCH: &str = "shop/api/fix%2Fvat";

pub struct Jenkins {
    pub server: Server,
    pub state: Arc<Mutex<State>>,
}

pub struct State {
    pub definitions: Value,
    pub is_admin: bool,
    /// The builds that were asked for, as job and parameters. The first has the queue id 70.
    pub queued: Vec<(String, Value)>,
    /// Once true, what was queued runs as build 13, and the queue has forgotten it.
    pub has_started: bool,
    pub is_stopped: bool,
}

impl Jenkins {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(State {
            definitions: json!([
                {"name": "TARGET", "choices": ["staging", "live"], "defaultParameterValue": {"value": "staging"}},
                {"name": "MIGRATE", "defaultParameterValue": {"value": true}},
                {"name": "NOTE", "defaultParameterValue": {"value": ""}},
                {"name": "KEY", "defaultParameterValue": {}},
            ]),
            is_admin: false,
            queued: Vec::new(),
            has_started: false,
            is_stopped: false,
        }));
        let shared = state.clone();
        Self { server: Server::start(move |request| shared.lock().answer(request)), state }
    }

    pub fn url(&self) -> String {
        format!("{}/ci", self.server.url)
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Response {
        let login = BASE64_STANDARD.encode(format!("agent:{SECRET}"));
        if request.header("authorization") != format!("Basic {login}") {
            return Response::text(401, "<html>Invalid password/token for user</html>");
        }
        let path = request.path.strip_prefix("/ci/").unwrap().trim_end_matches('/');
        let mut rest = &Vec::from_iter(path.split('/'))[..];
        let mut item = self.root();
        while let ["job", name, more @ ..] = rest {
            let name = percent_decode_str(name).decode_utf8().unwrap();
            match item["jobs"].as_array().into_iter().flatten().find(|job| job["name"] == *name) {
                Some(job) => (item, rest) = (job.clone(), more),
                None => return not_found(),
            }
        }
        let api = |value: &Value| {
            assert!(request.query.keys().all(|key| key == "tree" || key == "depth"));
            let pruned = request.query.get("tree").map(|tree| prune(value, tree));
            Response::json(200, pruned.unwrap_or_else(|| value.clone()))
        };
        match (request.method.as_str(), rest) {
            ("GET", ["api", "json"]) => api(&item),
            ("GET", ["whoAmI", "api", "json"]) => {
                api(&json!({"name": "agent", "anonymous": false}))
            }
            ("GET", ["script"]) if request.query.is_empty() => {
                Response::text(if self.is_admin { 200 } else { 403 }, "<html>")
            }
            ("GET", ["crumbIssuer", ..]) => not_found(),
            ("GET", ["queue", "item", ..]) if self.has_started => not_found(),
            ("GET", ["queue", "item", _, "api", "json"]) => {
                api(&json!({"why": "Waiting for an executor"}))
            }
            ("POST", [verb @ ("build" | "buildWithParameters")]) => {
                self.queue(&item, verb, request)
            }
            (method, [wanted, rest @ ..]) => {
                let mut builds = item["builds"].as_array().into_iter().flatten();
                let is_wanted = |it: &&Value| {
                    *wanted == "lastBuild" || it["number"] == wanted.parse::<u64>().unwrap()
                };
                let Some(build) = builds.find(is_wanted) else { return not_found() };
                match (method, rest) {
                    ("GET", []) => Response::text(200, "<html>"),
                    ("GET", ["api", "json"]) => api(build),
                    ("GET", ["consoleText"]) => log(),
                    ("GET", ["wfapi", "describe"] | ["testReport", ..])
                        if build["result"] != "FAILURE" =>
                    {
                        not_found()
                    }
                    ("GET", ["wfapi", "describe"]) => api(&stages()),
                    ("GET", ["testReport", "api", "json"]) => api(&test_report()),
                    ("POST", ["stop"]) => {
                        self.is_stopped = true;
                        Response::text(302, "")
                            .with("location", request.path.trim_end_matches("stop"))
                    }
                    _ => panic!("no such page of a build"),
                }
            }
            _ => panic!("no such page"),
        }
    }

    fn queue(&mut self, job: &Value, verb: &str, request: &Request) -> Response {
        if job["property"][1].is_object() != (verb == "buildWithParameters") {
            return Response::text(400, "<html>Nothing is submitted</html>");
        }
        let mut parameters = request.form();
        parameters.extend(request.query.clone());
        let wanted = (job["fullName"].as_str().unwrap().to_owned(), json!(parameters));
        let earlier = self.queued.iter().position(|queued| *queued == wanted);
        let id = 70 + earlier.unwrap_or(self.queued.len());
        self.queued.extend(earlier.is_none().then_some(wanted));
        let status = if earlier.is_some() && verb != "build" { 303 } else { 201 };
        Response::text(status, "")
            .with("location", &format!("http://{}/ci/queue/item/{id}/", request.header("host")))
    }

    fn root(&self) -> Value {
        let item = |full_name: &str, mut rest: Value| {
            rest["name"] = full_name.rsplit('/').next().into();
            rest["fullName"] = full_name.into();
            rest
        };
        let job = |full_name, color: &str, builds: Value| {
            item(
                full_name,
                json!({"color": color, "buildable": color != "disabled", "builds": builds, "property": [{}]}),
            )
        };
        let green = json!({"number": 11, "result": "SUCCESS", "building": false, "queueId": 5});
        let running = json!({"number": 13, "queueId": 70, "building": !self.is_stopped,
            "result": self.is_stopped.then_some("ABORTED")});
        let builds = self.has_started.then_some(running).into_iter().chain([green.clone()]);
        let mut deploy = job("shop/deploy", "blue", builds.collect());
        deploy["property"] = json!([{}, {"parameterDefinitions": self.definitions}]);
        let branches = [
            job(BRANCH, "red", json!([red_build(), green])),
            job("shop/api/main", "blue_anime", json!([green])),
        ];
        let shop = [
            item("shop/api", json!({"jobs": branches})),
            deploy,
            job("shop/old", "disabled", json!([])),
        ];
        json!({"jobs": [item("shop", json!({"jobs": shop})), job("payroll", "blue", json!([green]))]})
    }
}

fn not_found() -> Response {
    Response::text(404, "<html>Not Found</html>")
}

fn red_build() -> Value {
    json!({
        "number": 12, "result": "FAILURE", "building": false, "queueId": 6,
        "timestamp": 1_700_000_000_000_u64, "duration": 83_400, "artifacts": [{"fileName": "app.jar"}],
        "actions": [{}, {"causes": [{"shortDescription": "Branch event"}]}, {"failCount": 2, "totalCount": 4}],
        "changeSets": [{"items": [{"commitId": "0a1b2c3d4e5f60718293", "msg": "Round VAT per line",
            "author": {"fullName": "dev"}, "authorEmail": "dev@example.com"}]}],
    })
}

fn stages() -> Value {
    json!({"stages": [
        {"id": "6", "name": "Compile", "status": "SUCCESS"},
        {"id": "14", "name": "Test", "status": "FAILED", "error": {"message": "script returned exit code 1"}},
        {"id": "22", "name": "Deploy", "status": "NOT_EXECUTED"},
    ]})
}

fn test_report() -> Value {
    let case = |name: &str, status: &str, error: Option<&str>| {
        json!({"className": "VatTest", "name": name, "status": status, "errorDetails": error,
            "errorStackTrace": error.map(|_| "at VatTest.java:31"), "stdout": "noise"})
    };
    json!({"failCount": 2, "passCount": 2, "skipCount": 0, "suites": [{"cases": [
        case("zero", "PASSED", None),
        case("exempt", "FAILED", Some(&format!("login with {SECRET} failed"))),
        case("reduced", "FIXED", None),
        case("rounds", "REGRESSION", Some("expected 119 but was 118")),
    ]}]})
}

/// In chunks of five bytes, with the secret once whole and once split by a colour and a note.
fn log() -> Response {
    let (head, tail) = SECRET.split_at(9);
    let log = format!(
        "Started\r\n+ curl -u agent:{SECRET}\r\n\x1b[32m{head}\x1b[0m\x1b[8mha:////4Kz==\x1b[0m{tail}\r\n\
         licence LIC-12345\r\nERROR: VatTest.rounds\r\nFinished: FAILURE\r\n"
    );
    let chunks: Vec<_> = log.as_bytes().chunks(5).map(<[u8]>::to_vec).collect();
    Response::chunked(200, chunks.into_iter())
}

/// Applies a `tree` such as `name,builds[number]{0,5}`.
fn prune(value: &Value, tree: &str) -> Value {
    if let Value::Array(items) = value {
        return items.iter().map(|item| prune(item, tree)).collect();
    } else if !value.is_object() {
        return value.clone();
    }
    let mut depth = 0;
    let fields = tree.split(|c| {
        depth += i32::from(matches!(c, '[' | '{')) - i32::from(matches!(c, ']' | '}'));
        c == ',' && depth == 0
    });
    let kept = fields.filter_map(|field| {
        let (name, rest) = field.split_once('[').unwrap_or((field, "]"));
        let (inner, range) = rest.rsplit_once(']').unwrap();
        let mut kept = prune(value.get(name)?, inner);
        if let Some(end) = range.strip_prefix("{0,") {
            kept.as_array_mut().unwrap().truncate(end.trim_end_matches('}').parse().unwrap());
        }
        Some((name, kept))
    });
    kept.collect()
}
