//! Ends the data path without cutting a call whose failure would cost a pod anything.

use std::time::Duration;

use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};

/// How long creates, starts and hooks are waited for. systemd kills a service 90 s after it asked it to stop.
const LONGEST: Duration = Duration::from_secs(60);
/// The same for sandboxes, which the kubelet would retry at no cost but time.
const PREPARING: Duration = Duration::from_secs(10);
/// The same for all other calls, after GOAWAY. The kubelet dials again at once, and gives up if nobody accepts for 5 s.
const LAST_CALLS: Duration = Duration::from_secs(1);

/// Counts the calls of one kind that a stop must wait for.
#[derive(Default)]
pub struct OpenCalls(watch::Sender<usize>);

/// One such call. It counts until it is dropped.
pub struct OpenCall(watch::Sender<usize>);

impl OpenCalls {
    pub fn open_call(&self) -> OpenCall {
        self.0.send_modify(|count| *count += 1);
        OpenCall(self.0.clone())
    }

    async fn none(&self) {
        self.0.subscribe().wait_for(|count| *count == 0).await.ok();
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count = count.saturating_sub(1));
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Serving,
    /// Callers are sent away, and new ones are left for the successor.
    Closing,
}

#[derive(Default)]
pub struct Drain {
    /// The creates, starts and hooks that are open or about to come. Cutting one fails a task or restarts a container.
    pub vital: OpenCalls,
    /// Sandboxes.
    pub preparing: OpenCalls,
    pub connections: OpenCalls,
    phase: watch::Sender<Phase>,
}

impl Drain {
    /// Completes when new connections and calls are, or are not, to be taken.
    pub async fn until_accepting(&self, accepting: bool) {
        self.phase.subscribe().wait_for(|phase| (*phase != Phase::Closing) == accepting).await.ok();
    }

    /// Completes when the process can exit. `succeeded` completes if a new daemon has begun to accept calls in this
    /// one's place.
    pub async fn run(&self, succeeded: impl Future<Output = ()>) {
        let began = Instant::now();
        let settle = async || {
            timeout_at(began + PREPARING, self.preparing.none()).await.ok();
            timeout_at(began + LONGEST, self.vital.none()).await.ok();
        };
        let last_calls = async || drop(timeout(LAST_CALLS, self.connections.none()).await);
        let alone = async {
            loop {
                self.phase.send_replace(Phase::Serving);
                settle().await;
                self.phase.send_replace(Phase::Closing);
                last_calls().await;
                // A hook that crossed the GOAWAY is seen through too, and the kubelet is served meanwhile.
                if *self.vital.0.borrow() == 0 || began.elapsed() >= LONGEST {
                    return;
                }
            }
        };
        tokio::select! {
            biased;
            () = alone => {}
            () = succeeded => {
                tracing::info!("a successor has taken the socket over");
                self.phase.send_replace(Phase::Closing);
                settle().await;
                last_calls().await;
            }
        }
        let cut = *self.vital.0.borrow();
        if cut > 0 {
            tracing::warn!(calls = cut, "starts or hooks have outlasted the stop, and are cut");
        }
    }
}
