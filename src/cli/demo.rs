//! `cripace demo`

use std::{
    fs::{self, File},
    io::{Write, stdout},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Args;
use cripace_core::report;

use crate::demo::{self, Plan, narration, process};

/// The picture fits the narrowest usual terminal, as the sentences do.
const WIDTH: usize = 79;

#[derive(Args)]
pub struct Demo {
    /// Also draw both runs into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// A storm of another size, for tests
    #[arg(long, hide = true, value_names = ["PODS", "WORK_MS", "DEADLINE_MS", "CUT_OFF_MS"])]
    storm: Vec<u32>,
    /// Be one of the demo's containers
    #[arg(long, hide = true, value_name = "WORK_MS")]
    compute: Option<u64>,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        if let Some(work) = self.compute {
            return Ok(process::compute(Duration::from_millis(work))?);
        }
        let mut storm = Plan::for_this_machine()?;
        if let [pods, work, deadline, cut_off] = self.storm[..] {
            let [work, deadline, cut_off] = [work, deadline, cut_off].map(|it| Duration::from_millis(it.into()));
            storm = Plan { pods: pods.try_into()?, work, deadline, cut_off, ..storm };
        }
        let unwritable = |path: &Path| format!("cannot write {}", path.display());
        if let Some(path) = &self.svg {
            // Better known now than in a minute.
            File::options().create(true).append(true).open(path).with_context(|| unwritable(path))?;
        }

        writeln!(stdout(), "{}", narration::before(&storm))?;
        let outcome = demo::run(&storm)?;
        let account = narration::after(&outcome);
        let runs = [outcome.direct, outcome.paced];
        writeln!(stdout(), "\n{}\n\n{}\n\n{account}", report::text(&runs, WIDTH), report::table(&runs))?;
        if let Some(path) = &self.svg {
            fs::write(path, report::svg(&runs)).with_context(|| unwritable(path))?;
        }
        Ok(())
    }
}
