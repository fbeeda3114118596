//! One container of a start: whether it is up, what it asks of the node, and what it teaches.

use std::time::Duration;

use super::{hindrance::Hindrance, meter::Meter};
use crate::pacer::{
    ContainerFacts, ContainerSpec, Cost, Name, Outcome, PodFacts, Role, State, Time, Tuning,
    profiles::{Expectation, Lesson, outruns},
    slots::Demand,
};

/// A container whose cgroup cannot be read counts as starting for this long.
const UNMEASURED: Duration = Duration::from_secs(10);
/// A watch that has not shown a container this long after its start is not believed.
const UNSEEN: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Member {
    pub spec: ContainerSpec,
    /// Its ID and the time, once the runtime has started it.
    pub running: Option<(Name, Time)>,
    pub meter: Meter,
    pub hindrance: Hindrance,
    /// It is up or has ended, and that has been told.
    pub told: bool,
    /// As of the last sample.
    pub expected: Expectation,
    /// It was running before the pacer was there, so its meter has missed some or all of its work.
    pub recovered: bool,
    /// It is an init container that the kubelet has gone past, which the API may not show yet.
    pub passed: bool,
    /// What it had cost when its probe first passed.
    until_ready: Option<Cost>,
    /// What it last taught.
    pub taught: Option<Cost>,
}

impl Member {
    pub fn new(spec: ContainerSpec, expected: Expectation) -> Self {
        Self {
            spec,
            running: None,
            meter: Meter::default(),
            hindrance: Hindrance::default(),
            told: false,
            expected,
            recovered: false,
            passed: false,
            until_ready: None,
            taught: None,
        }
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
    fn is_told(&self, pod: Option<&PodFacts>) -> bool {
        self.facts(pod).is_some_and(|facts| facts.probed || facts.role == Role::Init)
    }

    pub fn awaits_probe(&self, pod: Option<&PodFacts>) -> bool {
        self.is_told(pod) && matches!(self.state(pod), None | Some(State::Absent | State::Running))
    }

    pub fn has_passed_probe(&self, pod: Option<&PodFacts>) -> bool {
        self.is_told(pod) && self.state(pod) == Some(State::Ready)
    }

    pub fn age(&self, now: Time) -> f64 {
        self.running.as_ref().map_or(0.0, |(_, since)| now.saturating_sub(*since).as_secs_f64())
    }

    /// It has done its work and gone quiet, or has been quiet for so long that it seems to have none.
    pub fn has_settled(&self, tuning: &Tuning) -> bool {
        let begun = self.recovered || self.meter.has_begun(tuning);
        self.meter.quiet >= if begun { tuning.settled } else { self.expected.pause + tuning.fade }
    }

    pub fn outcome(&self, pod: Option<&PodFacts>, now: Time, tuning: &Tuning) -> Option<Outcome> {
        let age = now.saturating_sub(self.running.as_ref()?.1);
        let quiet = if self.meter.measured == 0.0 { age >= UNMEASURED } else { self.has_settled(tuning) };
        match self.state(pod) {
            Some(State::Succeeded | State::Failed) => Some(Outcome::Ended),
            Some(State::Ready) if self.is_told(pod) => Some(Outcome::Ready),
            Some(State::Absent | State::Running) if self.is_told(pod) => None,
            state if state != Some(State::Ready) && self.facts(pod).is_some() && age < UNSEEN => None,
            _ => quiet.then_some(Outcome::Quiet),
        }
    }

    pub fn demand(&self, pod: Option<&PodFacts>, now: Time, tuning: &Tuning) -> Demand {
        let (meter, expected, age) = (&self.meter, &self.expected, self.age(now));
        let pause = if meter.has_begun(tuning) || self.recovered { 0.0 } else { expected.pause };
        // The reservation fades as the container is measured, so it stands for one that cannot be.
        let shown = if meter.measured == 0.0 && age < UNMEASURED.as_secs_f64() { 0.0 } else { age };
        let reserved = (1.0 - (shown - pause) / tuning.fade).clamp(0.0, 1.0);
        let budget = self.facts(pod).and_then(|facts| facts.budget).map(|budget| budget.as_secs_f64());
        let known = expected.known && !self.recovered && meter.work <= tuning.variation * expected.work + tuning.begun;
        Demand {
            want: meter.want.max(reserved * expected.want),
            work: known.then_some(expected.work),
            done: meter.work,
            age,
            busy: meter.busy,
            pause: (pause - age).max(0.0),
            budget: budget.filter(|_| !self.has_passed_probe(pod)),
            blind: pod.is_none(),
            on_disk: meter.on_disk || (expected.on_disk && reserved > 0.0),
        }
    }

    /// Its cost once it has gone quiet, and again if much more work has followed. Only the API can vouch that a quiet
    /// container is not merely waiting for something. A passed probe gives a lower bound, since a port can open first.
    pub fn lesson(&mut self, pod: Option<&PodFacts>, up: bool, tuning: &Tuning) -> Option<Lesson> {
        let cost = self.meter.whole_cost(tuning);
        if up && self.meter.quiet >= tuning.settled && self.taught.is_none_or(|taught| outruns(cost, taught, tuning)) {
            let lesson = self.teach(cost, matches!(self.state(pod), Some(State::Ready | State::Succeeded)), tuning)?;
            self.taught = Some(cost);
            return Some(lesson);
        }
        if self.until_ready.is_some() || !self.has_passed_probe(pod) {
            return None;
        }
        self.until_ready = Some(cost);
        self.teach(cost, false, tuning)
    }

    /// What is left to learn when it is measured no longer. One that never went quiet is serving, and then its probe
    /// is the best sign of where its start ended.
    pub fn last_lesson(&self, pod: Option<&PodFacts>, served: bool, tuning: &Tuning) -> Option<Lesson> {
        let (cost, clean) = match self.until_ready.filter(|_| served && self.has_passed_probe(pod)) {
            Some(cost) => (cost, true),
            None => (self.meter.whole_cost(tuning), served && self.state(pod) == Some(State::Succeeded)),
        };
        self.taught.is_none().then(|| self.teach(cost, clean, tuning))?
    }

    fn teach(&self, cost: Cost, clean: bool, tuning: &Tuning) -> Option<Lesson> {
        let telling = self.meter.measured > 0.0 && !self.recovered && (clean || self.meter.has_begun(tuning));
        let (container, image, since) = (self.spec.name.clone(), self.spec.image.clone(), self.running.as_ref()?.1);
        telling.then_some(Lesson { container, image, cost, clean, since })
    }
}
