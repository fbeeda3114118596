//! Evacuations as they are in production: many different JVMs, whose probes just fit a quiet node, land together on a
//! node that already has work.

use std::time::Duration;

use super::{
    recipe::Family,
    storm::{Knowledge, MAX_PODS, Storm},
};
use crate::sim::{
    Scenario,
    dice::Dice,
    scenario::{Container, Load, Probe, Workload},
};

/// The name of the DaemonSet that every pod waits for after a reboot.
const NETWORK: &str = "network";

/// What the services of one cluster have in common.
struct Cluster {
    /// The cores that other work leaves free.
    free: f64,
    meshed: bool,
    /// The odds that the node lacks a service's image.
    cold: f64,
    /// How many solo starts every probe allows, if all teams use one template.
    slack: Option<f64>,
    /// Seconds until the network is up, after a reboot.
    network: Option<f64>,
    variety: Variety,
}

/// The odds that a service differs from a plain JVM in each of these ways.
#[derive(Default)]
struct Variety {
    /// It may want far less than a core, or far more than two.
    unusual_want: f64,
    /// It sleeps for a part of its start before it works.
    sleeps: f64,
    stateful: f64,
    urgent: f64,
    /// It arrives when the storm is under way.
    late: f64,
    /// How many light pods come for each of the others.
    light: f64,
}

impl Variety {
    fn of(family: Family, dice: &mut Dice) -> Self {
        let mut sometimes = |odds: f64, least: f64, most: f64| f64::from(dice.odds(odds)) * dice.between(least, most);
        match family {
            Family::Sleepers => Self { sleeps: 1.0, ..Self::default() },
            Family::Members => Self { sleeps: 1.0, stateful: 1.0, ..Self::default() },
            Family::Wide => Self {
                unusual_want: sometimes(0.6, 0.3, 1.0),
                sleeps: sometimes(0.3, 0.2, 1.0),
                stateful: sometimes(0.4, 0.1, 0.6),
                urgent: sometimes(0.5, 0.1, 0.3),
                late: sometimes(0.5, 0.1, 0.5),
                light: sometimes(0.4, 1.0, 4.0),
            },
            Family::Mixed | Family::Evacuation | Family::Reboot => Self::default(),
        }
    }
}

/// After a reboot the pods sleep until the network is up, and some sleep for a time of their own after their start.
pub(super) fn storm(dice: &mut Dice, cores: Option<f64>, family: Family) -> Storm {
    let (reboot, busiest) = (family == Family::Reboot, if family == Family::Wide { 0.8 } else { 0.5 });
    let cores = cores.unwrap_or(dice.scale(4.0, 32.0).round());
    let reserved_cores = if dice.odds(0.15) { (cores * dice.between(0.1, 0.3)).floor() } else { 0.0 };
    let shared = cores - reserved_cores;
    let used = (shared * dice.between(0.1, busiest)).min(shared - 2.5).max(0.0);
    let cluster = Cluster {
        free: shared - used,
        meshed: dice.odds(0.3),
        cold: if dice.odds(0.4) { dice.between(0.1, 0.6) } else { 0.0 },
        slack: dice.odds(0.25).then(|| dice.between(1.25, 2.5)),
        network: reboot.then(|| dice.scale(3.0, 30.0)),
        variety: Variety::of(family, dice),
    };
    let cpu_request = used * dice.between(0.7, 1.3);
    let load =
        Load { cores: used, eases_to: None, cpu_request, pods: dice.scale(8.0, 60.0) as usize, disk_writers: 0.0 };

    // Enough pods to fill the free cores from twice to eight times over.
    let pods = (cluster.free / 2.0 * dice.scale(2.0, 8.0)).clamp(6.0, MAX_PODS as f64 - 3.0);
    let light = (pods * cluster.variety.light).min(MAX_PODS as f64 - 3.0 - pods);
    let request = (shared - cpu_request).max(0.0) / (pods + light + 2.0);
    let mut workloads: Vec<Workload> = Vec::new();
    while workloads.iter().map(|it| it.replicas).sum::<usize>() < pods as usize {
        workloads.push(service(dice, &cluster, workloads.len(), request));
    }
    while light > 0.0 && workloads.iter().map(|it| it.replicas).sum::<usize>() < (pods + light) as usize {
        workloads.push(light_service(dice, &cluster, workloads.len(), request));
    }
    workloads.extend(cluster.network.map(network));
    let (watch, noise) = (!reboot || dice.odds(0.5), dice.between(0.0, 0.3));
    let scenario =
        Scenario { reserved_cores, watch, noise, loads: vec![load], workloads, ..Scenario::empty(cores as usize) };
    Storm { scenario, knowledge: Knowledge::None, hopeless: Vec::new() }
}

fn every(seconds: u64) -> Option<Probe> {
    Some(Probe::new(Duration::ZERO, Duration::from_secs(seconds), 3))
}

fn network(seconds: f64) -> Workload {
    let agent = Container {
        cpu_seconds: (seconds, seconds),
        cores: 1.0,
        cpu_request: 0.25,
        readiness: every(1),
        ..Container::default()
    };
    Workload { daemon_set: true, ..Workload::new(NETWORK.to_owned(), vec![agent]) }
}

/// A pod may request up to `request` cores, so that the scheduler would have placed them all.
fn service(dice: &mut Dice, cluster: &Cluster, place: usize, request: f64) -> Workload {
    let is_unusual = dice.ever(cluster.variety.unusual_want);
    let cores = if is_unusual { dice.scale(0.4, 6.0) } else { dice.pick([1.0, 1.5, 2.0, 2.0, 2.0, 3.0]) };
    let cores = cores.min(cluster.free);
    let cpu_limit = dice.odds(0.2).then(|| dice.pick([0.5, 1.0, 1.0, 2.0]));
    let start = dice.between(10.0, 90.0);
    let nap = if dice.ever(cluster.variety.sleeps) { start * dice.between(0.1, 0.4) } else { 0.0 };
    let seconds = start - nap;
    let work = seconds * cores.min(cpu_limit.unwrap_or(cores));
    let sleep = dice.seconds(if cluster.network.is_some() { 0.3 } else { 0.0 }, 3.0, 30.0);
    let sleep = sleep + Duration::from_secs_f64(nap);
    let solo = seconds + sleep.as_secs_f64().max(cluster.network.map_or(0.0, |network| network + 2.0));
    let budget = Duration::from_secs_f64(solo * cluster.slack.unwrap_or(dice.between(1.25, 2.5)));
    let mut main = Container {
        cpu_seconds: (work * dice.between(0.75, 1.0), work),
        cores,
        cpu_limit,
        cpu_request: (request * dice.between(0.4, 1.0)).min(cpu_limit.unwrap_or(cores)),
        pull: dice.seconds(cluster.cold, 3.0, 30.0),
        sleep,
        warm_up_cpu_seconds: if dice.odds(0.15) { seconds * dice.between(0.1, 0.5) } else { 0.0 },
        readiness: every(dice.pick([2, 5, 10, 10])),
        ..Container::default()
    };
    let period = Duration::from_secs(dice.pick([2, 5]));
    if dice.odds(0.6) {
        main.liveness = Some(Probe::new(budget - 2 * period, period, 3));
    } else {
        let retries = budget.div_duration_f64(period).floor();
        main.startup = Some(Probe::new(budget - period.mul_f64(retries), period, retries as usize + 1));
    }
    deployed(dice, cluster, format!("service-{place}"), main)
}

/// Most have the default liveness probe or none. Some have a short delay, and some have the probe of a JVM.
fn light_service(dice: &mut Dice, cluster: &Cluster, place: usize, request: f64) -> Workload {
    let (work, delay) = (dice.scale(0.05, 0.9), dice.pick([0, 0, 0, 0, 5, 10, 15, 60]));
    let liveness = Probe::new(Duration::from_secs(delay), Duration::from_secs(10), 3);
    let main = Container {
        cpu_seconds: (work, work),
        cores: 1.0,
        cpu_request: request * dice.between(0.2, 1.0),
        readiness: every(dice.pick([2, 5, 10, 10])),
        liveness: dice.odds(0.75).then_some(liveness),
        ..Container::default()
    };
    deployed(dice, cluster, format!("light-{place}"), main)
}

fn deployed(dice: &mut Dice, cluster: &Cluster, name: String, main: Container) -> Workload {
    let sidecar = Container {
        sidecar: true,
        cpu_seconds: (0.3, 0.6),
        cores: 1.0,
        startup: Some(Probe::new(Duration::ZERO, Duration::from_secs(1), 600)),
        readiness: every(2),
        ..Container::default()
    };
    let Variety { stateful, urgent, late, .. } = cluster.variety;
    let stateful_set = dice.ever(stateful);
    Workload {
        stateful_set,
        replicas: if stateful_set { dice.pick([1, 2, 3, 3, 5]) } else { dice.pick([1, 1, 2, 2, 3]) },
        arrives_over: dice.seconds(0.5, 1.0, 5.0),
        arrives_at: Duration::from_secs_f64(if dice.ever(late) { dice.between(3.0, 60.0) } else { 0.0 }),
        priority: if dice.ever(urgent) { dice.pick([1000, 1000, 100_000]) } else { 0 },
        needs: cluster.network.map(|_| NETWORK.to_owned()),
        ..Workload::new(name, cluster.meshed.then_some(sidecar).into_iter().chain([main]).collect())
    }
}
