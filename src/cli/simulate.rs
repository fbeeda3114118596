//! `cripace simulate`

use std::{
    fs,
    io::{Write, stderr, stdout},
    path::PathBuf,
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use cripace_core::{
    config::Config,
    pacer::Pacer,
    report,
    sim::{
        self, Scenario,
        random::{Family, Knowledge, Recipe},
    },
    text::span,
};

/// Columns that the picture takes.
const WIDTH: usize = 100;
/// This many storms take some hours.
const MAX_STORMS: u64 = 100_000;
/// Between two lines that show progress.
const PROGRESS: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Simulate {
    /// A TOML file that describes the node and the storm
    #[arg(required_unless_present = "random", conflicts_with = "random")]
    scenario: Option<PathBuf>,
    /// Run this many generated storms, and sum up how they went against no pacing
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MAX_STORMS))]
    random: Option<u64>,
    /// Picks the generated storms [default: 0]
    #[arg(long, value_name = "S", conflicts_with = "scenario")]
    seed: Option<u64>,
    /// Their kind: mixed, evacuation, wide, sleepers, members or reboot [default: mixed]
    #[arg(long, value_name = "KIND", conflicts_with = "scenario")]
    family: Option<Family>,
    /// Give every generated node this many cores
    #[arg(long, value_name = "N", conflicts_with = "scenario", value_parser = value_parser!(u16).range(2..=1024))]
    cores: Option<u16>,
    /// Multiply every time in them by this, from 0.1 to 10
    #[arg(long, value_name = "FACTOR", conflicts_with = "scenario", value_parser = factor)]
    time_scale: Option<f64>,
    /// What each node knows of its storm's workloads: none, learned, given, wrong or scanned
    #[arg(long, value_name = "KIND")]
    weights: Option<Knowledge>,
    /// Also find the best fixed limit for each mixed storm, as is always done for the other kinds
    #[arg(long, conflicts_with = "scenario")]
    against_fixed: bool,
    /// Print the summary of the generated storms, and each of them, as JSON
    #[arg(long, conflicts_with = "scenario")]
    json: bool,
    /// The configuration to try [default: the default settings]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also draw both runs to this file
    #[arg(long, value_name = "FILE", conflicts_with = "random")]
    svg: Option<PathBuf>,
}

/// When a line about a long run was last written to standard error.
struct Progress(Mutex<Instant>);

impl Progress {
    fn say(&self, line: impl FnOnce() -> String) {
        if let Some(mut last) = self.0.lock().ok().filter(|last| last.elapsed() >= PROGRESS) {
            *last = Instant::now();
            writeln!(stderr(), "{}", line()).ok();
        }
    }
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|factor| (0.1..=10.0).contains(factor)).ok_or("write a number from 0.1 to 10")
}

impl Simulate {
    pub fn run(self) -> Result<()> {
        let config = self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
        let pacer = |cores: f64| {
            let mut pacer = Pacer::new(config.settings.clone(), cores);
            pacer.give(config.weights.clone());
            pacer
        };
        let progress = Progress(Mutex::new(Instant::now()));
        let Some(path) = &self.scenario else {
            let usual = Recipe::new(self.family.unwrap_or_default(), self.seed.unwrap_or_default());
            let recipe = Recipe {
                cores: self.cores.map(usize::from),
                time_scale: self.time_scale.unwrap_or(usual.time_scale),
                weights: self.weights,
                against_fixed: self.against_fixed || usual.against_fixed,
                ..usual
            };
            let count = self.random.unwrap_or_default();
            let begun = |number| progress.say(|| format!("storm {} of {count}", number + 1));
            let summary = sim::random::run_watched(count, &recipe, pacer, begun);
            let text = if self.json { serde_json::to_string(&summary)? } else { summary.to_string() };
            return Ok(writeln!(stdout(), "{text}")?);
        };
        let scenario = Scenario::load(path)?;
        let run = |mut pacer: Option<Pacer>, title: &str| {
            let look = |at: sim::Progress<'_>| {
                progress.say(|| format!("{title}: {} of {} pods Ready after {}", at.ready, at.pods, span(at.now)));
            };
            sim::run_watched(&scenario, pacer.as_mut(), title, look).storm
        };
        let fresh = || pacer(scenario.cores as f64);
        let mut paced = fresh();
        self.weights.unwrap_or(Knowledge::None).teach(&mut paced, &scenario, fresh, (0, 0));
        let runs = [run(None, "unpaced (simulated)"), run(Some(paced), "cripace (simulated)")];
        if let Some(path) = &self.svg {
            fs::write(path, report::svg(&runs)).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(writeln!(stdout(), "{}\n{}", report::text(&runs, WIDTH), report::table(&runs))?)
    }
}
