//! The journal, shared. The driver only drops notes in a queue, and whoever reads the journal takes them in.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use tokio::sync::{Notify, mpsc};

use super::{Counts, Journal};
use crate::pacer::{Effect, Event, Time};

/// Notes that wait to be read before further ones are dropped: several seconds of the fastest storm.
const BUFFER: usize = 8192;

enum Note {
    Event(Event),
    Effect(Effect),
}

struct Shared {
    origin: Instant,
    notes: mpsc::Sender<(Time, Note)>,
    noted: Notify,
    dropped: AtomicBool,
    journal: Mutex<(Journal, mpsc::Receiver<(Time, Note)>)>,
}

#[derive(Clone)]
pub struct Handle {
    shared: Arc<Shared>,
    pub counts: Counts,
}

impl Default for Handle {
    fn default() -> Self {
        let (notes, unread) = mpsc::channel(BUFFER);
        let node = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        let journal = Mutex::new((Journal { node, ..Journal::default() }, unread));
        Self {
            shared: Arc::new(Shared {
                origin: Instant::now(),
                notes,
                noted: Notify::new(),
                dropped: AtomicBool::new(false),
                journal,
            }),
            counts: Counts::default(),
        }
    }
}

impl Handle {
    /// Never blocks.
    pub fn event(&self, event: &Event) {
        let wanted = match event {
            Event::Called(_) | Event::Closed { .. } | Event::ContainerStopped { .. } => true,
            Event::PullBegan { .. } | Event::PullEnded { .. } | Event::Watched(_) | Event::Removed { .. } => true,
            Event::Sampled(sample) => !sample.pods.is_empty(),
            _ => false,
        };
        if wanted {
            self.send(Note::Event(event.clone()));
        }
    }

    /// Never blocks.
    pub fn effect(&self, effect: &Effect) {
        if !matches!(effect, Effect::Unmeasure(_) | Effect::Slowed(_)) {
            self.send(Note::Effect(effect.clone()));
        }
    }

    fn send(&self, note: Note) {
        if self.shared.notes.try_send((self.shared.origin.elapsed(), note)).is_err() {
            self.shared.dropped.store(true, Ordering::Relaxed);
        }
        self.shared.noted.notify_one();
    }

    /// Whether a note has been dropped since this was last asked.
    pub fn take_dropped(&self) -> bool {
        self.shared.dropped.swap(false, Ordering::Relaxed)
    }

    /// Completes once a note has come since it last did.
    pub async fn noted(&self) {
        self.shared.noted.notified().await;
    }

    /// Calls `read` with the journal brought up to date, and the time.
    pub fn read<T>(&self, read: impl FnOnce(&mut Journal, Time) -> T) -> T {
        let (journal, unread) = &mut *self.shared.journal.lock().unwrap_or_else(PoisonError::into_inner);
        while let Ok((at, note)) = unread.try_recv() {
            match note {
                Note::Event(event) => journal.hear_event(event, at),
                Note::Effect(effect) => journal.hear_effect(effect, at),
            };
        }
        read(journal, self.shared.origin.elapsed())
    }
}
