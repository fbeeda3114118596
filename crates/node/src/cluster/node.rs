//! The fields of a Node that show whether it is paused, which pods to let go, and whether its kubelet may be evicting.
//! The rest is never decoded.

use std::collections::BTreeMap;

use cripace_core::{
    annotations::{self, PAUSE_CONFIRMED, PAUSED, RELEASE},
    quantity::bytes,
};
use k8s_openapi::{ClusterResourceScope, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;

use super::memory::Sizes;

/// The kubelet puts this in the Ready condition's message, which is all that tells a shutdown from other trouble.
const SHUTTING_DOWN: &str = "node is shutting down";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    metadata: ObjectMeta,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
    capacity: BTreeMap<String, String>,
    allocatable: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    message: String,
}

impl k8s_openapi::Resource for Node {
    const API_VERSION: &'static str = "v1";
    const GROUP: &'static str = "";
    const KIND: &'static str = "Node";
    const VERSION: &'static str = "v1";
    const URL_PATH_SEGMENT: &'static str = "nodes";
    type Scope = ClusterResourceScope;
}

impl k8s_openapi::Metadata for Node {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl Node {
    fn annotation(&self, key: &str) -> Option<&String> {
        self.metadata.annotations.as_ref()?.get(key)
    }

    pub fn is_paused(&self) -> bool {
        annotations::pauses(self.annotation(PAUSED))
    }

    pub fn confirms_pause(&self) -> bool {
        self.annotation(PAUSE_CONFIRMED).is_some()
    }

    /// The key of each request to let a pod go that has no answer yet, and that pod as `namespace/name`.
    pub fn releases(&self) -> impl Iterator<Item = (&String, &String)> {
        self.metadata.annotations.iter().flatten().filter(|(key, pod)| key.starts_with(RELEASE) && pod.contains('/'))
    }

    /// A condition under which the kubelet kills pods.
    pub fn eviction_cause(&self) -> Option<&'static str> {
        self.status.conditions.iter().find_map(|it| match (it.r#type.as_str(), it.status.as_str()) {
            ("MemoryPressure", "True") => Some("the node has MemoryPressure"),
            ("DiskPressure", "True") => Some("the node has DiskPressure"),
            ("PIDPressure", "True") => Some("the node has PIDPressure"),
            ("Ready", "False") if it.message.contains(SHUTTING_DOWN) => Some("the node is shutting down"),
            _ => None,
        })
    }

    pub fn memory(&self) -> Option<Sizes> {
        let Status { capacity, allocatable, .. } = &self.status;
        let mut huge_pages = capacity.iter().filter(|(name, _)| name.starts_with("hugepages-"));
        Some(Sizes {
            capacity: bytes(capacity.get("memory")?)?,
            allocatable: bytes(allocatable.get("memory")?)?,
            huge_pages: huge_pages.try_fold(0, |sum, (_, size)| bytes(size)?.checked_add(sum))?,
        })
    }
}
