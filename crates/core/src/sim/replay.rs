//! What a recorded storm would have been like without pacing, and with it.

use std::{collections::BTreeMap, path::Path, time::Duration};

use super::{
    Run, Scenario,
    scenario::{Container, Load, Probe, Workload},
};
use crate::{
    config::Config,
    pacer::{Pacer, Tuning},
    storm::{self, Forecast, Simulated, Storm, short},
};

/// A storm that goes on for longer has failed.
const HORIZON: Duration = Duration::from_secs(1800);
/// Pods that arrive later than this are moved up to it.
const LAST_ARRIVAL: f32 = 1200.0;
/// The core-seconds of a start of which nothing is known.
const LIGHT: f32 = 0.1;

fn time(seconds: f32) -> Duration {
    Duration::try_from_secs_f32(seconds.min(HORIZON.as_secs_f32())).unwrap_or_default()
}

/// `None` for a storm that was recorded without its workloads' costs.
pub fn replay(storm: &Storm) -> Option<Forecast> {
    let mut pods = BTreeMap::<&str, Vec<&storm::Pod>>::new();
    storm.pods.iter().take(storm::MAX_PODS).for_each(|pod| pods.entry(&pod.workload).or_default().push(pod));
    if storm.workloads.is_empty() || pods.is_empty() {
        return None;
    }
    let cost = |name: &str| storm.workloads.iter().find(|it| it.name == name);
    let cores = storm.cores.round().clamp(1.0, 1024.0);
    let scenario = Scenario {
        give_up_after: HORIZON,
        loads: vec![other_work(storm, cores)],
        workloads: pods.iter().map(|(name, pods)| workload(name, pods, cost(name), cores)).collect(),
        ..Scenario::empty(cores as usize)
    };
    let mut settings = Config::parse(Path::new(""), &storm.settings).unwrap_or_default().settings;
    (settings.observe, settings.paused) = (false, false);
    let unpaced = super::run(&scenario, None, "");
    let paced = super::run(&scenario, Some(&mut Pacer::new(settings, cores.into())), "");

    let mut forecast = Forecast { unpaced: figures(&unpaced), paced: figures(&paced), ..Forecast::default() };
    for (place, (name, pods)) in pods.iter().enumerate() {
        let recorded = pods.iter().map(|pod| pod.probe_kills).fold(0, usize::saturating_add);
        let left = recorded.min(paced.fates.iter().filter(|it| it.workload == place).map(|it| it.kills).sum());
        forecast.kills_prevented = forecast.kills_prevented.saturating_add(recorded - left);
        forecast.kills_left.extend((left > 0).then(|| ((*name).to_owned(), left)));
        forecast.guessed.extend(cost(name).is_none_or(|cost| !cost.measured).then(|| (*name).to_owned()));
    }
    Some(forecast)
}

fn figures(run: &Run) -> Simulated {
    let (summary, seconds) = (run.storm.summary(), |time: Duration| short(time.as_secs_f64()));
    Simulated {
        kills: run.kills(),
        longest_wait_seconds: short(summary.longest_wait.into()),
        median_up_seconds: summary.median.map(seconds),
        last_up_seconds: summary.last.map(seconds),
    }
}

/// Its median, since the peaks are the runtime's own work, which the model has already.
fn other_work(storm: &Storm, cores: f32) -> Load {
    let mut other: Vec<f32> = storm.series.iter().map(|point| point.other).collect();
    other.sort_by(f32::total_cmp);
    let cores = f64::from(other.get(other.len() / 2).map_or(0.0, |other| other.max(0.0).min(cores)));
    Load { cores, eases_to: None, cpu_request: cores, pods: 1, disk_writers: 0.0 }
}

fn workload(name: &str, pods: &[&storm::Pod], cost: Option<&storm::Workload>, cores: f32) -> Workload {
    let arrivals = || pods.iter().filter_map(|pod| Some(pod.changes.first()?.at.min(LAST_ARRIVAL)));
    let (first, last) = (arrivals().fold(LAST_ARRIVAL, f32::min), arrivals().fold(0.0, f32::max));
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    let cost = cost.cloned().unwrap_or(storm::Workload { cpu_seconds: LIGHT, ..storm::Workload::default() });
    Workload {
        name: name.to_owned(),
        namespace: namespace.to_owned(),
        replicas: pods.len(),
        copies: 1,
        quorum: 1,
        arrives_at: time(first),
        arrives_over: time(last - first),
        priority: cost.priority,
        daemon_set: pods.iter().all(|pod| pod.exempt),
        task: cost.task,
        containers: vec![container(&cost, cores)],
        ..Workload::default()
    }
}

fn container(cost: &storm::Workload, cores: f32) -> Container {
    let sane = |value: f32, least: f32, most: f32| f64::from(value.max(least).min(most));
    let (want, cpu_limit) = (sane(cost.cores, 0.1, cores), cost.cpu_limit.map(|limit| sane(limit, 0.01, cores)));
    // Where no start came up, the guess is the pacer's own, or else more than any was seen to do.
    let (seen, tuning) = (sane(cost.cpu_seconds, 0.0, 1e6), Tuning::default());
    let by_probe = cost.budget_seconds.map_or(0.0, |budget| time(budget).as_secs_f64() * tuning.usual_need);
    let guess = (by_probe * want.min(cpu_limit.unwrap_or(want))).max(seen * tuning.variation);
    let work = if cost.measured { seen } else { guess };
    let probe = |delay: f32, period: f32| Probe::new(time(delay), time(period), 1);
    Container {
        cpu_seconds: (work, work),
        cores: want,
        cpu_limit,
        cpu_request: sane(cost.cpu_request, 0.0, cores),
        sleep: time(cost.idle_seconds),
        readiness: cost.probed.then(|| probe(0.0, 1.0)),
        liveness: cost.budget_seconds.map(|budget| probe(budget, 1.0)),
        ..Container::default()
    }
}
