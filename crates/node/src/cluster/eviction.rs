//! Tells the pacer when the kubelet may be killing pods.
//!
//! The kubelet does not cancel a held call when it kills that call's pod. It waits, and names its victim nowhere until
//! the call has returned. So this looks for the causes: pressure, a shutdown, and a critical pod that needs room.

use std::{collections::HashMap, path::PathBuf, time::Duration};

use cripace_core::pacer::{Event, Name};
use cripace_fleet::api_error::describe;
use kube::runtime::watcher;
use tokio::time::{Instant, sleep_until};

use super::{follower::Change, memory, node::Node};
use crate::driver::Handle;

/// The kubelet posts a pod's first status well within this time, unless it is killing others to admit that pod.
const ADMISSION: Duration = Duration::from_secs(3);
/// Between two readings of the node's memory.
const MEMORY: Duration = Duration::from_secs(2);
// An eviction may take ten seconds. Noticing it must leave most of them to the pacer and the kubelet.
const _: () = assert!(ADMISSION.as_millis() <= 3000 && MEMORY.as_millis() <= 3000);

pub struct Eviction {
    pacer: Handle,
    cgroups: PathBuf,
    /// `None` while the Node is not known. The last one seen is kept while its watch is down.
    node: Option<Node>,
    node_watch_up: bool,
    /// The log has told of the Node watch's present outage.
    logged: bool,
    /// Critical pods that the kubelet has not admitted, and when each will count as stuck.
    unadmitted: HashMap<Name, Instant>,
    memory_is_short: bool,
    memory_due: Instant,
    reviewed: Instant,
    evicting: bool,
}

impl Eviction {
    pub fn new(pacer: Handle, cgroups: PathBuf) -> Self {
        let now = Instant::now();
        Self {
            pacer,
            cgroups,
            node: None,
            node_watch_up: false,
            logged: false,
            unadmitted: HashMap::new(),
            memory_is_short: false,
            memory_due: now,
            reviewed: now,
            evicting: false,
        }
    }

    pub fn note_pod(&mut self, uid: &Name, may_preempt: bool) {
        if may_preempt {
            self.unadmitted.entry(uid.clone()).or_insert_with(|| Instant::now() + ADMISSION);
        } else {
            self.unadmitted.remove(uid);
        }
    }

    pub fn note_node(&mut self, change: Change<Node>, pod_watch_up: bool) {
        match change {
            Change::Event(watcher::Event::Apply(node) | watcher::Event::InitApply(node)) => self.node = Some(node),
            Change::Event(watcher::Event::Delete(_) | watcher::Event::Init) => self.node = None,
            Change::Event(watcher::Event::InitDone) => {}
            Change::Up => (self.node_watch_up, self.logged) = (true, false),
            Change::Failed(error) => {
                self.node_watch_up = false;
                // An outage of both watches is told of once, as the pod watch's.
                if pod_watch_up && !std::mem::replace(&mut self.logged, true) {
                    let problem = describe(&error);
                    tracing::warn!(problem, "the node watch is away; a held pod may delay an eviction or a shutdown");
                }
            }
        }
    }

    /// Completes when `review` should be called though no watch has had news.
    pub async fn due(&self) {
        let stuck = self.unadmitted.values().copied().filter(|at| *at > self.reviewed);
        sleep_until(stuck.fold(self.memory_due, Instant::min)).await;
    }

    /// Tells the pacer if the answer has changed.
    pub fn review(&mut self, pod_watch_up: bool) {
        let now = Instant::now();
        self.reviewed = now;
        if now >= self.memory_due {
            self.memory_due = now + MEMORY;
            let sizes = self.node.as_ref().and_then(Node::memory);
            self.memory_is_short = sizes.is_some_and(|sizes| memory::is_short(&self.cgroups, sizes));
        }
        // What a watch showed before it went down may be over, and nothing would ever say so.
        let condition = self.node.as_ref().filter(|_| self.node_watch_up).and_then(Node::eviction_cause);
        let preempting = pod_watch_up && self.unadmitted.values().any(|at| *at <= now);
        let cause = condition
            .or(self.memory_is_short.then_some("memory is past the eviction threshold"))
            .or(preempting.then_some("a critical pod waits to be admitted"));
        if std::mem::replace(&mut self.evicting, cause.is_some()) == self.evicting {
            return;
        }
        self.pacer.send(Event::Evicting(self.evicting));
        match cause {
            Some(cause) => tracing::info!(cause, "the kubelet may be evicting pods, so holds are cut short"),
            None => tracing::info!("there is no more sign of eviction"),
        }
    }
}
