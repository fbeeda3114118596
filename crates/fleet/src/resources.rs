//! The custom resources, with those that the agents write. Fields may be added, and never renamed or removed.
//!
//! `deploy/helm/manifest` writes the chart's definitions from these types. Every field has a bound, so that no agent
//! can fill the cluster's store.

#![allow(clippy::duplicated_attributes, reason = "it takes two columns of one type for a repeated attribute")]

mod controller;
mod packing;

use std::fmt::Debug;

use anyhow::Result;
use cripace_core::{
    config::{Weight, schema::drop_rust_details},
    storm::{MAX_FIGURE, MAX_WORD, Overview, Storm},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    Api, Client, CustomResource, CustomResourceExt, ResourceExt,
    api::{ApiResource, NotUsed, Object, Patch, PatchParams},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::controller::{
    DrainRecord, FleetWeights, FleetWeightsRoot, HeldDrainRoot, PodMoves, PodMovesRoot, WorkloadOutages,
    WorkloadOutagesRoot,
};
use self::packing::{pack, pack_weights, packed, unpack};

/// Characters of a node's or a pool's name, and of a reason.
pub const MAX_NAME: usize = 253;
pub const MAX_REASON: usize = 512;
/// How many pods at the back of its queue a node names.
pub const MAX_QUEUED: usize = 32;
/// The characters of a pod's UID.
const UID: usize = 36;
/// A storm keeps this many points of its series, if that lets it keep more pods.
const LEAST_POINTS: usize = 50;

pub type Resource<K> = Object<K, NotUsed>;

/// The `spec` of one of the resources.
pub trait Kind: Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The whole object, as kube derives it.
    type Root: CustomResourceExt;

    fn definition() -> ApiResource {
        Self::Root::api_resource()
    }

    fn api(client: &Client) -> Api<Resource<Self>> {
        Api::all_with(client.clone(), &Self::definition())
    }

    /// Creates or replaces the record of that name. One that has an `owner` is deleted with it.
    fn write(
        self,
        client: &Client,
        name: &str,
        owner: Option<OwnerReference>,
    ) -> impl Future<Output = Result<()>> + Send {
        let mut record = Resource::new(name, &Self::definition(), self);
        record.metadata.owner_references = owner.map(|owner| vec![owner]);
        let (api, as_ours) = (Self::api(client), PatchParams::apply("cripace").force());
        async move { crate::ask(api.patch(name, &as_ours, &Patch::Apply(&record))).await.map(drop) }
    }
}

/// How a node stands. It has the node's name, and goes with its Node.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "fleet.cripace", version = "v1", kind = "PacedNode", plural = "pacednodes", root = "PacedNodeRoot")]
#[kube(doc = "How cripace stands on one node.")]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".spec.state"))]
#[kube(printcolumn(name = "Pool", type_ = "string", json_path = ".spec.pool"))]
#[kube(printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"))]
#[kube(printcolumn(name = "Waiting", type_ = "integer", json_path = ".spec.waiting"))]
#[kube(printcolumn(name = "Updated", type_ = "date", json_path = ".spec.updated"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".spec.reason"))]
#[schemars(transform = drop_rust_details)]
#[serde(default)]
pub struct PacedNode {
    #[schemars(length(max = MAX_NAME))]
    pub node: String,
    #[schemars(length(max = MAX_NAME))]
    pub pool: String,
    /// As in the label `cripace/state`.
    #[schemars(length(max = MAX_WORD))]
    pub state: String,
    /// Why the node is not well, or what needs a look.
    #[schemars(length(max = MAX_REASON))]
    pub reason: String,
    /// `enforce`, `observe` or `paused`, or empty if the daemon does not answer.
    #[schemars(length(max = MAX_WORD))]
    pub mode: String,
    /// Which switches besides the Node's annotation keep it paused: `settings`, `command` or both.
    #[schemars(length(max = 2), inner(length(max = MAX_WORD)))]
    pub paused_by: Vec<String>,
    /// It cannot watch its pods, so it counts no kills.
    pub unwatched: bool,
    #[schemars(range(max = MAX_FIGURE))]
    pub waiting: usize,
    #[schemars(range(max = MAX_FIGURE))]
    pub starting: usize,
    /// How long the last pod in the queue is expected to wait.
    #[schemars(range(max = MAX_FIGURE))]
    pub queue_seconds: u32,
    /// The UIDs of the last pods in the queue that have no sandbox yet. The last comes first.
    #[schemars(length(max = MAX_QUEUED), inner(length(max = UID)))]
    pub back_of_queue: Vec<String>,
    /// The thousandths of a core that other work leaves to starting pods, or 0 if that is not known. A change in this
    /// alone is not written.
    #[schemars(range(max = MAX_FIGURE))]
    pub room_millicores: u32,
    /// Its waiting and starting pods. It is empty if there are none.
    #[schemars(schema_with = "packed")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub queue: String,
    #[schemars(length(max = MAX_WORD))]
    pub version: String,
    #[schemars(length(max = MAX_WORD), extend("format" = "date-time"))]
    pub updated: String,
}

/// A pod that is on its way up, as of its node's record. `kubectl cripace queue --json` prints these fields.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct QueuedPod {
    /// As `namespace/name`.
    pub pod: String,
    /// `waiting`, `preparing` or `starting`.
    pub state: String,
    /// In its slot if it has one, and otherwise since it arrived.
    pub seconds: u32,
    pub limit: Option<String>,
    pub place: Option<usize>,
    pub estimate_seconds: Option<u32>,
}

/// One of a node's storms. It is named after the node and a place from 0, which a later storm takes over.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(group = "fleet.cripace", version = "v1", kind = "Storm", plural = "storms", root = "StormRoot")]
#[kube(doc = "Many pods that started at once on one node.")]
#[kube(printcolumn(name = "Node", type_ = "string", json_path = ".spec.node"))]
#[kube(printcolumn(name = "Pool", type_ = "string", json_path = ".spec.pool"))]
#[kube(printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"))]
#[kube(printcolumn(name = "Pods", type_ = "integer", json_path = ".spec.pods"))]
#[kube(printcolumn(name = "Kills", type_ = "integer", json_path = ".spec.probe_kills"))]
#[kube(printcolumn(
    name = "Longest-Wait",
    type_ = "number",
    json_path = ".spec.longest_wait_seconds",
    description = "In seconds."
))]
#[kube(printcolumn(name = "Ongoing", type_ = "boolean", json_path = ".spec.ongoing"))]
#[kube(printcolumn(name = "Began", type_ = "date", json_path = ".spec.began"))]
#[schemars(transform = drop_rust_details)]
#[serde(default)]
pub struct StormRecord {
    #[schemars(length(max = MAX_NAME))]
    pub node: String,
    #[schemars(length(max = MAX_NAME))]
    pub pool: String,
    /// The node's state when this was written.
    #[schemars(length(max = MAX_WORD))]
    pub state: String,
    #[serde(flatten)]
    pub overview: Overview,
    #[schemars(schema_with = "packed")]
    pub data: String,
}

/// What a node has learned. It has the node's name, and goes with its Node.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(group = "fleet.cripace", version = "v1", kind = "NodeWeights", plural = "nodeweights", root = "NodeWeightsRoot")]
#[kube(doc = "What one node has learned that its workloads cost to start.")]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[schemars(transform = drop_rust_details)]
#[serde(default)]
pub struct NodeWeights {
    #[schemars(schema_with = "packed")]
    pub data: String,
}

impl Kind for PacedNode {
    type Root = PacedNodeRoot;
}

impl Kind for StormRecord {
    type Root = StormRoot;
}

impl Kind for NodeWeights {
    type Root = NodeWeightsRoot;
}

pub fn storm_name(node: &str, place: usize) -> String {
    format!("{node}.{place}")
}

/// Says which record gave this `error` when its data was read.
pub fn unreadable<K: Kind>(record: &Resource<K>, error: &anyhow::Error) -> String {
    cripace_core::text::plain(&format!(
        "The data of the {} {} cannot be read, and is left out: {error:#}",
        K::definition().kind,
        record.name_any()
    ))
}

impl PacedNode {
    /// If they do not all fit, the last go.
    pub fn pack_queue(pods: Vec<QueuedPod>) -> Result<String> {
        if pods.is_empty() { Ok(String::new()) } else { pack(pods, |it| !it.split_off(it.len() * 7 / 8).is_empty()) }
    }

    pub fn queue(&self) -> Result<Vec<QueuedPod>> {
        if self.queue.is_empty() { Ok(Vec::new()) } else { unpack(&self.queue) }
    }

    /// The seconds since it was written. `now` is in Unix seconds.
    pub fn age(&self, now: i64) -> i64 {
        (now - self.updated.parse().map_or(0, Timestamp::as_second)).max(0)
    }
}

impl StormRecord {
    /// The overview is of the whole storm. Its data loses points, and then its latest pods, until it fits.
    pub fn new(node: &str, pool: &str, storm: Storm, ongoing: bool) -> Result<Self> {
        let overview = Overview::new(&storm, ongoing);
        let shrink = |storm: &mut Storm| {
            if storm.series.len() > LEAST_POINTS {
                storm.thin_to(LEAST_POINTS.max(storm.series.len() / 2));
                return true;
            }
            let (before, had_settings) = (storm.pods.len(), !storm.settings.is_empty());
            storm.pods.truncate(before * 7 / 8);
            storm.omitted_pods += before - storm.pods.len();
            storm.workloads.retain(|workload| storm.pods.iter().any(|pod| pod.workload == workload.name));
            if before == 0 {
                storm.settings.clear();
            }
            before > 0 || had_settings
        };
        Ok(Self {
            node: node.to_owned(),
            pool: pool.to_owned(),
            overview,
            data: pack(storm, shrink)?,
            ..Self::default()
        })
    }

    pub fn storm(&self) -> Result<Storm> {
        unpack(&self.data)
    }
}

impl NodeWeights {
    /// If they do not all fit, the cheapest go.
    pub fn new(mut weights: Vec<Weight>) -> Result<Self> {
        weights.sort_by(|a, b| b.cpu_seconds.total_cmp(&a.cpu_seconds));
        Ok(Self { data: pack_weights(weights)? })
    }

    pub fn weights(&self) -> Result<Vec<Weight>> {
        unpack(&self.data)
    }
}
