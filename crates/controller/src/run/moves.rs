//! Deletes the pods that spreading has picked, tells their owners, and keeps the record of it.

use anyhow::Result;
use cripace_core::storm::Move;
use cripace_fleet::{
    ask, ask_unless_outrun,
    cluster::Movable,
    each_record,
    resources::{Kind, PodMoves},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
};
use prometheus_client::metrics::counter::Counter;
use serde_json::json;

use super::{or_warn, watches::Watches};
use crate::spread::{Plan, Spreader};

/// The cluster keeps this many records of this many moves each. The oldest record is then written over.
const PLACES: usize = 32;
const PER_PLACE: usize = 200;
/// A new leader takes the moves of this many seconds as part of the present storm.
const LATELY: i64 = 1800;

pub struct Mover {
    client: Client,
    spreader: Spreader,
    /// The place and the content of the record that is being filled, once the records have been read.
    record: Option<(usize, Vec<Move>)>,
}

impl Mover {
    pub fn new(client: Client) -> Self {
        Self { client, spreader: Spreader::default(), record: None }
    }

    /// `None` unless the cluster is known.
    pub async fn plan(&mut self, watches: &Watches, now: i64) -> Result<Option<Plan>> {
        if self.record.is_none() {
            let mut records = Vec::new();
            each_record::<PodMoves>(&self.client, |it| {
                records.push((it.name_any().parse().unwrap_or(0), or_warn(&it, it.spec.moves())))
            })
            .await?;
            records.sort_by_key(|(_, moves)| moves.last().map(|it| it.at));
            let earlier = records.iter().flat_map(|(_, moves)| moves).filter(|it| now - it.at < LATELY);
            earlier.for_each(|it| self.spreader.note(it));
            self.record = Some(records.pop().unwrap_or_default());
        }
        Ok(watches.look(|cluster| self.spreader.plan(cluster, now)))
    }

    pub async fn carry_out(&mut self, moves: Vec<(Move, Movable)>, counter: &Counter) -> Result<()> {
        let (mut made, mut result) = (Vec::new(), Ok(()));
        for (it, pod) in moves {
            match self.delete(&it, &pod).await {
                Ok(true) => {
                    self.spreader.note(&it);
                    counter.inc();
                    tracing::info!(
                        pod = it.pod,
                        node = it.node,
                        wait_seconds = it.wait_seconds,
                        "a queued pod is moved"
                    );
                    result = result.and(self.tell_owner(&it, &pod).await);
                    made.push(it);
                }
                other => result = result.and(other.map(drop)),
            }
        }
        if made.is_empty() {
            return result;
        }
        let (place, record) = self.record.get_or_insert_default();
        if record.len() >= PER_PLACE {
            (*place, *record) = ((*place + 1) % PLACES, Vec::new());
        }
        record.extend(made);
        PodMoves::new(record.clone())?.write(&self.client, &place.to_string(), None).await.and(result)
    }

    /// The result is false if the pod has changed in any way since it was picked. It may have its sandbox by now.
    async fn delete(&self, it: &Move, pod: &Movable) -> Result<bool> {
        let (namespace, name) = it.pod.split_once('/').unwrap_or_default();
        let same = Preconditions { uid: Some(pod.uid.clone()), resource_version: pod.resource_version.clone() };
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        Ok(ask_unless_outrun(pods.delete(name, &DeleteParams::default().preconditions(same))).await?.is_some())
    }

    async fn tell_owner(&self, it: &Move, Movable { owner, .. }: &Movable) -> Result<()> {
        let (namespace, now) = (it.pod.split('/').next().unwrap_or_default(), format!("{:.0}", Timestamp::now()));
        let event = serde_json::from_value(json!({
            "metadata": {"generateName": "cripace-"},
            "involvedObject": {"apiVersion": owner.api_version, "kind": owner.kind, "namespace": namespace, "name": owner.name, "uid": owner.uid},
            "source": {"component": "cripace-controller"},
            "type": "Normal",
            "reason": "QueuedPodMoved",
            "message": it.sentence(),
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        }))?;
        ask(Api::<Event>::namespaced(self.client.clone(), namespace).create(&PostParams::default(), &event))
            .await
            .map(drop)
    }
}
