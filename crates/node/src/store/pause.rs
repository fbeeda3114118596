//! `pause.json`, which exists while pacing is paused.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Stored;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Pause {
    /// In seconds since 1970. `None` lasts until `cripace resume`.
    pub until: Option<i64>,
    /// The same end by a clock that is never set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steady: Option<SteadyEnd>,
}

/// In milliseconds.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct SteadyEnd {
    pub boot_id: String,
    pub uptime: u64,
    pub length: u64,
}

/// A moment, by both clocks.
pub struct Now {
    pub calendar: Timestamp,
    pub boot_id: String,
    pub uptime: Duration,
}

impl Pause {
    pub const FILE: &str = "pause.json";

    pub fn lasting(length: Duration, now: &Now) -> Result<Self> {
        let millis = |time: Duration| u64::try_from(time.as_millis());
        let uptime = millis(now.uptime.saturating_add(length))?;
        Ok(Self {
            // Rounded up, so that it is never shorter than asked.
            until: Some(now.calendar.checked_add(length)?.as_second() + 1),
            steady: Some(SteadyEnd { boot_id: now.boot_id.clone(), uptime, length: millis(length)? }),
        })
    }

    /// `None` if it has no end. Only after a reboot does the calendar count, and then it cannot make a pause longer.
    pub fn left(&self, now: &Now) -> Option<Duration> {
        let by_calendar = now.calendar.duration_until(Timestamp::from_second(self.until?).ok()?);
        let by_calendar = Duration::try_from(by_calendar).unwrap_or_default();
        Some(match &self.steady {
            Some(end) if end.boot_id == now.boot_id => Duration::from_millis(end.uptime).saturating_sub(now.uptime),
            Some(end) => by_calendar.min(Duration::from_millis(end.length)),
            None => by_calendar,
        })
    }
}

impl Stored for Pause {
    const VERSION: u32 = 1;
    const WHAT: &str = "the terms of the pause";

    fn check(&self) -> Result<()> {
        Ok(self.until.map(Timestamp::from_second).transpose().map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_of_the_calendar_neither_ends_a_pause_nor_prolongs_it() {
        let now = |calendar, boot: &str, uptime| Now {
            calendar: Timestamp::from_second(calendar).unwrap(),
            boot_id: boot.to_owned(),
            uptime: Duration::from_secs(uptime),
        };
        let pause = Pause::lasting(Duration::from_secs(20), &now(10_000, "a", 100)).unwrap();
        let left = |now| pause.left(&now).unwrap().as_secs();
        assert_eq!([10_005, 99_000, 0].map(|calendar| left(now(calendar, "a", 105))), [15; 3]);
        assert_eq!([10_005, 99_000, 0].map(|calendar| left(now(calendar, "b", 1))), [16, 0, 20]);
    }
}
