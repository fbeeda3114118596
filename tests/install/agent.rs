//! What the DaemonSet does for a node once it has installed there.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    driver::node::kubectl,
    support::{
        chart, eventually, packages,
        pods::{Pods, most_starting, slow},
        worker::{CONTAINERD, Layout, PROXY, Worker},
    },
};

const ONE_SLOT: &str = "config.pacing.max_starting=1";

fn worker_with_the_image() -> Result<(Worker, Pods)> {
    let worker = Worker::joined("one", Layout::InstanceConfig)?;
    worker.load_cripace(&packages::binary(), "1")?;
    Ok((worker, Pods::watch()?))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn settings_and_the_off_switch_arrive_with_no_restart() -> Result<()> {
    let (worker, pods) = worker_with_the_image()?;
    chart::install(&["config.pacing.max_starting=4"])?;
    let running = || -> Result<_> {
        Ok([worker.invocation("kubelet")?, worker.invocation("cripace")?, chart::agent_container(&worker)?])
    };
    let before = running()?;
    chart::upgrade(&[ONE_SLOT])?;
    worker.wait_for_status("max_starting", 1)?;
    let said = chart::in_namespace(&["exec", &chart::agent_pod(&worker)?, "--", "cripace", "status", "--json"])?;
    ensure!(serde_json::from_str::<Value>(&said)?["max_starting"] == 1, "kubectl exec printed {said}");
    ensure!(worker.agent_metrics()?.contains("\ncripace_pacer_up 1\n"), "the agent lacks the daemon's metrics");

    // The first of these never gives up its slot, so only the switch can let the others go.
    let never_ready = json!({"exec": {"command": ["false"]}, "periodSeconds": 60});
    pods.create(&[slow("stuck").with_main("readinessProbe", never_ready).deployment(4)])?;
    let started = || pods.named("stuck").iter().filter(|pod| !pod.starts.is_empty()).count();
    eventually("one started", || Ok(started() == 1))?;
    worker.wait_until_holding()?;
    chart::upgrade(&[ONE_SLOT, "paused=true"])?;
    worker.wait_for_status("paused", true)?;
    let status = worker.status()?;
    ensure!(status["fleet_paused"] == true && status["mode"] == "enforce", "the paused node says {status}");
    eventually("all started", || Ok(started() == 4))?;

    chart::upgrade(&[ONE_SLOT])?;
    worker.wait_for_status("paused", false)?;
    ensure!(running()? == before, "of the kubelet, the daemon and the agent, one restarted");
    pods.ensure_no_restarts()
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn pacing_outlives_the_agent() -> Result<()> {
    let (worker, pods) = worker_with_the_image()?;
    chart::install(&[ONE_SLOT])?;
    let running = || -> Result<_> { Ok([worker.invocation("kubelet")?, worker.invocation("cripace")?]) };
    let before = running()?;
    // A pod that is only evicted is replaced at once, so it is kept away.
    chart::upgrade(&[ONE_SLOT, "nodeSelector.pool=elsewhere"])?;
    chart::ensure_no_agents()?;
    ensure!(pods.storm("storm", 4)? == 1, "the storm was not paced");

    chart::upgrade(&[ONE_SLOT])?;
    chart::wait_for_state(&worker, "active")?;
    ensure!(running()? == before, "the agent's going or coming restarted the kubelet or the daemon");
    Ok(())
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_kubelet_upgrade_keeps_the_proxy_and_a_bypass_is_noticed() -> Result<()> {
    let (worker, pods) = worker_with_the_image()?;
    chart::install(&[])?;
    let kubelet = worker.invocation("kubelet")?;
    worker.join(Layout::FlagsFile)?;
    ensure!(worker.invocation("kubelet")? != kubelet, "kubeadm did not restart the kubelet");
    eventually("the new kubelet on cripace", || worker.ensure_endpoint(PROXY).map(|()| true))?;

    worker.run("rm /etc/systemd/system/kubelet.service.d/zz-cripace.conf")?;
    worker.run("systemctl daemon-reload && systemctl restart kubelet")?;
    eventually("the kubelet on containerd", || worker.ensure_endpoint(CONTAINERD).map(|()| true))?;
    chart::wait_for_state(&worker, "bypassed")?;
    let metrics = worker.agent_metrics()?;
    ensure!(metrics.contains("\ncripace_agent_state{state=\"bypassed\"} 1\n"), "the agent's metrics:\n{metrics}");

    chart::restart_agent(&worker)?;
    chart::wait_for_state(&worker, "active")?;
    worker.ensure_endpoint(PROXY)?;
    pods.ensure_works(&worker).map(drop)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_start_up_taint_goes_once_the_node_is_paced() -> Result<()> {
    let (worker, pods) = worker_with_the_image()?;
    kubectl(&["taint", "node", worker.name, "cripace/starting:NoSchedule", "other=kept:PreferNoSchedule"])?;
    pods.create(&[slow("waiting").deployment(4)])?;
    chart::install(&[ONE_SLOT, "startupTaint.key=cripace/starting"])?;
    let most = most_starting(&pods.wait_until_ready("waiting", 4)?);
    ensure!(most == 1, "the pods came before the node was paced");
    let taints = kubectl(&["get", "node", worker.name, "--output=jsonpath={.spec.taints[*].key}"])?;
    ensure!(taints == "other", "the node's taints are {taints:?}");
    Ok(())
}
