//! The watches on this node's pods and on its Node. Pacing goes on without them, so they only ever retry.

mod connection;
mod events;
mod eviction;
mod follower;
mod memory;
mod node;
mod node_name;
mod pause;
mod pod;
mod release;
mod retry;
mod transport;

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use cripace_core::pacer::{Event, Name, PodFacts, PodSpec};
use cripace_fleet::api_error::describe;
use kube::runtime::watcher;
use tokio::{
    sync::{mpsc::UnboundedSender, watch},
    time::{Instant, sleep, sleep_until},
};

pub use self::{connection::Connection, pause::NodePause};
use self::{
    connection::api_status,
    eviction::Eviction,
    follower::{Change, Follower},
    node::Node,
    pod::WatchedPod,
    release::Releases,
    retry::Retry,
};
use crate::shared_record::SharedRecord;
use crate::{driver::Handle, metrics::Metrics};

/// Watches break now and then in a healthy cluster: a server restarts, or a quiet node's version expires. A watch that
/// is back within this time has not been away. Otherwise each break would free the slots of pods that are not Ready.
const BREAK: Duration = Duration::from_secs(3);

/// What the pod watch has for the pacer, when it goes through the observer.
pub enum News {
    Pod(Arc<PodSpec>, Arc<PodFacts>),
    Other(Box<Event>),
}

pub struct Watch {
    kubeconfig: Option<PathBuf>,
    /// The node's name, if it was given.
    node: Option<String>,
    pacer: Handle,
    /// Where the news of pods goes, if not straight to the pacer.
    relay: Option<UnboundedSender<News>>,
    record: SharedRecord,
    metrics: Metrics,
    eviction: Eviction,
    pause: NodePause,
    releases: Releases,
    known: HashMap<Name, Arc<PodFacts>>,
    /// The pods of the list that is arriving.
    listed: HashSet<Name>,
    up: watch::Sender<bool>,
    /// While a watch that was up is broken: when it will count as away, and what broke it.
    broken: Option<(Instant, String)>,
    /// The log has told of the present outage.
    logged: bool,
}

impl Watch {
    pub fn new(
        kubeconfig: Option<PathBuf>,
        node: Option<String>,
        cgroups: PathBuf,
        pacer: Handle,
        record: SharedRecord,
        metrics: Metrics,
        pause: NodePause,
    ) -> Self {
        let (relay, releases, known, listed, up, broken) = Default::default();
        let eviction = Eviction::new(pacer.clone(), cgroups);
        Self {
            kubeconfig,
            node,
            pacer,
            relay,
            record,
            metrics,
            eviction,
            pause,
            releases,
            known,
            listed,
            up,
            broken,
            logged: false,
        }
    }

    pub fn relayed(self, relay: UnboundedSender<News>) -> Self {
        Self { relay: Some(relay), ..self }
    }

    pub async fn run(mut self) {
        let connection = Connection::new(self.kubeconfig.clone());
        let mut node = self.find_node(&connection).await;
        loop {
            self.record.read(|record, _| record.node.clone_from(&node));
            let events =
                events::Writer::new(connection.clone(), node.clone(), self.record.clone(), self.metrics.clone());
            let confirming = self.pause.clone().record(Connection::new(self.kubeconfig.clone()), node.clone());
            node = tokio::select! {
                never = confirming => match never {},
                never = events.run(self.up.subscribe()) => match never {},
                other = self.follow(&connection, &node) => other,
            };
        }
    }

    async fn find_node(&mut self, connection: &Connection) -> String {
        if let Some(node) = &self.node {
            return node.clone();
        }
        let mut retry = Retry::new();
        loop {
            let error = match node_name::ask(connection).await {
                Ok(node) => return node,
                Err(error) => error,
            };
            self.failed(&error);
            sleep(retry.after_failure(connection, &error)).await;
        }
    }

    /// Returns only if the credentials turn out to name another node, with that name.
    async fn follow(&mut self, connection: &Connection, node: &str) -> String {
        let mut pods = Follower::<WatchedPod>::new(connection.clone(), format!("spec.nodeName={node}"));
        // With a connection of its own, a Node watch that keeps failing never resets the pod watch's credentials.
        let mut nodes =
            Follower::<Node>::new(Connection::new(self.kubeconfig.clone()), format!("metadata.name={node}"));
        loop {
            self.eviction.review(self.is_up() && self.broken.is_none());
            let away_at = self.broken.as_ref().map(|(at, _)| *at);
            let change = tokio::select! {
                change = pods.next() => change,
                change = nodes.next() => {
                    if let Change::Event(watcher::Event::Apply(object) | watcher::Event::InitApply(object)) = &change {
                        self.pause.note(object);
                        self.obey_releases(object, node);
                    }
                    self.eviction.note_node(change, self.is_up() && self.broken.is_none());
                    continue;
                }
                () = self.eviction.due() => continue,
                () = sleep_until(away_at.unwrap_or_else(Instant::now)), if away_at.is_some() => {
                    self.broken.take().into_iter().for_each(|(_, problem)| self.went_down(&problem));
                    continue;
                }
            };
            match change {
                Change::Event(event) => self.apply(event),
                Change::Up => self.came_up(node),
                Change::Failed(error) => {
                    self.failed(&error);
                    // A node may watch only its own pods, so being forbidden can mean that the name is wrong.
                    if self.node.is_none()
                        && api_status(&error).is_some_and(|status| status.is_forbidden())
                        && let Ok(other) = node_name::ask(connection).await
                        && other != node
                    {
                        return other;
                    }
                }
            }
        }
    }

    fn tell(&self, event: Event) {
        match &self.relay {
            Some(relay) => drop(relay.send(News::Other(event.into()))),
            None => self.pacer.send(event),
        }
    }

    fn is_up(&self) -> bool {
        *self.up.borrow()
    }

    fn came_up(&mut self, node: &str) {
        (self.broken, self.logged) = (None, false);
        if self.up.send_replace(true) {
            return;
        }
        self.tell(Event::WatchUp(true));
        tracing::info!(node, pods = self.known.len(), "the pod watch is up");
    }

    fn failed(&mut self, error: &anyhow::Error) {
        self.metrics.watch_failed();
        if self.is_up() {
            self.broken.get_or_insert((Instant::now() + BREAK, describe(error)));
        } else {
            self.went_down(&describe(error));
        }
    }

    fn went_down(&mut self, problem: &str) {
        if self.up.send_replace(false) {
            self.tell(Event::WatchUp(false));
        }
        if !std::mem::replace(&mut self.logged, true) {
            tracing::warn!(problem, "the pod watch is away; pods are judged by their CPU use until it is back");
        }
    }

    fn apply(&mut self, event: watcher::Event<WatchedPod>) {
        match event {
            watcher::Event::Init => self.listed.clear(),
            watcher::Event::InitApply(pod) => {
                let uid = self.update(&pod);
                self.listed.insert(uid);
            }
            watcher::Event::InitDone => {
                let listed = std::mem::take(&mut self.listed);
                let gone: Vec<Name> = self.known.keys().filter(|uid| !listed.contains(*uid)).cloned().collect();
                gone.into_iter().for_each(|uid| self.remove(uid));
            }
            watcher::Event::Apply(pod) => drop(self.update(&pod)),
            watcher::Event::Delete(pod) => self.remove(pod.facts().uid),
        }
    }

    fn update(&mut self, pod: &WatchedPod) -> Name {
        let mut facts = pod.facts();
        facts.annotations.released = release::still_released(self.known.get(&facts.uid), &facts);
        let facts = Arc::new(facts);
        let uid = facts.uid.clone();
        self.eviction.note_pod(&uid, pod.may_preempt());
        if self.known.get(&uid) != Some(&facts) {
            self.known.insert(uid.clone(), facts.clone());
            match &self.relay {
                Some(relay) => {
                    pod.spec().into_iter().for_each(|it| drop(relay.send(News::Pod(it.into(), facts.clone()))))
                }
                None => self.pacer.send(Event::Watched(facts)),
            }
        }
        uid
    }

    fn remove(&mut self, uid: Name) {
        self.known.remove(&uid);
        self.eviction.note_pod(&uid, false);
        self.tell(Event::Removed { uid });
    }
}
