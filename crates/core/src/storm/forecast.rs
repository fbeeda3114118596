//! A recorded storm beside its simulation without pacing and with it. Programs depend on these fields.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Summary, short};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Comparison {
    pub measured: Option<Figures>,
    pub simulated: Option<Forecast>,
    /// Why a storm that was measured is not simulated.
    pub no_forecast: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Forecast {
    pub unpaced: Figures,
    pub paced: Figures,
    /// Of the kills that were recorded: how many the paced simulation does not have, and the rest by workload.
    pub kills_prevented: usize,
    pub kills_left: Vec<(String, usize)>,
    /// Workloads of which no start was seen through, so that their cost is a guess.
    pub guessed: Vec<String>,
}

/// A time is `None` if too few pods came up for it to exist.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    pub kills: usize,
    /// The pod watch was down, so there may have been more kills.
    pub unwatched: bool,
    pub longest_wait_seconds: f32,
    /// From the storm's beginning.
    pub median_up_seconds: Option<f32>,
    pub last_up_seconds: Option<f32>,
    /// From each pod's own arrival.
    pub median_to_ready_seconds: Option<f32>,
    pub longest_to_ready_seconds: Option<f32>,
    /// The time that serving pods waited for a CPU, added up.
    pub serving_wait_seconds: Option<f32>,
    /// The pods' times until they were up, added up.
    pub out_of_service_seconds: f32,
    /// When each workload's first pod was up, from the storm's beginning.
    #[serde(skip)]
    pub first_up: BTreeMap<String, f32>,
    /// For how long it was followed. A pod that was not up by then would have taken at least that long.
    #[serde(skip)]
    pub seconds: f32,
}

impl From<Summary> for Figures {
    fn from(summary: Summary) -> Self {
        let round = |seconds: f32| short(seconds.into());
        Self {
            kills: summary.probe_kills,
            unwatched: false,
            longest_wait_seconds: round(summary.longest_wait),
            median_up_seconds: summary.median.map(|time| short(time.as_secs_f64())),
            last_up_seconds: summary.last.map(|time| short(time.as_secs_f64())),
            median_to_ready_seconds: summary.median_up.map(round),
            longest_to_ready_seconds: summary.slowest_up.filter(|_| summary.not_up == 0).map(round),
            serving_wait_seconds: summary.serving_wait.map(round),
            out_of_service_seconds: round(summary.out_of_service),
            first_up: summary.first_up,
            seconds: 0.0,
        }
    }
}
