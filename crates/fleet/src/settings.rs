//! The ConfigMap, and what it comes to on one node. The two switches have keys of their own, so that they work
//! whatever is wrong with the rest, and so that one `kubectl patch` throws them.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use cripace_core::config::values;
use serde::Deserialize;
use serde_json::{Map, Value};

/// The name of the ConfigMap. There is one release in a cluster, since two would fight over its nodes.
pub const CONFIG_MAP: &str = "cripace";
pub const STATE: &str = "state";
const PAUSED: &str = "paused";
const SETTINGS: &str = "settings.yaml";
const VERSION: u32 = 1;

pub type Strings = BTreeMap<String, String>;

/// These apply to a removal, which goes ahead even if no valid settings have been seen.
pub const DEFAULT_LIMITS: Limits = Limits { max_nodes: 5, kubelet_timeout: Duration::from_secs(90) };

/// k3s and RKE2 start their runtime and reach their server before the kubelet, so they get this many times its timeout.
pub const SLOWEST_START: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub struct Limits {
    /// How many nodes may have a turn at once.
    pub max_nodes: usize,
    pub kubelet_timeout: Duration,
}

/// The settings of one node.
#[derive(Clone, PartialEq)]
pub struct Settings {
    /// The name of the node's pool, if it is in one.
    pub pool: String,
    /// The node's pool does without cripace.
    pub is_absent: bool,
    pub is_paused: bool,
    /// The text of `config.toml`.
    pub config: String,
    pub limits: Limits,
}

/// The settings of the whole fleet.
pub struct FleetSettings {
    pub limits: Limits,
    config: Map<String, Value>,
    pools: Vec<Pool>,
}

/// An agent of an earlier release rejects a key that it does not know, so an upgrade must add none here.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    version: u32,
    #[serde(default)]
    rollout: Rollout,
    #[serde(default)]
    config: Map<String, Value>,
    #[serde(default)]
    pools: Vec<Pool>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Rollout {
    max_nodes: usize,
    kubelet_timeout: String,
}

impl Default for Rollout {
    fn default() -> Self {
        Self { max_nodes: DEFAULT_LIMITS.max_nodes, kubelet_timeout: format!("{:?}", DEFAULT_LIMITS.kubelet_timeout) }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Pool {
    pub name: String,
    node_selector: Strings,
    state: Option<String>,
    #[serde(default)]
    pub paused: bool,
    #[serde(default)]
    config: Map<String, Value>,
}

fn absent(word: Option<&String>) -> Result<bool> {
    match word.map(|word| word.trim().to_lowercase()).as_deref() {
        None | Some("present") => Ok(false),
        Some("absent") => Ok(true),
        Some(other) => bail!("state is {other:?}; write present or absent"),
    }
}

pub fn is_absent(data: &Strings) -> Result<bool> {
    absent(data.get(STATE))
}

pub fn is_paused(data: &Strings) -> Result<bool> {
    match data.get(PAUSED).map(|word| word.trim().to_lowercase()).as_deref() {
        None | Some("false" | "no" | "off") => Ok(false),
        Some("true" | "yes" | "on") => Ok(true),
        Some(other) => bail!("paused is {other:?}; write true or false"),
    }
}

/// Tables are merged key by key, and other values replaced.
fn merge(base: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(base)), Value::Object(over)) => merge(base, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

impl Pool {
    pub fn is_absent(&self) -> Result<bool> {
        absent(self.state.as_ref()).with_context(|| format!("pool {}", self.name))
    }
}

impl FleetSettings {
    pub fn of(data: &Strings) -> Result<Self> {
        let text = data.get(SETTINGS).with_context(|| format!("there is no {SETTINGS}"))?;
        let Document { version, rollout, config, pools } = serde_saphyr::from_str(text)
            .map_err(|error| anyhow!("{SETTINGS}: {}", error.to_string().lines().next().unwrap_or_default()))?;
        ensure!(version == VERSION, "{SETTINGS} has version {version}, and this cripace reads {VERSION}");
        ensure!((1..=1000).contains(&rollout.max_nodes), "rollout.maxNodes must be from 1 to 1000");
        let kubelet_timeout = values::duration(&rollout.kubelet_timeout)
            .filter(|timeout| (1..=600).contains(&timeout.as_secs()))
            .context("rollout.kubeletTimeout must be a time with its unit, from 1s to 10m")?;
        if let Some(doubt) = values::doubt(&rollout.kubelet_timeout) {
            bail!("rollout.kubeletTimeout: {doubt}");
        }
        Ok(Self { limits: Limits { max_nodes: rollout.max_nodes, kubelet_timeout }, config, pools })
    }

    /// A node belongs to the first pool that selects its labels.
    pub fn pool_of(&self, labels: &Strings) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value)))
    }
}

impl Settings {
    /// For a node with these labels.
    pub fn of(data: &Strings, labels: &Strings) -> Result<Self> {
        let fleet = FleetSettings::of(data)?;
        let (pool, mut config) = (fleet.pool_of(labels), fleet.config.clone());
        merge(&mut config, pool.map(|pool| pool.config.clone()).unwrap_or_default());
        Ok(Self {
            pool: pool.map(|pool| pool.name.clone()).unwrap_or_default(),
            is_absent: pool.map_or(Ok(false), Pool::is_absent)?,
            is_paused: pool.is_some_and(|pool| pool.paused),
            config: toml::to_string(&config).context("a key of config has no value")?,
            limits: fleet.limits,
        })
    }
}
