//! A drain under disruption budgets, first observed and then paced, beside what the report forecast of it.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    driver::{
        node::{self, kubectl},
        solo,
        workload::{PORT, TOMCAT_PAGE, Workload},
    },
    support::{
        chart, eventually, note, packages,
        pods::Pods,
        reader::{Reader, storms},
        worker::{Layout, Worker},
    },
};

/// The first two have only a liveness probe, and the others a generous startup probe.
const SERVICES: [&str; 4] = ["app-cart", "app-search", "app-orders", "app-mail"];
const REPLICAS: usize = 3;
const PODS: usize = SERVICES.len() * REPLICAS;

fn service(place: usize, name: &str, tomcat: &Workload) -> [Value; 2] {
    let mut workload = tomcat.clone();
    workload.name = name.to_owned();
    if place >= 2 {
        let startup =
            json!({"httpGet": {"port": PORT, "path": TOMCAT_PAGE}, "periodSeconds": 1, "failureThreshold": 300});
        workload = workload.with_main("startupProbe", startup);
    }
    let budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": name}}},
    });
    [workload.deployment(REPLICAS), budget]
}

fn wait_until_serving(pods: &Pods) -> Result<()> {
    let serving = || pods.named("app-").iter().filter(|pod| pod.gone.is_none() && pod.now().ready).count();
    eventually("every pod Ready", || Ok(serving() == PODS))
}

/// Returns the report's account of the storm, once that is over.
fn drain(from: &Worker, to: &Worker, mode: &str, pods: &Pods, reader: &Reader) -> Result<Value> {
    chart::upgrade(&[&format!("config.mode={mode}")])?;
    to.wait_for_status("mode", mode)?;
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

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn the_forecast_from_an_observed_drain_is_within_a_third_of_the_paced_drain_that_follows() -> Result<()> {
    let [one, two] = [Worker::joined("one", Layout::InstanceConfig)?, Worker::joined("two", Layout::InstanceConfig)?];
    for worker in [&one, &two] {
        worker.load_cripace(&packages::binary(), "1")?;
        worker.load(&node::image_archive("tomcat")?)?;
    }
    chart::install(&[])?;
    kubectl(&["cordon", two.name])?;
    let (tomcat, reader, pods) = (solo::tomcat("tomcat")?, Reader::new()?, Pods::watch()?);
    let services = SERVICES.iter().enumerate().flat_map(|(place, name)| service(place, name, &tomcat));
    pods.create(&services.collect::<Vec<_>>())?;
    wait_until_serving(&pods)?;

    let observed = drain(&one, &two, "observe", &pods, &reader)?;
    let paced = drain(&two, &one, "enforce", &pods, &reader)?;
    let (forecast, real) = (&observed["simulated"]["paced"], &paced["measured"]);
    note(&format!("observed: {}\nforecast: {forecast}\nfollowed: {real}", observed["measured"]));
    ensure!(observed["probe_kills"].as_u64() > Some(0), "the unpaced drain did no harm, so it shows nothing");
    ensure!(forecast["kills"] == 0 && real["kills"] == 0, "{observed}\n{paced}");
    for figure in ["longest_wait_seconds", "median_to_ready_seconds", "longest_to_ready_seconds"] {
        let (forecast, real) = forecast[figure].as_f64().zip(real[figure].as_f64()).context(figure)?;
        ensure!((forecast - real).abs() <= real / 3.0, "{figure} was forecast at {forecast}, and was {real}");
    }
    reader.sees("get events --field-selector=reason=ProbeKillsStarts", &["deployment/app-", "startupProbe"]).map(drop)
}
