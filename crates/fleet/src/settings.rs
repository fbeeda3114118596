//! The ConfigMap, and what it comes to on one node. The two switches have keys of their own, so that they work
//! whatever is wrong with the rest, and so that one `kubectl patch` throws them.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use cripace_core::config::values;
use serde::Deserialize;
use serde_json::{Map, Value};

pub const STATE: &str = "state";
const PAUSED: &str = "paused";
const SETTINGS: &str = "settings.yaml";
const VERSION: u32 = 1;

type Strings = BTreeMap<String, String>;

/// For a removal, which goes ahead even if no valid settings have been seen.
pub const BARE: Settings = Settings {
    pool: String::new(),
    is_absent: false,
    is_paused: false,
    config: String::new(),
    max_nodes: 5,
    kubelet_timeout: Duration::from_secs(90),
};

#[derive(Clone, PartialEq)]
pub struct Settings {
    /// The name of the node's pool, if it is in one.
    pub pool: String,
    /// The node's pool does without cripace.
    pub is_absent: bool,
    pub is_paused: bool,
    /// The text of `config.toml`.
    pub config: String,
    pub max_nodes: usize,
    pub kubelet_timeout: Duration,
}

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
        Self { max_nodes: BARE.max_nodes, kubelet_timeout: format!("{:?}", BARE.kubelet_timeout) }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Pool {
    name: String,
    node_selector: Strings,
    state: Option<String>,
    #[serde(default)]
    paused: bool,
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

impl Settings {
    /// For a node with these labels. It belongs to the first pool that selects it.
    pub fn of(data: &Strings, labels: &Strings) -> Result<Self> {
        let text = data.get(SETTINGS).with_context(|| format!("there is no {SETTINGS}"))?;
        let Document { version, rollout, mut config, pools } = serde_saphyr::from_str(text)
            .map_err(|error| anyhow!("{SETTINGS}: {}", error.to_string().lines().next().unwrap_or_default()))?;
        ensure!(version == VERSION, "{SETTINGS} has version {version}, and this cripace reads {VERSION}");
        ensure!((1..=1000).contains(&rollout.max_nodes), "rollout.maxNodes must be from 1 to 1000");
        let kubelet_timeout = values::duration(&rollout.kubelet_timeout)
            .filter(|timeout| (1..=600).contains(&timeout.as_secs()))
            .context("rollout.kubeletTimeout must be a time with its unit, from 1s to 10m")?;
        if let Some(doubt) = values::doubt(&rollout.kubelet_timeout) {
            bail!("rollout.kubeletTimeout: {doubt}");
        }

        let selects = |pool: &Pool| pool.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value));
        let (mut name, mut is_absent, mut is_paused) = (String::new(), false, false);
        if let Some(pool) = pools.into_iter().find(selects) {
            is_absent = absent(pool.state.as_ref()).with_context(|| format!("pool {}", pool.name))?;
            merge(&mut config, pool.config);
            (name, is_paused) = (pool.name, pool.paused);
        }
        let config = toml::to_string(&config).context("a key of config has no value")?;
        Ok(Self { pool: name, is_absent, is_paused, config, max_nodes: rollout.max_nodes, kubelet_timeout })
    }
}
