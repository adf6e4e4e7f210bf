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

/// For work of a known number of steps. The line is erased when it is dropped.
pub struct Bar {
    what: &'static str,
    done: usize,
    steps: usize,
}

impl Bar {
    pub fn new(what: &'static str, steps: usize) -> Self {
        Self { what, done: 0, steps }
    }

    pub fn advance(&mut self) {
        const WIDTH: usize = 30;
        self.done += 1;
        if std::io::stderr().is_terminal() {
            let filled = "#".repeat(WIDTH * self.done / self.steps);
            eprint!("{ERASE_LINE}{} [{filled:WIDTH$}] {}/{}", self.what, self.done, self.steps);
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if std::io::stderr().is_terminal() {
            eprint!("{ERASE_LINE}");
        }
    }
}
