//! Protect: whether every start would still fit in its probe's budget with one more.

use super::{Demand, Entrant, contest::Contest};
use crate::pacer::Tuning;

pub(super) fn is_safe(contest: &Contest<'_>) -> bool {
    let Contest { tuning, applicant, load, supply, .. } = contest;
    let (own, claim) = (&applicant.demand, contest.claim());
    if load.free - contest.rivals().map(|it| it.demand.want).sum::<f64>() >= tuning.idle.min(own.want) {
        return true;
    }
    let level = supply.level(contest.rivals().map(Entrant::claim).chain([claim]));

    // A guess at its own work keeps a workload's first pod for no longer than a kill would.
    let has_waited = own.budget(tuning).is_some_and(|budget| applicant.waited >= tuning.gamble * budget);
    let gambles = applicant.first && own.work.is_none() && has_waited;
    let alone = || claim.at(supply.level(contest.lasting.iter().map(|it| it.claim()).chain([claim])));
    if !gambles && falls_short(own, claim.at(level), alone, tuning) {
        return false;
    }

    // With no probe to guess from, one of a few first pods is given the benefit of the doubt.
    let is_doubtful = applicant.first && load.firsts <= tuning.few;
    let duration =
        own.duration(tuning).unwrap_or(if is_doubtful { tuning.unknown_need * tuning.blind_budget } else { f64::MAX });
    !contest.rivals().filter(|it| it.demand.want >= tuning.quiet).any(|other| {
        let (claim, demand) = (other.claim(), &other.demand);
        let matters = demand.budget(tuning).is_some_and(|budget| duration > tuning.brief * (budget - demand.age));
        matters && falls_short(demand, claim.at(level), || claim.at(supply.level([claim].into_iter())), tuning)
    })
}

/// Whether a probe might kill a start that `gets` so many cores, and would not if it got what it would `alone`.
fn falls_short(start: &Demand, gets: f64, alone: impl FnOnce() -> f64, tuning: &Tuning) -> bool {
    let Some(budget) = start.budget(tuning).filter(|_| gets < start.want) else { return false };
    let (alone, left) = (alone(), budget - start.age - start.pause);
    // Learned work that cannot fit includes work that follows a passed probe.
    let known = start.work.filter(|work| *work < alone * budget);
    let guess = (tuning.unknown_need * start.want).min(tuning.crowded_need * alone) * budget;
    let is_hopeless = left <= 0.0 || known.unwrap_or(guess) - start.done >= alone * left;
    let need = known.map_or(guess, |work| work * tuning.variation) - start.done;
    !is_hopeless && gets < 0.999 * alone && gets * left < need
}
