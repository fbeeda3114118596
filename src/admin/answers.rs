//! What the daemon answers to `status`, `explain`, `pause`, `resume` and `report`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{brief::Brief, desk::Desk, explain::Explanation, status::Status};
use crate::{report::Storm, store::Pause};

pub const BROKEN: &str = "the daemon's pacer does not answer; see its log";

/// What became of a `pause` or a `resume`.
#[derive(Debug, Deserialize, Serialize)]
pub struct Switched {
    pub was_paused: bool,
    pub until: Option<String>,
    pub held_calls: usize,
    pub observing: bool,
    /// Why a restart would undo it.
    pub unsaved: Option<String>,
}

impl Desk {
    pub async fn status(&self) -> Result<Status> {
        let state = self.look().await.context(BROKEN)?;
        let journal = &self.vitals.journal;
        let (status, storm) =
            journal.read(|journal, now| (Status::new(&state, &self.vitals, journal), journal.storm_outline(now)));
        Ok(Status {
            paused_until: self.pause.get().and_then(Pause::end).map(|end| end.to_string()),
            storm: storm.map(|storm| Brief::new(&storm, true)).or_else(|| self.last_storm.borrow().clone()),
            other_work: self.finder.find(&state, journal).await,
            ..status
        })
    }

    pub async fn explain(&self, pod: &str) -> Result<Explanation> {
        let (namespace, name) = pod.split_once('/').context("name the pod as NAMESPACE/POD")?;
        self.look().await.context(BROKEN)?;
        self.vitals.journal.read(|journal, _| Explanation::new(journal, namespace, name))
    }

    /// For so many `seconds`, or with none until it is resumed.
    pub async fn pause(&self, seconds: &str) -> Result<Switched> {
        let end = |seconds: &str| anyhow::Ok(Timestamp::now().checked_add(Duration::from_secs(seconds.parse()?))?);
        // Rounded up, so that it is never shorter than asked.
        let until = (!seconds.is_empty()).then(|| end(seconds)).transpose()?.map(|end| end.as_second() + 1);
        self.switch(Some(Pause { until })).await
    }

    /// A pacer that does not answer holds nothing, and may yet come back: the switch is worth setting all the same.
    pub async fn switch(&self, pause: Option<Pause>) -> Result<Switched> {
        let was_paused = self.pause.get().is_some();
        let (state, saved) = tokio::join!(biased; self.pacer.snapshot(), self.pause.set(pause));
        Ok(Switched {
            was_paused,
            until: pause.and_then(Pause::end).map(|end| end.to_string()),
            held_calls: state.as_ref().map_or(0, |state| state.held_calls),
            observing: state.is_some_and(|state| state.settings.observe),
            unsaved: saved.err().map(|error| format!("{error:#}")),
        })
    }

    pub async fn briefs(&self) -> Result<Vec<Brief>> {
        Ok(self.storms().await?.iter().map(|(ongoing, storm)| Brief::new(storm, *ongoing)).collect())
    }

    /// The latest is number 1.
    pub async fn storm(&self, number: usize) -> Result<Storm> {
        let storms = self.storms().await?;
        let count = storms.len();
        match storms.into_iter().nth(number.saturating_sub(1)) {
            Some((_, storm)) => Ok(storm),
            None if count == 0 => {
                bail!("no storm has been recorded on this node: that takes 5 pods at once, or a wait of 5 s")
            }
            None => bail!("there is no storm {number}, only {count}; see `cripace report --list`"),
        }
    }
}
