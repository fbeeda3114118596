//! What the leader does so that evictions can be held: it stores each drain's clock, has the API server trust and find
//! it, and hands over when its own node is drained.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use cripace_core::storm::HeldDrain;
use cripace_fleet::{
    ask_unless_outrun,
    cluster::{Cluster, ClusterPod},
    drains,
    nodes::{CONTROLLER, LEADER},
    resources::{DrainRecord, Kind},
};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    Options, Webhook,
    certificate::Certificate,
    metrics::Metrics,
    now,
    watches::{Watches, lock},
};
use crate::{
    drain::{Drains, Eviction, Verdict},
    switches::unpaused,
};

/// For this many periods after a step that has worked, evictions may be held. That outlasts a handover.
const TRUSTED: u32 = 8;
/// How many records one step writes at most.
const MAX_WRITES: usize = 20;

/// Shared by the leader's steps and the webhook's requests.
pub struct Evictions {
    pub certificate: Certificate,
    client: Client,
    watches: Watches,
    metrics: Metrics,
    /// This controller's pod, as `namespace/name`.
    own: String,
    period: Duration,
    drains: Mutex<Drains>,
    /// A clock that is not being stored would be reset by a restart, so nothing is held after this.
    holds_until: Mutex<Instant>,
    /// No request is kept open any more.
    pub is_stopping: AtomicBool,
}

/// One term of a leader.
pub struct Keeper {
    evictions: Arc<Evictions>,
    /// By node, what the cluster has. It is `None` until the records have been read.
    stored: Option<BTreeMap<String, HeldDrain>>,
}

fn is_labelled(pod: &ClusterPod) -> bool {
    pod.has_labels(&format!("{LEADER}=true"))
}

impl Evictions {
    pub fn new(client: &Client, watches: &Watches, metrics: &Metrics, options: &Options, it: &Webhook) -> Result<Self> {
        Ok(Self {
            certificate: Certificate::new(client.default_namespace())?,
            client: client.clone(),
            watches: watches.clone(),
            metrics: metrics.clone(),
            own: format!("{}/{}", client.default_namespace(), options.pod_name),
            period: options.period,
            drains: Mutex::new(Drains::new(it.marks.clone(), it.max_hold)),
            holds_until: Mutex::new(Instant::now()),
            is_stopping: AtomicBool::new(false),
        })
    }

    pub fn ask(&self, pod: &str, user: &str) -> Verdict {
        if Instant::now() >= *lock(&self.holds_until) {
            return Verdict::Go;
        }
        let verdict = self.watches.weigh(|cluster, weights| {
            let is_leader = pod == self.own && cluster.pods.get(pod).is_some_and(is_labelled);
            lock(&self.drains).ask(cluster, weights, &Eviction { pod, user, is_leader }, now())
        });
        verdict.unwrap_or(Verdict::Go)
    }

    /// A request that is cut off lets its eviction through. So this answers those that are open, and those that arrive
    /// before the Service has caught up.
    pub async fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        sleep(self.period).await;
    }

    pub fn count(&self, verdict: &Verdict) {
        let answer = match verdict {
            Verdict::Go | Verdict::NoDrain => "allowed",
            Verdict::Forced => "forced",
            Verdict::Hold(_) => "held",
        };
        self.metrics.evictions.get_or_create(&[("answer", answer)]).inc();
    }

    fn controllers<'a>(&self, cluster: &'a Cluster) -> impl Iterator<Item = (&'a str, &'a ClusterPod)> + use<'a> {
        let pods = cluster.pods_in(format!("{}/", self.client.default_namespace()));
        pods.filter(|(_, pod)| pod.has_labels(CONTROLLER))
    }
}

impl Keeper {
    pub fn new(evictions: Arc<Evictions>) -> Self {
        Self { evictions, stored: None }
    }

    /// The pod that should lead in place of this one, because this one's node is being drained.
    pub fn successor(&self) -> Option<String> {
        let it = &self.evictions;
        let find = |cluster: &Cluster| {
            let is_drained =
                |pod: &ClusterPod| Some(lock(&it.drains).marks().is_draining(cluster.nodes.get(&pod.node)?));
            let is_fit = |pod: &ClusterPod| pod.is_ready && !pod.is_deleted && is_drained(pod) == Some(false);
            is_drained(cluster.pods.get(&*it.own)?)?.then_some(())?;
            let (name, _) = it.controllers(cluster).find(|(_, pod)| is_fit(pod))?;
            Some(name.split_once('/')?.1.to_owned())
        };
        it.watches.look(find).flatten()
    }

    /// The nodes that the scheduler should be kept away from, so that the drains can go on.
    pub fn bottlenecks(&self) -> Vec<String> {
        let all = lock(&self.evictions.drains).bottlenecks().clone();
        let find = |cluster: &Cluster| Vec::from_iter(unpaused(cluster).filter_map(|(name, _)| all.get(name).cloned()));
        self.evictions.watches.look(find).unwrap_or_default()
    }

    /// Requests come to this controller only once it knows the clocks and the weights, and has a trusted certificate.
    pub async fn step(&mut self) -> Result<()> {
        let it = self.evictions.clone();
        if self.stored.is_none() {
            let (records, damaged) = drains::read(&it.client).await?;
            damaged.iter().for_each(|sentence| tracing::warn!("{sentence}"));
            lock(&it.drains).restore(records, now());
            self.stored = Some(BTreeMap::new());
        }
        it.certificate.publish(&it.client).await?;
        if it.watches.weigh(|cluster, weights| lock(&it.drains).review(cluster, weights, now())).is_none() {
            return Ok(());
        }
        self.store().await?;
        *lock(&it.holds_until) = Instant::now() + it.period * TRUSTED;
        self.label().await
    }

    pub async fn store(&mut self) -> Result<()> {
        let (it, Some(stored)) = (&self.evictions, &mut self.stored) else { return Ok(()) };
        let mut records = Vec::from_iter(lock(&it.drains).records().cloned());
        it.metrics.held.set(records.iter().map(HeldDrain::waiting).sum::<usize>() as i64);
        stored.retain(|node, _| records.iter().any(|it| it.node == *node));
        records.retain(|it| stored.get(&it.node) != Some(it));
        records.sort_by_key(|it| stored.get(&it.node).map(|it| it.updated));
        for record in records.into_iter().take(MAX_WRITES) {
            DrainRecord::new(record.clone())?.write(&it.client, &DrainRecord::name(&record), None).await?;
            if stored.get(&record.node).is_none_or(|old| old.began != record.began) && !record.over {
                tracing::info!(node = record.node, reason = record.reason, "a drain is being held");
            }
            stored.insert(record.node.clone(), record);
        }
        lock(&it.drains).forget(|record| stored.get(&record.node) == Some(record), now());
        Ok(())
    }

    /// This pod gets the label before any other loses it, so that the Service always has an endpoint.
    async fn label(&self) -> Result<()> {
        let it = &self.evictions;
        let wrong = |cluster: &Cluster| {
            let pods = it.controllers(cluster).filter(|(name, pod)| is_labelled(pod) != (*name == it.own));
            Vec::from_iter(pods.map(|(name, _)| (name != it.own, name.to_owned())))
        };
        let mut wrong = it.watches.look(wrong).unwrap_or_default();
        wrong.sort();
        let (pods, params) = (Api::<Pod>::default_namespaced(it.client.clone()), PatchParams::default());
        for (is_other, name) in wrong {
            let patch = json!({"metadata": {"labels": {LEADER: (!is_other).then_some("true")}}});
            ask_unless_outrun(pods.patch(name.rsplit('/').next().unwrap_or_default(), &params, &Patch::Merge(patch)))
                .await?;
        }
        Ok(())
    }
}
