//! `cripace weights`

use std::io::{Write, stdout};

use anyhow::Result;
use clap::Args;
use cripace_node::admin::control;

use super::Listen;

#[derive(Args)]
pub struct Weights {
    #[command(flatten)]
    socket: Listen,
}

impl Weights {
    pub fn run(self) -> Result<()> {
        let weights: String = control::ask(&self.socket.answerer(), control::WEIGHTS)?;
        let text = if weights.is_empty() { "# Nothing has been learned yet.\n" } else { &weights };
        Ok(stdout().write_all(text.as_bytes())?)
    }
}
