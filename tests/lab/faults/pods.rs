//! Workloads that will never be up, ahead of good ones in the queue. The settings are the defaults: a fixed
//! `max_starting` is meant to wait for a pod that is not Ready.

use std::{net::TcpListener, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::storm::has_ended;
use crate::{
    driver::{
        History, Lab, Setup, node, secs, wait_for,
        workload::{Workload, shell},
    },
    ensure_no_restarts, on_the_node,
};

const REPLICAS: usize = 3;
const SERVERS: usize = 12;
const JOBS: usize = 4;
/// A fixed amount of work, of a fraction of a core-second.
const WORK: &str = "{ i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done; }";

/// The time from the good pods' arrival until the last has started, with `others` just ahead of them.
fn good_pods_take(lab: &mut Lab, others: &[Workload]) -> Result<Duration> {
    // The rate is fixed, since other work on the machine would lower it in one run and not in the other.
    lab.pace(&Setup::pacing("adaptive = false"))?;
    lab.create(&others.iter().map(|it| it.deployment(REPLICAS)).collect::<Vec<_>>())?;
    lab.wait_until_held(1)?;
    let mut job = Workload::new("good-job", shell("main", WORK)).with("restartPolicy", json!("Never")).job();
    job["spec"]["parallelism"] = json!(JOBS);
    lab.create(&[Workload::serving_after("good-web", WORK).deployment(SERVERS), job])?;
    let is_over = |pod: &History| pod.ready().is_some() && pod.name.starts_with("good-web") || has_ended(pod);
    let pods = lab.wait_for_pods("good", SERVERS + JOBS, secs(120), is_over)?;
    ensure_no_restarts(&pods)?;
    ensure!(pods.iter().all(|pod| pod.now().phase != "Failed"), "a Job failed");
    Ok(*pods.iter().flat_map(|pod| &pod.starts).max().context("no pod started")? - pods[0].arrived())
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn broken_workloads_do_not_hold_up_the_others() -> Result<()> {
    on_the_node(|lab| {
        let [crash, unready, secret, pull] = ["other-crash", "other-unready", "other-secret", "other-pull"];
        let working = |name| Workload::serving_after(name, WORK);
        let sound = [working(crash), working(unready), Workload::light(secret), Workload::light(pull)];
        let control = good_pods_take(lab, &sound)?;
        lab.clear()?;

        // It never answers, so a pull hangs until this is dropped.
        let registry = TcpListener::bind("127.0.0.1:0")?;
        registry.set_nonblocking(true)?;
        let broken = [
            Workload::serving_after(crash, &format!("{WORK} && false")),
            Workload::serving_after(unready, &format!("{WORK} && {{ sleep 3600 & wait; }}")),
            Workload::light(secret).with_main("envFrom", json!([{"secretRef": {"name": "absent"}}])),
            Workload::light(pull)
                .with_main("image", json!(format!("{}/absent:1", registry.local_addr()?)))
                .with_main("imagePullPolicy", json!("IfNotPresent")),
        ];
        let beside_broken = good_pods_take(lab, &broken)?;
        let ratio = beside_broken.div_duration_f64(control);
        print!("{beside_broken:.1?} behind broken pods, {control:.1?} behind sound ones: {ratio:.2}x ");

        lab.wait_for_pods(crash, 1, secs(30), |pod| pod.now().restarts > 0)?;
        lab.wait_for_pods(unready, 1, secs(30), |pod| pod.now().running.is_some() && pod.ready().is_none())?;
        wait_for("a missing Secret", secs(30), || Ok(node::kubectl(&["get", "pods"])?.contains("ConfigError")))?;
        registry.accept().context("no pull was tried")?;
        ensure!(ratio <= 1.5, "the good pods were held up");
        Ok(())
    })
}
