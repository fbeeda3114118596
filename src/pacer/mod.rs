//! Every pacing decision, as a state machine with no I/O and no clock. `docs/pacing.md` derives the rules.

mod admit;
mod bounds;
mod bucket;
mod calls;
mod census;
mod deadline;
mod event;
mod flight;
mod learn;
mod lift;
mod meter;
mod pod;
mod pressure;
mod probes;
mod queue;
mod review;
mod settings;
mod slots;
mod snapshot;
mod start;
mod timers;
mod weights;
mod wishes;
mod words;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use self::{
    admit::Blocked,
    bucket::{Bucket, Throttle},
    calls::Held,
    census::Recovery,
    flight::Flight,
    pod::Pod,
    pressure::Pressure,
    probes::Habit,
    queue::{Queue, Ranks},
    timers::{Timer, Timers},
    weights::Weights,
};
pub use self::{
    bounds::MAX_PODS,
    calls::STOPPING,
    deadline::backstop,
    event::*,
    settings::Settings,
    snapshot::{PodView, Snapshot},
    weights::{Cost, MAX_PROFILES, Profile},
    wishes::Wishes,
    words::*,
};

/// How often pods on their way up are looked at when no sample comes to prompt it.
const REVIEW: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct Pacer {
    settings: Settings,
    runtime_up: bool,
    watch_up: bool,
    evicting: bool,
    draining: bool,
    paused: bool,
    recovery: Recovery,
    /// When the latest census began.
    counting: Time,

    pods: HashMap<Name, Pod>,
    facts: HashMap<Name, Arc<PodFacts>>,
    /// Removed pods whose facts are kept, and until when.
    buried: VecDeque<(Time, Name)>,
    /// Whose each sandbox is.
    sandboxes: HashMap<Name, Name>,
    /// Pods that are starting or warming up.
    measured: BTreeSet<Name>,
    /// Pods in stage Preparing by workload, and those of them that are making progress.
    preparing: BTreeMap<Name, BTreeSet<Name>>,
    fresh: BTreeSet<Name>,

    held: HashMap<CallId, Held>,
    ranks: Ranks,
    /// Held calls: for a sandbox, for a slot, and of pods that have a slot, with starts first.
    queued: Queue,
    waiting: Queue,
    admitted: BTreeSet<(Reverse<Kind>, CallId)>,
    sandbox_turns: u64,
    slot_turns: u64,
    blocked: Blocked,

    pressure: Pressure,
    throttle: Throttle,
    sandbox_tokens: Bucket,
    start_tokens: Bucket,
    flight: Flight,
    weights: Weights,
    given: Vec<Profile>,
    habit: Habit,

    timers: Timers,
    token_due: Option<Time>,
    reviewed: Time,
    effects: Vec<Effect>,
}

impl Pacer {
    /// A pacer for a node of `cores`, which takes the runtime to be up and the watch to be away.
    pub fn new(settings: Settings, cores: f64) -> Self {
        let pressure = Pressure::new(cores);
        let bucket = || Bucket::full(settings.ceiling(pressure.cores), settings.burst(pressure.cores));
        Self {
            sandbox_tokens: bucket(),
            start_tokens: bucket(),
            settings,
            pressure,
            runtime_up: true,
            watch_up: false,
            evicting: false,
            draining: false,
            paused: false,
            recovery: Recovery::default(),
            counting: Time::ZERO,
            pods: HashMap::new(),
            facts: HashMap::new(),
            buried: VecDeque::new(),
            sandboxes: HashMap::new(),
            measured: BTreeSet::new(),
            preparing: BTreeMap::new(),
            fresh: BTreeSet::new(),
            held: HashMap::new(),
            ranks: Ranks::default(),
            queued: Queue::default(),
            waiting: Queue::default(),
            admitted: BTreeSet::new(),
            sandbox_turns: 0,
            slot_turns: 0,
            blocked: Blocked::default(),
            throttle: Throttle::new(),
            flight: Flight::default(),
            weights: Weights::default(),
            given: Vec::new(),
            habit: Habit::default(),
            timers: Timers::default(),
            token_due: None,
            reviewed: Time::ZERO,
            effects: Vec::new(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Time) -> Vec<Effect> {
        self.sandbox_tokens.refill(now);
        self.start_tokens.refill(now);
        let review = matches!(event, Event::Sampled(_) | Event::WatchUp(_) | Event::Counted(_));
        self.apply(event, now);
        if review || now >= self.reviewed.saturating_add(REVIEW) {
            self.flight.expire(now);
            self.review_all(now);
        }
        self.resize_buckets();
        self.fire_timers(now);
        self.admit(now);
        std::mem::take(&mut self.effects)
    }

    /// When to send `Event::Tick`, if nothing else happens before.
    pub fn next_wake(&self) -> Option<Time> {
        let idle = self.measured.is_empty() && self.preparing.is_empty() && self.flight.is_empty();
        let review = (!idle).then(|| self.reviewed.saturating_add(REVIEW));
        [self.timers.next(), self.token_due, review].into_iter().flatten().min()
    }

    pub fn is_runtime_up(&self) -> bool {
        self.runtime_up
    }

    /// Takes in weights from an earlier run or another node. What has been learned here is kept.
    pub fn adopt(&mut self, profiles: impl IntoIterator<Item = Profile>) {
        for profile in profiles {
            if self.weights.get(&profile.workload, &profile.container).is_none() {
                self.weights.insert(profile);
            }
        }
    }

    /// Takes the configuration's weights, in place of those that it gave before. What has been learned is kept.
    pub fn give(&mut self, profiles: Vec<Profile>) {
        for old in std::mem::replace(&mut self.given, profiles.clone()) {
            self.weights.withdraw(&old);
        }
        self.adopt(profiles);
    }

    /// The profiles that are worth storing. Were the configuration's stored too, editing them would change nothing.
    pub fn learned(&self) -> Vec<Profile> {
        let given: HashMap<_, _> = self.given.iter().map(|it| ((&it.workload, &it.container), it)).collect();
        self.profiles().into_iter().filter(|it| given.get(&(&it.workload, &it.container)) != Some(&it)).collect()
    }

    pub fn profiles(&self) -> Vec<Profile> {
        self.weights.profiles()
    }

    /// Changes whenever `profiles` does.
    pub fn profiles_revision(&self) -> u64 {
        self.weights.revision()
    }

    fn apply(&mut self, event: Event, now: Time) {
        match event {
            Event::Called(call) if self.has_room_for(&call.pod.uid) => self.hold(call, now),
            Event::Called(call) => self.turn_away(call),
            Event::Closed { call, succeeded } => self.close(call, succeeded, now),
            Event::PullBegan { uid } => self.pull_began(&uid, now),
            Event::PullEnded { uid } => self.pull_ended(&uid, now),
            Event::SandboxMade { uid, sandbox } => self.note_sandbox(&uid, &sandbox),
            Event::SandboxStopped { sandbox } => self.sandbox_stopped(&sandbox, now),
            Event::Watched(facts) => self.watched(facts, now),
            Event::Removed { uid } => self.removed(uid, now),
            Event::WatchUp(up) => {
                self.watch_up = up;
                self.recover_unready(now);
            }
            Event::Evicting(evicting) => {
                self.evicting = evicting;
                self.reconsider_all(now);
            }
            Event::Counting => self.counting = now,
            Event::Counted(pods) => self.counted(pods, now),
            Event::RuntimeUp(up) => {
                self.runtime_up = up;
                self.reconsider_all(now);
            }
            Event::Sampled(sample) => self.sampled(&sample, now),
            Event::Configured(settings) => self.switch(now, |pacer| pacer.settings = settings),
            Event::Paused(paused) => self.switch(now, |pacer| pacer.paused = paused),
            Event::Draining => {
                self.draining = true;
                self.reconsider_all(now);
            }
            Event::ContainerStopped { .. } | Event::Tick => {}
        }
    }

    fn reconsider_all(&mut self, now: Time) {
        let uids: BTreeSet<Name> = self.held.values().map(|held| held.uid.clone()).collect();
        for uid in &uids {
            self.reconsider(uid, now);
        }
    }

    fn resize_buckets(&mut self) {
        let share = if self.settings.adaptive { self.throttle.share() } else { 1.0 };
        let (rate, burst) = (self.settings.ceiling(self.pressure.cores), self.settings.burst(self.pressure.cores));
        self.sandbox_tokens.resize(rate * share, burst * share);
        self.start_tokens.resize(rate * share, burst * share);
    }

    fn fire_timers(&mut self, now: Time) {
        while let Some(timer) = self.timers.pop_due(now) {
            match timer {
                Timer::LetOut(call) => self.let_out(call, now),
                Timer::Deadline(call) => self.near_deadline(call, now),
                Timer::Eviction(call) => self.yield_to_eviction(call, now),
                Timer::Overdue(call) => self.overdue(call, now),
                Timer::Absent(uid) => self.absent(&uid, now),
                Timer::Buried => self.forget_buried(now),
                Timer::Recovery => self.recovery = Recovery::Done,
            }
        }
    }
}
