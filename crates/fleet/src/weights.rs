//! Merges what the nodes have learned.

use std::collections::BTreeMap;

use cripace_core::{
    config::{self, Weight},
    pacer::{ContainerWeight, Name},
};

/// For each container, the middle weight of those for the image that most nodes have.
pub fn merge(weights: Vec<Weight>) -> Vec<Weight> {
    let mut containers = BTreeMap::<(Name, Name), BTreeMap<Name, Vec<Weight>>>::new();
    for weight in weights {
        let images = containers.entry((weight.workload.clone(), weight.container.clone())).or_default();
        images.entry(weight.image.clone()).or_default().push(weight);
    }
    let middle = |images: BTreeMap<Name, Vec<Weight>>| {
        let mut usual = images.into_values().max_by_key(Vec::len)?;
        usual.sort_by(|a, b| a.cpu_seconds.total_cmp(&b.cpu_seconds));
        usual.get(usual.len() / 2).cloned().map(ContainerWeight::from)
    };
    config::exportable(containers.into_values().filter_map(middle).collect())
}
