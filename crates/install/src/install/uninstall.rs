//! `uninstall`: the kubelet goes back first, and the service goes only once nothing uses it.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};

use super::{
    drop_in, record, released,
    service::{self, Leave},
    state::State,
    steps::Steps,
    survey::Survey,
};
use crate::{
    node::{Node, SOCKET},
    platform::{Kubelet, Platform, command::Command, is_ours, switch},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Removal {
    /// A kubelet that uses cripace is restarted, and nothing is left.
    Whole,
    /// A kubelet that uses cripace is not restarted. systemd's forwarder serves it until its next start.
    WithoutRestart,
    /// The same, for a node that will go on being observed. If its kubelet has not used cripace, its records stay.
    Withdrawal,
}

pub fn uninstall(
    node: &Node,
    runtime: Option<&Path>,
    how: Removal,
    timeout: Duration,
    steps: &mut Steps,
) -> Result<()> {
    let _lock = steps.lock(node)?;
    undo(node, Survey::of(node, runtime), how, timeout, steps)
}

/// Whether there is anything to undo.
pub fn is_needed(node: &Node) -> Result<bool> {
    let has_drop_in = || released::has_drop_in(node) || drop_in::has_traces(node, Platform::of(node, None, None));
    Ok(service::has_traces(node) || has_drop_in() || State::of(node)? != State::Absent)
}

pub(super) fn undo(node: &Node, mut survey: Survey, how: Removal, timeout: Duration, steps: &mut Steps) -> Result<()> {
    let is_forwarded = how == Removal::Whole && node.unit(service::FALLBACK_UNIT)?.is_active();
    if !is_needed(node)? && !is_forwarded && !survey.names_cripace(node) {
        return Ok(());
    }
    let is_connected = node.is_connected()?;
    refuse_stranding(node, &survey, is_connected)?;
    let changes = released::changes(node, &survey)?;
    let (kubelet, record) = (survey.kubelet.as_ref(), &mut survey.record);
    let may_use_us = |kubelet: &Kubelet| {
        let may_be_in_hook = drop_in::exists(node) && kubelet.is_configured() && !kubelet.unit.is_active();
        let was_switched = switch::files().any(|file| node.has(file)) || kubelet.names_cripace(node);
        is_connected || record.switching || was_switched || may_be_in_hook
    };
    let running = kubelet.filter(|kubelet| !kubelet.unit.is_stopped() && may_use_us(kubelet));
    if running.is_some_and(|kubelet| !kubelet.brings_runtime()) {
        node.runtime_name(&record.runtime)
            .context("the kubelet needs its runtime back; start it, or give --runtime")?;
    }
    if running.is_some() || node.has(record::PATH) {
        (record.switching, record.leaving) = (running.is_some(), true);
        steps.take("note that the kubelet is being switched back", || record.write(node))?;
    }
    released::undo(node, changes, steps)?;
    drop_in::remove(node, survey.platform, record, steps)?;
    if let Some(kubelet) = running.filter(|_| how != Removal::Whole) {
        service::forwarder::take_over(node, kubelet, timeout, steps)?;
        return service::remove(node, Leave::Forwarder, steps);
    }
    if let Some(kubelet) = running {
        let restart = || kubelet.restart(node, false, timeout);
        steps.take("restart the kubelet, and wait until it is healthy", restart).with_context(|| {
            format!("the switch is undone, and the service stays until it is well (journalctl -u {})", kubelet.name)
        })?;
        record.switching = false;
        steps.take("note that the switch is done", || record.write(node))?;
    }
    service::remove(node, if how == Removal::Withdrawal { Leave::Records } else { Leave::Nothing }, steps)
}

/// A kubelet that was switched by hand would be left with no runtime, now or at its next start.
fn refuse_stranding(node: &Node, survey: &Survey, is_connected: bool) -> Result<()> {
    const FIX: &str = "undo that, restart the kubelet, and uninstall again";
    if let Some(problem) = &survey.unreadable {
        bail!("cannot tell whether the kubelet needs cripace: {problem}");
    }
    if let Platform::Rancher(rancher) = survey.platform {
        for file in rancher.own_files(node) {
            let names_us = |line: &str| line.split('#').next().is_some_and(|it| it.contains(SOCKET));
            let text = node.read(&file)?.unwrap_or_default();
            ensure!(!text.lines().any(names_us), "{} names {SOCKET}; {FIX}", file.display());
        }
    }
    let Some(kubelet) = &survey.kubelet else {
        ensure!(!is_connected, "something that was set up by hand uses {SOCKET}; {FIX}");
        return Ok(());
    };
    // With no environment file read, what is left is in the unit itself.
    let in_unit = Command::of(&kubelet.unit, |_| Ok(None))?.words.into_iter().skip(1).find(|word| is_ours(node, word));
    if let Some(word) = in_unit {
        bail!("the kubelet's unit names {word}; {FIX}");
    }
    let images = kubelet.image_endpoint().filter(|endpoint| is_ours(node, endpoint));
    images.map_or(Ok(()), |endpoint| bail!("the kubelet's image endpoint is {endpoint}; {FIX}"))
}
