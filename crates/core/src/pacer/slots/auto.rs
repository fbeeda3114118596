//! `max_starting = "auto"`: Fill or Progress lets a pod in, unless Protect forbids it. `docs/pacing.md` has the rules.

use super::{Applicant, Demand, Entrant, Load, Slots, Standing, Supply, contest::Contest, protect::is_safe};
use crate::pacer::{Obstacle, Tuning};

/// The kubelet gives all pods together at least the weight of the system's services, so they can have this share of the
/// cores however busy those are. A gain must hold at that share too, or the little that idle pods use would seem one.
const PODS_SHARE: f64 = 0.5;

pub(in crate::pacer) struct Auto<'a>(pub &'a Tuning);

impl Auto<'_> {
    /// The want up to which Fill lets pods in. The pod that crosses it still goes.
    pub fn capacity(&self, cores: f64, free: f64) -> f64 {
        (self.0.margin * free).max(self.0.floor * cores)
    }
}

impl Slots for Auto<'_> {
    fn room(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> Result<(), Obstacle> {
        let mut own = load.entrants.iter().filter(|it| it.workload == applicant.workload);
        // More sandboxes would only wait for the same image, and then ask for their containers all at once.
        if applicant.sandbox.is_some() && own.clone().any(|it| it.standing == Standing::Stuck { pulling: true }) {
            return Err(Obstacle::Slots);
        }
        if applicant.stateful && own.clone().count() < self.0.quorum && own.any(|it| may_await_its_peers(it, self.0)) {
            return Ok(());
        }
        let contest = Contest::new(self.0, applicant, load);
        let want: f64 = contest.peers.iter().map(|it| it.demand.want).sum();
        let (fullness, disk_full) = (want / self.capacity(load.cores, load.free), disk_is_full(&contest));
        let fills = !disk_full && (fullness < 1.0 || is_last_wave(&contest, want) || gains_cpu(&contest));
        if !fills && !is_worth_a_try(&contest, fullness) {
            return Err(if disk_full { Obstacle::Disk } else { Obstacle::Slots });
        }
        if is_safe(&contest) { Ok(()) } else { Err(Obstacle::Probes) }
    }

    fn covers(&self, now: &Demand, next: &Demand, _sandbox: bool) -> bool {
        now.want >= next.want / 2.0
    }

    fn stretches(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> bool {
        let contest = Contest::new(self.0, applicant, load);
        contest.rivals().map(|it| it.demand.want).sum::<f64>() < self.0.last_wave * load.cores && is_safe(&contest)
    }
}

/// It has been busy for longer than unknown work should need. If it spins until a quorum has started, then
/// holding the rest of that quorum stalls it, and gets it killed.
fn may_await_its_peers(start: &Entrant<'_>, tuning: &Tuning) -> bool {
    let demand = &start.demand;
    let is_late = demand.age >= tuning.unknown_need * demand.budget.unwrap_or(tuning.blind_budget);
    start.standing == Standing::Starting && demand.work.is_none() && demand.want >= tuning.quiet && is_late
}

/// Until the disk stalls, only starts that have yet to show their effect on it count.
fn disk_is_full(contest: &Contest<'_>) -> bool {
    let Contest { tuning, applicant: Applicant { demand: own, .. }, load, .. } = contest;
    let counts = |it: &&Entrant<'_>| it.demand.on_disk && (load.disk_stalled || it.demand.age < tuning.fade);
    (own.on_disk || own.work.is_none()) && contest.rivals().filter(counts).count() >= tuning.disk_depth
}

/// The wait shows that the rest of the storm has arrived.
fn is_last_wave(Contest { tuning, applicant, load, .. }: &Contest<'_>, want: f64) -> bool {
    applicant.waited >= tuning.patience
        && want + load.queued as f64 * applicant.demand.want <= tuning.last_wave * load.free
}

/// Whether the kernel would give the starts much more CPU if the whole queue went. That would come from other work,
/// since what one start takes from another adds nothing to their sum.
fn gains_cpu(contest: &Contest<'_>) -> bool {
    let Contest { tuning, load, supply, .. } = contest;
    let gains_from = |supply: &Supply<'_>| {
        let with = |count: usize| {
            let starts = contest.rivals().map(Entrant::claim).chain([contest.claim().times(count as f64)]);
            let level = supply.level(starts.clone());
            starts.map(|claim| claim.at(level)).sum::<f64>()
        };
        let unpaced = with(load.queued);
        with(0) < (tuning.share * unpaced).max((tuning.floor * load.cores).min(0.99 * unpaced))
    };
    gains_from(supply) && gains_from(&supply.at_least(PODS_SHARE * load.cores))
}

/// Progress. The pods that fill the node may be waiting for this one, or may take far longer than it would.
fn is_worth_a_try(Contest { tuning, applicant, load, peers, .. }: &Contest<'_>, fullness: f64) -> bool {
    let mut busy = peers.iter().map(|it| &it.demand).filter(|it| it.want >= tuning.quiet);
    let few = if applicant.first { load.firsts } else { load.queued } <= tuning.few;
    let wait = tuning.patience * if few { 1.0 } else { tuning.reluctance.powf((fullness - 1.0).max(0.0)) };
    busy.clone().all(|it| it.age >= wait) && (applicant.first || busy.any(|it| it.work.is_none()))
}
