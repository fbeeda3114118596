//! How a storm's JVMs serve in their first minute, and for how long a safepoint stopped any of them.

use std::{
    collections::HashMap,
    ops::Range,
    thread::{self, JoinHandle},
};

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use comfy_table::{Table, presets::ASCII_MARKDOWN};
use serde::{Deserialize, Serialize};

use crate::{
    bystander::{self, Page},
    driver::{node, secs, wait_for, watch::Watch, workload::PORT},
    policy::Policy,
    record::Results,
    report::median,
    scenario::Scenario,
    word,
};

pub const LOG_SAFEPOINTS: &str = "-Xlog:safepoint";
/// Seconds from the moment at which a pod is Ready.
const WINDOWS: [Range<u64>; 3] = [0..10, 10..30, 30..60];

/// In seconds.
#[derive(Serialize, Deserialize)]
pub struct Serving {
    /// Of the requests to all pods in each of the `WINDOWS`.
    p99: Vec<f64>,
    longest_safepoint: f64,
}

pub struct Clients(JoinHandle<Result<Serving>>);

impl Clients {
    /// Each of the next `count` pods is asked for the page at `path`, from the moment it is Ready.
    pub fn start(path: &'static str, count: usize) -> Self {
        Self(thread::spawn(move || serve(path, count)))
    }

    pub fn finish(self) -> Result<Serving> {
        self.0.join().map_err(|_| anyhow!("the clients failed"))?
    }
}

fn serve(path: &'static str, count: usize) -> Result<Serving> {
    let (watch, mut clients) = (Watch::start()?, HashMap::new());
    wait_for("every pod to be Ready", secs(900), || {
        for pod in watch.pods("").into_iter().filter(|pod| pod.name != bystander::NAME && pod.ready().is_some()) {
            let page = Page((pod.now().ip.context("a Ready pod has no address")?, PORT).into(), path);
            let ask = move || page.requests_during(|| thread::sleep(secs(WINDOWS[2].end))).1;
            clients.entry(pod.name).or_insert_with(|| thread::spawn(ask));
        }
        Ok(clients.len() >= count)
    })?;
    let names: Vec<String> = clients.keys().cloned().collect();
    let requests: Vec<_> = clients.into_values().flat_map(|client| client.join().unwrap_or_default()).collect();
    let p99 = |window: &Range<u64>| {
        let within = requests.iter().filter(|(at, _)| window.contains(&at.as_secs()));
        Ok(bystander::p99(within.map(|(_, took)| *took).collect())?.as_secs_f64())
    };
    let logs = names.iter().map(|name| node::kubectl(&["logs", name])).collect::<Result<String>>()?;
    let nanos = |line: &str| line.split_once("Total: ")?.1.split_once(" ns")?.0.parse::<f64>().ok();
    let longest = logs.lines().filter_map(nanos).reduce(f64::max).context("no JVM logged a safepoint")?;
    Ok(Serving { p99: WINDOWS.iter().map(p99).collect::<Result<_>>()?, longest_safepoint: longest / 1e9 })
}

pub fn section(results: &Results) -> Option<String> {
    let mut table = Table::new();
    let windows = WINDOWS.map(|window| format!("p99 ms, {} to {} s after Ready", window.start, window.end));
    let headings = ["Scenario", "Policy"].map(String::from).into_iter().chain(windows);
    table.load_style(ASCII_MARKDOWN).set_header(headings.chain(["Longest safepoint, ms".to_owned()]));
    for scenario in Scenario::value_variants() {
        for policy in Policy::value_variants() {
            let runs: Vec<&Serving> = results.of(*scenario, *policy).into_iter().flat_map(|run| &run.serving).collect();
            let Some(longest) = runs.iter().map(|run| run.longest_safepoint).reduce(f64::max) else { continue };
            let p99 = (0..WINDOWS.len()).map(|window| median(runs.iter().map(|run| run.p99[window])));
            let figures = p99.chain([longest]).map(|seconds| format!("{:.1}", 1000.0 * seconds));
            table.add_row([word(scenario), word(policy)].into_iter().chain(figures));
        }
    }
    let legend = "A p99 is the median of the runs, and a safepoint the longest of any run.";
    (!table.is_empty()).then(|| format!("\n## Serving from the moment of Ready\n\n{legend}\n\n{table}\n"))
}
