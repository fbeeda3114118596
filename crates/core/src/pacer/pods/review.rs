//! Takes in each sample, and looks at every pod on its way up: whether it is up, stuck or forgotten.

use std::{collections::HashMap, time::Duration};

use super::{
    Pods,
    pressure::{RuntimeLoad, UsedByStarts},
    starts::{self, Observation},
    table::{PacedPod, PodStage},
};
use crate::pacer::{
    Effect, Name, Neighbour, Outcome, Repayment, Run, SAME_SYNC, Sample, Stage, Time, Transition, Usage, load::Claim,
};

/// A pod that awaits its probe is measured for this long at most, whatever became of its slot.
const LONGEST_START: Duration = Duration::from_secs(1800);

impl Pods {
    /// The cores that a pod wants and does not get. One that waits for its own limit could not use more.
    fn shortfall(&self, pod: &Neighbour) -> f64 {
        let usage = Usage { cpu: pod.cpu, waiting: pod.waiting, ..Usage::default() };
        (starts::want(usage).min(pod.limit.unwrap_or(f64::MAX)) - pod.cpu).max(0.0)
    }

    pub fn sampled(&mut self, sample: &Sample, runtime: RuntimeLoad) {
        let seconds = sample.span.as_secs_f64();
        let is_ours = |uid: &Name| self.starts.contains_key(uid);
        let usages = || sample.pods.iter().filter(|(uid, _)| is_ours(uid)).map(|(_, usage)| usage);
        let ours = UsedByStarts {
            cpu: usages().map(|usage| usage.cpu).sum(),
            on_disk: usages().any(|usage| usage.on_disk),
            slots_adapt: self.terms.slots_adapt,
        };
        if let Some(all) = &sample.neighbours {
            let others: Vec<&Neighbour> = all.iter().filter(|it| !is_ours(&it.uid)).collect();
            self.loans.shortfall = others.iter().map(|pod| self.shortfall(pod)).sum();
            let is_throttled = |pod: &Neighbour| pod.limit.is_some_and(|limit| pod.cpu >= self.tuning.at_limit * limit);
            self.serving_wait = others.iter().filter(|pod| !is_throttled(pod)).map(|pod| pod.waiting).sum();
            self.neighbours = Claim::merged(others.iter().map(|it| Claim::new(it.cpu, it.request)));
        } else if self.starts.is_empty() {
            // Neighbours are listed only while pods are measured.
            self.neighbours.clear();
            (self.loans.shortfall, self.serving_wait) = (0.0, 0.0);
            self.weights.rest();
        }
        self.pressure.absorb(sample, &ours, runtime);
        self.note_spare(seconds);

        let usages: HashMap<&Name, Usage> =
            sample.pods.iter().map(|(uid, usage)| (uid, self.unthrottled(uid, *usage))).collect();
        let (pressure, starting) = (&self.pressure, self.starts.values().filter(|it| it.ended.is_none()).count());
        let contended = pressure.is_contended(starting);
        let is_infrastructure = |pod: &PacedPod| self.is_exempt(&pod.spec) && pod.stage() != Stage::Settled;
        let excused = self.measured().chain(self.table.preparing()).any(is_infrastructure);
        let containers: HashMap<&Name, _> = sample
            .containers
            .chunk_by(|a, b| a.pod == b.pod)
            .filter_map(|all| Some((&all.first()?.pod, all)))
            .collect();
        for (uid, start) in &mut self.starts {
            let (usage, containers) = (usages.get(uid).copied(), containers.get(uid).copied().unwrap_or_default());
            let seen = Observation { usage, containers, seconds, cores: pressure.cores, contended, excused };
            start.absorb(&seen, self.facts.current(uid), &self.tuning);
        }
    }

    pub fn review_all(&mut self, now: Time) {
        let active: Vec<Name> =
            self.starts.keys().chain(self.table.preparing().map(|pod| &pod.spec.uid)).cloned().collect();
        active.iter().for_each(|uid| self.review(uid, now));
        self.review_loans(now);
        self.review_deferrals();

        // What the starts have shown changes what is expected of them, and of their workloads' pods in the queue.
        self.weights.note_running_starts(starts::seen_in_starts(&self.starts, &self.facts, &self.tuning), &self.tuning);
        self.review_trust(now);
        let mut starts = std::mem::take(&mut self.starts);
        for start in starts.values_mut() {
            let spec = start.spec.clone();
            start.expect(|owner, container| self.expect(&spec, owner, container));
        }
        self.starts = starts;
    }

    pub fn review(&mut self, uid: &Name, now: Time) {
        self.review_start(uid, now);
        let Some(pod) = self.table.get(uid) else { return };
        let facts = self.facts.get(uid);
        let gone = facts.is_some_and(|facts| facts.ended || (facts.deleted && pod.stage() != Stage::Starting));
        if pod.is_idle() && (gone || (pod.stage() == Stage::Settled && !self.starts.contains_key(uid))) {
            return self.forget(uid, now);
        }
        let PodStage::Preparing { since, coming } = pod.pod_stage() else { return };
        let age = now.saturating_sub(since);
        let silent = pod.forwarded == 0 && now.saturating_sub(pod.heard) >= SAME_SYNC;
        if age >= self.settings.slot_timeout {
            // A stuck pod holds its own workload back, but not for ever.
            self.enter(uid, PodStage::Waiting { restart: false });
        } else if coming && (silent || pod.pulls > 0 || age.as_secs_f64() >= self.tuning.warm_up) {
            self.enter(uid, PodStage::Preparing { since, coming: false });
        }
    }

    fn review_start(&mut self, uid: &Name, now: Time) -> Option<()> {
        let (pod, facts, tuning) = (self.table.get(uid)?, self.facts.current(uid), self.tuning);
        let warm_up = Duration::from_secs_f64(tuning.warm_up);
        // An exempt pod, or a task with no probe, gives up its slot early. Its load still counts, but it must not keep
        // the only slot from pods that queue.
        let has_probe = facts.is_some_and(|facts| facts.containers.iter().any(|it| it.budget.is_some()));
        let is_task = self.terms.tasks_yield && self.facts.is_task(&pod.spec) && !has_probe;
        let yields_slot = self.is_exempt(&pod.spec) || is_task;
        let start = self.starts.get_mut(uid)?;
        let outcome = start.review(facts, now, &tuning).filter(|_| pod.pending == 0 && pod.pulls == 0);
        start.teach(outcome.is_some(), facts, &mut self.weights, &tuning);
        let ran = |run: Run| Effect::Changed { uid: uid.clone(), transition: Transition::Ran(run.into()) };
        self.effects.extend(start.take_runs(facts, now, &tuning).into_iter().map(ran));
        let ended = facts.is_some_and(|facts| facts.ended);
        // A pod that has passed its probes may lose its slot before a container that has none goes quiet.
        let is_up = matches!(outcome, Some(Outcome::Ready | Outcome::Quiet))
            || start.ended.and(start.ready_since(facts)).is_some();
        if is_up && !self.loans.of(uid).is_empty() {
            self.effects.extend(self.loans.end(now, |loan| (loan.pod.uid == *uid).then_some(Repayment::Up)));
        }
        match (pod.pod_stage(), start.ended) {
            (PodStage::Starting { since }, _) => {
                let ready =
                    start.ready_since(facts).or(yields_slot.then_some(since)).map(|at| at.saturating_add(warm_up));
                let expiry = ready.unwrap_or(Time::MAX).min(since.saturating_add(self.settings.slot_timeout));
                // A pull can take minutes, so the pod gives up its slot and asks again. Its earlier containers go quiet
                // first: under `imagePullPolicy: Always` every JVM with a sidecar would otherwise start at once.
                let pulls = pod.pulls > 0 && !start.is_working(facts, now, &tuning);
                match outcome.or((now >= expiry).then_some(Outcome::Expired)) {
                    _ if ended => self.settle(uid, Outcome::Ended, now),
                    Some(outcome) => self.settle(uid, outcome, now),
                    None if pulls => self.enter(uid, PodStage::Preparing { since: now, coming: false }),
                    None => {}
                }
            }
            (_, Some((how, at))) => {
                let busy = start.awaits_probe(facts) && start.is_working(facts, now, &tuning);
                let since = start.ready_since(facts).unwrap_or(at).max(at);
                let over = now.saturating_sub(since)
                    >= if busy {
                        LONGEST_START
                    } else if how == Outcome::Quiet && start.has_work_to_show(&tuning) {
                        self.settings.slot_timeout
                    } else {
                        warm_up
                    };
                // A pod that was found running was not measured from its beginning, so nothing can be learned from it.
                if over || how == Outcome::Ended || (start.is_recovered() && !busy) || start.has_cooled(&tuning) {
                    self.unmeasure(uid);
                }
            }
            (_, None) => {}
        }
        if ended {
            self.unmeasure(uid);
        }
        Some(())
    }
}
