use leine_sdk::testing::{FakeHost, Reply};

use super::*;

fn log_in_pieces(log: &str, size: usize, limit: usize, mut arguments: Value) -> String {
    let characters: Vec<_> = log.chars().collect();
    let pieces = characters.chunks(size).map(String::from_iter);
    arguments["job"] = "api".into();
    let mut host = FakeHost::default().with_answer_limit(limit).reply(Reply::in_pieces(pieces));
    host.call(Plugin, "jenkins_log", arguments).unwrap()
}

/// The answer, which must not depend on how the log is cut into pieces.
fn log(log: &str, arguments: Value) -> String {
    let whole = log_in_pieces(log, usize::MAX, 48_000, arguments.clone());
    for size in [1, 2, 7] {
        assert_eq!(log_in_pieces(log, size, 48_000, arguments.clone()), whole, "pieces of {size}");
    }
    whole
}

const LOG: &str = "one\r\ntwö\nERROR three\nfour\n\nsix\nan error\neight";

#[test]
fn the_tail_and_pages_are_numbered() {
    assert_eq!(log(LOG, json!({"lines": 2})), "the last 2 of 8 lines\n7: an error\n8: eight\n");
    let page = log(LOG, json!({"from_line": 1, "lines": 2}));
    assert_eq!(page, "more follows; continue with from_line 3\n1: one\n2: twö\n");
    assert_eq!(log(LOG, json!({"from_line": 8})), "the log ends at line 8\n8: eight\n");
    assert_eq!(log("", json!({})), "the last 0 of 0 lines\n");
}

#[test]
fn hits_come_with_context_and_can_be_continued() {
    assert_eq!(
        log(LOG, json!({"search": "Error", "context": 1})),
        "hits: 2; the log ends at line 8\n2- twö\n3: ERROR three\n4- four\n6- six\n7: an error\n8- eight\n"
    );
    assert_eq!(
        log(LOG, json!({"search": "six|error", "lines": 1})),
        "hits: 1, and more follow; continue with from_line 6\n3: ERROR three\n"
    );
    let rest = log(LOG, json!({"search": "six|error", "from_line": 6, "context": 0}));
    assert_eq!(rest, "hits: 2; the log ends at line 8\n6: six\n7: an error\n");
}

#[test]
fn a_giant_line_shows_the_part_around_its_hit() {
    let giant = format!("{0}needle{0}\nend", "ü".repeat(20_000));
    for size in [20_003, 100, usize::MAX] {
        let answer = log_in_pieces(&giant, size, 48_000, json!({"search": "needle"}));
        assert!(
            answer.contains("üneedleü") && answer.contains("[a line of 80006 bytes]"),
            "{answer}"
        );
        assert!(answer.len() < 1200);
    }
}

#[test]
fn a_small_limit_keeps_the_end() {
    let answer = log_in_pieces(&"a line of text\n".repeat(500), 4096, 300, json!({}));
    assert!(answer.starts_with("the last 9 of 500 lines\n492: "), "{answer}");
}

#[test]
fn a_url_names_its_job_and_build() {
    for (url, job, build) in [
        ("https://ci/job/shop/job/api/job/fix%252Fvat/12/console", "shop/api/fix%2Fvat", "12"),
        ("https://ci/jenkins/view/job/job/my%20app/", "my app", "lastBuild"),
        ("https://ci/job/api/view/prs/job/PR-7/lastFailedBuild?x=1", "api/PR-7", "lastFailedBuild"),
        ("https://ci/job/job/job/a%2Fb/changes", "job/a%2Fb", "lastBuild"),
    ] {
        let target = Target::new(url, None).unwrap();
        assert_eq!((target.job.as_str(), target.build.as_str()), (job, build));
    }
    assert!(Target::new("https://ci/manage", None).is_err());
}

#[test]
fn the_parts_of_a_matrix_job_are_reported_together() {
    let case = |name, status| json!({"className": "T", "name": name, "status": status, "errorStackTrace": "at"});
    let suites =
        json!([{"cases": [case("a", "FAILED"), case("b", "FIXED"), case("c", "REGRESSION")]}]);
    let report =
        json!({"failCount": 2, "totalCount": 3, "childReports": [{"result": {"suites": suites}}]});
    let mut host = FakeHost::default().reply(Reply::new(report));
    let expected = json!({"passed": 1, "failed": 2, "skipped": 0, "failures": [
        {"test": "T.c", "new": true, "error": "at"}, {"test": "T.a", "new": false, "error": "at"},
    ], "truncated": false});
    assert_eq!(
        host.call(Plugin, "jenkins_tests", json!({"job": "a"})).unwrap(),
        expected.to_string()
    );
}
