//! One round of the agent: look at the node, and move it towards what the ConfigMap asks.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use kube::Resource;
use tokio::sync::watch;

use super::{
    desired::Desired,
    job::{Failure, Task, tend},
    observer::Observer,
    on_node,
    phase::{Phase, Report},
    rollout::{LEASE, Rollout},
    settings::BARE,
    turns::{Answer, Job, Outcome},
};
use crate::{
    install::{State, Switch, uninstall},
    node::Node,
    platform::Platform,
};

const HEARTBEAT: Duration = Duration::from_secs(60);
/// Rounds in which a node that was active may look otherwise, as it does while the kubelet or the runtime restarts.
const GRACE: u32 = 2;
/// Rounds to leave out after a refusal or a halt, which only a person ends.
const REST: u32 = 5;

pub struct Worker {
    node: Node,
    binary: PathBuf,
    rollout: Rollout,
    observer: Observer,
    report: watch::Sender<Report>,
    desired: Desired,
    beaten: Option<Instant>,
    /// The service is this agent's version, or why that failed. Each agent tries once.
    upgrade: Option<Result<(), String>>,
    /// For how many rounds the node has not been active, once it has been. Whoever switched the kubelet back may
    /// have had a reason, and would do it again, so this agent does not restart the kubelet a second time.
    lapsed: Option<u32>,
    /// What the Lease has yet to be told.
    owed: Option<Outcome>,
    rest: u32,
}

impl Worker {
    pub fn new(
        node: Node,
        binary: PathBuf,
        rollout: Rollout,
        observer: Observer,
        report: watch::Sender<Report>,
    ) -> Self {
        // An agent that was killed may have held a turn.
        let (desired, owed) = (Desired::default(), Some(Outcome::Untried));
        Self {
            node,
            binary,
            rollout,
            observer,
            report,
            desired,
            beaten: None,
            upgrade: None,
            lapsed: None,
            owed,
            rest: 0,
        }
    }

    pub fn hurry(&mut self) {
        self.rest = 0;
    }

    pub async fn round(&mut self, inputs: Option<(core::ConfigMap, core::Node)>) -> Result<()> {
        if let Some((map, object)) = &inputs {
            self.rollout.owner = map.owner_ref(&());
            self.desired.update(map, object);
            let Report { phase, detail, .. } = self.report.borrow().clone();
            self.say(phase, &detail);
            // Such a node may not even let the agent in.
            let system = object.status.as_ref().and_then(|status| status.node_info.as_ref());
            if let Some(refusal) = system.and_then(|it| Platform::sealed(&it.os_image)?.refusal()) {
                return self.tend_sealed_node(refusal).await;
            }
        }
        let (state, has_traces) =
            on_node(&self.node, |node| Ok((State::of(node)?, uninstall::is_needed(node)?))).await?;
        let mut tended = Ok(());
        if state != State::Absent {
            let beat = self.beaten.is_none_or(|then| then.elapsed() >= HEARTBEAT);
            tended = tend(&self.node, self.desired.wanted(), beat).await;
            self.beaten = if beat && tended.is_ok() { Some(Instant::now()) } else { self.beaten };
        }
        if inputs.is_some() {
            let ended = self.end_turn().await;
            match self.rest.checked_sub(1) {
                Some(rest) => self.rest = rest,
                None => self.advance(state, has_traces).await?,
            }
            ended?;
        }
        self.tend_observer(state == State::Absent).await.and(tended)
    }

    async fn tend_sealed_node(&mut self, refusal: &str) -> Result<()> {
        if self.desired.is_absent() {
            let removed = self.observer.remove().await;
            self.say(Phase::Node(State::Absent), refusal);
            return removed;
        }
        self.say(if self.desired.observes { Phase::Observing } else { Phase::Foreign }, refusal);
        self.tend_observer(true).await
    }

    /// The observer uses the daemon's files, so it runs only where the node `lacks_service`.
    async fn tend_observer(&mut self, lacks_service: bool) -> Result<()> {
        let is_wanted = lacks_service && !self.desired.is_absent() && self.report.borrow().phase.is_observed();
        match self.desired.config().filter(|_| is_wanted) {
            Some(config) => self.observer.keep_running(config).await,
            None => {
                self.observer.stop().await;
                Ok(())
            }
        }
    }

    async fn advance(&mut self, state: State, has_traces: bool) -> Result<()> {
        if self.desired.is_absent() {
            (self.lapsed, self.upgrade) = (None, None);
            if has_traces {
                return self.take_turn(Job::Remove).await;
            }
            self.observer.remove().await?;
        } else if state != State::Absent && self.upgrade.is_none() {
            self.say(Phase::Installing, "the service is being checked against this agent's version");
            self.observer.stop().await;
            self.upgrade = match self.task(Job::Install, Switch::Never).run(&self.node, false).await {
                Ok(()) => Some(Ok(())),
                Err(Failure::Failed(problem)) => Some(Err(problem)),
                Err(Failure::Refused(phase, problem)) => return self.give_up(phase, problem),
            };
            return Ok(());
        } else if let (Some(Err(problem)), State::Active | State::Absent | State::Bypassed) = (&self.upgrade, state) {
            return self.give_up(Phase::RolledBack, problem.clone());
        } else if let (State::Absent | State::Bypassed, None) = (state, self.lapsed) {
            if self.desired.is_paused() {
                self.say(Phase::Paused, "no kubelet is switched while pacing is paused");
                return Ok(());
            } else if self.desired.observes && state == State::Absent {
                self.say(Phase::Observing, "pod starts are recorded, and the node is not changed");
                return Ok(());
            } else if !self.desired.observes && self.desired.rejected.is_none() {
                return self.take_turn(Job::Install).await;
            }
        }
        self.say_state(state);
        Ok(())
    }

    fn say_state(&mut self, state: State) {
        self.lapsed = if state == State::Active { Some(0) } else { self.lapsed.map(|it| it.saturating_add(1)) };
        match (state, self.lapsed) {
            (State::Active, _) if self.desired.is_paused() => self.say(Phase::Paused, "cripace holds no pod"),
            (_, Some(1..=GRACE)) => {}
            (State::Absent, Some(_)) => self.say(Phase::Node(State::Bypassed), "cripace was uninstalled by hand"),
            _ => self.say(Phase::Node(state), state.meaning()),
        }
    }

    async fn take_turn(&mut self, job: Job) -> Result<()> {
        // A failure must be on record before this node asks again.
        self.end_turn().await?;
        let task = self.task(job, Switch::Now);
        if self.report.borrow().phase != Phase::Waiting {
            match task.run(&self.node, true).await {
                Ok(()) => {}
                Err(Failure::Refused(phase, problem)) => return self.give_up(phase, problem),
                Err(Failure::Failed(problem)) => return self.give_up(Phase::Unsupported, problem),
            }
        }
        let answer = self.rollout.ask(job, self.desired.settings.as_ref().unwrap_or(&BARE)).await;
        // A request whose answer is lost may still have taken a turn.
        match answer.inspect_err(|_| self.owed = Some(Outcome::Untried))? {
            Answer::Wait => self.say(Phase::Waiting, "other nodes are restarting their kubelets"),
            Answer::RolledBack(why) => {
                return self.give_up(Phase::RolledBack, format!("to try again, delete the Lease {LEASE}; {why}"));
            }
            Answer::Halted(why) => {
                return self.give_up(Phase::Halted, format!("to go on, delete the Lease {LEASE}; {why}"));
            }
            Answer::Go => {
                self.say(
                    if job == Job::Install { Phase::Installing } else { Phase::Removing },
                    "it is this node's turn",
                );
                self.observer.stop().await;
                self.owed = Some(match task.run(&self.node, false).await {
                    Ok(()) if job == Job::Install => {
                        // Whatever happens next, the kubelet is not restarted again.
                        (self.upgrade, self.lapsed, self.beaten) = (Some(Ok(())), Some(0), None);
                        Outcome::Done
                    }
                    Ok(()) => Outcome::Done,
                    Err(Failure::Refused(..)) => Outcome::Untried,
                    Err(Failure::Failed(problem)) => Outcome::Failed(problem),
                });
                self.end_turn().await?;
            }
        }
        Ok(())
    }

    pub async fn stop(&mut self) -> Result<()> {
        self.observer.stop().await;
        self.end_turn().await
    }

    async fn end_turn(&mut self) -> Result<()> {
        if let Some(outcome) = &self.owed {
            self.rollout.end(outcome).await?;
            self.owed = None;
        }
        Ok(())
    }

    fn task(&self, job: Job, switch: Switch) -> Task {
        let timeout = self.desired.settings.as_ref().unwrap_or(&BARE).kubelet_timeout;
        Task { job, switch, binary: self.binary.clone(), config: self.desired.config(), timeout }
    }

    fn give_up(&mut self, phase: Phase, problem: String) -> Result<()> {
        self.say(phase, &problem);
        self.rest = REST;
        Ok(())
    }

    fn say(&self, phase: Phase, detail: &str) {
        let Desired { rejected, warning, pool, .. } = &self.desired;
        let (rejected, warning, pool) = (rejected.clone(), warning.clone(), pool.clone());
        let report = Report { phase, detail: detail.to_owned(), rejected, warning, pool };
        self.report.send_if_modified(|old| std::mem::replace(old, report) != *old);
    }
}
