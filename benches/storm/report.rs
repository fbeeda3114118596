//! Medians and ratios as Markdown, and a picture of each scenario.

use std::{fs, time::Duration};

use anyhow::Result;
use clap::ValueEnum;
use comfy_table::{Table, presets::ASCII_MARKDOWN};
use cripace_core::{report::svg, storm::PodTrack};

use crate::{
    driver::outcome::Damage,
    forecast, jvm,
    policy::Policy,
    record::{self, Results, Run},
    scenario::{Scenario, kind},
    word,
};

/// A time that never came, which sorts after all that did.
const NEVER: f64 = f64::INFINITY;

const LEGEND: &str = "Each figure is the median of a policy's runs, but for kills, failed Jobs and pods that showed \
    CreateContainerError, which are given for each run. \"no probe\" means that no probe could have killed a pod. Times \
    are seconds from the storm's creation until a pod is Ready or, for a Job's, has succeeded, and a dash is one that \
    never came or was not measured. Own start is that time from a pod's first start, for the median pod and the slowest; \
    \"solo\" is its own start on an empty node. \"Last in time\" says whether the last pod was up within 1.25 × the time \
    with no proxy + 10 s. The best fixed policy is the one whose last pod is up soonest, of those that never caused a \
    kill.\n";

/// The upper one of two in the middle, so that an even number of runs does not flatter.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(NEVER)
}

fn show(value: f64, decimals: usize) -> String {
    if value.is_finite() { format!("{value:.decimals$}") } else { "-".to_owned() }
}

struct Figures {
    damage: Vec<Damage>,
    ready: f64,
    first: f64,
    median: f64,
    last: f64,
    /// When the storm stopped being followed.
    end: f64,
    /// Of the median pod and of the slowest: in seconds, and as multiples of their solo times.
    own_start: [f64; 2],
    slowdown: [f64; 2],
    p99: f64,
}

impl Figures {
    fn of(runs: &[&Run], results: &Results) -> Self {
        let over_runs = |figure: &dyn Fn(&Run) -> f64| median(runs.iter().map(|run| figure(run)));
        let over_pods = |figure: &dyn Fn(&PodTrack) -> f64| {
            let slowest = over_runs(&|run| run.storm.pods.iter().map(figure).fold(0.0, f64::max));
            [over_runs(&|run| median(run.storm.pods.iter().map(figure))), slowest]
        };
        let seconds = |time: Option<Duration>| time.map_or(NEVER, |time| time.as_secs_f64());
        let own_start = |pod: &PodTrack| record::own_start(pod).unwrap_or(NEVER);
        // Probes come a second apart, so a shorter solo time is luck.
        let solo = |pod: &PodTrack| median(results.solo_starts(kind(&pod.name))).max(1.0);
        let slowdown = |pod: &PodTrack| if solo(pod).is_finite() { own_start(pod) / solo(pod) } else { NEVER };
        Self {
            damage: runs.iter().map(|run| run.damage).collect(),
            ready: over_runs(&|run| run.storm.summary().up as f64),
            first: over_runs(&|run| seconds(run.storm.summary().first)),
            median: over_runs(&|run| seconds(run.storm.summary().median)),
            last: over_runs(&|run| seconds(run.storm.summary().last)),
            end: over_runs(&|run| run.storm.seconds.into()),
            own_start: over_pods(&own_start),
            slowdown: over_pods(&slowdown),
            p99: over_runs(&|run| run.bystander_p99.unwrap_or(NEVER)),
        }
    }

    const HEADINGS: [&str; 11] = [
        "Kills",
        "Failed Jobs",
        "CreateContainerError",
        "Up",
        "First",
        "Median",
        "Last",
        "Last in time",
        "Own start",
        "× solo",
        "Bystander p99 ms",
    ];

    fn cells(&self, unpaced: Option<&Self>) -> [String; 11] {
        let each_run = |count: fn(&Damage) -> usize| {
            self.damage.iter().map(|run| count(run).to_string()).collect::<Vec<_>>().join(", ")
        };
        let could_be_killed = self.damage.iter().any(|run| run.killable || run.kills > 0);
        [
            if could_be_killed { each_run(|run| run.kills) } else { "no probe".to_owned() },
            each_run(|run| run.failed_jobs),
            each_run(|run| run.create_errors),
            show(self.ready, 0),
            show(self.first, 1),
            show(self.median, 1),
            show(self.last, 1),
            unpaced.and_then(|unpaced| self.in_time(unpaced)).unwrap_or("-".to_owned()),
            self.own_start.map(|it| show(it, 1)).join(" / "),
            self.slowdown.map(|it| show(it, 1)).join(" / "),
            show(self.p99 * 1000.0, 0),
        ]
    }

    /// An unpaced storm that was cut off gives only a least limit, which can be met and cannot be missed.
    fn in_time(&self, unpaced: &Self) -> Option<String> {
        let limit = 1.25 * unpaced.last.min(unpaced.end) + 10.0;
        match (self.last <= limit, unpaced.last.is_finite()) {
            (true, true) => Some(format!("yes (limit {limit:.1})")),
            (false, true) => Some(format!("NO (limit {limit:.1})")),
            (true, false) => Some(format!("yes (limit over {limit:.1})")),
            (false, false) => None,
        }
    }

    fn against(&self, baseline: Option<&Self>) -> String {
        let ratios = baseline.map(|base| [(self.median, base.median), (self.last, base.last), (self.p99, base.p99)]);
        let ratio = |(own, base): (f64, f64)| show(if base.is_finite() { own / base } else { NEVER }, 2);
        ratios.map_or("-".to_owned(), |ratios| ratios.map(ratio).join(" / "))
    }
}

/// One run's figures, against the runs with no proxy so far.
pub fn line(run: &Run, results: &Results) -> String {
    let unpaced = results.of(run.scenario, Policy::None);
    let unpaced = (run.policy != Some(Policy::None) && !unpaced.is_empty()).then(|| Figures::of(&unpaced, results));
    let figures = Figures::HEADINGS.iter().zip(Figures::of(&[run], results).cells(unpaced.as_ref()));
    figures.map(|(heading, cell)| format!("{heading} {cell}")).collect::<Vec<_>>().join("; ")
}

fn table(policies: &[(Policy, Vec<&Run>)], results: &Results) -> Table {
    let rows: Vec<_> = policies.iter().map(|(policy, runs)| (*policy, Figures::of(runs, results))).collect();
    let no_proxy = rows.iter().find(|(policy, _)| *policy == Policy::None);
    let sound = |figures: &Figures| figures.last.is_finite() && figures.damage.iter().all(|run| run.kills == 0);
    let fixed = rows.iter().filter(|(policy, figures)| policy.is_fixed() && sound(figures));
    let best_fixed = fixed.min_by(|(_, a), (_, b)| a.last.total_cmp(&b.last));

    let mut table = Table::new();
    let ratios = ["Median / last / p99 × no proxy", "Median / last / p99 × best fixed"];
    table.load_style(ASCII_MARKDOWN).set_header(["Policy"].into_iter().chain(Figures::HEADINGS).chain(ratios));
    for (policy, figures) in &rows {
        let note = if best_fixed.is_some_and(|(best, _)| best == policy) { " (best fixed)" } else { "" };
        let ratios = [no_proxy, best_fixed].map(|baseline| figures.against(baseline.map(|(_, figures)| figures)));
        let unpaced = no_proxy.filter(|_| *policy != Policy::None).map(|(_, figures)| figures);
        table.add_row([word(policy) + note].into_iter().chain(figures.cells(unpaced)).chain(ratios));
    }
    table
}

/// Writes results.md and the pictures, which show each policy's median run. Returns the Markdown.
pub fn write(results: &Results) -> Result<String> {
    let mut markdown = LEGEND.to_owned();
    for scenario in Scenario::value_variants() {
        let runs = Policy::value_variants().iter().map(|policy| (*policy, results.of(*scenario, *policy)));
        let mut policies: Vec<_> = runs.filter(|(_, runs)| !runs.is_empty()).collect();
        // Runs that another scenario lends do not make a table.
        if !policies.iter().flat_map(|(_, runs)| runs).any(|run| run.scenario == *scenario) {
            continue;
        }
        let about = scenario.to_possible_value().and_then(|value| value.get_help().cloned()).unwrap_or_default();
        markdown += &format!("\n## {}: {about}\n\n{}\n", word(scenario), table(&policies, results));

        let median_runs = policies.iter_mut().map(|(_, runs)| {
            runs.sort_by_key(|run| run.storm.summary().last.unwrap_or(Duration::MAX));
            runs[runs.len() / 2].titled()
        });
        fs::write(results.folder.join(word(scenario) + ".svg"), svg(&median_runs.collect::<Vec<_>>()))?;
    }
    markdown.extend(jvm::section(results));
    markdown.extend(forecast::section(results));
    fs::write(results.folder.join("results.md"), &markdown)?;
    Ok(markdown)
}
