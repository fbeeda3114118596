//! cripace is stopped or killed, again and again.

use std::{
    env, fs, thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use serde_json::json;

use super::storm::{Storm, two_slots, worked_once};
use crate::{
    driver::{Lab, SOCKET, Setup, node, secs, wait_for, workload::Workload},
    on_the_node,
};

fn repeats() -> Result<u32> {
    Ok(env::var("LAB_REPEATS").map_or(Ok(20), |text| text.parse())?)
}

fn log_of(program: &str) -> Result<String> {
    Ok(fs::read_to_string(node::folder()?.join("log").join(program))?)
}

/// Whether containerd's `log` shows a call to start that container.
fn was_started(log: &str, container: &str) -> bool {
    log.contains(&format!(r#"StartContainer for \"{container}"#))
}

/// Whether containerd's `log` shows a container of `pod` that was created and never started.
fn has_unstarted_container(log: &str, pod: &str) -> bool {
    let returned = |kind: &str, about: &str| -> Vec<&str> {
        let answer = format!(r#"returns {kind} id \""#);
        log.lines()
            .filter(|line| line.contains(about))
            .filter_map(|line| line.split_once(&answer)?.1.split('\\').next())
            .collect()
    };
    let sandboxes = returned("sandbox", &format!("Name:{pod},"));
    sandboxes.into_iter().flat_map(|sandbox| returned("container", sandbox)).any(|id| !was_started(log, id))
}

fn readiness() -> Result<String> {
    let ready = r#"{range .status.conditions[?(@.type=="Ready")]}{.status} since {.lastTransitionTime}{end}"#;
    node::kubectl(&["get", "node", "lab", "-o", &format!("jsonpath={ready}")])
}

/// Runs `body` beside a pod that one failed probe would kill. Its probes pass through cripace.
fn beside_a_running_pod(lab: &mut Lab, setup: &Setup, body: impl FnOnce(&mut Lab) -> Result<()>) -> Result<()> {
    lab.pace(setup)?;
    let probe = json!({"exec": {"command": ["true"]}, "periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 1});
    lab.create(&[Workload::light("running").with_main("livenessProbe", probe).pod()])?;
    let since = lab.wait_until_ready("running", 1, secs(30))?[0].states.len();
    let (tasks, node_was) = (node::tasks()?, readiness()?);
    body(lab)?;
    let (tasks_now, node_is) = (node::tasks()?, readiness()?);
    let are_kept = tasks.iter().all(|(id, pid)| tasks_now.get(id) == Some(pid));
    ensure!(are_kept, "the running pod's processes were {tasks:?}, and the node's are {tasks_now:?}");
    ensure!(lab.pods("running")[0].states[since - 1..].iter().all(|it| it.ready), "the running pod was not Ready");
    ensure!(node_is.starts_with("True") && node_is == node_was, "the node's Ready was {node_was}, and is {node_is}");
    Ok(())
}

/// Returns the time from the signal until the old daemon had gone, and until the new one had the runtime, the watch
/// and the kubelet.
fn replace(lab: &mut Lab, signal: Signal, setup: &Setup) -> Result<(Duration, Duration)> {
    let struck = Instant::now();
    let exit = lab.replace(signal, setup)?;
    wait_for("the successor", secs(30), || {
        Ok(lab.status().is_ok_and(|it| it.has_runtime() && it.watching()) && node::has_client(SOCKET)?)
    })?;
    Ok((exit, struck.elapsed()))
}

fn terminate(setup: &Setup, repeats: u32) -> Result<()> {
    on_the_node(|lab| {
        beside_a_running_pod(lab, setup, |lab| {
            let mut storm = Storm::new()?;
            // The kubelet kills a container whose hook is cut.
            let hook = json!({"postStart": {"exec": {"command": ["sleep", "0.5"]}}});
            storm.server = storm.server.with_main("lifecycle", hook);
            let (mut exit, mut back) = (Duration::ZERO, Duration::ZERO);
            for _ in 0..repeats {
                // The worst moment: the runtime is at work on a call.
                storm.reach(lab, |status| status.in_flight > 0)?;
                let took = replace(lab, Signal::SIGTERM, setup)?;
                (exit, back) = (exit.max(took.0), back.max(took.1));
            }
            let refused = lab.log()?.lines().filter(|it| it.contains("refused") && it.contains("shutdown")).count();
            print!("{repeats} times, {refused} calls handed back, gone within {exit:.1?}, back within {back:.1?}; ");
            ensure!(refused > 0, "no call was held at any stop");
            storm.finish_whole(lab)
        })
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn sigterm_costs_nothing() -> Result<()> {
    terminate(&two_slots(), repeats()?)
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn sigterm_costs_nothing_without_systemd() -> Result<()> {
    terminate(&Setup { activated: false, ..two_slots() }, repeats()?.div_ceil(2))
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn sigkill_costs_only_starts_that_are_open() -> Result<()> {
    on_the_node(|lab| {
        let (setup, repeats) = (two_slots(), repeats()?);
        beside_a_running_pod(lab, &setup, |lab| {
            let (mut storm, mut back, mut busy) = (Storm::new()?, Duration::ZERO, 0);
            let logged = log_of("kubelet")?.lines().count();
            for round in 0..repeats {
                storm.reach(lab, |_| true)?;
                // A crash does not choose its moment, so the kills are spread over a start's course.
                thread::sleep(Duration::from_millis(618 * u64::from(round) % 1000));
                busy += usize::from(storm.reach(lab, |_| true)?.in_flight > 0);
                back = back.max(replace(lab, Signal::SIGKILL, &setup)?.1);
            }
            print!("{repeats} times, {busy} with a call in the runtime, back within {back:.1?}; ");
            let lost = storm.finish(lab)?;
            let cut: Vec<_> = log_of("kubelet")?.lines().skip(logged).map(str::to_owned).collect();
            let (runtime, notes) = (log_of("containerd")?, storm.notes()?);
            let mut only_counted = 0;
            for pod in &lost {
                let met = |error: &str| cut.iter().any(|line| line.contains(error) && line.contains(&pod.name));
                if met("RunContainerError") {
                    continue;
                }
                // If a create's answer is lost, the kubelet creates another container, and counts that as a restart.
                let lost_an_answer = met("CreateContainerError") && has_unstarted_container(&runtime, &pod.name);
                ensure!(lost_an_answer, "{} was lost, and not to a cut start or create", pod.name);
                ensure!(pod.now().phase != "Failed" && worked_once(&notes, pod), "a cut create harmed {}", pod.name);
                only_counted += 1;
            }
            print!("{only_counted} of the restarts only counted, after a cut create; ");
            // How long a start takes inside the runtime is not up to cripace. How long it is held is.
            let failed = cut.iter().filter(|line| line.contains("StartContainer from runtime service failed"));
            let ids: Vec<_> = failed.filter_map(|line| line.rsplit('"').nth(1)).collect();
            let held = ids.iter().filter(|id| !was_started(&runtime, id)).count();
            print!("{} starts cut, {held} of them before they reached the runtime ", ids.len());
            ensure!(held <= 1 + repeats as usize / 10, "starts are held too long");
            ensure!(back <= secs(2), "pacing took {back:?} to resume");
            Ok(())
        })
    })
}
