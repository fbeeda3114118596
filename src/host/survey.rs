//! What every command first finds out about a node.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    kubelet::{Kubelet, is_ours},
    layout::Layout,
    node::Node,
    record::Record,
};
use crate::socket;

pub struct Survey {
    pub kubelet: Option<Kubelet>,
    pub layout: Layout,
    /// With the runtime that is to be used from now on.
    pub record: Record,
    /// Why the kubelet's files cannot be understood.
    pub unreadable: Option<String>,
    /// Why an existing record cannot be used.
    pub damaged: Option<String>,
}

impl Survey {
    pub fn of(node: &Node, runtime: Option<&Path>) -> Self {
        fn split<T>(result: Result<Option<T>>) -> (Option<T>, Option<String>) {
            result.map_or_else(|error| (None, Some(format!("{error:#}"))), |found| (found, None))
        }
        let ((kubelet, unreadable), (record, damaged)) = (split(Kubelet::find(node)), split(Record::read(node)));
        let recorded = record.as_ref().map(|record| record.runtime.clone());
        // Another name for the same socket is no reason to change the service.
        let used = kubelet.as_ref().and_then(|kubelet| direct(node, kubelet));
        let used = used.filter(|used| !recorded.as_ref().is_some_and(|recorded| node.is_same(used, recorded)));
        let runtime = runtime.map(Path::to_owned).or(used).or(recorded);
        let layout = Layout::of(node, kubelet.as_ref(), runtime.as_deref().unwrap_or(Path::new("")));
        let runtime = runtime.unwrap_or_else(|| layout.runtime().to_owned());
        Self { kubelet, layout, record: Record { runtime, ..record.unwrap_or_default() }, unreadable, damaged }
    }

    pub fn is_switched(&self, node: &Node) -> bool {
        self.kubelet.as_ref().is_some_and(|kubelet| kubelet.is_switched(node))
    }

    /// The kubelet's credentials, which need not exist yet.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubelet.as_ref().and_then(Kubelet::kubeconfig).unwrap_or_else(|| self.layout.kubeconfig().to_owned())
    }
}

/// The runtime's socket, if the kubelet names it and not cripace's. One that has no files yet names nothing.
pub fn direct(node: &Node, kubelet: &Kubelet) -> Option<PathBuf> {
    let (endpoint, _) = kubelet.endpoint();
    socket::parse(&endpoint).ok().filter(|_| !is_ours(node, &endpoint) && kubelet.is_configured())
}
