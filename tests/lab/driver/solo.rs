//! Times a start that has the node to itself, so that probes can be set to suit the machine's speed.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};

use super::{node, secs, wait_for, watch::Watch, workload::Workload};

/// A Tomcat's probe allows it this many times its solo start.
const TOMCAT_BUDGET: f64 = 3.5;
/// The slowest of this many timings counts, so that one lucky moment on a busy machine does not set the probe.
const TIMINGS: usize = 2;

/// A Tomcat whose liveness probe is scaled from its solo start. The node must be empty, and is left so.
pub fn tomcat(name: &str) -> Result<Workload> {
    let mut solo = Duration::ZERO;
    for _ in 0..TIMINGS {
        solo = solo.max(start_time(&Workload::tomcat("solo").without("livenessProbe"))?);
    }
    let budget = solo.mul_f64(TOMCAT_BUDGET);
    println!("a Tomcat starts alone in {solo:.1?}, so its probe allows {budget:.0?}");
    Ok(Workload::tomcat(name).killed_after(budget))
}

/// From the start of the pod's container until it is Ready. The start is the runtime's, from which a probe counts too:
/// the pod's status can show it a second late, which is much of a Tomcat's start.
pub fn start_time(workload: &Workload) -> Result<Duration> {
    let watch = Watch::start()?;
    node::create(&[workload.pod()])?;
    let times = || watch.pods(&workload.name).first().and_then(|pod| Some((pod.now().started_at?, pod.ready()?)));
    wait_for("a pod to start alone", secs(600), || Ok(times().is_some()))?;
    let (started, ready) = times().context("the pod is no longer Ready")?;
    let took = (SystemTime::now() - ready.elapsed()).duration_since(UNIX_EPOCH + secs(started.try_into()?))?;
    node::kubectl(&["delete", "pod", &workload.name])?;
    Ok(took)
}
