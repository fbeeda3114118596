//! What a pod asks for in its annotations, and how much of it is granted.

use super::{Pacer, PodFacts, PodSpec, Settings, pod::Pod};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wishes {
    pub skip_queue: bool,
    /// In cores.
    pub weight: Option<f64>,
    /// An annotation has a value that makes no sense, and counts as absent.
    pub unreadable: bool,
}

impl Wishes {
    /// The API server's view wins, so that a pod can be annotated while it waits.
    pub fn of(spec: &PodSpec, facts: Option<&PodFacts>) -> Self {
        facts.map_or(spec.wishes, |facts| facts.wishes)
    }
}

impl Settings {
    pub fn honours_annotations(&self, namespace: &str) -> bool {
        self.annotation_namespaces.iter().any(|allowed| allowed == namespace)
    }
}

impl Pacer {
    pub(super) fn granted(&self, pod: &Pod) -> Wishes {
        if !self.settings.honours_annotations(&pod.spec.namespace) {
            return Wishes::default();
        }
        Wishes::of(&pod.spec, self.facts.get(&pod.spec.uid).map(AsRef::as_ref))
    }

    /// For a pod whose containers have not been named yet.
    pub(super) fn expected_weight(&self, pod: &Pod) -> f64 {
        let (stated, cores) = (self.granted(pod).weight, self.pressure.cores);
        stated.map_or_else(|| self.weights.of_workload(&pod.workload, cores), |weight| weight.min(cores))
    }
}
