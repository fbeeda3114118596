//! `cripace config`

use std::{
    io::{Write, stdout},
    path::PathBuf,
};

use anyhow::Result;
use clap::Subcommand;

use crate::{config, pacer::Boost};

#[derive(Subcommand)]
pub enum Config {
    /// Check a file, and print the settings that it comes to
    Check { file: PathBuf },
    /// Print the default configuration
    Default,
}

impl Config {
    pub fn run(self) -> Result<()> {
        let text = match self {
            Self::Check { file } => {
                format!("# This configuration is valid.\n{}", describe(&config::Config::load(&file)?)?)
            }
            Self::Default => config::DEFAULT_TEXT.to_owned(),
        };
        Ok(stdout().write_all(text.as_bytes())?)
    }
}

/// In one spelling, so that a user can see how each value was read.
fn describe(config: &config::Config) -> Result<String> {
    let settings = &config.settings;
    let count = |count: Option<usize>| count.map_or(r#""auto""#.to_owned(), |count| count.to_string());
    let lines = [
        format!("mode = {:?}\n\n[pacing]", if settings.observe { "observe" } else { "enforce" }),
        format!("max_starting = {}", count(settings.max_starting)),
        format!("rate = {:?}", settings.rate.map_or("auto".to_owned(), |rate| format!("{rate}/s"))),
        format!("burst = {}", count(settings.burst)),
        format!("max_in_flight = {}", count(settings.max_in_flight)),
        format!("adaptive = {}", settings.adaptive),
        format!("slot_timeout = \"{:?}\"", settings.slot_timeout),
        format!("max_wait = {:?}", settings.max_wait.map_or("never".to_owned(), |wait| format!("{wait:?}"))),
        format!("exempt_namespaces = {:?}", settings.exempt_namespaces),
        format!("annotation_namespaces = {:?}\n", settings.annotation_namespaces),
        format!(
            "[boost]\nenabled = {}\n{}",
            settings.boost.is_some(),
            settings.boost.as_ref().map(terms).unwrap_or_default()
        ),
        config::export_weights(config.weights.clone())?,
    ];
    Ok(format!("{}\n", lines.join("\n").trim_end()))
}

fn terms(Boost { namespaces, max_cores, max_time }: &Boost) -> String {
    let max_cores = max_cores.map_or(r#""auto""#.to_owned(), |cores| cores.to_string());
    format!("namespaces = {namespaces:?}\nmax_cores = {max_cores}\nmax_time = \"{max_time:?}\"\n")
}
