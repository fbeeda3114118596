//! What the users of the workloads felt of some storms or drains. Programs depend on these fields.

use serde::{Deserialize, Serialize, Serializer};

/// A time in which a workload had pods, and none was Ready. Times are in seconds since 1970.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Outage {
    /// As `namespace/name`.
    pub workload: String,
    pub from: f64,
    /// `None` if it was not over when this was written.
    pub until: Option<f64>,
}

/// What the controller has seen in some stretch of time.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct OutageLog {
    /// From when until when a controller was watching. The one that still is has no end.
    pub watched: Vec<(f64, Option<f64>)>,
    pub outages: Vec<Outage>,
}

/// A time that was measured, beside what it would have been with pacing if there was none, or else without it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Seconds {
    #[serde(serialize_with = "tenths")]
    pub measured: f64,
    /// It had not ended when it was last recorded, so it may have been longer.
    pub unfinished: bool,
    #[serde(serialize_with = "some_tenths")]
    pub simulated: Option<f64>,
    /// The same for the simulated time: its pods were not up when the simulation gave up on them.
    pub simulated_unfinished: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Felt {
    /// For how long each workload had no Ready pod, the longest first. It is `None` if no controller was watching.
    pub unserved: Option<Vec<(String, Seconds)>>,
    /// Added up over the pods.
    pub out_of_service: Seconds,
    /// Of the longest evacuation. Storms or drains that overlap in time are one evacuation.
    pub longest_evacuation: Seconds,
    /// Sentences about what could not be seen.
    pub unseen: Vec<String>,
}

impl Seconds {
    pub fn plus(self, other: Self) -> Self {
        self.with(other, |a, b| a + b)
    }

    /// Joins the measured times, and the simulated ones. The result has a simulated time if either has one. The other
    /// then counts as it was measured.
    pub fn with(self, other: Self, join: impl Fn(f64, f64) -> f64) -> Self {
        let otherwise =
            |it: Self| it.simulated.map_or((it.measured, it.unfinished), |time| (time, it.simulated_unfinished));
        let ((own, is_open), (others, is_others_open)) = (otherwise(self), otherwise(other));
        let simulated = self.simulated.or(other.simulated).map(|_| join(own, others));
        Self {
            measured: join(self.measured, other.measured),
            unfinished: self.unfinished || other.unfinished,
            simulated,
            simulated_unfinished: simulated.is_some() && (is_open || is_others_open),
        }
    }
}

fn tenths<S: Serializer>(seconds: &f64, out: S) -> Result<S::Ok, S::Error> {
    some_tenths(&Some(*seconds), out)
}

fn some_tenths<S: Serializer>(seconds: &Option<f64>, out: S) -> Result<S::Ok, S::Error> {
    seconds.map(|it| (it * 10.0).round() / 10.0).serialize(out)
}
