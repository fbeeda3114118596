//! `cripace status`

use std::io::{Write, stdout};

use anyhow::Result;
use clap::Args;
use comfy_table::{Table, presets::NOTHING};

use super::Listen;
use crate::{
    admin::{control, status},
    pacer::{Limit, Stage},
};

#[derive(Args)]
pub struct Status {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    socket: Listen,
}

impl Status {
    pub fn run(self) -> Result<()> {
        let status: status::Status = control::ask(&self.socket.listen, control::STATUS)?;
        let text = if self.json { serde_json::to_string_pretty(&status)? } else { describe(&status) };
        Ok(writeln!(stdout(), "{text}")?)
    }
}

fn describe(status: &status::Status) -> String {
    let starting = status.pods.iter().filter(|pod| pod.stage == Stage::Starting.word()).count();
    let held = match Limit::ALL.iter().find(|limit| Some(limit.word()) == status.limit.as_deref()) {
        Some(limit) => format!("{}, waiting for {}", status.held_calls, limit.explanation()),
        None => "none".to_owned(),
    };
    let slots = match status.max_starting {
        Some(slots) => format!("{starting} of {slots} taken"),
        None => format!("{starting} taken, weighing {:.1} of {:.1} cores (auto)", status.weight, status.capacity),
    };
    let pressure: Vec<String> = status.pressure.iter().map(|(signal, level)| format!("{signal} {level:.1}")).collect();
    let mut lines = vec![
        format!(
            "cripace {}, mode {}, runtime {}, pod watch {}",
            status.version, status.mode, status.runtime, status.watch
        ),
        format!("Held calls  {held}"),
        format!("Slots       {slots}"),
        format!("Rate        {:.2}/s of {:.2}/s, {:.1} tokens", status.rate, status.max_rate, status.tokens),
        format!("In flight   {} of {} calls", status.in_flight, status.max_in_flight),
        format!("CPU         {:.1} of {} cores busy", status.busy_cores, status.cores),
        format!("Pressure    {} (the rate falls above 1)", pressure.join(", ")),
    ];
    if let Some(error) = &status.config_error {
        lines.push(format!("Rejected    {error}"));
    }
    if !status.pods.is_empty() {
        lines.push(format!("\n{}", pods(&status.pods)));
    }
    lines.join("\n")
}

fn pods(pods: &[status::Pod]) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(["POD", "STAGE", "FOR", "WEIGHT", "WAITS FOR"]);
    for pod in pods {
        table.add_row([
            format!("{}/{}", pod.namespace, pod.name).escape_debug().to_string(),
            format!("{}{}", pod.stage, if pod.exempt { " (exempt)" } else { "" }),
            format!("{:.0}s", pod.seconds),
            format!("{:.1}", pod.weight),
            pod.limit.clone().unwrap_or_default(),
        ]);
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
