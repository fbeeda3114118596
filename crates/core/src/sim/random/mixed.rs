//! Storms of every kind of workload, to find the harm that pacing can do.

use std::time::Duration;

use super::storm::{Knowledge, MAX_PODS, Storm};
use crate::sim::{
    Scenario,
    dice::Dice,
    scenario::{Container, Load, Probe, Workload},
};

/// A storm takes on no more replicas once its work would keep the free cores busy for this many seconds.
const LONGEST: f64 = 1200.0;
/// A Job's own deadline cannot be seen from the node, so it has this much slack.
pub(super) const SLACK: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Light,
    Jvm,
    Long,
    Sleeper,
    Task,
    Quorum,
    Dependent,
}

/// The kinds of workload. Each is drawn as often as it appears in this list.
const KINDS: [Kind; 16] = {
    use Kind::{Dependent, Jvm, Light, Long, Quorum, Sleeper, Task};
    [Light, Light, Light, Jvm, Jvm, Jvm, Jvm, Jvm, Jvm, Long, Sleeper, Task, Task, Quorum, Dependent, Dependent]
};

pub(super) fn storm(dice: &mut Dice, cores: Option<f64>) -> Storm {
    let cores = cores.unwrap_or(dice.scale(2.0, 192.0).round());
    let load = load(dice, cores);
    let mut workloads = workloads(dice, cores, cores - load.cores);
    request(dice, &mut workloads, cores - load.cpu_request);
    let hopeless = set_limits(dice, &mut workloads, cores - load.cores);
    let (watch, noise) = (dice.odds(0.9), dice.between(0.0, 0.3));
    let scenario = Scenario { watch, noise, loads: vec![load], workloads, ..Scenario::empty(cores as usize) };
    Storm { scenario, knowledge: if dice.odds(0.25) { Knowledge::Learned } else { Knowledge::None }, hopeless }
}

/// Serving pods request nothing, half of what they use, or all of it.
fn load(dice: &mut Dice, cores: f64) -> Load {
    let used = if dice.odds(0.7) { cores * dice.between(0.0, 0.9) } else { 0.0 };
    let cpu_request = used * dice.pick([0.0, 0.5, 1.0]);
    Load {
        cores: used,
        eases_to: None,
        cpu_request,
        pods: dice.scale(1.0, 60.0).max(used / 4.0) as usize,
        disk_writers: 0.0,
    }
}

fn workloads(dice: &mut Dice, cores: f64, free: f64) -> Vec<Workload> {
    let count = dice.scale(1.0, 16.0) as usize;
    let mut all: Vec<Workload> = Vec::new();
    // From one pod for each core to fifteen.
    let each = (cores * dice.scale(1.0, 15.0)).clamp(6.0, MAX_PODS as f64) / count as f64;
    let (mut work_left, mut pods_left) = (LONGEST * free, MAX_PODS as f64);
    for place in 0..count {
        let kind = dice.pick(KINDS);
        let mut workload = workload(dice, kind, place);
        let awaited: Vec<&Workload> = all.iter().filter(|it| it.needs.is_none()).collect();
        if kind == Kind::Dependent {
            workload.needs = awaited.get(dice.between(0.0, awaited.len() as f64) as usize).map(|it| it.name.clone());
        }
        let work: f64 = workload.containers.iter().map(|it| it.cpu_seconds.1).sum();
        let pods = (each * dice.scale(0.3, 2.0)).min(work_left / work).min(pods_left).max(1.0) as usize;
        workload.copies =
            if kind != Kind::Quorum && dice.odds(0.2) { dice.scale(1.0, pods as f64 + 1.0) as usize } else { 1 };
        workload.replicas = (pods / workload.copies).max(workload.quorum);
        work_left -= work * (workload.replicas * workload.copies) as f64;
        pods_left -= (workload.replicas * workload.copies) as f64;
        all.push(workload);
    }
    all
}

fn workload(dice: &mut Dice, kind: Kind, place: usize) -> Workload {
    let light = kind == Kind::Light || (matches!(kind, Kind::Quorum | Kind::Dependent) && dice.odds(0.5));
    let cores = if light { 1.0 } else { dice.pick([1.0, 1.5, 2.0, 2.0, 3.0]) };
    let seconds = match kind {
        _ if light => dice.scale(0.1, 0.8),
        Kind::Long => dice.scale(120.0, 600.0),
        Kind::Task => dice.scale(0.1, 600.0),
        _ => dice.scale(2.0, 90.0),
    };
    let spread = dice.between(0.0, 0.25);
    let period = Duration::from_secs(dice.pick([1, 2, 5, 10]));
    let readiness = Probe::new(dice.seconds(0.2, 2.0, 20.0), period, 3);
    let main = Container {
        cpu_seconds: (seconds * cores * (1.0 - spread), seconds * cores * (1.0 + spread)),
        cores,
        cpu_limit: (kind == Kind::Jvm && dice.odds(0.2)).then(|| dice.pick([0.5, 1.0, 2.0])),
        pull: dice.seconds(0.1, 2.0, 60.0),
        sleep: if kind == Kind::Sleeper { dice.seconds(1.0, 3.0, 60.0) } else { Duration::ZERO },
        warm_up_cpu_seconds: if kind == Kind::Jvm && dice.odds(0.2) { seconds * dice.between(0.2, 1.0) } else { 0.0 },
        readiness: (kind != Kind::Task && dice.odds(0.85)).then_some(readiness),
        spins: dice.odds(0.4),
        steady_memory: matches!(kind, Kind::Long | Kind::Task) && dice.odds(0.3),
        ..Container::default()
    };
    let small =
        |work: f64| Container { cpu_seconds: (work, work), cores: 1.0, spins: main.spins, ..Container::default() };
    let mut containers = Vec::new();
    if dice.odds(if kind == Kind::Dependent { 0.6 } else { 0.15 }) {
        containers.push(Container { init: true, ..small(0.05) });
    }
    if kind == Kind::Jvm && dice.odds(0.25) {
        let readiness = Some(Probe { initial_delay: Duration::ZERO, ..readiness });
        containers.push(Container { readiness, crashes: dice.odds(0.4).then(|| dice.pick([1, 2])), ..small(0.4) });
    }
    containers.push(main);
    Workload {
        name: format!("workload-{place}"),
        namespace: "default".to_owned(),
        arrives_at: dice.seconds(0.3, 1.0, 60.0),
        arrives_over: dice.seconds(0.5, 1.0, 30.0),
        quorum: if kind == Kind::Quorum { dice.pick([3, 3, 5, 7]) } else { 1 },
        task: kind == Kind::Task,
        containers,
        // The members of a quorum need lasting names.
        stateful_set: kind == Kind::Quorum || (kind != Kind::Task && dice.odds(0.15)),
        ..Workload::default()
    }
}

/// In a storm no workload requests CPU, or most do, or all. The scheduler sees to it that the requests fit in `room`.
fn request(dice: &mut Dice, workloads: &mut [Workload], room: f64) {
    let (odds, pods) = (dice.pick([0.0, 0.7, 1.0]), workloads.iter().map(|it| it.replicas * it.copies).sum::<usize>());
    for main in workloads.iter_mut().filter_map(|it| it.containers.last_mut()) {
        if dice.odds(odds) || main.cpu_limit.is_some() {
            main.cpu_request = (room / pods as f64 * dice.scale(0.2, 1.0)).min(main.cpu_limit.unwrap_or(main.cores));
        }
    }
}

/// Probes and deadlines allow a multiple of what a pod needs with the `free` cores to itself, since their owners
/// would have mended any that fail then. Returns the few workloads whose owners have not.
fn set_limits(dice: &mut Dice, workloads: &mut [Workload], free: f64) -> Vec<usize> {
    let alone = |workload: &Workload, free: f64| -> f64 {
        let seconds = |it: &Container| it.cpu_seconds.1 / it.cores.min(it.cpu_limit.unwrap_or(free)).min(free);
        workload.containers.iter().map(|it| it.sleep.as_secs_f64() + seconds(it)).sum()
    };
    // The time from the storm's beginning until a pod that others wait for could be up.
    let there = |workload: &Workload| {
        let probes =
            workload.containers.iter().filter_map(|it| Some(it.readiness?.initial_delay + it.readiness?.period));
        let delays = workload.arrives_at
            + workload.arrives_over
            + probes.chain(workload.containers.iter().map(|it| it.pull)).sum::<Duration>();
        delays.as_secs_f64() + alone(workload, free)
    };
    let mut hopeless = Vec::new();
    let all = workloads.to_vec();
    for (place, workload) in workloads.iter_mut().enumerate() {
        let waits = all.iter().find(|it| Some(&it.name) == workload.needs.as_ref()).map_or(0.0, there)
            + if workload.quorum > 1 { workload.arrives_over.as_secs_f64() } else { 0.0 };
        let mut allowed = 10.0 + (alone(workload, free) + waits) * dice.scale(1.5, 8.0);
        let needed = workload.needs.is_some()
            || workload.quorum > 1
            || all.iter().any(|it| it.needs.as_ref() == Some(&workload.name));
        let idle = alone(workload, f64::MAX);
        if workload.task {
            workload.deadline = Some(Duration::from_secs_f64(allowed + there(workload)) + SLACK);
        } else if dice.odds(0.7) {
            if dice.odds(0.03) && !needed && idle > 20.0 {
                allowed = idle / 3.0;
                hopeless.push(place);
            }
            let period = Duration::from_secs_f64((allowed / 4.0).clamp(1.0, 10.0).floor());
            let allowed = Duration::from_secs_f64(allowed);
            let Some(main) = workload.containers.last_mut() else { continue };
            if dice.odds(0.5) {
                main.liveness = Some(Probe::new(allowed.saturating_sub(2 * period), period, 3));
            } else {
                let failures = allowed.div_duration_f64(period) as usize + 2;
                main.startup = Some(Probe::new(Duration::ZERO, period, failures));
            }
        }
    }
    hopeless
}
