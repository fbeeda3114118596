//! The shortest way through the whole product: a Helm install, a storm and a removal, all on default settings.
//!
//! No verdict here depends on the machine's speed. Each step waits for a condition, and the probes are scaled from a
//! start that is timed on the same worker.

use std::env;

use anyhow::{Result, ensure};

use crate::{
    driver::{
        History,
        node::{self, kubectl},
        solo,
        workload::Workload,
    },
    support::{
        chart, eventually, note, packages,
        pods::{Pods, most_starting},
        worker::{Layout, PROXY, Worker},
    },
};

/// Started together, this many for each core take about three times what their probes allow.
const TOMCATS_PER_CORE: usize = 8;

/// A worker with no cripace, and the Tomcat that suits its speed.
fn prepare() -> Result<(Worker, Workload)> {
    let worker = Worker::joined("one", Layout::InstanceConfig)?;
    ensure_chosen_versions(&worker)?;
    worker.load(&node::image_archive("tomcat")?)?;
    Ok((worker, solo::tomcat("tomcat")?))
}

/// A run must not vouch for one version while another was on the path.
fn ensure_chosen_versions(worker: &Worker) -> Result<()> {
    let info =
        |field| kubectl(&["get", "node", worker.name, &format!("--output=jsonpath={{.status.nodeInfo.{field}}}")]);
    let (kubelet, runtime, helm) = (info("kubeletVersion")?, info("containerRuntimeVersion")?, chart::helm_version()?);
    let runc = worker.run("runc --version")?;
    note(&format!("kubelet {kubelet}, {runtime}, {}, Helm {helm}", runc.lines().next().unwrap_or_default()));
    let chosen = [(kubelet, "v", "LAB_KUBELET"), (runtime, "containerd://", "LAB_CONTAINERD"), (helm, "v", "LAB_HELM")];
    for (version, prefix, variable) in chosen {
        let wanted = env::var(variable)?;
        ensure!(version.starts_with(&format!("{prefix}{wanted}.")), "{variable} is {wanted}, but {version} runs");
    }
    Ok(())
}

/// Follows a storm until every pod is Ready or one is killed, and returns the names of those that were killed.
fn killed_in_a_storm(pods: &Pods, tomcat: &Workload) -> Result<Vec<String>> {
    let count = TOMCATS_PER_CORE * node::cores()?;
    let such = |test: fn(&History) -> bool| pods.named(&tomcat.name).into_iter().filter(test).map(|pod| pod.name);
    let killed = || such(|pod| pod.kills() > 0);
    pods.create(&[tomcat.deployment(count)])?;
    // Each pod has a wait of its own, so a slow storm passes and a stalled one does not.
    for ready in 1..=count {
        if killed().next().is_none() {
            eventually(&format!("{ready} of {count} Ready, or a kill"), || {
                Ok(such(|pod| pod.ready().is_some()).count() >= ready || killed().next().is_some())
            })?;
        }
    }
    Ok(killed().collect())
}

#[test]
#[ignore = "needs the lab: tests/lab/run smoke"]
fn helm_installs_no_tomcat_of_a_storm_is_killed_and_removal_leaves_no_trace() -> Result<()> {
    let ((worker, tomcat), pods) = (prepare()?, Pods::watch()?);
    worker.load_cripace(&packages::binary(), "1")?;
    let before = worker.files()?;
    chart::install(&[])?;
    worker.ensure_endpoint(PROXY)?;
    worker.wait_for_status("watch", "up")?;

    let killed = killed_in_a_storm(&pods, &tomcat)?;
    let storm = pods.named(&tomcat.name);
    let most = most_starting(&storm);
    ensure!(killed.is_empty(), "these pods were killed: {killed:?}");
    ensure!(most < storm.len(), "all the pods were starting at once");

    chart::uninstall()?;
    worker.ensure_restored(&before)?;
    chart::ensure_no_agents()?;
    pods.ensure_works(&worker)?;
    pods.ensure_no_restarts()
}

/// Shows that the test above can fail.
#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn without_cripace_the_same_storm_has_kills() -> Result<()> {
    let ((_worker, tomcat), pods) = (prepare()?, Pods::watch()?);
    let killed = killed_in_a_storm(&pods, &tomcat)?;
    note(&format!("the first to be killed: {killed:?}"));
    ensure!(!killed.is_empty(), "the storm is too small to need pacing");
    Ok(())
}
