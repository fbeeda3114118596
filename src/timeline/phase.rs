//! What both pictures show: the phases of a pod's bar, its restarts, and the time axis.

use std::{ops::Range, time::Duration};

use super::{Timeline, Track};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Waiting,
    /// From its first start until it is Ready, so back-offs too.
    Starting,
    Ready,
}

impl Phase {
    pub const ALL: [Self; 3] = [Self::Waiting, Self::Starting, Self::Ready];

    pub fn word(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Starting => "starting",
            Self::Ready => "Ready",
        }
    }
}

impl Track {
    /// The phases that it went through by `end`, in order.
    pub(super) fn phases(&self, end: Duration) -> impl Iterator<Item = (Phase, Range<Duration>)> + use<> {
        let ready = self.ready.unwrap_or(end);
        let started = self.starts.first().map_or(ready, |start| ready.min(*start));
        let spans = [self.arrived..started, started..ready, ready..end];
        // A pod that became Ready at the very end is still shown as Ready.
        let became_ready = self.ready.is_some();
        let happened = move |phase, span: &Range<Duration>| !span.is_empty() || (phase == Phase::Ready && became_ready);
        Phase::ALL.into_iter().zip(spans).filter(move |(phase, span)| happened(*phase, span))
    }

    pub(super) fn restarts(&self) -> &[Duration] {
        self.starts.get(1..).unwrap_or_default()
    }
}

impl Timeline {
    /// Its title, and how it came out.
    pub(super) fn heading(&self) -> String {
        let summary = self.summary();
        let plural = if summary.restarts == 1 { "" } else { "s" };
        format!("{}: {} of {} Ready, {} restart{plural}", self.title, summary.ready, summary.pods, summary.restarts)
    }
}

/// The length of the axis that `timelines` share, in seconds. It is never zero.
pub(super) fn axis(timelines: &[Timeline]) -> f64 {
    timelines.iter().map(|timeline| timeline.end.as_secs_f64()).fold(1.0, f64::max)
}
