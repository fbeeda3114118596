//! Every pacing decision, as a state machine with no I/O and no clock. `docs/pacing.md` has the rules.
//!
//! It has three parts:
//!
//! | Part | Owns | Knows nothing of |
//! |---|---|---|
//! | `pods` | What is starting, and what each start has cost | Held calls |
//! | `policy` | The order, and who may go next, with the reason if not | The deadlines of calls |
//! | `gate` | Held calls, their deadlines and their tokens | What pods cost, and their probes |
//!
//! `Pacer` joins them. `answer` takes calls in and answers them, `admit` picks the next to go, `rules` applies the
//! limits of namespaces, and `images` lets pulls overlap the queue. `estimates` and `snapshot` only describe.

mod admit;
mod annotations;
mod answer;
mod estimates;
mod event;
mod gate;
mod images;
mod pods;
mod policy;
mod rules;
mod settings;
mod snapshot;
mod timers;
mod transition;
mod tuning;
mod words;

use std::{collections::HashMap, time::Duration};

use self::{
    admit::LastSearch,
    gate::Gate,
    images::Images,
    pods::{Pods, RuntimeLoad},
    policy::Queue,
};
pub use self::{
    annotations::Annotations,
    estimates::Position,
    event::*,
    gate::backstop,
    pods::{Boost, ContainerWeight, Cost, Loan, MAX_PODS, MAX_WEIGHTS},
    rules::Rule,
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
    search: LastSearch,
    /// For each pod that a probe has kept waiting, how many pods have gone ahead of it.
    passed_over: HashMap<Name, u64>,
    images: Images,
    reviewed: Time,
}

impl Pacer {
    /// A pacer for a node of `cores`, which takes the runtime to be up and the watch to be away.
    pub fn new(settings: Settings, cores: f64) -> Self {
        Self::tuned(settings, cores, Tuning::default())
    }

    pub fn tuned(settings: Settings, cores: f64, tuning: Tuning) -> Self {
        let pods = Pods::new(settings.clone(), cores, tuning);
        Self {
            gate: Gate::new(&settings, pods.pressure.cores),
            pods,
            settings,
            tuning,
            queue: Queue::default(),
            search: LastSearch::default(),
            passed_over: HashMap::new(),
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
        self.gate.rate.configure(&self.settings, self.pods.pressure.cores);
        while let Some(call) = self.gate.calls.pop_due(now) {
            self.reconsider(call, now);
        }
        self.pods.expire(now);
        self.admit(now);
        std::mem::take(&mut self.pods.effects)
    }

    /// When to send `Event::Tick`, if nothing else happens before.
    pub fn next_wake(&self) -> Option<Time> {
        let idle = self.pods.is_idle() && self.gate.rate.flight.is_empty() && !self.search.has_refused();
        let review = (!idle).then(|| self.reviewed.saturating_add(REVIEW));
        [self.gate.calls.next_wake(), self.pods.next_wake(), self.search.token_due, review].into_iter().flatten().min()
    }

    /// Frees the room that its largest tables no longer need.
    pub fn shrink(&mut self) {
        self.pods.shrink();
        self.gate.calls.shrink();
        self.queue.shrink();
    }

    /// Whether a census could find anything to mend.
    pub fn follows_pods(&self) -> bool {
        self.pods.table.iter().next().is_some()
    }

    pub fn is_runtime_up(&self) -> bool {
        !self.gate.mode.runtime_away
    }

    /// Whether the API server has this `namespace/name` on this node.
    pub fn is_scheduled(&self, name: &str) -> bool {
        self.pods.facts.scheduled().any(|facts| facts.name.as_deref() == Some(name))
    }

    /// `namespace/name` of the pod that the node knows by `uid`, if the API server has it.
    pub fn name_of(&self, uid: &str) -> Option<Name> {
        self.pods.facts.scheduled().find(|it| &*it.uid == uid || it.mirror_of.as_deref() == Some(uid))?.name.clone()
    }

    /// Takes in weights from an earlier run or another node. What has been learned here is kept.
    pub fn adopt(&mut self, weights: impl IntoIterator<Item = ContainerWeight>) {
        self.pods.weights.adopt(weights);
    }

    /// Takes the configuration's weights, in place of those that it gave before. What has been learned is kept.
    pub fn give(&mut self, weights: Vec<ContainerWeight>) {
        self.pods.weights.give(weights);
    }

    /// Takes what other nodes have learned, in place of what it had from them. Its own and the given weights still win.
    pub fn share(&mut self, weights: Vec<ContainerWeight>) {
        self.pods.weights.fleet = pods::FleetWeights::new(weights);
    }

    /// The weights that are worth storing.
    pub fn learned(&self) -> Vec<ContainerWeight> {
        self.pods.weights.learned()
    }

    pub fn weights(&self) -> Vec<ContainerWeight> {
        self.pods.weights.all()
    }

    /// Changes whenever `weights` does.
    pub fn weights_revision(&self) -> u64 {
        self.pods.weights.revision()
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
            self.search.ask_again();
            self.reconsider_pod(uid, now);
            self.pods.review(uid, now);
        }
    }

    fn sampled(&mut self, sample: &Sample, now: Time) {
        let rate = &mut self.gate.rate;
        let runtime = RuntimeLoad { calls: rate.flight.take_forwarded(), slowness: rate.flight.slowness(now) };
        self.pods.sampled(sample, runtime);
        let (slots_adapt, wanted) = (self.settings.max_starting.is_none(), self.gate.calls.len() > 0);
        let slowed = rate.follow(|signal| self.pods.pressure.level(signal), sample.span, slots_adapt, wanted);
        self.pods.effects.extend(slowed.filter(|_| self.settings.adaptive).map(Effect::Slowed));
    }

    fn review(&mut self, now: Time) {
        self.reviewed = now;
        self.search.ask_again();
        self.gate.rate.flight.expire(now);
        self.pods.review_all(now);
        self.follow_pods();
        self.find_images();
        self.update_lengths();
    }
}
