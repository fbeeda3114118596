//! The thread that owns the pacer, and the handle through which every other part reaches it.

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

use crate::pacer::{Call, CallId, Effect, Event, Pacer, PodSpec, Snapshot, Step, Time};

/// A driver that takes longer than this to answer a question is taken to be broken.
const ANSWER: Duration = Duration::from_secs(2);

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Forward,
    Refuse(String),
}

type Question = Box<dyn FnOnce(&mut Pacer, Time) + Send>;

enum Message {
    Event(Event),
    Hold(Call, oneshot::Sender<Verdict>),
    Ask(Question),
}

/// Nothing that is done through a handle blocks, and all of it is safe when the driver is gone.
#[derive(Clone)]
pub struct Handle {
    inbox: mpsc::Sender<Message>,
    calls: Arc<AtomicU64>,
}

/// A call that the pacer knows of. Dropping it tells the pacer that the call is over.
pub struct Ticket {
    call: CallId,
    handle: Handle,
    verdict: oneshot::Receiver<Verdict>,
    pub succeeded: bool,
}

impl Ticket {
    /// With the driver gone, the call is forwarded.
    pub async fn verdict(&mut self) -> Verdict {
        (&mut self.verdict).await.unwrap_or(Verdict::Forward)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.handle.send(Event::Closed { call: self.call, succeeded: self.succeeded });
    }
}

impl Handle {
    pub fn send(&self, event: Event) {
        self.inbox.send(Message::Event(event)).ok();
    }

    pub fn hold(&self, pod: Arc<PodSpec>, step: Step, timeout: Option<Duration>) -> Ticket {
        let id = self.calls.fetch_add(1, Ordering::Relaxed);
        let (sender, verdict) = oneshot::channel();
        self.inbox.send(Message::Hold(Call { id, pod, step, timeout }, sender)).ok();
        Ticket { call: id, handle: self.clone(), verdict, succeeded: false }
    }

    /// `None` if the driver is gone or stuck.
    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Pacer, Time) -> T + Send + 'static,
    ) -> Option<T> {
        let (sender, answer) = oneshot::channel();
        self.inbox.send(Message::Ask(Box::new(|pacer, now| drop(sender.send(question(pacer, now)))))).ok()?;
        tokio::time::timeout(ANSWER, answer).await.ok()?.ok()
    }

    pub async fn snapshot(&self) -> Option<Snapshot> {
        self.ask(|pacer, now| pacer.snapshot(now)).await
    }
}

/// Runs `pacer` until the last handle is dropped. `observe` sees every effect, and must not block.
pub fn spawn(pacer: Pacer, observe: impl FnMut(&Effect) + Send + 'static) -> io::Result<Handle> {
    let (inbox, messages) = mpsc::channel();
    thread::Builder::new().name("driver".to_owned()).spawn(move || drive(pacer, &messages, observe))?;
    Ok(Handle { inbox, calls: Arc::default() })
}

fn drive(mut pacer: Pacer, messages: &mpsc::Receiver<Message>, mut observe: impl FnMut(&Effect)) {
    let origin = Instant::now();
    let mut held: HashMap<CallId, oneshot::Sender<Verdict>> = HashMap::new();
    loop {
        let wait = pacer.next_wake().map_or(Duration::MAX, |wake| wake.saturating_sub(origin.elapsed()));
        let event = match messages.recv_timeout(wait) {
            Ok(Message::Event(event)) => event,
            Ok(Message::Hold(call, verdict)) => {
                held.insert(call.id, verdict);
                Event::Called(call)
            }
            Ok(Message::Ask(question)) => {
                question(&mut pacer, origin.elapsed());
                continue;
            }
            Err(RecvTimeoutError::Timeout) => Event::Tick,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        if let Event::Closed { call, .. } = &event {
            held.remove(call);
        }
        for effect in pacer.handle(event, origin.elapsed()) {
            observe(&effect);
            let (call, verdict) = match effect {
                Effect::Release { answer, .. } => (answer.call, Verdict::Forward),
                Effect::Refuse { answer, message, .. } => (answer.call, Verdict::Refuse(message)),
                _ => continue,
            };
            held.remove(&call).and_then(|sender| sender.send(verdict).ok());
        }
    }
}
