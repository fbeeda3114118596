//! One pod on the model node: its containers, and what the API server would show of them.

use std::{sync::Arc, time::Duration};

use super::{
    dice::Dice,
    machine::{Shares, Want},
    process::Process,
    scenario::{Container, Follows, Workload},
};
use crate::{
    pacer::{
        ContainerFacts, ContainerSpec, ContainerUsage, Limit, Liveness, Name, PodFacts, PodSpec, Role, State, Time,
    },
    storm,
};

/// The kubelet's crash back-off begins at this.
const FIRST_BACK_OFF: Duration = Duration::from_secs(10);
/// It doubles up to this.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);
/// The kubelet lists containers once a second, so it learns of a change up to this much later.
const RELIST: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Unit<'a> {
    pub model: &'a Container,
    pub spec: ContainerSpec,
    work: f64,
    crashes: usize,
    pub process: Option<Process>,
    /// How its last run ended.
    ended: Option<(Name, State)>,
    /// It is not started before this.
    pub not_before: Time,
    back_off: Duration,
    /// When its last run failed.
    failed_at: Option<Time>,
}

/// What became of a pod.
#[derive(Clone, Debug, Default)]
pub struct PodResult {
    /// Its workload's place in the scenario.
    pub workload: usize,
    /// Which of that workload's copies it belongs to.
    pub copy: usize,
    pub arrived: Time,
    pub ready: Option<Time>,
    /// In core-seconds.
    pub work: f64,
    /// By its probes.
    pub kills: usize,
    /// It is a task that missed its deadline, or that was refused a create.
    pub failed: bool,
    pub refused_creates: usize,
    /// The time for which its calls were held.
    pub waited: Duration,
    /// The longest that one of its calls was held, and by what.
    pub hold: Option<(Duration, Limit)>,
}

#[derive(Debug)]
pub(super) struct SimulatedPod<'a> {
    pub model: &'a Workload,
    pub spec: Arc<PodSpec>,
    pub units: Vec<Unit<'a>>,
    pub result: PodResult,
    pub has_started: bool,
    /// When it is to be deleted, and whether it has been.
    pub leaves: Option<Time>,
    /// Until its arrival is known.
    pub follows: Option<Follows>,
    pub is_deleted: bool,
    pub dice: Dice,
    /// The place of its main container, and when that was started.
    main: usize,
    starts: Vec<Time>,
}

/// What the pacer knows a container by that has this place in its pod.
pub fn container_name(place: usize) -> Name {
    format!("container-{place}").into()
}

impl Unit<'_> {
    pub fn is_done(&self) -> bool {
        matches!(self.ended, Some((_, State::Succeeded)))
    }

    pub fn has_crashed(&self) -> bool {
        matches!(self.ended, Some((_, State::Failed)))
    }

    pub fn back_off(&mut self, now: Time) {
        self.not_before = now + RELIST + self.back_off;
        self.back_off = (self.back_off * 2).clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF);
    }

    /// The sync that kills a container restarts it too, unless the run before it ended less than a back-off ago.
    fn fail(&mut self, killed: bool, now: Time) {
        match self.failed_at.replace(now) {
            None if killed => {}
            Some(earlier) if killed && now >= earlier + self.back_off => {
                self.back_off(now);
                self.not_before = now;
            }
            _ => self.back_off(now),
        }
    }

    /// The kubelet has seen its startup probe pass, or has seen it run if it has none.
    pub fn has_started(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.noticed && process.started)
    }

    fn facts(&self) -> ContainerFacts {
        let Container { startup, readiness, liveness, .. } = *self.model;
        let running = self.process.as_ref().filter(|process| process.noticed);
        let running =
            running.map(|it| (it.id.clone(), if it.ready && !self.model.init { State::Ready } else { State::Running }));
        let (id, state) = running.or(self.ended.clone()).unzip();
        ContainerFacts {
            name: self.spec.name.clone(),
            role: match self.model {
                Container { init: true, .. } => Role::Init,
                Container { sidecar: true, .. } => Role::Sidecar,
                _ => Role::Main,
            },
            id,
            state: state.unwrap_or_default(),
            probed: readiness.or(startup).is_some(),
            budget: self.model.killer().map(|it| it.budget()),
            has_startup_probe: startup.is_some(),
            started: self.has_started(),
            liveness: liveness.map(|it| Liveness { delay: it.initial_delay, grace: it.grace() }),
            ready_delay: startup.iter().chain(&readiness).map(|it| it.initial_delay).max().unwrap_or_default(),
            ready_early: liveness.is_some_and(|it| !it.tcp) && startup.iter().chain(&readiness).all(|it| it.tcp),
            image: self.spec.image.clone(),
            cpu_limit: self.spec.cpu_limit,
        }
    }
}

impl<'a> SimulatedPod<'a> {
    /// `workload` is the place of `model` in the scenario, and `number` the pod's among all of its pods.
    pub fn new(model: &'a Workload, workload: usize, copy: usize, replica: usize, number: usize) -> Self {
        let owner = if model.copies > 1 { format!("{}-{}", model.name, copy + 1) } else { model.name.clone() };
        let name = format!("{owner}-{}", replica + 1);
        let uid: Name = number.to_string().into();
        let mut dice = Dice::new(0, number as u64);
        let unit = |(index, container): (usize, &'a Container)| {
            let (least, most) = container.cpu_seconds;
            Unit {
                model: container,
                spec: ContainerSpec {
                    name: container_name(index),
                    image: if container.sidecar { format!("sidecar-{index}") } else { format!("{owner}-{index}") }
                        .into(),
                    sandbox: uid.clone(),
                    cpu_limit: container.cpu_limit,
                    pinned: false,
                },
                work: dice.between(least, most),
                crashes: container.crashes.unwrap_or(0),
                process: None,
                ended: model
                    .restarting
                    .then(|| ("old".into(), if container.init { State::Succeeded } else { State::Failed })),
                not_before: Time::ZERO,
                failed_at: model.restarting.then_some(Time::ZERO),
                back_off: if model.restarting { FIRST_BACK_OFF } else { Duration::ZERO },
            }
        };
        let units: Vec<Unit<'_>> = model.containers.iter().enumerate().map(unit).collect();
        let lasting = units.iter().enumerate().filter(|(_, unit)| unit.model.is_main());
        let place = (replica * model.copies + copy) as f64 / (model.replicas * model.copies) as f64;
        let stay = model.stays.get(replica);
        let requests = |init: bool| model.containers.iter().filter(move |it| it.init == init).map(|it| it.cpu_request);
        Self {
            model,
            main: lasting.max_by(|a, b| a.1.work.total_cmp(&b.1.work)).map_or(0, |(index, _)| index),
            starts: Vec::new(),
            result: PodResult {
                workload,
                copy,
                arrived: stay.map_or(model.arrives_at + model.arrives_over.mul_f64(place), |stay| stay.arrives),
                work: units.iter().map(|unit| unit.work).sum(),
                ..PodResult::default()
            },
            has_started: false,
            leaves: stay.and_then(|stay| stay.leaves),
            follows: stay.and_then(|stay| stay.follows),
            is_deleted: false,
            dice,
            units,
            spec: Arc::new(PodSpec {
                uid,
                namespace: model.namespace.as_str().into(),
                name: name.into(),
                workload: format!("{}/{owner}", model.namespace).into(),
                infrastructure: model.daemon_set,
                job: model.task,
                stateful: model.stateful_set,
                cpu_request: requests(true).fold(requests(false).sum(), f64::max),
                ..PodSpec::default()
            }),
        }
    }

    pub fn facts(&self) -> PodFacts {
        PodFacts {
            uid: self.spec.uid.clone(),
            priority: self.model.priority,
            critical: self.model.daemon_set,
            is_task: self.model.task,
            ended: self.model.task && self.result.ready.is_some(),
            containers: self.units.iter().map(Unit::facts).collect(),
            ..PodFacts::default()
        }
    }

    /// The seconds that its work takes it alone on `cores`.
    pub fn solo(&self, cores: f64) -> f64 {
        let seconds =
            |unit: &Unit<'_>| unit.work / unit.model.cores.min(unit.model.cpu_limit.unwrap_or(cores)).min(cores);
        self.units.iter().map(seconds).fold(0.0, f64::max)
    }

    pub fn start(&mut self, index: usize, id: Name, now: Time) {
        if let Some(unit) = self.units.get_mut(index) {
            let notice = RELIST.mul_f64(self.dice.between(0.5, 1.5));
            unit.process = Some(Process::new(id, unit.model, unit.work, now, notice));
        }
        if index == self.main {
            self.starts.push(now);
        }
    }

    /// Gives a container so many cores on top of its limit.
    pub fn lend(&mut self, id: &Name, cores: f64) {
        let processes = self.units.iter_mut().filter_map(|unit| unit.process.as_mut());
        processes.filter(|process| process.id == *id).for_each(|process| process.lent = cores);
    }

    /// What each of its containers has used since this was last asked, `seconds` ago.
    pub fn take_usage(&mut self, seconds: f64) -> impl Iterator<Item = ContainerUsage> {
        let (pod, processes) = (&self.spec.uid, self.units.iter_mut().filter_map(|unit| unit.process.as_mut()));
        processes.map(move |it| ContainerUsage {
            pod: pod.clone(),
            id: it.id.clone(),
            cpu: std::mem::take(&mut it.used) / seconds,
        })
    }

    pub fn is_running(&self) -> bool {
        self.units.iter().any(|unit| unit.process.is_some())
    }

    /// For a step of `seconds`. `blocked` says that the pods that it waits for are not there.
    pub fn want(&mut self, blocked: bool, now: Time, seconds: f64) -> Want {
        let mut sum = Want { request: self.spec.cpu_request, ..Want::default() };
        for unit in &mut self.units {
            let Some(process) = &mut unit.process else { continue };
            process.blocked = blocked && !unit.model.sidecar;
            let want = process.want(unit.model, now, seconds);
            sum = Want {
                cores: sum.cores + want.cores,
                disk: sum.disk || want.disk,
                grows: sum.grows || want.grows,
                ..sum
            };
        }
        sum
    }

    /// Runs its containers for one step. The result says whether the API server has news of it.
    pub fn run(&mut self, want: Want, shares: &Shares, now: Time) -> bool {
        let speed = if want.cores > 0.0 { shares.of(want) / want.cores } else { 1.0 };
        let mut changed = false;
        for unit in &mut self.units {
            let Some(process) = &mut unit.process else { continue };
            let (own, before) =
                (process.want(unit.model, now, shares.seconds), (process.noticed, process.started, process.ready));
            process.run(own, own.cores * speed * shares.useful * shares.seconds, shares.written);
            process.used += own.cores * speed * shares.seconds;
            let alive = process.probe(unit.model, now);
            let end = match process.serves(now) && process.noticed {
                _ if !alive => Some(State::Failed),
                true if unit.crashes > 0 => Some(State::Failed),
                true if unit.model.init || (self.model.task && !unit.model.sidecar) => Some(State::Succeeded),
                _ => None,
            };
            changed |= end.is_some() || before != (process.noticed, process.started, process.ready);
            if let Some(state) = end {
                (unit.ended, unit.process) = (Some((process.id.clone(), state)), None);
                self.result.kills += usize::from(!alive);
                if state == State::Failed {
                    unit.crashes = unit.crashes.saturating_sub(usize::from(alive));
                    unit.fail(!alive, now);
                }
            }
        }
        let serves =
            |unit: &Unit<'_>| unit.crashes == 0 && unit.process.as_ref().is_some_and(|it| it.ready && it.serves(now));
        let up = |unit: &Unit<'_>| {
            unit.is_done() || (!unit.model.init && (!self.model.task || unit.model.sidecar) && serves(unit))
        };
        if self.result.ready.is_none() && self.units.iter().all(up) {
            self.result.ready = Some(now);
        }
        changed
    }

    /// Nothing more will happen to it.
    pub fn is_finished(&self) -> bool {
        self.result.ready.is_some() && self.units.iter().filter_map(|unit| unit.process.as_ref()).all(Process::is_warm)
    }

    /// A task that is late runs on all the same, so that the storm's work is the same under every policy.
    pub fn into_result(mut self) -> (storm::PodTrack, PodResult) {
        let due = self.model.deadline.map(|deadline| self.result.arrived + deadline);
        self.result.failed |= due.is_some_and(|due| self.result.ready.is_none_or(|done| done > due));
        let mut pod = storm::PodTrack::of(&self.spec.name, self.result.arrived, &self.starts, self.result.ready);
        pod.workload = self.spec.workload.to_string();
        if let Some(at) = self.leaves.filter(|_| self.is_deleted) {
            pod.enter(at.as_secs_f32(), storm::Phase::Deleted, None);
        }
        (pod, self.result)
    }
}
