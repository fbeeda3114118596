//! One storm, as the daemon, the simulator, the demo and the benchmarks all record it. Times are in seconds from its
//! beginning. Fields are stored: add them with defaults, and never rename or remove one.

mod drain;
mod felt;
mod forecast;
mod incident;
mod overview;
mod retention;
mod summary;
mod workload;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

pub use self::{
    drain::{HeldDrain, HeldPod},
    felt::{Felt, Outage, OutageLog, Seconds},
    forecast::{Comparison, Figures, Forecast},
    incident::{Incident, Move, NodeStorm, Totals, WorkloadTotals},
    overview::{MAX_FIGURE, MAX_WORD, Overview},
    retention::{KEPT, keep, least_worth_keeping},
    summary::Summary,
    workload::{Advice, Workload},
};

/// With these limits, a storm takes about 1 MiB at most.
pub const MAX_PODS: usize = 500;
const MAX_CHANGES: usize = 32;
const MAX_POINTS: usize = 400;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Storm {
    /// How the storm was run, for one that is shown beside others.
    #[serde(skip)]
    pub title: String,
    pub node: String,
    /// `enforce`, `observe` or `paused`, when it began.
    pub mode: String,
    /// It had another mode for some of the time, as after a pause.
    #[serde(default)]
    pub mode_changed: bool,
    /// In seconds since 1970.
    pub began: i64,
    pub seconds: f32,
    /// It was not over when this was written.
    pub ongoing: bool,
    /// The pod watch was down for some of it, so there may have been kills that were not counted.
    #[serde(default)]
    pub unwatched: bool,
    /// The CPUs that pods may use.
    pub cores: f32,
    /// In order of arrival.
    pub pods: Vec<PodTrack>,
    /// Pods that came after the first `MAX_PODS`.
    pub omitted_pods: usize,
    pub series: Vec<Point>,
    /// The few pods or services that used the most CPU beside the starts, with their peak cores, the most first.
    pub other_work: Vec<(String, f32)>,
    /// Those of which a container came up or was killed.
    #[serde(default)]
    pub workloads: Vec<Workload>,
    /// The configuration when it began, as TOML.
    #[serde(default)]
    pub settings: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodTrack {
    pub namespace: String,
    pub name: String,
    /// `namespace/name` of its owner.
    pub workload: String,
    pub exempt: bool,
    /// The first is its arrival. Each lasts until the next.
    pub changes: Vec<Change>,
    /// When a container of it was started again. Only the first `MAX_CHANGES` are kept.
    pub restarts: Vec<f32>,
    pub restart_count: usize,
    /// Containers that a probe killed before they were up.
    pub probe_kills: usize,
    /// Calls handed back to the kubelet.
    pub refusals: usize,
    /// In observe mode, the limit that would have held it.
    pub would_hold: Option<String>,
    /// The most cores that one of its containers had on top of its limit, and for how long its loans lasted in all.
    pub lent_cores: f32,
    pub lent_seconds: f32,
    /// A sentence for the reader, such as why pacing cannot help it.
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub at: f32,
    pub phase: Phase,
    /// What it waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Phase {
    /// A call of it is held, or was refused and has not come back.
    Waiting,
    /// Sandbox, network and pull.
    Preparing,
    Starting,
    /// The API server says so.
    Ready,
    /// Up, to judge by its CPU use.
    Quiet,
    /// Its slot expired before it was up.
    Expired,
    /// Its containers ended or could not start.
    Ended,
    Deleted,
}

/// The node since the previous point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Point {
    pub at: f32,
    /// Busy cores, and those of them that did anything but start pods.
    pub busy: f32,
    pub other: f32,
    /// The seconds for which serving pods waited for a CPU in each second, together. Older records lack it.
    pub serving_wait: Option<f32>,
    /// CPU, disk, memory and runtime, where 1 is the threshold.
    pub pressure: [f32; 4],
    /// What the slots allow and what is in them: cores under `"auto"`, and pods if `strict`.
    pub allowed: f32,
    pub admitted: f32,
    pub strict: bool,
    /// Starts a second, as pressure allows.
    pub rate: f32,
}

/// Digits beyond these would only make a record larger.
pub fn short(value: f64) -> f32 {
    ((value * 100.0).round() / 100.0) as f32
}

impl Storm {
    /// A storm that was watched for `length` without a daemon, as the simulator and the benchmarks do.
    pub fn of(title: &str, length: Duration, pods: Vec<PodTrack>) -> Self {
        Self { title: title.to_owned(), seconds: length.as_secs_f32(), pods, ..Self::default() }
    }

    pub fn sample(&mut self, point: Point) {
        self.series.push(point);
        self.thin_to(MAX_POINTS);
    }

    /// Cuts the series down to so many `points`. The two neighbours that cover the least time are merged again and
    /// again, so the whole storm stays in view.
    pub fn thin_to(&mut self, points: usize) {
        while self.series.len() > points.max(1) {
            let from = |index: usize| index.checked_sub(1).map_or(0.0, |before| self.series[before].at);
            let span = |index: &usize| self.series[index + 1].at - from(*index);
            let index = (0..self.series.len() - 1).min_by(|a, b| span(a).total_cmp(&span(b))).unwrap_or(0);
            let share = (self.series[index].at - from(index)) / span(&index).max(f32::EPSILON);
            let earlier = self.series.remove(index);
            self.series[index].absorb(&earlier, share);
        }
    }
}

impl Point {
    fn absorb(&mut self, other: &Self, share: f32) {
        let mix = |own: &mut f32, other: f32| *own += (other - *own) * share;
        mix(&mut self.busy, other.busy);
        mix(&mut self.other, other.other);
        mix(&mut self.rate, other.rate);
        self.serving_wait.iter_mut().zip(other.serving_wait).for_each(|(own, other)| mix(own, other));
        if self.strict == other.strict {
            mix(&mut self.allowed, other.allowed);
            mix(&mut self.admitted, other.admitted);
        }
        // A mean would hide the peak that brought the rate down.
        self.pressure.iter_mut().zip(other.pressure).for_each(|(own, other)| *own = own.max(other));
    }
}

impl PodTrack {
    /// A pod that was watched without a daemon. `starts` are those of its main container, so each after the first is a
    /// restart.
    pub fn of(name: &str, arrived: Duration, starts: &[Duration], ready: Option<Duration>) -> Self {
        let mut pod = Self { name: name.to_owned(), ..Self::default() };
        pod.enter(arrived.as_secs_f32(), Phase::Waiting, None);
        starts.iter().for_each(|at| pod.started(at.as_secs_f32()));
        ready.into_iter().for_each(|at| pod.enter(at.as_secs_f32(), Phase::Ready, None));
        pod
    }

    /// Notes a start of a pod that is watched without a daemon.
    pub fn started(&mut self, at: f32) {
        if self.started_at().is_some() { self.restarted(at) } else { self.enter(at, Phase::Starting, None) }
    }

    /// Does nothing if nothing has changed. Past `MAX_CHANGES` the shortest phase is dropped.
    pub fn enter(&mut self, at: f32, phase: Phase, limit: Option<&str>) {
        if self.changes.last().is_some_and(|last| last.phase == phase && last.limit.as_deref() == limit) {
            return;
        }
        self.changes.push(Change { at, phase, limit: limit.map(str::to_owned) });
        if self.changes.len() > MAX_CHANGES {
            let span = |index: &usize| self.changes[index + 1].at - self.changes[*index].at;
            let shortest = (1..MAX_CHANGES).min_by(|a, b| span(a).total_cmp(&span(b))).unwrap_or(1);
            self.changes.remove(shortest);
        }
    }

    pub fn lent(&mut self, cores: f32, seconds: f32) {
        (self.lent_cores, self.lent_seconds) = (self.lent_cores.max(cores), self.lent_seconds + seconds);
    }

    pub fn restarted(&mut self, at: f32) {
        self.restart_count += 1;
        if self.restarts.len() < MAX_CHANGES {
            self.restarts.push(at);
        }
    }
}
