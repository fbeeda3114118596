//! Shares the record between threads. The driver only puts effects in a queue, and whoever reads the record applies
//! them first.

use std::{
    sync::{Arc, Mutex, PoisonError, mpsc},
    time::Instant,
};

use cripace_core::pacer::{Effect, Time};
use cripace_core::record::Record;
use tokio::sync::Notify;

/// Effects that wait to be read before further ones are dropped: several seconds of the fastest storm.
const BUFFER: usize = 16_384;

/// Boxed, since the queue takes room for all of its places at once.
type Note = Box<(Time, Effect)>;

struct Shared {
    origin: Instant,
    notes: mpsc::SyncSender<Note>,
    noted: Notify,
    record: Mutex<(Record, mpsc::Receiver<Note>)>,
}

#[derive(Clone)]
pub struct SharedRecord(Arc<Shared>);

impl Default for SharedRecord {
    fn default() -> Self {
        let (notes, unread) = mpsc::sync_channel(BUFFER);
        let node = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        let record = Mutex::new((Record::new(node), unread));
        Self(Arc::new(Shared { origin: Instant::now(), notes, noted: Notify::new(), record }))
    }
}

impl SharedRecord {
    /// Never blocks.
    pub fn note(&self, effect: &Effect) {
        if !matches!(effect, Effect::Measure(_) | Effect::Unmeasure(_) | Effect::FindImage(_) | Effect::Slowed(_)) {
            self.0.notes.try_send(Box::new((self.0.origin.elapsed(), effect.clone()))).ok();
            self.0.noted.notify_one();
        }
    }

    /// Completes once an effect has come since it last did.
    pub async fn noted(&self) {
        self.0.noted.notified().await;
    }

    /// Calls `read` with the record brought up to date, and the time.
    pub fn read<T>(&self, read: impl FnOnce(&mut Record, Time) -> T) -> T {
        let (record, unread) = &mut *self.0.record.lock().unwrap_or_else(PoisonError::into_inner);
        for (at, effect) in unread.try_iter().map(|note| *note) {
            record.note(effect, at);
        }
        read(record, self.0.origin.elapsed())
    }
}
