//! A pacer with a clock that the test turns, and a record of what it answered.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use cripace_core::{pacer::*, record::Record};

pub const TIMEOUT: Duration = Duration::from_secs(120);
const SAMPLE: Duration = Duration::from_millis(200);

/// A call that the limits let go, and the node just after it.
pub struct Turn {
    pub answer: Answer,
    pub took_slot: bool,
    /// Calls in the runtime that have not hung.
    pub in_flight: usize,
    pub after: Snapshot,
}

pub struct Node {
    pub pacer: Pacer,
    pub now: Time,
    pub timeout: Duration,
    /// What samples say, apart from the pods. `busy` is other work's.
    pub weather: Sample,
    /// What each pod uses while it is measured. A pod that is not here is idle.
    pub usage: BTreeMap<String, Usage>,
    pub measurable: bool,
    /// Whether the runtime answers a released call at once, and the kubelet follows a create with its start.
    pub prompt: bool,
    pub released: Vec<(Time, Answer, Release)>,
    pub refused: Vec<(Time, Answer, Refusal, String)>,
    pub settled: Vec<(String, Outcome)>,
    pub slowed: Vec<Signal>,
    /// The images that the runtime was asked about.
    pub sought: Vec<Name>,
    /// The open loans, by pod and container, and why each of the others ended.
    pub lent: BTreeMap<(Name, Name), Loan>,
    pub repaid: Vec<Repayment>,
    /// The pods whose compilers are deferred.
    pub deferred: BTreeSet<Name>,
    /// If there is one, it hears everything and looks once a second.
    pub record: Option<Record>,
    /// Recorded if there is a list.
    pub turns: Option<Vec<Turn>>,
    closed: BTreeSet<CallId>,
    measured: BTreeSet<Name>,
    calls: Vec<Call>,
    sampled: Time,
}

/// Slots alone: the other limits are out of the way.
pub fn slots(count: usize) -> Settings {
    Settings { max_starting: Some(count), rate: Some(1e4), max_in_flight: Some(10_000), ..Settings::default() }
}

/// A pod is named `[namespace/]workload[-number]`, and that is its UID too.
pub fn pod(uid: &str) -> PodSpec {
    let (namespace, name) = uid.split_once('/').unwrap_or(("default", uid));
    let workload = format!("{namespace}/{}", name.split('-').next().unwrap());
    PodSpec {
        uid: uid.into(),
        namespace: namespace.into(),
        name: name.into(),
        workload: workload.into(),
        ..Default::default()
    }
}

pub fn container(uid: &str, name: &str) -> ContainerSpec {
    ContainerSpec { name: name.into(), image: "v1".into(), sandbox: uid.into(), ..ContainerSpec::default() }
}

/// The API server's view of a probed container, whose ID is its name.
pub fn probed(name: &str, state: State) -> ContainerFacts {
    let id = (state != State::Absent).then(|| name.into());
    ContainerFacts { name: name.into(), id, state, probed: true, ..Default::default() }
}

pub fn facts(uid: &str, containers: &[ContainerFacts]) -> PodFacts {
    PodFacts { uid: uid.into(), containers: containers.to_vec(), ..Default::default() }
}

impl Node {
    pub fn new(settings: Settings, cores: f64) -> Self {
        let mut node = Self {
            pacer: Pacer::new(settings, cores),
            now: Time::ZERO,
            timeout: TIMEOUT,
            weather: Sample { span: SAMPLE, cores: Some(cores), busy: Some(0.0), ..Sample::default() },
            usage: BTreeMap::new(),
            measurable: true,
            prompt: true,
            released: Vec::new(),
            refused: Vec::new(),
            settled: Vec::new(),
            slowed: Vec::new(),
            sought: Vec::new(),
            lent: BTreeMap::new(),
            repaid: Vec::new(),
            deferred: BTreeSet::new(),
            record: None,
            turns: None,
            closed: BTreeSet::new(),
            measured: BTreeSet::new(),
            calls: Vec::new(),
            sampled: Time::ZERO,
        };
        node.send(Event::WatchUp(true));
        node
    }

    pub fn send(&mut self, event: Event) {
        let (mut released, before) = (Vec::new(), self.turns.is_some().then(|| self.snapshot()));
        if let Event::Closed { call, .. } = event {
            self.closed.insert(call);
        }
        for effect in self.pacer.handle(event, self.now) {
            self.record.iter_mut().for_each(|record| _ = record.note(effect.clone(), self.now));
            match effect {
                Effect::Release { answer, reason } => {
                    released.push(answer.call);
                    self.released.push((self.now, answer, reason));
                }
                Effect::Refuse { answer, reason, message } => self.refused.push((self.now, answer, reason, message)),
                Effect::Lend(loan) => {
                    let is_new = loan.peak == 0.0;
                    assert_eq!(
                        self.lent.insert((loan.pod.uid.clone(), loan.container.clone()), loan).is_none(),
                        is_new
                    );
                }
                Effect::Repay { loan, reason, .. } => {
                    assert!(self.lent.remove(&(loan.pod.uid.clone(), loan.container)).is_some());
                    self.repaid.push(reason);
                }
                Effect::Changed { .. } => {}
                Effect::FindImage(image) => self.sought.push(image),
                Effect::Slowed(signal) => self.slowed.push(signal),
                Effect::Measure(pod) => assert!(self.measured.insert(pod.uid.clone())),
                Effect::Unmeasure(uid) => assert!(self.measured.remove(&uid) && !self.deferred.contains(&uid)),
                Effect::Defer(pod) => {
                    assert!(self.measured.contains(&pod.uid) && self.deferred.insert(pod.uid.clone()))
                }
                Effect::Undefer(uid) => assert!(self.deferred.remove(&uid)),
                Effect::Settled { pod, outcome, .. } => self.settled.push((pod.uid.to_string(), outcome)),
            }
        }
        if let Some(before) = before {
            self.note_turns(&before, released.len());
        }
        if self.prompt {
            released.into_iter().for_each(|call| self.finish(call));
        }
    }

    fn note_turns(&mut self, before: &Snapshot, count: usize) {
        let open =
            |(at, it, _): &&(Time, Answer, Release)| !self.closed.contains(&it.call) && (self.now - *at).as_secs() < 30;
        let in_flight = self.released.iter().filter(open).count();
        for (_, answer, _) in self.released.iter().rev().take(count).filter(|(.., reason)| *reason == Release::Turn) {
            let had_slot = before.pods.iter().any(|pod| pod.spec.uid == answer.pod.uid && pod.stage == Stage::Starting);
            let (took_slot, after) = (answer.kind != Kind::Sandbox && !had_slot, self.pacer.snapshot(self.now));
            self.turns.as_mut().unwrap().push(Turn { answer: answer.clone(), took_slot, in_flight, after });
        }
    }

    /// The runtime answers `call` with success.
    pub fn finish(&mut self, call: CallId) {
        self.send(Event::Closed { call, succeeded: true });
        if let Call { pod, step: Step::Create(container), .. } = self.calls[call as usize].clone() {
            let id = container.name.clone();
            self.call((*pod).clone(), Step::Start { container, id });
        }
    }

    pub fn call(&mut self, pod: PodSpec, step: Step) -> CallId {
        let call = Call { id: self.calls.len() as CallId, pod: Arc::new(pod), step, timeout: Some(self.timeout) };
        self.calls.push(call.clone());
        self.send(Event::Called(call.clone()));
        call.id
    }

    pub fn sandbox(&mut self, uid: &str) -> CallId {
        self.call(pod(uid), Step::Sandbox)
    }

    pub fn create(&mut self, uid: &str, name: &str) -> CallId {
        self.call(pod(uid), Step::Create(container(uid, name)))
    }

    pub fn tell(&mut self, facts: PodFacts) {
        self.send(Event::Watched(Arc::new(facts)));
    }

    /// A pod with one probed container, `app`, asks to create it.
    pub fn launch(&mut self, uid: &str) -> CallId {
        self.show(uid, State::Running);
        self.create(uid, "app")
    }

    pub fn show(&mut self, uid: &str, state: State) {
        self.tell(facts(uid, &[probed("app", state)]));
    }

    /// The runtime is found to run these pods, each with a container `app` that is so many seconds old.
    pub fn count(&mut self, pods: &[(&str, f64)]) {
        let present = |(uid, age): &(&str, f64)| {
            let age = Duration::from_secs_f64(*age);
            let live = RuntimeContainer { spec: container(uid, "app"), id: "app".into(), started: true, age };
            RuntimePod { pod: Arc::new(pod(uid)), sandbox: (*uid).into(), containers: vec![live] }
        };
        self.send(Event::Counting);
        self.send(Event::Counted(pods.iter().map(present).collect()));
    }

    pub fn burn(&mut self, uid: &str, cpu: f64) {
        self.usage.insert(uid.to_owned(), Usage { cpu, grew: true, ..Usage::default() });
    }

    pub fn wait(&mut self, seconds: f64) {
        let end = self.now + Duration::from_secs_f64(seconds);
        while self.now < end {
            let wake = self.pacer.next_wake().unwrap_or(Time::MAX);
            assert!(wake > self.now, "the pacer asked to be woken in the past");
            self.now = wake.min(self.sampled + SAMPLE).min(end);
            if self.now < self.sampled + SAMPLE {
                self.send(Event::Tick);
                continue;
            }
            self.sampled = self.now;
            let usage = |uid: &Name| (uid.clone(), self.usage.get(&**uid).copied().unwrap_or_default());
            let pods: Vec<_> = self.measured.iter().filter(|_| self.measurable).map(usage).collect();
            let busy = self.weather.busy.map(|busy| busy + pods.iter().map(|(_, usage)| usage.cpu).sum::<f64>());
            let busy = busy.map(|busy| busy.min(self.weather.cores.unwrap()));
            self.send(Event::Sampled(Sample { pods, busy, ..self.weather.clone() }));
            if self.record.is_some() && self.now.subsec_nanos() < SAMPLE.subsec_nanos() {
                self.look();
            }
        }
    }

    /// Brings the record up to date.
    pub fn look(&mut self) -> &mut Record {
        let (state, record) = (self.snapshot(), self.record.as_mut().unwrap());
        record.look(&state, self.now, self.now.as_secs_f64());
        record
    }

    /// The pods whose calls of `kind` were released, in order.
    pub fn through(&self, kind: Kind) -> Vec<&str> {
        self.released.iter().filter(|(_, it, _)| it.kind == kind).map(|(_, it, _)| &*it.pod.uid).collect()
    }

    pub fn started(&self) -> Vec<&str> {
        self.through(Kind::Start)
    }

    /// When calls of `kind` were released, in seconds.
    pub fn times(&self, kind: Kind) -> Vec<f64> {
        self.released.iter().filter(|(_, it, _)| it.kind == kind).map(|(at, ..)| at.as_secs_f64()).collect()
    }

    pub fn refusals(&self) -> Vec<(CallId, Refusal)> {
        self.refused.iter().map(|(_, answer, reason, _)| (answer.call, *reason)).collect()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.pacer.snapshot(self.now)
    }

    /// Makes each starting pod Ready in turn, until none is left.
    pub fn let_all_through(&mut self) {
        while let Some(pod) = self.snapshot().pods.iter().find(|pod| pod.stage == Stage::Starting) {
            self.show(&pod.spec.uid, State::Ready);
            self.wait(0.01);
        }
    }
}
