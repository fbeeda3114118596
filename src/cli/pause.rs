//! `cripace pause` and `cripace resume`

use std::{
    io::{Write, stdout},
    time::Duration,
};

use anyhow::{Result, bail};
use clap::Args;
use cripace_core::config::values;
use cripace_node::admin::{answers::Switched, control};

use super::Listen;

const LONGEST: Duration = Duration::from_secs(30 * 86_400);

#[derive(Args)]
pub struct Pause {
    /// Resume after this long, such as 30m or 2h [default: only on `cripace resume`]
    #[arg(long = "for", value_name = "TIME", value_parser = time)]
    time: Option<Duration>,
    #[command(flatten)]
    socket: Listen,
}

#[derive(Args)]
pub struct Resume {
    #[command(flatten)]
    socket: Listen,
}

fn time(text: &str) -> Result<Duration, &'static str> {
    let fix = "write a time with its unit, such as 90s, 30m or 48h, from 1s to 720h";
    values::flag_time(text, Duration::from_secs(1)..=LONGEST, fix)
}

impl Pause {
    pub fn run(self) -> Result<()> {
        let seconds = self.time.map(|time| time.as_secs_f64().ceil().to_string()).unwrap_or_default();
        let done: Switched = control::ask(&self.socket.answerer(), &format!("{} {seconds}", control::PAUSE))?;
        let until = done.until.as_deref().unwrap_or("`cripace resume`");
        if done.kept_longer {
            let shorten = "To shorten that, run `cripace resume` first.";
            return report(&done, &format!("Pacing is already paused until {until}, and stays so. {shorten}"));
        }
        let backlog = match done.held_calls {
            0 => String::new(),
            held => format!(" Those that wait ({held}) go one by one, within a minute."),
        };
        report(&done, &format!("Pacing is paused until {until}. New pods start at once.{backlog}"))
    }
}

impl Resume {
    pub fn run(self) -> Result<()> {
        let done: Switched = control::ask(&self.socket.answerer(), control::RESUME)?;
        let what = if done.node_paused {
            "Pacing is still paused, by the annotation on this Node. `kubectl cripace resume` ends that."
        } else if done.fleet_paused {
            "Pacing is still paused, by `paused` in the chart's values or in the configuration."
        } else if done.was_paused {
            "The pause is over."
        } else {
            "Pacing was not paused."
        };
        let mode = if done.observing { r#" The mode is "observe", so nothing is held."# } else { "" };
        report(&done, &format!("{what}{mode}"))
    }
}

fn report(done: &Switched, text: &str) -> Result<()> {
    writeln!(stdout(), "{text}")?;
    match &done.unsaved {
        Some(problem) => bail!("that is in force now, but a restart of cripace may undo it: {problem}"),
        None => Ok(()),
    }
}
