//! The table with which a report begins: what the users of the workloads felt.

use maud::{Markup, html};

use super::words::{count, duration, visible};
use crate::{
    storm::{Felt, Incident, Seconds},
    text,
};

/// So many workloads have a row of their own. `--json` has them all.
const MAX_WORKLOADS: usize = 10;
/// Each key of `Incident::felt`, its title, and the heading of its simulated figures.
const GROUPS: [(&str, &str, &str); 4] = [
    ("observe", "What users felt of the storms that were only observed", "With pacing (simulated)"),
    ("paused", "What users felt of the storms that began in a pause", "With pacing (simulated)"),
    ("enforce", "What users felt of the storms that were paced", "Without pacing (simulated)"),
    ("held", "What users felt of the drains whose evictions were held", "Forecast"),
];

fn row(name: String, it: Seconds) -> [String; 3] {
    let time = |seconds: f64, unfinished: bool| duration(seconds as f32) + if unfinished { " or more" } else { "" };
    let simulated = it.simulated.map_or("no forecast".to_owned(), |seconds| time(seconds, it.simulated_unfinished));
    [name, time(it.measured, it.unfinished), simulated]
}

fn rows(felt: &Felt) -> Vec<[String; 3]> {
    let plain = |measured: &str| ["Workloads with no Ready pod", measured, ""].map(str::to_owned);
    let mut rows = match &felt.unserved {
        None => vec![plain("unknown")],
        Some(all) if all.is_empty() => vec![plain("none")],
        Some(all) => {
            let total = all.iter().map(|(_, it)| *it).fold(Seconds::default(), Seconds::plus);
            let each = all.iter().take(MAX_WORKLOADS).map(|(name, it)| row(format!("- {}", visible(name)), *it));
            let title = format!("{} with no Ready pod, in all", count(all.len(), "workload"));
            [row(title, total)].into_iter().chain(each).collect()
        }
    };
    rows.push(row("Pods out of service, in all".to_owned(), felt.out_of_service));
    rows.push(row("The longest drain or storm, until its last pod was Ready".to_owned(), felt.longest_evacuation));
    rows
}

fn groups(incident: &Incident) -> impl Iterator<Item = (&'static str, &'static str, &Felt)> {
    GROUPS.into_iter().filter_map(|(key, title, other)| Some((title, other, incident.felt.get(key)?)))
}

pub(super) fn lines(incident: &Incident) -> Vec<String> {
    let group = |(title, other, felt): (&str, &str, &Felt)| {
        let table = text::table(["", "MEASURED", &other.to_uppercase()], rows(felt));
        let lines = table.lines().chain(felt.unseen.iter().map(String::as_str)).map(|line| format!("  {line}"));
        Vec::from_iter([format!("{title}:")].into_iter().chain(lines).chain([String::new()]))
    };
    groups(incident).flat_map(group).collect()
}

pub(super) fn tables(incident: &Incident) -> Markup {
    html! { @for (title, other, felt) in groups(incident) {
        h2 { (title) }
        table {
            thead { tr { th {} th { "Measured" } th { (other) } } }
            tbody { @for [name, measured, simulated] in rows(felt) { tr { td.words { (name) } td { (measured) } td { (simulated) } } } }
        }
        @for sentence in &felt.unseen { p.context { (sentence) } }
    } }
}
