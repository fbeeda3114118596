//! What a recorded storm would have been like without pacing, and with it.

use std::{collections::BTreeMap, path::Path, time::Duration};

use super::{
    Run, Scenario,
    kubelet::call_cost,
    scenario::{Container, Follows, Load, Probe, Stay, Workload},
};
use crate::{
    config::{Config, Weight},
    pacer::{Kind, Pacer, Settings, Tuning},
    storm::{self, Comparison, Figures, Forecast, Storm, short},
    text::{count, seconds},
};

/// A storm that goes on for longer has failed.
const HORIZON: Duration = Duration::from_secs(1800);
/// The timeout that the kubelet's hook sets.
const CALL_TIMEOUT: Duration = Duration::from_secs(900);
/// The model may miss a recorded figure by this share, or by half of it if the costs had to be changed.
const TOLERATED_SHARE: f32 = 1.0 / 3.0;
/// It may always miss by this many kills or seconds.
const TOLERATED_AMOUNT: f32 = 3.0;
/// A start's measured cost is only a sample: replicas differ, and so do two starts of one pod. A few percent can decide
/// whether a whole wave is killed. So the model takes the first of these multiples of the costs that reproduces the storm.
const COST_FACTORS: [f32; 7] = [1.0, 1.05, 0.95, 1.1, 0.9, 1.2, 0.8];
/// A drain asks again every 5 s to evict a pod that a disruption budget protects, and the replacement takes a moment.
const EVICTION_RETRY: f32 = 6.5;
/// The core-seconds of a start of which nothing is known.
const LIGHT: f32 = 0.1;

fn time(seconds: f32) -> Duration {
    Duration::try_from_secs_f32(seconds.min(4.0 * HORIZON.as_secs_f32())).unwrap_or_default()
}

/// The storm as it was recorded, with no try at a forecast.
pub fn measure(storm: &Storm) -> Comparison {
    let measured = Figures { unwatched: storm.unwatched, seconds: storm.seconds, ..storm.summary().into() };
    Comparison { measured: Some(measured), ..Comparison::default() }
}

/// The storm as it was recorded, and a forecast if the model can reproduce that.
pub fn replay(storm: &Storm) -> Comparison {
    let recorded = measure(storm);
    let forecast = recorded.measured.as_ref().map(|measured| Replay::new(storm)?.forecast(measured));
    let (simulated, no_forecast) = forecast.map_or((None, None), |it| (it.clone().ok(), it.err()));
    Comparison { simulated, no_forecast, ..recorded }
}

struct Replay<'a> {
    storm: &'a Storm,
    /// By workload, in the order of the scenario's.
    pods: BTreeMap<&'a str, Vec<&'a storm::PodTrack>>,
    scenario: Scenario,
    settings: Settings,
}

impl<'a> Replay<'a> {
    fn new(storm: &'a Storm) -> Result<Self, String> {
        let mut pods = BTreeMap::<&str, Vec<&storm::PodTrack>>::new();
        storm.pods.iter().take(storm::MAX_PODS).for_each(|pod| pods.entry(&pod.workload).or_default().push(pod));
        if storm.unwatched {
            return Err("the node could not watch its pods, and so did not know their probes".to_owned());
        } else if storm.mode_changed {
            return Err("pacing was turned off or on during the storm".to_owned());
        } else if storm.workloads.is_empty() || pods.is_empty() {
            return Err("the record does not say what its pods cost to start".to_owned());
        }
        let cores = storm.cores.round().clamp(1.0, 1024.0);
        let scenario = Scenario {
            give_up_after: time(storm.seconds),
            call_timeout: CALL_TIMEOUT,
            loads: vec![other_work(storm, cores)],
            ..Scenario::empty(cores as usize)
        };
        let settings = Config::parse(Path::new(""), &storm.settings).unwrap_or_default().settings;
        Ok(Self { storm, pods, scenario, settings: Settings { observe: false, paused: false, ..settings } })
    }

    /// The pacer knows the costs that the storm measured, since nodes learn them while they observe, and share them.
    fn run(&self, paced: bool) -> Run {
        let mut pacer = Pacer::new(self.settings.clone(), self.scenario.cores as f64);
        let is_measured = |weight: &Weight| cost(self.storm, &weight.workload).is_some_and(|it| it.measured);
        pacer.give(super::true_weights(&self.scenario).into_iter().filter(is_measured).map(Into::into).collect());
        super::run(&self.scenario, paced.then_some(&mut pacer), "")
    }

    /// Runs the storm as it was, with each of the `COST_FACTORS` until one reproduces it. The scenario keeps those costs.
    /// If none does, the error is that of the costs as they were measured.
    fn fit(&mut self, measured: &Figures) -> Result<Run, String> {
        let (storm, cores, mut first_miss) = (self.storm, self.scenario.cores as f32, None);
        for factor in COST_FACTORS {
            let model = |(name, pods): (&&str, &Vec<_>)| workload(name, pods, cost(storm, name), factor, cores);
            self.scenario.workloads = self.pods.iter().map(model).collect();
            let control = self.run(storm.mode == "enforce");
            let share = if factor == 1.0 { TOLERATED_SHARE } else { TOLERATED_SHARE / 2.0 };
            match check(&figures(&control, None), measured, share) {
                Ok(()) => return Ok(control),
                Err(miss) => first_miss = first_miss.or(Some(miss)),
            }
        }
        Err(first_miss.unwrap_or_default())
    }

    fn forecast(mut self, measured: &Figures) -> Result<Forecast, String> {
        // The control is cut off where the record is, and loses the pods that were deleted.
        if !self.storm.ongoing {
            self.scenario.give_up_after += self.scenario.give_up_after.mul_f32(TOLERATED_SHARE);
        }
        let control = self.fit(measured)?;

        self.scenario.give_up_after += HORIZON;
        self.scenario.workloads.iter_mut().flat_map(|it| &mut it.stays).for_each(|stay| stay.leaves = None);
        let (unpaced, paced) = (self.run(false), self.run(true));
        // The model has no serving pods, so it only says how much more or less they would have waited.
        let wait = measured.serving_wait_seconds.filter(|_| control.crowding > 0.0);
        let scale = wait.map(|wait| f64::from(wait) / control.crowding);
        let mut forecast =
            Forecast { unpaced: figures(&unpaced, scale), paced: figures(&paced, scale), ..Forecast::default() };
        for (place, (name, pods)) in self.pods.iter().enumerate() {
            let recorded = pods.iter().map(|pod| pod.probe_kills).fold(0, usize::saturating_add);
            let left = recorded.min(paced.results.iter().filter(|it| it.workload == place).map(|it| it.kills).sum());
            forecast.kills_prevented = forecast.kills_prevented.saturating_add(recorded - left);
            forecast.kills_left.extend((left > 0).then(|| ((*name).to_owned(), left)));
            forecast.guessed.extend(cost(self.storm, name).is_none_or(|it| !it.measured).then(|| (*name).to_owned()));
        }
        Ok(forecast)
    }
}

fn cost<'a>(storm: &'a Storm, workload: &str) -> Option<&'a storm::Workload> {
    storm.workloads.iter().find(|it| it.name == workload)
}

/// Says how the model's run differs from the recorded one, if it does so by more than this `share`. Once probes
/// kill, the times are those of the kubelet's back-offs, and say little about the model.
fn check(model: &Figures, real: &Figures, share: f32) -> Result<(), String> {
    let misses = |model: f32, real: f32| (model - real).abs() > (share * real).max(TOLERATED_AMOUNT);
    if misses(model.kills as f32, real.kills as f32) {
        return Err(format!("the model has {} where there were {}", count(model.kills, "kill"), real.kills));
    }
    let times = [
        ("median", model.median_to_ready_seconds, real.median_to_ready_seconds),
        ("longest", model.longest_to_ready_seconds, real.longest_to_ready_seconds),
    ];
    for (name, model, real) in times.into_iter().filter(|_| real.kills == 0) {
        if let Some(real) = real.filter(|real| model.is_none_or(|model| misses(model, *real))) {
            let model = model.map_or("no end".to_owned(), |model| seconds(model.into()));
            return Err(format!(
                "the model has {model} for the {name} time to Ready, which was {}",
                seconds(real.into())
            ));
        }
    }
    Ok(())
}

/// `serving_wait` is in seconds for each unit of the run's crowding.
fn figures(run: &Run, serving_wait: Option<f64>) -> Figures {
    let longest_wait = run.results.iter().map(|result| result.waited).max().unwrap_or_default();
    Figures {
        kills: run.kills(),
        longest_wait_seconds: short(longest_wait.as_secs_f64()),
        serving_wait_seconds: serving_wait.map(|scale| short(scale * run.crowding)),
        seconds: run.storm.seconds,
        ..run.storm.summary().into()
    }
}

/// A steady load that uses as much CPU in all as other work did. The model has the runtime's work on calls already.
fn other_work(storm: &Storm, cores: f32) -> Load {
    let begins = [0.0].into_iter().chain(storm.series.iter().map(|point| point.at));
    let used: f32 = storm.series.iter().zip(begins).map(|(point, from)| point.other * (point.at - from)).sum();
    let [sandbox, create, start] = [Kind::Sandbox, Kind::Create, Kind::Start].map(|call| call_cost(call).0 as f32);
    let calls: f32 = storm.pods.iter().map(|pod| sandbox + (create + start) * (pod.restart_count as f32 + 1.0)).sum();
    let cores = f64::from(((used - calls) / storm.seconds.max(1.0)).max(0.0).min(cores));
    Load { cores, eases_to: None, cpu_request: cores, pods: 1, disk_writers: 0.0 }
}

fn arrival(pod: &storm::PodTrack) -> f32 {
    pod.changes.first().map_or(0.0, |change| change.at)
}

/// Under a disruption budget each pod that becomes Ready lets a drain send one more, so pacing changes the arrivals too.
/// That is taken to have happened if every pod after a workload's first few came just after one of them was Ready.
fn stays(pods: &[&storm::PodTrack]) -> Vec<Stay> {
    let (mut pods, mut readies) = (pods.to_vec(), Vec::from_iter(pods.iter().filter_map(|pod| pod.up_at())));
    pods.sort_by(|a, b| arrival(a).total_cmp(&arrival(b)));
    readies.sort_by(f32::total_cmp);
    let first_few = pods.iter().filter(|pod| readies.first().is_none_or(|ready| arrival(pod) < *ready)).count();
    let follows = |(place, pod): (usize, &&storm::PodTrack)| {
        // A pod that is Ready and then fails its probe lets none go, so it may be a later one that did.
        let mut delays = readies.iter().skip(place).map(|ready| arrival(pod) - ready);
        let after = delays.find(|after| (0.0..=EVICTION_RETRY).contains(after))?;
        Some(Follows { ready: place + 1, after: time(after) })
    };
    let later: Option<Vec<Follows>> = pods.iter().skip(first_few).enumerate().map(follows).collect();
    let stay = |(place, pod): (usize, &&storm::PodTrack)| {
        let (arrives, follows) =
            (time(arrival(pod)), later.as_ref().and_then(|it| it.get(place.checked_sub(first_few.max(1))?)));
        Stay { arrives, leaves: pod.deleted_at().map(|at| time(at).max(arrives)), follows: follows.copied() }
    };
    pods.iter().enumerate().map(stay).collect()
}

fn workload(
    name: &str,
    pods: &[&storm::PodTrack],
    cost: Option<&storm::Workload>,
    factor: f32,
    cores: f32,
) -> Workload {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    let cost = cost.cloned().unwrap_or(storm::Workload { cpu_seconds: LIGHT, ..storm::Workload::default() });
    let cost = storm::Workload { cpu_seconds: factor * cost.cpu_seconds, ..cost };
    Workload {
        name: name.to_owned(),
        namespace: namespace.to_owned(),
        replicas: pods.len(),
        copies: 1,
        quorum: 1,
        stays: stays(pods),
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
        readiness: cost.probed.then(|| probe(0.0, (2.0 * cost.lag_seconds).max(1.0))),
        liveness: cost.killed_after_seconds.map(|age| age - 0.5).or(cost.budget_seconds).map(|age| probe(age, 1.0)),
        ..Container::default()
    }
}
