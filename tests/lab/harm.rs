//! Ordinary workloads, which must be no worse off for being paced. A time limit here is several times the unpaced
//! time, so it tells a stall from a slow machine.

use std::{thread, time::Duration};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;

use crate::{
    driver::{
        History, Lab, Setup,
        case::Case,
        cases, node, ordering,
        outcome::{Cutoff, Damage, Outcome},
        reported, secs, wait_for,
        workload::Workload,
    },
    on_the_node,
};

/// Requires that every measured pod is up within `limit`, and that no pod comes to harm. Returns the last one's time.
fn ensure_unharmed(lab: &Lab, case: &Case, limit: Duration) -> Result<Duration> {
    let Outcome { storm, damage } = case.run(lab, Cutoff { time: limit, kills: Some(1) })?;
    let summary = storm.summary();
    print!("{} of {} up after {:.1} s ", summary.up, summary.pods, storm.seconds);
    ensure!(damage.is_none(), "{damage:?}");
    summary.last.with_context(|| format!("some pods were not up after {limit:.0?}"))
}

fn on_default_settings(case: &Case, limit: Duration) -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&Setup::default())?;
        ensure_unharmed(lab, case, limit).map(drop)
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn a_start_that_takes_minutes_holds_nobody_up() -> Result<()> {
    // On a slow machine, the usual probe kills a Tomcat that has one core, paced or not.
    let mut case = cases::slow_replay();
    case.then[0]["spec"]["template"]["spec"]["containers"][0]["livenessProbe"]["failureThreshold"] = 8.into();
    on_default_settings(&case, secs(45))
}

/// The awaited pod is a Deployment's, since a Job's would pass the queue as a task.
#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn pods_that_spin_do_not_hold_up_the_pod_that_they_wait_for() -> Result<()> {
    on_default_settings(&cases::spin_init_deployment(), secs(45))
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn members_that_wait_for_each_other_meet_before_a_probe_kills_one() -> Result<()> {
    on_default_settings(&cases::light_quorum(), secs(45))
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn pods_with_requests_do_not_wait_for_best_effort_load() -> Result<()> {
    on_the_node(|lab| {
        // Nothing here stalls for good, so the limit has to follow the machine's speed.
        let case = cases::starved_best_effort();
        lab.bypass()?;
        let unpaced = ensure_unharmed(lab, &Case { lead: secs(3), ..case.clone() }, secs(60))?;
        lab.clear()?;
        lab.pace(&Setup::default())?;
        ensure_unharmed(lab, &case, unpaced.mul_f64(2.5)).map(drop)
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn light_pods_and_urgent_ones_do_not_wait_for_slow_jvms() -> Result<()> {
    on_default_settings(&ordering::light_behind_jvms(), secs(30))?;
    on_default_settings(&ordering::priority_behind_slow(), secs(30))
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn a_job_meets_its_deadline_in_a_burst_of_builds() -> Result<()> {
    on_default_settings(&cases::ci_burst(), secs(120))
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn jobs_with_a_meshs_sidecar_meet_their_deadline_in_a_storm() -> Result<()> {
    on_default_settings(&reported::meshed_jobs(), secs(120))
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn starts_that_were_killed_in_observe_mode_do_not_turn_pacing_off() -> Result<()> {
    on_the_node(|lab| {
        let count = 7 * node::cores()?;
        let tomcat = lab.timed_tomcat("tomcat")?;
        cases::observe_killed_tomcats(lab, &tomcat, count)?;
        lab.restart(&Setup::default())?;
        ensure_unharmed(lab, &cases::tomcats(&tomcat, count), secs(180)).map(drop)
    })
}

/// Creates a Job, and returns when its pod has a sandbox and waits for the slot, which it does in its create.
fn queue_job(lab: &Lab, name: &str) -> Result<()> {
    lab.create(&[Workload::task(name, "true").job()])?;
    wait_for(&format!("{name} to wait for the slot"), secs(30), || {
        Ok(lab.status()?.pods.iter().any(|pod| pod.name.contains(name) && pod.stage != "starting"))
    })?;
    // Were its sandbox made, its create would follow at once.
    thread::sleep(secs(1));
    ensure!(lab.pods(name).iter().all(|pod| pod.starts.is_empty()), "{name} did not wait for the slot");
    Ok(())
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn a_job_behind_one_slot_shows_no_create_error_at_a_deadline_or_a_sigterm() -> Result<()> {
    on_the_node(|lab| {
        let setup = Setup { request_timeout: secs(8), activated: true, ..Setup::pacing("max_starting = 1") };
        lab.pace(&setup)?;
        lab.create(&[Workload::serving_after("blocker", "{ sleep 3600 & wait; }").pod()])?;
        lab.wait_for_pods("blocker", 1, secs(30), |pod| pod.now().running.is_some())?;

        queue_job(lab, "job-at-deadline")?;
        thread::sleep(setup.request_timeout);
        queue_job(lab, "job-at-sigterm")?;
        lab.replace(Signal::SIGTERM, &setup)?;

        node::kubectl(&["delete", "pod", "blocker", "--wait=false"])?;
        let pods = lab.wait_for_pods("job", 2, secs(90), History::is_settled)?;
        let refused: Vec<_> = pods.iter().filter(|pod| pod.showed_create_error()).map(|pod| &pod.name).collect();
        ensure!(refused.is_empty(), "these pods showed CreateContainerError: {refused:?}");
        let damage = Damage::to(&pods)?;
        ensure!(damage.is_none() && pods.iter().all(|pod| pod.up().is_some()), "a Job did not succeed: {damage:?}");
        Ok(())
    })
}
