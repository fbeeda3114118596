//! The weight of each workload's containers: what finished starts have taught, and what running ones have shown so far.

use std::collections::{BTreeMap, HashMap};

use super::fleet::FleetWeights;
use super::trust::Belief;
use crate::pacer::{Name, Time, Tuning};

/// How many weights are kept, which is several times what a full node runs. The one that was updated longest ago goes
/// first.
pub const MAX_WEIGHTS: usize = 2000;

/// What it takes to start one container, until it is up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// The cores that it wants while it is busy.
    pub want: f64,
    /// In core-seconds.
    pub work: f64,
    /// Seconds in which it does nothing, before its work is done.
    pub idle: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerWeight {
    pub workload: Name,
    pub container: Name,
    /// Empty stands for any image.
    pub image: Name,
    pub cost: Cost,
    /// It comes from starts that were measured to their end. Any other weight is only a lower bound, and may be far too
    /// low.
    pub clean: bool,
    /// It has failed its probes during work that it did after it was Ready, so that work is part of its start.
    pub works_after_ready: bool,
}

/// The workload under which a container's weight is looked up.
#[derive(Clone, Copy, Debug)]
pub struct Owner<'a> {
    pub workload: &'a Name,
    /// The workload, or for a one-off pod the key that it shares with others like it.
    pub template: &'a Name,
    /// When its pod came. Only a start that has ended since then confirms a weight.
    pub arrived: Time,
}

/// What one container's start has shown.
#[derive(Clone, Debug)]
pub struct Lesson {
    pub container: Name,
    pub image: Name,
    pub cost: Cost,
    /// Without this, `cost` is only a lower bound.
    pub clean: bool,
    pub works_after_ready: bool,
    /// When the container started, and when it had shown this.
    pub since: Time,
    pub until: Time,
}

/// What the starts of one container that are under way have shown so far.
#[derive(Clone, Copy, Debug)]
pub struct SeenSoFar {
    /// The cost so far of the start that has done the most work.
    pub cost: Cost,
    /// It seems to have done all its work.
    pub done: bool,
    pub on_disk: bool,
    /// Seconds for which the oldest has been measured.
    pub seconds: f64,
    pub pause: Option<f64>,
    /// The longest that any has been quiet with no excuse.
    pub slept: f64,
}

/// What to expect of a container that is about to start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Expectation {
    /// The cores that it likely wants, and the most that it may.
    pub want: f64,
    pub most_want: f64,
    /// In core-seconds. Unless it is `known`, this is the least that it will be.
    pub work: f64,
    pub known: bool,
    /// A start in this storm has borne its weight out. Any other may be that of an earlier image, or of a clean start
    /// where this one has a log to replay.
    pub is_confirmed: bool,
    pub works_after_ready: bool,
    /// What its probes are taken to say of it, if they make no allowance for a start.
    pub belief: Belief,
    /// Seconds before it gets to work.
    pub pause: f64,
    /// How many seconds longer than that pause its workload's running starts have slept, if none of them has begun to
    /// work.
    pub overslept: f64,
    pub on_disk: bool,
    /// The cores that its limit and its loan allow it.
    pub most: Option<f64>,
}

#[derive(Debug)]
struct Entry {
    weight: ContainerWeight,
    revision: u64,
    /// When the latest start that has taught it began.
    since: Time,
    /// When that start ended, if this run of cripace saw it.
    until: Option<Time>,
}

#[derive(Debug, Default)]
pub struct WeightTable {
    /// Boxed, since a map takes room for eleven at once.
    workloads: HashMap<Name, BTreeMap<Name, Box<Entry>>>,
    by_age: BTreeMap<u64, (Name, Name)>,
    revision: u64,
    /// For each template of one-off pods, the workload of the last such pod whose weight was learned.
    teachers: HashMap<Name, Name>,
    /// By template and container.
    seen_in_starts: HashMap<Name, BTreeMap<Name, SeenSoFar>>,
    /// The most that any start in this storm has wanted.
    highest_want: Option<f64>,
    /// Those that the configuration gave.
    given: Vec<ContainerWeight>,
    pub fleet: FleetWeights,
}

impl WeightTable {
    /// With no `image`, it is taken to be the one that was last seen.
    pub fn expect(&self, owner: Owner<'_>, container: &Name, image: Option<&Name>, tuning: &Tuning) -> Expectation {
        let entry = self.of(owner).and_then(|containers| containers.get(container));
        let current = entry.filter(|it| image.is_none_or(|image| it.weight.is_for(image)));
        // The fleet's weight names no image, so it is no better than one that the node has and distrusts.
        let shared = self.fleet.get(owner.workload, container).filter(|_| entry.is_none());
        let stored = shared.or(entry.map(|it| it.weight.cost)).unwrap_or_default();
        let is_trusted = shared.is_some() || current.is_some_and(|it| it.weight.clean);
        let seen = self.seen_in_starts.get(owner.template).and_then(|containers| containers.get(container));
        let pause = seen.and_then(|seen| seen.pause).unwrap_or(f64::MAX).min(stored.idle);
        let (usual, seen_want) = (
            self.highest_want.unwrap_or(tuning.guess),
            seen.filter(|seen| seen.pause.is_some()).map(|seen| seen.cost.want),
        );
        let want = seen_want.unwrap_or(stored.want.max(usual));
        let unknown = Expectation {
            want,
            most_want: want,
            // The cheapest replicas finish first, so the first weight that is learned tends to be too low.
            work: seen.map_or(0.0, |seen| seen.cost.work).max(stored.work),
            works_after_ready: current.is_some_and(|it| it.weight.works_after_ready),
            pause,
            overslept: seen.filter(|seen| seen.pause.is_none()).map_or(0.0, |seen| (seen.slept - pause).max(0.0)),
            on_disk: seen.is_some_and(|seen| seen.on_disk),
            ..Expectation::default()
        };
        let confirmed = |Cost { want, work, .. }: Cost| Expectation {
            want,
            most_want: want,
            work,
            known: true,
            is_confirmed: true,
            ..unknown
        };
        if is_trusted && seen.is_none_or(|seen| !outruns(seen.cost, stored, tuning)) {
            return if current.is_some_and(|it| it.until >= Some(owner.arrived)) {
                confirmed(Cost { work: unknown.work, ..stored })
            } else {
                Expectation { want: seen_want.unwrap_or(stored.want), known: true, ..unknown }
            };
        }
        // One that has done nothing yet may be waiting for something, as a start that was seen to work before was.
        seen.filter(|seen| {
            seen.done && (seen.pause.is_some() || stored.work < tuning.begun) && !unknown.works_after_ready
        })
        .map_or(unknown, |seen| confirmed(seen.cost))
    }

    /// The containers of `owner` that anything is known of. Some come twice.
    pub fn containers(&self, owner: Owner<'_>) -> impl Iterator<Item = &Name> {
        let seen = self.seen_in_starts.get(owner.template).into_iter().flat_map(BTreeMap::keys);
        let shared = self.fleet.containers(owner.workload).map(|(name, _)| name);
        self.of(owner).into_iter().flat_map(BTreeMap::keys).chain(seen).chain(shared)
    }

    fn of(&self, owner: Owner<'_>) -> Option<&BTreeMap<Name, Box<Entry>>> {
        self.workloads.get(owner.workload).or_else(|| self.workloads.get(self.teachers.get(owner.template)?))
    }

    /// Replaces what is seen of the starts under way, each with its template and container.
    pub fn note_running_starts<'a>(
        &mut self,
        starts: impl Iterator<Item = (&'a Name, &'a Name, SeenSoFar)>,
        tuning: &Tuning,
    ) {
        self.seen_in_starts.clear();
        let mut wants = Vec::new();
        for (template, container, one) in starts {
            wants.extend((one.pause.is_some() && one.seconds >= tuning.ramp).then_some(one.cost.want));
            let all = self.seen_in_starts.entry(template.clone()).or_default().entry(container.clone()).or_insert(one);
            *all = SeenSoFar {
                on_disk: all.on_disk || one.on_disk,
                seconds: all.seconds.max(one.seconds),
                slept: all.slept.max(one.slept),
                pause: all.pause.into_iter().chain(one.pause).reduce(f64::min),
                ..if one.cost.work > all.cost.work { one } else { *all }
            };
        }
        self.highest_want = wants
            .into_iter()
            .chain(self.highest_want)
            .reduce(f64::max)
            .map(|most| most.clamp(tuning.least_want, tuning.guess));
    }

    /// No pod is starting, so the next storm may be of any kind.
    pub fn rest(&mut self) {
        self.highest_want = None;
    }

    pub fn learn(&mut self, owner: Owner<'_>, lesson: Lesson, tuning: &Tuning) {
        let Lesson { container, image, cost: seen, clean, works_after_ready, since, until } = lesson;
        let old = self.workloads.get(owner.workload).and_then(|containers| containers.get(&container));
        let (old, latest) = old.filter(|old| old.weight.is_for(&image)).map(|old| (&old.weight, old.since)).unzip();
        let is_news = works_after_ready && old.is_none_or(|old| !old.works_after_ready);
        let works_after_ready = works_after_ready || old.is_some_and(|old| old.works_after_ready);
        let blend = |old: f64, new: f64| old + (new - old) * tuning.learning * if new > old { 1.0 } else { 0.5 };
        // A weight that the configuration gave yields to the first start that is seen through.
        let old = old.filter(|old| !(clean && self.given.contains(old)));
        let cost = match old {
            _ if is_news => seen,
            Some(old) if !clean && (seen.work <= old.cost.work || (old.clean && !outruns(seen, old.cost, tuning))) => {
                return;
            }
            Some(old) if old.clean && !outruns(seen, old.cost, tuning) && !outruns(old.cost, seen, tuning) => {
                // A pause may be a wait for other pods, which the pacer itself makes longer. So it never grows.
                let Cost { want, work, idle } = old.cost;
                Cost { want: blend(want, seen.want), work: blend(work, seen.work), idle: idle.min(seen.idle) }
            }
            // If two starts disagree, the one that began later is believed. The earlier may have been polling until the
            // later one came.
            Some(old) if old.clean && latest > Some(since) => return,
            _ => seen,
        };
        let weight =
            ContainerWeight { workload: owner.workload.clone(), container, image, cost, clean, works_after_ready };
        self.insert(weight, since.max(latest.unwrap_or_default()), Some(until));
        if clean && owner.template != owner.workload {
            self.teachers.insert(owner.template.clone(), owner.workload.clone());
        }
    }

    /// Takes in weights that were stored by an earlier run. What has been learned since is kept.
    pub fn adopt(&mut self, weights: impl IntoIterator<Item = ContainerWeight>) {
        for weight in weights {
            if self.get(&weight.workload, &weight.container).is_none() {
                self.insert(weight, Time::ZERO, None);
            }
        }
    }

    /// Takes the configuration's weights, in place of those that it gave before and that no start has changed.
    pub fn give(&mut self, weights: Vec<ContainerWeight>) {
        for old in std::mem::replace(&mut self.given, weights.clone()) {
            if self.get(&old.workload, &old.container) == Some(&old) {
                self.remove(&old.workload, &old.container);
            }
        }
        self.adopt(weights);
    }

    /// Oldest first, so that inserting them again keeps their order.
    pub fn all(&self) -> Vec<ContainerWeight> {
        self.by_age.values().filter_map(|(workload, container)| self.get(workload, container)).cloned().collect()
    }

    /// The weights that are worth storing. Given ones are left out, or editing the configuration would change nothing.
    pub fn learned(&self) -> Vec<ContainerWeight> {
        let given: HashMap<_, _> = self.given.iter().map(|it| ((&it.workload, &it.container), it)).collect();
        self.all().into_iter().filter(|it| given.get(&(&it.workload, &it.container)) != Some(&it)).collect()
    }

    /// This changes whenever a weight does.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    fn get(&self, workload: &Name, container: &Name) -> Option<&ContainerWeight> {
        Some(&self.workloads.get(workload)?.get(container)?.weight)
    }

    fn insert(&mut self, weight: ContainerWeight, since: Time, until: Option<Time>) {
        self.revision += 1;
        let (workload, container) = (weight.workload.clone(), weight.container.clone());
        let containers = self.workloads.entry(workload.clone()).or_default();
        let entry = Box::new(Entry { weight, revision: self.revision, since, until });
        if let Some(old) = containers.insert(container.clone(), entry) {
            self.by_age.remove(&old.revision);
        }
        self.by_age.insert(self.revision, (workload, container));
        if self.by_age.len() > MAX_WEIGHTS
            && let Some((workload, container)) = self.by_age.values().next().cloned()
        {
            self.remove(&workload, &container);
        }
    }

    fn remove(&mut self, workload: &Name, container: &Name) {
        let Some(containers) = self.workloads.get_mut(workload) else { return };
        containers.remove(container).and_then(|old| self.by_age.remove(&old.revision));
        if containers.is_empty() {
            self.workloads.remove(workload);
            self.teachers.retain(|_, teacher| teacher != workload);
        }
    }
}

impl ContainerWeight {
    fn is_for(&self, image: &Name) -> bool {
        self.image.is_empty() || self.image == *image
    }
}

/// Whether a start has cost so much more than `learned` that the workload must have changed.
pub fn outruns(seen: Cost, learned: Cost, tuning: &Tuning) -> bool {
    seen.work > 2.0 * learned.work + tuning.begun
}
