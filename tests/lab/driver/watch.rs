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
use cripace_core::storm::{self, Storm};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{self as core, Container, Pod};
use kube::{
    Api, Client, ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{Config, Event, watcher},
    },
};
use tokio::sync::oneshot;

use super::{kills, secs};

/// A pod's status at one moment. Its main container is its first by name.
#[derive(Clone, Debug)]
pub struct State {
    pub at: Instant,
    pub phase: String,
    pub ip: Option<IpAddr>,
    pub ready: bool,
    /// The `restartCount` of all its containers, which lacks a restart that is held or in back-off.
    pub restarts: usize,
    kills: usize,
    /// One of its containers waits with `CreateContainerError`.
    create_error: bool,
    /// The main container's ID, while it runs.
    pub running: Option<String>,
    /// When the runtime says that the main container started, in Unix seconds.
    pub started_at: Option<i64>,
    /// How often the main container has started.
    starts: usize,
}

impl State {
    fn of(pod: Pod, at: Instant) -> Self {
        let kills = kills::in_status(&pod);
        let status = pod.status.unwrap_or_default();
        let containers = || status.container_statuses.iter().flatten();
        let all = || containers().chain(status.init_container_statuses.iter().flatten());
        let mut waits = all().filter_map(|it| it.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
        let main = containers().next().cloned().unwrap_or_default();
        let state = main.state.unwrap_or_default();
        let ended = state.terminated.and_then(|it| it.started_at);
        let started_at = state.running.as_ref().and_then(|it| it.started_at.clone()).or(ended);
        Self {
            at,
            phase: status.phase.clone().unwrap_or_default(),
            ip: status.pod_ip.as_ref().and_then(|ip| ip.parse().ok()),
            ready: status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True"),
            restarts: all().map(|it| it.restart_count as usize).sum(),
            kills,
            create_error: waits.any(|reason| reason == "CreateContainerError"),
            running: state.running.and(main.container_id).map(|id| id.replace("containerd://", "")),
            starts: main.restart_count as usize + usize::from(started_at.is_some() || main.restart_count > 0),
            started_at: started_at.map(|time| time.0.as_second()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct History {
    pub name: String,
    /// Its `restartPolicy` is Never or OnFailure.
    pub runs_to_completion: bool,
    /// It has a liveness or startup probe.
    pub killable: bool,
    /// Never empty.
    pub states: Vec<State>,
    /// When its main container was seen to have started. Each after the first is a restart.
    pub starts: Vec<Instant>,
    pub gone: Option<Instant>,
    /// The kills that each of its events stands for, by the event's name.
    reported_kills: HashMap<String, usize>,
}

impl History {
    fn new(pod: &Pod) -> Self {
        let spec = pod.spec.clone().unwrap_or_default();
        let probed = |it: &Container| it.liveness_probe.is_some() || it.startup_probe.is_some();
        Self {
            name: pod.name_any(),
            runs_to_completion: spec.restart_policy.is_some_and(|policy| policy != "Always"),
            killable: spec.containers.iter().chain(spec.init_containers.iter().flatten()).any(probed),
            states: Vec::new(),
            starts: Vec::new(),
            gone: None,
            reported_kills: HashMap::new(),
        }
    }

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

    /// When it was Ready or, if it runs to completion, had succeeded.
    pub fn up(&self) -> Option<Instant> {
        if self.runs_to_completion {
            self.states.iter().find(|state| state.phase == "Succeeded").map(|state| state.at)
        } else {
            self.ready()
        }
    }

    /// Whether it is up, or never will be.
    pub fn is_settled(&self) -> bool {
        self.up().is_some() || self.gone.is_some() || self.now().phase == "Failed"
    }

    /// How often one of its containers was killed or crashed, whether or not it has restarted since.
    pub fn kills(&self) -> usize {
        self.states.iter().map(|state| state.kills).fold(self.reported_kills.values().sum(), usize::max)
    }

    pub fn showed_create_error(&self) -> bool {
        self.states.iter().any(|state| state.create_error)
    }
}

/// The storm of `pods`, from the first one's arrival until now.
pub fn storm_of(title: &str, pods: &[History]) -> Storm {
    let began = pods.iter().map(History::arrived).min().unwrap_or_else(Instant::now);
    storm_since(began, title, pods)
}

/// What happened to `pods` before `began` is put at zero.
pub fn storm_since(began: Instant, title: &str, pods: &[History]) -> Storm {
    let since = |at: Instant| at.saturating_duration_since(began);
    let pod = |pod: &History| {
        let starts: Vec<_> = pod.starts.iter().copied().map(since).collect();
        storm::PodTrack::of(&pod.name, since(pod.arrived()), &starts, pod.up().map(since))
    };
    Storm::of(title, began.elapsed(), pods.iter().map(pod).collect())
}

/// By UID.
#[derive(Clone, Default)]
struct Histories(Arc<Mutex<HashMap<String, History>>>);

impl Histories {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, History>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record(&self, pod: Pod, gone: bool) {
        let at = Instant::now();
        let mut all = self.lock();
        let history = all.entry(pod.uid().unwrap_or_default()).or_insert_with(|| History::new(&pod));
        let state = State::of(pod, at);
        history.starts.resize(state.starts.max(history.starts.len()), at);
        history.states.push(state);
        history.gone = gone.then_some(at);
    }

    async fn follow_kills(&self) -> Result<()> {
        let events = Api::<core::Event>::default_namespaced(Client::try_default().await?);
        let config = Config::default().fields(kills::EVENTS);
        let mut events = pin!(watcher(events, config).default_backoff().applied_objects());
        while let Some(event) = events.next().await {
            // After an error, the watcher catches up by itself.
            let Ok(event) = event else { continue };
            if let Some(pod) = self.lock().get_mut(event.involved_object.uid.as_deref().unwrap_or_default()) {
                pod.reported_kills.insert(event.name_any(), kills::in_event(&event));
            }
        }
        Ok(())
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
                    Err(error) = histories.follow_kills() => eprintln!("cannot watch events: {error:#}"),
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
