//! How long pods keep a fixed slot, from which the waits behind them are estimated.

use std::{collections::HashMap, time::Duration};

use crate::pacer::Name;

/// Workloads whose time in a slot is remembered.
const MAX_SLOT_TIMES: usize = 1024;

/// A running mean of how long each workload's pods have kept their slots.
#[derive(Debug, Default)]
pub struct SlotTimes(HashMap<Name, f64>);

impl SlotTimes {
    /// In seconds.
    pub fn usual(&self, workload: &Name) -> Option<f64> {
        self.0.get(workload).copied()
    }

    pub fn note(&mut self, workload: &Name, took: Duration) {
        if self.0.len() >= MAX_SLOT_TIMES {
            self.0.clear();
        }
        let mean = self.0.entry(workload.clone()).or_insert(took.as_secs_f64());
        *mean += (took.as_secs_f64() - *mean) / 4.0;
    }
}
