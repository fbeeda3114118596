//! Each waiting pod's place, and an estimate of its wait, which is the time of its turn in the plan. Times are in
//! seconds from now.

use std::{collections::HashMap, time::Duration};

use super::{
    Name, Pacer, Time,
    load::{Ahead, Applicant, Course, Load},
    pods::{PacedPod, PodStage},
    policy::{Class, Entry, Pace, Place, Plan, Turn},
};

/// The kubelet repeats a refused call after 10 to 15 s.
const RETRY: f64 = 12.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    /// From 1, among `of` waiting pods.
    pub place: usize,
    pub of: usize,
    /// Until it has a slot. `None` if that depends on a start or a pull whose length is not known.
    pub estimate: Option<Duration>,
}

struct Waiter<'a> {
    pod: &'a PacedPod,
    entry: Entry<'a>,
    /// The time for which it is absent is known, and is not a guess.
    is_on_time: bool,
}

impl Pacer {
    pub(super) fn positions(&self, load: &Load<'_>, now: Time) -> HashMap<Name, Position> {
        // Those that need no room, or that their rule holds, are passed over and keep nobody waiting.
        let (in_line, aside): (Vec<_>, Vec<_>) = self.waiters(load, now).into_iter().partition(|it| {
            it.entry.place.class > Class::Admitted && self.check_rule(it.pod, it.entry.place.class, now).is_ok()
        });
        let ((rate, tokens), queue) = (self.gate.rate.starts(), Vec::from_iter(in_line.iter().map(|it| it.entry)));
        let (plan, pace) =
            (Plan { policy: &*self.policy, tuning: &self.tuning, load, queue: &queue }, Pace { rate, tokens });
        let planned = plan.turns(pace).into_iter().filter_map(|turn| Some((in_line.get(turn.entry)?, turn)));
        let mut turns: Vec<_> = planned.chain(aside.iter().zip(self.turns_aside(&aside, pace))).collect();
        for (waiter, turn) in &mut turns {
            turn.at = turn.at.min(self.overdue(waiter.pod).saturating_sub(now).as_secs_f64());
        }
        turns.sort_by(|a, b| a.1.at.total_cmp(&b.1.at));

        let (of, is_paced) = (turns.len(), self.is_runtime_up() && self.gate.mode.unpaced_by().is_none());
        let position = |(place, (waiter, turn)): (usize, (&Waiter<'_>, Turn))| {
            let has_grounds = is_paced && turn.has_grounds && waiter.is_on_time;
            let estimate = Duration::try_from_secs_f64(turn.at).ok().filter(|_| has_grounds);
            (waiter.pod.spec.uid.clone(), Position { place, of, estimate })
        };
        (1..).zip(turns).map(position).collect()
    }

    /// The pods that wait, in order. That includes those whose calls have been handed back.
    fn waiters<'a>(&'a self, load: &Load<'_>, now: Time) -> Vec<Waiter<'a>> {
        // A revision's other sandboxes wait for its pull, which is taken to be half way through.
        let (mut pulls, mut lanes) = (HashMap::<&Name, f64>::new(), HashMap::new());
        for pod in self.pods.table().preparing().filter(|pod| pod.is_pulling(now)) {
            if let PodStage::Preparing { since, coming: false } = pod.pod_stage() {
                let longest = pulls.entry(&pod.revision).or_default();
                *longest = longest.max(now.saturating_sub(since).as_secs_f64());
            }
        }
        let waiter = |pod: &'a PacedPod| {
            let (class, next_lane) = (Class::of(pod.waits_at?, pod.pod_stage()), lanes.len());
            let held = self.gate.calls.of(&pod.spec.uid).first().and_then(|call| self.queue.place(*call));
            let back = if held.is_some() { 0.0 } else { RETRY - now.saturating_sub(pod.heard).as_secs_f64() };
            let pull = pulls.get(&pod.revision).filter(|_| class == Class::Sandbox);
            let entry = Entry {
                applicant: Applicant { sandbox: None, ..self.pods.applicant(pod, None, Ahead::default(), now) },
                place: held.unwrap_or_else(|| Place::new(0, pod.rank, class, self.order(pod, &|| load, now))),
                lane: *lanes.entry((&pod.revision, class)).or_insert(next_lane),
                held: None,
                // One that is late is in a back-off, and is taken to be half way through.
                absent: back.abs().max(pull.copied().unwrap_or_default()),
            };
            Some(Waiter { pod, entry, is_on_time: back >= 0.0 && pull.is_none() })
        };
        let mut waiters: Vec<_> = self.pods.table().iter().filter_map(waiter).collect();
        waiters.sort_by_key(|it| it.entry.place);
        waiters
    }

    /// The turns of pods that do not wait for room. They go at the node's rate, and at their rule's rate in waves of its
    /// size.
    fn turns_aside(&self, waiters: &[Waiter<'_>], Pace { rate, tokens }: Pace) -> Vec<Turn> {
        let mut ahead = HashMap::<Option<usize>, f64>::new();
        let turn = |(number, Waiter { pod, entry, .. }): (usize, &Waiter<'_>)| {
            let count = *ahead.entry(pod.rule).and_modify(|count| *count += 1.0).or_insert(1.0);
            let (rule, demand) =
                (self.rule_of(pod).filter(|_| entry.place.class > Class::Admitted), entry.applicant.start.demand);
            let by_rule = rule.map_or(0.0, |rule| {
                let waves = rule.max_starting.map_or(0.0, |most| (count / most as f64).ceil() - 0.5);
                let Course { pause, left, .. } = demand.likely;
                let length = pause + left + 2.0 * self.tuning.overhead;
                rule.rate.map_or(0.0, |rate| (count - 0.5) / rate).max(waves * length)
            });
            let has_grounds = rule.is_none_or(|rule| rule.max_starting.is_none() || demand.known);
            Turn { entry: number, at: ((count - tokens) / rate).max(by_rule).max(entry.absent), has_grounds }
        };
        waiters.iter().enumerate().map(turn).collect()
    }
}
