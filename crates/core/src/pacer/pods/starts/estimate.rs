//! How much work a container may have left: from what was learned of it or, failing that, from its probe.

use crate::pacer::{
    Tuning,
    pods::weights::Expectation,
    policy::{Activity, Demand, TimeLeft},
};

/// What is known of one container, from which its remaining work is estimated. The container need not have been created
/// yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct WorkEstimate {
    pub expected: Expectation,
    /// The age at which a probe can kill it.
    pub budget: Option<f64>,
    /// Its pod's probes cannot be seen.
    pub blind: bool,
    /// It is of a kind that is usually brief, whatever its probes allow: an init container, a native sidecar, or part of a task.
    pub brief: bool,
    /// Seconds since it started, and how many of them it lost in waiting for a CPU.
    pub age: f64,
    pub delay: f64,
    /// In core-seconds.
    pub done: f64,
}

impl WorkEstimate {
    /// For a container that wants `want` cores, once it has slept for `pause` seconds more.
    pub fn demand(&self, want: f64, pause: f64, tuning: &Tuning) -> Demand {
        let Self { expected, age, done, .. } = *self;
        // A start that must miss its probe anyway is not held for it. So a wrong weight of that kind would end pacing.
        let would_miss = |budget: f64| expected.pause + expected.work / want.max(1.0) > budget;
        if expected.is_shared && self.budget.is_some_and(would_miss) {
            let unknown = Expectation { known: false, is_shared: false, work: 0.0, pause: 0.0, ..expected };
            return Self { expected: unknown, ..*self }.demand(want, 0.0, tuning);
        }
        // Work of under a core-second was learned with its want averaged over a whole second, so it takes no longer
        // than that.
        let seconds = |work: f64| work.max(0.0) / if expected.work < 1.0 { want.max(1.0) } else { want.max(1e-3) };
        let (learned, progress) = (seconds(expected.work - done), age - self.delay + pause);
        let known = expected.known && done <= tuning.variation * expected.work + tuning.begun;
        // A probe that cannot be seen is taken to be tight, and an unknown start to be half way through.
        let assumed =
            tuning.blind_budget.max(if known { progress + learned } else { 2.0 * (progress + learned) } / tuning.need);
        let budget = self.budget.or(self.blind.then_some(assumed));
        let by_probe = |budget: f64| (tuning.need * budget - progress).max((budget - age - pause) / 2.0);

        let probe = self.budget.filter(|budget| age < *budget && !self.brief && !known);
        let left = if known {
            let most = if expected.is_doubtful { tuning.doubt } else { tuning.variation };
            let most = seconds(most * expected.work - done);
            let most = budget.map_or(most, |budget| most.min(by_probe(budget).max(learned) * tuning.known_margin));
            TimeLeft { least: seconds(expected.work / tuning.variation - done), likely: learned, most }
        } else if let Some(budget) = probe {
            let most = by_probe(budget);
            TimeLeft { least: 0.0, likely: (tuning.usual_need * budget - progress).max(most / 4.0).max(learned), most }
        } else {
            let seen = seconds(done.max(expected.work));
            let least = if self.brief { tuning.fade } else { tuning.usual_need * assumed };
            TimeLeft {
                least: 0.0,
                likely: seen.max(least),
                most: if self.brief { seen.max(least) } else { by_probe(assumed) },
            }
        };
        let deadline = budget.map(|budget| budget - age).filter(|deadline| *deadline > 0.0);
        Demand {
            want,
            pause,
            left,
            known,
            by_probe: probe.is_some(),
            deadline,
            age,
            on_disk: expected.on_disk,
            ..Demand::default()
        }
    }

    /// For a container that has yet to be started.
    pub fn ahead(&self, tuning: &Tuning) -> Demand {
        let Expectation { want, pause, overslept, .. } = self.expected;
        Demand { activity: Activity::Asleep { overdue: overslept }, ..self.demand(want, pause, tuning) }
    }
}

impl Demand {
    /// The same for a container that is started so many `seconds` from now.
    pub fn after(self, seconds: f64) -> Self {
        Self { pause: self.pause + seconds, deadline: self.deadline.map(|deadline| deadline + seconds), ..self }
    }

    /// For two containers of one pod. The one with the most work leads, except that of two whose work is only guessed
    /// from their probes the one with the shorter probe does: a sidecar's often allows ten minutes.
    pub fn and(self, other: Self) -> Self {
        let leads = if self.by_probe && other.by_probe {
            self.deadline <= other.deadline
        } else {
            self.want * self.left.likely >= other.want * other.left.likely
        };
        let (lead, rest) = if leads { (self, other) } else { (other, self) };
        // The other container's deadline counts instead, if it allows less slowing down than the leader's does.
        let scaled = rest
            .deadline
            .filter(|_| rest.left.most > 0.0)
            .map(|deadline| lead.pause + (deadline - rest.pause) * (lead.left.most / rest.left.most).max(1.0));
        Self {
            want: lead.want.max(rest.want),
            deadline: lead.deadline.into_iter().chain(scaled).reduce(f64::min),
            known: lead.known && rest.known,
            on_disk: lead.on_disk || rest.on_disk,
            activity: if rest.activity == Activity::Working && rest.want >= lead.want {
                rest.activity
            } else {
                lead.activity
            },
            ..lead
        }
    }
}
