//! How long a start took, as far as a pod's status shows it, and the weight that follows from that.
//!
//! A status shows when a probe found the start done, which is some time after it was. A probe that flaps and a kubelet
//! that restarts move that moment later still. So a reading is never too short, and the least of several is the best.

use crate::{config::Weight, pacer::Name, sim::Container};

/// A status has no CPU use. A start is taken to want this many cores, as a JVM's does, unless its limit is lower.
pub const CORES: f64 = 2.0;
/// A pod that was Ready later than this many seconds after its start has more likely been Ready before.
const LONGEST: f64 = 600.0;
/// The seconds that the kubelet may take to notice a change, and that a status may lose by rounding.
const NOTICE: f64 = 1.0;

/// A start took from `least` to `most` seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub least: f64,
    pub most: f64,
}

impl Reading {
    /// For a container that was seen to be up so many `seconds` after its start. `None` if that cannot be its start.
    pub fn new(container: &Container, seconds: f64) -> Option<Self> {
        let lag = NOTICE + container.awaited_probes().map(|probe| probe.period.as_secs_f64()).sum::<f64>();
        let delay = container.awaited_probes().map(|probe| probe.initial_delay.as_secs_f64()).fold(0.0, f64::max);
        // A start that passed its first probe may have been done at once.
        let least = if seconds > delay + lag { seconds - lag } else { 0.0 };
        let killed_by = container.killer().map_or(f64::MAX, |probe| (probe.budget() + probe.period).as_secs_f64());
        ((0.0..=LONGEST).contains(&seconds) && least <= killed_by).then_some(Self { least, most: seconds.max(NOTICE) })
    }

    /// The geometric middle of the two bounds. It is never under a tenth of the upper one, which is as far as a node
    /// doubts any weight.
    pub fn likely(self) -> f64 {
        (self.least.max(self.most / 100.0) * self.most).sqrt()
    }

    /// `None` if the container only looks to be up, which it does with no probe or with one that just finds a port open.
    /// Nor does a long reading, which may be spoiled, overrule probes that suggest a light pod.
    pub fn weight(self, workload: &Name, name: &Name, container: &Container) -> Option<Weight> {
        let cores = container.cpu_limit.unwrap_or(CORES).min(CORES);
        (container.shows_its_start() && (self.least == 0.0 || !container.seems_light())).then(|| Weight {
            workload: workload.clone(),
            container: name.clone(),
            image: Name::default(),
            cores,
            cpu_seconds: (self.likely() * cores * 100.0).round() / 100.0,
            idle_seconds: 0.0,
        })
    }
}
