//! What the replay of a recorded storm says of the other mode, beside what a run in that mode gave.

use clap::ValueEnum;
use comfy_table::{Table, presets::ASCII_MARKDOWN};
use cripace_core::{
    sim,
    storm::{Figures, Storm},
};

use crate::{policy::Policy, record::Results, scenario::Scenario, word};

const LEGEND: &str = "Each cell is the simulated figure and then the real one, as cripace recorded it in the first run \
    of the other mode. A run that was cut off has fewer kills than it would have had. A storm that \
    the model could not reproduce has no row.";

fn cells(simulated: &Figures, real: &Storm) -> [String; 4] {
    let real = real.summary();
    let pair = |simulated: Option<f32>, real: Option<f32>| {
        [simulated, real].map(|seconds| seconds.map_or("-".to_owned(), |it| format!("{it:.1}"))).join(", ")
    };
    [
        format!("{}, {}", simulated.kills, real.probe_kills),
        pair(Some(simulated.longest_wait_seconds), Some(real.longest_wait)),
        pair(simulated.median_up_seconds, real.median.map(|time| time.as_secs_f32())),
        pair(simulated.last_up_seconds, real.last.map(|time| time.as_secs_f32())),
    ]
}

/// `None` if no scenario has been run under both `observe` and `auto`.
pub fn section(results: &Results) -> Option<String> {
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN).set_header(["Scenario", "Forecast of", "Kills", "Longest wait", "Median", "Last"]);
    for scenario in Scenario::value_variants() {
        let recorded = |policy| results.of(*scenario, policy).into_iter().find_map(|run| run.recorded.as_ref());
        let Some((observed, paced)) = recorded(Policy::Observe).zip(recorded(Policy::Auto)) else { continue };
        let rows = [
            sim::replay(observed).simulated.map(|forecast| ("enforce", cells(&forecast.paced, paced))),
            sim::replay(paced).simulated.map(|forecast| ("observe", cells(&forecast.unpaced, observed))),
        ];
        for (mode, cells) in rows.into_iter().flatten() {
            table.add_row([word(scenario), mode.to_owned()].into_iter().chain(cells));
        }
    }
    (!table.is_empty()).then(|| format!("\n## Forecasts\n\n{LEGEND}\n\n{table}\n"))
}
