//! The pods that are measured: those that are starting, and those that go on working after they are up.

mod hindrance;
mod member;
mod meter;
mod start;

use std::collections::BTreeMap;

pub(super) use self::{meter::want, start::Start};
use super::{Name, Tuning, profiles::Glimpse};

/// By UID.
pub(super) type Starts = BTreeMap<Name, Start>;

/// What each container that is under way has shown so far, with its pod's kin and its name.
pub(super) fn glimpses<'a>(
    starts: &'a Starts,
    tuning: &'a Tuning,
) -> impl Iterator<Item = (&'a Name, &'a Name, Glimpse)> {
    starts.values().flat_map(move |start| {
        let seen = start.members.iter().filter(|member| !member.recovered);
        // One that has taught its cost is serving by now.
        let seen = seen.filter(|member| member.taught.is_none() || member.meter.quiet == 0.0);
        seen.map(move |member| (&start.kin, &member.spec.name, member.meter.glimpse(tuning)))
    })
}
