//! Limits of their own for the pods of some namespaces. They hold on top of the node's.

use std::time::Duration;

use super::{
    Pacer, Settings, Stage, Time,
    pods::{PacedPod, PodStage},
    policy::Class,
};

/// The namespaces that one rule matches share its limits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    /// Names, in which `*` stands for any letters.
    pub names: Vec<String>,
    pub exempt: bool,
    /// Pods a second.
    pub rate: Option<f64>,
    pub max_starting: Option<usize>,
    /// In place of the node's. `Some(None)` lets a pod wait for as long as it takes.
    pub max_wait: Option<Option<Duration>>,
}

impl Rule {
    pub(super) fn limits(&self) -> bool {
        self.rate.is_some() || self.max_starting.is_some()
    }
}

/// A `*` in the `pattern` stands for any letters.
pub fn matches(pattern: &str, name: &str) -> bool {
    let mut parts = pattern.split('*');
    let (first, last) = (parts.next().unwrap_or_default(), parts.next_back());
    let Some(last) = last else { return pattern == name };
    let middle = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle.and_then(|middle| parts.try_fold(middle, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

impl Settings {
    /// The place of the first rule that matches.
    pub(super) fn rule_for(&self, namespace: &str) -> Option<usize> {
        self.rules.iter().position(|rule| rule.names.iter().any(|pattern| matches(pattern, namespace)))
    }

    pub fn exempts(&self, namespace: &str) -> bool {
        self.exempt_namespaces.iter().any(|exempt| exempt == namespace)
            || self.rule_for(namespace).and_then(|rule| self.rules.get(rule)).is_some_and(|rule| rule.exempt)
    }
}

/// A pod costs its rule one token: at its sandbox, or at the create by which it starts again.
pub(super) fn costs_a_token(class: Class) -> bool {
    matches!(class, Class::Sandbox | Class::Restart)
}

impl Pacer {
    pub(super) fn rule_of(&self, pod: &PacedPod) -> Option<&Rule> {
        self.settings.rules.get(pod.rule?)
    }

    /// Whether a pod's rule keeps a call of this class from going, and when its token is due if that is all. The
    /// answer is the same for all waiting pods of one rule and class.
    pub(super) fn check_rule(&self, pod: &PacedPod, class: Class, now: Time) -> Result<(), Option<Time>> {
        let Some((number, rule)) = pod.rule.zip(self.rule_of(pod)).filter(|_| class > Class::Admitted) else {
            return Ok(());
        };
        if rule.max_starting.is_some_and(|most| self.starting_under(number, class) >= most) {
            return Err(None);
        }
        if costs_a_token(class) { self.gate.check_rule(number, now) } else { Ok(()) }
    }

    /// The rule's pods that are starting or about to. A pod that pulls its image keeps further sandboxes back, but not
    /// the pods that have theirs.
    fn starting_under(&self, rule: usize, class: Class) -> usize {
        let starting = self.pods.measured().filter(|it| it.stage() == Stage::Starting);
        let counts = |pod: &&PacedPod| {
            matches!(pod.pod_stage(), PodStage::Preparing { coming: true, .. })
                || (pod.pulls > 0 && class == Class::Sandbox)
        };
        starting.chain(self.pods.table().preparing().filter(counts)).filter(|pod| pod.rule == Some(rule)).count()
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_stands_for_any_letters_and_nothing_else_does() {
        for (pattern, name) in
            [("*", "a"), ("pay-*", "pay-"), ("*-prod", "a-b-prod"), ("a*b*c", "abbc"), ("pay", "pay")]
        {
            assert!(matches(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [("pay", "pay-eu"), ("pay-*", "repay-eu"), ("ab*ba", "aba"), ("a*b*c", "acb")] {
            assert!(!matches(pattern, name), "{pattern} {name}");
        }
    }
}
