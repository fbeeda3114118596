//! Weights as a configuration gives them, and as they are exported for one.

use std::collections::BTreeSet;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{doubts::is_workload, file, schema, values};
use crate::pacer::{ContainerWeight, Cost, MAX_WEIGHTS, Name};

/// An export leaves this much of a file's limit for the other settings.
const ROOM: usize = 64 << 10;
/// Workloads that an export names as left out. Their lines take up to a quarter of `ROOM`.
const MAX_NOTES: usize = 40;

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields, expecting = "a table, under a [[weights]] line")]
pub struct Weight {
    #[serde(deserialize_with = "values::workload")]
    #[schemars(schema_with = "schema::workload")]
    pub workload: Name,
    #[serde(deserialize_with = "values::name")]
    #[schemars(schema_with = "schema::label")]
    pub container: Name,
    #[serde(default, deserialize_with = "values::name", skip_serializing_if = "str::is_empty")]
    #[schemars(schema_with = "schema::text")]
    pub image: Name,
    #[serde(deserialize_with = "values::amount")]
    #[schemars(schema_with = "schema::amount")]
    pub cores: f64,
    #[serde(deserialize_with = "values::amount")]
    #[schemars(schema_with = "schema::amount")]
    pub cpu_seconds: f64,
    #[serde(default, deserialize_with = "values::amount")]
    #[schemars(schema_with = "schema::amount")]
    pub idle_seconds: f64,
}

impl From<Weight> for ContainerWeight {
    fn from(Weight { workload, container, image, cores, cpu_seconds, idle_seconds }: Weight) -> Self {
        let cost = Cost { want: cores, work: cpu_seconds, idle: idle_seconds };
        Self { workload, container, image, cost, clean: true, works_after_ready: false }
    }
}

#[derive(Serialize)]
struct Export<'a> {
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    weights: &'a [Weight],
}

/// Those of `weights` that a configuration accepts, in order of their names. If they are too many, the cheapest go.
/// A given weight is believed, so one that is only a lower bound is left out.
pub fn exportable(mut weights: Vec<ContainerWeight>) -> Vec<Weight> {
    let amount = |value: f64| (value.max(0.0).min(values::MAX_COUNT as f64) * 100.0).round() / 100.0;
    let weight = |ContainerWeight { workload, container, image, cost, .. }: ContainerWeight| Weight {
        workload,
        container,
        image,
        cores: amount(cost.want),
        cpu_seconds: amount(cost.work),
        idle_seconds: amount(cost.idle),
    };
    weights.retain(|it| it.clean && is_workload(&it.workload) && values::is_namespace(&it.container));
    weights.sort_by(|a, b| b.cost.work.total_cmp(&a.cost.work));
    let mut bytes = ROOM;
    let fits = |weight: &Weight| {
        bytes += toml::to_string(&Export { weights: std::slice::from_ref(weight) }).map_or(0, |text| text.len() + 1);
        bytes <= file::MAX_BYTES
    };
    let mut weights: Vec<Weight> = weights.into_iter().take(MAX_WEIGHTS).map(weight).take_while(fits).collect();
    weights.sort_by(|a, b| (&a.workload, &a.container).cmp(&(&b.workload, &b.container)));
    weights
}

/// `weights` as lines to add to a configuration file.
pub fn export_weights(weights: Vec<ContainerWeight>) -> Result<String> {
    let unproven = weights.iter().filter(|it| !it.clean && is_workload(&it.workload));
    let unproven: BTreeSet<&Name> = unproven.map(|it| &it.workload).collect();
    let note = |workload: &Name| format!("# Left out, since no start of it was seen to become Ready: {workload}\n");
    let notes: String = unproven.into_iter().take(MAX_NOTES).map(note).collect();
    Ok(notes + &toml::to_string(&Export { weights: &exportable(weights) })?)
}
