//! Nodes that earlier releases have installed. The first one edited the kubelet's files.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::{
    driver::node,
    support::{
        chart, eventually, packages,
        pods::Pods,
        reader::Reader,
        worker::{DOWNLOADED, Layout, PROXY, Worker},
    },
};

/// tests/lab/released.sh builds it.
fn released(commit: &str) -> Result<PathBuf> {
    Ok(node::folder()?.with_file_name("released").join(commit))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn its_chart_and_node_upgrade_in_place_and_then_leave_no_trace() -> Result<()> {
    let (worker, pods) = (Worker::joined("one", Layout::InstanceConfig)?, Pods::watch()?);
    worker.load_cripace(&released(chart::FIRST_RELEASE)?, "1")?;
    worker.load_cripace(&packages::binary(), "2")?;
    let (before, bystander) = (worker.files()?, pods.bystander(&worker)?);
    chart::install_released(chart::FIRST_RELEASE, &["config.pacing.max_starting=1"])?;
    worker.run("grep cripace /var/lib/kubelet/config.yaml")?;
    let kubelet = worker.invocation("kubelet")?;

    chart::upgrade_reusing_values(&["image.tag=2"])?;
    eventually("the new binary", || worker.runs(&packages::binary()))?;
    chart::wait_for_state(&worker, "active")?;
    worker.ensure_only_added_to(&before)?;
    ensure!(worker.invocation("kubelet")? == kubelet, "the upgrade restarted the kubelet");
    ensure!(pods.storm("storm", 3)? == 1, "the storm is not paced");

    // From here on, only the drop-in names cripace.
    worker.run("systemctl restart kubelet")?;
    eventually("the kubelet on cripace", || worker.ensure_endpoint(PROXY).map(|()| true))?;
    chart::uninstall()?;
    worker.ensure_restored(&before)?;
    pods.ensure_no_restarts()?;
    bystander.ensure_always_answered()
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn its_hook_and_edits_are_undone_by_a_new_binary_that_never_installed() -> Result<()> {
    let (worker, pods) = (Worker::joined("one", Layout::FlagsFile)?, Pods::watch()?);
    let before = worker.files()?;
    worker.copy_in(&released(chart::FIRST_RELEASE)?, DOWNLOADED)?;
    worker.run(&format!("{DOWNLOADED} install --before-kubelet && systemctl restart kubelet"))?;
    eventually("the kubelet on cripace", || worker.ensure_endpoint(PROXY).map(|()| true))?;
    worker.run("grep cripace /var/lib/kubelet/kubeadm-flags.env")?;

    worker.download()?;
    worker.run(&format!("{DOWNLOADED} uninstall"))?;
    worker.ensure_restored(&before)?;
    pods.ensure_works(&worker).map(drop)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn the_second_releases_chart_upgrades_with_its_node_active_and_its_records_kept() -> Result<()> {
    let (worker, pods) = (Worker::with_image("one")?, Pods::watch()?);
    worker.load_cripace(&released(chart::SECOND_RELEASE)?, "old")?;
    chart::install_released(chart::SECOND_RELEASE, &["image.tag=old", "config.pacing.max_starting=1"])?;
    chart::wait_for_state(&worker, "active")?;
    pods.storm("storm", 6)?;
    let reader = Reader::new()?;
    let (before, kubelet) = (reader.report_of("enforce", 1)?, worker.invocation("kubelet")?);

    chart::upgrade_reusing_values(&[])?;
    eventually("the new binary", || worker.runs(&packages::binary()))?;
    chart::wait_for_state(&worker, "active")?;
    reader.sees("cripace rollout status", &["The controller is running", "1 active"])?;
    ensure!(worker.invocation("kubelet")? == kubelet, "the upgrade restarted the kubelet");
    ensure!(reader.json("cripace report")?["totals"] == before["totals"], "the records have changed");
    ensure!(chart::in_namespace(&["get", "cronjobs", "--output=name"])?.is_empty(), "the CronJob is left");
    ensure!(pods.storm("after", 3)? == 1, "the storm is not paced");
    pods.ensure_no_restarts()
}
