//! `max_starting = "auto"`: a pod goes if that gets pods up sooner, and if no probe could kill a start because of it.

use super::{
    node::{Activity, Applicant, Demand, Load, Policy, Standing, Starter},
    safety::{Competitor, is_safe},
    shares::{Claim, Supply},
};
use crate::pacer::{Limit, Tuning};

/// The kubelet gives all pods together at least the CPU share of the system's services, so pods can have this part of
/// the cores however busy those are. A gain must also hold with that supply, or the little CPU that idle pods use would
/// look like one.
const PODS_SHARE: f64 = 0.5;
/// Rather than refuse a create, starts may want this many times the cores.
const STRETCH: f64 = 2.0;

pub struct Auto<'a>(pub &'a Tuning);

/// The node as the pod that asks for room would find it.
struct Prospect<'a> {
    tuning: &'a Tuning,
    applicant: &'a Applicant<'a>,
    load: &'a Load<'a>,
    own: Competitor,
    competitors: Vec<Competitor>,
}

impl Auto<'_> {
    /// What starts may want together before the node is full. The pod that crosses this still goes.
    pub fn capacity(&self, cores: f64, free: f64) -> f64 {
        free.max(self.0.floor * cores)
    }
}

impl Policy for Auto<'_> {
    fn room(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> Result<(), Limit> {
        // More sandboxes would only wait for the same image, and then ask for their containers all at once.
        if applicant.sandbox.is_some_and(|line| line.pulling) {
            return Err(Limit::Slots);
        }
        let mut prospect = Prospect::new(self.0, applicant, load);
        if prospect.completes_a_quorum() {
            return Ok(());
        }
        let disk_is_full = prospect.disk_is_full();
        let is_a_try = prospect.is_worth_a_try();
        if !is_a_try && (disk_is_full || !prospect.is_worthwhile()) {
            return Err(if disk_is_full { Limit::Disk } else { Limit::Slots });
        }
        // A start that may be polling for this very pod gains nothing from being protected against it.
        for competitor in prospect.competitors.iter_mut().filter(|it| is_a_try && may_be_polling(&it.demand)) {
            competitor.demand.deadline = None;
        }
        if prospect.is_safe() { Ok(()) } else { Err(Limit::Probes) }
    }

    fn covers(&self, has: &Demand, next: &Demand, _sandbox: bool) -> bool {
        has.likelihood(self.0.fade) >= 0.75 * next.likelihood(self.0.fade) && has.want >= next.want / 2.0
    }

    fn admits_at_deadline(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> bool {
        let prospect = Prospect::new(self.0, applicant, load);
        prospect.competitors.iter().map(|it| it.claim.want).sum::<f64>() < STRETCH * load.cores && prospect.is_safe()
    }
}

fn may_be_polling(start: &Demand) -> bool {
    start.activity == Activity::Spinning && !start.known
}

impl Demand {
    /// How far its want is believed. For a start that sleeps on, that halves every `half_life` seconds.
    pub fn likelihood(&self, half_life: f64) -> f64 {
        if let Activity::Asleep { overdue } = self.activity { 0.5_f64.powf(overdue / half_life) } else { 1.0 }
    }
}

impl<'a> Prospect<'a> {
    fn new(tuning: &'a Tuning, applicant: &'a Applicant<'a>, load: &'a Load<'a>) -> Self {
        let own = Competitor { claim: Claim::new(applicant.demand.want, applicant.request), demand: applicant.demand };
        let competitor = |start: &Starter<'_>| {
            let mut demand = start.demand;
            // A sleeping start whose work is known keeps its cores for longer. That does not hold against a workload's
            // first pod, since the sleeper may be waiting for it.
            let budget = demand.deadline.filter(|_| demand.known && !applicant.first).map_or(0.0, |it| it + demand.age);
            let likelihood = demand.likelihood(tuning.fade.max(tuning.sleeper_patience * budget));
            if matches!(demand.activity, Activity::Asleep { overdue } if overdue > 0.0) {
                // It could wake at any time, and the worst is that it wakes with the applicant.
                demand.pause = own.demand.pause;
                demand.deadline = demand.deadline.filter(|_| likelihood > 0.5);
            }
            if start.standing == Standing::Expired {
                demand.activity = Activity::Warming;
            }
            Competitor { claim: Claim::new(demand.want * likelihood, start.request), demand }
        };
        let others = load.starters.iter().filter(|it| it.uid != applicant.uid && it.standing != Standing::Stuck);
        // Pods that are stuck count against others like them, or their whole workload would pile up behind them.
        let stuck = Competitor { demand: Demand { deadline: None, ..own.demand }, ..own };
        let stuck = std::iter::repeat_n(stuck, applicant.sandbox.map_or(0, |line| line.stuck));
        Self { tuning, applicant, load, own, competitors: others.map(competitor).chain(stuck).collect() }
    }

    fn is_safe(&self) -> bool {
        is_safe(self.own, &self.competitors, self.load.supply(), self.tuning)
    }

    /// The starts that will be at work when the applicant is.
    fn concurrent(&self) -> impl Iterator<Item = &Competitor> + Clone {
        let (own, fade) = (&self.own.demand, self.tuning.fade);
        self.competitors.iter().filter(move |Competitor { demand: it, .. }| {
            it.pause < own.pause + own.left.likely + fade && own.pause <= it.pause + it.left.likely
        })
    }

    /// The concurrent starts for which it is worth waiting: they are not up yet, and will not take far longer than the
    /// applicant.
    fn peers(&self) -> impl Iterator<Item = &Competitor> + Clone {
        let horizon = self.tuning.outlasts * self.own.demand.left.likely.max(1.0);
        self.concurrent().filter(move |it| it.demand.activity != Activity::Warming && it.demand.left.likely <= horizon)
    }

    /// What the peers want, over what the node has room for.
    fn fullness(&self) -> f64 {
        let margin = if self.own.demand.known { self.tuning.margin } else { 1.0 };
        self.peers().map(|it| it.claim.want).sum::<f64>()
            / Auto(self.tuning).capacity(self.load.cores, margin * self.load.free)
    }

    fn is_worthwhile(&self) -> bool {
        self.fullness() < 1.0 || self.is_last_wave() || self.gains_cpu()
    }

    /// Whether the whole queue is small enough to start together. Holding a last few pods back would leave cores idle.
    /// The applicant must have waited a little, since more of the storm may be on its way.
    fn is_last_wave(&self) -> bool {
        let want: f64 = self.peers().map(|it| it.claim.want).sum();
        self.applicant.waited >= self.tuning.patience
            && want + self.load.queued as f64 * self.own.claim.want <= self.tuning.last_wave * self.load.free.max(want)
    }

    /// Whether the kernel would give the starts much more CPU if the whole queue went. That would come from other work,
    /// since what one start takes from another adds nothing to their sum.
    fn gains_cpu(&self) -> bool {
        let Self { tuning, load, .. } = self;
        let gains_from = |supply: Supply<'_>| {
            let with = |count: usize| {
                let starts = self.concurrent().map(|it| it.claim).chain([self.own.claim.times(count as f64)]);
                let level = supply.level(starts.clone());
                starts.map(|claim| claim.at(level)).sum::<f64>()
            };
            let unpaced = with(load.queued);
            with(0) < (tuning.share * unpaced).max((tuning.floor * load.cores).min(0.99 * unpaced))
        };
        gains_from(load.supply()) && gains_from(load.supply().at_least(PODS_SHARE * load.cores))
    }

    /// Whether to let a pod into a full node because it may be light, or because the starts may be polling for it.
    /// Each try that stays makes the next wait longer.
    fn is_worth_a_try(&self) -> bool {
        let Self { tuning, applicant, load, .. } = self;
        let busy = self.peers().filter(|it| it.claim.want >= tuning.quiet).map(|it| &it.demand);
        let few = if applicant.first { load.firsts } else { load.queued } <= tuning.few;
        let wait = tuning.patience * if few { 1.0 } else { tuning.reluctance.powf((self.fullness() - 1.0).max(0.0)) };
        let may_help =
            (applicant.first && !applicant.demand.known) || busy.clone().any(|it| it.activity == Activity::Spinning);
        may_help && busy.clone().all(|it| it.age >= wait)
    }

    /// The members of a StatefulSet that sleep or spin may be waiting until enough of them have started.
    fn completes_a_quorum(&self) -> bool {
        let Self { tuning, applicant, load, .. } = self;
        let mut members = load.starters.iter().filter(|it| it.workload == applicant.workload);
        let waits = |member: &Starter<'_>| match member.demand.activity {
            Activity::Asleep { overdue } => overdue >= tuning.patience,
            activity => activity == Activity::Spinning && member.demand.age >= tuning.patience,
        };
        applicant.stateful && members.clone().count() < tuning.quorum && members.any(waits)
    }

    /// Until the disk stalls, only starts that have yet to show their effect on it count.
    fn disk_is_full(&self) -> bool {
        let counts =
            |it: &&Competitor| it.demand.on_disk && (self.load.disk_stalled || it.demand.age < self.tuning.fade);
        (self.own.demand.on_disk || !self.own.demand.known)
            && self.concurrent().filter(counts).count() >= self.tuning.disk_depth
    }
}
