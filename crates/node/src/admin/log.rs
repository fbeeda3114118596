//! One line for each decision that matters. Names are quoted and escaped, since users choose them.

use std::time::Duration;

use cripace_core::{
    pacer::{Answer, Effect, Outcome, PodSpec, Release, Repayment},
    record::Milestone,
    storm::Overview,
};

/// A shorter hold is not worth a line.
const NOTABLE: Duration = Duration::from_secs(1);

fn name(pod: &PodSpec) -> String {
    format!("{}/{}", pod.namespace, pod.name)
}

fn seconds(time: &Duration) -> f64 {
    (time.as_secs_f64() * 10.0).round() / 10.0
}

pub fn storm(storm: &Overview, what: &str) {
    let Overview { began, seconds, mode, pods, up, held, longest_wait_seconds, restarts, probe_kills, .. } = storm;
    let would_hold = storm.would_hold();
    tracing::info!(
        began,
        seconds,
        mode,
        pods,
        up,
        held,
        longest_wait_seconds,
        restarts,
        probe_kills,
        unwatched = storm.unwatched,
        would_hold,
        "{what}"
    );
}

pub fn milestone(milestone: &Milestone) {
    match milestone {
        Milestone::WouldHold { pod, limit } => {
            tracing::info!(pod = name(pod), limit = limit.into_str(), "would have held")
        }
        Milestone::Killed { pod, container, after } => {
            tracing::warn!(
                pod = name(pod),
                container = &**container,
                seconds = seconds(after),
                "a probe killed a start"
            );
        }
        Milestone::StormOver(over) => storm(&Overview::new(over, false), "storm over"),
        Milestone::Admitted { .. } | Milestone::Up { .. } | Milestone::Expired { .. } | Milestone::StormBegan => {}
    }
}

pub fn effect(effect: &Effect) {
    match effect {
        Effect::Release { answer: Answer { kind, pod, held, limit, .. }, reason }
            if *held >= NOTABLE || matches!(reason, Release::Deadline | Release::Overdue) =>
        {
            let (call, reason, limit) = (kind.method(), reason.into_str(), limit.map(|it| it.into_str()));
            tracing::info!(pod = name(pod), call, held_seconds = seconds(held), reason, limit, "released");
        }
        Effect::Refuse { answer: Answer { kind, pod, held, limit, .. }, reason, .. } => {
            let (call, reason, limit) = (kind.method(), reason.into_str(), limit.map(|it| it.into_str()));
            tracing::info!(pod = name(pod), call, held_seconds = seconds(held), reason, limit, "refused");
        }
        Effect::Settled { pod, outcome: Outcome::Expired, took } => {
            tracing::warn!(pod = name(pod), seconds = seconds(took), "slot expired");
        }
        Effect::Settled { pod, outcome, took } => {
            tracing::info!(pod = name(pod), seconds = seconds(took), outcome = outcome.into_str(), "settled");
        }
        Effect::Repay { loan, reason, lasted } if loan.peak > 0.0 && *reason != Repayment::Failed => {
            let (container, cores) = (&*loan.container, (loan.peak * 100.0).round() / 100.0);
            tracing::info!(
                pod = name(&loan.pod),
                container,
                cores,
                seconds = seconds(lasted),
                reason = reason.into_str(),
                "repaid"
            );
        }
        Effect::Slowed(signal) => tracing::info!(signal = signal.into_str(), "pressure has lowered the rate"),
        _ => {}
    }
}
