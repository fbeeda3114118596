//! containerd 2, crun and cgroup v2 with the systemd driver, on a guest with a kernel of its own.

#[path = "../lab/passthrough/operator.rs"]
mod operator;

use std::{fs, time::Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{
    driver::{
        History,
        node::{self, kubectl},
        secs,
        workload::{PORT, Workload, probe},
    },
    loans,
    support::{
        chart, eventually, note, packages,
        pods::{Pods, most_starting},
        worker::{INSTALLED, Layout, PROXY, Worker},
    },
};
use operator::SUBJECT;

/// In each storm. Unpaced, all of them would be starting at once. Paced, four of a known cost may be: three fill the two
/// cores 1.5 times over, and the pod that crosses that still goes.
const BURNERS: usize = 12;
/// The CPU time of a burner's start, and the idle time of a sleeper's, in seconds.
const WORK: f64 = 10.0;

/// An emulated machine is slow to answer.
fn patient(name: &str, script: &str) -> Workload {
    let mut probe = probe(PORT, "/");
    probe["timeoutSeconds"] = json!(20);
    Workload::serving_after(name, script).with_main("readinessProbe", probe)
}

/// The kernel ends the loop once it has had that much CPU time.
fn burn(seconds: f64) -> String {
    format!("{{ (ulimit -t {seconds}; while :; do :; done); true; }}")
}

fn learned_cpu_seconds(worker: &Worker, workload: &str) -> Result<f64> {
    let weights: toml::Table = worker.run(&format!("{INSTALLED} weights"))?.parse()?;
    let mut entries = weights.get("weights").and_then(|it| it.as_array()).context("nothing was learned")?.iter();
    let entry = entries.find(|it| it["workload"].as_str() == Some(workload)).context("it was not learned")?;
    entry["cpu_seconds"].as_float().context("cpu_seconds is not a number")
}

/// A boot takes minutes, so the storm and the pass-through checks share one.
#[test]
#[ignore = "needs the lab: tests/lab/run guest"]
fn containerd_2_and_crun_on_cgroup_v2_are_paced_and_passed_through() -> Result<()> {
    let (worker, pods) = (Worker::joined("guest", Layout::InstanceConfig)?, Pods::watch()?);
    note(&worker.run("uname -r; systemctl --version | head -1; containerd --version; crun --version | head -1")?);
    ensure!(worker.run("stat --file-system --format %T /sys/fs/cgroup")? == "cgroup2fs", "this is not cgroup v2");
    worker.load_cripace(&packages::binary(), "1")?;
    chart::install(&[])?;
    worker.ensure_endpoint(PROXY)?;
    worker.wait_for_status("watch", "up")?;
    note(&worker.run(&format!("{INSTALLED} doctor"))?);

    // One failure does not waste the boot for the other checks.
    let mut failed = Vec::new();
    let mut check = |what: &'static str, result: Result<()>| {
        note(&format!(
            "{what}: {}",
            result.as_ref().map_or_else(|error| format!("FAILED: {error:#}"), |()| "ok".into())
        ));
        failed.extend(result.err().map(|_| what));
    };
    check("a first storm", a_first_storm_is_paced(&worker, &pods));
    check("the runtime", ensure_containerd_2_and_crun_ran(&worker, &pods.named("burner")));
    check("learning", each_pods_cpu_time_is_learned(&worker, &pods));
    check("a second storm", a_second_storm_is_paced(&pods));
    check("pass-through", exec_logs_probes_stats_and_deletion_work_during_a_storm(&worker, &pods));
    check("a loan", a_loan_is_made_shrinks_and_ends(&worker, &pods));
    // The guest's disk goes with the cluster.
    fs::write(node::folder()?.join("log/guest.journal"), worker.run("journalctl --output short-precise")?)?;
    ensure!(failed.is_empty(), "these failed: {failed:?}");
    Ok(())
}

fn ensure_containerd_2_and_crun_ran(worker: &Worker, pods: &[History]) -> Result<()> {
    let runtime =
        kubectl(&["get", "node", worker.name, "--output=jsonpath={.status.nodeInfo.containerRuntimeVersion}"])?;
    ensure!(runtime.starts_with("containerd://2."), "the kubelet's runtime is {runtime}");
    // The shim names the folder after runc, whichever it runs. crun cannot read runc's records.
    let known = worker.run("crun --root /run/containerd/runc/k8s.io list --quiet")?;
    for pod in pods {
        let container = pod.now().running.as_deref().with_context(|| format!("{} is not running", pod.name))?;
        ensure!(known.lines().any(|id| id == container), "crun did not start {container}, only:\n{known}");
    }
    note(&format!("{runtime} had crun start all {} pods", pods.len()));
    Ok(())
}

/// While a start's cost is unknown, "auto" tries one more pod every few seconds, so this storm is large enough that
/// trying cannot pass for no pacing.
fn a_first_storm_is_paced(worker: &Worker, pods: &Pods) -> Result<()> {
    let (burner, sleeper) = (patient("burner", &burn(WORK)), patient("sleeper", &format!("sleep {WORK}")));
    pods.create(&[burner.deployment(BURNERS), sleeper.pod()])?;
    worker.wait_until_holding()?;
    note(&worker.run(&format!("{INSTALLED} status"))?);
    let storm = pods.wait_until_ready("burner", BURNERS)?;
    note_starts(&storm);
    ensure!(most_starting(&storm) <= BURNERS / 2, "the storm was not paced");
    Ok(())
}

fn note_starts(storm: &[History]) {
    for pod in storm {
        let since = |at: Option<Instant>| at.map(|at| at.saturating_duration_since(storm[0].arrived()).as_secs());
        let (started, ready) = (since(pod.starts.first().copied()), since(pod.ready()));
        note(&format!("{} started at {started:?} s, and was Ready at {ready:?} s", pod.name));
    }
}

/// Of the same workload, whose cost is known by now.
fn a_second_storm_is_paced(pods: &Pods) -> Result<()> {
    kubectl(&["scale", "deployment", "burner", &format!("--replicas={}", 2 * BURNERS)])?;
    let storm = &pods.wait_until_ready("burner", 2 * BURNERS)?[BURNERS..];
    note_starts(storm);
    ensure!(most_starting(storm) <= BURNERS / 2, "the storm was not paced");
    pods.ensure_no_restarts()
}

fn each_pods_cpu_time_is_learned(worker: &Worker, pods: &Pods) -> Result<()> {
    pods.wait_until_ready("sleeper", 1)?;
    note(&worker.run("grep usage_usec /sys/fs/cgroup/kubepods.slice/kubepods-besteffort.slice/*-pod*.slice/cpu.stat")?);

    // The sleeper started among the burners, so nothing but each pod's own cgroup tells them apart.
    eventually("the sleeper's weight", || learned_cpu_seconds(worker, "default/sleeper").map(|_| true))?;
    let burner = learned_cpu_seconds(worker, "default/burner")?;
    let sleeper = learned_cpu_seconds(worker, "default/sleeper")?;
    note(&format!("a burner's start was learned as {burner} s of CPU, and the sleeper's as {sleeper} s"));
    ensure!((0.7 * WORK..1.5 * WORK).contains(&burner) && sleeper < 0.3 * WORK, "that is not what they use");
    pods.ensure_no_restarts()
}

fn exec_logs_probes_stats_and_deletion_work_during_a_storm(worker: &Worker, pods: &Pods) -> Result<()> {
    // One slot makes the storm outlast the checks, however slow the emulation is. Most of it never starts.
    chart::upgrade(&["config.pacing.max_starting=1"])?;
    pods.create(&[operator::subject(secs(5)).pod()])?;
    pods.wait_until_ready(SUBJECT, 1)?;
    worker.wait_for_status("max_starting", 1)?;
    pods.create(&[patient("crowd", &burn(10.0 * WORK)).deployment(BURNERS / 2)])?;
    eventually("one of the crowd started", || Ok(pods.named("crowd").iter().any(|pod| !pod.starts.is_empty())))?;
    worker.wait_until_holding()?;

    operator::operate(worker.name, secs(300), || pods.named(SUBJECT))?.ensure_right()?;
    let unstarted = pods.named("crowd").iter().filter(|pod| pod.starts.is_empty()).count();
    note(&format!("exec, logs, probes, stats and deletion worked, and {unstarted} pods are yet to start"));
    ensure!(unstarted > 0, "the storm was over first");
    worker.wait_until_holding()?;
    worker.ensure_endpoint(PROXY)
}

fn a_loan_is_made_shrinks_and_ends(worker: &Worker, pods: &Pods) -> Result<()> {
    kubectl(&["delete", "deployments", "--all"])?;
    chart::upgrade(&[loans::ON, "config.boost.max_time=30m"])?;
    worker.wait_for_status("max_starting", serde_json::Value::Null)?;
    loans::ensure_confined(worker, "cgroup.procs init.scope system.slice cripace.service")?;
    loans::start_borrowing(worker, pods, "borrower", "while :; do :; done")?;
    pods.create(&[Workload::task("hog", "for _ in 1 2; do while :; do :; done & done; wait").pod()])?;
    eventually("the hog started", || Ok(pods.named("hog").iter().any(|pod| !pod.starts.is_empty())))?;
    loans::wait_for_limit(worker, "borrower")?;
    kubectl(&["delete", "pod", "hog"])?;
    loans::wait_for_loan(worker, "borrower")?;
    // With no binary to start again, only the unit's shell can repay.
    worker.run(&format!("rm {INSTALLED} && systemctl kill --signal KILL cripace.service"))?;
    loans::wait_for_limit(worker, "borrower")
}
