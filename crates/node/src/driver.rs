//! The thread that owns the pacer, and the handle through which every other part reaches it.

use std::{
    collections::HashMap,
    convert::Infallible,
    future::pending,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use cripace_core::pacer::{Call, CallId, Effect, Event, Pacer, PodSpec, Refusal, Snapshot, Step, Time};
use tokio::{
    sync::{oneshot, watch},
    time::{sleep, timeout},
};

/// A driver that takes longer than this to answer a question is taken to be broken.
const ANSWER: Duration = Duration::from_secs(2);
/// How often the driver is asked a question, to see that it still answers.
const PULSE: Duration = Duration::from_secs(1);
/// The pacer's clock starts here, so that containers that are older than the daemon have times too.
const ORIGIN: Duration = Duration::from_secs(86_400);

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Forward,
    Refuse(String),
    /// The daemon is stopping, and the call is for its successor.
    PassOn,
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
    /// The driver has panicked or stalled.
    broken: watch::Sender<bool>,
}

/// A call that the pacer knows of. Dropping it tells the pacer that the call is over.
pub struct Ticket {
    call: CallId,
    handle: Handle,
    verdict: oneshot::Receiver<Verdict>,
    pub succeeded: bool,
}

impl Ticket {
    /// `None` if the driver is gone or stuck.
    pub async fn verdict(&mut self) -> Option<Verdict> {
        let mut broken = self.handle.broken.subscribe();
        tokio::select! {
            biased;
            verdict = &mut self.verdict => verdict.ok(),
            _ = broken.wait_for(|broken| *broken) => None,
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.handle.send(Event::Closed { call: self.call, succeeded: self.succeeded });
    }
}

impl Handle {
    pub fn send(&self, event: Event) {
        // Samples come whatever happens, and would pile up before a driver that is stuck.
        if !(matches!(event, Event::Sampled(_)) && self.is_broken()) {
            self.inbox.send(Message::Event(event)).ok();
        }
    }

    pub fn hold(&self, pod: Arc<PodSpec>, step: Step, timeout: Option<Duration>) -> Ticket {
        let id = self.calls.fetch_add(1, Ordering::Relaxed);
        let (sender, verdict) = oneshot::channel();
        if !self.is_broken() {
            self.inbox.send(Message::Hold(Call { id, pod, step, timeout }, sender)).ok();
        }
        Ticket { call: id, handle: self.clone(), verdict, succeeded: false }
    }

    /// `None` if the driver is gone or stuck.
    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Pacer, Time) -> T + Send + 'static,
    ) -> Option<T> {
        if self.is_broken() {
            return None;
        }
        timeout(ANSWER, self.tell(question)).await.ok()?.ok()
    }

    /// As `ask`, for a caller that need not wait.
    pub fn tell<T: Send + 'static>(
        &self,
        action: impl FnOnce(&mut Pacer, Time) -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (sender, answer) = oneshot::channel();
        self.inbox.send(Message::Ask(Box::new(|pacer, now| drop(sender.send(action(pacer, now)))))).ok();
        answer
    }

    /// Lets every call go for as long as the driver does not answer.
    pub async fn supervise(&self) -> Infallible {
        loop {
            sleep(PULSE).await;
            let mut pulse = self.tell(|_, _| ());
            // It is given a second wait, since the first also runs out if the whole machine was paused.
            let mut answer = timeout(ANSWER, &mut pulse).await;
            if answer.is_err() {
                answer = timeout(ANSWER, &mut pulse).await;
            }
            if answer.is_err() {
                self.broken.send_replace(true);
                tracing::error!("the pacer has stalled, so every call is forwarded");
                answer = Ok(pulse.await);
            }
            if !matches!(answer, Ok(Ok(()))) {
                self.broken.send_replace(true);
                tracing::error!("the pacer has failed, so every call is forwarded until cripace is restarted");
                return pending().await;
            }
            if self.broken.send_if_modified(std::mem::take) {
                tracing::info!("the pacer is back");
            }
        }
    }

    pub fn is_broken(&self) -> bool {
        *self.broken.borrow()
    }

    pub async fn snapshot(&self) -> Option<Snapshot> {
        self.ask(|pacer, now| pacer.snapshot(now)).await
    }
}

/// Runs `pacer` until the last handle is dropped. `observer` sees all that it emits, and must not block.
pub fn spawn(pacer: Pacer, observer: impl Fn(&Effect) + Send + 'static) -> io::Result<Handle> {
    let (inbox, messages) = mpsc::channel();
    thread::Builder::new().name("driver".to_owned()).spawn(move || drive(pacer, &messages, &observer))?;
    Ok(Handle { inbox, calls: Arc::default(), broken: watch::Sender::default() })
}

fn drive(mut pacer: Pacer, messages: &mpsc::Receiver<Message>, observer: &impl Fn(&Effect)) {
    let began = Instant::now();
    let now = || ORIGIN + began.elapsed();
    let mut held: HashMap<CallId, oneshot::Sender<Verdict>> = HashMap::new();
    loop {
        let wait = pacer.next_wake().map_or(Duration::MAX, |wake| wake.saturating_sub(now()));
        let event = match messages.recv_timeout(wait) {
            Ok(Message::Event(event)) => event,
            Ok(Message::Hold(call, verdict)) => {
                held.insert(call.id, verdict);
                Event::Called(call)
            }
            Ok(Message::Ask(question)) => {
                question(&mut pacer, now());
                continue;
            }
            Err(RecvTimeoutError::Timeout) => Event::Tick,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        if let Event::Closed { call, .. } = &event {
            held.remove(call);
        }
        for effect in pacer.handle(event, now()) {
            observer(&effect);
            let (call, verdict) = match effect {
                Effect::Release { answer, .. } => (answer.call, Verdict::Forward),
                Effect::Refuse { answer, reason: Refusal::Shutdown, .. } => (answer.call, Verdict::PassOn),
                Effect::Refuse { answer, message, .. } => (answer.call, Verdict::Refuse(message)),
                _ => continue,
            };
            held.remove(&call).and_then(|sender| sender.send(verdict).ok());
        }
    }
}
