//! Decides which nodes get the taint of a long queue, and which queued pods are handed back to the scheduler.
//!
//! A node with a short queue takes pods from the back of the longest ones until its own is no longer short, and takes
//! more as it works through them. So a wrong estimate costs little, and nothing moves while every node is busy.

mod history;
mod queues;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use cripace_core::storm::Move;
use cripace_fleet::cluster::{Cluster, ClusterPod, Movable};

use self::{history::History, queues::Queue};
use crate::switches::unpaused;

/// Times are in seconds. A node gets the taint when its queue is longer than this.
const LONG: f64 = 30.0;
/// It loses the taint, and is given pods, while its queue is shorter than this. That is the time between two of
/// its agent's reports, so it does not run dry between them.
const SHORT: f64 = 15.0;
/// A move must save a pod this much of its wait, and this share of it. It costs a new pod, and perhaps a pull.
const LEAST_GAIN: f64 = 20.0;
const LEAST_SHARE: f64 = 1.0 / 3.0;
/// No pod is moved on the word of an older record, since it may have been released.
const FRESH: i64 = 30;
/// Moves in one step of two seconds. That is half of the pods that the ReplicaSet controller makes by default.
const MAX_MOVES: usize = 20;

#[derive(Default)]
pub struct Spreader {
    history: History,
}

#[derive(Default)]
pub struct Plan {
    /// The nodes that should have the taint. No other should.
    pub tainted: BTreeSet<String>,
    pub moves: Vec<(Move, Movable)>,
}

/// A queued pod that may be moved.
struct Candidate<'a> {
    name: &'a str,
    pod: &'a ClusterPod,
    movable: &'a Movable,
    wait: f64,
    /// The core-seconds that each pod of its queue takes.
    work: f64,
}

impl Spreader {
    /// To be told of each move that was made, in order. That includes those of an earlier leader.
    pub fn note(&mut self, it: &Move) {
        self.history.note(it);
    }

    /// `now` is in Unix seconds.
    pub fn plan(&mut self, cluster: &Cluster, now: i64) -> Plan {
        if cluster.lacks_records {
            let kept = unpaused(cluster).filter(|(_, node)| node.has_long_queue_taint());
            return Plan { tainted: kept.map(|(name, _)| name.to_owned()).collect(), moves: Vec::new() };
        }
        let mut queues = queues::estimate(cluster, &self.history.recent, now);
        let is_long =
            |it: &Queue<'_>| it.exists() && it.seconds > if it.node.has_long_queue_taint() { SHORT } else { LONG };
        let tainted = queues.iter().filter(|(_, it)| is_long(it)).map(|(name, _)| (*name).to_owned()).collect();
        self.history.review(cluster, &tainted, now);

        let mut candidates = self.candidates(cluster, &queues, &tainted);
        candidates.sort_by(|a, b| b.wait.total_cmp(&a.wait));
        // The scheduler must see a node's taint before a pod leaves it, and its absence before one is sent there.
        queues.retain(|name, it| it.node.takes_pods && !it.node.has_long_queue_taint() && !tainted.contains(*name));
        let (mut moves, mut tried) = (Vec::new(), HashSet::new());
        for Candidate { name, pod, movable, wait, work } in candidates {
            queues.retain(|_, it| it.seconds < SHORT);
            let replica_set = pod.replica_set.as_deref().unwrap_or_default();
            if moves.len() == MAX_MOVES || queues.is_empty() {
                break;
            } else if !tried.insert(replica_set) {
                // A workload's pods go one at a time, to see where each replacement lands.
                continue;
            }
            let fits = |it: &&mut Queue<'_>| {
                movable.may_run_on(it.node) && (it.requested + pod.requests).fits_in(it.node.allocatable)
            };
            let shortest = queues
                .values_mut()
                .filter(fits)
                .min_by(|a, b| a.wait_for_newcomer(work).total_cmp(&b.wait_for_newcomer(work)));
            let is_much_sooner =
                |it: &&mut Queue<'_>| wait - it.wait_for_newcomer(work) >= LEAST_GAIN.max(LEAST_SHARE * wait);
            let Some(taker) = shortest.filter(is_much_sooner) else { continue };
            taker.add(pod);
            let pool = cluster.records.get(&pod.node).map(|it| it.pool.clone()).unwrap_or_default();
            let (pod, node, replica_set) = (name.to_owned(), pod.node.to_string(), replica_set.to_owned());
            moves.push((Move { at: now, pod, replica_set, node, pool, wait_seconds: wait as u32 }, movable.clone()));
        }
        Plan { tainted, moves }
    }

    fn candidates<'a>(
        &self,
        cluster: &'a Cluster,
        queues: &BTreeMap<&str, Queue<'_>>,
        tainted: &BTreeSet<String>,
    ) -> Vec<Candidate<'a>> {
        let movable = cluster.pods.iter().filter_map(|(name, pod)| Some((&**name, pod, pod.movable.as_deref()?)));
        // An agent's word counts only for the pods of its own node.
        let movable: HashMap<_, _> =
            movable.map(|it @ (_, pod, movable)| ((&*pod.node, movable.uid.as_str()), it)).collect();
        let mut candidates = Vec::new();
        for (node, queue) in queues
            .iter()
            .filter(|(name, it)| tainted.contains(**name) && it.node.has_long_queue_taint() && it.age <= FRESH)
        {
            for (behind, uid) in (0_u32..).zip(&queue.record.back_of_queue) {
                let Some(&(name, pod, movable)) = movable.get(&(*node, uid.as_str())) else { continue };
                let wait = f64::from(queue.record.queue_seconds) - queue.age as f64 - f64::from(behind) * queue.pace;
                if self.history.allows(pod) {
                    candidates.push(Candidate { name, pod, movable, wait, work: queue.work() });
                }
            }
        }
        candidates
    }
}
