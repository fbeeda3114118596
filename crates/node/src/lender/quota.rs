//! One cgroup's CPU quota, on v1 or v2, in microseconds.
//!
//! cripace marks its own quotas: their last two digits are 99. None of the kubelet's ends so, since it gives 100 µs for
//! each millicore. So whoever reads a quota can tell whether it is still lent, even after a resize to the very amount
//! that was lent.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::signals::cgroup::read;

/// On v2, and on v1.
pub const FILES: [&str; 2] = ["cpu.max", "cpu.cfs_quota_us"];

pub struct Quota {
    pub file: PathBuf,
    /// What the kubelet set.
    pub own: u64,
    period: u64,
}

pub fn is_lent(quota: u64) -> bool {
    quota % 100 == 99
}

/// `None` for no quota, which is written `max` or `-1`, and for a cgroup that has gone.
pub fn current(file: &Path) -> Option<u64> {
    read(file)?.split_whitespace().next()?.parse().ok()
}

/// On v2 one number leaves the period as it is.
pub fn write(file: &Path, quota: u64) -> Result<()> {
    fs::write(file, quota.to_string()).with_context(|| format!("cannot write {}", file.display()))
}

impl Quota {
    /// `None` if the cgroup has no quota.
    pub fn of(folder: &Path) -> Result<Option<Self>> {
        let Some((file, own)) = FILES.iter().map(|it| folder.join(it)).find_map(|it| Some((it.clone(), current(&it)?)))
        else {
            return Ok(None);
        };
        ensure!(!is_lent(own), "{} holds {own}, which could not be told from a loan", file.display());
        let period = read(&folder.join("cpu.cfs_period_us")).or_else(|| read(&file));
        let period = period.and_then(|text| text.split_whitespace().last()?.parse().ok());
        Ok(Some(Self { period: period.with_context(|| format!("{} has no period", folder.display()))?, file, own }))
    }

    /// The quota with `cores` on top.
    pub fn with(&self, cores: f64) -> u64 {
        if cores > 0.0 { self.raised_to(self.own as f64 / self.period as f64 + cores) } else { self.own }
    }

    /// A lent quota of just under so many `cores`, or its own if that is more.
    pub fn raised_to(&self, cores: f64) -> u64 {
        let hundreds = (cores * self.period as f64 / 100.0).round() as u64;
        (hundreds * 100).saturating_sub(1).max(self.own)
    }

    /// The present quota, or `None` if the kubelet has set a new one in a resize. systemd writes the original one again
    /// when it reloads, which still counts as ours.
    pub fn ours(&self) -> Option<u64> {
        current(&self.file).filter(|quota| is_lent(*quota) || *quota == self.own)
    }

    pub fn is_resized(&self) -> bool {
        self.ours().is_none() && self.file.exists()
    }

    /// A value that somebody else has set stays.
    pub fn set(&self, quota: u64) -> Result<()> {
        match self.ours().filter(|current| *current != quota) {
            Some(_) => write(&self.file, quota).or_else(|error| if self.file.exists() { Err(error) } else { Ok(()) }),
            None => Ok(()),
        }
    }
}
