//! Switches and removals that take no Service out, and that never reload systemd under a GPU.

use std::{
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::{
    Api, Client,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

use crate::{
    driver::{
        node::kubectl,
        workload::{PORT, Workload},
    },
    support::{
        chart::{self, plugin},
        eventually, note,
        pods::Pods,
        reader::Reader,
        worker::{CONTAINERD, INSTALLED, PROXY, Worker},
    },
};

/// A Service with one pod on each of `replicas` workers. After its kubelet's restart, a pod is not Ready for seconds.
fn service(name: &str, replicas: usize) -> [Value; 2] {
    let selector = json!({"matchLabels": {"app": name}});
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}]);
    let workload = Workload::light(name)
        .with("affinity", json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}))
        .with_main("readinessProbe", json!({"tcpSocket": {"port": PORT}, "periodSeconds": 3, "successThreshold": 5}));
    let spec = json!({"selector": {"app": name}, "ports": [{"port": PORT}]});
    [
        workload.deployment(replicas),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}),
    ]
}

/// How many ready endpoints a Service has had, at each change from now on.
fn watch_endpoints(service: &str) -> Result<Arc<Mutex<Vec<usize>>>> {
    let (counts, runtime) =
        (Arc::<Mutex<Vec<usize>>>::default(), tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    let mut config = runtime.block_on(kube::Config::infer())?;
    config.proxy_url = None;
    let slices = Api::<EndpointSlice>::default_namespaced(runtime.block_on(async { Client::try_from(config) })?);
    let (seen, selection) =
        (counts.clone(), watcher::Config::default().labels(&format!("kubernetes.io/service-name={service}")));
    let note = move |slice: watcher::Result<EndpointSlice>| {
        let ready =
            slice.unwrap().endpoints.iter().filter(|it| it.conditions.as_ref().unwrap().ready == Some(true)).count();
        seen.lock().unwrap().push(ready);
        std::future::ready(())
    };
    thread::spawn(move || runtime.block_on(watcher(slices, selection).applied_objects().for_each(note)));
    Ok(counts)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn switch_keeps_serving() -> Result<()> {
    let (workers, pods) = ([Worker::with_image("one")?, Worker::with_image("two")?], Pods::watch()?);
    let before = [workers[0].files()?, workers[1].files()?];
    pods.create(&service("cart", 2))?;
    pods.wait_until_ready("cart", 2)?;
    let counts = watch_endpoints("cart")?;
    eventually("two endpoints", || Ok(counts.lock().unwrap().last() == Some(&2)))?;
    counts.lock().unwrap().clear();

    chart::install(&[])?;
    workers.iter().try_for_each(|worker| worker.ensure_endpoint(PROXY))?;
    plugin("rollout status")?;
    chart::uninstall()?;
    workers.iter().zip(&before).try_for_each(|(worker, files)| worker.ensure_restored(files))?;

    let counts = counts.lock().unwrap().clone();
    note(&format!("ready endpoints: {counts:?}"));
    ensure!(!counts.contains(&0), "the Service had no ready endpoint");
    // Kubelets before 1.35 interrupt their pods, and that shows that the restarts could have overlapped.
    ensure!(
        counts.iter().filter(|count| **count == 1).count() >= 2,
        "the restarts interrupted nothing, so this shows nothing"
    );
    let nodes = kubectl(&["get", "nodes", "--output=json"])?;
    ensure!(!nodes.contains("cripace/turn\":"), "the controller has left its annotation");
    pods.ensure_no_restarts()
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_services_only_pod_keeps_its_kubelet_from_being_restarted_either_way() -> Result<()> {
    let (worker, pods) = (Worker::with_image("one")?, Pods::watch()?);
    pods.create(&service("cart", 1))?;
    pods.wait_until_ready("cart", 1)?;
    let (before, kubelet) = (worker.files()?, worker.invocation("kubelet")?);
    chart::upgrade(&["metrics.enabled=false"])?;
    let reader = Reader::new()?;
    reader.sees("cripace status", &["waiting", "observe", "the pod default/cart-"])?;
    reader.sees("cripace rollout status", &["The controller is running", "Not paced: 1 of 1 node (1 waiting"])?;
    chart::in_namespace(&["rollout", "status", "daemonsets", "--timeout=1m"])?;
    ensure!(worker.invocation("kubelet")? == kubelet, "the kubelet was restarted");
    ensure!(worker.agent_metrics().is_err(), "the agent's port is open");

    let counts = watch_endpoints("cart")?;
    worker.run("systemctl restart kubelet")?;
    chart::wait_for_state(&worker, "active")?;
    worker.ensure_endpoint(PROXY)?;
    eventually("the pod Ready again", || Ok(counts.lock().unwrap().ends_with(&[0, 1])))?;
    let (kubelet, counts) = (worker.invocation("kubelet")?, watch_endpoints("cart")?);
    let removal = chart::uninstall_aloud()?;
    ensure!(worker.invocation("kubelet")? == kubelet, "the removal restarted the kubelet");
    pods.ensure_works(&worker)?;
    ensure!(counts.lock().unwrap().iter().all(|count| *count == 1), "the removal interrupted the pod");
    ensure!(
        kubectl(&["get", "nodes", "--selector=cripace/forwarded", "--output=name"])?.trim() == "node/one",
        "it is not listed"
    );
    ensure!(removal.contains("could not restart the kubelet of one"), "Helm said: {removal}");
    ensure!(format!("{:?}", plugin("rollout status")).contains("the kubelet of one"), "the plugin does not name it");

    worker.run("systemctl restart kubelet")?;
    eventually("the kubelet on its runtime", || worker.ensure_endpoint(CONTAINERD).map(|()| true))?;
    eventually("the forwarder's end", || {
        worker.run("! systemctl is-active cripace-fallback.socket cripace-fallback.service").map(|_| true)
    })?;
    pods.ensure_works(&worker)?;
    let left = worker.files()?;
    ensure!(left.differences(&before).iter().all(|path| path.starts_with("/run/")), "{:?}", left.differences(&before));

    worker.reboot()?;
    eventually("the worker as it was", || worker.ensure_restored(&before).map(|()| true))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn the_plans_remedy_switches_a_node_at_the_price_that_it_names() -> Result<()> {
    let (worker, pods, reader) = (Worker::with_image("one")?, Pods::watch()?, Reader::new()?);
    pods.create(&service("cart", 1))?;
    pods.wait_until_ready("cart", 1)?;
    eventually("the plan", || Ok(plugin("rollout plan")?.contains("one would wait")))?;
    let obstacle = plugin("rollout plan --json")?.parse::<Value>()?["waiting"][0]["obstacles"][0].take();

    let notes = chart::upgrade_aloud(&[])?;
    ensure!(notes.contains("No node is paced yet"), "{notes}");
    reader.sees("cripace status", &["Not paced: 1 of 1 node", "the Service default/cart"])?;
    reader.sees("cripace rollout plan", &["one would wait", "the Service default/cart"])?;
    let notes = chart::upgrade_aloud(&[])?;
    ensure!(notes.contains("1 of 1 nodes were not paced: 1 waiting"), "{notes}");

    let counts = watch_endpoints("cart")?;
    let remedy = obstacle["remedy"].as_str().and_then(|it| it.split_once("kubectl ")).context("no command")?.1;
    kubectl(&Vec::from_iter(remedy.split(' ')))?;
    eventually("the interruption", || Ok(counts.lock().unwrap().contains(&0)))?;
    let began = Instant::now();
    eventually("its end", || Ok(counts.lock().unwrap().ends_with(&[0, 1])))?;
    let (real, planned) = (began.elapsed().as_secs_f64(), obstacle["seconds"].as_f64().context("no seconds")?);
    note(&format!("the Service had no endpoint for {real:.1} s, and the plan said up to {planned} s"));
    ensure!((0.5..=1.25).contains(&(real / planned)), "the plan was wrong");
    chart::wait_for_state(&worker, "active")?;
    pods.ensure_no_restarts()
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn relabelled_node_keeps_its_pods() -> Result<()> {
    let (worker, pods, reader) = (Worker::with_image("one")?, Pods::watch()?, Reader::new()?);
    kubectl(&["label", "node", "one", "pool=web"])?;
    pods.create(&[Workload::light("picky").with("nodeSelector", json!({"pool": "web"})).pod()])?;
    pods.wait_until_ready("picky", 1)?;
    let (relabel, kubelet) =
        (|pool: &str| kubectl(&["label", "node", "one", "--overwrite", pool]), worker.invocation("kubelet")?);
    relabel("pool=batch")?;
    chart::upgrade(&["rollout.restartAnyway=true"])?;
    reader.sees(
        "cripace status",
        &["waiting", "would fail the pod default/picky, because it selects the label pool=web"],
    )?;
    ensure!(worker.invocation("kubelet")? == kubelet, "the kubelet was restarted");
    relabel("pool=web")?;
    chart::wait_for_state(&worker, "active")?;

    relabel("pool=batch")?;
    let kubelet = worker.invocation("kubelet")?;
    chart::uninstall()?;
    ensure!(worker.invocation("kubelet")? == kubelet, "the removal restarted the kubelet");
    pods.wait_until_ready("picky", 1)?;
    pods.ensure_no_restarts()?;

    // This shows that the danger is real.
    worker.run("systemctl restart kubelet")?;
    eventually("the pod's failure", || Ok(pods.named("picky").iter().all(|pod| pod.now().phase == "Failed")))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_container_in_its_startup_probe_keeps_its_kubelet_from_being_restarted() -> Result<()> {
    let (worker, pods, reader) = (Worker::with_image("one")?, Pods::watch()?, Reader::new()?);
    let probe = |failures: u32| json!({"tcpSocket": {"port": PORT}, "periodSeconds": 1, "failureThreshold": failures});
    let slow = Workload::serving_after("slow", "until [ -e /tmp/go ]; do sleep 1; done");
    pods.create(&[slow.with_main("startupProbe", probe(600)).with_main("livenessProbe", probe(3)).pod()])?;
    let kubelet = worker.invocation("kubelet")?;
    chart::upgrade(&[])?;
    reader.sees("cripace status", &["waiting", "default/slow has yet to pass its startup probe"])?;
    ensure!(worker.invocation("kubelet")? == kubelet, "the kubelet was restarted");
    kubectl(&["exec", "slow", "--", "touch", "/tmp/go"])?;
    chart::wait_for_state(&worker, "active")?;
    pods.ensure_no_restarts()
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_node_with_a_gpu_in_use_is_not_reloaded_and_switches_at_its_next_boot() -> Result<()> {
    let (worker, pods) = (Worker::with_image("one")?, Pods::watch()?);
    let trainer = Workload::light("trainer")
        .with("volumes", json!([{"name": "gpu", "hostPath": {"path": "/dev/null"}}]))
        .with_main("volumeMounts", json!([{"name": "gpu", "mountPath": "/dev/nvidia0"}]));
    pods.create(&[trainer.pod()])?;
    pods.wait_until_ready("trainer", 1)?;
    let reloads = worker.reloads()?;
    chart::upgrade(&[])?;
    Reader::new()?.sees("cripace status", &["waiting", "holds a GPU"])?;
    worker.ensure_endpoint(CONTAINERD)?;
    ensure!(worker.reloads()? == reloads, "systemd was reloaded");
    worker.reboot()?;
    eventually("the kubelet on cripace", || worker.ensure_endpoint(PROXY).map(|()| true))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn another_programs_connection_is_not_taken_for_the_kubelets() -> Result<()> {
    let worker = Worker::with_image("one")?;
    worker.download()?;
    worker.run("/root/cripace install --before-kubelet")?;
    let caller = r#"import socket, time; s = socket.socket(socket.AF_UNIX); s.connect("/run/cripace/cri.sock"); time.sleep(600)"#;
    worker.run(&format!("systemd-run --property=Restart=always python3 -c '{caller}'"))?;
    eventually("the connection", || worker.run("grep ' 03 .*/run/cripace/cri.sock$' /proc/net/unix").map(|_| true))?;
    let state = || anyhow::Ok(worker.run(&format!("{INSTALLED} doctor --json"))?.parse::<Value>()?["state"].take());
    ensure!(state()? == "bypassed", "it is {}", state()?);
    worker.run("/root/cripace install")?;
    worker.ensure_endpoint(PROXY)?;
    ensure!(state()? == "active", "it is {}", state()?);
    Ok(())
}
