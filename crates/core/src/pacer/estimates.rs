//! Each waiting pod's place, and an estimate of its wait: the queue is let into a projection of the node, in order.
//! Times are in seconds from now.

use std::{collections::HashMap, time::Duration};

use super::{
    CallId, Limit, Name, Pacer, Time,
    admit::LOOKAHEAD,
    pods::{Pod, PodStage},
    policy::{
        Activity, Ahead, Applicant, Claim, Class, Demand, Load, Place, Projected, Projection, Queue, Standing, Starter,
        Supply, TimeLeft,
    },
};

/// The kubelet repeats a refused call after 10 to 15 s.
const RETRY: f64 = 12.5;
/// What a start takes besides its work: the runtime's calls, and the kubelet's noticing that it is up.
const OVERHEAD: f64 = 1.0;
/// Other work is not expected to leave the starts less than this share of the cores for long.
const LEAST_FREE: f64 = 0.1;
/// Starts that end within this time end together, which saves steps.
const LEAST_STEP: f64 = 0.5;
/// The most work that one estimate of the queue may take, counted in starts that are weighed. That is enough for
/// several hundred pods. Any further pods are taken to go at the pace of those before them.
const MAX_EFFORT: usize = 200_000;
/// What one question to the policy costs, besides the starts that it weighs.
const QUESTION: usize = 10;
/// A question that reaches the probes runs a projection of its own, and so costs this many times as much.
const PROJECTION: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    /// From 1, among `of` waiting pods.
    pub place: usize,
    pub of: usize,
    /// Until it has a slot. `None` if that depends on a start or a pull whose length is not known.
    pub estimate: Option<Duration>,
}

struct Waiter<'a> {
    pod: &'a Pod,
    place: Place,
    /// When the kubelet will be asking for it, and its image will be there.
    back: f64,
    /// `back` is known, and is not a guess.
    is_on_time: bool,
    applicant: Applicant<'a>,
}

struct ExpectedRelease<'a> {
    at: f64,
    pod: &'a Pod,
    /// The lengths of all the starts that it waits for are known.
    has_grounds: bool,
}

impl Pacer {
    pub(super) fn positions(&self, now: Time) -> HashMap<Name, Position> {
        let load = self.load(now);
        // A revision's other sandboxes wait for its pull, which is taken to be half way through.
        let pull = |pod: &'_ Pod| match pod.pod_stage() {
            PodStage::Preparing { since, coming: false } if pod.is_pulling(now) => {
                Some((pod.revision.clone(), now.saturating_sub(since).as_secs_f64()))
            }
            _ => None,
        };
        let mut pulls: Vec<_> = self.pods.table.preparing().filter_map(pull).collect();
        pulls.sort_by(|a, b| a.1.total_cmp(&b.1));
        let pulls: HashMap<_, _> = pulls.into_iter().collect();
        let mut waiters: Vec<_> = self.pods.table.iter().filter_map(|pod| self.waiter(pod, now)).collect();
        for waiter in waiters.iter_mut().filter(|it| it.place.class == Class::Sandbox) {
            if let Some(pull) = pulls.get(&waiter.pod.revision) {
                (waiter.back, waiter.is_on_time) = (waiter.back.max(*pull), false);
            }
        }
        waiters.sort_by_key(|it| it.place);
        // Those that need no room, or that their rule holds, are passed over and keep nobody waiting.
        let (in_line, aside): (Vec<_>, Vec<_>) = waiters.into_iter().partition(|it| {
            let needs_room = it.place.class > Class::Admitted;
            needs_room && self.check_rule(it.pod, it.place.class, now).is_ok()
        });
        let mut turns = self.play(&in_line, load);
        turns.extend(self.play_aside(&aside));
        for ExpectedRelease { at, pod, .. } in &mut turns {
            *at = at.min(self.overdue(pod).saturating_sub(now).as_secs_f64());
        }
        turns.sort_by(|a, b| a.at.total_cmp(&b.at));

        let (of, is_paced) = (turns.len(), self.is_runtime_up() && self.gate.mode.unpaced_by().is_none());
        let position = |(place, ExpectedRelease { at, pod, has_grounds }): (usize, ExpectedRelease<'_>)| {
            let estimate = Duration::try_from_secs_f64(at).ok().filter(|_| is_paced && has_grounds);
            (pod.spec.uid.clone(), Position { place, of, estimate })
        };
        (1..).zip(turns).map(position).collect()
    }

    fn waiter<'a>(&self, pod: &'a Pod, now: Time) -> Option<Waiter<'a>> {
        let class = Class::of(pod.waits_at?, pod.pod_stage());
        let held = self.gate.calls.of(&pod.spec.uid).first().and_then(|call| self.queue.place(*call));
        let back = if held.is_some() { 0.0 } else { RETRY - now.saturating_sub(pod.heard).as_secs_f64() };
        let applicant = Applicant { sandbox: None, ..self.applicant(pod, None, Ahead::default(), now) };
        Some(Waiter {
            pod,
            place: held.unwrap_or_else(|| Place::new(0, pod.rank, class, self.queued_length(pod))),
            // One that is late is in a back-off, and is taken to be half way through.
            back: back.abs(),
            is_on_time: back >= 0.0,
            applicant,
        })
    }

    /// A fixed slot is kept until Ready, so it is projected by how long its workload has kept one.
    fn projected(&self, workload: &Name, request: f64, demand: &Demand) -> Projected {
        let Demand { want, pause, left, age, .. } = *demand;
        match self.pods.slot_times.usual(workload).filter(|_| self.settings.max_starting.is_some()) {
            // One that has outlasted that is, at a guess, half way through.
            Some(usual) => Projected {
                claim: Claim::new(0.0, request),
                pause: 0.0,
                left: if usual > age { usual - age } else { age }.max(OVERHEAD),
            },
            None => Projected { claim: Claim::new(want, request), pause, left: left.likely + OVERHEAD / 2.0 },
        }
    }

    /// Whether its workload's earlier starts say how long a start will keep others waiting.
    fn is_predictable(&self, workload: &Name, demand: &Demand) -> bool {
        match (self.settings.max_starting, demand.activity) {
            (Some(_), _) => {
                self.pods.slot_times.usual(workload).is_some_and(|usual| demand.age <= 2.0 * usual + OVERHEAD)
            }
            (None, Activity::Warming) => true,
            (None, Activity::Asleep { overdue }) => demand.known && overdue < self.tuning.patience,
            (None, Activity::Working | Activity::Spinning) => demand.known,
        }
    }

    /// Lets `waiters`, which are in order, in as the policy would. Nothing says when a pull will end, so pods that are
    /// stuck are left out.
    fn play<'a>(&self, waiters: &[Waiter<'a>], mut load: Load<'a>) -> Vec<ExpectedRelease<'a>> {
        load.free = load.free.max(LEAST_FREE * load.cores);
        load.starters.retain(|it| it.standing != Standing::Stuck);
        load.starters
            .iter_mut()
            .filter(|it| it.standing == Standing::Coming)
            .for_each(|it| it.standing = Standing::Starting);
        let starts = load.starters.iter().map(|it| self.projected(it.workload, it.request, &it.demand));
        let mut future = Projection::new(Supply::new(load.free, load.neighbours), starts);

        let mut left: Vec<Option<&Waiter<'a>>> = waiters.iter().map(Some).collect();
        let mut away: Vec<(CallId, &Waiter<'a>)> = (0..).zip(waiters).collect();
        away.sort_by(|a, b| b.1.back.total_cmp(&a.1.back));
        let ((rate, tokens), mut queue, mut turns, mut effort) =
            (self.gate.rate.starts(), Queue::default(), Vec::new(), 0);
        let (mut has_grounds, is_auto) = (true, self.settings.max_starting.is_none());
        while turns.len() < waiters.len() && effort < MAX_EFFORT {
            let clock = future.clock;
            while let Some((call, Waiter { pod, place, .. })) = away.pop_if(|(_, it)| it.back <= clock) {
                queue.insert(call, pod.rank, &pod.revision, place.class, self.queued_length(pod));
            }
            load.queued = queue.len();
            let applicant = |place: &Place| {
                let applicant = &waiters.get(place.call as usize)?.applicant;
                Some(Applicant { waited: applicant.waited + clock, ..applicant.clone() })
            };
            let is_oldests = (self.search.taken + turns.len() as u64).is_multiple_of(self.tuning.oldest_every);
            let starves =
                |place: &Place| is_oldests && applicant(place).is_some_and(|it| it.waited >= self.tuning.starving);
            let (cost, has_token) = (QUESTION + load.starters.len(), turns.len() as f64 + 1.0 <= tokens + rate * clock);
            let goes = |place: &Place| {
                let answer = applicant(place).map(|it| self.policy(|policy| policy.room(&it, &load)));
                let has_projected = is_auto && matches!(answer, Some(Ok(()) | Err(Limit::Probes)));
                effort += if has_projected { PROJECTION * cost } else { cost };
                answer == Some(Ok(()))
            };
            let heads = queue.heads().map(|(place, _)| place).take(LOOKAHEAD);
            let next = queue.by_age().next().filter(starves).into_iter().chain(heads).filter(|_| has_token).find(goes);
            if let Some((call, waiter)) = next.and_then(|it| Some((it.call, left.get_mut(it.call as usize)?.take()?))) {
                let Applicant { uid, workload, request, demand, .. } = waiter.applicant;
                queue.remove(call);
                future.add(self.projected(workload, request, &demand));
                load.starters.push(Starter { uid, workload, request, demand, standing: Standing::Starting });
                turns.push(ExpectedRelease {
                    at: clock,
                    pod: waiter.pod,
                    has_grounds: has_grounds && waiter.is_on_time,
                });
            } else {
                effort += cost;
                has_grounds &=
                    !has_token || load.starters.iter().all(|it| self.is_predictable(it.workload, &it.demand));
                // Some rules go by time alone. The further ahead, the less it matters when exactly.
                future.advance(
                    LEAST_STEP,
                    if has_token {
                        self.tuning.patience.max(clock / 10.0)
                    } else {
                        (turns.len() as f64 + 1.0 - tokens) / rate - clock + 1e-6
                    },
                );
                catch_up(&mut load.starters, &mut future, clock);
            }
        }
        let pace = (future.clock / turns.len().max(1) as f64).max(1.0 / rate);
        let at = |turn: u32| future.clock + f64::from(turn) * pace;
        let late = (1..).zip(left.into_iter().flatten()).map(|(turn, it)| ExpectedRelease {
            at: at(turn),
            pod: it.pod,
            has_grounds,
        });
        turns.into_iter().chain(late).collect()
    }

    /// Estimates for the pods that do not wait for room. They go at the node's rate, and at their rule's rate in waves
    /// of its size.
    fn play_aside<'a>(&self, waiters: &[Waiter<'a>]) -> Vec<ExpectedRelease<'a>> {
        let ((rate, tokens), mut ahead) = (self.gate.rate.starts(), HashMap::<Option<usize>, f64>::new());
        let turn = |waiter: &Waiter<'a>| {
            let count = *ahead.entry(waiter.pod.rule).and_modify(|count| *count += 1.0).or_insert(1.0);
            let rule = self.rule_of(waiter.pod).filter(|_| waiter.place.class > Class::Admitted);
            let by_rule = rule.map_or(0.0, |rule| {
                let waves = rule.max_starting.map_or(0.0, |most| (count / most as f64).ceil() - 0.5);
                let Demand { pause, left, .. } = waiter.applicant.demand;
                let length = pause + left.likely + OVERHEAD;
                rule.rate.map_or(0.0, |rate| (count - 0.5) / rate).max(waves * length)
            });
            let is_known = rule.is_none_or(|rule| rule.max_starting.is_none() || waiter.applicant.demand.known);
            let at = ((count - tokens) / rate).max(by_rule).max(waiter.back);
            ExpectedRelease { at, pod: waiter.pod, has_grounds: is_known && waiter.is_on_time }
        };
        waiters.iter().map(turn).collect()
    }
}

/// Brings `starters` from the time `since` to where the projection has them, and drops those that are up from both.
fn catch_up(starters: &mut Vec<Starter<'_>>, future: &mut Projection<'_>, since: f64) {
    let passed = future.clock - since;
    for (Starter { demand, .. }, start) in starters.iter_mut().zip(&future.starts) {
        let TimeLeft { least, likely, most } = demand.left;
        let done = (likely - start.left).max(0.0);
        demand.left =
            TimeLeft { least: (least - done).max(0.0), likely: start.left, most: (most - done).max(start.left) };
        demand.pause = start.pause;
        demand.deadline = demand.deadline.map(|deadline| deadline - passed).filter(|deadline| *deadline > 0.0);
        if matches!(demand.activity, Activity::Asleep { .. }) {
            demand.activity = Activity::Working;
        }
    }
    let mut is_open = future.up.iter().map(|up| up.is_infinite());
    starters.retain(|_| is_open.next().unwrap_or_default());
    future.forget_finished();
}
