//! A storm's figures for each workload, and for each pod.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::words::{duration, number, or_dash, visible};
use crate::storm::{Phase, PodTrack, Storm};

/// A longer table starts out folded.
pub(super) const MAX_OPEN_ROWS: usize = 40;

pub(super) fn some(number: usize) -> String {
    if number == 0 { "–".to_owned() } else { number.to_string() }
}

/// When each service got its first replica and its last. It is left out where it would repeat the other figures.
pub(super) fn workloads(storm: &Storm) -> Markup {
    let mut workloads = BTreeMap::<&str, Vec<&PodTrack>>::new();
    storm.pods.iter().for_each(|pod| workloads.entry(&pod.workload).or_default().push(pod));
    html! { @if (2..storm.pods.len()).contains(&workloads.len()) {
        details open[workloads.len() <= MAX_OPEN_ROWS] { summary { "Workloads" } table {
            thead { tr {
                th.words { "Workload" }
                @for name in ["Pods up", "First up at", "All up at", "Longest wait", "Restarts"] { th { (name) } }
            } }
            tbody { @for (name, pods) in &workloads { tr {
                @let up: Vec<f32> = pods.iter().filter_map(|pod| pod.up_at()).collect();
                @let waits = pods.iter().map(|pod| pod.time_in(Phase::Waiting, storm.seconds));
                @let restarts = pods.iter().map(|pod| pod.restart_count).sum();
                td.words { (visible(name)) }
                td { (up.len()) " of " (pods.len()) }
                td { (or_dash(up.iter().copied().reduce(f32::min))) }
                td { (or_dash(up.iter().copied().reduce(f32::max).filter(|_| up.len() == pods.len()))) }
                td { (duration(waits.fold(0.0, f32::max))) }
                td.bad[restarts > 0] { (some(restarts)) }
            } } }
        } }
    } }
}

pub(super) fn pods(pods: &[&PodTrack], end: f32) -> Markup {
    html! {
        details open[pods.len() <= MAX_OPEN_ROWS] { summary { "Pods, in order of starting" } table {
            thead { tr {
                th { "#" } th.words { "Pod" }
                @for name in ["Arrived at", "Waiting", "Starting", "Time to up", "Refusals", "Restarts"] {
                    th { (name) }
                }
                th.words { "At the end" }
            } }
            tbody { @for (index, pod) in pods.iter().enumerate() { tr {
                td { (index + 1) }
                td.words {
                    (pod.full_name())
                    @if pod.exempt { small { "exempt" } }
                    @if let Some(limit) = &pod.would_hold { small { "would have waited for " (visible(limit)) } }
                    @if pod.lent_cores > 0.0 {
                        small { "borrowed up to " (number(pod.lent_cores)) " cores for " (duration(pod.lent_seconds)) }
                    }
                    @if let Some(note) = &pod.note {
                        @match pods[..index].iter().position(|earlier| earlier.note == pod.note) {
                            Some(first) => small { "same note as #" (first + 1) },
                            None => p { (visible(note)) },
                        }
                    }
                }
                td { (or_dash(pod.changes.first().map(|change| change.at))) }
                @for phase in [Phase::Waiting, Phase::Starting] {
                    td { (or_dash(Some(pod.time_in(phase, end)).filter(|time| *time > 0.0))) }
                }
                td { (or_dash(pod.time_to_up())) }
                td { (some(pod.refusals)) }
                td.bad[pod.restart_count > 0] { (some(pod.restart_count)) }
                td.outcome { (pod.changes.last().map_or("–", |change| change.phase.label())) }
            } } }
        } }
    }
}
