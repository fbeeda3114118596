//! What every command first finds out about a node.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{drop_in, record::Record, service};
use crate::{
    node::{Node, SOCKET},
    platform::{Kubelet, Platform},
};

pub struct Survey {
    pub kubelet: Option<Kubelet>,
    pub platform: Platform,
    /// With the runtime that is to be used from now on.
    pub(super) record: Record,
    /// The daemon or its fallback had the socket, or should have had it, so the kubelet may be using that.
    pub(super) was_served: bool,
    /// Why the kubelet's files cannot be understood.
    pub(super) unreadable: Option<String>,
    /// Why an existing record cannot be used.
    pub(super) damaged: Option<String>,
}

impl Survey {
    pub fn of(node: &Node, runtime: Option<&Path>) -> Self {
        fn split<T>(result: Result<Option<T>>) -> (Option<T>, Option<String>) {
            result.map_or_else(|error| (None, Some(format!("{error:#}"))), |found| (found, None))
        }
        let ((kubelet, unreadable), (record, damaged)) = (split(Kubelet::find(node)), split(Record::read(node)));
        let recorded = record.as_ref().map(|record| record.runtime.clone());
        // Another name for the same socket is no reason to change the service.
        let used = kubelet.as_ref().and_then(|kubelet| kubelet.runtime(node));
        let used = used.filter(|used| !recorded.as_ref().is_some_and(|recorded| node.is_same(used, recorded)));
        let runtime = runtime.map(Path::to_owned).or(used).or(recorded);
        let platform = Platform::of(node, kubelet.as_ref(), runtime.as_deref());
        let runtime = runtime.unwrap_or_else(|| platform.runtime().to_owned());
        let was_served = (node.has(SOCKET) || drop_in::exists(node)) && !service::is_asleep(node).unwrap_or_default();
        Self {
            kubelet,
            platform,
            record: Record { runtime, ..record.unwrap_or_default() },
            was_served,
            unreadable,
            damaged,
        }
    }

    pub(super) fn names_cripace(&self, node: &Node) -> bool {
        self.kubelet.as_ref().is_some_and(|kubelet| kubelet.names_cripace(node))
    }

    /// The socket of the container runtime itself.
    pub fn runtime(&self) -> &Path {
        &self.record.runtime
    }

    /// The kubelet's credentials, which need not exist yet.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubelet.as_ref().and_then(Kubelet::kubeconfig).unwrap_or_else(|| self.platform.kubeconfig().to_owned())
    }
}
