//! Installs that go wrong, each of which must end with a working node.

use anyhow::{Result, ensure};

use crate::support::{
    chart, eventually, note, packages,
    pods::Pods,
    worker::{CONTAINERD, DOWNLOADED, INSTALLED, Layout, PROXY, Worker},
};

/// It gives its version, so that only running it as the service shows what it is.
const BROKEN_BINARY: &str =
    r#"printf '#!/bin/sh\n[ "$1" = --version ] && echo cripace 9.9.9\n' >/root/broken && chmod +x /root/broken"#;

fn worker_with_cripace_at_hand() -> Result<(Worker, Pods)> {
    let worker = Worker::joined("one", Layout::InstanceConfig)?;
    worker.download()?;
    Ok((worker, Pods::watch()?))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_broken_binary_is_rolled_back_at_install_and_at_upgrade() -> Result<()> {
    let (worker, pods) = worker_with_cripace_at_hand()?;
    let bystander = pods.bystander(&worker)?;
    let (before, kubelet) = (worker.files()?, worker.invocation("kubelet")?);
    let install_broken = format!("{DOWNLOADED} install --binary /root/broken");
    worker.run(BROKEN_BINARY)?;
    worker.fails(&install_broken, "rolled back")?;
    worker.ensure_restored(&before)?;
    ensure!(worker.invocation("kubelet")? == kubelet, "the kubelet was restarted for a proxy that never answered");

    worker.run(&format!("{DOWNLOADED} install"))?;
    let kubelet = worker.invocation("kubelet")?;
    worker.fails(&install_broken, "rolled back")?;
    ensure!(worker.runs(&packages::binary())?, "the good binary is not back");
    worker.ensure_endpoint(PROXY)?;
    ensure!(worker.invocation("kubelet")? == kubelet, "the failed upgrade restarted the kubelet");
    pods.ensure_works(&worker)?;
    pods.ensure_no_restarts()?;
    bystander.ensure_always_answered()
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_kubelet_that_does_not_come_back_is_put_back() -> Result<()> {
    let (worker, pods) = worker_with_cripace_at_hand()?;
    let bystander = pods.bystander(&worker)?;
    worker.spoil_kubelet()?;
    let (before, kubelet) = (worker.files()?, worker.invocation("kubelet")?);
    worker.fails(&format!("{DOWNLOADED} install --timeout 20s"), "rolled back")?;
    ensure!(worker.invocation("kubelet")? != kubelet, "the install never came as far as the kubelet");
    worker.ensure_restored(&before)?;
    pods.ensure_works(&worker)?;
    pods.ensure_no_restarts()?;
    bystander.ensure_always_answered()
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_broken_configuration_leaves_the_last_good_one_even_over_a_reboot() -> Result<()> {
    let (worker, pods) = (Worker::joined("one", Layout::InstanceConfig)?, Pods::watch()?);
    worker.load_cripace(&packages::binary(), "1")?;
    chart::install(&["config.pacing.max_starting=3"])?;
    ensure!(chart::upgrade(&["config.pacing.max_startng=4"]).is_err(), "Helm took a misspelt key");

    // Past the chart's schema.
    let patch = r#"--patch={"data": {"settings.yaml": "config: {pacing: {max_starting: many}}"}}"#;
    chart::in_namespace(&["patch", "configmap", "cripace", patch])?;
    eventually("the agent's complaint", || Ok(worker.agent_metrics()?.contains("\ncripace_agent_settings_ok 0\n")))?;
    ensure!(worker.status()?["max_starting"] == 3, "the settings changed");
    pods.ensure_works(&worker)?;

    // Past the agent, which has nothing good to replace it with.
    worker.run("echo '[pacing' >/etc/cripace/config.toml")?;
    eventually("the daemon's complaint", || Ok(worker.status()?["config_error"].is_string()))?;
    worker.reboot()?;
    worker.wait_for_status("max_starting", 3)?;
    pods.ensure_works(&worker)?;
    worker.ensure_endpoint(PROXY)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn an_interrupted_install_leaves_a_node_that_boots_and_a_second_run_finishes() -> Result<()> {
    let (worker, pods) = worker_with_cripace_at_hand()?;
    pods.ensure_works(&worker)?;
    let before = worker.files()?;
    let mut step = 1;
    while worker.run(&format!("{DOWNLOADED} install --interrupt-at {step}")).is_err() {
        note(&format!("interrupted before step {step}"));
        // The worst that can follow: whatever is on the disk now takes effect.
        worker.reboot()?;
        pods.ensure_works(&worker)?;
        worker.run(&format!("{DOWNLOADED} install"))?;
        worker.ensure_endpoint(PROXY)?;
        worker.run(&format!("{INSTALLED} uninstall"))?;
        worker.ensure_restored(&before)?;
        step += 1;
    }
    ensure!(step > 3, "the install had only {} steps", step - 1);
    worker.ensure_endpoint(PROXY)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_fallback_that_cannot_run_is_found_before_the_switch() -> Result<()> {
    let (worker, _pods) = worker_with_cripace_at_hand()?;
    let (before, kubelet) = (worker.files()?, worker.invocation("kubelet")?);
    worker.run("chmod -x /usr/lib/systemd/systemd-socket-proxyd")?;
    worker.fails(&format!("{DOWNLOADED} install --timeout 5s"), "the fallback does not work")?;
    ensure!(worker.invocation("kubelet")? == kubelet, "the kubelet was restarted");
    worker.ensure_restored(&before)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_copied_command_follows_its_unit_and_a_lost_binary_leaves_the_runtime() -> Result<()> {
    let (worker, pods) = (Worker::dressed("one", "plain")?, Pods::watch()?);
    worker.download()?;
    worker.run(&format!("{DOWNLOADED} install"))?;
    let restart_with = |pods: u32, endpoint: &str| {
        let edit = format!(r"sed -i -E 's/--max-pods.[0-9]+/--max-pods={pods}/'");
        worker.run(&format!("{edit} $(systemctl show --property FragmentPath --value kubelet)"))?;
        worker.run("systemctl daemon-reload && systemctl restart kubelet")?;
        eventually("the edited command", || Ok(worker.kubelet_settings()?["maxPods"] == pods))?;
        worker.ensure_endpoint(endpoint)
    };
    restart_with(77, PROXY)?;
    worker.run(&format!("rm {INSTALLED}"))?;
    restart_with(88, CONTAINERD)?;
    pods.ensure_works(&worker).map(drop)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_kubelet_that_keeps_failing_on_cripace_gets_its_runtime_back_unwatched() -> Result<()> {
    let (worker, pods) = worker_with_cripace_at_hand()?;
    worker.run(&format!("{DOWNLOADED} install --before-kubelet"))?;
    worker.spoil_kubelet()?;
    worker.run("systemctl restart kubelet")?;
    eventually("a fifth start", || worker.run("journalctl --unit kubelet --grep 'has started 5 times'").map(|_| true))?;
    eventually("the kubelet on containerd", || worker.ensure_endpoint(CONTAINERD).map(|()| true))?;
    pods.ensure_works(&worker).map(drop)
}
