//! One generated storm, paced against unpaced and against the best fixed limit.

use std::time::Duration;

use serde::Serialize;

use super::{
    figures::Figures,
    fixed::{self, Fixed},
    mixed::SLACK,
    recipe::Recipe,
    storm::{Knowledge, Storm},
};
use crate::{
    pacer::{Limit, Pacer, Settings},
    sim::{self, Run, scenario::Workload},
};

/// The last pod is slow if it takes this many times its unpaced time, and `SLOW_SECONDS` more.
const SLOW_FACTOR: f64 = 1.25;
/// This allows for storms that are over in a few seconds.
const SLOW_SECONDS: f64 = 10.0;
/// A pod is cheap if it needs fewer core-seconds than this.
const CHEAP_WORK: f64 = 1.0;
/// A cheap pod is late if pacing costs it more seconds than this.
const CHEAP_DELAY: f64 = 30.0;
/// Cheap pods are expected to be on time only in storms with up to this many unknown workloads.
pub(super) const FEW_UNKNOWN: usize = 5;

/// Unpaced, then paced. Times are in seconds, and `None` if they never came.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub number: u64,
    pub cores: usize,
    pub pods: usize,
    pub unknown_workloads: usize,
    /// It is the node's first storm with a workload that sleeps before its work, or waits asleep for another.
    pub first_with_sleepers: bool,
    /// Pods that were killed or failed under cripace, and not without it.
    pub harmed_pods: usize,
    pub kills: [usize; 2],
    pub median: [Option<f64>; 2],
    pub last: [Option<f64>; 2],
    pub figures: [Figures; 2],
    /// If the node's weights were wrong or scanned: the kills that it would have had with none.
    pub kills_knowing_nothing: Option<usize>,
    /// Why the last pod was slow, if it was.
    pub slow: Option<&'static str>,
    /// The seconds that each cheap pod lost.
    #[serde(skip)]
    pub cheap_losses: Vec<f64>,
    pub cheap_late: usize,
    pub refused_creates: usize,
    /// If it was looked for.
    pub best_fixed: Option<Fixed>,
}

fn sleeps(workload: &Workload) -> bool {
    let waits = workload.needs.is_some() || workload.quorum > 1;
    workload.containers.iter().any(|it| it.cpu_seconds.1 >= CHEAP_WORK && (!it.sleep.is_zero() || (waits && !it.spins)))
}

/// `pacer` makes a pacer for a node of so many cores.
pub fn judge(recipe: &Recipe, number: u64, pacer: impl Fn(f64) -> Pacer) -> Verdict {
    let storm = &recipe.storm(number);
    let Storm { scenario, knowledge, hopeless } = storm;
    let mut paced = pacer(scenario.cores as f64);
    knowledge.teach(&mut paced, scenario, || pacer(scenario.cores as f64), (recipe.seed, number));
    let is_first = *knowledge == Knowledge::None;
    let runs = [sim::run(scenario, None, ""), sim::run(scenario, Some(&mut paced), "")];
    let [free, held] = &runs;
    let counted: Vec<usize> =
        (0..).zip(&free.results).filter(|(_, it)| !hopeless.contains(&it.workload)).map(|it| it.0).collect();
    let ready = |run: &Run, pod: usize| run.results[pod].ready.as_ref().map_or(f64::INFINITY, Duration::as_secs_f64);
    let sorted = runs.each_ref().map(|run| {
        let mut pods = counted.clone();
        pods.sort_by(|a, b| ready(run, *a).total_cmp(&ready(run, *b)));
        pods
    });
    let time =
        |place: usize| [0, 1].map(|run| Some(ready(&runs[run], *sorted[run].get(place)?)).filter(|it| it.is_finite()));
    let last = time(counted.len().saturating_sub(1));
    let is_slow = last[0].is_some_and(|free| last[1].is_none_or(|held| held > SLOW_FACTOR * free + SLOW_SECONDS));

    // A task survives unpaced if it has the slack to spare.
    let survives = |pod: &usize| {
        let result = &free.results[*pod];
        let due = scenario.workloads[result.workload].deadline.map(|deadline| result.arrived + deadline - SLACK);
        result.kills == 0 && result.ready.is_some_and(|ready| due.is_none_or(|due| ready <= due))
    };
    let is_cheap = |pod: &&usize| {
        let (result, workload) = (&free.results[**pod], &scenario.workloads[free.results[**pod].workload]);
        result.work < CHEAP_WORK && workload.needs.is_none() && ready(free, **pod).is_finite()
    };
    let cheap_losses: Vec<f64> =
        counted.iter().filter(is_cheap).map(|pod| ready(held, *pod) - ready(free, *pod)).collect();
    let kills = |run: &Run| counted.iter().map(|pod| run.results[*pod].kills).sum();
    Verdict {
        number,
        cores: scenario.cores,
        pods: free.results.len(),
        unknown_workloads: if is_first { scenario.workloads.iter().map(|it| it.copies).sum() } else { 0 },
        first_with_sleepers: is_first && scenario.workloads.iter().any(sleeps),
        harmed_pods: counted
            .iter()
            .filter(|pod| survives(pod) && (held.results[**pod].kills > 0 || held.results[**pod].failed))
            .count(),
        kills: runs.each_ref().map(kills),
        figures: runs.each_ref().map(|run| Figures::of(scenario, counted.iter().map(|pod| &run.results[*pod]))),
        kills_knowing_nothing: matches!(knowledge, Knowledge::Wrong | Knowledge::Scanned)
            .then(|| kills(&sim::run(scenario, Some(&mut pacer(scenario.cores as f64)), ""))),
        median: time(counted.len().saturating_sub(1) / 2),
        last,
        slow: sorted[1].last().filter(|_| is_slow).map(|pod| cause(storm, held, *pod)),
        cheap_late: cheap_losses.iter().filter(|loss| **loss > CHEAP_DELAY).count(),
        cheap_losses,
        refused_creates: held.results.iter().map(|result| result.refused_creates).sum(),
        best_fixed: recipe.against_fixed.then(|| best_fixed(storm, &counted)),
    }
}

/// Only the `counted` pods are judged.
fn best_fixed(Storm { scenario, .. }: &Storm, counted: &[usize]) -> Fixed {
    let run = |max_starting: usize| {
        let settings = Settings { max_starting: Some(max_starting), ..Settings::default() };
        let results = sim::run(scenario, Some(&mut Pacer::new(settings, scenario.cores as f64)), "").results;
        let mut ready: Vec<Duration> = counted.iter().filter_map(|pod| results[*pod].ready).collect();
        ready.sort();
        let (time, last) =
            (|place: usize| ready.get(place).map(Duration::as_secs_f64), counted.len().saturating_sub(1));
        let kills = counted.iter().map(|pod| results[*pod].kills).sum();
        let figures = Figures::of(scenario, counted.iter().map(|pod| &results[*pod]));
        Fixed { max_starting, kills, median: time(last / 2), last: time(last), figures }
    };
    // Most starts want about two cores.
    let free = scenario.shared_cores() - scenario.loads.iter().map(|load| load.cores).sum::<f64>();
    fixed::best((free / 2.0).ceil() as usize, counted.len(), run)
}

/// What kept `pod` from being Ready sooner.
fn cause(storm: &Storm, run: &Run, pod: usize) -> &'static str {
    let (result, workloads) = (&run.results[pod], &storm.scenario.workloads);
    match result.hold.filter(|(held, _)| held.as_secs() > 0).map(|(_, limit)| limit) {
        _ if result.kills > 0 => "killed by a probe",
        _ if workloads[result.workload].needs.is_some() || workloads[result.workload].quorum > 1 => {
            "waited for a held pod"
        }
        Some(Limit::Slots) => "held for CPU",
        Some(Limit::Probes) => "held for a probe",
        Some(Limit::Namespace) => "held by its namespace's rule",
        Some(Limit::Disk) => "held for the disk",
        Some(Limit::Tokens | Limit::InFlight | Limit::Runtime) => "held by the rate",
        None => "slowed by pods that came later",
    }
}
