//! A bar for each pod, and a lane for each limit that held some.

use std::ops::Range;

use maud::{Markup, html};

use super::{
    axis::{Axis, LEFT},
    words::{duration, visible},
};
use crate::storm::{Phase, PodTrack, Storm};

/// Bars are thinned to fit this height, so that the node's panels stay on the same screen.
const HEIGHT: f32 = 520.0;
const MAX_ROW: f32 = 20.0;
/// Thinner rows have no room for names. Some are numbered instead, as in the table.
const NAMED_ROW: f32 = 12.0;
const MAX_LETTERS: usize = 36;
const LANE: f32 = 16.0;

/// The picture, and its height.
pub(super) fn bars(pods: &[&PodTrack], end: f32, axis: Axis) -> (Markup, f32) {
    // Whole pixels, or thin rows would come out uneven.
    let row = (HEIGHT / pods.len().max(1) as f32).floor().clamp(1.0, MAX_ROW);
    let bar = row - (row / 6.0).round();
    let numbered = if pods.len() > 125 { 25 } else { 10 };
    let picture = html! {
        @for (index, pod) in pods.iter().enumerate() {
            @let y = index as f32 * row;
            g.pod {
                title { (tooltip(pod, end)) }
                @for (change, span) in pod.spans(end) { (axis.block(&span, change.phase.into_str(), y, bar)) }
                @if row >= NAMED_ROW {
                    text.name.end x=(LEFT - 8.0) y=(y + bar / 2.0) { (shorten(&pod.full_name())) }
                } @else if index == 0 || (index + 1) % numbered == 0 {
                    text.tick.end x=(LEFT - 8.0) y=(y + bar / 2.0) { (index + 1) }
                }
            }
        }
        // These come last and may be taller than a row, so that one restart among hundreds of pods is seen.
        @for (index, pod) in pods.iter().enumerate() {
            @let height = bar.max(6.0);
            @for at in &pod.restarts {
                rect.restart x=(axis.x(*at) - 1.5) y=(index as f32 * row + (bar - height) / 2.0) width="3"
                    height=(height) {}
            }
        }
        @if row < NAMED_ROW {
            text.heading x="0" y="8" { "Pods" }
            text.tick x="0" y="26" { "in order of starting" }
        }
    };
    (picture, row * pods.len() as f32)
}

/// When each of `limits` held some pod. The picture, and its height.
pub(super) fn lanes(storm: &Storm, limits: &[(String, f32)], axis: Axis) -> (Markup, f32) {
    let picture = html! {
        @for (index, (limit, _)) in limits.iter().enumerate() {
            @let y = index as f32 * LANE;
            @if index == 0 { text.heading x="0" y="6" { "Waiting for" } }
            text.tick.end x=(LEFT - 8.0) y=(y + 6.0) { (shorten(&visible(limit))) }
            @for span in held_by(storm, limit) { (axis.block(&span, "lane", y + 2.0, 8.0)) }
        }
    };
    (picture, LANE * limits.len() as f32)
}

fn held_by(storm: &Storm, limit: &str) -> Vec<Range<f32>> {
    let spans = storm.pods.iter().flat_map(|pod| pod.spans(storm.seconds));
    let spans = spans.filter(|(change, _)| change.phase == Phase::Waiting && change.limit.as_deref() == Some(limit));
    let mut spans: Vec<_> = spans.map(|(_, span)| span).collect();
    spans.sort_by(|a, b| a.start.total_cmp(&b.start));
    spans.dedup_by(|next, joined| {
        let overlaps = next.start <= joined.end;
        if overlaps {
            joined.end = joined.end.max(next.end);
        }
        overlaps
    });
    spans
}

fn tooltip(pod: &PodTrack, end: f32) -> String {
    let phases = pod.spans(end).map(|(change, span)| {
        let limit = change.limit.as_ref().map(|limit| format!(" for {}", visible(limit))).unwrap_or_default();
        format!("\n{}: {}{limit}", duration(span.start), change.phase.label())
    });
    phases.fold(pod.full_name(), |text, line| text + &line)
}

/// The end of a name is what tells replicas apart.
pub(super) fn shorten(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    if letters.len() <= MAX_LETTERS {
        return name.to_owned();
    }
    let tail = 7;
    letters[..MAX_LETTERS - tail - 1].iter().chain(&['…']).chain(&letters[letters.len() - tail..]).collect()
}
