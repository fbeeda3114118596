//! Every pacing decision, as a state machine with no I/O and no clock. `docs/pacing.md` explains the rules.
//!
//! It has three parts:
//!
//! | Part | Owns | Knows nothing of |
//! |---|---|---|
//! | `pods` | What is starting, and what each start has cost | Held calls |
//! | `policy` | The plan: the order, who goes when, and why not sooner | The deadlines of calls |
//! | `gate` | Held calls, their deadlines and their tokens | What pods cost, and their probes |
//!
//! None of them imports another. `load` has the types in which `pods` describes the node to `policy`.
//!
//! `Pacer` joins them. `answer` takes calls in and answers them, `admit` releases those that are due, `rules` applies
//! the limits of namespaces, and `images` lets pulls overlap the queue. `estimates` and `snapshot` only describe.

mod admit;
mod annotations;
mod answer;
mod estimates;
mod event;
mod gate;
mod images;
mod load;
mod pods;
mod policy;
mod rules;
mod settings;
mod snapshot;
mod timers;
mod transition;
mod tuning;
mod words;

use std::time::Duration;

use self::{
    admit::Standstill,
    gate::Gate,
    images::Images,
    pods::{Pods, RuntimeLoad, Terms},
    policy::{Policy, Queue},
};
pub use self::{
    annotations::Annotations,
    estimates::Position,
    event::*,
    gate::backstop,
    pods::{Boost, ContainerWeight, Cost, Loan, MAX_PODS, MAX_WEIGHTS},
    policy::side_by_side,
    rules::{Rule, matches},
    settings::Settings,
    snapshot::{PodView, Snapshot},
    transition::{Run, Transition},
    tuning::Tuning,
    words::*,
};

/// How often pods on their way up are looked at when no sample comes to prompt it.
const REVIEW: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct Pacer {
    settings: Settings,
    tuning: Tuning,
    pods: Pods,
    gate: Gate,
    queue: Queue,
    policy: Box<dyn Policy>,
    standstill: Standstill,
    /// Those of the event that is being handled.
    effects: Vec<Effect>,
    images: Images,
    reviewed: Time,
}

impl Pacer {
    /// A pacer for a node of `cores`, which takes the runtime to be up and the watch to be away.
    pub fn new(settings: Settings, cores: f64) -> Self {
        Self::tuned(settings, cores, Tuning::default())
    }

    pub fn tuned(settings: Settings, cores: f64, tuning: Tuning) -> Self {
        let policy = policy::choose(&settings, tuning);
        let pods = Pods::new(settings.clone(), terms(&*policy, false), cores, tuning);
        Self {
            gate: Gate::new(&settings, pods.pressure().cores),
            pods,
            settings,
            tuning,
            queue: Queue::default(),
            policy,
            standstill: Standstill::default(),
            effects: Vec::new(),
            images: Images::default(),
            reviewed: Time::ZERO,
        }
    }

    pub fn handle(&mut self, event: Event, now: Time) -> Vec<Effect> {
        self.gate.refill(now);
        let review = matches!(event, Event::Sampled(_) | Event::WatchUp(_) | Event::Counted(_));
        self.apply(event, now);
        if review || now >= self.reviewed.saturating_add(REVIEW) {
            self.review(now);
        }
        self.gate.rate.configure(&self.settings, self.pods.pressure().cores);
        while let Some(call) = self.gate.calls.pop_due(now) {
            self.reconsider(call, now);
        }
        self.pods.expire(now);
        self.admit(now);
        self.follow_pods(now);
        std::mem::take(&mut self.effects)
    }

    /// When to send `Event::Tick`, if nothing else happens before.
    pub fn next_wake(&self) -> Option<Time> {
        let idle = self.pods.is_idle() && self.gate.rate.flight.is_empty() && !self.standstill.is_for_room();
        let review = (!idle).then(|| self.reviewed.saturating_add(REVIEW));
        [self.gate.calls.next_wake(), self.pods.next_wake(), self.standstill.token_due, review]
            .into_iter()
            .flatten()
            .min()
    }

    /// Frees the room that its largest tables no longer need.
    pub fn shrink(&mut self) {
        self.pods.shrink();
        self.gate.calls.shrink();
        self.queue.shrink();
    }

    /// Whether a census could find anything to mend.
    pub fn follows_pods(&self) -> bool {
        self.pods.table().iter().next().is_some()
    }

    pub fn is_runtime_up(&self) -> bool {
        !self.gate.mode.runtime_away
    }

    /// Whether the API server has this `namespace/name` on this node.
    pub fn is_scheduled(&self, name: &str) -> bool {
        self.pods.facts().scheduled().any(|facts| facts.name.as_deref() == Some(name))
    }

    /// `namespace/name` of the pod that the node knows by `uid`, if the API server has it.
    pub fn name_of(&self, uid: &str) -> Option<Name> {
        self.pods.facts().scheduled().find(|it| &*it.uid == uid || it.mirror_of.as_deref() == Some(uid))?.name.clone()
    }

    /// Takes in weights from an earlier run or another node. What has been learned here is kept.
    pub fn adopt(&mut self, weights: impl IntoIterator<Item = ContainerWeight>) {
        self.pods.adopt(weights);
    }

    /// Takes the configuration's weights, in place of those that it gave before. What has been learned is kept.
    pub fn give(&mut self, weights: Vec<ContainerWeight>) {
        self.pods.give(weights);
    }

    /// Takes what other nodes have learned, in place of what it had from them. Its own and the given weights still win.
    pub fn share(&mut self, weights: Vec<ContainerWeight>) {
        self.pods.share(weights);
    }

    /// The weights that are worth storing.
    pub fn learned(&self) -> Vec<ContainerWeight> {
        self.pods.weights().learned()
    }

    pub fn weights(&self) -> Vec<ContainerWeight> {
        self.pods.weights().all()
    }

    /// Changes whenever `weights` does.
    pub fn weights_revision(&self) -> u64 {
        self.pods.weights().revision()
    }

    fn apply(&mut self, event: Event, now: Time) {
        match event {
            Event::Called(call) => self.hold(call, now),
            Event::Closed { call, succeeded } => self.close(call, succeeded, now),
            Event::Sampled(sample) if !sample.span.is_zero() => self.sampled(&sample, now),
            Event::RuntimeUp(up) => self.change_mode(now, |pacer| pacer.gate.mode.runtime_away = !up),
            Event::Configured(settings) => self.change_mode(now, |pacer| pacer.settings = settings),
            Event::Paused(paused) => self.change_mode(now, |pacer| pacer.gate.mode.paused = paused),
            Event::NodePaused(paused) => self.change_mode(now, |pacer| pacer.gate.mode.node_paused = paused),
            Event::Evicting(evicting) => self.change_mode(now, |pacer| pacer.gate.mode.evicting = evicting),
            Event::Draining => self.change_mode(now, |pacer| pacer.gate.mode.draining = true),
            Event::WatchUp(up) => self.change_mode(now, |pacer| {
                let lost = &mut pacer.gate.mode.watch_lost;
                *lost = (!up).then(|| lost.unwrap_or(now));
                pacer.pods.hear(event, now);
            }),
            Event::ImageMissing(image) => self.images.note_missing(image),
            Event::PullEnded { ref uid } => {
                self.gate.refusals.prolong(uid, now);
                self.pods.hear(event, now);
            }
            Event::Watched(ref facts) => self.watched(&facts.uid.clone(), event, now),
            Event::Removed { ref uid } => self.watched(&uid.clone(), event, now),
            _ => self.pods.hear(event, now),
        }
    }

    /// News of pod `uid` from the API server may change its place, or whether its calls are held.
    fn watched(&mut self, uid: &Name, news: Event, now: Time) {
        self.pods.hear(news, now);
        if !self.gate.calls.of(uid).is_empty() {
            self.reconsider_pod(uid, now);
            self.pods.review(uid, now);
        }
    }

    fn sampled(&mut self, sample: &Sample, now: Time) {
        let rate = &mut self.gate.rate;
        let runtime = RuntimeLoad { calls: rate.flight.take_forwarded(), slowness: rate.flight.slowness(now) };
        self.pods.sampled(sample, runtime);
        let (slots_adapt, wanted) = (self.policy.follows_load(), self.gate.calls.len() > 0);
        let slowed = rate.follow(|signal| self.pods.pressure().level(signal), sample.span, slots_adapt, wanted);
        self.effects.extend(slowed.filter(|_| self.settings.adaptive).map(Effect::Slowed));
    }

    fn review(&mut self, now: Time) {
        self.reviewed = now;
        self.standstill.is_current = false;
        self.gate.rate.flight.expire(now);
        self.pods.review_all(now);
        self.follow_pods(now);
        self.find_images();
        self.reorder(now);
    }

    /// Adds an effect, after those of what has become of the pods so far.
    fn emit(&mut self, effect: Effect) {
        self.effects.extend(self.pods.take_effects().into_iter().chain([effect]));
    }
}

fn terms(policy: &dyn Policy, draining: bool) -> Terms {
    Terms { changes_pods: !draining, slots_adapt: policy.follows_load(), tasks_yield: policy.task_wait().is_some() }
}
