//! The page: headline figures, findings, the chart and the tables.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    chart::chart,
    findings::findings,
    storm::{Phase, Pod, Storm},
    summary::Summary,
    tables,
    words::{count, duration, number, or_dash, visible},
};

pub fn render(storm: &Storm) -> String {
    let summary = storm.summary();
    // In this order the waves show. Pods that never started come last.
    let started = |pod: &Pod| pod.changes.iter().find(|it| it.phase == Phase::Starting).map_or(f32::MAX, |it| it.at);
    let mut pods: Vec<&Pod> = storm.pods.iter().collect();
    pods.sort_by(|a, b| started(a).total_cmp(&started(b)));
    let (node, began) = (visible(&storm.node), storm.clock(0.0, "%Y-%m-%d %H:%M:%S UTC"));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Storm on " (node) ", " (began) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "Storm of " (count(summary.pods + storm.omitted_pods, "pod")) " on " (node) }
                p.context {
                    (began) " · " (duration(storm.seconds)) " · " (number(storm.cores))
                    @if storm.cores == 1.0 { " core · " } @else { " cores · " }
                    @match storm.mode.as_str() {
                        "enforce" => "paced by cripace",
                        "observe" => strong { "not paced: cripace was in observe mode" },
                        "paused" => strong { "not paced: cripace was paused" },
                        other => (visible(other)),
                    }
                }
                (figures(&summary))
                ul { @for finding in findings(storm, &summary) { li { (finding) } } }
                figure { (chart(storm, &pods, &summary)) }
                (tables::workloads(storm))
                (tables::pods(&pods, storm.seconds))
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

fn figures(summary: &Summary) -> Markup {
    let figures = [
        ("Pods up", format!("{} of {}", summary.up, summary.pods), false),
        ("Restarts", summary.restarts.to_string(), summary.restarts > 0),
        ("Pods that waited", summary.held.to_string(), false),
        ("Longest wait", duration(summary.longest_wait), false),
        ("Median time to up", or_dash(summary.median_up), false),
        ("Longest time to up", or_dash(summary.slowest_up), false),
    ];
    html! { dl { @for (name, value, bad) in figures { div { dt { (name) } dd.bad[bad] { (value) } } } } }
}
