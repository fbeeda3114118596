//! cripace between a real kubelet and containerd, judged by the API server's pod status. See docs/lab.md.

mod cgroup_v2;
mod deadlines;
mod defences;
#[allow(dead_code, reason = "the storm benchmark uses other parts of it")]
mod driver;
mod endpoints;
mod explain;
mod faults;
mod harm;
mod limits;
mod loans;
mod monitoring;
mod passthrough;
mod pressure;
mod queue;
mod storms;
mod wrong_weights;

use std::{
    env,
    path::Path,
    sync::{Mutex, PoisonError},
    thread,
    time::Instant,
};

use anyhow::{Context, Result, ensure};

use driver::{History, Lab, watch::State};

/// Gives a test the node to itself.
fn on_the_node(test: impl FnOnce(&mut Lab) -> Result<()>) -> Result<()> {
    static NODE: Mutex<()> = Mutex::new(());
    let _node = NODE.lock().unwrap_or_else(PoisonError::into_inner);
    let logs = env::var("LAB_LOGS").context("this test needs the lab: use tests/lab/run test")?;
    let name = thread::current().name().unwrap_or("test").replace("::", "-");
    let began = Instant::now();
    let result = Lab::run(&Path::new(&logs).join(format!("{name}.log")), test);
    print!("[{:.0?}] ", began.elapsed());
    result
}

/// A restart that is still held counts. With no liveness probe, only a crash or a failed `StartContainer` causes one.
fn ensure_no_restarts(pods: &[History]) -> Result<()> {
    let restarted: Vec<_> = pods.iter().filter(|pod| pod.kills() > 0).map(|pod| &pod.name).collect();
    ensure!(restarted.is_empty(), "these pods were killed or restarted: {restarted:?}");
    Ok(())
}

/// The most pods that were running and not Ready at one time, counting only states that are `relevant`.
fn most_starting(pods: &[History], relevant: impl Fn(&State) -> bool) -> usize {
    let starting = |pod: &History, at: Instant| {
        let state = pod.states.iter().rfind(|state| state.at <= at);
        state.is_some_and(|state| relevant(state) && state.running.is_some() && !state.ready)
    };
    let moments = pods.iter().flat_map(|pod| &pod.states).map(|state| state.at);
    moments.map(|at| pods.iter().filter(|pod| starting(pod, at)).count()).max().unwrap_or(0)
}
