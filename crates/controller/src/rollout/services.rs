//! Whether a kubelet can be restarted without taking a Service out, or breaking a disruption budget.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kube::core::SelectorExt;

use crate::cluster::{Cluster, ClusterPod, Endpoint};

#[derive(Debug, PartialEq)]
pub enum Restart {
    Safe,
    /// A turn that is running is in the way.
    NotYet,
    /// It names the pod that is in the way.
    Unsafe(String),
}

/// One pod in one Service.
#[derive(Clone, Copy)]
struct Member<'a> {
    service: &'a str,
    endpoint: &'a Endpoint,
    pod: &'a ClusterPod,
}

impl Member<'_> {
    /// The pod and its endpoint are watched apart, so either may be the first to show that it is not Ready.
    fn serves(&self) -> bool {
        self.endpoint.is_ready && self.pod.is_ready && !self.pod.is_deleted
    }
}

pub struct Services<'a> {
    cluster: &'a Cluster,
    by_node: HashMap<&'a str, Vec<Member<'a>>>,
    by_service: HashMap<&'a str, Vec<Member<'a>>>,
}

impl<'a> Services<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let (mut by_node, mut by_service) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for slice in cluster.slices.values() {
            for endpoint in &slice.endpoints {
                let Some(pod) = cluster.pods.get(&endpoint.pod) else { continue };
                let member = Member { service: &slice.service, endpoint, pod };
                by_node.entry(&*pod.node).or_default().push(member);
                by_service.entry(member.service).or_default().push(member);
            }
        }
        Self { cluster, by_node, by_service }
    }

    fn on(&self, node: &str) -> impl Iterator<Item = &Member<'a>> {
        self.by_node.get(node).into_iter().flatten()
    }

    /// Whether `pod` is Ready and back in all its Services, or has gone.
    pub fn has_recovered(&self, name: &str) -> bool {
        let is_back =
            |pod: &ClusterPod| pod.is_ready && self.on(&pod.node).all(|it| *it.endpoint.pod != *name || it.serves());
        self.cluster.pods.get(name).is_none_or(|pod| pod.is_deleted || is_back(pod))
    }

    /// The kubelets of the `busy` nodes may restart at any moment, so their pods are not counted on.
    pub fn judge(&self, node: &str, busy: &BTreeSet<String>) -> Restart {
        let interrupts = self.cluster.nodes.get(node).is_none_or(|it| it.restart_interrupts);
        let interrupted = || self.on(node).filter(|it| interrupts && it.pod.is_probed && it.serves());
        let mut verdict = Restart::Safe;
        for Member { service, endpoint, .. } in interrupted() {
            let mut others = self.by_service.get(service).into_iter().flatten().filter(|it| *it.pod.node != *node);
            if others.clone().any(|it| it.serves() && !busy.contains(&*it.pod.node)) {
                continue;
            } else if !others.any(|it| busy.contains(&*it.pod.node)) {
                return Restart::Unsafe(format!(
                    "the pod {} is in the Service {service}, which has no Ready pod on another node",
                    endpoint.pod
                ));
            }
            verdict = Restart::NotYet;
        }
        let own = self.by_budget(interrupted());
        if own.is_empty() {
            return verdict;
        }
        let others = self.by_budget(busy.iter().flat_map(|node| self.on(node)));
        for ((budget, allowed), pods) in own {
            let taken = others.get(&(budget, allowed)).map_or(0, BTreeSet::len);
            match pods.first() {
                Some(pod) if taken == 0 && pods.len() > allowed => {
                    return Restart::Unsafe(format!(
                        "the pod {pod} has the disruption budget {budget}, which does not allow it"
                    ));
                }
                _ if pods.len() + taken > allowed => verdict = Restart::NotYet,
                _ => {}
            }
        }
        verdict
    }

    /// The names of these members' pods, under the name of each budget that covers them and the number that it allows.
    fn by_budget<'b>(
        &'b self,
        members: impl Iterator<Item = &'b Member<'a>>,
    ) -> BTreeMap<(&'a str, usize), BTreeSet<&'a str>> {
        let mut found = BTreeMap::<_, BTreeSet<_>>::new();
        for Member { endpoint, pod, .. } in members {
            let namespace: Box<str> = endpoint.pod.split_inclusive('/').next().unwrap_or_default().into();
            let (budgets, labels) = (self.cluster.budgets.range(namespace.clone()..), pod.label_map());
            for (name, budget) in budgets.take_while(|(name, _)| name.starts_with(&*namespace)) {
                if budget.selector.matches(&labels) {
                    found.entry((&**name, budget.allowed)).or_default().insert(&*endpoint.pod);
                }
            }
        }
        found
    }
}
