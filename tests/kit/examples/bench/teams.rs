//! Calls per second over HTTP, with one host and with three on a shared ledger.

use std::time::{Duration, Instant};

use leine_testkit::{Database, Engine, HttpClient, HttpHost, PASSPHRASE, Terminal};

use crate::bed::{Bed, RIGHTS};
use crate::load::row;
use crate::{figure, median, millis};

const CLIENTS: usize = 48;
const WARM_UP_CALLS: usize = 5;
const SPAN: Duration = Duration::from_secs(3);

pub fn throughput(bed: &Bed) {
    for (hosts, is_shared) in [(1, false), (1, true), (3, true)] {
        let ledger = is_shared.then(|| Database::new(Engine::Postgres));
        let section = ledger.as_ref().map(|ledger| format!("[ledger]\nurl = '{}'", ledger.url()));
        let rights = format!(
            "{RIGHTS}\n[agents.bench]\nconnections = ['shop']\n{}",
            section.unwrap_or_default()
        );
        let project = bed.project(&bed.db, &rights);
        let token = project.set_passphrase().token("bench", "1h");
        let others = (1..hosts).map(|machine| {
            Terminal::start(project.command_on(machine, &["accept"])).confirm(PASSPHRASE).ok();
            project.command_on(machine, &["serve"])
        });
        let commands = others.chain([project.command(&["serve"])]);
        let servers: Vec<_> = commands.map(HttpHost::start).collect();
        let [alone, together] = [1, CLIENTS].map(|clients| {
            let times = run(clients, &servers, &token);
            let rate = times.len() as f64 / SPAN.as_secs_f64();
            format!("{rate:.0} calls/s, median {} ms", figure(median(times)))
        });
        project.run(&["audit", "verify"]).ok();
        let kind = if is_shared { "shared" } else { "embedded" };
        let plural = if hosts == 1 { "" } else { "s" };
        row(
            &format!("Key lookups over HTTP, {hosts} host{plural}, {kind} ledger"),
            &format!("1 client: {alone}; {CLIENTS} clients: {together}"),
            "none",
        );
    }
}

/// The milliseconds of each call that ended within the span.
fn run(clients: usize, servers: &[HttpHost], token: &str) -> Vec<f64> {
    let connect = |n: usize| HttpClient::new(servers[n % servers.len()].port, token);
    let mut clients: Vec<_> = (0..clients).map(connect).collect();
    at_once(&mut clients, |client| (0..WARM_UP_CALLS).map(|_| lookup(client)).collect());
    let start = Instant::now();
    at_once(&mut clients, |client| {
        std::iter::repeat_with(|| lookup(client)).take_while(|_| start.elapsed() < SPAN).collect()
    })
}

fn lookup(client: &mut HttpClient) -> f64 {
    let (key, sent) = (fastrand::u32(1..100_000), Instant::now());
    client.query(&format!("SELECT * FROM people WHERE id = {key}")).has(&format!("Person {key}."));
    millis(sent.elapsed())
}

fn at_once(
    clients: &mut [HttpClient],
    work: impl Fn(&mut HttpClient) -> Vec<f64> + Sync,
) -> Vec<f64> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = clients.iter_mut().map(|c| scope.spawn(|| work(c))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}
