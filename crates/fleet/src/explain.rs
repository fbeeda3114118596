//! What the cluster knows of one pod's start. This is what `kubectl cripace explain --json` prints: programs depend on it.

use std::time::Duration;

use anyhow::{Result, bail};
use cripace_core::{
    pacer::Limit,
    storm::{Change, KEPT, Phase, PodTrack, Storm},
    text::span,
    timeline::Moment,
};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{self as core, Event},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{Api, Client, api::ListParams};
use serde::Serialize;
use tokio::time::sleep;

use super::{
    ask, each, each_record, if_available, queue,
    resources::{Kind, PacedNode, PodMoves, Resource, StormRecord, storm_name},
};

/// Seconds by which the node and the API server may disagree, since both round their times down.
const CLOCKS_DIFFER: i64 = 2;
/// A pod that waits is in its node's record this many seconds after it was created.
const RECORD_LAG: i64 = 6;

#[derive(Debug, Default, Serialize)]
pub struct ClusterExplanation {
    pub namespace: String,
    pub name: String,
    pub node: String,
    pub summary: String,
    pub timeline: Vec<Moment>,
    pub warnings: Vec<String>,
}

/// The pod that has the name now, or had it last. A StatefulSet uses its names again.
#[derive(Default)]
struct Identity {
    uid: Option<String>,
    node: Option<String>,
    created: Option<Timestamp>,
}

/// Any one source is enough, so that a team that may read only its own namespace gets an answer too.
pub async fn explain(client: &Client, namespace: &str, name: &str) -> Result<ClusterExplanation> {
    let mut it =
        ClusterExplanation { namespace: namespace.to_owned(), name: name.to_owned(), ..ClusterExplanation::default() };
    let object = if_available(ask(Api::<core::Pod>::namespaced(client.clone(), namespace).get(name)).await)?;
    let mut events = events(client, namespace, name).await.unwrap_or_else(|error| it.unread("events", &error));
    let is_pending =
        object.as_ref().map(|pod| pod.status.as_ref().and_then(|it| it.phase.as_deref()) == Some("Pending"));
    let identity = object.map_or_else(|| Identity::from_events(&events), Identity::of);
    events.retain(|event| event.involved_object.uid == identity.uid);
    it.node = identity.node.clone().unwrap_or_default();
    let storm = if_available(latest_storm(client, &it, identity.created).await).map(Option::flatten);
    let storm = storm.unwrap_or_else(|error| it.unread("storms", &error));

    let is_ours = |event: &&Event| event.reporting_component.as_deref() == Some("cripace");
    for event in events.iter().filter(is_ours) {
        let (kind, text) = (event.reason.clone().unwrap_or_default(), event.message.clone().unwrap_or_default());
        it.timeline.push(Moment { time: format!("{:.1}", time_of(event)), kind, text });
    }
    let last_word = it.timeline.iter().rev().find(|it| it.kind.starts_with("Start")).cloned();
    if let Some((storm, pod)) = &storm {
        it.add_storm(storm, pod);
    }
    // A storm is written once a minute, and an event at once.
    let recorded = storm.as_ref().map(|(storm, _)| stamp(storm, storm.seconds));
    if let Some(event) = last_word.filter(|event| recorded.is_none_or(|recorded| event.time > recorded)) {
        it.summary = format!("As of {}: {}", event.time, event.text);
    }
    match is_pending {
        Some(is_pending) => it.add_queue(client, identity.created.filter(|_| is_pending)).await?,
        None => it.add_move(client, identity.created).await?,
    }
    it.timeline.sort_by(|a, b| a.time.cmp(&b.time));
    if it.summary.is_empty() {
        if identity.uid.is_none() && it.timeline.is_empty() {
            bail!("no event and no recorded storm names {namespace}/{name}. {}", it.warnings.join(" "));
        }
        it.summary = "cripace has not held this pod for 5 s or more, as far as its events go back, and no recorded storm has it. See `kubectl describe pod`.".to_owned();
    }
    Ok(it)
}

impl Identity {
    fn of(pod: core::Pod) -> Self {
        let (uid, created) = (pod.metadata.uid, pod.metadata.creation_timestamp.map(|time| to_timestamp(&time)));
        Self { uid, node: pod.spec.and_then(|spec| spec.node_name), created }
    }

    /// For a pod that is gone, or may not be read.
    fn from_events(events: &[Event]) -> Self {
        let uid = events.last().and_then(|event| event.involved_object.uid.clone());
        let own = || events.iter().filter(|event| event.involved_object.uid == uid);
        let node = own().rev().find_map(|event| event.source.as_ref()?.host.clone());
        let first = |event: &Event| event.first_timestamp.as_ref().map_or_else(|| time_of(event), to_timestamp);
        Self { node, created: own().map(first).min(), uid }
    }
}

fn to_timestamp(time: &Time) -> Timestamp {
    Timestamp::from_second(time.0.as_second()).unwrap_or_default()
}

fn time_of(event: &Event) -> Timestamp {
    let time = event.last_timestamp.as_ref().map(|time| time.0).or(event.event_time.as_ref().map(|time| time.0));
    time.and_then(|time| Timestamp::from_millisecond(time.as_millisecond()).ok()).unwrap_or_default()
}

fn stamp(storm: &Storm, at: f32) -> String {
    let millisecond = storm.began.saturating_mul(1000).saturating_add((at * 1e3) as i64);
    format!("{:.1}", Timestamp::from_millisecond(millisecond).unwrap_or_default())
}

/// Oldest first.
async fn events(client: &Client, namespace: &str, name: &str) -> Result<Vec<Event>> {
    let about = ListParams::default().fields(&format!("involvedObject.kind=Pod,involvedObject.name={name}"));
    let mut events: Vec<Event> = Vec::new();
    each(&Api::namespaced(client.clone(), namespace), about, |event| events.push(event)).await?;
    events.sort_by_key(time_of);
    Ok(events)
}

/// Every node's storms are searched only if the pod's node is not known. A pod that arrived before this one was
/// `created` only had its name.
async fn latest_storm(
    client: &Client,
    it: &ClusterExplanation,
    created: Option<Timestamp>,
) -> Result<Option<(Storm, PodTrack)>> {
    let earliest = created.map_or(i64::MIN, |created| created.as_second() - CLOCKS_DIFFER);
    let mut found: Option<(Storm, PodTrack)> = None;
    let mut search = |record: StormRecord| {
        let is_later = found.as_ref().is_none_or(|(storm, _)| storm.began < record.overview.began_at());
        let Some(storm) = is_later.then(|| record.storm().ok()).flatten() else { return };
        let arrival =
            |pod: &PodTrack| storm.began.saturating_add(pod.changes.first().map_or(0, |change| change.at as i64));
        let is_it = |pod: &&PodTrack| pod.namespace == it.namespace && pod.name == it.name && arrival(pod) >= earliest;
        if let Some(pod) = storm.pods.iter().rev().find(is_it).cloned() {
            found = Some((Storm { node: record.node, ..storm }, pod));
        }
    };
    if it.node.is_empty() {
        each_record::<StormRecord>(client, |record| search(record.spec)).await?;
    } else {
        for place in 0..KEPT {
            let record = ask(StormRecord::api(client).get_opt(&storm_name(&it.node, place))).await?;
            record.into_iter().for_each(|record| search(record.spec));
        }
    }
    Ok(found)
}

fn phrase(change: &Change) -> String {
    let limit = change.limit.as_deref().and_then(|word| word.parse::<Limit>().ok());
    match (change.phase, limit) {
        (Phase::Waiting, Some(limit)) => format!("waited for {} (limit: {})", limit.explanation(), limit.into_str()),
        (Phase::Waiting, None) => "waited".to_owned(),
        (Phase::Preparing, _) => "went on to its sandbox and image".to_owned(),
        (Phase::Starting, _) => "was starting".to_owned(),
        (Phase::Ready, _) => "was Ready".to_owned(),
        (Phase::Quiet, _) => "was up, to judge by its CPU use".to_owned(),
        (Phase::Expired, _) => "was not up when its slot expired".to_owned(),
        (Phase::Ended, _) => "had ended, or could not start".to_owned(),
        (Phase::Deleted, _) => "was deleted".to_owned(),
    }
}

impl ClusterExplanation {
    fn unread<T: Default>(&mut self, what: &str, error: &anyhow::Error) -> T {
        self.warnings.push(format!("The {what} could not be read: {error:#}."));
        T::default()
    }

    /// The node's queue is newer than a storm or an event. For a pod that was `created` a moment ago, this waits until
    /// the record could have it.
    async fn add_queue(&mut self, client: &Client, created: Option<Timestamp>) -> Result<()> {
        let (pod, api) = (format!("{}/{}", self.namespace, self.name), PacedNode::api(client));
        while !self.node.is_empty() {
            let Some(record) = if_available(ask(api.get(&self.node)).await)? else { break };
            let now = Timestamp::now().as_second();
            if let Some(row) = queue::rows(&record.spec, now).into_iter().flatten().find(|it| it.pod.pod == pod) {
                // A pod that is merely starting is better told by its storm, which knows what it has waited.
                if row.pod.place.is_some() || self.summary.is_empty() {
                    self.summary = row.sentence();
                }
                break;
            } else if created.is_none_or(|created| !(0..RECORD_LAG).contains(&(now - created.as_second()))) {
                break;
            }
            sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    }

    /// The event on its ReplicaSet lasts an hour, and a team may read it. The controller's record lasts longer.
    async fn add_move(&mut self, client: &Client, created: Option<Timestamp>) -> Result<()> {
        let (pod, mut found) = (format!("{}/{}", self.namespace, self.name), None);
        let about = format!("Deleted the pod {},", self.name);
        let note = |event: Event| {
            let text = event.message.clone().filter(|it| it.starts_with(&about));
            found = text.map(|text| (time_of(&event), text)).or(found.take());
        };
        let (events, moved) = (Api::namespaced(client.clone(), &self.namespace), "reason=QueuedPodMoved");
        if_available(each(&events, ListParams::default().fields(moved), note).await)?;
        let note = |record: Resource<PodMoves>| {
            let own = record.spec.moves().unwrap_or_default().into_iter().find(|it| it.pod == pod);
            found = own.map(|it| (Timestamp::from_second(it.at).unwrap_or_default(), it.sentence())).or(found.take());
        };
        if_available(each_record(client, note).await)?;
        if let Some((at, text)) =
            found.filter(|(at, _)| created.is_none_or(|it| it.as_second() <= at.as_second() + CLOCKS_DIFFER))
        {
            self.summary = "cripace moved this pod: it was deleted before it had started, so that its replacement could start sooner on another node.".to_owned();
            self.timeline.push(Moment { time: format!("{at:.1}"), kind: "QueuedPodMoved".to_owned(), text });
        }
        Ok(())
    }

    fn add_storm(&mut self, storm: &Storm, pod: &PodTrack) {
        let moment = |at: f32, kind: &str, text: String| Moment { time: stamp(storm, at), kind: kind.to_owned(), text };
        self.timeline
            .extend(pod.changes.iter().map(|change| moment(change.at, change.phase.into_str(), phrase(change))));
        self.timeline.extend(pod.restarts.iter().map(|at| moment(*at, "restarted", "was started again".to_owned())));
        let waited = Duration::try_from_secs_f32(pod.time_in(Phase::Waiting, storm.seconds));
        let sentences = [
            Some(format!(
                "It was one of {} pods in a storm on {}, in mode {}.",
                storm.pods.len().saturating_add(storm.omitted_pods),
                storm.node,
                storm.mode
            )),
            Some(
                waited
                    .ok()
                    .filter(|it| !it.is_zero())
                    .map_or("It did not wait.".to_owned(), |it| format!("It waited {}.", span(it))),
            ),
            pod.would_hold.as_ref().map(|limit| format!("With pacing it would have waited (limit: {limit}).")),
            (pod.probe_kills > 0).then(|| format!("Probes killed {} of its starts.", pod.probe_kills)),
            pod.changes.last().map(|change| format!("When last recorded, it {}.", phrase(change))),
        ];
        self.summary = sentences.into_iter().flatten().collect::<Vec<_>>().join(" ");
        self.node.clone_from(&storm.node);
        let advice = storm.workloads.iter().filter(|it| it.name == pod.workload).flat_map(|it| &it.advice);
        self.warnings.extend(advice.map(|advice| advice.text.clone()).chain(pod.note.clone()));
    }
}
