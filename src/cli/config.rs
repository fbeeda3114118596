//! `cripace config`

use std::{
    io::{Write, stdout},
    path::PathBuf,
};

use anyhow::Result;
use clap::Subcommand;
use cripace_core::config;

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
                let text = config::file::text(&file)?;
                config::file::refuse_blank(&file, &text)?;
                let config::Config { settings, weights, warnings } = config::Config::parse(&file, &text)?;
                let warnings: String = warnings.iter().map(|warning| format!("# Warning: {warning}\n")).collect();
                let (settings, weights) = (config::describe(&settings), config::export_weights(weights)?);
                format!("# This configuration is valid.\n{warnings}{settings}\n{weights}").trim_end().to_owned() + "\n"
            }
            Self::Default => config::DEFAULT_TEXT.to_owned(),
        };
        Ok(stdout().write_all(text.as_bytes())?)
    }
}
