//! What is starting on each node that takes pods, and whether there is room for one more.

use std::collections::HashMap;

use cripace_core::pacer::side_by_side;
use cripace_fleet::cluster::{Cluster, Node, Resources};

use super::start::Start;
use crate::weights::Merger;

/// A start that has no time to spare may still be slowed by this share, so that it does not keep every light pod out.
const NEGLIGIBLE: f64 = 0.1;
/// A reported queue counts while it has this many seconds to go. A shorter one may have ended since its record.
const LONG_QUEUE: i64 = 15;
/// A Ready pod that started more seconds ago than this is not weighed, which spares most pods the look at their weights.
const MAX_UNSEEN_START: f64 = 300.0;

pub struct Host {
    pub name: Box<str>,
    /// The cores that other work leaves to starts.
    pub free: f64,
    allocatable: Resources,
    requested: Resources,
    /// With the time at which each came, the earliest first.
    starts: Vec<(i64, Start)>,
    pub has_long_queue: bool,
}

/// The nodes, in the order in which the default scheduler prefers them.
#[derive(Default)]
pub struct Room(Vec<Host>);

impl Host {
    fn new(name: &str, node: &Node, cluster: &Cluster, now: i64) -> Self {
        let (record, cores) = (cluster.records.get(name), f64::from(node.allocatable.cores));
        let reported = record.map(|it| f64::from(it.room_millicores) / 1000.0).filter(|it| *it > 0.0);
        let queue = record.filter(|it| it.mode == "enforce").map(|it| i64::from(it.queue_seconds) - it.age(now));
        Self {
            name: name.into(),
            free: reported.unwrap_or(cores).max(0.1),
            allocatable: node.allocatable,
            requested: Resources::default(),
            starts: Vec::new(),
            has_long_queue: queue >= Some(LONG_QUEUE),
        }
    }

    /// The shares of its CPU and its memory that are requested, and then its pods.
    fn fullness(&self) -> [f32; 2] {
        let (has, used) = (self.allocatable, self.requested);
        [used.cores / has.cores.max(0.001) + used.memory / has.memory.max(1.0), used.pods]
    }

    pub fn has_place(&self, requests: Resources) -> bool {
        (self.requested + requests).fits_in(self.allocatable)
    }

    pub fn spare(&self) -> Resources {
        self.allocatable.without(self.requested)
    }

    pub fn starting(&self) -> usize {
        self.starts.len()
    }

    pub fn has_room(&self, start: Start) -> bool {
        (start.is_light() || !self.has_long_queue) && self.fits(start, &self.starts)
    }

    /// Whether starts take over half of its room.
    pub fn is_busy(&self) -> bool {
        self.has_long_queue || self.starts.iter().map(|(_, it)| it.load(self.free)).sum::<f64>() > self.free / 2.0
    }

    /// Whether its latest start has come to a node that had no room for it.
    pub fn is_crowded(&self) -> bool {
        self.has_long_queue || self.starts.split_last().is_some_and(|((_, last), rest)| !self.fits(*last, rest))
    }

    /// A start fits if the larger part of its load does, and if no probe would kill it or one of the `others`.
    fn fits(&self, start: Start, others: &[(i64, Start)]) -> bool {
        let others = others.iter().map(|(_, it)| *it);
        let load = others.clone().map(|it| it.load(self.free)).sum::<f64>() + start.load(self.free) / 2.0;
        (start.is_light() || load <= self.free) && self.is_safe(others.chain([start]))
    }

    /// As if they had all begun together, which is the worst case.
    fn is_safe(&self, starts: impl Iterator<Item = Start> + Clone) -> bool {
        let times = side_by_side(self.free, starts.clone().map(|it| (it.want, it.request, it.most_work / it.want)));
        let alone = |it: &Start| it.most_work / it.want.min(self.free) * (1.0 + NEGLIGIBLE);
        times.len() == 1 || starts.zip(times).all(|(it, up)| it.allowed.is_none_or(|time| up <= time.max(alone(&it))))
    }
}

impl Room {
    /// `now` is in Unix seconds.
    pub fn of(cluster: &Cluster, weights: &Merger, now: f64) -> Self {
        let open = cluster.nodes.iter().filter(|(_, node)| node.takes_pods);
        let mut hosts: HashMap<&str, Host> =
            open.map(|(name, node)| (&**name, Host::new(name, node, cluster, now as i64))).collect();
        for pod in cluster.pods.values() {
            let Some(host) = hosts.get_mut(&*pod.node) else { continue };
            host.requested = host.requested + pod.requests;
            let Some(replica) = pod.replica.as_deref().filter(|_| !pod.is_deleted) else { continue };
            let since = pod.created.max(pod.probes.last_start);
            // A pod that is Ready before its work is done counts for as long as that work should take.
            if !pod.is_ready || (!replica.shows_its_start && now - (since as f64) < MAX_UNSEEN_START) {
                let start = Start::of(pod, replica, weights);
                let lasts = if pod.is_ready { start.seconds(host.free) } else { start.patience(host.free) };
                host.starts.extend((now - (since as f64) < lasts).then_some((pod.created, start)));
            }
        }
        let mut room = Self(hosts.into_values().collect());
        room.0.iter_mut().for_each(|host| host.starts.sort_by_key(|(created, _)| *created));
        room.sort();
        room
    }

    fn sort(&mut self) {
        self.0.sort_by(|a, b| {
            let ([share, pods], [other_share, other_pods]) = (a.fullness(), b.fullness());
            share.total_cmp(&other_share).then(pods.total_cmp(&other_pods)).then_with(|| a.name.cmp(&b.name))
        });
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.0.iter().find(|it| &*it.name == name)
    }

    pub fn hosts(&self) -> impl Iterator<Item = &Host> {
        self.0.iter()
    }

    /// Sets room aside on the node of that `name`.
    pub fn reserve(&mut self, name: &str, requests: Resources, start: Start) {
        if let Some(host) = self.0.iter_mut().find(|it| &*it.name == name) {
            host.requested = host.requested + requests;
            host.starts.push((i64::MAX, start));
        }
        self.sort();
    }
}
