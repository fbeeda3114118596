//! One container of a start: whether it is up, what it asks of the node, and what it teaches.

use std::time::Duration;

use super::{
    estimate::{WorkEstimate, slight_allowance},
    meter::Meter,
    slowdown::Slowdown,
};
use crate::pacer::{
    ContainerFacts, ContainerSpec, Cost, Name, Outcome, PodFacts, Role, State, Time, Tuning,
    load::{Activity, Course, Demand},
    pods::weights::{Expectation, Lesson, outruns},
};

/// A container whose cgroup cannot be read counts as starting for this long.
const UNMEASURED: Duration = Duration::from_secs(10);
/// A watch that has not shown a container this long after its start is not believed.
const UNSEEN: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Member {
    pub spec: ContainerSpec,
    /// Its ID and the time, once the runtime has started it.
    pub running: Option<(Name, Time)>,
    pub meter: Meter,
    pub slowdown: Slowdown,
    /// The record has been told that it is up, or that it has ended.
    pub reported: bool,
    /// As of the last sample.
    pub expected: Expectation,
    pub was_unknown: bool,
    /// It was running before the pacer was there, so its meter has missed some or all of its work.
    pub recovered: bool,
    /// It is an init container that the kubelet has gone past, which the API may not show yet.
    pub passed: bool,
    /// The kubelet has stopped it.
    pub stopped: bool,
    /// Its age when only its liveness probe was left to wait on it.
    passed_startup: Option<f64>,
    /// It has been Ready, and whether it has since ceased to be.
    was_ready: bool,
    relapsed: bool,
    /// The cost that was last learned from it.
    pub taught: Option<Cost>,
}

impl Member {
    pub fn new(spec: ContainerSpec, expected: Expectation) -> Self {
        Self {
            spec,
            running: None,
            meter: Meter::default(),
            slowdown: Slowdown::default(),
            reported: false,
            expected,
            was_unknown: !expected.known,
            recovered: false,
            passed: false,
            stopped: false,
            passed_startup: None,
            was_ready: false,
            relapsed: false,
            taught: None,
        }
    }

    pub fn has_id(&self, id: &Name) -> bool {
        self.running.as_ref().is_some_and(|(own, _)| own == id)
    }

    fn facts<'a>(&self, pod: Option<&'a PodFacts>) -> Option<&'a ContainerFacts> {
        pod?.container(&self.spec.name)
    }

    /// The state of the very container that was started: after a kill or a reboot the API shows the old one as ready.
    pub fn state(&self, pod: Option<&PodFacts>) -> Option<State> {
        let facts = self.facts(pod)?;
        let shown = (facts.id.as_ref() == Some(&self.running.as_ref()?.0)).then_some(facts.state);
        if self.passed { Some(State::Succeeded) } else { shown }
    }

    pub fn has_ended(&self, pod: Option<&PodFacts>) -> bool {
        matches!(self.state(pod), Some(State::Succeeded | State::Failed))
    }

    /// Whether the API will say when it is up. An init container is not up but done.
    fn has_api_verdict(&self, pod: Option<&PodFacts>) -> bool {
        self.facts(pod).is_some_and(|facts| facts.probed || facts.role == Role::Init)
    }

    pub fn awaits_probe(&self, pod: Option<&PodFacts>) -> bool {
        self.has_api_verdict(pod) && matches!(self.state(pod), None | Some(State::Absent | State::Running))
    }

    pub fn has_passed_probe(&self, pod: Option<&PodFacts>) -> bool {
        self.has_api_verdict(pod) && self.state(pod) == Some(State::Ready)
    }

    pub fn age(&self, now: Time) -> f64 {
        self.running.as_ref().map_or(0.0, |(_, since)| now.saturating_sub(*since).as_secs_f64())
    }

    /// It has done its work and gone quiet, or has been quiet for so long that it seems to have none.
    pub fn has_settled(&self, tuning: &Tuning) -> bool {
        let begun = self.recovered || (self.meter.has_begun(tuning) && !self.has_work_after_ready());
        self.meter.quiet >= if begun { tuning.settled } else { self.expected.pause + tuning.fade }
    }

    /// It is an init container that has been idle for a while and has not ended, so it waits for something.
    pub fn waits_in_init(&self, pod: Option<&PodFacts>, tuning: &Tuning) -> bool {
        self.facts(pod).is_some_and(|it| it.role == Role::Init)
            && self.state(pod) == Some(State::Running)
            && self.meter.measured - self.meter.busy >= tuning.settled
    }

    /// It is known to go on with its start once it is Ready, and has yet to do most of that.
    fn has_work_after_ready(&self) -> bool {
        self.expected.works_after_ready && self.meter.work < self.expected.work / 2.0
    }

    /// Whether, if it is quiet, it has yet to do its work. One that has done about as much as its like has not.
    fn has_work_ahead(&self, known: bool, tuning: &Tuning) -> bool {
        let is_short = self.meter.work < self.expected.work / tuning.variation / 2.0;
        let is_unbegun = !self.meter.has_begun(tuning) && (is_short || self.expected.work < tuning.begun);
        self.has_work_after_ready() || if known { is_short } else { is_unbegun }
    }

    /// It is not up yet, and has done far more work than its probes seem to have been set for.
    pub fn belies_probe(&self, pod: Option<&PodFacts>, tuning: &Tuning) -> bool {
        self.taught.is_none()
            && self.was_unknown
            && self.meter.work >= tuning.light_work / 2.0
            && self.facts(pod).and_then(slight_allowance).is_some()
    }

    pub fn outcome(&self, pod: Option<&PodFacts>, now: Time, tuning: &Tuning) -> Option<Outcome> {
        let age = now.saturating_sub(self.running.as_ref()?.1);
        let quiet = if self.meter.measured == 0.0 { age >= UNMEASURED } else { self.has_settled(tuning) };
        match self.state(pod) {
            Some(State::Succeeded | State::Failed) => Some(Outcome::Ended),
            Some(State::Ready) if self.has_api_verdict(pod) => Some(Outcome::Ready),
            Some(State::Absent | State::Running) if self.has_api_verdict(pod) => None,
            state if state != Some(State::Ready) && self.facts(pod).is_some() && age < UNSEEN => None,
            _ => quiet.then_some(Outcome::Quiet),
        }
    }

    /// The age at which a probe can kill it, while one may still be waiting on its work.
    fn budget(&self, pod: Option<&PodFacts>, now: Time) -> Option<f64> {
        let facts = self.facts(pod).filter(|_| !self.is_ready_after_work(pod))?;
        // The liveness probe of one that works after it is Ready may begin to fail at any moment until then.
        match self.passed_startup.or(self.expected.works_after_ready.then(|| self.age(now))) {
            Some(age) => facts.liveness.map(|it| it.delay.as_secs_f64().max(age) + it.grace.as_secs_f64()),
            None => facts.budget.map(|budget| budget.as_secs_f64()),
        }
    }

    /// The least age at which a probe can have killed it. A startup probe that has passed, or that the kubelet has
    /// skipped, no longer holds the liveness probe back.
    pub fn earliest_kill(&self, pod: Option<&PodFacts>) -> Option<Duration> {
        let facts = self.facts(pod)?;
        let by_liveness = facts.liveness.filter(|_| self.passed_startup.is_some()).map(|it| it.delay + it.grace);
        facts.budget.into_iter().chain(by_liveness).min()
    }

    /// Notes the moment from which only its liveness probe waits on it, and whether it has stayed Ready.
    pub fn follow_probes(&mut self, pod: Option<&PodFacts>, now: Time) {
        self.was_ready |= self.has_passed_probe(pod);
        self.relapsed |= self.was_ready && self.state(pod) == Some(State::Running) && pod.is_some_and(|it| !it.deleted);
        let has_started =
            self.state(pod).is_some() && self.facts(pod).is_some_and(|it| it.started && it.has_startup_probe);
        if has_started || (self.expected.works_after_ready && self.state(pod) == Some(State::Ready)) {
            self.passed_startup = self.passed_startup.or(Some(self.age(now)));
        }
    }

    /// Whether it is Ready by a probe that shows its work to be done, and not merely its port to be open.
    fn is_ready_after_work(&self, pod: Option<&PodFacts>) -> bool {
        self.has_passed_probe(pod)
            && self.facts(pod).is_some_and(|it| !it.ready_early)
            && !self.expected.works_after_ready
    }

    /// `task` says that its pod runs to completion.
    pub fn demand(&self, pod: Option<&PodFacts>, task: bool, now: Time, tuning: &Tuning) -> Demand {
        let (meter, age) = (&self.meter, self.age(now));
        let expected = Expectation { known: self.expected.known && !self.recovered, ..self.expected };
        let mut estimate = WorkEstimate::new(expected, pod, &self.spec.name, task);
        (estimate.budget, estimate.age, estimate.delay, estimate.done) =
            (self.budget(pod, now), age, meter.delay, meter.work);
        let is_unread = meter.measured == 0.0 && age < UNMEASURED.as_secs_f64();
        // One that cannot be measured keeps what was expected of it until its probe passes or, with none, for a while.
        let is_presumed_up = meter.measured == 0.0 && !is_unread && !self.awaits_probe(pod);
        let is_up = self.is_ready_after_work(pod) || self.taught.is_some() || is_presumed_up;
        if !is_up && !self.recovered && self.has_work_ahead(expected.known, tuning) && (meter.quiet > 0.0 || is_unread)
        {
            let pause = if meter.has_begun(tuning) { 0.0 } else { expected.pause };
            let activity = Activity::Asleep { overdue: (meter.unexcused - pause).max(expected.overslept) };
            let demand = estimate.demand(expected.want, expected.most_want, (pause - age).max(0.0), tuning);
            return Demand { activity, ..demand };
        }
        // Its first sample of work covers some time in which it did none, and reads too low.
        let is_ramping = !is_up && meter.quiet == 0.0 && meter.busy < tuning.ramp;
        let want = if meter.want < meter.usual_want / 2.0 || meter.quiet > 0.0 { meter.want } else { meter.usual_want };
        let or_expected = |expected: f64| if is_ramping { want.max(expected) } else { want };
        let demand = Demand {
            on_disk: meter.on_disk || (expected.on_disk && is_ramping),
            ..estimate.demand(or_expected(expected.want), or_expected(expected.most_want), 0.0, tuning)
        };
        if is_up || meter.quiet > 0.0 {
            // Nothing says how long it will go on, so it may be only half way through.
            let [likely, worst] = [age / 4.0, age].map(|left| Course { want, pause: 0.0, left });
            Demand { activity: Activity::Warming, deadline: None, likely, worst, ..demand }
        } else {
            Demand {
                activity: if meter.is_spinning(tuning) { Activity::Spinning } else { Activity::Working },
                ..demand
            }
        }
    }

    /// What can be learned from it now. That is its cost when its probe has passed or, if it has none, when its pod is
    /// `up` and it has gone quiet. A quiet container may only be waiting for something, so its cost is learned again if
    /// much more work follows.
    pub fn lesson(&mut self, pod: Option<&PodFacts>, up: bool, tuning: &Tuning) -> Option<Lesson> {
        let cost = self.meter.whole_cost(tuning);
        let is_due = match self.taught {
            _ if self.is_ready_after_work(pod) || self.state(pod) == Some(State::Succeeded) => self.taught.is_none(),
            taught => up && self.has_settled(tuning) && taught.is_none_or(|taught| outruns(cost, taught, tuning)),
        };
        let clean = matches!(self.state(pod), Some(State::Ready | State::Succeeded));
        let lesson = self.teach(cost, clean, tuning).filter(|_| is_due)?;
        self.taught = Some(cost);
        Some(lesson)
    }

    /// What can be learned from a start that ends unfinished: a lower bound of its cost. One that seemed finished was
    /// not, if it went on to do far more work and failed its probes again. That matters only if one of them can kill it.
    pub fn last_lesson(&self, pod: Option<&PodFacts>, tuning: &Tuning) -> Option<Lesson> {
        let lesson = self.teach(self.meter.whole_cost(tuning), false, tuning)?;
        let Some(taught) = self.taught else { return Some(lesson) };
        let was_killed = self.stopped && pod.is_some_and(|it| !it.deleted);
        let has_failed = (was_killed || self.relapsed) && self.facts(pod)?.liveness.is_some();
        (has_failed && lesson.cost.work > taught.work + tuning.begun)
            .then_some(Lesson { works_after_ready: true, ..lesson })
    }

    fn teach(&self, cost: Cost, clean: bool, tuning: &Tuning) -> Option<Lesson> {
        let telling = self.meter.measured > 0.0 && !self.recovered && (clean || self.meter.has_begun(tuning));
        let (container, image, since) = (self.spec.name.clone(), self.spec.image.clone(), self.running.as_ref()?.1);
        let until = since.saturating_add(Duration::try_from_secs_f64(self.meter.measured).unwrap_or_default());
        telling.then_some(Lesson { container, image, cost, clean, works_after_ready: false, since, until })
    }
}
