//! The units: what the kubelet sees while the daemon restarts, hangs or cannot run.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{
    driver::workload::Workload,
    support::{
        chart, eventually, note, packages,
        pods::Pods,
        worker::{DOWNLOADED, INSTALLED, Layout, PROXY, Worker},
    },
};

fn installed() -> Result<(Worker, Pods)> {
    let worker = Worker::joined("one", Layout::InstanceConfig)?;
    worker.download()?;
    worker.run(&format!("{DOWNLOADED} install"))?;
    Ok((worker, Pods::watch()?))
}

/// How many runtime calls the kubelet has made, and how many of them failed.
fn calls(worker: &Worker) -> Result<(u64, u64)> {
    let metrics = worker.kubelet_page("metrics")?;
    let sum = |name: &str| -> Result<u64> {
        let series = metrics.lines().filter(|line| line.starts_with(name));
        series.map(|line| Ok(line.rsplit(' ').next().context("no value")?.parse::<u64>()?)).sum()
    };
    Ok((sum("kubelet_runtime_operations_total")?, sum("kubelet_runtime_operations_errors_total")?))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_restart_loses_no_call() -> Result<()> {
    let (worker, pods) = installed()?;
    // Each probe is a call that lasts half of the time, so every restart meets some in flight.
    let probe = json!({"exec": {"command": ["sleep", "0.5"]}, "periodSeconds": 1, "timeoutSeconds": 30});
    pods.create(&[Workload::light("probed").with_main("readinessProbe", probe).deployment(6)])?;
    pods.wait_until_ready("probed", 6)?;

    let (first, failed_before) = calls(&worker)?;
    // After a stop, it is the kubelet's next call that starts the daemon.
    for verb in ["restart", "stop"].repeat(5) {
        let (daemon, (made, _)) = (worker.invocation("cripace")?, calls(&worker)?);
        worker.run(&format!("systemctl {verb} cripace.service"))?;
        eventually("a new daemon with calls", || {
            Ok(worker.invocation("cripace")? != daemon && calls(&worker)?.0 > made + 20)
        })?;
    }
    let (last, failed) = calls(&worker)?;
    note(&format!("{} calls were made over ten restarts", last - first));
    ensure!(failed == failed_before, "{} calls failed", failed - failed_before);
    pods.ensure_no_restarts()
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn the_watchdog_replaces_a_frozen_daemon() -> Result<()> {
    let (worker, pods) = installed()?;
    let bystander = pods.bystander(&worker)?;
    let (daemon, kubelet) = (worker.invocation("cripace")?, worker.invocation("kubelet")?);
    worker.run("systemctl kill --signal STOP cripace.service")?;
    note("froze the daemon");
    eventually("a new daemon", || Ok(worker.invocation("cripace")? != daemon))?;
    worker.run("journalctl --unit cripace.service | grep 'Watchdog timeout'")?;
    worker.wait_for_status("runtime", "up")?;
    pods.ensure_works(&worker)?;
    ensure!(worker.invocation("kubelet")? == kubelet, "the kubelet restarted");
    pods.ensure_no_restarts()?;
    bystander.ensure_always_answered()
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn the_fallback_serves_when_the_daemon_cannot_stay_up() -> Result<()> {
    let (worker, pods) = (Worker::joined("one", Layout::InstanceConfig)?, Pods::watch()?);
    worker.load_cripace(&packages::binary(), "1")?;
    chart::install(&[])?;
    let bystander = pods.bystander(&worker)?;
    let kubelet = worker.invocation("kubelet")?;

    worker.run(&format!("cp /usr/bin/false {INSTALLED}.new && mv {INSTALLED}.new {INSTALLED}"))?;
    worker.run("systemctl kill --signal KILL cripace.service")?;
    note("broke the daemon");
    eventually("the fallback", || worker.run("systemctl is-active cripace-fallback.service").map(|_| true))?;
    pods.ensure_works(&worker)?;
    chart::wait_for_state(&worker, "fallback")?;

    chart::restart_agent(&worker)?;
    chart::wait_for_state(&worker, "active")?;
    ensure!(worker.runs(&packages::binary())?, "the daemon is not back");
    pods.ensure_works(&worker)?;
    worker.ensure_endpoint(PROXY)?;
    ensure!(worker.invocation("kubelet")? == kubelet, "the kubelet restarted");
    pods.ensure_no_restarts()?;
    bystander.ensure_always_answered()
}
