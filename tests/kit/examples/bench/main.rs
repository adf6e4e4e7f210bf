//! Times Leine over stdio, beside its peers and under load. scripts/bench runs it. Linux only.

#![allow(clippy::unwrap_used, reason = "a panic here is how a benchmark fails")]

mod bed;
mod load;
mod peers;
mod server;
mod teams;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    /// Start, key lookups, 1,000 rows and memory beside the peers
    Peers,
    /// The first start, with an empty compile cache
    Cold,
    /// 5,000 tables
    Tables,
    /// A 10 GB result and a 500 MB cell
    Huge,
    /// 32 concurrent calls, one of them slow
    Concurrent,
    /// CPU while nothing happens
    Idle,
    /// Calls per second over HTTP, with one host and with three on a shared ledger
    Teams,
    /// Many mixed calls, then a call and a search on the ledger that they filled
    Soak,
}

/// Prints its measurements as Markdown.
#[derive(Parser)]
struct Options {
    /// What to measure [default: everything]
    sections: Vec<Section>,
    #[arg(long, default_value = "target/release/leine")]
    leine: PathBuf,
    /// Interleaved rounds, each with fresh processes
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Key lookups of each kind per round, and ten times the number of 1,000-row reads
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(10..))]
    lookups: u32,
    /// Calls in the soak
    #[arg(long, default_value_t = 1_000_000)]
    calls: u32,
}

fn main() {
    let mut options = Options::parse();
    if options.sections.is_empty() {
        options.sections = Section::value_variants().into();
    }
    let bed = bed::Bed::new(options);
    println!("{}\n", bed.description());
    let wanted = |section| bed.options.sections.contains(&section);
    if wanted(Section::Peers) {
        peers::compare(&bed);
    }
    let under_load = [
        (Section::Cold, load::cold as fn(&bed::Bed)),
        (Section::Tables, load::tables),
        (Section::Huge, load::huge),
        (Section::Concurrent, load::concurrent),
        (Section::Idle, load::idle),
        (Section::Teams, teams::throughput),
        (Section::Soak, load::soak),
    ];
    for (n, (_, measure)) in under_load.iter().filter(|(section, _)| wanted(*section)).enumerate() {
        if n == 0 {
            println!("| Work | Measured | Target |\n|---|---|---|");
        }
        measure(&bed);
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

/// Three significant digits, or all those before the point.
fn figure(value: f64) -> String {
    let decimals = (2.0 - value.max(0.1).log10().floor()).max(0.0) as usize;
    format!("{value:.decimals$}")
}
