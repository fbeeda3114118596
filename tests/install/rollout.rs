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
fn the_first_rollback_spares_the_other_kubelets() -> Result<()> {
    let (pods, mut workers) = (Pods::watch()?, Vec::new());
    for name in ["one", "two"] {
        let worker = Worker::joined(name, Layout::InstanceConfig)?;
        worker.load_cripace(&packages::binary(), "1")?;
        worker.spoil_kubelet()?;
        kubectl(&["taint", "node", name, "cripace/starting:NoSchedule"])?;
        let (files, kubelet) = (worker.files()?, worker.invocation("kubelet")?);
        workers.push((worker, files, kubelet));
    }
    chart::upgrade(&["rollout.maxNodes=1", "rollout.kubeletTimeout=20s", "startupTaint.key=cripace/starting"])?;
    eventually("one node rolled back and the other halted", || {
        let mut states = workers.iter().map(|(worker, ..)| chart::state(worker)).collect::<Result<Vec<_>>>()?;
        states.sort();
        ensure!(states == ["halted", "rolled-back"], "they are {states:?}");
        Ok(true)
    })?;
    let taints = || kubectl(&["get", "nodes", "--output=jsonpath={.items[*].spec.taints[*].key}"]);
    eventually("both start-up taints gone", || Ok(taints()?.is_empty()))?;
    for (worker, files, kubelet) in &workers {
        let spared = worker.invocation("kubelet")? == *kubelet;
        ensure!(spared == (chart::state(worker)? == "halted"), "{}'s kubelet was spared: {spared}", worker.name);
        worker.ensure_restored(files)?;
        pods.ensure_works(worker)?;
        worker.run("rm /etc/systemd/system/kubelet.service.d/50-spoiled.conf && systemctl daemon-reload")?;
    }

    // With the cause mended, a person lets it go on.
    chart::in_namespace(&["delete", "lease", "cripace-rollout"])?;
    for (worker, ..) in &workers {
        if chart::state(worker)? == "rolled-back" {
            chart::restart_agent(worker)?;
        }
        chart::wait_for_state(worker, "active")?;
        worker.ensure_endpoint(PROXY)?;
    }
    pods.ensure_no_restarts()
}
