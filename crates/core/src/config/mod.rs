//! The configuration file, checked and turned into the pacer's settings.

mod describe;
mod doubts;
pub mod file;
mod patterns;
pub mod schema;
pub mod values;
mod weights;

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use schemars::{JsonSchema, Schema, generate::SchemaSettings};
use serde::Deserialize;
use toml::de::{DeTable, Deserializer};

pub use self::{
    describe::describe,
    weights::{Weight, export_weights, exportable},
};
use crate::pacer::{Boost, ContainerWeight, MAX_WEIGHTS, Rule, Settings};

pub const DEFAULT_PATH: &str = "/etc/cripace/config.toml";
pub const DEFAULT_TEXT: &str = include_str!("default.toml");
/// Stored copies of a paused node's configuration can end in this line, which stood for `paused = true`.
const STORED_PAUSE: &str = "mode = \"observe\"  # the fleet is paused\n";

/// Each pod is matched against every pattern.
const MAX_PATTERNS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub settings: Settings,
    /// Weights to begin from.
    pub weights: Vec<ContainerWeight>,
    /// What is in force but is unlikely to be meant, and what was left out.
    pub warnings: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Document {
    #[serde(deserialize_with = "values::observe")]
    #[schemars(schema_with = "schema::observe")]
    mode: bool,
    #[serde(deserialize_with = "values::switch")]
    #[schemars(schema_with = "schema::switch")]
    paused: bool,
    pacing: Pacing,
    boost: Lending,
    jvm: Jvm,
    #[schemars(length(max = MAX_WEIGHTS))]
    weights: Vec<Weight>,
    #[schemars(length(max = MAX_PATTERNS))]
    namespaces: Vec<NamespaceRule>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table, under a [pacing] line")]
struct Pacing {
    #[serde(deserialize_with = "values::count_or_auto")]
    #[schemars(schema_with = "schema::count_or_auto")]
    max_starting: Option<usize>,
    #[serde(deserialize_with = "values::rate_or_auto")]
    #[schemars(schema_with = "schema::rate_or_auto")]
    rate: Option<f64>,
    #[serde(deserialize_with = "values::count_or_auto")]
    #[schemars(schema_with = "schema::count_or_auto")]
    burst: Option<usize>,
    #[serde(deserialize_with = "values::count_or_auto")]
    #[schemars(schema_with = "schema::count_or_auto")]
    max_in_flight: Option<usize>,
    #[serde(deserialize_with = "values::switch")]
    #[schemars(schema_with = "schema::switch")]
    adaptive: bool,
    #[serde(deserialize_with = "values::timeout")]
    #[schemars(schema_with = "schema::timeout")]
    slot_timeout: Duration,
    #[serde(deserialize_with = "values::timeout_or_never")]
    #[schemars(schema_with = "schema::timeout_or_never")]
    max_wait: Option<Duration>,
    #[serde(deserialize_with = "values::namespaces")]
    #[schemars(schema_with = "schema::namespaces")]
    exempt_namespaces: Vec<String>,
    #[serde(deserialize_with = "values::namespaces")]
    #[schemars(schema_with = "schema::namespaces")]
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

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table, under a [boost] line")]
struct Lending {
    #[serde(deserialize_with = "values::switch")]
    #[schemars(schema_with = "schema::switch")]
    enabled: bool,
    #[serde(deserialize_with = "values::namespace_patterns")]
    #[schemars(schema_with = "schema::namespace_patterns")]
    namespaces: Vec<String>,
    #[serde(deserialize_with = "values::switch")]
    #[schemars(schema_with = "schema::switch")]
    opt_in: bool,
    #[serde(deserialize_with = "values::cores_or_auto")]
    #[schemars(schema_with = "schema::cores_or_auto")]
    max_cores: Option<f64>,
    #[serde(deserialize_with = "values::timeout")]
    #[schemars(schema_with = "schema::timeout")]
    max_time: Duration,
}

impl Default for Lending {
    fn default() -> Self {
        let Boost { namespaces, opt_in, max_cores, max_time } = Boost::default();
        Self { enabled: false, namespaces, opt_in, max_cores, max_time }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table, under a [jvm] line")]
struct Jvm {
    #[serde(deserialize_with = "values::switch")]
    #[schemars(schema_with = "schema::switch")]
    defer_compiler: bool,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(transform = schema::exempt_has_no_limits)]
#[serde(deny_unknown_fields, expecting = "a table, under a [[namespaces]] line")]
struct NamespaceRule {
    #[serde(deserialize_with = "values::namespace_patterns")]
    #[schemars(schema_with = "schema::namespace_patterns")]
    names: Vec<String>,
    #[serde(default, deserialize_with = "values::switch")]
    #[schemars(schema_with = "schema::switch")]
    exempt: bool,
    #[serde(default, deserialize_with = "values::rate_or_auto")]
    #[schemars(schema_with = "schema::rate_or_auto")]
    rate: Option<f64>,
    #[serde(default, deserialize_with = "values::count_or_auto")]
    #[schemars(schema_with = "schema::count_or_auto")]
    max_starting: Option<usize>,
    #[serde(default, deserialize_with = "values::some_timeout_or_never")]
    #[schemars(schema_with = "schema::timeout_or_never")]
    max_wait: Option<Option<Duration>>,
}

impl Config {
    /// The JSON schema of the chart's `config`.
    pub fn schema() -> Schema {
        let settings = SchemaSettings::draft07().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
        let mut schema = settings.into_generator().into_root_schema_for::<Document>();
        schema::drop_rust_details(&mut schema);
        schema
    }

    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(path, &file::text(path)?)
    }

    /// `path` is only named in errors.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        Self::new(path, file::parse(path, text)?)
    }

    /// Reads the copy that a daemon stored of its last good file. Release 0.1.0 stored files with doubtful values,
    /// and ran without those values. Rejecting such a copy would cost the node its other settings, and its mode.
    pub fn migrate(path: &Path, text: &str) -> Result<Self> {
        let text = if text.ends_with(STORED_PAUSE) { "paused = true" } else { text };
        let mut table = DeTable::parse(text)?;
        doubts::sift(table.get_mut());
        Self::new(path, Document::deserialize(Deserializer::from(table))?)
    }

    fn new(
        path: &Path,
        Document { mode: observe, paused, pacing, boost, jvm, weights, namespaces: rules }: Document,
    ) -> Result<Self> {
        let (name, count) = (path.display(), weights.len());
        ensure!(count <= MAX_WEIGHTS, "{name}: {count} [[weights]]; keep at most {MAX_WEIGHTS}");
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
        let Lending { enabled, namespaces, opt_in, max_cores, max_time } = boost;
        let settings = Settings {
            observe,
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
            boost: enabled.then_some(Boost { namespaces, opt_in, max_cores, max_time }),
            defer_compiler: jvm.defer_compiler,
        };
        let warning =
            r#"kube-system is not exempt, since exempt_namespaces replaces its default: add "kube-system" to it"#;
        let warnings = Vec::from_iter((!settings.exempts("kube-system")).then(|| warning.to_owned()));
        Ok(Self { settings, weights: weights.into_iter().map(ContainerWeight::from).collect(), warnings })
    }
}

/// The configuration `text` with its key `paused` set, or taken out. Every other setting stays.
pub fn with_pause(text: &str, paused: bool) -> Result<String> {
    let mut table: toml::Table = text.parse()?;
    table.remove("paused");
    table.extend(paused.then(|| ("paused".to_owned(), true.into())));
    Ok(toml::to_string(&table)?)
}
