//! The kubelet kills pods that are held: to free memory, to admit a critical pod, and before a shutdown.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    driver::{History, Lab, SOCKET, Setup, node, secs, wait_for, workload::Workload},
    on_the_node,
};

/// From the kubelet's decision to kill a held pod until the API server shows that pod as ended.
const PROMISE: Duration = secs(10);
const QUEUED: usize = 4;
const OVERRIDES: &str = "/run/lab/kubelet.overrides";
/// The node has a /run of its own, so this is not the machine's bus.
const BUS: &str = "/run/dbus/system_bus_socket";
const MIB: u64 = 1 << 20;

fn one_slot() -> Setup {
    Setup::pacing("max_starting = 1")
}

/// Runs `test` with these lines in the kubelet's configuration, and then restores the kubelet.
fn with_kubelet_settings(lab: &mut Lab, lines: &str, test: impl FnOnce(&mut Lab) -> Result<()>) -> Result<()> {
    fs::write(OVERRIDES, format!("{lines}\n"))?;
    let result = lab.pace(&one_slot()).and_then(|()| test(lab));
    fs::remove_file(OVERRIDES)?;
    result.and(node::point_kubelet(SOCKET, node::REQUEST_TIMEOUT))
}

/// A pod that runs `script` and is never Ready.
fn blocker(script: &str) -> Workload {
    Workload::serving_after("blocker", &format!("{{ {script} & wait; }}"))
}

/// Gives the only slot to `blocker`, and queues pods of `workload` behind it.
fn fill_queue(lab: &Lab, blocker: &Workload, workload: impl Fn(&str) -> Workload) -> Result<()> {
    lab.create(&[blocker.pod()])?;
    lab.wait_for_pods("blocker", 1, secs(30), |pod| pod.now().running.is_some())?;
    lab.create(&(0..QUEUED).map(|n| workload(&format!("queued-{n}")).pod()).collect::<Vec<_>>())?;
    lab.wait_until_held(QUEUED)
}

fn ended(pod: &History) -> Option<Instant> {
    pod.states.iter().find(|state| matches!(state.phase.as_str(), "Failed" | "Succeeded")).map(|state| state.at)
}

/// When each queued pod ended, earliest first. It waits well past the promise, so that a miss is told with its size.
fn queued_pods_end(lab: &Lab, reason: &str) -> Result<Vec<Instant>> {
    let pods = lab.wait_for_pods("queued", QUEUED, secs(45), |pod| ended(pod).is_some())?;
    for pod in &pods {
        let given = node::kubectl(&["get", "pod", &pod.name, "-o", "jsonpath={.status.reason}"])?;
        ensure!(given == reason, "{} ended as {given:?}", pod.name);
        ensure!(pod.starts.is_empty(), "{} ran", pod.name);
    }
    let mut ends: Vec<Instant> = pods.iter().filter_map(ended).collect();
    ends.sort();
    Ok(ends)
}

fn ensure_all_end_in_time(lab: &Lab, reason: &str, since: Instant) -> Result<()> {
    let took = queued_pods_end(lab, reason)?[QUEUED - 1] - since;
    print!("{QUEUED} held pods ended in {took:.1?} ");
    ensure!(took <= PROMISE, "that took {took:?}");
    Ok(())
}

/// Counts the lines with `text` that the kubelet logs from now on.
fn kubelet_lines(text: &str) -> Result<impl Fn() -> Result<usize>> {
    let log = node::folder()?.join("log/kubelet");
    let count = move || anyhow::Ok(String::from_utf8_lossy(&fs::read(&log)?).matches(text).count());
    let before = count()?;
    Ok(move || Ok(count()? - before))
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn held_pods_do_not_stall_a_memory_eviction() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&one_slot())?;
        let summary = node::kubectl(&["get", "--raw", "/api/v1/nodes/lab/proxy/stats/summary"])?;
        let available = serde_json::from_str::<Value>(&summary)?["node"]["memory"]["availableBytes"].as_u64();
        // The threshold is raised to just below what is free, so the machine is never short of memory.
        let threshold = available.context("the kubelet reports no memory")? - 500 * MIB;
        // A new kubelet posts its status in step with its eviction loop. On an older one MemoryPressure comes up to
        // 10 s late, so the test keeps that condition from helping.
        let settings = format!(
            "evictionHard: {{memory.available: '{threshold}', nodefs.available: 0%, imagefs.available: 0%}}\n\
             nodeStatusUpdateFrequency: 5m"
        );
        with_kubelet_settings(lab, &settings, |lab| {
            // dd keeps its buffer for as long as nothing reads the pipe.
            let hog = "(until [ -e /data/grow ]; do sleep 0.2; done; dd if=/dev/zero bs=1000M count=1 | sleep 3600)";
            let (data, decisions) = (node::scratch()?, kubelet_lines("pods ranked for eviction")?);
            fill_queue(lab, &blocker(hog).with_data("hostPath", json!({"path": data.path()})), Workload::light)?;
            ensure!(decisions()? == 0, "the kubelet was short of memory too early");
            fs::write(data.path().join("grow"), "")?;
            wait_for("the kubelet to evict", secs(60), || Ok(decisions()? > 0))?;
            let began = Instant::now();

            // The kubelet evicts one pod at a time. Held pods have no stats, which puts them before the hog.
            let mut ends = queued_pods_end(lab, "Evicted")?;
            ends.extend(
                lab.wait_for_pods("blocker", 1, secs(45), |pod| ended(pod).is_some())?.iter().filter_map(ended),
            );
            ends.push(began);
            ends.sort();
            let steps: Vec<Duration> = ends.windows(2).map(|pair| pair[1] - pair[0]).collect();
            print!("{QUEUED} held pods and the hog were evicted in steps of {steps:.1?} ");
            ensure!(steps.iter().all(|step| *step <= PROMISE), "an eviction stalled: {steps:?}");
            Ok(())
        })
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn held_pods_do_not_stall_a_preemption_by_the_kubelet() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&one_slot())?;
        let asking =
            |name: &str, cpu: String| Workload::light(name).with_main("resources", json!({"requests": {"cpu": cpu}}));
        fill_queue(lab, &blocker("sleep 3600"), |name| asking(name, "100m".to_owned()))?;
        // It needs every core, and names its node, so the kubelet has to make room and the scheduler does not.
        let cores = node::kubectl(&["get", "node", "lab", "-o", "jsonpath={.status.allocatable.cpu}"])?;
        let critical = asking("critical", cores)
            .with("priorityClassName", json!("system-node-critical"))
            .with("nodeName", json!("lab"));
        lab.create(&[critical.pod()])?;
        let arrived = lab.wait_for_pods("critical", 1, secs(10), |_| true)?[0].arrived();
        ensure_all_end_in_time(lab, "Preempting", arrived)?;
        lab.wait_until_ready("critical", 1, PROMISE).map(drop)
    })
}

/// A program that is ended when this is dropped.
struct Running(Child);

impl Running {
    /// Waits for the line that it prints when it serves.
    fn start(command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut running = Self(child.with_context(|| format!("cannot run {command:?}"))?);
        let output = running.0.stdout.as_mut().context("no output")?;
        ensure!(BufReader::new(output).read_line(&mut String::new())? > 0, "{command:?} ended");
        Ok(running)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn held_pods_do_not_stall_a_graceful_shutdown() -> Result<()> {
    on_the_node(|lab| {
        fs::create_dir_all(Path::new(BUS).with_file_name(""))?;
        let address = format!("unix:path={BUS}");
        let _bus =
            Running::start(Command::new("dbus-daemon").args(["--session", "--print-address", "--address", &address]))?;
        let logind =
            Running::start(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/logind.py")).arg(&address))?;
        with_kubelet_settings(lab, "shutdownGracePeriod: 60s", |lab| {
            // A slot that came free would move the queue, so the blocker ignores SIGTERM, as a slow pod does.
            let slow = blocker("trap '' TERM; sleep 3600").with("terminationGracePeriodSeconds", json!(12));
            fill_queue(lab, &slow, Workload::light)?;
            let began = Instant::now();
            writeln!(logind.0.stdin.as_ref().context("no input")?)?;
            ensure_all_end_in_time(lab, "Terminated", began)
        })
    })
}
