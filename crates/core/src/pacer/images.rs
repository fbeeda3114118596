//! The images of queued pods that the node lacks, so that their pulls can overlap the queue.

use std::collections::HashSet;

use super::{Name, PodFacts};

/// Several times the images of a full node's pods.
const MAX_IMAGES: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Images {
    /// Those that the runtime has been asked about since the queue was last empty.
    asked: HashSet<Name>,
    /// Those of them that it lacks, and that no pod has been let go to pull.
    missing: HashSet<Name>,
}

fn of(pod: &PodFacts) -> impl Iterator<Item = &Name> {
    pod.containers.iter().map(|container| &container.image).filter(|image| !image.is_empty())
}

impl Images {
    /// Those of the pod's images that the runtime has yet to be asked about.
    pub fn ask(&mut self, pod: &PodFacts) -> Vec<Name> {
        of(pod).filter(|image| self.asked.len() < MAX_IMAGES && self.asked.insert((*image).clone())).cloned().collect()
    }

    pub fn note_missing(&mut self, image: Name) {
        if self.asked.contains(&image) {
            self.missing.insert(image);
        }
    }

    pub fn any_missing(&self) -> bool {
        !self.missing.is_empty()
    }

    pub fn lacks(&self, pod: &PodFacts) -> bool {
        of(pod).any(|image| self.missing.contains(image))
    }

    /// The pod's sandbox has gone to the runtime, so the kubelet will pull its images.
    pub fn expect(&mut self, pod: &PodFacts) {
        of(pod).for_each(|image| _ = self.missing.remove(image));
    }
}

/// Names the pods of `workload` that run the same images as `pod`, as far as can be seen.
pub(super) fn revision(workload: &Name, pod: Option<&PodFacts>) -> Name {
    pod.into_iter().flat_map(of).fold(workload.to_string(), |name, image| name + " " + image).into()
}
