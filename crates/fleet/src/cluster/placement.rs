//! What a pod requires of its Node. A kubelet that restarts checks that again, and fails a running pod that does not fit.

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, PodSpec, Taint, Toleration};

use super::Node;

/// The API server gives every pod a toleration for each of these, so those are not worth their memory.
pub(super) const TOLERATED_BY_ALL: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

#[derive(Default)]
pub struct Placement {
    selector: Box<[(String, String)]>,
    /// Of its required node affinity, if it has one. One of them must match.
    terms: Option<Box<[NodeSelectorTerm]>>,
    /// Those that can tolerate a `NoExecute` taint.
    tolerations: Box<[Toleration]>,
}

impl Placement {
    pub fn of(spec: &PodSpec) -> Self {
        let affinity = spec.affinity.as_ref().and_then(|it| it.node_affinity.as_ref());
        let required = affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
        let matters = |it: &&Toleration| {
            matches!(it.effect.as_deref(), None | Some("" | "NoExecute"))
                && !TOLERATED_BY_ALL.contains(&it.key.as_deref().unwrap_or_default())
        };
        Self {
            selector: spec.node_selector.clone().into_iter().flatten().collect(),
            terms: required.map(|it| it.node_selector_terms.as_slice().into()),
            tolerations: spec.tolerations.iter().flatten().filter(matters).cloned().collect(),
        }
    }

    /// Why the pod does not fit `node`, which has that `name`.
    pub fn misfit(&self, name: &str, node: &Node) -> Option<String> {
        if let Some((key, value)) = self.selector.iter().find(|(key, value)| node.labels.get(key) != Some(value)) {
            return Some(format!("it selects the label {key}={value}, which the Node lacks"));
        }
        let matches = |term: &NodeSelectorTerm| {
            let labels =
                term.match_expressions.iter().flatten().map(|it| (it, node.labels.get(&it.key).map(|it| &**it)));
            // The name is the only field that a term may ask about.
            let mut all = labels.chain(term.match_fields.iter().flatten().map(|it| (it, Some(name)))).peekable();
            all.peek().is_some() && all.all(|(requirement, value)| is_met(requirement, value))
        };
        if self.terms.as_ref().is_some_and(|terms| !terms.iter().any(matches)) {
            return Some("its required node affinity does not match the Node".to_owned());
        }
        let evicts = |it: &&Taint| it.effect == "NoExecute" && !TOLERATED_BY_ALL.contains(&it.key.as_str());
        let taint = node.taints.iter().filter(evicts).find(|taint| !tolerate(&self.tolerations, taint))?;
        Some(format!("it does not tolerate the taint {}", taint.key))
    }
}

fn is_met(requirement: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let is_listed = values.iter().any(|it| Some(it.as_str()) == value);
    let order = || Some(value?.parse::<i64>().ok()?.cmp(&values.first()?.parse().ok()?));
    match requirement.operator.as_str() {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => order().is_some_and(|it| it.is_gt()),
        "Lt" => order().is_some_and(|it| it.is_lt()),
        _ => false,
    }
}

pub(super) fn tolerate(tolerations: &[Toleration], taint: &Taint) -> bool {
    tolerations.iter().any(|it| {
        let [key, effect, value] = [&it.key, &it.effect, &it.value].map(|it| it.as_deref().unwrap_or_default());
        (effect.is_empty() || effect == taint.effect)
            && (key.is_empty() || key == taint.key)
            && (it.operator.as_deref() == Some("Exists") || value == taint.value.as_deref().unwrap_or_default())
    })
}
