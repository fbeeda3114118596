//! One line for each decision that matters. Names are quoted and escaped, since users choose them.

use std::time::Duration;

use crate::pacer::{Answer, Effect, Outcome, PodSpec, Release};

/// A shorter hold is not worth a line.
const NOTABLE: Duration = Duration::from_secs(1);

pub fn effect(effect: &Effect) {
    let name = |pod: &PodSpec| format!("{}/{}", pod.namespace, pod.name);
    let seconds = |time: &Duration| (time.as_secs_f64() * 10.0).round() / 10.0;
    match effect {
        Effect::Release { answer: Answer { kind, pod, held, .. }, reason }
            if *held >= NOTABLE || matches!(reason, Release::Deadline | Release::Overdue) =>
        {
            let (call, reason) = (kind.method(), reason.word());
            tracing::info!(pod = name(pod), call, held_seconds = seconds(held), reason, "released");
        }
        Effect::Refuse { answer: Answer { kind, pod, held, .. }, reason, .. } => {
            let (call, reason) = (kind.method(), reason.word());
            tracing::info!(pod = name(pod), call, held_seconds = seconds(held), reason, "refused");
        }
        Effect::Settled { pod, outcome: Outcome::Expired, took } => {
            tracing::warn!(pod = name(pod), seconds = seconds(took), "slot expired");
        }
        Effect::Settled { pod, outcome, took } => {
            tracing::info!(pod = name(pod), seconds = seconds(took), outcome = outcome.word(), "settled");
        }
        Effect::Slowed(signal) => tracing::info!(signal = signal.word(), "pressure has lowered the rate"),
        _ => {}
    }
}
