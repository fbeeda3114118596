//! Keeps the `Cluster` up to date. While a watch is broken nothing is decided, since a stale view could be unsafe.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use cripace_fleet::{
    cluster::{Budget, Cluster, ClusterPod, Node, Objects, Replica, Service, Slice, accepting, key},
    resources::{Kind, PacedNode},
    settings::CONFIG_MAP,
    starts::PodStart,
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt};

use super::{
    Options,
    follower::{Change, Follower, Watched},
};
use crate::weights::{Merger, Readings};

const PODS: &str = "pods";
/// The rollout can do without the agents' records.
const RECORDS: &str = "the agents' records";

#[derive(Clone)]
pub struct Watches {
    state: Arc<Mutex<State>>,
    /// Each pod is read as it arrives. So all have been read before the rollout restarts a kubelet, which spoils that.
    readings: Arc<Mutex<Readings>>,
    /// These are kept up to date only while this controller leads.
    pub weights: Arc<Mutex<Weights>>,
    /// The time between two of the leader's steps.
    period: Duration,
}

#[derive(Default)]
pub struct Weights {
    pub merger: Merger,
    /// It has every node's report, and the pods' readings.
    pub is_complete: bool,
}

#[derive(Default)]
struct State {
    cluster: Cluster,
    /// The kinds whose objects may be out of date.
    stale: BTreeSet<&'static str>,
}

impl Watches {
    pub fn start(client: &Client, options: &Options) -> Self {
        let Options { period, spread, share_weights, .. } = *options;
        let this = Self { state: Arc::default(), readings: Arc::default(), weights: Arc::default(), period };
        let (namespace, keeps_records) = (client.default_namespace().to_owned(), options.retention.is_some());
        let map = Follower::new(Api::<ConfigMap>::default_namespaced(client.clone()), period).named(CONFIG_MAP);
        this.follow("the ConfigMap", map, |it| &mut it.settings, |map| map.data);
        this.follow("nodes", this.all(client), |it| &mut it.nodes, Node::of);
        this.follow("namespaces", this.all(client), |it| &mut it.accepting_namespaces, accepting);
        let readings = this.readings.clone();
        this.follow(
            PODS,
            this.all(client),
            |it| &mut it.pods,
            move |pod| {
                let start = keeps_records.then(|| PodStart::of(&pod)).flatten();
                lock(&readings).add(start.iter().filter(|_| share_weights).flat_map(PodStart::weights));
                let replica = start.and_then(|it| Replica::of(&pod, &it)).map(Box::new);
                Some(ClusterPod { replica, ..ClusterPod::of(pod, &namespace)? })
            },
        );
        this.follow("services", this.all(client), |it| &mut it.services, Service::of);
        this.follow("endpoints", this.all(client), |it| &mut it.slices, Slice::of);
        this.follow("disruption budgets", this.all(client), |it| &mut it.budgets, Budget::of);
        if spread || options.webhook.is_some() {
            let records = Follower::new(PacedNode::api(client), period);
            this.follow(
                RECORDS,
                records,
                |it| &mut it.records,
                |record| Some(PacedNode { queue: String::new(), ..record.spec }),
            );
        }
        this
    }

    fn all<K: Watched<DynamicType = ()>>(&self, client: &Client) -> Follower<K> {
        Follower::new(Api::all(client.clone()), self.period)
    }

    /// `None` unless the whole cluster is known.
    pub fn look<T>(&self, look: impl FnOnce(&Cluster) -> T) -> Option<T> {
        let State { cluster, stale } = &mut *lock(&self.state);
        cluster.lacks_records = stale.contains(RECORDS);
        stale.iter().all(|kind| *kind == RECORDS).then(|| look(cluster))
    }

    /// As `look`, and also `None` until the fleet's weights are known.
    pub fn weigh<T>(&self, look: impl FnOnce(&Cluster, &Merger) -> T) -> Option<T> {
        let weights = lock(&self.weights);
        weights.is_complete.then(|| self.look(|cluster| look(cluster, &weights.merger)))?
    }

    /// What the pods have said since this was last called. It is `None` until every pod has been listed.
    pub fn take_readings(&self) -> Option<Readings> {
        let is_listing = lock(&self.state).stale.contains(PODS);
        (!is_listing).then(|| std::mem::take(&mut *lock(&self.readings)))
    }

    /// Keeps in `place` what `cut` leaves of each object of one `kind`.
    fn follow<K: Watched, T: 'static>(
        &self,
        kind: &'static str,
        mut follower: Follower<K>,
        place: fn(&mut Cluster) -> &mut Objects<T>,
        cut: impl Fn(K) -> Option<T> + Send + 'static,
    ) {
        let this = self.clone();
        lock(&this.state).stale.insert(kind);
        tokio::spawn(async move {
            loop {
                let change = follower.next().await;
                let State { cluster, stale } = &mut *lock(&this.state);
                let (objects, name) = (place(cluster), |it: &K| key(it.meta().namespace.as_deref(), &it.name_any()));
                match change {
                    Change::Broken(error) => {
                        tracing::warn!(%error, "cannot watch {kind}");
                        stale.insert(kind);
                    }
                    Change::Listing => {
                        stale.insert(kind);
                        objects.clear();
                    }
                    Change::Current => drop(stale.remove(kind)),
                    Change::Deleted(object) => drop(objects.remove(&name(&object))),
                    Change::Applied(object) => match (name(&object), cut(object)) {
                        (name, Some(kept)) => drop(objects.insert(name, kept)),
                        (name, None) => drop(objects.remove(&name)),
                    },
                }
            }
        });
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
