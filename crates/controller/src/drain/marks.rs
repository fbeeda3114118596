//! What marks a drain, and one that must not be held. It all comes from the chart's values.

use cripace_core::pacer::matches;
use cripace_fleet::cluster::Node;

/// The taint that a cordoned Node gets, a moment after its cordon.
const CORDON: &str = "node.kubernetes.io/unschedulable";

/// In each pattern, a `*` stands for any letters.
#[derive(Clone, Debug, Default)]
pub struct Marks {
    /// The keys of the taints of a node that is being drained.
    pub draining: Vec<String>,
    /// A node that may be about to vanish has one of these labels, as `key=value`, or a taint with one of these keys.
    pub urgent_labels: Vec<String>,
    pub urgent_taints: Vec<String>,
    /// The drainers that give up within minutes.
    pub urgent_users: Vec<String>,
}

impl Marks {
    pub fn is_draining(&self, node: &Node) -> bool {
        has_taint(node, &self.draining)
    }

    pub fn is_urgent(&self, node: &Node) -> bool {
        let has_label = node.labels.iter().any(|(key, value)| any(&self.urgent_labels, &format!("{key}={value}")));
        has_label || has_taint(node, &self.urgent_taints)
    }

    pub fn is_urgent_user(&self, user: &str) -> bool {
        any(&self.urgent_users, user)
    }
}

fn has_taint(node: &Node, patterns: &[String]) -> bool {
    let keys = node.taints.iter().map(|it| it.key.as_str());
    keys.chain(node.is_cordoned.then_some(CORDON)).any(|key| any(patterns, key))
}

fn any(patterns: &[String], text: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, text))
}
