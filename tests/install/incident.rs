//! What an SRE relies on in an incident: a wait is no error, and the off switch needs no agent.

use std::{thread, time::Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    driver::{cases::limited, node::kubectl, secs, workload::Workload},
    loans,
    support::{
        chart::{self, plugin},
        eventually, packages,
        pods::Pods,
        reader::Reader,
        worker::{Layout, Worker},
    },
};

/// One slot, which a pod that is never Ready keeps for good.
const ONE_SLOT: [&str; 2] = ["config.pacing.max_starting=1", "config.pacing.slot_timeout=24h"];

fn never_ready(name: &str) -> Workload {
    Workload::light(name).with_main("readinessProbe", json!({"tcpSocket": {"port": 1}, "periodSeconds": 60}))
}

fn started(pods: &Pods, prefix: &str) -> usize {
    pods.named(prefix).iter().filter(|pod| !pod.starts.is_empty()).count()
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_wait_of_ten_minutes_shows_no_error_even_through_an_upgrade() -> Result<()> {
    let (worker, pods) = (Worker::joined("one", Layout::InstanceConfig)?, Pods::watch()?);
    let next = packages::next_binary()?;
    worker.load_cripace(&packages::binary(), "1")?;
    worker.load_cripace(&next, "2")?;
    chart::install(&ONE_SLOT)?;
    ensure!(worker.kubelet_settings()?["runtimeRequestTimeout"] == "15m0s", "the kubelet's timeout is not raised");
    pods.create(&[never_ready("holder").pod()])?;
    eventually("the slot taken", || Ok(started(&pods, "holder") == 1))?;
    // Two of them wait at their creates, and the others at their sandboxes.
    pods.create(&[Workload::light("queued").stateful_set(6)])?;
    worker.wait_for_status("held_calls", 6)?;

    chart::upgrade(&[&ONE_SLOT[..], &["image.tag=2"]].concat())?;
    eventually("the new binary", || worker.runs(&next))?;
    worker.wait_for_status("held_calls", 6)?;
    let team = Reader::of_one_namespace()?;
    let said = team.sees("cripace explain queued-5", &["in the queue"])?;
    ensure!(!said.contains("could not be read") && !said.contains("estimate"), "{said}");

    thread::sleep(secs(600));
    let events = kubectl(&["get", "events", "--field-selector=type=Warning,involvedObject.kind=Pod"])?;
    ensure!(!events.contains("queued"), "{events}");
    ensure!(started(&pods, "queued") == 0 && worker.status()?["held_calls"] == 6, "they have not all waited");

    let began = Instant::now();
    kubectl(&["delete", "pod", "queued-5"])?;
    ensure!(began.elapsed() < secs(15), "the deletion of a held pod took {:?}", began.elapsed());
    kubectl(&["delete", "pod", "holder"])?;
    pods.wait_until_ready("queued", 6).map(drop)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn the_off_switch_works_with_no_agent_and_keeps_the_settings_and_the_loans() -> Result<()> {
    let (worker, pods) = (Worker::joined("one", Layout::InstanceConfig)?, Pods::watch()?);
    worker.load_cripace(&packages::binary(), "1")?;
    let values = [&ONE_SLOT[..], &[loans::ON, "config.boost.opt_in=true"]].concat();
    chart::install(&values)?;
    // runc rounds this limit up to 260m for the container.
    let mut borrower = limited(never_ready("borrower"), "255m").pod();
    borrower["metadata"]["annotations"] = json!({"cripace/boost": "true"});
    pods.create(&[borrower])?;
    // The pod's own quota may be a little more. A JVM reads the container's, which is the least.
    let borrows_up_to_a_core = || {
        eventually("a whole loan", || {
            let quotas = loans::quotas(&worker, "borrower")?;
            ensure!(quotas.lines().flat_map(str::parse::<u32>).min() == Some(99_999), "its quotas are {quotas:?}");
            Ok(true)
        })
    };
    borrows_up_to_a_core()?;

    chart::upgrade(&[&values[..], &["paused=true"]].concat())?;
    worker.wait_for_status("fleet_paused", true)?;
    ensure!(worker.status()?["max_starting"] == 1, "the chart's pause has dropped the settings");
    borrows_up_to_a_core()?;
    chart::upgrade(&values)?;
    worker.wait_for_status("paused", false)?;

    pods.create(&[limited(never_ready("queued"), "200m").stateful_set(3)])?;
    worker.wait_until_holding()?;
    chart::upgrade(&[&values[..], &["image.tag=missing"]].concat())?;
    Reader::new()?.sees("cripace status", &["agent-down", "ErrImageNeverPull"])?;
    worker.run(": >/etc/cripace/config.toml")?;
    eventually("a complaint", || Ok(worker.status()?["config_error"].to_string().contains("is empty")))?;
    ensure!(worker.status()?["max_starting"] == 1 && started(&pods, "queued") == 0, "the empty file is in force");

    ensure!(plugin("pause --timeout=5s")?.starts_with("Paused on 1 node."), "the pause is not confirmed");
    eventually("all started", || Ok(started(&pods, "queued") == 3))?;
    ensure!(plugin("status")?.contains("paused"), "the status does not show the pause");
    borrows_up_to_a_core()?;
    loans::wait_for_limit(&worker, "queued-0")?;
    plugin("resume --node=one --timeout=5s")?;
    ensure!(worker.status()?["paused"] == false, "it is still paused");

    worker.run("systemctl stop cripace.socket cripace.service")?;
    let complaint = plugin("pause --timeout=3s").err().map(|error| format!("{error:#}")).unwrap_or_default();
    ensure!(complaint.contains("These did not confirm: one."), "{complaint}");
    Ok(())
}
