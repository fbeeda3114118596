//! Gathers pods into workloads, and notes which are on each node.

use std::collections::{BTreeMap, HashMap};

use cripace_core::{pacer::Name, reading};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::{
    cluster::{Resources, has_ended},
    starts::{ContainerStart, PodStart},
};

/// At worst, a start that could not be timed is taken to last this many seconds, as an ordinary JVM's does.
pub const UNTIMED: f64 = 30.0;

#[derive(Default)]
pub struct Census {
    pub(super) workloads: Vec<Workload>,
    places: HashMap<Name, usize>,
    /// For each node, the place of the workload of each of its pods.
    pub(super) nodes: BTreeMap<String, Vec<usize>>,
}

/// As its newest pod describes it.
pub(super) struct Workload {
    pub name: Name,
    pub pods: usize,
    /// The container that stands for the pod, with the best reading and the latest kill of all the pods that are alike.
    pub main: ContainerStart,
    /// The whole pod's, in cores.
    pub request: f64,
    pub priority: i32,
    /// In Unix seconds.
    created: i64,
}

/// A status has no CPU use, and only bounds on a start's length. So everything is worked out for both of these.
#[derive(Clone, Copy)]
pub(super) enum Assumption {
    /// A start takes its likely time, and one core.
    Light,
    /// A start takes the most time that it may have, and two cores.
    Heavy,
}

pub(super) const BOTH: [Assumption; 2] = [Assumption::Light, Assumption::Heavy];

impl Census {
    /// Pods that a drain does not move are left out.
    pub fn add(&mut self, pod: &Pod) {
        let stays = pod.owner_references().iter().any(|it| matches!(it.kind.as_str(), "DaemonSet" | "Node"));
        let Some((spec, start)) = pod.spec.as_ref().zip(PodStart::of(pod)) else { return };
        let Some(main) = main_of(start.containers).filter(|_| !stays && !has_ended(pod)) else { return };
        let new = Workload {
            name: start.workload,
            pods: 0,
            main,
            request: Resources::requested_by(spec).cores.into(),
            priority: spec.priority.unwrap_or(0),
            created: pod.creation_timestamp().map_or(0, |time| time.0.as_second()),
        };
        let place = *self.places.entry(new.name.clone()).or_insert(self.workloads.len());
        match self.workloads.get_mut(place) {
            Some(workload) => workload.merge(new),
            None => self.workloads.push(new),
        }
        if let Some(workload) = self.workloads.get_mut(place).filter(|_| pod.metadata.deletion_timestamp.is_none()) {
            workload.pods += 1;
            spec.node_name.iter().for_each(|node| self.nodes.entry(node.clone()).or_default().push(place));
        }
    }
}

/// A status does not say which of several containers was the last to be Ready. It is taken to be one that a probe can
/// kill, and of those the first with the largest request.
fn main_of(containers: Vec<ContainerStart>) -> Option<ContainerStart> {
    let mains = containers.into_iter().filter(|it| it.model.is_main());
    mains.rev().max_by_key(|it| (it.model.killer().is_some(), (it.model.cpu_request * 1000.0) as u64))
}

impl Workload {
    fn merge(&mut self, other: Self) {
        let (own, new) = (&mut self.main, &other.main);
        if own.image == new.image && own.model.killer() == new.model.killer() {
            own.reading = own.reading.into_iter().chain(new.reading).min_by(|a, b| a.most.total_cmp(&b.most));
            (own.killed, self.created) = (own.killed.max(new.killed), self.created.max(other.created));
        } else if other.created > self.created {
            *self = Self { pods: self.pods, ..other };
        }
    }

    pub fn is_in(&self, namespace: Option<&str>) -> bool {
        namespace.is_none_or(|namespace| self.name.split('/').next() == Some(namespace))
    }

    /// The cores that its start wants, and the seconds that it takes alone on a node of so many `cores`.
    pub fn start(&self, assumption: Assumption, cores: f64) -> (f64, f64) {
        let (want, seconds) = match assumption {
            Assumption::Light => (1.0, self.main.reading.map_or(0.0, |it| it.likely())),
            Assumption::Heavy => (reading::CORES, self.main.reading.map_or(UNTIMED, |it| it.most)),
        };
        (self.main.model.cpu_limit.unwrap_or(want).min(want).min(cores), seconds)
    }

    /// The seconds after which a probe can kill its start.
    pub fn budget(&self) -> Option<f64> {
        self.main.model.killer().map(|probe| probe.budget().as_secs_f64())
    }
}
