//! `pause.json`, which exists while pacing is paused.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Stored;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Pause {
    /// In seconds since 1970. `None` lasts until `cripace resume`.
    pub until: Option<i64>,
}

impl Pause {
    pub fn end(self) -> Option<Timestamp> {
        Timestamp::from_second(self.until?).ok()
    }
}

impl Stored for Pause {
    const VERSION: u32 = 1;
    const WHAT: &str = "the terms of the pause";

    fn check(&self) -> Result<()> {
        Ok(self.until.map(Timestamp::from_second).transpose().map(drop)?)
    }
}
