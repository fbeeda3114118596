//! The three custom resources, whose definitions are in the chart. Fields may be added, and never renamed or removed.

use std::{
    fmt::Debug,
    io::{Read, Write},
};

use anyhow::Result;
use cripace_core::{
    config::Weight,
    storm::{Overview, Storm},
};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::ByteString;
use kube::{
    Api, Client,
    api::{ApiResource, GroupVersionKind, NotUsed, Object},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Bytes of a record's data, which is 16 KiB as base64, and of what that may unpack to.
const MAX_PACKED: usize = 12 << 10;
const MAX_UNPACKED: u64 = 2 << 20;
/// A storm keeps this many points of its series, if that lets it keep more pods.
const LEAST_POINTS: usize = 50;

pub type Resource<K> = Object<K, NotUsed>;

/// The `spec` of one of the resources.
pub trait Kind: Clone + Debug + Serialize + DeserializeOwned {
    const KIND: &str;
    const PLURAL: &str;

    fn definition() -> ApiResource {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk("fleet.cripace", "v1", Self::KIND), Self::PLURAL)
    }

    fn api(client: &Client) -> Api<Resource<Self>> {
        Api::all_with(client.clone(), &Self::definition())
    }
}

/// How a node stands. It has the node's name, and goes with its Node.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct PacedNode {
    pub node: String,
    pub pool: String,
    /// As in the label `cripace/state`, and why it is not well or what needs a look.
    pub state: String,
    pub reason: String,
    /// `enforce`, `observe` or `paused`, or empty if the daemon does not answer.
    pub mode: String,
    pub waiting: usize,
    pub starting: usize,
    pub version: String,
    pub updated: String,
}

/// One of a node's storms. It is named after the node and a place from 0, which a later storm takes over.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct StormRecord {
    pub node: String,
    pub pool: String,
    #[serde(flatten)]
    pub overview: Overview,
    pub data: ByteString,
}

/// What a node has learned. It has the node's name, and goes with its Node.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct NodeWeights {
    pub data: ByteString,
}

impl Kind for PacedNode {
    const KIND: &str = "PacedNode";
    const PLURAL: &str = "pacednodes";
}

impl Kind for StormRecord {
    const KIND: &str = "Storm";
    const PLURAL: &str = "storms";
}

impl Kind for NodeWeights {
    const KIND: &str = "NodeWeights";
    const PLURAL: &str = "nodeweights";
}

pub fn storm_name(node: &str, place: usize) -> String {
    format!("{node}.{place}")
}

/// As JSON in gzip. `shrink` is called until it fits.
fn pack<T: Serialize>(mut value: T, shrink: impl Fn(&mut T) -> bool) -> Result<ByteString> {
    loop {
        let mut packer = GzEncoder::new(Vec::new(), Compression::best());
        packer.write_all(&serde_json::to_vec(&value)?)?;
        let bytes = packer.finish()?;
        if bytes.len() <= MAX_PACKED {
            return Ok(ByteString(bytes));
        }
        anyhow::ensure!(shrink(&mut value), "the record is too large");
    }
}

fn unpack<T: DeserializeOwned>(data: &ByteString) -> Result<T> {
    let mut json = Vec::new();
    GzDecoder::new(&data.0[..]).take(MAX_UNPACKED).read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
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
        Ok(Self { node: node.to_owned(), pool: pool.to_owned(), overview, data: pack(storm, shrink)? })
    }

    pub fn storm(&self) -> Result<Storm> {
        unpack(&self.data)
    }
}

impl NodeWeights {
    /// The cheapest go until the rest fit.
    pub fn new(mut weights: Vec<Weight>) -> Result<Self> {
        weights.sort_by(|a, b| b.cpu_seconds.total_cmp(&a.cpu_seconds));
        let shrink = |weights: &mut Vec<Weight>| !weights.split_off(weights.len() * 3 / 4).is_empty();
        Ok(Self { data: pack(weights, shrink)? })
    }

    pub fn weights(&self) -> Result<Vec<Weight>> {
        unpack(&self.data)
    }
}
