//! Advances the engine's epoch, at which running plugins give way to other tasks.

use std::future::{Future, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

/// The longest that a busy plugin holds up the runtime's thread.
const TICK: Duration = Duration::from_millis(4);
/// The thread outlasts short pauses, so that calls in quick succession need not wake it.
const IDLE_TICKS: u32 = 50;

#[derive(Default)]
struct Activity {
    /// Calls that are being polled. One that waits for a backend needs no ticks.
    running: AtomicUsize,
    polled_since_tick: AtomicBool,
    stopped: AtomicBool,
}

pub(crate) struct Ticker {
    activity: Arc<Activity>,
    thread: Thread,
}

impl Ticker {
    pub(crate) fn start(engine: Engine) -> std::io::Result<Self> {
        let activity = Arc::<Activity>::default();
        let seen = Arc::clone(&activity);
        let thread = thread::Builder::new().name("epochs".into()).spawn(move || {
            let mut idle = 0;
            while !seen.stopped.load(SeqCst) {
                thread::sleep(TICK);
                engine.increment_epoch();
                let busy =
                    seen.polled_since_tick.swap(false, SeqCst) || seen.running.load(SeqCst) > 0;
                idle = if busy { 0 } else { idle + 1 };
                if idle >= IDLE_TICKS {
                    thread::park();
                }
            }
        })?;
        Ok(Self { activity, thread: thread.thread().clone() })
    }

    /// Keeps the epoch advancing whenever `future` runs.
    pub(crate) async fn watch<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|context| {
            self.activity.running.fetch_add(1, SeqCst);
            if !self.activity.polled_since_tick.swap(true, SeqCst) {
                // A system call only if the thread is parked.
                self.thread.unpark();
            }
            let poll = future.as_mut().poll(context);
            self.activity.running.fetch_sub(1, SeqCst);
            poll
        })
        .await
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.activity.stopped.store(true, SeqCst);
        self.thread.unpark();
    }
}
