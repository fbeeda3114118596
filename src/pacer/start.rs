//! One pod's time in a slot: what it weighs now, and whether it is up.

use std::time::Duration;

use super::{
    ContainerSpec, Name, Outcome, PodFacts, Role, State, Time,
    meter::Meter,
    probes::Habit,
    weights::{Expectation, Weights},
};

/// An unknown container that has used this many core-seconds has begun its work, so its quiet means it is done.
pub(super) const BEGUN: f64 = 0.5;
/// A known container is done when it goes quiet after this share of its usual work.
const DONE: f64 = 0.6;
/// Busy seconds over which an unknown container's weight moves from the guess to what is measured.
const TRUST: f64 = 4.0;
/// Quiet seconds after which CPU use has settled, and the same for a container that did next to nothing.
const SETTLED: f64 = 0.8;
const SETTLED_UNBEGUN: f64 = 2.0;
/// Seconds, beyond the usual, after which a container that has not begun stops counting: against other workloads if
/// no starting pod is busy, since it may be waiting for one of theirs, and in the end against its own peers too.
const DORMANT: f64 = 3.0;
const FORGOTTEN: f64 = 15.0;
/// A pod whose cgroup cannot be read counts as starting for this long.
const UNMEASURED: Duration = Duration::from_secs(10);
/// A watch that has not shown a container this long after its start is not believed.
const UNSEEN: Duration = Duration::from_secs(30);
/// How long a pod keeps its slot for a container that the kubelet has yet to create.
const NEXT_CONTAINER: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Member {
    pub spec: ContainerSpec,
    /// Its ID and the time, once the runtime has started it.
    pub running: Option<(Name, Time)>,
    pub meter: Meter,
    /// Its start has been learned from already.
    pub taught: bool,
    /// It was running before the pacer was there, so its meter has missed some or all of its work.
    pub recovered: bool,
}

/// What a pod weighs against other workloads, and against its own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Weight {
    pub shared: f64,
    pub own: f64,
}

#[derive(Debug)]
pub(super) struct Start {
    pub since: Time,
    pub members: Vec<Member>,
    /// When a member was last seen not to be up, and when one was last seen to await a probe.
    pub unsettled: Time,
    pub probed: Time,
    /// It gave up its slot for a pull or for more room, and goes on in the pod's next slot.
    pub paused: bool,
    /// A pod of its workload is dormant, so this one's first quiet means the same.
    pub dormant_peer: bool,
}

impl Member {
    pub fn new(spec: ContainerSpec) -> Self {
        Self { spec, running: None, meter: Meter::default(), taught: false, recovered: false }
    }

    /// It has done its start-up work, as far as can be told.
    pub fn worked(&self, expected: &Expectation) -> bool {
        let enough = expected.known.map_or(BEGUN, |cost| if cost.work < BEGUN { 0.0 } else { DONE * cost.work });
        self.recovered || self.meter.work >= enough
    }

    /// It has not begun, and the node has been idle for long enough that it may be waiting for a pod in the queue.
    fn dormant(&self, expected: &Expectation) -> bool {
        self.meter.lull - expected.known.map_or(0.0, |cost| cost.idle) >= DORMANT
    }

    fn forgotten(&self, expected: &Expectation) -> bool {
        self.meter.quiet - expected.known.map_or(0.0, |cost| cost.idle) >= FORGOTTEN
    }

    fn weight(&self, expected: &Expectation, dormant_peer: bool) -> Weight {
        let meter = &self.meter;
        let both = |weight: f64| Weight { shared: weight, own: weight };
        if meter.measured == 0.0 {
            return both(expected.weight);
        }
        if meter.quiet > 0.0 {
            let done = self.worked(expected) || self.forgotten(expected);
            let own = if done { meter.demand } else { expected.weight };
            return Weight { shared: if dormant_peer || self.dormant(expected) { meter.demand } else { own }, own };
        }
        let usual = match expected.known {
            Some(cost) if meter.work < cost.work => expected.weight,
            Some(_) => 0.0,
            None => expected.weight + (meter.cost().weight - expected.weight) * (meter.busy / TRUST).min(1.0),
        };
        both(meter.demand.max(usual))
    }

    fn settled(&self, expected: &Expectation, watched: bool, now: Time) -> bool {
        let Some((_, since)) = self.running else { return false };
        if self.meter.measured == 0.0 {
            now.saturating_sub(since) >= UNMEASURED
        } else if self.worked(expected) {
            self.meter.quiet >= SETTLED
        } else if expected.known.is_some() {
            self.forgotten(expected)
        } else if watched {
            self.meter.quiet >= SETTLED_UNBEGUN
        } else {
            // It may well have a probe that it has not passed.
            self.dormant(expected) || self.forgotten(expected)
        }
    }
}

/// What is needed to judge a start.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub workload: &'a Name,
    pub weights: &'a Weights,
    /// `None` while the watch is away, or does not know the pod.
    pub facts: Option<&'a PodFacts>,
    pub cores: f64,
    pub habit: Habit,
    /// The weight in the pod's annotation.
    pub stated: Option<f64>,
}

impl Context<'_> {
    pub fn expect(&self, container: &ContainerSpec) -> Expectation {
        let expected = self.weights.expect(self.workload, container, self.cores);
        let most = container.cpu_limit.unwrap_or(self.cores).min(self.cores);
        Expectation { weight: self.stated.map_or(expected.weight, |weight| weight.min(most)), ..expected }
    }

    pub fn budget(&self, container: &ContainerSpec) -> Option<Duration> {
        self.facts?.container(&container.name)?.budget
    }

    /// The state of the very container that was started: after a kill or a reboot the API shows the old one as ready.
    pub fn state(&self, member: &Member) -> Option<State> {
        let facts = self.facts?.container(&member.spec.name)?;
        (facts.id.as_ref() == Some(&member.running.as_ref()?.0)).then_some(facts.state)
    }

    fn is_init(&self, member: &Member) -> bool {
        self.facts.and_then(|facts| facts.container(&member.spec.name)).is_some_and(|facts| facts.role == Role::Init)
    }

    fn probed(&self, member: &Member) -> bool {
        self.facts.and_then(|facts| facts.container(&member.spec.name)).is_some_and(|facts| facts.probed)
    }
}

impl Start {
    pub fn new(now: Time) -> Self {
        Self { since: now, members: Vec::new(), unsettled: now, probed: now, paused: false, dormant_peer: false }
    }

    pub fn member(&mut self, name: &Name) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.spec.name == *name)
    }

    pub fn join(&mut self, spec: &ContainerSpec) {
        if self.member(&spec.name).is_none() {
            self.members.push(Member::new(spec.clone()));
        }
    }

    /// The pod's CPU limit, if all its members have one.
    pub fn cpu_limit(&self) -> Option<f64> {
        self.members.iter().map(|member| member.spec.cpu_limit).sum()
    }

    /// Cores that the pod wants now, whatever is expected of it.
    pub fn demand(&self) -> f64 {
        self.members.iter().map(|member| member.meter.demand).fold(0.0, f64::max)
    }

    /// Seconds since the pod was last busy.
    pub fn quiet(&self) -> f64 {
        self.members.iter().map(|member| member.meter.quiet).fold(0.0, f64::max)
    }

    /// Whether a container that was started may still be doing its start-up work.
    pub fn is_working(&self, context: Context<'_>, now: Time) -> bool {
        let running =
            self.members.iter().filter(|it| matches!(context.state(it), None | Some(State::Running | State::Ready)));
        running.filter_map(|member| Some((&member.meter, member.running.as_ref()?.1))).any(|(meter, since)| {
            now.saturating_sub(since).as_secs_f64() < SETTLED || (meter.measured > 0.0 && meter.quiet < SETTLED)
        })
    }

    /// Every meter reads the whole pod, so the heaviest member stands for all.
    pub fn weight(&self, context: Context<'_>) -> Weight {
        let ended = |member: &&Member| matches!(context.state(member), Some(State::Succeeded | State::Failed));
        let live = self.members.iter().filter(|member| !ended(member));
        let weights = live.map(|member| member.weight(&context.expect(&member.spec), self.dormant_peer));
        weights.fold(Weight::default(), |most, weight| Weight {
            shared: most.shared.max(weight.shared),
            own: most.own.max(weight.own),
        })
    }

    pub fn is_dormant(&self, context: Context<'_>) -> bool {
        self.members.iter().any(|member| {
            let expected = context.expect(&member.spec);
            member.dormant(&expected) && !member.worked(&expected)
        })
    }

    /// Whether the API has yet to say that a member is ready, or that an init container is done.
    pub fn awaits_probe(&self, context: Context<'_>) -> bool {
        let pending = |member: &Member| matches!(context.state(member), None | Some(State::Absent | State::Running));
        self.members.iter().any(|member| (context.probed(member) || context.is_init(member)) && pending(member))
    }

    pub fn has_probe(&self, context: Context<'_>) -> bool {
        self.members.iter().any(|member| context.probed(member))
    }

    /// How the start came out, once it has for every member.
    pub fn outcome(&self, context: Context<'_>, now: Time) -> Option<Outcome> {
        let outcomes: Vec<Outcome> =
            self.members.iter().map(|member| member_outcome(member, context, now)).collect::<Option<_>>()?;
        [Outcome::Quiet, Outcome::Ready].into_iter().find(|it| outcomes.contains(it)).or(Some(Outcome::Ended))
    }

    /// Whether the kubelet is about to create another of the pod's containers.
    pub fn awaits_container(&self, context: Context<'_>, now: Time) -> bool {
        let failed = self.members.iter().any(|member| context.state(member) == Some(State::Failed));
        let more = context.facts.into_iter().flat_map(|facts| &facts.containers).any(|facts| {
            let member = self.members.iter().any(|member| member.spec.name == facts.name);
            !member && facts.role != Role::Ephemeral && matches!(facts.state, State::Absent | State::Failed)
        });
        more && !failed && now.saturating_sub(self.unsettled) < NEXT_CONTAINER
    }
}

fn member_outcome(member: &Member, context: Context<'_>, now: Time) -> Option<Outcome> {
    let (_, since) = member.running.as_ref()?;
    let facts = context.facts.and_then(|facts| facts.container(&member.spec.name));
    let by_cpu = || member.settled(&context.expect(&member.spec), facts.is_some(), now).then_some(Outcome::Quiet);
    // An init container is not up but done, and only the API says so.
    let told = context.probed(member) || context.is_init(member);
    match context.state(member) {
        Some(State::Succeeded | State::Failed) => Some(Outcome::Ended),
        Some(State::Ready) if told => Some(Outcome::Ready),
        Some(State::Ready) => by_cpu(),
        Some(State::Absent | State::Running) if told => None,
        _ if facts.is_some() && now.saturating_sub(*since) < UNSEEN => None,
        _ => by_cpu(),
    }
}
