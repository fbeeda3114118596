//! One pod's start, from its first create until its CPU use has settled. That may be long after it gave up its slot.

use std::{sync::Arc, time::Duration};

use super::member::Member;
use crate::pacer::{
    ContainerSpec, Live, Name, Outcome, PodFacts, PodSpec, Role, Run, State, Time, Tuning, Usage,
    pods::SAME_SYNC,
    profiles::{Expectation, Owner, Profiles},
    slots::Demand,
};

#[derive(Debug)]
pub(in crate::pacer) struct Start {
    pub spec: Arc<PodSpec>,
    pub workload: Name,
    pub(super) kin: Name,
    pub(super) members: Vec<Member>,
    /// When a member was last seen not to be up, and when one was last seen to await a probe.
    unsettled: Time,
    awaited: Time,
    /// How and when it gave up its slot for good.
    pub ended: Option<(Outcome, Time)>,
}

impl Start {
    pub fn new(spec: Arc<PodSpec>, owner: Owner<'_>, now: Time) -> Self {
        let (workload, kin) = (owner.workload.clone(), owner.kin.clone());
        Self { spec, workload, kin, members: Vec::new(), unsettled: now, awaited: now, ended: None }
    }

    /// A container that comes again takes the place of its earlier run.
    pub fn join(&mut self, container: &ContainerSpec, expected: Expectation) {
        self.leave(&container.name);
        self.members.push(Member::new(container.clone(), expected));
        self.ended = None;
    }

    /// For a container that was found running, and that began at `since`.
    pub fn recover(&mut self, live: &Live, expected: Expectation, since: Time) {
        self.join(&live.spec, expected);
        self.run(&live.spec.name, &live.id, since);
        self.members.last_mut().into_iter().for_each(|member| member.recovered = true);
    }

    /// The kubelet asks for `container`, so the init containers before it have succeeded.
    pub fn reach(&mut self, container: &Name, facts: Option<&PodFacts>) {
        let is_init =
            |name: &Name| facts.and_then(|facts| facts.container(name)).is_some_and(|it| it.role == Role::Init);
        let is_debugger =
            facts.and_then(|facts| facts.container(container)).is_some_and(|it| it.role == Role::Ephemeral);
        for member in self.members.iter_mut().filter(|member| member.spec.name != *container && !is_debugger) {
            member.passed |= is_init(&member.spec.name);
        }
    }

    pub fn leave(&mut self, container: &Name) {
        self.members.retain(|member| member.spec.name != *container);
    }

    /// Whether `container` has been created for this start, and has yet to be started.
    pub fn has_created(&self, container: &Name) -> bool {
        self.members.iter().any(|member| member.spec.name == *container && member.running.is_none())
    }

    pub fn run(&mut self, container: &Name, id: &Name, now: Time) {
        for member in self.members.iter_mut().filter(|member| member.spec.name == *container) {
            member.running = Some((id.clone(), now));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn is_recovered(&self) -> bool {
        self.members.iter().any(|member| member.recovered)
    }

    /// Whether any of its containers is among `live`.
    pub fn is_among(&self, live: &[Live]) -> bool {
        let same = |member: &Member, live: &Live| match &member.running {
            Some((id, _)) => live.id == *id,
            None => live.spec.name == member.spec.name,
        };
        self.members.iter().any(|member| live.iter().any(|live| same(member, live)))
    }

    fn live<'a>(&'a self, facts: Option<&'a PodFacts>) -> impl Iterator<Item = &'a Member> {
        self.members.iter().filter(move |member| !member.has_ended(facts))
    }

    /// Whether that very container is one of its members, and has not ended.
    pub fn runs(&self, id: &Name, facts: Option<&PodFacts>) -> bool {
        self.live(facts).any(|member| member.running.as_ref().is_some_and(|(own, _)| own == id))
    }

    /// With no reservation. `None` until it has been measured.
    pub fn measured_want(&self, facts: Option<&PodFacts>) -> Option<f64> {
        self.live(facts).filter(|member| member.meter.measured > 0.0).map(|member| member.meter.want).reduce(f64::max)
    }

    /// The most cores that it can use on a node of `cores`.
    fn most(&self, facts: Option<&PodFacts>, cores: f64) -> f64 {
        let limits: Option<f64> = self.live(facts).map(|member| member.expected.most).sum();
        limits.filter(|limit| *limit > 0.0).unwrap_or(cores).min(cores)
    }

    /// With no `usage`, its cgroup could not be read. If it could before, it has gone and the pod is idle.
    pub fn absorb(
        &mut self,
        usage: Option<Usage>,
        seconds: f64,
        cores: f64,
        contended: bool,
        facts: Option<&PodFacts>,
        tuning: &Tuning,
    ) {
        let most = self.most(facts, cores);
        for member in self.members.iter_mut().filter(|member| member.running.is_some()) {
            member.hindrance.absorb(usage.unwrap_or_default().cpu, seconds, member.spec.cpu_limit, contended);
            if usage.is_some() || member.meter.measured > 0.0 {
                member.meter.absorb(usage.unwrap_or_default(), seconds, most, tuning);
            }
        }
    }

    /// Brings what is expected of each container up to date.
    pub fn expect(&mut self, expect: impl Fn(Owner<'_>, &ContainerSpec) -> Expectation) {
        let owner = Owner { workload: &self.workload, kin: &self.kin };
        self.members.iter_mut().for_each(|member| member.expected = expect(owner, &member.spec));
    }

    /// Every meter reads the whole pod, so the container that wants most stands for all, and the longest budget too:
    /// a light sidecar's short one says nothing about the work.
    pub fn demand(&self, facts: Option<&PodFacts>, now: Time, tuning: &Tuning) -> Demand {
        let demands = self.live(facts).map(|member| member.demand(facts, now, tuning));
        let both = |a: Demand, b: Demand| Demand {
            want: a.want.max(b.want),
            on_disk: a.on_disk || b.on_disk,
            ..if (b.budget, b.want) > (a.budget, a.want) { b } else { a }
        };
        demands.reduce(both).unwrap_or_default()
    }

    /// Whether a container that was started may still be doing its start-up work.
    pub fn is_working(&self, facts: Option<&PodFacts>, now: Time, tuning: &Tuning) -> bool {
        self.live(facts).filter(|member| member.running.is_some()).any(|member| {
            member.age(now) < tuning.settled || (member.meter.measured > 0.0 && member.meter.quiet < tuning.settled)
        })
    }

    /// Whether any container but this one is not up yet.
    pub fn goes_on_without(&self, container: &Name, facts: Option<&PodFacts>, now: Time, tuning: &Tuning) -> bool {
        self.members.iter().any(|member| member.spec.name != *container && member.outcome(facts, now, tuning).is_none())
    }

    pub fn awaits_probe(&self, facts: Option<&PodFacts>) -> bool {
        self.members.iter().any(|member| member.awaits_probe(facts))
    }

    /// Since when all its probes have passed, if it has any.
    pub fn ready_since(&self, facts: Option<&PodFacts>) -> Option<Time> {
        let ready = !self.awaits_probe(facts) && self.members.iter().any(|member| member.has_passed_probe(facts));
        ready.then_some(self.awaited)
    }

    /// How the start came out, once it has for every container that the kubelet is going to create.
    pub fn review(&mut self, facts: Option<&PodFacts>, now: Time, tuning: &Tuning) -> Option<Outcome> {
        if self.awaits_probe(facts) {
            self.awaited = now;
        }
        let outcomes = || self.members.iter().map(|member| member.outcome(facts, now, tuning));
        if outcomes().any(|outcome| outcome.is_none()) {
            self.unsettled = now;
            return None;
        }
        if self.awaits_container(facts) && now.saturating_sub(self.unsettled) < SAME_SYNC {
            return None;
        }
        [Outcome::Quiet, Outcome::Ready]
            .into_iter()
            .find(|it| outcomes().any(|own| own == Some(*it)))
            .or(Some(Outcome::Ended))
    }

    fn awaits_container(&self, facts: Option<&PodFacts>) -> bool {
        let failed = self.members.iter().any(|member| member.state(facts) == Some(State::Failed));
        let more = facts.into_iter().flat_map(|facts| &facts.containers).any(|facts| {
            let member = self.members.iter().any(|member| member.spec.name == facts.name);
            !member && facts.role != Role::Ephemeral && matches!(facts.state, State::Absent | State::Failed)
        });
        more && !failed
    }

    /// The starts of those of its containers that have come up since this was last asked.
    pub fn take_runs(&mut self, facts: Option<&PodFacts>, now: Time, tuning: &Tuning) -> Vec<Run> {
        let over = |member: &Member| member.outcome(facts, now, tuning).is_some();
        let mut runs = self.tell(over, facts, now, tuning);
        runs.retain(|run| {
            facts.and_then(|it| it.container(&run.container.name)).is_none_or(|it| it.state != State::Failed)
        });
        runs
    }

    /// The start of container `id`, which the kubelet is stopping, if it had not come up.
    pub fn take_stopped(&mut self, id: &Name, facts: Option<&PodFacts>, now: Time, tuning: &Tuning) -> Option<Run> {
        self.tell(|member| member.running.as_ref().is_some_and(|(own, _)| own == id), facts, now, tuning).pop()
    }

    fn tell(
        &mut self,
        which: impl Fn(&Member) -> bool,
        pod: Option<&PodFacts>,
        now: Time,
        tuning: &Tuning,
    ) -> Vec<Run> {
        let untold = self.members.iter_mut().filter(|member| !member.told && !member.recovered && which(member));
        let run = |member: &mut Member| {
            member.told = true;
            let facts = pod.and_then(|pod| pod.container(&member.spec.name));
            Run {
                pod: self.spec.clone(),
                workload: self.workload.clone(),
                owner: pod.and_then(|pod| pod.owner.clone()),
                container: member.spec.clone(),
                killed: false,
                took: Duration::from_secs_f64(member.age(now)),
                ago: Duration::ZERO,
                cost: member.meter.whole_cost(tuning),
                budget: facts.and_then(|facts| facts.budget),
                probed: facts.is_some_and(|facts| facts.probed),
                init: facts.is_some_and(|facts| facts.role == Role::Init),
                task: pod.map_or(self.spec.job, |pod| pod.completes),
                priority: pod.map_or(0, |pod| pod.priority),
                solo: member.hindrance.was_solo(),
                throttled: member.hindrance.throttled(),
            }
        };
        untold.map(run).collect()
    }

    /// `up` says that `review` has just found it so.
    pub fn teach(&mut self, up: bool, facts: Option<&PodFacts>, profiles: &mut Profiles, tuning: &Tuning) {
        let owner = Owner { workload: &self.workload, kin: &self.kin };
        let up = up && self.members.iter().all(|member| member.state(facts) != Some(State::Failed));
        for member in &mut self.members {
            member.lesson(facts, up, tuning).into_iter().for_each(|lesson| profiles.learn(owner, lesson, tuning));
        }
    }

    /// It has taught what it can, and has been quiet since for long enough that no more work is likely.
    pub fn has_cooled(&self, tuning: &Tuning) -> bool {
        self.members.iter().all(|member| member.taught.is_some() && member.meter.quiet >= tuning.settled + tuning.fade)
    }

    /// `served` says that it was not cut short.
    pub fn finish(self, served: bool, facts: Option<&PodFacts>, profiles: &mut Profiles, tuning: &Tuning) {
        let owner = Owner { workload: &self.workload, kin: &self.kin };
        for lesson in self.members.iter().filter_map(|member| member.last_lesson(facts, served, tuning)) {
            profiles.learn(owner, lesson, tuning);
        }
    }
}
