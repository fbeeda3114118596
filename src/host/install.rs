//! `install`: the service first, and the kubelet only once a call has passed through the service.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};

use super::{
    doctor, hook,
    kubelet::{Kubelet, switch},
    node::{Node, wait},
    record, service,
    steps::Steps,
    survey::Survey,
    uninstall,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Switch {
    /// With a restart of the kubelet, if it needs one.
    Now,
    /// Whenever the kubelet starts.
    AtStart,
    /// The service alone is installed or upgraded.
    Never,
}

#[derive(Clone)]
pub struct Options {
    pub binary: PathBuf,
    pub runtime: Option<PathBuf>,
    /// The agent's, which is in place before the service first starts.
    pub config: Option<String>,
    pub switch: Switch,
    /// For the kubelet to be healthy.
    pub timeout: Duration,
}

pub fn install(node: &Node, options: &Options, steps: &mut Steps) -> Result<()> {
    let _lock = steps.lock(node)?;
    let mut survey = Survey::of(node, options.runtime.as_deref());
    doctor::refuse_unsafe(node, &survey, options.switch)?;

    // The record is first written once a service has worked.
    let may_be_needed = node.has(record::PATH) || node.is_connected()? || survey.is_switched(node);
    if let Err(error) = service::install(node, &survey, options, steps) {
        if steps.taken == 0 {
            return Err(error);
        }
        let undone = match may_be_needed {
            true => service::restore(node, &survey.record.runtime, options.timeout, steps),
            false => service::remove(node, steps),
        };
        return Err(rolled_back(&error.context("the service does not work (journalctl -u cripace.service)"), undone));
    }
    // Files that do not exist yet may well turn out to be fit.
    let is_fit = |kubelet: &Kubelet| !kubelet.is_configured() || switch::to_cripace(node, kubelet).is_ok();
    match options.switch {
        Switch::Now if survey.layout.is_automatic() => {
            switch_kubelet(node, &mut survey, options.timeout, steps).map_err(|error| {
                // Afresh, since the kubelet's files have changed.
                let runtime = Some(survey.record.runtime.as_path());
                rolled_back(&error, uninstall::undo(node, Survey::of(node, runtime), options.timeout, steps))
            })
        }
        Switch::AtStart if survey.layout.takes_hook() && survey.kubelet.as_ref().is_none_or(is_fit) => {
            hook::install(node, steps)
        }
        Switch::AtStart => {
            (steps.say)(&format!("the kubelet is yours to switch: {}", survey.layout.steps()));
            Ok(())
        }
        Switch::Now | Switch::Never => Ok(()),
    }
}

fn rolled_back(error: &anyhow::Error, undone: Result<()>) -> anyhow::Error {
    match undone {
        Ok(()) => anyhow!("{error:#}; the change was rolled back"),
        Err(worse) => anyhow!("{error:#}; the change was rolled back only in part: {worse:#}"),
    }
}

fn switch_kubelet(node: &Node, survey: &mut Survey, timeout: Duration, steps: &mut Steps) -> Result<()> {
    let (kubelet, record) = (survey.kubelet.as_ref().context("there is no kubelet")?, &mut survey.record);
    let changes = switch::to_cripace(node, kubelet)?;
    // One that is switched already dials again within 3 s of the service's return.
    let connects = || wait(node.settle * 2, || node.is_connected()?.then_some(()).context("not connected")).is_ok();
    let is_connected = kubelet.is_switched(node) && connects();
    let must_restart = !is_connected && !kubelet.unit.is_stopped();
    if changes.is_empty() && !must_restart && !record.switching {
        return Ok(());
    }

    changes.iter().for_each(|(edit, _)| record.note(edit.clone()));
    record.switching = true;
    steps.take("note how to undo the switch", || record.write(node))?;
    for (edit, text) in changes {
        steps.take(&format!("set the endpoint in {}", edit.file.display()), || node.rewrite(&edit.file, &text))?;
    }
    if must_restart {
        steps.take("restart the kubelet, and wait until it is healthy", || {
            let is_switched = Kubelet::find(node)?.is_some_and(|kubelet| kubelet.is_switched(node));
            ensure!(is_switched, "the edit did not change the kubelet's endpoint");
            kubelet.restart(node, true, timeout)
        })?;
    } else if is_connected {
        steps.take("see that the kubelet is healthy", || kubelet.settle(node, None, true, timeout))?;
    }
    record.switching = false;
    steps.take("note that the switch is done", || record.write(node))
}
