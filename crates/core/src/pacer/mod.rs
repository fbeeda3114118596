//! Every pacing decision, as a state machine with no I/O and no clock. `docs/pacing.md` has the rules.
//!
//! Each part owns its state and knows nothing of the others:
//!
//! | Part | Owns |
//! |---|---|
//! | `calls` | held calls and their deadlines |
//! | `queue` | their order |
//! | `policy` | whether one more pod may start, and the reason if not |
//! | `rate` | the token buckets, pressure, and calls in flight |
//! | `pods`, `facts` | each pod's stage, and what the API server says of it |
//! | `starts` | what each starting pod wants and has done, and which starts may teach |
//! | `profiles` | what workloads cost |
//! | `images` | which queued pods' images the node lacks |
//! | `loans` | the CPU that starting containers borrow |
//! | `rules` | the limits of namespaces |
//!
//! `Pacer` joins them: `answer` takes calls in and answers them, `admit` picks the next to go, `load` describes the
//! node to the policy, `follow` and `review` take pods through their stages, `lend` opens and ends their loans, and
//! `census` finds those that were missed. `stops` and `positions` decide nothing: they say what killed a container, and
//! when a pod's turn will come.

mod admit;
mod annotations;
mod answer;
mod calls;
mod census;
mod event;
mod facts;
mod follow;
mod images;
mod lend;
mod load;
mod loans;
mod pods;
mod policy;
mod positions;
mod profiles;
mod queue;
mod rate;
mod review;
mod rules;
mod settings;
mod snapshot;
mod starts;
mod stops;
mod timers;
mod transition;
mod tuning;
mod words;

use std::{collections::VecDeque, time::Duration};

use self::{
    admit::Turns,
    calls::Calls,
    census::Census,
    facts::Facts,
    images::Images,
    loans::Loans,
    pods::Pods,
    policy::Claim,
    positions::SlotTimes,
    profiles::Profiles,
    queue::Queue,
    rate::{Bucket, Rate},
    starts::Starts,
};
pub use self::{
    annotations::Annotations,
    calls::backstop,
    event::*,
    loans::{Boost, Loan},
    pods::MAX_PODS,
    positions::Position,
    profiles::{Cost, MAX_PROFILES, Profile},
    rules::Rule,
    settings::Settings,
    snapshot::{PodView, Snapshot},
    transition::{Run, Transition},
    tuning::Tuning,
    words::*,
};

/// How often pods on their way up are looked at when no sample comes to prompt it.
const REVIEW: Duration = Duration::from_millis(500);

/// What the daemon and the node are doing.
#[derive(Debug, Default)]
struct Mode {
    runtime_away: bool,
    paused: bool,
    evicting: bool,
    draining: bool,
}

#[derive(Debug)]
pub struct Pacer {
    settings: Settings,
    tuning: Tuning,
    mode: Mode,
    calls: Calls,
    queue: Queue,
    turns: Turns,
    rate: Rate,
    rule_buckets: Vec<Option<Bucket>>,
    pods: Pods,
    facts: Facts,
    images: Images,
    starts: Starts,
    /// The pods that use CPU and are not starting.
    neighbours: Vec<Claim>,
    loans: Loans,
    profiles: Profiles,
    census: Census,
    /// Containers that were stopped when a probe was due to kill them, with the time, until that is judged.
    stops: VecDeque<(Time, Run)>,
    slot_times: SlotTimes,
    reviewed: Time,
    effects: Vec<Effect>,
}

impl Pacer {
    /// A pacer for a node of `cores`, which takes the runtime to be up and the watch to be away.
    pub fn new(settings: Settings, cores: f64) -> Self {
        Self::tuned(settings, cores, Tuning::default())
    }

    pub fn tuned(settings: Settings, cores: f64, tuning: Tuning) -> Self {
        Self {
            rate: Rate::new(&settings, cores),
            rule_buckets: settings.rule_buckets(),
            settings,
            tuning,
            mode: Mode::default(),
            calls: Calls::default(),
            queue: Queue::default(),
            turns: Turns::default(),
            pods: Pods::default(),
            facts: Facts::default(),
            images: Images::default(),
            starts: Starts::default(),
            neighbours: Vec::new(),
            loans: Loans::default(),
            profiles: Profiles::default(),
            census: Census::default(),
            stops: VecDeque::new(),
            slot_times: SlotTimes::default(),
            reviewed: Time::ZERO,
            effects: Vec::new(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Time) -> Vec<Effect> {
        self.rate.refill(now);
        self.rule_buckets.iter_mut().flatten().for_each(|bucket| bucket.refill(now));
        let review = matches!(event, Event::Sampled(_) | Event::WatchUp(_) | Event::Counted(_));
        self.apply(event, now);
        if review || now >= self.reviewed.saturating_add(REVIEW) {
            self.review_all(now);
        }
        self.rate.configure(&self.settings);
        while let Some(call) = self.calls.pop_due(now) {
            self.reconsider(call, now);
        }
        while let Some(uid) = self.pods.pop_absent(now) {
            self.absent(&uid, now);
        }
        self.judge_stops(now);
        self.facts.expire(now);
        self.census.expire(now);
        self.admit(now);
        std::mem::take(&mut self.effects)
    }

    /// When to send `Event::Tick`, if nothing else happens before.
    pub fn next_wake(&self) -> Option<Time> {
        let follows = !self.starts.is_empty() || self.pods.preparing().next().is_some();
        let idle = !follows && self.loans.is_empty() && self.rate.flight.is_empty() && !self.turns.has_refused();
        let review = (!idle).then(|| self.reviewed.saturating_add(REVIEW));
        let wakes = [self.calls.next_wake(), self.pods.next_wake(), self.facts.next_wake(), self.census.next_wake()];
        let verdict = self.stops.front().map(|(at, _)| at.saturating_add(stops::VERDICT));
        wakes.into_iter().chain([self.turns.token_due, review, verdict]).flatten().min()
    }

    /// Frees the room that its largest tables no longer need.
    pub fn shrink(&mut self) {
        self.pods.shrink();
        self.calls.shrink();
        self.queue.shrink();
        self.facts.shrink();
    }

    pub fn is_runtime_up(&self) -> bool {
        !self.mode.runtime_away
    }

    /// Whether the API server has this `namespace/name` on this node.
    pub fn is_scheduled(&self, name: &str) -> bool {
        self.facts.scheduled().any(|facts| facts.name.as_deref() == Some(name))
    }

    /// `namespace/name` of the pod that the node knows by `uid`, if the API server has it.
    pub fn name_of(&self, uid: &str) -> Option<Name> {
        self.facts.scheduled().find(|it| &*it.uid == uid || it.mirror_of.as_deref() == Some(uid))?.name.clone()
    }

    /// Takes in weights from an earlier run or another node. What has been learned here is kept.
    pub fn adopt(&mut self, profiles: impl IntoIterator<Item = Profile>) {
        self.profiles.adopt(profiles);
    }

    /// Takes the configuration's weights, in place of those that it gave before. What has been learned is kept.
    pub fn give(&mut self, profiles: Vec<Profile>) {
        self.profiles.give(profiles);
    }

    /// The profiles that are worth storing.
    pub fn learned(&self) -> Vec<Profile> {
        self.profiles.learned()
    }

    pub fn profiles(&self) -> Vec<Profile> {
        self.profiles.all()
    }

    /// Changes whenever `profiles` does.
    pub fn profiles_revision(&self) -> u64 {
        self.profiles.revision()
    }

    fn apply(&mut self, event: Event, now: Time) {
        match event {
            Event::Called(call) => self.hold(call, now),
            Event::Closed { call, succeeded } => self.close(call, succeeded, now),
            Event::PullBegan { uid } => self.pull_began(&uid, now),
            Event::PullEnded { uid } => self.pull_ended(&uid, now),
            Event::SandboxMade { uid, sandbox } => self.pods.note_sandbox(&uid, &sandbox),
            Event::SandboxStopped { sandbox } => self.sandbox_stopped(&sandbox, now),
            Event::Watched(facts) => self.watched(facts, now),
            Event::Removed { uid } => self.removed(&uid, now),
            Event::WatchUp(up) => {
                self.facts.watch_up = up;
                self.recover_unready(now);
            }
            Event::Counting => self.census.began = now,
            Event::Counted(pods) => self.counted(pods, now),
            Event::Sampled(sample) => self.sampled(&sample, now),
            Event::RuntimeUp(up) => self.switch(now, |pacer| pacer.mode.runtime_away = !up),
            Event::Configured(settings) => self.switch(now, |pacer| pacer.configure(settings)),
            Event::Paused(paused) => self.switch(now, |pacer| pacer.mode.paused = paused),
            Event::Evicting(evicting) => self.switch(now, |pacer| pacer.mode.evicting = evicting),
            Event::Draining => self.switch(now, |pacer| pacer.mode.draining = true),
            Event::ContainerStopped { id } => self.container_stopped(&id, now),
            Event::LoanVoid { id, reason } => self.end_loans(now, reason, |loan| loan.id == id),
            Event::Jvm { id, runs } => self.loans.note_jvm(&id, runs, now),
            Event::ImageMissing(image) => self.images.note_missing(image),
            Event::Tick => {}
        }
    }
}
