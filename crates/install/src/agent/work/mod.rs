//! One round of the agent: look at the node, and move it towards what the ConfigMap asks.

mod installing;
mod removing;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;
use cripace_fleet::settings::DEFAULT_LIMITS;
use k8s_openapi::api::core::v1 as core;
use tokio::sync::watch;

use super::{
    desired::Desired,
    job::{Change, Task, tend},
    observer::Observer,
    on_node,
    phase::{Phase, Report},
    turn::Turn,
    weights::Weights,
};
use crate::{
    install::{State, service::forwarder, uninstall},
    node::Node,
    platform::Platform,
};

const HEARTBEAT: Duration = Duration::from_secs(60);
/// Rounds in which a node that was active may look otherwise, as it does while the kubelet or the runtime restarts.
const GRACE: u32 = 2;
/// Rounds to leave out after a refusal, which only a person ends.
const REST: u32 = 5;

pub struct Worker {
    node: Node,
    binary: PathBuf,
    turn: Turn,
    observer: Observer,
    weights: Weights,
    report: watch::Sender<Report>,
    desired: Desired,
    beaten: Option<Instant>,
    /// The service is this agent's version, or why that failed. Each agent tries once, and again when the settings
    /// call for another unit.
    upgrade: Option<Result<(), String>>,
    /// For how many rounds the node has not been active, once it has been. Whoever switched the kubelet back may
    /// have had a reason, and would do it again, so this agent does not restart the kubelet a second time.
    lapsed: Option<u32>,
    /// When this agent asked for its turn to remove the service.
    asked_to_remove: Option<Instant>,
    rest: u32,
}

impl Worker {
    pub fn new(
        node: Node,
        binary: PathBuf,
        turn: Turn,
        observer: Observer,
        weights: Weights,
        report: watch::Sender<Report>,
    ) -> Self {
        let (desired, beaten, upgrade, lapsed, asked_to_remove, rest) = Default::default();
        Self { node, binary, turn, observer, weights, report, desired, beaten, upgrade, lapsed, asked_to_remove, rest }
    }

    pub fn hurry(&mut self) {
        self.rest = 0;
    }

    pub async fn round(&mut self, inputs: Option<(core::ConfigMap, core::Node)>) -> Result<()> {
        if let Some((map, object)) = &inputs {
            let deferred = self.desired.defers;
            self.desired.update(map, object);
            self.upgrade.take_if(|_| self.desired.defers != deferred);
            self.turn.listen(object);
            let Report { phase, detail, .. } = self.report.borrow().clone();
            self.say(phase, &detail);
            // Such a node may not even let the agent in.
            let system = object.status.as_ref().and_then(|status| status.node_info.as_ref());
            if let Some(refusal) = system.and_then(|it| Platform::sealed(&it.os_image)?.refusal()) {
                return self.tend_sealed_node(refusal).await;
            }
        }
        let look = |node: &Node| Ok((State::of(node)?, uninstall::is_needed(node)?, forwarder::is_in_use(node)));
        let (state, has_traces, is_forwarded) = on_node(&self.node, look).await?;
        let mut tended = self.weights.tend(&self.node).await;
        if state != State::Absent {
            let beat = self.beaten.is_none_or(|then| then.elapsed() >= HEARTBEAT);
            let written = tend(&self.node, self.desired.wanted(), beat).await;
            self.beaten = if beat && written.is_ok() { Some(Instant::now()) } else { self.beaten };
            tended = written.and(tended);
        }
        if let Some((_, object)) = &inputs {
            let boot = object.status.as_ref().and_then(|it| it.node_info.as_ref()).map(|it| it.boot_id.clone());
            let boot = is_forwarded.then(|| boot.unwrap_or_default());
            tended = self.label_forwarded(boot.as_ref(), object).await.and(tended);
            let advanced = match self.rest.checked_sub(1) {
                Some(rest) => {
                    self.rest = rest;
                    Ok(())
                }
                None if self.desired.is_absent() => self.remove(has_traces, is_forwarded, object).await,
                None => self.install(state, object).await,
            };
            tended = advanced.and(self.turn.send().await).and(tended);
        }
        self.tend_observer(matches!(state, State::Absent | State::Prepared)).await.and(tended)
    }

    async fn tend_sealed_node(&mut self, refusal: &str) -> Result<()> {
        if self.desired.is_absent() {
            let removed = self.observer.remove().await;
            self.say(Phase::Node(State::Absent), refusal);
            return removed;
        }
        self.say(if self.desired.observes { Phase::Observing } else { Phase::Unsupported }, refusal);
        self.tend_observer(true).await?;
        self.weights.tend(&self.node).await
    }

    /// The observer uses the daemon's files, so it runs only where the node `lacks_daemon`.
    async fn tend_observer(&mut self, lacks_daemon: bool) -> Result<()> {
        let has_failed = self.observer.has_failed();
        self.report.send_if_modified(|report| std::mem::replace(&mut report.observer_failed, has_failed) != has_failed);
        let is_wanted = lacks_daemon && !self.desired.is_absent() && self.report.borrow().phase.is_observed();
        match self.desired.config().filter(|_| is_wanted) {
            Some(config) => self.observer.keep_running(config).await,
            None => {
                self.observer.stop().await;
                Ok(())
            }
        }
    }

    pub async fn stop(&mut self) -> Result<()> {
        self.observer.stop().await;
        self.turn.stop_asking();
        self.turn.send().await
    }

    fn task(&self, change: Change) -> Task {
        let timeout = self.desired.settings.as_ref().map_or(DEFAULT_LIMITS, |it| it.limits).kubelet_timeout;
        Task { change, binary: self.binary.clone(), config: self.desired.config(), timeout }
    }

    fn give_up(&mut self, phase: Phase, problem: &str) {
        self.say(phase, problem);
        self.turn.stop_asking();
        self.rest = REST;
    }

    fn say_state(&mut self, state: State) {
        self.lapsed = if state == State::Active { Some(0) } else { self.lapsed.map(|it| it.saturating_add(1)) };
        match (state, self.lapsed) {
            (State::Active, _) if self.desired.is_paused() => self.say(Phase::Paused, "cripace holds no pod"),
            (_, Some(1..=GRACE)) => {}
            (State::Absent, Some(_)) => self.say(Phase::Node(State::Bypassed), "cripace was uninstalled by hand"),
            (State::Prepared, _) => self.say(Phase::Waiting, state.meaning()),
            _ => self.say(Phase::Node(state), state.meaning()),
        }
    }

    fn say(&self, phase: Phase, detail: &str) {
        let Desired { rejected, warning, pool, .. } = &self.desired;
        let (rejected, warning, pool) = (rejected.clone(), warning.clone(), pool.clone());
        let report =
            Report { phase, detail: detail.to_owned(), rejected, warning, pool, ..self.report.borrow().clone() };
        self.report.send_if_modified(|old| std::mem::replace(old, report) != *old);
    }
}
