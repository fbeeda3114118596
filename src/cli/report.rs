//! `cripace report`

use std::{
    fs,
    io::{Write, stdout},
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;

use super::{Listen, text};
use crate::{
    admin::{brief::Brief, control},
    report::{self, Storm},
};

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
                list(&control::ask::<Vec<Brief>>(&self.socket.listen, control::STORMS)?)
            )?);
        };
        let storm: Storm = control::ask(&self.socket.listen, &format!("{} {}", control::STORM, self.storm))?;
        let page = report::render(&storm);
        if out == Path::new("-") {
            return Ok(stdout().write_all(page.as_bytes())?);
        }
        fs::write(&out, page).with_context(|| format!("cannot write {}", out.display()))?;
        let brief = Brief::new(&storm, storm.ongoing);
        Ok(writeln!(stdout(), "{} shows the storm of {}: {}", out.display(), brief.began, text::outcome(&brief))?)
    }
}

fn list(storms: &[Brief]) -> String {
    if storms.is_empty() {
        return "No storm has been recorded on this node.".to_owned();
    }
    let row = |(number, storm): (usize, &Brief)| {
        let lasted = format!("{}{}", text::span(storm.seconds), if storm.ongoing { " so far" } else { "" });
        [number.to_string(), storm.began.clone(), lasted, storm.mode.clone(), text::outcome(storm)]
    };
    text::table(["STORM", "BEGAN", "LASTED", "MODE", "OUTCOME"], (1..).zip(storms).map(row))
}
