//! The scan, beside what a watch and a real drain show. And the same readings, in a node's first storm.

use std::{
    thread,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    driver::{
        History,
        node::{self, kubectl},
        ordering, secs,
        workload::{PORT, Workload},
    },
    support::{chart, eventually, note, pods::Pods, reader::Reader, worker::Worker},
};

/// Two workers with these images. Pods go to the first.
fn workers(images: &[&str]) -> Result<[Worker; 2]> {
    let workers = [Worker::with_image("one")?, Worker::with_image("two")?];
    for image in images {
        workers.iter().try_for_each(|worker| worker.load(&node::image_archive(image)?))?;
    }
    kubectl(&["cordon", "two"]).map(|_| workers)
}

/// From the start of a pod's container until the watch first showed it Ready.
fn watched(pod: &History) -> Result<Duration> {
    let (started, ready) = pod.now().started_at.zip(pod.ready()).context("it is not Ready")?;
    Ok((SystemTime::now() - ready.elapsed()).duration_since(UNIX_EPOCH + secs(started.try_into()?))?)
}

/// Starts the replicas one at a time, and returns the time of the quickest.
fn start_calmly(pods: &Pods, workload: &Workload, replicas: usize) -> Result<Duration> {
    let prefix = format!("{}-", workload.name);
    pods.create(&[workload.deployment(0)])?;
    for count in 1..=replicas {
        kubectl(&["scale", "deployment", &workload.name, &format!("--replicas={count}")])?;
        pods.wait_until_ready(&prefix, count)?;
    }
    pods.named(&prefix).iter().map(watched).try_fold(Duration::MAX, |least, time| Ok(least.min(time?)))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn its_times_are_the_watchs_and_it_names_the_workloads_that_a_drain_kills() -> Result<()> {
    let (_workers, pods) = (workers(&["tomcat", "puppet"])?, Pods::watch()?);
    let loose = |workload: Workload| workload.killed_after(secs(300));
    let default_liveness = json!({"httpGet": {"port": PORT}});
    let mut times = Vec::new();
    let mut start = |workload: Workload, replicas: usize| {
        let took = start_calmly(&pods, &workload, replicas)?;
        times.push((workload.name, took));
        anyhow::Ok(took)
    };
    let tomcat = start(loose(Workload::tomcat("tomcat-loose")), 4)?;
    start(Workload::tomcat("tomcat-tight").killed_after(tomcat.mul_f64(2.5)), 4)?;
    let puppet = start(loose(Workload::puppet("puppet-loose")), 1)?;
    start(Workload::puppet("puppet-tight").killed_after(puppet.mul_f64(1.4)), 1)?;
    start(loose(Workload::light("light-loose")), 2)?;
    start(Workload::light("light-usual").with_main("livenessProbe", default_liveness), 2)?;
    start(Workload::light("light-tight").killed_after(secs(4)), 2)?;
    pods.ensure_no_restarts()?;

    let flapper = pods.named("light-loose-").remove(0).name;
    for (script, is_ready) in [("rm /tmp/index.html", false), ("echo ok >/tmp/index.html", true)] {
        kubectl(&["exec", &flapper, "--", "sh", "-c", script])?;
        eventually("the flap", || Ok(pods.named(&flapper).iter().all(|pod| pod.now().ready == is_ready)))?;
    }
    kubectl(&["uncordon", "two"])?;
    let reader = Reader::new()?;
    reader.sees("cripace scan", &["You may not list nodes"])?;
    kubectl(&["create", "clusterrole", "nodes", "--verb=list", "--resource=nodes"])?;
    kubectl(&["create", "clusterrolebinding", "nodes", "--clusterrole=nodes", "--serviceaccount=default:reader"])?;
    reader.sees("cripace scan", &["2 nodes can be paced", "2 free to switch"])?;
    let scan = reader.json("cripace scan")?;

    let before = pods.named("").len();
    kubectl(&["drain", "one", "--timeout=2m"])?;
    eventually("the replacements", || Ok(pods.named("").len() == 2 * before))?;
    pods.wait_until_ready("puppet-loose-", 1)?;
    thread::sleep(puppet);
    let mut misses = Vec::new();
    for (name, took) in times {
        let mut all = scan["workloads"].as_array().into_iter().flatten();
        let found = all.find(|it| it["workload"] == format!("default/{name}")).context("it is not in the scan")?;
        let (read, risk) = (found["start_seconds"].as_f64().context("no time")?, &found["risk"]);
        let kills: usize = pods.named(&format!("{name}-")).iter().map(History::kills).sum();
        note(&format!("{name}: watched {took:.1?}, read {read} s, risk {risk}, {kills} kills"));
        ensure!((read - took.as_secs_f64()).abs() <= 2.0, "its time is off by over a probe period and a second");
        misses.extend((risk == if kills > 0 { "low" } else { "likely" }).then_some(name));
    }
    ensure!(pods.named("").iter().any(|pod| pod.kills() > 0), "the drain did no harm, so it shows nothing");
    ensure!(misses.is_empty(), "the scan was wrong about {misses:?}");
    Ok(())
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn light_pods_that_ran_before_the_install_do_not_wait_behind_jvms_in_their_first_storm() -> Result<()> {
    let (workers, pods, case) = (workers(&["tomcat"])?, Pods::watch()?, ordering::light_behind_jvms());
    let name = |manifest: &Value| manifest["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    for manifest in case.before.iter().chain(&case.then) {
        pods.create(std::slice::from_ref(manifest))?;
        pods.wait_until_ready(&format!("{}-", name(manifest)), 1)?;
    }
    kubectl(&["cordon", "one"])?;
    kubectl(&["uncordon", "two"])?;
    let scale = |manifests: &[Value], replicas: &str| {
        let names = Vec::from_iter(manifests.iter().map(name));
        kubectl(&Vec::from_iter(["scale", "deployment", replicas].into_iter().chain(names.iter().map(String::as_str))))
    };
    let live = |prefix: &str| Vec::from_iter(pods.named(prefix).into_iter().filter(|pod| pod.gone.is_none()));
    let storm = || {
        scale(&case.before, "--replicas=2")?;
        thread::sleep(case.lead);
        let began = Instant::now();
        scale(&case.then, "--replicas=2")?;
        let ready = || Vec::from_iter(live("light").iter().filter_map(History::ready));
        eventually("the light pods", || Ok(ready().len() == 2 * case.then.len()))?;
        anyhow::Ok(ready().into_iter().max().context("no pods")? - began)
    };
    let unpaced = storm()?;
    // A ReplicaSet that is scaled down deletes a pod that has no node before any other.
    kubectl(&["cordon", "two"])?;
    kubectl(&["delete", "pods", "--field-selector=spec.nodeName=two"])?;
    [&case.before, &case.then].into_iter().try_for_each(|it| scale(it, "--replicas=1").map(drop))?;
    eventually("only the first pods", || Ok(live("").len() == case.before.len() + case.then.len()))?;
    kubectl(&["uncordon", "two"])?;

    chart::install(&[])?;
    for name in case.before.iter().chain(&case.then).map(name) {
        let command = format!("grep '\"default/{name}\"' /var/lib/cripace/fleet-weights.json");
        eventually(&format!("the weight of {name} on two"), || workers[1].run(&command).map(|_| true))?;
    }
    ensure!(!workers[1].run("cripace weights")?.contains("default/"), "two has weights of its own");
    let paced = storm()?;
    note(&format!("the last light pod took {paced:.1?}, against {unpaced:.1?} unpaced"));
    ensure!(paced <= unpaced.mul_f64(1.25) + secs(10), "they waited");
    eventually("the JVMs", || Ok(live("jvm").iter().all(|pod| pod.now().ready)))?;
    ensure!(live("").iter().all(|pod| pod.kills() == 0), "a pod was killed");
    let events = kubectl(&["get", "events", "--field-selector=reason=StartQueued"])?;
    ensure!(events.contains("Rough estimate"), "no pod had an estimate: {events}");
    Ok(())
}
