//! How much work a container likely has left, and the most that it may have. Its probe sets the most, and only evidence
//! that it is far lighter than that brings it down.

use crate::pacer::{
    ContainerFacts, Name, PodFacts, Role, Tuning,
    load::{Activity, Course, Demand},
    pods::{trust::Belief, weights::Expectation},
};

/// What is known of one container, from which its remaining work is estimated. The container need not have been created
/// yet.
#[derive(Clone, Copy, Debug)]
pub struct WorkEstimate<'a> {
    pub expected: Expectation,
    facts: Option<&'a ContainerFacts>,
    /// The age at which a probe can kill it.
    pub budget: Option<f64>,
    /// Its pod's probes cannot be seen.
    blind: bool,
    /// It is of a kind that is usually brief, whatever its probes allow: an init container, a native sidecar, or part of
    /// a task.
    brief: bool,
    /// Seconds since it started, and how many of them it lost in waiting for a CPU.
    pub age: f64,
    pub delay: f64,
    /// In core-seconds.
    pub done: f64,
}

/// The seconds that a container's probes allow for its start, if that is so little that nobody seems to have set them
/// for one. That is how Kubernetes' defaults are, and teams change those only for a start that fails them.
pub fn slight_allowance(facts: &ContainerFacts) -> Option<f64> {
    let liveness = facts.liveness.filter(|_| !facts.has_startup_probe)?;
    let delay = liveness.delay.max(facts.ready_delay);
    (delay < liveness.grace).then_some(delay.as_secs_f64())
}

impl<'a> WorkEstimate<'a> {
    /// For a container that has not run yet. `task` says that its pod runs to completion.
    pub fn new(expected: Expectation, pod: Option<&'a PodFacts>, container: &Name, task: bool) -> Self {
        let facts = pod.and_then(|pod| pod.container(container));
        let early = facts.and_then(|it| it.liveness).filter(|_| expected.works_after_ready);
        let budget = early.map(|it| it.delay + it.grace).or(facts.and_then(|it| it.budget));
        Self {
            expected,
            facts,
            budget: budget.map(|budget| budget.as_secs_f64()),
            blind: pod.is_none(),
            brief: task || facts.is_some_and(|it| it.role != Role::Main),
            age: 0.0,
            delay: 0.0,
            done: 0.0,
        }
    }

    /// For a container that wants `want` cores, and `most_want` at the most, once it has slept for `pause` seconds more.
    pub fn demand(&self, want: f64, most_want: f64, pause: f64, tuning: &Tuning) -> Demand {
        let Self { expected, age, done, .. } = *self;
        // Work of under a core-second was learned with its want averaged over a whole second, so it takes no longer
        // than that.
        let seconds =
            |work: f64, want: f64| (work - done).max(0.0) / want.max(if expected.work < 1.0 { 1.0 } else { 1e-3 });
        let (learned, progress) = (seconds(expected.work, want), age - self.delay);
        let known = expected.known && done <= tuning.variation * expected.work + tuning.begun;
        // A probe that cannot be seen is taken to be tight, and an unknown start to be half way through.
        let length = progress + pause + learned;
        let assumed = tuning.blind_budget.max(if known { length } else { 2.0 * length } / tuning.need);
        let deadline = self.budget.or(self.blind.then_some(assumed)).map(|it| it - age).filter(|it| *it > 0.0);
        let probe = self.budget.filter(|budget| age < *budget);
        let budget = probe.unwrap_or(assumed);
        let by_probe = |pause: f64| (tuning.need * budget - progress - pause).max((budget - age - pause) / 2.0);

        let light = self.light_work(most_want, tuning).filter(|_| !known);
        let likely = match probe {
            _ if known => learned.min(probe.map_or(f64::MAX, |budget| (budget - age - pause).max(0.0))),
            _ if self.brief => learned.max(seconds(2.0 * done, want)).max(tuning.fade),
            Some(_) => {
                let usual = (tuning.usual_need * budget - progress - pause).max(by_probe(pause) / 4.0);
                usual.max(learned).min(light.map_or(f64::MAX, |work| seconds(work, most_want) / 2.0))
            }
            None => learned.max(seconds(2.0 * done, want)).max(tuning.usual_need * assumed),
        };

        let sure_pause = if expected.is_confirmed { pause } else { 0.0 };
        let by_weight = seconds(expected.work, most_want).min(budget - age - sure_pause);
        let most_work = match known {
            true if expected.is_confirmed || self.brief => Some(tuning.variation * expected.work),
            true => Some(tuning.doubt * expected.work + tuning.light_work),
            false if self.brief => Some(done + likely * most_want),
            false => light.filter(|_| expected.belief == Belief::Trusted),
        };
        let worst = by_probe(sure_pause).max(by_weight).min(most_work.map_or(f64::MAX, |it| seconds(it, most_want)));
        Demand {
            likely: Course {
                want: if light.is_some() && done < tuning.begun { want.min(tuning.light_want) } else { want },
                pause,
                left: likely,
            },
            worst: Course { want: most_want, pause: sure_pause, left: worst },
            known,
            seems_light: light.is_some() && !self.brief,
            by_probe: probe.is_some() && !known && !self.brief,
            deadline,
            age,
            activity: Activity::Working,
            patience: if self.is_sure_to_work(tuning) {
                (tuning.sleep * budget).min(tuning.longest_sleep)
            } else {
                0.0
            },
            on_disk: expected.on_disk,
        }
    }

    /// The most core-seconds that it has to do, if its probes say that it is light and no start has said otherwise.
    fn light_work(&self, want: f64, tuning: &Tuning) -> Option<f64> {
        let allowance = slight_allowance(self.facts?).filter(|_| self.expected.belief != Belief::Belied)?;
        let most = tuning.light_work + tuning.allowance * allowance * want;
        (self.done.max(self.expected.work) < most / 2.0).then_some(most)
    }

    /// Whether, if it is quiet, it has work ahead. A pod that no probe has looked at yet may just be light.
    fn is_sure_to_work(&self, tuning: &Tuning) -> bool {
        let is_asked = |it: &ContainerFacts| {
            it.probed && !it.ready_early && it.ready_delay.as_secs_f64() <= self.age.max(tuning.patience)
        };
        !self.brief && (self.expected.work >= tuning.begun || self.facts.is_some_and(is_asked))
    }

    /// For a container that has yet to be started.
    pub fn ahead(&self, tuning: &Tuning) -> Demand {
        let Expectation { want, most_want, pause, overslept, .. } = self.expected;
        Demand { activity: Activity::Asleep { overdue: overslept }, ..self.demand(want, most_want, pause, tuning) }
    }
}
