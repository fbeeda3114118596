//! Where the chart's values and the Nodes' annotations have turned pacing off. What cannot be read counts as off.

use std::path::Path;

use cripace_core::{config::Config, pacer};
use cripace_fleet::{
    cluster::{Cluster, Node},
    settings::{self, FleetSettings, Settings, Strings},
};

/// The ConfigMap's data, unless it turns pacing off everywhere.
fn unless_off(cluster: &Cluster) -> Option<&Strings> {
    let is_on = |it: &&Strings| !settings::is_absent(it).unwrap_or(true) && !settings::is_paused(it).unwrap_or(true);
    cluster.settings.values().next().filter(is_on)
}

/// The nodes on which no switch has turned pacing off.
pub fn unpaused(cluster: &Cluster) -> impl Iterator<Item = (&str, &Node)> {
    let data = unless_off(cluster);
    let fleet = data.and_then(|data| FleetSettings::of(data).ok());
    cluster.nodes.iter().map(|(name, node)| (&**name, node)).filter(move |(_, node)| {
        let pool = fleet.as_ref().and_then(|fleet| fleet.pool_of(&node.labels));
        let is_pool_off = pool.is_some_and(|pool| pool.paused || pool.is_absent().unwrap_or(true));
        data.is_some() && !is_pool_off && !node.is_paused
    })
}

/// The pool and the settings of the node of that `name`, unless any switch is off there, even one on the node itself.
pub fn in_force(cluster: &Cluster, name: &str) -> Option<(String, pacer::Settings)> {
    let node = cluster.nodes.get(name).filter(|node| !node.is_paused)?;
    let own = Settings::of(unless_off(cluster)?, &node.labels).ok().filter(|it| !it.is_paused && !it.is_absent)?;
    let settings = Config::parse(Path::new("config"), &own.config).ok()?.settings;
    let is_paused_there = cluster.records.get(name).is_some_and(|it| it.paused_by.iter().any(|it| it == "command"));
    (!settings.paused && !is_paused_there).then_some((own.pool, settings))
}
