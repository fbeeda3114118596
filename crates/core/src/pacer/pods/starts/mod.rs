//! The pods that are measured: those that are starting, and those that go on working after they are up.

mod hindrance;
mod member;
mod meter;
mod outlook;
mod start;

use std::collections::BTreeMap;

pub use self::{
    meter::want,
    outlook::Outlook,
    start::{Observation, Start},
};
use super::{facts::Facts, profiles::Sighting};
use crate::pacer::{Name, Tuning};

/// By UID.
pub type Starts = BTreeMap<Name, Start>;

/// What each container that is under way has shown so far, with its pod's template and its name.
pub fn sightings<'a>(
    starts: &'a Starts,
    facts: &'a Facts,
    tuning: &'a Tuning,
) -> impl Iterator<Item = (&'a Name, &'a Name, Sighting)> {
    starts.values().flat_map(move |start| {
        let seen = start.members.iter().filter(|member| !member.recovered);
        // One that has taught its cost is serving by now.
        let seen = seen.filter(|member| member.taught.is_none() || member.meter.quiet == 0.0);
        seen.map(move |member| {
            (
                &start.template,
                &member.spec.name,
                member.meter.sighting(member.awaits_probe(facts.current(&start.spec.uid)), tuning),
            )
        })
    })
}
