//! What a pod asks for in its annotations.

use super::{PodFacts, PodSpec, Settings};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Annotations {
    pub skip_queue: bool,
    /// In cores.
    pub weight: Option<f64>,
    /// Whether it wants a loan, if it says. The terms of the loans say where that counts.
    pub boost: Option<bool>,
    /// Whether its compiler may be deferred, if it says. That counts in every namespace.
    pub defer_compiler: Option<bool>,
    /// An annotation has a value that makes no sense, and counts as absent.
    pub unreadable: bool,
    /// An annotation of its Node has let it go. That counts in every namespace, until the pod is Ready.
    pub released: bool,
}

impl Annotations {
    /// The API server's view wins, so that a pod can be annotated while it waits.
    pub fn of(spec: &PodSpec, facts: Option<&PodFacts>) -> Self {
        facts.map_or(spec.annotations, |facts| facts.annotations)
    }
}

impl Settings {
    pub fn honours_annotations(&self, namespace: &str) -> bool {
        self.annotation_namespaces.iter().any(|allowed| allowed == namespace)
    }
}
