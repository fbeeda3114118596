//! The fleet's weights, which the agent writes for the daemon or the observer.

use cripace_core::config::Weight;
use serde::{Deserialize, Serialize};

use super::Stored;

#[derive(Deserialize, Serialize)]
pub struct SharedWeights {
    pub weights: Vec<Weight>,
}

impl SharedWeights {
    /// In the state's folder.
    pub const FILE: &str = "fleet-weights.json";
}

impl Stored for SharedWeights {
    const VERSION: u32 = 1;
    const WHAT: &str = "the fleet's weights";
}
