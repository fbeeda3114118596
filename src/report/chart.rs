//! Stacks the legend, the bars and the panels into one picture.

use maud::{Markup, html};

use super::{
    axis::{Axis, WIDTH},
    bars::{bars, lanes},
    panels::{self, panels},
    storm::{Phase, Pod, Storm},
    summary::Summary,
};

/// Room for the axis's labels, and between two parts.
const TOP: f32 = 24.0;
const BOTTOM: f32 = 26.0;
const GAP: f32 = 20.0;

pub(super) fn chart(storm: &Storm, pods: &[&Pod], summary: &Summary) -> Markup {
    let axis = Axis::of(storm);
    let mut parts = vec![bars(pods, storm.seconds, axis), lanes(storm, &summary.limits, axis)];
    if !storm.series.is_empty() {
        parts.extend(panels(storm).iter().map(|panel| (panel.draw(storm, axis), panels::HEIGHT)));
    }
    let mut bottom = TOP - GAP;
    let mut placed = Vec::new();
    for (part, height) in parts.into_iter().filter(|(_, height)| *height > 0.0) {
        placed.push((part, bottom + GAP));
        bottom += GAP + height;
    }
    let bottom = bottom.max(TOP);
    html! {
        (legend(storm))
        svg.chart viewBox={ "0 0 " (WIDTH) " " (bottom + BOTTOM) } role="img"
            aria-label="Each pod's phases, above the node's CPU, pressure and limits. The table has the figures." {
            (axis.grid(storm, TOP, bottom))
            @for (part, y) in placed { g transform={ "translate(0 " (y) ")" } { (part) } }
        }
    }
}

/// Only what the storm has.
fn legend(storm: &Storm) -> Markup {
    let seen = |phase: &Phase| storm.pods.iter().flat_map(|pod| &pod.changes).any(|change| change.phase == *phase);
    let restart = storm.pods.iter().any(|pod| !pod.restarts.is_empty()).then_some(("restart", "restart"));
    let looks = Phase::ALL.into_iter().filter(seen).map(|phase| (phase.word(), phase.label())).chain(restart);
    html! {
        figcaption { @for (class, name) in looks {
            @let width = if class == "restart" { 3 } else { 14 };
            span { svg width=(width) height="10" { rect class=(class) width=(width) height="10" {} } (name) }
        } }
    }
}
