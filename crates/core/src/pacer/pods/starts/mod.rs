//! The pods that are measured: those that are starting, and those that go on working after they are up.

mod estimate;
mod member;
mod meter;
mod slowdown;
mod start;

use std::collections::BTreeMap;

pub use self::{
    estimate::WorkEstimate,
    meter::want,
    start::{Observation, Start},
};
use super::{facts::Facts, weights::SeenSoFar};
use crate::pacer::{Name, Tuning};

/// By UID.
pub type Starts = BTreeMap<Name, Start>;

/// What each container that is under way has shown so far, with its pod's template and its name.
pub fn seen_in_starts<'a>(
    starts: &'a Starts,
    facts: &'a Facts,
    tuning: &'a Tuning,
) -> impl Iterator<Item = (&'a Name, &'a Name, SeenSoFar)> {
    starts.values().flat_map(move |start| {
        let seen = start.members.iter().filter(|member| !member.recovered);
        // A container whose weight has been learned is serving by now, so its further work is no part of a start.
        let seen = seen.filter(|member| member.taught.is_none() || member.meter.quiet == 0.0);
        seen.map(move |member| {
            (
                &start.template,
                &member.spec.name,
                member.meter.seen_so_far(member.awaits_probe(facts.current(&start.spec.uid)), tuning),
            )
        })
    })
}
