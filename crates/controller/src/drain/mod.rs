//! Decides whether an eviction may go now. It goes when there is room to start the pod's replacement, so that the pod
//! spends its wait serving. `docs/drains.md` has the rules. Times are in Unix seconds.
//!
//! | Module | Job |
//! |---|---|
//! | `marks` | Tells a drain from other evictions, and from one that cannot wait |
//! | `start`, `room` | Weigh a start, and say which node has room for it |
//! | `prospect` | Says where a replacement would land, and what is in its way |
//! | `tickets` | Keep that room until the replacement has a node, and note which node that was |
//! | `hold` | Says how long a request that is held stays open |
//! | `clock` | Bounds each drain, and keeps its record |

mod clock;
mod hold;
mod marks;
mod prospect;
mod room;
mod start;
mod tickets;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use cripace_core::{
    pacer::Settings,
    storm::HeldDrain,
    text::{count, rough, seconds},
};
use cripace_fleet::cluster::{Cluster, ClusterPod, Replica, Resources};

use self::{
    clock::Drain,
    prospect::{Obstacle, Prospect},
    room::{Host, Room},
    start::Start,
    tickets::{Ticket, Tickets},
};
pub use self::{
    hold::{Hold, Seat},
    marks::Marks,
};
use crate::{switches, weights::Merger};

/// The seconds between two looks at every pod, while evictions are being asked for.
pub const REVIEW: f64 = 0.1;
/// A node's settings are parsed again after this many seconds.
const SETTINGS_AGE: f64 = 1.0;

pub struct Eviction<'a> {
    /// As `namespace/name`.
    pub pod: &'a str,
    pub user: &'a str,
    /// The pod is the one that is answering evictions.
    pub is_leader: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Go,
    /// It goes with no room, so that its drain ends in time.
    Forced,
    /// It goes, unless the mark of its node's drain has yet to arrive.
    NoDrain,
    Hold(Hold),
}

/// A node that is being drained, and whose evictions may be held.
struct Source {
    pool: String,
    settings: Settings,
    parsed: f64,
    left: Left,
}

/// The pods of a node that could be held: their number, the work of their starts, and what they request.
#[derive(Clone, Copy, Default)]
struct Left {
    pods: usize,
    work: f64,
    requests: Resources,
}

#[derive(Default)]
pub struct Drains {
    marks: Marks,
    max_hold: Duration,
    room: Room,
    tickets: Tickets,
    sources: HashMap<Box<str>, Source>,
    /// By node, from its first eviction that could be held.
    drains: BTreeMap<String, Drain>,
    /// The busy nodes for which an eviction has been held, although other nodes had room.
    bottlenecks: BTreeSet<String>,
    reviewed: f64,
}

impl Source {
    /// `None` unless `pod`, which has that `name`, is one whose eviction may be held.
    fn holdable<'a>(&self, name: &str, pod: &'a ClusterPod) -> Option<&'a Replica> {
        let (namespace, _) = name.split_once('/')?;
        let is_exempt = |it: &Replica| {
            it.is_critical
                || self.settings.exempts(namespace)
                || (it.skips_queue && self.settings.honours_annotations(namespace))
        };
        pod.replica.as_deref().filter(|it| pod.is_ready && !pod.is_deleted && it.is_replaced && !is_exempt(it))
    }
}

impl Drains {
    pub fn new(marks: Marks, max_hold: Duration) -> Self {
        Self { marks, max_hold, ..Self::default() }
    }

    pub fn marks(&self) -> &Marks {
        &self.marks
    }

    /// Takes over the drains of an earlier leader, with their clocks and the replacements that they await. The
    /// earliest must come first.
    pub fn restore(&mut self, records: Vec<HeldDrain>, now: f64) {
        let bounded = |it: HeldDrain| HeldDrain { deadline: it.deadline.min(self.deadline(now as i64)), ..it };
        let open = records.into_iter().map(|it| Drain::new(bounded(it), now)).filter(|it| !it.is_done(now));
        self.drains = open.map(|it| (it.record.node.clone(), it)).collect();
    }

    fn deadline(&self, from: i64) -> i64 {
        from.saturating_add_unsigned(self.max_hold.as_secs())
    }

    /// Those of the drains in which an eviction has been held.
    pub fn records(&self) -> impl Iterator<Item = &HeldDrain> {
        self.drains.values().filter(|it| it.has_clock()).map(|it| &it.record)
    }

    /// These get a soft taint, so that the scheduler turns to the nodes that have room.
    pub fn bottlenecks(&self) -> &BTreeSet<String> {
        &self.bottlenecks
    }

    /// Forgets the drains of which nothing more will be recorded, once that much `is_stored`.
    pub fn forget(&mut self, is_stored: impl Fn(&HeldDrain) -> bool, now: f64) {
        self.drains.retain(|_, it| !it.is_done(now) || (it.has_clock() && !is_stored(&it.record)));
    }

    /// Brings everything up to date from `cluster`. It must be called every few seconds.
    pub fn review(&mut self, cluster: &Cluster, weights: &Merger, now: f64) {
        self.reviewed = now;
        let mut old = std::mem::take(&mut self.sources);
        for (name, _) in cluster.nodes.iter().filter(|(_, it)| self.marks.is_draining(it) && !self.marks.is_urgent(it))
        {
            let source = old.remove(name).filter(|it| now - it.parsed < SETTINGS_AGE).or_else(|| {
                let (pool, settings) = switches::in_force(cluster, name)?;
                Some(Source { pool, settings, parsed: now, left: Left::default() })
            });
            self.sources.extend(source.map(|it| (name.clone(), Source { left: Left::default(), ..it })));
        }
        for (name, drain) in &mut self.drains {
            drain.record.over |= cluster.nodes.get(&**name).is_none_or(|it| !self.marks.is_draining(it));
            drain.review(cluster, now);
        }
        if self.sources.is_empty() {
            (self.room, self.tickets, self.bottlenecks) = Default::default();
            return;
        }
        for (name, pod) in &cluster.pods {
            let Some(source) = self.sources.get_mut(&pod.node) else { continue };
            let Some(replica) = source.holdable(name, pod) else { continue };
            let (Left { pods, work, requests }, start) = (source.left, Start::of(pod, replica, weights));
            source.left = Left { pods: pods + 1, work: work + start.work, requests: requests + pod.requests };
        }
        self.room = Room::of(cluster, weights, now);
        self.tickets.review(cluster, &mut self.room, now);
        self.bottlenecks.retain(|name| self.room.host(name).is_some_and(Host::is_busy));
    }

    pub fn ask(&mut self, cluster: &Cluster, weights: &Merger, eviction: &Eviction<'_>, now: f64) -> Verdict {
        let Some(pod) = cluster.pods.get(eviction.pod) else { return Verdict::Go };
        if !(0.0..REVIEW).contains(&(now - self.reviewed)) {
            self.review(cluster, weights, now);
        }
        let verdict = self.judge(cluster, weights, eviction, pod, now);
        self.note(eviction, pod, &verdict, now);
        verdict
    }

    fn judge(
        &mut self,
        cluster: &Cluster,
        weights: &Merger,
        eviction: &Eviction<'_>,
        pod: &ClusterPod,
        now: f64,
    ) -> Verdict {
        if self.marks.is_urgent_user(eviction.user) || !pod.is_ready || pod.is_deleted {
            return Verdict::Go;
        }
        let Some(source) = self.sources.get(&pod.node) else {
            let may_be_late = cluster.nodes.get(&pod.node).is_some_and(|it| !self.marks.is_urgent(it));
            return if may_be_late { Verdict::NoDrain } else { Verdict::Go };
        };
        let drain = self.drains.get(&*pod.node).filter(|it| it.has_clock() && !it.record.over);
        let hold =
            |reason: String, is_brief: bool| Verdict::Hold(Hold { node: pod.node.to_string(), reason, is_brief });
        if eviction.is_leader {
            let is_needed = source.left.pods > 0 || self.records().any(|it| it.waiting() > 0);
            let may_stay = is_needed && drain.is_none_or(|it| it.seconds_left(now) > 0.0);
            let reason = "cripace's controller paces drains, so it leaves once another has taken over.";
            return if may_stay { hold(reason.to_owned(), false) } else { Verdict::Go };
        }
        let Some(replica) = source.holdable(eviction.pod, pod) else { return Verdict::Go };
        let start = Start::of(pod, replica, weights);
        let prospect = Prospect { cluster, room: &self.room, pod, replica, start };
        // The API server gives a better reason for what a budget refuses. A pod that fits nowhere must become Pending,
        // so that an autoscaler sees it.
        let is_refused = cluster.budgets_of(eviction.pod, pod).any(|(_, budget)| budget.allowed == 0);
        let Some(likely) = prospect.takers().next().filter(|_| !is_refused) else { return Verdict::Go };
        let obstacle = prospect.obstacle(likely, &self.tickets, now);
        if let Some(obstacle) = obstacle.as_ref().filter(|_| drain.is_none_or(|it| now < it.due(source.left.pods))) {
            let new = obstacle.host().filter(|host| !self.bottlenecks.contains(&*host.name));
            let wanted = self.sources.values().fold(Resources::default(), |sum, it| sum + it.left.requests);
            let bottleneck = new.filter(|host| prospect.others_have_room(host, wanted));
            self.bottlenecks.extend(bottleneck.map(|it| it.name.to_string()));
            let reason = format!("{} {}", obstacle.sentence(), self.outlook(source, likely, drain, now));
            return hold(reason, matches!(obstacle, Obstacle::Unplaced));
        }
        let verdict = if obstacle.is_some() { Verdict::Forced } else { Verdict::Go };
        let ticket = Ticket {
            pod: eviction.pod.into(),
            created: pod.created,
            workload: replica.workload.clone(),
            ends_first: pod.replica_set.is_none(),
            node: likely.name.clone(),
            requests: pod.requests,
            start,
        };
        let left = source.left.pods;
        if self.tickets.issue(ticket, &mut self.room, now) && !start.is_light() {
            self.drains
                .get_mut(&*pod.node)
                .filter(|it| it.has_clock())
                .into_iter()
                .for_each(|drain| drain.note_release(left, now));
        }
        verdict
    }

    /// All drains share the nodes that take their replacements.
    fn outlook(&self, source: &Source, likely: &Host, drain: Option<&Drain>, now: f64) -> String {
        let is_held = |name: &str| self.drains.get(name).is_some_and(|it| it.record.waiting() > 0);
        let others =
            self.sources.iter().filter(|(name, _)| is_held(name)).map(|(_, it)| it.left.work.min(source.left.work));
        let takers = self.tickets.landing_nodes().len().max(1);
        let most = drain.map_or(self.max_hold.as_secs_f64(), |it| it.seconds_left(now));
        let needed = (others.sum::<f64>().max(source.left.work) / (likely.free * takers as f64)).min(most);
        format!(
            "With {} left, this node's drain should take about {} more, and is held for {} more at most.",
            count(source.left.pods, "pod"),
            rough(Duration::try_from_secs_f64(needed).unwrap_or_default()),
            seconds(most),
        )
    }

    fn note(&mut self, eviction: &Eviction<'_>, pod: &ClusterPod, verdict: &Verdict, now: f64) {
        let (node, deadline) = (pod.node.to_string(), self.deadline(now as i64));
        let source = self.sources.get(&pod.node).filter(|_| !self.marks.is_urgent_user(eviction.user));
        let replica = source.and_then(|it| it.holdable(eviction.pod, pod));
        let hold = if let Verdict::Hold(hold) = verdict { Some(hold) } else { None };
        if let Some(source) = source.filter(|_| replica.is_some() || hold.is_some())
            && self.drains.get(&node).is_none_or(|it| it.record.over)
        {
            let record =
                HeldDrain { node: node.clone(), pool: source.pool.clone(), began: now as i64, ..HeldDrain::default() };
            self.drains.insert(node.clone(), Drain::new(record, now));
        }
        let Some(drain) = self.drains.get_mut(&node) else { return };
        replica.into_iter().for_each(|it| drain.add(eviction.pod, &it.workload, now));
        drain.note(eviction.pod, hold.is_some(), *verdict == Verdict::Forced, now);
        // A moment's wait for the scheduler is not worth a record.
        if let Some(hold) = hold.filter(|it| !it.is_brief) {
            drain.record.reason.clone_from(&hold.reason);
            if !drain.has_clock() {
                drain.start_clock(deadline, now);
            }
        }
    }
}
