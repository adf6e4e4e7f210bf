//! The page over real sockets, in front of a desk that records what reaches it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use leine_policy::proposal::{
    Cause, ColumnSummary, Counts, Outcome, Preview, RowChange, TableChange,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::*;

const MARKUP: &str = "\"'><script>x</script>\u{202e}";
const VIEWS: [&str; 5] = ["pulse", "proposal", "request", "grants", "audit"];
const DECISIONS: [&str; 7] = ["approve", "reject", "grant", "deny", "revoke", "pause", "resume"];

#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<String>>>);

impl Recorder {
    fn note(&self, decision: String) -> DeskResult<()> {
        self.0.lock().push(decision);
        Ok(())
    }
}

fn markup() -> String {
    MARKUP.to_owned()
}

fn proposal() -> Proposal {
    let [id, connection, target, summary, reason] = [MARKUP; 5].map(String::from);
    Proposal {
        id,
        connection,
        target,
        summary,
        reason,
        agent: Some(markup()),
        ..Proposal::default()
    }
}

#[async_trait]
impl Desk for Recorder {
    type Proof = String;

    async fn unlock(&self, approver: Option<&str>, passphrase: &str) -> DeskResult<String> {
        match passphrase {
            "right" => Ok(approver.unwrap_or("someone").to_owned()),
            _ => Err(DeskError::Refused("wrong passphrase".into())),
        }
    }

    async fn inbox(&self) -> DeskResult<Inbox> {
        let request = AccessRequest { id: "1".into(), name: markup(), ..AccessRequest::default() };
        Ok(Inbox { paused: false, proposals: vec![proposal()], requests: vec![request] })
    }

    async fn inspect(&self, _: &String, id: &str, _: Option<usize>) -> DeskResult<Inspection> {
        let row = RowChange {
            before: Some(vec![json!(7), json!(MARKUP), json!("open")]),
            after: Some(vec![json!(7), json!(MARKUP), Value::Null]),
        };
        let columns = vec!["id".into(), markup(), "state".into()];
        let preview = Preview {
            statements: vec![markup()],
            changes: vec![TableChange {
                table: markup(),
                key: vec!["id".into()],
                columns,
                rows: vec![row],
                summary: vec![ColumnSummary {
                    column: markup(),
                    rows: 1,
                    before: markup(),
                    after: markup(),
                }],
                ..TableChange::default()
            }],
            indirect: vec![TableChange {
                table: markup(),
                cause: Some(Cause::Trigger),
                counts: Some(Counts { deleted: 1, ..Counts::default() }),
                ..TableChange::default()
            }],
            caveats: vec![markup()],
            recipient: Some(markup()),
            text: Some(markup()),
            details: [(markup(), json!([MARKUP]))].into_iter().collect(),
            notes: vec![markup()],
            ..Preview::default()
        };
        let problem = (id == "broken").then(markup);
        Ok(Inspection {
            proposal: proposal(),
            preview,
            problem,
            shown: "now".into(),
            ..Inspection::default()
        })
    }

    async fn approve(&self, who: &String, id: &str, shown: &str) -> DeskResult<Outcome> {
        if shown != "now" {
            return Err(DeskError::Stale);
        }
        if id == "slow" {
            self.note("begun".into())?;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        self.note(format!("{who} approves {id}")).map(|()| Outcome::Committed(Value::Null))
    }

    async fn reject(&self, who: &String, id: &str, reason: &str) -> DeskResult<()> {
        self.note(format!("{who} rejects {id}: {reason}"))
    }

    async fn grant(&self, who: &String, id: &str, span: Duration) -> DeskResult<()> {
        self.note(format!("{who} grants {id} for {span:?}"))
    }

    async fn deny(&self, who: &String, id: &str) -> DeskResult<()> {
        self.note(format!("{who} denies {id}"))
    }

    async fn grants(&self) -> DeskResult<Vec<LiveGrant>> {
        Ok(vec![LiveGrant { id: markup(), name: markup(), ..LiveGrant::default() }])
    }

    async fn revoke(&self, who: &String, id: &str) -> DeskResult<()> {
        self.note(format!("{who} revokes {id}"))
    }

    async fn audit(&self, _: &str, _: Option<u64>, _: usize) -> DeskResult<Vec<AuditRecord>> {
        Ok(vec![AuditRecord { detail: markup(), ..AuditRecord::default() }])
    }

    async fn pause(&self, who: &String) -> DeskResult<()> {
        self.note(format!("{who} pauses"))
    }

    async fn resume(&self, who: &String) -> DeskResult<()> {
        self.note(format!("{who} resumes"))
    }
}

struct Tab {
    desk: Recorder,
    host: String,
    token: String,
}

struct Answer {
    status: u16,
    head: String,
    body: String,
}

fn every_field() -> Value {
    json!({ "id": "1", "shown": "now", "reason": "no", "span": "1h", "search": MARKUP })
}

impl Tab {
    async fn open(idle: Duration) -> Self {
        let (page, desk) = (Page::bind(0).await.unwrap(), Recorder::default());
        let host = format!("127.0.0.1:{}", page.port);
        tokio::spawn(page.serve(desk.clone(), idle, std::future::pending()));
        Self { desk, host, token: String::new() }
    }

    async fn unlocked(idle: Duration) -> Self {
        let mut tab = Self::open(idle).await;
        let answer = tab.call("unlock", json!({ "approver": "ops", "passphrase": "right" })).await;
        assert!(!answer.head.contains("set-cookie"));
        let reply: Value = serde_json::from_str(&answer.body).unwrap();
        tab.token = reply["token"].as_str().unwrap().to_owned();
        tab
    }

    fn headers(&self) -> String {
        let Self { host, token, .. } = self;
        format!(
            "host: {host}\r\norigin: http://{host}\r\nauthorization: Bearer {token}\r\n\
             content-type: application/json\r\n"
        )
    }

    async fn call(&self, name: &str, fields: Value) -> Answer {
        self.send(&format!("POST /api/{name}"), &self.headers(), &fields.to_string()).await
    }

    async fn start(&self, line: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.host).await.unwrap();
        let length = body.len();
        let request = format!(
            "{line} HTTP/1.1\r\n{headers}connection: close\r\ncontent-length: {length}\r\n\r\n{body}"
        );
        stream.write_all(request.as_bytes()).await.unwrap();
        stream
    }

    async fn send(&self, line: &str, headers: &str, body: &str) -> Answer {
        let mut stream = self.start(line, headers, body).await;
        let mut text = String::new();
        stream.read_to_string(&mut text).await.unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    fn decisions(&self) -> Vec<String> {
        self.desk.0.lock().clone()
    }
}

#[tokio::test]
async fn only_the_unlock_form_is_served_before_the_passphrase() {
    let mut tab = Tab::open(DEFAULT_IDLE).await;
    let page = tab.send("GET /", &format!("host: {}\r\n", tab.host), "").await;
    assert!(page.body.contains("name=\"passphrase\"") && !page.body.contains("Inbox"));
    assert!(page.head.contains("content-security-policy: default-src 'none'; script-src 'self';"));
    assert!(page.head.contains("frame-ancestors 'none'") && page.head.contains("no-store"));
    let wrong = tab.call("unlock", json!({ "passphrase": "wrong" })).await;
    assert!(wrong.body.contains("wrong passphrase") && !wrong.body.contains("token"));
    for token in [String::new(), "0".repeat(64)] {
        tab.token = token;
        for name in VIEWS.into_iter().chain(DECISIONS) {
            assert_eq!(tab.call(name, every_field()).await.status, 401, "{name}");
        }
    }
    assert!(tab.decisions().is_empty());
}

#[tokio::test]
async fn decisions_reach_the_desk_with_the_proof() {
    let tab = Tab::unlocked(DEFAULT_IDLE).await;
    for name in DECISIONS {
        assert_eq!(tab.call(name, every_field()).await.status, 200, "{name}");
    }
    let expected = "ops approves 1; ops rejects 1: no; ops grants 1 for 3600s; ops denies 1; \
        ops revokes 1; ops pauses; ops resumes";
    assert_eq!(tab.decisions().join("; "), expected);
}

#[tokio::test]
async fn a_token_alone_is_not_enough() {
    let tab = Tab::unlocked(DEFAULT_IDLE).await;
    let (own, body) = (tab.headers(), every_field().to_string());
    let origin = format!("origin: http://{}\r\n", tab.host);
    let cases = [
        (own.replace("127.0.0.1", "rebound.example"), 403),
        (own.replace(&tab.host, "127.0.0.1:1"), 403),
        (own.replace(&origin, ""), 403),
        (own.replace(&origin, "origin: null\r\n"), 403),
        (own.replace(&origin, "origin: http://127.0.0.1:1\r\n"), 403),
        (own.replace("application/json", "text/plain"), 415),
        (own.replace("authorization: Bearer ", "cookie: token="), 401),
    ];
    for (headers, status) in cases {
        assert_eq!(
            tab.send("POST /api/approve", &headers, &body).await.status,
            status,
            "{headers}"
        );
    }
    assert_eq!(tab.send("GET /api/pause", &own, "").await.status, 405);
    assert_eq!(tab.send("GET /", "host: rebound.example\r\n", "").await.status, 403);
    let long = json!({ "id": "1", "reason": "x".repeat(LARGEST_BODY) });
    assert_eq!(tab.call("reject", long).await.status, 413);
    assert!(tab.decisions().is_empty());
}

#[tokio::test]
async fn a_locked_tab_learns_only_that_something_waits() {
    let (idle, by_hand) = (Tab::unlocked(Duration::ZERO).await, Tab::unlocked(DEFAULT_IDLE).await);
    by_hand.call("lock", json!({})).await;
    for tab in [idle, by_hand] {
        assert_eq!(tab.call("approve", every_field()).await.status, 401);
        let pulse: Value = serde_json::from_str(&tab.call("pulse", json!({})).await.body).unwrap();
        assert_eq!(
            pulse,
            json!({ "waiting": [format!("proposal {MARKUP}"), "request 1"], "locked": true })
        );
    }
}

#[tokio::test]
async fn polling_does_not_keep_a_tab_unlocked() {
    let tab = Tab::unlocked(Duration::from_millis(300)).await;
    for _ in 0..8 {
        tab.call("pulse", json!({})).await;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert_eq!(tab.call("grants", json!({})).await.status, 401);
}

#[tokio::test]
async fn a_stale_approval_commits_nothing_and_shows_the_present() {
    let tab = Tab::unlocked(DEFAULT_IDLE).await;
    let answer = tab.call("approve", json!({ "id": "1", "shown": "before" })).await;
    assert!(
        answer.body.contains("nothing was committed") && answer.body.contains(r#"value=\"now\""#)
    );
    assert!(tab.decisions().is_empty());
}

#[tokio::test]
async fn a_failed_dry_run_can_only_be_rejected() {
    let tab = Tab::unlocked(DEFAULT_IDLE).await;
    let view = tab.call("proposal", json!({ "id": "broken" })).await.body;
    assert!(view.contains("cannot commit") && view.contains("reject") && !view.contains("approve"));
}

#[tokio::test]
async fn text_is_inert_and_hidden_characters_show() {
    let tab = Tab::unlocked(DEFAULT_IDLE).await;
    for name in VIEWS {
        let reply: Value = serde_json::from_str(&tab.call(name, every_field()).await.body).unwrap();
        let view = reply.get("view").or(reply.get("list")).unwrap().as_str().unwrap();
        assert!(!view.contains("<script") && !view.contains("\"'"), "{view}");
        assert!(view.contains("&#60;script&#62;") && view.contains("\\u202e</mark>"), "{view}");
        let mut texts = view.split('>').filter_map(|part| part.split('<').next());
        assert!(texts.all(|text| !text.contains('\u{202e}')), "{view}");
    }
}

#[tokio::test]
async fn changed_cells_are_marked_and_come_first() {
    let tab = Tab::unlocked(DEFAULT_IDLE).await;
    let view = tab.call("proposal", every_field()).await.body;
    assert!(view.contains("<td>7</td><td><del>open</del><ins><i>NULL</i></ins></td><td>&#34;"));
}

#[tokio::test]
async fn closing_the_tab_does_not_cut_a_commit_short() {
    let tab = Tab::unlocked(DEFAULT_IDLE).await;
    let reach = async |count| {
        while tab.decisions().len() < count {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let patience = Duration::from_secs(10);
    let stream =
        tab.start("POST /api/approve", &tab.headers(), r#"{"id":"slow","shown":"now"}"#).await;
    tokio::time::timeout(patience, reach(1)).await.unwrap();
    drop(stream);
    tokio::time::timeout(patience, reach(2)).await.unwrap();
    assert_eq!(tab.decisions(), ["begun", "ops approves slow"]);
}
