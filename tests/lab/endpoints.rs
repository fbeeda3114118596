//! Serving pods that all hang, and that their liveness probes kill together.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;

use crate::{
    driver::{History, Setup, node, secs, within},
    most_starting, on_the_node,
};

/// Tomcats for each core.
const CROWD: usize = 6;

/// The addresses that the Service sends requests to.
fn endpoints() -> Result<Vec<String>> {
    let ready = "--output=jsonpath={.items[*].endpoints[?(@.conditions.ready==true)].addresses[0]}";
    let addresses = node::kubectl(&["get", "endpointslices", "--selector=kubernetes.io/service-name=hung", ready])?;
    Ok(addresses.split_whitespace().map(str::to_owned).collect())
}

/// Stops the process of each pod, and returns the longest that one stayed in the Service after its death.
fn hang(pods: &[History]) -> Result<Duration> {
    let (tasks, mut processes) = (node::tasks()?, HashMap::new());
    for pod in pods {
        let (id, address) = pod.now().running.as_ref().zip(pod.now().ip).context("a pod does not run")?;
        processes.insert(address.to_string(), Pid::from_raw(*tasks.get(id).context("a container has no task")?));
    }
    ensure!(within(secs(20), || Ok(endpoints()?.len() == pods.len()))?, "the pods are not all in the Service");
    processes.values().try_for_each(|pid| kill(*pid, Signal::SIGSTOP))?;
    let (mut died, mut longest) = (HashMap::new(), Duration::ZERO);
    let all_left = within(secs(120), || {
        for (address, _) in processes.iter().filter(|(_, pid)| kill(**pid, None).is_err()) {
            died.entry(address.clone()).or_insert_with(Instant::now);
        }
        let served = endpoints()?;
        longest =
            processes.keys().filter_map(|address| died.get(address)).map(Instant::elapsed).fold(longest, Duration::max);
        processes.retain(|address, _| served.contains(address));
        Ok(processes.is_empty())
    })?;
    ensure!(all_left, "{} dead pods are still in the Service", processes.len());
    Ok(longest)
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn a_dead_container_leaves_its_service_while_its_restart_is_paced() -> Result<()> {
    on_the_node(|lab| {
        let (tomcat, count) = (lab.timed_tomcat("hung")?, CROWD * node::cores()?);
        // With no readiness probe, only the kubelet's own status takes a pod out of its Service.
        let probe = tomcat.pod()["spec"]["containers"][0]["readinessProbe"]["httpGet"].clone();
        let startup = json!({"httpGet": probe, "periodSeconds": 1, "failureThreshold": 15});
        let tomcat = tomcat.without("readinessProbe").with_main("startupProbe", startup);
        let spec = json!({"selector": {"app": "hung"}, "ports": [{"port": 8080}]});
        lab.create(&[json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "hung"}, "spec": spec})])?;
        lab.pace(&Setup { request_timeout: secs(900), ..Setup::default() })?;
        lab.create(&[tomcat.deployment(count)])?;

        let paced = hang(&lab.wait_until_ready("hung", count, secs(240))?)?;
        let pods = lab.wait_for_pods("hung", count, secs(240), |pod| pod.starts.len() > 1 && pod.ready().is_some())?;
        ensure!(pods.iter().all(|pod| pod.kills() == 1), "a restart was killed too");
        let at_once = most_starting(&pods, |state| state.restarts > 0);
        ensure!(at_once <= count / 2, "{at_once} restarted at once");
        let errors = lab.log()?.matches("reason=\"endpoints\"").count();

        let pods = lab.pods("hung");
        lab.bypass()?;
        let unpaced = hang(&pods)?;
        node::kubectl(&["delete", "service", "hung"])?;
        print!(
            "dead pods stayed for up to {paced:.1?}, against {unpaced:.1?} unpaced; {errors} of {count} were handed back "
        );
        ensure!(paced <= unpaced + secs(5), "that is too long");
        Ok(())
    })
}
