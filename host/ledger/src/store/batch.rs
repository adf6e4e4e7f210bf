//! Concurrent appends to a shared ledger take the lock, and wait for the disk, once for them all.

use std::mem::take;
use std::sync::Arc;

use leine_policy::Result;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};

use super::{Cache, Durability, Store, trouble};
use crate::record::{Head, Record};

/// The appends that wait for the next batch.
pub(super) type Queue = Mutex<Vec<oneshot::Sender<Result<Seat>>>>;

/// The ledger as it will be once the records so far are stored.
#[derive(Default)]
struct Draft {
    cache: Cache,
    head: Head,
    records: Vec<Record>,
}

/// A part in a batch, under the ledger's lock.
#[derive(Clone)]
pub(super) struct Seat {
    draft: Arc<Mutex<Draft>>,
    now: i64,
    /// The batch is stored once all of these are dropped.
    writing: mpsc::Sender<()>,
    stored: watch::Receiver<Option<Result<()>>>,
}

impl Store {
    pub(super) async fn append_batched<T>(
        self: &Arc<Self>,
        write: &impl Fn(&mut Cache, i64) -> (Record, T),
    ) -> Result<(i64, T)> {
        let (ticket, seat) = oneshot::channel();
        {
            let mut queue = self.queue.lock();
            if queue.is_empty() {
                // In a task of its own, since any of the callers may be dropped.
                tokio::spawn(self.clone().store_batch());
            }
            queue.push(ticket);
        }
        let Seat { draft, now, writing, mut stored } = seat.await.map_err(trouble)??;
        let appended = {
            let draft = &mut *draft.lock();
            let (mut record, value) = write(&mut draft.cache, now);
            record.seal(&draft.head, now);
            draft.head = Head { seq: record.seq, hash: record.hash.clone() };
            draft.cache.advance(record.clone());
            draft.records.push(record);
            (draft.head.seq, value)
        };
        drop(writing);
        let result = stored.wait_for(Option::is_some).await.map_err(trouble)?.clone();
        result.transpose().map(|_| appended)
    }

    async fn store_batch(self: Arc<Self>) {
        let begun = self.begin(Durability::Kill).await;
        let tickets = take(&mut *self.queue.lock()).into_iter();
        let mut tx = match begun {
            Ok(tx) => tx,
            Err(error) => return tickets.for_each(|ticket| drop(ticket.send(Err(error.clone())))),
        };
        let draft = Draft { cache: tx.cache().clone(), head: tx.head.clone(), records: Vec::new() };
        let draft = Arc::new(Mutex::new(draft));
        let ((writing, mut written), (report, stored)) = (mpsc::channel(1), watch::channel(None));
        let seat = Seat { draft: draft.clone(), now: tx.now, writing, stored };
        tickets.for_each(move |ticket| drop(ticket.send(Ok(seat.clone()))));
        written.recv().await;
        let records = take(&mut draft.lock().records);
        let result = tx.append_sealed(records).await;
        report.send_replace(Some(tx.end(result).await));
    }
}
