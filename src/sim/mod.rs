//! A model node that drives the real pacer in virtual time. `docs/simulator.md` says what it leaves out.

mod kubelet;
mod machine;
mod pod;
mod process;
mod scenario;

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

pub use self::scenario::Scenario;
use self::{
    kubelet::{Images, Surroundings, Worker},
    machine::{Machine, Want},
    pod::Pod,
};
use crate::{
    pacer::{CallId, Effect, Event, Name, Pacer, Time, Usage},
    timeline::Timeline,
};

const STEP: Duration = Duration::from_millis(50);
/// How long the daemon has been watching the node when the storm comes.
const LEAD_IN: Duration = Duration::from_secs(10);

/// A number in 0..1 that depends on `key` alone, so that every run of a scenario is the same.
fn chance(key: impl Hash) -> f64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish() as f64 / u64::MAX as f64
}

fn pods(scenario: &Scenario) -> Vec<Pod<'_>> {
    let pods = scenario.workloads.iter().flat_map(|workload| {
        (0..workload.copies).flat_map(move |copy| (0..workload.replicas).map(move |replica| (workload, copy, replica)))
    });
    pods.enumerate().map(|(number, (workload, copy, replica))| Pod::new(workload, copy, replica, number)).collect()
}

/// No policy can have the last pod Ready sooner: the storm's CPU work divided by the cores that other work leaves
/// free in the end, or one solo start if that is longer.
pub fn floor(scenario: &Scenario) -> Duration {
    let cores = scenario.cores as f64;
    let taken: f64 = scenario.loads.iter().map(|load| load.eases_to.unwrap_or(load.cores)).sum();
    let costs = pods(scenario).into_iter().map(|pod| pod.cost(cores));
    let (work, solo) = costs.fold((0.0, 0.0_f64), |(sum, most), (work, solo)| (sum + work, most.max(solo)));
    Duration::try_from_secs_f64((work / (cores - taken).max(0.0)).max(solo)).unwrap_or(Duration::MAX)
}

struct Node<'a> {
    scenario: &'a Scenario,
    pacer: Option<&'a mut Pacer>,
    machine: Machine,
    images: Images,
    pods: Vec<(Pod<'a>, Worker)>,
    numbers: HashMap<Name, usize>,
    calls: CallId,
}

/// Runs the storm through `pacer`, which must be new, or unpaced without one.
pub fn run<'a>(scenario: &'a Scenario, pacer: Option<&'a mut Pacer>, title: &str) -> Timeline {
    let pods = pods(scenario);
    let workers: Vec<Worker> = pods.iter().map(Worker::new).collect();
    let pods: Vec<_> = pods.into_iter().zip(workers).collect();
    let numbers = pods.iter().enumerate().map(|(number, (pod, _))| (pod.spec.uid.clone(), number)).collect();
    let mut node =
        Node { scenario, pacer, machine: Machine::default(), images: Images::default(), pods, numbers, calls: 0 };
    node.lead_in();

    let mut coming: Vec<(Time, usize)> = node.pods.iter().map(|(pod, _)| pod.track.arrived).zip(0..).collect();
    coming.sort_by(|a, b| b.cmp(a));
    let (mut now, mut active, mut serving, mut ready) = (Time::ZERO, Vec::new(), HashSet::new(), 0);
    while now < scenario.give_up_after && ready < node.pods.len() {
        let mut events = Vec::new();
        while let Some((_, number)) = coming.pop_if(|(arrives, _)| *arrives <= now) {
            active.push(number);
            events.extend(node.news(number, now));
        }
        ready += node.step(&active, &mut serving, ready, now, &mut events);
        node.deliver(events, LEAD_IN + now);
        active.retain(|number| node.pods.get(*number).is_some_and(|(pod, _)| !pod.is_finished()));
        now += STEP;
    }
    Timeline { title: title.to_owned(), end: now, pods: node.pods.into_iter().map(|(pod, _)| pod.track).collect() }
}

impl<'a> Node<'a> {
    fn lead_in(&mut self) {
        self.deliver(vec![Event::WatchUp(self.scenario.watch)], Time::ZERO);
        let mut clock = Time::ZERO;
        while clock < LEAD_IN {
            self.machine.divide(self.scenario, 0.0, &[], &[]);
            self.deliver(Vec::new(), clock);
            clock += STEP;
        }
    }

    fn news(&self, number: usize, now: Time) -> Option<Event> {
        let (pod, _) = self.pods.get(number).filter(|_| self.scenario.watch && self.pacer.is_some())?;
        Some(Event::Watched(Arc::new(pod.facts(now))))
    }

    /// Runs the `active` pods for one step, and counts those that became Ready. `serving` names the workloads that
    /// have a Ready pod.
    fn step(
        &mut self,
        active: &[usize],
        serving: &mut HashSet<&'a str>,
        ready: usize,
        now: Time,
        events: &mut Vec<Event>,
    ) -> usize {
        let running = || active.iter().filter_map(|number| self.pods.get(*number));
        let wants: Vec<Want> = running().map(|(pod, _)| pod.want(now)).collect();
        let busy: Vec<Want> = wants.iter().copied().filter(|want| want.cores > 0.0 || want.disk).collect();
        let calls: Vec<Want> = running().filter_map(|(_, worker)| worker.want()).collect();
        let mut shares = self.machine.divide(self.scenario, ready as f64 / self.pods.len() as f64, &busy, &calls);
        let mut became_ready = 0;
        for (number, want) in active.iter().zip(wants) {
            let Some((pod, worker)) = self.pods.get_mut(*number) else { continue };
            self.machine.account(&pod.spec.uid, want, want.cores.min(shares.pod) * STEP.as_secs_f64());
            let blocked = pod.model.needs.as_deref().is_some_and(|needed| !serving.contains(needed));
            let was_ready = pod.track.ready.is_some();
            let changed = pod.run(want, shares, blocked, now);
            if !was_ready && pod.track.ready.is_some() {
                became_ready += 1;
                serving.insert(&pod.model.name);
            }
            let (timeout, images, calls) = (self.scenario.call_timeout, &mut self.images, &mut self.calls);
            worker.run(pod, &mut shares, &mut Surroundings { now, timeout, images, calls, events });
            if changed {
                events.extend(self.news(*number, now));
            }
        }
        became_ready
    }

    /// Does the driver's job. With no pacer, every call is forwarded at once.
    fn deliver(&mut self, mut events: Vec<Event>, clock: Time) {
        events.extend(self.machine.sample(self.scenario).map(Event::Sampled));
        let Some(pacer) = &mut self.pacer else {
            for event in events {
                if let Event::Called(call) = event {
                    self.pod(&call.pod.uid).into_iter().for_each(|(_, worker)| worker.release());
                }
            }
            return;
        };
        events.extend(pacer.next_wake().filter(|wake| *wake <= clock).map(|_| Event::Tick));
        let effects: Vec<Effect> = events.into_iter().flat_map(|event| pacer.handle(event, clock)).collect();
        for effect in effects {
            match effect {
                Effect::Release { answer, .. } => {
                    self.pod(&answer.pod.uid).into_iter().for_each(|(_, worker)| worker.release());
                }
                Effect::Refuse { answer, .. } => {
                    let now = clock.saturating_sub(LEAD_IN);
                    self.pod(&answer.pod.uid).into_iter().for_each(|(pod, worker)| worker.refuse(pod, now));
                }
                Effect::Measure(pod) => drop(self.machine.measured.insert(pod.uid.clone(), Usage::default())),
                Effect::Unmeasure(uid) => drop(self.machine.measured.remove(&uid)),
                Effect::Settled { .. } | Effect::Slowed(_) => {}
            }
        }
    }

    fn pod(&mut self, uid: &Name) -> Option<&mut (Pod<'a>, Worker)> {
        self.pods.get_mut(*self.numbers.get(uid)?)
    }
}
