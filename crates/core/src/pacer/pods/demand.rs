//! Tells the policy what each pod asks of the node, or is expected to.

use super::{
    Pods,
    starts::WorkEstimate,
    table::{PacedPod, PodStage},
    weights::{Expectation, Owner},
};
use crate::pacer::{
    ContainerFacts, ContainerSpec, Name, Outcome, PodSpec, Role, Stage, State, Time,
    load::{Ahead, Applicant, Demand, Load, Standing, Starter},
};

impl Pods {
    pub(super) fn owner<'a>(&'a self, pod: &'a PacedPod) -> Owner<'a> {
        let template = self.facts.get(&pod.spec.uid).and_then(|facts| facts.template.as_ref());
        Owner { workload: &pod.workload, template: template.unwrap_or(&pod.workload), arrived: pod.rank.arrived }
    }

    pub(super) fn expect(&self, pod: &PodSpec, owner: Owner<'_>, container: &ContainerSpec) -> Expectation {
        let expected =
            self.expect_named(pod, owner, &container.name, Some(&container.image).filter(|image| !image.is_empty()));
        let most = self.reach(pod, container);
        // A want that was learned at the limit says only that the container would have taken more.
        let at_limit =
            |limit: f64| (self.tuning.at_limit..=1.0 / self.tuning.at_limit).contains(&(expected.want / limit));
        let is_lent_more = container.cpu_limit.is_some_and(at_limit) && most > container.cpu_limit;
        let allowed = |want: f64| {
            if is_lent_more { want.max(self.tuning.least_want) } else { want }.min(most.unwrap_or(f64::MAX))
        };
        Expectation { want: allowed(expected.want), most_want: allowed(expected.most_want), most, ..expected }
    }

    fn expect_named(&self, pod: &PodSpec, owner: Owner<'_>, container: &Name, image: Option<&Name>) -> Expectation {
        let expected = self.weights.expect(owner, container, image, &self.tuning);
        let (granted, facts) =
            (self.granted(pod).weight, self.facts.get(&pod.uid).and_then(|it| it.container(container)));
        let allowed = |want: f64| granted.unwrap_or(want).min(self.pressure.cores);
        // No start can sleep through its probe. With no probe at all, nothing would show that it has no pause.
        let longest_pause = match facts.map(|it| (it.budget, it.probed)) {
            Some((Some(budget), _)) => self.tuning.need * budget.as_secs_f64(),
            Some((None, false)) if !expected.is_confirmed => 0.0,
            _ => f64::MAX,
        };
        Expectation {
            want: allowed(expected.want),
            most_want: allowed(expected.most_want),
            pause: expected.pause.min(longest_pause),
            belief: self.trust.belief(),
            ..expected
        }
    }

    /// What a pod will ask of the node from `next` on.
    pub fn demand(&self, pod: &PacedPod, next: Option<&ContainerSpec>) -> Demand {
        let named = |name: &Name| self.expect_named(&pod.spec, self.owner(pod), name, None);
        let first = next.map(|next| self.ahead(pod, &next.name, self.expect(&pod.spec, self.owner(pod), next)));
        let later = self.later(pod, |name| next.is_some_and(|next| next.name == *name));
        let unnamed = || self.ahead(pod, &Name::default(), named(&Name::default()));
        let demand = first.into_iter().chain(later).reduce(Demand::and).unwrap_or_else(unnamed);
        demand.after(self.set_up(pod, next.is_none()))
    }

    /// Seconds until a pod's main containers could be running: its sandbox, if it has none, and the kubelet's noticing
    /// that each init container has ended and each sidecar has started.
    fn set_up(&self, pod: &PacedPod, sandbox: bool) -> f64 {
        let containers = self.facts.get(&pod.spec.uid).into_iter().flat_map(|facts| &facts.containers);
        let gates =
            containers.filter(|it| matches!(it.role, Role::Init | Role::Sidecar) && !pod.started.contains(&it.name));
        self.tuning.set_up * (f64::from(sandbox && pod.stage() == Stage::Queued) + 2.0 * gates.count() as f64)
    }

    /// What the containers that a pod has yet to start will ask, apart from those that are `taken`.
    fn later(&self, pod: &PacedPod, taken: impl Fn(&Name) -> bool) -> Option<Demand> {
        let (owner, facts) = (self.owner(pod), self.facts.get(&pod.spec.uid));
        let is_later = |name: &Name| !pod.started.contains(name) && !taken(name);
        let Some(facts) = facts else {
            let expect = |name: &Name| self.ahead(pod, name, self.expect_named(&pod.spec, owner, name, None));
            return self.weights.containers(owner).filter(|name| is_later(name)).map(expect).reduce(Demand::and);
        };
        // After a restart of one container, the others run on.
        let is_due = |it: &&ContainerFacts| {
            it.role != Role::Ephemeral
                && is_later(&it.name)
                && (pod.is_fresh() || matches!(it.state, State::Absent | State::Failed))
        };
        let expect = |it: &ContainerFacts| {
            let spec = ContainerSpec { name: it.name.clone(), cpu_limit: it.cpu_limit, ..ContainerSpec::default() };
            self.ahead(pod, &it.name, self.expect(&pod.spec, owner, &spec))
        };
        facts.containers.iter().filter(is_due).map(expect).reduce(Demand::and)
    }

    fn ahead(&self, pod: &PacedPod, container: &Name, expected: Expectation) -> Demand {
        let facts = self.facts.get(&pod.spec.uid);
        WorkEstimate::new(expected, facts, container, self.facts.is_task(&pod.spec)).ahead(&self.tuning)
    }

    /// What a pod asks of the node, if it is measured. While it has its slot, that includes its later containers.
    pub fn started_demand(&self, pod: &PacedPod, now: Time) -> Option<Demand> {
        let start = self.starts.get(&pod.spec.uid)?;
        let later = (pod.stage() == Stage::Starting).then(|| self.later(pod, |name| start.has(name))).flatten();
        Some(start.demand(later, self.facts.current(&pod.spec.uid), self.facts.is_task(&pod.spec), now, &self.tuning))
    }

    fn starter<'a>(&self, pod: &'a PacedPod, demand: Demand, standing: Standing) -> Starter<'a> {
        Starter {
            uid: &pod.spec.uid,
            workload: &pod.workload,
            priority: pod.rank.priority.0,
            request: pod.spec.cpu_request,
            demand,
            standing,
            usual_slot: self.slot_times.usual(&pod.workload),
        }
    }

    pub fn applicant<'a>(
        &self,
        pod: &'a PacedPod,
        next: Option<&ContainerSpec>,
        line: Ahead,
        now: Time,
    ) -> Applicant<'a> {
        Applicant {
            start: self.starter(pod, self.demand(pod, next), Standing::Starting),
            waited: pod.waited(now),
            first: pod.rank.round == 0,
            stateful: pod.spec.stateful,
            task: self.facts.is_task(&pod.spec),
            sandbox: next.is_none().then(|| self.line(pod, line, now)),
        }
    }

    fn line(&self, pod: &PacedPod, line: Ahead, now: Time) -> Ahead {
        let is_alike = |other: &&PacedPod| other.revision == pod.revision;
        let is_stuck = |other: &&PacedPod| matches!(other.pod_stage(), PodStage::Preparing { coming: false, .. });
        let stuck: Vec<&PacedPod> = self.table.preparing().filter(is_stuck).filter(is_alike).collect();
        Ahead { stuck: stuck.len(), pulling: stuck.iter().any(|other| other.is_pulling(now)), ..line }
    }

    /// The node, as a policy sees it if one pod waits.
    pub fn load(&self, now: Time) -> Load<'_> {
        let preparing = self.table.preparing().map(|pod| {
            let is_coming = matches!(pod.pod_stage(), PodStage::Preparing { coming: true, .. });
            self.starter(pod, self.demand(pod, None), if is_coming { Standing::Coming } else { Standing::Stuck })
        });
        let started = self.starts.iter().filter_map(|(uid, start)| {
            let pod = self.table.get(uid)?;
            let standing = match (pod.pod_stage(), start.ended) {
                (PodStage::Starting { .. }, _) => Standing::Starting,
                (_, Some((Outcome::Expired, _))) => Standing::Expired,
                _ => Standing::Settled,
            };
            Some(self.starter(pod, self.started_demand(pod, now)?, standing))
        });
        let pressure = &self.pressure;
        Load {
            clock: 0.0,
            cores: pressure.cores,
            free: pressure.free(),
            neighbours: &self.neighbours,
            disk_stalled: pressure.is_disk_stalled(),
            starters: preparing.chain(started).collect(),
            queued: 1,
            firsts: 1,
        }
    }
}
