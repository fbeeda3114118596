//! Who goes when. Each pod gets the earliest turn for which the policy has room, and passes a pod that is ahead of it
//! only if that pod's turn is no later for it. Admission is the turn that is due now, and an estimate is a turn's time.

use std::cell::OnceCell;

use super::{Place, Policy, future::Future};
use crate::pacer::{
    Limit, Tuning,
    load::{Applicant, Demand, Load, Starter},
};

/// How many of the queue's lanes are looked at for one turn. This bounds the cost of an event.
pub const DEPTH: usize = 32;
/// A turn that is more steps away than this is too far off to keep room for.
const MAX_STEPS: usize = 64;
/// The most work that timing all the turns may take, counted in starts that are weighed. That is enough for several
/// hundred pods. Any further pods are taken to go at the pace of those before them.
const MAX_EFFORT: usize = 200_000;
/// What one question to the policy costs, besides the starts that it weighs.
const QUESTION: usize = 10;

/// A pod in the queue.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub applicant: Applicant<'a>,
    pub place: Place,
    /// Pods of one lane are alike, so none goes while the one before it cannot.
    pub lane: usize,
    /// What holds it at this moment, whatever the room.
    pub held: Option<Limit>,
    /// The kubelet is not asking for it until then.
    pub absent: f64,
}

/// The rate of starts in a second, and the tokens that there are now.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub rate: f64,
    pub tokens: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    /// Whose it is, as a place in the plan's queue.
    pub entry: usize,
    pub at: f64,
    /// The lengths of all the starts that it waits for are known.
    pub has_grounds: bool,
}

#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub policy: &'a dyn Policy,
    pub tuning: &'a Tuning,
    pub load: &'a Load<'a>,
    /// In order.
    pub queue: &'a [Entry<'a>],
}

/// The foremost pod that has no room yet. Those behind it must leave it its turn.
struct Reservation<'a> {
    entry: &'a Entry<'a>,
    limit: Limit,
    /// When that turn is, and whether the time has grounds. It is worked out only if another pod could pass.
    turn: OnceCell<Option<(f64, bool)>>,
}

impl<'a> Plan<'a> {
    /// The entry whose turn it is now. If there is none, the error says what each entry waits for.
    pub fn due(&self) -> Result<usize, Vec<Limit>> {
        self.pick(self.load, self.queue.iter().enumerate())
    }

    /// Every entry's turn, the earliest first.
    pub fn turns(&self, Pace { rate, tokens }: Pace) -> Vec<Turn> {
        let mut future = Future::new(self.policy, self.tuning, self.load);
        let mut waiting: Vec<(usize, &Entry<'a>)> = self.queue.iter().enumerate().collect();
        let (mut turns, mut effort) = (Vec::<Turn>::new(), 0);
        while !waiting.is_empty() && effort < MAX_EFFORT {
            let clock = future.load.clock;
            let token_due = (turns.len() as f64 + 1.0 - tokens) / rate - clock;
            let present = || waiting.iter().copied().filter(|(_, it)| it.absent <= clock);
            let heads = heads(present());
            future.load.queued = present().count();
            future.load.firsts = heads.iter().filter(|(_, it)| it.applicant.first).count();
            let picked = if token_due > 0.0 { Err(Vec::new()) } else { self.pick(&future.load, heads.into_iter()) };
            let questions = picked.as_ref().err().map_or(1, |limits| limits.len().max(1));
            effort += questions * (QUESTION + future.load.starters.len()) + waiting.len() / QUESTION;
            match picked.ok().and_then(|entry| waiting.binary_search_by_key(&entry, |it| it.0).ok()) {
                Some(place) => {
                    let (entry, Entry { applicant, .. }) = waiting.remove(place);
                    future.admit(applicant.start);
                    turns.push(Turn { entry, at: clock, has_grounds: future.has_grounds });
                }
                None if token_due > 0.0 => {
                    // A wait for a token is as long whatever the starts do.
                    let has_grounds = future.has_grounds;
                    future.advance(token_due + 1e-6);
                    future.has_grounds = has_grounds;
                }
                None => future.step(),
            }
        }
        let (clock, has_grounds) = (future.load.clock, future.has_grounds);
        let gap = (clock / turns.len().max(1) as f64).max(1.0 / rate);
        let late =
            (1..).zip(waiting).map(|(turn, (entry, _))| Turn { entry, at: clock + f64::from(turn) * gap, has_grounds });
        turns.into_iter().chain(late).collect()
    }

    /// The first of `entries` that can go on a node with this `load`.
    fn pick(
        &self,
        load: &Load<'a>,
        entries: impl Iterator<Item = (usize, &'a Entry<'a>)>,
    ) -> Result<usize, Vec<Limit>> {
        let (mut limits, mut reservation) = (Vec::new(), None::<Reservation<'a>>);
        for (number, entry) in entries {
            let room = || self.policy.room(&entry.applicant, load).err();
            // Room is the more useful reason to give, but it is too costly to work out for every pod that is held.
            let limit = if limits.is_empty() { room().or(entry.held) } else { entry.held.or_else(room) };
            let passes = || reservation.as_ref().filter(|it| self.delays(entry, it, load)).map(|it| it.limit);
            let Some(limit) = limit.or_else(passes) else { return Ok(number) };
            if reservation.is_none() && self.tuning.keeps_turns && self.policy.keeps_turn(&entry.applicant, load) {
                reservation = Some(Reservation { entry, limit, turn: OnceCell::new() });
            }
            limits.push(limit);
        }
        Err(limits)
    }

    /// Whether letting `entry` in now would put off the turn that is reserved.
    ///
    /// A pod that is outranked, by priority or as a later replica, must also be done by then even at its worst. It then
    /// delays none of the other pods that outrank it, which all come after the reserved one.
    fn delays(&self, entry: &Entry<'a>, reserved: &Reservation<'a>, load: &Load<'a>) -> bool {
        let (ahead, start) = (&reserved.entry.applicant, entry.applicant.start);
        let Some((turn, has_grounds)) = *reserved.turn.get_or_init(|| self.turn_alone(ahead, load)) else {
            return false;
        };
        let is_outranked = reserved.entry.place.outranks(&entry.place);
        // A start of unknown length may end at any moment, and a higher priority is not gambled on that.
        let is_gamble = !has_grounds && ahead.start.priority > start.priority;
        let is_done_by = if is_gamble { turn.min(self.tuning.patience) } else { turn } + self.tuning.tolerance;
        let mut future = Future::new(self.policy, self.tuning, load);
        let likely = if is_outranked { start.demand.worst } else { start.demand.likely };
        future.admit(Starter { demand: Demand { likely, ..start.demand }, ..start });
        let mut is_done = false;
        for end in [is_done_by, turn + self.tuning.tolerance] {
            while future.load.clock < end - 1e-6 {
                future.advance(end - future.load.clock);
            }
            is_done |= end == is_done_by && future.load.starters.iter().all(|it| it.uid != start.uid);
        }
        (is_outranked && !is_done) || self.policy.room(ahead, &future.load).is_err()
    }

    /// When a pod would have room if no other were let in, and whether that time has grounds.
    fn turn_alone(&self, applicant: &Applicant<'a>, load: &Load<'a>) -> Option<(f64, bool)> {
        let mut future = Future::new(self.policy, self.tuning, load);
        for _ in 0..MAX_STEPS {
            if self.policy.room(applicant, &future.load).is_ok() {
                return Some((future.load.clock, future.has_grounds));
            }
            future.step();
        }
        None
    }
}

/// The first entry of each lane, for as many lanes as are looked at.
fn heads<'a>(entries: impl Iterator<Item = (usize, &'a Entry<'a>)>) -> Vec<(usize, &'a Entry<'a>)> {
    let mut heads: Vec<(usize, &Entry<'_>)> = Vec::new();
    for (number, entry) in entries {
        if heads.len() == DEPTH {
            break;
        }
        if heads.iter().all(|(_, head)| head.lane != entry.lane) {
            heads.push((number, entry));
        }
    }
    heads
}
