//! One storm's page: headline figures, findings, the chart and the tables.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    chart::{chart, in_order},
    findings::findings,
    simulated, tables,
    words::{clock, count, duration, number, or_dash, visible},
};
use crate::storm::{Comparison, Storm};

pub(super) const DATE: &str = "%Y-%m-%d %H:%M:%S UTC";

pub fn render(storm: &Storm, comparison: &Comparison) -> String {
    let (node, began) = (visible(&storm.node), clock(storm.began, DATE));
    let body = html! {
        h1 { "Storm of " (count(storm.pods.len().saturating_add(storm.omitted_pods), "pod")) " on " (node) }
        p.context {
            (began) " · " (duration(storm.seconds)) " · " (number(storm.cores))
            @if storm.cores == 1.0 { " core · " } @else { " cores · " }
            @match storm.mode.as_str() {
                "enforce" => "paced by cripace",
                "observe" => strong { "not paced: cripace only observed" },
                "paused" => strong { "not paced: cripace was paused" },
                other => (visible(other)),
            }
        }
        (account(storm, comparison))
    };
    document(&format!("Storm on {node}, {began}"), body)
}

pub(super) fn account(storm: &Storm, comparison: &Comparison) -> Markup {
    let summary = storm.summary();
    let simulated = simulated::sentences(&storm.mode, &[comparison]);
    html! {
        (figures([
            ("Pods up", format!("{} of {}", summary.up, summary.pods - summary.deleted), false),
            ("Restarts", summary.restarts.to_string(), summary.restarts > 0),
            ("Pods that waited", summary.held.to_string(), false),
            ("Longest wait", duration(summary.longest_wait), false),
            ("Median time to up", or_dash(summary.median_up), false),
            ("Longest time to up", or_dash(summary.slowest_up), false),
        ]))
        ul { @for finding in findings(storm, &summary).into_iter().chain(simulated) { li { (finding) } } }
        figure { (chart(storm)) }
        (tables::workloads(storm))
        (tables::pods(&in_order(storm), storm.seconds))
    }
}

/// Each has a name, a value, and whether that is bad.
pub(super) fn figures<const N: usize>(figures: [(&str, String, bool); N]) -> Markup {
    html! { dl { @for (name, value, bad) in figures { div { dt { (name) } dd.bad[bad] { (value) } } } } }
}

pub(super) fn document(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) (PreEscaped(include_str!("chart.css"))) }
            }
            body {
                (body)
                footer {
                    "A pod arrives with the kubelet's first call for it. It is up when it is Ready or, where no probe "
                    "or API server can tell, when its CPU use settles. "
                    "Drawn by cripace " (env!("CARGO_PKG_VERSION")) "."
                }
            }
        }
    };
    page.into_string()
}
