//! Leine beside three other servers, on the same database.

use std::process::Command;

use leine_testkit::{Project, cache, files, path_with_node};

use crate::bed::{Bed, RIGHTS};
use crate::server::Server;
use crate::{figure, median};

const NAMES: [&str; 4] = ["Leine", "MCP Toolbox", "server-postgres", "DBHub"];

/// What is measured, its unit, and the largest share of the best peer's figure that Leine may take.
const WORK: [(&str, &str, f64); 6] = [
    ("Start to tools/list", "ms", 0.25),
    ("Key lookup, same shape", "ms", 0.5),
    ("Key lookup, new shape", "ms", 1.0),
    ("1,000 rows of 8 columns", "ms", 1.0 / 3.0),
    ("Size of that answer", "KB", 0.55),
    ("Resident memory after the run", "MiB", 0.5),
];

/// The command and query tool of each of [`NAMES`].
fn contender(which: usize, bed: &Bed, project: &Project) -> (Command, &'static str) {
    let node = |script: &str, arguments: &[&str]| {
        let mut command = project.program(cache().join("node/bin/node"));
        command.arg(cache().join("peers/node_modules/.bin").join(script)).args(arguments);
        command.env("PATH", path_with_node());
        command
    };
    match which {
        0 => (project.command(&["serve"]), "db_query"),
        1 => {
            // The program inside the package, without its Python launcher.
            let mut package = files(&cache().join("toolbox/lib")).into_iter();
            let mut command =
                project.program(package.find(|file| file.ends_with("bin/toolbox")).unwrap());
            command.args(
                "--prebuilt postgres --stdio --disable-version-check --disable-reload".split(' '),
            );
            command
                .env("POSTGRES_HOST", "127.0.0.1")
                .env("POSTGRES_PORT", bed.db.port().to_string());
            command.env("POSTGRES_DATABASE", bed.db.name()).env("POSTGRES_USER", "postgres");
            command.env("POSTGRES_PASSWORD", "unused");
            (command, "execute_sql")
        }
        2 => (node("mcp-server-postgres", &[bed.db.url()]), "query"),
        _ => (node("dbhub", &["--transport", "stdio", "--dsn", bed.db.url()]), "execute_sql"),
    }
}

/// One figure for each row of [`WORK`].
fn measure(bed: &Bed, (command, tool): (Command, &str), lookups: u32) -> [f64; 6] {
    let mut server = Server::start(command);
    let [same, _] = bed.time(&mut server, tool, lookups, Bed::lookup);
    let [novel, _] = bed.time(&mut server, tool, lookups, Bed::novel_lookup);
    let [thousand, bytes] = bed.time(&mut server, tool, lookups / 10, Bed::thousand_rows);
    [server.start, same, novel, thousand, bytes / 1000.0, server.memory("VmRSS")]
}

pub fn compare(bed: &Bed) {
    let project = bed.project(&bed.db, RIGHTS);
    let mut rounds = NAMES.map(|_| Vec::new());
    // An uncounted run each fills the page cache and the compile cache.
    for which in 0..NAMES.len() {
        measure(bed, contender(which, bed, &project), 10);
    }
    for round in 0..bed.options.rounds as usize {
        for which in (0..NAMES.len()).map(|place| (place + round) % NAMES.len()) {
            rounds[which].push(measure(bed, contender(which, bed, &project), bed.options.lookups));
        }
    }
    println!("| Work | {} | Leine / best peer | Target |", NAMES.join(" | "));
    println!("|---|--:|--:|--:|--:|--:|---|");
    for (row, (work, unit, target)) in WORK.into_iter().enumerate() {
        let medians = rounds.each_ref().map(|rounds| median(rounds.iter().map(|round| round[row])));
        let share = medians[0] / medians[1..].iter().copied().fold(f64::MAX, f64::min);
        let cells = medians.map(|value| format!("{} {unit}", figure(value))).join(" | ");
        let verdict = if share <= target { "met" } else { "missed" };
        println!("| {work} | {cells} | {share:.2} | {target:.2}, {verdict} |");
    }
    println!();
}
