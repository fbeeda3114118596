//! The node as one applicant would meet it.

use super::{Applicant, Claim, Demand, Entrant, Load, Standing, shares::Supply};
use crate::pacer::Tuning;

pub(super) struct Contest<'a> {
    pub tuning: &'a Tuning,
    pub applicant: &'a Applicant<'a>,
    pub load: &'a Load<'a>,
    pub supply: Supply<'a>,
    /// The starts that will be at work when it is: those that end soon enough to be worth its wait, and the rest.
    pub peers: Vec<&'a Entrant<'a>>,
    pub lasting: Vec<&'a Entrant<'a>>,
}

impl<'a> Contest<'a> {
    pub fn new(tuning: &'a Tuning, applicant: &'a Applicant<'a>, load: &'a Load<'a>) -> Self {
        let own = &applicant.demand;
        let ends = |it: &Demand| it.remaining().map_or(f64::MAX, |remaining| it.pause + remaining);
        let meets = |it: &&Entrant<'_>| {
            let overlaps = it.demand.pause < ends(own) + tuning.fade && ends(&it.demand) >= own.pause;
            // Pods that are stuck count against their own workload, or all of it would pile up behind them.
            let counts = !it.standing.is_stuck() || (applicant.sandbox.is_some() && it.workload == applicant.workload);
            it.uid != applicant.uid && overlaps && counts
        };
        // A start whose work is unknown is taken to be half way through.
        let horizon = own.duration(tuning).map_or(f64::MAX, |duration| tuning.outlasts * duration.max(1.0));
        let is_peer = |it: &&Entrant<'_>| {
            it.standing != Standing::Expired && it.demand.remaining().unwrap_or(it.demand.busy) <= horizon
        };
        let (peers, lasting) = load.entrants.iter().filter(meets).partition(is_peer);
        Self { tuning, applicant, load, supply: Supply::new(load.free, load.neighbours), peers, lasting }
    }

    pub fn rivals(&self) -> impl Iterator<Item = &'a Entrant<'a>> + Clone {
        self.peers.iter().chain(&self.lasting).copied()
    }

    pub fn claim(&self) -> Claim {
        Claim::new(self.applicant.demand.want, self.applicant.request)
    }
}

impl Entrant<'_> {
    pub(in crate::pacer) fn claim(&self) -> Claim {
        Claim::new(self.demand.want, self.request)
    }
}

impl Demand {
    /// Seconds of work that it has before it at solo speed, if that is known.
    pub(super) fn remaining(&self) -> Option<f64> {
        // A burst shorter than a second has its want spread over one.
        self.work.map(|work| (work - self.done).max(0.0) / if work < 1.0 { 1.0 } else { self.want.max(1e-3) })
    }

    /// The same, or else a guess from its probe.
    pub(super) fn duration(&self, tuning: &Tuning) -> Option<f64> {
        self.remaining().or_else(|| Some(self.budget(tuning)? * tuning.unknown_need))
    }

    /// Without the watch, it is taken to have a probe that leaves it the slack that is assumed of unknown work.
    pub(super) fn budget(&self, tuning: &Tuning) -> Option<f64> {
        let solo = Self { done: 0.0, ..*self }.remaining().map(|work| self.pause + work);
        if self.blind { Some(solo.map_or(tuning.blind_budget, |solo| solo / tuning.unknown_need)) } else { self.budget }
    }
}
