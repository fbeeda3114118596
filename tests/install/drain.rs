//! A drain under disruption budgets, first observed and then paced, beside what the report forecast of it.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    driver::{
        node::{self, kubectl},
        solo,
        workload::Workload,
    },
    support::{
        chart, eventually, note,
        pods::Pods,
        reader::{Reader, storms},
        worker::Worker,
    },
};

/// The first two have only a liveness probe, and the others a generous startup probe.
const SERVICES: [&str; 4] = ["cart", "search", "orders", "mail"];
const REPLICAS: usize = 3;
const PODS: usize = SERVICES.len() * REPLICAS;

fn service(place: usize, name: &str, tomcat: &Workload) -> [Value; 2] {
    let mut workload = tomcat.clone();
    workload.name = name.to_owned();
    if place >= 2 {
        workload = workload.patient();
    }
    let budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": name}}},
    });
    [workload.deployment(REPLICAS), budget]
}

pub fn wait_until_serving(pods: &Pods) -> Result<()> {
    let serving = || pods.named("").iter().filter(|pod| pod.gone.is_none() && pod.now().ready).count();
    eventually("every pod Ready", || Ok(serving() == PODS))
}

/// Returns the report's account of the storm, once that is over.
fn drain(from: &Worker, to: &Worker, mode: &str, pods: &Pods, reader: &Reader) -> Result<Value> {
    chart::upgrade(&[&format!("config.mode={mode}")])?;
    let state = if mode == "observe" { "observing" } else { "active" };
    eventually(state, || {
        Ok(reader.json("cripace status")?["nodes"]
            .as_array()
            .is_some_and(|all| all.len() == 2 && all.iter().all(|it| it["state"] == state && it["mode"] == mode)))
    })?;
    kubectl(&["uncordon", to.name])?;
    let began = jiff::Timestamp::now();
    kubectl(&["drain", from.name, "--ignore-daemonsets", "--timeout=8m"])?;
    note(&format!("{} is drained", from.name));
    wait_until_serving(pods)?;

    let (line, mut found) = (format!("cripace report --since={began}"), None);
    eventually("the finished storm", || {
        let is_it = |storm: &&Value| storm["node"] == to.name && storm["ongoing"] == false;
        found = storms(&reader.json(&line)?, mode).find(is_it).cloned();
        Ok(found.is_some())
    })?;
    reader.sees(&line, &["Measured: "])?;
    fs::write(node::folder()?.join(format!("log/{mode}.json")), to.run("cat /var/lib/cripace/storms.json")?)?;
    found.context("no storm")
}

/// Two workers with no cripace yet. All the services are serving on the first.
pub fn two_workers() -> Result<([Worker; 2], Pods)> {
    let workers = [Worker::with_image("one")?, Worker::with_image("two")?];
    workers.iter().try_for_each(|worker| worker.load(&node::image_archive("tomcat")?))?;
    kubectl(&["cordon", "two"])?;
    let (tomcat, pods) = (solo::tomcat("tomcat")?, Pods::watch()?);
    // Nothing paces them, so they come one service at a time.
    for (place, name) in SERVICES.iter().enumerate() {
        pods.create(&service(place, name, &tomcat))?;
        pods.wait_until_ready(name, REPLICAS)?;
    }
    kubectl(&["uncordon", "two"])?;
    Ok((workers, pods))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn the_forecast_from_an_observed_drain_is_within_a_third_of_the_paced_drain_that_follows() -> Result<()> {
    let (([one, two], pods), reader) = (two_workers()?, Reader::new()?);
    let observed = drain(&one, &two, "observe", &pods, &reader)?;
    // The forecast is for a node that has the fleet's weights, which reach it a minute or two after the storm.
    SERVICES.iter().try_for_each(|name| one.wait_for_measured_weight(&format!("default/{name}")))?;
    // Every replica is on one node, so restarting its kubelet breaks their budgets.
    kubectl(&["annotate", "namespace", "default", "cripace/restart-anyway=true"])?;
    let paced = drain(&two, &one, "enforce", &pods, &reader)?;
    let (forecast, real) = (&observed["simulated"]["paced"], &paced["measured"]);
    note(&format!("observed: {}\nforecast: {forecast}\nfollowed: {real}", observed["measured"]));
    ensure!(observed["probe_kills"].as_u64() > Some(0), "the unpaced drain did no harm, so it shows nothing");
    ensure!(forecast["kills"] == 0 && real["kills"] == 0, "{observed}\n{paced}");
    for figure in ["longest_wait_seconds", "median_to_ready_seconds", "longest_to_ready_seconds"] {
        let (forecast, real) = forecast[figure].as_f64().zip(real[figure].as_f64()).context(figure)?;
        ensure!((forecast - real).abs() <= real / 3.0, "{figure} was forecast at {forecast}, and was {real}");
    }
    reader.sees("get events --field-selector=reason=ProbeKillsStarts", &["deployment/", "startupProbe"]).map(drop)
}
