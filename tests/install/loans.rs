//! Lending CPU under the installed unit, with the systemd cgroup driver.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    driver::{cases::limited, node::kubectl, workload::Workload},
    support::{
        chart, eventually, note, packages,
        pods::Pods,
        worker::{INSTALLED, Layout, Worker},
    },
};

pub const ON: &str = "config.boost.enabled=true";

/// The different quotas in a pod's cgroups, on v1 or v2.
pub fn quotas(worker: &Worker, pod: &str) -> Result<String> {
    let uid = kubectl(&["get", "pod", pod, "--output=jsonpath={.metadata.uid}"])?.replace('-', "_");
    let files = format!(r"find /sys/fs/cgroup/ -path '*{uid}*' \( -name cpu.max -o -name cpu.cfs_quota_us \)");
    worker.run(&format!("cat $({files}) </dev/null | grep -o '^[0-9]*' | sort -u"))
}

fn wait_until(worker: &Worker, pod: &str, what: &str, holds: fn(&str) -> bool) -> Result<()> {
    eventually(&format!("{pod} {what}"), || {
        let quotas = quotas(worker, pod)?;
        ensure!(!quotas.is_empty() && quotas.lines().all(holds), "its quotas are {quotas:?}");
        Ok(true)
    })
}

/// How much is lent depends on what else the machine is doing.
pub fn wait_for_loan(worker: &Worker, pod: &str) -> Result<()> {
    wait_until(worker, pod, "with a loan", |quota| quota.ends_with("99"))
}

pub fn wait_for_limit(worker: &Worker, pod: &str) -> Result<()> {
    wait_until(worker, pod, "at its limit", |quota| quota == "20000")
}

/// Starts a pod that is limited to a fifth of a core and is never Ready, and sees it borrow.
pub fn start_borrowing(worker: &Worker, pods: &Pods, name: &str, script: &str) -> Result<()> {
    let never = json!({"tcpSocket": {"port": 1}, "periodSeconds": 60});
    pods.create(&[limited(Workload::serving_after(name, script), "200m").with_main("readinessProbe", never).pod()])?;
    wait_for_loan(worker, name)
}

/// Requires that `end` ends a new pod's loan within ten seconds.
fn ensure_ends_a_loan(worker: &Worker, pods: &Pods, name: &str, end: impl FnOnce() -> Result<()>) -> Result<()> {
    start_borrowing(worker, pods, name, "true")?;
    end()?;
    let ended = Instant::now();
    wait_for_limit(worker, name)?;
    note(&format!("the loan of {name} had ended after {:.1?}", ended.elapsed()));
    ensure!(ended.elapsed() < Duration::from_secs(10), "that is too late");
    Ok(())
}

/// Requires that the daemon cannot write the system's own cgroups.
pub fn ensure_confined(worker: &Worker, folders: &str) -> Result<()> {
    let enter = "nsenter --mount --target $(systemctl show --property MainPID --value cripace.service)";
    let script =
        format!("for path in {folders}; do [ -e $path ] && [ ! -w $path ] || {{ echo $path >&2; exit 1; }}; done");
    worker.run(&format!("{enter} sh -c 'cd /sys/fs/cgroup; {script}'")).map(drop)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_loan_outlasts_a_reload_and_ends_with_the_daemon_however_that_ends() -> Result<()> {
    let (worker, pods) = (Worker::joined("one", Layout::InstanceConfig)?, Pods::watch()?);
    let next = packages::next_binary()?;
    worker.load_cripace(&packages::binary(), "1")?;
    worker.load_cripace(&next, "2")?;
    chart::install(&[ON])?;
    ensure_confined(&worker, "memory pids devices")?;
    let run = |script: &str| worker.run(script).map(drop);

    ensure_ends_a_loan(&worker, &pods, "killed", || {
        run("systemctl daemon-reload")?;
        wait_for_loan(&worker, "killed")?;
        run("systemctl kill --signal KILL cripace.service")
    })?;
    ensure_ends_a_loan(&worker, &pods, "upgraded", || {
        chart::upgrade(&[ON, "image.tag=2"])?;
        eventually("the new binary", || worker.runs(&next))
    })?;
    chart::wait_for_state(&worker, "active")?;
    ensure_ends_a_loan(&worker, &pods, "broken", || {
        run(&format!("cp /usr/bin/false {INSTALLED}.new && mv {INSTALLED}.new {INSTALLED}"))?;
        run("systemctl kill --signal KILL cripace.service")
    })?;
    chart::wait_for_state(&worker, "fallback")?;
    chart::restart_agent(&worker)?;
    chart::wait_for_state(&worker, "active")?;

    // The boot's containers borrow too, although the pods' cgroup did not exist when the daemon started.
    worker.reboot()?;
    wait_for_loan(&worker, "killed")?;
    chart::wait_for_state(&worker, "active")?;
    ensure_ends_a_loan(&worker, &pods, "removed", chart::uninstall)
}
