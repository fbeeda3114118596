//! Observe mode on a node that is not switched.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    driver::{node, solo, workload::Workload},
    support::{
        chart, eventually, note, packages,
        pods::Pods,
        reader::{Reader, storms},
        worker::{CONTAINERD, INSTALLED, Layout, Worker},
    },
};

/// Tomcats for each core that no probe can kill.
const CROWD: usize = 4;

/// Runs a storm to its end. The Tomcats that have a liveness probe are killed until the others are up.
fn storm(pods: &Pods, tomcat: &Workload, name: &str) -> Result<()> {
    let (mut probed, cores) = (tomcat.clone(), node::cores()?);
    probed.name = name.to_owned();
    let crowd = Workload::tomcat(&format!("{name}-crowd")).without("livenessProbe");
    pods.create(&[probed.deployment(cores + 1), crowd.deployment(CROWD * cores)])?;
    pods.wait_until_ready(name, (CROWD + 1) * cores + 1).map(drop)
}

/// Changes whenever systemd is reloaded or the kubelet is restarted.
fn history(worker: &Worker) -> Result<(String, String)> {
    Ok((worker.reloads()?, worker.invocation("kubelet")?))
}

/// The latest storm that the process which takes commands at `listen` has recorded, once that is over.
fn latest(worker: &Worker, listen: &str) -> Result<Value> {
    let mut storm = Value::Null;
    eventually("the storm's end", || {
        let status: Value = worker.run(&format!("{INSTALLED} status --json --listen={listen}"))?.parse()?;
        storm = status["storm"].clone();
        Ok(storm["ongoing"] == false)
    })?;
    Ok(storm)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn observe_touches_nothing() -> Result<()> {
    let (worker, pods) = (Worker::joined("one", Layout::InstanceConfig)?, Pods::watch()?);
    worker.load_cripace(&packages::binary(), "1")?;
    worker.load(&node::image_archive("tomcat")?)?;
    let (tomcat, files, before) = (solo::tomcat("tomcat")?, worker.files()?, history(&worker)?);
    chart::install(&["config.mode=observe"])?;
    let reader = Reader::new()?;
    reader.sees_nodes(&[json!({"state": "observing", "mode": "observe"})])?;

    storm(&pods, &tomcat, "cart")?;
    let report = reader.report_of("observe", 1)?;
    let recorded = storms(&report, "observe").next().context("no storm")?;
    note(&recorded.to_string());
    ensure!(recorded["probe_kills"].as_u64() > Some(0), "no kill was recorded");
    ensure!(recorded["simulated"]["paced"]["kills"] == 0, "there is no forecast");
    reader.sees("cripace status", &["1 observing"])?;
    reader.sees("cripace report", &["Measured: "])?;
    reader.sees("get events --field-selector=reason=ProbeKillsStarts", &["deployment/cart"])?;
    ensure!(worker.agent_metrics()?.contains("\ncripace_observing 1"), "the observer's metrics are missing");
    let agent = chart::agent_pod(&worker)?;
    let weights = chart::in_namespace(&["exec", &agent, "--", "cripace", "weights"])?;
    ensure!(weights.contains("default/cart"), "nothing was learned: {weights}");

    worker.ensure_endpoint(CONTAINERD)?;
    ensure!(history(&worker)? == before, "systemd was reloaded, or the kubelet was restarted");
    ensure!(worker.files()?.differences(&files) == ["/var/lib/cripace"], "the node's files have changed");
    worker.run("[ ! -e /run/cripace ]")?;

    chart::upgrade(&[])?;
    chart::wait_for_state(&worker, "active")?;
    ensure!(worker.run(&format!("{INSTALLED} weights"))? == weights.trim(), "the switch has lost the weights");
    ensure!(worker.status()?["storm"]["probe_kills"] == recorded["probe_kills"], "the switch has lost the storm");
    chart::upgrade(&["config.mode=observe"])?;
    worker.wait_for_status("mode", "observe")?;
    agrees_with_the_proxy(&worker, &pods, &tomcat)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn observes_with_a_credential_plugin() -> Result<()> {
    let (worker, pods, reader) = (Worker::dressed("one", "eks")?, Pods::watch()?, Reader::new()?);
    worker.load_cripace(&packages::binary(), "1")?;
    worker.load(&node::image_archive("tomcat")?)?;
    let tomcat = solo::tomcat("tomcat")?;
    chart::install(&["config.mode=observe"])?;
    reader.sees_nodes(&[json!({"state": "observing", "mode": "observe", "unwatched": false})])?;
    storm(&pods, &tomcat, "cart")?;
    let report = reader.report_of("observe", 1)?;
    ensure!(
        storms(&report, "observe").all(|it| it["probe_kills"].as_u64() > Some(0) && it["unwatched"] == false),
        "{report}"
    );

    // The kubelet has its token, and a new observer gets none.
    worker.run("mv /usr/bin/lab-get-token /root/plugin")?;
    chart::restart_agent(&worker)?;
    reader.sees("cripace status", &["it cannot watch its pods", "Kills are unknown on 1 node"])?;
    reader.sees("cripace report", &["Kills are unknown on 1 node"])?;
    ensure!(!worker.agent_metrics()?.contains("probe_kills"), "the metrics claim to count kills");

    // With no controller, the node can be switched only by the rule for new nodes, which needs the plugin too.
    worker.run("mv /root/plugin /usr/bin/lab-get-token")?;
    chart::in_namespace(&["scale", "deployment", "cripace-controller", "--replicas=0"])?;
    node::kubectl(&["delete", "deployments", "--all", "--cascade=foreground"])?;
    chart::in_namespace(&["patch", "configmap", "cripace", r#"--patch={"data": {"settings.yaml": "version: 1"}}"#])?;
    chart::wait_for_state(&worker, "active")
}

/// An observer and the proxy record one storm side by side.
fn agrees_with_the_proxy(worker: &Worker, pods: &Pods, tomcat: &Workload) -> Result<()> {
    let observe = format!("sleep 1h | {INSTALLED} observe --node-name=one --state-dir=/root/beside");
    worker.run(&format!("systemd-run sh -c '{observe}'; sleep 3"))?;
    storm(pods, tomcat, "search")?;
    let (proxy, observer) = (latest(worker, "/run/cripace/cri.sock")?, latest(worker, "/root/beside/observer.sock")?);
    note(&format!("the proxy: {proxy}\nthe observer: {observer}"));
    let figures = proxy.as_object().context("no storm")?.iter().filter_map(|(name, it)| Some((name, it.as_f64()?)));
    for (name, expected) in figures {
        let seen = observer[name].as_f64().context("a figure is missing")?;
        ensure!((seen - expected).abs() <= (expected / 10.0).max(1.0), "{name} is {seen}, and {expected} by the proxy");
    }
    ensure!(proxy["probe_kills"].as_u64() > Some(0), "the storm had no kills to compare");
    Ok(())
}
