//! Whether one more start leaves every start time to pass its probe, even if each has as much work as it could have.

use std::cell::LazyCell;

use super::{
    node::{Activity, Demand},
    projection::{Projected, Projection},
    shares::{Claim, Supply},
};
use crate::pacer::Tuning;

/// A delay of this share is no delay. It lets a pod with next to no work pass a start that has no time to spare.
const NEGLIGIBLE: f64 = 0.003;
/// The core-seconds that the runtime spends on one pod, ahead of all pods. Many light pods add up to a long delay.
const RUNTIME_WORK: f64 = 0.4;

/// A start as one applicant would meet it.
#[derive(Clone, Copy)]
pub struct Rival {
    pub claim: Claim,
    pub demand: Demand,
}

impl Rival {
    fn at_worst(&self) -> Projected {
        Projected { claim: self.claim, pause: self.demand.pause, left: self.demand.left.most }
    }

    /// By when it must be up. `speed` is the best that waiting for other starts could give it.
    fn due(&self, speed: f64, tuning: &Tuning) -> Option<f64> {
        let Demand { pause, left, deadline, .. } = self.demand;
        let deadline = deadline.filter(|deadline| pause + left.least / speed < *deadline)?;
        // Where other work slows it even alone, its owner has presumably allowed for that, and so for a little more.
        Some(deadline.max(pause + left.most / speed * (1.0 + tuning.crowded * (1.0 - speed))))
    }
}

pub fn is_safe(own: Rival, rivals: &[Rival], supply: Supply<'_>, tuning: &Tuning) -> bool {
    let (all, supply) = (|| rivals.iter().chain([&own]), supply.times(1.0 - tuning.headroom));
    if supply.level(all().map(|it| it.claim)).is_infinite() {
        return true;
    }
    let alone = |it: &Rival| it.at_worst().speed(supply.level([it.claim].into_iter()));
    let is_endless = |it: &&Rival| {
        let own_time = own.demand.deadline.unwrap_or(f64::MAX);
        it.demand.activity == Activity::Spinning || it.demand.left.likely > tuning.endless * own_time
    };
    let beside_endless = supply.level(rivals.iter().filter(is_endless).chain([&own]).map(|it| it.claim));
    let own_due = own.due(own.at_worst().speed(beside_endless), tuning);
    let dues: Vec<Option<f64>> = rivals.iter().map(|it| it.due(alone(it), tuning)).chain([own_due]).collect();
    let Some(horizon) = dues.iter().flatten().copied().reduce(f64::max) else { return true };

    let runtime = Projected { claim: Claim::new(1.0, f64::from(u16::MAX)), pause: 0.0, left: RUNTIME_WORK };
    let with = Projection::new(supply, all().map(Rival::at_worst).chain([runtime])).until(2.0 * horizon);
    let late: Vec<usize> = (0..)
        .zip(with.iter().zip(dues))
        .filter(|(_, (up, due))| due.is_some_and(|due| **up > due * (1.0 + NEGLIGIBLE)))
        .map(|(place, _)| place)
        .collect();
    // What is late in any case is no reason to wait: a start even without the applicant, or the applicant even when
    // every start that will end has ended.
    let is_no_later = |with: Option<&f64>, otherwise: Option<&f64>| {
        with.zip(otherwise).is_some_and(|(with, otherwise)| *with <= otherwise * (1.0 + NEGLIGIBLE))
    };
    let at_best = || {
        let endless = rivals.iter().filter(is_endless).map(Rival::at_worst);
        Projection::new(supply, [own.at_worst(), runtime].into_iter().chain(endless)).until(2.0 * horizon)
    };
    if late.contains(&rivals.len()) && !is_no_later(with.get(rivals.len()), at_best().first()) {
        return false;
    }
    let without = LazyCell::new(|| Projection::new(supply, rivals.iter().map(Rival::at_worst)).until(2.0 * horizon));
    late.into_iter()
        .filter(|place| *place < rivals.len())
        .all(|place| is_no_later(with.get(place).filter(|up| up.is_finite()), without.get(place)))
}
