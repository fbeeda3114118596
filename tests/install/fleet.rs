//! The fleet's records and the kubectl plugin, as somebody with the role `view` has them.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{
    driver::{
        node::{self, kubectl},
        solo,
        workload::Workload,
    },
    support::{
        chart, eventually, note, packages,
        pods::{Pods, most_starting, slow},
        reader::{Reader, storms},
        worker::{Layout, Worker},
    },
};

/// Tomcats in each node's storm, for each core.
const CROWD: usize = 6;

fn on(worker: &Worker, workload: Workload) -> Workload {
    workload.with("nodeSelector", json!({"kubernetes.io/hostname": worker.name}))
}

fn scale(pods: &Pods, name: &str, replicas: usize) -> Result<()> {
    kubectl(&["scale", "deployment", name, &format!("--replicas={replicas}")])?;
    eventually(&format!("{replicas} of {name}"), || {
        Ok(pods.named(name).iter().filter(|pod| pod.gone.is_none()).count() == replicas)
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_reader_has_a_forecast_from_observe_mode_and_one_report_after_enforcing() -> Result<()> {
    let workers = [Worker::joined("one", Layout::InstanceConfig)?, Worker::joined("two", Layout::InstanceConfig)?];
    for worker in &workers {
        worker.load_cripace(&packages::binary(), "1")?;
        worker.load(&node::folder()?.with_file_name("images").join("tomcat.tar"))?;
    }
    kubectl(&["label", "node", "two", "pool=web"])?;
    let mut tomcat = solo::tomcat("")?;
    let pool = ["pools[0].name=web", "pools[0].nodeSelector.pool=web"];
    chart::install(&[&pool[..], &["config.mode=observe"]].concat())?;
    let (reader, pods, crowd) = (Reader::new()?, Pods::watch()?, CROWD * node::cores()?);
    let observing = |pool| json!({"state": "observing", "mode": "observe", "pool": pool});
    reader.sees_nodes(&[observing(""), observing("web")])?;
    ensure!(reader.kubectl("auth can-i create pods --subresource=exec --namespace=cripace").is_err(), "it may exec");

    // The workers share the machine's cores, so their storms take turns.
    let apps = [(&workers[0], "cart"), (&workers[1], "search")];
    for (worker, app) in apps {
        tomcat.name = app.to_owned();
        pods.create(&[on(worker, tomcat.clone()).deployment(1)])?;
        pods.wait_until_ready(app, 1)?;
        scale(&pods, app, 1 + crowd)?;
        // A stop counts as a kill only if its pod is not deleted just after it, so this waits for the node's own count.
        eventually("kills", || {
            let metrics = worker.agent_metrics()?;
            let kills = metrics.lines().find_map(|line| line.strip_prefix("cripace_probe_kills_total "));
            Ok(kills.context("no count of kills")?.parse::<usize>()? >= crowd)
        })?;
        scale(&pods, app, 1)?;
    }
    let observed = reader.report_of("observe", 2)?;
    for storm in storms(&observed, "observe") {
        let (kills, prevented) = (storm["probe_kills"].as_u64(), storm["simulated"]["kills_prevented"].as_u64());
        ensure!(kills >= Some(crowd as u64) && prevented > Some(0), "{storm}");
    }
    reader.sees("cripace report", &["Simulated: enforcing would have prevented", "longest wait"])?;

    chart::upgrade(&pool)?;
    reader.sees_nodes(&vec![json!({"state": "active", "mode": "enforce"}); 2])?;
    for (_, app) in apps {
        scale(&pods, app, 1 + crowd)?;
        pods.wait_until_ready(app, 1 + crowd)?;
    }
    let last = pods.named("search").into_iter().max_by_key(|pod| pod.ready()).context("no pods")?.name;
    let review = reader.report_of("enforce", 2)?;
    let paced = &review["totals"]["enforce"];
    ensure!(review["nodes"] == 2 && paced["up"] == 2 * crowd && paced["probe_kills"] == 0, "{review}");
    ensure!(storms(&review, "enforce").all(|it| it["simulated"]["unpaced"]["kills"].as_u64() > Some(0)), "{review}");
    ensure!(reader.json("cripace report --pool=web")?["nodes"] == 1, "--pool selects nothing");
    reader.sees("get storms", &["NODE", "POOL", "MODE", "PODS", "KILLS", "LONGEST-WAIT", "observe", "enforce"])?;
    reader.sees("cripace status", &["2 active"])?;
    reader.sees(&format!("cripace explain default/{last}"), &["It waited", "on two", "in the queue"])?;
    reader.sees("events --for deployment/cart", &["ProbeKillsStarts", "startupProbe"])?;
    reader.sees("cripace report --since=1h --out=review.html", &["Simulated: without pacing"])?;
    fs::copy(reader.0.path().join("review.html"), node::folder()?.join("log/review.html"))?;
    fs::write(node::folder()?.join("log/review.json"), review.to_string())?;

    let weights = reader.sees("cripace weights", &["default/cart", "default/search"])?;
    let values = reader.0.path().join("weights.yaml");
    fs::write(&values, weights)?;
    chart::upgrade_from(&values)?;
    eventually("another node's weight", || workers[0].run("grep default/search /etc/cripace/config.toml").map(|_| true))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn records_come_with_an_upgrade_say_how_a_node_stands_and_are_pruned() -> Result<()> {
    let (worker, pods) = (Worker::joined("one", Layout::InstanceConfig)?, Pods::watch()?);
    worker.load_cripace(&packages::binary(), "1")?;
    chart::install_released(chart::FIRST_RELEASE, &[])?;
    let reader = Reader::new()?;
    let refusal = reader.kubectl("cripace status").err().context("the first release has no records")?;
    note(&format!("{refusal:#}"));
    chart::upgrade_reusing_values(&[])?;
    reader.sees_nodes(&[json!({"state": "active", "mode": "enforce", "reason": ""})])?;

    for value in ["slot_timeout=5M", r"max_wait=1\,200s", "slot_timeout=25h", "rate=1.000/min"] {
        ensure!(chart::upgrade(&[&format!("config.pacing.{value}")]).is_err(), "Helm took {value}");
    }
    let settings = json!({"data": {"settings.yaml": "{version: 1, config: {pacing: {slot_timeout: 5M}}}"}});
    chart::in_namespace(&["patch", "configmap", "cripace", "--field-manager=helm", "--patch", &settings.to_string()])?;
    reader.sees("cripace status", &["rejected", "slot_timeout"])?;
    chart::wait_for_state(&worker, "rejected")?;
    chart::in_namespace(&["delete", "configmap", "cripace"])?;

    let pool = ["pools[0].name=all", r"pools[0].nodeSelector.kubernetes\.io/os=linux"];
    chart::upgrade(&[&pool[..], &["pools[0].config.pacing.exempt_namespaces={mesh}"]].concat())?;
    reader.sees("cripace status", &["active", "kube-system is not exempt"])?;
    for switch in ["paused=true", "pools[0].paused=true"] {
        chart::upgrade(&[&pool[..], &[switch]].concat())?;
        reader.sees_nodes(&[json!({"state": "paused", "mode": "paused"})])?;
        let metrics = worker.agent_metrics()?;
        ensure!(metrics.contains("\ncripace_paused 1") && metrics.contains("\ncripace_observing 0"), "{switch}");
    }
    ensure!(pods.storm("unpaced", 6)? > 1, "a paused pool is paced");
    reader.report_of("paused", 1)?;

    let server = kubectl(&["config", "view", "--minify", "--output=jsonpath={.clusters[0].cluster.server}"])?;
    let rule = ["config.namespaces[0].names={def*}", "config.namespaces[0].max_starting=1"];
    chart::upgrade(&[&rule[..], &["fleet.maxStorms=1", &format!("apiServer={server}")]].concat())?;
    reader.sees_nodes(&[json!({"state": "active", "mode": "enforce"})])?;
    pods.create(&[slow("ruled").deployment(6)])?;
    ensure!(most_starting(&pods.wait_until_ready("ruled", 6)?) == 1, "the namespace's rule does not hold");
    reader.sees("get events --field-selector=reason=StartReleased", &["limit: namespace"])?;
    reader.report_of("enforce", 1)?;

    // A controller deletes old storms when it begins to lead, and then every hour.
    chart::in_namespace(&["rollout", "restart", "deployment/cripace-controller"])?;
    eventually("the old storm gone", || {
        Ok(kubectl(&["get", "storms", "--output=jsonpath={.items[*].spec.mode}"])? == "enforce")
    })?;

    worker.run("systemctl stop kubelet")?;
    kubectl(&["delete", "node", "one"])?;
    reader.sees_nodes(&[])?;
    ensure!(reader.json("cripace report")?["nodes"] == 1, "the storm went with its node");
    Ok(())
}
