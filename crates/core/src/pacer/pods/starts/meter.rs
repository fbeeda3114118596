//! What one container has wanted and used since it started.

use crate::pacer::{Cost, Tuning, Usage, pods::weights::SeenSoFar};

/// A pod that waits for more of the time than this gets too little CPU to tell how much it wants.
const STARVED: f64 = 0.9;
/// The want of a busy start is averaged over this share of its busy time, so that a lull does not let a pod in.
const MEMORY: f64 = 0.25;

/// One container's part of a sample, in cores.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub seconds: f64,
    pub cpu: f64,
    pub want: f64,
    /// The part of `want` that gives way to every other thread.
    pub deferred: f64,
    pub on_disk: bool,
    pub grew: bool,
    /// The node's infrastructure is starting, so a sleeper is probably waiting for that.
    pub excused: bool,
}

impl Reading {
    /// A deferred compiler counts as if it had run at the pace of the pod's other threads. So a start has the same
    /// weight whether it was deferred or not, and any node can go by that weight.
    pub fn of(usage: Usage) -> Self {
        let Usage { deferred, on_disk, grew, .. } = usage;
        let cpu = (usage.cpu - deferred.cpu).max(0.0);
        let (others, compiler) = (want(Usage { cpu, ..usage }), deferred.runnable.max(deferred.cpu));
        let cpu = cpu + deferred.cpu.max(compiler * (1.0 - usage.waiting));
        Self { cpu, want: others + compiler, deferred: compiler, on_disk, grew, ..Self::default() }
    }

    /// That of a container which has used this `share` of the pod's CPU.
    pub fn part(self, share: f64) -> Self {
        let [cpu, want, deferred] = [self.cpu, self.want, self.deferred].map(|cores| share * cores);
        Self { cpu, want, deferred, on_disk: self.on_disk && share > 0.0, ..self }
    }
}

/// Times are in seconds, CPU is in cores, and work is in core-seconds.
#[derive(Clone, Debug, Default)]
pub struct Meter {
    /// What it wants at this moment, and what it has lately wanted while it was busy.
    pub want: f64,
    pub usual_want: f64,
    /// The part of `usual_want` that is its deferred compiler's.
    pub deferred: f64,
    pub work: f64,
    pub measured: f64,
    /// How much longer it has taken than if it had got all that it wanted.
    pub delay: f64,
    /// The time since it was last busy, and the part of that time in which no infrastructure was starting.
    pub quiet: f64,
    pub unexcused: f64,
    pub on_disk: bool,
    pub busy: f64,
    /// Its want, added up over the time that it was busy, and the part of that time that it spent waiting for the disk.
    wanted: f64,
    disk: f64,
    /// The quiet time before it had begun its work.
    pause: f64,
    /// Its work when it last took new memory.
    work_when_grown: f64,
}

/// The cores that a pod would use if it had them. A thread that waits for the disk counts as one.
pub fn want(usage: Usage) -> f64 {
    let least = if usage.waiting >= STARVED || usage.on_disk { 1.0 } else { 0.0 };
    (usage.cpu / (1.0 - usage.waiting).max(1e-3)).max(least)
}

impl Meter {
    /// `most` is the most cores that the container can use.
    pub fn absorb(&mut self, reading: Reading, most: f64, tuning: &Tuning) {
        let Reading { seconds, cpu, on_disk, grew, excused, .. } = reading;
        let want = reading.want.min(most);
        // Half of the last sample stays, so that one blip is not taken for the end of the work.
        self.want = if self.measured == 0.0 { want } else { self.want.midpoint(want) };
        self.measured += seconds;
        self.on_disk = on_disk;
        if self.want >= (tuning.serving * self.cost().want).max(tuning.quiet).min(most / 2.0) {
            self.busy += seconds;
            self.work += cpu * seconds;
            self.wanted += want * seconds;
            self.delay += if want > cpu { (1.0 - cpu / want) * seconds } else { 0.0 };
            self.disk += if on_disk { seconds } else { 0.0 };
            let (news, others) = ((seconds / (MEMORY * self.busy)).min(1.0), reading.want - reading.deferred);
            self.usual_want += (want - self.usual_want) * news;
            self.deferred += ((want - others).max(0.0) - self.deferred) * news;
            (self.quiet, self.unexcused) = (0.0, 0.0);
        } else {
            self.quiet += seconds;
            self.unexcused += if excused { 0.0 } else { seconds };
            self.pause += if self.has_begun(tuning) { 0.0 } else { seconds };
        }
        if grew || on_disk {
            self.work_when_grown = self.work;
        }
    }

    /// The share of its want that it takes from other starts. The rest is its compiler's.
    pub fn insistence(&self) -> f64 {
        1.0 - self.deferred / self.usual_want.max(1e-3)
    }

    pub fn has_begun(&self, tuning: &Tuning) -> bool {
        self.work + self.disk >= tuning.begun
    }

    /// It has taken no new memory during the latter half of its work.
    pub fn is_spinning(&self, tuning: &Tuning) -> bool {
        self.work - self.work_when_grown >= self.work_when_grown.max(tuning.begun)
    }

    /// A burst shorter than a second is spread over one: it is over before it can hold anyone up.
    pub fn cost(&self) -> Cost {
        Cost { want: self.wanted / self.busy.max(1.0), work: self.work, idle: 0.0 }
    }

    /// Its cost, including the time that it slept first. That counts as a pause only if work has followed it.
    pub fn whole_cost(&self, tuning: &Tuning) -> Cost {
        Cost { idle: if self.has_begun(tuning) { self.pause } else { 0.0 }, ..self.cost() }
    }

    /// `awaited` says that a probe has yet to pass, so that a container that has done nothing is only asleep.
    pub fn seen_so_far(&self, awaited: bool, tuning: &Tuning) -> SeenSoFar {
        // Only a burst that is over is spread over a second.
        let want = if self.quiet > 0.0 { self.cost().want } else { self.cost().want.max(self.usual_want) };
        SeenSoFar {
            cost: Cost { want, ..self.cost() },
            done: if self.has_begun(tuning) {
                self.quiet >= tuning.settled
            } else {
                !awaited && self.unexcused >= 2.0 * tuning.fade
            },
            on_disk: self.disk > self.busy / 2.0,
            seconds: self.measured,
            slept: self.unexcused,
            pause: self.has_begun(tuning).then_some(self.pause),
        }
    }
}
