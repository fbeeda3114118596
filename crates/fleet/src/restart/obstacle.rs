//! What keeps a kubelet from being restarted, in words, and what an operator can do about it.

use std::fmt::{self, Display, Formatter};

use cripace_core::annotations::RESTART_ANYWAY;
use serde::Serialize;

/// How many obstacles a node's reason names.
const NAMED: usize = 3;

/// Names are written as `namespace/name`. `kubectl cripace rollout plan --json` prints these, so programs depend on them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Obstacle {
    /// The Service would have no endpoint for up to so many `seconds`.
    Service {
        service: String,
        pod: String,
        seconds: u32,
    },
    /// The same on this node alone, which matters under a traffic policy of `Local`.
    LocalService {
        service: String,
        pod: String,
        seconds: u32,
    },
    /// So many of the budget's `pods` would not be Ready, which is more than it allows.
    Budget {
        budget: String,
        pod: String,
        pods: usize,
        allowed: usize,
        seconds: u32,
    },
    /// The kubelet would fail the pod.
    Misfit {
        pod: String,
        why: String,
    },
    /// The kubelet would take the pod's startup probe as passed.
    Starting {
        pod: String,
    },
    /// The kubelet would never again restart a container of the pod, because of a fault in 1.35.0 to 1.35.3.
    Sidecar {
        pod: String,
    },
    Paused,
}

impl Obstacle {
    /// Whether it only takes pods out of service for a moment. No other can be accepted.
    pub fn is_interruption(&self) -> bool {
        matches!(self, Self::Service { .. } | Self::LocalService { .. } | Self::Budget { .. })
    }

    /// `node` is the one that it keeps waiting.
    pub fn remedy(&self, node: &str) -> String {
        let annotate = |what: String| format!("To accept that: kubectl annotate {what} {RESTART_ANYWAY}=true");
        let split = |name: &str| name.split_once('/').map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap_or_default();
        match self {
            Self::Service { service, .. } | Self::LocalService { service, .. } => {
                let (namespace, name) = split(service);
                annotate(format!("service {name} -n {namespace}"))
            }
            Self::Budget { budget, .. } => annotate(format!("namespace {}", split(budget).0)),
            Self::Misfit { .. } => "Change the Node so that the pod fits again, or replace the pod.".to_owned(),
            Self::Starting { .. } => "This passes when the pod has started.".to_owned(),
            Self::Sidecar { .. } => "Upgrade the kubelet to 1.35.4 or later, or move the pod.".to_owned(),
            Self::Paused => format!("To end that: kubectl cripace resume --node {node}, which names any other switch."),
        }
    }
}

impl Display for Obstacle {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service { service, pod, seconds } => write!(
                out,
                "the pod {pod} is in the Service {service}, which would have no endpoint for up to {seconds} s"
            ),
            Self::LocalService { service, pod, seconds } => write!(
                out,
                "the pod {pod} is in the Service {service}, whose local traffic would be dropped for up to {seconds} s"
            ),
            Self::Budget { budget, pod, pods, allowed, .. } => write!(
                out,
                "the pod {pod} has the disruption budget {budget}, which would lose {pods} and allows {allowed}"
            ),
            Self::Misfit { pod, why } => write!(out, "the kubelet would fail the pod {pod}, because {why}"),
            Self::Starting { pod } => write!(out, "the pod {pod} has yet to pass its startup probe"),
            Self::Sidecar { pod } => write!(
                out,
                "the pod {pod} has a sidecar with a startup probe, so this kubelet would stop restarting its containers"
            ),
            Self::Paused => write!(out, "the node is paused"),
        }
    }
}

/// The reason that a waiting node gives. The way to the remedies comes first, since a long reason is cut short.
pub fn summary(obstacles: &[Obstacle]) -> String {
    let mut named: Vec<String> = obstacles.iter().take(NAMED).map(Obstacle::to_string).collect();
    named.extend((obstacles.len() > NAMED).then(|| format!("and {} more", obstacles.len() - NAMED)));
    format!("`kubectl cripace rollout plan` says what to do about this: {}", named.join("; "))
}
