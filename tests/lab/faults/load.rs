//! Pods take every core.

use std::{
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use cripace_node::cri::{api::VersionRequest, client::client};
use serde_json::json;

use super::storm::{Storm, two_slots};
use crate::{
    driver::{
        SOCKET, node, secs,
        workload::{Workload, shell},
    },
    on_the_node,
};

const CALLS: usize = 400;
/// What cripace may add at the 99th percentile. The kubelet's shortest deadline is a probe's, of one second.
const PROMPT: Duration = Duration::from_millis(250);

/// The times of `Version` calls to each socket, which take turns. Each list is sorted.
fn latencies(sockets: [&str; 2]) -> Result<[Vec<Duration>; 2]> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut clients = [client(Path::new(sockets[0]))?, client(Path::new(sockets[1]))?];
        let mut times = [Vec::new(), Vec::new()];
        for call in 0..2 * CALLS {
            thread::sleep(Duration::from_millis(5));
            let began = Instant::now();
            clients[call % 2].version(VersionRequest {}).await?;
            times[call % 2].push(began.elapsed());
        }
        times.iter_mut().for_each(|times| times.sort());
        Ok(times)
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn calls_are_answered_promptly_while_pods_take_every_core() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&two_slots())?;
        // The lab's own cgroup, where it competes with the pods as containerd does.
        fs::write("/sys/fs/cgroup/cpu/cgroup.procs", lab.pid()?.to_string())?;
        let cores = node::cores()?;
        let burn = format!("trap 'exit 0' TERM; for _ in $(seq {}); do while :; do :; done & done; wait", 4 * cores);
        // Its request gives it the weight of a full node.
        let resources = json!({"requests": {"cpu": format!("{}m", 900 * cores)}});
        let mut storm = Storm::new()?;
        storm.prime(lab)?;
        lab.create(&[Workload::new("burner", shell("main", &burn))
            .with_main("resources", resources)
            .with("priorityClassName", json!("system-node-critical"))
            .pod()])?;
        lab.wait_until_ready("burner", 1, secs(30))?;
        storm.reach(lab, |_| true)?;

        let (began, worked) = (Instant::now(), node::cpu_seconds()?);
        let [direct, proxied] = latencies([node::CONTAINERD, SOCKET])?;
        let busy = (node::cpu_seconds()? - worked) / began.elapsed().as_secs_f64() / cores as f64;
        let (median, p99, most) = (CALLS / 2, CALLS * 99 / 100, CALLS - 1);
        for (name, at) in [("median", median), ("p99", p99), ("slowest", most)] {
            print!("{name} {:.1?} against {:.1?} direct, ", proxied[at], direct[at]);
        }
        print!("the cores {busy:.2} busy; ");
        ensure!(busy > 0.9, "the cores were not full");
        ensure!(proxied[p99] <= direct[p99] + PROMPT, "cripace was slow to answer");
        node::kubectl(&["delete", "pod", "burner", "--wait=false"])?;
        storm.finish_whole(lab)
    })
}
