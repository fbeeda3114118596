//! cgroup v2 with the systemd driver, on a guest with a kernel of its own.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{
    driver::workload::{PORT, Workload, probe},
    support::{
        chart, eventually, note, packages,
        pods::{Pods, most_starting},
        worker::{INSTALLED, Layout, PROXY, Worker},
    },
};

const BURNERS: usize = 6;
/// The CPU time of a burner's start, and the idle time of a sleeper's, in seconds.
const WORK: f64 = 10.0;

/// An emulated machine is slow to answer.
fn patient(name: &str, script: &str) -> Workload {
    let mut probe = probe(PORT, "/");
    probe["timeoutSeconds"] = json!(20);
    Workload::serving_after(name, script).with_main("readinessProbe", probe)
}

fn learned_cpu_seconds(worker: &Worker, workload: &str) -> Result<f64> {
    let weights: toml::Table = worker.run(&format!("{INSTALLED} weights"))?.parse()?;
    let mut entries = weights.get("weights").and_then(|it| it.as_array()).context("nothing was learned")?.iter();
    let entry = entries.find(|it| it["workload"].as_str() == Some(workload)).context("it was not learned")?;
    entry["cpu_seconds"].as_float().context("cpu_seconds is not a number")
}

#[test]
#[ignore = "needs the lab: tests/lab/run guest"]
fn a_storm_is_paced_by_what_the_pods_cgroups_show() -> Result<()> {
    let (worker, pods) = (Worker::joined("guest", Layout::InstanceConfig)?, Pods::watch()?);
    ensure!(worker.run("stat --file-system --format %T /sys/fs/cgroup")? == "cgroup2fs", "this is not cgroup v2");
    note(&worker.run("uname -r; systemctl --version | head -1; containerd --version")?);
    worker.load_cripace(&packages::binary(), "1")?;
    chart::install(&[])?;
    worker.ensure_endpoint(PROXY)?;
    worker.wait_for_status("watch", "up")?;
    note(&worker.run(&format!("{INSTALLED} doctor"))?);

    // The kernel ends the loop once it has had that much CPU time.
    let burn = format!("{{ (ulimit -t {WORK}; while :; do :; done); true; }}");
    pods.create(&[patient("burner", &burn).deployment(BURNERS), patient("sleeper", &format!("sleep {WORK}")).pod()])?;
    worker.wait_until_holding()?;
    note(&worker.run(&format!("{INSTALLED} status"))?);
    pods.wait_until_ready("burner", BURNERS / 2)?;
    let most = most_starting(&pods.wait_until_ready("burner", BURNERS)?);
    ensure!(most <= BURNERS / 2, "the storm was not paced");
    pods.wait_until_ready("sleeper", 1)?;
    note(&worker.run("grep usage_usec /sys/fs/cgroup/kubepods.slice/kubepods-besteffort.slice/*-pod*.slice/cpu.stat")?);

    // The sleeper started among the burners, so nothing but each pod's own cgroup tells them apart.
    eventually("the sleeper's weight", || learned_cpu_seconds(&worker, "default/sleeper").map(|_| true))?;
    let burner = learned_cpu_seconds(&worker, "default/burner")?;
    let sleeper = learned_cpu_seconds(&worker, "default/sleeper")?;
    note(&format!("a burner's start was learned as {burner} s of CPU, and the sleeper's as {sleeper} s"));
    ensure!((0.7 * WORK..1.5 * WORK).contains(&burner) && sleeper < 0.3 * WORK, "that is not what they use");
    pods.ensure_no_restarts()
}
