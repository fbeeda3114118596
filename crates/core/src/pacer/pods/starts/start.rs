//! One pod's start, from its first create until its CPU use has settled. That may be long after it gave up its slot.

use std::{sync::Arc, time::Duration};

use super::{member::Member, meter::Reading};
use crate::pacer::{
    ContainerSpec, ContainerUsage, Name, Outcome, PodFacts, PodSpec, Role, Run, RuntimeContainer, SAME_SYNC, State,
    Time, Tuning, Usage,
    load::{Activity, Demand},
    pods::weights::{Expectation, Owner, WeightTable},
};

/// What a sample shows of one pod and of the node around it.
#[derive(Clone, Copy)]
pub struct Observation<'a> {
    /// `None` if its cgroup could not be read. If it could before, it has gone and the pod is idle.
    pub usage: Option<Usage>,
    pub containers: &'a [ContainerUsage],
    pub seconds: f64,
    pub cores: f64,
    pub contended: bool,
    /// The node's infrastructure is starting.
    pub excused: bool,
}

#[derive(Debug)]
pub struct Start {
    pub spec: Arc<PodSpec>,
    pub workload: Name,
    pub template: Name,
    arrived: Time,
    pub members: Vec<Member>,
    /// When a member was last seen not to be up, and when one was last seen to await a probe.
    unsettled: Time,
    awaited: Time,
    /// How and when it gave up its slot for good.
    pub ended: Option<(Outcome, Time)>,
    /// Its compiler is deferred.
    pub deferred: bool,
}

impl Start {
    pub fn new(spec: Arc<PodSpec>, owner: Owner<'_>, now: Time) -> Self {
        let (workload, template) = (owner.workload.clone(), owner.template.clone());
        Self {
            spec,
            workload,
            template,
            arrived: owner.arrived,
            members: Vec::new(),
            unsettled: now,
            awaited: now,
            ended: None,
            deferred: false,
        }
    }

    /// A container that comes again takes the place of its earlier run.
    pub fn join(&mut self, container: &ContainerSpec, expected: Expectation) {
        self.leave(&container.name);
        self.members.push(Member::new(container.clone(), expected));
        self.ended = None;
    }

    /// For a container that was found running, and that began at `since`.
    pub fn recover(&mut self, live: &RuntimeContainer, expected: Expectation, since: Time) {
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

    /// Whether one of its containers has been started.
    pub fn has_run(&self) -> bool {
        self.members.iter().any(|member| member.running.is_some())
    }

    pub fn is_recovered(&self) -> bool {
        self.members.iter().any(|member| member.recovered)
    }

    /// Whether any of its containers is among `live`.
    pub fn is_among(&self, live: &[RuntimeContainer]) -> bool {
        let same = |member: &Member, live: &RuntimeContainer| match &member.running {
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
        self.live(facts).any(|member| member.has_id(id))
    }

    /// The cores that its containers have been measured to want, or `None` before the first sample.
    pub fn measured_want(&self, facts: Option<&PodFacts>) -> Option<f64> {
        self.live(facts)
            .filter(|member| member.meter.measured > 0.0)
            .map(|member| member.meter.want)
            .reduce(|a, b| a + b)
    }

    pub fn absorb(&mut self, seen: &Observation<'_>, facts: Option<&PodFacts>, tuning: &Tuning) {
        let Observation { usage, containers, seconds, cores, contended, excused } = *seen;
        let cpu_of = |member: &Member| {
            let (id, _) = member.running.as_ref()?;
            Some(containers.iter().find(|it| it.id == *id)?.cpu)
        };
        let total: f64 = self.members.iter().filter_map(cpu_of).sum();
        // Where the containers cannot be reported apart, the latest stands for the pod: sidecars start first.
        let latest = self.members.iter().rposition(|member| member.running.is_some() && !member.has_ended(facts));
        let pod = usage.unwrap_or_default();
        let whole = Reading { seconds, excused, ..Reading::of(pod) };
        for (place, member) in self.members.iter_mut().enumerate().filter(|(_, member)| member.running.is_some()) {
            let share =
                if total > 0.0 { cpu_of(member).unwrap_or(0.0) / total } else { f64::from(Some(place) == latest) };
            member.slowdown.absorb(share * pod.cpu, seconds, member.spec.cpu_limit, contended);
            if usage.is_some() || member.meter.measured > 0.0 {
                let most = member.expected.most.unwrap_or(cores).min(cores);
                member.meter.absorb(whole.part(share), most, tuning);
            }
        }
    }

    /// Brings what is expected of each container up to date.
    pub fn expect(&mut self, expect: impl Fn(Owner<'_>, &ContainerSpec) -> Expectation) {
        let owner = Owner { workload: &self.workload, template: &self.template, arrived: self.arrived };
        self.members.iter_mut().for_each(|member| member.expected = expect(owner, &member.spec));
    }

    /// What its containers ask of the node. `later` is what those that have yet to be created will ask.
    pub fn demand(
        &self,
        later: Option<Demand>,
        facts: Option<&PodFacts>,
        task: bool,
        now: Time,
        tuning: &Tuning,
    ) -> Demand {
        let demand = |member: &Member| {
            let demand = member.demand(facts, task, now, tuning);
            if self.deferred { demand.scaled(member.meter.insistence()) } else { demand }
        };
        let demands = || self.live(facts).map(demand);
        let likelihood = |it: &Demand| it.likelihood(0.0, tuning.fade);
        let running: f64 =
            demands().filter(|it| !matches!(it.activity, Activity::Asleep { .. })).map(|it| it.likely.want).sum();
        // The kubelet goes on only when an init container has ended or a sidecar has started, which may take any time.
        let waited = self.members.last().map_or(0.0, |member| member.age(now));
        let is_waiting = self.members.last().is_some_and(|member| member.waits_in_init(facts, tuning));
        let later = later.filter(|_| !is_waiting).map(|it| Demand {
            activity: Activity::Asleep { overdue: (waited - tuning.patience).max(0.0) },
            patience: 0.0,
            ..it
        });
        let later = later.filter(|it| likelihood(it) > 0.5 || it.likely.want * likelihood(it) > running);
        // A container that has slept on while a later one was started is a sidecar with nothing to do.
        let latest = self.live(facts).count().saturating_sub(1);
        let matters = |(place, it): &(usize, Demand)| {
            it.activity != Activity::Warming && (*place == latest || it.known || likelihood(it) > 0.75)
        };
        let ahead = demands().enumerate().filter(matters).map(|(_, it)| it).chain(later).reduce(Demand::and);
        let demand =
            ahead.or_else(|| demands().max_by(|a, b| a.likely.want.total_cmp(&b.likely.want))).unwrap_or_default();
        demand.wanting(running)
    }

    /// Whether `container` has been created for this start.
    pub fn has(&self, container: &Name) -> bool {
        self.members.iter().any(|member| member.spec.name == *container)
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

    pub fn belies_probe(&self, facts: Option<&PodFacts>, tuning: &Tuning) -> bool {
        self.live(facts).any(|member| member.belies_probe(facts, tuning))
    }

    pub fn note_stop(&mut self, id: &Name) {
        for member in &mut self.members {
            member.stopped |= member.has_id(id);
        }
    }

    /// The least age at which a probe can have killed container `id`.
    pub fn earliest_kill(&self, id: &Name, facts: Option<&PodFacts>) -> Option<Duration> {
        self.members.iter().find(|member| member.has_id(id))?.earliest_kill(facts)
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
        self.members.iter_mut().for_each(|member| member.follow_probes(facts, now));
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
        let mut runs = self.report(over, facts, now, tuning);
        runs.retain(|run| {
            facts.and_then(|it| it.container(&run.container.name)).is_none_or(|it| it.state != State::Failed)
        });
        runs
    }

    /// The start of container `id`, which the kubelet is stopping, if it had not come up.
    pub fn take_stopped(&mut self, id: &Name, facts: Option<&PodFacts>, now: Time, tuning: &Tuning) -> Option<Run> {
        self.report(|member| member.has_id(id), facts, now, tuning).pop()
    }

    fn report(
        &mut self,
        which: impl Fn(&Member) -> bool,
        pod: Option<&PodFacts>,
        now: Time,
        tuning: &Tuning,
    ) -> Vec<Run> {
        let unreported =
            self.members.iter_mut().filter(|member| !member.reported && !member.recovered && which(member));
        let run = |member: &mut Member| {
            member.reported = true;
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
                lag: member.meter.quiet,
                budget: facts.and_then(|facts| facts.budget),
                probed: facts.is_some_and(|facts| facts.probed),
                init: facts.is_some_and(|facts| facts.role == Role::Init),
                task: pod.map_or(self.spec.job, |pod| pod.is_task),
                priority: pod.map_or(0, |pod| pod.priority),
                solo: member.slowdown.was_solo(),
                throttled: member.slowdown.throttled(),
            }
        };
        unreported.map(run).collect()
    }

    /// `up` says that `review` has just found it so.
    pub fn teach(&mut self, up: bool, facts: Option<&PodFacts>, weights: &mut WeightTable, tuning: &Tuning) {
        let owner = Owner { workload: &self.workload, template: &self.template, arrived: self.arrived };
        let up = up && self.members.iter().all(|member| member.state(facts) != Some(State::Failed));
        for member in &mut self.members {
            member.lesson(facts, up, tuning).into_iter().for_each(|lesson| weights.learn(owner, lesson, tuning));
        }
    }

    /// A container that seemed quiet has since got to work, or is known to have work to do.
    pub fn has_work_to_show(&self, tuning: &Tuning) -> bool {
        let has_work = |member: &Member| member.meter.has_begun(tuning) || member.expected.work >= tuning.begun;
        self.members.iter().any(|member| member.taught.is_none() && !member.recovered && has_work(member))
    }

    /// It has taught what it can, and has been quiet since for long enough that no more work is likely.
    pub fn has_cooled(&self, tuning: &Tuning) -> bool {
        self.members.iter().all(|member| member.taught.is_some() && member.meter.quiet >= tuning.settled + tuning.fade)
    }

    pub fn finish(self, facts: Option<&PodFacts>, weights: &mut WeightTable, tuning: &Tuning) {
        let owner = Owner { workload: &self.workload, template: &self.template, arrived: self.arrived };
        for lesson in self.members.iter().filter_map(|member| member.last_lesson(facts, tuning)) {
            weights.learn(owner, lesson, tuning);
        }
    }
}
