//! Tells the slots what each pod asks of the node, or is expected to.

use super::{
    ContainerSpec, Name, Outcome, Pacer, PodSpec, Role, Time,
    admit::LOOKAHEAD,
    pods::{Pod, PodStage, SAME_SYNC},
    profiles::{Expectation, Owner},
    queue::Class,
    slots::{Applicant, Demand, Entrant, Line, Load, Standing},
};

impl Pacer {
    pub(super) fn owner<'a>(&'a self, pod: &'a Pod) -> Owner<'a> {
        let kin = self.facts.get(&pod.spec.uid).and_then(|facts| facts.kin.as_ref());
        Owner { workload: &pod.workload, kin: kin.unwrap_or(&pod.workload) }
    }

    /// Of `next`, and of the containers that the pod has yet to start.
    pub(super) fn expect_pod(&self, pod: &Pod, next: Option<&ContainerSpec>) -> Expectation {
        let (owner, facts) = (self.owner(pod), self.facts.get(&pod.spec.uid));
        let named = facts.iter().flat_map(|facts| &facts.containers).filter(|it| it.role != Role::Ephemeral);
        let names = named.map(|it| &it.name).chain(self.profiles.containers(owner).filter(|_| facts.is_none()));
        let later = |name: &&Name| !pod.started.contains(name) && next.is_none_or(|next| next.name != **name);
        let expect = |name: &Name| self.expect_named(&pod.spec, owner, name, None);
        let all =
            next.map(|next| self.expect(&pod.spec, owner, next)).into_iter().chain(names.filter(later).map(expect));
        all.reduce(Expectation::and).unwrap_or_else(|| expect(&Name::default()))
    }

    pub(super) fn expect(&self, pod: &PodSpec, owner: Owner<'_>, container: &ContainerSpec) -> Expectation {
        let expected = self.expect_named(pod, owner, &container.name, Some(&container.image));
        let most = self.reach(pod, container);
        // A want that was learned at the limit says only that the container would have taken more.
        let at_limit =
            |limit: f64| (self.tuning.at_limit..=1.0 / self.tuning.at_limit).contains(&(expected.want / limit));
        let is_lent_more = container.cpu_limit.is_some_and(at_limit) && most > container.cpu_limit;
        let want = if is_lent_more { expected.want.max(self.tuning.guess) } else { expected.want };
        Expectation { want: want.min(most.unwrap_or(f64::MAX)), most, ..expected }
    }

    fn expect_named(&self, pod: &PodSpec, owner: Owner<'_>, container: &Name, image: Option<&Name>) -> Expectation {
        let expected = self.profiles.expect(owner, container, image, &self.tuning);
        let want = self.granted(pod).weight.unwrap_or(expected.want);
        Expectation { want: want.min(self.rate.pressure.cores), ..expected }
    }

    /// What a pod will ask of the node from `next` on.
    pub(super) fn demand(&self, pod: &Pod, next: Option<&ContainerSpec>) -> Demand {
        let (expected, facts) = (self.expect_pod(pod, next), self.facts.get(&pod.spec.uid));
        let budget = facts.and_then(|facts| facts.containers.iter().filter_map(|it| it.budget).max());
        Demand {
            want: expected.want,
            work: expected.known.then_some(expected.work),
            pause: expected.pause,
            budget: budget.map(|budget| budget.as_secs_f64()),
            blind: facts.is_none(),
            on_disk: expected.on_disk,
            ..Demand::default()
        }
    }

    pub(super) fn applicant<'a>(
        &self,
        pod: &'a Pod,
        next: Option<&ContainerSpec>,
        line: Line,
        now: Time,
    ) -> Applicant<'a> {
        Applicant {
            uid: &pod.spec.uid,
            workload: &pod.workload,
            request: pod.spec.cpu_request,
            demand: self.demand(pod, next),
            waited: pod.waited(now),
            first: pod.rank.round == 0,
            stateful: pod.spec.stateful,
            sandbox: next.is_none().then(|| Line { own: self.queue.lane_len(&pod.workload, Class::Create), ..line }),
        }
    }

    pub(super) fn load(&self, now: Time) -> Load<'_> {
        let preparing = self.pods.preparing().filter_map(|pod| Some((pod, self.preparing_demand(pod, now)?)));
        let started = self.starts.iter().filter_map(|(uid, start)| {
            let pod = self.pods.get(uid)?;
            let standing = match (pod.pod_stage(), start.ended) {
                (PodStage::Starting { .. }, _) => Standing::Starting,
                (_, Some((Outcome::Expired, _))) => Standing::Expired,
                _ => Standing::Warming,
            };
            Some((pod, (start.demand(self.facts.current(uid), now, &self.tuning), standing)))
        });
        let entrants = preparing.chain(started).filter(|(pod, _)| !self.needs_no_slot(&pod.spec));
        let entrants = entrants.map(|(pod, (demand, standing))| Entrant {
            uid: &pod.spec.uid,
            workload: &pod.workload,
            request: pod.spec.cpu_request,
            demand,
            standing,
        });
        let pressure = &self.rate.pressure;
        Load {
            cores: pressure.cores,
            free: pressure.free(),
            neighbours: &self.neighbours,
            disk_stalled: pressure.is_disk_stalled(&self.tuning),
            entrants: entrants.collect(),
            queued: self.queue.len().max(1),
            firsts: self.queue.heads().take(LOOKAHEAD).filter(|(place, _)| place.rank.round == 0).count(),
        }
    }

    fn preparing_demand(&self, pod: &Pod, now: Time) -> Option<(Demand, Standing)> {
        let PodStage::Preparing { since, coming } = pod.pod_stage() else { return None };
        let demand = self.demand(pod, None);
        if coming {
            return Some((demand, Standing::Coming));
        }
        // No probe of a stuck pod is running. It has an age and no known end, so that Progress goes past it.
        let (age, pulling) = (now.saturating_sub(since), pod.pulls > 0 || now.saturating_sub(pod.heard) < SAME_SYNC);
        let demand = Demand { age: age.as_secs_f64(), budget: None, blind: false, work: None, ..demand };
        Some((demand, Standing::Stuck { pulling }))
    }
}
