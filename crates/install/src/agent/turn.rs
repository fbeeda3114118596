//! The agent's side of taking turns: its request in its own pod, and the controller's answer on its Node.

use std::time::{Duration, Instant};

use anyhow::Result;
use cripace_fleet::rollout::{self, Answer, Job, MAX_REASON, Outcome, REPLY, REQUEST, Reply, Request};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};

use super::{api::call, on_node};
use crate::{node, platform::Kubelet};

pub struct Turn {
    pub client: Client,
    pod: String,
    request: Option<Request>,
    /// Whether the pod is known to have `request`. An earlier process in this pod may have left another.
    is_sent: bool,
    answer: Option<Answer>,
    /// When the request or its answer last changed.
    since: Instant,
}

impl Turn {
    pub fn new(client: Client, pod: String) -> Self {
        Self { client, pod, request: None, is_sent: false, answer: None, since: Instant::now() }
    }

    /// Takes the controller's answer from the Node. A request whose outcome has been noted is over.
    pub fn listen(&mut self, node: &Node) {
        let reply = rollout::read::<Reply>(node.annotations(), REPLY);
        let answer =
            reply.filter(|reply| self.request.as_ref().is_some_and(|it| it.id == reply.id)).map(|it| it.answer);
        if answer == Some(Answer::Noted) {
            self.withdraw();
        } else if answer != self.answer {
            (self.answer, self.since) = (answer, Instant::now());
        }
    }

    /// Asks for a turn, unless that very request stands already.
    pub async fn ask(&mut self, node: &node::Node, job: Job, prepared: bool) -> Result<()> {
        if !self.request.as_ref().is_some_and(|it| it.job == job && it.prepared == prepared && it.outcome.is_none()) {
            let resets_readiness =
                on_node(node, |it| Ok(Kubelet::find(it)?.is_some_and(|it| it.resets_readiness()))).await?;
            self.replace(Some(Request {
                id: Timestamp::now().to_string(),
                job,
                prepared,
                resets_readiness,
                outcome: None,
            }));
        }
        Ok(())
    }

    pub fn is_asking_to(&self, job: Job) -> bool {
        self.request.as_ref().is_some_and(|it| it.job == job && it.outcome.is_none())
    }

    pub fn answer(&self) -> Option<&Answer> {
        self.answer.as_ref()
    }

    /// For how long the request and its answer have been as they are.
    pub fn age(&self) -> Duration {
        self.since.elapsed()
    }

    pub fn finish(&mut self, outcome: Outcome) {
        let outcome = match outcome {
            Outcome::Failed(reason) => Outcome::Failed(reason.chars().take(MAX_REASON).collect()),
            other => other,
        };
        self.replace(self.request.clone().map(|request| Request { outcome: Some(outcome), ..request }));
    }

    /// The outcome of `job`, until the controller has noted it.
    pub fn unnoted(&self, job: Job) -> Option<&Outcome> {
        self.request.as_ref().filter(|request| request.job == job)?.outcome.as_ref()
    }

    /// Drops a request that has had no outcome. An outcome stays until the controller has noted it.
    pub fn stop_asking(&mut self) {
        if self.request.as_ref().is_some_and(|request| request.outcome.is_none()) {
            self.withdraw();
        }
    }

    pub fn withdraw(&mut self) {
        if self.request.is_some() {
            self.replace(None);
        }
    }

    fn replace(&mut self, request: Option<Request>) {
        (self.request, self.is_sent, self.answer, self.since) = (request, false, None, Instant::now());
    }

    /// Writes the request, if it has changed.
    pub async fn send(&mut self) -> Result<()> {
        if !self.is_sent {
            let patch = Patch::Merge(rollout::patch(REQUEST, self.request.as_ref())?);
            let pods = Api::<Pod>::default_namespaced(self.client.clone());
            call(pods.patch(&self.pod, &PatchParams::default(), &patch)).await?;
            self.is_sent = true;
        }
        Ok(())
    }
}
