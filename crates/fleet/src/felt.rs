//! Works out what users felt from the nodes' storms, the held drains and the controller's log of outages. Times are in
//! Unix seconds.

use std::collections::BTreeMap;

use cripace_core::{
    storm::{Felt, Figures, HeldDrain, Incident, NodeStorm, Outage, OutageLog, Seconds},
    text::{count, seconds},
};

/// The key of the held drains among the modes.
const HELD: &str = "held";
/// An outage that began up to this long before a storm belongs to it, since a lost node's pods are replaced only after
/// five minutes. A workload that was out for longer was broken already.
const LEAD: f64 = 600.0;
/// The clocks of two nodes, and a time that is rounded, may differ by this much.
const SLACK: f64 = 2.0;
/// The controller writes the end of an outage within this time, so one with no end is known to have lasted only until then.
const WRITTEN_WITHIN: f64 = 12.0;

/// One storm or one held drain.
struct Part<'a> {
    began: f64,
    /// Until its last pod was up.
    length: Seconds,
    out_of_service: Seconds,
    workloads: BTreeMap<&'a str, FirstUp>,
}

/// When a workload's first pod was up, and when it would have been. Both are from the beginning of the part.
#[derive(Clone, Copy, Default)]
struct FirstUp {
    measured: Option<f32>,
    simulated: Option<f32>,
    /// No simulated pod was up, so that time is when the simulation ended.
    never: bool,
}

/// `now` is the last time at which a controller is known to have been watching.
pub fn add(incident: &mut Incident, log: &OutageLog, now: f64) {
    let mut groups = BTreeMap::<&str, Vec<Part<'_>>>::new();
    for storm in &incident.storms {
        groups.entry(&storm.overview.mode).or_default().extend(Part::of_storm(storm));
    }
    incident.held_drains.iter().for_each(|drain| groups.entry(HELD).or_default().push(Part::of_drain(drain)));
    let felt = groups.into_iter().filter(|(_, parts)| !parts.is_empty());
    incident.felt = felt.map(|(mode, parts)| (mode.to_owned(), sum_up(parts, log, now))).collect();
}

impl<'a> Part<'a> {
    fn of_storm(storm: &'a NodeStorm) -> Option<Self> {
        let (real, forecast) = (storm.comparison.measured.as_ref()?, storm.comparison.simulated.as_ref());
        let other = forecast.map(|it| if storm.overview.mode == "enforce" { &it.unpaced } else { &it.paced });
        let (unfinished, simulated_unfinished) =
            (real.last_up_seconds.is_none(), other.is_some_and(|it| it.last_up_seconds.is_none()));
        let first_up = |figures: &Figures, workload: &str| figures.first_up.get(workload).copied();
        let times = |name: &'a String| {
            let simulated = other.map(|it| first_up(it, name).unwrap_or(it.seconds));
            let never = other.is_some_and(|it| first_up(it, name).is_none());
            (&**name, FirstUp { measured: first_up(real, name), simulated, never })
        };
        Some(Self {
            began: storm.overview.began_at() as f64,
            length: Seconds {
                measured: real.last_up_seconds.map_or(storm.overview.seconds, f64::from),
                unfinished,
                simulated: other.map(|it| it.last_up_seconds.unwrap_or(it.seconds).into()),
                simulated_unfinished,
            },
            out_of_service: Seconds {
                measured: real.out_of_service_seconds.into(),
                unfinished,
                simulated: other.map(|it| it.out_of_service_seconds.into()),
                simulated_unfinished,
            },
            workloads: storm.workloads.iter().map(times).collect(),
        })
    }

    fn of_drain(drain: &'a HeldDrain) -> Self {
        let measured = drain.updated.saturating_sub(drain.began) as f64;
        let measured = drain.pods.iter().filter_map(|it| it.replaced).fold(measured, f64::max);
        let out = drain.pods.iter().filter_map(|it| Some((it.replaced.unwrap_or(measured) - it.evicted?).max(0.0)));
        let unfinished = drain.pods.iter().any(|it| it.waiting || (it.evicted.is_some() && it.replaced.is_none()));
        let length = Seconds { measured, unfinished, ..Seconds::default() };
        Self {
            began: drain.began as f64,
            length,
            out_of_service: Seconds { measured: out.fold(0.0, |a, b| a + b), ..length },
            workloads: drain.pods.iter().map(|it| (&*it.workload, FirstUp::default())).collect(),
        }
    }

    fn ended(&self) -> f64 {
        self.began + self.length.measured
    }
}

fn sum_up(mut parts: Vec<Part<'_>>, log: &OutageLog, now: f64) -> Felt {
    parts.sort_by(|a, b| a.began.total_cmp(&b.began));
    let mut evacuations: Vec<(f64, Seconds)> = Vec::new();
    for Part { began, length, .. } in &parts {
        match evacuations.last_mut().filter(|(first, all)| *began <= first + all.measured + SLACK) {
            Some((first, all)) => *all = all.with(*length, |so_far, own| so_far.max(began - *first + own)),
            None => evacuations.push((*began, *length)),
        }
    }
    let total: f64 = evacuations.iter().map(|(_, it)| it.measured).sum();
    let watched: f64 = evacuations.iter().map(|(began, it)| watched(log, *began, began + it.measured, now)).sum();
    let simulated = parts.iter().filter(|it| it.out_of_service.simulated.is_some()).count();
    let unseen = [
        (watched == 0.0).then(|| {
            "No controller was watching, so it is not known whether each workload had a Ready pod.".to_owned()
        }),
        (watched > 0.0 && total - watched > SLACK).then(|| {
            format!(
                "For {} no controller was watching, so a short time with no Ready pod may be missing.",
                seconds(total - watched)
            )
        }),
        (simulated > 0 && simulated < parts.len()).then(|| {
            format!(
                "There is no forecast for {}, so those count as measured in both columns.",
                count(parts.len() - simulated, "storm")
            )
        }),
    ];
    Felt {
        unserved: (watched > 0.0).then(|| unserved(&parts, log, now)),
        out_of_service: parts.iter().map(|it| it.out_of_service).fold(Seconds::default(), Seconds::plus),
        longest_evacuation: evacuations
            .iter()
            .map(|(_, it)| *it)
            .max_by(|a, b| a.measured.total_cmp(&b.measured))
            .unwrap_or_default(),
        unseen: unseen.into_iter().flatten().collect(),
    }
}

/// For how many seconds between `from` and `until` a controller was watching.
fn watched(log: &OutageLog, from: f64, until: f64, now: f64) -> f64 {
    log.watched.iter().map(|(began, ended)| (ended.unwrap_or(now).min(until) - began.max(from)).max(0.0)).sum()
}

fn unserved(parts: &[Part<'_>], log: &OutageLog, now: f64) -> Vec<(String, Seconds)> {
    let mut by_workload = BTreeMap::<&str, Vec<&Part<'_>>>::new();
    parts
        .iter()
        .for_each(|part| part.workloads.keys().for_each(|name| by_workload.entry(name).or_default().push(part)));
    let mut all = BTreeMap::<&str, Seconds>::new();
    for outage in &log.outages {
        let overlaps = |it: &&&Part<'_>| {
            (it.began - LEAD..it.ended()).contains(&outage.from)
                && outage.until.is_none_or(|until| until >= it.began + SLACK)
        };
        let own = Vec::from_iter(by_workload.get(&*outage.workload).into_iter().flatten().filter(overlaps).copied());
        if !own.is_empty() {
            let sum = all.entry(&outage.workload).or_default();
            *sum = sum.plus(length(outage, &own, now));
        }
    }
    let mut all = Vec::from_iter(all.into_iter().map(|(name, it)| (name.to_owned(), it)));
    all.sort_by(|a, b| b.1.measured.total_cmp(&a.1.measured));
    all
}

/// In the forecast, an outage ends when the workload's first simulated pod is up.
fn length(outage: &Outage, parts: &[&Part<'_>], now: f64) -> Seconds {
    let until = outage.until.unwrap_or(now - WRITTEN_WITHIN);
    let first = |pick: fn(FirstUp) -> Option<f32>| {
        let times =
            parts.iter().filter_map(|it| Some(it.began + f64::from(pick(*it.workloads.get(&*outage.workload)?)?)));
        times.reduce(f64::min)
    };
    let real = first(|it| it.measured).unwrap_or(until);
    // It may have been ended by a pod on a node with no storm, or have come after the first pod was up.
    let is_ended_by_it = (real - until).abs() <= 2.0 * SLACK;
    let measured = (until - outage.from).max(0.0);
    let simulated = first(|it| it.simulated).map(|other| match is_ended_by_it {
        true => (measured + other - real).max(0.0),
        false => measured.min((other - outage.from).max(0.0)),
    });
    let never =
        first(|it| it.simulated.filter(|_| !it.never)).is_none() && (is_ended_by_it || simulated < Some(measured));
    Seconds {
        measured,
        unfinished: outage.until.is_none(),
        simulated,
        simulated_unfinished: simulated.is_some() && never,
    }
}
