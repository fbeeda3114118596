//! Steps the model node through a storm, and does the driver's job for the pacer.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use super::{
    Progress, Run, Scenario,
    kubelet::{Images, Surroundings, Worker},
    machine::{Account, Machine, Want},
    pod::SimulatedPod,
};
use crate::{
    pacer::{Answer, CallId, Effect, Event, Loan, Name, Pacer, Time},
    storm::Storm,
};

/// The length of a step while the runtime works on a call.
const FINE_STEP: Duration = Duration::from_millis(50);
/// The length of any other step.
const COARSE_STEP: Duration = Duration::from_millis(200);
/// How long the daemon has been watching the node when the storm comes.
const LEAD_IN: Duration = Duration::from_secs(10);

pub(super) struct Node<'a> {
    scenario: &'a Scenario,
    pacer: Option<&'a mut Pacer>,
    machine: Machine,
    images: Images,
    pods: Vec<(SimulatedPod<'a>, Worker)>,
    numbers: HashMap<Name, usize>,
    /// The pods that a step must look at. One that only waits for the pacer is not among them.
    active: BTreeSet<usize>,
    calls: CallId,
    /// What the pacer is told at the next step.
    later: Vec<Event>,
    /// Pods that are Ready or deleted.
    ready: usize,
    crowding: f64,
    /// The workloads that have a Ready pod, and how many pods of each have started.
    serving: HashSet<&'a str>,
    started: HashMap<Name, usize>,
}

impl<'a> Node<'a> {
    pub fn new(scenario: &'a Scenario, pods: Vec<SimulatedPod<'a>>, pacer: Option<&'a mut Pacer>) -> Self {
        Self {
            scenario,
            pacer,
            machine: Machine::new(),
            images: Images::new(&pods),
            numbers: pods.iter().map(|pod| pod.spec.uid.clone()).zip(0..).collect(),
            pods: pods.into_iter().map(|pod| (Worker::new(&pod), pod)).map(|(worker, pod)| (pod, worker)).collect(),
            active: BTreeSet::new(),
            calls: 0,
            later: Vec::new(),
            ready: 0,
            crowding: 0.0,
            serving: HashSet::new(),
            started: HashMap::new(),
        }
    }

    /// Runs until the storm is over, or is given up on.
    pub fn run(mut self, title: &str, mut look: impl FnMut(Progress<'_>)) -> Run {
        let mut coming: Vec<(Time, usize)> = self
            .pods
            .iter()
            .zip(0..)
            .filter(|((pod, _), _)| pod.follows.is_none())
            .map(|((pod, _), number)| (LEAD_IN + pod.result.arrived, number))
            .collect();
        coming.sort_by(|a, b| b.cmp(a));
        let mut leaving: Vec<(Time, usize)> =
            self.pods.iter().zip(0..).filter_map(|((pod, _), number)| Some((LEAD_IN + pod.leaves?, number))).collect();
        leaving.sort_by(|a, b| b.cmp(a));
        let (mut clock, mut events) = (Time::ZERO, vec![Event::WatchUp(self.scenario.watch)]);
        while clock < LEAD_IN + self.scenario.give_up_after && self.ready < self.pods.len() {
            while let Some((_, number)) = coming.pop_if(|(arrives, _)| *arrives <= clock) {
                self.active.insert(number);
                events.extend(self.news(number));
            }
            while let Some((_, number)) = leaving.pop_if(|(leaves, _)| *leaves <= clock) {
                events.extend(self.delete(number));
            }
            let calling = self.active.iter().filter_map(|number| self.pods.get(*number)).any(|it| it.1.is_in_runtime());
            let step = if calling { FINE_STEP } else { COARSE_STEP };
            let were_ready = self.ready;
            clock += step;
            self.step(step, clock.saturating_sub(LEAD_IN), &mut events);
            if self.ready > were_ready {
                self.send_followers(clock, &mut coming);
            }
            self.deliver(std::mem::take(&mut events), clock);
            look(Progress { pacer: self.pacer.as_deref(), now: clock, ready: self.ready, pods: self.pods.len() });
        }
        let (pods, results) = self.pods.into_iter().map(|(pod, _)| pod.into_result()).unzip();
        Run { storm: Storm::of(title, clock.saturating_sub(LEAD_IN), pods), results, crowding: self.crowding }
    }

    /// Adds the pods whose disruption budgets now let them come. `coming` has the earliest last.
    fn send_followers(&mut self, clock: Time, coming: &mut Vec<(Time, usize)>) {
        for number in 0..self.pods.len() {
            let Some((follows, workload)) =
                self.pods.get(number).and_then(|(it, _)| Some((it.follows?, it.result.workload)))
            else {
                continue;
            };
            let ready =
                self.pods.iter().filter(|(it, _)| it.result.workload == workload && it.result.ready.is_some()).count();
            if let Some((pod, worker)) =
                self.pods.get_mut(number).filter(|(pod, _)| ready >= follows.ready && !pod.is_deleted)
            {
                (pod.follows, pod.result.arrived) = (None, clock.saturating_sub(LEAD_IN) + follows.after);
                *worker = Worker::new(pod);
                coming.push((clock + follows.after, number));
                coming.sort_by(|a, b| b.cmp(a));
            }
        }
    }

    fn delete(&mut self, number: usize) -> Option<Event> {
        let (pod, _) = self.pods.get_mut(number).filter(|(pod, _)| pod.result.ready.is_none())?;
        (pod.is_deleted, self.ready) = (true, self.ready + 1);
        self.active.remove(&number);
        Some(Event::Removed { uid: pod.spec.uid.clone() })
    }

    fn news(&self, number: usize) -> Option<Event> {
        let (pod, _) = self.pods.get(number).filter(|_| self.scenario.watch && self.pacer.is_some())?;
        Some(Event::Watched(Arc::new(pod.facts())))
    }

    /// Runs the active pods for the `step` that ends at `now`.
    fn step(&mut self, step: Duration, now: Time, events: &mut Vec<Event>) {
        let (active, seconds): (Vec<usize>, f64) = (self.active.iter().copied().collect(), step.as_secs_f64());
        let (mut wants, mut calls) = (Vec::with_capacity(active.len()), Vec::new());
        for number in &active {
            let Some((pod, worker)) = self.pods.get_mut(*number) else { continue };
            let alone = pod.model.quorum > 1 && self.started.get(&pod.spec.workload) < Some(&pod.model.quorum);
            let blocked = alone || pod.model.needs.as_deref().is_some_and(|needed| !self.serving.contains(needed));
            wants.push(pod.want(blocked, now, seconds));
            calls.extend(worker.want(seconds));
        }
        let other_work: f64 = self.scenario.loads.iter().map(|load| load.cores).sum();
        let threads = 1.0 + other_work + wants.iter().chain(&calls).map(|want| want.cores).sum::<f64>();
        self.crowding += seconds * (threads / self.scenario.shared_cores() - 1.0).max(0.0);
        let ready = self.ready as f64 / self.pods.len() as f64;
        let mut shares = self.machine.divide(self.scenario, step, ready, &wants, &calls);
        for (number, want) in active.iter().zip(&wants) {
            let Some((pod, worker)) = self.pods.get_mut(*number) else { continue };
            self.machine.account(&pod.spec.uid, *want, &shares);
            let was_ready = pod.result.ready.is_some();
            let changed = pod.run(*want, &shares, now);
            if !was_ready && pod.result.ready.is_some() {
                self.ready += 1;
                self.serving.insert(&pod.model.name);
            }
            let (timeout, images, calls) = (self.scenario.call_timeout, &mut self.images, &mut self.calls);
            worker.run(pod, &mut shares, &mut Surroundings { now, timeout, images, calls, events });
            if pod.is_running() && !std::mem::replace(&mut pod.has_started, true) {
                *self.started.entry(pod.spec.workload.clone()).or_default() += 1;
            }
            if pod.is_finished() || (worker.is_held() && !pod.is_running()) {
                self.active.remove(number);
            }
            if changed {
                events.extend(self.news(*number));
            }
        }
        if self.pacer.is_some() {
            let named = |(number, want): (&usize, &Want)| Some((&self.pods.get(*number)?.0.spec.uid, *want));
            let pods = active.iter().zip(&wants).filter_map(named);
            let Some(mut sample) = self.machine.sample(self.scenario, ready, &shares, pods) else { return };
            for number in &active {
                let pod = self.pods.get_mut(*number).filter(|(pod, _)| pod.units.len() > 1);
                sample
                    .containers
                    .extend(pod.into_iter().flat_map(|(pod, _)| pod.take_usage(sample.span.as_secs_f64())));
            }
            events.push(Event::Sampled(sample));
        }
    }

    /// With no pacer, every call is forwarded at once.
    fn deliver(&mut self, mut events: Vec<Event>, clock: Time) {
        let Some(pacer) = &mut self.pacer else {
            for event in events {
                if let Event::Called(call) = event {
                    self.wake(&call.pod.uid).into_iter().for_each(|(_, worker)| worker.release());
                }
            }
            return;
        };
        events.append(&mut self.later);
        if events.is_empty() && pacer.next_wake().is_some_and(|wake| wake <= clock) {
            events.push(Event::Tick);
        }
        let effects: Vec<Effect> = events.into_iter().flat_map(|event| pacer.handle(event, clock)).collect();
        for effect in effects {
            match effect {
                Effect::Release { answer, .. } => {
                    self.answer(&answer).into_iter().for_each(|(_, worker)| worker.release())
                }
                Effect::Refuse { answer, .. } => {
                    let now = clock.saturating_sub(LEAD_IN);
                    self.answer(&answer).into_iter().for_each(|(pod, worker)| worker.refuse(pod, now));
                }
                Effect::Measure(pod) => drop(self.machine.measured.insert(pod.uid.clone(), Account::default())),
                Effect::Unmeasure(uid) => drop(self.machine.measured.remove(&uid)),
                Effect::FindImage(image) => {
                    self.later.extend((!self.images.has(&image)).then_some(Event::ImageMissing(image)))
                }
                Effect::Lend(loan) => {
                    // Every container of the model is taken for a JVM.
                    let is_new = loan.seeks_jvm && loan.peak == 0.0;
                    self.later.extend(is_new.then(|| Event::Jvm { id: loan.id.clone(), runs: true }));
                    self.lend(&loan, loan.cores);
                }
                Effect::Repay { loan, .. } => self.lend(&loan, 0.0),
                // The model's starts have no compiler.
                Effect::Defer(_) | Effect::Undefer(_) => {}
                Effect::Changed { .. } | Effect::Settled { .. } | Effect::Slowed(_) => {}
            }
        }
    }

    fn lend(&mut self, loan: &Loan, cores: f64) {
        let entry = self.numbers.get(&loan.pod.uid).and_then(|number| self.pods.get_mut(*number));
        entry.into_iter().for_each(|(pod, _)| pod.lend(&loan.id, cores));
    }

    fn answer(&mut self, answer: &Answer) -> Option<&mut (SimulatedPod<'a>, Worker)> {
        let entry = self.wake(&answer.pod.uid)?;
        entry.0.result.waited += answer.held;
        if entry.0.result.hold.is_none_or(|(longest, _)| answer.held > longest) {
            entry.0.result.hold = answer.limit.map(|limit| (answer.held, limit));
        }
        Some(entry)
    }

    fn wake(&mut self, uid: &Name) -> Option<&mut (SimulatedPod<'a>, Worker)> {
        let number = *self.numbers.get(uid)?;
        let entry = self.pods.get_mut(number).filter(|(pod, _)| !pod.is_deleted)?;
        self.active.insert(number);
        Some(entry)
    }
}
