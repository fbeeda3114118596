//! A recorded storm, simulated without pacing and with it. Programs depend on these fields.

use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Forecast {
    pub unpaced: Simulated,
    pub paced: Simulated,
    /// Of the kills that were recorded: how many the paced simulation does not have, and the rest by workload.
    pub kills_prevented: usize,
    pub kills_left: Vec<(String, usize)>,
    /// Workloads of which no start was seen through, so that their cost is a guess.
    pub guessed: Vec<String>,
}

/// A time is `None` if too few pods came up for it to exist.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Simulated {
    pub kills: usize,
    pub longest_wait_seconds: f32,
    pub median_up_seconds: Option<f32>,
    pub last_up_seconds: Option<f32>,
}
