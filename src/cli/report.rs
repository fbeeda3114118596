//! `cripace report`

use std::{
    fs,
    io::{Write, stdout},
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;
use cripace_core::text;
use cripace_core::{
    report, sim,
    storm::{Overview, Storm},
};
use cripace_node::admin::control;

use super::Listen;

#[derive(Args)]
pub struct Report {
    /// Where to write the page; - is standard output
    #[arg(long, value_name = "FILE.html", required_unless_present = "list")]
    out: Option<PathBuf>,
    /// Which storm: 1 is the latest, even if it is still going on
    #[arg(long, value_name = "N", default_value = "1")]
    storm: NonZeroUsize,
    /// List the recorded storms instead
    #[arg(long, conflicts_with_all = ["out", "storm"])]
    list: bool,
    #[command(flatten)]
    socket: Listen,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let Some(out) = self.out else {
            return Ok(writeln!(
                stdout(),
                "{}",
                list(&control::ask::<Vec<Overview>>(&self.socket.answerer(), control::STORMS)?)
            )?);
        };
        let storm: Storm = control::ask(&self.socket.answerer(), &format!("{} {}", control::STORM, self.storm))?;
        let comparison = sim::replay(&storm);
        let page = report::render(&storm, &comparison);
        if out == Path::new("-") {
            return Ok(stdout().write_all(page.as_bytes())?);
        }
        fs::write(&out, page).with_context(|| format!("cannot write {}", out.display()))?;
        let overview = Overview::new(&storm, storm.ongoing);
        writeln!(stdout(), "{} shows the storm of {}: {}", out.display(), overview.began, text::outcome(&overview))?;
        if storm.ongoing {
            writeln!(stdout(), "The storm was not over when this was recorded, so these figures are not final.")?;
        }
        let simulated = report::simulated_sentences(&storm.mode, &[&comparison]);
        Ok(simulated.iter().try_for_each(|sentence| writeln!(stdout(), "{sentence}"))?)
    }
}

fn list(storms: &[Overview]) -> String {
    if storms.is_empty() {
        return "No storm has been recorded on this node.".to_owned();
    }
    let row = |(number, storm): (usize, &Overview)| {
        let lasted = format!("{}{}", text::seconds(storm.seconds), if storm.ongoing { " so far" } else { "" });
        [number.to_string(), storm.began.clone(), lasted, storm.mode.clone(), text::outcome(storm)]
    };
    text::table(["STORM", "BEGAN", "LASTED", "MODE", "OUTCOME"], (1..).zip(storms).map(row))
}
