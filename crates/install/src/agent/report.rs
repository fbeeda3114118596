//! Tells the cluster how the node stands, and takes the start-up taint off. Nothing waits for this.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cripace_fleet::{ask_unless_outrun, nodes::STATE_LABEL};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::json;
use tokio::{sync::watch, time::timeout};

use super::{
    api::call,
    phase::{Phase, Report},
};

/// Characters in an event's message.
const MAX_MESSAGE: usize = 1000;

pub struct Reporter {
    pub client: Client,
    pub pod: String,
    pub node: watch::Receiver<Option<Node>>,
    pub taint: Option<(String, Duration)>,
}

impl Reporter {
    pub async fn run(self, sender: watch::Sender<Report>, period: Duration) {
        let (began, mut told, mut reports) = (Instant::now(), None, sender.subscribe());
        loop {
            let phase = reports.borrow().phase;
            let stuck = self.untaint(phase, began).await.err().map(|error| format!("{error:#}"));
            sender.send_if_modified(|report| std::mem::replace(&mut report.stuck_taint, stuck) != report.stuck_taint);
            let report = reports.borrow_and_update().clone();
            if told.as_ref() != Some(&report) {
                match self.tell(told.as_ref(), &report).await {
                    Ok(()) => told = Some(report),
                    Err(error) => tracing::warn!(problem = format!("{error:#}"), "cannot report to the API server"),
                }
            }
            if let Ok(Err(_)) = timeout(period, reports.changed()).await {
                return;
            }
        }
    }

    /// The label is on the pod, so that nothing is left on the Node when the pod has gone.
    async fn tell(&self, old: Option<&Report>, new: &Report) -> Result<()> {
        let Report { phase, detail, rejected, warning, stuck_taint, .. } = new;
        tracing::info!(state = new.state().word(), detail, rejected, warning, stuck_taint);
        let pods = Api::<Pod>::default_namespaced(self.client.clone());
        let label = Patch::Merge(json!({"metadata": {"labels": {STATE_LABEL: new.state().word()}}}));
        call(pods.patch(&self.pod, &PatchParams::default(), &label)).await?;
        if !phase.is_passing() && old.is_none_or(|old| old.phase != *phase) {
            let capital = |word: &str| word[..1].to_uppercase() + &word[1..];
            self.event(&phase.word().split('-').map(capital).collect::<String>(), phase.is_well(), detail).await?;
        }
        let old = old.cloned().unwrap_or_default();
        for (reason, problem, before) in [
            ("SettingsWarning", warning, old.warning),
            ("SettingsRejected", rejected, old.rejected),
            ("TaintStuck", stuck_taint, old.stuck_taint),
        ] {
            if let Some(problem) = problem.as_ref().filter(|_| *problem != before) {
                self.event(reason, false, problem).await?;
            }
        }
        Ok(())
    }

    async fn event(&self, reason: &str, is_well: bool, message: &str) -> Result<()> {
        let Some(name) = self.node.borrow().as_ref().map(ResourceExt::name_any) else { return Ok(()) };
        let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let event = serde_json::from_value(json!({
            "metadata": {"generateName": "cripace-"},
            // As the kubelet's own events do, this gives the name as the UID, which `kubectl describe` looks for.
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": name, "uid": name},
            "source": {"component": "cripace-agent", "host": name},
            "type": if is_well { "Normal" } else { "Warning" },
            "reason": format!("Cripace{reason}"),
            "message": message.chars().take(MAX_MESSAGE).collect::<String>(),
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        }))?;
        let events = Api::<Event>::namespaced(self.client.clone(), "default");
        call(events.create(&PostParams::default(), &event)).await.map(drop)
    }

    /// An unpaced node is better than one that takes no pods, so failure and time-out count as the end too.
    async fn untaint(&self, phase: Phase, began: Instant) -> Result<()> {
        let is_due = |(_, patience): &&(String, Duration)| !phase.is_passing() || began.elapsed() >= *patience;
        let Some((key, _)) = self.taint.as_ref().filter(is_due) else { return Ok(()) };
        let Some(node) = self.node.borrow().clone() else { return Ok(()) };
        let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        let (ours, others): (Vec<_>, Vec<_>) = taints.partition(|taint| taint.key == *key);
        if ours.is_empty() {
            return Ok(());
        }
        // The list is replaced whole, so the version guards the taints that others have added since.
        let patch = json!({"metadata": {"resourceVersion": node.resource_version()}, "spec": {"taints": others}});
        let nodes = Api::<Node>::all(self.client.clone());
        let patched =
            ask_unless_outrun(nodes.patch(&node.name_any(), &PatchParams::default(), &Patch::Merge(patch))).await;
        if patched
            .with_context(|| format!("the node takes no pods, because the taint {key} cannot be taken off"))?
            .is_some()
        {
            tracing::info!(key, "the start-up taint is off");
        }
        Ok(())
    }
}
