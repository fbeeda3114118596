//! One recorded storm, as it is stored and drawn. Times are in seconds from its beginning.

use serde::{Deserialize, Serialize};

/// With these a storm takes about 1 MiB at worst.
pub const MAX_PODS: usize = 500;
const MAX_CHANGES: usize = 32;
const MAX_POINTS: usize = 400;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Storm {
    pub node: String,
    /// `enforce`, `observe` or `paused`, when it began.
    pub mode: String,
    /// In seconds since 1970.
    pub began: i64,
    pub seconds: f32,
    /// It was not over when this was written.
    pub ongoing: bool,
    /// The CPUs that pods may use.
    pub cores: f32,
    /// In order of arrival.
    pub pods: Vec<Pod>,
    /// Pods that came after the first `MAX_PODS`.
    pub omitted_pods: usize,
    pub series: Vec<Point>,
    /// The few pods or services that used the most CPU beside the starts, with their peak cores, the most first.
    pub other_work: Vec<(String, f32)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    /// CPU, disk, memory and runtime, where 1 is the threshold.
    pub pressure: [f32; 4],
    /// What the slots allow and what is in them: cores under `"auto"`, and pods if `strict`.
    pub allowed: f32,
    pub admitted: f32,
    pub strict: bool,
    /// Starts a second, as pressure allows.
    pub rate: f32,
}

impl Storm {
    /// Past `MAX_POINTS`, the two neighbours that cover the least time become one, so the whole storm stays in view.
    pub fn sample(&mut self, point: Point) {
        self.series.push(point);
        if self.series.len() <= MAX_POINTS {
            return;
        }
        let from = |index: usize| index.checked_sub(1).map_or(0.0, |before| self.series[before].at);
        let span = |index: &usize| self.series[index + 1].at - from(*index);
        let index = (0..MAX_POINTS).min_by(|a, b| span(a).total_cmp(&span(b))).unwrap_or(0);
        let share = (self.series[index].at - from(index)) / span(&index).max(f32::EPSILON);
        let earlier = self.series.remove(index);
        self.series[index].absorb(&earlier, share);
    }
}

impl Point {
    fn absorb(&mut self, other: &Self, share: f32) {
        let mix = |own: &mut f32, other: f32| *own += (other - *own) * share;
        mix(&mut self.busy, other.busy);
        mix(&mut self.other, other.other);
        mix(&mut self.rate, other.rate);
        if self.strict == other.strict {
            mix(&mut self.allowed, other.allowed);
            mix(&mut self.admitted, other.admitted);
        }
        // A mean would hide the peak that brought the rate down.
        self.pressure.iter_mut().zip(other.pressure).for_each(|(own, other)| *own = own.max(other));
    }
}

impl Pod {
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
