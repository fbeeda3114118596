//! Turns samples into each pod's demand, the node's pressure and each workload's cost.

use std::collections::HashSet;

use super::{
    Cost, Effect, Name, Outcome, Pacer, Sample, State, Usage,
    meter::{Meter, Reading},
    pod::Pod,
    pressure::Attribution,
    probes::tolerance,
    start::{BEGUN, Context, Member},
};

/// Pods on a disk that stalls all the time weigh this many times the cores together. It is more than is ever
/// admitted, so their number falls until the disk has time to spare.
const FULL_DISK: f64 = 2.0;
/// Quiet seconds after which a pod that is not up yet is taken to have shown what it costs.
const SHOWN: f64 = 1.5;

/// What a container that is still starting has to teach.
enum Lesson {
    /// It has done its work.
    Whole(Cost),
    /// It has already cost far more than its profile says.
    Correction(Cost),
}

fn lesson(member: &Member, context: Context<'_>) -> Option<Lesson> {
    let (expected, seen) = (context.expect(&member.spec), member.meter.cost());
    let outgrown = |cost: &Cost| seen.work > 2.0 * cost.work + 0.25 || (cost.weight < 0.5 && seen.weight > 1.0);
    if let Some(cost) = expected.known.filter(outgrown) {
        let weight = cost.weight.max(seen.weight);
        return Some(Lesson::Correction(Cost { weight, work: seen.work.max(cost.work), idle: seen.idle }));
    }
    let as_before = expected.earlier.is_some_and(|cost| !outgrown(&cost) && seen.work >= cost.work / 2.0 - 0.25);
    let shown = member.meter.quiet >= SHOWN && expected.known.is_none() && (as_before || member.worked(&expected));
    (shown && !member.taught && !member.recovered).then_some(Lesson::Whole(seen))
}

impl Pacer {
    pub(super) fn sampled(&mut self, sample: &Sample, now: super::Time) {
        let seconds = sample.span.as_secs_f64();
        if seconds <= 0.0 {
            return;
        }
        let pods: Vec<&(Name, Usage)> = sample.pods.iter().filter(|(uid, _)| self.measured.contains(uid)).collect();
        let on_disk = pods.iter().filter(|(_, usage)| usage.on_disk).count();
        let ours = Attribution {
            pods: pods.iter().map(|(_, usage)| usage.cpu).sum(),
            on_disk: on_disk > 0,
            calls: self.flight.take_forwarded(),
            slots_adapt: self.settings.max_starting.is_none(),
        };
        self.pressure.absorb(sample, &ours, self.flight.slowness(now));
        let (signal, level) = self.pressure.worst();
        let slowed = self.throttle.follow(level, !self.held.is_empty(), seconds);
        if slowed && self.settings.adaptive {
            self.effects.push(Effect::Slowed(signal));
        }

        let stretch = self.pressure.stretch(sample);
        let disk = FULL_DISK * self.pressure.cores * sample.disk_stall.unwrap_or(0.0) / on_disk.max(1) as f64;
        let mut starts = self.measured.iter().filter_map(|uid| self.pods.get(uid)?.start.as_ref());
        let lull = starts.all(|start| start.quiet() > 0.0);
        for uid in self.vanished(&pods) {
            self.meter(&uid, Reading { seconds, cpu: 0.0, demand: 0.0, blocked: false, lull }, false);
        }
        for (uid, usage) in pods {
            let demand = (usage.cpu * stretch).max(if usage.on_disk { disk } else { 0.0 });
            let blocked = usage.runnable || usage.on_disk;
            self.meter(uid, Reading { seconds, cpu: usage.cpu, demand, blocked, lull }, usage.runnable);
            self.learn_early(uid);
        }
        self.note_dormant_peers();
    }

    /// Otherwise each replica of a workload that never comes up would keep the node idle anew.
    fn note_dormant_peers(&mut self) {
        let pods = self.measured.iter().filter_map(|uid| self.pods.get(uid));
        let dormant = pods.filter(|pod| pod.start.as_ref().is_some_and(|start| start.is_dormant(self.context(pod))));
        let workloads: HashSet<Name> = dormant.map(|pod| pod.workload.clone()).collect();
        for uid in &self.measured {
            if let Some(Pod { start: Some(start), workload, .. }) = self.pods.get_mut(uid) {
                start.dormant_peer = workloads.contains(workload);
            }
        }
    }

    /// Pods whose cgroups could be read and no longer can. They would otherwise stay as busy as they last were.
    fn vanished(&self, sampled: &[&(Name, Usage)]) -> Vec<Name> {
        let sampled: HashSet<&Name> = sampled.iter().map(|(uid, _)| uid).collect();
        let was_read = |uid: &&Name| {
            let start = self.pods.get(*uid).and_then(|pod| pod.start.as_ref().or(pod.warm.as_ref()));
            start.is_some_and(|start| start.members.iter().any(|member| member.meter.measured > 0.0))
        };
        self.measured.iter().filter(|uid| !sampled.contains(uid)).filter(was_read).cloned().collect()
    }

    fn meter(&mut self, uid: &Name, mut reading: Reading, runnable: bool) -> Option<()> {
        let pod = self.pods.get(uid)?;
        let start = pod.start.as_ref().or(pod.warm.as_ref())?;
        let limit = start.cpu_limit();
        // What a starved pod gets says nothing of what it wants.
        if runnable && self.pressure.crowded() {
            let expected = start.members.iter().map(|member| self.context(pod).expect(&member.spec).weight);
            reading.demand = expected.fold(reading.demand, f64::max);
        }
        reading.demand = reading.demand.min(self.pressure.cores);
        let pod = self.pods.get_mut(uid)?;
        let members = &mut pod.start.as_mut().or(pod.warm.as_mut())?.members;
        for member in members.iter_mut().filter(|member| member.running.is_some()) {
            member.meter.absorb(reading, limit);
        }
        Some(())
    }

    /// Pods that are still starting teach too: the rest of their workload is in the queue now.
    fn learn_early(&mut self, uid: &Name) -> Option<()> {
        let pod = self.pods.get(uid)?;
        let members = pod.start.as_ref()?.members.iter();
        let lessons: Vec<Option<Lesson>> = members.map(|member| lesson(member, self.context(pod))).collect();
        let pod = self.pods.get_mut(uid)?;
        for (member, lesson) in pod.start.as_mut()?.members.iter_mut().zip(lessons) {
            match lesson {
                Some(Lesson::Whole(cost)) => {
                    member.taught = true;
                    self.weights.replace(&pod.workload, &member.spec, cost);
                }
                Some(Lesson::Correction(cost)) => self.weights.replace(&pod.workload, &member.spec, cost),
                None => {}
            }
        }
        Some(())
    }

    pub(super) fn learn_from_outcome(&mut self, uid: &Name, outcome: Outcome) -> Option<()> {
        let pod = self.pods.get(uid)?;
        let context = self.context(pod);
        let whole = |member: &&Member| {
            let expected = context.expect(&member.spec);
            // Without the watch, a pod that skipped its usual work is more likely stuck than light.
            let vouched = context.facts.is_some() || expected.known.is_none() || member.worked(&expected);
            let finished = (vouched && matches!(outcome, Outcome::Ready | Outcome::Quiet))
                || context.state(member) == Some(State::Succeeded);
            // A start that was cut short shows only the least that it costs.
            let telling = expected.known.map_or(member.worked(&expected), |cost| member.meter.work > cost.work);
            member.meter.measured > 0.0 && !member.recovered && (finished || telling)
        };
        let cost = if outcome == Outcome::Ready { Meter::cost_until_ready } else { Meter::cost };
        let members = pod.start.as_ref()?.members.iter().filter(whole);
        let seen: Vec<_> = members.map(|member| (member.spec.clone(), cost(&member.meter))).collect();
        let workload = pod.workload.clone();
        for (container, cost) in seen {
            self.weights.learn(&workload, &container, cost);
            if cost.work >= BEGUN
                && let Some(tolerance) = tolerance(&container, self.context(self.pods.get(uid)?))
            {
                self.habit.note(tolerance);
            }
        }
        Some(())
    }
}
