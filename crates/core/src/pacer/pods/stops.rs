//! Tells a probe's kill from any other stop of a container that was starting.

use std::time::Duration;

use super::Pods;
use crate::pacer::{Name, Repayment, Time, Transition};

/// The kubelet may hear of a deletion before the watch does, so a stop is judged this much later.
pub const VERDICT: Duration = Duration::from_secs(2);
/// The kubelet counts a probe's initial delay in whole seconds, from a start that cripace hears of a little late.
const SLACK: Duration = Duration::from_millis(1500);

impl Pods {
    pub(super) fn container_stopped(&mut self, id: &Name, now: Time) {
        self.end_loans(now, Repayment::Ended, |loan| loan.id == *id);
        self.facts.note_stop(id);
        self.starts.values_mut().for_each(|start| start.note_stop(id));
        let mut starts = self.starts.iter_mut();
        let stopped = starts.find_map(|(uid, start)| {
            let facts = self.facts.get(uid);
            Some((start.earliest_kill(id, facts), start.take_stopped(id, facts, now, &self.tuning)?))
        });
        let was_due = stopped.filter(|(earliest, run)| earliest.is_some_and(|earliest| run.took + SLACK >= earliest));
        self.stops.extend(was_due.map(|(_, run)| (now, run)));
    }

    /// It was the probe's doing if the pod lives on.
    pub(super) fn judge_stops(&mut self, now: Time) {
        while let Some((at, mut run)) = self.stops.pop_front_if(|(at, _)| now >= at.saturating_add(VERDICT)) {
            (run.killed, run.ago) = (true, now - at);
            if self.facts.get(&run.pod.uid).is_some_and(|facts| !facts.deleted) {
                self.announce(&run.pod.uid.clone(), Transition::Ran(run.into()));
            }
        }
    }
}
