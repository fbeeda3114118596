//! Judges each workload by the worst storm that it could be in. That is all the pods of one of its nodes, starting
//! together on an idle node of the same size.

use std::cmp::Reverse;

use cripace_core::{
    pacer::{Name, Tuning, side_by_side},
    record::startup_probe,
};
use serde::Serialize;

use super::{
    census::{BOTH, Census, Workload},
    storms::Replay,
};

/// A kill counts for this many seconds.
const LATELY: i64 = 7 * 86_400;
/// How many nodes' storms are replayed.
const REPLAYS: usize = 3;

/// The worst comes first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    /// A start was killed lately, or the storm kills it even if starts are light.
    Likely,
    /// The storm kills it if starts are heavy.
    Possible,
    Unknown,
    /// It survives the storm, or has no probe that kills.
    Low,
}

/// A figure that is not known is `None`.
#[derive(Serialize)]
pub struct Finding {
    pub workload: Name,
    pub container: Name,
    pub pods: usize,
    pub risk: Risk,
    /// The start took this long at most, and `least_start_seconds` at least.
    pub start_seconds: Option<f64>,
    pub least_start_seconds: Option<f64>,
    /// `None` if no probe can kill it.
    pub budget_seconds: Option<f64>,
    /// How many times longer the start could take.
    pub room: Option<f64>,
    /// How long it would take in its worst storm, if starts are light and if they are heavy.
    pub simulated_storm_seconds: Option<[f64; 2]>,
    pub killed_seconds_ago: Option<i64>,
    /// The probe that would end the risk.
    pub probe: Option<String>,
    /// It has so little room that pacing cannot be counted on to save it.
    pub needs_probe: bool,
}

impl Census {
    /// The workloads of `namespace`, and the worst storms that they could be in. `cores` gives a node's size.
    pub fn judge(
        &self,
        namespace: Option<&str>,
        cores: impl Fn(&str) -> Option<f64>,
        now: i64,
    ) -> (Vec<Finding>, Vec<Replay>) {
        let (mut worst, mut nodes) = (vec![None::<[f64; 2]>; self.workloads.len()], Vec::new());
        for (node, places) in &self.nodes {
            let Some(cores) = cores(node).filter(|cores| *cores > 0.0) else { continue };
            let pods: Vec<&Workload> = places.iter().filter_map(|place| self.workloads.get(*place)).collect();
            let [light, heavy] = BOTH.map(|assumption| {
                let starts = pods.iter().map(|it| (it.start(assumption, cores), it.request));
                side_by_side(cores, starts.map(|((want, seconds), request)| (want, request, seconds)))
            });
            for (place, (light, heavy)) in places.iter().zip(light.iter().zip(&heavy)) {
                let Some(worst) = worst.get_mut(*place) else { continue };
                let [a, b] = worst.unwrap_or_default();
                *worst = Some([a.max(*light).round(), b.max(*heavy).round()]);
            }
            let kills = |times: &[f64]| {
                let shown = pods.iter().zip(times).filter(|(it, _)| it.is_in(namespace) && it.main.reading.is_some());
                shown.filter(|(it, time)| it.budget().is_some_and(|budget| **time > budget)).count()
            };
            let badness = (kills(&light), kills(&heavy), heavy.iter().copied().fold(0.0, f64::max) as u64);
            nodes.extend(pods.iter().any(|it| it.is_in(namespace)).then_some((Reverse(badness), node, cores, pods)));
        }
        nodes.sort_by_key(|(badness, ..)| *badness);
        let replays = nodes.iter().take(REPLAYS).map(|(_, node, cores, pods)| Replay::of(node, *cores, pods));

        let shown = self.workloads.iter().zip(worst).filter(|(it, _)| it.is_in(namespace) && it.pods > 0);
        let mut findings: Vec<Finding> = shown.map(|(it, storm)| Finding::of(it, storm, now)).collect();
        let rank =
            |it: &Finding| (it.risk, it.killed_seconds_ago.is_none(), (it.room.unwrap_or(f64::MAX) * 10.0) as u64);
        findings.sort_by_cached_key(|it| (rank(it), it.workload.clone()));
        (findings, replays.collect())
    }
}

impl Finding {
    fn of(workload: &Workload, storm: Option<[f64; 2]>, now: i64) -> Self {
        let (reading, budget) = (workload.main.reading, workload.budget());
        let storm = storm.filter(|_| reading.is_some());
        let killed = workload.main.killed.map(|at| (now - at).max(0)).filter(|ago| *ago <= LATELY);
        let risk = match (budget, storm) {
            (None, _) => Risk::Low,
            _ if killed.is_some() => Risk::Likely,
            (Some(budget), Some([light, _])) if light > budget => Risk::Likely,
            (Some(budget), Some([_, heavy])) if heavy > budget => Risk::Possible,
            (_, Some(_)) => Risk::Low,
            (_, None) => Risk::Unknown,
        };
        let is_at_risk = risk <= Risk::Possible;
        let longest = storm.map_or(0.0, |[_, heavy]| heavy).max(budget.unwrap_or(0.0));
        let times = budget.zip(reading);
        Self {
            workload: workload.name.clone(),
            container: workload.main.name.clone(),
            pods: workload.pods,
            risk,
            start_seconds: reading.map(|it| it.most),
            least_start_seconds: reading.map(|it| it.least),
            budget_seconds: budget,
            room: times.map(|(budget, it)| (budget / it.most * 10.0).floor() / 10.0),
            simulated_storm_seconds: storm,
            killed_seconds_ago: killed,
            probe: is_at_risk.then(|| startup_probe(longest)),
            needs_probe: is_at_risk && times.is_some_and(|(budget, it)| it.likely() > Tuning::default().need * budget),
        }
    }
}
