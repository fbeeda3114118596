//! The configuration file, checked and turned into the pacer's settings.

mod describe;
mod doubts;
pub mod file;
pub mod values;
mod weights;

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use serde::Deserialize;

pub use self::{
    describe::describe,
    weights::{Weight, export_weights, exportable},
};
use crate::pacer::{Boost, MAX_PROFILES, Profile, Rule, Settings};

pub const DEFAULT_PATH: &str = "/etc/cripace/config.toml";
pub const DEFAULT_TEXT: &str = include_str!("default.toml");
/// The whole configuration of a node while the fleet is paused. A daemon of the first release takes it for observe mode,
/// which holds no pod either.
pub const FLEET_PAUSE: &str = "mode = \"observe\"  # the fleet is paused\n";

/// Each pod is matched against every pattern.
const MAX_PATTERNS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub settings: Settings,
    /// Weights to begin from.
    pub weights: Vec<Profile>,
    /// What is in force but is unlikely to be meant, and what was left out.
    pub warnings: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Document {
    #[serde(deserialize_with = "values::observe")]
    mode: bool,
    pacing: Pacing,
    boost: Lending,
    weights: Vec<Weight>,
    namespaces: Vec<NamespaceRule>,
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, under a [[namespaces]] line")]
struct NamespaceRule {
    #[serde(deserialize_with = "values::namespace_patterns")]
    names: Vec<String>,
    #[serde(default, deserialize_with = "values::switch")]
    exempt: bool,
    #[serde(default, deserialize_with = "values::rate_or_auto")]
    rate: Option<f64>,
    #[serde(default, deserialize_with = "values::count_or_auto")]
    max_starting: Option<usize>,
    #[serde(default, deserialize_with = "values::some_timeout_or_never")]
    max_wait: Option<Option<Duration>>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(path, &file::text(path)?)
    }

    /// `path` is only named in errors.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        Self::new(path, text, file::parse(path, text, advise)?)
    }

    /// For a daemon, which must go on with a file that the first release accepted.
    pub fn parse_leniently(path: &Path, text: &str) -> Result<Self> {
        let (document, doubts) = file::parse_leniently(path, text, advise)?;
        let mut config = Self::new(path, text, document)?;
        config
            .warnings
            .extend(doubts.iter().map(|doubt| format!("this is ignored: {}", doubt.replace("\n    ", "; in "))));
        Ok(config)
    }

    fn new(
        path: &Path,
        text: &str,
        Document { mode: observe, pacing, boost, weights, namespaces: rules }: Document,
    ) -> Result<Self> {
        let (name, count) = (path.display(), weights.len());
        ensure!(count <= MAX_PROFILES, "{name}: {count} [[weights]]; keep at most {MAX_PROFILES}");
        let count: usize = rules.iter().map(|rule| rule.names.len().max(1)).sum();
        ensure!(
            count <= MAX_PATTERNS,
            "{name}: {count} names in [[namespaces]]; keep at most {MAX_PATTERNS}, with patterns"
        );
        let rule = |NamespaceRule { names, exempt, rate, max_starting, max_wait }: NamespaceRule| {
            let is_limited = rate.is_some() || max_starting.is_some() || max_wait.is_some();
            ensure!(
                !(exempt && is_limited),
                "{name}: the [[namespaces]] rule for {names:?} is exempt, so remove its limits"
            );
            Ok(Rule { names, exempt, rate, max_starting, max_wait })
        };
        let paused = observe && text.ends_with(FLEET_PAUSE);
        let Lending { enabled, namespaces, max_cores, max_time } = boost;
        let settings = Settings {
            observe: observe && !paused,
            paused,
            rules: rules.into_iter().map(rule).collect::<Result<_>>()?,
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
        let warning =
            r#"kube-system is not exempt, since exempt_namespaces replaces its default: add "kube-system" to it"#;
        let warnings = Vec::from_iter((!settings.exempts("kube-system")).then(|| warning.to_owned()));
        Ok(Self { settings, weights: weights.into_iter().map(Profile::from).collect(), warnings })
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
    if problem.starts_with("missing key `names`") {
        return Some(r#"each [[namespaces]] needs names, such as names = ["ci-*"]"#);
    }
    if problem.starts_with("missing key") {
        return Some("each [[weights]] needs workload, container, cores and cpu_seconds");
    }
    problem
        .ends_with("expected a sequence")
        .then_some("begin each with a [[weights]] or [[namespaces]] line, in double brackets")
}
