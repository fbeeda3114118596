//! What the drop-in runs before each start of the kubelet. Only when all is well does that start go through cripace.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};

use super::{doctor::OLDEST_KUBELET, record::Record, service};
use crate::{
    node::{Node, SOCKET, wait},
    platform::{
        Kubelet,
        switch::{self, FlagPlacement},
    },
};

/// When the kubelet has started since somebody last started it on purpose.
const STARTS: &str = "/run/cripace/kubelet-starts";
/// Nobody may be watching, so a kubelet that fails more often than this gets its runtime back.
const MAX_STARTS: usize = 4;
const LATELY_SECONDS: i64 = 600;
/// This file says that the last start through cripace never became healthy.
const NEVER_WELL: &str = "/run/cripace/kubelet-failed";
const WATCH_UNIT: &str = "cripace-kubelet-watch.service";
/// Well within the time that the drop-in gives the hook.
const PATIENCE: Duration = Duration::from_secs(20);

pub fn run(node: &Node, timeout: Duration) -> Result<()> {
    switch(node, timeout).context("the kubelet starts without cripace")
}

fn switch(node: &Node, timeout: Duration) -> Result<()> {
    let record = Record::read(node)?.filter(|record| !record.leaving).context("cripace is not installed")?;
    let find = || Kubelet::find(node)?.filter(Kubelet::is_configured).context("it has no configuration yet");
    let kubelet = find()?;
    count_start(node, &kubelet)?;
    let was_never_well = node.has(NEVER_WELL);
    node.remove(NEVER_WELL)?;
    ensure!(!was_never_well, "it was not healthy in {LATELY_SECONDS} s with cripace");
    wait(timeout.min(PATIENCE), || serves(node, &record))?;

    let placement = FlagPlacement::of(&kubelet)?;
    placement.prepare(node, &kubelet)?;
    // Afresh, since an old copy of its command may have hidden a change.
    let kubelet = find()?;
    ensure!(kubelet.version(node).is_none_or(|version| version >= OLDEST_KUBELET), "it is too old");
    let other = kubelet.runtime(node).filter(|socket| !node.is_same(socket, &record.runtime));
    ensure!(other.is_none(), "its runtime is not {}; install again with --runtime", record.runtime.display());
    if kubelet.is_supervised() {
        start_watch(node)?;
    }
    service::note_awake(node)?;
    placement.add_flags(node, &kubelet, &record.runtime)
}

/// This hook does not run again when a supervised kubelet fails, so it cannot count the failures. `watch` takes over.
fn start_watch(node: &Node) -> Result<()> {
    node.systemctl(&["stop", WATCH_UNIT]).ok();
    let mut command = Command::new(node.path("/usr/bin/systemd-run"));
    command.args([
        "--no-block",
        "--collect",
        "--quiet",
        "--unit",
        WATCH_UNIT,
        "/usr/bin/env",
        &service::Home::of(node).binary(),
    ]);
    let status = command.args(["install", "--watch-kubelet", &format!("--timeout={LATELY_SECONDS}s")]).status();
    ensure!(status.is_ok_and(|status| status.success()), "systemd-run cannot start {WATCH_UNIT}");
    Ok(())
}

/// Starts the kubelet's unit again without cripace, unless the kubelet is healthy and stays so within `timeout`.
pub fn watch(node: &Node, timeout: Duration) -> Result<()> {
    let Some(kubelet) = Kubelet::find(node)? else { return Ok(()) };
    let stays_well = || {
        kubelet.health(node)?;
        std::thread::sleep(node.settle);
        kubelet.health(node)
    };
    let Err(problem) = wait(timeout, stays_well) else { return Ok(()) };
    if switch::files().any(|file| node.has(file)) && !node.unit(kubelet.name)?.is_stopped() {
        node.write(NEVER_WELL, "", 0o600)?;
        node.systemctl(&["restart", "--no-block", kubelet.name])?;
    }
    Err(problem.context("the kubelet did not become healthy"))
}

fn count_start(node: &Node, kubelet: &Kubelet) -> Result<()> {
    let is_after_failure = kubelet.unit.get("NRestarts") != "0";
    let earlier = node.read(STARTS)?.filter(|_| is_after_failure).unwrap_or_default();
    let now = jiff::Timestamp::now().as_second();
    let is_late = |line: &&str| line.parse().is_ok_and(|then: i64| now - then < LATELY_SECONDS);
    let starts: Vec<String> = earlier.lines().filter(is_late).map(str::to_owned).chain([now.to_string()]).collect();
    node.write(STARTS, starts.join("\n"), 0o600)?;
    ensure!(starts.len() <= MAX_STARTS, "it has started {} times in {LATELY_SECONDS} s", starts.len());
    Ok(())
}

/// No call can pass while the runtime is away, as k3s's is until after this hook. Then the service must be up.
fn serves(node: &Node, record: &Record) -> Result<()> {
    if node.runtime_name(&record.runtime).is_ok() {
        return node.runtime_name(SOCKET).map(drop);
    }
    ensure!(service::is_up(node)? || service::is_asleep(node)?, "neither the runtime nor cripace is running");
    Ok(())
}
