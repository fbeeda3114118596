//! The part of a round that takes cripace off the node. It never waits long, so that `helm uninstall` always ends.

use std::time::Instant;

use anyhow::{Context, Result};
use cripace_fleet::{
    nodes::{FORWARDED, LONG_QUEUE},
    rollout::{Answer, Job, Outcome, REPLY},
};
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;

use super::Worker;
use crate::{
    agent::{
        api::as_kubelet,
        job::{Change, Failure},
        on_node,
        phase::Phase,
    },
    install::{State, uninstall::Removal},
};

/// These times are in rounds of 5 s. A removal waits this long for its turn, which is well within Helm's five minutes.
const PATIENCE: u32 = 24;
/// It waits this long once a Service is in the way, since a disruption budget's status lags behind its pods.
const BLOCKED: u32 = 2;
/// It waits this long for the controller to take its marks off the Node.
const TIDYING: u32 = 3;

impl Worker {
    pub(super) async fn remove(&mut self, has_traces: bool, is_forwarded: bool, object: &core::Node) -> Result<()> {
        (self.lapsed, self.upgrade) = (None, None);
        if !has_traces {
            return self.finish_removal(is_forwarded, object).await;
        }
        if let Some(Outcome::Failed(problem)) = self.turn.unnoted(Job::Remove).cloned() {
            self.say_failed(&problem);
            return Ok(());
        }
        if !self.turn.is_asking_to(Job::Remove) {
            if let Err(failure) = self.task(Change::Remove(Removal::Whole)).run(&self.node, true).await {
                self.give_up(Phase::Unsupported, &failure.problem());
                return Ok(());
            }
            if on_node(&self.node, State::of).await? == State::Prepared {
                self.take_off(Removal::WithoutRestart).await;
                return Ok(());
            }
            self.asked_to_remove = Some(Instant::now());
        }
        self.turn.ask(&self.node, Job::Remove, false).await?;
        let is_overdue = self.asked_to_remove.is_some_and(|then| then.elapsed() >= self.node.settle * PATIENCE);
        match self.turn.answer().cloned() {
            Some(Answer::Go) => self.take_off(Removal::Whole).await,
            Some(Answer::Halted(problem)) => self.say_failed(&problem),
            Some(Answer::Blocked(why)) if self.turn.age() >= self.node.settle * BLOCKED => {
                tracing::info!(why, "the kubelet may not be restarted");
                self.take_off(Removal::WithoutRestart).await;
            }
            _ if is_overdue => self.take_off(Removal::WithoutRestart).await,
            _ => self.say(Phase::Waiting, "the controller has not yet given this node its turn"),
        }
        Ok(())
    }

    async fn take_off(&mut self, how: Removal) {
        self.say(Phase::Removing, "the service is being removed");
        self.observer.stop().await;
        match (self.task(Change::Remove(how)).run(&self.node, false).await, how) {
            (Ok(()), Removal::Whole) => self.turn.finish(Outcome::Done),
            (Err(Failure::Refused(_)), Removal::Whole) => self.turn.finish(Outcome::Untried),
            (Err(Failure::Failed(problem)), Removal::Whole) => self.turn.finish(Outcome::Failed(problem)),
            (Ok(()), _) => self.turn.withdraw(),
            (Err(failure), _) => self.give_up(Phase::Halted, &failure.problem()),
        }
    }

    /// Labels the Node for as long as its kubelet is left on the forwarder. `boot` is the ID of this boot if it is.
    pub(super) async fn label_forwarded(&self, boot: Option<&String>, object: &core::Node) -> Result<()> {
        if object.labels().get(FORWARDED) == boot {
            return Ok(());
        }
        let (name, patch) = (object.name_any(), Patch::Merge(json!({"metadata": {"labels": {FORWARDED: boot}}})));
        let write =
            async move |client| Api::<core::Node>::all(client).patch(&name, &PatchParams::default(), &patch).await;
        as_kubelet(&self.node, write).await.map(drop).with_context(|| format!("cannot write the label {FORWARDED}"))
    }

    fn say_failed(&self, problem: &str) {
        self.say(Phase::Halted, &format!("to try again, run `kubectl cripace rollout resume`; {problem}"));
    }

    /// The controller is deleted once every agent says `absent`, so it must have finished with the Node by then.
    async fn finish_removal(&mut self, is_forwarded: bool, object: &core::Node) -> Result<()> {
        self.observer.remove().await?;
        self.turn.stop_asking();
        let mut taints = object.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        let is_marked = object.annotations().contains_key(REPLY) || taints.any(|taint| taint.key == LONG_QUEUE);
        if is_marked && self.turn.age() < self.node.settle * TIDYING {
            return Ok(());
        } else if is_forwarded {
            self.say(
                Phase::Forwarded,
                "cripace is removed, but the kubelet uses systemd's forwarder until its next start",
            );
        } else {
            self.say(Phase::Node(State::Absent), State::Absent.meaning());
        }
        Ok(())
    }
}
