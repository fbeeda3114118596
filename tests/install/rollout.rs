//! A first install on more than one node.

use anyhow::{Result, ensure};

use crate::{
    driver::node::kubectl,
    support::{
        chart, eventually, packages,
        pods::Pods,
        worker::{Layout, PROXY, Worker},
    },
};

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn one_rollback_stops_nobody_and_two_halt_the_pool() -> Result<()> {
    let (pods, mut workers) = (Pods::watch()?, Vec::new());
    for name in ["one", "two"] {
        let worker = Worker::joined(name, Layout::InstanceConfig)?;
        worker.load_cripace(&packages::binary(), "1")?;
        worker.spoil_kubelet()?;
        kubectl(&["taint", "node", name, "cripace/starting:NoSchedule"])?;
        let files = worker.files()?;
        workers.push((worker, files));
    }
    chart::upgrade(&["rollout.maxNodes=1", "rollout.kubeletTimeout=20s", "startupTaint.key=cripace/starting"])?;
    for (worker, files) in &workers {
        chart::wait_for_state(worker, "rolled-back")?;
        worker.ensure_restored(files)?;
        pods.ensure_works(worker)?;
    }
    let taints = || kubectl(&["get", "nodes", "--output=jsonpath={.items[*].spec.taints[*].key}"]);
    eventually("both start-up taints gone", || Ok(taints()?.is_empty()))?;

    // The lab has no third worker, so one of the two stands for a node that joins later.
    let (late, _) = &workers[1];
    let annotation = "--output=jsonpath={.metadata.annotations.cripace/rollout}";
    let (mut turns, kubelet) = (String::new(), late.invocation("kubelet")?);
    eventually("both failures on record", || {
        turns = chart::in_namespace(&["get", "lease", "cripace-rollout", annotation])?;
        Ok(turns.contains("\"one\"") && turns.contains("\"two\""))
    })?;
    let turns = format!("cripace/rollout={}", turns.replace("\"two\"", "\"gone\""));
    chart::in_namespace(&["annotate", "lease", "cripace-rollout", "--overwrite", &turns])?;
    chart::wait_for_state(late, "halted")?;
    ensure!(late.agent_metrics()?.contains("\ncripace_agent_state{state=\"halted\"} 1\n"), "the halt has no metric");
    ensure!(late.invocation("kubelet")? == kubelet, "the kubelet of a halted node was restarted");

    // With the cause mended, a person lets it go on.
    for (worker, _) in &workers {
        worker.run("rm /etc/systemd/system/kubelet.service.d/50-spoiled.conf && systemctl daemon-reload")?;
    }
    ensure!(chart::plugin("rollout status")?.contains("The rollout is halted"), "the status does not show the halt");
    chart::plugin("rollout resume")?;
    for (worker, _) in &workers {
        chart::wait_for_state(worker, "active")?;
        worker.ensure_endpoint(PROXY)?;
    }
    pods.ensure_no_restarts()
}
