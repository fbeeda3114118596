//! `uninstall`: the kubelet goes back first, and the service goes only once nothing uses it.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};

use super::{
    SOCKET, hook,
    kubelet::{Kubelet, Place, is_ours, switch},
    node::Node,
    service,
    state::State,
    steps::Steps,
    survey::Survey,
};

pub fn uninstall(node: &Node, runtime: Option<&Path>, timeout: Duration, steps: &mut Steps) -> Result<()> {
    let _lock = steps.lock(node)?;
    undo(node, Survey::of(node, runtime), timeout, steps)
}

/// Whether there is anything to undo.
pub fn is_needed(node: &Node) -> Result<bool> {
    Ok(service::has_traces(node) || hook::is_installed(node) || State::of(node)? != State::Absent)
}

pub(super) fn undo(node: &Node, mut survey: Survey, timeout: Duration, steps: &mut Steps) -> Result<()> {
    if !is_needed(node)? && !survey.is_switched(node) {
        return Ok(());
    }
    let is_connected = node.is_connected()?;
    refuse_stranding(node, &survey, is_connected)?;
    let (kubelet, record) = (survey.kubelet.as_ref(), &mut survey.record);
    let changes = switch::back(node, kubelet, &record.edits, &record.runtime)?;
    let may_use_us = |kubelet: &Kubelet| is_connected || record.switching || kubelet.is_switched(node);
    let running = kubelet.filter(|kubelet| !kubelet.unit.is_stopped() && may_use_us(kubelet));
    if running.is_some() {
        node.runtime_name(&record.runtime)
            .context("the kubelet needs its runtime back; start it, or give --runtime")?;
        if !std::mem::replace(&mut record.switching, true) {
            steps.take("note that the kubelet is being switched back", || record.write(node))?;
        }
    }
    hook::remove(node, steps)?;
    for (file, text) in changes {
        steps.take(&format!("restore the endpoint in {}", file.display()), || node.rewrite(&file, &text))?;
    }
    if let Some(kubelet) = running {
        let restart = || kubelet.restart(node, false, timeout);
        steps.take("restart the kubelet, and wait until it is healthy", restart).context(
            "the kubelet's files are restored, and the service stays until it is well (journalctl -u kubelet.service)",
        )?;
        record.switching = false;
        steps.take("note that the switch is done", || record.write(node))?;
    }
    service::remove(node, steps)
}

/// A kubelet that was switched by hand would be left with no runtime, now or at its next start.
fn refuse_stranding(node: &Node, survey: &Survey, is_connected: bool) -> Result<()> {
    const FIX: &str = "undo that, restart the kubelet, and uninstall again";
    if let Some(problem) = &survey.unreadable {
        bail!("cannot tell whether the kubelet needs cripace: {problem}");
    }
    for settings in survey.layout.settings().into_iter() {
        for file in node.files(&settings.with_added_extension("d")).into_iter().chain([settings.to_owned()]) {
            let names_us = |line: &str| line.split('#').next().is_some_and(|it| it.contains(SOCKET));
            ensure!(
                !node.read(&file)?.unwrap_or_default().lines().any(names_us),
                "{} names {SOCKET}; {FIX}",
                file.display()
            );
        }
    }
    let Some(kubelet) = &survey.kubelet else {
        ensure!(!is_connected, "something that was set up by hand uses {SOCKET}; {FIX}");
        return Ok(());
    };
    let (endpoint, place) = kubelet.endpoint();
    ensure!(place != Place::Unit || !is_ours(node, &endpoint), "the kubelet's unit names {endpoint}; {FIX}");
    let images = kubelet.image_endpoint().filter(|endpoint| is_ours(node, endpoint));
    images.map_or(Ok(()), |endpoint| bail!("the kubelet's image endpoint is {endpoint}; {FIX}"))
}
