//! Where one pod's replacement would probably land, and what keeps it from starting there now.

use cripace_core::text::count;
use cripace_fleet::cluster::{Cluster, ClusterPod, Replica, Resources};

use super::{
    room::{Host, Room},
    start::Start,
    tickets::Tickets,
};

/// Evictions wait once this share of the last replacements are on nodes that are crowded.
const CROWDED: f64 = 0.25;

pub struct Prospect<'a> {
    pub cluster: &'a Cluster,
    pub room: &'a Room,
    pub pod: &'a ClusterPod,
    pub replica: &'a Replica,
    pub start: Start,
}

pub enum Obstacle<'a> {
    /// The node that the scheduler would probably choose has no room.
    Likely(&'a Host),
    /// The scheduler has been choosing this node, which had none.
    Chosen(&'a Host),
    Unplaced,
}

impl<'a> Prospect<'a> {
    /// `None` if the replacement cannot go to `host`, and otherwise whether a taint has the scheduler avoid that.
    fn is_avoided(&self, host: &Host) -> Option<bool> {
        let node = self.cluster.nodes.get(&host.name).filter(|node| node.takes_pods)?;
        let may_go = host.has_place(self.pod.requests)
            && self.replica.tolerates(node, "NoSchedule")
            && self.pod.placement.misfit(&host.name, node).is_none();
        may_go.then(|| !self.replica.tolerates(node, "PreferNoSchedule"))
    }

    /// The nodes that could take the replacement, with the likeliest first.
    pub fn takers(&self) -> impl Iterator<Item = &'a Host> {
        let those = move |is_avoided: bool| self.room.hosts().filter(move |it| self.is_avoided(it) == Some(is_avoided));
        those(false).chain(those(true))
    }

    /// Whether the nodes that are not busy, apart from `host`, have a place for all that is `wanted`. Otherwise a taint on
    /// `host` could make an autoscaler add a node.
    pub fn others_have_room(&self, host: &Host, wanted: Resources) -> bool {
        let mut spare = Resources::default();
        self.takers().filter(|it| it.name != host.name && !it.is_busy()).any(|it| {
            spare = spare + it.spare();
            wanted.fits_in(spare)
        })
    }

    /// The scheduler may not choose the `likely` node, so it also matters where the last replacements have gone.
    pub fn obstacle(&self, likely: &'a Host, tickets: &Tickets, now: f64) -> Option<Obstacle<'a>> {
        if !likely.has_room(self.start) {
            return Some(Obstacle::Likely(likely));
        } else if self.start.is_light() {
            return None;
        } else if tickets.is_window_full(now) {
            return Some(Obstacle::Unplaced);
        }
        let chosen = tickets.landings().filter_map(|name| self.room.host(name));
        let chosen = Vec::from_iter(chosen.filter(|it| self.is_avoided(it) == self.is_avoided(likely)));
        let crowded = Vec::from_iter(chosen.iter().copied().filter(|it| it.is_crowded()));
        crowded.last().copied().filter(|_| crowded.len() as f64 >= CROWDED * chosen.len() as f64).map(Obstacle::Chosen)
    }
}

impl Obstacle<'_> {
    pub fn host(&self) -> Option<&Host> {
        match self {
            Self::Likely(host) | Self::Chosen(host) => Some(host),
            Self::Unplaced => None,
        }
    }

    pub fn sentence(&self) -> String {
        let (beginning, host) = match self {
            Self::Likely(host) => ("The replacement would probably go to", host),
            Self::Chosen(host) => ("Replacements have been going to", host),
            Self::Unplaced => return "The last replacements have no node yet.".to_owned(),
        };
        match host.has_long_queue {
            true => format!("{beginning} {}, which has a long queue.", host.name),
            false => format!("{beginning} {}, which is busy with {}.", host.name, count(host.starting(), "start")),
        }
    }
}
