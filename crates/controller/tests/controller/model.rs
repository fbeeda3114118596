//! A model fleet of 100 nodes, whose scheduler, ReplicaSets and agents surround the real spreading code.
//!
//! A node starts its pods in order, each on two of its cores, which is what pacing comes to when nothing goes wrong.
//! Its agent reports every 15 s, and knows its workloads' weights if the seed is even. Otherwise it knows only the pace
//! of the storm so far. The scheduler prefers a node with no taint, and then the one with the least requested. With
//! `--nocapture`, the tests print the figures of `docs/benchmarks.md`.

use std::collections::VecDeque;

use cripace_controller::spread::Spreader;
use cripace_core::storm::Overview;
use cripace_fleet::{
    cluster::{Cluster, ClusterPod, Movable, Resources},
    resources::{MAX_QUEUED, PacedNode},
};
use jiff::Timestamp;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::objects::{add_node, cluster, size};

const NODES: usize = 100;
/// Each node has 8 cores, which is room for 80 pods and for 4 starts at once.
const SLOTS: usize = 4;
const REQUEST: f32 = 0.1;
const FULL: usize = 80;
/// The pods that a drain evicts in a second, which is kubectl's default rate of requests.
const EVICTIONS: usize = 5;
const WORKLOADS: usize = 150;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    /// A third of the nodes are gone. A few of the others had little on them, and get most of their pods.
    LostZone,
    /// Five nodes at a time are drained every 30 s, and come back empty.
    RollingDrain,
    /// The fleet is full and 600 pods are pending. Twenty new nodes become Ready, one every 5 s.
    NewNodes,
    /// Every node gets the same storm.
    Even,
}

#[derive(Default)]
struct Machine {
    /// Pods that were there before.
    settled: usize,
    queue: VecDeque<Start>,
    /// With the time at which each will be up.
    starting: Vec<(Start, i64)>,
    up: usize,
    /// When its storm began, and how many pods that has released.
    storm: Option<(i64, usize)>,
}

#[derive(Clone)]
struct Start {
    name: String,
    workload: usize,
    /// When the pod, or the one that it replaces, was first wanted.
    wanted: i64,
}

#[derive(Debug, PartialEq)]
struct Outcome {
    last: f64,
    /// From being wanted to being up.
    median: f64,
    /// The work over all usable cores, and when the last pod would be up if all nodes shared one queue.
    floor: f64,
    one_queue: f64,
    moves: usize,
}

struct Fleet {
    cluster: Cluster,
    machines: Vec<Machine>,
    /// The seconds that each workload's start takes.
    lengths: Vec<i64>,
    unscheduled: VecDeque<Start>,
    made: usize,
    knows_weights: bool,
    /// The nodes that are being drained.
    draining: Vec<usize>,
    /// The seconds of work that a fleet with one common queue would have left, and the earliest that it could be done.
    ideal: (i64, i64),
    /// The lengths of the starts in that queue, and the ends of those that have left it.
    common: (VecDeque<i64>, Vec<i64>),
    now: i64,
}

fn name(node: usize) -> String {
    format!("node-{node}")
}

impl Machine {
    fn pods(&self) -> usize {
        self.settled + self.queue.len() + self.starting.len() + self.up
    }
}

impl Fleet {
    fn new(event: Event, dice: &mut ChaCha8Rng) -> Self {
        let (mut cluster, mut machines) = (cluster(""), Vec::new());
        for node in 0..NODES {
            let settled = match event {
                Event::LostZone if node % 10 == 0 => dice.random_range(0..10),
                Event::LostZone | Event::RollingDrain => dice.random_range(35..50),
                Event::NewNodes if node < 80 => FULL,
                Event::NewNodes | Event::Even => 0,
            };
            add_node(
                &mut cluster,
                &name(node),
                &json!({"status": {"allocatable": {"pods": FULL.to_string(), "cpu": "8"}}}),
            );
            let requests = Resources { pods: settled as f32, ..Resources::default() };
            cluster.pods.insert(
                format!("old/{node}").into(),
                ClusterPod { node: name(node).into(), is_ready: true, requests, ..ClusterPod::default() },
            );
            machines.push(Machine { settled, ..Machine::default() });
        }
        let lengths = (0..WORKLOADS).map(|_| dice.random_range(10_f64.ln()..90_f64.ln()).exp() as i64).collect();
        Self {
            cluster,
            machines,
            lengths,
            unscheduled: VecDeque::new(),
            made: 0,
            knows_weights: false,
            draining: Vec::new(),
            ideal: (0, 0),
            common: Default::default(),
            now: 0,
        }
    }

    fn create(&mut self, workload: usize, wanted: i64) -> Start {
        self.made += 1;
        let name = format!("shop/{}", self.made);
        let pod = ClusterPod {
            created: self.now,
            requests: Resources { cores: REQUEST / 2.0, pods: 1.0, ..Resources::default() },
            replica_set: Some(format!("shop/{workload}").into()),
            movable: Some(Box::new(Movable { uid: name.clone(), ..Movable::default() })),
            ..ClusterPod::default()
        };
        self.cluster.pods.insert(name.as_str().into(), pod);
        Start { name, workload, wanted }
    }

    /// A pod that is not a move's replacement.
    fn want(&mut self, workload: usize) -> Start {
        self.ideal = (self.ideal.0 + self.lengths[workload], self.ideal.1.max(self.now + self.lengths[workload]));
        self.common.0.push_back(self.lengths[workload]);
        self.create(workload, self.now)
    }

    fn want_some(&mut self, count: usize, dice: &mut ChaCha8Rng) {
        for _ in 0..count {
            let start = self.want(dice.random_range(0..WORKLOADS));
            self.unscheduled.push_back(start);
        }
    }

    fn set_open(&mut self, node: usize, is_open: bool) {
        self.cluster.nodes.get_mut(name(node).as_str()).unwrap().takes_pods = is_open;
    }

    /// Wants up to so many of the pods that a node had at first elsewhere.
    fn evict(&mut self, node: usize, most: usize, dice: &mut ChaCha8Rng) {
        let pods = self.machines[node].settled.min(most);
        self.machines[node].settled -= pods;
        self.cluster.pods.get_mut(format!("old/{node}").as_str()).unwrap().requests.pods -= pods as f32;
        self.want_some(pods, dice);
    }

    fn happen(&mut self, event: Event, dice: &mut ChaCha8Rng) {
        let second = self.now as usize;
        match event {
            Event::LostZone if second == 0 => (67..NODES).for_each(|node| {
                self.set_open(node, false);
                self.evict(node, FULL, dice)
            }),
            Event::RollingDrain if second.is_multiple_of(30) && second <= 180 => {
                let first = second / 30 * 5;
                (first.saturating_sub(5)..first).for_each(|node| self.set_open(node, true));
                (first..first + 5).filter(|_| second < 180).for_each(|node| {
                    self.set_open(node, false);
                    self.draining.push(node)
                });
            }
            Event::NewNodes if second <= 100 => {
                (80..NODES).for_each(|node| self.set_open(node, (node - 80) * 5 <= second));
                self.want_some(if second == 0 { 600 } else { 0 }, dice);
            }
            Event::Even if second == 0 => {
                let workloads: Vec<usize> = (0..30).map(|_| dice.random_range(0..WORKLOADS)).collect();
                for (node, workload) in (0..NODES).flat_map(|node| workloads.iter().map(move |it| (node, *it))) {
                    let start = self.want(workload);
                    self.bind(start, node);
                }
            }
            _ => {}
        }
        self.draining.clone().into_iter().for_each(|node| self.evict(node, EVICTIONS, dice));
    }

    fn bind(&mut self, start: Start, node: usize) {
        self.cluster.pods.get_mut(start.name.as_str()).unwrap().node = name(node).into();
        self.machines[node].queue.push_back(start);
    }

    /// The scheduler binds 50 pods a second, as it does by default.
    fn schedule(&mut self) {
        let nodes = (0..NODES).map(|node| &self.cluster.nodes[name(node).as_str()]);
        let open: Vec<_> = nodes
            .enumerate()
            .filter(|(_, it)| it.takes_pods)
            .map(|(node, it)| (node, it.has_long_queue_taint()))
            .collect();
        for _ in 0..self.unscheduled.len().min(50) {
            let fitting = open.iter().filter(|(node, _)| self.machines[*node].pods() < FULL);
            let Some((node, _)) = fitting.min_by_key(|(node, is_tainted)| (*is_tainted, self.machines[*node].pods()))
            else {
                break;
            };
            let start = self.unscheduled.pop_front().unwrap();
            self.bind(start, *node);
        }
    }

    /// Lets one second pass on a node, and returns how long each pod that has come up has taken.
    fn work(&mut self, node: usize) -> Vec<i64> {
        let (machine, now) = (&mut self.machines[node], self.now);
        let up: Vec<_> = machine.starting.extract_if(.., |(_, at)| *at <= now).map(|(start, _)| start).collect();
        machine.up += up.len();
        up.iter().for_each(|start| self.cluster.pods.get_mut(start.name.as_str()).unwrap().is_ready = true);
        while machine.starting.len() < SLOTS
            && let Some(start) = machine.queue.pop_front()
        {
            self.cluster.pods.get_mut(start.name.as_str()).unwrap().movable = None;
            machine.storm.get_or_insert((now, 0)).1 += 1;
            let at = now + self.lengths[start.workload];
            machine.starting.push((start, at));
        }
        machine.storm.take_if(|_| machine.starting.is_empty());
        if (now as usize + node).is_multiple_of(15) || now == 0 {
            let ((began, released), waiting) = (machine.storm.unwrap_or((now, 0)), machine.queue.len());
            let storm = Overview { seconds: (now - began) as f64, pods: released + waiting, ..Overview::default() };
            let work: i64 = machine.queue.iter().map(|it| self.lengths[it.workload]).sum();
            // A node that knows its workloads' weights is off by up to a third, always in the same direction.
            let estimate = work as f64 / SLOTS as f64 * (0.67 + (node * 7 % 11) as f64 / 15.0);
            let record = PacedNode {
                mode: "enforce".to_owned(),
                waiting,
                starting: machine.starting.len(),
                queue_seconds: if self.knows_weights { estimate } else { storm.seconds_to_release(waiting) } as u32,
                back_of_queue: machine.queue.iter().rev().take(MAX_QUEUED).map(|it| it.name.clone()).collect(),
                updated: Timestamp::from_second(now).unwrap().to_string(),
                ..PacedNode::default()
            };
            self.cluster.records.insert(name(node).into(), record);
        }
        up.iter().map(|start| now - start.wanted).collect()
    }

    fn spread(&mut self, spreader: &mut Spreader) -> usize {
        let plan = spreader.plan(&self.cluster, self.now);
        self.cluster
            .nodes
            .iter_mut()
            .for_each(|(name, node)| node.taints = node.taints_with(plan.tainted.contains(&**name)));
        for (it, _) in &plan.moves {
            spreader.note(it);
            self.cluster.pods.remove(it.pod.as_str());
            let queue = &mut self.machines[it.node["node-".len()..].parse::<usize>().unwrap()].queue;
            let old = queue.remove(queue.iter().position(|start| start.name == it.pod).unwrap()).unwrap();
            let new = self.create(old.workload, old.wanted);
            self.unscheduled.push_back(new);
        }
        plan.moves.len()
    }

    /// The floor uses every node that is open and was not full to begin with, and no time for anything but work.
    fn work_ideally(&mut self) {
        let is_usable =
            |node: &usize| self.cluster.nodes[name(*node).as_str()].takes_pods && self.machines[*node].settled < FULL;
        let slots = (0..NODES).filter(is_usable).count() * SLOTS;
        if self.ideal.0 > 0 {
            self.ideal = ((self.ideal.0 - slots as i64).max(0), self.ideal.1.max(self.now + 1));
        }
        let (queue, ends) = &mut self.common;
        let free = slots.saturating_sub(ends.iter().filter(|end| **end > self.now).count());
        ends.extend(queue.drain(..free.min(queue.len())).map(|length| self.now + length));
    }
}

fn run(event: Event, seed: u64, spreads: bool) -> Outcome {
    let mut dice = ChaCha8Rng::seed_from_u64(seed);
    let (mut fleet, mut spreader) = (Fleet::new(event, &mut dice), Spreader::default());
    fleet.knows_weights = seed.is_multiple_of(2);
    let (mut times, mut moves, mut last) = (Vec::new(), 0, 0);
    while fleet.now <= 180 || times.len() < fleet.made - moves {
        fleet.happen(event, &mut dice);
        fleet.schedule();
        let up: Vec<i64> = (0..NODES).flat_map(|node| fleet.work(node)).collect();
        last = if up.is_empty() { last } else { fleet.now };
        times.extend(up);
        if spreads && fleet.now % 2 == 0 {
            moves += fleet.spread(&mut spreader);
        }
        fleet.work_ideally();
        fleet.now += 1;
    }
    times.sort();
    Outcome {
        last: last as f64,
        median: times[times.len() / 2] as f64,
        floor: fleet.ideal.1 as f64,
        one_queue: *fleet.common.1.iter().max().unwrap() as f64,
        moves,
    }
}

/// `FLEETS` and `SEED` choose others than the two that the tests run.
fn seeds() -> std::ops::Range<u64> {
    size("SEED", 1)..size("SEED", 1) + size("FLEETS", 2)
}

#[test]
fn an_uneven_storm_ends_much_sooner_with_spreading() {
    for event in [Event::LostZone, Event::RollingDrain, Event::NewNodes] {
        let runs: Vec<_> = seeds().map(|seed| (run(event, seed, false), run(event, seed, true))).collect();
        let figure = |name: &str, of: fn(&Outcome, &Outcome) -> f64| {
            let mut values: Vec<f64> = runs.iter().map(|(alone, spread)| of(alone, spread)).collect();
            values.sort_by(f64::total_cmp);
            let (middle, worst) = (values[values.len() / 2], values[values.len() - 1]);
            println!("{event:?}, {name}: {middle:.2} in the middle fleet, and {worst:.2} at worst");
            worst
        };
        assert!(figure("the last pod against pacing alone", |alone, spread| spread.last / alone.last) < 0.95);
        assert!(figure("the median pod against pacing alone", |alone, spread| spread.median / alone.median) < 1.05);
        figure("the last pod against the floor", |_, spread| spread.last / spread.floor);
        figure("one common queue against the floor", |_, spread| spread.one_queue / spread.floor);
        figure("moves", |_, spread| spread.moves as f64);
    }
}

#[test]
fn nothing_is_moved_and_nothing_is_later_when_all_nodes_are_equally_busy() {
    seeds().for_each(|seed| assert_eq!(run(Event::Even, seed, true), run(Event::Even, seed, false)));
}
