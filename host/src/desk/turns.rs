//! Makes equal proposals that arrive together wait for each other, so that only one is tried out.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Default)]
pub struct Turns(parking_lot::Mutex<HashMap<String, Weak<Mutex<()>>>>);

impl Turns {
    /// The next call with this digest goes on when the result is dropped.
    pub async fn wait_for(&self, digest: &str) -> OwnedMutexGuard<()> {
        let queue = {
            let mut queues = self.0.lock();
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = queues.get(digest).and_then(Weak::upgrade).unwrap_or_default();
            queues.insert(digest.to_owned(), Arc::downgrade(&queue));
            queue
        };
        queue.lock_owned().await
    }
}
