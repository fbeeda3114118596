//! The commands that put cripace on a node.

mod completions;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Host {
    /// Print a shell's completion script
    Completions(completions::Completions),
}

impl Host {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Completions(command) => command.run(),
        }
    }
}
