//! One pod on the model node: its containers, and what the API server would show of them.

use std::{sync::Arc, time::Duration};

use super::{
    STEP, chance,
    machine::{Shares, Want},
    process::Process,
    scenario::{Container, Workload},
};
use crate::{
    pacer::{ContainerFacts, ContainerSpec, Name, PodFacts, PodSpec, Role, State, Time},
    timeline::Track,
};

/// The kubelet's crash back-off doubles between these.
const BACK_OFF: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(300));
/// The kubelet lists containers once a second, so it learns of a change up to this much later.
const RELIST: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Unit<'a> {
    pub model: &'a Container,
    pub spec: ContainerSpec,
    work: f64,
    pub process: Option<Process>,
    /// How its last run ended.
    ended: Option<(Name, State)>,
    /// It is not started before this.
    pub not_before: Time,
    back_off: Duration,
}

#[derive(Debug)]
pub(super) struct Pod<'a> {
    pub model: &'a Workload,
    pub spec: Arc<PodSpec>,
    pub units: Vec<Unit<'a>>,
    pub track: Track,
    /// The times of its main container's starts are in `track`.
    main: usize,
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
        self.back_off = (self.back_off * 2).clamp(BACK_OFF.0, BACK_OFF.1);
    }

    fn facts(&self, now: Time) -> ContainerFacts {
        let running = self.process.as_ref().filter(|process| now >= process.noticed);
        let running = running.map(|it| (it.id.clone(), if it.ready { State::Ready } else { State::Running }));
        let (id, state) = running.or(self.ended.clone()).unzip();
        ContainerFacts {
            name: self.spec.name.clone(),
            role: if self.model.init { Role::Init } else { Role::Lasting },
            id,
            state: state.unwrap_or_default(),
            probed: self.model.readiness.is_some(),
            budget: self.model.liveness.map(|it| it.initial_delay + it.period.mul_f64(it.failures as f64 - 1.0)),
        }
    }
}

impl<'a> Pod<'a> {
    /// `number` is the pod's among all of the scenario's.
    pub fn new(model: &'a Workload, copy: usize, replica: usize, number: usize) -> Self {
        let workload = if model.copies > 1 { format!("{}-{}", model.name, copy + 1) } else { model.name.clone() };
        let name = format!("{workload}-{}", replica + 1);
        let uid: Name = number.to_string().into();
        let unit = |(index, container): (usize, &'a Container)| {
            let (least, most) = container.cpu_seconds;
            Unit {
                model: container,
                spec: ContainerSpec {
                    name: format!("container-{index}").into(),
                    image: format!("{workload}-{index}").into(),
                    sandbox: uid.clone(),
                    cpu_limit: container.cpu_limit,
                },
                work: least + (most - least) * chance((number, index)),
                process: None,
                ended: model
                    .restarting
                    .then(|| ("old".into(), if container.init { State::Succeeded } else { State::Failed })),
                not_before: Time::ZERO,
                back_off: if model.restarting { BACK_OFF.0 } else { Duration::ZERO },
            }
        };
        let units: Vec<Unit<'_>> = model.containers.iter().enumerate().map(unit).collect();
        let lasting = units.iter().enumerate().filter(|(_, unit)| !unit.model.init);
        let place = (replica * model.copies + copy) as f64 / (model.replicas * model.copies) as f64;
        Self {
            model,
            main: lasting.max_by(|a, b| a.1.work.total_cmp(&b.1.work)).map_or(0, |(index, _)| index),
            units,
            track: Track {
                name: name.clone(),
                arrived: model.arrives_at + model.arrives_over.mul_f64(place),
                ..Track::default()
            },
            spec: Arc::new(PodSpec {
                uid,
                namespace: model.namespace.as_str().into(),
                name: name.into(),
                workload: format!("{}/{workload}", model.namespace).into(),
                infrastructure: model.daemon_set,
                ..PodSpec::default()
            }),
        }
    }

    pub fn facts(&self, now: Time) -> PodFacts {
        PodFacts {
            uid: self.spec.uid.clone(),
            priority: self.model.priority,
            critical: self.model.daemon_set,
            containers: self.units.iter().map(|unit| unit.facts(now)).collect(),
            ..PodFacts::default()
        }
    }

    /// Its start-up work, in core-seconds, and the seconds that this takes it alone on `cores`.
    pub fn cost(&self, cores: f64) -> (f64, f64) {
        let seconds =
            |unit: &Unit<'_>| unit.work / unit.model.cores.min(unit.model.cpu_limit.unwrap_or(cores)).min(cores);
        (self.units.iter().map(|unit| unit.work).sum(), self.units.iter().map(seconds).fold(0.0, f64::max))
    }

    pub fn start(&mut self, index: usize, id: Name, now: Time) {
        if let Some(unit) = self.units.get_mut(index) {
            let notice = RELIST.mul_f64(0.5 + chance(&id));
            unit.process = Some(Process::new(id, unit.model, unit.work, now, notice));
        }
        if index == self.main {
            self.track.starts.push(now);
        }
    }

    pub fn want(&self, now: Time) -> Want {
        let wants = self.units.iter().filter_map(|unit| Some(unit.process.as_ref()?.want(unit.model, now)));
        wants.fold(Want::default(), |sum, want| Want { cores: sum.cores + want.cores, disk: sum.disk || want.disk })
    }

    /// Runs its containers for one step. The result says whether the API server has news of it.
    pub fn run(&mut self, want: Want, shares: Shares, blocked: bool, now: Time) -> bool {
        let speed = if want.cores > shares.pod { shares.pod / want.cores } else { 1.0 };
        let mut changed = false;
        for unit in &mut self.units {
            let Some(process) = &mut unit.process else { continue };
            let own = process.want(unit.model, now);
            process.run(own, own.cores * speed * shares.useful * STEP.as_secs_f64(), shares.written);
            if blocked {
                process.block(now + STEP);
            }
            let was_ready = process.ready;
            let end = match unit.model.init {
                true => (process.serves(now) && now >= process.noticed).then_some(State::Succeeded),
                false => (!process.probe(unit.model, now)).then_some(State::Failed),
            };
            changed |=
                end.is_some() || was_ready != process.ready || (now..now + STEP).contains(&(process.noticed + STEP));
            if let Some(state) = end {
                (unit.ended, unit.process) = (Some((process.id.clone(), state)), None);
                if state == State::Failed {
                    unit.back_off(now);
                }
            }
        }
        let up = |unit: &Unit<'_>| unit.process.as_ref().is_some_and(|it| it.ready && it.serves(now));
        if self.track.ready.is_none() && self.units.iter().all(|unit| unit.model.init || up(unit)) {
            self.track.ready = Some(now);
        }
        changed
    }

    /// Nothing more will happen to it.
    pub fn is_finished(&self) -> bool {
        self.track.ready.is_some() && self.units.iter().filter_map(|unit| unit.process.as_ref()).all(Process::is_warm)
    }
}
