//! The kubelet's worker for one pod, and the runtime's work on its calls.

use std::{
    collections::{HashSet, VecDeque},
    time::Duration,
};

use super::{
    machine::{Shares, Want},
    pod::{SimulatedPod, Unit},
};
use crate::pacer::{Call, CallId, Event, Kind, Name, Step, Time};

/// The kubelet tries a failed sync again after this long, and up to half as long again.
const RETRY: Duration = Duration::from_secs(10);
/// From a pod's arrival to its first call: admission and volume mounts.
const SET_UP: Duration = Duration::from_millis(400);

/// What a call costs the runtime and the kubelet, in core-seconds and megabytes.
pub(super) fn call_cost(kind: Kind) -> (f64, f64) {
    match kind {
        Kind::Sandbox => (0.22, 0.25),
        Kind::Create => (0.04, 0.25),
        Kind::Start => (0.11, 0.5),
    }
}

/// The node's images. The kubelet pulls one at a time.
#[derive(Debug)]
pub(super) struct Images {
    present: HashSet<Name>,
    /// When the pull under way ends.
    busy_until: Time,
}

impl Images {
    /// At first the node has every image that takes no time to pull.
    pub fn new(pods: &[SimulatedPod<'_>]) -> Self {
        let present = pods.iter().flat_map(|pod| &pod.units).filter(|unit| unit.model.pull.is_zero());
        Self { present: present.map(|unit| unit.spec.image.clone()).collect(), busy_until: Time::ZERO }
    }

    pub fn has(&self, image: &Name) -> bool {
        self.present.contains(image)
    }
}

#[derive(Debug)]
enum Phase {
    /// Between syncs.
    Resting {
        until: Time,
    },
    Next,
    Pulling {
        until: Time,
    },
    Held {
        call: CallId,
        kind: Kind,
    },
    Forwarded {
        call: CallId,
        kind: Kind,
        work: f64,
        write_mb: f64,
    },
}

#[derive(Debug)]
pub(super) struct Worker {
    phase: Phase,
    has_sandbox: bool,
    /// The containers that this sync has yet to start, and whether it has failed.
    todo: VecDeque<usize>,
    failed: bool,
}

/// What a worker needs of the rest of the node.
pub(super) struct Surroundings<'a> {
    pub now: Time,
    pub timeout: Duration,
    pub images: &'a mut Images,
    pub calls: &'a mut CallId,
    pub events: &'a mut Vec<Event>,
}

impl Worker {
    pub fn new(pod: &SimulatedPod<'_>) -> Self {
        let phase = Phase::Resting { until: pod.result.arrived + SET_UP };
        Self { phase, has_sandbox: pod.model.restarting, todo: VecDeque::new(), failed: false }
    }

    pub fn is_held(&self) -> bool {
        matches!(self.phase, Phase::Held { .. })
    }

    pub fn is_in_runtime(&self) -> bool {
        matches!(self.phase, Phase::Forwarded { .. })
    }

    pub fn want(&self, seconds: f64) -> Option<Want> {
        let Phase::Forwarded { work, write_mb, .. } = self.phase else { return None };
        // A write that is over within a step is not seen as a stall.
        Some(Want { cores: (work / seconds).min(1.0), disk: work <= 0.0 && write_mb > 0.0, ..Want::default() })
    }

    pub fn release(&mut self) {
        if let Phase::Held { call, kind } = self.phase {
            let (work, write_mb) = call_cost(kind);
            self.phase = Phase::Forwarded { call, kind, work, write_mb };
        }
    }

    /// After a refused create the kubelet goes on to the next container.
    pub fn refuse(&mut self, pod: &mut SimulatedPod<'_>, now: Time) {
        let unit = self.todo.pop_front().and_then(|index| pod.units.get_mut(index));
        pod.result.failed |= pod.model.task && unit.is_some();
        pod.result.refused_creates += usize::from(unit.is_some());
        if let Some(unit) = unit.filter(|unit| unit.has_crashed()) {
            unit.back_off(now);
        }
        (self.phase, self.failed) = (Phase::Next, true);
    }

    pub fn run(&mut self, pod: &mut SimulatedPod<'_>, shares: &mut Shares, node: &mut Surroundings<'_>) {
        match &mut self.phase {
            Phase::Resting { until } if node.now >= *until => self.begin_sync(pod, node),
            Phase::Pulling { until } if node.now >= *until => {
                let unit = self.todo.front().and_then(|index| pod.units.get(*index));
                node.images.present.extend(unit.map(|unit| unit.spec.image.clone()));
                node.events.push(Event::PullEnded { uid: pod.spec.uid.clone() });
                self.phase = Phase::Next;
            }
            Phase::Forwarded { call, kind, work, write_mb } => {
                *work = (*work - shares.call * shares.seconds).max(0.0);
                let synced = if *work > 0.0 { 0.0 } else { shares.synced.min(*write_mb) };
                *write_mb -= synced;
                shares.synced -= synced;
                if *work <= 0.0 && *write_mb <= 0.0 {
                    let (call, kind) = (*call, *kind);
                    self.finish(call, kind, pod, node);
                }
            }
            _ => {}
        }
        if matches!(self.phase, Phase::Next) {
            self.next(pod, node);
        }
    }

    fn begin_sync(&mut self, pod: &SimulatedPod<'_>, node: &mut Surroundings<'_>) {
        self.failed = false;
        if !self.has_sandbox {
            return self.call(Step::Sandbox, pod, node);
        }
        // No container starts before the init containers ahead of it have ended, and the sidecars have started.
        let is_gate =
            |unit: &Unit<'_>| (unit.model.init && !unit.is_done()) || (unit.model.sidecar && !unit.has_started());
        let gate = pod.units.iter().position(is_gate).unwrap_or(usize::MAX);
        let due = pod.units.iter().enumerate().filter(|(index, unit)| {
            *index <= gate && unit.process.is_none() && !unit.is_done() && node.now >= unit.not_before
        });
        self.todo.extend(due.map(|(index, _)| index));
        self.phase = Phase::Next;
    }

    fn next(&mut self, pod: &mut SimulatedPod<'_>, node: &mut Surroundings<'_>) {
        let Some(unit) = self.todo.front().and_then(|index| pod.units.get(*index)) else {
            let wait = if self.failed { RETRY.mul_f64(pod.dice.between(1.0, 1.5)) } else { Duration::ZERO };
            self.phase = Phase::Resting { until: node.now + wait };
            return;
        };
        if node.images.has(&unit.spec.image) {
            self.call(Step::Create(unit.spec.clone()), pod, node);
        } else if node.now > node.images.busy_until {
            node.images.busy_until = node.now + unit.model.pull;
            node.events.push(Event::PullBegan { uid: pod.spec.uid.clone() });
            self.phase = Phase::Pulling { until: node.images.busy_until };
        }
    }

    fn call(&mut self, step: Step, pod: &SimulatedPod<'_>, node: &mut Surroundings<'_>) {
        *node.calls += 1;
        let (id, kind) = (*node.calls, step.kind());
        let timeout = Some(if kind == Kind::Sandbox { 2 * node.timeout } else { node.timeout });
        node.events.push(Event::Called(Call { id, pod: pod.spec.clone(), step, timeout }));
        self.phase = Phase::Held { call: id, kind };
    }

    fn finish(&mut self, call: CallId, kind: Kind, pod: &mut SimulatedPod<'_>, node: &mut Surroundings<'_>) {
        node.events.push(Event::Closed { call, succeeded: true });
        match (kind, self.todo.front().copied()) {
            (Kind::Create, Some(index)) => {
                // A container is named after the call that starts it.
                let id = (*node.calls + 1).to_string().into();
                if let Some(container) = pod.units.get(index).map(|unit| unit.spec.clone()) {
                    self.call(Step::Start { container, id }, pod, node);
                }
            }
            (Kind::Start, Some(index)) => {
                pod.start(index, call.to_string().into(), node.now);
                self.todo.pop_front();
                self.phase = Phase::Next;
            }
            _ => {
                self.has_sandbox = true;
                self.begin_sync(pod, node);
            }
        }
    }
}
