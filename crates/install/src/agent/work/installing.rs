//! The part of a round that installs or upgrades the service, and switches the kubelet when it may.

use std::path::Path;

use anyhow::Result;
use cripace_core::annotations::{PAUSED, pauses};
use cripace_fleet::rollout::{Answer, Job, Outcome};
use cripace_node::store::Pause;
use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;

use super::Worker;
use crate::{
    agent::{
        job::{Change, Failure},
        new_node::{self, When},
        on_node,
        phase::Phase,
    },
    install::{State, Switch, uninstall::Removal},
    node::STATE_DIR,
};

const RESUME: &str = "run `kubectl cripace rollout resume`";

impl Worker {
    pub(super) async fn install(&mut self, state: State, object: &core::Node) -> Result<()> {
        self.asked_to_remove = None;
        let is_switched = !matches!(state, State::Absent | State::Prepared | State::Bypassed);
        if state != State::Absent && self.upgrade.is_none() {
            self.upgrade(state).await;
        } else if let (Some(Err(problem)), false) =
            (self.upgrade.clone(), matches!(state, State::Fallback | State::Down))
        {
            self.give_up(Phase::RolledBack, &problem);
        } else if is_switched || self.lapsed.is_some() {
            self.turn.stop_asking();
            self.say_state(state);
        } else {
            let is_paused = self.is_paused(object).await?;
            if is_paused || self.desired.observes || self.desired.rejected.is_some() {
                self.stand_by(state, is_paused).await;
            } else {
                self.switch(state, object).await?;
            }
        }
        Ok(())
    }

    /// By any of the three switches: the chart's, the Node's annotation, and `cripace pause`.
    async fn is_paused(&self, object: &core::Node) -> Result<bool> {
        let by_command = on_node(&self.node, |node| Ok(node.has(Path::new(STATE_DIR).join(Pause::FILE)))).await?;
        Ok(self.desired.is_paused() || pauses(object.annotations().get(PAUSED)) || by_command)
    }

    /// Makes the installed service this agent's version. That needs no turn, since it restarts no kubelet.
    async fn upgrade(&mut self, state: State) {
        self.say(Phase::Installing, "the service is being checked against this agent's version");
        self.observer.stop().await;
        let switch = if state == State::Prepared { Switch::Later } else { Switch::Never };
        match self.task(Change::Install(switch)).run(&self.node, false).await {
            Ok(()) => self.upgrade = Some(Ok(())),
            Err(Failure::Failed(problem)) => self.upgrade = Some(Err(problem)),
            // An agent in this phase is not Ready, so a version that refuses every node does not spread.
            Err(Failure::Refused(problem)) => self.give_up(Phase::RolledBack, &problem),
        }
    }

    /// The kubelet is not to be switched now.
    async fn stand_by(&mut self, state: State, is_paused: bool) {
        self.turn.stop_asking();
        if state == State::Prepared && (is_paused || self.desired.observes) {
            self.withdraw().await;
        } else if is_paused {
            self.say(Phase::Paused, "no kubelet is switched while pacing is paused");
        } else if self.desired.observes && state == State::Absent {
            self.say(Phase::Observing, "pod starts are recorded, and the node is not changed");
        } else {
            self.say_state(state);
        }
    }

    /// Takes the service off a prepared node, whose kubelet would otherwise switch by itself at its next start.
    async fn withdraw(&mut self) {
        if let Err(failure) = self.task(Change::Remove(Removal::Withdrawal)).run(&self.node, false).await {
            self.give_up(Phase::Unsupported, &failure.problem());
        }
    }

    async fn switch(&mut self, state: State, object: &core::Node) -> Result<()> {
        // The controller must have the last outcome on record before this node asks again.
        match self.turn.unnoted(Job::Install).cloned() {
            Some(Outcome::Failed(problem)) => {
                self.say(Phase::RolledBack, &format!("to try again, {RESUME}; {problem}"))
            }
            Some(_) => self.say(Phase::Waiting, "the controller has not answered"),
            None => self.ask_to_switch(state == State::Prepared, object).await?,
        }
        Ok(())
    }

    async fn ask_to_switch(&mut self, is_prepared: bool, object: &core::Node) -> Result<()> {
        let has_gpu = on_node(&self.node, |node| Ok(node.has_gpu_in_use())).await?;
        if is_prepared && has_gpu {
            self.turn.stop_asking();
            self.say(Phase::Waiting, "a container holds a GPU, so the kubelet is switched at the node's next boot");
            return Ok(());
        }
        let mut needs_no_turn = false;
        if !self.turn.is_asking_to(Job::Install) {
            if let Err(failure) = self.task(Change::Install(Switch::Now)).run(&self.node, true).await {
                self.give_up(Phase::Unsupported, &failure.problem());
                return Ok(());
            }
            match new_node::when(&self.turn.client, &self.node, object, &self.desired.pool).await {
                When::Now => needs_no_turn = true,
                When::After(obstacle) => {
                    self.say(Phase::Waiting, &format!("the kubelet is switched once a restart is safe: {obstacle}"));
                    return Ok(());
                }
                When::InItsTurn => {}
            }
        }
        self.turn.ask(&self.node, Job::Install, is_prepared).await?;
        match if needs_no_turn { Some(Answer::Go) } else { self.turn.answer().cloned() } {
            Some(Answer::Go) if !has_gpu => self.take_turn(Switch::Now).await,
            Some(Answer::Go | Answer::Prepare) => self.take_turn(Switch::Later).await,
            Some(Answer::Blocked(why)) => self.say(
                Phase::Waiting,
                &format!("the kubelet is switched at its next start, or once a restart is safe; {why}"),
            ),
            Some(Answer::Halted(_) | Answer::RolledBack(_)) if is_prepared => self.withdraw().await,
            Some(Answer::Halted(why)) => self.say(Phase::Halted, &format!("to go on, {RESUME}; {why}")),
            Some(Answer::RolledBack(why)) => self.say(Phase::RolledBack, &format!("to try again, {RESUME}; {why}")),
            // A node that has failed must not look Ready in the moment before the controller says so again.
            None | Some(Answer::Noted)
                if self.report.borrow().phase == Phase::RolledBack && self.turn.age() < self.node.settle * 2 => {}
            None | Some(Answer::Noted) => {
                self.say(Phase::Waiting, "the controller has not yet given this node its turn")
            }
        }
        Ok(())
    }

    async fn take_turn(&mut self, switch: Switch) {
        self.say(Phase::Installing, "it is this node's turn");
        self.observer.stop().await;
        let result = self.task(Change::Install(switch)).run(&self.node, false).await;
        if result.is_ok() {
            (self.upgrade, self.beaten) = (Some(Ok(())), None);
        }
        self.turn.finish(match result {
            Ok(()) if switch == Switch::Now => {
                // Whatever happens next, the kubelet is not restarted again.
                self.lapsed = Some(0);
                Outcome::Done
            }
            Ok(()) => Outcome::Prepared,
            Err(Failure::Refused(_)) => Outcome::Untried,
            Err(Failure::Failed(problem)) => Outcome::Failed(problem),
        });
    }
}
