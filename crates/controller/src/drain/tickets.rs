//! The evictions that have been let through, from then until their replacements have nodes. Times are in Unix seconds.

use std::collections::{BTreeSet, VecDeque};

use cripace_core::pacer::Name;
use cripace_fleet::cluster::{Cluster, Resources};

use super::{room::Room, start::Start};

/// A pod that is not being deleted this many seconds after it was let through has been refused by somebody else.
const DELETED_IN: f64 = 1.0;
/// Such a pod's further tries take no room for this long, unless one succeeds.
const REMEMBERED: f64 = 10.0;
/// A replacement that has no node this long after it could have been made is not waited for.
const PLACED_IN: f64 = 2.0;
/// Nor is one that cannot be made, because the pod that it replaces has been ending for this long.
const ENDED_IN: f64 = 60.0;
/// So many replacements may be on their way to the scheduler at once, or one for each node that the last ones have
/// landed on. Where they land may show that the scheduler does not choose as was expected.
const WINDOW: usize = 2;
/// How many landings are remembered, and for how long.
const LANDINGS: usize = 8;
const LANDINGS_AGE: f64 = 300.0;

pub struct Ticket {
    pub pod: Box<str>,
    /// When that pod was created, which tells it from a successor of the same name.
    pub created: i64,
    pub workload: Name,
    /// Its replacement is made only once it has gone.
    pub ends_first: bool,
    /// Where its replacement is expected, and what that will ask for there.
    pub node: Box<str>,
    pub requests: Resources,
    pub start: Start,
}

struct Open {
    ticket: Ticket,
    issued: f64,
    /// When it was first seen that its replacement can be made.
    freed: Option<f64>,
    takes_room: bool,
}

#[derive(Default)]
pub struct Tickets {
    open: Vec<Open>,
    /// The nodes that replacements have lately landed on, each with the time. The latest is last.
    landings: VecDeque<(Box<str>, f64)>,
    /// The pods that have been taken for a replacement, with the time at which each was created.
    claimed: Vec<(Box<str>, i64)>,
}

impl Tickets {
    pub fn issue(&mut self, ticket: Ticket, room: &mut Room, now: f64) -> bool {
        let is_new = self.open.iter().all(|it| it.ticket.pod != ticket.pod);
        if is_new {
            room.reserve(&ticket.node, ticket.requests, ticket.start);
            self.open.push(Open { ticket, issued: now, freed: None, takes_room: true });
        }
        is_new
    }

    pub fn is_window_full(&self, now: f64) -> bool {
        let is_awaited = |it: &&Open| it.takes_room && !it.ticket.start.is_light() && now - it.issued < DELETED_IN;
        self.open.iter().filter(is_awaited).count() >= WINDOW.max(self.landing_nodes().len())
    }

    pub fn landings(&self) -> impl Iterator<Item = &str> + Clone {
        self.landings.iter().map(|(node, _)| &**node)
    }

    pub fn landing_nodes(&self) -> BTreeSet<&str> {
        self.landings().collect()
    }

    /// Ends the tickets that have served their purpose, and sets room aside for the others.
    pub fn review(&mut self, cluster: &Cluster, room: &mut Room, now: f64) {
        for mut it in std::mem::take(&mut self.open) {
            let old = cluster.pods.get(&it.ticket.pod).filter(|pod| pod.created == it.ticket.created);
            let (is_going, age) = (old.is_none_or(|pod| pod.is_deleted), now - it.issued);
            if is_going && (old.is_none() || !it.ticket.ends_first) {
                it.freed.get_or_insert(now);
            }
            let is_over = match it.freed {
                Some(freed) => self.has_landed(&it, cluster, now) || now - freed > PLACED_IN,
                None => age > if is_going { ENDED_IN } else { REMEMBERED },
            };
            it.takes_room = !is_over && (is_going || age < DELETED_IN);
            if it.takes_room {
                room.reserve(&it.ticket.node, it.ticket.requests, it.ticket.start);
            }
            self.open.extend((!is_over).then_some(it));
        }
        let excess = self.landings.len().saturating_sub(LANDINGS);
        self.landings.drain(..excess);
        self.landings.retain(|(_, at)| now - at < LANDINGS_AGE);
        self.claimed.retain(|(_, created)| now - (*created as f64) < 2.0 * ENDED_IN);
    }

    fn has_landed(&mut self, open: &Open, cluster: &Cluster, now: f64) -> bool {
        // A pod's time of creation is rounded down.
        let mut pods = cluster.pods_of(&open.ticket.workload).filter(|(name, pod)| {
            pod.created as f64 >= open.issued - PLACED_IN
                && !pod.node.is_empty()
                && !pod.is_deleted
                && self.claimed.iter().all(|(claimed, created)| (&**claimed, *created) != (*name, pod.created))
        });
        let Some((name, pod)) = pods.next() else { return false };
        drop(pods);
        self.claimed.push((name.into(), pod.created));
        self.landings.extend((!open.ticket.start.is_light()).then(|| (pod.node.clone(), now)));
        true
    }
}
