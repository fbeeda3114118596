//! Pacing is lifted by a pause and by observe mode. New calls pass at once, and those already held go one by one.

use std::time::Duration;

use super::{CallId, Kind, Limit, Pacer, Release, Stage, Time, Timer, slots::Room};

/// The backlog goes out with this gap between pods, or a shorter one that has it gone in `LONGEST`. All at once it
/// would be the very storm that was being held back, and whoever pauses is not willing to wait for long.
const GAP: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(60);

impl Pacer {
    /// Why pacing is lifted, if it is.
    pub(super) fn lifted(&self) -> Option<Release> {
        self.settings.observe.then_some(Release::Observed).or(self.paused.then_some(Release::Paused))
    }

    /// Makes a change that may lift pacing, or bring it back.
    pub(super) fn switch(&mut self, now: Time, change: impl FnOnce(&mut Self)) {
        let was_lifted = self.lifted().is_some();
        change(self);
        if self.lifted().is_none() {
            self.held.keys().for_each(|id| self.timers.cancel(&Timer::LetOut(*id)));
        } else if !was_lifted {
            self.schedule_backlog(now);
        }
        self.reconsider_all(now);
    }

    /// In the order of the queue. Starts, and pods that have a slot, are past the point where waiting does good.
    fn schedule_backlog(&mut self, now: Time) {
        let place = |id: &CallId| {
            let (kind, pod) = (self.held.get(id)?.step.kind(), self.pod_of(*id)?);
            (kind != Kind::Start && pod.stage != Stage::Starting).then_some((kind == Kind::Sandbox, pod.rank, *id))
        };
        let mut backlog: Vec<_> = self.held.keys().filter_map(place).collect();
        backlog.sort();
        let gap = GAP.min(LONGEST.div_f64(backlog.len().max(1) as f64));
        for (turn, (_, _, id)) in (0..).zip(backlog) {
            self.timers.set(Timer::LetOut(id), now.saturating_add(gap * turn));
        }
    }

    /// Whether a call was held when pacing was lifted, and its time to go has yet to come.
    pub(super) fn is_backlog(&self, id: CallId) -> bool {
        self.timers.is_set(&Timer::LetOut(id))
    }

    pub(super) fn let_out(&mut self, id: CallId, now: Time) {
        if let Some(reason) = self.lifted() {
            self.release(id, reason, now);
        }
    }

    /// The limit that would hold a call on the node as it is, with no queue ahead of it.
    pub(super) fn would_hold(&mut self, id: CallId, now: Time) -> Option<Limit> {
        let (held, pod) = (self.held.get(&id)?, self.pod_of(id)?);
        if self.is_exempt(pod) || self.is_debugger(id) {
            return None;
        }
        if !self.runtime_up {
            return Some(Limit::Runtime);
        }
        let room = match held.step.container() {
            None => self.room_to_prepare(&self.load(), pod, false),
            Some(_) if pod.stage == Stage::Starting => Room::Enough,
            Some(container) => self.room(&self.load(), container, self.context(pod), Duration::ZERO),
        };
        if matches!(room, Room::Enough) { self.check_rate(id, now).err() } else { Some(Limit::Slots) }
    }
}
