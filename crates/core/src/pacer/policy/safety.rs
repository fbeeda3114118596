//! Whether one more start leaves every start time to pass its probe, even if each has as much work as it could have.

use std::cell::LazyCell;

use super::projection::{Projected, Projection};
use crate::pacer::{
    Tuning,
    load::{Activity, Claim, Course, Demand, Supply},
};

/// A delay of this share is no delay. It lets a pod with next to no work pass a start that has no time to spare.
const NEGLIGIBLE: f64 = 0.003;
/// The core-seconds that the runtime spends on one pod, ahead of all pods. Many light pods add up to a long delay.
const RUNTIME_WORK: f64 = 0.4;

/// A start that competes for the CPUs with the pod that asks for room.
#[derive(Clone, Copy)]
pub struct Competitor {
    claim: Claim,
    demand: Demand,
}

impl Competitor {
    pub fn new(demand: Demand, request: f64) -> Self {
        Self { claim: Claim::new(demand.worst.want, request), demand }
    }

    fn at_worst(&self) -> Projected {
        Projected { claim: self.claim, pause: self.demand.worst.pause, left: self.demand.worst.left }
    }

    /// When it must be up, or `None` if no probe can kill it. `speed` is the share of its full speed that it would have
    /// with no other start.
    fn due(&self, speed: f64, tuning: &Tuning) -> Option<f64> {
        let (Course { pause, left, .. }, deadline) = (self.demand.worst, self.demand.deadline?);
        // If other work slows a start even when it is alone, its owner has presumably allowed for that. So it may be
        // slowed a little more.
        Some(deadline.max(pause + left / speed * (1.0 + tuning.crowded * (1.0 - speed))))
    }
}

pub fn is_safe(own: Competitor, competitors: &[Competitor], supply: Supply<'_>, tuning: &Tuning) -> bool {
    let (all, supply) = (|| competitors.iter().chain([&own]), supply.times(1.0 - tuning.headroom));
    if supply.level(all().map(|it| it.claim)).is_infinite() {
        return true;
    }
    let alone = |it: &Competitor| it.at_worst().speed(supply.level([it.claim].into_iter()));
    let is_endless = |it: &&Competitor| {
        let own_time = own.demand.deadline.unwrap_or(f64::MAX);
        it.demand.activity == Activity::Spinning || it.demand.likely.left > tuning.endless * own_time
    };
    let beside_endless = supply.level(competitors.iter().filter(is_endless).chain([&own]).map(|it| it.claim));
    let own_due = own.due(own.at_worst().speed(beside_endless), tuning);
    let dues: Vec<Option<f64>> = competitors.iter().map(|it| it.due(alone(it), tuning)).chain([own_due]).collect();
    let Some(horizon) = dues.iter().flatten().copied().reduce(f64::max) else { return true };

    let runtime = Projected { claim: Claim::new(1.0, f64::from(u16::MAX)), pause: 0.0, left: RUNTIME_WORK };
    let with = Projection::new(supply, all().map(Competitor::at_worst).chain([runtime])).until(2.0 * horizon);
    let late: Vec<usize> = (0..)
        .zip(with.iter().zip(dues))
        .filter(|(_, (up, due))| due.is_some_and(|due| **up > due * (1.0 + NEGLIGIBLE)))
        .map(|(place, _)| place)
        .collect();
    // Waiting helps only if it changes the result. It does not help a start that is late even without this pod. Nor
    // does it help this pod, if it would be late even after the other starts had ended.
    let is_no_later = |with: Option<&f64>, otherwise: Option<&f64>| {
        with.zip(otherwise).is_some_and(|(with, otherwise)| *with <= otherwise * (1.0 + NEGLIGIBLE))
    };
    let at_best = || {
        let endless = competitors.iter().filter(is_endless).map(Competitor::at_worst);
        Projection::new(supply, [own.at_worst(), runtime].into_iter().chain(endless)).until(2.0 * horizon)
    };
    if late.contains(&competitors.len()) && !is_no_later(with.get(competitors.len()), at_best().first()) {
        return false;
    }
    let without =
        LazyCell::new(|| Projection::new(supply, competitors.iter().map(Competitor::at_worst)).until(2.0 * horizon));
    late.into_iter()
        .filter(|place| *place < competitors.len())
        .all(|place| is_no_later(with.get(place).filter(|up| up.is_finite()), without.get(place)))
}
