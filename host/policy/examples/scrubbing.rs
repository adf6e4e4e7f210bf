//! Times the scrubbing of cells: `cargo run --release -p leine-policy --example scrubbing [FILE…]`.
//!
//! Each line of a file counts as one cell.

use std::hint::black_box;
use std::time::Instant;

use leine_policy::private::scrub;

const BYTES: usize = 50_000_000;
const SAMPLES: &[(&str, &str)] = &[
    (
        "prose",
        "The parcel came two days late, and the box was wet. Please send another one before the weekend.",
    ),
    (
        "prose with an address and a number",
        "Order 104242 came on 2024-05-01. Write to ann@example.org, or call +49 30 1234567 after six.",
    ),
    (
        "log line",
        "2024-05-01T10:30:00Z INFO request 7f3a served /orders/104242 in 12.5 ms to 192.0.2.7 status=200",
    ),
    (
        "serialized PHP",
        r#"a:3:{s:7:"enabled";s:3:"yes";s:5:"title";s:11:"Credit card";s:5:"limit";i:2500;}"#,
    ),
    ("short text", "Call me back"),
];

fn time(name: &str, text: &str) {
    let (rounds, started) = (BYTES.div_ceil(text.len()), Instant::now());
    for cell in std::iter::repeat_n(text, rounds).flat_map(str::lines) {
        black_box(scrub(cell));
    }
    println!(
        "{name}: {:.0} MB/s",
        (rounds * text.len()) as f64 / 1e6 / started.elapsed().as_secs_f64()
    );
}

fn main() -> std::io::Result<()> {
    let started = Instant::now();
    black_box(scrub(SAMPLES[1].1));
    println!("first use: {:.1?}", started.elapsed());
    for (name, text) in SAMPLES {
        time(name, text);
    }
    for path in std::env::args().skip(1) {
        time(&path, &std::fs::read_to_string(&path)?);
    }
    Ok(())
}
