//! Leine alone, at sizes beyond the usual. Each function prints its rows of one table.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::bed::{Bed, RIGHTS, people};
use crate::server::Server;
use crate::{figure, median, millis};

pub fn row(work: &str, measured: &str, target: &str) {
    println!("| {work} | {measured} | {target} |");
}

/// The median over the rounds, with its unit.
fn median_time(bed: &Bed, mut measure: impl FnMut() -> f64) -> String {
    format!("{} ms", figure(median((0..bed.options.rounds).map(|_| measure()))))
}

pub fn cold(bed: &Bed) {
    let time = median_time(bed, || {
        let project = bed.project(&bed.db, RIGHTS);
        Server::start(project.command(&["serve"])).start
    });
    row("First start, empty compile cache, to tools/list", &time, "1 s");
}

pub fn tables(bed: &Bed) {
    let db = people(10);
    let create =
        |n| format!("CREATE TABLE t{n} (id integer PRIMARY KEY, a text, b date, c numeric);");
    for batch in 0..50 {
        db.execute(&(batch * 100..batch * 100 + 100).map(create).collect::<String>());
    }
    db.execute("ANALYZE");
    let project = bed.project(&db, RIGHTS);
    let first_call = |tool, arguments, proof| {
        Server::start(project.command(&["serve"])).call(tool, arguments).holding(proof).millis
    };
    first_call("db_tables", json!({}), "people");
    for (tool, arguments, proof) in [
        ("db_query", json!({"sql": "SELECT * FROM people WHERE id = 7"}), "Person 7."),
        ("db_tables", json!({}), "people"),
        ("db_describe", json!({"table": "t4999"}), "numeric"),
    ] {
        let time = median_time(bed, || first_call(tool, arguments.clone(), proof));
        row(&format!("`{tool}` as the first call, 5,000 tables"), &time, "200 ms");
    }
}

pub fn huge(bed: &Bed) {
    let project = bed
        .project(&bed.db, &format!("{RIGHTS}\nlimits.scan_rows = 1_000_000\nlimits.time = '60s'"));
    drop(bed.warm_server(&project));
    for (work, sql) in [
        ("A query that would return 10 GB", "SELECT repeat(md5(name), 1600) FROM people"),
        (
            "One 500 MB cell",
            "SELECT repeat(repeat('x', 1000), 500000 + id) FROM people WHERE id = 1",
        ),
    ] {
        let mut server = bed.warm_server(&project);
        let before = server.memory("VmHWM");
        let reply = server.call("db_query", json!({"sql": sql})).holding(r#"truncated\":true"#);
        let peak = server.memory("VmHWM");
        let measured =
            format!("{} ms; peak memory {before:.0} to {peak:.0} MiB", figure(reply.millis));
        row(work, &measured, "bounded memory, stopped early");
    }
}

pub fn concurrent(bed: &Bed) {
    let project = bed.project(&bed.db, RIGHTS);
    let mut server = bed.warm_server(&project);
    let time = median_time(bed, || {
        let sent = server.begin("db_query", json!({"sql": "SELECT pg_sleep(2) AS slow_one"}));
        for _ in 0..31 {
            server.begin("db_query", json!({"sql": bed.lookup().sql}));
        }
        let replies: Vec<_> = (0..32).map(|_| server.receive(sent)).collect();
        let others = replies.into_iter().filter(|reply| !reply.line.contains("slow_one"));
        others.map(|reply| reply.holding("Person").millis).fold(0.0, f64::max)
    });
    let measured = format!("the other 31 are done after {time}");
    row("32 concurrent calls, one of 2 s", &measured, "the others do not wait");
}

pub fn idle(bed: &Bed) {
    let project = bed.project(&bed.db, RIGHTS);
    let server = bed.warm_server(&project);
    std::thread::sleep(Duration::from_secs(2));
    let before = server.cpu_millis();
    std::thread::sleep(Duration::from_secs(10));
    let measured = format!("{:.1} ms of CPU in 10 s", server.cpu_millis() - before);
    row("Idle server", &measured, "no measurable CPU");
}

fn mixed_call(bed: &Bed, server: &mut Server, n: u32) {
    let query = |server: &mut Server, sql: String| server.call("db_query", json!({"sql": sql}));
    match n % 200 {
        0 => bed.thousand_rows().run(server, "db_query"),
        1 => server.call("db_tables", json!({})).holding("people"),
        2 => server.call("db_describe", json!({"table": "people"})).holding("balance"),
        3 => server.call("db_explain", json!({"sql": bed.lookup().sql})).holding("people_pkey"),
        4 => query(server, format!("SELECT {n} / 0")).holding("failed:"),
        5..10 => {
            query(server, format!("SELECT id FROM people WHERE email = '{n}'")).holding("refused")
        }
        10..30 => bed.novel_lookup().run(server, "db_query"),
        _ => bed.lookup().run(server, "db_query"),
    };
}

pub fn soak(bed: &Bed) {
    let (calls, project) = (bed.options.calls, bed.project(&bed.db, RIGHTS));
    drop(bed.warm_server(&project));
    let mut server = bed.warm_server(&project);
    let [early, late] = [0..calls / 10, calls / 10..calls].map(|part| {
        part.for_each(|n| mixed_call(bed, &mut server, n));
        let connections =
            "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()";
        let (memory, descriptors) = (server.memory("VmRSS"), server.descriptors());
        format!(
            "{memory:.1} MiB, {descriptors} descriptors, {} connections",
            bed.db.value(connections)
        )
    });
    row(
        &format!("{calls} mixed calls"),
        &format!("after a tenth {early}; at the end {late}"),
        "flat",
    );

    let ratio = median((0..bed.options.rounds).map(|_| {
        let empty = bed.project(&bed.db, RIGHTS);
        let [full, empty] = [&project, &empty].map(|project| {
            bed.time(&mut bed.warm_server(project), "db_query", bed.options.lookups, Bed::lookup)[0]
        });
        full / empty
    }));
    row("A call on that ledger", &format!("{ratio:.2} of the time on an empty one"), "1.10");
    for (what, filter) in [("many", ["--outcome", "refused"]), ("no", ["--tool", "db_propose"])] {
        let time = median_time(bed, || {
            let start = Instant::now();
            assert!(project.command(&["audit"]).args(filter).output().unwrap().status.success());
            millis(start.elapsed())
        });
        row(&format!("An audit search of it with {what} matches"), &time, "100 ms");
    }
}
