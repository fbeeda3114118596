//! How a storm came out.

use std::time::Duration;

use anyhow::Result;
use cripace_core::storm::Storm;
use k8s_openapi::api::batch::v1::Job;
use kube::core::ObjectList;
use serde::{Deserialize, Serialize};

use super::{History, node};

/// When a storm that is not over stops being followed.
#[derive(Clone, Copy)]
pub struct Cutoff {
    pub time: Duration,
    pub kills: Option<usize>,
}

impl Cutoff {
    pub fn has_enough_kills(self, pods: &[History]) -> bool {
        self.kills.is_some_and(|enough| pods.iter().map(History::kills).sum::<usize>() >= enough)
    }
}

pub struct Outcome {
    /// Of the pods that are measured.
    pub storm: Storm,
    /// To all of the storm's pods.
    pub damage: Damage,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Damage {
    pub kills: usize,
    /// Whether any pod had a probe that could kill it.
    pub killable: bool,
    pub failed_jobs: usize,
    /// Pods that showed `CreateContainerError` at some time.
    pub create_errors: usize,
}

impl Damage {
    /// To `pods`, and to the cluster's Jobs.
    pub fn to(pods: &[History]) -> Result<Self> {
        Ok(Self {
            kills: pods.iter().map(History::kills).sum(),
            killable: pods.iter().any(|pod| pod.killable),
            failed_jobs: failed_jobs()?,
            create_errors: pods.iter().filter(|pod| pod.showed_create_error()).count(),
        })
    }

    pub fn is_none(self) -> bool {
        self.kills + self.failed_jobs + self.create_errors == 0
    }
}

/// A Job that misses its deadline deletes its pods, so they cannot tell. It is `FailureTarget` until they have gone.
fn failed_jobs() -> Result<usize> {
    let jobs: ObjectList<Job> = serde_json::from_str(&node::kubectl(&["get", "jobs", "-o", "json"])?)?;
    let has_failed = |job: &&Job| {
        let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|it| matches!(it.type_.as_str(), "Failed" | "FailureTarget") && it.status == "True")
    };
    Ok(jobs.iter().filter(has_failed).count())
}
