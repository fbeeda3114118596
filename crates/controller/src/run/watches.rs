//! Keeps the `Cluster` up to date. While a watch is broken nothing is decided, since a stale view could be unsafe.

use std::{
    collections::BTreeSet,
    fmt::Debug,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use cripace_fleet::{
    resources::{Kind, PacedNode},
    settings::CONFIG_MAP,
};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, Resource, ResourceExt,
    runtime::watcher::{Config, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use crate::cluster::{Budget, Cluster, ClusterPod, Node, Objects, Slice, key};

/// How many objects one answer has. They are whole until they are cut down, so this bounds the memory that a list takes.
const PAGE: u32 = 250;
/// How long a broken watch waits before it lists again.
const RETRY: Duration = Duration::from_secs(5);
/// The rollout can do without the agents' records. A node that has none is not being paced, as far as spreading knows.
const RECORDS: &str = "the agents' records";

#[derive(Clone, Default)]
pub struct Watches(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    cluster: Cluster,
    /// The kinds that have not been listed since their watches began.
    unlisted: BTreeSet<&'static str>,
}

pub fn paged() -> Config {
    Config::default().page_size(PAGE)
}

impl Watches {
    pub fn start(client: &Client, with_records: bool) -> Self {
        let (this, namespace) = (Self::default(), client.default_namespace().to_owned());
        let (map, by_name) = (
            Api::<ConfigMap>::default_namespaced(client.clone()),
            paged().fields(&format!("metadata.name={CONFIG_MAP}")),
        );
        this.follow("the ConfigMap", map, by_name, |it| &mut it.settings, |map| map.data);
        this.follow("nodes", Api::all(client.clone()), paged(), |it| &mut it.nodes, Node::of);
        this.follow(
            "pods",
            Api::all(client.clone()),
            paged(),
            |it| &mut it.pods,
            move |pod| ClusterPod::of(pod, &namespace),
        );
        this.follow("endpoints", Api::all(client.clone()), paged(), |it| &mut it.slices, Slice::of);
        this.follow("disruption budgets", Api::all(client.clone()), paged(), |it| &mut it.budgets, Budget::of);
        if with_records {
            this.follow(RECORDS, PacedNode::api(client), paged(), |it| &mut it.records, |record| Some(record.spec));
        }
        this
    }

    /// `None` unless the whole cluster is known.
    pub fn look<T>(&self, look: impl FnOnce(&Cluster) -> T) -> Option<T> {
        let state = self.lock();
        state.unlisted.iter().all(|kind| *kind == RECORDS).then(|| look(&state.cluster))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps in `place` what `cut` leaves of each object of one `kind`.
    fn follow<K, T: 'static>(
        &self,
        kind: &'static str,
        api: Api<K>,
        config: Config,
        place: fn(&mut Cluster) -> &mut Objects<T>,
        cut: impl Fn(K) -> Option<T> + Send + 'static,
    ) where
        K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let this = self.clone();
        this.lock().unlisted.insert(kind);
        tokio::spawn(async move {
            loop {
                let mut events = pin!(watcher(api.clone(), config.clone()));
                while let Some(event) = events.next().await {
                    let Ok(event) = event.inspect_err(|error| tracing::warn!(%error, "cannot watch {kind}")) else {
                        break;
                    };
                    let State { cluster, unlisted } = &mut *this.lock();
                    let (objects, name) =
                        (place(cluster), |it: &K| key(it.meta().namespace.as_deref(), &it.name_any()));
                    match event {
                        Event::Init => {
                            unlisted.insert(kind);
                            objects.clear();
                        }
                        Event::InitDone => drop(unlisted.remove(kind)),
                        Event::Delete(object) => drop(objects.remove(&name(&object))),
                        Event::Apply(object) | Event::InitApply(object) => match (name(&object), cut(object)) {
                            (name, Some(kept)) => drop(objects.insert(name, kept)),
                            (name, None) => drop(objects.remove(&name)),
                        },
                    }
                }
                this.lock().unlisted.insert(kind);
                sleep(RETRY).await;
            }
        });
    }
}
