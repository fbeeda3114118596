//! What each workload's containers cost to start, learned from the ones that did.

use std::collections::{BTreeMap, HashMap};

use super::{ContainerSpec, Name};

/// Profiles kept, several times what a full node runs. The one that taught nothing for longest goes first.
pub const MAX_PROFILES: usize = 2000;
/// Cores that an unknown container is assumed to use: a JVM's main thread and its compilers.
const HEAVY: f64 = 3.0;

/// What follows from starting a container, until its pod is up. It includes the pod's later containers, since
/// they share the slot.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// The cores it uses while it is busy, if nothing holds it back.
    pub weight: f64,
    /// In core-seconds.
    pub work: f64,
    /// Seconds in which it does nothing, before its work is done.
    pub idle: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub workload: Name,
    pub container: Name,
    /// Empty stands for any image.
    pub image: Name,
    pub cost: Cost,
}

/// What to expect of a container that is about to start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Expectation {
    pub weight: f64,
    /// Learned with this image.
    pub known: Option<Cost>,
    /// Learned with another image: a guess, until a pod bears it out.
    pub earlier: Option<Cost>,
}

#[derive(Debug, Default)]
pub(super) struct Weights {
    workloads: HashMap<Name, BTreeMap<Name, (u64, Profile)>>,
    by_age: BTreeMap<u64, (Name, Name)>,
    revision: u64,
}

impl Weights {
    /// `heaviest` is the most that one pod can use of this node.
    pub fn expect(&self, workload: &Name, container: &ContainerSpec, heaviest: f64) -> Expectation {
        let profile = self.get(workload, &container.name);
        let known = profile.filter(|it| it.image.is_empty() || it.image == container.image).map(|it| it.cost);
        let earlier = profile.filter(|_| known.is_none()).map(|it| it.cost);
        let weight = known.map_or(earlier.map_or(HEAVY, |cost| cost.weight.max(HEAVY)), |cost| cost.weight);
        Expectation { weight: weight.min(container.cpu_limit.unwrap_or(heaviest)).min(heaviest), known, earlier }
    }

    pub fn knows(&self, workload: &Name) -> bool {
        self.workloads.contains_key(workload)
    }

    /// For a pod whose containers have not been named yet.
    pub fn of_workload(&self, workload: &Name, heaviest: f64) -> f64 {
        let containers = self.workloads.get(workload).into_iter().flat_map(BTreeMap::values);
        containers.map(|(_, profile)| profile.cost.weight).reduce(f64::max).unwrap_or(HEAVY).min(heaviest)
    }

    /// Takes in a whole start. Costs rise faster than they fall, since guessing low is what gets pods killed.
    pub fn learn(&mut self, workload: &Name, container: &ContainerSpec, seen: Cost) {
        let blend = |old: f64, new: f64| old + (new - old) * if new > old { 0.5 } else { 0.25 };
        let cost = self.expect(workload, container, f64::MAX).known.map_or(seen, |old| Cost {
            weight: blend(old.weight, seen.weight),
            work: blend(old.work, seen.work),
            idle: blend(old.idle, seen.idle),
        });
        self.replace(workload, container, cost);
    }

    pub fn replace(&mut self, workload: &Name, container: &ContainerSpec, cost: Cost) {
        let (workload, image) = (workload.clone(), container.image.clone());
        self.insert(Profile { workload, container: container.name.clone(), image, cost });
    }

    pub fn insert(&mut self, profile: Profile) {
        self.revision += 1;
        let (workload, container) = (profile.workload.clone(), profile.container.clone());
        let containers = self.workloads.entry(workload.clone()).or_default();
        if let Some((age, _)) = containers.insert(container.clone(), (self.revision, profile)) {
            self.by_age.remove(&age);
        }
        self.by_age.insert(self.revision, (workload, container));
        if self.by_age.len() > MAX_PROFILES
            && let Some((workload, container)) = self.by_age.values().next().cloned()
        {
            self.remove(&workload, &container);
        }
    }

    /// Forgets `profile`, unless a start has changed it since.
    pub fn withdraw(&mut self, profile: &Profile) {
        if self.get(&profile.workload, &profile.container) == Some(profile) {
            self.remove(&profile.workload, &profile.container);
        }
    }

    fn remove(&mut self, workload: &Name, container: &Name) {
        let Some(containers) = self.workloads.get_mut(workload) else { return };
        containers.remove(container).and_then(|(age, _)| self.by_age.remove(&age));
        if containers.is_empty() {
            self.workloads.remove(workload);
        }
    }

    pub fn get(&self, workload: &Name, container: &Name) -> Option<&Profile> {
        Some(&self.workloads.get(workload)?.get(container)?.1)
    }

    /// Oldest first, so that inserting them again keeps their order.
    pub fn profiles(&self) -> Vec<Profile> {
        self.by_age.values().filter_map(|(workload, container)| self.get(workload, container)).cloned().collect()
    }

    /// Changes whenever a profile does.
    pub fn revision(&self) -> u64 {
        self.revision
    }
}
