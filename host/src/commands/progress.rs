//! A line on the terminal that says what a command is waiting for.

use std::io::IsTerminal;

use leine_policy::text::{prefix, visible_line};

const ERASE_LINE: &str = "\r\u{1b}[K";

pub async fn showing<T>(what: &str, work: impl Future<Output = T>) -> T {
    if !std::io::stderr().is_terminal() {
        return work.await;
    }
    eprint!("{}…", prefix(&visible_line(what), 70));
    let result = work.await;
    eprint!("{ERASE_LINE}");
    result
}
