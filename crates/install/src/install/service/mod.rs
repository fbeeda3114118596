//! The host service. It runs a copy of its own, so no package manager can take the kubelet's socket away.

pub mod config;
mod files;
pub mod forwarder;
mod home;

use std::{path::Path, thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};

pub use self::home::Home;
use super::{options::Options, record, steps::Steps, survey::Survey};
use crate::node::{Node, RUN_DIR, SOCKET, STATE_DIR, wait};

pub const SOCKET_UNIT: &str = "cripace.socket";
pub const FALLBACK_UNIT: &str = "cripace-fallback.socket";
const UNIT: &str = "cripace.service";
const ENABLED: [&str; 3] = [SOCKET_UNIT, UNIT, "cripace-guard.service"];
/// This file says that the daemon was stopped on purpose, until the kubelet first calls it.
const ASLEEP: &str = "/run/cripace/asleep";
/// For a daemon that has said it is ready to reach the runtime.
const PATIENCE: Duration = Duration::from_secs(20);

/// Whether an install, finished or not, has left anything.
pub fn has_traces(node: &Node) -> bool {
    let home = Home::of(node);
    files::paths(home).chain([home.0.into(), record::PATH.into()]).any(|path| node.has(path))
}

pub fn has_binary(node: &Node) -> bool {
    node.has(Home::of(node).binary())
}

/// Whether the daemon or its fallback holds the socket.
pub fn is_up(node: &Node) -> Result<bool> {
    Ok(node.unit(UNIT)?.is_active() || node.unit(FALLBACK_UNIT)?.is_active())
}

/// Whether the daemon has been put to sleep, and nothing has called it since.
pub fn is_asleep(node: &Node) -> Result<bool> {
    Ok(node.has(ASLEEP) && node.unit(UNIT)?.is_stopped() && node.unit(SOCKET_UNIT)?.is_active())
}

/// Stops a daemon that no kubelet uses yet. systemd keeps its socket, and starts it at the first call.
pub fn put_to_sleep(node: &Node, steps: &mut Steps) -> Result<()> {
    steps.take("stop the daemon until the kubelet calls it", || {
        node.write(ASLEEP, "", 0o600)?;
        node.systemctl(&["stop", UNIT]).map(drop)
    })
}

/// A kubelet is about to use the daemon, so from now on it is a fault if that is not running.
pub fn note_awake(node: &Node) -> Result<()> {
    node.remove(ASLEEP)
}

/// Installs, upgrades or repairs the service. Where it fails, `restore` or `remove` must follow.
pub fn install(node: &Node, survey: &Survey, options: &Options, steps: &mut Steps) -> Result<()> {
    let (runtime, timeout) = (&survey.record.runtime, options.timeout);
    let (stale, previous) = (files::stale(node, options, survey)?, Home::of(node).previous());
    let is_enabled = ENABLED.iter().all(|unit| node.systemctl(&["is-enabled", unit]).is_ok());
    let is_up = !node.runs_systemd() || node.unit(UNIT)?.is_active() && node.unit(SOCKET_UNIT)?.is_active();
    if stale.is_empty() && is_enabled && is_up && !node.has(&previous) && node.has(record::PATH) {
        return Ok(());
    }
    // After an interruption, the copy that is there is the one that was known to work.
    if !node.has(&previous) {
        steps.take(&format!("keep what is installed now in {previous}"), || files::keep_previous(node))?;
    }
    let changes_units = stale.iter().any(|(path, _)| path.extension().is_some());
    for (path, bytes) in stale {
        steps.take(&format!("write {}", path.display()), || files::write(node, &path, &bytes))?;
    }
    if let Some(text) = options.config.as_ref().filter(|text| !config::is_current(node, text)) {
        steps.take("write the configuration", || config::write(node, text))?;
    }
    steps.take("enable the service", || {
        files::link(node);
        forwarder::remove(node)?;
        if !is_enabled {
            node.systemctl(&[&["enable", "--no-reload"][..], &ENABLED].concat())?;
        }
        if changes_units { node.reload_units() } else { Ok(()) }
    })?;
    if node.runs_systemd() {
        steps
            .take("start the service, and call Version through it", || start(node, runtime, timeout))
            .with_context(|| does_not_work(node, "the service", UNIT))?;
    }
    steps.take(&format!("write {}", record::PATH), || survey.record.write(node))?;
    steps.take(&format!("remove {previous}"), || node.remove(&previous))
}

fn start(node: &Node, runtime: &Path, timeout: Duration) -> Result<()> {
    // A run may have been cut off between writing a unit and the reload, or may have put an earlier unit back.
    if files::UNITS.iter().any(|(name, _)| node.unit(name).is_ok_and(|unit| unit.get("NeedDaemonReload") == "yes")) {
        node.reload_units()?;
    }
    note_awake(node)?;
    // Starts that we ask for must not count towards the fallback.
    node.systemctl(&["reset-failed", UNIT, SOCKET_UNIT]).ok();
    node.systemctl(&["restart", UNIT])?;
    let pid = node.unit(UNIT)?.pid();
    // In user data, the runtime may not have been started yet.
    if node.runtime_name(runtime).is_ok() {
        wait(timeout.min(PATIENCE), || node.runtime_name(SOCKET))?;
    }
    sleep(node.settle / 2);
    let unit = node.unit(UNIT)?;
    ensure!(unit.is_active() && unit.pid() == pid, "{UNIT} does not stay up");
    Ok(())
}

fn does_not_work(node: &Node, what: &str, unit: &str) -> String {
    let selinux = if node.enforces_selinux() { ", and for SELinux's denials, ausearch -m avc -ts recent" } else { "" };
    format!("{what} does not work (journalctl -u {unit}{selinux})")
}

/// Only while nothing uses the socket. The fallback runs as it would after a failure, under the node's own policy.
pub fn try_fallback(node: &Node, runtime: &Path, timeout: Duration, steps: &mut Steps) -> Result<()> {
    steps.take("call Version through the fallback, and start the service again", || {
        let answer = || wait(timeout.min(PATIENCE), || node.runtime_name(SOCKET));
        let tried = node.systemctl(&["start", FALLBACK_UNIT]).and_then(|_| answer());
        tried.with_context(|| does_not_work(node, "the fallback", "cripace-fallback.service"))?;
        start(node, runtime, timeout).with_context(|| does_not_work(node, "the service", UNIT))
    })
}

/// Brings the previous service back, or failing that the fallback: the kubelet may depend on the socket.
pub fn restore(node: &Node, runtime: &Path, timeout: Duration, steps: &mut Steps) -> Result<()> {
    let restored = steps.take("put the previous service back", || {
        files::restore_previous(node)?;
        if node.runs_systemd() { start(node, runtime, timeout) } else { Ok(()) }
    });
    if restored.is_err() {
        steps.take("start the fallback", || node.systemctl(&["start", FALLBACK_UNIT]).map(drop))?;
        return restored.context("the fallback forwards the kubelet's calls unpaced");
    }
    node.remove(Home::of(node).previous())
}

/// What a removal of the service leaves.
#[derive(Clone, Copy, PartialEq)]
pub enum Leave {
    Nothing,
    /// What the node has learned and recorded.
    Records,
    /// The forwarder and its socket, which a kubelet is using.
    Forwarder,
}

/// Only for a daemon that the kubelet does not use. The binary goes last, so that it can finish the job.
pub fn remove(node: &Node, leave: Leave, steps: &mut Steps) -> Result<()> {
    let stays = |unit: &str| leave == Leave::Forwarder && forwarder::UNITS.contains(&unit);
    let units: Vec<&str> = files::UNITS.into_iter().map(|(name, _)| name).filter(|unit| !stays(unit)).collect();
    let home = Home::of(node);
    // These fail for a unit that an interrupted run has not written or has removed, so the result is checked instead.
    let for_each = |verb: &[&str]| units.iter().for_each(|unit| drop(node.systemctl(&[verb, &[unit]].concat())));
    steps.take("stop and disable the service", || {
        for_each(&["disable", "--no-reload"]);
        for_each(&["stop"]);
        for_each(&["reset-failed"]);
        units.iter().try_for_each(|unit| {
            ensure!(!node.unit(unit)?.is_active(), "{unit} does not stop");
            Ok(())
        })
    })?;
    steps.take("remove the units", || {
        if leave != Leave::Forwarder {
            forwarder::remove(node)?;
        }
        for unit in files::paths(home).skip(1) {
            node.remove(unit.with_added_extension("new"))?;
            node.remove(unit)?;
        }
        node.reload_units()
    })?;
    steps.take(&format!("remove {STATE_DIR}, {} and the sockets", home.0), || {
        config::remove(node)?;
        // The empty folder goes at the next boot, as does what the forwarder needs.
        if leave != Leave::Forwarder {
            node.remove(Path::new(RUN_DIR).join("run"))?;
            node.files(Path::new(RUN_DIR)).iter().try_for_each(|file| node.remove(file))?;
        }
        node.remove(if leave == Leave::Records { record::PATH } else { STATE_DIR })?;
        files::unlink(node)?;
        node.remove(home.0)
    })
}
