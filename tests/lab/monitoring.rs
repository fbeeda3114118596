//! The alerts, the inhibition rule and the dashboard, in Debian's Prometheus and Alertmanager.

mod servers;

use std::{
    fs::{self, File},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use self::servers::{SERVER, Server, get, list, tool, values};
use crate::{
    driver::{Setup, node, secs, wait_for, workload::Workload},
    on_the_node,
};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/monitoring");
const AGENT: &str = "cripace_agent_";
const CONTROLLER: &str = "cripace_controller_";
const DAEMON: &str = "127.0.0.1:9757";

fn read(file: &str) -> Result<Value> {
    Ok(serde_saphyr::from_str(&fs::read_to_string(Path::new(FOLDER).join(file))?)?)
}

/// Each alert's name and expression.
fn alerts() -> Result<Vec<(String, String)>> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let file = read("alerts.yaml")?;
    let rules = list(&file["groups"]).flat_map(|group| list(&group["rules"]));
    Ok(rules.map(|rule| (text(&rule["alert"]), text(&rule["expr"]))).collect())
}

fn metrics_in(rule: &str) -> impl Iterator<Item = &str> {
    rule.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| word.starts_with("cripace_"))
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn prometheus_follows_a_storm_and_sees_the_kubelet_leave() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&Setup::pacing("max_starting = 2\nadaptive = false"))?;
        let scrape =
            json!({"job_name": "cripace", "static_configs": [{"targets": [DAEMON], "labels": {"node": "lab"}}]});
        let config = json!({"global": {"scrape_interval": "500ms"}, "scrape_configs": [scrape]});
        let prometheus = Server::start("prometheus", &config, &["--storage.tsdb.path=data"])?;
        wait_for("a scrape", secs(30), || Ok(values("up", 0)? == [1.0]))?;
        lab.create(&[Workload::light("web").deployment(8)])?;
        lab.wait_until_ready("web", 8, secs(90))?;
        wait_for("a scrape of the storm's end", secs(30), || {
            Ok(values("cripace_pod_ready_seconds_count", 0)? == [8.0])
        })?;

        let metrics = prometheus.folder.path().join("metrics");
        fs::write(&metrics, get(DAEMON, "/metrics")?)?;
        node::output(tool("promtool")?.args(["check", "metrics"]).stdin(File::open(&metrics)?))?;
        ensure_the_dashboard_shows_a_storm()?;

        // A rule with a misspelt name would pass its own tests and never fire.
        let alerts = alerts()?;
        let is_the_daemons = |name: &&str| !name.starts_with(AGENT) && !name.starts_with(CONTROLLER);
        for name in alerts.iter().flat_map(|(_, rule)| metrics_in(rule)).filter(is_the_daemons) {
            ensure!(!values(name, 0)?.is_empty(), "the alerts use {name}, which the daemon does not serve");
        }

        // The window is cut to just over the kubelet's period, so as not to wait for minutes.
        let (_, bypassed) = alerts.iter().find(|(name, _)| name == "CripaceBypassed").context("no such alert")?;
        let bypassed = bypassed.replace("[5m]", "[7s]");
        wait_for("CripaceBypassed to be false", secs(30), || Ok(values(&bypassed, 0)?.is_empty()))?;
        node::point_kubelet(node::CONTAINERD, node::REQUEST_TIMEOUT)?;
        lab.clear()?;
        wait_for("CripaceBypassed to be true", secs(30), || Ok(values(&bypassed, 0)? == [1.0]))
    })
}

fn ensure_the_dashboard_shows_a_storm() -> Result<()> {
    let dashboard = read("dashboard.json")?;
    let (mut queries, mut moved) = (0, Vec::new());
    for panel in list(&dashboard["panels"]) {
        for target in list(&panel["targets"]) {
            let query = target["expr"].as_str().context("a target has no query")?;
            let query = query.replace("$node", "lab").replace("$__rate_interval", "10s").replace("$__range", "1h");
            let values = values(&query, 120).with_context(|| query.clone())?;
            // No controller runs here. The controller's own tests check the names of its metrics.
            ensure!(!values.is_empty() || query.contains(CONTROLLER), "no data for {}: {query}", panel["title"]);
            moved.extend(values.iter().any(|value| *value > 0.0).then_some(&panel["title"]));
            queries += 1;
        }
    }
    for title in ["Nodes in a storm", "Pods waiting", "Longest wait now", "The limit that binds", "Releases"] {
        ensure!(moved.contains(&&json!(title)), "{title} stayed at zero");
    }
    print!("{queries} queries, {} above zero ", moved.len());
    Ok(())
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn the_rules_pass_their_tests() -> Result<()> {
    node::output(tool("promtool")?.current_dir(FOLDER).args(["test", "rules", "alerts.test.yaml"])).map(drop)
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn the_latency_alert_is_inhibited_only_where_pods_are_held() -> Result<()> {
    let mut config = read("inhibit.yaml")?;
    (config["route"], config["receivers"]) = (json!({"receiver": "nobody"}), json!([{"name": "nobody"}]));
    let flags = ["--storage.path=data", "--cluster.listen-address="];
    let _alertmanager = Server::start("prometheus-alertmanager", &config, &flags)?;
    let amtool = |words: &str| {
        node::output(tool("amtool")?.arg(format!("--alertmanager.url=http://{SERVER}")).args(words.split(' ')))
    };
    amtool("alert add CripaceHoldingPods cluster=east node=a instance=agent job=cripace")?;
    // These are the labels that kubernetes-mixin's rule leaves.
    for place in
        ["cluster=east node=a instance=held", "cluster=east node=b instance=b", "cluster=west node=a instance=a"]
    {
        amtool(&format!("alert add KubeletPodStartUpLatencyHigh {place}"))?;
    }
    wait_for("one alert to be inhibited", secs(10), || {
        let alerts: Value = serde_json::from_str(&amtool("alert query --inhibited -o json")?)?;
        Ok(list(&alerts).map(|alert| &alert["labels"]["instance"]).eq([&json!("held")]))
    })
}

#[test]
fn every_alert_is_in_the_runbook_and_is_tested_firing_and_not() -> Result<()> {
    let names: Vec<String> = alerts()?.into_iter().map(|(name, _)| name).collect();
    let headings = include_str!("../../docs/runbook.md").lines().filter_map(|line| line.strip_prefix("### "));
    assert_eq!(headings.collect::<Vec<_>>(), names);
    let file = read("alerts.test.yaml")?;
    for name in names {
        let cases = list(&file["tests"]).flat_map(|test| list(&test["alert_rule_test"]));
        let cases = cases.filter(|case| case["alertname"] == name);
        let fires: Vec<bool> = cases.map(|case| list(&case["exp_alerts"]).next().is_some()).collect();
        assert!(fires.contains(&true) && fires.contains(&false), "{name}");
    }
    Ok(())
}

/// No agent runs on the lab's node, so these are checked against its manual.
#[test]
fn the_alerts_use_the_agents_own_metrics_and_states() -> Result<()> {
    for (_, rule) in alerts()? {
        let states = rule.split("{state").skip(1).filter_map(|rest| rest.split('"').nth(1));
        let names = metrics_in(&rule).filter(|name| name.starts_with(AGENT));
        for word in states.flat_map(|states| states.split('|')).chain(names) {
            assert!(
                [include_str!("../../docs/runbook.md"), include_str!("../../docs/metrics.md")]
                    .concat()
                    .contains(&format!("\n| `{word}` |")),
                "{word}"
            );
        }
    }
    Ok(())
}
