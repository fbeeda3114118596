//! The programs on either side of cripace restart.

use std::thread;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;

use super::{
    program,
    storm::{SLOTS, Storm, two_slots},
};
use crate::{
    driver::{Lab, SOCKET, Status, node, secs, wait_for},
    on_the_node,
};

/// `restart` returns the status at a moment when one end has gone.
fn in_mid_storm(restart: impl FnOnce(&Lab) -> Result<Status>) -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&two_slots())?;
        let mut storm = Storm::new()?;
        storm.prime(lab)?;
        // Calls that fail as an end goes free their slots, and a few pods leave the queue. More than that must be in it.
        storm.add(lab, 6 * SLOTS)?;
        storm.reach(lab, |status| status.in_flight > 0 && status.queued().count() > 3 * SLOTS)?;
        let status = restart(lab)?;
        let queued: Vec<_> = status.queued().collect();
        ensure!(!queued.is_empty(), "no pod was in the queue");
        // A start that is open when either end goes is lost, and containerd can lose the exit code of a Job that ends
        // while it is away. A server that had run must not be touched.
        let lost = storm.finish(lab)?;
        for pod in &queued {
            ensure!(lost.iter().all(|it| it.name != pod.name), "{} was only in the queue, and was lost", pod.name);
        }
        for pod in lost.iter().filter(|pod| pod.name.starts_with("storm-web")) {
            let had_run = pod.states.iter().any(|state| state.running.is_some() && state.restarts == 0);
            ensure!(!had_run, "{} was running, and was lost", pod.name);
        }
        ensure!(
            lost.len() <= SLOTS + 1,
            "{} pods were lost, which is more than had a slot or had just left one",
            lost.len()
        );
        Ok(())
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn containerd_restarts() -> Result<()> {
    in_mid_storm(|lab| {
        let stopped = program::stop("containerd", "containerd", Signal::SIGTERM)?;
        wait_for("cripace to miss the runtime", secs(10), || Ok(!lab.status()?.has_runtime()))?;
        thread::sleep(secs(2));
        // A call that was released as the connection ended counts as in flight while it waits.
        let status = lab.status()?;
        let waiting = status.held_calls + status.in_flight;
        print!("{waiting} calls waited; ");
        ensure!(waiting > 0, "the held calls did not wait for the runtime");
        drop(stopped);
        wait_for("cripace to find the runtime", secs(30), || Ok(lab.status()?.has_runtime()))?;
        Ok(status)
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn the_kubelet_restarts() -> Result<()> {
    in_mid_storm(|lab| {
        program::end("kubelet", Signal::SIGTERM)?;
        wait_for("the kubelet's calls to be dropped", secs(10), || Ok(lab.status()?.held_calls == 0))?;
        let status = lab.status()?;
        node::point_kubelet(SOCKET, node::REQUEST_TIMEOUT)?;
        Ok(status)
    })
}
