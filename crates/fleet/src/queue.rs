//! The pods that are waiting or starting on each node, brought up to the present from the node's record.

use std::time::Duration;

use cripace_core::{
    pacer::Limit,
    text::{count, plain, rough, seconds},
};
use serde::Serialize;

use crate::{
    coverage,
    resources::{PacedNode, QueuedPod},
};

/// An agent writes a record that names pods every 15 s at least. One that is older than this no longer says where they are.
const CURRENT: i64 = 30;

#[derive(Serialize)]
pub struct Row {
    pub node: String,
    #[serde(flatten)]
    pub pod: QueuedPod,
}

/// The pods of a node. The error is a sentence that says why they are not known.
pub fn rows(node: &PacedNode, now: i64) -> Result<Vec<Row>, String> {
    let (age, name) = (node.age(now), plain(&node.node));
    let pods =
        node.queue().map_err(|error| format!("The queue of {name} cannot be read: {}.", plain(&error.to_string())))?;
    if coverage::is_out_of_date(node) || (age > CURRENT && (node.waiting > 0 || !pods.is_empty())) {
        return Err(format!("The queue of {name} is not known, since its agent has stopped reporting."));
    }
    let age = u32::try_from(age).unwrap_or(u32::MAX);
    let row = |it: QueuedPod| {
        let (seconds, estimate_seconds) =
            (it.seconds.saturating_add(age), it.estimate_seconds.map(|it| it.saturating_sub(age)));
        Row { node: node.node.clone(), pod: QueuedPod { seconds, estimate_seconds, ..it } }
    };
    Ok(pods.into_iter().map(row).collect())
}

/// A sentence about the waiting pods of a node that are not among its `rows`. An agent before 0.2.0 names none.
pub fn unlisted(node: &PacedNode, rows: &[Row]) -> Option<String> {
    let missing = node.waiting.saturating_sub(rows.iter().filter(|it| it.pod.place.is_some()).count());
    (missing > 0)
        .then(|| plain(&format!("{} has {} that its record does not name.", node.node, count(missing, "waiting pod"))))
}

impl Row {
    pub fn estimate(&self) -> Option<String> {
        self.pod.estimate_seconds.map(|seconds| rough(Duration::from_secs(seconds.into())))
    }

    pub fn sentence(&self) -> String {
        let (QueuedPod { state, limit, place, .. }, node) = (&self.pod, &self.node);
        let time = seconds(self.pod.seconds.into());
        let Some(place) = place else { return format!("It is not held, and has been {state} on {node} for {time}.") };
        let limit = limit.as_deref().and_then(|word| word.parse::<Limit>().ok());
        let why = limit.map(|it| format!(" for {} (limit: {})", it.explanation(), it.into_str())).unwrap_or_default();
        let estimate = self.estimate().map(|it| format!(" Rough estimate: {it} more.")).unwrap_or_default();
        format!("It is number {place} in the queue of {node}, and has waited {time}{why}.{estimate}")
    }
}
