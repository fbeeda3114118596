//! Keeps this node's records in the cluster. Nothing waits for this.
//!
//! Each node writes its storms and its weights only in its own rounds, so that nodes which all storm at once still write
//! evenly spread.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result};
use cripace_core::storm::{KEPT, Overview, Storm, least_worth_keeping};
use cripace_fleet::resources::{Kind, MAX_NAME, MAX_REASON, NodeWeights, PacedNode, StormRecord, storm_name};
use cripace_node::admin::{answers::NodeSummary, control};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::{Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::{sync::watch, time::sleep};

use super::{api::call, on_node, phase::Report};
use crate::node::Node;

/// These are counted in rounds of 1 s. `SMALL` is the time between two writes of the node's state or of finished
/// storms. `LARGE` is that between two writes of a storm that is going on, or of the weights.
const SMALL: u64 = 15;
const LARGE: u64 = 60;
/// The same for the state while the node has a queue or a storm, so that kubectl is under 5 s behind.
const QUICK: u64 = 4;
/// The same for a state that has not changed, and for weights that have changed outside a storm.
const HEARTBEAT: u64 = 300;
const WEIGHTS: u64 = 600;
/// The rounds in one of the agent's periods.
const ROUNDS: u32 = 5;

pub struct Publisher {
    pub client: Client,
    pub node: Node,
    /// The daemon's, on the node.
    pub socket: PathBuf,
    pub object: watch::Receiver<Option<core::Node>>,
    pub reports: watch::Receiver<Report>,
}

/// What the cluster has, each with the round in which it was written.
#[derive(Default)]
struct Published {
    state: Option<(PacedNode, u64)>,
    /// That state was written in a storm or while a pod waited, and it names pods.
    was_busy: bool,
    had_queue: bool,
    /// By place, once they have been read. A node that had this name before may have left some.
    storms: Option<[Option<Overview>; KEPT]>,
    /// The daemon's latest storm, when the cluster last had all that it should.
    complete: Option<Overview>,
    /// With their revision.
    weights: Option<(u64, u64)>,
    /// A storm has ended since then.
    has_learned: bool,
}

impl Publisher {
    pub async fn run(self, name: String, period: Duration) {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        let (mut published, mut failed) = (Published::default(), None);
        for round in hasher.finish() % LARGE.. {
            sleep(period / ROUNDS).await;
            // An API server that is in trouble is asked only now and then.
            if failed.is_some_and(|then| round < then + SMALL) && !round.is_multiple_of(SMALL) {
                continue;
            }
            if let Err(error) = self.round(round, &mut published).await
                && failed.replace(round).is_none_or(|then| round > then + LARGE)
            {
                tracing::warn!(problem = format!("{error:#}"), "this node's records are not being written");
            }
        }
    }

    async fn round(&self, round: u64, published: &mut Published) -> Result<()> {
        let Some(object) = self.object.borrow().clone() else { return Ok(()) };
        let summary = self.ask::<NodeSummary>(control::GLANCE.to_owned()).await.ok();
        let state =
            self.write_state(&object, summary.as_ref().unwrap_or(&NodeSummary::default()), round, published).await;
        let Some(summary) = summary.filter(|_| round.is_multiple_of(SMALL)) else { return state };
        let storms = self.write_storms(&object.name_any(), summary.storm, round, published).await;
        let is_due = |(old, then): (u64, u64)| {
            old != summary.weights_revision && (published.has_learned || round >= then + WEIGHTS)
        };
        if round.is_multiple_of(LARGE) && summary.weights_revision > 0 && published.weights.is_none_or(is_due) {
            let weights = NodeWeights::new(self.ask(control::LEARNED.to_owned()).await?)?;
            weights.write(&self.client, &object.name_any(), object.owner_ref(&())).await?;
            (published.weights, published.has_learned) = (Some((summary.weights_revision, round)), false);
        }
        state.and(storms)
    }

    async fn write_state(
        &self,
        object: &core::Node,
        summary: &NodeSummary,
        round: u64,
        published: &mut Published,
    ) -> Result<()> {
        let report = self.reports.borrow().clone();
        let detail = Some(report.detail.clone()).filter(|_| !report.phase.is_well());
        let unwatched = summary.unwatched.then(|| "it cannot watch its pods, so it counts no kills".to_owned());
        let reasons = [report.stuck_taint.clone(), unwatched, report.rejected.clone(), report.warning.clone(), detail]
            .into_iter()
            .flatten();
        // The daemon's warnings are the agent's own again, unless a person wrote its file.
        let problems = summary.problems.iter().filter(|_| report.warning.is_none()).cloned();
        let reason = reasons.chain(problems).collect::<Vec<_>>().join("; ");
        let state = PacedNode {
            node: object.name_any(),
            pool: self.pool(),
            state: report.state().word().to_owned(),
            reason: reason.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MAX_REASON).collect(),
            mode: summary.mode.clone(),
            paused_by: summary.paused_by.clone(),
            unwatched: summary.unwatched,
            waiting: summary.waiting,
            starting: summary.starting,
            queue_seconds: summary.queue_seconds,
            back_of_queue: summary.back_of_queue.clone(),
            version: summary.version.clone(),
            // These three change all the time, so they are no reason to write.
            queue: String::new(),
            room_millicores: 0,
            updated: String::new(),
        };
        let is_busy = summary.waiting > 0 || summary.storm.as_ref().is_some_and(|it| it.ongoing);
        let gap = |old: &PacedNode| match old {
            old if (&old.state, &old.mode, &old.paused_by) != (&state.state, &state.mode, &state.paused_by) => 1,
            _ if is_busy || published.was_busy => QUICK,
            old if *old != state || published.had_queue => SMALL,
            _ => HEARTBEAT,
        };
        if published.state.as_ref().is_none_or(|(old, then)| round >= then + gap(old)) {
            let queue = PacedNode::pack_queue(summary.queue.clone())?;
            let (updated, room_millicores) = (format!("{:.0}", Timestamp::now()), summary.room_millicores);
            let stamped = PacedNode { updated, room_millicores, queue, ..state.clone() };
            stamped.write(&self.client, &state.node, object.owner_ref(&())).await?;
            published.state = Some((state, round));
            (published.was_busy, published.had_queue) = (is_busy, !summary.queue.is_empty());
        }
        Ok(())
    }

    /// Writes every finished storm that the cluster lacks and, in its own rounds, the one that is going on.
    async fn write_storms(
        &self,
        node: &str,
        latest: Option<Overview>,
        round: u64,
        published: &mut Published,
    ) -> Result<()> {
        if latest == published.complete {
            return Ok(());
        }
        let places = match &mut published.storms {
            Some(places) => places,
            unread => unread.insert(self.read_storms(node).await?),
        };
        let storms: Vec<Overview> = self.ask(control::STORMS.to_owned()).await?;
        for (number, listed) in (1..).zip(&storms).filter(|(_, it)| !it.ongoing || round.is_multiple_of(LARGE)) {
            let Some(place) = place_for(listed, places) else { continue };
            let storm: Storm = self.ask(format!("{} {number}", control::STORM)).await?;
            // Another has begun since the list, and has taken its number.
            if storm.began != listed.began_at() {
                return Ok(());
            }
            let state = self.reports.borrow().state().word().to_owned();
            let record = StormRecord { state, ..StormRecord::new(node, &self.pool(), storm, listed.ongoing)? };
            let overview = record.overview.clone();
            record.write(&self.client, &storm_name(node, place), None).await?;
            *places.get_mut(place).context("there is no such place")? = Some(overview);
            published.has_learned |= !listed.ongoing;
        }
        published.complete = latest.filter(|storm| !storm.ongoing);
        Ok(())
    }

    async fn read_storms(&self, node: &str) -> Result<[Option<Overview>; KEPT]> {
        let (api, mut places) = (StormRecord::api(&self.client), <[Option<Overview>; KEPT]>::default());
        for (place, overview) in places.iter_mut().enumerate() {
            *overview = call(api.get_opt(&storm_name(node, place))).await?.map(|record| record.spec.overview);
        }
        Ok(places)
    }

    fn pool(&self) -> String {
        self.reports.borrow().pool.chars().take(MAX_NAME).collect()
    }

    async fn ask<T: DeserializeOwned + Send + 'static>(&self, request: String) -> Result<T> {
        let socket = self.socket.clone();
        on_node(&self.node, move |node| control::ask(&node.answerer(&socket), &request)).await
    }
}

/// The place to which `storm` is written: its own, a free one, or that of the storm least worth keeping. It is `None`
/// if the storm is there unchanged, or is itself the least worth keeping.
fn place_for(storm: &Overview, places: &[Option<Overview>]) -> Option<usize> {
    let place_of = |began: &str| places.iter().position(|it| it.as_ref().is_some_and(|it| it.began == began));
    if let Some(place) = place_of(&storm.began) {
        return (places.get(place)?.as_ref() != Some(storm)).then_some(place);
    }
    places.iter().position(Option::is_none).or_else(|| {
        let mut all: Vec<Overview> = places.iter().flatten().chain([storm]).cloned().collect();
        all.sort_by_cached_key(Overview::began_at);
        place_of(&all.get(least_worth_keeping(&all))?.began)
    })
}
