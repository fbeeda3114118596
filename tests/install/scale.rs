//! What the scan, the controller and the agents cost a large cluster.

use std::{
    fs,
    process::{Command, Stdio},
    thread,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, header::CONTENT_TYPE};
use kube::Client;
use serde_json::{Value, json};

use crate::{
    driver::{
        node::{self, kubectl},
        secs,
    },
    support::{chart, eventually, note, packages, worker::Worker},
};

const NODES: usize = 1000;
const PODS: usize = 30_000;
const SERVICES: usize = 1000;

/// Sends the requests, each a method, a path and a body, many at a time.
fn send(requests: impl Iterator<Item = (Method, String, Value)>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut config = kube::Config::infer().await?;
        config.proxy_url = None;
        let client = Client::try_from(config)?;
        let one = async |(method, path, body): (Method, String, Value)| {
            let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
            let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, kind);
            anyhow::Ok(client.request_text(request.body(body.to_string().into_bytes())?).await.map(drop)?)
        };
        stream::iter(requests).map(one).buffer_unordered(32).try_collect().await
    })
}

fn application(number: usize) -> (Method, String, Value) {
    let app = format!("service-{}", number % SERVICES);
    let labels =
        json!({"app": app, "pod-template-hash": "6d4b75cb6d", "app.kubernetes.io/part-of": "shop", "team": "checkout"});
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-6d4b75cb6d"), "uid": app, "controller": true});
    let environment: Vec<_> = (0..10)
        .map(|place| json!({"name": format!("SETTING_{place}"), "value": "a value of the usual length"}))
        .collect();
    let probe = json!({"httpGet": {"port": 80}});
    let container = json!({
        "name": "app", "image": "lab.local/app:1", "env": environment, "readinessProbe": probe, "livenessProbe": probe,
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
    });
    let spec = json!({"nodeName": format!("node-{}", number / (PODS / NODES)), "containers": [container], "automountServiceAccountToken": false});
    let metadata = json!({"name": format!("app-{number}"), "labels": labels, "ownerReferences": [owner]});
    (Method::POST, "/api/v1/namespaces/default/pods".to_owned(), json!({"metadata": metadata, "spec": spec}))
}

/// The status of a pod that was Ready after a few seconds.
fn started(number: usize) -> (Method, String, Value) {
    let (began, ready) = ("2026-01-01T00:00:00Z", format!("2026-01-01T00:00:{:02}Z", 1 + number % SERVICES % 20));
    let conditions =
        ["Ready", "ContainersReady"].map(|it| json!({"type": it, "status": "True", "lastTransitionTime": ready}));
    let container =
        json!({"name": "app", "image": "lab.local/app:1", "ready": true, "state": {"running": {"startedAt": began}}});
    let status = json!({"status": {"phase": "Running", "conditions": conditions, "containerStatuses": [container]}});
    (Method::PATCH, format!("/api/v1/namespaces/default/pods/app-{number}/status"), status)
}

/// 150,000 pods must fit in 500 MiB, so a fifth of them must fit in a fifth of that.
fn ensure_the_scan_is_small() -> Result<()> {
    let (report, began) = (node::scratch()?, Instant::now());
    let mut command = Command::new(packages::binary());
    let mut scan = command.args(["fleet", "scan"]).stdout(fs::File::create(report.path().join("it"))?).spawn()?;
    let (process, mut peak) = (procfs::process::Process::new(scan.id().try_into()?)?, 0);
    while scan.try_wait()?.is_none() {
        peak = peak.max(process.status().ok().and_then(|it| it.vmhwm).unwrap_or(0) / 1024);
        thread::sleep(secs(1) / 50);
    }
    let text = fs::read_to_string(report.path().join("it"))?;
    note(&format!("the scan's peak is {peak} MiB, and it took {:.0?}:\n{text}", began.elapsed()));
    ensure!(text.contains(&format!("Of {SERVICES} workloads")) && text.lines().count() <= 40, "it is not one screen");
    ensure!((1..100).contains(&peak), "its peak is {peak} MiB");
    Ok(())
}

fn slice(service: usize) -> (Method, String, Value) {
    let endpoint =
        |pod: usize| json!({"addresses": ["198.18.0.1"], "targetRef": {"kind": "Pod", "name": format!("app-{pod}")}});
    let metadata = json!({"name": format!("service-{service}"), "labels": {"kubernetes.io/service-name": format!("service-{service}")}});
    let slice = json!({"metadata": metadata, "addressType": "IPv4", "endpoints": Vec::from_iter((service..PODS).step_by(SERVICES).map(endpoint))});
    (Method::POST, "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices".to_owned(), slice)
}

fn request(outcome: Option<&str>) -> Value {
    json!({"cripace/request": json!({"id": "1", "job": "install", "outcome": outcome}).to_string()})
}

/// A Node, its agent's pod with a request for a turn, and its two records.
fn stand_in(number: usize) -> [(Method, String, Value); 4] {
    let name = format!("node-{number}");
    let node_labels: serde_json::Map<_, _> =
        (0..15).map(|place| (format!("lab.local/label-{place}"), json!("some-value"))).collect();
    let labels = json!({"app.kubernetes.io/name": "cripace", "app.kubernetes.io/component": "agent"});
    let spec = json!({"nodeName": name, "containers": [{"name": "agent", "image": "lab.local/cripace:1"}]});
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "cripace", "uid": "agents"});
    let agent = json!({"metadata": {"name": name, "ownerReferences": [owner], "labels": labels, "annotations": request(None)}, "spec": spec});
    let weight = |place: usize| json!({"workload": format!("shop/service-{}", (number * 5 + place) % 5000), "container": "app", "cores": 2, "cpu_seconds": place});
    let weights = serde_json::from_value((0..200).map(weight).collect()).unwrap();
    let record = |kind: &str, spec: Value| json!({"apiVersion": "fleet.cripace/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    [
        (
            "/api/v1/nodes",
            json!({"metadata": {"name": name, "labels": node_labels}, "status": {"allocatable": {"cpu": "8"}}}),
        ),
        ("/api/v1/namespaces/cripace/pods", agent),
        ("/apis/fleet.cripace/v1/pacednodes", record("PacedNode", json!({"node": name, "mode": "enforce"}))),
        (
            "/apis/fleet.cripace/v1/nodeweights",
            record("NodeWeights", json!(cripace_fleet::resources::NodeWeights::new(weights).unwrap())),
        ),
    ]
    .map(|(path, body)| (Method::POST, path.to_owned(), body))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn the_scan_and_the_controller_stay_small_with_a_thousand_nodes_and_thirty_thousand_pods() -> Result<()> {
    kubectl(&["create", "namespace", "cripace"])?;
    chart::template_into("apply", &["controller.replicas=0"])?;
    eventually("the namespace's account", || chart::in_namespace(&["get", "serviceaccount", "default"]).map(|_| true))?;
    // These two are the lab's own. They would only evict the stand-ins' pods, and take the cores for it.
    let pids = node::output(Command::new("pgrep").args(["^kube-(controller|scheduler)"]))?;
    node::output(Command::new("kill").arg("-STOP").args(pids.split_whitespace()))?;
    send((0..NODES).flat_map(stand_in).chain((0..PODS).map(application)).chain((0..SERVICES).map(slice)))?;
    send((0..PODS).map(started))?;
    note("the objects are there");
    ensure_the_scan_is_small()?;

    let config = node::scratch()?.keep().join("kubeconfig");
    fs::write(&config, kubectl(&["config", "view", "--raw", "--flatten"])?)?;
    kubectl(&[
        "config",
        "set-context",
        "--current",
        "--namespace=cripace",
        &format!("--kubeconfig={}", config.display()),
    ])?;
    let mut command = Command::new(packages::binary());
    command
        .args(["controller", "--pod-name=test", "--records", "--share-weights", "--spread", "--kubeconfig"])
        .arg(config);
    let mut controller =
        command.stderr(Stdio::from(fs::File::create(node::folder()?.join("log/controller"))?)).spawn()?;
    let holders = || {
        let turns = chart::in_namespace(&[
            "get",
            "lease",
            "cripace-rollout",
            "--output=jsonpath={.metadata.annotations.cripace/rollout}",
        ])?;
        anyhow::Ok(Vec::from_iter(
            turns.parse::<Value>()?["holders"].as_object().context("no holders")?.keys().cloned(),
        ))
    };
    let (mut switched, mut began) = (std::collections::BTreeSet::new(), None);
    eventually("the first turn", || Ok(!holders()?.is_empty()))?;
    eventually("fifty turns", || {
        let holders = holders()?;
        ensure!(holders.len() <= 5, "{holders:?} have turns");
        began.get_or_insert(Instant::now());
        let done = |node| {
            (
                Method::PATCH,
                format!("/api/v1/namespaces/cripace/pods/{node}"),
                json!({"metadata": {"annotations": request(Some("done"))}}),
            )
        };
        send(holders.into_iter().filter(|node| switched.insert(node.clone())).map(done))?;
        Ok(switched.len() >= 50)
    })?;
    eventually("the fleet's weights", || Ok(!kubectl(&["get", "fleetweights", "--output=name"])?.is_empty()))?;
    let peak = procfs::process::Process::new(controller.id().try_into()?)?.status()?.vmhwm.context("no peak")? / 1024;
    note(&format!(
        "the controller's peak is {peak} MiB, and {} turns took {:.0?}",
        switched.len(),
        began.context("no turn")?.elapsed()
    ));
    controller.kill()?;
    ensure!(peak < 150, "its peak is {peak} MiB");
    Ok(())
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn an_idle_agent_makes_at_most_one_request_a_minute() -> Result<()> {
    // The API server counts requests by flow schema, so each account gets one of its own.
    let schema = |account: &str| {
        let subject = json!({"kind": "ServiceAccount", "serviceAccount": {"namespace": "cripace", "name": account}});
        let all =
            json!({"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": true, "namespaces": ["*"]});
        let spec = json!({"priorityLevelConfiguration": {"name": "workload-low"}, "matchingPrecedence": 500, "rules": [{"subjects": [subject], "resourceRules": [all]}]});
        json!({"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "FlowSchema", "metadata": {"name": account}, "spec": spec})
    };
    let requests = |account: &str| {
        let (metrics, name) =
            (kubectl(&["get", "--raw", "/metrics"])?, format!("dispatched_requests_total{{flow_schema=\"{account}\""));
        anyhow::Ok(
            metrics
                .lines()
                .find(|line| line.contains(&name))
                .and_then(|line| line.rsplit(' ').next())
                .context("no count")?
                .parse::<usize>()?,
        )
    };
    node::create(&[schema("cripace"), schema("cripace-controller")])?;
    let _worker = Worker::with_image("one")?;
    chart::install(&[])?;
    // By then the agent has written what its own start has taught the node.
    thread::sleep(secs(75));
    let before = (requests("cripace")?, requests("cripace-controller")?);
    thread::sleep(secs(300));
    let (agent, controller) = (requests("cripace")? - before.0, requests("cripace-controller")? - before.1);
    let lease = kubectl(&["get", "--raw", "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/one"])?;
    note(&format!(
        "in five minutes, the agent made {agent} requests and the controller {controller}; a node's Lease has {} bytes",
        lease.len()
    ));
    ensure!((1..=5).contains(&agent), "the agent made {agent} requests");
    Ok(())
}
