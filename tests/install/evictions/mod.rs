//! Drains whose evictions the controller holds, with the real `kubectl drain` on two workers.

mod faults;
mod paced;

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::{
    driver::{
        History,
        node::{self, kubectl},
        secs, wait_for,
        workload::Workload,
    },
    support::{chart, eventually, note, pods::Pods, worker::Worker},
};

const ON: &str = "drain.enabled=true";
const HELD: &str = "cripace is pacing this drain";

/// Two workers, and workloads that have one pod each.
struct Fleet {
    workers: [Worker; 2],
    pods: Pods,
    count: usize,
}

/// A `kubectl drain` that is running.
struct Drain<'a> {
    fleet: &'a Fleet,
    node: &'static str,
    command: Child,
    log: PathBuf,
    began: Instant,
    before: BTreeSet<String>,
}

#[derive(Debug)]
struct Outcome {
    /// In seconds. A ReplicaSet makes a replacement the moment that a pod is evicted, so the first counts from then.
    out_of_service: f64,
    last_ready: f64,
    kills: usize,
    was_held: bool,
}

fn leader() -> Result<(String, String)> {
    let fields = "--output=jsonpath={.items[*].metadata.name} {.items[*].spec.nodeName}";
    let found = chart::in_namespace(&["get", "pods", "--selector=cripace/leader", fields])?;
    let [pod, node] = *Vec::from_iter(found.split_whitespace()) else { anyhow::bail!("the leaders are {found:?}") };
    Ok((pod.to_owned(), node.to_owned()))
}

fn wait_until_answering() -> Result<()> {
    eventually("a leader behind the Service", || {
        let fields = "--output=jsonpath={.items[*].endpoints[?(@.conditions.ready==true)].targetRef.name}";
        Ok(chart::in_namespace(&["get", "endpointslices", fields])? == leader()?.0)
    })
}

impl Fleet {
    fn new(images: &[&str]) -> Result<Self> {
        let workers = [Worker::with_image("one")?, Worker::with_image("two")?];
        for image in images {
            workers.iter().try_for_each(|worker| worker.load(&node::image_archive(image)?))?;
        }
        Ok(Self { workers, pods: Pods::watch()?, count: 0 })
    }

    /// Puts `count` Deployments on the worker `one`, in place of all that there were. They start `together` at a time.
    fn run(&mut self, workload: &Workload, count: usize, together: usize) -> Result<()> {
        kubectl(&["delete", "deployments", "--all", "--cascade=foreground"])?;
        kubectl(&["cordon", "two"])?;
        for number in 1..=count {
            let mut own = workload.clone();
            own.name = format!("{}-{number}", workload.name);
            self.pods.create(&[own.deployment(1)])?;
            self.count = number;
            if number % together == 0 || number == count {
                self.wait_until_serving()?;
            }
        }
        kubectl(&["uncordon", "two"]).map(drop)
    }

    fn running(&self) -> Vec<History> {
        Vec::from_iter(self.pods.named("").into_iter().filter(|pod| pod.gone.is_none()))
    }

    fn wait_until_serving(&self) -> Result<()> {
        let serving = || Vec::from_iter(self.running().iter().map(|pod| pod.now().ready));
        wait_for("every pod Ready", secs(900), || Ok(serving() == vec![true; self.count]))
    }

    /// Drains the worker that has the pods.
    fn begin_drain(&self) -> Result<Drain<'_>> {
        let nodes = kubectl(&["get", "pods", "--output=jsonpath={.items[*].spec.nodeName}"])?;
        self.begin_drain_of(if nodes.contains("one") { "one" } else { "two" })
    }

    fn begin_drain_of(&self, node: &'static str) -> Result<Drain<'_>> {
        let began = Instant::now();
        let log = node::folder()?.join(format!("log/drain-{}", jiff::Timestamp::now().strftime("%H%M%S")));
        let (before, file) = (self.pods.named("").into_iter().map(|pod| pod.name).collect(), File::create(&log)?);
        note(&format!("kubectl drain {node}"));
        let mut command = Command::new("kubectl");
        command.args(["drain", node, "--ignore-daemonsets", "--timeout=8m"]).stdout(file.try_clone()?).stderr(file);
        Ok(Drain { fleet: self, node, command: command.spawn()?, log, began, before })
    }

    fn drain(&self) -> Result<Outcome> {
        node::wait_until_quiet()?;
        self.begin_drain()?.outcome()
    }
}

impl Drain<'_> {
    fn replacements(&self) -> Vec<History> {
        Vec::from_iter(self.fleet.pods.named("").into_iter().filter(|pod| !self.before.contains(&pod.name)))
    }

    fn printed(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    fn wait_until_held(&self) -> Result<()> {
        eventually("a held eviction", || Ok(self.printed()?.contains(HELD)))
    }

    /// Waits for the command, and returns how long it has taken.
    fn finish(mut self) -> Result<Duration> {
        ensure!(self.command.wait()?.success(), "the drain failed:\n{}", self.printed()?);
        note(&format!("{} is drained after {:.0?}", self.node, self.began.elapsed()));
        kubectl(&["uncordon", self.node]).map(|_| self.began.elapsed())
    }

    fn outcome(mut self) -> Result<Outcome> {
        self.command.wait()?;
        self.fleet.wait_until_serving()?;
        let pods = self.replacements();
        let since = |from: Instant, pod: &History| pod.ready().map_or(f64::MAX, |at| (at - from).as_secs_f64());
        let outcome = Outcome {
            out_of_service: pods.iter().map(|pod| since(pod.arrived(), pod)).sum(),
            last_ready: pods.iter().map(|pod| since(self.began, pod)).fold(0.0, f64::max),
            kills: pods.iter().map(History::kills).sum(),
            was_held: self.printed()?.contains(HELD),
        };
        let times = pods.iter().map(|pod| ((pod.arrived() - self.began).as_secs_f64(), since(self.began, pod)));
        note(&format!("{outcome:.1?}\nevicted and Ready: {:.1?}", Vec::from_iter(times)));
        ensure!(pods.len() == self.fleet.count, "{} pods were replaced", pods.len());
        self.finish().map(|_| outcome)
    }
}
