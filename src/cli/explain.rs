//! `cripace explain`

use std::io::{Write, stdout};

use anyhow::Result;
use clap::Args;
use cripace_core::timeline::{describe, pod_name};
use cripace_node::admin::{control, explain::Explanation};

use super::Listen;

#[derive(Args)]
pub struct Explain {
    /// The pod, such as shop/cart-6d4b75cb6d-x7k2p
    #[arg(value_name = "NAMESPACE/POD", value_parser = pod_name)]
    pod: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    socket: Listen,
}

impl Explain {
    pub fn run(self) -> Result<()> {
        let it: Explanation = control::ask(&self.socket.answerer(), &format!("{} {}", control::EXPLAIN, self.pod))?;
        let text = if self.json {
            serde_json::to_string_pretty(&it)?
        } else {
            describe(&self.pod, &it.summary, &it.timeline, &it.warnings)
        };
        Ok(writeln!(stdout(), "{text}")?)
    }
}
