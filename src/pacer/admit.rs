//! Releases every held call that the slots and the rate allow, in the queue's order.

use std::collections::BTreeMap;

use super::{
    CallId, ContainerSpec, Kind, Name, Obstacle, Pacer, PodSpec, Release, Role, Time,
    pods::{Pod, Progress, SAME_SYNC},
    profiles::{Expectation, Owner},
    queue::{Class, Place},
    slots::{Applicant, Auto, Demand, Entrant, Fixed, Load, Slots, Standing},
    words::Outcome,
};

/// Lanes looked at for a call that can go, which bounds the cost of an event.
const LOOKAHEAD: usize = 32;

/// What the last search of the queue found.
#[derive(Debug, Default)]
pub(super) struct Turns {
    /// Pods let in so far.
    taken: u64,
    /// What stopped the foremost call of each class, and the foremost of all.
    obstacles: BTreeMap<Class, Obstacle>,
    pub foremost: Option<Obstacle>,
    pub token_due: Option<Time>,
}

impl Pacer {
    pub(super) fn admit(&mut self, now: Time) {
        loop {
            let mut turns = Turns { taken: self.turns.taken, ..Turns::default() };
            let Some(place) = self.next(now, &mut turns) else { return self.turns = turns };
            // Under "auto" a pod is let in at its sandbox, and otherwise at its create.
            self.turns.taken += u64::from(place.class > Class::Admitted && self.asks_for_slot(place));
            self.release(place.call, Release::Turn, now);
        }
    }

    fn asks_for_slot(&self, place: Place) -> bool {
        place.class != Class::Sandbox || self.settings.max_starting.is_none()
    }

    /// The best call that can go. What stops those before it is noted in `turns`.
    fn next(&self, now: Time, turns: &mut Turns) -> Option<Place> {
        let starving =
            |place: &Place| self.pod_of(place.call).is_some_and(|pod| waited(pod, now) >= self.tuning.starving);
        let oldest =
            self.queue.oldest().filter(|it| turns.taken.is_multiple_of(self.tuning.oldest_every) && starving(it));
        let (mut load, mut prepared) = (None, 0);
        for (place, lane) in oldest.map(|place| (place, 0)).into_iter().chain(self.queue.heads().take(LOOKAHEAD)) {
            let Err((obstacle, due)) = self.check(place, prepared, &mut load, now) else { return Some(place) };
            prepared += if place.class == Class::Create { lane } else { 0 };
            turns.obstacles.entry(place.class).or_insert(obstacle);
            turns.foremost.get_or_insert(obstacle);
            turns.token_due = turns.token_due.into_iter().chain(due).min();
        }
        None
    }

    /// `prepared` pods ahead of this one have their sandboxes and wait for slots. `load` is made when first needed.
    fn check<'a>(
        &'a self,
        place: Place,
        prepared: usize,
        load: &mut Option<Load<'a>>,
        now: Time,
    ) -> Result<(), (Obstacle, Option<Time>)> {
        let Some((held, pod)) = self.calls.get(place.call).zip(self.pod_of(place.call)) else { return Ok(()) };
        if self.mode.runtime_away {
            return Err((Obstacle::Runtime, None));
        }
        let has_slot = matches!(pod.progress(), Progress::Starting { .. }) && held.step.kind() != Kind::Sandbox;
        if !has_slot && !self.needs_no_slot(&pod.spec) {
            let applicant = self.applicant(pod, held.step.container(), prepared, now);
            let load = load.get_or_insert_with(|| self.load(now));
            self.slots(|slots| slots.room(&applicant, load)).map_err(|obstacle| (obstacle, None))?;
        }
        self.rate.check(held.step.kind(), &held.uid, now)
    }

    pub(super) fn slots<T>(&self, ask: impl FnOnce(&dyn Slots) -> T) -> T {
        match self.settings.max_starting {
            Some(count) => ask(&Fixed(count)),
            None => ask(&Auto(&self.tuning)),
        }
    }

    /// Under "auto" a task is paced by tokens alone, and counts as other work.
    pub(super) fn needs_no_slot(&self, pod: &PodSpec) -> bool {
        self.settings.max_starting.is_none() && self.facts.is_task(pod)
    }

    /// Whether to let in the pod of a create that can be held no longer. Argo CD shows a refused one as Degraded.
    pub(super) fn stretches(&self, call: CallId, now: Time) -> bool {
        let container = self.calls.get(call).and_then(|held| held.step.container());
        let Some(pod) = self.pod_of(call).filter(|_| container.is_some() && !self.mode.runtime_away) else {
            return false;
        };
        self.slots(|slots| slots.stretches(&self.applicant(pod, container, 0, now), &self.load(now)))
    }

    /// What would hold a call on the node as it is, with no queue ahead of it.
    pub(super) fn would_hold(&self, call: CallId, now: Time) -> Option<Obstacle> {
        let place = Place::new(call, self.pod_of(call)?.rank, self.class(call)?, 0.0);
        self.check(place, 0, &mut None, now).err().map(|(obstacle, _)| obstacle)
    }

    /// Whatever holds up the calls ahead is what those that were not looked at wait for.
    pub(super) fn obstacle_of(&self, call: CallId) -> Option<Obstacle> {
        let class = self.queue.place(call)?.class;
        self.turns.obstacles.get(&class).copied().or(self.turns.foremost.filter(|_| class > Class::Admitted))
    }

    fn class(&self, call: CallId) -> Option<Class> {
        Some(match (self.calls.get(call)?.step.kind(), self.pod_of(call)?.progress()) {
            (Kind::Sandbox, _) => Class::Sandbox,
            (Kind::Start, _) => Class::Start,
            (Kind::Create, Progress::Starting { .. }) => Class::Admitted,
            (Kind::Create, Progress::Waiting { restart: true }) => Class::Restart,
            (Kind::Create, _) => Class::Create,
        })
    }

    /// Puts a held call in the place that fits its pod's stage, rank and cost.
    pub(super) fn enqueue(&mut self, call: CallId) {
        if let Some((pod, class)) = self.pod_of(call).zip(self.class(call)) {
            let (rank, workload, price) = (pod.rank, pod.workload.clone(), self.price(pod));
            self.queue.insert(call, rank, &workload, class, price);
        }
    }

    /// The work by which a pod is queued.
    pub(super) fn price(&self, pod: &Pod) -> f64 {
        self.tuning.cheap_first * self.expect_pod(pod, None).work
    }

    pub(super) fn pod_of(&self, call: CallId) -> Option<&Pod> {
        self.pods.get(&self.calls.get(call)?.uid)
    }

    pub(super) fn owner<'a>(&'a self, pod: &'a Pod) -> Owner<'a> {
        let kin = self.facts.get(&pod.spec.uid).and_then(|facts| facts.kin.as_ref());
        Owner { workload: &pod.workload, kin: kin.unwrap_or(&pod.workload) }
    }

    /// Of `next`, and of the containers that the pod has yet to start.
    pub(super) fn expect_pod(&self, pod: &Pod, next: Option<&ContainerSpec>) -> Expectation {
        let (owner, facts) = (self.owner(pod), self.facts.get(&pod.spec.uid));
        let named = facts.iter().flat_map(|facts| &facts.containers).filter(|it| it.role != Role::Ephemeral);
        let names = named.map(|it| &it.name).chain(self.profiles.containers(owner).filter(|_| facts.is_none()));
        let later = |name: &&Name| !pod.started.contains(name) && next.is_none_or(|next| next.name != **name);
        let expect = |name: &Name| self.expect_named(&pod.spec, owner, name, None);
        let all =
            next.map(|next| self.expect(&pod.spec, owner, next)).into_iter().chain(names.filter(later).map(expect));
        all.reduce(Expectation::and).unwrap_or_else(|| expect(&Name::default()))
    }

    pub(super) fn expect(&self, pod: &PodSpec, owner: Owner<'_>, container: &ContainerSpec) -> Expectation {
        let expected = self.expect_named(pod, owner, &container.name, Some(&container.image));
        Expectation { want: expected.want.min(container.cpu_limit.unwrap_or(f64::MAX)), ..expected }
    }

    fn expect_named(&self, pod: &PodSpec, owner: Owner<'_>, container: &Name, image: Option<&Name>) -> Expectation {
        let expected = self.profiles.expect(owner, container, image, &self.tuning);
        let want = self.granted(pod).weight.unwrap_or(expected.want);
        Expectation { want: want.min(self.rate.pressure.cores), ..expected }
    }

    /// What a pod will ask of the node from `next` on.
    pub(super) fn demand(&self, pod: &Pod, next: Option<&ContainerSpec>) -> Demand {
        let (expected, facts) = (self.expect_pod(pod, next), self.facts.get(&pod.spec.uid));
        let budget = facts.and_then(|facts| facts.containers.iter().filter_map(|it| it.budget).max());
        Demand {
            want: expected.want,
            work: expected.known.then_some(expected.work),
            pause: expected.pause,
            budget: budget.map(|budget| budget.as_secs_f64()),
            blind: facts.is_none(),
            on_disk: expected.on_disk,
            ..Demand::default()
        }
    }

    fn applicant<'a>(&self, pod: &'a Pod, next: Option<&ContainerSpec>, prepared: usize, now: Time) -> Applicant<'a> {
        Applicant {
            uid: &pod.spec.uid,
            workload: &pod.workload,
            request: pod.spec.cpu_request,
            demand: self.demand(pod, next),
            waited: waited(pod, now),
            first: pod.rank.round == 0,
            members: pod.spec.stateful.then(|| self.pods.replicas(&pod.workload)),
            completes: self.facts.get(&pod.spec.uid).map_or(pod.spec.job, |facts| facts.completes),
            sandbox: next.is_none().then(|| (prepared, self.queue.lane_len(&pod.workload, Class::Create))),
        }
    }

    pub(super) fn load(&self, now: Time) -> Load<'_> {
        let preparing = self.pods.preparing().filter(|pod| !self.needs_no_slot(&pod.spec)).map(|pod| {
            let (coming, age) = match pod.progress() {
                Progress::Preparing { since, coming } => (coming, now.saturating_sub(since).as_secs_f64()),
                _ => (false, 0.0),
            };
            // Its probes are not running yet. A stuck pod has an age all the same, so that Progress goes past it.
            let demand = self.demand(pod, None);
            match coming {
                true => (pod, demand, Standing::Coming),
                false => (
                    pod,
                    Demand { age, budget: None, blind: false, work: None, ..demand },
                    Standing::Stuck { pulling: pod.pulls > 0 || now.saturating_sub(pod.heard) < SAME_SYNC },
                ),
            }
        });
        let started =
            self.starts.iter().filter(|(_, start)| !self.needs_no_slot(&start.spec)).filter_map(|(uid, start)| {
                let pod = self.pods.get(uid)?;
                let standing = match (pod.progress(), start.ended) {
                    (Progress::Starting { .. }, _) => Standing::Starting,
                    (_, Some((Outcome::Expired, _))) => Standing::Expired,
                    _ => Standing::Warming,
                };
                Some((pod, start.demand(self.facts.current(uid), now, &self.tuning), standing))
            });
        let entrants = preparing.chain(started).map(|(pod, demand, standing)| Entrant {
            uid: &pod.spec.uid,
            workload: &pod.workload,
            request: pod.spec.cpu_request,
            demand,
            standing,
        });
        let pressure = &self.rate.pressure;
        Load {
            cores: pressure.cores,
            free: pressure.free(),
            neighbours: &self.neighbours,
            disk_stalled: pressure.is_disk_stalled(&self.tuning),
            entrants: entrants.collect(),
            queued: self.queue.len().max(1),
            firsts: self.queue.heads().take(LOOKAHEAD).filter(|(place, _)| place.rank.round == 0).count(),
        }
    }
}

fn waited(pod: &Pod, now: Time) -> f64 {
    now.saturating_sub(pod.arrived).as_secs_f64()
}
