//! Pods that leave a queue, or pass it, while it does not move.

use std::{fs, time::Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    driver::{Lab, Setup, node, secs, workload::Workload},
    on_the_node,
};

const QUEUED: usize = 5;

/// Gives the only slot to a pod that is never Ready, and queues pods of `workload` behind it.
fn fill_queue(lab: &mut Lab, workload: impl Fn(&str) -> Workload) -> Result<()> {
    lab.pace(&Setup::pacing("max_starting = 1"))?;
    lab.create(&[Workload::serving_after("blocker", "{ sleep 3600 & wait; }").pod()])?;
    lab.wait_for_pods("blocker", 1, secs(30), |pod| pod.now().running.is_some())?;
    lab.create(&(0..QUEUED).map(|n| workload(&format!("queued-{n}")).pod()).collect::<Vec<_>>())?;
    lab.wait_until_held(QUEUED)
}

fn ensure_queued_pods_never_ran(lab: &Lab) -> Result<()> {
    let ran: Vec<_> = lab.pods("queued").into_iter().filter(|pod| !pod.starts.is_empty()).map(|pod| pod.name).collect();
    ensure!(ran.is_empty(), "these pods ran: {ran:?}");
    Ok(())
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn a_pod_deleted_while_it_waits_goes_at_once_and_never_runs() -> Result<()> {
    on_the_node(|lab| {
        // A container could run too briefly for its status to show it, so each also leaves a mark.
        let marks = node::scratch()?;
        let marking = |name: &str| {
            Workload::serving_after(name, &format!("touch /data/{name}"))
                .with_data("hostPath", json!({"path": marks.path()}))
        };
        fill_queue(lab, marking)?;
        // The blocker has two tasks. Pods with a sandbox are held at their create, and the others at their sandbox.
        let sandboxes = node::tasks()?.len() - 2;
        ensure!(
            (1..QUEUED).contains(&sandboxes),
            "{sandboxes} queued pods have a sandbox: one kind of hold is untried"
        );

        let names: Vec<_> = lab.pods("queued").into_iter().map(|pod| pod.name).collect();
        let mut delete = vec!["delete", "pods", "--wait=false"];
        delete.extend(names.iter().map(String::as_str));
        let deleted = Instant::now();
        node::kubectl(&delete)?;
        let pods = lab.wait_for_pods("queued", QUEUED, secs(30), |pod| pod.gone.is_some())?;
        let took = pods.iter().filter_map(|pod| pod.gone).fold(deleted, Instant::max) - deleted;
        print!("{QUEUED} pods, {sandboxes} of them with a sandbox, gone in {took:.1?} ");
        ensure!(took <= secs(5), "the deletion took {took:?}");

        // Anything left of them would take the slot before this pod does.
        node::kubectl(&["delete", "pod", "blocker", "--wait=false"])?;
        lab.create(&[marking("witness").pod()])?;
        lab.wait_until_ready("witness", 1, secs(30))?;
        let marked = fs::read_dir(marks.path())?.map(|mark| Ok(mark?.file_name())).collect::<Result<Vec<_>>>()?;
        ensure!(marked == ["witness"], "these pods ran: {marked:?}");
        ensure_queued_pods_never_ran(lab)
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn daemon_set_static_and_critical_pods_pass_a_full_queue() -> Result<()> {
    on_the_node(|lab| {
        fill_queue(lab, Workload::light)?;
        // All are in the default namespace, which is not exempt.
        let created = Instant::now();
        fs::write(node::folder()?.join("manifests/static.json"), Workload::light("exempt-static").pod().to_string())?;
        let critical =
            |class: &str| Workload::light(&format!("exempt-{class}")).with("priorityClassName", json!(class)).pod();
        let daemon_set = Workload::light("exempt-daemon").daemon_set();
        lab.create(&[daemon_set, critical("system-node-critical"), critical("system-cluster-critical")])?;

        // The blocker keeps the slot for minutes, so a pod that queued would miss this by far.
        lab.wait_until_ready("exempt", 4, secs(15))?;
        print!("4 exempt pods Ready in {:.1?} ", created.elapsed());
        ensure!(lab.status()?.held_calls == QUEUED, "the queue did not stay full");
        ensure_queued_pods_never_ran(lab)
    })
}
