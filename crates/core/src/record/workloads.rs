//! The starts that each workload's containers have had, as far as advice and the replay of a storm need them.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use crate::{
    pacer::{Name, Run, Time},
    storm,
};

/// Several times what a full node runs. The one that has been idle longest goes first.
const MAX_WORKLOADS: usize = 600;
const MAX_CONTAINERS: usize = 32;

/// The starts of one container, with the image, the limit and the probe that it last had.
#[derive(Debug)]
pub(super) struct Starts {
    pub latest: Run,
    /// The latest that had the node to itself, and the latest that came up.
    pub solo: Option<Run>,
    pub up: Option<Run>,
    /// The mean work of the last few that came up, and the most that any has done, in core-seconds.
    pub usual_work: f64,
    pub most_work: f64,
    /// The time at its limit of the latest that came up, or of a later one that was killed there.
    pub throttled: Option<Duration>,
    pub kills: Option<Kills>,
}

/// The starts that a probe has killed.
#[derive(Debug)]
pub(super) struct Kills {
    pub latest: Run,
    pub count: usize,
    /// Their mean age, in seconds. A kill comes up to a period later than its budget.
    age: f64,
}

#[derive(Debug, Default)]
pub(super) struct Workload {
    /// Boxed, since the map takes room for eleven at once.
    containers: BTreeMap<Name, Box<Starts>>,
    heard: Time,
    /// It has had a start since its advice was last looked at.
    pub changed: bool,
    /// When each kind of advice was last sent.
    pub advised: BTreeMap<&'static str, Time>,
}

#[derive(Debug, Default)]
pub(super) struct Workloads(pub HashMap<Name, Workload>);

impl Workloads {
    pub fn note(&mut self, run: &Run, now: Time) {
        if self.0.len() >= MAX_WORKLOADS && !self.0.contains_key(&run.workload) {
            let idlest = self.0.iter().min_by_key(|(_, it)| it.heard).map(|(name, _)| name.clone());
            idlest.and_then(|name| self.0.remove(&name));
        }
        let workload = self.0.entry(run.workload.clone()).or_default();
        (workload.heard, workload.changed) = (now, true);
        let (containers, name) = (&mut workload.containers, &run.container.name);
        let is_alike = |old: &Run| {
            let terms = |run: &Run| (run.container.image.clone(), run.container.cpu_limit, run.budget);
            terms(old) == terms(run)
        };
        let old = containers.remove(name).map(|old| *old).filter(|old| is_alike(&old.latest));
        if containers.len() < MAX_CONTAINERS {
            containers.insert(name.clone(), Starts::after(old, run).into());
        }
    }
}

impl Starts {
    fn after(old: Option<Self>, run: &Run) -> Self {
        let first = || Self {
            latest: run.clone(),
            solo: None,
            up: None,
            usual_work: 0.0,
            most_work: 0.0,
            throttled: None,
            kills: None,
        };
        let mut starts = Self { latest: run.clone(), ..old.unwrap_or_else(first) };
        starts.most_work = starts.most_work.max(run.cost.work);
        starts.throttled = run.throttled.or(starts.throttled.filter(|_| run.killed));
        if run.solo {
            starts.solo = Some(run.clone());
        }
        if run.killed {
            let (count, age) = starts.kills.take().map_or((1, 0.0), |kills| (kills.count + 1, kills.age));
            let age = age + (run.took.as_secs_f64() - age) / count as f64;
            starts.kills = Some(Kills { latest: run.clone(), count, age });
        } else {
            let share = if starts.up.replace(run.clone()).is_some() { 0.25 } else { 1.0 };
            starts.usual_work += (run.cost.work - starts.usual_work) * share;
        }
        starts
    }

    /// In core-seconds. Until one has come up, this is only the least that a start takes.
    pub fn work(&self) -> f64 {
        if self.up.is_some() { self.usual_work } else { self.most_work }
    }

    /// The recorded start that says most about what one costs.
    pub fn model(&self) -> &Run {
        self.up.as_ref().unwrap_or(&self.latest)
    }
}

impl Workload {
    pub fn starts(&self) -> impl Iterator<Item = &Starts> {
        self.containers.values().map(Box::as_ref)
    }

    /// The costliest container that is no init container.
    pub fn main(&self) -> Option<&Starts> {
        let weight = |starts: &Starts| (!starts.latest.init, starts.work());
        self.starts().reduce(|a, b| if weight(b) > weight(a) { b } else { a })
    }

    /// In the form in which a storm keeps it.
    pub fn describe(&self, name: &str, advice: Vec<storm::Advice>) -> Option<storm::Workload> {
        let main = self.main()?;
        let run = main.model();
        Some(storm::Workload {
            name: name.to_owned(),
            cores: storm::short(run.cost.want),
            cpu_seconds: storm::short(self.starts().map(Starts::work).sum()),
            idle_seconds: storm::short(run.cost.idle),
            measured: main.up.is_some() && !run.init,
            cpu_request: storm::short(run.pod.cpu_request),
            cpu_limit: run.container.cpu_limit.map(storm::short),
            budget_seconds: run.budget.map(|budget| budget.as_secs_f32()),
            killed_after_seconds: main.kills.as_ref().map(|kills| storm::short(kills.age)),
            probed: run.probed,
            lag_seconds: storm::short(run.lag),
            task: run.task,
            priority: run.priority,
            advice,
        })
    }
}
