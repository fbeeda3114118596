//! The node as a pod that asks for room would find it under "auto": which starts count against it, and whether letting
//! it in gets pods up sooner.

use super::{
    capacity,
    safety::{Competitor, is_safe},
};
use crate::pacer::{
    Tuning,
    load::{Activity, Applicant, Claim, Course, Demand, Load, Standing, Starter, Supply},
};

/// The kubelet gives all pods together at least the CPU share of the system's services, so pods can have this part of
/// the cores however busy those are. A gain must also hold with that supply, or the little CPU that idle pods use would
/// look like one.
const PODS_SHARE: f64 = 0.5;

/// What the starts of an applicant's own workload seem to be doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Siblings {
    GetOn,
    /// They are a StatefulSet's members, and may need it for their quorum.
    AwaitIt,
    /// They wait for something else, as it would.
    AwaitAnother,
}

impl Siblings {
    pub fn of(applicant: &Applicant<'_>, load: &Load<'_>, tuning: &Tuning) -> Self {
        let mut all = load.starters.iter().filter(|it| it.workload == applicant.start.workload);
        let waits = |Starter { demand, .. }: &Starter<'_>| match demand.activity {
            Activity::Asleep { overdue } => overdue >= demand.patience.max(tuning.patience),
            activity => activity == Activity::Spinning,
        };
        // Members that are still in their init containers have no server for a quorum to form with.
        let may_meet = applicant.stateful && all.clone().any(|it| it.demand.patience > 0.0);
        match (may_meet && all.clone().count() < tuning.quorum, all.any(waits)) {
            (_, false) => Self::GetOn,
            (true, true) => Self::AwaitIt,
            (false, true) => Self::AwaitAnother,
        }
    }
}

/// A start that counts against the applicant, with the cores that it likely wants.
#[derive(Clone, Copy)]
struct Rival<'a> {
    start: &'a Starter<'a>,
    claim: Claim,
    pause: f64,
}

pub struct Prospect<'a> {
    tuning: &'a Tuning,
    applicant: &'a Applicant<'a>,
    load: &'a Load<'a>,
    own: &'a Demand,
    is_awaited: bool,
    rivals: Vec<Rival<'a>>,
    /// How many times longer the starts take than they would at full speed.
    slowdown: f64,
}

impl<'a> Prospect<'a> {
    pub fn new(tuning: &'a Tuning, applicant: &'a Applicant<'a>, load: &'a Load<'a>) -> Self {
        let own = &applicant.start;
        let is_awaited = applicant.stateful && Siblings::of(applicant, load, tuning) == Siblings::AwaitIt;
        let rival = |start: &'a Starter<'a>| {
            let Course { want, pause, .. } = start.demand.likely;
            let claim = Claim::new(want * start.demand.likelihood(0.0, tuning.fade), start.request);
            Rival { start, claim, pause: if is_oversleeping(&start.demand) { own.demand.likely.pause } else { pause } }
        };
        let counts = |it: &&Starter<'_>| {
            it.uid != own.uid && it.standing != Standing::Stuck && !(is_awaited && it.workload == own.workload)
        };
        // Pods that are stuck count against others like them, or their whole workload would pile up behind them.
        let claim = Claim::new(own.demand.likely.want, own.request);
        let stuck = Rival { start: own, claim, pause: own.demand.likely.pause };
        let stuck = std::iter::repeat_n(stuck, applicant.sandbox.map_or(0, |line| line.stuck));
        let rivals: Vec<Rival<'_>> = load.starters.iter().filter(counts).map(rival).chain(stuck).collect();
        let wanted: f64 = rivals.iter().filter(|it| it.pause == 0.0).map(|it| it.claim.want).sum();
        let slowdown = (wanted / capacity(load.cores, load.free, tuning)).max(1.0);
        Self { tuning, applicant, load, own: &own.demand, is_awaited, rivals, slowdown }
    }

    pub fn wanted(&self) -> f64 {
        self.rivals.iter().map(|it| it.claim.want).sum()
    }

    /// Whether its siblings have waited for it for so long that holding it does more harm than letting it in. Those
    /// that sleep will soon be killed, and those that poll also take CPU from other starts.
    pub fn is_needed(&self) -> bool {
        let Tuning { last_call, patience, .. } = *self.tuning;
        let has_waited = |demand: &Demand| match demand.activity {
            Activity::Asleep { overdue } => demand.deadline.is_some() && overdue > last_call * demand.patience,
            activity => activity == Activity::Spinning && demand.age >= demand.patience.max(patience),
        };
        let mut siblings = self.load.starters.iter().filter(|it| it.workload == self.applicant.start.workload);
        self.is_awaited && siblings.any(|it| has_waited(&it.demand))
    }

    /// In a try, a start that may be polling for this very pod gains nothing from being protected against it.
    pub fn is_safe(&self, is_a_try: bool) -> bool {
        let (tuning, own) = (self.tuning, &self.applicant.start);
        let competitor = |Rival { start, .. }: &Rival<'_>| {
            let mut demand = start.demand;
            // A sleeping start will work later, unless it waits for a queued pod. Then it needs neither cores nor care.
            let will_work = demand.likelihood(demand.patience, tuning.fade) > 0.5;
            demand.worst.want *= f64::from(will_work);
            if is_oversleeping(&demand) {
                // It could wake at any time. Assume the worst: that it wakes when the applicant begins its work.
                demand.worst.pause = self.own.worst.pause;
            }
            let may_be_polling = is_a_try && demand.activity == Activity::Spinning && !demand.known;
            demand.deadline = demand.deadline.filter(|_| will_work && !may_be_polling && start.uid != own.uid);
            Competitor::new(demand, start.request)
        };
        let competitors: Vec<Competitor> = self.rivals.iter().map(competitor).collect();
        is_safe(Competitor::new(*self.own, own.request), &competitors, self.load.supply(), tuning)
    }

    /// The starts that will be at work when the applicant is.
    fn concurrent(&self) -> impl Iterator<Item = &Rival<'a>> + Clone {
        let (own, fade) = (self.own.likely, self.tuning.fade);
        let slowdown = self.slowdown;
        self.rivals.iter().filter(move |it| {
            it.pause < own.pause + own.left + fade && own.pause <= it.pause + it.start.demand.likely.left * slowdown
        })
    }

    /// The concurrent starts for which it is worth waiting: they are not up yet, have no lower priority, and will not
    /// take far longer than the applicant.
    fn peers(&self) -> impl Iterator<Item = &Rival<'a>> + Clone {
        let horizon = self.tuning.outlasts * self.own.likely.left;
        self.concurrent().filter(move |Rival { start, .. }| {
            start.demand.activity != Activity::Warming
                && start.standing != Standing::Expired
                && start.priority >= self.applicant.start.priority
                && start.demand.likely.left <= horizon
        })
    }

    /// What the peers want, over what the node has room for.
    fn fullness(&self) -> f64 {
        let margin = if self.own.known { self.tuning.margin } else { 1.0 };
        self.peers().map(|it| it.claim.want).sum::<f64>()
            / capacity(self.load.cores, margin * self.load.free, self.tuning)
    }

    pub fn is_worthwhile(&self) -> bool {
        self.is_awaited || self.fullness() < 1.0 || self.is_last_wave() || self.gains_cpu()
    }

    /// Whether the whole queue is small enough to start together. Holding a last few pods back would leave cores idle.
    /// The applicant must have waited a little, since more of the storm may be on its way.
    fn is_last_wave(&self) -> bool {
        let Self { tuning, load, .. } = self;
        let want: f64 = self.peers().map(|it| it.claim.want).sum();
        self.applicant.waited + load.clock >= tuning.patience
            && want + load.queued as f64 * self.own.likely.want <= tuning.last_wave * load.free.max(want)
    }

    /// Whether the kernel would give the starts much more CPU if the whole queue went. That would come from other work,
    /// since what one start takes from another adds nothing to their sum.
    fn gains_cpu(&self) -> bool {
        let Self { tuning, load, .. } = self;
        let own = Claim::new(self.own.likely.want, self.applicant.start.request);
        let gains_from = |supply: Supply<'_>| {
            let with = |count: usize| {
                let starts = self.concurrent().map(|it| it.claim).chain([own.times(count as f64)]);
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
    pub fn is_worth_a_try(&self) -> bool {
        let Self { tuning, applicant, load, .. } = self;
        let busy = self.peers().filter(|it| it.claim.want >= tuning.quiet).map(|it| &it.start.demand);
        let few = if applicant.first { load.firsts } else { load.queued } <= tuning.few;
        let wait = tuning.patience * if few { 1.0 } else { tuning.reluctance.powf((self.fullness() - 1.0).max(0.0)) };
        let may_help = (applicant.first && !self.own.known) || busy.clone().any(|it| it.activity == Activity::Spinning);
        may_help && busy.clone().all(|it| it.age >= wait)
    }

    /// Until the disk stalls, only starts that have yet to show their effect on it count.
    pub fn disk_is_full(&self) -> bool {
        let counts = |it: &&Demand| it.on_disk && (self.load.disk_stalled || it.age < self.tuning.fade);
        (self.own.on_disk || !self.own.known)
            && self.concurrent().map(|it| &it.start.demand).filter(counts).count() >= self.tuning.disk_depth
    }
}

fn is_oversleeping(start: &Demand) -> bool {
    matches!(start.activity, Activity::Asleep { overdue } if overdue > 0.0)
}
