//! Stacks the legend, the bars and the panels into one picture.

use maud::{Markup, PreEscaped, html};

use super::{
    axis::{Axis, LEFT, WIDTH},
    bars::{bars, lanes},
    panels::{self, panels},
    words::visible,
};
use crate::storm::{Phase, PodTrack, Storm};

/// Room for the axis's labels, between two parts, and for a line of text.
const TOP: f32 = 24.0;
const BOTTOM: f32 = 26.0;
const GAP: f32 = 20.0;
const LINE: f32 = 26.0;

/// The pods in the order in which they started, which makes the waves show. Pods that never started come last.
pub(super) fn in_order(storm: &Storm) -> Vec<&PodTrack> {
    let mut pods: Vec<&PodTrack> = storm.pods.iter().collect();
    pods.sort_by(|a, b| a.started_at().unwrap_or(f32::MAX).total_cmp(&b.started_at().unwrap_or(f32::MAX)));
    pods
}

/// The picture of one storm, and its height.
fn draw(storm: &Storm, axis: Axis) -> (Markup, f32) {
    let mut parts = vec![bars(&in_order(storm), storm.seconds, axis), lanes(storm, &storm.summary().limits, axis)];
    if !storm.series.is_empty() {
        parts.extend(panels(storm).iter().map(|panel| (panel.draw(storm, axis), panels::HEIGHT)));
    }
    let (parts, height) = stack(parts, GAP);
    let grid = axis.grid(Some(storm.began).filter(|began| *began != 0), TOP, TOP + height);
    (html! { (grid) g transform={ "translate(0 " (TOP) ")" } { (parts) } }, TOP + height + BOTTOM)
}

fn stack(parts: impl IntoIterator<Item = (Markup, f32)>, gap: f32) -> (Markup, f32) {
    let (mut top, mut placed) = (0.0, Vec::new());
    for (part, height) in parts.into_iter().filter(|(_, height)| *height > 0.0) {
        placed.push((part, top));
        top += height + gap;
    }
    (html! { @for (part, y) in placed { g transform={ "translate(0 " (y) ")" } { (part) } } }, (top - gap).max(0.0))
}

/// For a page.
pub(super) fn chart(storm: &Storm) -> Markup {
    let (picture, height) = stack([legend(std::slice::from_ref(storm)), draw(storm, Axis::new(storm.seconds))], 0.0);
    html! {
        svg.chart viewBox={ "0 0 " (WIDTH) " " (height) } role="img"
            aria-label="Each pod's phases, above the node's CPU, pressure and limits. The table has the figures." {
            (picture)
        }
    }
}

/// A file with the storms one above another, on one time axis.
pub fn svg(storms: &[Storm]) -> String {
    let axis = Axis::new(storms.iter().map(|storm| storm.seconds).fold(0.0, f32::max));
    let titled = storms.iter().flat_map(|storm| {
        [(html! { text.title x=(LEFT) y=(LINE / 2.0) { (visible(&storm.heading())) } }, LINE), draw(storm, axis)]
    });
    let (picture, height) = stack([legend(storms)].into_iter().chain(titled), 0.0);
    let file = html! {
        svg.chart xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (WIDTH) " " (height) } font-family="sans-serif" {
            style { (PreEscaped(include_str!("chart.css"))) }
            rect width="100%" height="100%" fill="#fff" {}
            (picture)
        }
    };
    file.into_string()
}

/// Only what the storms have.
fn legend(storms: &[Storm]) -> (Markup, f32) {
    let pods = || storms.iter().flat_map(|storm| &storm.pods);
    let seen = |phase: &Phase| pods().flat_map(|pod| &pod.changes).any(|change| change.phase == *phase);
    let restart = pods().any(|pod| !pod.restarts.is_empty()).then_some(("restart", "restart"));
    (key(Phase::ALL.into_iter().filter(seen).map(|phase| (phase.into_str(), phase.label())).chain(restart)), LINE)
}

/// A swatch for each class, with its name.
pub(super) fn key(looks: impl Iterator<Item = (&'static str, &'static str)>) -> Markup {
    const LETTER: f32 = 6.2;
    let placed = looks.scan(LEFT, |x, (class, name)| {
        Some((std::mem::replace(x, *x + 34.0 + LETTER * name.len() as f32).round(), class, name))
    });
    html! { @for (x, class, name) in placed {
        @let width = if class == "restart" { 3.0 } else { 14.0 };
        rect class=(class) x=(x + 14.0 - width) y="7" width=(width) height="10" {}
        text x=(x + 19.0) y="12" { (name) }
    } }
}
