//! `cripace simulate`

use std::{
    fs,
    io::{Write, stdout},
    path::PathBuf,
};

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use cripace_core::{
    config::Config,
    pacer::Pacer,
    report,
    sim::{self, Scenario},
};

/// Columns that the picture takes.
const WIDTH: usize = 100;
/// Some hours of work.
const MAX_STORMS: u64 = 100_000;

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

impl Simulate {
    pub fn run(self) -> Result<()> {
        let config = self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
        let pacer = |cores: f64| {
            let mut pacer = Pacer::new(config.settings.clone(), cores);
            pacer.adopt(config.weights.clone());
            pacer
        };
        let Some(path) = &self.scenario else {
            let summary = sim::random::run(self.random.unwrap_or_default(), self.seed.unwrap_or_default(), pacer);
            let text = if self.json { serde_json::to_string(&summary)? } else { summary.to_string() };
            return Ok(writeln!(stdout(), "{text}")?);
        };
        let scenario = Scenario::load(path)?;
        let runs = [
            sim::run(&scenario, None, "unpaced (simulated)").storm,
            sim::run(&scenario, Some(&mut pacer(scenario.cores as f64)), "cripace (simulated)").storm,
        ];
        if let Some(path) = &self.svg {
            fs::write(path, report::svg(&runs)).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(writeln!(stdout(), "{}\n{}", report::text(&runs, WIDTH), report::table(&runs))?)
    }
}
