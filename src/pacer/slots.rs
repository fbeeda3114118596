//! Whether there is room for one more starting pod.

use std::time::Duration;

use super::{
    ContainerSpec, Name, Pacer,
    pod::Pod,
    probes::tolerance,
    start::{Context, Start},
};

/// Starting pods may together want this many times the free cores: enough that no core idles between two of them.
const OVERCOMMIT: f64 = 1.25;
/// On few cores that is too little. A start's demand comes in fits, and the margin that evens out those of n pods
/// grows as the square root of n.
const JITTER: f64 = 0.75;
/// The overcommit on a node that other work saturates. The kernel shares CPU by pod, so there starts get it only in
/// proportion to their number, and their probes are what bounds that number.
const OVERCOMMIT_CROWDED: f64 = 6.0;
/// The overcommit grows by this much if that takes in the whole backlog. A small last wave would leave most of the
/// cores idle, or to other work, while it ran.
const LAST_WAVE: f64 = 1.4;
/// Until a pod has waited this long, the rest of its storm may not have arrived.
const ARRIVING: Duration = Duration::from_secs(5);
/// The share of the cores that starts keep, however busy the node.
const FLOOR: f64 = 0.25;
/// A pod this light needs no room.
const WEIGHTLESS: f64 = 0.2;
/// Even with one slot, one pod is made ready to take it and one is on its way.
const MIN_AHEAD: usize = 2;
/// While no starting pod is at work, the cores may as well make this many sandboxes for the pods to come.
const IDLE_AHEAD: usize = 12;
/// Busy seconds from which a pod is at work, and not merely being launched.
const WORKING: f64 = 0.5;
/// The wave that is starting, and one that is ready to follow it.
const WAVES: f64 = 2.0;
/// Each pod counts as this many cores at least while it is being prepared: that is work too.
const MIN_PREPARING: f64 = 0.1;

/// The pods that are starting or warming up, added up.
#[derive(Debug, Default)]
pub(super) struct Load {
    pub slots: usize,
    /// In cores.
    pub weight: f64,
    /// The part of `weight` from pods that went through the queue and are not up.
    paced: f64,
    /// What dormant pods weigh against their own workloads.
    dormant: Vec<(Name, f64)>,
    /// The least slowdown that a busy pod's probes allow.
    tolerance: Option<f64>,
    /// A starting pod has been seen to be doing real work.
    working: bool,
}

pub(super) enum Room {
    Enough,
    /// The node is full: pods that rank lower must wait too, unless they are weightless.
    Full,
    /// Only this workload has to wait.
    NotForThis,
}

fn least(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::min)
}

impl Load {
    fn add(&mut self, start: &Start, context: Context<'_>, exempt: bool) {
        let weight = start.weight(context);
        self.slots += 1;
        self.weight += weight.shared;
        self.paced += if exempt { 0.0 } else { weight.shared };
        self.working |= start.members.iter().any(|it| it.meter.quiet == 0.0 && it.meter.busy >= WORKING);
        if weight.own > weight.shared {
            self.dormant.push((context.workload.clone(), weight.own - weight.shared));
        }
        if weight.shared > WEIGHTLESS && start.quiet() == 0.0 {
            self.tolerance = start.members.iter().map(|it| tolerance(&it.spec, context)).fold(self.tolerance, least);
        }
    }

    fn dormant_of(&self, workload: &Name) -> f64 {
        self.dormant.iter().filter(|(name, _)| name == workload).map(|(_, weight)| weight).sum()
    }
}

impl Pacer {
    pub(super) fn load(&self) -> Load {
        let mut load = Load::default();
        for pod in self.measured.iter().filter_map(|uid| self.pods.get(uid)) {
            match (&pod.start, &pod.warm) {
                (Some(start), _) => load.add(start, self.context(pod), self.is_exempt(pod)),
                (None, Some(warm)) => load.weight += warm.demand(),
                (None, None) => {}
            }
        }
        load
    }

    /// The weight up to which `"auto"` admits pods, in cores.
    pub(super) fn capacity(&self) -> f64 {
        let free = self.pressure.free();
        self.overcommitted().max(free + JITTER * free.sqrt()).max(FLOOR * self.pressure.cores)
    }

    fn overcommitted(&self) -> f64 {
        self.pressure.free() * if self.pressure.crowded() { OVERCOMMIT_CROWDED } else { OVERCOMMIT }
    }

    /// The pod that crosses the capacity is still admitted, so that a node never idles for want of a smaller one.
    pub(super) fn room(&self, load: &Load, container: &ContainerSpec, context: Context<'_>, waited: Duration) -> Room {
        if let Some(slots) = self.settings.max_starting {
            return if load.slots < slots { Room::Enough } else { Room::Full };
        }
        let weight = context.expect(container).weight;
        let tolerance = least(load.tolerance, tolerance(container, context));
        let backlog = (self.queued.len() + self.fresh.len() + self.waiting.len()) as f64 * weight;
        let fits = |extra: f64| {
            let (total, paced) = (load.weight + extra, load.paced + extra);
            let safe = tolerance.is_none_or(|slowdown| total + weight <= slowdown * self.pressure.free());
            let last = waited >= ARRIVING && total + backlog <= LAST_WAVE * self.overcommitted();
            let wanted = total < self.capacity() || last;
            paced < WEIGHTLESS || paced + weight <= FLOOR * self.pressure.cores || (wanted && safe)
        };
        if self.slips_past(load, weight) || fits(load.dormant_of(context.workload)) {
            Room::Enough
        } else if fits(0.0) {
            Room::NotForThis
        } else {
            Room::Full
        }
    }

    /// Whether a pod of `weight` needs no room. The runtime's work on a stream of them is real, though, so they go
    /// only while the starting pods' probes can bear it. They get half of that slack, since their work shows in the
    /// samples only after several have gone.
    pub(super) fn slips_past(&self, load: &Load, weight: f64) -> bool {
        let safe = load.tolerance.is_none_or(|slowdown| load.weight <= slowdown.midpoint(1.0) * self.pressure.free());
        self.settings.max_starting.is_none() && weight <= WEIGHTLESS && safe
    }

    /// Whether a container that joins a starting pod is so much heavier than expected that it must ask for room.
    /// That is the application after a mesh's light init container, the first time that it is seen.
    pub(super) fn outgrows(&self, start: &Start, container: &ContainerSpec, context: Context<'_>) -> bool {
        let granted = start.members.iter().map(|member| context.expect(&member.spec).weight).fold(0.0, f64::max);
        let wanted = context.expect(container).weight;
        let slept = start.weight(context).shared < wanted / 2.0;
        self.settings.max_starting.is_none() && wanted > WEIGHTLESS && (wanted > 2.0 * granted || slept)
    }

    /// Whether to make a sandbox for `pod`.
    /// `outranks` says that the pod has a higher priority than all that wait for a slot.
    pub(super) fn room_to_prepare(&self, load: &Load, pod: &Pod, outranks: bool) -> Room {
        let workload = &pod.workload;
        // In slots or in cores.
        let strict = self.settings.max_starting.map(|slots| slots as f64);
        let size = |pod: &Pod| match strict {
            Some(_) => 1.0,
            None => self.expected_weight(pod).max(MIN_PREPARING),
        };
        let (used, wave) = strict.map_or((load.weight, self.capacity()), |slots| (load.slots as f64, slots));
        let known_heavy = self.weights.knows(workload) && size(pod) > WEIGHTLESS;
        let ahead = if strict.is_none() && !load.working && !known_heavy { IDLE_AHEAD } else { MIN_AHEAD };

        // Pods that are stuck count here and nowhere else, or a cold image would let its whole workload through.
        let own = self.preparing.get(workload).map_or(0, |pods| pods.len()) + self.waiting.lane_len(workload);
        if own >= ahead.max(2 * MIN_AHEAD) && own as f64 * size(pod) >= WAVES * wave {
            return Room::NotForThis;
        }
        let coming = self.fresh.iter().filter_map(|uid| self.pods.get(uid));
        let mut claimed = used + coming.map(size).sum::<f64>();
        let few = self.fresh.len() + if outranks { 0 } else { self.waiting.len() } < ahead;
        // Pods that wait while there is room cannot use it, so they keep nobody from it.
        if few || (claimed < wave && own == 0) || self.slips_past(load, size(pod)) {
            return Room::Enough;
        }
        for pod in self.waiting.by_arrival().filter_map(|(_, call)| self.pod_of(call)).take_while(|_| !outranks) {
            if claimed >= WAVES * wave {
                break;
            }
            claimed += size(pod);
        }
        if claimed < WAVES * wave { Room::Enough } else { Room::Full }
    }
}
