//! One page for the storms of many nodes.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{
    axis::{Axis, LEFT, WIDTH},
    bars::shorten,
    chart::key,
    felt,
    page::{DATE, account, document, figures},
    simulated,
    tables::{MAX_OPEN_ROWS, some},
    words::{clock, count, duration, visible},
};
use crate::{
    storm::{HeldDrain, Incident, Move, NodeStorm, Overview, Totals},
    text::count_seen,
};

/// Rows of a table, and nodes in the picture. The worst come first, and `--json` has them all.
const MAX_ROWS: usize = 200;
const MAX_NODES: usize = 40;
const ROW: f32 = 18.0;
/// Each mode's word, its class in the picture, and what it means.
const MODES: [(&str, &str, &str); 3] = [
    ("observe", "starting", "Not paced: only observed"),
    ("paused", "ended", "Not paced: paused"),
    ("enforce", "ready", "Paced"),
];

fn outcome(totals: &Totals) -> String {
    let waits = format!(", {} waited for up to {}", totals.held, duration(totals.longest_wait_seconds as f32));
    let deleted = format!(" Another {} had been moved or deleted before being up.", count(totals.deleted, "pod"));
    format!(
        "{} on {}: {} of {} up, {} killed by probes{}.{}",
        count(totals.storms, "storm"),
        count(totals.nodes, "node"),
        totals.up,
        count(totals.pods.saturating_sub(totals.deleted), "pod"),
        count_seen(totals.probe_kills, "start", totals.unwatched > 0),
        if totals.held > 0 { &waits } else { "" },
        if totals.deleted > 0 { &deleted } else { "" },
    )
}

fn kills(counted: usize, unwatched: bool) -> String {
    match (unwatched, counted) {
        (false, _) => counted.to_string(),
        (true, 0) => "unknown".to_owned(),
        (true, _) => format!("{counted} or more"),
    }
}

fn pods_and_kills(storm: &Overview) -> String {
    format!("{}, {}", count(storm.pods, "pod"), count_seen(storm.probe_kills, "kill", storm.unwatched))
}

fn sentences(incident: &Incident, mode: &str) -> Vec<String> {
    let storms = incident.storms.iter().filter(|storm| storm.overview.mode == mode);
    let comparisons: Vec<_> = storms.clone().map(|storm| &storm.comparison).collect();
    let unfinished = incident.totals.get(mode).map_or(0, |totals| totals.unfinished);
    let unfinished = (unfinished > 0)
        .then(|| format!("Not over when last recorded: {}. These figures are not final.", count(unfinished, "storm")));
    let mut states = BTreeMap::<&str, usize>::new();
    let is_unswitched = |it: &&NodeStorm| mode == "observe" && !["", "observing", "active"].contains(&&*it.state);
    storms.filter(is_unswitched).for_each(|storm| *states.entry(&storm.state).or_default() += 1);
    let unswitched = states.into_iter().map(|(state, storms)| {
        visible(&format!(
            "For {}, the cause was not observe mode: the node was in the state {state}.",
            count(storms, "storm")
        ))
    });
    unswitched.chain(unfinished).chain(simulated::sentences(mode, &comparisons)).collect()
}

fn moved(it: &Move) -> String {
    let (at, wait) = (clock(it.at, DATE), duration(it.wait_seconds as f32));
    visible(&format!("{at}: {} was moved from {}, where it had about {wait} more to wait.", it.pod, it.node))
}

fn held_total(drains: &[HeldDrain]) -> String {
    let pods = drains.iter().map(|it| it.held()).sum();
    format!("Held evictions: {} in {}.", count(pods, "pod"), count(drains.len(), "drain"))
}

fn held(it: &HeldDrain) -> String {
    let (at, longest) = (clock(it.began, DATE), duration(it.longest_hold_seconds() as f32));
    let sentences = [
        Some(format!("{at}: {} on {} kept serving for up to {longest} more.", count(it.held(), "pod"), it.node)),
        (it.forced() > 0).then(|| format!("{} went with no room, to keep within drain.maxHold.", it.forced())),
        (it.waiting() > 0).then(|| format!("When last recorded, it still held {}.", it.waiting())),
    ];
    visible(&sentences.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

/// What the page says first, for a terminal.
pub fn incident_findings(incident: &Incident) -> Vec<String> {
    let of_mode = |(mode, _, name): &(&str, &str, &str)| {
        let totals = incident.totals.get(*mode)?;
        let simulated = sentences(incident, mode).into_iter().map(|sentence| format!("  {sentence}"));
        Some([format!("{name}. {}", outcome(totals))].into_iter().chain(simulated))
    };
    let advice = incident.workloads.iter().flat_map(|it| it.advice.iter().map(|advice| (&it.name, &advice.text)));
    let advice = advice.take(MAX_OPEN_ROWS).map(|(name, text)| visible(&format!("{name}: {text}")));
    let total = (!incident.moves.is_empty()).then(|| format!("Moved: {}.", count(incident.moves.len(), "queued pod")));
    let moves = incident.moves.iter().take(MAX_OPEN_ROWS).map(|it| format!("  {}", moved(it)));
    let drains = &incident.held_drains;
    felt::lines(incident)
        .into_iter()
        .chain(MODES.iter().filter_map(of_mode).flatten())
        .chain((!drains.is_empty()).then(|| held_total(drains)))
        .chain(drains.iter().take(MAX_OPEN_ROWS).map(|it| format!("  {}", held(it))))
        .chain(incident.warnings.clone())
        .chain(total)
        .chain(moves)
        .chain(advice)
        .collect()
}

pub fn render_incident(incident: &Incident) -> String {
    let storms_times = incident.storms.iter().flat_map(|it| [it.overview.began_at(), it.overview.ended_at()]);
    let times = storms_times.chain(incident.held_drains.iter().flat_map(|it| [it.began, it.updated]));
    let (began, ended) = (times.clone().min().unwrap_or_default(), times.max().unwrap_or_default());
    let title = format!("{} on {}", count(incident.storms.len(), "storm"), count(incident.nodes, "node"));
    let body = html! {
        h1 { (title) }
        p.context { (clock(began, DATE)) " to " (clock(ended, DATE)) }
        @for warning in &incident.warnings { p { strong { (visible(warning)) } } }
        (felt::tables(incident))
        @for (mode, _, name) in MODES { @if let Some(totals) = incident.totals.get(mode) {
            h2 { (name) }
            (figures([
                ("Storms", format!("{} on {}", totals.storms, count(totals.nodes, "node")), false),
                ("Pods up", format!("{} of {}", totals.up, totals.pods.saturating_sub(totals.deleted)), false),
                ("Starts killed by probes", kills(totals.probe_kills, totals.unwatched > 0), totals.probe_kills > 0),
                ("Restarts", totals.restarts.to_string(), totals.restarts > 0),
                ("Pods that waited", totals.held.to_string(), false),
                ("Longest wait", duration(totals.longest_wait_seconds as f32), false),
            ]))
            ul { @for sentence in sentences(incident, mode) { li { (sentence) } } }
        } }
        @if !incident.held_drains.is_empty() {
            h2 { "Drains that waited for room" }
            details open[incident.held_drains.len() <= MAX_OPEN_ROWS] {
                summary { (held_total(&incident.held_drains)) }
                ul { @for it in incident.held_drains.iter().take(MAX_ROWS) { li { (held(it)) } } }
                (rest(incident.held_drains.len()))
            }
        }
        @if !incident.storms.is_empty() { (sections(incident, began, ended)) }
    };
    document(&format!("{title}, {}", clock(began, DATE)), body)
}

/// The parts of the page that need a storm.
fn sections(incident: &Incident, began: i64, ended: i64) -> Markup {
    html! {
        h2 { "When and where" }
        figure { (timeline(incident, began, ended)) }
        (storms(incident))
        @if !incident.moves.is_empty() {
            h2 { "Queued pods that were moved to other nodes" }
            details open[incident.moves.len() <= MAX_OPEN_ROWS] {
                summary { (count(incident.moves.len(), "pod")) }
                ul { @for it in &incident.moves { li { (moved(it)) } } }
            }
        }
        h2 { "Workloads, and advice for their owners" }
        (workloads(incident))
        h2 { "The worst storms, pod by pod" }
        @for storm in &incident.storms { @if let Some(detail) = &storm.detail {
            details.storm {
                summary {
                    (visible(&storm.node)) ", " (clock(detail.began, DATE)) ", " (visible(&detail.mode)) ": "
                    (pods_and_kills(&storm.overview))
                }
                (account(detail, &storm.comparison))
            }
        } }
    }
}

/// A row for each node, with a bar for each of its storms.
fn timeline(incident: &Incident, began: i64, ended: i64) -> Markup {
    let mut nodes: Vec<&str> = Vec::new();
    for storm in &incident.storms {
        if nodes.len() < MAX_NODES && !nodes.contains(&storm.node.as_str()) {
            nodes.push(&storm.node);
        }
    }
    nodes.sort_unstable();
    let (axis, top) = (Axis::new(ended.saturating_sub(began) as f32), 50.0);
    let bottom = top + ROW * nodes.len() as f32;
    let bar = |storm: &NodeStorm, y: f32| {
        let (from, it) = (storm.overview.began_at().saturating_sub(began) as f32, &storm.overview);
        let class = MODES.iter().find(|(mode, ..)| *mode == it.mode).map_or("waiting", |(_, class, _)| class);
        let span = from..from + it.seconds as f32;
        html! { g.pod {
            title { (pods_and_kills(it)) }
            (axis.block(&span, class, y, ROW - 4.0))
            @if it.probe_kills > 0 { (axis.block(&span, "restart", y + ROW - 7.0, 3.0)) }
        } }
    };
    let looks = MODES
        .into_iter()
        .filter(|(mode, ..)| incident.totals.contains_key(*mode))
        .map(|(mode, class, _)| (class, mode));
    html! {
        svg.chart viewBox={ "0 0 " (WIDTH) " " (bottom + 26.0) } role="img"
            aria-label="When each node had a storm. The table has the figures." {
            (key(looks.chain([("restart", "probes killed starts")])))
            (axis.grid(Some(began), top, bottom))
            @for (row, node) in nodes.iter().enumerate() {
                @let y = top + ROW * row as f32;
                text.name.end x=(LEFT - 8.0) y=(y + ROW / 2.0 - 2.0) { (shorten(&visible(node))) }
                @for storm in incident.storms.iter().filter(|storm| storm.node == *node) { (bar(storm, y)) }
            }
        }
        @if incident.nodes > nodes.len() { p.context { "The " (nodes.len()) " worst of " (incident.nodes) " nodes." } }
    }
}

fn rest(rows: usize) -> Markup {
    html! { @if rows > MAX_ROWS { p.context { "--json has the other " (rows - MAX_ROWS) "." } } }
}

fn storms(incident: &Incident) -> Markup {
    html! { details open[incident.storms.len() <= MAX_OPEN_ROWS] { summary { "Storms, the worst first" } table {
        thead { tr {
            th.words { "Node" }
            @for name in ["Pool", "Mode", "Began, UTC", "Lasted", "Pods up", "Kills", "Longest wait", "Simulated kills, unpaced / paced"] {
                th { (name) }
            }
        } }
        tbody { @for NodeStorm { node, pool, overview: it, comparison, deleted, .. } in incident.storms.iter().take(MAX_ROWS) { tr {
            td.words { (visible(node)) }
            td { @if pool.is_empty() { "–" } @else { (visible(pool)) } }
            td { (visible(&it.mode)) }
            td { (clock(it.began_at(), "%m-%d %H:%M:%S")) }
            td { (duration(it.seconds as f32)) @if it.ongoing { " or more" } }
            td { (it.up) " of " (it.pods.saturating_sub(*deleted)) }
            td.bad[it.probe_kills > 0] { @if it.unwatched { (kills(it.probe_kills, true)) } @else { (some(it.probe_kills)) } }
            td { (duration(it.longest_wait_seconds as f32)) }
            td { @if let Some(it) = &comparison.simulated { (it.unpaced.kills) " / " (it.paced.kills) } @else { "–" } }
        } } }
    } (rest(incident.storms.len())) } }
}

fn workloads(incident: &Incident) -> Markup {
    html! { table {
        thead { tr {
            th.words { "Workload" }
            @for name in ["Pods", "Kills, not paced", "Kills, paced", "Longest wait"] { th { (name) } }
        } }
        tbody { @for it in incident.workloads.iter().take(MAX_ROWS) { tr {
            td.words { (visible(&it.name)) @for advice in &it.advice { p { (visible(&advice.text)) } } }
            td { (it.pods) }
            @for kills in [it.unpaced_kills, it.paced_kills] { td.bad[kills > 0] { (some(kills)) } }
            td { (duration(it.longest_wait_seconds)) }
        } } }
    } (rest(incident.workloads.len())) }
}
