//! Writes the record's notices as Kubernetes events. Like the kubelet's own, one that fails is not tried again.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use cripace_core::record::{Notice, Subject};
use cripace_fleet::api_error::describe;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::{
    Api,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::connection::Connection;
use crate::metrics::Metrics;
use crate::shared_record::SharedRecord;

/// Between two events: a fifth of the rate that the kubelet allows itself. 250 pods are all told within half a minute.
const GAP: Duration = Duration::from_millis(100);
/// Between looks for a notice, and after a failure.
const IDLE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);
/// Letters of a workload's name in that of an event.
const MAX_WORKLOAD: usize = 200;

pub struct Writer {
    connection: Connection,
    node: String,
    record: SharedRecord,
    metrics: Metrics,
}

impl Writer {
    pub fn new(connection: Connection, node: String, record: SharedRecord, metrics: Metrics) -> Self {
        Self { connection, node, record, metrics }
    }

    /// Notices wait in the record while the pod watch is not `up`, since writing them would fail too.
    pub async fn run(self, mut up: watch::Receiver<bool>) -> Infallible {
        let mut failing = false;
        loop {
            up.wait_for(|up| *up).await.ok();
            let Some(notice) = self.record.read(|record, now| record.next_notice(now)) else {
                sleep(IDLE).await;
                continue;
            };
            let result = timeout(TIMEOUT, self.write(&notice)).await.unwrap_or_else(|late| Err(late.into()));
            self.metrics.event_written(result.is_ok());
            if let (Err(error), false) = (&result, failing) {
                tracing::warn!(problem = describe(error), "Kubernetes events are not being written");
            }
            failing = result.is_err();
            sleep(if failing { IDLE } else { GAP }).await;
        }
    }

    /// One event is kept up to date, so that a long wait takes one line of `kubectl describe`.
    async fn write(&self, notice: &Notice) -> Result<()> {
        let Notice { pod, subject, reason, message, first, count } = notice;
        let (api, now) = (Api::<Event>::namespaced(self.connection.client().await?, &pod.namespace), Timestamp::now());
        let mut about = json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid});
        let (name, kind) = match subject {
            // A pod's own name may take all the room that there is in an event's.
            Subject::Pod => (format!("cripace.{}.{:x}", pod.uid, first.as_nanos()), "Normal"),
            Subject::Workload(workload, owner) => {
                if let Some(it) = owner {
                    about = json!({"apiVersion": it.api_version, "kind": it.kind, "name": it.name, "uid": it.uid});
                }
                // Every node picks the same name, so the API server keeps the first node's event alone.
                let workload: String = workload.rsplit('/').take(1).flat_map(str::chars).take(MAX_WORKLOAD).collect();
                (format!("cripace.{}.{}", reason.to_lowercase(), workload.trim_end_matches(['-', '.'])), "Warning")
            }
        };
        about["namespace"] = json!(pod.namespace);
        let now = format!("{now:.0}");
        if *count > 1 {
            let patch = Patch::Merge(json!({"message": message, "count": count, "lastTimestamp": now}));
            match api.patch(&name, &PatchParams::default(), &patch).await {
                // It has expired, or its first write failed.
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                result => return Ok(result.map(drop)?),
            }
        }
        let event = serde_json::from_value(json!({
            "metadata": {"name": name, "namespace": pod.namespace},
            "involvedObject": about,
            "source": {"component": "cripace", "host": self.node},
            "reportingComponent": "cripace",
            "reportingInstance": self.node,
            "type": kind,
            "reason": reason,
            "message": message,
            "count": count,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }))?;
        match api.create(&PostParams::default(), &event).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            result => Ok(result.map(drop)?),
        }
    }
}
