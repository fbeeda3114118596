//! A described storm. `docs/simulator.md` lists the keys.

use std::{collections::HashSet, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Deserializer};
use toml::Value;

use crate::config::{
    file,
    values::{self, checked},
};

/// Ten times what a node can run.
const MAX_PODS: usize = 2500;
const MAX_CONTAINERS: usize = 16;
const MAX_LOADS: usize = 100;
const MAX_TIME: Duration = Duration::from_secs(6 * 3600);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(deserialize_with = "count")]
    pub cores: usize,
    /// Those of the cores that starts may not use, however idle they are.
    #[serde(default, deserialize_with = "values::amount")]
    pub reserved_cores: f64,
    /// The share by which other work, and everything that the pacer measures, strays either way from moment to moment.
    #[serde(default, deserialize_with = "share")]
    pub noise: f64,
    #[serde(default = "seconds::<1800>", deserialize_with = "period")]
    pub give_up_after: Duration,
    /// The kubelet's `runtimeRequestTimeout`.
    #[serde(default = "seconds::<120>", deserialize_with = "period")]
    pub call_timeout: Duration,
    #[serde(default = "yes", deserialize_with = "values::switch")]
    pub watch: bool,
    #[serde(default = "amount::<250>", deserialize_with = "positive")]
    pub disk_mb_per_second: f64,
    #[serde(default, rename = "load")]
    pub loads: Vec<Load>,
    #[serde(rename = "workload")]
    pub workloads: Vec<Workload>,
}

/// Work that was there before the storm.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, under a [[load]] line")]
pub struct Load {
    #[serde(default, deserialize_with = "values::amount")]
    pub cores: f64,
    /// What `cores` comes down to as the storm's pods become Ready.
    #[serde(default, deserialize_with = "some_amount")]
    pub eases_to: Option<f64>,
    /// What its pods request together.
    #[serde(default, deserialize_with = "values::amount")]
    pub cpu_request: f64,
    /// It competes for the CPUs as this many pods do.
    #[serde(default = "number::<1>", deserialize_with = "count")]
    pub pods: usize,
    #[serde(default, deserialize_with = "values::amount")]
    pub disk_writers: f64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, under a [[workload]] line")]
pub struct Workload {
    pub name: String,
    #[serde(default = "default_namespace")]
    pub namespace: String,
    #[serde(default = "number::<1>", deserialize_with = "count")]
    pub replicas: usize,
    /// Stands for this many workloads that are alike, and that cripace cannot know to be.
    #[serde(default = "number::<1>", deserialize_with = "count")]
    pub copies: usize,
    #[serde(default, deserialize_with = "time")]
    pub arrives_at: Duration,
    #[serde(default, deserialize_with = "time")]
    pub arrives_over: Duration,
    #[serde(default)]
    pub priority: i32,
    #[serde(default, deserialize_with = "values::switch")]
    pub daemon_set: bool,
    #[serde(default, deserialize_with = "values::switch")]
    pub stateful_set: bool,
    /// Its pods have their sandboxes, and their containers were killed.
    #[serde(default, deserialize_with = "values::switch")]
    pub restarting: bool,
    /// Its pods wait until a pod of this workload is Ready, or has completed.
    pub needs: Option<String>,
    /// Its pods wait until this many of them have started.
    #[serde(default = "number::<1>", deserialize_with = "count")]
    pub quorum: usize,
    /// Its pods run to completion.
    #[serde(default, deserialize_with = "values::switch")]
    pub task: bool,
    /// A task fails if it has not completed this long after it arrived.
    #[serde(default, deserialize_with = "some_period")]
    pub deadline: Option<Duration>,
    #[serde(rename = "container")]
    pub containers: Vec<Container>,
    /// For a recorded storm: each replica's own times, in place of `arrives_at` and `arrives_over`.
    #[serde(skip)]
    pub stays: Vec<Stay>,
}

#[derive(Clone, Copy, Debug)]
pub struct Stay {
    pub arrives: Duration,
    /// When it is deleted, if that is before it is Ready.
    pub leaves: Option<Duration>,
    /// In place of `arrives`, if a disruption budget kept it back.
    pub follows: Option<Follows>,
}

/// A pod arrives `after` so long, once so many of its workload's pods are `ready`.
#[derive(Clone, Copy, Debug)]
pub struct Follows {
    pub ready: usize,
    pub after: Duration,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, under a [[workload.container]] line")]
pub struct Container {
    #[serde(default, deserialize_with = "values::switch")]
    pub init: bool,
    /// A native sidecar: the containers after it wait until its startup probe has passed.
    #[serde(default, deserialize_with = "values::switch")]
    pub sidecar: bool,
    /// The least and the most; each pod takes a value between them.
    #[serde(deserialize_with = "range")]
    pub cpu_seconds: (f64, f64),
    /// What it uses while it starts, if nothing holds it back.
    #[serde(default = "amount::<1>", deserialize_with = "positive")]
    pub cores: f64,
    #[serde(default, deserialize_with = "some_positive")]
    pub cpu_limit: Option<f64>,
    #[serde(default, deserialize_with = "values::amount")]
    pub cpu_request: f64,
    /// While its pod waits for others it burns a core, and does not sleep.
    #[serde(default, deserialize_with = "values::switch")]
    pub spins: bool,
    /// Its work takes no new memory, so that it looks like spinning.
    #[serde(default, deserialize_with = "values::switch")]
    pub steady_memory: bool,
    /// It ends this many times when its work is done, before it stays up.
    #[serde(default, deserialize_with = "some_count")]
    pub crashes: Option<usize>,
    #[serde(default, deserialize_with = "time")]
    pub pull: Duration,
    #[serde(default, deserialize_with = "time")]
    pub sleep: Duration,
    #[serde(default, deserialize_with = "values::amount")]
    pub write_mb: f64,
    /// Work that goes on, on one core, after it is able to serve.
    #[serde(default, deserialize_with = "values::amount")]
    pub warm_up_cpu_seconds: f64,
    pub startup: Option<Probe>,
    pub readiness: Option<Probe>,
    pub liveness: Option<Probe>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { initial_delay = "30s", period = "10s", failures = 3 }"#)]
pub struct Probe {
    #[serde(default, deserialize_with = "time")]
    pub initial_delay: Duration,
    #[serde(default = "seconds::<10>", deserialize_with = "period")]
    pub period: Duration,
    #[serde(default = "number::<3>", deserialize_with = "count")]
    pub failures: usize,
    /// It only opens a connection, so it passes as soon as the container runs.
    #[serde(default, deserialize_with = "values::switch")]
    pub tcp: bool,
}

impl Workload {
    /// One pod in the namespace `default`, with every other key at its default.
    pub fn new(name: String, containers: Vec<Container>) -> Self {
        Self { name, namespace: default_namespace(), replicas: 1, copies: 1, quorum: 1, containers, ..Self::default() }
    }
}

impl Container {
    pub fn is_main(&self) -> bool {
        !self.init && !self.sidecar
    }

    /// The probes that must pass before a status shows it to be up. For a sidecar, that is when the next container starts.
    pub fn awaited_probes(&self) -> impl Iterator<Item = &Probe> {
        self.startup.iter().chain(self.readiness.iter().filter(|_| !self.sidecar))
    }

    /// The probe that can kill its start. A startup probe that only finds a port open hands over to a deeper one.
    pub fn killer(&self) -> Option<Probe> {
        self.startup.filter(|it| !it.tcp || self.liveness.is_none_or(|it| it.tcp)).or(self.liveness)
    }

    /// Whether its probes make no allowance for a start.
    pub fn seems_light(&self) -> bool {
        let delay = self.readiness.iter().chain(&self.liveness).map(|it| it.initial_delay).max().unwrap_or_default();
        self.startup.is_none() && self.liveness.is_some_and(|it| delay < it.grace())
    }

    /// Whether the kubelet waits for its work before it goes on to the next container, or calls the pod Ready.
    pub fn shows_its_start(&self) -> bool {
        self.init || self.awaited_probes().any(|it| !it.tcp)
    }
}

impl Probe {
    pub fn new(initial_delay: Duration, period: Duration, failures: usize) -> Self {
        Self { initial_delay, period, failures, tcp: false }
    }

    /// From its first failure until the one that kills.
    pub fn grace(&self) -> Duration {
        self.period.mul_f64(self.failures as f64 - 1.0)
    }

    /// How soon after a container's start it can kill.
    pub fn budget(&self) -> Duration {
        self.initial_delay + self.grace()
    }
}

impl Scenario {
    /// A node of so many cores with no pods and no other work, and every other key at its default.
    pub fn empty(cores: usize) -> Self {
        Self {
            cores,
            reserved_cores: 0.0,
            noise: 0.0,
            give_up_after: seconds::<1800>(),
            call_timeout: seconds::<120>(),
            watch: true,
            disk_mb_per_second: amount::<250>(),
            loads: Vec::new(),
            workloads: Vec::new(),
        }
    }

    /// The cores that the storm and the loads share.
    pub fn shared_cores(&self) -> f64 {
        self.cores as f64 - self.reserved_cores
    }

    pub fn load(path: &Path) -> Result<Self> {
        let scenario: Self = file::read(path)?;
        scenario.check().with_context(|| path.display().to_string())?;
        Ok(scenario)
    }

    fn check(&self) -> Result<()> {
        let pods: usize = self.workloads.iter().map(|it| it.replicas * it.copies).sum();
        ensure!((1..=MAX_PODS).contains(&pods), "it has {pods} pods; describe from 1 to {MAX_PODS}");
        ensure!(self.loads.len() <= MAX_LOADS, "it has more than {MAX_LOADS} [[load]] tables; add some together");
        ensure!(self.shared_cores() >= 1.0, "its `reserved_cores` must leave at least one of its `cores`");
        let mut names = HashSet::new();
        for workload in &self.workloads {
            let Workload { name, containers, needs, arrives_at, arrives_over, quorum, replicas, .. } = workload;
            ensure!(quorum <= replicas, "workload {name:?} has a `quorum` of more than its `replicas`");
            ensure!(
                workload.task || workload.deadline.is_none(),
                "workload {name:?} needs `task = true` for its `deadline`"
            );
            ensure!(names.insert(name), "two workloads are named {name:?}; rename one");
            ensure!(containers.len() <= MAX_CONTAINERS, "workload {name:?} has more than {MAX_CONTAINERS} containers");
            ensure!(
                containers.last().is_some_and(Container::is_main) && containers.is_sorted_by_key(Container::is_main),
                "workload {name:?} must list its init containers and sidecars first, and then at least one that is not either"
            );
            ensure!(
                containers.iter().all(|it| !(it.init && it.sidecar)),
                "workload {name:?} has a container that is both `init` and `sidecar`; remove one"
            );
            let known = |needed: &String| needed != name && self.workloads.iter().any(|it| it.name == *needed);
            ensure!(needs.iter().all(known), "workload {name:?} must name another workload of this file in `needs`");
            ensure!(
                *arrives_at + *arrives_over < self.give_up_after,
                "workload {name:?} arrives after the end; raise `give_up_after`"
            );
        }
        Ok(())
    }
}

fn seconds<const N: u64>() -> Duration {
    Duration::from_secs(N)
}

fn number<const N: usize>() -> usize {
    N
}

fn amount<const N: u32>() -> f64 {
    f64::from(N)
}

fn yes() -> bool {
    true
}

fn default_namespace() -> String {
    "default".to_owned()
}

fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    checked(deserializer, "a whole number from 1 to 1000000", values::count)
}

fn some_count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    count(deserializer).map(Some)
}

fn some_period<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    period(deserializer).map(Some)
}

fn some_time(value: &Value) -> Option<Duration> {
    match values::number(value) {
        Some(number) => (number == 0.0).then_some(Duration::ZERO),
        None => values::duration(value.as_str()?).filter(|time| *time <= MAX_TIME),
    }
}

fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    checked(deserializer, r#"a time with its unit, such as "30s" or "5m", up to "6h""#, some_time)
}

fn period<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    checked(deserializer, r#"a time with its unit, such as "30s" or "5m", from "1s" to "6h""#, |value| {
        some_time(value).filter(|time| time.as_secs() >= 1)
    })
}

fn positive<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    checked(deserializer, "a number from 0.01 to 1000000, such as 1.5", |value| {
        values::number(value).filter(|number| (0.01..=1e6).contains(number))
    })
}

fn share<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    checked(deserializer, "a number from 0 to 1, such as 0.2", |value| {
        values::number(value).filter(|number| (0.0..=1.0).contains(number))
    })
}

fn some_positive<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    positive(deserializer).map(Some)
}

fn some_amount<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    values::amount(deserializer).map(Some)
}

fn range<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(f64, f64), D::Error> {
    checked(deserializer, "a number such as 45, or the least and the most, such as [30, 60]", |value| {
        let (least, most) = match value.as_array().map(Vec::as_slice) {
            Some([least, most]) => (values::number(least)?, values::number(most)?),
            _ => (values::number(value)?, values::number(value)?),
        };
        (0.0 <= least && least <= most && most <= 1e6).then_some((least, most))
    })
}
