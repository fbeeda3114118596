//! `cripace simulate`

use std::{
    fs,
    io::{Write, stdout},
    path::PathBuf,
};

use anyhow::{Context, Result};
use clap::Args;

use crate::{
    config::Config,
    pacer::Pacer,
    sim::{self, Scenario},
    timeline,
};

/// Columns that the picture takes.
const WIDTH: usize = 100;

#[derive(Args)]
pub struct Simulate {
    /// A TOML file that describes the node and the storm
    scenario: PathBuf,
    /// The configuration to try [default: the default settings]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also draw both runs to this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

impl Simulate {
    pub fn run(self) -> Result<()> {
        let scenario = Scenario::load(&self.scenario)?;
        let config = self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
        let mut pacer = Pacer::new(config.settings, scenario.cores as f64);
        pacer.adopt(config.weights);
        let runs = [
            sim::run(&scenario, None, "unpaced (simulated)"),
            sim::run(&scenario, Some(&mut pacer), "cripace (simulated)"),
        ];
        if let Some(path) = &self.svg {
            fs::write(path, timeline::svg(&runs)?).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(writeln!(stdout(), "{}\n{}", timeline::text(&runs, WIDTH), timeline::table(&runs))?)
    }
}
