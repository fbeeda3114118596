//! Lending CPU, judged by the kernel's own files and by real JVMs.

use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::{
    driver::{
        Lab, Setup,
        cases::{self, limited},
        node::kubectl,
        outcome::Cutoff,
        secs, wait_for,
        workload::Workload,
    },
    on_the_node,
};

/// Those of a pod's cgroup and then of its containers', where they have one.
fn quotas(pod: &str) -> Result<Vec<u64>> {
    let uid = kubectl(&["get", "pod", pod, "--output=jsonpath={.metadata.uid}"])?;
    let folder = format!("/sys/fs/cgroup/cpu/kubepods/burstable/pod{uid}");
    let children = fs::read_dir(&folder)?.flatten().map(|entry| entry.path());
    let files = [folder.into()].into_iter().chain(children).map(|it: std::path::PathBuf| it.join("cpu.cfs_quota_us"));
    Ok(files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).collect())
}

fn wait_until(pod: &str, what: &str, holds: impl Fn(u64) -> bool) -> Result<()> {
    let mut last = Vec::new();
    let waited = wait_for(&format!("{pod}'s quotas to be {what}"), secs(20), || {
        last = quotas(pod).unwrap_or_default();
        Ok(last.len() == 2 && last.iter().all(|quota| holds(*quota)))
    });
    waited.with_context(|| format!("they are {last:?}"))
}

fn wait_for_quotas(pod: &str, expected: u64) -> Result<()> {
    wait_until(pod, &expected.to_string(), |quota| quota == expected)
}

/// How much is lent depends on what else the machine is doing.
fn wait_for_loan(pod: &str) -> Result<()> {
    wait_until(pod, "over twice its limit", |quota| quota > 40_000)
}

/// It is limited to a fifth of a core, and is never Ready.
fn start_borrowing(lab: &Lab, name: &str) -> Result<()> {
    lab.create(&[limited(Workload::serving_after(name, "sleep 3600 & wait"), "200m").pod()])?;
    lab.wait_for_pods(name, 1, secs(30), |pod| !pod.starts.is_empty())?;
    wait_for_loan(name)
}

/// The cores that a busy loop gets in a pod.
fn burn_in(pod: &str) -> Result<f64> {
    let script = "timeout 2 sh -c 'while :; do :; done'; cut -d ' ' -f 16,17 /proc/$$/stat";
    let ticks = kubectl(&["exec", pod, "--", "sh", "-c", script])?;
    Ok(ticks.split_whitespace().flat_map(str::parse::<f64>).sum::<f64>() / 200.0)
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn no_probe_kills_tomcats_that_their_limit_alone_would_fail_and_each_is_limited_again() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&Setup::boost(""))?;
        let outcome = cases::capped_probe().run(lab, Cutoff { time: secs(180), kills: Some(1) })?;
        let summary = outcome.storm.summary();
        ensure!(outcome.damage.is_none() && summary.up == 20, "{} are up: {:?}", summary.up, outcome.damage);
        let pods = lab.pods("capped");
        pods.iter().try_for_each(|pod| wait_for_quotas(&pod.name, 25_000))?;
        let cores = pods.chunks(4).map(|four| {
            thread::scope(|scope| {
                let burns: Vec<_> = four.iter().map(|pod| scope.spawn(|| burn_in(&pod.name))).collect();
                burns.into_iter().map(|burn| burn.join().ok().context("a burn panicked")?).collect::<Result<Vec<_>>>()
            })
        });
        let cores = cores.collect::<Result<Vec<_>>>()?.concat();
        print!(
            "up after {:.0} s; a busy loop then got {:.2} cores at most ",
            outcome.storm.seconds,
            cores.iter().fold(0.0, |a: f64, b| a.max(*b))
        );
        ensure!(cores.iter().all(|cores| (0.05..0.32).contains(cores)), "busy loops got {cores:?} cores");
        let lent = kubectl(&["get", "events", "--field-selector=reason=CPUReturned", "--output=name"])?;
        ensure!(lent.lines().count() >= 20, "these loans have events:\n{lent}");
        Ok(())
    })
}

/// The JVM's last word on its processors, and its collector. It has the memory for the one of a larger machine.
fn jvm_under(lab: &Lab, name: &str, limit: &str, quota: u64) -> Result<String> {
    // The script's own work must not bring the larger loan on before the JVM.
    let script = "timeout 3 sh -c 'while :; do :; done'; exec java -Xmx256m -Xlog:gc,os+container=trace \
                  -Dcatalina.home=/tomcat -cp /tomcat/bin/bootstrap.jar:/tomcat/bin/tomcat-juli.jar \
                  org.apache.catalina.startup.Bootstrap start";
    let tomcat = Workload::tomcat(name).without("livenessProbe").with_main("command", json!(["sh", "-c", script]));
    lab.create(&[limited(tomcat, limit).pod()])?;
    lab.wait_until_ready(name, 1, secs(60))?;
    wait_for_quotas(name, quota)?;
    kubectl(&["logs", name])
}

fn processor_counts(log: &str) -> Vec<&str> {
    let mut counts: Vec<_> =
        log.lines().filter_map(|it| Some(it.split_once("OSContainer::active_processor_count: ")?.1)).collect();
    counts.dedup();
    counts
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn a_jvm_cannot_tell_the_default_loan_and_picks_its_collector_before_a_larger_one() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&Setup::boost(""))?;
        let log = jvm_under(lab, "default", "200m", 20_000)?;
        ensure!(
            log.lines().any(|line| line.contains("CPU Quota is: ") && line.ends_with("99")),
            "the JVM never saw a loan"
        );
        ensure!(processor_counts(&log) == ["1"] && log.contains("Using Serial"), "{:?}", processor_counts(&log));
        lab.clear()?;

        lab.pace(&Setup::boost("max_cores = 1"))?;
        let log = jvm_under(lab, "larger", "1", 100_000)?;
        ensure!(processor_counts(&log).starts_with(&["1", "2"]), "it counted {:?}", processor_counts(&log));
        ensure!(log.contains("Using Serial"), "it picked another collector");
        Ok(())
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn a_loan_ends_at_a_kill_or_a_stop_and_a_resize_keeps_its_value() -> Result<()> {
    on_the_node(|lab| {
        let setup = Setup { activated: true, ..Setup::boost("") };
        lab.pace(&setup)?;
        // More, the very amount that is lent, more than that, and less.
        for (name, limit, quota) in
            [("a", "500m", 50_000), ("b", "1", 100_000), ("c", "1500m", 150_000), ("d", "100m", 10_000)]
        {
            start_borrowing(lab, name)?;
            let patch = json!({"spec": {"containers": [{"name": "main", "resources": {"limits": {"cpu": limit}}}]}});
            kubectl(&["patch", "pod", name, "--subresource=resize", "--patch", &patch.to_string()])?;
            wait_for_quotas(name, quota)?;
        }
        for (name, signal) in [("killed", Signal::SIGKILL), ("stopped", Signal::SIGTERM)] {
            start_borrowing(lab, name)?;
            ensure!(burn_in(name)? > 0.3, "the loan is of no use");
            lab.replace(signal, &setup)?;
            wait_for_quotas(name, 20_000)?;
            wait_for("the successor", secs(20), || Ok(lab.status().is_ok_and(|it| it.watching())))?;
        }
        [("a", 50_000), ("b", 100_000), ("c", 150_000), ("d", 10_000)]
            .iter()
            .try_for_each(|(name, quota)| wait_for_quotas(name, *quota))
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn a_loan_shrinks_while_a_pod_that_has_none_waits_for_a_cpu() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&Setup::boost(""))?;
        lab.create(&[limited(Workload::serving_after("borrower", "while :; do :; done"), "200m").pod()])?;
        lab.wait_for_pods("borrower", 1, secs(30), |pod| !pod.starts.is_empty())?;
        wait_for_loan("borrower")?;
        // A task is not counted among the starts, so only its waits can show what it lacks.
        let burn = "for _ in $(seq $(nproc)); do while :; do :; done & done; wait";
        lab.create(&[Workload::task("burner", burn).pod()])?;
        lab.wait_for_pods("burner", 1, secs(30), |pod| !pod.starts.is_empty())?;
        wait_for_quotas("borrower", 20_000)?;
        kubectl(&["delete", "pod", "burner"])?;
        wait_for_loan("borrower")
    })
}
