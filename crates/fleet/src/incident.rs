//! Sums up the storms of many nodes, and replays the worst.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
};

use cripace_core::{
    sim,
    storm::{Incident, NodeStorm, Phase, Storm, Totals, Workload, WorkloadTotals},
};

use super::resources::StormRecord;

/// Storms of each mode that are replayed, which takes up to a second each, and that are drawn.
const REPLAYED: usize = 100;
const DRAWN: usize = 6;

/// A record whose data cannot be read still counts, by its overview.
pub fn sum_up(mut records: Vec<StormRecord>) -> Incident {
    records.sort_by_cached_key(|record| record.overview.began_at());
    let (mut workloads, mut costs) = (BTreeMap::new(), HashMap::new());
    for storm in records.iter().filter_map(|record| record.storm().ok()) {
        add_workloads(&mut workloads, &storm);
        costs.extend(storm.workloads.into_iter().filter(|it| it.measured).map(|it| (it.name.clone(), it)));
    }
    let mut workloads: Vec<WorkloadTotals> = workloads.into_values().collect();
    workloads.sort_by_key(|it| Reverse((it.paced_kills, it.unpaced_kills, it.advice.len(), it.pods)));

    records.sort_by_key(|record| Reverse(record.overview.severity()));
    let mut incident = Incident { workloads, ..Incident::default() };
    let mut counted = HashSet::new();
    for record in &records {
        let (it, totals) = (&record.overview, incident.totals.entry(record.overview.mode.clone()).or_default());
        let storm = record.storm().ok();
        let compare = |storm: &Storm| match totals.storms < REPLAYED {
            true => sim::replay(&with_costs(storm.clone(), &costs)),
            false => sim::measure(storm),
        };
        let deleted = storm.as_ref().map_or(0, |storm| storm.summary().deleted);
        let is_unfinished = it.ongoing || storm.as_ref().is_some_and(|storm| storm.ongoing);
        incident.storms.push(NodeStorm {
            node: record.node.clone(),
            pool: record.pool.clone(),
            state: record.state.clone(),
            overview: it.clone(),
            deleted,
            comparison: storm.as_ref().map(compare).unwrap_or_default(),
            workloads: storm.iter().flat_map(|storm| &storm.pods).map(|pod| pod.workload.clone()).collect(),
            detail: storm.filter(|_| totals.storms < DRAWN),
        });
        *totals = Totals {
            storms: totals.storms + 1,
            unfinished: totals.unfinished + usize::from(is_unfinished),
            nodes: totals.nodes + usize::from(counted.insert((&it.mode, &record.node))),
            pods: totals.pods.saturating_add(it.pods),
            up: totals.up.saturating_add(it.up),
            deleted: totals.deleted + deleted,
            held: totals.held.saturating_add(it.held),
            restarts: totals.restarts.saturating_add(it.restarts),
            probe_kills: totals.probe_kills.saturating_add(it.probe_kills),
            unwatched: totals.unwatched + usize::from(it.unwatched),
            longest_wait_seconds: totals.longest_wait_seconds.max(it.longest_wait_seconds),
        };
    }
    incident.nodes = records.iter().map(|record| &record.node).collect::<HashSet<_>>().len();
    incident
}

/// Where probes let no start of a workload finish, another storm may have shown what one costs.
fn with_costs(mut storm: Storm, costs: &HashMap<String, Workload>) -> Storm {
    for own in storm.workloads.iter_mut().filter(|it| !it.measured) {
        if let Some(known) = costs.get(&own.name) {
            (own.cores, own.cpu_seconds, own.idle_seconds) = (known.cores, known.cpu_seconds, known.idle_seconds);
            own.measured = true;
        }
    }
    storm
}

fn add_workloads(all: &mut BTreeMap<String, WorkloadTotals>, storm: &Storm) {
    for pod in &storm.pods {
        let totals = all.entry(pod.workload.clone()).or_default();
        totals.name.clone_from(&pod.workload);
        totals.pods += 1;
        let kills = if storm.mode == "enforce" { &mut totals.paced_kills } else { &mut totals.unpaced_kills };
        *kills = kills.saturating_add(pod.probe_kills);
        totals.longest_wait_seconds = totals.longest_wait_seconds.max(pod.time_in(Phase::Waiting, storm.seconds));
    }
    for workload in &storm.workloads {
        let Some(totals) = all.get_mut(&workload.name) else { continue };
        totals.advice.retain(|old| workload.advice.iter().all(|new| new.subject() != old.subject()));
        totals.advice.extend(workload.advice.iter().cloned());
    }
}
