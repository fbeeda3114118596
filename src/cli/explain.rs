//! `cripace explain`

use std::io::{Write, stdout};

use anyhow::Result;
use clap::Args;

use super::{Listen, text::plain};
use crate::admin::{
    control,
    explain::{Explanation, Moment},
};

#[derive(Args)]
pub struct Explain {
    /// The pod, such as shop/cart-6d4b75cb6d-x7k2p
    #[arg(value_name = "NAMESPACE/POD", value_parser = pod)]
    pod: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    socket: Listen,
}

pub(super) fn pod(text: &str) -> Result<String, String> {
    let is_name =
        |name: &str| (1..=253).contains(&name.len()) && !name.contains(|it: char| it == '/' || it.is_control());
    let valid = text.split_once('/').is_some_and(|(namespace, name)| is_name(namespace) && is_name(name));
    valid.then(|| text.to_owned()).ok_or("give the pod with its namespace, such as default/web-0".to_owned())
}

impl Explain {
    pub fn run(self) -> Result<()> {
        let it: Explanation = control::ask(&self.socket.listen, &format!("{} {}", control::EXPLAIN, self.pod))?;
        let text = if self.json {
            serde_json::to_string_pretty(&it)?
        } else {
            describe(&self.pod, &it.summary, &it.timeline, &it.warnings)
        };
        Ok(writeln!(stdout(), "{text}")?)
    }
}

pub(super) fn describe(pod: &str, summary: &str, timeline: &[Moment], warnings: &[String]) -> String {
    let mut lines = vec![pod.to_owned(), summary.to_owned(), String::new()];
    lines.extend(timeline.iter().map(|moment| format!("{}  {}", moment.time, moment.text)));
    lines.extend(warnings.iter().flat_map(|warning| [String::new(), warning.clone()]));
    lines.iter().map(|line| plain(line)).collect::<Vec<_>>().join("\n")
}
