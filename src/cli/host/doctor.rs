//! `cripace doctor`

use std::io::{Write, stdout};

use anyhow::{Result, ensure};
use clap::Args;
use cripace_install::install::doctor::{Check, Verdict, examine};

use super::{Runtime, Target};

#[derive(Args)]
pub struct Doctor {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    runtime: Runtime,
    #[command(flatten)]
    target: Target,
}

impl Doctor {
    pub fn run(self) -> Result<()> {
        let report = examine(&self.target.enter()?, self.runtime.socket.as_deref());
        let text = match self.json {
            true => serde_json::to_string_pretty(&report)?,
            false => report.checks.iter().map(describe).collect::<Vec<_>>().join("\n"),
        };
        // The verdict counts even if the reader has gone.
        let written = writeln!(stdout(), "{text}");
        ensure!(report.checks.iter().all(|check| check.verdict != Verdict::Fail), "installing here would be unsafe");
        Ok(written?)
    }
}

fn describe(check: &Check) -> String {
    let verdict = match check.verdict {
        Verdict::Ok => "ok",
        Verdict::Warn => "warn",
        Verdict::Fail => "FAIL",
    };
    let fix = check.fix.as_ref().map(|fix| format!("\n{:21}fix: {fix}", "")).unwrap_or_default();
    format!("{verdict:6}{:15}{}{fix}", check.name, check.detail)
}
