//! Two workers that share their weights, and that share a storm.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{
    driver::{
        node::{self, kubectl},
        reported,
        workload::Workload,
    },
    support::{chart, eventually, note, pods::Pods, reader::Reader, worker::Worker},
};

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_node_meets_an_evacuation_with_what_another_has_learned() -> Result<()> {
    let (workers, pods) = ([Worker::with_image("one")?, Worker::with_image("two")?], Pods::watch()?);
    for worker in &workers {
        worker.load(&node::image_archive("tomcat")?)?;
        worker.run("mkdir -p /run/lab/case")?;
    }
    chart::install(&[])?;
    kubectl(&["cordon", "two"])?;
    pods.create(&reported::config_server().then)?;
    pods.wait_until_ready("client", 10)?;
    workers[1].wait_for_measured_weight("default/client")?;
    ensure!(!workers[1].run("cripace weights")?.contains("client"), "two has weights of its own");

    kubectl(&["uncordon", "two"])?;
    kubectl(&["cordon", "one"])?;
    let earlier: Vec<String> = pods.named("c").into_iter().map(|pod| pod.name).collect();
    kubectl(&["delete", "pods", "--all", "--wait=false"])?;
    let evacuated = || Vec::from_iter(pods.named("c").into_iter().filter(|pod| !earlier.contains(&pod.name)));
    workers[1].wait_until_holding()?;
    let status = workers[1].status()?;
    let has_estimate = |pod: &serde_json::Value| pod["estimate_seconds"].is_number();
    ensure!(status["pods"].as_array().context("no pods")?.iter().any(has_estimate), "no pod has an estimate: {status}");
    eventually("all Ready on two", || Ok(evacuated().iter().filter(|pod| pod.now().ready).count() == 11))?;
    ensure!(evacuated().iter().all(|pod| pod.kills() == 0), "a pod was killed");
    Ok(())
}

/// Six pods land on the worker `one` while `two` is cordoned, and the cordon is then lifted. This returns the time until
/// all are Ready, and the number of those that were deleted on the way.
fn storm(pods: &Pods, workload: &Workload) -> Result<(Duration, usize)> {
    const PODS: usize = 6;
    kubectl(&["cordon", "two"])?;
    let began = Instant::now();
    pods.create(&[workload.deployment(PODS)])?;
    let nodes = || kubectl(&["get", "pods", "--output=jsonpath={.items[*].spec.nodeName}"]);
    eventually("all on one", || Ok(nodes()?.matches("one").count() == PODS))?;
    kubectl(&["uncordon", "two"])?;
    (1..=PODS).try_for_each(|ready| pods.wait_until_ready(&workload.name, ready).map(drop))?;
    let (took, all) = (began.elapsed(), pods.named(&workload.name));
    ensure!(all.iter().all(|pod| pod.kills() == 0), "a pod was killed");
    ensure!(all.iter().all(|pod| pod.gone.is_none() || pod.starts.is_empty()), "a pod that had started was deleted");
    note(&format!("the last was Ready after {took:.0?}, and they are on {}", nodes()?));
    Ok((took, all.len() - PODS))
}

fn workers_with_a_core_each(image: &str) -> Result<[Worker; 2]> {
    let workers = [Worker::on_core("one", 0)?, Worker::on_core("two", 1)?];
    workers.iter().try_for_each(|worker| worker.load(&node::image_archive(image)?))?;
    Ok(workers)
}

fn puppet(name: &str) -> Workload {
    Workload::puppet(name).killed_after(Duration::from_secs(120))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_storm_spreads() -> Result<()> {
    let (_workers, pods) = (workers_with_a_core_each("puppet")?, Pods::watch()?);
    chart::install(&["spread.enabled=true"])?;
    ensure_spreads(&pods).map(drop)
}

fn ensure_spreads(pods: &Pods) -> Result<Duration> {
    let (took, moves) = storm(pods, &puppet("spread"))?;
    ensure!((2..=3).contains(&moves), "{moves} pods were moved");
    let nodes = kubectl(&["get", "pods", "--output=jsonpath={.items[*].spec.nodeName}"])?;
    ensure!(nodes.matches("two").count() == moves, "{moves} pods were moved, and the Ready ones are on {nodes}");
    let reader = Reader::new()?;
    let events = reader.sees("get events --field-selector=reason=QueuedPodMoved", &["replicaset/spread-"])?;
    ensure!(events.matches("QueuedPodMoved").count() == moves, "not every move has its event");
    reader.sees("cripace report", &[&format!("Moved: {moves} queued pods."), "was moved from one"])?;
    eventually("no taint", || Ok(kubectl(&["get", "nodes", "--output=jsonpath={..taints}"])?.is_empty()))?;
    Ok(took)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn spreading_stops_without_replacements() -> Result<()> {
    const PODS: usize = 12;
    let (_workers, pods) = ([Worker::with_image("one")?, Worker::with_image("two")?], Pods::watch()?);
    chart::install(&["spread.enabled=true", "config.pacing.max_starting=1"])?;
    kubectl(&["cordon", "two"])?;
    let slow = |name: &str| Workload::serving_after(name, "sleep 8");
    pods.create(&[slow("free").deployment(PODS), slow("tied").with("nodeName", json!("one")).deployment(3)])?;
    let nodes = || kubectl(&["get", "pods", "--output=jsonpath={.items[*].spec.nodeName}"]);
    eventually("all on one", || Ok(nodes()?.matches("one").count() == PODS + 3))?;
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    pods.create(&[json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "down"},
        "webhooks": [{
            "name": "down.lab.local", "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
            "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"],
        }],
    })])?;
    kubectl(&["uncordon", "two"])?;
    let deleted = |name: &str| pods.named(name).iter().filter(|pod| pod.gone.is_some()).count();
    eventually("the first move", || Ok(deleted("free") > 0))?;
    for ready in 1..PODS {
        ensure!(
            deleted("free") == 1 && deleted("tied") == 0,
            "{} and {} were deleted",
            deleted("free"),
            deleted("tied")
        );
        pods.wait_until_ready("free", ready)?;
    }
    Ok(())
}

/// It prints its ratio, and requires none.
#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn benchmark_spreading_against_pacing_alone() -> Result<()> {
    let (_workers, pods) = (workers_with_a_core_each("puppet")?, Pods::watch()?);
    chart::install(&["spread.enabled=true"])?;
    let spread = ensure_spreads(&pods)?;
    kubectl(&["delete", "deployment", "spread", "--cascade=foreground"])?;
    chart::upgrade(&[])?;
    chart::in_namespace(&["rollout", "status", "deployment/cripace-controller"])?;
    let (alone, moves) = storm(&pods, &puppet("alone"))?;
    ensure!(moves == 0, "{moves} pods were moved with spreading off");
    note(
        &json!({"spread": spread.as_secs(), "alone": alone.as_secs(), "ratio": spread.div_duration_f64(alone)})
            .to_string(),
    );
    Ok(())
}
