//! What a pod has wanted and used since one of its containers started.

use crate::pacer::{Cost, Tuning, Usage, profiles::Glimpse};

/// A pod that waits for more of the time than this gets too little CPU to tell how much it wants.
const STARVED: f64 = 0.9;

/// Times are in seconds.
#[derive(Clone, Debug, Default)]
pub(super) struct Meter {
    /// In cores, now.
    pub want: f64,
    /// In core-seconds.
    pub work: f64,
    pub measured: f64,
    pub busy: f64,
    /// Since it was last busy.
    pub quiet: f64,
    pub on_disk: bool,
    /// Want summed over the busy time, and the part of that time that went on the disk.
    wanted: f64,
    disk: f64,
    /// The quiet time before it had begun its work.
    pause: f64,
}

/// The cores that a pod would use if it had them. A thread that waits for the disk counts as one.
pub(in crate::pacer) fn want(usage: Usage) -> f64 {
    let least = if usage.waiting >= STARVED || usage.on_disk { 1.0 } else { 0.0 };
    (usage.cpu / (1.0 - usage.waiting).max(1e-3)).max(least)
}

impl Meter {
    /// `most` is the most cores that the pod can use.
    pub fn absorb(&mut self, usage: Usage, seconds: f64, most: f64, tuning: &Tuning) {
        let want = want(usage).min(most);
        // Half of the last sample stays, so that one blip is not taken for the end of the work.
        self.want = if self.measured == 0.0 { want } else { self.want.midpoint(want) };
        self.measured += seconds;
        self.on_disk = usage.on_disk;
        if self.want >= (tuning.serving * self.cost().weight).max(tuning.quiet).min(most / 2.0) {
            self.busy += seconds;
            self.work += usage.cpu * seconds;
            self.wanted += want * seconds;
            self.disk += if usage.on_disk { seconds } else { 0.0 };
            self.quiet = 0.0;
        } else {
            self.quiet += seconds;
            self.pause += if self.has_begun(tuning) { 0.0 } else { seconds };
        }
    }

    pub fn has_begun(&self, tuning: &Tuning) -> bool {
        self.work + self.disk >= tuning.begun
    }

    /// A burst shorter than a second is spread over one: it is over before it can hold anyone up.
    pub fn cost(&self) -> Cost {
        Cost { weight: self.wanted / self.busy.max(1.0), work: self.work, idle: 0.0 }
    }

    /// Its cost with its pause, which is one only if work has followed.
    pub fn whole_cost(&self, tuning: &Tuning) -> Cost {
        Cost { idle: if self.has_begun(tuning) { self.pause } else { 0.0 }, ..self.cost() }
    }

    pub fn glimpse(&self, tuning: &Tuning) -> Glimpse {
        Glimpse {
            cost: self.cost(),
            quiet: self.quiet >= tuning.settled,
            on_disk: self.disk > self.busy / 2.0,
            seconds: self.measured,
            pause: self.has_begun(tuning).then_some(self.pause),
        }
    }
}
