//! `install`: the service first, and the kubelet only once a call has passed through the service and its fallback.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::{
    doctor, drop_in,
    options::{Options, Switch},
    record, released, service,
    steps::Steps,
    survey::Survey,
    uninstall::{self, Removal},
};
use crate::{
    node::{Node, wait},
    platform::switch,
};

pub fn install(node: &Node, options: &Options, steps: &mut Steps) -> Result<()> {
    let _lock = steps.lock(node)?;
    let mut survey = Survey::of(node, options.runtime.as_deref());
    doctor::refuse_unsafe(node, &survey, options.switch)?;
    install_service(node, &survey, options, steps)?;

    let placement = drop_in::check(node, &survey);
    if placement.is_ok() && (drop_in::exists(node) || released::has_switched(node, &survey)) {
        drop_in::install(node, &mut survey, steps)?;
        released::hand_over(node, &mut survey, steps)?;
    }
    let switched = match (options.switch, placement) {
        (Switch::Never, _) => return Ok(()),
        (Switch::AtStart, Err(problem)) => {
            (steps.say)(&format!("the kubelet is NOT switched: {problem}"));
            return Ok(());
        }
        // The checks have let it pass, so it has been switched by hand.
        (Switch::Now | Switch::Later, Err(_) | Ok(None)) => return Ok(()),
        (Switch::AtStart, Ok(_)) => switch_at_start(node, &mut survey, options.timeout, steps),
        (Switch::Later, Ok(Some(_))) => switch_later(node, &mut survey, options.timeout, steps),
        (Switch::Now, Ok(Some(_))) => switch_now(node, &mut survey, options.timeout, steps),
    };
    switched.map_err(|error| {
        // Afresh, since the kubelet has changed.
        let survey = Survey::of(node, Some(&survey.record.runtime));
        rolled_back(&error, uninstall::undo(node, survey, Removal::Whole, options.timeout, steps))
    })
}

fn install_service(node: &Node, survey: &Survey, options: &Options, steps: &mut Steps) -> Result<()> {
    // The record is first written once a service has worked.
    let may_be_needed = node.has(record::PATH) || node.is_connected()? || survey.names_cripace(node);
    let Err(error) = service::install(node, survey, options, steps) else { return Ok(()) };
    if steps.taken == 0 {
        return Err(error);
    }
    let undone = match may_be_needed {
        true => service::restore(node, &survey.record.runtime, options.timeout, steps),
        false => service::remove(node, service::Leave::Nothing, steps),
    };
    Err(rolled_back(&error, undone))
}

fn rolled_back(error: &anyhow::Error, undone: Result<()>) -> anyhow::Error {
    match undone {
        Ok(()) => anyhow!("{error:#}; the change was rolled back"),
        Err(worse) => anyhow!("{error:#}; the change was rolled back only in part: {worse:#}"),
    }
}

fn switch_at_start(node: &Node, survey: &mut Survey, timeout: Duration, steps: &mut Steps) -> Result<()> {
    let runtime = &survey.record.runtime;
    // In an image or in user data there may be nothing to call yet.
    if !drop_in::exists(node) && node.runs_systemd() && node.runtime_name(runtime).is_ok() && !node.is_connected()? {
        service::try_fallback(node, runtime, timeout, steps)?;
    }
    if std::mem::take(&mut survey.record.leaving) {
        steps.take("note that cripace stays", || survey.record.write(node))?;
    }
    if survey.kubelet.is_none() {
        (steps.say)(&format!("pods are paced only once {} starts a kubelet", survey.platform.units().join(" or ")));
    }
    drop_in::install(node, survey, steps)
}

fn switch_later(node: &Node, survey: &mut Survey, timeout: Duration, steps: &mut Steps) -> Result<()> {
    switch_at_start(node, survey, timeout, steps)?;
    if is_in_use(node, survey) { Ok(()) } else { service::put_to_sleep(node, steps) }
}

/// A kubelet that was started through cripace dials again within 3 s of the service's return.
fn is_in_use(node: &Node, survey: &Survey) -> bool {
    let may_dial = switch::files().any(|file| node.has(file)) || survey.names_cripace(node) || survey.was_served;
    may_dial && wait(node.settle * 2, || node.is_connected()?.then_some(()).context("not connected")).is_ok()
}

fn switch_now(node: &Node, survey: &mut Survey, timeout: Duration, steps: &mut Steps) -> Result<()> {
    let is_connected = is_in_use(node, survey);
    let must_restart = !is_connected && survey.kubelet.as_ref().is_some_and(|it| !it.unit.is_stopped());
    if must_restart && node.has_gpu_in_use() {
        (steps.say)("the kubelet is NOT switched until the next boot: a container holds a GPU");
        return switch_at_start(node, survey, timeout, steps);
    }
    if !must_restart && !survey.record.switching {
        return switch_at_start(node, survey, timeout, steps);
    }

    if !is_connected {
        service::try_fallback(node, &survey.record.runtime, timeout, steps)?;
    }
    (survey.record.switching, survey.record.leaving) = (true, false);
    steps.take("note that the kubelet is being switched", || survey.record.write(node))?;
    drop_in::install(node, survey, steps)?;
    let kubelet = survey.kubelet.as_ref().context("there is no kubelet")?;
    if must_restart {
        steps.take("restart the kubelet, and wait until it is healthy", || kubelet.restart(node, true, timeout))?;
    } else if is_connected {
        steps.take("see that the kubelet is healthy", || kubelet.settle(node, None, true, timeout))?;
    }
    survey.record.switching = false;
    steps.take("note that the switch is done", || survey.record.write(node))
}
