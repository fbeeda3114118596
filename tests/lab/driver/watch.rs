//! What the API server showed of each pod, and when. Pod status counts whole seconds, so events are timed on arrival.

use std::{
    collections::HashMap,
    net::IpAddr,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Instant,
};

use anyhow::{Context, Result};
use cripace::unstable::timeline::{Timeline, Track};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{Config, Event, watcher},
    },
};
use tokio::sync::oneshot;

use super::secs;

/// A pod's status at one moment. Its main container is its first by name.
#[derive(Clone, Debug)]
pub struct State {
    pub at: Instant,
    pub phase: String,
    pub ip: Option<IpAddr>,
    pub ready: bool,
    /// Of all its containers.
    pub restarts: usize,
    /// The main container's ID, while it runs.
    pub running: Option<String>,
    /// When the runtime says that the main container started, in Unix seconds.
    pub started_at: Option<i64>,
    /// How often the main container has started.
    starts: usize,
}

impl State {
    fn of(pod: Pod, at: Instant) -> Self {
        let status = pod.status.unwrap_or_default();
        let containers = || status.container_statuses.iter().flatten();
        let all = containers().chain(status.init_container_statuses.iter().flatten());
        let main = containers().next().cloned().unwrap_or_default();
        let state = main.state.unwrap_or_default();
        let ended = state.terminated.and_then(|it| it.started_at);
        let started_at = state.running.as_ref().and_then(|it| it.started_at.clone()).or(ended);
        Self {
            at,
            phase: status.phase.clone().unwrap_or_default(),
            ip: status.pod_ip.as_ref().and_then(|ip| ip.parse().ok()),
            ready: status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True"),
            restarts: all.map(|it| it.restart_count as usize).sum(),
            running: state.running.and(main.container_id).map(|id| id.replace("containerd://", "")),
            starts: main.restart_count as usize + usize::from(started_at.is_some() || main.restart_count > 0),
            started_at: started_at.map(|time| time.0.as_second()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct History {
    pub name: String,
    /// Never empty.
    pub states: Vec<State>,
    /// When its main container was seen to have started. Each after the first is a restart.
    pub starts: Vec<Instant>,
    pub gone: Option<Instant>,
}

impl History {
    pub fn arrived(&self) -> Instant {
        self.states[0].at
    }

    pub fn now(&self) -> &State {
        &self.states[self.states.len() - 1]
    }

    /// When it first was Ready after its latest start.
    pub fn ready(&self) -> Option<Instant> {
        let started = *self.starts.last()?;
        self.states.iter().find(|state| state.ready && state.at >= started).map(|state| state.at)
    }
}

/// The storm of `pods`, from the first one's arrival until now.
pub fn timeline(title: &str, pods: &[History]) -> Timeline {
    let began = pods.iter().map(History::arrived).min().unwrap_or_else(Instant::now);
    let track = |pod: &History| Track {
        name: pod.name.clone(),
        arrived: pod.arrived() - began,
        starts: pod.starts.iter().map(|start| *start - began).collect(),
        ready: pod.ready().map(|ready| ready - began),
    };
    Timeline { title: title.to_owned(), end: began.elapsed(), pods: pods.iter().map(track).collect() }
}

/// By UID.
#[derive(Clone, Default)]
struct Histories(Arc<Mutex<HashMap<String, History>>>);

impl Histories {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, History>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record(&self, pod: Pod, gone: bool) {
        let (at, name, uid) = (Instant::now(), pod.name_any(), pod.uid().unwrap_or_default());
        let state = State::of(pod, at);
        let mut all = self.lock();
        let history = all.entry(uid).or_insert(History { name, states: Vec::new(), starts: Vec::new(), gone: None });
        history.starts.resize(state.starts.max(history.starts.len()), at);
        history.states.push(state);
        history.gone = gone.then_some(at);
    }

    async fn follow(&self, listed: std::sync::mpsc::Sender<()>) -> Result<()> {
        let pods = Api::<Pod>::default_namespaced(Client::try_default().await?);
        let mut events = pin!(watcher(pods, Config::default()).default_backoff());
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Apply(pod) | Event::InitApply(pod)) => self.record(pod, false),
                Ok(Event::Delete(pod)) => self.record(pod, true),
                Ok(Event::InitDone) => drop(listed.send(())),
                Ok(Event::Init) => {}
                Err(error) => eprintln!("warning: the pod watch broke, so some times are late: {error}"),
            }
        }
        Ok(())
    }
}

/// Has a thread to itself, so that nothing the driver does delays an event. The thread ends when this is dropped.
pub struct Watch {
    histories: Histories,
    _stop: oneshot::Sender<()>,
}

impl Watch {
    pub fn start() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ((stop, stopped), (listed, has_listed)) = (oneshot::channel(), std::sync::mpsc::channel());
        let watch = Self { histories: Histories::default(), _stop: stop };
        let histories = watch.histories.clone();
        thread::spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    Err(error) = histories.follow(listed) => eprintln!("cannot watch pods: {error:#}"),
                    _ = stopped => {}
                }
            });
        });
        has_listed.recv_timeout(secs(30)).context("the API server did not list its pods")?;
        Ok(watch)
    }

    pub fn pods(&self, prefix: &str) -> Vec<History> {
        let mut pods: Vec<_> =
            self.histories.lock().values().filter(|it| it.name.starts_with(prefix)).cloned().collect();
        pods.sort_by_key(History::arrived);
        pods
    }

    pub fn forget(&self) {
        self.histories.lock().clear();
    }
}
