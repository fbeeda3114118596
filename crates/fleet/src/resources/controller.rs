//! The records that the controller writes.

use anyhow::Result;
use cripace_core::{
    config::{Weight, schema::drop_rust_details},
    storm::{HeldDrain, MAX_FIGURE, Move, OutageLog},
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Kind, MAX_NAME,
    packing::{pack, pack_weights, packed, unpack},
};

/// One part of what the whole fleet has learned. The controller writes these, and every agent watches them.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(group = "fleet.cripace", version = "v1", kind = "FleetWeights", plural = "fleetweights")]
#[kube(root = "FleetWeightsRoot", doc = "One part of what all nodes have learned that workloads cost to start.")]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[schemars(transform = drop_rust_details)]
#[serde(default)]
pub struct FleetWeights {
    #[schemars(schema_with = "packed")]
    pub data: String,
}

/// Some of the pods that the controller has moved. It is named after a place, which later moves take over.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(group = "fleet.cripace", version = "v1", kind = "PodMoves", plural = "podmoves", root = "PodMovesRoot")]
#[kube(doc = "Queued pods that were deleted so that they would start sooner on other nodes.")]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[schemars(transform = drop_rust_details)]
#[serde(default)]
pub struct PodMoves {
    #[schemars(schema_with = "packed")]
    pub data: String,
}

/// A drain in which the controller has held evictions. It is named after the time at which that began, and the node.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(group = "fleet.cripace", version = "v1", kind = "HeldDrain", plural = "helddrains", root = "HeldDrainRoot")]
#[kube(doc = "A drain whose evictions were held until there was room to start the replacements.")]
#[kube(printcolumn(name = "Node", type_ = "string", json_path = ".spec.node"))]
#[kube(printcolumn(name = "Held", type_ = "integer", json_path = ".spec.pods"))]
#[kube(printcolumn(name = "Waiting", type_ = "integer", json_path = ".spec.waiting"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[schemars(transform = drop_rust_details)]
#[serde(default)]
pub struct DrainRecord {
    #[schemars(length(max = MAX_NAME))]
    pub node: String,
    /// The pods that have been held, and those among them that still are.
    #[schemars(range(max = MAX_FIGURE))]
    pub pods: usize,
    #[schemars(range(max = MAX_FIGURE))]
    pub waiting: usize,
    #[schemars(schema_with = "packed")]
    pub data: String,
}

/// Some of the times at which workloads had no Ready pod. It is named after a place, which later ones take over.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(group = "fleet.cripace", version = "v1", kind = "WorkloadOutages", plural = "workloadoutages")]
#[kube(root = "WorkloadOutagesRoot", doc = "Times at which workloads had no Ready pod.")]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[schemars(transform = drop_rust_details)]
#[serde(default)]
pub struct WorkloadOutages {
    #[schemars(schema_with = "packed")]
    pub data: String,
}

impl Kind for WorkloadOutages {
    type Root = WorkloadOutagesRoot;
}

impl Kind for DrainRecord {
    type Root = HeldDrainRoot;
}

impl Kind for FleetWeights {
    type Root = FleetWeightsRoot;
}

impl Kind for PodMoves {
    type Root = PodMovesRoot;
}

impl FleetWeights {
    pub fn new(weights: Vec<Weight>) -> Result<Self> {
        Ok(Self { data: pack_weights(weights)? })
    }

    pub fn weights(&self) -> Result<Vec<Weight>> {
        unpack(&self.data)
    }
}

impl PodMoves {
    /// If they do not all fit, the first go.
    pub fn new(moves: Vec<Move>) -> Result<Self> {
        Ok(Self { data: pack(moves, |moves| moves.drain(..moves.len().div_ceil(8)).count() > 0)? })
    }

    pub fn moves(&self) -> Result<Vec<Move>> {
        unpack(&self.data)
    }
}

impl DrainRecord {
    /// If the pods do not all fit, the last go.
    pub fn new(drain: HeldDrain) -> Result<Self> {
        let (node, pods, waiting) = (drain.node.clone(), drain.held(), drain.waiting());
        let data = pack(drain, |it| !it.pods.split_off(it.pods.len() * 7 / 8).is_empty())?;
        Ok(Self { node, pods, waiting, data })
    }

    pub fn name(drain: &HeldDrain) -> String {
        let name: String = format!("{}.{}", drain.began, drain.node).chars().take(MAX_NAME).collect();
        name.trim_end_matches(['.', '-']).to_owned()
    }

    pub fn drain(&self) -> Result<HeldDrain> {
        unpack(&self.data)
    }
}

impl WorkloadOutages {
    /// If they do not all fit, the last go.
    pub fn new(log: OutageLog) -> Result<Self> {
        Ok(Self { data: pack(log, |it| !it.outages.split_off(it.outages.len() * 7 / 8).is_empty())? })
    }

    pub fn log(&self) -> Result<OutageLog> {
        unpack(&self.data)
    }
}
