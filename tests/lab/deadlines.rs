//! A queue that outlasts the kubelet's deadlines, so that pods are refused and come back.

use std::{collections::HashSet, thread, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    driver::{
        Setup, node, secs, wait_for,
        workload::{Workload, shell},
    },
    ensure_no_restarts, on_the_node,
};

const REQUEST_TIMEOUT: Duration = secs(6);
/// `RunPodSandbox` has twice the timeout, which is the longest deadline of the three.
const DEADLINE: Duration = secs(12);
/// The kubelet retries a refused pod within this time.
const ABSENCE: Duration = secs(16);
/// Half are Jobs.
const PODS: usize = 24;

/// The pods that have an event from the kubelet about a refusal by cripace.
fn refused() -> Result<HashSet<String>> {
    let events = node::kubectl(&["get", "events", "-o", "custom-columns=POD:involvedObject.name,MESSAGE:message"])?;
    let refusals = events.lines().filter(|line| line.starts_with("ranked") && line.contains("cripace is pacing"));
    Ok(refusals.filter_map(|line| line.split(' ').next()).map(str::to_owned).collect())
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn a_queue_longer_than_the_deadline_costs_no_restart_and_keeps_its_order() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&Setup { request_timeout: REQUEST_TIMEOUT, ..Setup::pacing("max_starting = 1") })?;
        // One by one, so that they reach cripace in a known order.
        for rank in 0..PODS {
            let name = format!("ranked{rank:02}");
            let job = |policy| Workload::new(&name, shell("main", "true")).with("restartPolicy", json!(policy)).job();
            lab.create(&[match rank % 4 {
                1 => job("Never"),
                3 => job("OnFailure"),
                _ => Workload::serving_after(&name, "sleep 1").pod(),
            }])?;
            thread::sleep(Duration::from_millis(50));
        }
        let pods = lab.wait_for_pods("ranked", PODS, secs(180), |pod| {
            !pod.starts.is_empty() && (pod.ready().is_some() || pod.now().phase == "Succeeded")
        })?;
        // No probe can kill these pods, but the kubelet counts a refused `StartContainer` as a restart.
        ensure_no_restarts(&pods)?;
        wait_for("every Job to succeed", secs(20), || {
            let succeeded = node::kubectl(&["get", "jobs", "-o", "jsonpath={.items[*].status.succeeded}"])?;
            Ok(succeeded.split(' ').eq(["1"; PODS / 2]))
        })?;
        ensure!(lab.pods("ranked").len() == PODS, "a Job needed a second pod");

        // The nth start is when the pod of rank n would have gone, had it never been away.
        let mut order: Vec<usize> = (0..PODS).collect();
        order.sort_by_key(|rank| pods[*rank].starts[0]);
        let turn = |place: usize| pods[order[place]].starts[0];
        let late = (0..PODS).map(|rank| pods[rank].starts[0].saturating_duration_since(turn(rank))).max();
        let moved = order.iter().enumerate().map(|(place, rank)| place.abs_diff(*rank)).sum::<usize>() as f64;
        let (late, moved) = (late.unwrap_or_default(), moved / PODS as f64);
        let (length, refused) = (turn(PODS - 1) - pods[0].arrived(), refused()?.len());
        print!("a queue of {length:.0?}, {refused} pods refused, order {order:?}, ");
        print!("{moved:.1} places from their ranks on average, at most {late:.1?} late ");

        ensure!(length >= 3 * DEADLINE && refused >= PODS / 2, "the queue was too short to show anything");
        // A pod can be away when its turn comes twice: for its sandbox, and for its slot.
        ensure!(late <= 2 * ABSENCE, "a pod started {late:?} after its turn");
        // A shuffle moves each by a third of the queue.
        ensure!(moved <= PODS as f64 / 6.0, "the order was not kept");
        Ok(())
    })
}
