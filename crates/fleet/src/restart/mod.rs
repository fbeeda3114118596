//! Whether a kubelet can be restarted without harm to a pod, a Service or a disruption budget. The controller gives
//! turns by this judgement, and `kubectl cripace rollout plan` prints it. It does no I/O and reads no clock.

mod harms;
mod obstacle;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use self::{
    harms::Kubelet,
    obstacle::{Obstacle, summary},
};
use crate::cluster::{Cluster, ClusterPod, Service};

#[derive(Debug, Default)]
pub struct Verdict {
    /// An interruption that an operator has accepted is not among these.
    pub obstacles: Vec<Obstacle>,
    /// It must also wait for a turn that is running.
    pub awaits_turn: bool,
}

/// A pod with its name.
type Named<'a> = (&'a str, &'a ClusterPod);

/// One pod in one Service.
#[derive(Clone, Copy)]
struct Member<'a> {
    service: &'a str,
    name: &'a str,
    pod: &'a ClusterPod,
    /// The pod and its endpoint are watched apart, so either may be the first to show that it is not Ready.
    serves: bool,
}

pub struct Judge<'a> {
    cluster: &'a Cluster,
    /// Every interruption is accepted.
    restart_anyway: bool,
    /// In Unix seconds.
    now: i64,
    by_node: HashMap<&'a str, Vec<Named<'a>>>,
    by_pod: HashMap<&'a str, Vec<Member<'a>>>,
    by_service: HashMap<&'a str, Vec<Member<'a>>>,
}

impl<'a> Judge<'a> {
    pub fn new(cluster: &'a Cluster, restart_anyway: bool, now: i64) -> Self {
        let (by_node, by_pod, by_service) = Default::default();
        let mut this = Self { cluster, restart_anyway, now, by_node, by_pod, by_service };
        for (name, pod) in &cluster.pods {
            this.by_node.entry(&pod.node).or_default().push((name, pod));
        }
        for slice in cluster.slices.values() {
            for endpoint in &slice.endpoints {
                let Some(pod) = cluster.pods.get(&endpoint.pod) else { continue };
                let serves = endpoint.is_ready && is_up(pod);
                let member = Member { service: &slice.service, name: &endpoint.pod, pod, serves };
                this.by_pod.entry(member.name).or_default().push(member);
                this.by_service.entry(member.service).or_default().push(member);
            }
        }
        this
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = Named<'a>> {
        self.by_node.get(node).into_iter().flatten().copied()
    }

    fn memberships(&self, pod: &str) -> impl Iterator<Item = &Member<'a>> {
        self.by_pod.get(pod).into_iter().flatten()
    }

    fn service(&self, name: &str) -> Service {
        self.cluster.services.get(name).copied().unwrap_or_default()
    }

    /// Whether the pod is Ready and back in all its Services, or has gone.
    pub fn has_recovered(&self, name: &str) -> bool {
        let is_back = |pod: &ClusterPod| pod.is_ready && self.memberships(name).all(|it| it.serves);
        self.cluster.pods.get(name).is_none_or(|pod| pod.is_deleted || is_back(pod))
    }

    fn kubelet<'b>(&'b self, name: &'b str) -> Option<Kubelet<'b>> {
        let mut requests = self.pods_on(name).filter_map(|(_, pod)| pod.agent.as_ref()?.request.as_ref());
        let has_gate = requests.any(|request| request.resets_readiness);
        Some(Kubelet { name, node: self.cluster.nodes.get(name)?, has_gate, now: self.now })
    }

    /// The kubelets of the `busy` nodes may restart at any moment, so their pods are not counted on.
    pub fn judge(&self, node: &str, busy: &BTreeSet<String>) -> Verdict {
        let Some(kubelet) = self.kubelet(node) else { return Verdict::default() };
        let obstacles = self.pods_on(node).filter_map(|(name, pod)| kubelet.harm(name, pod)).collect();
        let mut verdict = Verdict { obstacles, ..Verdict::default() };
        self.judge_services(&kubelet, busy, &mut verdict);
        self.judge_budgets(&kubelet, busy, &mut verdict);
        verdict
    }

    /// The Ready pods that would not be Ready for a moment. An agent is not Ready in its own turn in any case.
    fn interrupted(&self, kubelet: &Kubelet<'_>) -> impl Iterator<Item = Named<'a>> {
        self.pods_on(kubelet.name).filter(|(_, pod)| is_up(pod) && pod.agent.is_none() && kubelet.interrupts(pod))
    }

    /// Whether everything in the namespace of `object` may be interrupted on this kubelet's node.
    fn accepts_all(&self, kubelet: &Kubelet<'_>, object: &str) -> bool {
        self.restart_anyway
            || kubelet.node.accepts_restart
            || self.cluster.accepting_namespaces.contains_key(namespace_of(object))
    }

    fn judge_services(&self, kubelet: &Kubelet<'_>, busy: &BTreeSet<String>, verdict: &mut Verdict) {
        let members = self.interrupted(kubelet).flat_map(|(name, _)| self.memberships(name));
        let services: BTreeSet<&str> = members.filter(|it| it.serves).map(|it| it.service).collect();
        for name in services {
            let Service { is_local, ignores_readiness, accepts_restart } = self.service(name);
            let (here, others): (Vec<&Member<'_>>, Vec<_>) =
                self.by_service.get(name).into_iter().flatten().partition(|it| *it.pod.node == *kubelet.name);
            let here = || here.iter().filter(|it| it.serves);
            let Some(first_back) = here().min_by_key(|it| it.pod.probes.recovery_seconds) else { continue };
            if ignores_readiness || here().any(|it| !kubelet.interrupts(it.pod)) {
                continue;
            }
            let is_busy = |it: &&Member<'_>| busy.contains(&*it.pod.node);
            let is_served = others.iter().any(|it| it.serves && !is_busy(it));
            let will_be_served = others.iter().any(is_busy);
            verdict.awaits_turn |= !is_served && will_be_served;
            let (service, pod, seconds) =
                (name.to_owned(), first_back.name.to_owned(), first_back.pod.probes.recovery_seconds);
            let obstacle = match (is_served || will_be_served, is_local) {
                (false, _) => Obstacle::Service { service, pod, seconds },
                (true, true) => Obstacle::LocalService { service, pod, seconds },
                (true, false) => continue,
            };
            verdict.obstacles.extend((!accepts_restart && !self.accepts_all(kubelet, name)).then_some(obstacle));
        }
    }

    fn judge_budgets(&self, kubelet: &Kubelet<'_>, busy: &BTreeSet<String>, verdict: &mut Verdict) {
        let own = self.by_budget(self.interrupted(kubelet));
        if own.is_empty() {
            return;
        }
        let others = self.by_budget(busy.iter().flat_map(|node| self.pods_on(node)));
        for (key @ (budget, allowed), pods) in own {
            match (others.get(&key), pods.first()) {
                (Some(taken), _) => verdict.awaits_turn |= pods.len() + taken.len() > allowed,
                (None, Some((pod, _))) if pods.len() > allowed => {
                    // Whoever accepts the interruption of a Service has accepted that of its pods.
                    let is_accepted =
                        |(pod, _): &Named<'_>| self.memberships(pod).any(|it| self.service(it.service).accepts_restart);
                    let is_accepted = self.accepts_all(kubelet, budget) || pods.iter().all(is_accepted);
                    let seconds = pods.iter().map(|(_, pod)| pod.probes.recovery_seconds).max().unwrap_or(0);
                    let (budget, pod, pods) = (budget.to_owned(), (*pod).to_owned(), pods.len());
                    verdict.obstacles.extend((!is_accepted).then_some(Obstacle::Budget {
                        budget,
                        pod,
                        pods,
                        allowed,
                        seconds,
                    }));
                }
                _ => {}
            }
        }
    }

    /// These pods, under the name of each budget that covers them and the number that it allows.
    fn by_budget(&self, pods: impl Iterator<Item = Named<'a>>) -> BTreeMap<(&'a str, usize), Vec<Named<'a>>> {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for (name, pod) in pods {
            for (budget, terms) in self.cluster.budgets_of(name, pod) {
                found.entry((budget, terms.allowed)).or_default().push((name, pod));
            }
        }
        found
    }
}

fn is_up(pod: &ClusterPod) -> bool {
    pod.is_ready && !pod.is_deleted
}

fn namespace_of(name: &str) -> &str {
    name.split_once('/').map_or(name, |(namespace, _)| namespace)
}
