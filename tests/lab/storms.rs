//! Storms of Tomcats that their liveness probes would kill, on default settings.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    driver::{History, Setup, node, secs, storm_of},
    ensure_no_restarts, most_starting, on_the_node,
};

fn thirty_tomcats(watch: bool) -> Result<()> {
    on_the_node(|lab| {
        let tomcat = lab.timed_tomcat("tomcat")?;
        lab.pace(&Setup { watch, ..Setup::default() })?;
        node::wait_until_quiet()?;
        lab.create(&[tomcat.deployment(30)])?;
        lab.wait_until_held(1)?;
        // One kill decides the test, so there is no waiting for that pod to be Ready.
        let decided = |pod: &History| pod.ready().is_some() || pod.kills() > 0;
        let pods = lab.wait_for_pods("tomcat", 30, secs(360), decided)?;
        print!("{:.1?} ", storm_of("", &pods).summary());
        ensure!(lab.status()?.watching() == watch, "the watch changed during the storm");
        ensure_no_restarts(&pods)
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn thirty_tomcats_start_without_a_restart_with_the_watch() -> Result<()> {
    thirty_tomcats(true)
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn thirty_tomcats_start_without_a_restart_without_the_watch() -> Result<()> {
    thirty_tomcats(false)
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn tomcats_killed_at_once_restart_in_waves_and_once_each() -> Result<()> {
    on_the_node(|lab| {
        // Five a core are more than their probes allow at once.
        let count = 5 * node::cores()?;
        let tomcat = lab.timed_tomcat("tomcat")?;
        lab.pace(&Setup::default())?;
        lab.create(&[tomcat.deployment(count)])?;
        let pods = lab.wait_until_ready("tomcat", count, secs(120))?;
        ensure_no_restarts(&pods)?;

        let (tasks, killed) = (node::tasks()?, Instant::now());
        for pod in &pods {
            let process = pod.now().running.as_ref().and_then(|id| tasks.get(id)).context("a Tomcat has no process")?;
            kill(Pid::from_raw(*process), Signal::SIGKILL)?;
        }
        lab.wait_until_held(1)?;
        let pods =
            lab.wait_for_pods("tomcat", count, secs(120), |pod| pod.starts.len() > 1 && pod.ready().is_some())?;

        let most = most_starting(&pods, |state| state.restarts > 0);
        let restarts: Vec<_> = pods.iter().map(|pod| pod.now().restarts).collect();
        print!("{count} Ready again in {:.1?}, at most {most} starting at once ", killed.elapsed());
        ensure!(restarts == vec![1; count], "the pods' restarts: {restarts:?}");
        ensure!(most <= count * 3 / 5, "{most} of {count} were starting at once");
        Ok(())
    })
}
