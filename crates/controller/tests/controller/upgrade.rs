//! A rolling upgrade of a model fleet of 100 nodes, whose drainers ask the real code for each eviction.
//!
//! Five nodes at a time are drained, and each comes back empty a minute after its last pod has left. A node has 8 cores,
//! and starts its pods in order, four at a time. The fleet's weights are off by up to 40%. The tests upgrade ten nodes.
//! With `UPGRADED=100` and `--nocapture`, they print the figures of `docs/benchmarks.md`.

use std::{collections::VecDeque, time::Duration};

use cripace_controller::{
    drain::{Drains, Eviction, Marks, Seat, Verdict},
    weights::Merger,
};
use cripace_core::config::Weight;
use cripace_fleet::{
    cluster::{Cluster, ClusterPod, Replica, Resources},
    resources::PacedNode,
};
use jiff::Timestamp;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::objects::{add_node, cluster, size};

const NODES: usize = 100;
const AT_A_TIME: usize = 5;
const SLOTS: usize = 4;
const FULL: usize = 80;
const WORKLOADS: usize = 150;
const REQUEST: Resources = Resources { cores: 0.09, memory: 0.0, storage: 0.0, pods: 1.0 };
/// In seconds: a step, a reboot, the time before a pod's work begins, and that from its end until the pod is Ready.
const STEP: f64 = 0.25;
const REBOOT: f64 = 60.0;
const SET_UP: f64 = 1.0;
const NOTICE: f64 = 1.0;
const MAX_HOLD: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Drainer {
    Kubectl,
    Karpenter,
    /// It asks for one pod at a time.
    ClusterApi,
    Kured,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Scheduler {
    /// The node with the fewest pods, give or take ten, which stands for everything else that it scores.
    Emptiest,
    /// The fullest node that has a place.
    Packing,
    /// Any node, as if all had the same score.
    Anywhere,
}

#[derive(Clone)]
struct Pod {
    name: String,
    workload: usize,
    evicted: f64,
}

#[derive(Default)]
struct Machine {
    /// The workloads of its Ready pods. Until it is drained, the cluster has one pod that stands for them all.
    ready: Vec<usize>,
    queue: VecDeque<Pod>,
    /// With the time at which the work of each is done.
    starting: Vec<(Pod, f64)>,
    /// While it is drained: when that began, and the evictions that are still to pass.
    drain: Option<(f64, VecDeque<Request>)>,
    back_at: Option<f64>,
    is_tainted: bool,
}

struct Request {
    pod: Pod,
    /// When it is next sent, and since when it is open.
    due: f64,
    open: Option<(f64, Seat)>,
    refusals: i32,
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    /// Summed over the pods.
    out_of_service: f64,
    solo: f64,
    longest_drain: f64,
    last_ready: f64,
    forced: usize,
    pods: usize,
}

struct Fleet {
    cluster: Cluster,
    machines: Vec<Machine>,
    lengths: Vec<f64>,
    weights: Merger,
    /// `None` if no eviction is held.
    drains: Option<Drains>,
    unscheduled: Vec<Pod>,
    made: usize,
    dice: ChaCha8Rng,
    now: f64,
    outcome: Outcome,
}

fn name(node: usize) -> String {
    format!("node-{node}")
}

impl Machine {
    fn pods(&self) -> usize {
        self.ready.len() + self.queue.len() + self.starting.len()
    }
}

impl Fleet {
    fn new(seed: u64, holds: bool) -> Self {
        let (mut dice, mut cluster, mut weights) = (ChaCha8Rng::seed_from_u64(seed), cluster(""), Merger::default());
        let lengths: Vec<f64> = (0..WORKLOADS).map(|_| dice.random_range(10_f64.ln()..90_f64.ln()).exp()).collect();
        let weight = |(workload, length): (usize, &f64)| Weight {
            workload: format!("shop/{workload}").into(),
            container: "".into(),
            image: "".into(),
            cores: 2.0,
            cpu_seconds: 2.0 * length * dice.random_range(0.7..1.4),
            idle_seconds: 0.0,
        };
        weights.report("any", lengths.iter().enumerate().map(weight).collect());
        let machine = |node: usize| {
            add_node(&mut cluster, &name(node), &json!({"status": {"allocatable": {"pods": FULL.to_string()}}}));
            let ready = (0..dice.random_range(35..50)).map(|_| dice.random_range(0..WORKLOADS)).collect();
            Machine { ready, ..Machine::default() }
        };
        let machines = (0..NODES).map(machine).collect();
        let marks = Marks { draining: vec!["node.kubernetes.io/unschedulable".to_owned()], ..Marks::default() };
        let (drains, unscheduled, outcome) =
            (holds.then(|| Drains::new(marks, MAX_HOLD)), Vec::new(), Outcome::default());
        let mut fleet =
            Self { cluster, machines, lengths, weights, drains, unscheduled, made: 0, dice, now: 0.0, outcome };
        (0..NODES).for_each(|node| fleet.show_ready(node));
        fleet
    }

    fn show_ready(&mut self, node: usize) {
        let pods = self.machines[node].ready.len() as f32;
        let requests = Resources { cores: pods * REQUEST.cores, pods, ..REQUEST };
        let all = ClusterPod { node: name(node).into(), is_ready: true, requests, ..ClusterPod::default() };
        self.cluster.pods.insert(format!("old/{node}").into(), all);
    }

    fn create(&mut self, workload: usize, node: &str) -> Pod {
        self.made += 1;
        let (owner, name) = (format!("shop/{workload}"), format!("shop/{workload}-{}", self.made));
        let replica =
            Replica { workload: owner.as_str().into(), is_replaced: true, shows_its_start: true, ..Replica::default() };
        let pod = ClusterPod {
            node: node.into(),
            created: self.now as i64,
            is_ready: !node.is_empty(),
            requests: REQUEST,
            replica_set: Some(owner.into()),
            replica: Some(Box::new(replica)),
            ..ClusterPod::default()
        };
        self.cluster.pods.insert(name.as_str().into(), pod);
        Pod { name, workload, evicted: self.now }
    }

    fn set_cordon(&mut self, node: usize, is_cordoned: bool) {
        let it = self.cluster.nodes.get_mut(name(node).as_str()).unwrap();
        (it.is_cordoned, it.takes_pods) = (is_cordoned, !is_cordoned);
    }

    fn begin_drain(&mut self, node: usize) {
        self.set_cordon(node, true);
        let workloads = std::mem::take(&mut self.machines[node].ready);
        let mut pods = Vec::from_iter(workloads.into_iter().map(|workload| self.create(workload, &name(node))));
        let Machine { queue, starting, .. } = &mut self.machines[node];
        pods.extend(queue.drain(..).chain(starting.drain(..).map(|(pod, _)| pod)));
        let requests = pods.into_iter().map(|pod| Request { pod, due: self.now, open: None, refusals: 0 });
        self.machines[node].drain = Some((self.now, requests.collect()));
        self.show_ready(node);
    }

    fn open_requests(&self) -> usize {
        let requests = self.machines.iter().flat_map(|it| &it.drain).flat_map(|(_, requests)| requests);
        requests.filter(|it| it.open.is_some()).count()
    }

    fn drain(&mut self, node: usize, drainer: Drainer) {
        let Some((began, requests)) = self.machines[node].drain.take() else { return };
        let (now, elsewhere, mut kept) = (self.now, self.open_requests(), VecDeque::<Request>::new());
        let mut open = requests.iter().filter(|it| it.open.is_some()).count();
        for mut it in requests {
            let is_blocked = drainer == Drainer::ClusterApi && open > 0 && it.open.is_none();
            if it.due > now || is_blocked {
                kept.push_back(it);
                continue;
            }
            open -= usize::from(it.open.is_some());
            let eviction = Eviction { pod: &it.pod.name, user: "", is_leader: false };
            match self.drains.as_mut().map(|drains| drains.ask(&self.cluster, &self.weights, &eviction, now)) {
                Some(Verdict::Hold(hold)) => {
                    let (since, seat) = it.open.unwrap_or((now, Seat { on_its_node: open, in_all: open + elsewhere }));
                    it.open = (now - since < seat.seconds(&hold)).then_some((since, seat));
                    open += usize::from(it.open.is_some());
                    if it.open.is_none() {
                        (it.due, it.refusals) = (now + drainer.pause(it.refusals), it.refusals + 1);
                    }
                    kept.push_back(it);
                }
                // The webhook asks again in a moment.
                Some(Verdict::NoDrain) => kept.push_back(it),
                verdict => {
                    self.outcome.forced += usize::from(verdict == Some(Verdict::Forced));
                    self.evict(it.pod);
                }
            }
        }
        self.outcome.longest_drain = self.outcome.longest_drain.max(now - began);
        self.machines[node].back_at = kept.is_empty().then_some(now + REBOOT);
        self.machines[node].drain = (!kept.is_empty()).then_some((began, kept));
    }

    /// A pod that is evicted before it is Ready has been out of service since its forerunner's eviction.
    fn evict(&mut self, old: Pod) {
        let was_ready = self.cluster.pods.remove(old.name.as_str()).unwrap().is_ready;
        let new = self.create(old.workload, "");
        self.unscheduled.push(if was_ready { new } else { Pod { evicted: old.evicted, ..new } });
    }

    fn schedule(&mut self, scheduler: Scheduler) {
        for pod in std::mem::take(&mut self.unscheduled) {
            let open = self.machines.iter().enumerate().filter(|(_, it)| it.drain.is_none() && it.back_at.is_none());
            let score = |(node, it): (usize, &Machine)| match scheduler {
                Scheduler::Emptiest => (it.pods() + self.dice.random_range(0..10), node),
                Scheduler::Packing => (FULL - it.pods(), node),
                Scheduler::Anywhere => (self.dice.random_range(0..NODES), node),
            };
            let scores = open.filter(|(_, it)| it.pods() < FULL).map(score);
            let (_, node) = scores.min_by_key(|it @ (_, node)| (self.machines[*node].is_tainted, *it)).unwrap();
            self.cluster.pods.get_mut(pod.name.as_str()).unwrap().node = name(node).into();
            self.machines[node].queue.push_back(pod);
        }
    }

    fn work(&mut self, node: usize) {
        let (machine, now) = (&mut self.machines[node], self.now);
        let up = Vec::from_iter(machine.starting.extract_if(.., |(_, done)| *done + NOTICE <= now).map(|(pod, _)| pod));
        while machine.starting.iter().filter(|(_, done)| *done > now + SET_UP).count() < SLOTS
            && let Some(pod) = machine.queue.pop_front()
        {
            self.cluster.pods.get_mut(pod.name.as_str()).unwrap().probes.last_start = (now + SET_UP) as i64;
            machine.starting.push((pod.clone(), now + SET_UP + self.lengths[pod.workload]));
        }
        if (now + node as f64) % 15.0 == 0.0 {
            let work: f64 = machine.queue.iter().map(|it| self.lengths[it.workload]).sum();
            let (mode, updated) = ("enforce".to_owned(), Timestamp::from_second(now as i64).unwrap().to_string());
            let record = PacedNode { mode, updated, queue_seconds: work as u32 / SLOTS as u32, ..PacedNode::default() };
            self.cluster.records.insert(name(node).into(), record);
        }
        for pod in up {
            self.machines[node].ready.push(pod.workload);
            self.cluster.pods.remove(pod.name.as_str());
            self.show_ready(node);
            self.outcome.out_of_service += now - pod.evicted;
            self.outcome.solo += SET_UP + self.lengths[pod.workload] + NOTICE;
            (self.outcome.last_ready, self.outcome.pods) = (now, self.outcome.pods + 1);
        }
    }
}

impl Drainer {
    /// The seconds until it asks again for a pod that has been refused so many times before.
    fn pause(self, refusals: i32) -> f64 {
        match self {
            Self::Kubectl => 5.0,
            Self::Karpenter => (0.1 * 2_f64.powi(refusals.min(10))).min(10.0),
            Self::ClusterApi => 20.0,
            Self::Kured => 0.0,
        }
    }
}

fn upgrade(drainer: Drainer, scheduler: Scheduler, nodes: usize, holds: bool) -> Outcome {
    let (mut fleet, mut next) = (Fleet::new(size("SEED", 1), holds), 0);
    loop {
        let is_away = |it: &&Machine| it.drain.is_some() || it.back_at.is_some();
        let away = fleet.machines.iter().filter(is_away).count();
        if away < AT_A_TIME && next < nodes {
            fleet.begin_drain(next);
            next += 1;
        } else if away == 0 && fleet.machines.iter().all(|it| it.pods() == it.ready.len()) {
            return fleet.outcome;
        }
        fleet.schedule(scheduler);
        (0..NODES).for_each(|node| fleet.work(node));
        for node in 0..NODES {
            fleet.drain(node, drainer);
            if fleet.machines[node].back_at.take_if(|at| *at <= fleet.now).is_some() {
                fleet.set_cordon(node, false);
            }
        }
        if let Some(drains) = fleet.drains.as_mut().filter(|_| fleet.now % 2.0 == 0.0) {
            drains.review(&fleet.cluster, &fleet.weights, fleet.now);
            for (node, machine) in fleet.machines.iter_mut().enumerate() {
                let it = fleet.cluster.nodes.get_mut(name(node).as_str()).unwrap();
                machine.is_tainted = drains.bottlenecks().contains(&name(node));
                it.taints = it.taints_with(machine.is_tainted);
            }
        }
        fleet.now += STEP;
    }
}

/// Prints a row of figures for each drainer, and requires that pods are out of service for little more than their starts.
fn compare(scheduler: Scheduler, drainers: &[Drainer]) {
    let nodes = size("UPGRADED", 10) as usize;
    let alone = upgrade(Drainer::Kubectl, scheduler, nodes, false);
    let print = |name: &str, it: &Outcome| {
        let (out, time) = (it.out_of_service / it.solo, it.last_ready / alone.last_ready);
        let Outcome { longest_drain, forced, pods, .. } = it;
        println!("| {scheduler:?} | {name} | {out:.2} | {longest_drain:.0} s | {pods} | {forced} | {time:.2} |");
    };
    print("No hold", &alone);
    let held = Vec::from_iter(drainers.iter().map(|it| (it, upgrade(*it, scheduler, nodes, true))));
    held.iter().for_each(|(drainer, it)| print(&format!("{drainer:?}"), it));
    for (_, it) in held {
        assert!(it.out_of_service <= 1.3 * it.solo && it.out_of_service < alone.out_of_service, "{it:?} {alone:?}");
        assert!(it.longest_drain <= MAX_HOLD.as_secs_f64(), "{it:?}");
    }
}

#[test]
fn pods_are_out_of_service_for_little_more_than_their_starts_whoever_drains() {
    compare(Scheduler::Emptiest, &[Drainer::Kubectl, Drainer::Karpenter, Drainer::ClusterApi, Drainer::Kured]);
}

#[test]
fn the_same_holds_for_a_scheduler_that_chooses_otherwise_than_expected() {
    [Scheduler::Packing, Scheduler::Anywhere].into_iter().for_each(|scheduler| compare(scheduler, &[Drainer::Kubectl]));
}

/// A node may be crowded by chance, which costs the last pods one of kubectl's pauses.
#[test]
fn a_drain_onto_nodes_with_room_takes_seconds() {
    let it = upgrade(Drainer::Kubectl, Scheduler::Emptiest, 1, true);
    println!("{} pods were evicted in {} s", it.pods, it.longest_drain);
    assert!(it.longest_drain <= 3.0 + Drainer::Kubectl.pause(0) && it.pods > 30, "{it:?}");
}
