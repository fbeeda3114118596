//! Switches the kubelet's files just before it starts. On a new node they do not exist any earlier, and some platforms
//! write them again at every boot. systemd reads environment files anew for each command, so the edit is in time.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{
    SOCKET, doctor,
    kubelet::{Kubelet, switch},
    node::{Node, wait},
    record::Record,
    service::BINARY,
    steps::Steps,
    survey::direct,
};

const FOLDER: &str = "/etc/systemd/system/kubelet.service.d";
const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/90-cripace.conf";
/// When the kubelet has started lately. systemd's own count includes the failures before kubeadm has set it up.
const STARTS: &str = "/run/cripace/kubelet-starts";
/// Nobody watches this switch, so a kubelet that starts more often than this gets its runtime back.
const MAX_STARTS: usize = 4;
const LATELY_SECONDS: i64 = 600;

/// With `-`, the kubelet starts even if the command fails or is gone.
fn drop_in() -> String {
    format!("# Removed by `cripace uninstall`.\n[Service]\nExecStartPre=-{BINARY} install --kubelet-is-starting\n")
}

pub(super) fn is_installed(node: &Node) -> bool {
    node.has(DROP_IN)
}

pub(super) fn install(node: &Node, steps: &mut Steps) -> Result<()> {
    if node.read(DROP_IN)? != Some(drop_in()) {
        steps.take(&format!("write {DROP_IN}"), || node.write(DROP_IN, drop_in(), 0o644))?;
    }
    if steps.dry_run { Ok(()) } else { node.reload_units() }
}

pub(super) fn remove(node: &Node, steps: &mut Steps) -> Result<()> {
    if !is_installed(node) {
        return Ok(());
    }
    steps.take(&format!("remove {DROP_IN}"), || {
        node.remove(DROP_IN)?;
        node.remove_if_empty(FOLDER);
        node.reload_units()
    })
}

pub fn run(node: &Node, timeout: Duration, steps: &mut Steps) -> Result<()> {
    // Whoever holds the lock is restarting the kubelet, with the files as they should be.
    let Ok(_lock) = steps.lock(node) else { return Ok(()) };
    let Some(kubelet) = Kubelet::find(node)?.filter(Kubelet::is_configured) else { return Ok(()) };
    let mut record = Record::read(node)?.context("cripace is not installed")?;
    if let Err(error) = is_safe(node, &kubelet, &record, timeout) {
        (steps.say)(&format!("the kubelet starts without cripace: {error:#}"));
        for (file, text) in switch::back(node, Some(&kubelet), &record.edits, &record.runtime)? {
            steps.take(&format!("restore the endpoint in {}", file.display()), || node.rewrite(&file, &text))?;
        }
        return Ok(());
    }
    for (edit, text) in switch::to_cripace(node, &kubelet)? {
        record.note(edit.clone());
        steps.take("note how to undo the switch", || record.write(node))?;
        steps.take(&format!("set the endpoint in {}", edit.file.display()), || node.rewrite(&edit.file, &text))?;
    }
    Ok(())
}

fn is_safe(node: &Node, kubelet: &Kubelet, record: &Record, timeout: Duration) -> Result<()> {
    /// Well within the time that systemd gives the kubelet to start.
    const PATIENCE: Duration = Duration::from_secs(20);
    let (now, earlier) = (jiff::Timestamp::now().as_second(), node.read(STARTS)?.unwrap_or_default());
    let is_late = |line: &&str| line.parse().is_ok_and(|then: i64| now - then < LATELY_SECONDS);
    let starts: Vec<String> = earlier.lines().filter(is_late).map(str::to_owned).chain([now.to_string()]).collect();
    node.write(STARTS, starts.join("\n"), 0o600)?;
    ensure!(starts.len() <= MAX_STARTS, "it has started {} times in {LATELY_SECONDS} s", starts.len());
    ensure!(kubelet.version(node).is_none_or(|version| version >= doctor::OLDEST_KUBELET), "it is too old");
    wait(timeout.min(PATIENCE), || node.runtime_name(SOCKET))?;
    let other = direct(node, kubelet).filter(|socket| !node.is_same(socket, &record.runtime));
    ensure!(other.is_none(), "its runtime is not {}; install again with --runtime", record.runtime.display());
    Ok(())
}
