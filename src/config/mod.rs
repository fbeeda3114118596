//! The configuration file, checked and turned into the pacer's settings.

pub mod file;
pub mod values;

use std::{path::Path, time::Duration};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::pacer::{Boost, Cost, MAX_PROFILES, Name, Profile, Settings};

pub const DEFAULT_PATH: &str = "/etc/cripace/config.toml";
pub const DEFAULT_TEXT: &str = include_str!("default.toml");

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub settings: Settings,
    /// Weights to begin from.
    pub weights: Vec<Profile>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Document {
    #[serde(deserialize_with = "values::observe")]
    mode: bool,
    pacing: Pacing,
    boost: Lending,
    weights: Vec<Weight>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, under a [pacing] line")]
struct Pacing {
    #[serde(deserialize_with = "values::count_or_auto")]
    max_starting: Option<usize>,
    #[serde(deserialize_with = "values::rate_or_auto")]
    rate: Option<f64>,
    #[serde(deserialize_with = "values::count_or_auto")]
    burst: Option<usize>,
    #[serde(deserialize_with = "values::count_or_auto")]
    max_in_flight: Option<usize>,
    #[serde(deserialize_with = "values::switch")]
    adaptive: bool,
    #[serde(deserialize_with = "values::timeout")]
    slot_timeout: Duration,
    #[serde(deserialize_with = "values::timeout_or_never")]
    max_wait: Option<Duration>,
    #[serde(deserialize_with = "values::namespaces")]
    exempt_namespaces: Vec<String>,
    #[serde(deserialize_with = "values::namespaces")]
    annotation_namespaces: Vec<String>,
}

impl Default for Pacing {
    fn default() -> Self {
        let Settings { max_starting, rate, burst, max_in_flight, adaptive, slot_timeout, max_wait, .. } =
            Settings::default();
        let Settings { exempt_namespaces, annotation_namespaces, .. } = Settings::default();
        Self {
            max_starting,
            rate,
            burst,
            max_in_flight,
            adaptive,
            slot_timeout,
            max_wait,
            exempt_namespaces,
            annotation_namespaces,
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, under a [boost] line")]
struct Lending {
    #[serde(deserialize_with = "values::switch")]
    enabled: bool,
    #[serde(deserialize_with = "values::namespace_patterns")]
    namespaces: Vec<String>,
    #[serde(deserialize_with = "values::cores_or_auto")]
    max_cores: Option<f64>,
    #[serde(deserialize_with = "values::timeout")]
    max_time: Duration,
}

impl Default for Lending {
    fn default() -> Self {
        let Boost { namespaces, max_cores, max_time } = Boost::default();
        Self { enabled: false, namespaces, max_cores, max_time }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "a table, under a [[weights]] line")]
struct Weight {
    #[serde(deserialize_with = "values::workload")]
    workload: Name,
    #[serde(deserialize_with = "values::name")]
    container: Name,
    #[serde(default, deserialize_with = "values::name", skip_serializing_if = "str::is_empty")]
    image: Name,
    #[serde(deserialize_with = "values::amount")]
    cores: f64,
    #[serde(deserialize_with = "values::amount")]
    cpu_seconds: f64,
    #[serde(default, deserialize_with = "values::amount")]
    idle_seconds: f64,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(path, &file::text(path)?)
    }

    /// `path` is only named in errors.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let Document { mode: observe, pacing, boost, weights } = file::parse(path, text, advise)?;
        let count = weights.len();
        anyhow::ensure!(count <= MAX_PROFILES, "{}: {count} [[weights]]; keep at most {MAX_PROFILES}", path.display());
        let Lending { enabled, namespaces, max_cores, max_time } = boost;
        let settings = Settings {
            observe,
            max_starting: pacing.max_starting,
            rate: pacing.rate,
            burst: pacing.burst,
            max_in_flight: pacing.max_in_flight,
            adaptive: pacing.adaptive,
            slot_timeout: pacing.slot_timeout,
            max_wait: pacing.max_wait,
            exempt_namespaces: pacing.exempt_namespaces,
            annotation_namespaces: pacing.annotation_namespaces,
            boost: enabled.then_some(Boost { namespaces, max_cores, max_time }),
        };
        let profile = |Weight { workload, container, image, cores, cpu_seconds, idle_seconds }: Weight| Profile {
            workload,
            container,
            image,
            cost: Cost { weight: cores, work: cpu_seconds, idle: idle_seconds },
            clean: false,
        };
        Ok(Self { settings, weights: weights.into_iter().map(profile).collect() })
    }
}

/// Fixes for the mistakes that are not in one value.
fn advise(problem: &str) -> Option<&'static str> {
    if let Some((key, _)) = problem.strip_prefix("unknown key `").and_then(|rest| rest.split_once('`')) {
        let (top, tables) = DEFAULT_TEXT.split_once("\n[pacing]")?;
        let (pacing, boost) = tables.split_once("\n[boost]")?;
        let has_key = |part: &str| part.contains(&format!("\n{key} = "));
        let above = has_key(top).then_some("move it above the first line in brackets");
        let under_boost = has_key(boost).then_some("move it under a [boost] line");
        return above.or(has_key(pacing).then_some("move it under a [pacing] line")).or(under_boost);
    }
    if problem.starts_with("missing key") {
        return Some("each [[weights]] needs workload, container, cores and cpu_seconds");
    }
    problem.ends_with("expected a sequence").then_some("begin each weight with a [[weights]] line, in double brackets")
}

/// `profiles` as lines to add to a configuration file.
pub fn export_weights(mut profiles: Vec<Profile>) -> Result<String> {
    #[derive(Serialize)]
    struct Export {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        weights: Vec<Weight>,
    }
    let round = |value: f64| (value * 100.0).round() / 100.0;
    let weight = |Profile { workload, container, image, cost, .. }: Profile| Weight {
        workload,
        container,
        image,
        cores: round(cost.weight),
        cpu_seconds: round(cost.work),
        idle_seconds: round(cost.idle),
    };
    profiles.sort_by(|a, b| (&a.workload, &a.container).cmp(&(&b.workload, &b.container)));
    Ok(toml::to_string(&Export { weights: profiles.into_iter().map(weight).collect() })?)
}
