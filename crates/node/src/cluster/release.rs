//! Obeys the annotations by which `kubectl cripace release` lets a pod go, and answers each in its place.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use cripace_core::{
    annotations::{NOT_WAITING, RELEASED, UNKNOWN_POD},
    pacer::{Event, Name, PodFacts, Role, State},
    storm::Phase,
};
use cripace_fleet::api_error::describe;

use super::{Watch, connection::Connection, node::Node, pause::annotate};

/// No more requests than this are looked at in one version of the Node.
const MAX_REQUESTS: usize = 100;

#[derive(Default)]
pub struct Releases {
    /// The keys of the requests that have been obeyed, and that the Node still shows without their answers.
    obeyed: HashSet<String>,
}

/// A release lasts until the pod is Ready, so it does not cover the restarts of a later day.
pub fn still_released(known: Option<&Arc<PodFacts>>, now: &PodFacts) -> bool {
    known.is_some_and(|it| it.annotations.released) && !is_ready(now)
}

fn is_ready(pod: &PodFacts) -> bool {
    pod.containers.iter().filter(|it| it.role == Role::Main).all(|it| it.state == State::Ready)
}

impl Watch {
    pub(super) fn obey_releases(&mut self, node: &Node, name: &str) {
        let before = std::mem::take(&mut self.releases.obeyed);
        for (key, pod) in node.releases().take(MAX_REQUESTS) {
            self.releases.obeyed.insert(key.clone());
            if !before.contains(key) {
                let answer = self.release(pod);
                tracing::info!(pod, answer, "an annotation of the Node asks to let a pod go");
                tokio::spawn(reply(self.kubeconfig.clone(), name.to_owned(), key.clone(), answer));
            }
        }
    }

    fn release(&mut self, pod: &str) -> &'static str {
        let is_it = |it: &&mut Arc<PodFacts>| it.name == Some(Name::from(pod)) && !it.deleted;
        let Some(facts) = self.known.values_mut().find(is_it) else { return UNKNOWN_POD };
        // An observer holds nothing.
        if self.relay.is_some() || is_ready(facts) {
            return NOT_WAITING;
        }
        let phase = self.record.read(|record, _| record.history(&facts.uid).map(|it| it.phase()));
        Arc::make_mut(facts).annotations.released = true;
        self.pacer.send(Event::Watched(facts.clone()));
        if phase == Some(Phase::Waiting) { RELEASED } else { NOT_WAITING }
    }
}

async fn reply(kubeconfig: Option<PathBuf>, node: String, key: String, answer: &'static str) {
    if let Err(error) = annotate(&Connection::new(kubeconfig), &node, &key, Some(answer)).await {
        tracing::warn!(problem = describe(&error), "a release is obeyed, but cannot be confirmed");
    }
}
