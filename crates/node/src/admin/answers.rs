//! What the daemon answers to its commands, and to the agent.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use cripace_core::{
    config::{self, Weight},
    pacer::{Limit, PodView, Stage},
    storm::{MAX_FIGURE, MAX_PODS, Overview, Phase, Storm},
};
use cripace_fleet::resources::{MAX_QUEUED, QueuedPod};
use serde::{Deserialize, Serialize};

use super::{explain::Explanation, state::AdminState, status::Status};
use crate::store::Pause;

pub const BROKEN: &str = "the daemon's pacer does not answer; see its log";

/// What became of a `pause` or a `resume`.
#[derive(Debug, Deserialize, Serialize)]
pub struct Switched {
    pub was_paused: bool,
    /// The pause that was in force lasts longer than the one that was asked for.
    #[serde(default)]
    pub kept_longer: bool,
    pub until: Option<String>,
    pub held_calls: usize,
    pub observing: bool,
    pub fleet_paused: bool,
    pub node_paused: bool,
    /// Why a restart would undo it.
    pub unsaved: Option<String>,
}

/// What the agent asks for every second. It must cost less to make than a status.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct NodeSummary {
    pub version: String,
    pub mode: String,
    pub waiting: usize,
    pub starting: usize,
    /// The next six are as in a `PacedNode`. An agent may be newer than its daemon, which then does not give them.
    #[serde(default)]
    pub queue_seconds: u32,
    #[serde(default)]
    pub back_of_queue: Vec<String>,
    #[serde(default)]
    pub room_millicores: u32,
    #[serde(default)]
    pub queue: Vec<QueuedPod>,
    #[serde(default)]
    pub paused_by: Vec<String>,
    #[serde(default)]
    pub unwatched: bool,
    /// Why the configuration is not in force, or what is amiss in it.
    pub problems: Vec<String>,
    pub storm: Option<Overview>,
    pub weights_revision: u64,
}

/// A pod that its namespace's rule holds, or that waits for the runtime, says nothing of how busy the node is.
fn waits_for_room(pod: &PodView) -> bool {
    pod.position.is_some() && !matches!(pod.limit, Some(Limit::Namespace | Limit::Runtime))
}

fn queued(pod: &PodView) -> QueuedPod {
    let seconds = |time: Duration| time.as_secs_f64().round().min(MAX_FIGURE.into()) as u32;
    let phase = match (pod.position, pod.stage) {
        (Some(_), _) => Phase::Waiting,
        (None, Stage::Starting) => Phase::Starting,
        (None, _) => Phase::Preparing,
    };
    QueuedPod {
        pod: format!("{}/{}", pod.spec.namespace, pod.spec.name),
        state: phase.into_str().to_owned(),
        seconds: seconds(pod.age),
        limit: pod.limit.map(|limit| limit.into_str().to_owned()),
        place: pod.position.map(|it| it.place),
        estimate_seconds: pod.position.and_then(|it| it.estimate).map(seconds),
    }
}

impl AdminState {
    pub async fn summary(&self) -> Result<NodeSummary> {
        let asked = self.pacer.ask(|pacer, now| (pacer.snapshot(now), pacer.weights_revision()));
        let (state, weights_revision) = asked.await.context(BROKEN)?;
        let warnings = self.health.config_warnings.borrow().clone();
        let (storm, queue) = (self.latest_storm(), Vec::from_iter(state.pods.iter().filter(|pod| waits_for_room(pod))));
        let at_this_pace = storm.as_ref().filter(|it| it.ongoing).map_or(0.0, |it| it.seconds_to_release(queue.len()));
        let estimate = queue.last().and_then(|pod| pod.position?.estimate).map(|time| time.as_secs_f64());
        let back = queue.iter().rev().filter(|pod| pod.awaits_sandbox).take(MAX_QUEUED);
        let switches = [("settings", state.settings.paused), ("command", self.pause.is_on())];
        Ok(NodeSummary {
            queue_seconds: estimate.unwrap_or(at_this_pace).min(MAX_FIGURE.into()) as u32,
            back_of_queue: back.map(|pod| pod.spec.uid.to_string()).collect(),
            room_millicores: (state.capacity * 1000.0).min(MAX_FIGURE.into()) as u32,
            queue: state.pods.iter().filter(|pod| pod.active).take(MAX_PODS).map(queued).collect(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            mode: state.mode().to_owned(),
            waiting: state.pods.iter().filter(|pod| pod.position.is_some()).count(),
            starting: state.pods.iter().filter(|pod| pod.stage == Stage::Starting).count(),
            problems: self.health.config_error.borrow().iter().cloned().chain(warnings).collect(),
            paused_by: switches.into_iter().filter(|(_, is_on)| *is_on).map(|(name, _)| name.to_owned()).collect(),
            unwatched: !state.watch_up,
            storm,
            weights_revision,
        })
    }

    /// From starts that were seen through on this node.
    pub async fn learned(&self) -> Result<Vec<Weight>> {
        let weights = self.pacer.ask(|pacer, _| pacer.learned()).await.context(BROKEN)?;
        Ok(config::exportable(weights))
    }

    fn latest_storm(&self) -> Option<Overview> {
        let live = self.record.read(|record, now| record.storm(now));
        live.map(|storm| Overview::new(&storm, true)).or_else(|| self.last_storm.borrow().clone())
    }

    pub async fn status(&self) -> Result<Status> {
        let state = self.look().await.context(BROKEN)?;
        let weights = self.pacer.ask(|pacer, _| pacer.weights()).await.context(BROKEN)?;
        let status = self.record.read(|record, _| Status::new(&state, &weights, &self.health, record));
        Ok(Status {
            paused_until: self.pause.end().map(|end| end.to_string()),
            storm: self.latest_storm(),
            other_work: self.finder.find(&state, &self.pacer, &self.record).await,
            ..status
        })
    }

    pub async fn explain(&self, pod: &str) -> Result<Explanation> {
        let (namespace, name) = pod.split_once('/').context("name the pod as NAMESPACE/POD")?;
        self.look().await.context(BROKEN)?;
        let asked = pod.to_owned();
        let is_scheduled = self.pacer.ask(move |pacer, _| pacer.is_scheduled(&asked)).await.context(BROKEN)?;
        self.record.read(|record, _| Explanation::new(record, namespace, name, is_scheduled))
    }

    /// For so many `seconds`, or with none until it is resumed. A pause that would last longer stays as it is.
    pub async fn pause(&self, seconds: &str) -> Result<Switched> {
        let length = (!seconds.is_empty()).then(|| seconds.parse().map(Duration::from_secs)).transpose()?;
        let longer = self.pause.outlasting(length);
        let kept_longer = longer.is_some();
        Ok(Switched { kept_longer, ..self.switch(Some(longer.map_or_else(|| self.pause.lasting(length), Ok)?)).await? })
    }

    /// A pacer that does not answer holds nothing, and may yet come back: the switch is worth setting all the same.
    pub async fn switch(&self, pause: Option<Pause>) -> Result<Switched> {
        let was_paused = self.pause.is_on();
        let (state, saved) = tokio::join!(biased; self.pacer.snapshot(), self.pause.set(pause));
        Ok(Switched {
            was_paused,
            kept_longer: false,
            until: self.pause.end().map(|end| end.to_string()),
            fleet_paused: state.as_ref().is_some_and(|state| state.settings.paused),
            node_paused: state.as_ref().is_some_and(|state| state.node_paused),
            held_calls: state.as_ref().map_or(0, |state| state.held_calls),
            observing: state.is_some_and(|state| state.settings.observe),
            unsaved: saved.err().map(|error| format!("{error:#}")),
        })
    }

    pub async fn overviews(&self) -> Result<Vec<Overview>> {
        Ok(self.storms().await?.iter().map(|(ongoing, storm)| Overview::new(storm, *ongoing)).collect())
    }

    /// The latest is number 1.
    pub async fn storm(&self, number: usize) -> Result<Storm> {
        let storms = self.storms().await?;
        let count = storms.len();
        match storms.into_iter().nth(number.saturating_sub(1)) {
            Some((_, storm)) => Ok(storm),
            None if count == 0 => {
                bail!("no storm has been recorded on this node: that takes 5 pods at once, or a wait of 5 s")
            }
            None => bail!("there is no storm {number}, only {count}; see `cripace report --list`"),
        }
    }
}
